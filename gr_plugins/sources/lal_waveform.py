"""LAL's approximants as baselines, for black holes and for neutron stars."""

from functools import cache

import lal
import lalsimulation
import numpy as np
from bilby.gw import conversion, source

from ..arrays import Array, Columns
from ..errors import InputError
from ..theories import Binary, Theory
from . import lal_sequence, phenom_p
from .approximants import FAMILIES, Family, check_approximant
from .baseline import PIPE_SETTINGS, WHOLE, Baseline, Modes, Settings, Signal
from .lal_sequence import setter
from .on_grid import GridBaseline
from .parameters import TIDES
from .stationary_phase import inspiral_phase
from .symmetries import Symmetries, fourier_phases, probe
from .unwrap import unwrapped_phase, with_lead_in

_ROUNDING = 1e-6  # of a tidal deformability
_TILTED = {"a_1": 0.3, "tilt_1": 1.0, "phi_jl": 2.0}


def _to_end_of_band(frequency: Array, settings: Settings) -> Array:
    """Some tidal models set their time origin by the last frequency asked for."""
    last = settings["maximum_frequency"]
    return np.append(frequency, last) if frequency[-1] < last < np.inf else frequency


class BlackHoles(GridBaseline):
    name = "binary_black_hole"
    arguments: tuple[str, ...] = (
        *("mass_1", "mass_2", "luminosity_distance", "a_1", "tilt_1", "phi_12"),
        *("a_2", "tilt_2", "phi_jl", "theta_jn", "phase"),
    )
    _at_all_frequencies = staticmethod(source.lal_binary_black_hole)
    _on_sequence = staticmethod(source.binary_black_hole_frequency_sequence)
    _default_approximant = "IMRPhenomPv2"
    stand_in = "IMRPhenomXAS"
    """An aligned quadrupole that chirps like any of them."""
    _examples: tuple[Columns, ...] = ({"mass_1": 20.0, "mass_2": 12.0},)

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

    def approximant(self, settings: Settings) -> str:
        return settings.get("waveform_approximant", self._default_approximant)

    def _family(self, settings: Settings) -> str:
        return self.approximant(settings).partition("_NRTidal")[0]

    def _known(self, settings: Settings) -> Family | None:
        return FAMILIES.get(self._family(settings))

    def symmetries(self, settings: Settings) -> Symmetries:
        if family := self._known(settings):
            orders = tuple(m for _, m in self.modes(settings))
            return Symmetries(orders, True, not family.twin, True, True)
        fixed = {k: v for k, v in settings.items() if not k.startswith(("NonGR", "dQuadMon"))}
        return _probed(self, _Hashable(fixed | {"maximum_frequency": 512.0}))

    def polarizations(
        self, frequency: Array, parameters: Columns, settings: Settings, *, uniform: bool
    ) -> dict[str, Array] | None:
        parameters = parameters | _without_rounding(parameters)
        if uniform:
            return self._at_all_frequencies(frequency, **parameters, **settings)
        if self._needs_phenom_p(settings):
            black_holes = {key: parameters[key] for key in BlackHoles.arguments}
            return phenom_p.on_sequence(frequency, black_holes, self._filled(settings))
        asked = self._from_start(frequency, settings)
        settings = {k: v for k, v in settings.items() if not k.endswith("imum_frequency")}
        strain = self._on_sequence(asked, **parameters, frequencies=asked, **settings)
        return strain and {name: values[-len(frequency) :] for name, values in strain.items()}

    def _needs_phenom_p(self, settings: Settings) -> bool:
        deviates = any(key.startswith(("NonGR", "dQuadMon")) for key in settings)
        return deviates and self.approximant(settings) == "IMRPhenomPv2"

    def _integrates_angles(self, settings: Settings) -> bool:
        family = self._known(settings) or Family()
        return settings.get("PhenomXPrecVersion", 300 * family.spin_taylor) >= 300

    def _start(self, settings: Settings) -> float:
        settings = self._filled(settings)
        return min(settings["minimum_frequency"], settings["reference_frequency"] or np.inf)

    def _from_start(self, frequency: Array, settings: Settings) -> Array:
        """SpinTaylor angles start at the first frequency, which may not be above the reference."""
        early = self._integrates_angles(settings) and self._start(settings) < frequency[0]
        return np.insert(frequency, 0, self._start(settings)) if early else frequency

    def _body_parameters(self, binary: Binary) -> Columns:
        return {}

    def _varying(self, columns: Columns) -> Columns:
        return columns.get("lal", {}) | self._body_parameters(Binary.from_parameters(columns))

    def harmonic(self, frequency: Array, columns: Columns, settings: Settings) -> Signal:
        found = self.symmetries(settings)
        if not (found.one_component and found.on_sequence):
            return super().harmonic(frequency, columns, self._filled(settings))
        binary, settings = Binary.from_parameters(columns), self._filled(settings)
        dense, wanted = with_lead_in(frequency)
        given = lal_sequence.face_on(binary), self._varying(columns), settings
        strain = lal_sequence.strains(_to_end_of_band(dense, settings), *given, 1)
        strain, chirp = strain[:, 0, : len(dense)], inspiral_phase(dense, binary)
        phase = unwrapped_phase(np.log(dense), -np.angle(strain), strain != 0, chirp)
        return Signal.face_on(np.abs(strain[:, wanted]), phase[:, wanted])

    def _twin(self, frequency: Array, columns: Columns, settings: Settings) -> Signal:
        family, name = self._known(settings), self.stand_in
        if family and family.twin:
            name = self.approximant(settings).replace(self._family(settings), family.twin)
        aligned = {"waveform_approximant": name, "mode_array": None}
        return self.harmonic(frequency, columns, settings | aligned)

    def _step(self, length: float, settings: Settings) -> float:
        """LAL cuts a time-domain waveform to the length that the grid implies."""
        approximant = lalsimulation.GetApproximantFromString(self.approximant(settings))
        if lalsimulation.SimInspiralImplementedFDApproximants(approximant):
            return super()._step(length, settings)
        return 2 ** -np.ceil(np.log2(3 * length + 2))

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

    def harmonics(self, settings: Settings, modes: Modes) -> list[tuple[tuple[int, int], int]]:
        family = self._known(settings)
        asymmetric = (
            family and family.asymmetric and settings.get("PhenomXAntisymmetricWaveform", 1)
        )
        return super().harmonics(settings, modes) + [((2, 2), 1)] * bool(asymmetric)

    def components(
        self, frequency: Array, columns: Columns, settings: Settings, modes: Modes
    ) -> Signal:
        found, settings = self.symmetries(settings), self._filled(settings)
        if found.one_component or not found.on_sequence:
            return super().components(frequency, columns, settings, modes)
        phase = self._chirps(frequency, columns, settings, [m for _, m in modes])
        if self._known(settings):
            each = [settings | only for only in modes.values()]
            strain = self._strains(frequency, columns, 0.0, each)
            _separated(strain.swapaxes(0, 1), modes)
        else:
            phases, transform = fourier_phases(m for _, m in modes)
            turned = [self._strains(frequency, columns, angle, [settings]) for angle in phases]
            strain = np.einsum("mk,knpf->nmpf", transform, np.array(turned)[:, :, 0])
        if len(self.harmonics(settings, modes)) > len(modes):
            # Half a turn reverses the antisymmetric part alone. It chirps at half the rate.
            half_turn = self._strains(frequency, columns, np.pi, each[:1])
            strain = np.concatenate([strain, (strain[:, :1] - half_turn) / 2], axis=1)
            strain[:, 0] -= strain[:, -1]
            phase = np.concatenate([phase, phase[:, :1] / 2], axis=1)
        strain *= np.exp(1j * phase)[:, :, None]
        return Signal(strain, phase, np.full(len(phase), np.inf))

    def _strains(
        self, frequency: Array, columns: Columns, phase: float, each: list[Settings]
    ) -> Array:
        """By binary, by each of these settings, by polarisation and by frequency."""
        if self._needs_phenom_p(each[0] | columns.get("lal", {})):
            failed = np.full((1, 2, len(frequency)), np.nan)
            return np.array(
                [
                    self.by_mode(frequency, binary, own, WHOLE, False)
                    if np.isfinite([*binary.values()]).all()
                    else failed
                    for binary, own in self._binaries(columns, each[0])
                ]
            )
        rows = lal_sequence.inclined(columns, phase, each[0]["reference_frequency"])
        found = []
        for settings in each:
            early = self._from_start(frequency, settings)
            given = _to_end_of_band(early, settings), rows, self._varying(columns), settings
            found.append(
                lal_sequence.strains(*given)[..., len(early) - len(frequency) : len(early)]
            )
        return np.stack(found, axis=1)

    def band(self, settings: Settings) -> tuple[float, float]:
        settings = self._filled(settings)
        low, high = settings["minimum_frequency"], settings["maximum_frequency"]
        stops_short = self._family(settings) in ("IMRPhenomD", "IMRPhenomPv2")  # of the last bin
        return low, high * (1 - 1e-12 * stops_short)

    def lal_parameters(self, theory: Theory, values: Columns, settings: Settings) -> Columns:
        native = theory.lal_parameters(**values)
        # TaylorF2 lacks the negative orders. It is all inspiral, so the theory's own phase serves.
        if native and self.approximant(settings) == "TaylorF2" and not theory.needs_lal:
            return {} if any(_ignores(self, "TaylorF2", key, True) for key in native) else native
        return native

    def check(self, theory: Theory, point: Columns, settings: Settings, *, uniform: bool) -> None:
        approximant = self.approximant(settings)
        check_approximant(approximant)
        for key in settings.keys() - PIPE_SETTINGS - {"lal_waveform_dictionary"}:
            if setter(key) is None:
                raise InputError(f"LAL has no waveform argument {key}. Correct or remove it.")
            try:
                if settings[key] is not None:
                    setter(key)(lal.CreateDict(), settings[key])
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
        if not (keys or self._known(settings)):
            self._check_split(theory, settings)

    def modes(self, settings: Settings, *, by_ell: bool = False) -> Modes:
        if not (family := self._known(settings)):
            return super().modes(settings)
        asked = settings.get("mode_array") or [(n, s * m) for n, m in family.modes for s in (1, -1)]
        modes: Modes = {}
        for mode in asked if family.modes else ():
            ell, m = int(mode[0]), abs(int(mode[1]))
            if int(mode[1]) > 0 or not family.precesses:  # those take only positive m
                key = ell if by_ell else max(m, 2), m
                modes.setdefault(key, {"mode_array": []})["mode_array"].append(mode)
        ordered = dict(sorted(modes.items(), key=lambda item: (item[0] != (2, 2), item[0][1])))
        if (2, 1) in modes and (2, 2) in modes and self._integrates_angles(settings):
            # Alone, it would start the angles too late. `_separated` takes the other out again.
            ordered[2, 1]["mode_array"] += ordered[2, 2]["mode_array"]
        return ordered or WHOLE

    def by_mode(
        self, frequency: Array, parameters: Columns, settings: Settings, modes: Modes, uniform: bool
    ) -> Array | None:
        strain = super().by_mode(frequency, parameters, settings, modes, uniform)
        return None if strain is None else _separated(strain, modes)

    def phase_is_a_factor(self, settings: Settings) -> bool:
        if family := self._known(settings):
            return not family.modes
        return self.symmetries(settings).orders == (2,) and self.symmetries(settings).splits_exactly

    def without_shortcuts(self, settings: Settings) -> Settings:
        keys = "PhenomXHMThresholdMband", "PhenomXPHMThresholdMband"
        return dict.fromkeys(keys, 0.0) if (self._known(settings) or Family()).modes else {}

    def why_not_fast(self, point: Columns, settings: Settings) -> str | None:
        if reason := super().why_not_fast(point, settings):
            return reason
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
    _at_all_frequencies = staticmethod(source.lal_binary_neutron_star)
    _on_sequence = staticmethod(source.binary_neutron_star_frequency_sequence)
    _default_approximant = "IMRPhenomPv2_NRTidal"
    stand_in = "IMRPhenomXAS_NRTidalv2"
    _examples = (
        {"mass_1": 1.6, "mass_2": 1.2, "lambda_1": 200.0, "lambda_2": 600.0},
        {"mass_1": 6.0, "mass_2": 1.4, "lambda_2": 500.0},
    )

    def _body_parameters(self, binary: Binary) -> Columns:
        # LAL derives a quadrupole from the tides only while it is zero, and then leaves it set.
        quadrupoles = {"dQuadMon1": 0.0, "dQuadMon2": 0.0}
        tides = _without_rounding(
            {"lambda_1": binary.lambda_1, "lambda_2": binary.lambda_2}
        ).values()
        return dict(zip(("TidalLambda1", "TidalLambda2"), tides, strict=True)) | quadrupoles

    def check(self, theory: Theory, point: Columns, settings: Settings, *, uniform: bool) -> None:
        if theory.black_holes_only:
            raise InputError(f"{theory.name} is a test of black holes. Use binary_black_hole.")
        super().check(theory, point, settings, uniform=uniform)


