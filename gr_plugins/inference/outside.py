"""A glance outside the priors, for a signal that they exclude.

A heavy binary's signal is short, so wrong masses can fit much of it and leave no other sign. A
light one's is then not found at all, which the run reports anyway.
"""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..theories import Binary
from .integrand import Integrand

_CORNERS = np.array([[np.log(5), 0.2, -0.8], [np.log(150), 1, 0.8]])  # ln Mc, q and both spins


@dataclass(frozen=True)
class Glimpse:
    """The best of some hundred GR templates, on the search's scale of ln L."""

    ln_likelihood: float
    chirp_mass: float


def _loudness(integrand: Integrand, points: Array) -> Array:
    ln_mass, q, spin = points.T[..., None]
    heavier = np.exp(ln_mass) * (1 + q) ** 0.2 / q**0.6
    binary = Binary(heavier, q * heavier, 1.0, spin, spin)
    nodes, baseline = integrand.filter.nodes, integrand.model.baseline
    harmonic = baseline.harmonic(nodes, binary, {}, integrand.settings)
    return integrand.filter(harmonic).loudness(integrand.extrinsic.coincidence)


def look_outside(integrand: Integrand) -> Glimpse | None:
    """None for neutron stars, whose waveforms do not reach such masses."""
    if "lambda_1" in integrand.model.arguments:
        return None
    rng = np.random.default_rng(0)
    points = rng.uniform(_CORNERS[0], _CORNERS[1], (256, 3))
    for reach in (0.1, 0.05, 0.02):
        best = points[np.argsort(-_loudness(integrand, points))[:4]]
        moved = np.repeat(best, 16, axis=0) + reach * rng.standard_normal((64, 3)) * [1, 2, 2]
        points = np.vstack([best, moved.clip(*_CORNERS)])
    heard = _loudness(integrand, points)
    return Glimpse(float(heard.max()), float(np.exp(points[heard.argmax(), 0])))
