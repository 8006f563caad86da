"""Looking outside the priors, for a GR signal that they exclude.

A heavy binary's signal is short, so wrong masses can fit much of it and leave no other sign. A
light one's is then not found at all, which the run reports anyway.
"""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from .. import tuning
from ..likelihood.marginal_likelihood import MarginalLikelihood

_CORNERS = np.array([[np.log(5), 0.2, -0.8], [np.log(150), 1, 0.8]])  # ln Mc, q and both spins


@dataclass(frozen=True)
class OutsideFit:
    """The best GR template found, on the search's scale of ln L."""

    ln_likelihood: float
    chirp_mass: float

    def beats(self, inside: float) -> bool:
        """Whether it is clearly a signal, and clearly better than the best within the priors."""
        return 0.99 * self.ln_likelihood > max(inside + tuning.OUTSIDE_GAIN, tuning.OUTSIDE_LEAST)


def _incoherent_ln_likelihood(likelihood: MarginalLikelihood, points: Array) -> Array:
    ln_mass, q, spin = points.T[..., None]
    heavier = np.exp(ln_mass) * (1 + q) ** 0.2 / q**0.6
    binary = {"mass_1": heavier, "mass_2": q * heavier, "chi_1": spin, "chi_2": spin}
    nodes, baseline = likelihood.filter.nodes, likelihood.problem.model.baseline
    harmonic = baseline.harmonic(
        nodes, binary | {"luminosity_distance": 1.0}, likelihood.problem.settings
    )
    return likelihood.filter(harmonic).incoherent_ln_likelihood(likelihood.extrinsic.coincidence)


def look_outside(likelihood: MarginalLikelihood) -> OutsideFit | None:
    """None for neutron stars and a user's own model, which need not reach such masses."""
    if not likelihood.problem.model.baseline.name.startswith("binary_black_hole"):
        return None
    rng = np.random.default_rng(0)
    points = rng.uniform(_CORNERS[0], _CORNERS[1], (tuning.OUTSIDE_TRIES, 3))
    for reach in tuning.OUTSIDE_STEPS:
        best = points[np.argsort(-_incoherent_ln_likelihood(likelihood, points))[:4]]
        moved = np.repeat(best, 16, axis=0) + reach * rng.standard_normal((64, 3)) * [1, 2, 2]
        points = np.vstack([best, moved.clip(*_CORNERS)])
    incoherent = _incoherent_ln_likelihood(likelihood, points)
    return OutsideFit(float(incoherent.max()), float(np.exp(points[incoherent.argmax(), 0])))
