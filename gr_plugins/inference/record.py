"""What a result records of the run that made it."""

from dataclasses import asdict
from typing import Any

import numpy as np
from bilby.core.prior import PriorDict
from bilby.core.result import Result
from bilby.gw.cosmology import get_cosmology

from ..priors import ln_prob, portable
from ..problem.problem import Problem
from ..results.deviation import DeviationSamples, joint_samples
from ..results.stored import KEY, as_stored, versions, without_foreign_code


def attach_record(
    result: Result, problem: Problem, deviations: list[DeviationSamples] | None, **record: Any
) -> None:
    """Adds our record, and removes all that would stop the file opening without gr_plugins.

    With no `deviations`, which have the likelihood's tails, the posterior's samples stand in.
    """
    model, priors = problem.model, problem.priors
    if deviations is None:
        sampled = [(p, priors[p.name]) for p in model.theory.parameters if p.is_deviation]
        sampled = [(parameter, prior) for parameter, prior in sampled if not prior.is_fixed]
        values = result.posterior[[parameter.name for parameter, _ in sampled]].to_numpy()[:, None]
        ln_weights = np.full(values.shape[:2], result.log_bayes_factor - np.log(len(values)))
        for index, (_, prior) in enumerate(sampled):
            ln_weights -= ln_prob(prior, values[..., index])
        deviations = joint_samples(sampled, values, ln_weights, result.log_evidence_err)
    deviations = sorted(deviations, key=lambda samples: model.deviations.index(samples.name))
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
            not p.is_deviation or not priors[p.name].is_fixed or priors[p.name].peak == p.null
            for p in model.theory.parameters
        ),
        "units": {p.name: p.unit for p in model.theory.parameters} | dict(model.theory.units),
        "cosmology": str(get_cosmology()),
        "versions": versions(),
    }
    result.priors = PriorDict({key: portable(prior) for key, prior in priors.items()})
    result.meta_data = without_foreign_code(result.meta_data or {})
    result.meta_data[KEY] = as_stored(record, deviations)
