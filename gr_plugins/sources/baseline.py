"""What a GR waveform has to offer for theories to be built on it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from ..arrays import Array, Columns
from ..theories import Binary, Theory

Settings = dict[str, Any]
"""bilby's waveform_arguments."""


@dataclass(frozen=True)
class Harmonic:
    """Face-on signals at 1 Mpc with zero orbital phase, as amplitude × exp(−i phase).

    The arrays have a row for each binary and a column for each frequency. The phase is unwrapped,
    so both can be interpolated. A signal is zero above its `last_frequency`.
    """

    amplitude: Array
    phase: Array
    last_frequency: Array


class Baseline(ABC):
    """A family of GR waveforms."""

    arguments: tuple[str, ...]
    """The parameters that its source models take, in order."""

    @abstractmethod
    def polarizations(
        self, frequency: Array, parameters: Columns, settings: Settings, *, uniform: bool
    ) -> dict[str, Array] | None:
        """h₊ and h× of one binary, on bilby's uniform grid or at any frequencies."""

    @abstractmethod
    def harmonic(
        self, frequency: Array, binary: Binary, lal_parameters: Columns, settings: Settings
    ) -> Harmonic:
        """The dominant harmonic of many binaries, whose fields are columns."""

    @abstractmethod
    def band(self, settings: Settings) -> tuple[float, float]:
        """The frequencies outside which the waveform is zero on the uniform grid."""

    def lal_parameters(self, theory: Theory, values: Columns) -> Columns:
        """The settings by which the baseline applies the theory itself, if it does."""
        return {}

    def check(self, theory: Theory, settings: Settings, *, uniform: bool) -> None:  # noqa: B027
        """Refuse settings with which the theory would come out wrong."""

    def phase_is_a_factor(self, settings: Settings) -> bool:
        """Whether the orbital phase only multiplies the signal by exp(2i phase)."""
        return True

    def why_not_one_harmonic(self, settings: Settings) -> str | None:
        """Why `harmonic` does not describe the whole signal, or None if it does."""
        return None
