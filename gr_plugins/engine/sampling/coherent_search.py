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

_COUNTS = SampleCounts(terms=tuning.COHERENT_TERMS, draws=1)


class CoherentSearch(Search):
    tries = tuning.COHERENT_TRIES
    patience = tuning.COHERENT_PATIENCE
    steps_a_metric = tuning.STEPS_A_METRIC
    whole = True

    def __init__(
        self, likelihood: MarginalLikelihood, angles: Proposal, rng: np.random.Generator
    ) -> None:
        super().__init__(likelihood, rng)
        self._angles, self._offset = angles, 0.0
        if likelihood.templates.multi_component:
            self.step = tuning.PRECESSING_METRIC_STEP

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


def _ln_likelihood(
    likelihood: MarginalLikelihood, angles: Proposal, points: Array, rng: np.random.Generator
) -> Array:
    result, inside = np.full(len(points), -np.inf), likelihood.templates.inside(points)
    columns = likelihood.intrinsic.parameters(points[inside])
    sample = draw_extrinsic(likelihood, angles, tuning.COHERENT_ANGLES, rng)
    draws, _, _ = marginalise(likelihood, columns, len(inside), sample, _COUNTS, rng)
    result[inside] = draws.ln_likelihood
    return result
