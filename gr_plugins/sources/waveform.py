"""Baseline × theory: the one piece of code behind every source model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..arrays import Array, Columns, Values
from ..errors import InputError
from ..theories import Binary, Theory, get_theory
from .baseline import Baseline, Components, Harmonic, Settings
from .lal_waveform import BlackHoles, NeutronStars
from .parameters import TIDES
from .stationary_phase import StationaryPhase, inspiral_phase, isco_frequency

_ROUNDING = 1e-6  # of a tidal deformability
BASELINES: dict[str, Baseline] = {
    "binary_black_hole_2pn": StationaryPhase(),
    "binary_black_hole": BlackHoles(),
    "binary_neutron_star": NeutronStars(),
}


@dataclass(frozen=True)
class Waveform:
    """A theory on a baseline, both given by name."""

    baseline_name: str
    theory_name: str

    @property
    def baseline(self) -> Baseline:
        return BASELINES[self.baseline_name]

    @property
    def theory(self) -> Theory:
        return get_theory(self.theory_name)

    @property
    def path(self) -> str:
        return f"{__package__}.{self.baseline_name}.{self.theory_name}"

    @property
    def deviations(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.theory.parameters)

    @property
    def arguments(self) -> tuple[str, ...]:
        return self.baseline.arguments + self.deviations

    def under(self, theory_name: str) -> Self:
        return replace(self, theory_name=theory_name)

    def polarizations(
        self, frequency: Array, parameters: Columns, settings: Settings
    ) -> dict[str, Array] | None:
        """h₊ and h× of one binary, at the frequencies that bilby's likelihood asks for."""
        settings = dict(settings)
        edges = settings.pop("frequency_bin_edges", None)
        chosen = settings.pop("frequencies", None)  # multibanding
        if not settings.pop("fiducial", 1):  # relative binning
            chosen = edges
        uniform = chosen is None
        frequency = frequency if uniform else np.asarray(chosen, float)
        self.check(parameters, settings, uniform=uniform)

        native, ours = self._split(parameters, settings)
        arguments = {name: parameters[name] for name in self.baseline.arguments}
        # bilby's conversions round a black hole's zero, and LAL would take it for a neutron star.
        arguments |= {k: 0.0 for k in TIDES if abs(arguments.get(k, 1)) < _ROUNDING}
        binary = Binary.from_parameters(arguments)
        generated = any(not part.propagation for part in ours)
        total = {
            "plus": np.zeros(len(frequency), complex),
            "cross": np.zeros(len(frequency), complex),
        }
        for m, only in (self.baseline.harmonics(settings) if generated else {2: {}}).items():
            strain = self.baseline.polarizations(
                frequency, arguments, settings | native | only, uniform=uniform
            )
            if strain is None or not ours:
                return strain
            present = ((strain["plus"] != 0) | (strain["cross"] != 0)) & (frequency > 0)
            phase, amplitude = _change(ours, frequency[present], binary, parameters, m)
            factor = amplitude * np.exp(-1j * phase)
            for name, polarization in total.items():
                polarization[present] += strain[name][present] * factor
        return total

    def check(self, parameters: Columns, settings: Settings, *, uniform: bool) -> None:
        if "frequency_nodes_linear" in settings:
            raise InputError("a reduced basis built for GR cannot hold these models. Use another.")
        for part in self.theory.parts:
            self.baseline.check(part, settings, uniform=uniform)
            part.check(not self.baseline.phase_is_a_factor(settings), **part.own(parameters))

    def _split(self, parameters: Columns, settings: Settings) -> tuple[Columns, list[Theory]]:
        """What LAL is to apply, and the theories that are left for us."""
        native: Columns = {}
        ours = []
        for part in self.theory.parts:
            keys = self.baseline.lal_parameters(part, part.own(parameters), settings)
            native |= keys
            ours += [part] if part.parameters and not keys else []
        return native, ours

    def _as_columns(self, parameters: Columns) -> Columns:
        names = [name for name in self.arguments if name in parameters]
        arrays = np.broadcast_arrays(*(np.reshape(parameters[name], (-1, 1)) for name in names))
        return dict(zip(names, arrays, strict=True))

    def harmonic(self, frequency: Array, parameters: Columns, settings: Settings) -> Harmonic:
        """The dominant harmonic of many binaries. The distance matters only to the theory."""
        columns = self._as_columns(parameters)
        binary = Binary.from_parameters(columns)
        native, ours = self._split(columns, settings)
        gr = self.baseline.harmonic(frequency, binary, native, settings)
        phase, amplitude = _change(ours, frequency, binary, columns, 2)
        return Harmonic(gr.amplitude * amplitude, gr.phase + phase, gr.last_frequency)

    def components(self, frequency: Array, parameters: Columns, settings: Settings) -> Components:
        """Like `harmonic`, for signals that precess or have higher modes."""
        columns = self._as_columns(parameters)
        binary = Binary.from_parameters(columns)
        native, ours = self._split(columns, settings)
        signal = self.baseline.components(frequency, columns, native, settings)
        for index, m in enumerate(signal.orders):
            phase, amplitude = _change(ours, frequency, binary, columns, m)
            signal.phase[:, index] += phase
            signal.envelope[:, index] *= np.atleast_2d(amplitude)[:, None]
        return signal

    def change(self, frequency: Array, parameters: Columns) -> Array:
        """δΨ and the amplitude factor, stacked. Frequencies are a column, and binaries a row."""
        binary = Binary.from_parameters(parameters)
        changes = _change(self.theory.parts, frequency, binary, parameters, 2)
        return np.array(np.broadcast_arrays(*changes, frequency, binary.mass_1)[:2])

    def arrival_times(self, low: float, high: float, binary: Binary, values: Columns) -> Array:
        """When frequencies across a band arrive, in seconds after the GR coalescence.

        This uses the 2PN chirp, which is good to a few per cent, and the theory's group delay.
        """
        end = np.maximum(np.minimum(high, isco_frequency(binary)), low)
        frequency = np.geomspace(low, end, 32)

        def phase(f: Array) -> Array:
            return inspiral_phase(f, binary) + self.theory.phase(f, binary, **values)

        step = 1e-6 * frequency
        return (phase(frequency + step) - phase(frequency - step)) / (4 * np.pi * step)


def _change(
    theories: Sequence[Theory], frequency: Array, binary: Binary, parameters: Columns, m: int
) -> tuple[Values, Values]:
    """δΨ and the amplitude factor of harmonic m. An effect at the source gives (m/2) δΨ(2f/m)."""
    phase, amplitude = 0.0, 1.0
    for theory in theories:
        ratio, values = 1 if theory.propagation else m / 2, theory.own(parameters)
        phase = phase + ratio * theory.phase(frequency / ratio, binary, **values)
        amplitude = amplitude * theory.amplitude(frequency / ratio, binary, **values)
    return phase, amplitude
