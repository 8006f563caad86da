"""A change of coordinates that straightens a curved ridge and keeps volumes as they are.

From each coordinate it subtracts a polynomial in those before it.
"""

from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement

import numpy as np

from ...arrays import Array

_MOST_TERMS = 130


@cache
def _exponents(variables: int, extra: int) -> Array:
    """Each monomial as the indices of its factors, where index 0 is the constant."""
    degree = extra + (4 if variables <= 2 else 3 if variables <= 5 else 2)
    return np.array(list(combinations_with_replacement(range(variables + 1), degree))).T


def _polynomials(standard: Array, extra: int) -> Array:
    """Up to `extra` degrees above the usual."""
    # Clipped, since a polynomial is no guide far from the points that it was fitted to.
    factors = np.vstack([np.ones(len(standard)), np.clip(standard.T, -8, 8)])
    return np.prod(factors[_exponents(standard.shape[1], extra)], axis=0).T


def _regress(basis: Array, values: Array, weights: Array) -> tuple[Array, float]:
    """The coefficients, and the variance that they leave."""
    fit = np.linalg.lstsq(basis.T * weights @ basis, basis.T * weights @ values)[0]
    return fit, float(weights @ (values - basis @ fit) ** 2)


@dataclass(frozen=True)
class TriangularMap:
    centre: Array
    spread: Array
    polynomials: dict[int, tuple[int, Array]]
    """By coordinate, the extra degrees and the coefficients."""

    @classmethod
    def fit(cls, points: Array, weights: Array, *, straight_too: bool = False) -> TriangularMap:
        """A ridge that is already straight is left alone, unless `straight_too`."""
        centre = weights @ points
        spread = np.sqrt(weights @ (points - centre) ** 2) + 1e-300
        standard, affordable = (points - centre) / spread, 1 / (weights @ weights) / 4
        polynomials = {}
        for index in range(1, points.shape[1]):
            before, own, extra = standard[:, :index], standard[:, index], 0
            if _exponents(index, 0).shape[1] > affordable:
                break
            fit, left = _regress(_polynomials(before, 0), own, weights)
            _, by_line = _regress(np.column_stack([np.ones(len(own)), before]), own, weights)
            # A fit through separate modes explains little, and would only bend each of them.
            if not ((straight_too or left < 0.6 * by_line) and left < 0.2):
                continue
            # A loud signal's ridge can be thinner than the polynomial's error.
            most = min(affordable, _MOST_TERMS)
            while left < 0.003 and _exponents(index, extra + 1).shape[1] <= most:
                finer = _regress(_polynomials(before, extra + 1), own, weights)
                if not finer[1] < left / 2:
                    break
                (fit, left), extra = finer, extra + 1
            polynomials[index] = extra, fit * spread[index]
        return cls(centre, spread, polynomials)

    def offset(self, points: Array, index: int) -> Array:
        standard = (points[:, :index] - self.centre[:index]) / self.spread[:index]
        extra, coefficients = self.polynomials[index]
        return _polynomials(standard, extra) @ coefficients

    def straighten(self, points: Array) -> Array:
        straight = points.copy()
        for index in self.polynomials:
            straight[:, index] -= self.offset(points, index)
        return straight

    def restore(self, straight: Array) -> Array:
        points = straight.copy()
        for index in self.polynomials:
            points[:, index] += self.offset(points, index)
        return points
