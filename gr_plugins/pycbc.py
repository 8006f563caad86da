"""Our waveforms as the PyCBC approximant ``"gr_plugins"``.

    get_fd_waveform(approximant="gr_plugins", source_model="binary_black_hole.massive_graviton",
                    baseline_approximant="IMRPhenomXAS", lambda_g=1e16, mass1=30, mass2=25, ...)

PyCBC imports this module whenever it starts, so bilby is imported only on use.
"""

from typing import Any

import numpy as np

from .arrays import Array, Columns
from .errors import InputError


def _arguments(params: dict[str, Any]) -> tuple[Any, Columns, dict[str, Any]]:
    """The model, its parameters and its settings, from PyCBC's."""
    import lalsimulation

    from .sources import find_model
    from .theories.registry import known_parameters

    model = find_model(params.get("source_model") or "(no source_model)")
    parameters = {name: params.get(name, null) for name, null in model.theory.nulls.items()}
    for name, parameter in known_parameters().items():
        if name not in parameters and params.get(name, parameter.null) != parameter.null:
            raise InputError(f"{model.path} has no parameter {name}. Choose its source_model.")
    masses, reference = (
        (params["mass1"], params["mass2"]),
        params.get("f_ref") or params.get("f_lower") or 20,
    )
    spins = [params.get(f"spin{body}{axis}") or 0.0 for body in "12" for axis in "xyz"]
    tides = {f"lambda_{body}": params.get(f"lambda{body}") or 0.0 for body in "12"}
    inclination, phase = params.get("inclination", 0.0), params.get("coa_phase", 0.0)
    if (any(spins) and "a_1" not in model.arguments) or (
        any(tides.values()) and "lambda_1" not in model.arguments
    ):
        raise InputError(f"{model.path} cannot have these spins or tides. Choose another baseline.")
    if any(spins[0:2] + spins[3:5]):
        angles = lalsimulation.SimInspiralTransformPrecessingWvf2PE(
            inclination, *spins, *masses, reference, phase
        )
    else:
        angles = (
            inclination,
            0,
            np.pi * (spins[2] < 0),
            np.pi * (spins[5] < 0),
            0,
            abs(spins[2]),
            abs(spins[5]),
        )
    names = "theta_jn", "phi_jl", "tilt_1", "tilt_2", "phi_12", "a_1", "a_2"
    parameters |= dict(zip(names, angles, strict=True)) | tides | {"phase": phase}
    parameters |= {
        "mass_1": masses[0],
        "mass_2": masses[1],
        "luminosity_distance": params.get("distance", 1.0),
    }
    settings = {"reference_frequency": reference}
    if approximant := params.get("baseline_approximant"):
        settings["waveform_approximant"] = approximant
    return model, parameters, settings


def _strain(frequency: Array, params: dict[str, Any], **more: Any) -> tuple[Array, Array]:
    model, parameters, settings = _arguments(params)
    strain = model.polarizations(frequency, parameters, settings | more)
    return strain["plus"], strain["cross"]


def waveform(**params: Any) -> tuple[Any, ...]:
    from pycbc.types import FrequencySeries

    step = params["delta_f"]
    frequency = np.arange(int((params.get("f_final") or 2048) / step) + 1) * step
    strain = _strain(frequency, params, minimum_frequency=params["f_lower"])
    return tuple(FrequencySeries(h, delta_f=step, epoch=-1 / step) for h in strain)


def waveform_sequence(**params: Any) -> tuple[Any, ...]:
    from pycbc.types import Array as PyCBCArray

    frequency = np.asarray(params["sample_points"], float)
    return tuple(map(PyCBCArray, _strain(frequency, params, frequencies=frequency)))


def length(**params: Any) -> float:
    """The signal's duration in seconds, with its dispersion and a margin."""
    from .theories import Binary

    model, parameters, _ = _arguments(params)
    binary, values = Binary.from_parameters(parameters), model.theory.own(parameters)
    times = model.arrival_times(params["f_lower"], np.inf, binary, values)
    return float(1.2 * np.ptp(np.append(times, 0)) + 0.5)