def _separated(strain: Array, modes: Modes) -> Array:
    """Subtracts the first part, in place, from any other that was made together with it."""
    first, *others = (only.get("mode_array", [None]) for only in modes.values())
    for index, own in enumerate(others, start=1):
        if first[0] is not None and first[0] in own:
            strain[index] -= strain[0]
    return strain


def _without_rounding(parameters: Columns) -> Columns:
    """bilby's conversions round a black hole's zero, and LAL would take it for a neutron star."""
    tides = {key: parameters[key] for key in TIDES if key in parameters}
    return {key: value * (abs(value) > _ROUNDING) + 0.0 for key, value in tides.items()}


class _Hashable(Settings):
    def __hash__(self) -> int:  # type: ignore[override]
        return hash(repr(self))


def _example(baseline: BlackHoles, index: int = 0) -> Columns:
    binary = dict.fromkeys(baseline.arguments, 0.0) | {"luminosity_distance": 400.0}
    return binary | baseline._examples[index]


@cache
def _probed(baseline: BlackHoles, settings: _Hashable) -> Symmetries:
    examples = [_example(baseline, index) for index in range(len(baseline._examples))]
    return probe(
        lambda f, binary, uniform: baseline.polarizations(f, binary, settings, uniform=uniform),
        [binary | spins for binary in examples for spins in (_TILTED, {"a_1": 0.1}, {})],
    )


@cache
def _ignores(baseline: BlackHoles, approximant: str, key: str, uniform: bool) -> bool:
    """LAL ignores some deviations in some approximants without a word, so try it."""
    frequency = np.arange(0 if uniform else 20, 1024.5, 0.5)
    binary = _example(baseline, -("NSBH" in approximant)) | {"a_1": 0.4, "a_2": 0.3}
    settings = {"waveform_approximant": approximant, "reference_frequency": 20.0}
    try:
        gr, changed = (
            baseline.polarizations(frequency, binary, settings | extra, uniform=uniform) or {}
            for extra in ({}, {key: 0.1})
        )
    except RuntimeError:  # some approximants do refuse
        return True
    return np.array_equal(gr["plus"], changed["plus"])
