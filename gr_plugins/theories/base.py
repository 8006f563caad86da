"""What a theory is: a change δΨ(f) to the phase of a signal h = A exp(−iΨ)."""

from dataclasses import dataclass

import lal
import numpy as np
from bilby.core.prior import Prior

from ..arrays import Columns, Values
from .cosmology import redshift


@dataclass(frozen=True)
class Binary:
    """Detector-frame masses in M☉, distance in Mpc, aligned spins and tidal deformabilities."""

    mass_1: Values
    mass_2: Values
    luminosity_distance: Values
    chi_1: Values = 0.0
    chi_2: Values = 0.0
    lambda_1: Values = 0.0
    lambda_2: Values = 0.0

    @classmethod
    def from_parameters(cls, parameters: Columns) -> Binary:
        """From the arguments of a bilby source model."""
        chi_1, chi_2 = (
            parameters.get(f"a_{body}", 0.0) * np.cos(parameters.get(f"tilt_{body}", 0.0))
            for body in (1, 2)
        )
        tides = parameters.get("lambda_1", 0.0), parameters.get("lambda_2", 0.0)
        masses = parameters["mass_1"], parameters["mass_2"]
        return cls(*masses, parameters["luminosity_distance"], chi_1, chi_2, *tides)

    @property
    def total_mass_seconds(self) -> Values:
        return (self.mass_1 + self.mass_2) * lal.MTSUN_SI

    @property
    def chirp_mass_seconds(self) -> Values:
        return self.total_mass_seconds * self.eta**0.6

    @property
    def eta(self) -> Values:
        """The symmetric mass ratio."""
        return self.mass_1 * self.mass_2 / (self.mass_1 + self.mass_2) ** 2

    @property
    def redshift(self) -> Values:
        return redshift(self.luminosity_distance)

    def velocity(self, frequency: Values) -> Values:
        """The post-Newtonian parameter v = (π M f)^(1/3)."""
        return np.cbrt(np.pi * self.total_mass_seconds) * np.cbrt(frequency)


@dataclass(frozen=True)
class Parameter:
    """A deviation from GR. The change of phase is proportional to ``value ** power``."""

    name: str
    default_prior: Prior
    unit: str = ""
    latex: str = ""
    power: float = 1
    setting: bool = False
    """True for a number, such as an exponent, that chooses the test and is always fixed."""

    @property
    def null(self) -> float:
        """The value that gives GR. For a setting, its default."""
        if self.setting:
            return float(self.default_prior.peak)
        return 0.0 if self.power > 0 else np.inf

    def strength(self, value: Values) -> Values:
        """The signed power of the value, in which the phase is linear and GR is zero."""
        return np.sign(value) * np.abs(value) ** float(self.power)

    def value(self, strength: Values) -> Values:
        """The inverse of `strength`."""
        with np.errstate(divide="ignore"):
            return np.copysign(np.abs(strength) ** (1 / self.power), strength)


class Theory:
    """Subclass this, name the parameters, and write `phase`.

    Each method gets the theory's parameters as keywords. They, the frequencies and the binary's
    fields may be numbers or arrays that broadcast together.
    """

    name: str = ""
    """Set from the entry point's name."""
    parameters: tuple[Parameter, ...] = ()
    reference: str = ""
    propagation: bool = False
    """True if the effect builds up on the way to us, and so acts alike on every harmonic."""
    needs_lal: bool = False
    """True if only `lal_parameters` can apply the theory."""
    black_holes_only: bool = False

    @property
    def parts(self) -> tuple[Theory, ...]:
        return (self,)

    def own(self, columns: Columns) -> Columns:
        """This theory's parameters, from among others."""
        return {parameter.name: columns[parameter.name] for parameter in self.parameters}

    def phase(self, frequency: Values, binary: Binary, *args: Values, **values: Values) -> Values:
        """δΨ in radians of the dominant harmonic, so that h = h_GR exp(−i δΨ)."""
        raise NotImplementedError

    def amplitude(
        self, frequency: Values, binary: Binary, *args: Values, **values: Values
    ) -> Values:
        """The factor on the dominant harmonic's amplitude."""
        return 1.0

    def check(self, higher_modes: bool, *args: Values, **values: Values) -> None:
        """Raise InputError for values that cannot be measured. These are numbers, not arrays."""

    def lal_parameters(self, *args: Values, **values: Values) -> Columns:
        """LAL's own settings for this theory, if any. LAL baselines use them instead of `phase`."""
        return {}

    def derived(self, binary: Binary, *args: Values, **values: Values) -> Columns:
        """More columns for the posterior."""
        return {}


class GeneralRelativity(Theory):
    """General relativity: the baseline waveform as it is."""

    propagation = True

    def phase(self, frequency: Values, binary: Binary) -> Values:
        return 0.0
