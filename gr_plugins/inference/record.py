"""What a result records of the run that made it."""

from dataclasses import asdict
from typing import Any

import numpy as np
from bilby.core.prior import PriorDict
from bilby.core.result import Result
from bilby.gw.cosmology import get_cosmology

from ..priors import ln_prob, portable
from ..problem.problem import Problem
from ..results.deviation import DeviationSamples
from ..results.stored import KEY, as_stored, versions, without_foreign_code


def attach_record(
    result: Result, problem: Problem, with_tails: DeviationSamples | None, **record: Any
) -> None:
    """Adds our record, and removes all that would stop the file opening without gr_plugins.

    Deviations other than the one `with_tails` are recorded by their posterior samples.
    """
    model, priors = problem.model, problem.priors
    deviations = [with_tails] if with_tails else []
    for parameter in model.theory.parameters if not with_tails else ():
        if not (prior := priors[parameter.name]).is_fixed:
            values = result.posterior[[parameter.name]].to_numpy()
            ln_weights = result.log_bayes_factor - np.log(len(values)) - ln_prob(prior, values)
            error = result.log_evidence_err
            deviations.append(DeviationSamples.of(parameter, prior, values, ln_weights, error))
    record |= {
        "model": model.path,
        "theory": model.theory_name,
        "settings": {
            p.name: float(priors[p.name].peak) for p in model.theory.parameters if p.setting
        },
        "marginal_priors": {
            each.name: asdict(problem.constraints.marginal_prior(each.name, result.posterior))
            for each in deviations
        },
        "nests_gr": all(
            p.setting or not priors[p.name].is_fixed or priors[p.name].peak == p.null
            for p in model.theory.parameters
        ),
        "cosmology": str(get_cosmology()),
        "versions": versions(),
    }
    result.priors = PriorDict({key: portable(prior) for key, prior in priors.items()})
    result.meta_data = without_foreign_code(result.meta_data or {})
    result.meta_data[KEY] = as_stored(record, deviations)
