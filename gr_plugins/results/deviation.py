"""What a run learnt about its deviation, in a form that any prior can be applied to."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from bilby.core.prior import Prior

from ..arrays import Array
from ..errors import InputError
from ..priors import as_prior, describe, ln_prob, support
from ..theories import Parameter
from ..weights import effective_size, ln_sum, normalised, quantile
from .marginal_prior import CELLS, MarginalPrior

FEWEST_SAMPLES = 50
_PLATEAU = 0.05  # of the posterior, and of its width in coefficient, within which L is L(GR)
BINS = 10
_FALL = 0.25  # of the likelihood's peak, below which it must be at the prior's end to give a bound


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
    open_ends: tuple[str, ...] = ()
    """The sides, "below" or "above", on which only the prior ends the posterior."""
    valid: bool = True
    """Whether the theory holds, for most of the posterior's sources, at the limit or both ends."""

    @property
    def not_bounded(self) -> str:
        return not_bounded(self.parameter, self.open_ends)

    @property
    def not_valid(self) -> str:
        return f"the data would bound {self.parameter} only where the theory is not valid"

    def __str__(self) -> str:
        unit = f" {self.unit}" if self.unit else ""
        level = f"{100 * self.level:g}%"
        lines = [
            f"{self.parameter}: median {self.median:.3g}{unit}, "
            f"{level} interval {self.lower:.3g} to {self.upper:.3g}{unit}",
            f"  under the prior {self.prior}",
        ]
        if self.open_ends:
            lines.insert(0, f"No limit: {self.not_bounded}")
        elif not self.valid:
            lines.insert(0, f"No limit: {self.not_valid}")
        if self.limit is not None:
            side = ">" if self.limit_is_lower else "<"
            lines.insert(
                0, f"{self.parameter} {side} {self.limit:.3g}{unit} at {level} credibility"
            )
        return "\n".join(lines)


def not_bounded(name: str, ends: tuple[str, ...]) -> str:
    """A clause that says so, if it is so."""
    sides = " or ".join(ends)
    return sides and f"the data do not bound {name} from {sides} in its prior's range"


