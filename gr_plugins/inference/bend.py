"""A change of coordinates that straightens a curved ridge and keeps volumes as they are.

From each coordinate it subtracts a polynomial in those before it.
"""

from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement

import numpy as np

from ..arrays import Array


@cache
def _exponents(variables: int) -> Array:
    """Each monomial as the indices of its factors, where index 0 is the constant."""
    degree = 4 if variables <= 2 else 3 if variables <= 5 else 2
    return np.array(list(combinations_with_replacement(range(variables + 1), degree))).T


def _polynomials(standard: Array) -> Array:
    # Clipped, since a polynomial is no guide far from the points that it was fitted to.
    factors = np.vstack([np.ones(len(standard)), np.clip(standard.T, -8, 8)])
    return np.prod(factors[_exponents(standard.shape[1])], axis=0).T


@dataclass(frozen=True)
class Bend:
    centre: Array
    spread: Array
    coefficients: dict[int, Array]

    @classmethod
    def fit(cls, points: Array, weights: Array, *, straight_too: bool = False) -> "Bend":
        """A ridge that is already straight is left alone, unless `straight_too`."""
        centre = weights @ points
        spread = np.sqrt(weights @ (points - centre) ** 2) + 1e-300
        standard, root = (points - centre) / spread, np.sqrt(weights)
        coefficients = {}
        for index in range(1, points.shape[1]):
            curved = _polynomials(standard[:, :index]) * root[:, None]
            if 1 / (weights @ weights) < 4 * curved.shape[1]:
                break
            target = standard[:, index] * root
            straight = np.column_stack([root, standard[:, :index] * root[:, None]])
            fits = [np.linalg.lstsq(a.T @ a, a.T @ target)[0] for a in (curved, straight)]
            left = np.var(target - curved @ fits[0]), np.var(target - straight @ fits[1])
            # A fit through separate modes explains little, and would only bend each of them.
            if (straight_too or left[0] < 0.6 * left[1]) and left[0] < 0.2 * np.var(target):
                coefficients[index] = fits[0] * spread[index]
        return cls(centre, spread, coefficients)

    def offset(self, points: Array, index: int) -> Array:
        standard = (points[:, :index] - self.centre[:index]) / self.spread[:index]
        return _polynomials(standard) @ self.coefficients[index]

    def straighten(self, points: Array) -> Array:
        straight = points.copy()
        for index in self.coefficients:
            straight[:, index] -= self.offset(points, index)
        return straight

    def restore(self, straight: Array) -> Array:
        points = straight.copy()
        for index in self.coefficients:
            points[:, index] += self.offset(points, index)
        return points
