"""A campaign's figures, from its table."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..theories import get_theory
from ..theories.registry import GR
from .page import Picture
from .style import COLOURS, LABELS, axis_label, own_style, plain, save

_MOST_NAMES = 30


def _abscissa(table: pd.DataFrame) -> tuple[pd.Series, str]:
    """What the campaign varies: its one numeric grid axis, else the SNR, else the event."""
    grid = table.filter(regex="^grid_").select_dtypes("number").dropna(axis=1)
    if len(varied := grid.columns[grid.nunique() > 1]) == 1:
        return grid[varied[0]], plain(varied[0].removeprefix("grid_"))
    snr = table.get("injected_network_snr")
    if snr is not None and snr.notna().all() and np.ptp(snr) > 0.1:
        return snr, "injected network SNR"
    if table["event"].nunique() <= _MOST_NAMES:
        return table["event"], ""
    return table["recovered_snr"], "recovered network SNR"


def _frame(panel: Any, x: pd.Series, label: str, title: str) -> None:
    panel.set(xlabel=label, ylabel=title)
    if not label:
        panel.tick_params(axis="x", labelrotation=90, labelsize=8)
    elif 0 < 30 * x.min() < x.max() < np.inf:
        panel.set_xscale("log")


def _intervals(panel: Any, x: Any, points: Any, colour: str, label: str | None = None) -> None:
    lower, median, upper = np.asarray(points).T
    panel.vlines(x, lower, upper, color=colour, alpha=0.45, linewidth=1)
    panel.plot(x, median, "o", color=colour, markersize=3, label=label)


@own_style
def results_picture(table: pd.DataFrame, path: Path) -> list[Picture]:
    """For each theory, the Bayes factors and the intervals of its first deviation."""
    tested = table.dropna(subset="parameter") if "parameter" in table else table[:0]
    if not len(tested):
        return []
    (x, label), theories = _abscissa(table), tested.groupby("theory", sort=False)
    figure = Figure(figsize=(10, 3.2 * len(theories) + 0.3 + (not label)), layout="constrained")
    panels = figure.subplots(len(theories), 2, squeeze=False)
    other = "GR" if "ln_bayes_factor_vs_gr" in tested else "noise"
    for (left, right), (theory, rows) in zip(panels, theories, strict=True):
        name = rows["parameter"].iloc[0]
        [parameter] = (p for p in get_theory(theory).parameters if p.name == name)
        scaled = np.log10 if parameter.exponent < 0 else np.asarray
        left.plot(x[rows.index], rows[f"ln_bayes_factor_vs_{other.lower()}"], "o", markersize=3)
        left.axhline(0, color="black", linewidth=0.8, linestyle=":")
        _intervals(right, x[rows.index], scaled(rows[["lower", "median", "upper"]]), COLOURS[1])
        if f"injected_{name}" in rows:
            right.plot(x[rows.index], scaled(rows[f"injected_{name}"]), "k_", markersize=7)
        _frame(left, x, label, f"ln B, {plain(theory)}\nagainst {other}")
        _frame(right, x, label, axis_label(parameter))
    caption = "Each event's Bayes factor, and its median and interval. Any dash is the truth."
    return [Picture(save(figure, path), caption)]


@own_style
def bias_picture(table: pd.DataFrame, path: Path) -> list[Picture]:
    """The source's parameters under GR and the first theories, less the injected values."""
    keys = [
        key
        for key in LABELS
        if f"{key}_median" in table and (table[f"{key}_upper"] > table[f"{key}_lower"]).any()
    ]
    if not keys:
        return []
    x, label = _abscissa(table)
    columns, theories = min(len(keys), 2), list(table["theory"].unique())[:4]
    lines = -(-len(keys) // columns)
    figure = Figure(figsize=(10, (3 + (not label)) * lines + 0.4), layout="constrained")
    for index, key in enumerate(keys, start=1):
        panel = figure.add_subplot(lines, columns, index)
        truth = table.get(f"injected_{key}")
        known = truth is not None and truth.notna().all()
        for theory, colour in zip(theories, COLOURS[GR not in theories :], strict=False):
            rows = table[table["theory"] == theory]
            points = rows[[f"{key}_lower", f"{key}_median", f"{key}_upper"]]
            points = points.sub(truth[rows.index], axis=0) if known else points
            name = plain(theory) if index == 1 else None
            _intervals(panel, x[rows.index], points, colour, name)
        if known:
            panel.axhline(0, color="black", linewidth=0.8, linestyle=":")
        _frame(panel, x, label, LABELS[key] + " less the injected" * bool(known))
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return [Picture(save(figure, path), "Medians and intervals under each hypothesis.")]
