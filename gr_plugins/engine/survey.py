"""A rough look at a wide prior: whether it holds a signal, and about where."""

from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from ..arrays import Columns
from ..problem.problem import Problem
from . import tuning
from .likelihood.marginal_likelihood import MarginalLikelihood
from .sampling.adaptation import refit
from .sampling.batches import draw_samples
from .sampling.first_proposals import search_prior
from .workers import Workers


@dataclass(frozen=True)
class Survey:
    ln_bayes_factor: float
    """Signal against noise. It is rough, with so few samples."""
    posterior: Columns


def survey(problem: Problem) -> Survey:
    """The search and the first few pilot rounds of `solve`."""
    rng = np.random.default_rng(0)  # so that an event is always set up alike
    with threadpool_limits(1), Workers(1, None) as workers:
        likelihood = MarginalLikelihood.of(problem)
        likelihood, _, proposals = search_prior(likelihood, workers, None, None, rng)
        rounds = [draw_samples(workers, likelihood, proposals, likelihood.preset.pilot, rng)]
        while rounds[-1].effective_size < tuning.SURVEY_SAMPLES and len(rounds) < tuning.SURVEYS:
            proposals = refit(likelihood, rounds, proposals, rng)
            rounds.append(draw_samples(workers, likelihood, proposals, rounds[0].drawn, rng))
    drawn = rounds[-1]
    return Survey(drawn.ln_mean_weight, drawn.posterior(likelihood, tuning.SURVEY_DRAWS, rng))
