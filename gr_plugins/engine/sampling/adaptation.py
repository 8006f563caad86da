"""Fitting the proposals to the posterior, and to the tails of the deviation's likelihood."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ...arrays import Array
from ...weights import capped, effective_size, ln_sum, normalised, tempered, thinned
from .. import tuning
from ..coordinates.calibration import NarrowedNormal
from ..histogram import Histogram
from ..likelihood.coherent_sum import SampleCounts
from ..likelihood.extrinsic_sum import terms
from ..likelihood.marginal_likelihood import MarginalLikelihood
from ..proposals.emulator import Emulator, candidates_a_draw
from ..proposals.mirror import Mirrored
from ..proposals.mixture import ConditionalMixture, GaussianMixture
from ..proposals.orientation import OrientationGivenSky, Orientations
from ..proposals.proposal import Density, Part, Proposal
from .batches import Proposals, Samples, draw_extrinsic, draw_templates


def _fit_mixture(
    points: Array, ln_weights: Array, rng: np.random.Generator, resolution: float = 0
) -> tuple[GaussianMixture, Array, Array]:
    """The mixture, and the fewer points and weights that it was fitted to."""
    dimension = points.shape[1]
    ln_weights, _ = tempered(
        ln_weights, min(tuning.FIT_SAMPLES * (dimension + 1), np.isfinite(ln_weights).sum() / 4)
    )
    affordable = effective_size(ln_weights) / (tuning.SAMPLES_A_GAUSSIAN * (dimension + 1))
    components = int(np.clip(affordable, 1, tuning.MOST_GAUSSIANS))
    size = tuning.FIT_POINTS[dimension >= tuning.MANY_DIMENSIONS]
    kept, weights = thinned(ln_weights, size, rng)
    # On a plateau the deviation spans decades below its resolution. Unblurred, a few points there
    # would get a Gaussian of their own, which alone would then propose the other parameters.
    blurred = points[kept]
    blurred[:, 0] += resolution * rng.standard_normal(len(kept))
    return GaussianMixture.fit(blurred, weights, components, rng), points[kept], weights


def _conditional(mixture: GaussianMixture, points: Array, weights: Array) -> ConditionalMixture:
    return ConditionalMixture(Histogram.fit(points[:, 0], weights, tuning.DEVIATION_CELLS), mixture)


def _fit_angles(
    likelihood: MarginalLikelihood,
    orientations: Orientations | None,
    points: Array,
    ln_weights: Array,
    rng: np.random.Generator,
    kept: Sequence[Part] = (),
) -> Proposal:
    if not likelihood.extrinsic.dimension:
        return Proposal()
    mixture, points, weights = _fit_mixture(points, ln_weights, rng)
    parts: list[Part] = [mixture]
    floors = [*tuning.ANGLE_FLOORS]
    if orientations:
        sky = GaussianMixture.fit(points[:, :2], weights, tuning.SKY_GAUSSIANS, rng)
        parts += [partial(OrientationGivenSky, orientations.arrival, sky), *orientations.proposals]
        floors = [*tuning.LOUD_ANGLE_FLOORS]
    floors += _kept_floors(kept)
    return Proposal.fit(likelihood.extrinsic, [*parts, *kept], floors, points, weights)


def _kept_floors(kept: Sequence[Part]) -> list[float]:
    return [tuning.KEPT_SHARE / len(kept) for _ in kept]


def first_angles(
    likelihood: MarginalLikelihood,
    orientations: Orientations | None,
    templates: Array,
    rng: np.random.Generator,
) -> list[Proposal]:
    """The prior on the angles, narrowed in tempered steps to their posterior at these templates."""
    columns = likelihood.intrinsic.parameters(templates)
    proposal = Proposal()
    if orientations:
        proposal = Proposal(orientations.proposals, np.array(tuning.FIRST_LOUD_ANGLE_SHARES))
    steps = [proposal]
    for _ in range(tuning.ANGLE_STEPS if likelihood.extrinsic.dimension else 0):
        sample = draw_extrinsic(likelihood, proposal, tuning.ANGLE_DRAWS, rng)
        size = len(sample.points)
        ln_weights = np.full(size, -np.inf)
        counts = SampleCounts(size)
        for *_, found in terms(likelihood, columns, len(templates), sample, counts, rng):
            by_row = np.empty_like(found.ln_value)
            np.put_along_axis(by_row, found.row, found.ln_value, axis=1)
            ln_weights = np.logaddexp(ln_weights, ln_sum(by_row, axis=0))
        if not np.isfinite(ln_weights).any():
            break
        ln_weights, power = tempered(
            ln_weights, min(tuning.ANGLE_SAMPLES, np.isfinite(ln_weights).sum() / 3)
        )
        proposal = _fit_angles(likelihood, orientations, sample.points, ln_weights, rng)
        steps.append(proposal)
        if power > tuning.ANGLE_POWER:
            break
    return steps


def ln_design_weights(samples: Samples) -> Array:
    """Weights toward the posterior, blended with a flatter spread of each deviation.

    That spread is what lets a finished run answer for other priors. It also pulls the proposal
    along any ridge, however little of the posterior lies there so far.
    """
    posterior = normalised(samples.ln_weights)
    ln_likelihood = samples.draws.ln_likelihood
    near = np.flatnonzero(
        ln_likelihood
        > np.max(ln_likelihood, initial=-1e300) - tuning.TAIL_DEPTH - tuning.TAIL_MARGIN
    )
    if (count := samples.ln_flat_weights.shape[1]) and len(near) >= 4 * tuning.TAIL_GROUP:
        posterior *= 1 - tuning.TAIL_SHARE
        for index in range(count):
            near = near[np.argsort(samples.points[near, index])]
            flat = _flattened(samples.points[near, index], samples.ln_flat_weights[near, index])
            posterior[near] += tuning.TAIL_SHARE / count * flat
    with np.errstate(divide="ignore"):
        return np.log(posterior)


def _flattened(coefficient: Array, ln_weights: Array) -> Array:
    """Reweights sorted samples of a likelihood so that it falls as a power, not exponentially."""
    groups = np.array_split(
        np.arange(len(coefficient)), min(tuning.TAIL_GROUPS, len(coefficient) // tuning.TAIL_GROUP)
    )
    edges = coefficient[[group[0] for group in groups] + [-1]]
    widths = np.diff(edges) + 1e-300
    ln_masses = np.array([ln_sum(ln_weights[group]) for group in groups])
    depth = np.max(ln_masses - np.log(widths)) - (ln_masses - np.log(widths))
    height = (depth < tuning.TAIL_DEPTH) / (1 + depth / tuning.TAIL_FALL) ** 2
    masses = widths * height / (widths @ height)
    if edges[0] * edges[-1] > 0:
        decades = np.abs(np.diff(np.log(np.abs(edges)))) * height
        masses += tuning.TAIL_BY_DECADE * (decades / decades.sum() - masses)
    pairs = zip(masses, groups, strict=True)
    return np.concatenate([mass * normalised(ln_weights[group]) for mass, group in pairs])


def refit(
    likelihood: MarginalLikelihood,
    rounds: list[Samples],
    proposals: Proposals,
    rng: np.random.Generator,
) -> Proposals:
    """Better proposals, from the samples of some rounds."""
    space, fisher = likelihood.intrinsic, proposals.fisher
    joined = Samples.join(rounds)
    usable = np.isfinite(joined.draws.ln_likelihood).sum()
    few = int(np.sqrt(usable) / 3) + 1
    if likelihood.templates.multi_component and usable:
        # In so many dimensions a few weights always stand out. They mark what has been missed.
        ln_weights = capped(ln_design_weights(joined), few)
    else:
        designs = [ln_design_weights(samples) for samples in rounds]
        ln_weights = np.concatenate([w + np.log(effective_size(w) + 1e-300) for w in designs])
    if np.isfinite(ln_weights).sum() < tuning.FEWEST_TO_FIT:
        return proposals

    templates = proposals.templates
    if fisher is not None:
        resolution = fisher.resolution if space.deviations else 0
        mixture, points, weights = _fit_mixture(joined.points, ln_weights, rng, resolution)
        parts: list[Density] = [fisher.gaussians, mixture]
        floors = [*tuning.FLOORS]
        best: Density = mixture
        if space.deviations:
            # The tails can span the whole prior, and would blur a fit that had to cover them too.
            posterior = _fit_mixture(joined.points, capped(joined.ln_weights, few), rng, resolution)
            best = _conditional(*posterior)
            # A fitted histogram ends at its last sample. The prior's finds what lies beyond.
            beyond = ConditionalMixture(space.deviation_histogram, mixture)
            parts += [best, _conditional(mixture, points, weights), beyond]
            floors = [*tuning.DEVIATION_FLOORS]
        if likelihood.templates.multi_component:
            # A lone heavy weight may be all that has been seen of a mode, and a fit passes it over.
            heaviest = np.argsort(-joined.ln_weights)[: min(usable, tuning.HEAVY_POINTS)]
            shares = normalised(joined.ln_weights[heaviest] / 2) + 1e-12
            parts.append(mixture.around(joined.points[heaviest], shares / shares.sum()))
            floors.append(tuning.HEAVY_FLOOR)
        if mirrored := Mirrored.of(best, space):
            parts.append(mirrored)
            floors.append(tuning.MIRROR_FLOOR)
        if fisher.from_gr:
            parts.append(fisher.from_gr)
            floors.append(tuning.WARM_FLOOR)
        floors += _kept_floors(proposals.kept_templates)
        templates = Proposal.fit(
            space, [*parts, *proposals.kept_templates], floors, points, weights
        )

    if joined.features.size:
        design = ln_design_weights(joined)
        emulator = Emulator.fit(joined.features, design - joined.ln_prior_ratio, design, rng)
        _, features, ln_ratio = draw_templates(likelihood, templates, tuning.CANDIDATE_PROBES, rng)
        guesses = ln_ratio + emulator(features) if len(features) else ln_ratio
        candidates = candidates_a_draw(guesses, tuning.CANDIDATE_PROBES)
        proposals = replace(proposals, emulator=emulator, candidates=candidates)

    picked = joined.draws.angles
    angles = picked.reshape(picked.shape[0] * picked.shape[1], -1)
    by_draw = np.repeat(ln_weights, picked.shape[1])
    return replace(
        proposals,
        templates=templates,
        angles=_fit_angles(
            likelihood, proposals.orientations, angles, by_draw, rng, proposals.kept_angles
        ),
        counts=rounds[-1].better_counts(proposals.counts, likelihood),
        calibration=NarrowedNormal.fit(joined.calibration, ln_weights),
    )
