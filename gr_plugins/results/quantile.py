"""The GR quantile: the share of the posterior whose density is above that at GR's point.

It depends on the parametrisation. Ours is flat in each deviation's coefficient, in which the phase
is linear, over the prior's range. A prior that piles up near GR then cannot raise it.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
from bilby.core.prior import Prior
from scipy import ndimage
from scipy.special import chdtr

from ..arrays import Array
from ..priors import support
from ..weights import effective_size, ln_sum, moments, normalised, quantile
from .deviation import DeviationSamples

_BINS = {1: 4096, 2: 160, 3: 56}  # in more dimensions, the posterior is taken to be Gaussian
_TAIL = 1e-4
_WIDER = 1.6  # than Scott's rule. Only the order of the densities matters, which smoothing spares

type Chosen = Sequence[tuple[DeviationSamples, Prior | None]]


def gr_quantile(deviations: Chosen, *, bounded: bool) -> float:
    """If only the prior bounds them, it is at most what the likelihood's height over GR implies."""
    points, ln_weights, ranges = _flat(deviations)
    nearest, size = np.clip(0, *ranges.T), effective_size(ln_sum(ln_weights, axis=1))
    kept, count = np.isfinite(ln_weights), len(deviations)
    points, weights = points[kept] - nearest, normalised(ln_weights[kept])
    root = np.linalg.cholesky(_covariance(points, weights))
    if count not in _BINS:
        return float(chdtr(count, np.sum(np.linalg.solve(root, weights @ points) ** 2)))

    # A kernel would halve the density at an edge, so the samples are mirrored in it.
    signs = [(1,) if low < 0 < high else (1, -1) for low, high in ranges]
    images = [(points * sign) @ np.linalg.inv(root).T for sign in product(*signs)]
    width = size ** (-1 / (count + 4)) * (1 if len(images) > 1 else _WIDER)
    ends = np.array([quantile(axis, weights, [_TAIL, 1 - _TAIL]) for axis in images[0].T])
    ends += [-4 * width, 4 * width]
    steps = np.ptp(ends, axis=1) / _BINS[count]
    box = [(low, high) for low, high in ends]
    masses = [np.histogramdd(each, _BINS[count], box, weights=weights)[0] for each in images]

    def smoothed(width: float) -> tuple[Array, float]:
        density = ndimage.gaussian_filter(sum(masses), width / steps, mode="constant")
        place = (-ends[:, 0] / steps - 0.5)[:, None]
        return density, float(ndimage.map_coordinates(density, place, order=1)[0])

    smooth, at_gr = smoothed(width)
    if len(images) > 1 and at_gr > 0:  # a slope at the edge biases it in proportion to the width
        at_gr *= at_gr / smoothed(2 * width)[1]
    if null := deviations[0][0].ln_null:
        # GR's own evidence gives the likelihood there, where the prior stops short of it, or where
        # a dip at the edge is too narrow for the kernel.
        known = np.exp(min(null.value - ln_sum(ln_weights) + np.log(steps[0] * root[0, 0]), 0))
        if abs(nearest[0]) > width * root[0, 0] or (len(images) > 1 and known < at_gr / 2):
            at_gr = known
    share = masses[0][smooth > at_gr].sum() / masses[0].sum()
    if not bounded and at_gr > 0:
        share = min(share, likelihood_ratio_cap(np.log([smooth.max() / at_gr]), count))
    return float(min(share, 1))


def likelihood_ratio_cap(ln_ratio: Array, dimensions: int) -> Array:
    """Where only the prior ends a posterior, a slight rise above L(GR) can hold all its mass.

    The quantile is then no more than a Gaussian with the same peak would have.
    """
    return chdtr(dimensions, 2 * np.maximum(ln_ratio.max(axis=-1), 0).astype(float))


def _flat(deviations: Chosen) -> tuple[Array, Array, Array]:
    """The coefficients by row and entry, their ln weights, and their ranges."""
    first, *others = (samples for samples, _ in deviations)
    points, ranges = [], []
    with np.errstate(divide="ignore", invalid="ignore"):
        ln_weights = first.ln_weights - sum(each.ln_own_prior for each in others)
        for samples, prior in deviations:
            low, high = samples.explored if prior is None else support(prior)
            values, offset = samples.values, np.abs(samples.values - samples.origin)
            ln_weights = ln_weights + np.log(abs(samples.power) * offset ** (samples.power - 1))
            ln_weights = np.where((values >= low) & (values <= high), ln_weights, -np.inf)
            points.append(samples.parameter.coefficient(values))
            ranges.append(np.sort(samples.parameter.coefficient(np.array([low, high]))))
    ln_weights = np.where(np.isfinite(ln_weights), ln_weights, -np.inf)
    return np.stack(points, axis=-1), ln_weights, np.array(ranges)


def _covariance(points: Array, weights: Array) -> Array:
    """With any variance that long tails have inflated brought down to that of the core."""
    covariance = moments(points, weights)[1]
    cores = [np.ptp(quantile(axis, weights, [0.1, 0.9])) / 2.563 for axis in points.T]
    shrink = np.clip(cores / np.sqrt(np.diag(covariance)), 1e-3, 1)
    return covariance * np.outer(shrink, shrink)
