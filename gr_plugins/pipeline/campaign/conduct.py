"""A campaign from top to bottom: plan, run what is left, combine, report."""

import json
import shlex
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
from bilby.gw.cosmology import set_cosmology
from threadpoolctl import threadpool_limits

from ...combine import Combination, combine
from ...combine import Event as Samples
from ...combine.catalogue import some
from ...consistency import tests_named
from ...errors import InputError, blaming
from ...files import locked, read_settings, write_text
from ...priors import as_prior
from ...report.campaign_cautions import cautioned_events, cautions_of, results_by_versions
from ...report.campaign_page import Combined, alarms, conclusion, report_files, write_campaign_page
from ...report.catalogue_page import bound_table, catalogue_sections, left_out
from ...report.combination_page import remove_combination
from ...report.text import aligned
from ...results.stored import versions
from ...theories.registry import GR
from ..display import quiet_bilby
from ..events.naming import names_a_catalogue
from ..export import export
from ..ini import plain_key
from ..stage import keeping_cosmology
from .catalogue import plan_catalogue, rules
from .cluster import Cluster, outcomes
from .plan import Event, plan_events
from .progress import Countdown
from .results import result_path
from .settings import Settings, parse_settings
from .stamps import versions_text
from .table import Row, as_table, write_table
from .work import (
    Outcome,
    analyse_event,
    finished,
    outdated_code,
    reopened,
    sampled_by,
    write_analysis,
)

_NUMBERS = "seed", "draws", "repeats"
_MOST_LISTED = 10


@dataclass(frozen=True)
class Campaign:
    """The outcome of a campaign. Print it for a summary."""

    cautions: tuple[str, ...]
    """Reasons to doubt the numbers: how many events have them, and examples."""
    table: pd.DataFrame
    """A row for each hypothesis of each event. `result` is its file, from the outdir."""
    failures: dict[str, str]
    """Why each failed event did."""
    combined: list[Combined]
    outdir: Path
    files: tuple[Path, ...]

    def combination(self, group: str = "", theory: str | None = None) -> Combination:
        """Of a grid point's events, named as in the table's `group`."""
        found = [c for c in self.combined if c.group == group and theory in (None, c.theory)]
        if len(found) != 1:
            known = ", ".join(f"({c.group!r}, {c.theory!r})" for c in self.combined) or "none"
            raise InputError(f"name a group and a theory. The combinations are {known}.")
        if found[0].combination is None:
            raise InputError(found[0].note)
        return found[0].combination

    def summary(self) -> dict[str, Any]:
        """What `summary.json` holds."""
        return {
            "format_version": 1,
            "cautions": list(self.cautions),
            "events_with_cautions": cautioned_events(self.table),
            "conclusion": conclusion(self.table, self.combined),
            "alarms": alarms(self.table).to_dict("records"),
            "failures": self.failures,
            "left_out": [
                {"event": event, "theories": theories, "reason": reason}
                for event, theories, reason in left_out(self.table)
            ],
            "combinations": {
                each.title: each.combination.as_json().get("common")
                for each in self.combined
                if each.combination
            },
            "notes": _notes(self.combined),
            "results_by_versions": results_by_versions(self.table),
        }

    def __str__(self) -> str:
        causes: dict[str, list[str]] = {}
        for name, error in self.failures.items():
            causes.setdefault(error, []).append(name)
        failures = [
            f"Failed: {names[0]}{f' and {len(names) - 1:,} more' * (len(names) > 1)}: {error}"
            for error, names in list(causes.items())[:_MOST_LISTED]
        ]
        absent = [
            f"{event} is left out{f' of {some(theories)}' * (GR not in theories)}, as {why}."
            for event, theories, why in left_out(self.table)
        ]
        raised = [f"In {event}, {why}." for event, _, why in alarms(self.table).to_numpy()]
        for lines in (lines for lines in (raised, absent) if len(lines) > _MOST_LISTED):
            lines[_MOST_LISTED:] = [f"The page lists {len(lines) - _MOST_LISTED} more."]
        bounds = bound_table(_made(self.combined) if "set_up" in self.table else [])
        paragraphs = [
            [f"Caution: {caution}" for caution in self.cautions],
            [conclusion(self.table, self.combined)],
            aligned([bounds.headers, *bounds.rows]) * (len(bounds.rows) > 1),
            raised,
            absent,
            [*failures, *(f"Note: {note}" for note in _notes(self.combined))],
            [f"Wrote {path}" for path in self.files],
        ]
        return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def _made(combined: list[Combined]) -> list[tuple[str, Combination]]:
    return [(each.theory, each.combination) for each in combined if each.combination]


