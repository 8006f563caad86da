"""A bilby_pipe ini file's analysis, made ready to sample."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from bilby.gw.likelihood import GravitationalWaveTransient

from ..arrays import Columns
from ..errors import InputError, blaming
from ..files import read_settings
from ..results.stored import extend_record
from ..sources import Model
from ..sources.parameters import as_posterior
from ..theories.registry import TheoryLike
from .analysis import models_of, plan_jobs
from .data import network_of
from .display import quiet_bilby
from .hypothesis import Job
from .ini import Ini, read_ini
from .ini_functions import check_conversion, generation_in
from .ini_injection import add_injection, inject_as_set
from .ini_priors import fit_to_settings, prior_class, priors_in
from .ini_sampling import bilby_likelihood, method_in, slow_notice
from .stage import as_input_errors, checked_arguments, keeping_cosmology, model_in, stage_of


@dataclass(frozen=True)
class Prepared:
    """An ini file's analysis, checked and ready to sample."""

    ini: Ini
    stage: Any
    """bilby_pipe's reading of the settings."""
    jobs: list[Job]
    notes: list[str]
    injection: Columns | None
    generation: Callable[..., Any] | None
    given_priors: frozenset[str]
    """The parameters that the ini has priors for. A hypothesis may not use them all."""
    dropped_priors: frozenset[str]
    """Those of them that no hypothesis uses, though it may have a default under the same name."""

    def finish(self, job: Job, result: Any) -> None:
        """Adds to a result what only the ini knows."""
        extend_record(result, ini=self.ini.text, generation_seed=self.stage.generation_seed)
        result.posterior = self.with_columns(job, result.posterior)

    def with_columns(self, job: Job, posterior: Any) -> Any:
        """The posterior with the ini's own parameters, and its generation function's."""
        if "delta_phase" in self.dropped_priors:
            turn = np.sign(np.cos(posterior["theta_jn"])) * posterior["psi"]
            posterior["delta_phase"] = (posterior["phase"] + turn) % (2 * np.pi)
        if self.generation:
            posterior = as_posterior(self.generation(posterior, job.exact, job.priors))
        return posterior


@contextmanager
def prepared(
    ini: str | Path,
    seed: int | None = None,
    cpus: int | None = None,
    theories: Sequence[TheoryLike] | None = None,
    *,
    fast: bool = False,
    announce: Callable[[str], None] = lambda message: None,
    changes: Mapping[str, str] | None = None,
) -> Iterator[Prepared]:
    """The ini's cosmology is bilby's current one while this is open.

    `announce` is told, before any data are read, if the ini asks for a slow run.
    """
    text = read_settings(ini)
    with quiet_bilby(), keeping_cosmology():
        with blaming(ini), as_input_errors():
            plan = _prepare(
                read_ini(Path(ini), text, changes, fast=fast), seed, cpus, theories, announce
            )
        yield plan


def _prepare(
    ini: Ini,
    seed: int | None,
    cpus: int | None,
    theories: Sequence[TheoryLike] | None,
    announce: Callable[[str], None],
) -> Prepared:
    args, model = ini.args, ini.attempt(model_in, ini)
    if model:
        ini.attempt(models_of, model, theories)
    checked_arguments(ini)
    sampling = ini.attempt(method_in, ini)
    ini.attempt(ini.prior_lines)
    ini.attempt(prior_class, ini)
    ini.stop_if_refused()
    if notice := slow_notice(ini):
        announce(notice)
    with stage_of(ini) as stage:
        priors = priors_in(ini)
        given = frozenset(priors)
        fit_to_settings(priors, ini, stage, model)
        dropped = given - {*priors}
        network = network_of(ini, stage)
    injection = add_injection(ini, stage, model, priors)
    frames = {"reference_frame": stage.reference_frame, "time_reference": stage.time_reference}

    def exact_likelihood(model: Model) -> Any:
        stage.model = model
        try:
            generator = stage.waveform_generator
        except (TypeError, ValueError) as error:
            raise InputError(f"the waveform-generator fails: {error}. Check it.") from None
        exact = GravitationalWaveTransient(network, generator, **frames)
        if generator.parameter_conversion not in model.baseline.conversions:
            check_conversion(ini, exact, model, priors)
        return exact

    method, given_seed = sampling
    method = replace(method, bilby_likelihood=partial(bilby_likelihood, ini, stage))
    jobs, notes = plan_jobs(
        *(exact_likelihood, model, theories, priors, method, args.label),
        given_seed if seed is None else seed,
        # A request to a cluster may be for more than this machine has.
        min(args.request_cpus, os.process_cpu_count() or 1) if cpus is None else cpus,
    )
    generation = generation_in(ini, stage, jobs)
    notes = list(dict.fromkeys([*notes, *ini.notes]))
    return Prepared(ini, stage, jobs, notes, injection, generation, given, dropped)


@contextmanager
def injector(ini: Ini) -> Iterator[Callable[[Columns], Columns]]:
    """A function that completes an injection into the ini's data, with its distance and SNR."""
    with quiet_bilby(), keeping_cosmology(), as_input_errors():
        model = model_in(ini)
        with stage_of(ini) as stage:
            network_of(ini, stage)
        yield lambda parameters: inject_as_set(ini, stage, model, parameters, False)
