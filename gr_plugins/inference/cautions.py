"""What a reader of a finished run should know before trusting its numbers."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from ..detectors.injection import arrival_span
from ..sources import Model
from ..sources.parameters import DISTANCES, MASSES, free_keys
from .results import hypothesis_of

_NO_SIGNAL = 3.0
_BETTER, _CLEAR_OF_NOISE = 12.0, 45.0  # in ln L
_OUT_OF_REACH = 50.0  # in ln L. Noise gives each detector about 5 more alone than in a network


class Problem(Protocol):
    """One hypothesis. `exact` is bilby's likelihood."""

    @property
    def exact(self) -> Any: ...

    @property
    def priors(self) -> Any: ...

    @property
    def model(self) -> Model: ...


def cautions(jobs: Sequence[Problem], results: Sequence[Any]) -> Iterator[str]:
    records = [hypothesis_of(result).record for result in results]
    inside = max(record.get("search_ln_likelihood", np.inf) for record in records)
    outside = records[0].get("outside")
    if outside and 0.99 * outside["ln_likelihood"] > max(inside + _BETTER, _CLEAR_OF_NOISE):
        yield (
            f"a GR signal of chirp mass {outside['chirp_mass']:.3g} fits the data better, by "
            f"{outside['ln_likelihood'] - inside:.0f} in ln L, than any that the priors allow. "
            "Widen the priors on the masses, the spins or the deviation."
        )
    if max(result.log_bayes_factor for result in results) < _NO_SIGNAL:
        tried = "any hypothesis" if len(jobs) > 1 else jobs[0].model.theory_name
        yield (
            f"the data show no clear signal under {tried}, so the posterior mostly repeats the "
            "prior. Check the trigger time and the priors."
        )
        return
    for job, result, record in zip(jobs, results, records, strict=True):
        theory = job.model.theory_name
        heard = record.get("search_ln_likelihood", 0)
        best = result.posterior["log_likelihood"].max()
        if 0.99 * heard - best > _OUT_OF_REACH:
            yield (
                f"under {theory}, the detectors one by one allow ln L = {heard:.0f}, and the "
                f"posterior reaches only {best:.0f}. The priors on distance, direction or time may "
                "exclude the signal, or a detector's timing may be wrong. Check those."
            )
        if (coverage := record.get("search_coverage", 1)) < 1:
            yield (
                f"the search under {theory} tried only {coverage:.0%} of the templates that so "
                "wide a prior needs, and may have missed a weak signal. Narrow the prior."
            )
        for key, edge in edges_pressed(job, result.posterior):
            yield f"under {theory}, {key} piles up at its prior's edge, {edge:.12g}. Widen it."
        if (share := _share_that_wraps(job, result.posterior)) > 0.05:
            yield (
                f"under {theory}, {share:.0%} of the posterior has signals that do not fit in the "
                "segment. Raise duration or post-trigger-duration."
                + " lambda_g is in metres."
                * ("lambda_g" in job.priors)
            )


def edges_pressed(job: Problem, posterior: Any) -> Iterator[tuple[str, float]]:
    """Edges of choice, not of physics, against which the likelihood is still rising."""
    for key in free_keys(job.priors):
        if key not in (*MASSES, *DISTANCES, *job.model.deviations) and not key.endswith("_time"):
            continue
        prior, values = job.priors[key], posterior[key].to_numpy()
        reach = 0.3 * values.std()
        natural = {0, np.inf, -np.inf, {"mass_ratio": 1, "symmetric_mass_ratio": 0.25}.get(key)}
        for edge, end in ((prior.minimum, 0), (prior.maximum, 1)):
            inner = edge + reach * (1 - 2 * end)
            near = np.mean(np.abs(values - edge) < reach)
            if edge in natural or near < 0.15:
                continue
            # A prior that itself piles up there is no sign of trouble.
            if abs(prior.cdf(np.array([inner]))[0] - end) < near / 4:
                yield key, float(edge)


def _share_that_wraps(job: Problem, posterior: Any) -> float:
    network = job.exact.interferometers
    columns = {key: column.to_numpy() for key, column in posterior[:500].items()}
    first, last = arrival_span(network, job.model, columns)
    return float(np.mean((first < 0) | (last > network.duration)))