def _notes(combined: list[Combined]) -> list[str]:
    return list(dict.fromkeys(entry.note for entry in combined if entry.note))


def _cautions(table: pd.DataFrame) -> tuple[str, ...]:
    return tuple(cautions_of(table, versions_text(versions())))


def _read(ini: str | Path, **options: Any) -> Settings:
    """A catalogue is a campaign with no file of its own."""
    if theories := options.get("theories"):
        names = [theories] if isinstance(theories, str) else theories
        if not all(isinstance(name, str) for name in names):
            raise InputError("workers find theories by name. Install yours as a plugin.")
        options["theories"] = ", ".join(names)
    if tests := options.get("tests"):
        options["tests"] = ", ".join(tests_named(tests))
    path = Path(ini)
    if names_a_catalogue(str(ini)):
        path, text, options["catalogue"] = Path(path.name), "[campaign]", str(ini)
        options["label"] = path.stem if Path(ini).is_file() else path.name
    else:
        text = read_settings(ini)
    with blaming(ini):
        settings = parse_settings(path, text, options)
        tests_named(settings.options.tests)
        as_prior(settings.options.combined_prior)
    return settings


def campaign(
    ini: str | Path,
    *,
    outdir: str | Path | None = None,
    theories: Sequence[str] | None = None,
    tests: Sequence[str] | None = None,
    data: str | Path | None = None,
    approximant: str | None = None,
    maximum_far: float | None = None,
    minimum_detectors: int | None = None,
    minimum_inspiral_snr: float | None = None,
    seed: int | None = None,
    draws: int | None = None,
    repeats: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    without_failed: bool = False,
    follow_up: bool = True,
    progress: bool = True,
) -> Campaign:
    """Run the events of a campaign that have not finished, combine them and write the report.

    `ini` is a campaign's ini file, a catalogue's name or a table of real events. The keywords take
    the place of the ini's. Workers are new processes, so a script calls this under
    ``if __name__ == "__main__":``.
    """
    given = {
        **{"theories": theories, "tests": tests, "data": data, "approximant": approximant},
        **{"maximum_far": maximum_far, "minimum_detectors": minimum_detectors},
        "minimum_inspiral_snr": minimum_inspiral_snr,
    }
    settings = _read(
        ini,
        seed=seed,
        draws=draws,
        repeats=repeats,
        follow_up=None if follow_up else False,
        **given,
    )
    outdir = Path(outdir or settings.options.outdir or settings.label)
    with nullcontext() if names_a_catalogue(str(ini)) else blaming(ini), quiet_bilby():
        cluster = Cluster(settings.cluster, workers, scheduler)
        if settings.options.catalogue:
            events = plan_catalogue(settings, outdir.absolute(), progress)
        else:
            events = plan_events(settings, outdir.absolute())
    outdir.mkdir(parents=True, exist_ok=True)
    busy = f"{outdir}: another campaign is running here. Wait for it, or choose another outdir."
    with locked(outdir / ".campaign.lock", busy):
        if not settings.options.catalogue:
            events = never_mixed(events, settings.options.combine)
        _remove_summaries(outdir)
        ended = run_events(events, cluster, outdir, progress)
        table = as_table([row for e in events for row in _rows(e, ended[e.name], outdir)])
        files = [write_table(table, outdir / "table.csv")]
        failures = {e.name: error for e in events if (error := ended[e.name].error)}
        with threadpool_limits(1), quiet_bilby():
            combined = list(_combinations(settings, events, ended, table, without_failed))
            files.append(
                _report(settings, _command(ini, settings, given), events, table, combined, outdir)
            )
        files.append(outdir / "summary.json")
        outcome = Campaign(_cautions(table), table, failures, combined, outdir, tuple(files))
        write_text(files[-1], json.dumps(outcome.summary(), indent=1) + "\n")
    return outcome


