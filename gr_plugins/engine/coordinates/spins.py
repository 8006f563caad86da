"""Coordinates for tilted spins and the angles of a template, in which Gaussians fit well.

The phase measures a spin's aligned part χ = a cos(tilt) and little else, so that is one coordinate.
The other is ln a between ln |χ| and its greatest value: flat under the usual prior. It and the
angles are stretched so that a flat prior becomes a unit normal.
"""

import numpy as np
from bilby.core.prior import PriorDict
from scipy.special import ndtr, ndtri

from ...arrays import Array, Columns
from ...priors import ln_prob, support


def to_normal(quantile: Array) -> Array:
    return ndtri(np.clip(quantile, 1e-12, 1 - 1e-12))


def ln_normal(x: Array) -> Array:
    return -(x**2 + np.log(2 * np.pi)) / 2


class TiltedSpin:
    """Stands in for two sampled parameters. Its methods keep their names as the coordinates'."""

    def __init__(self, size_key: str, tilt_key: str, priors: PriorDict) -> None:
        self.keys = size_key, tilt_key
        self._size, self._tilt = priors[size_key], priors[tilt_key]
        self._is_cosine = tilt_key.startswith("cos_")
        self._largest = support(self._size)[1]

    @classmethod
    def among(cls, free: list[str], priors: PriorDict) -> list[TiltedSpin]:
        pairs = [(f"a_{n}", f"{form}tilt_{n}") for n in "12" for form in ("", "cos_")]
        return [cls(*pair, priors) for pair in pairs if set(pair) <= set(free)]

    def coordinates(self, columns: Columns) -> Columns:
        size, tilt = (columns[key] for key in self.keys)
        cosine = tilt if self._is_cosine else np.cos(tilt)
        aligned = np.copysign(np.maximum(np.abs(size * cosine), 1e-300), cosine)
        share = np.log(np.maximum(size / np.abs(aligned), 1)) / self._span(aligned)
        return dict(zip(self.keys, (to_normal(share), aligned), strict=True))

    def parameters(self, coordinates: Columns) -> Columns:
        normal, aligned = (coordinates[key] for key in self.keys)
        with np.errstate(all="ignore"):
            cosine = np.sign(aligned) * np.exp(-ndtr(normal) * self._span(aligned))
            tilt = cosine if self._is_cosine else np.arccos(cosine)
            return dict(zip(self.keys, (aligned / cosine, tilt), strict=True))

    def ln_density(self, coordinates: Columns, columns: Columns) -> Array:
        normal, aligned = (coordinates[key] for key in self.keys)
        size, tilt = (columns[key] for key in self.keys)
        with np.errstate(all="ignore"):
            jacobian = self._span(aligned) / (1 if self._is_cosine else np.sin(tilt))
            ln_prior = ln_prob(self._size, size) + ln_prob(self._tilt, tilt)
            return ln_prior + np.log(jacobian) + ln_normal(normal)

    def _span(self, aligned: Array) -> Array:
        return np.log(self._largest / np.abs(aligned))
