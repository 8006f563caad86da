"""A density in one dimension, for priors and for proposals."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..weights import quantile


@dataclass(frozen=True)
class Histogram:
    """A piecewise-constant density in one dimension."""

    edges: Array
    masses: Array

    @classmethod
    def fit(cls, values: Array, weights: Array, cells: int) -> Histogram:
        """Cells of about equal weight."""
        edges = np.unique(quantile(values, weights, np.linspace(0, 1, cells + 1)))
        return cls(edges, np.full(len(edges) - 1, 1 / (len(edges) - 1)))

    def rescale(self, unit: Array) -> Array:
        return np.interp(unit, np.append(0, np.cumsum(self.masses)), self.edges)

    def ln_density(self, values: Array) -> Array:
        padded = np.concatenate([[-np.inf], np.log(self.masses / np.diff(self.edges)), [-np.inf]])
        return padded[np.searchsorted(self.edges, values)]