def never_mixed(events: list[Event], combining: bool) -> list[Event]:
    """Results of release 0.1.0 stand unless those of other code would have to join them."""

    def unit(event: Event) -> str:
        return event.group if combining else event.name

    made: dict[str, set[str | None]] = {}
    for event in events:
        if None not in (found := made.setdefault(unit(event), set())):
            found.update(sampled_by(event))
    whole = {name for name, found in made.items() if len(found) == 1 and None not in found}
    return [replace(event, keeps_format_1=unit(event) in whole) for event in events]


def _remove_summaries(outdir: Path) -> None:
    """They would speak for events that are about to change."""
    for path in (outdir / "summary.json", *report_files(outdir), outdir / "table.csv"):
        path.unlink(missing_ok=True)
    for folder in outdir.glob("combinations/*/"):
        remove_combination(folder)
        (folder / ".combine.lock").unlink(missing_ok=True)
        with suppress(OSError):
            folder.rmdir()


def run_events(
    events: list[Event],
    cluster: Cluster,
    outdir: Path,
    progress: bool,
    work: Callable[[Event], Outcome] = analyse_event,
) -> dict[str, Outcome]:
    """By name. A cluster starts only if there is something left to do."""
    ended = {event.name: outcome for event in events if (outcome := finished(event))}
    if pending := [event for event in events if event.name not in ended]:
        outdated = Counter(name for event in pending for name in outdated_code(event))
        with Countdown(len(pending), len(events), progress) as countdown, ExitStack() as stack:
            for name, count in outdated.items():
                countdown.announce(
                    f"Since {name} has changed, or was not recorded, what depends on it runs "
                    f"again in {count:,} of the events."
                )
            client, keeper = stack.enter_context(
                cluster.client(len(pending), outdir, countdown.announce)
            )
            for event, outcome in outcomes(client, keeper, pending, work, countdown.start_clock):
                if not (outcome.error or event.folder.is_dir()):
                    raise InputError(f"the workers do not share {outdir}. Use a shared outdir.")
                ended[event.name] = outcome
                countdown.advance(event.name, outcome.error)
    return ended


def _number_or_text(text: str) -> Any:
    with suppress(ValueError):
        return float(text)
    return text


def _rows(event: Event, outcome: Outcome, outdir: Path) -> Iterator[Row]:
    varied = {f"grid_{key}": _number_or_text(text) for key, text in event.varied.items()}
    status = "failed" if outcome.error else "finished"
    for row in outcome.rows or [{"theory": theory} for theory in event.theories]:
        path = result_path(event, row["theory"]).relative_to(outdir.absolute())
        start = {"event": event.name, "group": event.group, **varied, "theory": row["theory"]}
        result = "" if outcome.error or "status" in row else path.as_posix()
        error = row.get("error", outcome.error)
        yield {**start, "status": status, **row, "result": result, "error": error}


