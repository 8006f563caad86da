"""A deviation's own prior as the run's constraints leave it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..priors import support

_CELLS = 100
_TAIL = 1 / _CELLS


@dataclass(frozen=True)
class MarginalPrior:
    """Cells that are equally likely before any constraint, and the share of each that is allowed.

    A constraint that involves the deviation hides in its likelihood, and would pass for a bound.
    """

    edges: list[float]
    allowed: list[float]

    @classmethod
    def of(cls, prior: Any, verdicts: tuple[Array, Array] | None) -> MarginalPrior:
        """`verdicts` are draws of the deviation, and whether the constraints allow each."""
        low, high = support(prior)
        edges = [low, *prior.rescale(np.arange(1, _CELLS) / _CELLS).tolist(), high]
        if verdicts is None:
            return cls(edges, [1.0] * _CELLS)
        values, allowed = verdicts
        kept, drawn = (np.histogram(each, edges)[0] for each in (values[allowed], values))
        return cls(edges, (kept / np.maximum(drawn, 1)).tolist())

    def allowed_at(self, values: Array) -> Array:
        """Over the share of the whole prior that is allowed."""
        cell = np.searchsorted(self.edges[1:-1], values)
        return np.take(self.allowed, cell) / np.mean(self.allowed)

    def allowed_under(self, prior: Any) -> float:
        """The share of another prior that is allowed, over that of the run's own."""
        if not np.ptp(self.allowed):
            return 1.0
        return float(self.allowed_at(prior.rescale((np.arange(1000) + 0.5) / 1000)).mean())

    def bulk(self, prior: Any = None) -> Array:
        """The range without its thin tails, in which a run may have no samples."""
        cumulative = np.cumulative_sum(self.allowed, include_initial=True) / np.sum(self.allowed)
        levels = np.array([_TAIL, 1 - _TAIL])
        own = np.interp(levels, cumulative, self.edges)
        if prior is None:
            return own
        theirs = prior.rescale(levels)
        return np.clip(theirs, *own) if np.ptp(self.allowed) else theirs
