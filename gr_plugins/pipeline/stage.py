"""An ini file's model, priors and sampler, by way of bilby_pipe's data-generation stage."""

import copy
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import bilby
import numpy as np
from bilby.gw.cosmology import get_cosmology, set_cosmology

from ..detectors.network import detector_name
from ..errors import InputError, blaming
from ..priors import parse_priors
from ..sources import Model, find_model
from ..sources.lal_waveform import check_approximant
from ..tables import numbers, read_table
from .hypothesis import Method
from .ini import Ini

FAST_LIKELIHOODS = (
    "gr_plugins.inference.FastLikelihood",
    "gr_plugins.inference.likelihood.FastLikelihood",
)
_LAL_SETTINGS = (
    *("waveform_approximant", "pn_spin_order", "pn_tidal_order", "pn_phase_order"),
    *("pn_amplitude_order", "mode_array", "waveform_arguments_dict", "reference_frequency"),
)


@contextmanager
def keeping_cosmology() -> Iterator[None]:
    """bilby_pipe sets bilby's global cosmology from the ini."""
    before = get_cosmology()
    try:
        yield
    finally:
        set_cosmology(before)


@contextmanager
def as_input_errors() -> Iterator[None]:
    from bilby_pipe.utils import BilbyPipeError

    try:
        yield
    except (BilbyPipeError, FileNotFoundError, ImportError) as error:
        raise InputError(f"{str(error).rstrip('.')}. Correct that setting.") from None


def model_in(ini: Ini) -> Model:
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


def stage_of(ini: Ini) -> Any:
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
    with tempfile.TemporaryDirectory() as folder:
        if args.spline_calibration_envelope_dict:
            args.spline_calibration_envelope_dict = str(_plain_envelopes(ini, Path(folder)))
        try:
            stage = DataGenerationInput(args, [], create_data=False)
        except (ValueError, AttributeError, TypeError, OSError) as error:
            raise InputError(
                f"bilby_pipe cannot use the settings: {str(error).rstrip('.')}. "
                "Check trigger-time, cosmology and the frequencies."
            ) from None
        stage.calibration_prior  # noqa: B018 (it reads the envelopes once, and keeps the priors)
    return stage


def _plain_envelopes(ini: Ini, folder: Path) -> dict[str, str]:
    """Copies that bilby_pipe can open whatever their paths, and bilby whatever their separators."""
    copies = {}
    for detector, [name, *_] in ini.by_detector("spline_calibration_envelope_dict").items():
        table = read_table(path := ini.locate(name)[0])
        with blaming(path):
            columns = np.transpose([numbers(column) for _, column in table.items()])
            if columns.shape[1] != 7 or not np.isfinite(columns).all():
                raise InputError(
                    "a calibration envelope has seven numbers a row: the frequency, and the "
                    "median, lower and upper magnitude and phase. Give one."
                )
        copies[detector_name(detector)] = str(folder / detector_name(detector))
        np.savetxt(copies[detector_name(detector)], columns)
    return copies


def priors_in(ini: Ini, stage: Any) -> Any:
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


def method_in(ini: Ini, stage: Any) -> tuple[Method, int | None]:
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
