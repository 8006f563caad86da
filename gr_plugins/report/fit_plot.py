"""The whitened data with the best fits, and how each fit gathers its likelihood."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..diagnostics.best_fit import BestFit
from .style import BLUE, ORANGE, own_style, save

_CYCLES = 36  # shown, at the signal's middle frequency


@own_style
def fit_plot(fits: dict[str, BestFit], path: Path) -> None:
    """`fits` are one or two, by theory. The one that fits best decides the window."""
    best = max(fits.values(), key=lambda fit: fit.ln_likelihood_so_far[-1])
    power = np.cumsum(np.sum(np.abs(best.signal) ** 2, axis=0))
    middle, highest = best.frequency[np.searchsorted(power, np.array([0.5, 0.995]) * power[-1])]
    data, rate = best.in_time(best.data, highest), 2 * best.frequency[-1]
    peak = np.argmax(np.sum(best.in_time(best.signal, highest) ** 2, axis=0))
    width = min(_CYCLES * rate / max(middle, 1), data.shape[1])
    steps = np.arange(-int(0.75 * width), int(0.25 * width))
    shown = (peak + steps) % data.shape[1]

    count = len(best.detectors)
    figure = Figure(figsize=(10, 1.5 * count + 1.7))
    edge = 0.55 / figure.get_figheight()
    figure.subplots_adjust(0.07, edge, 0.98, 1 - 0.8 * edge, 0.2, 0.08)
    grid = figure.add_gridspec(count, 2, width_ratios=(2.2, 1))
    panels = [figure.add_subplot(grid[n, 0]) for n in range(count)]
    right = figure.add_subplot(grid[:, 1])
    for panel, name, row in zip(panels, best.detectors, data, strict=True):
        panel.plot(steps / rate, row[shown], color="0.7", linewidth=0.8)
        panel.set(ylabel=f"{name} / σ", xmargin=0)
        panel.tick_params(labelbottom=panel is panels[-1])
    panels[0].lines[0].set_label("data")
    panels[-1].set_xlabel(f"seconds from GPS {best.start_time + peak / rate:.3f}")
    band = np.flatnonzero(best.in_band.any(axis=0))
    band = band[np.unique(np.geomspace(1, len(band), 400).astype(int)) - 1]
    for (theory, fit), colour in zip(fits.items(), (BLUE, ORANGE)[-len(fits) :], strict=True):
        style: Any = {"color": colour, "lw": 1.2, "linestyle": "-" if colour == BLUE else "--"}
        for panel, row in zip(panels, fit.in_time(fit.signal, highest), strict=True):
            panel.plot(steps / rate, row[shown], **style)
        right.semilogx(fit.frequency[band], fit.ln_likelihood_so_far[band], label=theory, **style)
    right.set(xlabel="frequency / Hz", ylabel="ln likelihood ratio so far", xmargin=0)
    ticks = [f for f in (3, 10, 30, 100, 300, 1000, 3000) if f >= best.frequency[band[0]]]
    right.set_xticks([f for f in ticks if f <= best.frequency[band[-1]]], minor=False)
    right.xaxis.set_major_formatter("{x:g}")
    right.minorticks_off()
    figure.legend(loc="upper center", ncols=3, frameon=False)
    save(figure, path)
