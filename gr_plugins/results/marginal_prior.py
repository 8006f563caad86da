"""A deviation's own prior as the run's constraints leave it."""

from dataclasses import dataclass

import numpy as np
from bilby.core.prior import Prior

from ..arrays import Array, Values

CELLS = 100


@dataclass(frozen=True)
class MarginalPrior:
    """Cells that are equally likely before any constraint, and the share of each that is allowed.

    A constraint that involves the deviation hides in its likelihood, and would pass for a bound.
    """

    edges: list[float]
    allowed: list[float]
    """Over the prior of the other parameters."""
    allowed_here: list[float]
    """Over their posterior."""
    valid_here: list[float] | None = None
    """The share of that posterior for which the theory is valid, if it has such a condition."""

    @classmethod
    def unconstrained(cls, edges: list[float]) -> MarginalPrior:
        return cls(edges, ones := [1.0] * (len(edges) - 1), ones)

    @property
    def is_constrained(self) -> bool:
        return bool(np.ptp(self.allowed))

    def _cell(self, values: Values) -> Values:
        return np.searchsorted(self.edges[1:-1], values)

    def allowed_at(self, values: Values) -> Array:
        """Over the share of the whole prior that is allowed."""
        return np.take(self.allowed, self._cell(values)) / np.mean(self.allowed)

    def allowed_here_at(self, values: Array) -> Array:
        return np.take(self.allowed_here, self._cell(values))

    def is_valid_at(self, values: Array) -> bool:
        """For most of the posterior, at each of them."""
        return not self.valid_here or bool(np.take(self.valid_here, self._cell(values)).min() > 0.5)

    def allowed_under(self, prior: Prior) -> float:
        """The share of another prior that is allowed, over that of the run's own."""
        return float(self.allowed_at(prior.rescale((np.arange(1000) + 0.5) / 1000)).mean())

    def bulk(self, prior: Prior | None = None) -> Array:
        """The range that is open to this source, without thin tails that may hold no samples."""
        is_open = np.greater_equal(self.allowed_here, np.max(self.allowed_here) / 2)
        cumulative = np.cumulative_sum(is_open, include_initial=True) / is_open.sum()
        levels = np.array([1 / CELLS, 1 - 1 / CELLS])
        own = np.interp(levels, cumulative, self.edges)
        if prior is None:
            return own
        return (
            np.clip(prior.rescale(levels), *own) if self.is_constrained else prior.rescale(levels)
        )
