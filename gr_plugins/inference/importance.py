"""The fast path from top to bottom: search, adapt, sample, check."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from ..arrays import Columns
from .adaptation import first_angles
from .batches import Plan
from .calibration import NarrowedNormal
from .check import Check, check_against_exact
from .coherent_sum import Effort
from .completion import as_table, complete
from .deviation import DeviationSamples
from .head_start import from_gr
from .integrand import Integrand
from .journal import Journal
from .outside import Glimpse, look_outside
from .proposal import Density, Proposal
from .rounds import Progress, Rounds, Unsupported
from .search import Peaks, Search, Sketch
from .weights import effective_size, resample
from .whole_search import WholeSearch
from .workers import Workers

_MOST_REFINEMENTS = 3
_MOST_RESTARTS, _RESTART_TRIES = 5, 50_000


@dataclass(frozen=True)
class Solution:
    ln_bayes_factor: float
    """Signal against noise."""
    error: float
    posterior: Columns
    """In the templates' own parameters as well as the user's."""
    table: pd.DataFrame
    """The posterior as results store it."""
    effective_samples: float
    deviation: DeviationSamples | None
    check: Check
    search_coverage: float
    loudest: float
    """The search's best ln L, which no prior on the extrinsic parameters held back."""
    outside: Glimpse | None
    templates: int
    plan: Plan


def solve(
    integrand: Integrand,
    *,
    samples: int = 4000,
    seed: int | np.random.SeedSequence | None = None,
    cpus: int = 1,
    journal: Journal | None = None,
    gr_posterior: Any = None,
    progress: Progress = lambda stage, fraction: None,
) -> Solution:
    """The evidence and `samples` effective samples of the posterior.

    A `gr_posterior` for the same data, as a table, gives the sampling a head start.
    """
    rng = np.random.default_rng(seed)
    with threadpool_limits(1), Workers(integrand, cpus, journal) as workers:
        progress("searching", 0.0)
        outside = look_outside(integrand)
        peaks, sketch, templates, angles = _search(
            integrand, workers, outside, gr_posterior, rng, progress
        )

        calibration = NarrowedNormal.unit(len(integrand.calibration.priors))
        effort = Effort(terms=512 if integrand.oriented else 64)
        plan = Plan(templates, angles, effort, calibration)
        rounds = Rounds(integrand, workers, plan, peaks, sketch, rng, progress, outside)
        for refinements in range(_MOST_REFINEMENTS + 1):
            drawn = rounds.sample(samples)
            progress("checking", 0.95)
            size = int(min(drawn.effective_size, samples))
            chosen = resample(drawn.ln_pick_weights.ravel(), size, rng)
            posterior = complete(integrand, drawn.assemble(integrand, chosen), rng)
            check = check_against_exact(integrand, posterior, refinements)
            if check.passed:
                break
            integrand.tune(peaks.loudest, max(peaks.snr, 8), refinements + 1)
            workers.refresh()
        else:
            raise Unsupported(f"the fast likelihood stays {check.rms:.2g} from the exact one")

    ln_allowed, allowed_error = integrand.constraints.ln_fraction(integrand.constraints.keys)
    correction = check.offset - ln_allowed
    shared_error = math.hypot(
        drawn.pool_variance**0.5, allowed_error, check.offset_error, rounds.drift
    )
    variance = max(1 / effective_size(drawn.ln_weights) - 1 / drawn.drawn, 0)
    deviation = None
    if integrand.intrinsic.deviation:
        ln_weights = drawn.ln_prior_ratio[:, None] + drawn.picks.ln_bare_weight
        deviation = DeviationSamples.of(
            integrand.intrinsic.deviation.parameter,
            integrand.intrinsic.deviation.true_prior,
            drawn.picks.deviation,
            ln_weights + correction - np.log(drawn.drawn),
            shared_error,
        )
    progress("done", 1.0)
    return Solution(
        ln_bayes_factor=drawn.ln_mean_weight + correction,
        error=float(np.sqrt(variance + shared_error**2)),
        posterior=posterior,
        table=as_table(integrand, posterior),
        effective_samples=drawn.effective_size,
        deviation=deviation,
        check=check,
        search_coverage=peaks.coverage,
        loudest=float(peaks.loudness.max()),
        outside=outside,
        templates=drawn.drawn,
        plan=rounds.plan,
    )


def _search(
    integrand: Integrand,
    workers: Workers,
    outside: Glimpse | None,
    gr_posterior: Any,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Peaks, Sketch | None, Proposal, Proposal]:
    """The peaks, their shape, and first proposals for the templates and the angles."""
    if not integrand.intrinsic.dimension:
        only = np.empty((1, 0))
        peaks = Peaks(only, integrand.loudness(only), 1.0)
        return peaks, None, Proposal(), _tuned_angles(integrand, workers, peaks, rng)
    search = Search(integrand, rng)
    peaks = search.run(workers)
    # Priors that exclude the signal have their best in a corner, which one search may miss.
    for _ in range(min(_MOST_RESTARTS, _RESTART_TRIES // peaks.tried)):
        if outside and outside.beats(peaks.loudness.max()):
            peaks = max(peaks, search.run(workers), key=lambda each: each.snr)
    sketch = search.sketch(peaks)
    angles = _tuned_angles(integrand, workers, peaks, rng)
    parts: list[Density] = [sketch.gaussians]
    shares = np.array([0.1, 0.9])
    if integrand.oriented:
        progress("searching", 0.1)
        search = WholeSearch(integrand, angles, rng)
        peaks = search.resume(workers, peaks, Proposal(parts, np.array([0.25, 0.75])))
        angles, sketch = _tuned_angles(integrand, workers, peaks, rng), search.sketch(peaks)
        parts, shares = [*parts, sketch.gaussians], np.array([0.1, 0.2, 0.7])
    if gr_posterior is not None and (guess := from_gr(integrand, search, peaks, gr_posterior, rng)):
        sketch = replace(sketch, from_gr=guess)
        parts, shares = [*parts, guess], np.append(0.4 * shares, 0.6)
    return peaks, sketch, Proposal(parts, shares), angles


def _tuned_angles(
    integrand: Integrand, workers: Workers, peaks: Peaks, rng: np.random.Generator
) -> Proposal:
    """Sets the integrand up for the loudest peaks, and fits the angles to them."""
    integrand.tune(peaks.loudest, max(peaks.snr, 8))
    integrand.choose_guide(peaks.loudest)
    workers.refresh()
    chosen = np.unique(resample(0.5 * peaks.loudness, 32 if integrand.oriented else 8, rng))
    return first_angles(integrand, peaks.points[chosen], rng)
