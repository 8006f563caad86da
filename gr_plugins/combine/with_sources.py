"""A deviation's population, fitted together with that of the masses, redshifts and spins."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import InputError, blaming, suggestion
from ..priors import as_prior
from ..results.quantile import likelihood_ratio_cap
from ..theories import Parameter
from ..weights import ln_sum, quantile, resample
from .catalogue import some
from .figures import BayesFactor
from .folders import expanded
from .importance import explore
from .joint import Fits, JointCombination, judged, population_priors, shared_priors
from .joint_fit import JointFit, Range, from_normals, summarised
from .joint_inputs import JointReader
from .mixture import Mixture
from .multivariate import why_not_gr
from .quantile import share_above
from .selection import MASS_PRIORS, REDSHIFT_PRIORS, SPIN_PRIORS, SelectedLikelihood, SourceEvent
from .source_samples import COLUMNS, Injections, ln_source_prior, read_injections, source_columns

MOST_VARIANCE = 1
_POPULATIONS = 100  # of sources, drawn from the posterior to average over
_CELLS = 36
_REMEDY = "Give more injections and samples, or fix some of the sources' hyperparameters"
_ALLOWED = {"lam": (0, 1), "mu_chi": (-1, 1)}
_POSITIVE = ("mmin", "mmax", "mpp", "sigpp", "sigma_chi")


def combine_with_sources(
    events: Sequence[Any],
    parameter: str | None = None,
    *,
    injections: Any,
    source_priors: Mapping[str, Any] | None = None,
    sampling_prior: Any = None,
    prior: Any = None,
    mu_prior: Any = None,
    sigma_prior: Any = None,
    table: Any = None,
    seed: int = 0,
) -> JointCombination:
    """The hierarchical fit, with the sources' own population and with selection effects.

    `injections` is a file or a table of the found ones. `source_priors` replaces the priors of the
    sources' hyperparameters by name, and a number fixes one.
    """
    if prior is not None and mu_prior is not None and sigma_prior is not None:
        raise InputError("with priors on mu and sigma, --prior has no effect here. Remove it.")
    rng = np.random.default_rng(seed)
    reader = JointReader(expanded(events), [parameter], sampling_prior, table)
    [chosen] = reader.parameters
    found = read_injections(injections, chosen)
    spins, read, samples = "chi_1" in found.sources, [], {}
    priors = hyperpriors(source_priors or {}, spins=spins)
    for entries in reader.entries:
        event, own = reader.read(entries, COLUMNS)
        with blaming(event.name):
            sources = source_columns(own, spins=spins)
            ln_prior = ln_source_prior(own, sources)
            weights = np.where(np.isfinite(ln_prior), event.weights, 0)
            if weights.sum() < 0.99:
                raise InputError(
                    "its samples lie outside their recorded priors. Check --cosmology."
                )
        samples[event.name] = SourceEvent.of(sources, ln_prior, event.values[:, 0], weights, rng)
        read.append(event)
    shared = shared_priors(prior, reader.parameters, read)
    mu, sigma = population_priors(mu_prior, sigma_prior, shared)
    priors = {"mu": mu[chosen.name], "sigma": sigma[chosen.name], **priors}

    def fit(kept: Sequence[str]) -> Fits:
        made = fit_population({name: samples[name] for name in kept}, found, chosen, priors, rng)
        if reason := why_not_gr(read):
            made = replace(made, ln_bayes_factor=BayesFactor.none(reason), gr_quantile=None)
        return {"hierarchical": made}

    notes = [*reader.notes]
    if found.deviation is None:
        notes.append(f"the injections obey GR, so detection is taken to ignore {chosen.name}.")
    if not spins:
        notes.append("the injections have no chi_1 and chi_2, so the spins keep their priors.")
    if names := [event.name for event in read if event.cut_off]:
        notes.append(
            f"the sampling prior cuts off the likelihood of {some(names)}, which is taken as zero "
            "beyond it. That narrows the population."
        )
    return replace(judged(reader.parameters, read, fit), notes=tuple(notes))


def hyperpriors(given: Mapping[str, Any], *, spins: bool) -> dict[str, Range]:
    """Those of the sources' population."""
    defaults = MASS_PRIORS | REDSHIFT_PRIORS | (SPIN_PRIORS if spins else {})
    for name in given.keys() - defaults.keys():
        raise InputError(f"the sources' population has no {name}. {suggestion(name, defaults)}")
    priors = {name: Range.of(as_prior(given.get(name, own))) for name, own in defaults.items()}
    for name, prior in priors.items():
        low, high = _ALLOWED.get(name, (-np.inf, np.inf))
        if prior.low < low or prior.high > high or (name in _POSITIVE and prior.low <= 0):
            allowed = "above 0" if name in _POSITIVE else f"between {low} and {high}"
            raise InputError(f"{name} must lie {allowed}. Change its prior, {prior}.")
    return priors


