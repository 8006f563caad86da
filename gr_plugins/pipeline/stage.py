"""An ini file's model and waveform, by way of bilby_pipe's data-generation stage."""

import copy
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from bilby.gw import WaveformGenerator
from bilby.gw.cosmology import get_cosmology, set_cosmology
from bilby_pipe.input import Input
from bilby_pipe.utils import CALIBRATION_CORRECTION_TYPE_LOOKUP, BilbyPipeError

from ..detectors.network import detector_name, for_detector, interferometer_names
from ..errors import InputError, blaming
from ..open_data import find_event
from ..prior_text.cosmologies import checked_name
from ..sources import Model, find_model, model_of
from ..sources.approximants import check_approximant
from ..sources.lal_waveform import NeutronStars
from ..tables import numbers, read_table
from .ini import Ini

UNCERTAINTIES = tuple(
    f"spline_calibration_{kind}_uncertainty_dict" for kind in ("amplitude", "phase")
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
    try:
        yield
    except (BilbyPipeError, FileNotFoundError, ImportError) as error:
        raise InputError(f"{str(error).rstrip('.')}. Correct that setting.") from None


def imported(ini: Ini, setting: str, base: type | None = None) -> Any:
    """What a setting names by its dotted path.

    A class gets its arguments from the ini, so with no `base` to bound it, it could run a command.
    """
    path = getattr(ini.args, setting)
    module, _, name = path.rpartition(".")
    try:
        found = getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        ini.refuse(setting, f"{path} cannot be imported ({error}). Correct or remove it")
    if base and not (isinstance(found, type) and issubclass(found, base)):
        ini.refuse(setting, f"{path} is no subclass of bilby's {base.__name__}. Name one that is")
    return found


def checked_arguments(ini: Ini) -> Any:
    """The settings in the form that bilby_pipe needs. The ini keeps a refusal for each bad one."""
    args = copy.copy(ini.args)
    _check_waveform(ini)
    args.detectors = ini.attempt(_detectors, ini) or []
    if args.trigger_time is None and not (args.gaussian_noise or args.zero_noise):
        ini.refusals.append("there is no trigger-time. Give the event's GPS time or its name.")
    args.cosmology = ini.attempt(checked_name, args.cosmology)
    args.reference_frame = ini.attempt(_frame, ini)
    if args.time_reference not in {"geocent", *_sites()}:
        reason = "it is neither geocent nor one detector, such as H1"
        ini.attempt(ini.refuse, "time_reference", reason)
    for setting in ("minimum_frequency", "maximum_frequency"):
        setattr(args, setting, ini.attempt(_band_ends, ini, setting, args.detectors))
    if not 4 <= args.spline_calibration_nodes <= 1000:
        reason = "a spline takes from 4 to 1,000. Change it"
        ini.attempt(ini.refuse, "spline_calibration_nodes", reason)
    return args


def _check_waveform(ini: Ini) -> None:
    args = ini.args
    for approximant in filter(
        None, (args.waveform_approximant, args.injection_waveform_approximant)
    ):
        ini.attempt(check_approximant, approximant)
    if args.injection_frequency_domain_source_model:
        ini.attempt(find_model, args.injection_frequency_domain_source_model)
    for setting in ("conversion_function", "generation_function"):
        if setting in ini.changed and getattr(args, setting).lower() != "noconvert":
            ini.attempt(imported, ini, setting)
    for setting in sorted(ini.changed & {"waveform_generator", "injection_waveform_generator"}):
        ini.attempt(imported, ini, setting, WaveformGenerator)
    for setting in sorted(ini.changed):
        if setting.endswith(("constructor_dict", "waveform_arguments_dict", "waveform_arguments")):
            ini.attempt(ini.dictionary, setting)


def model_in(ini: Ini) -> Model:
    args = ini.args
    path = args.frequency_domain_source_model
    own = "." in path and not path.startswith(("gr_plugins.", "bilby_tgr.", "binary_"))
    model = model_of(imported(ini, "frequency_domain_source_model") if own else path)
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


def _stage_class() -> Any:
    from bilby_pipe.data_generation import DataGenerationInput  # slow to import

    class Stage(DataGenerationInput):
        model: Model | None = None
        """Takes the place of the ini's source model. It need have no importable name."""

        @property
        def bilby_frequency_domain_source_model(self) -> Any:
            return (
                self.model.function if self.model else super().bilby_frequency_domain_source_model
            )

        @property
        def parameter_conversion(self) -> Any:
            """The generation stage drops conversion-function, which the analysis stage takes."""
            chosen = Input.parameter_conversion.fget(self)
            return super().parameter_conversion if chosen in NeutronStars.conversions else chosen

    return Stage


@contextmanager
def stage_of(ini: Ini) -> Iterator[Any]:
    """bilby_pipe's reading of the settings, without those that we read ourselves.

    Give it its interferometers while this is open, since they may read the calibration envelopes.
    """
    args = checked_arguments(ini)
    ini.stop_if_refused()
    if "GW" in str(args.trigger_time).upper():  # bilby_pipe would ask GWOSC on every run
        with blaming("trigger-time"):
            args.trigger_time = find_event(args.trigger_time).gps
    args.idx, args.trigger_time, args.outdir = 0, args.trigger_time or 0, "unused"
    args.psd_dict = args.data_dict = args.channel_dict = args.prior_file = args.prior_dict = None
    args.likelihood_type, args.plot_data, args.conda_env = "GravitationalWaveTransient", False, None
    with tempfile.TemporaryDirectory() as folder:
        _set_calibration(ini, args, Path(folder))
        try:
            stage = _stage_class()(args, [], create_data=False)
        except (ValueError, AttributeError, TypeError, KeyError, SyntaxError, OSError) as error:
            raise InputError(
                f"bilby_pipe cannot use the settings: {str(error).rstrip('.')}. "
                "Check trigger-time, mode-array and the frequencies."
            ) from None
        modes = np.array(stage.mode_array or [], str)
        if modes.size and not all(re.fullmatch(r"-?\d+", part) for part in modes.ravel()):
            ini.refuse("mode_array", "it is not of the form [[2, 2], [2, -2]]")
        try:
            stage.calibration_prior  # noqa: B018 (it reads the envelopes, and keeps the priors)
        except (ValueError, TypeError) as error:
            ini.refuse("calibration_model", f"its priors fail: {error}. Check their settings")
        yield stage


def _detectors(ini: Ini) -> list[str]:
    if not ini.args.detectors:
        raise InputError("there are no detectors. Add a line like detectors = [H1, L1].")
    for name in ini.args.detectors:
        if not name.isalnum():  # bilby takes it for a path, and evaluates the file
            raise InputError(f"there is no detector {name}. Correct detectors.")
    return interferometer_names(ini.args.detectors)


def _sites() -> set[str]:
    """The detectors that a frame can be fixed to."""
    return {*Input.known_detectors.fget(None)} - {"ET"}


def _frame(ini: Ini) -> str:
    """The reference-frame in bilby's names. A single detector gives no axis, and so no frame."""
    if ini.args.reference_frame.lower() == "sky":
        return "sky"
    names = [detector_name(name) for name in re.findall(r"\w\w?", ini.args.reference_frame)]
    if not names or not {*names} <= _sites() or len({*names}) < len(names):
        ini.refuse("reference_frame", "it is neither sky nor two detectors, such as H1L1")
    return "".join(names) if len(names) > 1 else "sky"


def _for_each(entries: Any, names: list[str]) -> dict[str, Any]:
    """A setting by interferometer, under bilby's names."""
    return {name: value for name in names if (value := for_detector(entries, name)) is not None}


def _band_ends(ini: Ini, setting: str, detectors: list[str]) -> str | None:
    """A minimum or maximum frequency for each interferometer."""
    if (text := getattr(ini.args, setting)) is None:
        return None
    given = ini.dictionary(setting) or {} if "{" in text else text
    ends = _for_each(given, detectors)
    if "{" in text and "waveform" in given:
        ends["waveform"] = given["waveform"]
    try:
        ends = {name: float(value) for name, value in ends.items()}
    except TypeError, ValueError:
        ini.refuse(setting, "it is neither a number nor of the form {H1: 20, L1: 20}")
    nyquist = ini.args.sampling_frequency / 2
    if setting == "maximum_frequency" and max(ends.values(), default=0) > nyquist:
        ends = {name: min(value, nyquist) for name, value in ends.items()}
        ini.notes.append(
            f"as in bilby, the band ends at half the sampling-frequency, {nyquist:g} Hz, "
            "which is below maximum-frequency."
        )
    return str(ends)


def _set_calibration(ini: Ini, args: Any, folder: Path) -> None:
    """Gives bilby_pipe each setting for each interferometer. It knows neither ET1 nor I1."""
    if args.calibration_model is None:
        args.calibration_correction_type = "data"
        return
    envelopes = _for_each(_plain_envelopes(ini, folder), args.detectors)
    amplitudes, phases = (_for_each(ini.dictionary(s), args.detectors) for s in UNCERTAINTIES)
    missing = {*args.detectors} - {*envelopes} - ({*amplitudes} & {*phases})
    if missing and args.calibration_model == "Precomputed":  # a spline's may be among the priors
        ini.refuse("calibration_model", f"{', '.join(sorted(missing))} has no envelope. Give one")

    given = ini.args.calibration_correction_type
    given = ini.dictionary("calibration_correction_type") if "{" in (given or "") else given
    kinds = CALIBRATION_CORRECTION_TYPE_LOOKUP | _for_each(given, args.detectors)
    if unknown := [name for name in envelopes if name not in kinds]:
        ini.notes.append(f"the calibration-correction-type of {', '.join(unknown)} is data.")
    args.calibration_correction_type = str(dict.fromkeys(args.detectors, "data") | kinds)
    args.spline_calibration_envelope_dict = str(envelopes)
    vars(args).update(zip(UNCERTAINTIES, (str(amplitudes), str(phases)), strict=True))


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
