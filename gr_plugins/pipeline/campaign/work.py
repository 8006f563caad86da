"""One event of a campaign, in a worker.

`rows.json` holds the event's rows of the table. It is only a summary, and is made again from the
results if lost.
"""

import json
import re
import shutil
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ...arrays import Columns
from ...detectors.injection import SNR
from ...diagnostics.cautions import failed_checks, refusals, refuse
from ...errors import InputError, explain
from ...files import locked, write_text
from ...report.run_page import Run, write_run_page
from ...results.stored import read_record, read_result
from ...sources.parameters import with_derived
from ...theories import get_theory
from ...theories.registry import GR
from ..analysis import follow_up_of, priors_of
from ..events.set_up import relative_to
from ..hypothesis import Job
from ..ini import as_lines, parse_ini, write_lines
from ..preparation import Prepared, injector, prepared
from .plan import Event
from .real_event import analyse_real_event
from .results import (
    current_record,
    outputs_of,
    result_path,
    with_tests,
    with_verdict,
    write_hypothesis,
)
from .stamps import FORMAT_VERSION, changed_code, check_installed, versions_text
from .table import Row, left_out, row_of

_ONE_AT_A_TIME = threading.Lock()  # bilby's seed and cosmology belong to the whole process


@dataclass(frozen=True)
class Outcome:
    """The rows of a finished event, or why it failed."""

    rows: list[Row]
    error: str = ""


def _summary_key(event: Event) -> list[Any]:
    """It is stored after the format's version."""
    key: list[Any] = [event.stamp, event.level, event.page, event.accept_residuals]
    # A real event's stamp leaves these out, since its results do not depend on them.
    return [*key, event.theories, asdict(event.selection)] if event.selection else key


def _summary(event: Event) -> dict[str, Any] | None:
    """`rows.json`, if it is whole and from the same inputs."""
    path = event.folder / "rows.json"
    try:
        stored = json.loads(path.read_bytes())
        version, *key = stored["key"]
        if version <= FORMAT_VERSION:
            return stored if key == _summary_key(event) else None
    except OSError, ValueError, KeyError, TypeError:
        return None
    raise InputError(f"{path}: a newer gr-plugins wrote this. Upgrade, or choose another outdir.")


def outdated_code(event: Event) -> list[str]:
    """The theories and packages for whose sake an event that had finished must run again."""
    stored = _summary(event)
    return changed_code(stored, event.all_signatures, event.keeps_format_1) if stored else []


def finished(event: Event) -> Outcome | None:
    if event.left_out:
        return Outcome([left_out(theory, event.left_out) for theory in event.theories])
    stored, paths = _summary(event), outputs_of(event).results
    if not stored or changed_code(stored, event.all_signatures, event.keeps_format_1):
        return None
    with suppress(ValueError, KeyError, TypeError):
        if event.follow_up and not stored.get("follow_up", True):
            return None
        if {*event.tests} - {*stored.get("tests", ())}:
            return None
        made = [pair for pair in zip(stored["rows"], paths, strict=True) if "status" not in pair[0]]
        for row, path in made:
            if "versions" not in row:  # format 1 has them only in the results
                row["versions"] = versions_text(read_record(path)["versions"])
        if all(path.exists() for _, path in made):
            return Outcome(stored["rows"])
    return None


def sampled_by(event: Event) -> Iterator[str | None]:
    """For each hypothesis, the versions that made its result. None if it is still to be made."""
    if outcome := finished(event):
        return (row["versions"] for row in outcome.rows)
    records = (current_record(event, theory) for theory in event.theories)
    return (versions_text(record["versions"]) if record else None for record in records)


def keep_rows(event: Event, rows: list[Row]) -> Outcome:
    stored: dict[str, Any] = {"key": [FORMAT_VERSION, *_summary_key(event)], "rows": rows}
    stored |= {"follow_up": event.follow_up, "tests": event.tests}
    if not _has_format_1(event):  # whose rows must not pass for those of today's code
        stored["signatures"] = event.all_signatures
    write_text(event.folder / "rows.json", json.dumps(stored))
    return Outcome(rows)


def _has_format_1(event: Event) -> bool:
    records = (current_record(event, theory) for theory in event.theories)
    return any(record and "signatures" not in record for record in records)


def _discard_foreign_checkpoints(event: Event) -> None:
    """A sampler would resume from them, whichever code wrote them."""
    marker, text = event.folder / ".signatures", json.dumps(event.all_signatures)
    if not marker.exists() or marker.read_bytes() != text.encode():
        for folder in map(outputs_of(event).checkpoints, event.theories):
            if folder and folder.exists():
                shutil.rmtree(folder)
        write_text(marker, text)


