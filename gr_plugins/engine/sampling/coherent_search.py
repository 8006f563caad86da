"""Climbs on the marginal likelihood, for what the first search's incoherent ln L cannot show.

That sees only the chirp, and knows nothing of the priors on distance, direction and time. A
precessing signal can fit far better in a small part of the prior, and priors that exclude the
signal move the peaks. Refitting a proposal would be slow to find either.
"""

import numpy as np

from ...arrays import Array
from .. import tuning
from ..coordinates.spins import ln_normal
from ..likelihood.coherent_sum import SampleCounts
from ..likelihood.extrinsic_sum import marginalise
from ..likelihood.marginal_likelihood import MarginalLikelihood
from ..proposals.proposal import Proposal
from ..workers import Workers
from .batches import draw_extrinsic
from .search import Peaks, Search, loudest

_STEP = 1e-4  # well above the rounding noise of LAL's precession angles
_COUNTS = SampleCounts(terms=tuning.COHERENT_TERMS, draws=1)


class CoherentSearch(Search):
    tries = 12
    patience = 3

    def __init__(
        self, likelihood: MarginalLikelihood, angles: Proposal, rng: np.random.Generator
    ) -> None:
        super().__init__(likelihood, rng)
        self._angles, self._offset = angles, 0.0

    def resume(self, workers: Workers, peaks: Peaks, starts: Proposal) -> Peaks:
        """`peaks` are the first search's."""
        points, _ = starts.draw(self._space, tuning.COHERENT_STARTS, self._rng)
        values = self._evaluate(workers, points)
        if not np.isfinite(values).any():
            return peaks
        self._offset = peaks.ln_likelihood.max() - values.max()  # keeps the scale of SNR²/2
        best = loudest(values)[::2]
        return Peaks(
            *self._climb(workers, points[best], values[best] + self._offset), peaks.coverage
        )

    def _evaluate(self, workers: Workers, points: Array) -> Array:
        pieces = np.array_split(points, 2)
        calls = [(self._angles, *pair) for pair in zip(pieces, self._rng.spawn(2), strict=True)]
        ln_likelihood = np.concatenate(workers.map(_ln_likelihood, self._likelihood, calls))
        # Without their prior, the climbers would wander off in the coordinates that matter little.
        return (
            ln_likelihood
            + ln_normal(points[:, self._space.is_orientation]).sum(axis=1)
            + self._offset
        )


class ComponentSearch(CoherentSearch):
    """For templates that precess or have higher modes."""

    def metric(self, points: Array) -> Array:
        """The Fisher matrix over SNR², with each component's amplitude and phase left free."""
        count, dimension = points.shape
        steps, moved = self._neighbours(points, _STEP)
        nodes, weights = self._likelihood.filter.nodes, self._likelihood.filter.node_weights
        signal = self._likelihood.templates.components(moved, nodes)
        shape = count, dimension + 1, signal.phase.shape[1], -1, len(nodes)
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
    likelihood: MarginalLikelihood, angles: Proposal, points: Array, rng: np.random.Generator
) -> Array:
    result, inside = np.full(len(points), -np.inf), likelihood.templates.inside(points)
    columns = likelihood.intrinsic.parameters(points[inside])
    sample = draw_extrinsic(likelihood, angles, 8192, rng)
    draws, _, _ = marginalise(likelihood, columns, len(inside), sample, _COUNTS, rng)
    result[inside] = draws.ln_likelihood
    return result
