"""What a GR waveform has to offer for theories to be built on it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from bilby.gw.conversion import convert_to_lal_binary_black_hole_parameters

from ..arrays import Array, Columns
from ..errors import InputError
from ..theories import Binary, Theory

Settings = dict[str, Any]
"""bilby's waveform_arguments."""

PIPE_SETTINGS = frozenset(
    (
        *("waveform_approximant", "reference_frequency", "minimum_frequency", "maximum_frequency"),
        *("pn_spin_order", "pn_tidal_order", "pn_phase_order", "pn_amplitude_order"),
        *("catch_waveform_errors", "mode_array", "numerical_relativity_file"),
    )
)
"""bilby_pipe passes these to every source model."""


@dataclass(frozen=True)
class Harmonic:
    """Face-on signals at 1 Mpc with zero orbital phase, as amplitude × exp(−i phase).

    The arrays have a row for each binary and a column for each frequency. The phase is unwrapped,
    so both can be interpolated. A signal is zero above its `last_frequency`.
    """

    amplitude: Array
    phase: Array
    last_frequency: Array


@dataclass(frozen=True)
class Components:
    """Signals at 1 Mpc, as h₊ and h× = Σ_m envelope × exp(−i phase) exp(im × orbital phase).

    The axes are binary, harmonic, polarisation (for `envelope`) and frequency. The phase carries
    the chirp, which leaves the complex envelope smooth. `orders` are the m, with 2 first.
    """

    orders: tuple[int, ...]
    envelope: Array
    phase: Array


class Baseline(ABC):
    """A family of GR waveforms."""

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
    def harmonic(
        self, frequency: Array, binary: Binary, lal_parameters: Columns, settings: Settings
    ) -> Harmonic:
        """The dominant harmonic of many binaries, whose fields are columns, without precession."""

    def components(
        self, frequency: Array, parameters: Columns, lal_parameters: Columns, settings: Settings
    ) -> Components:
        """The whole signal of many binaries, where it has several `orders`."""
        raise NotImplementedError

    @abstractmethod
    def band(self, settings: Settings) -> tuple[float, float]:
        """The frequencies outside which the waveform is zero on the uniform grid."""

    def lal_parameters(self, theory: Theory, values: Columns, settings: Settings) -> Columns:
        """The settings by which the baseline applies the theory itself, if it does."""
        return {}

    def check(self, theory: Theory, settings: Settings, *, uniform: bool) -> None:
        """Refuse settings that would be ignored, or with which the theory would come out wrong."""
        if theory.needs_lal:
            raise InputError(
                f"{theory.name} changes a term that the 2PN waveform does not have. "
                "Use the binary_black_hole baseline."
            )
        for key in settings.keys() - PIPE_SETTINGS:
            raise InputError(f"the 2PN waveform has no argument {key}. Remove it.")

    def harmonics(self, settings: Settings) -> dict[int, Settings]:
        """For each azimuthal number m in the signal, the settings that give it alone."""
        return {2: {}}

    def phase_is_a_factor(self, settings: Settings) -> bool:
        """Whether the orbital phase only multiplies the signal by exp(2i phase)."""
        return True

    def orders(self, settings: Settings) -> list[int]:
        """The m of each component of the signal. With only one, `harmonic` describes all of it."""
        return [2]

    def why_not_fast(self, settings: Settings) -> str | None:
        """Why neither `harmonic` nor `components` describes the signal, or None if one does."""
        return None

    def without_shortcuts(self, settings: Settings) -> Settings:
        """The settings that turn off the waveform's own interpolation on a uniform grid."""
        return {}
