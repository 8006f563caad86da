"""The page of a campaign."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ..combine import Combination
from ..theories.registry import GR
from . import combination_page
from .campaign_cautions import cautioned_events, results_by_versions
from .campaign_plots import bias_picture, results_picture
from .page import Listing, Section, Table, write_page
from .run_page import Run, best_fits, fit_picture, posterior_blocks, prior_blocks, report_names
from .style import figure_files

_MOST_ROWS = 500
_MOST_SHOWN = 3  # combinations in full


@dataclass(frozen=True)
class Combined:
    """One grid point's events under one theory. `note` says what is missing from it, if any is."""

    group: str
    theory: str
    parameter: str
    combination: Combination | None
    note: str
    cautions: tuple[str, ...] = ()
    """Of these events alone."""

    @property
    def title(self) -> str:
        names = [self.group, self.theory, self.parameter * ("_and_" in self.theory)]
        return " ".join(filter(None, names))


def report_files(outdir: Path) -> list[Path]:
    figures = [figure_files(outdir / "figures" / f"{name}.png") for name in ("results", "bias")]
    catalogue = [
        *outdir.glob("figures/bounds_*.p[dn][fg]"),
        *outdir.glob("figures/violins.p[dn][fg]"),
    ]
    return [
        *(outdir / "report.html", *figures[0], *figures[1], *catalogue),
        *report_names(_loudest(outdir)),
    ]


def _loudest(outdir: Path) -> Path:
    return outdir / "figures" / "loudest"


def conclusion(table: pd.DataFrame, combined: list[Combined]) -> str:
    events = table.drop_duplicates("event")
    tested = table[(table["theory"] != GR) | (table["theory"].nunique() == 1)]
    done = tested.loc[tested["status"] == "finished", "event"].nunique()
    start = f"{done:,} of {len(events):,} events finished"
    if doubted := len(cautioned_events(table)):
        start += f" ({doubted:,} with cautions)"
    made = [entry.combination for entry in combined if entry.combination]
    if "set_up" in table and made:
        return _catalogue_conclusion(
            made, start, len(events) - done - (events["status"] == "failed").sum()
        )
    if len(combined) == 1 and made:
        return f"{start}, and {combination_page.conclusion(made[0])}"
    if "verdict" not in table:
        return f"{start}."
    counts = table["verdict"].value_counts()
    gr, explained, others = (counts.get(kind, 0) for kind in ("gr", "explained", "unexplained"))
    return (
        f"{start}. Of their {counts.sum():,} tests, {gr:,} are consistent with GR, {explained:,} "
        f"raise an alarm that is explained, and {others:,} one that is not."
    )


def alarms(table: pd.DataFrame) -> pd.DataFrame:
    """Each alarm's event, verdict and account, the unexplained first."""
    rows = table.reindex(columns=["event", "verdict", "alarm"]).dropna()
    return rows[rows["verdict"] != "gr"].sort_values("verdict", ascending=False, kind="stable")


def _catalogue_conclusion(made: list[Combination], count: str, absent: int) -> str:
    """The bound comes first: the graviton's, if it was tested, and any with an alarm."""
    first = next((each for each in made if each.parameter.name == "lambda_g"), made[0])
    alarmed = (each for each in made if each.verdict.kind in ("explained", "unexplained"))
    leading = [first, *(each for each in alarmed if each is not first)]
    sentences = [combination_page.conclusion(each) for each in leading]
    if len(made) > len(leading):
        sentences.append(f"no other of the {len(made)} combined tests raises an alarm.")
    sentences.append(
        count + f", and {absent:,} {'was' if absent == 1 else 'were'} left out" * bool(absent) + "."
    )
    return " ".join(sentence[0].upper() + sentence[1:] for sentence in sentences)


def write_campaign_page(
    label: str,
    table: pd.DataFrame,
    combined: list[Combined],
    outdir: Path,
    command: str,
    ini: str,
    cautions: tuple[str, ...],
    notes: list[str],
    loudest: Run | None,
    catalogue: Sequence[Section] = (),
) -> Path:
    """Each combination also gets its own files. `catalogue` has the sections of real events."""
    done, failed = table[table["status"] == "finished"], table[table["status"] == "failed"]
    causes = failed.drop_duplicates("event")[["event", "error"]]
    sections = [
        Section("Failed events", _table(causes, ("Event", "Cause"))),
        Section("Cautions", _cautions(done)),
        Section("Alarms", _table(alarms(done), ("Event", "Verdict", "Why"))),
        *catalogue,
        *_combinations(combined, outdir, command),
    ]
    if catalogue and len(done):
        sections += [
            Section("Each event", _event_table(done)),
            Section("Checks", _checks(done)),
            Section("Prior edges", _edges(done)),
        ]
    if loudest:
        figures, stem = outdir / "figures", _loudest(outdir)
        events: list[Any] = [*results_picture(done, figures / "results.png"), *_event_table(done)]
        example = [
            f"The loudest event is {loudest.label}.",
            *posterior_blocks(loudest, stem),
            fit_picture(best_fits(loudest), stem),
            *prior_blocks(loudest, stem),
        ]
        sections += [
            Section("Each event", events),
            Section("Bias", bias_picture(done, figures / "bias.png")),
            Section("The loudest event", example),
            Section("Checks", _checks(done)),
            Section("Prior edges", _edges(done)),
        ]
    listings = [Listing("The command", command)]
    listings += [Listing("The campaign's ini file", ini)] * ("\n" in ini)
    if loudest:
        listings.append(Listing("The loudest event's", loudest.hypotheses[0].record["ini"]))
    made = pd.DataFrame(list(results_by_versions(done).items()))
    versions = [*_table(made, ("Sampled by", "Results")), combination_page.version_table()]
    sections.append(Section("Settings and versions", [*listings, *versions]))
    warnings = [f"Caution: {caution}" for caution in cautions]
    warnings += [f"{len(causes):,} of the events failed."] * bool(len(causes))
    warnings += [f"Note: {note}" for note in notes[:10]]
    return write_page(
        outdir / "report.html", label, conclusion(table, combined), sections, warnings
    )


