"""What every theory must do, checked at a run's own frequencies and binaries, or at examples."""

from inspect import getmembers, isroutine
from itertools import product

import numpy as np

from ..arrays import Array, Columns
from ..errors import InputError, suggestion
from .base import Binary, Mode, Parameter, Theory

POLARISATIONS = ("plus", "cross", "breathing", "longitudinal", "x", "y")
"""bilby's names."""
_MODES = [
    Mode(ell, m, helicity)
    for (ell, m), helicity in product(((2, 2), (2, 1), (3, 3), (3, 2), (4, 4)), (1, -1))
]
_FREQUENCY = np.geomspace(10, 2000, 64)[:, None]
_BINARIES = Binary(
    *np.transpose(
        [
            [12, 8, 400, 0.3, -0.2, 0, 0, 0.7, 1.0, 0.4],
            [30, 10, 2000, 0, 0.6, 0, 0, 2.1, 4.0, -0.9],
            [1.6, 1.2, 100, 0.02, 0.04, 200, 900, 1.2, 2.5, 0.1],
        ]
    )
)


def effect(theory: Theory, frequency: Array, binary: Binary, values: Columns) -> Array:
    """δΨ and the amplitude's departure from GR's, by mode or polarisation, frequency and binary.

    Frequencies are a column, and binaries a row. The dominant mode's two helicities come first.
    """
    if theory.defines("change"):
        changes = [theory.change(frequency, binary, mode, **values) for mode in _MODES]
    else:  # the other modes follow from this one
        changes = [theory.change(frequency, binary, _MODES[0], **values)] * 2
    rows = [(phase, amplitude - 1) for phase, amplitude in changes]
    extra = theory.extra_polarisations(frequency, binary, **values)
    for name, m in extra:
        if name not in POLARISATIONS[2:] or m not in (1, 2, 3, 4):
            raise InputError(
                f"{theory.name} has the polarisation {name} with m = {m}. Choose from "
                f"{', '.join(POLARISATIONS[2:])}, with m from 1 to 4."
            )
    # Such a phase means nothing where there is no amplitude, so only the second is GR's zero.
    rows += [(0, amplitude * np.exp(-1j * phase).real) for phase, amplitude in extra.values()]
    rows += [(0, amplitude * np.exp(-1j * phase).imag) for phase, amplitude in extra.values()]
    zeros = np.zeros(np.broadcast(frequency, binary.mass_1).shape)
    return np.array([[zeros + part for part in row] for row in rows]).swapaxes(0, 1)


def _checked_effect(theory: Theory, frequency: Array, binary: Binary, values: Columns) -> Array:
    columns = {name: np.full(np.shape(binary.mass_1), value) for name, value in values.items()}
    try:
        found = effect(theory, frequency, binary, columns)
        np.broadcast_to(theory.valid(binary, **columns), np.shape(binary.mass_1))
    except InputError:
        raise
    except Exception as error:  # a plugin's code can fail in any way
        raise InputError(
            f"{theory.name} fails on arrays ({type(error).__name__}: {error}). Write its methods "
            "with numpy operations that broadcast, and take each parameter by name."
        ) from None
    if np.iscomplexobj(found) or not np.isfinite(found).all():
        raise InputError(
            f"{theory.name} is not real and finite at {values}. Correct it, or if it needs ra and "
            "dec, set uses_sky = True."
        )
    return found


def _check_methods(theory: Theory) -> None:
    known = [name for name, _ in getmembers(Theory, isroutine) if not name.startswith("_")]
    for name, _ in getmembers(type(theory), isroutine):
        if not (name.startswith("_") or name in known):
            raise InputError(
                f"{theory.name} has a method {name}, which nothing would call. "
                f"{suggestion(name, known)} If it is a helper, start its name with _."
            )


def _example(parameter: Parameter) -> float:
    """A value well away from GR."""
    prior = parameter.default_prior
    if prior.is_fixed:
        return parameter.origin + 0.1
    ends = prior.rescale(np.array([0.9, 0.1]))
    return float(ends[np.argmax(np.abs(parameter.coefficient(ends)) * [1.01, 1])])


def check_contract(
    theory: Theory, frequency: Array = _FREQUENCY, binary: Binary = _BINARIES
) -> None:
    """GR at the null values, some effect away from them, and the declared powers."""
    for part in theory.parts:
        _check_methods(part)
    if np.any(_checked_effect(theory, frequency, binary, theory.nulls)):
        raise InputError(f"{theory.name} is not GR at its null values, {theory.nulls}. Correct it.")
    if theory.parameters and not any(p.is_deviation for p in theory.parameters):
        raise InputError(f"none of {theory.name}'s parameters turns it off. Give one a null.")
    for part, parameter in ((each, p) for each in theory.parts for p in each.parameters):
        if not parameter.is_deviation or part.needs_lal:
            continue
        value = _example(parameter)
        phase, amplitude = _checked_effect(
            part, frequency, binary, part.nulls | {parameter.name: value}
        )
        # A delay and a constant, if alike in each mode or m/2 times it, are GR's own freedom.
        slopes = np.diff(phase, axis=1) / np.diff(frequency, axis=0)
        straight = np.ptp(slopes, axis=1).max() <= 1e-9 * np.abs(slopes).max()
        if straight and not amplitude.any() and not part.defines("change"):
            raise InputError(
                f"{parameter.name} changes nothing in {theory.name} but the time or phase, in "
                "this band and for these binaries, so it cannot be measured. Correct the theory, "
                "the band or the priors."
            )
        if parameter.power is None:
            continue
        half = parameter.value(parameter.coefficient(value) / 2)
        halved = _checked_effect(part, frequency, binary, part.nulls | {parameter.name: half})[0]
        if not np.allclose(2 * halved, phase, rtol=1e-6, atol=1e-12 * np.abs(phase).max()):
            raise InputError(
                f"{theory.name}'s phase is not proportional to {parameter.name} to the power "
                f"{parameter.power:g}. Set that Parameter's power, to None if there is no such."
            )
