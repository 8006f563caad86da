"""A posterior and its evidence in several dimensions, by adaptive importance sampling."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..weights import effective_size, ln_sum, normalised, tempered
from .mixture import Fitter, Mixture

_MOST_ROUNDS = 80
_MOST_BATCHES = 30
_FEWEST = 50


@dataclass(frozen=True)
class Draws:
    points: Array
    ln_weights: Array
    """They sum to the evidence."""

    @property
    def weights(self) -> Array:
        return normalised(self.ln_weights)

    @property
    def ln_evidence(self) -> float:
        return float(ln_sum(self.ln_weights))

    @property
    def effective_size(self) -> float:
        return effective_size(self.ln_weights)


def _with_tails(mixture: Mixture) -> Mixture:
    """A wider copy of each component bounds the weights."""
    wider = 1 + 4 / np.sqrt(mixture.means.shape[1])
    return Mixture(
        np.append(0.75 * mixture.weights, 0.25 * mixture.weights),
        np.vstack([mixture.means] * 2),
        np.vstack([1.1 * mixture.covariances, wider * mixture.covariances]),
    )


def explore(
    ln_density: Callable[[Array], Array], start: Mixture, size: int, rng: np.random.Generator
) -> Draws:
    """Aims at `size` effective samples of a density of rows, from a `start` that covers it."""
    dimensions = start.means.shape[1]
    needed = 40 + 15 * dimensions
    proposal, settled = start, 0

    def batch(count: int) -> tuple[Array, Array]:
        points = proposal.draw(count, rng)
        return points, ln_density(points) - proposal.ln_density(points)

    for _ in range(_MOST_ROUNDS):
        points, ln_weights = batch(max(8 * needed, size // 4))
        allowed = np.isfinite(ln_weights)
        if allowed.sum() < 3 * dimensions:
            continue
        ln_weights, power = tempered(ln_weights[allowed], min(needed, allowed.sum() / 2))
        fitter = Fitter(points[allowed])
        proposal = _with_tails(fitter.best(normalised(ln_weights), most=4, steps=20))
        # In many dimensions no proposal fits well enough for the power to reach one.
        if (settled := settled + (power > 0.5) + (power == 1)) >= 5:
            break
    batches = []
    for _ in range(_MOST_BATCHES):
        batches.append(batch(size))
        points, ln_weights = map(np.concatenate, zip(*batches, strict=True))
        if effective_size(ln_weights) >= size:
            break
    if effective_size(ln_weights) < _FEWEST:
        raise InputError(
            "the fit did not converge. Check that the priors hold the events, or fit fewer "
            "parameters."
        )
    kept = ln_weights > ln_weights.max() - 30
    return Draws(points[kept], ln_weights[kept] - np.log(len(kept)))
