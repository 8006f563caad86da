"""Values drawn from a population: B = ∫ p(Λ) ∏ᵢ [∫ p(x | Λ) Lᵢ(x) dx] dΛ / ∏ᵢ Lᵢ(0).

The inner integrals are the events' curves times the population's mass in each cell of the grid,
which stays right down to zero width. The outer one is a sum over a grid that closes in on the
posterior.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from bilby.core.prior import Uniform
from scipy.special import ndtr

from ..arrays import Array
from ..errors import InputError
from ..inference.weights import ln_sum, normalised
from ..priors import as_prior, describe, support
from .catalogue import Catalogue, CombinedPrior, cell_means
from .figures import BayesFactor, Interval, histogram_quantiles, interval_json

_CELLS = {1: 200, 2: 44, 3: 24}  # along each axis, by the number of free hyperparameters
_PIECE = 2048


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


@dataclass(frozen=True)
class Hierarchical:
    assumption: ClassVar[str] = "the events' values are drawn from one population"

    variable: str
    """What the population is of: the parameter, or the power of it that is zero under GR."""
    priors: dict[str, str]
    truncated_to: tuple[float | None, float | None]
    ln_bayes_factor: BayesFactor
    reason: str = ""
    """Why there is no posterior, if there is none."""
    hyperparameters: dict[str, Interval] = field(default_factory=dict)
    """Each `limit` is the 90% upper limit."""
    predicted: Interval | None = None
    """The value of a new event."""
    events: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By event: its updated posterior, the result without it, and what it adds."""
    joint: tuple[dict[str, Array], Array] | None = None
    """Cell edges by hyperparameter, and the cells' probabilities."""
    distributions: tuple[Array, Array, Array] | None = None
    """Cell edges of the variable, the predicted probabilities, and each event's updated ones."""

    def as_json(self) -> dict[str, Any]:
        data: dict[str, Any] = {}
        for name in self.priors:
            figures = interval_json(self.hyperparameters.get(name))
            figures["errors"] = dict(figures["errors"] or {})
            for part in (figures, figures["errors"]):
                part["upper_limit"] = part.pop("limit", None)
            data[name] = figures | {"prior": self.priors[name]}
        return data | {
            **self.ln_bayes_factor.as_json(),
            "variable": self.variable,
            "truncated_to": self.truncated_to,
            "predicted": interval_json(self.predicted),
            "reason": self.reason,
            "events": self.events,
        }


def gaussian_population(prior: CombinedPrior, mu: Any, sigma: Any) -> Population:
    """By default the mean has the combined prior, so that zero width is the common case."""
    if mu is None and prior.parameter.power == 1:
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


def _truncation(catalogue: Catalogue, overflows: bool) -> tuple[float | None, float | None]:
    """The population ends at an edge of the prior if a likelihood reaches that edge.

    It also does if it `overflows` the whole range. Otherwise the edges make no difference to the
    events, and so are given none.
    """
    prior, ln_likelihood = catalogue.prior, catalogue.ln_likelihood
    reached = np.any(ln_likelihood > ln_likelihood.max(axis=1, keepdims=True) - 4, axis=0)
    beyond = catalogue.edges <= prior.low, catalogue.edges >= prior.high
    cut = [overflows or reached[side].any() for side in beyond]
    low = 0.0 if prior.parameter.power < 0 else prior.low if cut[0] else None
    return low, prior.high if cut[1] else None


class _Model:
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
        self.free = max(free, 1)
        self.axes = {name: _Axis(prior, _CELLS[self.free]) for name, prior in priors.items()}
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
        """The population's mass in each cell of the strength."""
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


def _likelihoods(ln_likelihood: Array, ln_peak: Array) -> Array:
    ln_cells = cell_means(ln_likelihood) - ln_peak[:, None]
    return np.exp(np.maximum(ln_cells, -400))


def _ln_integrals(likelihoods: Array, kernel: Array) -> Array:
    return np.log(likelihoods @ kernel + 1e-300)


def _predicted(x: Array, cumulative: Array) -> Array:
    return np.interp([0.5, 0.05, 0.95, 0.9], cumulative, x)