def _cells(prior: Range, x: Array, weights: Array) -> tuple[Array, Array]:
    """Middles and ln prior masses of cells that cover the posterior, and are fine in its bulk."""
    if prior.fixed:
        return np.array([prior.low]), np.zeros(1)
    first, low, high, last = quantile(x, weights, np.array([0, 0.01, 0.99, 1]))
    bulk = np.linspace(low - (high - low) / 4, high + (high - low) / 4, _CELLS)
    edges = np.unique(np.clip([*bulk, *np.linspace(first, last, 6)], prior.low, prior.high))
    return (edges[1:] + edges[:-1]) / 2, np.log(np.maximum(np.diff(prior.cdf(edges)), 1e-300))


def fit_population(
    events: Mapping[str, SourceEvent],
    injections: Injections,
    parameter: Parameter,
    priors: Mapping[str, Range],
    rng: np.random.Generator,
) -> JointFit:
    """1/B is the posterior's mean of L(GR) over the evidence at fixed sources: Savage–Dickey."""
    likelihood = SelectedLikelihood(list(events.values()), injections)

    def rows(normals: Array) -> list[dict[str, float]]:
        table = np.column_stack([*from_normals(priors, normals).values()])
        return [dict(zip(priors, row, strict=True)) for row in table.tolist()]

    free = sum(not prior.fixed for prior in priors.values())
    start = Mixture.gaussian(np.zeros(free), np.eye(free))
    draws = explore(
        lambda z: start.ln_density(z) + np.array([likelihood(row)[0] for row in rows(z)]),
        *(start, 500, rng),
    )
    values = from_normals(priors, draws.points)
    summary = summarised(values, priors, draws, [], rng)

    typical = rows(draws.points[resample(draws.ln_weights, _POPULATIONS, rng)])
    under_gr = [row | {"mu": 0.0, "sigma": 0.0} for row in typical]
    variances, at_gr = (np.array([likelihood(r)[1] for r in each]) for each in (typical, under_gr))
    if (variance := np.median(variances)) > MOST_VARIANCE:
        raise InputError(
            f"the variance of ln L is {variance:.2g} over the posterior, and above {MOST_VARIANCE} "
            f"the fit cannot be trusted. {_REMEDY}."
        )
    notes = []
    if (noisy := float(np.mean(variances > MOST_VARIANCE))) > 0.05:
        notes.append(
            f"the variance of ln L is above {MOST_VARIANCE} in {noisy:.0%} of the posterior, so "
            f"its tails are uncertain. {_REMEDY}"
        )

    axes = [_cells(priors[name], values[name], draws.weights) for name in ("mu", "sigma")]
    mu, sigma = (grid.ravel() for grid in np.meshgrid(axes[0][0], axes[1][0], indexing="ij"))
    ln_prior = np.add.outer(axes[0][1], axes[1][1]).ravel()
    ln_l = likelihood.on_grid(typical, np.append(mu, 0), np.append(sigma, 0))
    ln_l -= ln_sum(ln_l[:, :-1] + ln_prior, axis=1)[:, None]
    marginal = ln_sum(ln_l, axis=0) - np.log(len(ln_l))
    scatter = np.exp(ln_l[:, -1] - marginal[-1]).var() / len(ln_l)
    error = np.sqrt(scatter + likelihood.variance_between(typical, under_gr))
    factor = BayesFactor(float(-marginal[-1]), float(error))
    if np.median(at_gr) > MOST_VARIANCE:  # beyond the samples, L falls far too fast
        factor = BayesFactor.none(
            f"few samples lie near GR, where the variance of ln L is {np.median(at_gr):.2g}. So "
            "there is no ln B, and the quantile may be too high"
        )
    ln_ratio = marginal[:-1] - marginal[-1]
    tilt = priors["mu"].ln_tilt(mu) + priors["sigma"].ln_tilt(sigma)
    gr_quantile = float(share_above(ln_ratio + tilt, ln_prior - tilt))
    own = [summary["intervals"][name] for name in ("mu", "sigma") if not priors[name].fixed]
    if any(interval.open_ends for interval in own):
        gr_quantile = min(gr_quantile, float(likelihood_ratio_cap(ln_ratio, len(own))))
    nested = not any(priors[name].fixed and priors[name].low for name in ("mu", "sigma"))

    pairs = zip(typical, under_gr, strict=True)
    gains = np.mean([likelihood.ln_means(a)[0] - likelihood.ln_means(b)[0] for a, b in pairs], 0)
    return JointFit(
        "a Gaussian population of values, with the sources' own and their selection",
        f"a population of {parameter.name}",
        {name: str(prior) for name, prior in priors.items()},
        **summary,
        ln_bayes_factor=factor,
        gr_quantile=gr_quantile if nested else None,
        at_gr={"mu": parameter.origin, "sigma": 0.0},
        shares=dict(zip(events, (gains[:-1] - gains[-1]).tolist(), strict=True)),
        notes=tuple(notes),
        checks={
            "ln_likelihood_variance": float(variance),
            "ln_likelihood_variance_at_gr": float(np.median(at_gr)),
        },
    )
