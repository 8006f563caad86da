"""Running one hypothesis: on the fast path if it can be, and otherwise through bilby."""

import logging
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import bilby
from bilby.gw.likelihood import GravitationalWaveTransient

from ..errors import InputError, noting, suggestion, unless_it_fails
from ..inference.bilby_result import BilbyResult
from ..inference.cautions import NO_SIGNAL
from ..inference.constraints import Constraints
from ..inference.fingerprint import fingerprint
from ..inference.importance import solve
from ..inference.integrand import Integrand
from ..inference.likelihood import FastLikelihood, require_fast_path
from ..inference.nautilus import Nautilus
from ..inference.prior_checks import copy_priors
from ..inference.results import (
    attach_record,
    extend_record,
    fill_result,
    without_foreign_code,
    write_result,
)
from ..inference.rounds import Progress, Unsupported
from ..inference.sampler import FastSampler, check_sampler_settings, check_samples
from ..inference.workers import forking
from ..priors import describe
from ..sources import Model, generate_all_parameters, model_of
from ..sources.marginalisation import bilby_may_marginalise
from ..sources.parameters import constraint_keys, fixed_values, free_keys, ln_likelihood_in
from .default_priors import fitted_priors
from .display import reporting_time


@dataclass(frozen=True)
class Method:
    """How to sample. By default, the fast likelihood with its own sampler."""

    sampler: str | None = None
    sampler_settings: dict[str, Any] = field(default_factory=dict)
    exact: bool = False
    """Use bilby's likelihood even where the fast one would do."""
    marginalise: frozenset[str] = frozenset({"phase"})
    """Which of phase, time and distance bilby's likelihood integrates out, where that is right."""
    bilby_likelihood: Callable[[Model, Any, dict[str, bool]], tuple[Any, Any]] | None = None
    """Builds bilby's likelihood, and the priors to sample, from marginalisation flags."""

    def __post_init__(self) -> None:
        known = bilby.core.sampler.get_implemented_samplers()
        if (
            self.sampler is not None
            and self.sampler.lower() not in bilby.core.sampler.IMPLEMENTED_SAMPLERS
        ):
            raise InputError(
                f"there is no sampler {self.sampler}. {suggestion(self.sampler, known)}"
            )
        if self.sampler == FastSampler.sampler_name and self.exact:
            raise InputError(
                "the sampler gr_plugins needs the fast likelihood. Remove one setting."
            )
        if self.own_sampler:
            check_sampler_settings("gr_plugins", self.sampler_settings, ["samples"])
            check_samples(self.samples)

    @property
    def own_sampler(self) -> bool:
        return self.sampler in (None, FastSampler.sampler_name) and not self.exact

    @property
    def samples(self) -> int:
        return self.sampler_settings.get("samples", FastSampler.default_kwargs["samples"])


@dataclass(frozen=True)
class Job:
    """`exact` is bilby's likelihood with nothing marginalised, and `priors` have been checked."""

    exact: Any
    priors: Any
    method: Method
    label: str
    seed: int
    run_seed: int
    """The one that the seeds of all the run's hypotheses come from."""
    cpus: int
    defaults: frozenset[str] = frozenset()
    """The sampled deviations whose priors are the theory's own."""
    checkpoints: Path | None = None
    gr_posterior: Any = None

    @property
    def model(self) -> Model:
        return model_of(self.exact.waveform_generator.frequency_domain_source_model)

    @property
    def frames(self) -> dict[str, Any]:
        return {key: getattr(self.exact, key) for key in ("reference_frame", "time_reference")}


def run_hypothesis(job: Job, progress: Progress, announce: Callable[[str], None]) -> Any:
    """A finished bilby result. `announce` is told what the user should know at once."""
    result = _sample(job, progress, announce)
    if result.log_bayes_factor < NO_SIGNAL:
        return result
    defaults = {name: job.priors[name] for name in job.defaults}

    def fitted() -> list[dict[str, Any]]:
        return [fitted_priors(job.exact, job.model, defaults, result.posterior)]

    # The check of the signals' length would fail in the same way, and says so.
    [narrower] = unless_it_fails("", fitted, lambda reason: {})
    if not narrower:
        return result
    priors = copy_priors(job.priors)
    for name, prior in narrower.items():
        priors[name] = prior
        announce(
            f"{name}'s default prior is narrowed to {describe(prior)}, since stronger deviations "
            f"would wrap round the {job.exact.interferometers.duration:g} s segment."
        )
    return _sample(replace(job, priors=priors), progress, announce)


def _sample(job: Job, progress: Progress, announce: Callable[[str], None]) -> Any:
    if not job.method.exact:
        try:
            require_fast_path(job.exact, job.priors)
            if job.method.own_sampler:
                return _own_sampler(job, progress)
            return _fast_in_bilby(job, progress, announce)
        except Unsupported as reason:
            announce(
                f"{job.model.theory_name} uses bilby's exact likelihood, which is much slower, "
                f"because {reason}."
            )
    return _exact_in_bilby(job, progress, announce)


def _own_sampler(job: Job, progress: Progress) -> Any:
    """What `bilby.run_sampler` would return, without its half second of listing packages."""
    start = time.perf_counter()
    integrand = Integrand(job.exact, job.priors)
    settings: dict[str, Any] = {"samples": job.method.samples, "seed": job.seed}
    solution = solve(
        integrand, cpus=job.cpus, gr_posterior=job.gr_posterior, progress=progress, **settings
    )
    result = BilbyResult(
        label=job.label,
        sampler=FastSampler.sampler_name,
        sampler_kwargs=settings,
        search_parameter_keys=free_keys(job.priors),
        fixed_parameter_keys=list(fixed_values(job.priors)),
        constraint_parameter_keys=constraint_keys(job.priors),
        meta_data={"likelihood": job.exact.meta_data},
        use_ratio=True,
    )
    fill_result(result, integrand, solution)
    result.log_noise_evidence = job.exact.noise_log_likelihood()
    result.log_evidence += result.log_noise_evidence
    result.sampling_time = time.perf_counter() - start
    return result


