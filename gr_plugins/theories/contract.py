"""What every theory must do, checked on a few example binaries."""

from functools import cache

import numpy as np

from ..arrays import Columns, Values
from ..errors import InputError
from .base import Binary, Theory

_FREQUENCY = np.linspace(20, 200, 10)
_BINARIES = Binary(*np.array([[12, 8, 400, 0.3, -0.2], [30, 10, 2000, 0, 0.6]]).T[..., None])


def _change(theory: Theory, values: Columns) -> tuple[Values, Values]:
    """δΨ and the amplitude factor less one, by binary and frequency."""
    columns = {name: np.full((2, 1), value) for name, value in values.items()}
    try:
        phase = theory.phase(_FREQUENCY, _BINARIES, **columns) + np.zeros((2, 10))
        amplitude = theory.amplitude(_FREQUENCY, _BINARIES, **columns) - np.ones((2, 10))
    except Exception as error:  # a plugin's code can fail in any way
        raise InputError(
            f"{theory.name} fails on arrays ({type(error).__name__}: {error}). Write its methods "
            "with numpy operations that broadcast, and take each parameter by name."
        ) from None
    if not np.isfinite(phase + amplitude).all() or np.iscomplexobj(phase + amplitude):
        raise InputError(f"{theory.name} is not real and finite at {values}. Correct it.")
    return phase, amplitude


@cache
def check_contract(theory: Theory) -> None:
    """GR at the null values, an effect away from them, and the declared powers."""
    nulls = {parameter.name: parameter.null for parameter in theory.parameters}
    if np.any(_change(theory, nulls)):
        raise InputError(f"{theory.name} is not GR at its null values, {nulls}. Correct it.")
    for parameter in theory.parameters:
        if parameter.setting or any(part.needs_lal for part in theory.parts):
            continue
        prior = parameter.default_prior
        value = 0.1 if prior.is_fixed else prior.rescale(0.1 if parameter.power < 0 else 0.9)
        phase, amplitude = _change(theory, nulls | {parameter.name: value})
        curvature = np.abs(np.diff(phase, 2)).max()
        if curvature <= 1e-9 * np.abs(phase).max() and not np.ptp(amplitude, axis=1).any():
            raise InputError(
                f"{parameter.name} changes nothing in {theory.name} but the time, phase or "
                "distance, so it cannot be measured. Correct the theory."
            )
        doubled = _change(theory, nulls | {parameter.name: 2 * value})[0]
        if not np.allclose(doubled, 2.0**parameter.power * phase, rtol=1e-6, atol=0):
            raise InputError(
                f"{theory.name}'s phase is not proportional to {parameter.name} to the power "
                f"{parameter.power:g}. Set that Parameter's power, or choose another parameter."
            )
