"""Several deviations at once: one shared vector, or vectors drawn from N(μ, Σ).

Each event's likelihood is a Gaussian mixture, so its integral over the population is
Σₖ wₖ N(mₖ; μ, Cₖ + Σ), which holds at Σ = 0 too. Σ is a scale for each deviation and a correlation
matrix with an LKJ prior (Zhong et al., arXiv:2405.19556).
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import betaincinv, ndtr

from ..arrays import Array
from ..results.quantile import likelihood_ratio_cap
from ..weights import ln_sum, thinned
from .catalogue import some
from .figures import BayesFactor, spread
from .importance import Draws, explore
from .joint_fit import JointFit, Range, from_normals, summarised
from .joint_inputs import JointEvent
from .mixture import Fitter, Mixture, ln_normal
from .quantile import share_above

LKJ_SHAPE = 2
_REPLICATES = 12
_MOST_SAMPLES = 10_000
_MOST_ELEMENTS = 200_000
_THIN = 0.01  # of the samples, at a lower likelihood than GR's


@dataclass(frozen=True)
class Likelihood:
    """One event's, with fits to redraws of its samples for the errors."""

    event: JointEvent
    fits: tuple[Mixture, ...]
    """The best comes first."""
    excess: Array
    """Of each fit's ln L(GR) over the evidences' value, where samples are too thin to give it."""

    @classmethod
    def of(cls, event: JointEvent, rng: np.random.Generator) -> Likelihood:
        x, weights = event.values[event.weights > 0], event.weights[event.weights > 0]
        if len(x) > _MOST_SAMPLES:
            kept, weights = thinned(np.log(weights), _MOST_SAMPLES, rng)
            x = x[kept]
        x, index = np.unique(x, axis=0, return_inverse=True)  # a repeat is no new sample
        weights = np.bincount(index, weights)
        fitter = Fitter(x, event.box if event.cut_off else None)
        best = fitter.best(weights)
        redrawn = weights * rng.exponential(size=(_REPLICATES, len(x)))
        fits = best, *(fitter.refined(best, w / w.sum(), 25)[0] for w in redrawn)
        gr = np.zeros((1, x.shape[1]))
        lower = weights @ (best.ln_density(x) <= best.ln_density(gr))
        if not event.ln_null or lower > _THIN:
            return cls(event, fits, np.zeros(len(fits)))
        known = event.ln_null.value + np.append(0, rng.normal(0, event.ln_null.error, _REPLICATES))
        fitted = [fit.ln_density(gr)[0] - np.log(fitter.share_inside(fit)) for fit in fits]
        return cls(event, fits, fitted - known)

    def reaches(self, point: Array) -> bool:
        """Whether any sample has a likelihood as low as this point's, or evidences give it."""
        ln_l = self.fits[0].ln_density(np.vstack([point, self.event.values]))
        return bool(ln_l[0] >= ln_l[1:].min() or (self.excess.any() and not point.any()))


def _ratios(events: Sequence[Likelihood], fit: int, mu: Array, covariance: Array) -> Array:
    excess = np.array([[each.excess[fit]] for each in events])
    return ln_ratios([each.fits[fit] for each in events], mu, covariance) + excess


