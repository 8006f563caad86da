"""Comparing the fast likelihood with bilby's exact one, on a run's own posterior samples."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Columns
from ..sources.parameters import with_distances
from .integrand import Integrand

TOLERANCE = 0.05
_SAMPLES = 64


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
        return self.rms <= TOLERANCE


def _without_shortcuts(integrand: Integrand) -> Any:
    """LAL interpolates higher modes on a grid, to about 0.2%. The fast path does not share that."""
    generator = integrand.exact.waveform_generator
    settings = integrand.model.baseline.without_shortcuts(generator.waveform_arguments)
    likelihood, generator = copy.copy(integrand.exact), copy.copy(generator)
    generator.waveform_arguments = generator.waveform_arguments | settings
    generator._cache = dict.fromkeys(generator._cache)
    likelihood.waveform_generator = generator
    return likelihood


def check_against_exact(integrand: Integrand, posterior: Columns, refinements: int) -> Check:
    columns = with_distances({key: column[:_SAMPLES] for key, column in posterior.items()})
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    likelihood = _without_shortcuts(integrand)
    exact = np.array([likelihood.log_likelihood_ratio(row) for row in rows])
    difference = np.clip(exact - columns["log_likelihood"], -100, 100)
    return Check(
        float(np.sqrt(np.mean(difference**2))),
        float(np.abs(difference).max()),
        float(np.log(np.mean(np.exp(difference)))),
        float(difference.std() / np.sqrt(len(difference))),
        refinements,
    )
