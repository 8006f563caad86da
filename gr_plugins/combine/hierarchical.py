"""Values drawn from a population: B = ∫ p(Λ) ∏ᵢ [∫ p(x | Λ) Lᵢ(x) dx] dΛ / ∏ᵢ Lᵢ(0).

The inner integrals are the events' curves times the population's mass in each cell of the grid,
which stays right down to zero width. The outer one is a sum over a grid that closes in on the
posterior.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from scipy.special import ndtr

from ..arrays import Array
from ..results.quantile import likelihood_ratio_cap
from ..weights import ln_sum, normalised
from .catalogue import Catalogue
from .figures import BayesFactor, Interval, histogram_quantiles, interval_json
from .population import Population, PopulationGrid, gaussian_cdf
from .quantile import Bootstrap, bootstrap, quantile_json, share_above

_PIECE = 2048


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
    """Each `limit` is the 90% point. For sigma it is a bound only if there are no `open_ends`."""
    predicted: Interval | None = None
    """The value of a new event."""
    events: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By event: its updated posterior, the result without it, and what it adds."""
    joint: tuple[dict[str, Array], Array] | None = None
    """Cell edges by hyperparameter, and the cells' probabilities."""
    distributions: tuple[Array, Array, Array] | None = None
    """Cell edges of the variable, the predicted probabilities, and each event's updated ones."""
    gr_quantile: float | None = None
    """Of mu = sigma = 0, for the Gaussian population. A lower limit, if ln B is."""
    bootstrap: Bootstrap | None = None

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
            **quantile_json(self.gr_quantile, self.bootstrap),
            "variable": self.variable,
            "truncated_to": self.truncated_to,
            "predicted": interval_json(self.predicted),
            "reason": self.reason,
            "events": self.events,
        }


def _likelihoods(ln_likelihood: Array, ln_peak: Array, floor: float = -400) -> Array:
    """By cell. Products that underflow are very slow."""
    at_edges = np.exp(np.maximum(ln_likelihood - ln_peak[:, None], floor))
    return (at_edges[:, 1:] + at_edges[:, :-1]) / 2


def _ln_integrals(likelihoods: Array, kernel: Array) -> Array:
    return np.log((likelihoods @ kernel).astype(float, copy=False) + 1e-300)


def _predicted(x: Array, cumulative: Array) -> Array:
    return np.interp([0.5, 0.05, 0.95, 0.9], cumulative, x)


