"""Searching again, on the marginal likelihood, where the posterior is not at the first peaks.

The priors may keep it from them, or precession may fit far better elsewhere. The proposals then
have to travel, and on the way they settle on whichever modes they meet. The weights cannot show a
mode that is never drawn, so the error would be far too small.
"""

from dataclasses import replace
from enum import Enum, auto

import numpy as np

from ...weights import resample
from .. import tuning
from ..likelihood.marginal_likelihood import MarginalLikelihood
from ..proposals.proposal import Part, Proposal
from ..workers import Workers
from .adaptation import first_angles
from .batches import Proposals, Samples
from .coherent_search import CoherentSearch
from .outside import OutsideFit
from .search import Peaks


class Reason(Enum):
    EXCLUDED = auto()
    """The posterior lies well below the peaks or a signal outside, or in specks of sky."""
    PRECESSION = auto()
    """It lies well above the peaks, which are those of the dominant harmonic alone."""


def reason_to_search(
    likelihood: MarginalLikelihood,
    proposals: Proposals,
    peaks: Peaks,
    outside: OutsideFit | None,
    drawn: Samples,
    rng: np.random.Generator,
) -> Reason | None:
    if not drawn.effective_size:
        return Reason.EXCLUDED
    best = drawn.posterior(likelihood, tuning.CHECKED_SAMPLES * 2, rng)["log_likelihood"].max()
    if likelihood.templates.multi_component:
        return _with_several_components(likelihood, peaks, outside, best, drawn)
    found = peaks.ln_likelihood.max()
    if outside and outside.beats(best):
        return Reason.EXCLUDED
    if _is_noise(max(best, found)):
        return None
    _, ln_volumes = proposals.angles.draw(likelihood.extrinsic, tuning.CANDIDATE_PROBES, rng)
    smallest = tuning.SMALLEST_VOLUMES[len(likelihood.problem.network) > 2]
    in_specks = not proposals.orientations and np.median(ln_volumes) < np.log(smallest)
    differs = abs(best - found) > _allowance(likelihood, best)
    return Reason.EXCLUDED if in_specks or differs else None


def _with_several_components(
    likelihood: MarginalLikelihood,
    peaks: Peaks,
    outside: OutsideFit | None,
    best: float,
    drawn: Samples,
) -> Reason | None:
    """The first search saw only one of them, so the posterior may well lie above its peaks."""
    found = peaks.ln_likelihood.max()
    if outside and outside.beats(max(best, found)):
        return Reason.EXCLUDED
    if drawn.effective_size < tuning.STILL_TRAVELLING:
        return Reason.PRECESSION if best > found - tuning.PEAK_DEPTH else Reason.EXCLUDED
    if _is_noise(max(best, found)):
        return None
    if best - found > (allowance := _allowance(likelihood, best)):
        return Reason.PRECESSION
    return Reason.EXCLUDED if found - best > 2 * allowance else None


def _is_noise(ln_likelihood: float) -> bool:
    """The noise's own peaks hold little of the evidence."""
    return ln_likelihood < tuning.NOISE_SNR**2 / 2


def _allowance(likelihood: MarginalLikelihood, best: float) -> float:
    """Each detector fits some more of the noise alone than in a network."""
    return float(np.dot(tuning.ALLOWANCE, [1, len(likelihood.problem.network), abs(best)]))


def search_again(
    likelihood: MarginalLikelihood,
    proposals: Proposals,
    peaks: Peaks,
    reason: Reason,
    workers: Workers,
    drawn: Samples,
    rng: np.random.Generator,
) -> Proposals:
    """The proposals, with what a search of the whole prior finds on the marginal likelihood."""
    groups = [drawn.points[resample(drawn.ln_weights, tuning.SECOND_SEARCH_TEMPLATES, rng)]]
    templates: list[Part] = []
    if likelihood.intrinsic.dimension:
        wide = Proposal().blended(proposals.angles.parts, tuning.AGAIN_OLD_ANGLES)
        search = CoherentSearch(likelihood, wide, rng)
        share = tuning.AGAIN_OLD_TEMPLATES[reason is Reason.PRECESSION]
        peaks = search.resume(
            workers, peaks, Proposal().blended(proposals.templates.parts[:1], share)
        )
        templates.append(search.fisher(peaks).gaussians)
        groups.append(
            peaks.points[
                resample(
                    tuning.AGAIN_POWER * peaks.ln_likelihood, tuning.SECOND_SEARCH_TEMPLATES, rng
                )
            ]
        )
    angles = [
        part
        for each in groups
        for part in first_angles(likelihood, proposals.orientations, each, rng)[-1].parts[:1]
    ]
    return replace(
        proposals,
        templates=proposals.templates.blended(templates, tuning.AGAIN_NEW_TEMPLATES),
        angles=proposals.angles.blended(angles, tuning.AGAIN_NEW_ANGLES),
        kept_templates=(*proposals.kept_templates, *templates),
        kept_angles=(*proposals.kept_angles, *angles),
    )
