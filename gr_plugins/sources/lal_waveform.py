"""LAL's approximants as baselines, for black holes and for neutron stars."""

from functools import cache
from typing import Any

import lal
import lalsimulation
import numpy as np
from bilby.gw import conversion, source

from ..arrays import Array, Columns
from ..errors import InputError, suggestion
from ..theories import Binary, Theory
from ..theories.dispersion import MEGAPARSEC
from . import phenom_p
from .baseline import PIPE_SETTINGS, Baseline, Modes, Settings, Signal
from .stationary_phase import inspiral_phase
from .unwrap import unwrapped_phase, with_lead_in

ONE_HARMONIC = ("IMRPhenomXAS", "IMRPhenomD", "TaylorF2")
"""Aligned-spin approximants with the (2, 2) mode alone. Their tidal versions count too."""

_ONLY_QUADRUPOLE = (*ONE_HARMONIC, "IMRPhenomPv2", "IMRPhenomXP")
_SEPARABLE_MODES = ("IMRPhenomXHM", "IMRPhenomXPHM")
_ALIGNED_TWINS = {"IMRPhenomPv2": "IMRPhenomD"} | dict.fromkeys(
    ("IMRPhenomXP", *_SEPARABLE_MODES), "IMRPhenomXAS"
)
_MODES = ((2, 2), (2, 1), (3, 3), (3, 2), (4, 4))


@cache
def _approximants() -> list[str]:
    return [
        lalsimulation.GetStringFromApproximant(number)
        for number in range(lalsimulation.NumApproximants)
        if lalsimulation.SimInspiralImplementedFDApproximants(number)
        or lalsimulation.SimInspiralImplementedTDApproximants(number)
    ]


def approximant_name(name: str) -> str:
    """LAL's own spelling, since it takes any letter case."""
    return next((known for known in _approximants() if known.lower() == name.lower()), name)


@cache
def check_approximant(name: str) -> None:
    if name not in (known := _approximants()):
        raise InputError(f"LAL has no waveform approximant {name}. {suggestion(name, known)}")


def _setter(key: str) -> Any:
    return getattr(lalsimulation, f"SimInspiralWaveformParamsInsert{key}", None)


def _to_end_of_band(frequency: Array, settings: Settings) -> Array:
    """The tidal IMRPhenomX models set their time origin by the last frequency asked for."""
    last = settings["maximum_frequency"]
    return np.append(frequency, last) if frequency[-1] < last < np.inf else frequency