def _fast_in_bilby(job: Job, progress: Progress, announce: Callable[[str], None]) -> Any:
    progress("preparing the likelihood", 0.0)
    priors = copy_priors(job.priors)
    network, generator = job.exact.interferometers, job.exact.waveform_generator
    likelihood = FastLikelihood(network, generator, priors, seed=job.seed, **job.frames)
    if not free_keys(priors):
        announce(
            f"{job.model.theory_name} does not use {job.method.sampler}, because the likelihood "
            "integrates out all of its free parameters."
        )
        return _own_sampler(job, progress)
    result = _run_sampler(job, likelihood, priors, generate_all_parameters, progress)
    extend_record(result, path="fast", check=asdict(likelihood.solution.check))
    return result


def _exact_in_bilby(job: Job, progress: Progress, announce: Callable[[str], None]) -> Any:
    flags = safe_marginalisation(job, announce)
    priors = copy_priors(job.priors)
    constraints = Constraints(job.priors, job.model.theory)
    if job.method.bilby_likelihood:
        likelihood, priors = job.method.bilby_likelihood(job.model, priors, flags)
    else:
        network, generator = job.exact.interferometers, job.exact.waveform_generator
        likelihood = GravitationalWaveTransient(
            network, generator, priors=priors, **flags, **job.frames
        )
    if constraints.keys:
        priors.conversion_function = constraints.convert
    result = _run_sampler(job, likelihood, priors, _with_whole_likelihood, progress)
    extend_record(
        result, path=type(likelihood).__name__.replace("GravitationalWaveTransient", "") or "exact"
    )
    return result


def _with_whole_likelihood(samples: Any, likelihood: Any, priors: Any, cpus: int) -> Any:
    """Every parameter, and ln L at those in place of the marginalised one, as on the fast path."""
    posterior = generate_all_parameters(samples, likelihood, priors, cpus)
    each = [ln_likelihood_in(ifo.name, posterior) for ifo in likelihood.interferometers]
    return posterior.assign(log_likelihood=sum(each))


def safe_marginalisation(job: Job, announce: Callable[[str], None]) -> dict[str, bool]:
    """The flags that were asked for, less those that would be wrong."""
    model = job.model
    valid = bilby_may_marginalise(
        model, job.priors, job.exact, Constraints(job.priors, model.theory)
    )
    for name in job.method.marginalise:
        if not valid[name] and job.method.bilby_likelihood:
            announce(f"{model.theory_name} samples {name}: bilby's marginalisation would be wrong.")
    return {
        f"{name}_marginalization": ok and name in job.method.marginalise
        for name, ok in valid.items()
    }


@contextmanager
def _refusing_unknown_settings() -> Iterator[None]:
    """bilby drops a sampler setting that it does not know, with only a line in the log."""

    def refuse(record: logging.LogRecord) -> bool:
        if record.getMessage().startswith("Supplied argument"):
            cause = record.getMessage().removesuffix(", removing.")
            raise InputError(f"sampler-kwargs: {cause}. Correct or remove it.")
        return True

    bilby.core.utils.logger.addFilter(refuse)
    try:
        yield
    finally:
        bilby.core.utils.logger.removeFilter(refuse)


def _run_sampler(
    job: Job, likelihood: Any, priors: Any, conversion: Any, progress: Progress
) -> Any:
    sampler, settings = job.method.sampler, dict(job.method.sampler_settings)
    if sampler in (None, FastSampler.sampler_name):
        sampler = Nautilus.sampler_name
        settings |= {"n_eff": settings.pop("samples")} if "samples" in settings else {}
    # An interrupted run resumes from this folder, which no other analysis shares.
    stamp = fingerprint(likelihood, job.priors, (sampler, settings))
    folder = job.checkpoints / stamp if job.checkpoints else Path(tempfile.mkdtemp())
    bilby.core.utils.random.seed(job.seed)
    if bilby.core.sampler.get_sampler_class(sampler).sampling_seed_key:
        settings.setdefault("sampling_seed", job.seed)
    cpus = settings.pop("npool", job.cpus)
    # What bilby prints as it works goes to standard error, which leaves the output to the results.
    with _refusing_unknown_settings(), forking(), redirect_stdout(sys.stdout and sys.stderr):
        with reporting_time(sampler, progress):
            result = bilby.run_sampler(
                *(likelihood, priors, job.label, str(folder), sampler),
                **settings,
                npool=cpus,
                result_class=BilbyResult,
                save=False,
            )
        result.meta_data = without_foreign_code(result.meta_data)
        write_result(result, raw := folder / "as_sampled_result.hdf5")
        progress("drawing back the other parameters", 0.9)
        with noting(f"The samples are in {raw}."):
            result.posterior = conversion(result.posterior, likelihood, priors, cpus)
    if not job.checkpoints:
        shutil.rmtree(folder)
    progress("done", 1.0)
    result.search_parameter_keys = free_keys(job.priors)
    result.fixed_parameter_keys = list(fixed_values(job.priors))
    result.samples = result.posterior[result.search_parameter_keys].to_numpy()
    size = len(result.posterior)
    attach_record(
        *(result, job.model, job.priors, Constraints(job.priors, job.model.theory)),
        *(None, result.log_bayes_factor),
        effective_samples=size,
    )
    return result