def open_ends(likelihood: Array, low: float, high: float, power: float) -> tuple[str, ...]:
    """The ends away from GR at which a likelihood, in bins from low to high, has not fallen off."""
    away = low < 0 or power < 0, high > 0 and power > 0
    ends = zip(("below", "above"), away, likelihood[[0, -1]], strict=True)
    return tuple(side for side, far, end in ends if far and end >= _FALL * likelihood.max())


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
    origin: float = 0.0
    """GR's value, if that is finite."""
    latex: str = ""
    marginal_prior: MarginalPrior | None = None
    ln_null: Estimate | None = None
    """GR's ln B against noise, if the theory is GR at this deviation's null."""

    @property
    def parameter(self) -> Parameter:
        null = self.origin if self.power > 0 else None
        return Parameter(self.name, None, self.unit, self.latex, self.power, null=null)

    @cached_property
    def _own(self) -> MarginalPrior:
        if self.marginal_prior:
            return self.marginal_prior
        edges = list(self.explored)
        # Results of release 0.1.0 have only the prior's text, which must name no file or module.
        if re.fullmatch(r"\w+\((\w+=[-+.\de]+(, )?)*\)", self.own_prior):
            with suppress(InputError):
                edges = list(as_prior(self.own_prior).rescale(np.linspace(0, 1, CELLS + 1)))
        return MarginalPrior.unconstrained(edges)

    def check_range(self, prior: Prior) -> None:
        low, high = self.explored
        if prior.is_fixed:
            raise InputError(f"the prior fixes {self.name}. Give it a range, or run that value.")
        slack = 1e-5 * np.abs(self.explored)  # an edge copied from our output has six digits
        ends = np.clip([low - slack[0], high + slack[1]], *support(prior))
        if 1 - np.diff(prior.cdf(ends))[0] > 1e-6:
            raise InputError(
                f"the prior {describe(prior)} reaches beyond the range of {self.name} that the run "
                f"explored, {low:.6g} to {high:.6g}. Narrow it, or run again with it."
            )

    def _under(self, prior: Prior) -> tuple[Array, Array, float]:
        """Values, their ln weights in the posterior, and the error of the ln of their sum."""
        ln_weights, error = self.ln_weights + self.ln_own_prior, 0.0
        near_values = near_ln_weights = np.empty(0)
        if prior is not None:
            self.check_range(prior)
            ln_weights = self.ln_weights + ln_prob(prior, self.values)
            if plateau := self._plateau(prior):
                inside, near_values, near_ln_weights, error = plateau
                ln_weights = np.where(inside, -np.inf, ln_weights)
        by_row = ln_sum(ln_weights, axis=1)
        shares = normalised(np.append(by_row, ln_sum(near_ln_weights)))
        sampled, near = shares[:-1], shares[-1]
        variance = np.sum(sampled**2) + (near * error) ** 2
        if prior is not None and not 0 < variance < 1 / FEWEST_SAMPLES:
            raise InputError(
                f"the run left only {effective_size(by_row):.0f} effective samples where the prior "
                f"{describe(prior)} puts the posterior. Run again with that prior."
            )
        variance += (1 - near) ** 2 * (self.shared_error**2 - 1 / len(by_row))
        values, ln_weights = (
            np.append(self.values, near_values),
            np.append(ln_weights, near_ln_weights),
        )
        if prior is not None:
            if not (allowed := self._own.allowed_under(prior)):
                raise InputError(f"the run's constraints exclude {describe(prior)}. Use another.")
            ln_weights -= np.log(allowed)
        return values, ln_weights, float(np.sqrt(max(variance, 0)))

    def _plateau(self, prior: Prior) -> tuple[Array, Array, Array, float] | None:
        """Near GR the likelihood is flat, over decades that a run need not have sampled.

        Gives which samples lie there, and the values, ln weights and error to use in their place.
        """
        coefficient = self.parameter.coefficient(self.values)
        own = normalised(self.ln_weights + self.ln_own_prior).ravel()
        width = np.ptp(quantile(coefficient.ravel(), own, [0.25, 0.75]))
        reach = min(quantile(np.abs(coefficient).ravel(), own, _PLATEAU), _PLATEAU * width)
        inside, edge = np.abs(coefficient) < reach, reach ** (1 / self.power)
        ends = np.clip(
            [edge, np.inf] if self.power < 0 else np.add(self.origin, [-edge, edge]), *self.explored
        )
        first, last = prior.cdf(np.clip(ends, *support(prior)))
        drawn = inside & np.isfinite(self.ln_weights + self.ln_own_prior)
        ratio = ln_prob(prior, self.values[drawn]) - self.ln_own_prior[drawn]
        alike = len(ratio) > FEWEST_SAMPLES and ratio.min() > ratio.max() - np.log(2)
        if alike or not last > first:
            return None
        if self.ln_null:
            allowed = self._own.allowed_at(self.parameter.null)
            with np.errstate(divide="ignore"):
                ln_likelihood = Estimate(self.ln_null.value + np.log(allowed), self.ln_null.error)
        else:  # the samples' mean over the coefficient
            slope = np.abs(self.power * coefficient / (self.values - self.origin))
            by_row = ln_sum(np.where(inside, self.ln_weights + np.log(slope), -np.inf), axis=1)
            span = np.ptp(self.parameter.coefficient(ends))
            error = max(effective_size(by_row), 1) ** -0.5
            ln_likelihood = Estimate(
                ln_sum(by_row) - np.log(span), np.hypot(error, self.shared_error)
            )
        values = prior.rescale(np.linspace(first, last, 2001)[1::2])
        each = ln_likelihood.value + np.log((last - first) / len(values))
        return inside, values, np.full(len(values), each), ln_likelihood.error

    def ln_bayes_factor(self, prior: Prior | None = None) -> Estimate:
        """Signal against noise."""
        _, ln_weights, error = self._under(prior)
        return Estimate(float(ln_sum(ln_weights)), error)

    def quantiles(self, levels: Any, prior: Prior | None = None) -> Array:
        values, ln_weights, _ = self._under(prior)
        return quantile(values, normalised(ln_weights), levels)

    def _open_ends(self, prior: Prior) -> tuple[str, ...]:
        """From the mean likelihood in bins of the value, or of its inverse if GR is at infinity."""
        low, high = self._own.bulk(prior)
        plateau = prior is not None and self._plateau(prior)
        if plateau and plateau[1][0] <= low and high <= plateau[1][-1]:
            return open_ends(np.ones(1), low - self.origin, high - self.origin, self.power)
        power, values = np.sign(self.power), self.values.ravel()
        inside = (values >= low) & (values <= high)
        values, allowed = values[inside], self._own.allowed_here_at(values[inside])
        weights = normalised(self.ln_weights.ravel()[inside]) * np.abs(values) ** (power - 1)
        weights /= np.where(allowed > 0, allowed, 1)
        edges = np.linspace(low**power, high**power, BINS + 1) ** power
        return open_ends(
            np.histogram(values, edges, weights=weights)[0],
            low - self.origin,
            high - self.origin,
            self.power,
        )

    def bound(self, level: float = 0.9, prior: Prior | None = None) -> Bound:
        if not 0 < level < 1:
            raise InputError(f"the level {level} is not between 0 and 1. For 90%, give 0.9.")
        low, high = self.explored if prior is None else support(prior)
        low, high = low - self.origin, high - self.origin
        is_lower = self.power < 0 or high <= 0
        levels = [0.5, (1 - level) / 2, (1 + level) / 2, 1 - level if is_lower else level]
        median, lower, upper, limit = map(float, self.quantiles(levels, prior))
        ends = self._open_ends(prior)
        one_sided = low >= 0 or high <= 0
        reached = np.array([limit] if one_sided else [lower, upper])
        valid = self._own.is_valid_at(reached)
        text = self.own_prior if prior is None else describe(prior)
        text += " with the constraints" * self._own.is_constrained
        shown = limit if one_sided and valid and not ends else None
        return Bound(
            *(self.name, self.unit, text, level, median, lower, upper, shown, is_lower, ends, valid)
        )

    def covers(self, prior: Prior) -> bool:
        """Whether the samples alone serve this prior, with no help from GR's likelihood."""
        plateau = self._plateau(prior)
        return not plateau or np.ptp(prior.cdf(plateau[1])) < 2 * _PLATEAU


def joint_samples(
    priors: Sequence[tuple[Parameter, Prior]], values: Array, ln_weights: Array, error: float
) -> list[DeviationSamples]:
    """Each deviation's samples, under the others' own priors. All have the same rows.

    `values` are by row, entry and deviation. `ln_weights` leave out every deviation's prior.
    """
    ln_priors = [ln_prob(prior, values[..., index]) for index, (_, prior) in enumerate(priors)]
    for index, (_, prior) in enumerate(priors):
        low, high = support(prior)
        inside = (values[..., index] >= low) & (values[..., index] <= high)
        ln_weights = np.where(inside, ln_weights, -np.inf)
    kept = np.isfinite(ln_weights).any(axis=1)
    return [
        DeviationSamples(
            *(parameter.name, parameter.unit, parameter.exponent, support(prior), describe(prior)),
            values[kept, :, index],
            (ln_weights + sum(ln_priors[:index] + ln_priors[index + 1 :]))[kept],
            *(ln_priors[index][kept], float(error), parameter.origin, parameter.latex),
        )
        for index, (parameter, prior) in enumerate(priors)
    ]
