"""From a problem to a bilby result, on the fast path. The command and bilby's sampler share it."""

import time
from dataclasses import asdict
from datetime import timedelta
from typing import Any

from bilby.core.result import Result

from ..engine.requirements import require_fast_path
from ..engine.solve import solve
from ..problem.problem import Problem
from ..results.bilby_result import BilbyResult
from ..results.stored import Hypothesis, hypothesis_of
from ..sources.parameters import constraint_keys, fixed_values, free_keys
from .record import attach_record


def solved(problem: Problem, **options: Any) -> Hypothesis:
    """For a problem that only serves a check, and whose result is not stored."""
    require_fast_path(problem)
    return hypothesis_of(infer(problem, BilbyResult(), **options))


def infer(problem: Problem, result: Result, **options: Any) -> Result:
    """Fills in the result, as a sampler that uses the likelihood ratio does.

    The options are those of `solve`.
    """
    start = time.perf_counter()
    solution = solve(problem, **options)
    result.search_parameter_keys = free_keys(problem.priors)
    result.fixed_parameter_keys = list(fixed_values(problem.priors))
    result.constraint_parameter_keys = constraint_keys(problem.priors)
    result.posterior = solution.table
    result.samples = result.posterior[result.search_parameter_keys].to_numpy()
    result.log_likelihood_evaluations = result.posterior["log_likelihood"].to_numpy()
    result.log_evidence = result.log_bayes_factor = solution.ln_bayes_factor
    result.log_evidence_err = solution.error
    result.num_likelihood_evaluations = solution.templates
    result.sampling_time = timedelta(seconds=time.perf_counter() - start)
    attach_record(
        *(result, problem, solution.deviations),
        path="fast",
        effective_samples=solution.effective_samples,
        search_coverage=solution.peaks.coverage,
        search_ln_likelihood=float(solution.peaks.ln_likelihood.max()),
        outside=solution.outside and asdict(solution.outside),
        check=asdict(solution.check),
    )
    return result