def _combinations(combined: list[Combined], outdir: Path, command: str) -> list[Section]:
    made = [(entry, entry.combination) for entry in combined if entry.combination]
    rows, sections = [], []
    for entry, combination in made:
        folder = outdir / "combinations" / entry.title.replace(" ", "_")
        warnings = [f"Caution: {caution}" for caution in entry.cautions]
        rows.append(
            (entry.title, " ".join([*warnings[:1], combination_page.conclusion(combination)]))
        )
        combination_page.write_combination(combination, folder, None)
        if len(made) <= _MOST_SHOWN:
            _, parts = combination_page.write_combination_page(
                combination, folder, command, warnings
            )
            blocks = [block for part in parts for block in part.blocks]
            sections.append(Section(f"Combined: {entry.title}", blocks))
    caption = "combinations/ has the JSON of each."
    summary = [Table(("Events and theory", "Conclusion"), rows, caption)] * (len(made) > 1)
    return [Section("Combinations", summary), *sections]


def _table(rows: pd.DataFrame, headers: Any, caption: str = "") -> list[Table]:
    if len(rows) > _MOST_ROWS:
        caption += f" These are the first {_MOST_ROWS} of {len(rows):,}. table.csv has them all."
    return [Table(headers, rows[:_MOST_ROWS].to_numpy().tolist(), caption)] * bool(len(rows))


def _event_table(done: pd.DataFrame) -> list[Table]:
    def shown(form: str, *keys: str) -> list[str]:
        values = done.reindex(columns=keys).itertuples(index=False)
        return ["" if pd.isna(row[0]) else form.format(*row) for row in values]

    columns = {"Event": done["event"].tolist(), "Hypothesis": done["theory"].tolist()}
    for other in ("noise", "GR"):
        key = f"ln_bayes_factor_vs_{other.lower()}"
        columns[f"ln B against {other}"] = shown("{:.2f} ± {:.2f}", key, f"{key}_error")
    columns["GR quantile"] = shown("{:.1%}", "gr_quantile")
    for key in done.filter(like="_p_value"):
        columns[f"p, {key.removesuffix('_p_value')}"] = shown("{:.2g}", key)
    columns["Verdict"] = shown("{}", "verdict")
    columns["Median (interval)"] = shown("{:.3g} ({:.3g} to {:.3g})", "median", "lower", "upper")
    columns["Limit"] = [
        limit or (ends and f"no bound from {' or '.join(ends.split())}")
        for limit, ends in zip(shown("{:.3g}", "limit"), shown("{}", "open_ends"), strict=True)
    ]
    bounds = done.reindex(columns=["parameter", "level", "prior"]).dropna().drop_duplicates()
    caption = " ".join(
        f"{name} is at {100 * level:g}% under {prior}." for name, level, prior in bounds[:12].values
    )
    columns = {header: cells for header, cells in columns.items() if any(cells)}
    return _table(pd.DataFrame(columns), list(columns), caption)


def _checks(done: pd.DataFrame) -> list[Any]:
    rows = [
        (
            *(theory, len(group), f"{group['effective_samples'].min():,.0f}"),
            f"{group['check_rms'].max():.3f}" if group["check_rms"].notna().any() else "exact",
            f"{group['ln_bayes_factor_vs_noise_error'].max():.3f}",
            (group["cautions"] != "").sum(),
        )
        for theory, group in done.groupby("theory", sort=False)
    ]
    headers = (
        *("Hypothesis", "Analyses", "Fewest effective samples", "Worst rms against exact ln L"),
        *("Largest error of ln B", "With cautions"),
    )
    return [Table(headers, rows)]


def _cautions(done: pd.DataFrame) -> list[Table]:
    rows = done.reindex(columns=["event", "theory", "cautions"])
    return _table(rows[rows["cautions"] != ""], ("Event", "Hypothesis", "Caution"))


def _edges(done: pd.DataFrame) -> list[Any]:
    pressed = done.loc[done["edges"] != "", ["event", "theory", "edges"]]
    none = "No posterior leans on an edge of its prior."
    return [*_table(pressed, ("Event", "Hypothesis", "Parameters"))] or [none]