class BlackHoles(Baseline):
    name = "binary_black_hole"
    arguments: tuple[str, ...] = (
        *("mass_1", "mass_2", "luminosity_distance", "a_1", "tilt_1", "phi_12"),
        *("a_2", "tilt_2", "phi_jl", "theta_jn", "phase"),
    )
    _on_grid = staticmethod(source.lal_binary_black_hole)
    _on_sequence = staticmethod(source.binary_black_hole_frequency_sequence)
    _default_approximant = "IMRPhenomPv2"
    _example_masses = (20.0, 15.0)

    def _filled(self, settings: Settings) -> Settings:
        """With the defaults of bilby's own source models."""
        return {
            "waveform_approximant": self._default_approximant,
            "reference_frequency": 50.0,
            "minimum_frequency": 20.0,
            "maximum_frequency": np.inf,
            "catch_waveform_errors": False,
            **dict.fromkeys(("pn_spin_order", "pn_tidal_order", "pn_phase_order"), -1),
            "pn_amplitude_order": 0,
            **settings,
        }

    def _approximant(self, settings: Settings) -> str:
        return settings.get("waveform_approximant", self._default_approximant)

    def _family(self, settings: Settings) -> str:
        return self._approximant(settings).partition("_NRTidal")[0]

    def polarizations(
        self, frequency: Array, parameters: Columns, settings: Settings, *, uniform: bool
    ) -> dict[str, Array] | None:
        if uniform:
            return self._on_grid(frequency, **parameters, **settings)
        deviates = any(key.startswith(("NonGR", "dQuadMon")) for key in settings)
        if deviates and self._approximant(settings) == "IMRPhenomPv2":
            black_holes = {key: parameters[key] for key in BlackHoles.arguments}
            return phenom_p.on_sequence(frequency, black_holes, self._filled(settings))
        start = self._precession_start(settings)
        early = int(start < frequency[0])
        asked = np.insert(frequency, 0, start) if early else frequency
        settings = {k: v for k, v in settings.items() if not k.endswith("imum_frequency")}
        strain = self._on_sequence(asked, **parameters, frequencies=asked, **settings)
        return strain and {name: values[early:] for name, values in strain.items()}

    def _precession_start(self, settings: Settings) -> float:
        """SpinTaylor angles start at the first frequency, which may not be above the reference."""
        if settings.get("PhenomXPrecVersion", 0) < 300:
            return np.inf
        settings = self._filled(settings)
        return min(settings["minimum_frequency"], settings["reference_frequency"] or np.inf)

    def _body_parameters(self, binary: Binary) -> Columns:
        return {}

    def harmonic(self, frequency: Array, columns: Columns, settings: Settings) -> Signal:
        binary, lal_parameters = Binary.from_parameters(columns), columns.get("lal", {})
        settings, family = self._filled(settings), self._family(settings)
        name = settings["waveform_approximant"]
        if family in _ALIGNED_TWINS:
            name, settings["mode_array"] = name.replace(family, _ALIGNED_TWINS[family]), None
        approximant = lalsimulation.GetApproximantFromString(name)
        dense, wanted = with_lead_in(frequency)
        asked = _to_end_of_band(dense, settings)
        sequence = lal.CreateREAL8Vector(len(asked))
        sequence.data = asked
        options = source.set_waveform_dictionary(dict(settings))
        varying = lal_parameters | self._body_parameters(binary)
        setters = [_setter(key) for key in varying]
        masses = binary.mass_1 * lal.MSUN_SI, binary.mass_2 * lal.MSUN_SI
        arrays = np.broadcast_arrays(*masses, binary.chi_1, binary.chi_2, *varying.values())
        rows = np.hstack(arrays).tolist()
        strain = np.zeros((len(rows), len(dense)), complex)
        for index, (mass_1, mass_2, chi_1, chi_2, *values) in enumerate(rows):
            for setter, value in zip(setters, values, strict=True):
                setter(options, value)
            if min(mass_1, mass_2, *values[len(lal_parameters) :]) < 0:
                strain[index] = np.nan
                continue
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
                strain[index] = plus.data.data[: len(dense)]
        chirp = inspiral_phase(dense, binary)
        phase = unwrapped_phase(np.log(dense), -np.angle(strain), strain != 0, chirp)
        return Signal.face_on(np.abs(strain[:, wanted]), phase[:, wanted])

    def carried(self, frequency: Array, columns: Columns, settings: Settings, m: int) -> Signal:
        """An odd m would show the phase's whole turns, so they are counted from the reference."""
        if m % 2 == 0:
            return super().carried(frequency, columns, settings, m)
        reference = m / 2 * (self._filled(settings)["reference_frequency"] or 20.0)
        bridge = np.geomspace(reference, frequency[0], 32 if reference < frequency[0] else 1)
        grid = np.union1d(frequency, bridge)
        chirp, at = super().carried(grid, columns, settings, m), np.searchsorted(grid, frequency)
        turns = np.floor(chirp.chirp[:, grid == reference] / (np.pi * m) + 0.1)
        return Signal.face_on(chirp.amplitude[:, at], chirp.chirp[:, at] - np.pi * m * turns)

    def components(
        self, frequency: Array, columns: Columns, settings: Settings, modes: Modes
    ) -> Signal:
        if self.is_one_component(settings):
            return super().components(frequency, columns, settings, modes)
        chirps = {m: Baseline.carried(self, frequency, columns, settings, m) for _, m in modes}
        phase = np.stack([chirps[m].chirp for _, m in modes], axis=1)
        asked = _to_end_of_band(frequency, self._filled(settings))
        lal_parameters = columns.get("lal", {})
        given = {key: columns[key] for key in self.arguments if key != "phase"} | lal_parameters
        strain = np.full((len(phase), len(modes), 2, len(asked)), np.nan, complex)
        for index, row in enumerate(np.hstack(np.broadcast_arrays(*given.values())).tolist()):
            if not np.isfinite(phase[index]).all():
                continue
            source = dict(zip(given, row, strict=True)) | {"luminosity_distance": 1, "phase": 0.0}
            own = settings | {key: source.pop(key) for key in lal_parameters}
            for n, only in enumerate(modes.values()):
                if h := self.polarizations(asked, source, own | only, uniform=False):
                    strain[index, n] = h["plus"], h["cross"]
        envelope = strain[..., : len(frequency)] * np.exp(1j * phase)[:, :, None]
        return Signal(envelope, phase, np.full(len(phase), np.inf))

    def band(self, settings: Settings) -> tuple[float, float]:
        settings = self._filled(settings)
        low, high = settings["minimum_frequency"], settings["maximum_frequency"]
        stops_short = self._family(settings) in ("IMRPhenomD", "IMRPhenomPv2")  # of the last bin
        return low, high * (1 - 1e-12 * stops_short)

    def lal_parameters(self, theory: Theory, values: Columns, settings: Settings) -> Columns:
        native = theory.lal_parameters(**values)
        # TaylorF2 lacks the negative orders. It is all inspiral, so the theory's own phase serves.
        if native and self._approximant(settings) == "TaylorF2" and not theory.needs_lal:
            return {} if any(_ignores(self, "TaylorF2", key, True) for key in native) else native
        return native

    def check(self, theory: Theory, point: Columns, settings: Settings, *, uniform: bool) -> None:
        approximant = self._approximant(settings)
        check_approximant(approximant)
        for key in settings.keys() - PIPE_SETTINGS - {"lal_waveform_dictionary"}:
            if _setter(key) is None:
                raise InputError(f"LAL has no waveform argument {key}. Correct or remove it.")
            try:
                if settings[key] is not None:
                    _setter(key)(lal.CreateDict(), settings[key])
            except TypeError, OverflowError:
                raise InputError(
                    f"LAL's waveform argument {key} cannot be {settings[key]}. Correct it."
                ) from None
        examples = {parameter.name: 1.0 for parameter in theory.parameters}
        keys = self.lal_parameters(theory, examples, settings)
        for key in keys:
            if _ignores(self, approximant, key, uniform):
                only = not _ignores(self, approximant, key, True)
                raise InputError(
                    f"LAL's {approximant} ignores {theory.name}"
                    + " in relative binning and multibanding" * only
                    + ". Use another approximant."
                    + f" {theory.name} is {theory.reference}." * bool(theory.reference)
                )
        known = (*_ONLY_QUADRUPOLE, *_SEPARABLE_MODES)
        alike = keys or (theory.propagation and not theory.defines("extra_polarisations"))
        if not (alike or self._family(settings) in known):
            raise InputError(
                f"{theory.name} changes each harmonic differently, which is not possible with "
                f"{approximant}. Use one of {', '.join(known)}."
            )

    def modes(self, settings: Settings, *, by_ell: bool = False) -> Modes:
        if self._family(settings) not in _SEPARABLE_MODES:
            return {(2, 2): {}}
        asked = settings.get("mode_array") or [(n, s * m) for n, m in _MODES for s in (1, -1)]
        if self._family(settings) == "IMRPhenomXPHM":  # it takes only positive m
            asked = [mode for mode in asked if int(mode[1]) > 0]
        modes: Modes = {}
        for mode in asked:
            ell, m = int(mode[0]), abs(int(mode[1]))
            key = ell if by_ell else max(m, 2), m
            modes.setdefault(key, {"mode_array": []})["mode_array"].append(mode)
        return dict(sorted(modes.items(), key=lambda item: (item[0] != (2, 2), item[0][1])))

    def phase_is_a_factor(self, settings: Settings) -> bool:
        return self._family(settings) in _ONLY_QUADRUPOLE

    def is_one_component(self, settings: Settings) -> bool:
        return self._family(settings) in ONE_HARMONIC

    def without_shortcuts(self, settings: Settings) -> Settings:
        keys = "PhenomXHMThresholdMband", "PhenomXPHMThresholdMband"
        return dict.fromkeys(keys, 0.0) if self._family(settings) in _SEPARABLE_MODES else {}

    def why_not_fast(self, point: Columns, settings: Settings) -> str | None:
        if self._family(settings) not in (known := (*ONE_HARMONIC, *_ALIGNED_TWINS)):
            return f"{self._approximant(settings)} is not one of {', '.join(known)}"
        if (2, 2) not in self.modes(settings, by_ell=True):
            return "mode_array leaves out the dominant harmonic"
        # The Phenom models have no such orders, but bilby starts them at a lower frequency.
        order = settings.get("pn_amplitude_order", 0)
        if order != 0 and settings.get("reference_frequency") == 0:
            return "pn_amplitude_order moves a reference_frequency of 0"
        if order > 0 and self._family(settings) == "TaylorF2":
            return "pn_amplitude_order is above 0"
        return None


