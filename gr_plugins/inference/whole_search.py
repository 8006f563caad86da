"""Climbs on the marginal likelihood, for what the first search's incoherent ln L cannot show.

That sees only the chirp, and knows nothing of the priors on distance, direction and time. A
precessing signal can fit far better in a small part of the prior, and priors that exclude the
signal move the peaks. Refitting a proposal would be slow to find either.
"""

import numpy as np

from ..arrays import Array
from .coherent_sum import Effort
from .integrand import Integrand
from .marginal import draw_pool, marginalise
from .proposal import Proposal
from .search import Peaks, Search, loudest
from .spins import ln_normal
from .workers import Workers

_STARTS = 4096
_STEP = 1e-4  # well above the rounding noise of LAL's precession angles
_EFFORT = Effort(terms=256, picks=1)


class LikelihoodSearch(Search):
    tries = 12
    patience = 3

    def __init__(self, integrand: Integrand, angles: Proposal, rng: np.random.Generator) -> None:
        super().__init__(integrand, rng)
        self._angles, self._offset = angles, 0.0

    def resume(self, workers: Workers, peaks: Peaks, starts: Proposal) -> Peaks:
        """`peaks` are the first search's."""
        points, _ = starts.draw(self._space, _STARTS, self._rng)
        heard = self._listen(workers, points)
        if not np.isfinite(heard).any():
            return peaks
        self._offset = peaks.loudness.max() - heard.max()  # keeps the scale of SNR²/2
        best = loudest(heard)[::2]
        return Peaks(
            *self._climb(workers, points[best], heard[best] + self._offset), peaks.coverage
        )

    def _listen(self, workers: Workers, points: Array) -> Array:
        pieces = np.array_split(points, 2)
        calls = [(self._angles, *pair) for pair in zip(pieces, self._rng.spawn(2), strict=True)]
        ln_likelihood = np.concatenate(workers.map(_ln_likelihood, calls))
        # Without their prior, the climbers would wander off in the coordinates that matter little.
        return ln_likelihood + ln_normal(points[:, self._space.unheard]).sum(axis=1) + self._offset


class WholeSearch(LikelihoodSearch):
    """For templates that precess or have higher modes."""

    def metric(self, points: Array) -> Array:
        """The Fisher matrix over SNR², with each component's amplitude and phase left free."""
        count, dimension = points.shape
        steps, moved = self._neighbours(points, _STEP)
        nodes, weights = self._integrand.filter.nodes, self._integrand.filter.node_weights
        signal = self._integrand.components(moved, nodes)
        shape = count, dimension + 1, len(signal.orders), -1, len(nodes)
        envelope, phase = signal.envelope.reshape(shape) * weights**0.5, signal.phase.reshape(shape)
        own = np.nan_to_num(envelope[:, -1:])
        slopes = np.nan_to_num(envelope - own - 1j * own * (phase - phase[:, -1:]))
        slopes[:, :-1] /= steps[..., None, None, None]
        slopes[:, -1:] = 1j * own * self._time_slope
        power = np.sum(np.abs(own) ** 2, axis=-1, keepdims=True) + 1e-300
        slopes -= own * np.sum(own.conj() * slopes, axis=-1, keepdims=True) / power
        slopes = slopes.reshape(count, dimension + 1, -1)
        full = (slopes.conj() @ slopes.transpose(0, 2, 1)).real
        return self._without_time(full / power.reshape(count, -1).sum(axis=1)[:, None, None])


def _ln_likelihood(
    integrand: Integrand, angles: Proposal, points: Array, rng: np.random.Generator
) -> Array:
    result, inside = np.full(len(points), -np.inf), integrand.inside(points)
    columns = integrand.intrinsic.parameters(points[inside])
    pool = draw_pool(integrand, angles, 8192, rng)
    picks, _, _ = marginalise(integrand, columns, len(inside), pool, _EFFORT, rng)
    result[inside] = picks.ln_likelihood
    return result
