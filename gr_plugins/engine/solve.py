"""The fast path from top to bottom: search, adapt, sample, check.

    Z = ∫ L p = the mean of w = L p / q, over draws from a proposal q

docs/method.md has each step's equations and sources.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from ..arrays import Columns
from ..errors import Unsupported
from ..problem.problem import Problem
from ..results.deviation import DeviationSamples, joint_samples
from ..weights import effective_size, unseen_share
from . import tuning
from .checkpoint import Checkpoint
from .likelihood.check import Check, check_against_exact, share_not_made
from .likelihood.completion import as_table
from .likelihood.marginal_likelihood import MarginalLikelihood
from .sampling.batches import Proposals, Samples
from .sampling.first_proposals import search_prior
from .sampling.outside import OutsideFit, look_outside
from .sampling.rounds import Progress, Rounds
from .sampling.search import Peaks
from .workers import Workers


@dataclass(frozen=True)
class Solution:
    ln_bayes_factor: float
    """Signal against noise."""
    error: float
    posterior: Columns
    """In the templates' own parameters as well as the user's."""
    effective_samples: float
    deviations: list[DeviationSamples]
    check: Check
    peaks: Peaks
    outside: OutsideFit | None
    templates: int
    likelihood: MarginalLikelihood
    """As it was tuned to the signal."""
    proposals: Proposals

    @property
    def table(self) -> pd.DataFrame:
        """The posterior as results store it."""
        return as_table(self.likelihood, self.posterior)


def solve(
    problem: Problem,
    *,
    samples: int = 4000,
    seed: int | np.random.SeedSequence | None = None,
    cpus: int = 1,
    checkpoint: Checkpoint | None = None,
    gr_posterior: pd.DataFrame | None = None,
    progress: Progress = lambda stage, fraction: None,
) -> Solution:
    """The evidence and `samples` effective samples of the posterior.

    A `gr_posterior` for the same data gives the sampling a warm start.
    """
    rng = np.random.default_rng(seed)
    with threadpool_limits(1), Workers(cpus, checkpoint) as workers:
        progress("searching", 0.0)
        likelihood = MarginalLikelihood.of(problem)
        outside = look_outside(likelihood)
        likelihood, peaks, proposals = search_prior(likelihood, workers, outside, gr_posterior, rng)
        rounds = Rounds(workers, likelihood, peaks, proposals, rng, progress, outside)
        failed: list[Check] = []
        # Costly templates are checked early too, before much can be wasted.
        for wanted in dict.fromkeys([min(samples, likelihood.preset.checked_at), samples]):
            while True:
                drawn, likelihood = rounds.sample(wanted), rounds.likelihood
                not_made = share_not_made(likelihood, drawn.points, drawn.draws.ln_likelihood)
                posterior = drawn.posterior(likelihood, int(min(drawn.effective_size, wanted)), rng)
                check = check_against_exact(problem, posterior, len(failed))
                if check.passed:
                    break
                failed.append(check)
                rounds.change(_more_exact(likelihood, failed))

    ln_allowed, allowed_error = problem.constraints.ln_fraction(problem.constraints.keys)
    correction = check.offset - ln_allowed
    unseen = math.hypot(
        *(drawn.shared_variance**0.5, allowed_error, check.offset_error),
        *(unseen_share(drawn.ln_weights), rounds.drift(drawn), not_made),
    )
    variance = max(1 / effective_size(drawn.ln_weights) - 1 / drawn.drawn, 0)
    progress("done", 1.0)
    return Solution(
        ln_bayes_factor=drawn.ln_mean_weight + correction,
        error=math.hypot(variance**0.5, unseen),
        posterior=posterior,
        effective_samples=drawn.effective_size,
        deviations=_deviations(likelihood, drawn, correction, unseen),
        check=check,
        peaks=peaks,
        outside=outside,
        templates=drawn.drawn,
        likelihood=likelihood,
        proposals=rounds.proposals,
    )


def _more_exact(likelihood: MarginalLikelihood, checks: list[Check]) -> MarginalLikelihood:
    """Finer, while that helps. Then weighted by the exact likelihood, if that is near enough."""
    *earlier, last = (check.rms for check in checks)
    helps = not earlier or last < tuning.REFINEMENT_GAIN * earlier[-1]
    if helps and len(earlier) < tuning.MOST_REFINEMENTS and not likelihood.corrected:
        return likelihood.refined()
    if likelihood.corrected or last > tuning.MOST_CORRECTION:
        raise Unsupported(f"the fast likelihood stays {last:.2g} from the exact one")
    return replace(likelihood if helps else likelihood.refined(-1), corrected=True)


def _deviations(
    likelihood: MarginalLikelihood, drawn: Samples, correction: float, error: float
) -> list[DeviationSamples]:
    ln_weights = drawn.ln_prior_ratio[:, None] + drawn.draws.ln_bare_weight
    ln_weights += correction - np.log(drawn.drawn)
    priors = [(each.parameter, each.true_prior) for each in likelihood.intrinsic.deviations]
    return joint_samples(priors, drawn.draws.deviation, ln_weights, error)
