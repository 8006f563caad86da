"""A combination in several dimensions, as text, tables and a page."""

from dataclasses import replace
from pathlib import Path

from rich.console import Group

from ..combine import JointCombination
from ..combine.catalogue import some
from ..combine.joint import furthest_first
from ..results.deviation import not_bounded
from ..results.verdict import percent
from .combination_text import MOST_EVENT_ROWS, counted, interval_text, printed
from .page import Section, Table


def title(combination: JointCombination) -> str:
    names = ", ".join(parameter.name for parameter in combination.parameters)
    return f"{names} from {counted(len(combination.events))}"


def conclusion(combination: JointCombination) -> str:
    return f"over {counted(len(combination.events))}, {combination.verdict.reason}."


def _methods(combination: JointCombination) -> Table:
    rows = [
        (
            f"{name}: {fit.assumption}",
            "\n".join(f"{key} {interval_text(each)}" for key, each in fit.intervals.items()),
            str(fit.ln_bayes_factor),
            percent(fit.gr_quantile),
        )
        for name, fit in combination.fits.items()
    ]
    headers = "Method, and what it assumes", "Median (5% to 95%)", "ln B against GR", "GR quantile"
    return Table(headers, rows)


def _without_explained(combination: JointCombination) -> Table | None:
    if not (rest := combination.without_explained):
        return None
    return replace(_methods(rest), caption=f"Without {some(list(combination.explained))}.")


def _events(combination: JointCombination) -> Table:
    fits = combination.fits
    names = furthest_first(combination.events, fits)
    rows = [(name, *(f"{f.shares[name]:+.2f}" for f in fits.values())) for name in names]
    caption = f"The {MOST_EVENT_ROWS} furthest from GR. combination.json has them all."
    headers = "Event", *(f"Mean ln L over GR's,\n{name}" for name in fits)
    return Table(headers, rows[:MOST_EVENT_ROWS], caption * (len(rows) > MOST_EVENT_ROWS))


def _notes(combination: JointCombination) -> list[str]:
    notes = []
    for name, fit in combination.fits.items():
        unbounded = (not_bounded(key, each.open_ends) for key, each in fit.intervals.items())
        priors = "the priors are " + ", ".join(f"{k} ~ {text}" for k, text in fit.priors.items())
        clauses = fit.ln_bayes_factor.reason, *fit.notes, *unbounded, priors
        notes += [f"{name}: {clause}." for clause in clauses if clause]
    return [*notes, *combination.notes]


def tables(combination: JointCombination) -> Group:
    shown = _methods(combination), _without_explained(combination), _events(combination)
    heading = combination.verdict.kind, conclusion(combination), title(combination)
    return printed(*heading, shown, _notes(combination))


def sections(combination: JointCombination, outdir: Path) -> list[Section]:
    from .combination_plots import plot_joint  # matplotlib is slow to import

    pictures, rest = plot_joint(combination, outdir), _without_explained(combination)
    return [
        Section(
            "Bayes factors and bounds", [_methods(combination), _notes(combination), *pictures]
        ),
        Section("Without the explained events", [rest] if rest else []),
        Section("What each event adds", [_events(combination)]),
    ]
