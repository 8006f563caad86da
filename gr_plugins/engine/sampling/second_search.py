"""Searching again, where the priors keep the posterior from the first search's peaks.

The proposals then have to travel, and on the way they settle on whichever modes they meet. The
weights cannot show a mode that is never drawn, so the error would be far too small.
"""

from dataclasses import replace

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


def is_needed(
    likelihood: MarginalLikelihood,
    proposals: Proposals,
    peaks: Peaks,
    outside: OutsideFit | None,
    drawn: Samples,
    rng: np.random.Generator,
) -> bool:
    """Whether the posterior lies well below the peaks or a signal outside, or in specks of sky."""
    if not drawn.effective_size:
        return True
    best = drawn.posterior(likelihood, 128, rng)["log_likelihood"].max()
    if outside and outside.beats(best):
        return True
    # Each detector fits some more of the noise alone than in a network.
    allowance = 4 + 2 * len(likelihood.problem.network) + 0.01 * abs(best)
    if likelihood.templates.multi_component:
        # The search has climbed on the marginal likelihood once already.
        return peaks.ln_likelihood.max() - best > 2 * allowance
    _, ln_volumes = proposals.angles.draw(likelihood.extrinsic, 1024, rng)
    smallest = tuning.SMALLEST_VOLUMES[len(likelihood.problem.network) > 2]
    in_specks = not proposals.orientations and np.median(ln_volumes) < np.log(smallest)
    return in_specks or abs(best - peaks.ln_likelihood.max()) > allowance


def search_again(
    likelihood: MarginalLikelihood,
    proposals: Proposals,
    peaks: Peaks,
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
        peaks = search.resume(
            workers,
            peaks,
            Proposal().blended(proposals.templates.parts[:1], tuning.AGAIN_OLD_TEMPLATES),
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
