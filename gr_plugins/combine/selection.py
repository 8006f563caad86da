"""The likelihood of a population of sources θ and deviations x, as detection selects from it.

    L(Λ) = ∏ᵢ ⟨p(θ, x | Λ) / πᵢ⟩ / ξ(Λ)

The mean is over event i's samples, and ξ is the detected share, Σ p / p_draw over the found
injections, divided by the number injected (Payne et al., arXiv:2309.04528). Masses follow
gwpopulation's power law with a peak, the rate goes as (1 + z)^lamb, the aligned spins share one
truncated Gaussian, and x is Gaussian.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from ..arrays import Array
from ..weights import ln_sum, thinned
from .source_samples import SPINS, Injections, ln_volume_rate

MASS_PRIORS = {
    "alpha": "Uniform(minimum=-4, maximum=12)",
    "beta": "Uniform(minimum=-2, maximum=7)",
    "mmin": "Uniform(minimum=2, maximum=10)",
    "mmax": "Uniform(minimum=30, maximum=200)",
    "lam": "Uniform(minimum=0, maximum=1)",
    "mpp": "Uniform(minimum=20, maximum=50)",
    "sigpp": "Uniform(minimum=1, maximum=10)",
}
REDSHIFT_PRIORS = {"lamb": "Uniform(minimum=-10, maximum=10)"}
SPIN_PRIORS = {
    "mu_chi": "Uniform(minimum=-1, maximum=1)",
    "sigma_chi": "Uniform(minimum=0.05, maximum=1)",
}
_MOST_SAMPLES = 1000


@dataclass(frozen=True)
class SourceEvent:
    """Each sample's deviation is a narrow Gaussian, so that the mean holds at zero width."""

    sources: dict[str, Array]
    ln_weights: Array
    centres: Array
    width: float

    @classmethod
    def of(
        cls,
        sources: Mapping[str, Array],
        ln_prior: Array,
        x: Array,
        weights: Array,
        rng: np.random.Generator,
    ) -> SourceEvent:
        """The centres shrink toward the fit of x to the source, which keeps the covariances."""
        design = np.column_stack([np.ones(len(x)), *sources.values()])
        root = np.sqrt(weights)
        fitted = design @ np.linalg.lstsq(design * root[:, None], x * root)[0]
        scatter = np.sqrt(weights @ (x - fitted) ** 2)
        kept = np.flatnonzero(weights > 0)
        shares = weights[kept]
        if len(kept) > _MOST_SAMPLES:
            kept, shares = thinned(np.log(np.maximum(weights, 1e-300)), _MOST_SAMPLES, rng)
        bandwidth = np.sum(shares**2) ** 0.2
        centres = fitted + np.sqrt(1 - bandwidth**2) * (x - fitted)
        chosen = {name: values[kept] for name, values in sources.items()}
        return cls(chosen, np.log(shares) - ln_prior[kept], centres[kept], bandwidth * scatter)


def _ln_normal(x: Array, mu: Array | float, variance: Array | float) -> Array:
    return -((x - mu) ** 2 / variance + np.log(2 * np.pi * variance)) / 2


