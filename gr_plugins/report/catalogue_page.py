"""What the page of a catalogue of real events has beyond any campaign's."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ..combine import Combination
from ..results.verdict import percent
from .catalogue_plots import bounds_picture, violins_picture
from .combination_text import limit_line
from .page import Section, Table

LEFT_OUT = "left out"


def left_out(table: pd.DataFrame) -> list[tuple[str, list[str], str]]:
    """Each event and reason, with the hypotheses that it is left out of."""
    rows = table[table["status"] == LEFT_OUT].groupby(["event", "error"], sort=False)["theory"]
    return [(str(event), theories.tolist(), str(why)) for (event, why), theories in rows]


def bound_table(combinations: Iterable[tuple[str, Combination]]) -> Table:
    """For each theory, the value that all its events share."""
    rows = []
    for theory, combination in combinations:
        if not (shared := combination.common):
            continue
        interval, unit = shared.interval, f" {combination.parameter.unit}".rstrip()
        bound = limit_line(combination, interval).strip()
        if interval and not bound and not shared.reason:
            bound = (
                f"{interval.median:.3g} ({interval.lower:.3g} to {interval.upper:.3g}{unit} at 90%)"
            )
        count, factor = len(combination.catalogue.names), str(shared.ln_bayes_factor)
        figures = factor, percent(shared.gr_quantile), combination.verdict.kind
        rows.append((theory, str(count), bound or shared.reason, *figures, combination.prior))
    return Table(
        ("Theory", "Events", "Shared value", "ln B against GR", "GR quantile", "Verdict", "Prior"),
        rows,
    )


def catalogue_sections(
    table: pd.DataFrame,
    combinations: Sequence[tuple[str, Combination]],
    rules: Iterable[tuple[str, str]],
    figures: Path,
) -> list[Section]:
    """`rules` say which events each theory takes."""
    bounds: list[Any] = [bound_table(combinations)] * bool(combinations)
    bounds += violins_picture([each for _, each in combinations], figures / "violins.png")
    pictures = [
        bounds_picture(each, figures / f"bounds_{theory}_{each.parameter.name}.png")
        for theory, each in combinations
    ]
    by_rule: dict[str, list[str]] = {}
    for theory, rule in rules:
        by_rule.setdefault(rule, []).append(theory)
    tested, everything = table["theory"].nunique() - 1, "every test"
    absent = [
        (event, everything if len(theories) >= tested else ", ".join(theories), why)
        for event, theories, why in left_out(table)
    ]
    chosen = [Table(("Tests", "Take events with"), [(", ".join(t), r) for r, t in by_rule.items()])]
    chosen += [Table(("Event", "Left out of", "Because"), absent)] * bool(absent)
    notes = table.reindex(columns=["event", "set_up"]).dropna().drop_duplicates()
    noted = notes[notes["set_up"] != ""].to_numpy().tolist()
    return [
        Section("Combined bounds", bounds),
        Section("Bounds by event", pictures),
        Section("Which events", chosen),
        Section("Set-up", [Table(("Event", "What was done"), noted)] * bool(noted)),
    ]
