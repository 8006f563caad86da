"""One event from a bilby_pipe ini file."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bilby
from bilby.gw.cosmology import get_cosmology, set_cosmology
from bilby.gw.likelihood import GravitationalWaveTransient

from ..arrays import Columns
from ..detectors.network import detector_name
from ..errors import InputError, blaming
from ..files import read_text
from ..inference.results import extend_record
from ..priors import parse_priors
from ..sources import Model, find_model, generate_all_parameters
from ..sources.lal_waveform import check_approximant
from .analysis import Analysis, execute, plan_jobs
from .data import add_injection, inject_as_set, network_of
from .display import quiet_bilby
from .hypothesis import Job, Method
from .ini import Ini, parse_ini

FAST_LIKELIHOODS = (
    "gr_plugins.inference.FastLikelihood",
    "gr_plugins.inference.likelihood.FastLikelihood",
)
_LAL_SETTINGS = (
    *("waveform_approximant", "pn_spin_order", "pn_tidal_order", "pn_phase_order"),
    *("pn_amplitude_order", "mode_array", "waveform_arguments_dict", "reference_frequency"),
)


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
    text = read_text(ini)
    with quiet_bilby(), keeping_cosmology():
        with blaming(ini), _as_input_errors():
            plan = _prepare(parse_ini(Path(ini), text), seed, cpus, theories)
        yield plan


def _prepare(
    ini: Ini, seed: int | None, cpus: int | None, theories: Sequence[str] | None
) -> Prepared:
    args, model, stage = ini.args, _model(ini), _stage(ini)
    priors = _priors(ini, stage)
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

    method, given_seed = _method(ini, stage)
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
    with quiet_bilby(), keeping_cosmology(), _as_input_errors():
        model, stage = _model(ini), _stage(ini)
        network = network_of(ini, stage)
        yield lambda parameters: inject_as_set(ini, stage, network, model, parameters, False)


@contextmanager
def keeping_cosmology() -> Iterator[None]:
    """bilby_pipe sets bilby's global cosmology from the ini."""
    before = get_cosmology()
    try:
        yield
    finally:
        set_cosmology(before)


@contextmanager
def _as_input_errors() -> Iterator[None]:
    from bilby_pipe.utils import BilbyPipeError

    try:
        yield
    except (BilbyPipeError, FileNotFoundError, ImportError) as error:
        raise InputError(f"{str(error).rstrip('.')}. Correct that setting.") from None


def _model(ini: Ini) -> Model:
    args = ini.args
    model = find_model(args.frequency_domain_source_model)
    check_approximant(args.waveform_approximant)
    paths = args.frequency_domain_source_model, args.injection_frequency_domain_source_model
    if all(path is None or "_2pn." in path for path in paths):
        implied = {
            "waveform_approximant": "TaylorF2",
            "pn_phase_order": 4,
            "reference_frequency": 0,
        }
        for setting in _LAL_SETTINGS:
            if setting in ini.changed and getattr(args, setting) != implied.get(setting):
                ini.refuse(setting, "the 2PN waveform has no such choice. Remove it")
    return model