class SelectedLikelihood:
    """The events' samples and then the injections lie end to end, as one segment each."""

    def __init__(self, events: Sequence[SourceEvent], injections: Injections) -> None:
        self._events, self._injections = events, injections
        parts = [*(event.sources for event in events), injections.sources]
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[-1]}
        self._masses = {"mass_1": columns["mass_1_source"], "mass_ratio": columns["mass_ratio"]}
        self._masses |= {f"ln_{name}": np.log(values) for name, values in self._masses.items()}
        self._ln_stretch = np.log1p(columns["redshift"])
        spins = np.array([columns[name] for name in SPINS if name in columns])
        self._spins = (spins.sum(axis=0), np.sum(spins**2, axis=0)) if len(spins) else None
        self._sizes = np.array([len(part["redshift"]) for part in parts])
        self._starts = np.cumsum(self._sizes) - self._sizes
        ln_weights = [
            *(e.ln_weights for e in events),
            -injections.ln_prior - np.log(injections.total),
        ]
        self._ln_fixed = np.concatenate(ln_weights) + ln_volume_rate(columns["redshift"])
        step = injections.sources["redshift"].max() / 200
        self._redshifts = step * (np.arange(200) + 0.5)
        self._ln_volumes = ln_volume_rate(self._redshifts) + np.log(step)
        self._centres = np.concatenate([event.centres for event in events])
        self._variances = np.array([event.width**2 for event in events])

    def _ln_sources(self, hyper: Mapping[str, float]) -> Array:
        """The ln weight of each sample and injection, but for the deviation."""
        # gwpopulation is slow to import
        from gwpopulation.models.mass import ln_two_component_primary_mass_ratio

        with np.errstate(divide="ignore", invalid="ignore"):
            total = ln_two_component_primary_mass_ratio(
                self._masses, **{name: hyper[name] for name in MASS_PRIORS}
            )
        total = np.fmax(total, -np.inf) + self._ln_fixed + hyper["lamb"] * self._ln_stretch
        constant = ln_sum(self._ln_volumes + hyper["lamb"] * np.log1p(self._redshifts))
        if self._spins:
            mu, sigma = hyper["mu_chi"], hyper["sigma_chi"]
            total -= (self._spins[1] - 2 * mu * self._spins[0] + 2 * mu**2) / (2 * sigma**2)
            inside = ndtr((1 - mu) / sigma) - ndtr((-1 - mu) / sigma)
            constant += np.log(2 * np.pi * (sigma * inside) ** 2)
        return total - constant

    def _ln_injected(self, mu: Array | float, sigma: Array | float) -> Array:
        """The injections cannot resolve a population that is much narrower than their spacing."""
        if (x := self._injections.deviation) is None:
            return np.zeros(1)
        return _ln_normal(x, mu, np.maximum(sigma, x.std() * len(x) ** -0.2 / 2) ** 2)

    def _weighed(self, hyper: Mapping[str, float]) -> tuple[Array, Array]:
        """ln of each event's mean and then of ξ, and each sample's share of its own."""
        ln_weights, last = self._ln_sources(hyper), self._starts[-1]
        variances = self._variances + hyper["sigma"] ** 2
        ln_weights[:last] -= (self._centres - hyper["mu"]) ** 2 * np.repeat(
            0.5 / variances, self._sizes[:-1]
        )
        ln_weights[last:] += self._ln_injected(hyper["mu"], hyper["sigma"])
        peaks = np.maximum.reduceat(ln_weights, self._starts)
        if not np.isfinite(peaks).all():  # the population leaves out an event, or all injections
            return np.append(np.full(len(variances), -np.inf), 0), np.ones(len(ln_weights))
        weights = np.exp(np.maximum(ln_weights - np.repeat(peaks, self._sizes), -100))
        sums = np.add.reduceat(weights, self._starts)
        ln_means = peaks + np.log(sums) - np.append(np.log(2 * np.pi * variances) / 2, 0)
        return ln_means, weights * np.repeat(1 / sums, self._sizes)

    def ln_means(self, hyper: Mapping[str, float]) -> tuple[Array, Array]:
        """ln of each event's mean and then of ξ, and their variances."""
        ln_means, shares = self._weighed(hyper)
        drawn = np.append(self._sizes[:-1], self._injections.total)
        return ln_means, np.add.reduceat(shares**2, self._starts) - 1 / drawn

    def variance_between(self, *posteriors: Sequence[Mapping[str, float]]) -> float:
        """Of ln B between two sets of populations. The noise that they share cancels."""
        one, other = (sum(self._weighed(h)[1] / len(each) for h in each) for each in posteriors)
        variances = np.add.reduceat(np.square(one - other), self._starts)
        return float(variances[:-1].sum() + len(self._events) ** 2 * variances[-1])

    def __call__(self, hyper: Mapping[str, float]) -> tuple[float, float]:
        """ln L, and the variance of that estimate."""
        (ln_means, variances), count = self.ln_means(hyper), len(self._events)
        ln_l = ln_means[:-1].sum() - count * ln_means[-1]
        return float(ln_l), float(variances[:-1].sum() + count**2 * variances[-1])

    def on_grid(self, hypers: Sequence[Mapping[str, float]], mu: Array, sigma: Array) -> Array:
        """ln L for each of these populations of sources, at each pair of mu and sigma."""
        segments = np.split(np.array([self._ln_sources(h) for h in hypers]), self._starts[1:], 1)
        mu, sigma = mu[:, None], sigma[:, None]

        def ln_mean(ln_weights: Array, ln_kernel: Array) -> Array:
            left, right = (a.max(axis=1, keepdims=True) for a in (ln_weights, ln_kernel))
            first, second = (
                np.exp(np.maximum(a, -300)) for a in (ln_weights - left, ln_kernel - right)
            )
            return np.log(first @ second.T) + left + right.T

        total = sum(
            ln_mean(segment, _ln_normal(event.centres, mu, sigma**2 + event.width**2))
            for event, segment in zip(self._events, segments, strict=False)
        )
        if self._injections.deviation is None:
            return total - len(self._events) * ln_sum(segments[-1], axis=1)[:, None]
        pieces = np.array_split(np.arange(len(mu)), len(mu) // 50 + 1)
        found = [ln_mean(segments[-1], self._ln_injected(mu[p], sigma[p])) for p in pieces]
        return total - len(self._events) * np.hstack(found)
