"""Comparing the fast likelihood with bilby's exact one, on a run's own posterior samples."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Columns
from ..bilby_internals import with_waveform_arguments
from ..problem.problem import Problem
from ..sources.parameters import with_distances
from . import tuning


@dataclass(frozen=True)
class Check:
    """Statistics of exact minus fast ln L."""

    rms: float
    largest: float
    offset: float
    """ln of the mean likelihood ratio, by which the evidence is corrected."""
    offset_error: float
    refinements: int

    @property
    def passed(self) -> bool:
        return self.rms <= tuning.TOLERANCE


def check_against_exact(problem: Problem, posterior: Columns, refinements: int) -> Check:
    columns = with_distances(
        {key: column[: tuning.CHECKED_SAMPLES] for key, column in posterior.items()}
    )
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    # LAL interpolates higher modes on a grid, to about 0.2%. The fast path does not share that.
    settings = problem.model.baseline.without_shortcuts(problem.settings)
    likelihood = with_waveform_arguments(problem.exact, settings)
    exact = np.array([likelihood.log_likelihood_ratio(row) for row in rows])
    difference = np.clip(exact - columns["log_likelihood"], -100, 100)
    return Check(
        float(np.sqrt(np.mean(difference**2))),
        float(np.abs(difference).max()),
        float(np.log(np.mean(np.exp(difference)))),
        float(difference.std() / np.sqrt(len(difference))),
        refinements,
    )
