"""The corner plot of a run: the posteriors under GR and under the theory, overlaid."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array, Columns
from ..results.stored import Hypothesis
from .style import BLUE, LABELS, ORANGE, axis_label, own_style, save, shown_keys, varies

_FIRST = {"color": "black", "linewidth": 2.2, "zorder": 3}


@own_style
def corner_plot(hypotheses: Sequence[Hypothesis], path: Path, truth: Columns | None = None) -> None:
    """The last hypothesis decides the axes. `truth` marks an injection."""
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    last = hypotheses[-1]
    labels = {key: LABELS[key] for key in shown_keys(last.posterior)}
    logarithmic = set()
    for parameter in (samples.parameter for samples in last.deviations.values()):
        labels[parameter.name] = axis_label(parameter)
        if parameter.exponent < 0:
            logarithmic.add(parameter.name)
    keys = [key for key in labels if key in last.posterior and varies(last.posterior[key])]
    if not keys:
        return

    def table(columns: Any) -> Any:
        size = np.size(columns["chirp_mass"])
        values = (np.broadcast_to(columns.get(key, np.nan), size) for key in keys)
        pairs = zip(keys, values, strict=True)
        return np.column_stack([np.log10(v) if key in logarithmic else v for key, v in pairs])

    tables = [table(hypothesis.posterior) for hypothesis in hypotheses]
    ranges = np.nanquantile(np.vstack(tables), [0.001, 0.999], axis=0).T
    size = max(1.9 * len(keys), 3.5) + 1
    figure = Figure(figsize=(size, size))
    axes = figure.subplots(len(keys), len(keys), squeeze=False)
    margin = 0.95 / size
    figure.subplots_adjust(margin, margin, 0.98, 0.98, 0.06, 0.06)
    colours = (BLUE, ORANGE)[-len(tables) :]
    marks = table(truth)[0] if truth else np.full(len(keys), np.nan)
    for (row, column), panel in np.ndenumerate(axes):
        if column > row:
            panel.remove()
            continue
        for values, colour in zip(tables, colours, strict=True):
            if np.isfinite(values[0, [row, column]]).all():
                _draw(panel, values, ranges, row, column, colour)
        _frame(panel, [labels[key] for key in keys], ranges, marks, row, column)
    figure.legend(
        [Line2D([], [], color=colour) for colour in colours],
        [hypothesis.theory.replace("_", " ") for hypothesis in hypotheses],
        title="50% and 90% regions",
        frameon=False,
        fontsize=12,
    )
    save(figure, path)


@own_style
def marginals_plot(hypotheses: Sequence[Hypothesis], path: Path, truth: Columns | None) -> None:
    """For more hypotheses than a corner plot can hold. The first is drawn heavier."""
    from matplotlib.figure import Figure

    first = hypotheses[0].posterior
    keys = [key for key in shown_keys(first) if varies(first[key])]
    if not keys:
        return
    figure = Figure(figsize=(10, 3 + 0.25 * (len(hypotheses) // 5)), layout="constrained")
    for panel, key in zip(figure.subplots(1, len(keys), squeeze=False)[0], keys, strict=True):
        reach = np.quantile(np.hstack([h.posterior[key] for h in hypotheses]), [0.002, 0.998])
        for index, hypothesis in enumerate(hypotheses):
            panel.stairs(
                *np.histogram(hypothesis.posterior[key], 28, reach, density=True),
                label=hypothesis.theory if key == keys[0] else None,
                **({"linestyle": "--" if index > 10 else "-"} if index else _FIRST),
            )
        if truth and key in truth:
            panel.axvline(truth[key], color="black", linewidth=0.7)
        panel.set(xlabel=LABELS[key], yticks=[])
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    save(figure, path)


def _draw(panel: Any, values: Array, ranges: Array, row: int, column: int, colour: str) -> None:
    from corner import hist2d

    if row == column:
        panel.stairs(*np.histogram(values[:, row], 32, ranges[row], density=True), color=colour)
        return
    hist2d(
        *(values[:, column], values[:, row]),
        range=ranges[[column, row]],
        bins=40,
        smooth=1.0,
        levels=(0.5, 0.9),
        ax=panel,
        color=colour,
        quiet=True,
        plot_datapoints=False,
        plot_density=False,
        no_fill_contours=True,
    )


def _frame(
    panel: Any, labels: list[str], ranges: Array, marks: Array, row: int, column: int
) -> None:
    panel.set_xlim(*ranges[column])
    panel.locator_params(nbins=4)
    panel.ticklabel_format(useOffset=False)
    panel.tick_params(axis="x", labelrotation=45, labelbottom=row == len(labels) - 1)
    panel.tick_params(axis="y", labelleft=column == 0)
    panel.set_xlabel(labels[column] if row == len(labels) - 1 else "")
    if np.isfinite(marks[column]):
        panel.axvline(marks[column], color="black", linewidth=0.7)
    if row == column:
        panel.set_yticks([])
        return
    panel.set_ylim(*ranges[row])
    panel.set_ylabel(labels[row] if column == 0 else "")
    if np.isfinite(marks[row]):
        panel.axhline(marks[row], color="black", linewidth=0.7)
