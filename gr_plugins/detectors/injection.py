"""Adding a simulated signal, under any theory, to a network's data."""

import copy
from collections.abc import Callable
from typing import Any

import bilby
import numpy as np
from bilby.gw.detector import Interferometer, InterferometerList

from ..arrays import Array, Columns, Values
from ..errors import InputError, suggestion
from ..sources import Model, model_of
from ..sources.parameters import DISTANCES, SPINS, spellings, to_source_arguments, with_distances
from ..theories import Binary
from ..theories.registry import known_parameters
from .network import is_simulated

SNR = "network_snr"
LOUDEST = 10_000
"""The highest network SNR of an injection."""
_PLACE = ("ra", "dec", "psi", "geocent_time")


def inject(
    network: InterferometerList,
    source_model: Any,
    parameters: Columns,
    *,
    waveform_arguments: dict[str, Any] | None = None,
    enforce_duration: bool = True,
    generator_class: Callable[..., Any] = bilby.gw.WaveformGenerator,
) -> Columns:
    """Adds the signal, and returns its parameters with both its distance and its SNR.

    Give ``luminosity_distance`` or ``network_snr``, the optimal SNR. Spins that are left out are
    zero, and deviations that are left out take their GR value. The points of a detector's
    calibration spline, such as ``recalib_H1_phase_0``, miscalibrate the signal.
    """
    model = model_of(source_model)
    generator = generator_class(
        duration=network.duration,
        sampling_frequency=network.sampling_frequency,
        start_time=network.start_time,
        frequency_domain_source_model=model.function,
        parameter_conversion=model.baseline.conversions[0],
        waveform_arguments={
            "minimum_frequency": min(ifo.minimum_frequency for ifo in network),
            **(waveform_arguments or {}),
        },
    )
    parameters = _completed(model, parameters, network)
    _check_time(network, parameters["geocent_time"])
    if wanted := parameters.pop(SNR, None):
        _check_loudness(wanted)
        for _ in range(50):  # one step, unless source-frame masses change with the distance
            ratio = _signals(network, generator, parameters)[1] / wanted
            parameters["luminosity_distance"] *= ratio
            if abs(ratio - 1) < 1e-8:
                break
    signals, snr = _signals(network, generator, parameters)
    _check_loudness(wanted or snr)
    first, last = arrival_span(network, model, to_source_arguments(parameters))
    wraps = bool(first < 0 or last > network.duration)
    if enforce_duration and wraps:
        raise InputError(
            f"the injected signal, with any dispersion, is longer than the segment allows: it "
            f"arrives from {first:.1f} s to {last:.1f} s into {network.duration:g} s of data. "
            "Raise duration, post-trigger-duration or minimum-frequency."
        )
    for ifo, signal in zip(network, signals, strict=True):
        ifo.strain_data.frequency_domain_strain = ifo.frequency_domain_strain + signal
        ifo.meta_data.pop("strain_id", None)  # these are no longer the recorded data
        name = _waveform(model, generator.waveform_arguments)
        ifo.meta_data["injected"] = (
            name if ifo.meta_data.get("injected", name) == name else "several"
        )
        ifo.meta_data |= {"injection_wraps": True} if wraps else {}
    return parameters | {SNR: snr}


def _waveform(model: Model, settings: dict[str, Any]) -> str:
    chosen = (settings.get(key) for key in ("waveform_approximant", "mode_array"))
    return " ".join(map(str, (model.baseline.name, *chosen)))


def holds_only(network: InterferometerList, model: Model, settings: dict[str, Any]) -> bool:
    """Whether these are simulated data, with no signal but ones of this baseline and waveform."""
    name = _waveform(model, settings)
    return is_simulated(network) and all(ifo.meta_data.get("injected") == name for ifo in network)


def _check_time(network: InterferometerList, time: float) -> None:
    start, end = network.start_time, network.start_time + network.duration
    if not start <= time <= end:
        raise InputError(
            f"the injection's geocent_time, {time:.2f}, is outside the data, which run from "
            f"{start:.2f} to {end:.2f}. Give it as a GPS time near trigger-time, or set "
            "trigger-time to it."
        )


def _check_loudness(snr: float) -> None:
    if not snr <= LOUDEST:
        raise InputError(
            f"the injection's network SNR is {snr:.3g}, and the limit is {LOUDEST:,}. "
            f"Check {SNR}, the distance (in Mpc) and the PSDs."
        )


