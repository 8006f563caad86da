"""Other priors on several deviations at once. Their samples share their rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from bilby.core.prior import JointPrior, Prior

from ..arrays import Values
from ..errors import InputError, suggestion
from ..priors import as_prior, describe, ln_prob
from ..weights import effective_size, ln_sum
from .deviation import FEWEST_SAMPLES, DeviationSamples

_DRAWS = 10_000


def under_priors(
    deviations: dict[str, DeviationSamples], given: Any
) -> list[tuple[DeviationSamples, Prior | None]]:
    """Each deviation's samples under the others' new priors, and any new prior of its own."""
    if given is None:
        return [(samples, None) for samples in deviations.values()]
    if not isinstance(given, Mapping) and len(deviations) != 1:
        raise InputError(
            f"this result samples {len(deviations)} deviations. Name the one that each prior is "
            "for, as in dchi_2=Uniform(-1, 1)."
        )
    named = given if isinstance(given, Mapping) else dict.fromkeys(deviations, given)
    for name in named.keys() - deviations.keys():
        raise InputError(f"the run did not sample {name}. {suggestion(name, deviations)}")
    priors = {name: as_prior(prior) for name, prior in named.items()}
    if len(deviations) == 1:
        return [(samples, priors.get(name)) for name, samples in deviations.items()]
    if any(s.marginal_prior and s.marginal_prior.is_constrained for s in deviations.values()):
        raise InputError("a constraint ties these deviations together. Run again with the priors.")

    joint = {name: prior for name, prior in priors.items() if isinstance(prior, JointPrior)}
    single = {name: prior for name, prior in priors.items() if name not in joint}
    found = []
    with np.errstate(invalid="ignore"):  # where the run's own prior is zero
        ratios = {name: _ln_ratio(deviations[name], prior) for name, prior in single.items()}
        together = _ln_joint_ratio(deviations, joint) if joint else 0.0
        for name, samples in deviations.items():
            others = together + sum(ratio for key, ratio in ratios.items() if key != name)
            ln_weights = np.nan_to_num(samples.ln_weights + others, nan=-np.inf, neginf=-np.inf)
            text = name in joint and f"{type(joint[name]).__name__} on {', '.join(joint)}"
            changed = replace(samples, ln_weights=ln_weights, own_prior=text or samples.own_prior)
            found.append((changed, single.get(name)))
    for samples in (samples for samples, own in found if own is None):
        _require_samples(samples)
    return found


def _ln_ratio(samples: DeviationSamples, prior: Prior) -> Values:
    samples.check_range(prior)
    if not samples.covers(prior):
        raise InputError(
            f"the run has too few samples as near to GR as {describe(prior)} puts {samples.name}. "
            "Run again with that prior."
        )
    return ln_prob(prior, samples.values) - samples.ln_own_prior


def _ln_joint_ratio(
    deviations: dict[str, DeviationSamples], joint: dict[str, JointPrior]
) -> Values:
    distribution = next(iter(joint.values())).dist
    if {*distribution.names} != {*joint}:
        raise InputError(f"give one joint prior, on all of {', '.join(distribution.names)}.")
    members = [deviations[name] for name in distribution.names]
    distribution.sample(size=_DRAWS)
    for samples in members:
        low, high = samples.explored
        draws = distribution.current_sample[samples.name]
        if np.mean((draws < low) | (draws > high)) > 10 / _DRAWS:
            raise InputError(
                f"the joint prior reaches beyond the range of {samples.name} that the run "
                f"explored, {low:.6g} to {high:.6g}. Narrow it, or run again with it."
            )
    values = np.stack([samples.values for samples in members], axis=-1)
    ln_new = distribution.ln_prob(values.reshape(-1, len(members))).reshape(values.shape[:2])
    return ln_new - sum(samples.ln_own_prior for samples in members)


def _require_samples(samples: DeviationSamples) -> None:
    size = effective_size(ln_sum(samples.ln_weights + samples.ln_own_prior, axis=1))
    if size < FEWEST_SAMPLES:
        raise InputError(
            f"the run left only {size:.0f} effective samples where these priors put the posterior. "
            "Run again with them."
        )
