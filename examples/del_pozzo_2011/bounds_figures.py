"""Figures 6 to 9, from the campaign bounds.ini. Bounds are at 95%, under p ∝ 1/lambda_g."""

import numpy as np
from bilby.core.prior import LogUniform
from matplotlib.figure import Figure

from gr_plugins.combine import Event, combine
from gr_plugins.report.style import BLUE, ORANGE, own_style, save

GROUPS = {"single": BLUE, "network": ORANGE}
LIMIT = r"95% limit, $\log_{10}(\lambda_g$ / m)"
COMBINED = 50


def figure_6(outcome):
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    edges = np.linspace(*np.log10(outcome.table["limit"].agg(["min", "max"])), 25)
    print("\nFigure 6")
    for group, colour in GROUPS.items():
        rows = outcome.table.query("group == @group")
        snr, limits = rows["injected_network_snr"], np.log10(rows["limit"])
        points = ", ".join(f"{value:.2g}" for value in rows["limit"].quantile([0.1, 0.5, 0.9]))
        print(f"{group}: SNR {snr.min():.1f} to {snr.max():.1f}, limits' 10, 50, 90% {points} m")
        left.stairs(np.histogram(limits, edges)[0] / len(rows), edges, color=colour, label=group)
        right.plot(snr, limits, ".", color=colour)
    left.axvline(np.log10(2.8e15), color="black", linestyle=":", label="Solar System")
    left.set(xlabel=LIMIT, ylabel="share of injections")
    left.legend(frameon=False)
    right.set(xlabel="SNR", ylabel=LIMIT)
    return figure


def figure_7():
    """Sigmoid likelihoods, with their argument measured from the prior's lower edge."""
    prior, rng = LogUniform(10**14.5, 10**20.5), np.random.default_rng(1)

    def sigmoid(a, b):
        return Event(lambda x: -np.log1p(a * np.exp(-b * (np.log10(x) - 14.5))), prior)

    def limit(events):
        found = combine(events, "lambda_g", methods=["common"])
        return np.log10(found.common.interval.lower)  # the paper's, even where the prior sets it

    events = [sigmoid(rng.uniform(2, 10), rng.uniform(1, 10)) for _ in range(COMBINED)]
    count = np.arange(1, COMBINED + 1)
    alone, joint = [limit([e]) for e in events], [limit(events[:n]) for n in count]
    print(f"\nFigure 7: the best single limit is {max(alone):.2f}, and the joint {joint[-1]:.2f}")
    figure = Figure(figsize=(5.5, 3.6), layout="constrained")
    panel = figure.subplots()
    panel.plot(count, alone, ".", color=BLUE, label="each")
    panel.plot(count, joint, color=ORANGE, label="combined")
    panel.set(xlabel="observations", ylabel=LIMIT)
    panel.legend(frameon=False)
    return figure


def figures_8_and_9(outcome):
    """One figure holds both: the limits, and the band from draws of the Dirichlet histograms."""
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    print("\nFigures 8 and 9")
    for panel, (group, colour) in zip(
        figure.subplots(1, 2, sharey=True), GROUPS.items(), strict=True
    ):
        rows = outcome.table.query("group == @group")[:COMBINED]
        found = combine([outcome.outdir / path for path in rows["result"]], level=0.95)
        steps = found.dirichlet.events.values()
        limit, error = np.transpose(
            [(s["so_far"]["limit"], s["so_far_errors"]["limit"]) for s in steps]
        )
        limit, error = np.log10(limit), error / limit / np.log(10)
        count = np.arange(1, len(rows) + 1)
        after = ", ".join(f"{n}: {10 ** limit[n - 1]:.2g}" for n in (5, 10, 50) if n <= len(rows))
        print(
            f"{group}: best single {rows['limit'].max():.2g} m; after {after}; band up to "
            f"{error.max():.3f}; from smooth curves {found.common.interval.limit:.2g} m"
        )
        panel.plot(count, np.log10(rows["limit"]), "s", color=colour, markersize=3, label="each")
        panel.plot(count, limit, "k.-", linewidth=0.8, label="combined, with its 1σ band")
        panel.fill_between(count, limit - error, limit + error, color="black", alpha=0.25, lw=0)
        panel.set(xlabel="events", ylabel=LIMIT, title=group)
        panel.legend(frameon=False, loc="lower right")
    return figure


@own_style
def draw(outcome, outdir):
    save(figure_6(outcome), outdir / "figure_6.png")
    save(figure_7(), outdir / "figure_7.png")
    save(figures_8_and_9(outcome), outdir / "figures_8_and_9.png")