def spline_keys(ifo: Interferometer, kinds: tuple[str, ...] = ("amplitude", "phase")) -> list[str]:
    """The parameters of a detector's calibration spline, if it has one."""
    model = ifo.calibration_model
    points = range(model.n_points if isinstance(model, bilby.gw.calibration.CubicSpline) else 0)
    return [f"{model.prefix}{kind}_{n}" for kind in kinds for n in points]


def _completed(model: Model, given: Columns, network: InterferometerList) -> Columns:
    try:
        parameters = {key: float(value) for key, value in given.items()}
    except (TypeError, ValueError) as error:
        raise InputError(f"each injection parameter must be a number: {error}.") from None
    for key in (key for key, value in parameters.items() if np.isnan(value)):
        raise InputError(f"the injection's {key} is NaN. Give it a value.")
    for key in (key for key in DISTANCES if not 0 < parameters.get(key, 1) < np.inf):
        raise InputError(f"the injection's {key} must be positive and finite.")
    if SNR in parameters:
        if {*DISTANCES} & {*parameters}:
            raise InputError(f"the injection has both a distance and {SNR}. Give one.")
        if parameters[SNR] <= 0:
            raise InputError(f"the injection's {SNR} must be positive.")
        parameters["luminosity_distance"] = 500.0
    parameters = model.theory.nulls | parameters
    for body in "12" if "a_1" in model.arguments else "":
        if not {f"a_{body}", f"chi_{body}"} & {*parameters}:
            parameters[f"chi_{body}"] = 0.0

    known = {*spellings(model.arguments), *_PLACE, SNR}
    known |= {k for ifo in network for k in spline_keys(ifo, ("amplitude", "phase", "frequency"))}
    for key, value in parameters.items():
        if key not in known and not _is_absent(key, value):
            raise InputError(
                f"{model.path} has no parameter {key} to inject. {suggestion(key, known)}"
            )
    converted = to_source_arguments(parameters)
    for key in (key for key in (*model.arguments, *_PLACE) if key not in converted):
        raise InputError(f"the injection lacks {key}, or what it can be derived from. Add it.")
    return parameters


def _is_absent(key: str, value: float) -> bool:
    """Whether this is a zero spin or tide, or a deviation's GR value, as in every model."""
    nulls = {name: parameter.null for name, parameter in known_parameters().items()}
    return value == (nulls | dict.fromkeys((*SPINS, "lambda_1", "lambda_2"), 0)).get(key)


def _signals(
    network: InterferometerList, generator: Any, parameters: Columns
) -> tuple[list[Array], float]:
    try:
        polarizations = generator.frequency_domain_strain(with_distances(parameters))
    except RuntimeError:
        polarizations = None
    if polarizations is None or not np.abs(polarizations["plus"]).sum() > 0:
        raise InputError("the injection's waveform fails, or is zero. Check its masses and spins.")
    signals = [_response(ifo, polarizations, parameters) for ifo in network]
    pairs = zip(network, signals, strict=True)
    return signals, float(np.sqrt(sum(ifo.optimal_snr_squared(h).real for ifo, h in pairs)))


def _response(ifo: Interferometer, polarizations: Any, parameters: Columns) -> Array:
    """The calibration is perfect except where the parameters say otherwise."""
    zeros = dict.fromkeys(spline_keys(ifo), 0.0)
    if parameters.keys().isdisjoint(zeros):
        ifo = copy.copy(ifo)
        ifo.calibration_model = bilby.gw.calibration.Recalibrate()
    return ifo.get_detector_response(polarizations, zeros | parameters)


def arrival_span(
    network: InterferometerList, model: Model, parameters: Columns
) -> tuple[Values, Values]:
    """When signals enter and leave the band, in seconds after the start of the segment.

    What arrives outside the segment wraps round to its other end.
    """
    low = min(ifo.minimum_frequency for ifo in network)
    high = max(ifo.maximum_frequency for ifo in network)
    values = {name: parameters[name] for name in model.deviations}
    times = model.arrival_times(low, high, Binary.from_parameters(parameters), values)
    times = times + (parameters["geocent_time"] - network.start_time)
    return times.min(axis=0), times.max(axis=0)
