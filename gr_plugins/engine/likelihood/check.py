"""Comparing the fast likelihood with bilby's exact one, on a run's own posterior samples."""

from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Array, Columns
from ...bilby_internals import with_waveform_arguments
from ...errors import Unsupported
from ...problem.problem import Problem
from ...sources.parameters import with_distances
from .. import tuning
from .completion import ExtrinsicDraws, complete
from .marginal_likelihood import MarginalLikelihood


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


def _exact_less_fast(problem: Problem, samples: Columns) -> Array:
    columns = with_distances(samples)
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    # LAL interpolates higher modes on a grid, to about 0.2%. The fast path does not share that.
    settings = problem.model.baseline.without_shortcuts(problem.settings)
    likelihood = with_waveform_arguments(problem.exact, settings)
    exact = np.array([likelihood.log_likelihood_ratio(row) for row in rows])
    return exact - columns["log_likelihood"]


def corrected(
    likelihood: MarginalLikelihood,
    templates: Columns,
    draws: ExtrinsicDraws,
    rng: np.random.Generator,
) -> ExtrinsicDraws:
    """The draws, weighted by the exact likelihood. The fast one has then only proposed them."""
    at, ln_ratio = np.nonzero(np.isfinite(draws.ln_bare_weight)), np.zeros(draws.time.shape)
    if len(at[0]):
        templates = {key: column[at[0]] for key, column in templates.items()}
        samples = complete(likelihood, templates, draws, at, rng)
        ln_ratio[at] = _exact_less_fast(likelihood.problem, samples)
    return replace(draws.reweighted(ln_ratio), ln_correction=ln_ratio)


def share_not_made(likelihood: MarginalLikelihood, points: Array, ln_likelihood: Array) -> float:
    """Of these templates, those that have no weight only because the fast path cannot make them."""
    blank, problem = np.flatnonzero(np.isinf(ln_likelihood)), likelihood.problem
    if not len(tried := blank[: tuning.CHECKED_SAMPLES]) or not points.shape[1]:
        return 0.0
    columns = likelihood.intrinsic.parameters(points[tried])
    signal = likelihood.templates.signal(columns, likelihood.filter.nodes, whole=True)
    given = likelihood.intrinsic.template_arguments(columns)
    arguments = {k: np.broadcast_to(given.get(k, 0.0), len(tried)) for k in problem.model.arguments}
    frequency, made = problem.network.frequency_array, 0
    for row in np.flatnonzero(signal.failed):
        binary = {key: float(column[row]) for key, column in arguments.items()}
        strain = problem.model.polarizations(frequency, binary, problem.settings)
        made += strain is not None and bool(np.isfinite(strain["plus"]).all())
    share = made / len(tried) * len(blank) / len(points)
    if share > tuning.MOST_NOT_MADE:
        raise Unsupported(f"LAL refuses {share:.1%} of the templates on the fast path alone")
    return share


def check_against_exact(problem: Problem, posterior: Columns, refinements: int) -> Check:
    difference = np.empty(0)
    for start in range(0, tuning.CHECKED_SAMPLES, tuning.CHECKED_AT_ONCE):
        rows = slice(start, start + tuning.CHECKED_AT_ONCE)
        some = {key: column[rows] for key, column in posterior.items()}
        difference = np.append(difference, _exact_less_fast(problem, some).clip(-100, 100))
        if np.abs(difference).max() < tuning.TOLERANCE / 2 or rows.stop >= len(posterior["ra"]):
            break
    return Check(
        float(np.sqrt(np.mean(difference**2))),
        float(np.abs(difference).max()),
        float(np.log(np.mean(np.exp(difference)))),
        float(difference.std() / np.sqrt(len(difference))),
        refinements,
    )
