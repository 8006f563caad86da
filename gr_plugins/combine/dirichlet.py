"""One shared value, from Dirichlet histograms (Del Pozzo et al., arXiv:1101.1391, section V.2).

An event's bin probabilities follow Dirichlet(counts + ½). They are divided by the sampling
prior's mass in each bin, multiplied over events, and given the combined prior once. Draws from the
Dirichlet distributions give the errors. Nothing is smoothed.
"""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from ..arrays import Array
from ..inference.deviation import not_bounded
from ..inference.weights import ln_sum
from .catalogue import Catalogue, cell_means
from .figures import Interval, histogram_quantiles, interval_json, spread, value_points
from .samples import Samples

_PSEUDO_COUNT = 0.5
_DRAWS = 32


@dataclass(frozen=True)
class Dirichlet:
    assumption: ClassVar[str] = "every event has the same value; histograms, with no smoothing"

    interval: Interval | None
    reason: str = ""
    """Why there is no interval, or no limit."""
    events: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By event, in the order given: the result so far, with its errors, and that without it."""

    def as_json(self) -> dict[str, Any]:
        return {**interval_json(self.interval), "reason": self.reason, "events": self.events}


def _pooled_exposure(x: Array, samples: list[Samples]) -> Array:
    exposure = np.zeros(len(x))
    for event in samples[:: len(samples) // 20 + 1]:
        own = event.exposure(np.clip(x, *event.explored))
        exposure += (own - own[0]) / max(np.ptp(event.exposure(event.quantiles([0, 1]))), 1e-300)
    return exposure


def _bin_edges(catalogue: Catalogue, samples: list[Samples], exposure: Array) -> Array:
    """Bins of equal sampling-prior mass, in which the pseudo-count favours none over another.

    They are as fine as the joint posterior needs, unless the counts' noise would swamp it.
    """
    x, prior = catalogue.edges, catalogue.prior
    masses = catalogue.posterior(catalogue.ln_likelihood.sum(axis=0))
    joint = histogram_quantiles(x, masses, [1e-5, 0.05, 0.95, 1 - 1e-5])
    reach = [*samples[0].quantiles([1e-5, 1 - 1e-5]), *joint]
    low = max(min(reach), prior.low, *(event.explored[0] for event in samples))
    high = min(max(reach), prior.high, *(event.explored[1] for event in samples))
    first, last, below, above = np.interp([low, high, *joint[1:3]], x, exposure)
    if not last > first:
        return np.array([])
    tenths = histogram_quantiles(exposure, masses, np.linspace(0.05, 0.95, 10))
    densest_half = np.min(tenths[5:] - tenths[:5])  # of several modes, the narrow one decides
    width = min((last - first) / 40, (above - below) / 6, densest_half / 2)
    trial = np.interp((above + below) / 2 + np.array([-0.5, 0.5]) * width, exposure, x)
    noise = sum(1 / max(event.binned(trial)[0][0], 1) for event in samples)
    width = min(width * max(noise / 0.5, 1), (above - below) / 1.5)
    count = int(np.clip((last - first) / width, 12, 600))
    inner = np.interp(np.linspace(first, last, count + 1)[1:-1], exposure, x)
    return np.unique([low, *np.clip(inner, low, high), high])


def _in_bins(catalogue: Catalogue, bins: Array, exposure: Array) -> Array:
    """The ln L that the histograms would give with no noise, if the smooth curves are right."""
    x, ln_cells = catalogue.edges, cell_means(catalogue.ln_likelihood)
    masses = np.exp(ln_cells - ln_cells.max(axis=1, keepdims=True)) * np.diff(exposure)
    edges = np.interp(bins, x, exposure)
    cumulative = np.cumulative_sum(masses, axis=1, include_initial=True)
    means = np.diff([np.interp(edges, exposure, row) for row in cumulative]) / (
        np.diff(edges) + 1e-300
    )
    return np.log(np.maximum(means, 1e-300)).sum(axis=0)


def dirichlet(catalogue: Catalogue, level: float, rng: np.random.Generator) -> Dirichlet:
    samples = [event.curve.samples for event in catalogue.events if event.curve.samples]
    pooled = _pooled_exposure(catalogue.edges, samples)
    bins = _bin_edges(catalogue, samples, pooled)
    smooth_trouble = catalogue.trouble(catalogue.posterior(catalogue.ln_likelihood.sum(axis=0)))
    if smooth_trouble or len(bins) < 3:
        return Dirichlet(None, smooth_trouble or "the events' sampling priors do not overlap")

    counts, unit, exposure = np.stack([event.binned(bins) for event in samples], axis=1)
    ln_scale = np.log(unit / np.maximum(exposure, 1e-300))
    # Within a bin the posterior follows the prior, which takes more cells than there are bins.
    x = catalogue.edges
    edges = np.unique([*bins, *x[(x > bins[0]) & (x < bins[-1])][::4]])
    bin_of = np.searchsorted(bins, edges[:-1], "right") - 1
    prior = np.maximum(np.diff(catalogue.prior.cdf(edges)), 0)

    def masses(ln_likelihood: Array) -> Array:
        return np.exp(ln_likelihood - ln_sum(ln_likelihood, -1)[..., None])[..., bin_of] * prior

    def points(ln_likelihood: Array) -> Array:
        return value_points(catalogue.parameter, edges, masses(ln_likelihood), level)

    ln_likelihood = np.log(counts + _PSEUDO_COUNT) + ln_scale
    total = ln_likelihood.sum(axis=0)
    on_floor = np.sum(counts == 0, axis=0) > len(samples) / 20
    if masses(total) @ on_floor[bin_of] > 0.25 * masses(total).sum():
        return Dirichlet(None, "the result would rest on the pseudo-counts of empty bins")

    so_far = points(np.cumsum(ln_likelihood, axis=0))
    draws = np.array(
        [
            points(np.cumsum(np.log(rng.standard_gamma(counts + _PSEUDO_COUNT)) + ln_scale, axis=0))
            for _ in range(_DRAWS)
        ]
    )
    # What the bins' width alone does to the smooth posterior is an error too.
    smooth = catalogue.posterior(catalogue.ln_likelihood.sum(axis=0))
    coarseness = points(_in_bins(catalogue, bins, pooled))
    coarseness -= value_points(catalogue.parameter, x, smooth, level)
    one_sided, errors = catalogue.prior.one_sided, spread(draws)
    errors[-1] = np.hypot(errors[-1], coarseness)
    names = ("median", "lower", "upper", "limit")[: 3 + one_sided]

    def named(row: Array, ends: tuple[str, ...]) -> dict[str, float | None]:
        pairs = zip(names, map(float, row), strict=False)
        return {name: None if ends and name == "limit" else value for name, value in pairs}

    curves = np.cumsum(catalogue.ln_likelihood, axis=0)
    ends, ends_without = map(catalogue.open_ends, (curves, curves[-1] - catalogue.ln_likelihood))
    without = points(total - ln_likelihood)
    events = {
        name: {
            "so_far": named(so_far[index], ends[index]),
            "so_far_errors": named(errors[index], ends[index]),
            "without": named(without[index], ends_without[index]),
        }
        for index, name in enumerate(catalogue.names.tolist())
    }
    interval = Interval.with_errors(so_far[-1], errors[-1], one_sided=one_sided).open_at(ends[-1])
    return Dirichlet(interval, not_bounded(catalogue.parameter.name, interval.open_ends), events)
