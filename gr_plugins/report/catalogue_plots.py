"""A catalogue's figures: the coefficients' violins, each event's bound, and the growing bound."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatterSciNotation, LogLocator, NullFormatter

from ..arrays import Array
from ..combine import Combination
from ..combine.figures import histogram_quantiles
from ..theories import Parameter
from ..theories.dispersion import PLANCK_TIMES_C
from .page import Picture
from .style import BLUE, ORANGE, axis_label, own_style, plain, save, value_label

_PER_ROW = 12
_MOST_NAMED = 150


def _points(combination: Combination, ln_likelihood: Array) -> Array:
    """By row: the limit if the prior is one-sided, and else the lower end, median and upper end."""
    catalogue, level = combination.catalogue, combination.level
    levels = [(1 - level) / 2, 0.5, (1 + level) / 2]
    if catalogue.prior.one_sided:
        levels = [level if catalogue.prior.low >= 0 else 1 - level]
    masses = catalogue.posterior(ln_likelihood)
    values = catalogue.parameter.value(histogram_quantiles(catalogue.edges, masses, levels))
    unbounded = [bool(ends) for ends in catalogue.open_ends(ln_likelihood)]
    return np.where(np.array(unbounded)[:, None], np.nan, values)


def _draw(panel: Any, points: Array, colour: str, *, joined: bool) -> None:
    rows = np.arange(len(points))
    middle = points[:, points.shape[1] // 2]
    panel.plot(middle, rows, "o-" if joined else "o", color=colour, markersize=4, linewidth=1)
    if points.shape[1] > 1:
        panel.hlines(rows, points[:, 0], points[:, -1], color=colour, alpha=0.6)
    for row in rows[np.isnan(middle)]:
        where = panel.get_yaxis_transform()
        panel.text(0.02, row, "no bound", transform=where, va="center", fontsize=8, color="grey")


def _frame(panel: Any, parameter: Parameter, title: str) -> None:
    panel.set_xlabel(value_label(parameter))
    panel.set_title(title, fontsize=11)
    panel.grid(alpha=0.25)
    if parameter.exponent < 0:
        panel.set_xscale("log")
        low, high = panel.get_xlim()
        spare = max(10 * low / high, 1) ** 0.5  # a whole decade has at least two labels
        panel.set_xlim(low / spare, high * spare)
        _sparse_ticks(panel.xaxis)
    else:
        panel.axvline(parameter.origin, color="black", linewidth=0.8, linestyle=":")
    if parameter.name == "lambda_g":

        def other(value: Array) -> Array:
            return PLANCK_TIMES_C / np.maximum(value, 1e-300)

        mass = panel.secondary_xaxis("top", (other, other))
        mass.set_xlabel(r"$m_g c^2$ / eV")
        _sparse_ticks(mass.xaxis)


def _sparse_ticks(axis: Any) -> None:
    """Over about a decade, matplotlib's own labels run into each other."""
    axis.set_major_locator(LogLocator(subs=(1, 3)))
    axis.set_major_formatter(LogFormatterSciNotation(minor_thresholds=(np.inf, np.inf)))
    axis.set_minor_formatter(NullFormatter())


@own_style
def bounds_picture(combination: Combination, path: Path) -> Picture:
    """The events run down the page, in order of time."""
    catalogue, percent = combination.catalogue, f"{100 * combination.level:g}%"
    names = catalogue.names.tolist()
    named = len(names) <= _MOST_NAMED
    figure = Figure(figsize=(9, 1.9 + 0.2 * min(len(names), _MOST_NAMED)), layout="constrained")
    alone, together = figure.subplots(1, 2, sharey=True, sharex=catalogue.parameter.exponent < 0)
    _draw(alone, _points(combination, catalogue.ln_likelihood), BLUE, joined=False)
    _draw(
        together, _points(combination, catalogue.ln_likelihood.cumsum(axis=0)), ORANGE, joined=True
    )
    _frame(alone, catalogue.parameter, "Each event")
    _frame(together, catalogue.parameter, "With all the events above it")
    for panel in (panel for panel in (alone, together) if panel.get_xscale() == "linear"):
        panel.locator_params(axis="x", nbins=5)
    alone.set_ylim(len(names) - 0.4, -0.6)
    if named:
        alone.set_yticks(range(len(names)), map(plain, names), fontsize=8)
    kind = f"{percent} limits" if catalogue.prior.one_sided else f"medians and {percent} intervals"
    caption = f"{catalogue.parameter.name}: {kind}, under the prior {combination.prior}."
    return Picture(save(figure, path), caption)


@own_style
def violins_picture(combinations: Sequence[Combination], path: Path) -> list[Picture]:
    """Of the two-sided parameters. Each has its own scale, since their bounds differ by decades."""
    shown = [
        (each, each.common.posterior)
        for each in combinations
        if each.common and each.common.posterior and not each.catalogue.prior.one_sided
    ]
    if not shown:
        return []
    columns, rows = min(len(shown), _PER_ROW), -(-len(shown) // _PER_ROW)
    figure = Figure(figsize=(max(1.15 * columns, 4), 3.8 * rows), layout="constrained")
    for index, (combination, (edges, masses)) in enumerate(shown, start=1):
        panel, parameter = figure.add_subplot(rows, columns, index), combination.parameter
        values, level = parameter.value(edges), combination.level
        low, high = histogram_quantiles(values, masses, [5e-4, 1 - 5e-4])
        even = np.linspace(low, high, 50)
        width = np.diff(np.interp(even, values, np.cumulative_sum(masses, include_initial=True)))
        width /= width.max()
        panel.fill_betweenx((even[1:] + even[:-1]) / 2, -width, width, color=BLUE, alpha=0.4, lw=0)
        ends = histogram_quantiles(values, masses, [(1 - level) / 2, (1 + level) / 2])
        panel.hlines(ends, -0.5, 0.5, color=BLUE)
        panel.axhline(parameter.origin, color="black", linewidth=0.8, linestyle=":")
        reach, count = (
            1.05 * np.abs(even - parameter.origin).max(),
            len(combination.catalogue.names),
        )
        panel.set(xlim=(-1.1, 1.1), xticks=[], xlabel=axis_label(parameter))
        panel.set_ylim(parameter.origin - reach, parameter.origin + reach)
        panel.set_title(f"{count:,} events", fontsize=8)
        panel.locator_params(axis="y", nbins=5)
        panel.tick_params(labelsize=8)
    caption = (
        f"The posterior of a value that all events share, with its {100 * level:g}% interval. "
        "GR is dotted."
    )
    return [Picture(save(figure, path), caption)]