def analyse_event(event: Event) -> Outcome:
    """Does what is left of it. A worker of an earlier, killed command may still be at it."""
    try:
        event.folder.mkdir(parents=True, exist_ok=True)
        with _ONE_AT_A_TIME, locked(event.folder / ".worker-lock"), redirect_stdout(None):
            (event.folder / "error.txt").unlink(missing_ok=True)
            check_installed(event.all_signatures)
            _discard_foreign_checkpoints(event)
            if outcome := finished(event):
                return outcome
            (event.folder / "rows.json").unlink(missing_ok=True)
            return keep_rows(event, (analyse_real_event if event.request else _analyse)(event))
    except InputError as error:
        return Outcome([], str(error).removeprefix(f"{event.folder / 'analysis.ini'}: "))
    except OSError as error:
        return Outcome([], explain(error))
    except Exception as error:  # one event's fault must not stop the others
        with suppress(OSError):
            write_text(event.folder / "error.txt", traceback.format_exc())
        return Outcome([], f"{type(error).__name__}: {error}. See error.txt in its folder.")


def write_analysis(event: Event) -> Path:
    """The event as an ini file and a prior file that `gr-plugins run` takes."""
    path = event.folder / "analysis.ini"
    event.folder.mkdir(parents=True, exist_ok=True)
    settings = {"label": event.name, **relative_to(event.folder, event.settings)}
    known: Columns = {}
    if event.source:
        ini = parse_ini(path, as_lines(settings))
        with injector(ini) as complete:
            injection = event.source.resolve(ini, complete)
            known = with_derived(injection, get_theory(GR))
        settings["injection-dict"] = {k: float(v) for k, v in injection.items() if k != SNR}
    write_lines(event.folder / "analysis.prior", _filled(event.priors, known))
    write_lines(path, settings | {"prior-file": f"../{event.name}/analysis.prior"})
    return path


def _filled(priors: dict[str, str], injection: Columns) -> dict[str, str]:
    """With the injected value in place of each ${parameter}."""

    def value(found: re.Match[str]) -> str:
        if found[1] not in injection:
            raise InputError(f"the priors use {found[0]}, which the injection lacks. Correct it.")
        return repr(float(injection[found[1]]))

    return {key: re.sub(r"\$\{(\w+)\}", value, text) for key, text in priors.items()}


def _jobs(event: Event, plan: Prepared) -> list[Job]:
    return [job for job in plan.jobs if job.model.theory_name in event.theories]


def _analyse(event: Event) -> list[Row]:
    outputs = outputs_of(event)
    done = [result_path(event, name) for name in event.theories if current_record(event, name)]
    ini = write_analysis(event)
    with prepared(ini, cpus=1, theories=event.theories) as plan, outputs.claimed(done):
        jobs, gr = _jobs(event, plan), None
        for job, path in zip(jobs, outputs.results, strict=True):
            if path not in done:
                write_hypothesis(event, plan, job, gr)
            if job.model.theory_name == GR:
                gr = with_tests(event, job, read_result(path))
        run = _run(event, plan)
        failed = failed_checks(jobs, run.hypotheses)
        if gr and not refusals(failed, event.accept_residuals):
            judged = partial(with_verdict, event, follow_up_of(jobs[0], gr, len(jobs) - 1))
            run = replace(run, hypotheses=list(map(judged, jobs, run.hypotheses, strict=True)))
        if event.page:
            write_run_page(run, outputs.stem)
        if not event.accept_residuals:
            refuse(
                *(failed, "set accept-residuals = True"),
                lambda: outputs.reject() and "rejected/ in its folder",
            )
        doubts = [doubt.text for doubt in failed]
        pairs = zip(run.hypotheses, jobs, strict=True)
        return [row_of(h, job.priors, plan.injection, event.level, doubts) for h, job in pairs]


def _run(event: Event, plan: Prepared) -> Run:
    jobs, hypotheses = _jobs(event, plan), [read_result(p) for p in outputs_of(event).results]
    return Run(event.name, hypotheses, [job.exact for job in jobs], priors_of(jobs), plan.injection)


@contextmanager
def reopened(event: Event) -> Iterator[Run]:
    """A finished event, with its data prepared again."""
    with prepared(write_analysis(event), cpus=1, theories=event.theories) as plan:
        yield _run(event, plan)
