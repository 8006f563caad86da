"""A combination's figures: the events and their product, the growing bound, the population."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from ..arrays import Array
from ..combine import Combination, JointCombination
from ..combine.figures import histogram_quantiles
from ..combine.joint_fit import JointFit
from ..theories import Parameter
from .page import Picture
from .style import BLUE, ORANGE, axis_label, own_style, plain, save

_MOST_CURVES = 200
CAPTIONS = {
    "common": "Each event's likelihood, and the posterior of a value that they share.",
    "dirichlet": "The shared value as events are added, from Dirichlet histograms.",
    "hierarchical": "The population that the events' values are drawn from.",
    "reinterpretation": "The same samples as a massive graviton.",
}


def _shown(parameter: Parameter, coefficient: Array) -> Array:
    value = parameter.value(coefficient)
    return np.log10(value) if parameter.exponent < 0 else value


def _density(edges: Array, masses: Array) -> tuple[Array, Array]:
    """Cell middles and densities, on cells evened out so that rounding does not show."""
    order = slice(None, None, 1 if edges[-1] > edges[0] else -1)
    edges, masses = edges[order], masses[order]
    finite = np.isfinite(edges)
    cumulative = np.append(0, np.cumsum(masses))[finite]
    low, high = np.interp(np.array([1e-4, 1 - 1e-4]) * cumulative[-1], cumulative, edges[finite])
    even = np.linspace(low, high, 60)
    return (even[1:] + even[:-1]) / 2, np.diff(
        np.interp(even, edges[finite], cumulative)
    ) / np.diff(even)


def _common(combination: Combination) -> Figure:
    catalogue, parameter = combination.catalogue, combination.parameter
    figure = Figure(figsize=(7, 4.2))
    panel = figure.add_axes((0.09, 0.14, 0.88, 0.82))
    inside = (catalogue.edges >= catalogue.prior.low) & (catalogue.edges <= catalogue.prior.high)
    x = _shown(parameter, catalogue.edges[inside])
    ln_curves = catalogue.ln_likelihood[:_MOST_CURVES]
    curves = np.exp(ln_curves - ln_curves.max(axis=1, keepdims=True))[:, inside]
    curves[catalogue.status[:_MOST_CURVES, inside] > 0] = np.nan
    lines = [np.column_stack([x, curve]) for curve in curves]
    opacity = max(0.1, len(lines) ** -0.4)
    panel.add_collection(
        LineCollection(lines, colors=BLUE, alpha=opacity, label="each event's likelihood")
    )
    if combination.common and combination.common.posterior:
        edges, masses = combination.common.posterior
        middles, density = _density(_shown(parameter, edges), masses)
        panel.plot(
            middles, density / density.max(), color=ORANGE, linewidth=2.5, label="common posterior"
        )
    seen = x[np.any(curves > 0.003, axis=0)]
    if len(seen) > 1:
        seen = np.append(seen, parameter.origin) if parameter.exponent > 0 else seen
        panel.set_xlim(seen.min() - 0.02 * np.ptp(seen), seen.max() + 0.02 * np.ptp(seen))
    if parameter.exponent > 0:
        panel.axvline(
            parameter.origin, color="black", linewidth=0.8, linestyle=":", label="GR's value"
        )
    panel.set(xlabel=axis_label(parameter), ylabel="relative to its peak", ylim=(0, 1.25))
    panel.legend(loc="upper center", ncols=3, frameon=False)
    return figure


def _dirichlet(combination: Combination, events: dict[str, dict[str, Any]]) -> Figure:
    parameter = combination.parameter
    figure = Figure(figsize=(7, 4.2))
    panel = figure.add_axes((0.13, 0.14, 0.84, 0.82))
    count = np.arange(1, len(events) + 1)
    labels = {"upper": "95% point", "median": "median", "lower": "5% point"}
    if [*events.values()][-1]["so_far"].get("limit") is not None:
        labels = {"limit": f"{100 * combination.level:g}% limit"}
    for key, label in labels.items():
        value, error = np.array(
            [(e["so_far"][key], e["so_far_errors"][key]) for e in events.values()], float
        ).T
        if parameter.exponent < 0:
            value, error = np.log10(value), error / value / np.log(10)
        colour = BLUE if key in ("lower", "upper") else ORANGE
        panel.plot(
            count,
            value,
            color=colour,
            marker="o" if len(count) < 60 else "",
            markersize=3,
            label=label,
        )
        panel.fill_between(
            count, value - error, value + error, color=colour, alpha=0.25, linewidth=0
        )
    panel.set_xlim(0.5, len(count) + 0.5)
    panel.locator_params(axis="x", integer=True, min_n_ticks=1)
    panel.set(xlabel="events combined", ylabel=axis_label(parameter))
    panel.legend(frameon=False, title="bands: 1σ Monte Carlo error")
    return figure


def _hierarchical(population: Any) -> Figure:
    figure = Figure(figsize=(10, 4.2))
    left, right = (
        figure.add_axes((0.08, 0.14, 0.39, 0.78)),
        figure.add_axes((0.57, 0.14, 0.41, 0.78)),
    )
    axes, masses = population.joint
    free = [index for index, size in enumerate(masses.shape) if size > 1][:2]
    masses = masses.sum(axis=tuple(set(range(masses.ndim)) - set(free)))
    names = [list(axes)[index] for index in free]
    if len(free) == 2:
        x, y = (axes[name] for name in names)
        density = masses / np.outer(np.diff(x), np.diff(y))
        order = np.argsort(-density, axis=None)
        inside = np.searchsorted(np.cumsum(masses.ravel()[order]), [0.9, 0.5])
        levels = [*np.unique(density.ravel()[order][inside]), density.max() * 1.001]
        middles = [np.concatenate([e[:1], (e[1:] + e[:-1]) / 2, e[-1:]]) for e in (x, y)]
        left.contourf(*middles, np.pad(density, 1, "edge").T, levels, colors=["#9ecae1", BLUE])
        left.set_xlim(*histogram_quantiles(x, masses.sum(axis=1), [1e-3, 1 - 1e-3]))
        left.set_ylim(*histogram_quantiles(y, masses.sum(axis=0), [1e-5, 1 - 1e-3]))
        left.set(xlabel=plain(names[0]), ylabel=plain(names[1]), title="50% and 90% regions")
    elif free:
        left.plot(*_density(axes[names[0]], masses), color=BLUE)
        left.set(xlabel=plain(names[0]), ylabel="posterior density")
    edges, predicted, updated = population.distributions
    lines = [np.column_stack(_density(edges, row)) for row in updated[:_MOST_CURVES]]
    opacity = max(0.1, len(lines) ** -0.4)
    right.add_collection(
        LineCollection(lines, colors=BLUE, alpha=opacity, label="each event, updated")
    )
    right.plot(
        *_density(edges, predicted), color=ORANGE, linewidth=2.5, label="predicted population"
    )
    right.set_xlim(*histogram_quantiles(edges, predicted, [0.005, 0.995]))
    right.set(xlabel=plain(population.variable), ylabel="density", ylim=(0, None))
    right.legend(frameon=False)
    return figure


@own_style
def plot_combination(combination: Combination, outdir: Path) -> list[Picture]:
    """Writes the figures that apply."""
    figures = {"common": _common(combination)}
    if combination.dirichlet and combination.dirichlet.events:
        figures["dirichlet"] = _dirichlet(combination, combination.dirichlet.events)
    if combination.hierarchical and combination.hierarchical.joint:
        figures["hierarchical"] = _hierarchical(combination.hierarchical)
    if combination.reinterpretation:
        figures["reinterpretation"] = _common(combination.reinterpretation)
    return [
        Picture(save(figure, outdir / f"{name}.png"), CAPTIONS[name])
        for name, figure in figures.items()
    ]


def _corner(fit: JointFit) -> Figure:
    from corner import corner

    shown = [name for name in fit.at_gr if name in fit.samples]
    size = max(1.9 * len(shown), 3.5) + 1
    figure = Figure(figsize=(size, size))
    figure.subplots(len(shown), len(shown))
    samples, at_gr = fit.samples[shown].to_numpy(), [fit.at_gr[name] for name in shown]
    low, high = np.quantile(samples, [0.001, 0.999], axis=0)
    low, high = np.minimum(low, at_gr), np.maximum(high, at_gr)
    corner(
        samples,
        fig=figure,
        labels=[plain(name) for name in shown],
        range=np.column_stack([low - 0.03 * (high - low), high + 0.03 * (high - low)]),
        truths=at_gr,
        truth_color=ORANGE,
        color=BLUE,
        bins=30,
        smooth=1.0,
        levels=(0.5, 0.9),
        plot_datapoints=False,
        plot_density=False,
        quiet=True,
    )
    figure.subplots_adjust(left=1.1 / size, bottom=1.1 / size)
    return figure


@own_style
def plot_joint(combination: JointCombination, outdir: Path) -> list[Picture]:
    caption = "The posterior of {}, with its 50% and 90% regions. Orange marks GR."
    return [
        Picture(save(_corner(fit), outdir / f"{name}.png"), caption.format(fit.alternative))
        for name, fit in combination.fits.items()
    ]