def _pieces(count: int) -> list[Array]:
    return np.array_split(np.arange(count), count // _PIECE + 1)


def _ln_posterior(model: _Model, likelihoods: Array) -> Array:
    ln_prior = model.ln_prior
    parts = [
        _ln_integrals(likelihoods, model.kernel(p)).sum(axis=0) for p in _pieces(len(ln_prior))
    ]
    return ln_prior + np.concatenate(parts)


def _converged_posterior(model: _Model, likelihoods: Array) -> Array:
    """Closes the grid in until no cell holds much of the posterior and the evidence has settled."""
    ln_posterior, before = _ln_posterior(model, likelihoods), np.inf
    for _ in range(12):
        marginals = model.marginals(normalised(ln_posterior))
        fullest = max((masses.max() for masses in marginals if len(masses) > 1), default=0)
        if fullest < 4.5 / _CELLS[model.free] and abs(ln_sum(ln_posterior) - before) < 0.02:
            break
        for axis, masses in zip(model.axes.values(), marginals, strict=True):
            axis.close_in(masses)
        before, ln_posterior = ln_sum(ln_posterior), _ln_posterior(model, likelihoods)
    return ln_posterior


def hierarchical(catalogue: Catalogue, population: Population) -> Hierarchical:
    model, parameter = _Model(catalogue, population), catalogue.parameter
    variable = parameter.name + ("" if parameter.power == 1 else f"^{parameter.power:g}")
    setup = variable, model.priors, model.truncation
    ln_peak = catalogue.ln_likelihood.max(axis=1)
    likelihoods = _likelihoods(catalogue.ln_likelihood, ln_peak)

    ln_posterior = _converged_posterior(model, likelihoods)

    # From here on, only the points that matter, with or without any one event.
    depth = np.inf if len(likelihoods) < 30 else 20
    kept = np.flatnonzero(ln_posterior >= ln_posterior.max() - depth)
    kernel, posterior = model.kernel(kept), normalised(ln_posterior[kept])
    ln_integrals = _ln_integrals(likelihoods, kernel)
    updated = likelihoods * (posterior * np.exp(-ln_integrals) @ kernel.T)
    if reason := catalogue.trouble(updated):
        return Hierarchical(*setup, BayesFactor.none(reason), reason)
    if updated.sum(axis=1).min() < 0.5:
        reason = "the population's priors leave out the values of some events. Widen them"
        return Hierarchical(*setup, BayesFactor.none(reason), reason)

    def on_grid(ln_masses: Array, points: Array) -> Array:
        masses = np.zeros((*ln_masses.shape[:-1], len(ln_posterior)), np.float32)
        masses[..., points] = np.exp(ln_masses - ln_masses.max(axis=-1, keepdims=True))
        return masses

    core = posterior > 1e-6 * posterior.max()
    core_kernel, core_prior = kernel[:, core], model.ln_prior[kept[core]]
    wide, cumulative = model.wide_cdf(kept[core], normalised(ln_posterior[kept[core]]))
    again, factors, predictions = [], [], []
    for ln_likelihood, ln_null in catalogue.replicates():
        ln_again = core_prior + _ln_integrals(
            _likelihoods(ln_likelihood, ln_peak), core_kernel
        ).sum(0)
        again.append(model.points(on_grid(ln_again, kept[core])))
        factors.append(ln_sum(ln_again) - (ln_null - ln_peak).sum())
        predictions.append(_predicted(wide, cumulative @ normalised(ln_again)))
    ln_nulls = catalogue.ln_null - ln_peak
    factor = catalogue.bayes_factor(value := float(ln_sum(ln_posterior) - ln_nulls.sum()), factors)

    joint = normalised(ln_posterior)
    hyperparameters = {
        name: Interval.of(row, [figures[index] for figures in again], one_sided=True)
        for index, (name, row) in enumerate(zip(model.axes, model.points(joint), strict=True))
    }
    others = ln_posterior[kept] - ln_integrals
    without = np.concatenate([model.points(on_grid(others[p], kept)) for p in _pieces(len(others))])
    ln_b_without = ln_sum(others, axis=1) - (ln_nulls.sum() - ln_nulls)
    own = histogram_quantiles(catalogue.edges, updated, [0.5, 0.05, 0.95])
    names, known = ("median", "lower", "upper", "upper_limit"), factor.kind == "estimate"
    events = {
        name: {
            "updated": dict(zip(names, own[index].tolist(), strict=False)),
            "without": {
                **{
                    key: dict(zip(names, row.tolist(), strict=True))
                    for key, row in zip(model.axes, without[index], strict=True)
                },
                "ln_bayes_factor_vs_gr": float(ln_b_without[index]) if known else None,
            },
            "adds_ln_bayes_factor": value - float(ln_b_without[index]) if known else None,
        }
        for index, name in enumerate(catalogue.names.tolist())
    }
    predicted = _predicted(wide, cumulative @ posterior[core])
    return Hierarchical(
        *setup,
        factor,
        hyperparameters=hyperparameters,
        predicted=Interval.of(predicted, predictions, one_sided=False),
        events=events,
        joint=({name: axis.edges for name, axis in model.axes.items()}, joint.reshape(model.shape)),
        distributions=(catalogue.edges, kernel @ posterior, updated),
    )
