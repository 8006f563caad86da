"""Batches of importance samples, each from its own seed and its own sample of angles."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import Array, Columns
from ...weights import capped, effective_size, ln_sum, normalised, resample
from .. import tuning
from ..coordinates.calibration import NarrowedNormal
from ..likelihood.check import corrected
from ..likelihood.coherent_sum import SampleCounts
from ..likelihood.completion import ExtrinsicDraws, complete
from ..likelihood.extrinsic_sum import (
    ExtrinsicSamples,
    extrinsic_samples,
    marginalise,
)
from ..likelihood.marginal_likelihood import MarginalLikelihood
from ..proposals.emulator import Emulator, acceptance
from ..proposals.orientation import Orientations
from ..proposals.proposal import Part, Proposal
from ..workers import Workers
from .search import FisherApproximation


@dataclass(frozen=True)
class Proposals:
    """How to draw: proposals for templates and for angles, and how many terms to sum."""

    templates: Proposal
    angles: Proposal
    counts: SampleCounts
    calibration: NarrowedNormal
    orientations: Orientations | None
    fisher: FisherApproximation | None = None
    kept_templates: tuple[Part, ...] = ()
    kept_angles: tuple[Part, ...] = ()
    """What the searches found. Each refit keeps these, so that it loses none of their modes."""
    emulator: Emulator | None = None
    candidates: int = 1
    """For each template that the emulator keeps."""


@dataclass(frozen=True)
class Samples:
    """Weighted templates with their draws. `drawn` also counts those outside the prior."""

    drawn: int
    points: Array
    features: Array
    calibration: Array
    ln_prior_ratio: Array
    ln_flat_weights: Array
    """By template and deviation, the weight under a prior that is flat in that coordinate."""
    draws: ExtrinsicDraws
    ln_shared_squares: float
    """ln Σ (the weight that one row of a sample carries)². The samples' noise is shared."""

    @classmethod
    def join(cls, parts: list[Samples]) -> Samples:
        return cls(
            sum(part.drawn for part in parts),
            np.concatenate([part.points for part in parts]),
            np.concatenate(
                [part.features for part in parts if len(part.points)] or [np.empty((0, 0))]
            ),
            np.concatenate([part.calibration for part in parts]),
            np.concatenate([part.ln_prior_ratio for part in parts]),
            np.concatenate([part.ln_flat_weights for part in parts]),
            ExtrinsicDraws.join([part.draws for part in parts]),
            ln_sum(np.array([part.ln_shared_squares for part in parts])),
        )

    @cached_property
    def ln_draw_weights(self) -> Array:
        return self.ln_prior_ratio[:, None] + self.draws.ln_weight

    @cached_property
    def ln_weights(self) -> Array:
        return ln_sum(self.ln_draw_weights, axis=1)

    @property
    def ln_mean_weight(self) -> float:
        return float(ln_sum(self.ln_weights) - np.log(self.drawn))

    @property
    def shared_variance(self) -> float:
        return float(np.exp(self.ln_shared_squares - 2 * ln_sum(self.ln_weights)))

    @property
    def effective_size(self) -> float:
        size = effective_size(self.ln_weights)
        return 1 / (1 / size + self.shared_variance) if size else 0.0

    @property
    def efficiency(self) -> float:
        """Effective samples a draw."""
        return max(self.effective_size, 1) / self.drawn

    def better_counts(self, counts: SampleCounts, likelihood: MarginalLikelihood) -> SampleCounts:
        """The counts that give about the most effective samples for the time."""
        typical = normalised(capped(self.ln_weights, tuning.HEAVY_POINTS))
        concentration = min(float(typical @ self.draws.concentration), 0.8)
        variance = counts.terms * concentration / (1 - concentration)  # relative, of one term
        terms = max(np.sqrt(likelihood.preset.template_cost * variance), 1.5 * variance)
        if terms > tuning.TERMS_FOR_CANDIDATES and counts.candidates < _candidates(likelihood):
            return SampleCounts(counts.terms, _candidates(likelihood))
        return SampleCounts(
            int(np.clip(terms, tuning.FEWEST_TERMS, min(4 * counts.terms, tuning.MOST_TERMS))),
            counts.candidates,
        )

    def completed(
        self, likelihood: MarginalLikelihood, chosen: Array, rng: np.random.Generator
    ) -> Columns:
        """Some draws as whole samples, given their flat indices."""
        at = np.unravel_index(chosen, self.draws.time.shape)
        templates = likelihood.intrinsic.parameters(self.points[at[0]])
        templates |= likelihood.templates.calibration.parameters(self.calibration[at[0]])
        return complete(likelihood, templates, self.draws, at, rng)

    def posterior(
        self, likelihood: MarginalLikelihood, size: int, rng: np.random.Generator
    ) -> Columns:
        return self.completed(likelihood, resample(self.ln_draw_weights.ravel(), size, rng), rng)


