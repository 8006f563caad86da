"""From the prior to the peaks of the likelihood, and to proposals around them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ...weights import resample
from .. import tuning
from ..coordinates.calibration import NarrowedNormal
from ..likelihood.marginal_likelihood import MarginalLikelihood
from ..proposals.orientation import Orientations
from ..proposals.proposal import Proposal
from ..workers import Workers
from .adaptation import first_angles
from .batches import Proposals, first_counts
from .outside import OutsideFit
from .search import Peaks, Search
from .warm_start import from_gr


def search_prior(
    likelihood: MarginalLikelihood,
    workers: Workers,
    outside: OutsideFit | None,
    gr_posterior: pd.DataFrame | None,
    rng: np.random.Generator,
) -> tuple[MarginalLikelihood, Peaks, Proposals]:
    """The likelihood is tuned to the peaks."""
    if not likelihood.intrinsic.dimension:
        only = np.empty((1, 0))
        peaks = Peaks(only, likelihood.incoherent_ln_likelihood(only), 1.0)
        return _around(likelihood, peaks, rng)

    search = Search(likelihood, rng)
    peaks = search.run(workers)
    # Priors that exclude the signal have their best in a corner, which one search may miss.
    for _ in range(min(tuning.MOST_RESTARTS, tuning.RESTART_TRIES // peaks.tried)):
        if outside and outside.beats(peaks.ln_likelihood.max()):
            peaks = max(peaks, search.run(workers), key=lambda each: each.snr)
    if peaks.snr > tuning.COARSE_SNR:
        likelihood = likelihood.tuned(peaks.loudest, peaks.snr, searching=True)
        peaks = (search := Search(likelihood, rng)).polish(workers, peaks)
    fisher = search.fisher(peaks := search.with_any_orientation(peaks))
    likelihood, peaks, proposals = _around(likelihood, peaks, rng)
    templates = Proposal([fisher.gaussians], np.array(tuning.FIRST_SHARES))
    guess = gr_posterior is not None and from_gr(likelihood, search, peaks, gr_posterior, rng)
    if guess:
        fisher = replace(fisher, from_gr=guess)
        templates = templates.blended([guess], tuning.WARM_SHARE)
    return likelihood, peaks, replace(proposals, templates=templates, fisher=fisher)


def _around(
    likelihood: MarginalLikelihood, peaks: Peaks, rng: np.random.Generator
) -> tuple[MarginalLikelihood, Peaks, Proposals]:
    """Tunes the likelihood to the loudest peaks, and fits the angles to them."""
    likelihood = likelihood.tuned(peaks.loudest, peaks.snr)
    orientations = Orientations.at(likelihood, peaks.loudest[:1])
    count = likelihood.preset.templates_for_angles
    chosen = np.unique(resample(0.5 * peaks.ln_likelihood, count, rng))
    steps = first_angles(likelihood, orientations, peaks.points[chosen], rng)
    # A rare template, as of the other inclination, can need angles that the rest do not.
    broad = [step.parts[0] for step in steps[1:] if likelihood.templates.multi_component]
    broad = broad[:1] + broad[1:][-1:]
    proposals = Proposals(
        templates=Proposal(),
        angles=steps[-1].blended(broad[:1], tuning.KEPT_SHARE),
        counts=first_counts(likelihood),
        calibration=NarrowedNormal.unit(len(likelihood.templates.calibration.priors)),
        orientations=orientations,
        kept_angles=tuple(broad),
    )
    return likelihood, peaks, proposals
