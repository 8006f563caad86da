"""One event from a bilby_pipe ini file."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bilby.gw.likelihood import GravitationalWaveTransient

from ..arrays import Columns
from ..errors import blaming
from ..files import read_settings
from ..inference.results import extend_record
from ..sources import Model, generate_all_parameters
from .analysis import Analysis, execute, plan_jobs
from .data import add_injection, inject_as_set, network_of
from .display import quiet_bilby
from .hypothesis import Job
from .ini import Ini, parse_ini
from .stage import as_input_errors, keeping_cosmology, method_in, model_in, priors_in, stage_of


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

    def finish(self, job: Job, result: Any) -> None:
        """Adds to a result what only the ini knows."""
        extend_record(result, ini=self.ini.text, generation_seed=self.stage.generation_seed)
        if self.generation and self.generation is not generate_all_parameters:
            result.posterior = self.generation(result.posterior, job.exact, job.priors)


@contextmanager
def prepared(
    ini: str | Path,
    seed: int | None = None,
    cpus: int | None = None,
    theories: Sequence[str] | None = None,
) -> Iterator[Prepared]:
    """The ini's cosmology is bilby's current one while this is open."""
    text = read_settings(ini)
    with quiet_bilby(), keeping_cosmology():
        with blaming(ini), as_input_errors():
            plan = _prepare(parse_ini(Path(ini), text), seed, cpus, theories)
        yield plan


def _prepare(
    ini: Ini, seed: int | None, cpus: int | None, theories: Sequence[str] | None
) -> Prepared:
    args, model, stage = ini.args, model_in(ini), stage_of(ini)
    priors = priors_in(ini, stage)
    network = network_of(ini, stage)
    injection = add_injection(ini, stage, network, model)
    for ifo in network:  # bilby_pipe has a band for ET, and then asks for ET1's
        stage.minimum_frequency_dict[ifo.name] = ifo.minimum_frequency
        stage.maximum_frequency_dict[ifo.name] = ifo.maximum_frequency
    stage.interferometers = network
    frames = {"reference_frame": args.reference_frame, "time_reference": args.time_reference}

    def exact_likelihood(model: Model) -> Any:
        stage.frequency_domain_source_model = model.path
        return GravitationalWaveTransient(network, stage.waveform_generator, **frames)

    method, given_seed = method_in(ini, stage)
    jobs, notes = plan_jobs(
        *(exact_likelihood, model, theories, priors, method, args.label),
        given_seed if seed is None else seed,
        args.request_cpus if cpus is None else cpus,
    )
    generation = stage.parameter_generation if args.generation_function else None
    return Prepared(ini, stage, jobs, notes + ini.unmade_products(), injection, generation)


def run(
    ini: str | Path,
    *,
    theories: Sequence[str] | None = None,
    outdir: str | Path | None = None,
    seed: int | None = None,
    cpus: int | None = None,
    accept_residuals: bool = False,
    progress: bool = True,
) -> Analysis:
    """Analyse the ini file's data under GR and under its theory, and write the results.

    The keywords take the place of the ini's theory, outdir, sampling-seed and request-cpus.
    """
    with prepared(ini, seed, cpus, theories) as plan:
        args = plan.ini.args
        outdir = args.outdir if outdir is None else outdir
        return execute(
            *(plan.jobs, args.label, plan.notes, outdir, plan.injection),
            *(progress, accept_residuals, plan.finish),
        )


@contextmanager
def injector(ini: Ini) -> Iterator[Callable[[Columns], Columns]]:
    """A function that completes an injection into the ini's data, with its distance and SNR."""
    with quiet_bilby(), keeping_cosmology(), as_input_errors():
        model, stage = model_in(ini), stage_of(ini)
        network = network_of(ini, stage)
        yield lambda parameters: inject_as_set(ini, stage, network, model, parameters, False)
