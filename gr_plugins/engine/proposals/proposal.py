"""Importance-sampling proposals: fitted densities, blended with the prior for safety."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from ...arrays import Array
from ...weights import ln_sum
from .. import tuning


class Density(Protocol):
    def draw(self, size: int, rng: np.random.Generator) -> Array: ...

    def ln_density(self, points: Array) -> Array: ...


type Part = Density | Callable[..., Density]
"""A density, or a function that makes it from the prior."""


def _densities(prior: Density, parts: Sequence[Part]) -> list[Density]:
    return [prior, *(part(prior) if callable(part) else part for part in parts)]


@dataclass(frozen=True)
class Proposal:
    """`shares` are the prior's and then the parts'. With no parts, this is the prior.

    The prior is passed to each call, so that a proposal is small to send to a worker.
    """

    parts: Sequence[Part] = ()
    shares: Array = field(default_factory=lambda: np.ones(1))

    @classmethod
    def fit(
        cls,
        prior: Density,
        parts: Sequence[Part],
        floors: Sequence[float],
        points: Array,
        weights: Array,
    ) -> Proposal:
        """The blend that best fits the points, with no share below its floor."""
        ln_densities = np.array([part.ln_density(points) for part in _densities(prior, parts)])
        densities = np.exp(ln_densities - ln_densities.max(axis=0))
        shares = np.full(len(floors), 1 / len(floors))
        for _ in range(tuning.EM_STEPS):
            shares *= densities @ (weights / (shares @ densities))
        least = np.multiply(floors, min(1, tuning.MOST_FLOORS / sum(floors)))
        return cls(parts, least + (1 - least.sum()) * shares / shares.sum())

    def blended(self, parts: Sequence[Part], share: float) -> Proposal:
        """With new parts, which take this share between them."""
        new = np.full(len(parts), share / max(len(parts), 1))
        return Proposal([*self.parts, *parts], np.append(self.shares * (1 - new.sum()), new))

    def draw(self, prior: Density, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Those of `size` points that the prior allows, shuffled, with ln(prior / proposal)."""
        counts = rng.multinomial(size, self.shares)
        densities = _densities(prior, self.parts)
        pairs = zip(densities, counts, strict=True)
        points = np.vstack([part.draw(count, rng) for part, count in pairs])[rng.permutation(size)]
        ln_prior = prior.ln_density(points)
        allowed = np.isfinite(ln_prior)
        points, ln_prior = points[allowed], ln_prior[allowed]
        ln_densities = np.array([ln_prior, *(part.ln_density(points) for part in densities[1:])])
        return points, ln_prior - ln_sum(ln_densities + np.log(self.shares)[:, None], axis=0)
