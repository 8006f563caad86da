"""Many theories of one event side by side: a violin for each deviation."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..results.stored import Hypothesis
from .style import BLUE, axis_label, own_style, save

_PER_ROW = 12


@own_style
def violin_plot(hypotheses: Sequence[Hypothesis], path: Path) -> None:
    """Each has its own scale, since the coefficients' bounds differ by decades."""
    from matplotlib.figure import Figure

    shown = [
        (hypothesis, samples.parameter)
        for hypothesis in hypotheses
        for samples in hypothesis.deviations.values()
    ]
    if not shown:
        return
    columns, rows = min(len(shown), _PER_ROW), -(-len(shown) // _PER_ROW)
    figure = Figure(figsize=(max(1.35 * columns, 5), 3.6 * rows + 0.4), layout="constrained")
    for index, (hypothesis, parameter) in enumerate(shown, start=1):
        panel = figure.add_subplot(rows, columns, index)
        values = hypothesis.posterior[parameter.name].to_numpy()
        values = np.log10(values) if parameter.exponent < 0 else values
        counts, edges = np.histogram(values, 40, np.quantile(values, [0.001, 0.999]))
        width = np.convolve(np.pad(counts, 2, "symmetric"), [1, 4, 6, 4, 1], "valid")
        width = width / width.max()
        panel.fill_betweenx(
            (edges[1:] + edges[:-1]) / 2, -width, width, color=BLUE, alpha=0.4, lw=0
        )
        panel.hlines(np.quantile(values, [0.05, 0.95]), -0.5, 0.5, color=BLUE)
        if parameter.exponent > 0:
            origin = parameter.origin
            panel.axhline(origin, color="black", linewidth=0.8, linestyle=":")
            reach = 1.05 * np.abs(edges - origin).max()
            two_sided = edges[0] < origin or parameter.power == 1
            panel.set_ylim(origin - reach * two_sided, origin + reach)
        shared = sum(other.name == parameter.name for _, other in shown) > 1
        name = "\n" + hypothesis.theory.replace("_", " ") if shared else ""
        label = axis_label(parameter)
        panel.set(xlim=(-1.1, 1.1), xticks=[])
        panel.set_xlabel(label + name, fontsize=9 if shared or len(label) > 24 else 12)
        panel.locator_params(axis="y", nbins=5)
        panel.tick_params(labelsize=9)
        panel.grid(visible=False)
    figure.suptitle("Posteriors with their 5% and 95% points. GR is dotted.", fontsize=11)
    save(figure, path)
