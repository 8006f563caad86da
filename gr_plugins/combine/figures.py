"""The numbers that the methods report, each with its Monte Carlo error."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ..arrays import Array
from ..results.deviation import BINS, open_ends
from ..theories import Parameter


@dataclass(frozen=True)
class BayesFactor:
    """ln B of the alternative over GR, or a limit on it, or the reason that there is neither."""

    value: float | None
    error: float | None = None
    kind: Literal["estimate", "lower limit", "upper limit", "none"] = "estimate"
    reason: str = ""

    @classmethod
    def none(cls, reason: str) -> BayesFactor:
        return cls(None, None, "none", reason)

    def __str__(self) -> str:
        if self.value is None:
            return "none"
        sign = {"lower limit": "> ", "upper limit": "< "}.get(self.kind, "")
        return f"{sign}{self.value:.2f} ± {self.error and max(self.error, 0.01):.2f}"

    def as_json(self) -> dict[str, Any]:
        return {
            "ln_bayes_factor_vs_gr": self.value,
            "ln_bayes_factor_error": self.error,
            "ln_bayes_factor_kind": self.kind,
            "ln_bayes_factor_reason": self.reason,
        }


def spread(replicates: Any) -> Array:
    """The scatter of a figure over the draws of the curves' errors. Exact curves have no draws."""
    replicates = np.asarray(replicates, float)
    if len(replicates) < 2:
        return np.zeros(replicates.shape[1:])
    return np.std(replicates, axis=0, ddof=1)


def histogram_quantiles(edges: Array, masses: Array, levels: Any) -> Array:
    """For each row of `masses`, which need not be normalised."""
    cumulative = np.cumsum(masses, axis=-1)
    marks = cumulative[..., -1:] * np.asarray(levels)
    cell = np.minimum(np.sum(cumulative[..., None, :] < marks[..., None], -1), masses.shape[-1] - 1)
    inside = np.take_along_axis(masses, cell, -1)
    over = np.take_along_axis(cumulative, cell, -1) - marks
    return edges[cell + 1] - np.diff(edges)[cell] * over / np.maximum(inside, 1e-300)


@dataclass(frozen=True)
class Interval:
    """The median, the 5% and 95% points, and a one-sided `limit` if GR lies at the prior's end."""

    median: float
    lower: float
    upper: float
    limit: float | None
    errors: dict[str, float]
    open_ends: tuple[str, ...] = ()
    """The sides, "below" or "above", on which only the prior ends the posterior."""

    @classmethod
    def of(cls, points: Array, replicates: Any, *, one_sided: bool) -> Interval:
        """From the four figures in the order of the fields."""
        errors = spread(replicates) if len(replicates) else np.zeros(4)
        return cls.with_errors(points, errors, one_sided=one_sided)

    @classmethod
    def with_errors(cls, points: Array, errors: Array, *, one_sided: bool) -> Interval:
        names = ("median", "lower", "upper", "limit")[: 3 + one_sided]
        median, lower, upper, limit = map(float, points)
        by_name = dict(zip(names, map(float, errors), strict=False))
        return cls(median, lower, upper, limit if one_sided else None, by_name)

    def open_at(self, ends: tuple[str, ...]) -> Interval:
        """A prior is not a bound, so with an open end there is no limit."""
        return replace(self.without_limit(), open_ends=ends) if ends else self

    def without_limit(self) -> Interval:
        errors = {name: error for name, error in self.errors.items() if name != "limit"}
        return replace(self, limit=None, errors=errors)

    def __str__(self) -> str:
        return f"{self.median:.4g} ({self.lower:.4g} to {self.upper:.4g})"


def interval_json(interval: Interval | None) -> dict[str, Any]:
    names = ("median", "lower", "upper", "limit", "errors")
    ends = list(interval.open_ends) if interval else None
    return {name: getattr(interval, name, None) for name in names} | {"open_ends": ends}


def ends_left_open(
    x: Array, ln_likelihood: Array, low: float, high: float, parameter: Parameter
) -> list[tuple[str, ...]]:
    """For each row of ln L at these coefficients, by one run's rule, over a range of values."""
    power = np.sign(parameter.exponent)
    points = parameter.coefficient(
        np.linspace(low**power, high**power, 40 * BINS + 1)[1::2] ** power
    )
    rows = np.array([np.interp(points, x, row) for row in np.atleast_2d(ln_likelihood)])
    means = np.exp(rows - rows.max(axis=1, keepdims=True)).reshape(len(rows), BINS, -1).mean(axis=2)
    return [open_ends(row, low - parameter.origin, high - parameter.origin, power) for row in means]


def value_points(parameter: Parameter, edges: Array, masses: Array, level: float) -> Array:
    """An Interval's four figures, from masses in cells of the coefficient."""
    ends = (0.05, 0.95) if parameter.exponent > 0 else (0.95, 0.05)
    away_from_gr = level if edges[-1] > 0 else 1 - level
    return parameter.value(histogram_quantiles(edges, masses, [0.5, *ends, away_from_gr]))
