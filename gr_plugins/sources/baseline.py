"""What a GR waveform has to offer for theories to be built on it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from bilby.gw.conversion import convert_to_lal_binary_black_hole_parameters

from ..arrays import Array, Columns, Values
from ..errors import InputError
from ..theories import Theory

Settings = dict[str, Any]
"""bilby's waveform_arguments."""

type Modes = dict[tuple[int, int], Settings]
"""By ℓ and m, the settings that give that part of the signal alone. (2, 2) comes first."""

WHOLE: Modes = {(2, 2): {}}

PIPE_SETTINGS = frozenset(
    (
        *("waveform_approximant", "reference_frequency", "minimum_frequency", "maximum_frequency"),
        *("pn_spin_order", "pn_tidal_order", "pn_phase_order", "pn_amplitude_order"),
        *("catch_waveform_errors", "mode_array", "numerical_relativity_file"),
    )
)
"""bilby_pipe passes these to every source model."""


@dataclass(frozen=True)
class Signal:
    """Signals at 1 Mpc, each polarisation as Σ_m envelope × exp(−i phase) exp(im × orbital phase).

    The axes are binary, harmonic (the dominant one first), polarisation (for `envelope`) and
    frequency. The phase is unwrapped and carries the chirp, which leaves the envelope smooth, so
    both can be interpolated. A binary's signal is zero above its `last_frequency`.
    """

    envelope: Array
    phase: Array
    last_frequency: Array

    @classmethod
    def face_on(cls, amplitude: Array, chirp: Array, last_frequency: Values = np.inf) -> Signal:
        """One harmonic's h₊, from arrays by binary and frequency."""
        amplitude, chirp = np.atleast_2d(*np.broadcast_arrays(amplitude, chirp))
        last = np.full(len(chirp), np.ravel(last_frequency), float)
        return cls(amplitude[:, None, None], chirp[:, None], last)

    @property
    def amplitude(self) -> Array:
        """The first component's envelope."""
        return self.envelope[:, 0, 0]

    @property
    def chirp(self) -> Array:
        """The first harmonic's phase."""
        return self.phase[:, 0]

    @property
    def failed(self) -> Array:
        """Which binaries the waveform could not be made for."""
        return ~np.isfinite(self.envelope.sum((1, 2, 3)) + self.phase.sum((1, 2)))

    def ended(self, frequency: Array) -> Signal:
        """With the end made part of the envelope."""
        present = frequency <= self.last_frequency[:, None, None, None]
        return Signal(self.envelope * present, self.phase, np.full(len(present), np.inf))

    def zeroed(self, binaries: Array) -> Signal:
        envelope, phase = self.envelope.copy(), self.phase.copy()
        envelope[binaries], phase[binaries] = 0, 0
        return Signal(envelope, phase, np.where(binaries, np.inf, self.last_frequency))


class Baseline(ABC):
    """A family of GR waveforms."""

    name: str
    arguments: tuple[str, ...]
    """The parameters that its source models take, in order."""
    conversions: tuple[Any, ...] = (convert_to_lal_binary_black_hole_parameters,)
    """bilby's conversion functions that suit it, the usual one first."""

    @abstractmethod
    def polarizations(
        self, frequency: Array, parameters: Columns, settings: Settings, *, uniform: bool
    ) -> dict[str, Array] | None:
        """h₊ and h× of one binary, on bilby's uniform grid or at any frequencies."""

    @abstractmethod
    def harmonic(self, frequency: Array, columns: Columns, settings: Settings) -> Signal:
        """The dominant harmonic of many binaries, without precession.

        Beside the arguments, `columns` may have any `lal_parameters`, under the key "lal".
        """

    def carried(self, frequency: Array, columns: Columns, settings: Settings, m: int) -> Signal:
        """The dominant harmonic's chirp as harmonic m, which is at f when that is at 2f/m."""
        chirp = self.harmonic(2 * frequency / m, columns, settings)
        return Signal(
            np.sqrt(2 / m) * chirp.envelope, m / 2 * chirp.phase, m / 2 * chirp.last_frequency
        )

    def components(
        self, frequency: Array, columns: Columns, settings: Settings, modes: Modes
    ) -> Signal:
        """The whole signal of many binaries. This is that of a lone, aligned quadrupole."""
        chirp, cosine = self.harmonic(frequency, columns, settings), np.cos(columns["theta_jn"])
        factors = np.stack([(1 + cosine**2) / 2, -1j * cosine], axis=1)
        return replace(chirp, envelope=chirp.envelope * factors[:, None]).ended(frequency)

    @abstractmethod
    def band(self, settings: Settings) -> tuple[float, float]:
        """The frequencies outside which the waveform is zero on the uniform grid."""

    def lal_parameters(self, theory: Theory, values: Columns, settings: Settings) -> Columns:
        """The settings by which the baseline applies the theory itself, if it does."""
        return {}

    def check(self, theory: Theory, point: Columns, settings: Settings, *, uniform: bool) -> None:
        """Refuse settings that would be ignored, or with which the theory would come out wrong."""
        if theory.needs_lal:
            raise InputError(
                f"{theory.name} changes a term that the 2PN waveform does not have. "
                "Use the binary_black_hole baseline."
            )
        for key in settings.keys() - PIPE_SETTINGS:
            raise InputError(f"the 2PN waveform has no argument {key}. Remove it.")

    def modes(self, settings: Settings, *, by_ell: bool = False) -> Modes:
        """Unless `by_ell`, those of one m are together, under their lowest ℓ."""
        return WHOLE

    def harmonics(self, settings: Settings, modes: Modes) -> list[tuple[tuple[int, int], int]]:
        """For each harmonic of the `components`: its mode, and the m in its exp(im phase)."""
        return [(mode, mode[1]) for mode in modes]

    def by_mode(
        self, frequency: Array, parameters: Columns, settings: Settings, modes: Modes, uniform: bool
    ) -> Array | None:
        """One binary's h₊ and h×, for each of the modes."""
        found = []
        for only in modes.values():
            strain = self.polarizations(frequency, parameters, settings | only, uniform=uniform)
            if strain is None:
                return None
            found.append([strain["plus"], strain["cross"]])
        return np.array(found)

    def phase_is_a_factor(self, settings: Settings) -> bool:
        """Whether the orbital phase only multiplies the signal by exp(2i phase)."""
        return True

    def is_one_component(self, settings: Settings) -> bool:
        """Whether `harmonic` describes all of the signal."""
        return True

    def is_cheap(self, settings: Settings) -> bool:
        """Whether it can be computed at a few frequencies alone."""
        return True

    def falls_with_distance(self) -> bool:
        """Whether the signal is known to depend on distance only as 1/D."""
        return True

    def why_not_fast(self, point: Columns, settings: Settings) -> str | None:
        """Why neither `harmonic` nor `components` describes signals like this one, if so."""
        return None

    def without_shortcuts(self, settings: Settings) -> Settings:
        """The settings that turn off the waveform's own interpolation on a uniform grid."""
        return {}
