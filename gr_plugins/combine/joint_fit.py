"""What a fit in several dimensions gives, and the priors that such fits share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from ..arrays import Array
from ..priors import describe, ln_prob, support
from ..results.deviation import BINS, open_ends
from ..weights import moments, normalised, quantile, resample
from .figures import BayesFactor, Interval, interval_json, spread
from .importance import Draws

_PARTS = 10
_LEVELS = np.array([0.5, 0.05, 0.95, 0.9])


@dataclass(frozen=True)
class Range:
    """A prior, cut to a range, of a value less its `origin`."""

    prior: Any
    low: float
    high: float
    origin: float = 0.0

    @classmethod
    def of(cls, prior: Any, origin: float = 0.0) -> Range:
        low, high = (prior.peak, prior.peak) if prior.is_fixed else support(prior)
        return cls(prior, low - origin, high - origin, origin)

    @property
    def fixed(self) -> bool:
        return self.low == self.high

    def cdf(self, x: Array) -> Array:
        marks = self.prior.cdf(np.append(x, [self.low, self.high]) + self.origin)
        return (marks[:-2] - marks[-2]) / (marks[-1] - marks[-2])

    def rescale(self, unit: Array) -> Array:
        first, last = self.prior.cdf(np.array([self.low, self.high]) + self.origin)
        return self.prior.rescale(first + unit * (last - first)) - self.origin

    def ln_density(self, x: Array) -> Array:
        share = np.ptp(self.prior.cdf(np.array([self.low, self.high]) + self.origin))
        inside = (x >= self.low) & (x <= self.high)
        return np.where(inside, ln_prob(self.prior, x + self.origin) - np.log(share), -np.inf)

    def ln_tilt(self, x: Array) -> Array:
        """The density over that at GR, or flat if there is none there."""
        at_gr = -np.inf if self.fixed else self.ln_density(np.zeros(1))[0]
        return self.ln_density(x) - at_gr if np.isfinite(at_gr) else np.zeros(len(x))

    def open_ends(self, x: Array, weights: Array) -> tuple[str, ...]:
        low, high = self.rescale(np.array([0.01, 0.99]))
        edges = np.linspace(low, high, BINS + 1)
        likelihood = np.histogram(x, edges, weights=weights)[0] / np.diff(self.cdf(edges))
        beyond = weights @ (x < low) > 0.5, weights @ (x > high) > 0.5
        likelihood[[0, -1]] = np.where(beyond, np.inf, likelihood[[0, -1]])
        return open_ends(likelihood, low, high, 1)

    def __str__(self) -> str:
        if self.fixed:
            return f"{self.low + self.origin:g}"
        if self == Range.of(self.prior, self.origin):
            return describe(self.prior)
        ends = (f"{end + self.origin:.6g}" for end in (self.low, self.high))
        return f"{describe(self.prior)}, cut to {' to '.join(ends)}"


def from_normals(priors: Mapping[str, Range], normals: Array) -> dict[str, Array]:
    """Values with these priors, from a standard normal column for each free one."""
    units = iter(np.clip(ndtr(normals), 1e-12, 1 - 1e-12).T)
    return {
        name: np.full(len(normals), prior.low) if prior.fixed else prior.rescale(next(units))
        for name, prior in priors.items()
    }


@dataclass(frozen=True)
class JointFit:
    assumption: str
    alternative: str
    priors: dict[str, str]
    intervals: dict[str, Interval]
    """Of the free parameters, in the order of `mean` and `covariance`."""
    mean: Array
    covariance: Array
    samples: pd.DataFrame = field(repr=False)
    """Equally weighted."""
    effective_samples: float
    ln_bayes_factor: BayesFactor
    gr_quantile: float | None
    at_gr: dict[str, float]
    """GR's value of each parameter that has one."""
    shares: dict[str, float]
    """By event, its ln L − ln L(GR), averaged over the posterior."""
    notes: tuple[str, ...] = ()
    checks: dict[str, float] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        return {
            "assumption": self.assumption,
            "priors": self.priors,
            "intervals": {name: interval_json(each) for name, each in self.intervals.items()},
            "mean": self.mean.tolist(),
            "covariance": self.covariance.tolist(),
            **self.ln_bayes_factor.as_json(),
            "gr_quantile": self.gr_quantile,
            "effective_samples": self.effective_samples,
            **self.checks,
            "events": {name: {"mean_ln_likelihood_ratio": v} for name, v in self.shares.items()},
            "notes": list(self.notes),
        }


def summarised(
    values: Mapping[str, Array],
    priors: Mapping[str, Range],
    draws: Draws,
    replicates: Sequence[Array],
    rng: np.random.Generator,
) -> dict[str, Any]:
    """A JointFit's description of the posterior. `replicates` are ln weights with their errors."""
    weights, intervals, columns = draws.weights, {}, {}
    for name, x in values.items():
        if (prior := priors.get(name)) and prior.fixed:
            continue
        columns[name] = shown = x + (prior.origin if prior else 0)
        parts = [quantile(shown[i::_PARTS], weights[i::_PARTS], _LEVELS) for i in range(_PARTS)]
        again = [quantile(shown, normalised(each), _LEVELS) for each in replicates]
        errors = np.hypot(spread(parts) / np.sqrt(_PARTS), spread(again))
        interval = Interval.with_errors(quantile(shown, weights, _LEVELS), errors, one_sided=False)
        intervals[name] = interval.open_at(prior.open_ends(x, weights) if prior else ())
    table = pd.DataFrame(columns)
    mean, covariance = moments(table.to_numpy(), weights)
    chosen = resample(draws.ln_weights, int(draws.effective_size), rng)
    return {
        "intervals": intervals,
        "mean": mean,
        "covariance": covariance,
        "samples": table.iloc[chosen].reset_index(drop=True),
        "effective_samples": draws.effective_size,
    }