def _pieces(count: int) -> list[Array]:
    return np.array_split(np.arange(count), count // _PIECE + 1)


def _ln_posterior(model: PopulationGrid, likelihoods: Array) -> Array:
    ln_prior = model.ln_prior
    parts = [
        _ln_integrals(likelihoods, model.kernel(p)).sum(axis=0) for p in _pieces(len(ln_prior))
    ]
    return ln_prior + np.concatenate(parts)


def _converged_posterior(model: PopulationGrid, likelihoods: Array) -> Array:
    """Closes the grid in until no cell holds much of the posterior and the evidence has settled."""
    ln_posterior, before = _ln_posterior(model, likelihoods), np.inf
    for _ in range(12):
        marginals = model.marginals(normalised(ln_posterior))
        fullest = max((masses.max() for masses in marginals if len(masses) > 1), default=0)
        if fullest < 4.5 / model.cells and abs(ln_sum(ln_posterior) - before) < 0.02:
            break
        for axis, masses in zip(model.axes.values(), marginals, strict=True):
            axis.close_in(masses)
        before, ln_posterior = ln_sum(ln_posterior), _ln_posterior(model, likelihoods)
    return ln_posterior


def _with_narrow_modes(model: PopulationGrid, likelihoods: Array, means: Array) -> Array:
    """Sharp curves can give a mode too narrow for the grid to find. `means` show where."""
    if {"mu", "sigma"} <= model.axes.keys():
        model.axes["mu"].add(means)
        narrowest = np.diff(means).min() * np.sqrt(len(likelihoods))
        model.axes["sigma"].add(narrowest * 2.0 ** np.arange(-1, 6))
    ln_posterior = _ln_posterior(model, likelihoods)
    for _ in range(8):
        pairs = zip(model.axes.values(), model.marginals(normalised(ln_posterior)), strict=True)
        if not sum(axis.split(masses) for axis, masses in pairs):
            break
        ln_posterior = _ln_posterior(model, likelihoods)
    return ln_posterior


def _quantiles(
    model: PopulationGrid, points: Array, *, capped: bool
) -> Callable[[Array], Array] | None:
    """GR's quantile, as a function of rows of ln L − ln L(GR) at these points of the grid.

    The density at GR's corner comes from the events' own L(GR), so the edge does not bias it.
    """
    axes = [about for axis in model.axes.values() if (about := axis.about_gr())]
    free = sum(not axis.fixed for axis in model.axes.values())
    if len(axes) < len(model.axes) or not free:
        return None
    tilt, ln_areas = (np.add.outer(*parts).ravel()[points] for parts in zip(*axes, strict=True))

    def quantiles(ln_ratio: Array) -> Array:
        share = share_above(ln_ratio + tilt.astype(ln_ratio.dtype), ln_areas)
        return np.minimum(share, likelihood_ratio_cap(ln_ratio, free)) if capped else share

    return quantiles


def hierarchical(
    catalogue: Catalogue, population: Population, redraws: Array | None = None
) -> Hierarchical:
    """`redraws` counts the events in each redraw of the bootstrap."""
    model, parameter = PopulationGrid(catalogue, population), catalogue.parameter
    name = f"({parameter.name} - {parameter.origin:g})" if parameter.origin else parameter.name
    variable = name + ("" if parameter.exponent == 1 else f"^{parameter.exponent:g}")
    setup = variable, model.priors, model.truncation
    ln_peak = catalogue.ln_likelihood.max(axis=1)
    likelihoods = _likelihoods(catalogue.ln_likelihood, ln_peak)

    ln_posterior = _converged_posterior(model, likelihoods)
    shared = catalogue.posterior(catalogue.ln_likelihood.sum(axis=0))
    means = histogram_quantiles(catalogue.edges, shared, ndtr(np.linspace(-3, 3, 13)))
    gaps = np.diff(means)  # equal, if the common value's posterior is Gaussian
    sharp = np.mean([bool(len(event.curve.sharp)) for event in catalogue.events])
    if sharp > (0 if gaps.max() > 1.5 * gaps.min() else 0.1):  # a few curves are so by chance
        ln_posterior = _with_narrow_modes(model, likelihoods, means)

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
    # Single precision is enough for the errors, and twice as fast.
    core_kernel = np.where(core_kernel > 1e-19, core_kernel, 0).astype(np.float32)
    wide, cumulative = model.wide_cdf(kept[core], normalised(ln_posterior[kept[core]]))
    again, factors, predictions = [], [], []
    for ln_likelihood, ln_null in catalogue.replicates():
        drawn = _likelihoods(ln_likelihood, ln_peak, floor=-40).astype(np.float32)
        ln_again = core_prior + _ln_integrals(drawn, core_kernel).sum(axis=0)
        again.append(model.points(on_grid(ln_again, kept[core])))
        factors.append(ln_sum(ln_again) - (ln_null - ln_peak).sum())
        predictions.append(_predicted(wide, cumulative @ normalised(ln_again)))
    ln_nulls = catalogue.ln_null - ln_peak
    factor = catalogue.bayes_factor(value := float(ln_sum(ln_posterior) - ln_nulls.sum()), factors)
    factor = catalogue.if_null_is_gr(factor)

    joint = normalised(ln_posterior)
    hyperparameters = {
        name: Interval.of(row, [figures[index] for figures in again], one_sided=True)
        for index, (name, row) in enumerate(zip(model.axes, model.points(joint), strict=True))
    }
    if "sigma" in model.axes:
        ends = model.axes["sigma"].open_ends(
            model.marginals(joint)[list(model.axes).index("sigma")]
        )
        hyperparameters["sigma"] = replace(hyperparameters["sigma"], open_ends=ends)
    others = ln_posterior[kept] - ln_integrals
    without = np.concatenate([model.points(on_grid(others[p], kept)) for p in _pieces(len(others))])
    ln_b_without = ln_sum(others, axis=1) - (ln_nulls.sum() - ln_nulls)
    quantile, quantiles_without, redrawn = None, None, None
    if factor.value is not None and population.cdf is gaussian_cdf:
        is_open = catalogue.open_ends(catalogue.ln_likelihood.sum(axis=0))[0]
        capped = bool(is_open or hyperparameters["sigma"].open_ends)
        if quantiles := _quantiles(model, kept, capped=capped):
            ln_ratios = ln_integrals - (catalogue.ln_at_gr - ln_peak)[:, None]
            quantile = float(quantiles(total := ln_ratios.sum(axis=0)))
            redrawn = bootstrap(redraws, ln_ratios, quantiles)
            if factor.kind == "estimate":
                quantiles_without = quantiles((total - ln_ratios).astype(np.float32)).tolist()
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
                "gr_quantile": quantiles_without and quantiles_without[index],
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
        gr_quantile=quantile,
        bootstrap=redrawn,
    )