def _stage(ini: Ini) -> Any:
    """bilby_pipe's reading of the settings, without those that we read ourselves."""
    from bilby_pipe.data_generation import DataGenerationInput

    args = copy.copy(ini.args)
    if not args.detectors or args.detectors == [None]:
        raise InputError("there are no detectors. Add a line like detectors = [H1, L1].")
    if args.trigger_time is None and not (args.gaussian_noise or args.zero_noise):
        raise InputError("there is no trigger-time. Give the event's GPS time or its name.")
    args.detectors = [
        detector_name(name)
        for name in " ".join(args.detectors).replace(",", " ").replace("'", "").split()
    ]
    for setting in ("minimum_frequency", "maximum_frequency"):
        if "{" in (getattr(args, setting) or ""):
            bands = ini.dictionary(setting) or {}
            bands = {
                key if key == "waveform" else detector_name(key): v for key, v in bands.items()
            }
            setattr(args, setting, str(bands))
    args.idx, args.trigger_time, args.outdir = 0, args.trigger_time or 0, "unused"
    args.psd_dict = args.data_dict = args.channel_dict = args.prior_file = args.prior_dict = None
    args.likelihood_type, args.plot_data = "GravitationalWaveTransient", False
    if args.calibration_model is None:
        args.calibration_correction_type = "data"  # bilby_pipe has no default for LIGO-India
    if args.spline_calibration_envelope_dict:
        files = ini.by_detector("spline_calibration_envelope_dict")
        args.spline_calibration_envelope_dict = str(
            {k: ini.locate(v[0])[0] for k, v in files.items()}
        )
    try:
        return DataGenerationInput(args, [], create_data=False)
    except (ValueError, AttributeError, TypeError, OSError) as error:
        raise InputError(
            f"bilby_pipe cannot use the settings: {str(error).rstrip('.')}. "
            "Check trigger-time, cosmology and the frequencies."
        ) from None


def _priors(ini: Ini, stage: Any) -> Any:
    from bilby_pipe.utils import get_function_from_string_path

    args = ini.args
    kind = stage.combined_default_prior_dicts.get(args.default_prior)
    kind = kind or get_function_from_string_path(args.default_prior)
    source, entries = ini.prior_lines()
    with blaming(source):
        priors = parse_priors(entries, kind)
    if stage.time_parameter not in priors:
        if args.deltaT <= 0:
            raise InputError("deltaT must be positive. To fix the time, do so in the priors.")
        priors[stage.time_parameter] = stage.create_time_prior()
    for key, prior in (stage.calibration_prior or {}).items():
        priors[key] = prior
    for key, prior in priors.items():
        if hasattr(prior, "cosmology") and not prior.cosmology.is_equivalent(get_cosmology()):
            raise InputError(f"the prior on {key} has another cosmology than the ini. Use one.")
    if "enforce_signal_duration" in ini.named and args.enforce_signal_duration:
        try:
            bilby.gw.prior.BBHPriorDict(dict(priors)).validate_prior(
                args.duration, stage.minimum_frequency
            )
        except ValueError as error:
            ini.refuse("enforce_signal_duration", f"{error} Raise duration, or narrow the masses")
    return priors


def _method(ini: Ini, stage: Any) -> tuple[Method, int | None]:
    """How to sample, and the ini's seed for it."""
    from bilby_pipe.utils import SAMPLER_SETTINGS

    args = ini.args
    sampler = args.sampler.lower() if "sampler" in ini.named else None
    presets = {name.lower(): preset for name, preset in SAMPLER_SETTINGS.items()}
    base = {"dynesty": "dynestydefault", "bilby_mcmc": "bilbymcmcdefault"}.get(sampler or "", "")
    settings = dict(presets.get(base, {}))
    if "sampler_kwargs" in ini.changed and args.sampler_kwargs.lower() != "default":
        settings |= (
            presets.get(args.sampler_kwargs.lower()) or ini.dictionary("sampler_kwargs") or {}
        )
    seeds = [settings.pop(key) for key in ("seed", "sampling_seed") if key in settings]

    def bilby_likelihood(model: Model, priors: Any, flags: dict[str, bool]) -> tuple[Any, Any]:
        chosen = copy.copy(stage)
        chosen.frequency_domain_source_model, chosen.priors = model.path, priors
        if args.likelihood_type not in FAST_LIKELIHOODS:
            chosen.likelihood_type = args.likelihood_type
        vars(chosen).update(flags)
        return chosen.likelihood, chosen.search_priors

    exact = "likelihood_type" in ini.named and args.likelihood_type not in FAST_LIKELIHOODS
    asked = {
        name for name in ("phase", "time", "distance") if getattr(args, f"{name}_marginalization")
    }
    if "phase_marginalization" not in ini.named:
        asked.add("phase")
    method = Method(sampler, settings, exact, frozenset(asked), bilby_likelihood)
    return method, next(iter(seeds), args.sampling_seed)