def _combinations(
    settings: Settings,
    events: list[Event],
    ended: dict[str, Outcome],
    table: pd.DataFrame,
    without_failed: bool,
) -> Iterator[Combined]:
    """For each grid point with several events, and each deviation of each theory."""
    groups: dict[str, list[Event]] = {}
    for event in events if settings.options.combine else ():
        groups.setdefault(event.group, []).append(event)
    by_group = table.groupby("group")
    for group, members in ((g, members) for g, members in groups.items() if len(members) > 1):
        failed = [event.name for event in members if ended[event.name].error]
        sampled: dict[tuple[str, str], list[Event]] = {}
        for event in members:
            for row in ended[event.name].rows:
                for key in (key for key in row if key.startswith("parameter")):
                    sampled.setdefault((row["theory"], row[key]), []).append(event)
        order = members[0].theories.index
        for (theory, parameter), used in sorted(
            sampled.items(), key=lambda each: order(each[0][0])
        ):
            rows = by_group.get_group(group)
            rows = rows[rows["event"].isin([event.name for event in used])]
            cautions = _cautions(rows[rows["theory"].isin([GR, theory])])
            entry = Combined(group, theory, parameter, None, "", cautions)
            if failed and not without_failed:
                note = (
                    f"{group or 'the campaign'} is not combined, since {len(failed):,} of its "
                    "events failed. Mend them and run again, or use --without-failed."
                )
                yield replace(entry, note=note)
            else:
                yield _combine(settings, entry, used, failed)


def _combine(settings: Settings, entry: Combined, used: list[Event], failed: list[str]) -> Combined:
    samples = [Samples(result_path(event, entry.theory), name=event.name) for event in used]
    options = settings.options
    try:
        with keeping_cosmology():
            set_cosmology(used[0].settings.get("cosmology", "Planck15"))
            found = combine(
                samples, entry.parameter, prior=options.combined_prior, level=options.level
            )
    except InputError as error:
        return replace(entry, note=f"{entry.title} cannot be combined: {error}")
    found = replace(found, notes=(*entry.cautions, *found.notes))
    if not failed:
        return replace(entry, combination=found)
    note = f"{entry.title} leaves out these failed events: {', '.join(failed)}."
    return replace(entry, combination=replace(found, notes=(*found.notes, note)), note=note)


def _command(ini: str | Path, settings: Settings, given: dict[str, Any]) -> str:
    words = ["gr-plugins", "campaign", str(ini)]
    for key in (*(key for key, value in given.items() if value is not None), *_NUMBERS):
        if (value := getattr(settings.options, key)) is not None:
            words += [
                f"--{plain_key(key)}",
                ",".join(value) if isinstance(value, list) else str(value),
            ]
    return shlex.join(words + ["--no-follow-up"] * (not settings.options.follow_up))


def _report(
    settings: Settings,
    command: str,
    events: list[Event],
    table: pd.DataFrame,
    combined: list[Combined],
    outdir: Path,
) -> Path:
    doubts = _cautions(table), _notes(combined)
    arguments = settings.label, table, combined, outdir, command, settings.text, *doubts
    if settings.options.catalogue:
        tests = [(theory.name, rule) for theory, rule in rules(settings)]
        first = catalogue_sections(table, _made(combined), tests, outdir / "figures")
        return write_campaign_page(*arguments, None, first)
    if not (table["status"] == "finished").any():
        return write_campaign_page(*arguments, None)
    loudest = table["event"][table["ln_bayes_factor_vs_noise"].idxmax()]
    with reopened(next(event for event in events if event.name == loudest)) as run:
        return write_campaign_page(*arguments, run)


def export_campaign(ini: str | Path, folder: str | Path, **options: Any) -> Path:
    """Writes each hypothesis as a bilby_pipe job, and returns a script that builds them all."""
    settings, folder = _read(ini, **options), Path(folder)
    if settings.options.catalogue:
        raise InputError(
            f"{ini}: a catalogue's events are set up as they run. Use --scheduler, or give "
            "gr-plugins export each event's analysis.ini."
        )
    lines = ["set -e", 'cd "$(dirname "$0")"']
    with tempfile.TemporaryDirectory() as scratch:
        with blaming(ini), quiet_bilby():
            events = plan_events(settings, Path(scratch))
        (folder / "build.sh").unlink(missing_ok=True)
        for event in events:
            with blaming(f"{ini}: {event.name}"):
                paths = export(write_analysis(event), folder, event.theories)
            wanted = [f"{event.name}_{theory}.ini" for theory in event.theories]
            lines += [f'bilby_pipe ./{path.name} "$@"' for path in paths if path.name in wanted]
    return write_text(folder / "build.sh", "\n".join(lines) + "\n")