def _candidates(likelihood: MarginalLikelihood) -> int:
    """Of the angles, for each term that chooses among several."""
    detectors = len(likelihood.problem.network)
    useful = detectors > 1 and not likelihood.extrinsic.sky_by_template
    return tuning.CANDIDATES[detectors > 2] if useful else 1


def first_counts(likelihood: MarginalLikelihood) -> SampleCounts:
    terms = likelihood.preset.terms
    return SampleCounts(
        terms, _candidates(likelihood) if terms > tuning.TERMS_FOR_CANDIDATES else 1
    )


def draw_extrinsic(
    likelihood: MarginalLikelihood, angles: Proposal, size: int, rng: np.random.Generator
) -> ExtrinsicSamples:
    points, ln_weight = angles.draw(likelihood.extrinsic, size, rng)
    return extrinsic_samples(likelihood, points, ln_weight + np.log(len(points) / size), rng)


def draw_templates(
    likelihood: MarginalLikelihood, proposal: Proposal, size: int, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Those that the prior allows, with their features and ln(prior / proposal)."""
    points, ln_ratio = proposal.draw(likelihood.intrinsic, size, rng)
    allowed = likelihood.templates.allowed(points)
    return points[allowed], likelihood.features(points[allowed]), ln_ratio[allowed]


def _batch(
    likelihood: MarginalLikelihood, proposals: Proposals, rng: np.random.Generator
) -> Samples:
    size = likelihood.preset.batch
    points, features, ln_ratio = draw_templates(
        likelihood, proposals.templates, size * proposals.candidates, rng
    )
    if proposals.emulator and len(points):
        chance = acceptance(ln_ratio + proposals.emulator(features), size)
        kept = rng.random(len(points)) < chance
        ln_ratio -= np.log(chance * proposals.candidates)
        points, features, ln_ratio = points[kept], features[kept], ln_ratio[kept]
    calibration, ln_calibration = proposals.calibration.draw(len(points), rng)
    ln_ratio += ln_calibration
    columns = likelihood.intrinsic.parameters(points) | likelihood.templates.calibration.parameters(
        calibration
    )
    rows = (
        size
        * proposals.counts.terms
        * proposals.counts.candidates
        // tuning.USES_OF_AN_EXTRINSIC_SAMPLE
    )
    sample = draw_extrinsic(
        likelihood, proposals.angles, min(rows, tuning.MOST_EXTRINSIC_SAMPLES), rng
    )
    counts = proposals.counts._replace(draws=1) if likelihood.corrected else proposals.counts
    draws, shares, used = marginalise(likelihood, columns, len(points), sample, counts, rng)
    if likelihood.corrected:
        draws = corrected(likelihood, columns, draws, rng)
    ln_weights = ln_ratio + ln_sum(draws.ln_weight, axis=1)
    carried = np.bincount(used.ravel(), (normalised(ln_weights)[:, None] * shares).ravel())
    ln_squares = np.log(carried @ carried + 1e-300) + 2 * ln_sum(ln_weights)
    ln_flat = (ln_ratio + draws.ln_likelihood)[:, None]
    ln_flat = ln_flat - likelihood.intrinsic.ln_deviation_densities(points, columns)
    return Samples(size, points, features, calibration, ln_ratio, ln_flat, draws, ln_squares)


def draw_samples(
    workers: Workers,
    likelihood: MarginalLikelihood,
    proposals: Proposals,
    size: float,
    rng: np.random.Generator,
) -> Samples:
    """At least `size` draws, in an even number of batches."""
    streams = rng.spawn(2 * int(np.ceil(size / likelihood.preset.batch / 2)))
    calls = [(proposals, stream) for stream in streams]
    return Samples.join(workers.map(_batch, likelihood, calls, Samples))
