"""What a run learnt about its deviation, in a form that any prior can be applied to."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..priors import describe, ln_prob, support
from ..theories import Parameter
from .weights import effective_size, ln_sum, normalised, quantile

_FEWEST_SAMPLES = 50


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float

    def __sub__(self, other: Estimate) -> Estimate:
        return Estimate(self.value - other.value, float(np.hypot(self.error, other.error)))

    def __str__(self) -> str:
        return f"{self.value:.2f} ± {max(self.error, 0.01):.2f}"


@dataclass(frozen=True)
class Bound:
    """A credible interval, and the one-sided limit where GR lies at an end of the prior."""

    parameter: str
    unit: str
    prior: str
    level: float
    median: float
    lower: float
    upper: float
    limit: float | None
    """The parameter lies between this and GR's value, with probability `level`."""
    limit_is_lower: bool

    def __str__(self) -> str:
        unit = f" {self.unit}" if self.unit else ""
        level = f"{100 * self.level:g}%"
        lines = [
            f"{self.parameter}: median {self.median:.3g}{unit}, "
            f"{level} interval {self.lower:.3g} to {self.upper:.3g}{unit}",
            f"  under the prior {self.prior}",
        ]
        if self.limit is not None:
            side = ">" if self.limit_is_lower else "<"
            lines.insert(
                0, f"{self.parameter} {side} {self.limit:.3g}{unit} at {level} credibility"
            )
        return "\n".join(lines)


@dataclass(frozen=True)
class DeviationSamples:
    """Values whose weights leave out their prior: ln B against noise = ln Σ weight × prior(value).

    Rows are independent of each other. The entries of one row are not. Each method takes a bilby
    prior, or None for the run's own.
    """

    name: str
    unit: str
    power: float
    explored: tuple[float, float]
    own_prior: str
    values: Array
    ln_weights: Array
    ln_own_prior: Array
    shared_error: float
    """The part of the evidence's error that the scatter of the rows does not show."""

    @classmethod
    def of(
        cls, parameter: Parameter, prior: Any, values: Array, ln_weights: Array, shared_error: float
    ) -> DeviationSamples:
        """From samples that cover the range of `prior`."""
        low, high = support(prior)
        ln_weights = np.where((values >= low) & (values <= high), ln_weights, -np.inf)
        kept = np.isfinite(ln_weights).any(axis=1)
        return cls(
            *(parameter.name, parameter.unit, float(parameter.power), (low, high), describe(prior)),
            *(values[kept], ln_weights[kept], ln_prob(prior, values[kept]), float(shared_error)),
        )

    def _under(self, prior: Any) -> Array:
        if prior is None:
            return self.ln_weights + self.ln_own_prior
        low, high = self.explored
        if prior.is_fixed:
            raise InputError(f"the prior fixes {self.name}. Give it a range, or run that value.")
        slack = 1e-5 * np.abs(self.explored)  # an edge copied from our output has six digits
        if 1 - np.diff(prior.cdf(np.array([low - slack[0], high + slack[1]])))[0] > 1e-6:
            raise InputError(
                f"the prior {describe(prior)} reaches beyond the range of {self.name} that the run "
                f"explored, {low:.6g} to {high:.6g}. Narrow it, or run again with it."
            )
        ln_weights = self.ln_weights + ln_prob(prior, self.values)
        if (size := effective_size(ln_sum(ln_weights, axis=1))) < _FEWEST_SAMPLES:
            raise InputError(
                f"the run left only {size:.0f} effective samples where the prior {describe(prior)} "
                "puts the posterior. Run again with that prior."
            )
        return ln_weights

    def ln_bayes_factor(self, prior: Any = None) -> Estimate:
        """Signal against noise."""
        ln_weights = ln_sum(self._under(prior), axis=1)
        variance = 1 / effective_size(ln_weights) - 1 / len(ln_weights) + self.shared_error**2
        return Estimate(float(ln_sum(ln_weights)), float(np.sqrt(max(variance, 0))))

    def quantiles(self, levels: Any, prior: Any = None) -> Array:
        return quantile(self.values.ravel(), normalised(self._under(prior)).ravel(), levels)

    def bound(self, level: float = 0.9, prior: Any = None) -> Bound:
        if not 0 < level < 1:
            raise InputError(f"the level {level} is not between 0 and 1. For 90%, give 0.9.")
        low, high = self.explored if prior is None else support(prior)
        is_lower = self.power < 0 or high <= 0
        levels = [0.5, (1 - level) / 2, (1 + level) / 2, 1 - level if is_lower else level]
        *interval, limit = map(float, self.quantiles(levels, prior))
        one_sided = limit if low >= 0 or high <= 0 else None
        median, lower, upper = interval
        text = self.own_prior if prior is None else describe(prior)
        return Bound(self.name, self.unit, text, level, median, lower, upper, one_sided, is_lower)
