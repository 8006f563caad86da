"""Arithmetic on importance weights, which are passed around as logarithms."""

import numpy as np

from .arrays import Array, Values

_HEAVIEST_TAIL = 0.85  # at a shape of 1 the mean is infinite, and an evidence is not


def ln_sum(ln_weights: Array, axis: int | None = None) -> Values:
    """ln Σ exp. scipy's logsumexp is ten times slower at the sizes used here."""
    peak = np.max(ln_weights, axis=axis, keepdims=True, initial=-1e300)
    with np.errstate(divide="ignore"):
        total = np.log(np.exp(ln_weights - peak).sum(axis=axis))
    return total + np.squeeze(peak, axis)


def normalised(ln_weights: Array) -> Array:
    """Weights that sum to one, or zeros if there is no weight at all."""
    weights = np.exp(ln_weights - np.max(ln_weights, initial=-1e300))
    return weights / max(weights.sum(), 1.0)


def effective_size(ln_weights: Array) -> float:
    """Kish's effective number of samples."""
    squares = np.sum(normalised(ln_weights) ** 2)
    return float(1 / squares) if squares else 0.0


def unseen_share(ln_weights: Array) -> float:
    """The share of the mean weight that is expected from weights greater than any drawn.

    If the greatest follow a Pareto law of shape k, that is the greatest's share over 1 − k. Hill's
    estimator gives k, from as many weights as in arXiv:1507.02646.
    """
    finite = np.sort(ln_weights[np.isfinite(ln_weights)])
    tail = finite[-int(min(len(finite) / 5, 3 * np.sqrt(len(finite)))) - 1 :]
    shape = np.mean(tail - tail[0])
    return float(normalised(finite)[-1] / (1 - min(shape, _HEAVIEST_TAIL)))


def tempered(ln_weights: Array, size: float) -> tuple[Array, float]:
    """The weights to the highest power, up to 1, that leaves this many effective samples."""
    if effective_size(ln_weights) >= size:
        return ln_weights, 1.0
    low, high = 1e-8, 1.0
    for _ in range(14):
        power = np.sqrt(low * high)
        low, high = (power, high) if effective_size(power * ln_weights) >= size else (low, power)
    return low * ln_weights, low


def capped(ln_weights: Array, count: int) -> Array:
    """The weights with the `count` greatest made equal, which leaves all the others as they are."""
    finite = np.sort(ln_weights[np.isfinite(ln_weights)])
    return np.minimum(ln_weights, finite[-count:].min(initial=np.inf))


def resample(ln_weights: Array, size: int, rng: np.random.Generator) -> Array:
    """Indices of equally weighted samples, in random order, by systematic resampling."""
    cumulative = np.cumsum(normalised(ln_weights))
    marks = (np.arange(size) + rng.random()) / size * cumulative[-1]
    return rng.permutation(np.searchsorted(cumulative, marks))


def thinned(ln_weights: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Indices and weights of at most `size` distinct samples with the same distribution."""
    indices, counts = np.unique(resample(ln_weights, size, rng), return_counts=True)
    return indices, counts / size


def moments(x: Array, weights: Array) -> tuple[Array, Array]:
    """The mean and covariance of the rows."""
    weights = weights / weights.sum()
    mean = weights @ x
    return mean, (x - mean).T * weights @ (x - mean)


def quantile(values: Array, weights: Array, levels: Values) -> Values:
    order = np.argsort(values)
    order = order[weights[order] > 0]
    middles = np.cumsum(weights[order]) - weights[order] / 2
    return np.interp(np.multiply(levels, weights.sum()), middles, values[order])
