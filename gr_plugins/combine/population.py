"""A population of values, on a grid of its hyperparameters that can close in on a posterior."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from bilby.core.prior import Uniform
from scipy.special import ndtr

from ..arrays import Array
from ..errors import InputError
from ..priors import as_prior, describe, ln_prob, support
from ..theories import Parameter
from .catalogue import Catalogue, CombinedPrior
from .figures import ends_left_open, histogram_quantiles

_CELLS = {1: 200, 2: 44, 3: 24}  # along each axis, by the number of free hyperparameters
_MOST_DOUBT = 0.01  # of the posterior, in one cell


def gaussian_cdf(x: Array, mu: Array, sigma: Array) -> Array:
    return ndtr((x - mu) / np.maximum(sigma, 1e-200))


@dataclass(frozen=True)
class Population:
    """A family of distributions, by its cumulative distribution ``cdf(x, **hyperparameters)``.

    The arguments are arrays that broadcast. `priors` has a bilby prior, its text or a fixed value
    for each hyperparameter, and up to three may be free.
    """

    cdf: Callable[..., Array]
    priors: Mapping[str, Any]


def gaussian_population(prior: CombinedPrior, mu: Any, sigma: Any) -> Population:
    """By default the mean has the combined prior, so that zero width is the common case."""
    if mu is None and prior.parameter.exponent == 1:
        mu = prior
    elif mu is None:
        mu = Uniform(min(prior.low, 0), max(prior.high, 0))
    sigma = Uniform(0, (prior.high - prior.low) / 2) if sigma is None else as_prior(sigma)
    if support(sigma)[0] < 0:
        raise InputError(
            f"the prior on sigma, {describe(sigma)}, is negative in part. Start it at 0."
        )
    return Population(gaussian_cdf, {"mu": mu, "sigma": sigma})


class _Axis:
    def __init__(self, prior: Any, cells: int) -> None:
        self._prior, self._cells = prior, cells
        self.fixed = getattr(prior, "is_fixed", False)
        if isinstance(prior, CombinedPrior):
            self._coarse = prior.quantiles(cells // 3)
        elif self.fixed:
            self._coarse = np.full(2, prior.peak)
        else:
            inner = prior.rescale(np.linspace(0, 1, cells // 3 + 1)[1:-1])
            self._coarse = np.unique([*support(prior), *inner])
        self.edges = self._coarse

    @property
    def middles(self) -> Array:
        return (self.edges[1:] + self.edges[:-1]) / 2

    @property
    def ln_masses(self) -> Array:
        masses = np.ones(1) if self.fixed else np.diff(self._prior.cdf(self.edges))
        return np.log(np.maximum(masses, 1e-300))

    def about_gr(self) -> tuple[Array, Array] | None:
        """By cell, ln of the prior's density over that at zero, and of the width.

        As for a common value, a prior that ends short of GR or piles up there is taken as flat.
        """
        if self.fixed:
            return None if self.edges[0] else (np.zeros(1), np.zeros(1))
        ln_widths = np.log(np.diff(self.edges))
        if not (self.edges[0] < 0 < self.edges[-1] or self.edges[0] == 0):
            return np.zeros(len(ln_widths)), ln_widths
        prior, origin = self._prior, 0.0
        if isinstance(prior, CombinedPrior):
            prior, origin = prior.prior, prior.parameter.origin
        ln_density = ln_prob(prior, np.append(self.middles, 0) + origin)
        if not np.isfinite(ln_density[-1]):
            return np.zeros(len(ln_widths)), ln_widths
        return ln_density[:-1] - ln_density[-1], ln_widths

    def open_ends(self, masses: Array) -> tuple[str, ...]:
        """For a hyperparameter that is zero under GR, from its posterior by cell."""
        if self.fixed:
            return ()
        low, high = histogram_quantiles(self.edges, np.exp(self.ln_masses), [0.01, 0.99])
        ln_likelihood = np.log(masses + 1e-300) - self.ln_masses
        return ends_left_open(self.middles, ln_likelihood, low, high, Parameter("", None))[0]

    def close_in(self, masses: Array) -> None:
        """New cells where the posterior is, with a margin for the result without one event."""
        if self.fixed:
            return
        low, high = histogram_quantiles(self.edges, masses, [1e-4, 1 - 1e-4])
        first, last = np.searchsorted(self.edges, [low, high])
        low, high = self.edges[np.clip([first - 2, last + 1], 0, len(masses))]
        even = np.linspace(low, high, self._cells // 2)
        by_mass = histogram_quantiles(
            self.edges, masses, ndtr(np.linspace(-2.5, 2.5, self._cells // 2))
        )
        margin = np.add.outer([low, high], np.outer([-1, 1], [0.1, 0.3, 1]).ravel() * (high - low))
        outer = np.clip([*self._coarse, *margin.ravel()], *self._coarse[[0, -1]])
        self.edges = np.unique([*outer[(outer < low) | (outer > high)], *even, *by_mass])

    def add(self, edges: Array) -> None:
        if not self.fixed:
            self.edges = np.unique([*self.edges, *np.clip(edges, *self.edges[[0, -1]])])

    def split(self, masses: Array) -> bool:
        """Halves the cells whose middles may not speak for them, and says if there were any."""
        if self.fixed or len(masses) > 3 * self._cells:
            return False
        prior = np.exp(self.ln_masses)
        likelihood = np.pad(masses / prior, 1, "edge")
        change = np.abs(np.diff(likelihood))
        doubt = np.maximum(change[1:], change[:-1]) * prior
        worst = np.argsort(-doubt)[: self._cells // 3]
        self.add(middles := self.middles[worst[doubt[worst] > _MOST_DOUBT]])
        return bool(len(middles))


def _truncation(catalogue: Catalogue, overflows: bool) -> tuple[float | None, float | None]:
    """The population ends at an edge of the prior if a likelihood reaches that edge.

    It also does if it `overflows` the whole range. Otherwise the edges make no difference to the
    events, and so are given none.
    """
    prior, ln_likelihood = catalogue.prior, catalogue.ln_likelihood
    reached = np.any(ln_likelihood > ln_likelihood.max(axis=1, keepdims=True) - 4, axis=0)
    beyond = catalogue.edges <= prior.low, catalogue.edges >= prior.high
    cut = [overflows or reached[side].any() for side in beyond]
    low = 0.0 if prior.parameter.exponent < 0 else prior.low if cut[0] else None
    return low, prior.high if cut[1] else None


class PopulationGrid:
    """The population on the catalogue's grid, at each point of the hyperparameters' grid."""

    def __init__(self, catalogue: Catalogue, population: Population) -> None:
        priors = {
            name: prior if isinstance(prior, CombinedPrior) else as_prior(prior)
            for name, prior in population.priors.items()
        }
        free = sum(not getattr(prior, "is_fixed", False) for prior in priors.values())
        if free > max(_CELLS):
            raise InputError(f"a population may have {max(_CELLS)} free hyperparameters. Fix some.")
        self.priors = {
            name: str(prior) if isinstance(prior, CombinedPrior) else describe(prior)
            for name, prior in priors.items()
        }
        self.cells = _CELLS[max(free, 1)]
        self.axes = {name: _Axis(prior, self.cells) for name, prior in priors.items()}
        self._x, self._cdf = catalogue.edges, population.cdf
        self._ends = np.array([-np.inf, np.inf])
        edges = np.array([catalogue.prior.low, catalogue.prior.high])
        inside = np.diff(self._truncated_cdf(edges, np.arange(len(self.ln_prior))), axis=0)[0]
        self.truncation = low, high = _truncation(catalogue, inside @ np.exp(self.ln_prior) < 0.1)
        self._ends = np.array([-np.inf if low is None else low, np.inf if high is None else high])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.middles) for axis in self.axes.values())

    @property
    def ln_prior(self) -> Array:
        return sum(np.ix_(*(axis.ln_masses for axis in self.axes.values()))).ravel()  # type: ignore[union-attr]

    def _truncated_cdf(self, x: Array, points: Array) -> Array:
        """By x, and by flat index of the hyperparameters' grid."""
        pairs = zip(self.axes.items(), np.unravel_index(points, self.shape), strict=True)
        hyper = {name: axis.middles[index] for (name, axis), index in pairs}
        first, last = self._cdf(self._ends[:, None], **hyper)
        # With under 1e-12 of a population inside the cut, its shape there is rounding error.
        scale = np.where(last - first > 1e-12, 1 / np.maximum(last - first, 1e-12), 0)
        return (self._cdf(np.clip(x, *self._ends)[:, None], **hyper) - first) * scale

    def kernel(self, points: Array) -> Array:
        """The population's mass in each cell of the coefficient."""
        masses = np.diff(self._truncated_cdf(self._x, points), axis=0)
        masses[masses < 1e-100] = 0  # products that underflow are very slow
        return masses

    def wide_cdf(self, points: Array, posterior: Array) -> tuple[Array, Array]:
        """The cumulative distributions on a grid that also covers values that no event has."""
        x = self._x[np.r_[0 : len(self._x) : 3, -1]]
        reach = np.ptp(x) * np.geomspace(0.01, 1e4, 60)
        x = np.concatenate([x[0] - reach[::-1], x, x[-1] + reach])
        cumulative = self._truncated_cdf(x, points)
        needed = np.abs(cumulative @ posterior - 0.5) < 0.49
        needed = (
            np.convolve(
                needed | (np.diff(cumulative @ posterior, append=1) > 0.01), [1] * 5, "same"
            )
            > 0
        )
        return x[needed], cumulative[needed]

    def marginals(self, masses: Array) -> list[Array]:
        """Of probabilities along the last axis."""
        grid = masses.reshape(*masses.shape[:-1], *self.shape)
        axes = range(-len(self.shape), 0)
        return [grid.sum(axis=tuple(other for other in axes if other != axis)) for axis in axes]

    def points(self, masses: Array) -> Array:
        """An Interval's four figures for each hyperparameter."""
        pairs = zip(self.axes.values(), self.marginals(masses), strict=True)
        levels = [0.5, 0.05, 0.95, 0.9]
        return np.stack([histogram_quantiles(axis.edges, m, levels) for axis, m in pairs], axis=-2)
