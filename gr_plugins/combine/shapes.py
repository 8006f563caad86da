"""The shapes that a likelihood curve is built from.

ln L is a parabola plus a penalised spline, so a Gaussian is reproduced with no bias, which matters
when a thousand curves are multiplied. A narrow peak adds to L, and a step or a cusp multiplies it.
Each of those comes with B-splines that crowd toward its place, so that its shape need not be exact
and the errors say so.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Literal

import numpy as np

from ..arrays import Array

type Kind = Literal["step", "cusp", "peak"]

_KNOTS = 28
_LOCAL_KNOTS = 13
# Prior standard deviations of the coefficients of a feature's own shapes, in ln L.
_SIZES: dict[Kind, list[float]] = {"step": [10, 0.3], "cusp": [1], "peak": [100, 3, 3]}


def _b_splines(place: Array, count: int) -> Array:
    """Cubic B-splines that peak at 0, 1, ..., one a column."""
    distance = np.abs(place[:, None] - np.arange(count))
    outer, inner = np.maximum(2 - distance, 0), np.maximum(1 - distance, 0)
    return (outer * outer * outer - 4 * inner * inner * inner) / 6


@cache
def _roughness() -> Array:
    differences = np.diff(np.eye(_KNOTS), 2, axis=0)
    return np.pad(differences.T @ differences + 0.003 * np.eye(_KNOTS), (3, 0))


@dataclass(frozen=True)
class Feature:
    kind: Kind
    place: float
    width: float
    local_size: float = 0.03
    """The prior standard deviation of its B-splines' coefficients."""
    root: bool = False
    """Whether a cusp may be as sharp as a square root."""
    rounding: float = 0
    """The distance over which a step or a cusp is smoothed, to test whether it is one."""

    @property
    def _spacing(self) -> float:
        return 0.45 if self.kind == "peak" else 0.8

    def columns(self, y: Array) -> Array:
        z = (y - self.place) / self.width
        match self.kind:
            case "step" | "cusp" if self.rounding:
                bend = np.hypot(z, self.rounding / self.width)
                shapes = [z / bend / 2, bend] if self.kind == "step" else [bend]
            case "step":
                shapes = [z > 0, np.abs(z)]
            case "cusp":
                shapes = [np.abs(z), *[np.sqrt(np.abs(z))] * self.root]
            case "peak":
                near = np.clip(z, -1e3, 1e3)
                shapes = [np.ones(len(z)), near, near * near]
        knots = np.arcsinh(z) / self._spacing + _LOCAL_KNOTS // 2
        return np.column_stack([*shapes, _b_splines(knots, _LOCAL_KNOTS)])

    @property
    def sizes(self) -> list[float]:
        return _SIZES[self.kind] + [0.3] * self.root + [self.local_size] * _LOCAL_KNOTS

    def points(self, count: int) -> Array:
        """Where a grid needs points, to follow it."""
        reach = self._spacing * (_LOCAL_KNOTS // 2) * np.linspace(-1, 1, count)
        either_side = [-1e-4, 1e-4] * (self.kind == "step")
        return self.place + self.width * np.append(np.sinh(reach), either_side)


@dataclass(frozen=True)
class Model:
    """The spline's knots run from `low` to `high`, evenly in asinh((x − centre)/scale).

    Features are placed in y: x itself, or asinh(x/unit) if the samples span decades.
    """

    low: float
    high: float
    centre: float
    scale: float
    unit: float | None = None
    features: tuple[Feature, ...] = ()

    def y(self, x: Any) -> Any:
        return np.arcsinh(x / self.unit) if self.unit else x

    def x(self, y: Any) -> Any:
        return np.sinh(np.clip(y, -300, 300)) * self.unit if self.unit else y

    def plus(self, feature: Feature) -> Model:
        return replace(self, features=(*self.features, feature))

    def basis(self, x: Array) -> Array:
        low, high = np.arcsinh((np.array([self.low, self.high]) - self.centre) / self.scale)
        place = (np.arcsinh((x - self.centre) / self.scale) - low) / (high - low) * (_KNOTS - 3) + 1
        z = (x - (self.low + self.high) / 2) / (self.high - self.low) * 4
        features = (each.columns(self.y(x)) for each in self.features)
        return np.column_stack([np.ones_like(z), z, z * z, _b_splines(place, _KNOTS), *features])

    @cached_property
    def starts(self) -> list[int]:
        """The first column of each feature, and the number of columns."""
        return np.cumsum([3 + _KNOTS, *(len(each.sizes) for each in self.features)]).tolist()

    def penalty(self, stiffness: float) -> Array:
        """The prior precision of the coefficients."""
        sizes = np.array([1e4] * (3 + _KNOTS) + [s for each in self.features for s in each.sizes])
        matrix = np.diag(sizes**-2)
        matrix[: 3 + _KNOTS, : 3 + _KNOTS] += stiffness * _roughness()
        return matrix

    def evaluate(self, basis: Array, coefficients: Array) -> tuple[Array, Array]:
        """ln L, and its derivatives by the coefficients."""
        spans = zip(self.features, self.starts, self.starts[1:], strict=False)
        added = [slice(first, last) for each, first, last in spans if each.kind == "peak"]
        if not added:
            return basis @ coefficients, basis
        added.append(slice(self.starts[0]))
        factors = coefficients.copy()
        parts = np.array([basis[:, part] @ coefficients[part] for part in added])
        total, derivatives = np.logaddexp.reduce(parts), basis.copy()
        for part, share in zip(added, np.exp(np.maximum(parts - total, -100)), strict=True):
            derivatives[:, part] *= share[:, None]
            factors[part] = 0
        return total + basis @ factors, derivatives

    def points(self, count: int) -> Array:
        x = self.x(np.concatenate([[], *(each.points(count) for each in self.features)]))
        return x[(x > self.low) & (x < self.high)]
