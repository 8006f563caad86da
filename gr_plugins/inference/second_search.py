"""Searching again, where the priors keep the posterior from the first search's peaks.

The proposals then have to travel, and on the way they settle on whichever modes they meet. The
weights cannot show a mode that is never drawn, so the error would be far too small.
"""

from dataclasses import replace

import numpy as np

from .adaptation import first_angles
from .batches import Plan, Samples
from .completion import complete
from .integrand import Integrand
from .outside import Glimpse
from .proposal import Part, Proposal
from .search import Peaks
from .weights import resample
from .whole_search import LikelihoodSearch, WholeSearch
from .workers import Workers

_TEMPLATES = 16
_SMALLEST_VOLUME = 1e-4  # of the angles' prior, that draws from that prior can be relied on to find


def is_needed(
    integrand: Integrand,
    plan: Plan,
    peaks: Peaks,
    outside: Glimpse | None,
    drawn: Samples,
    rng: np.random.Generator,
) -> bool:
    """Whether the posterior lies well below the peaks or a signal outside, or in specks of sky."""
    if not drawn.effective_size:
        return True
    some = drawn.assemble(integrand, resample(drawn.ln_pick_weights.ravel(), 128, rng))
    best = complete(integrand, some, rng)["log_likelihood"].max()
    if outside and outside.beats(best):
        return True
    # Each detector fits some more of the noise alone than in a network.
    allowance = 4 + 2 * len(integrand.exact.interferometers) + 0.01 * abs(best)
    if integrand.oriented:  # the search has climbed on the marginal likelihood once already
        return peaks.loudness.max() - best > 2 * allowance
    _, ln_volumes = plan.angles.draw(integrand.extrinsic, 1024, rng)
    in_specks = integrand.arrival is None and np.median(ln_volumes) < np.log(_SMALLEST_VOLUME)
    return in_specks or abs(best - peaks.loudness.max()) > allowance


def search_again(
    integrand: Integrand,
    workers: Workers,
    plan: Plan,
    peaks: Peaks,
    drawn: Samples,
    rng: np.random.Generator,
) -> Plan:
    """The plan, with what a search of the whole prior finds on the marginal likelihood."""
    groups = [drawn.points[resample(drawn.ln_weights, _TEMPLATES, rng)]]
    templates: list[Part] = []
    if integrand.intrinsic.dimension:
        wide = Proposal().blended(plan.angles.parts, 0.3)
        search = (WholeSearch if integrand.oriented else LikelihoodSearch)(integrand, wide, rng)
        peaks = search.resume(workers, peaks, Proposal().blended(plan.templates.parts[:1], 0.1))
        templates.append(search.sketch(peaks).gaussians)
        groups.append(peaks.points[resample(0.3 * peaks.loudness, _TEMPLATES, rng)])
    angles = [part for each in groups for part in first_angles(integrand, each, rng).parts[:1]]
    return replace(
        plan,
        templates=plan.templates.blended(templates, 0.5),
        angles=plan.angles.blended(angles, 0.6),
        kept_templates=(*plan.kept_templates, *templates),
        kept_angles=(*plan.kept_angles, *angles),
    )
