"""The mirror image of a density over templates.

Seen from the other side of its plane, θ_JN → π − θ_JN and φ_JL → φ_JL + π, a binary gives the same
signal with the opposite handedness. Nearly aligned detectors can hardly tell the two apart, so a
posterior's modes come in pairs. A proposal that has travelled to one would never find the other.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from ...arrays import Array
from ...sources.parameters import INCLINATIONS
from ..coordinates.intrinsic import IntrinsicSpace
from ..coordinates.spins import ln_normal, to_normal
from .proposal import Density


@dataclass(frozen=True)
class Mirrored:
    density: Density
    inclination: Array
    azimuth: Array
    """Which coordinates those are. Each has a unit normal prior."""

    @classmethod
    def of(cls, density: Density, space: IntrinsicSpace) -> Mirrored | None:
        """None unless templates have their own inclination."""
        keys = list(space.priors)
        inclination, azimuth = (
            np.isin(keys, names) & space.is_orientation for names in (INCLINATIONS, ["phi_jl"])
        )
        return cls(density, inclination, azimuth) if inclination.any() else None

    def _image(self, points: Array) -> Array:
        image = np.where(self.inclination, -points, points)
        image[:, self.azimuth] = to_normal((ndtr(points[:, self.azimuth]) + 0.5) % 1)
        return image

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return self._image(self.density.draw(size, rng))

    def ln_density(self, points: Array) -> Array:
        image = self._image(points)
        ln_jacobian = (ln_normal(points) - ln_normal(image))[:, self.azimuth].sum(axis=1)
        return self.density.ln_density(image) + ln_jacobian
