"""LAL's binary black hole approximants as a baseline."""

from functools import cache
from typing import Any

import lal
import lalsimulation
import numpy as np
from bilby.gw import source

from ..arrays import Array, Columns
from ..errors import InputError, suggestion
from ..theories import Binary, Theory
from ..theories.dispersion import MEGAPARSEC
from .baseline import Baseline, Harmonic, Settings
from .stationary_phase import inspiral_phase
from .unwrap import unwrapped_phase, with_lead_in

ONE_HARMONIC = ("IMRPhenomXAS", "IMRPhenomD", "TaylorF2")
"""Aligned-spin approximants with the (2, 2) mode alone."""

_ONLY_QUADRUPOLE = (*ONE_HARMONIC, "IMRPhenomPv2", "IMRPhenomXP")

# Those of bilby.gw.source.lal_binary_black_hole.
_DEFAULTS: Settings = {
    "waveform_approximant": "IMRPhenomPv2",
    "reference_frequency": 50.0,
    "minimum_frequency": 20.0,
    "maximum_frequency": np.inf,
    "catch_waveform_errors": False,
    "pn_spin_order": -1,
    "pn_tidal_order": -1,
    "pn_phase_order": -1,
    "pn_amplitude_order": 0,
}


def approximant_of(settings: Settings) -> str:
    return (_DEFAULTS | settings)["waveform_approximant"]


@cache
def check_approximant(name: str) -> None:
    known = [
        lalsimulation.GetStringFromApproximant(number)
        for number in range(lalsimulation.NumApproximants)
        if lalsimulation.SimInspiralImplementedFDApproximants(number)
        or lalsimulation.SimInspiralImplementedTDApproximants(number)
    ]
    if name not in known:
        raise InputError(f"LAL has no waveform approximant {name}. {suggestion(name, known)}")


class LALWaveform(Baseline):
    arguments = (
        *("mass_1", "mass_2", "luminosity_distance", "a_1", "tilt_1", "phi_12"),
        *("a_2", "tilt_2", "phi_jl", "theta_jn", "phase"),
    )

    def polarizations(
        self, frequency: Array, parameters: Columns, settings: Settings, *, uniform: bool
    ) -> dict[str, Array] | None:
        if uniform:
            return source.lal_binary_black_hole(frequency, **parameters, **settings)
        settings = {k: v for k, v in settings.items() if not k.endswith("imum_frequency")}
        return source.binary_black_hole_frequency_sequence(
            frequency, **parameters, frequencies=frequency, **settings
        )

    def harmonic(
        self, frequency: Array, binary: Binary, lal_parameters: Columns, settings: Settings
    ) -> Harmonic:
        settings = _DEFAULTS | settings
        approximant = lalsimulation.GetApproximantFromString(settings["waveform_approximant"])
        dense, wanted = with_lead_in(frequency)
        sequence = lal.CreateREAL8Vector(len(dense))
        sequence.data = dense
        options = source.set_waveform_dictionary(dict(settings))
        setters = [_setter(key) for key in lal_parameters]
        columns = np.broadcast_arrays(
            binary.mass_1 * lal.MSUN_SI,
            binary.mass_2 * lal.MSUN_SI,
            binary.chi_1,
            binary.chi_2,
            *lal_parameters.values(),
        )
        rows = np.hstack(columns).tolist()
        strain = np.zeros((len(rows), len(dense)), complex)
        for index, (mass_1, mass_2, chi_1, chi_2, *values) in enumerate(rows):
            for setter, value in zip(setters, values, strict=True):
                setter(options, value)
            try:
                plus, _ = lalsimulation.SimInspiralChooseFDWaveformSequence(
                    *(0.0, mass_1, mass_2, 0.0, 0.0, chi_1, 0.0, 0.0, chi_2),
                    *(settings["reference_frequency"], MEGAPARSEC, 0.0),
                    *(options, approximant, sequence),
                )
            except RuntimeError as error:
                if not (settings["catch_waveform_errors"] and "domain error" in str(error)):
                    raise
                strain[index] = np.nan
            else:
                strain[index] = plus.data.data
        chirp = inspiral_phase(dense, binary)
        phase = unwrapped_phase(np.log(dense), -np.angle(strain), strain != 0, chirp)
        return Harmonic(np.abs(strain[:, wanted]), phase[:, wanted], np.full(len(rows), np.inf))

    def band(self, settings: Settings) -> tuple[float, float]:
        settings = _DEFAULTS | settings
        return settings["minimum_frequency"], settings["maximum_frequency"]

    def lal_parameters(self, theory: Theory, values: Columns) -> Columns:
        return theory.lal_parameters(**values)

    def check(self, theory: Theory, settings: Settings, *, uniform: bool) -> None:
        _check_theory(self, theory, approximant_of(settings), uniform)
        for key in settings.keys() - _DEFAULTS.keys() - _BILBY_SETTINGS:
            if _setter(key) is None:
                raise InputError(f"LAL has no waveform argument {key}. Correct or remove it.")

    def phase_is_a_factor(self, settings: Settings) -> bool:
        return approximant_of(settings) in _ONLY_QUADRUPOLE

    def why_not_one_harmonic(self, settings: Settings) -> str | None:
        if approximant_of(settings) not in ONE_HARMONIC:
            return f"{approximant_of(settings)} is not one of {', '.join(ONE_HARMONIC)}"
        if settings.get("pn_amplitude_order", 0) != 0:
            return "pn_amplitude_order is not 0"
        return None


_BILBY_SETTINGS = {"mode_array", "numerical_relativity_file", "lal_waveform_dictionary"}


def _setter(key: str) -> Any:
    return getattr(lalsimulation, f"SimInspiralWaveformParamsInsert{key}", None)


@cache
def _check_theory(baseline: LALWaveform, theory: Theory, approximant: str, uniform: bool) -> None:
    """LAL ignores some deviations in some approximants without a word, so try each one."""
    check_approximant(approximant)
    keys = theory.lal_parameters(**{parameter.name: 1.0 for parameter in theory.parameters})
    if not keys and not theory.propagation and approximant not in _ONLY_QUADRUPOLE:
        raise InputError(
            f"{theory.name} changes each harmonic differently, which is not possible with "
            f"{approximant}. Use one of {', '.join(_ONLY_QUADRUPOLE)}."
        )
    frequency = np.arange(0 if uniform else 20, 512.5, 0.5)
    binary = dict.fromkeys(baseline.arguments, 0.0)
    binary.update(mass_1=20.0, mass_2=15.0, luminosity_distance=400.0)

    def strain(**extra: float) -> Array:
        settings = {"waveform_approximant": approximant, "reference_frequency": 20.0, **extra}
        polarizations = baseline.polarizations(frequency, binary, settings, uniform=uniform)
        assert polarizations is not None
        return polarizations["plus"]

    for key in keys:
        if np.array_equal(strain(), strain(**{key: 0.1})):
            where = "" if uniform else " in relative binning and multibanding"
            raise InputError(
                f"LAL's {approximant} ignores {theory.name} ({key}){where}. "
                "Use an IMRPhenomX approximant."
            )