def ln_ratios(mixtures: Sequence[Mixture], mu: Array, covariance: Array) -> Array:
    """ln L − ln L(GR), by event and by row of the population's mean and covariance."""
    starts = np.cumsum([0, *(len(each.weights) for each in mixtures[:-1])])
    ln_weights = np.log(np.concatenate([each.weights for each in mixtures]))[:, None]
    means = np.concatenate([each.means for each in mixtures]).T[..., None]
    own = np.concatenate([each.covariances for each in mixtures]).transpose(1, 2, 0)[..., None]

    def ln_l(offsets: Array, covariances: Array) -> Array:
        return np.logaddexp.reduceat(ln_weights + ln_normal(offsets, covariances), starts)

    pieces = np.array_split(np.arange(len(mu)), len(mu) * len(ln_weights) // _MOST_ELEMENTS + 1)
    wide = covariance.transpose(1, 2, 0)[:, :, None]
    parts = [
        ln_l(means - mu[p].T[:, None], own + wide[..., p] if covariance.any() else own)
        for p in pieces
    ]
    return np.hstack(parts) - ln_l(means, own)


def lkj_correlations(normals: Array, size: int) -> Array:
    """A matrix for each row of standard normals, through its partial correlations."""
    factor, left = np.zeros((len(normals), size, size)), np.ones((len(normals), size))
    for (j, i), unit in zip(combinations(range(size), 2), ndtr(normals).T, strict=True):
        shape = LKJ_SHAPE + (size - 2 - j) / 2
        partial = 2 * betaincinv(shape, shape, unit) - 1
        factor[:, i, j] = partial * np.sqrt(left[:, i])
        left[:, i] *= 1 - partial**2
    factor[:, range(size), range(size)] = np.sqrt(left)
    return factor @ factor.mT


def joint_common(
    events: Sequence[Likelihood], priors: Mapping[str, Range], rng: np.random.Generator
) -> JointFit:
    def ratios(x: Array, fit: int = 0) -> Array:
        return _ratios(events, fit, x, np.zeros((1, *x.shape[1:] * 2)))

    def ln_density(x: Array) -> Array:
        ln_prior = sum(p.ln_density(row) for p, row in zip(priors.values(), x.T, strict=True))
        return ln_prior + ratios(x).sum(axis=0)

    marks = np.array([prior.rescale(np.linspace(0.005, 0.995, 100)) for prior in priors.values()])
    start = Mixture.gaussian(marks.mean(axis=1), np.diag(marks.var(axis=1)))
    draws = explore(ln_density, start, 10_000, rng)
    values = dict(zip(priors, draws.points.T, strict=True))
    words = "every event has the same values", f"one shared ({', '.join(priors)})"
    return _fit(words, events, priors, values, draws, ratios, rng)


def joint_hierarchical(
    events: Sequence[Likelihood],
    mu_priors: Mapping[str, Range],
    sigma_priors: Mapping[str, Range],
    rng: np.random.Generator,
) -> JointFit:
    names, size = list(mu_priors), len(mu_priors)
    priors = {f"mu_{name}": prior for name, prior in mu_priors.items()}
    priors |= {f"sigma_{name}": prior for name, prior in sigma_priors.items()}
    free, pairs = sum(not p.fixed for p in priors.values()), list(combinations(range(size), 2))

    def ratios(normals: Array, fit: int = 0) -> Array:
        mu, sigma = np.hsplit(np.column_stack([*from_normals(priors, normals).values()]), 2)
        covariance = lkj_correlations(normals[:, free:], size) * sigma[:, None] * sigma[..., None]
        return _ratios(events, fit, mu, covariance)

    start = Mixture.gaussian(np.zeros(free + len(pairs)), np.eye(free + len(pairs)))
    draws = explore(lambda z: start.ln_density(z) + ratios(z).sum(axis=0), start, 3000, rng)
    correlations = lkj_correlations(draws.points[:, free:], size)
    values = from_normals(priors, draws.points)
    values |= {f"rho_{names[i]}_{names[j]}": correlations[:, i, j] for i, j in pairs}
    assumption = "the events' values are drawn from one Gaussian population"
    words = assumption, f"a population of ({', '.join(names)})"
    return _fit(words, events, priors, values, draws, ratios, rng)


def why_not_gr(events: Sequence[JointEvent]) -> str:
    """Why these runs cannot give the likelihood at GR, if they cannot."""
    if others := sorted({name for event in events for name in event.other_deviations}):
        return f"the runs also deviate in {' and '.join(others)}, so these alone cannot give GR"
    if short := [e.name for e in events if np.any(e.box[0] > 0) or np.any(e.box[1] < 0)]:
        return f"the sampling prior of {some(short)} does not reach GR"
    return ""


def _fit(
    words: tuple[str, str],
    events: Sequence[Likelihood],
    priors: Mapping[str, Range],
    values: Mapping[str, Array],
    draws: Draws,
    ratios: Callable[[Array, int], Array],
    rng: np.random.Generator,
) -> JointFit:
    """`ratios` gives ln L − ln L(GR) by event and point, for one of the events' fits."""
    kept, shares = thinned(draws.ln_weights, 2000, rng)
    by_event = ratios(draws.points[kept], 0)
    replicates = np.full((len(events[0].fits) - 1, len(draws.points)), -np.inf)
    for fit, row in enumerate(replicates, start=1):
        row[kept] = np.log(shares) + np.sum(ratios(draws.points[kept], fit) - by_event, axis=0)
    summary = summarised(values, priors, draws, list(replicates), rng)
    error = np.hypot(draws.effective_size**-0.5, spread(ln_sum(replicates, axis=1)))
    factor, quantile = BayesFactor(draws.ln_evidence, float(error)), None
    if reason := why_not_gr([each.event for each in events]):
        factor = BayesFactor.none(reason)
    elif not any(prior.fixed and prior.low for prior in priors.values()):
        pieces = np.array_split(draws.points, len(draws.points) // 2000 + 1)
        ln_ratio = np.concatenate([ratios(piece, 0).sum(axis=0) for piece in pieces])
        ln_density = ln_ratio + sum(prior.ln_tilt(values[name]) for name, prior in priors.items())
        quantile = float(share_above(ln_density, draws.ln_weights - ln_density))
        if any(interval.open_ends for interval in summary["intervals"].values()):
            free = sum(not prior.fixed for prior in priors.values())
            quantile = min(quantile, float(likelihood_ratio_cap(ln_ratio, free)))
    texts = {name: str(prior) for name, prior in priors.items()}
    return JointFit(
        *words,
        texts | {name: f"LKJ({LKJ_SHAPE})" for name in values if name not in priors},
        **summary,
        ln_bayes_factor=factor,
        gr_quantile=quantile,
        at_gr={name: prior.origin for name, prior in priors.items()},
        shares={e.event.name: float(s) for e, s in zip(events, by_event @ shares, strict=True)},
    )