class NeutronStars(BlackHoles):
    name = "binary_neutron_star"
    arguments = (*BlackHoles.arguments, "lambda_1", "lambda_2")
    # The second is a WaveformGenerator's default, and passes lambda_1 and lambda_2 through.
    conversions = (conversion.convert_to_lal_binary_neutron_star_parameters, *Baseline.conversions)
    _on_grid = staticmethod(source.lal_binary_neutron_star)
    _on_sequence = staticmethod(source.binary_neutron_star_frequency_sequence)
    _default_approximant = "IMRPhenomPv2_NRTidal"
    _example_masses = (1.5, 1.3)

    def _body_parameters(self, binary: Binary) -> Columns:
        # LAL derives a quadrupole from the tides only while it is zero, and then leaves it set.
        quadrupoles = {"dQuadMon1": 0.0, "dQuadMon2": 0.0}
        return {"TidalLambda1": binary.lambda_1, "TidalLambda2": binary.lambda_2, **quadrupoles}

    def check(self, theory: Theory, point: Columns, settings: Settings, *, uniform: bool) -> None:
        if theory.black_holes_only:
            raise InputError(f"{theory.name} is a test of black holes. Use binary_black_hole.")
        super().check(theory, point, settings, uniform=uniform)


@cache
def _ignores(baseline: BlackHoles, approximant: str, key: str, uniform: bool) -> bool:
    """LAL ignores some deviations in some approximants without a word, so try it."""
    frequency = np.arange(0 if uniform else 20, 1024.5, 0.5)
    binary = dict.fromkeys(baseline.arguments, 0.0) | {"luminosity_distance": 400.0}
    binary["mass_1"], binary["mass_2"] = baseline._example_masses
    binary["a_1"], binary["a_2"] = 0.4, 0.3
    settings = {"waveform_approximant": approximant, "reference_frequency": 20.0}
    try:
        gr, changed = (
            baseline.polarizations(frequency, binary, settings | extra, uniform=uniform) or {}
            for extra in ({}, {key: 0.1})
        )
    except RuntimeError:  # some approximants do refuse
        return True
    return np.array_equal(gr["plus"], changed["plus"])
