"""One event's samples of the coefficient x, in which the phase is linear and GR is zero.

For the graviton x = λg⁻². For most deviations it is the value itself.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..priors import support
from ..results.marginal_prior import MarginalPrior
from ..theories import Parameter

FEWEST = 20
_FEWEST_EFFECTIVE = 50


def prior_exposure(parameter: Parameter, prior: Any, coefficient: Array) -> Array:
    """A prior on the value, as a cumulative distribution of the coefficient, up to a constant."""
    low, high = support(prior)
    value = parameter.value(np.maximum(coefficient, 0) if parameter.exponent < 0 else coefficient)
    return np.sign(parameter.exponent) * prior.cdf(np.clip(value, low, high))


def coefficient_range(parameter: Parameter, prior: Any) -> tuple[float, float]:
    if parameter.exponent < 0 and support(prior)[0] <= 0:
        raise InputError(f"a prior on {parameter.name} needs a positive minimum. Give it one.")
    low, high = sorted(parameter.coefficient(np.array(support(prior))))
    return float(low), float(high)


@dataclass(frozen=True)
class Samples:
    """Sorted coefficients. Their weight in an interval is the likelihood times its exposure.

    The likelihood is then in units of the event's own evidence.
    """

    coefficient: Array
    cumulative: Array
    """The weights summed from the left, starting with zero."""
    cumulative_variance: Array
    exposure: Callable[[Array], Array]
    """Cumulative. Usually the sampling prior."""
    explored: tuple[float, float]

    @classmethod
    def of(
        cls,
        coefficient: Array,
        weights: Array,
        exposure: Callable[[Array], Array],
        explored: tuple[float, float],
        cluster_weights: Array | None = None,
    ) -> Samples:
        """`cluster_weights` gives, for each sample, the weight of all that were drawn with it."""
        kept = weights > 0
        # A sample that a chain or a resampling repeats is one sample of greater weight.
        unique, index = np.unique(coefficient[kept], return_inverse=True)
        if len(unique) < FEWEST:
            raise InputError(
                f"there are {len(unique)} different samples, and at least {FEWEST} are needed. "
                "Check that the parameter was sampled."
            )
        merged = np.bincount(index, weights[kept])
        if cluster_weights is None:
            variance = merged**2
        else:
            variance = np.bincount(index, (weights * cluster_weights)[kept])
        sums = (np.concatenate([[0], np.cumsum(terms)]) for terms in (merged, variance))
        samples = cls(unique, next(sums), next(sums), exposure, explored)
        if (size := samples.effective_size) < min(_FEWEST_EFFECTIVE, len(unique) / 3):
            raise InputError(
                f"the weights leave an effective number of samples of {size:.0f}, out of "
                f"{len(unique):,}, and at least {_FEWEST_EFFECTIVE} are needed. Check the weights, "
                "or sample again."
            )
        return samples

    @classmethod
    def from_posterior(
        cls, parameter: Parameter, prior: Any, values: Array, weights: Array, **options: Any
    ) -> Samples:
        exposure, explored = (
            partial(prior_exposure, parameter, prior),
            coefficient_range(parameter, prior),
        )
        coefficient = np.clip(parameter.coefficient(values), *explored)
        return cls.of(coefficient, weights, exposure, explored, **options)

    def without_constraint(self, parameter: Parameter, marginal: MarginalPrior) -> Samples:
        """A constraint is part of the prior, and ends the range that the run explored."""
        edges = parameter.coefficient(np.array(marginal.edges))
        is_open = np.greater_equal(marginal.allowed_here, np.max(marginal.allowed_here) / 2)
        low, high = np.sort(edges[np.flatnonzero(is_open)[[0, -1]] + [0, 1]])
        marks = self.exposure(edges)
        allowed = np.cumulative_sum(
            np.diff(marks) * marginal.allowed_here / np.mean(marginal.allowed), include_initial=True
        )
        order = np.argsort(marks)
        first, last = np.searchsorted(self.coefficient, [low, high])
        if last - first < FEWEST:
            raise InputError("its constraints leave too few samples. Run it without them.")
        weights, variances = (
            sums[first : last + 1] - sums[first]
            for sums in (self.cumulative, self.cumulative_variance)
        )
        return Samples(
            self.coefficient[first:last],
            weights,
            variances,
            lambda coefficient: np.interp(self.exposure(coefficient), marks[order], allowed[order]),
            (low, high),
        )

    @property
    def effective_size(self) -> float:
        return float(self.cumulative[-1] ** 2 / self.cumulative_variance[-1])

    @property
    def weights_and_variances(self) -> tuple[Array, Array]:
        return np.diff(self.cumulative), np.diff(self.cumulative_variance)

    def quantiles(self, levels: Any) -> Array:
        index = np.searchsorted(self.cumulative, np.multiply(levels, self.cumulative[-1])) - 1
        return self.coefficient[np.clip(index, 0, len(self.coefficient) - 1)]

    def binned(self, edges: Array) -> tuple[Array, Array, Array]:
        """Each bin's effective count, the weight that one count stands for, and its exposure."""
        index = np.searchsorted(self.coefficient, edges)
        index[-1] = np.searchsorted(self.coefficient, edges[-1], "right")
        weight, variance = np.diff(self.cumulative[index]), np.diff(self.cumulative_variance[index])
        # Pooled with the neighbours: a bin's own variance rises and falls with its weight.
        weights, variances = (np.convolve(terms, [1, 1, 1], "same") for terms in (weight, variance))
        filled = np.flatnonzero(weights > 0)
        typical = self.cumulative_variance[-1] / self.cumulative[-1]
        if not len(filled):
            unit = np.full(len(weight), typical)
        else:
            # The floor is the rounding error of the sums, which would pass for precision.
            floor = np.minimum(1e-16 * self.cumulative_variance[-1], typical * weights[filled])
            ratio = (variances[filled] + floor) / weights[filled]
            unit = np.exp(np.interp(np.arange(len(weight)), filled, np.log(ratio)))
        return weight / unit, unit, np.maximum(np.diff(self.exposure(edges)), 0)
