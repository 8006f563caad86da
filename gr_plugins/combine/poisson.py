"""Fitting a curve to the counts of samples in bins, as Poisson with mean L(x) × exposure.

Nothing leaks over a prior's edge, because no kernel is involved.
"""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from .near_gr import Anchor
from .samples import Samples
from .shapes import Model

STIFFNESSES = (1e6, 3e3, 100.0, 10.0, 1.0, 0.1, 0.01)
_COST_OF_A_PARAMETER = 4.0  # in deviance: between Akaike's 2 and Schwarz's ln n


@dataclass(frozen=True)
class Bins:
    """The bins that the prior exposed. If GR's evidence is known, it is one more, the last."""

    lower: Array
    upper: Array
    middles: Array
    counts: Array
    ln_offset: Array
    """ln of the mean count where L is 1."""

    @classmethod
    def of(cls, samples: Samples, edges: Array, model: Model, anchor: Anchor | None) -> Bins:
        counts, unit, exposure = samples.binned(edges)
        used = exposure > 0
        middles, counts = middles_of(edges, model)[used], counts[used]
        ln_offset = np.log(exposure[used] / unit[used])
        if anchor:
            count = max(anchor.ln_null.error, 0.003) ** -2
            middles, counts = np.append(middles, 0), np.append(counts, count)
            ln_offset = np.append(ln_offset, np.log(count) - anchor.ln_null.value)
        return cls(edges[:-1][used], edges[1:][used], middles, counts, ln_offset)

    @property
    def sampled(self) -> slice:
        """All but GR's."""
        return slice(len(self.lower))

    def mean(self, ln_likelihood: Array) -> Array:
        return np.exp(np.minimum(np.maximum(ln_likelihood + self.ln_offset, -300), 50))


def middles_of(edges: Array, model: Model) -> Array:
    y = model.y(edges)
    return model.x((y[1:] + y[:-1]) / 2)


@dataclass(frozen=True)
class Fit:
    model: Model
    stiffness: float
    score: float
    """The deviance, plus a cost for each effective parameter. The lowest is chosen."""
    coefficients: Array
    precision: Array

    def ln_likelihood(self, x: Array) -> Array:
        return self.model.evaluate(self.model.basis(x), self.coefficients)[0]

    @property
    def bias(self) -> Array:
        """How far the penalty would pull the coefficients, if these were the true ones."""
        pull = self.model.penalty(self.stiffness) @ self.coefficients
        return np.linalg.solve(self.precision, pull)


def fit(model: Model, stiffness: float, bins: Bins, basis: Array, start: Array | None) -> Fit:
    """By Newton's method. `basis` is the model's, at the bins' middles."""
    counts, penalty = bins.counts, model.penalty(stiffness)
    if start is None:
        weighted = basis.T * (counts + 0.1)
        start = np.linalg.solve(
            weighted @ basis + penalty, weighted @ (np.log(counts + 0.1) - bins.ln_offset)
        )

    def loss(coefficients: Array) -> tuple[float, Array, Array]:
        ln_likelihood, derivatives = model.evaluate(basis, coefficients)
        mean = bins.mean(ln_likelihood)
        deviance = 2 * (mean.sum() - counts @ np.log(mean))
        return deviance + coefficients @ penalty @ coefficients, mean, derivatives

    best, (least, mean, derivatives) = start, loss(start)
    for _ in range(40):
        information = derivatives.T * mean @ derivatives
        gradient = (counts - mean) @ derivatives - penalty @ best
        step = np.linalg.solve(information + penalty, gradient)
        if gradient @ step < 0.01:
            break
        while (trial := loss(best + step))[0] > least and np.abs(step).max() > 1e-9:
            step /= 2
        best, (least, mean, derivatives) = best + step, trial
    freedom = np.trace(np.linalg.solve(information + penalty, information))
    score = least - best @ penalty @ best + _COST_OF_A_PARAMETER * freedom
    return Fit(model, stiffness, score, best, information + penalty)


def fits_by_stiffness(model: Model, bins: Bins, start: Array | None = None) -> list[Fit]:
    """From the stiffest spline on, until a softer one is clearly worse."""
    fits: list[Fit] = []
    basis = model.basis(bins.middles)
    for stiffness in STIFFNESSES:
        fits.append(fit(model, stiffness, bins, basis, fits[-1].coefficients if fits else start))
        if fits[-1].score > best_of(fits).score + (2 if model.features else 10):
            break
    return fits


def best_of(fits: list[Fit]) -> Fit:
    return min(fits, key=lambda each: each.score)
