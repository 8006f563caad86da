"""What a theory is: a change to the phase and amplitude of a signal h = A exp(−iΨ)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import lal
import numpy as np
from bilby.core.prior import Prior

from ..arrays import Columns, Values
from ..errors import InputError
from .cosmology import redshift

type Change = tuple[Values, Values]
"""The unwrapped δΨ, and the factor on the amplitude."""


class Mode(NamedTuple):
    """A co-precessing multipole. Helicity +1 is h₊ + ih×, all that a face-on binary emits."""

    ell: int
    m: int
    helicity: int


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
    theta_jn: Values = 0.0
    ra: Values = np.nan
    """Like `dec`, only for a theory that sets `uses_sky`."""
    dec: Values = np.nan

    @classmethod
    def from_parameters(cls, parameters: Columns) -> Binary:
        """From the arguments of a bilby source model."""
        spins = {
            f"chi_{body}": parameters[f"a_{body}"] * np.cos(parameters.get(f"tilt_{body}", 0.0))
            for body in "12"
            if f"a_{body}" in parameters
        }
        others = ("chi_1", "chi_2", "lambda_1", "lambda_2", "theta_jn", "ra", "dec")
        given = {key: parameters[key] for key in others if key in parameters}
        masses = parameters["mass_1"], parameters["mass_2"]
        return cls(*masses, parameters["luminosity_distance"], **given | spins)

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
    """A number that a theory depends on. δΨ goes as ``(value − null) ** power``."""

    name: str
    default_prior: Prior
    unit: str = ""
    latex: str = ""
    power: float | None = 1
    """None if the dependence is no power law."""
    setting: bool = False
    """True for a number, such as an exponent, that chooses the test and is always fixed."""
    null: Values = None
    """The value that gives GR: by default 0, or infinity for a negative power.

    With neither this nor a power, the parameter only shapes an effect that another turns on.
    """

    def __post_init__(self) -> None:
        if self.power == 0 or (self.exponent < 0 and self.null not in (None, np.inf)):
            raise InputError(f"{self.name}'s power cannot give GR at its null. Use power=None.")
        if self.setting:
            object.__setattr__(self, "null", float(self.default_prior.peak))
        elif self.null is None and self.power is not None:
            object.__setattr__(self, "null", 0.0 if self.power > 0 else np.inf)

    @property
    def is_deviation(self) -> bool:
        return self.null is not None and not self.setting

    @property
    def exponent(self) -> float:
        """The power. With none, the effect is taken to start linearly, away from GR."""
        return float(self.power or (-1 if self.null == np.inf else 1))

    @property
    def origin(self) -> float:
        """The null, if that is finite."""
        return 0.0 if self.null in (None, np.inf) else float(self.null)

    def coefficient(self, value: Values) -> Values:
        """The signed power of the value, in which the phase is linear and GR is zero."""
        return np.sign(value - self.origin) * np.abs(value - self.origin) ** self.exponent

    def value(self, coefficient: Values) -> Values:
        """The inverse of `coefficient`."""
        with np.errstate(divide="ignore"):
            return self.origin + np.copysign(
                np.abs(coefficient) ** (1 / self.exponent), coefficient
            )


class Theory:
    """Subclass this, name the parameters, and write `phase`, `amplitude` or `change`.

    Each method gets the theory's parameters as keywords. They, the frequencies and the binary's
    fields may be numbers or arrays that broadcast together.
    """

    name: str = ""
    """The entry point's name, or else the class's."""
    parameters: tuple[Parameter, ...] = ()
    reference: str = ""
    units: Mapping[str, str] = {}
    """Of the `derived` columns."""
    propagation: bool = False
    """True if the effect builds up on the way to us, and so acts alike on every harmonic."""
    uses_sky: bool = False
    """True adds `ra` and `dec` to the binary, and to the source model's arguments."""
    needs_lal: bool = False
    """True if only `lal_parameters` can apply the theory."""
    black_holes_only: bool = False
    least_inspiral_snr: float = 0
    """A catalogue's events with less are left out of this test."""

    @property
    def parts(self) -> tuple[Theory, ...]:
        return (self,)

    @property
    def nulls(self) -> dict[str, float]:
        """Values that give GR. A parameter with no null has its default prior's median."""
        return {
            p.name: float(p.default_prior.rescale(0.5) if p.null is None else p.null)
            for p in self.parameters
        }

    def own(self, columns: Columns) -> Columns:
        """This theory's parameters, from among others."""
        return {parameter.name: columns[parameter.name] for parameter in self.parameters}

    def defines(self, method: str) -> bool:
        """Whether the theory has its own version of this method."""
        return any(getattr(type(p), method) is not getattr(Theory, method) for p in self.parts)

    @property
    def treats_modes_alike(self) -> bool:
        return self.propagation and not self.defines("change")

    def phase(self, frequency: Values, binary: Binary, *args: Values, **values: Values) -> Values:
        """δΨ in radians of the dominant harmonic, so that h = h_GR exp(−i δΨ)."""
        return 0.0

    def amplitude(
        self, frequency: Values, binary: Binary, *args: Values, **values: Values
    ) -> Values:
        """The factor on the dominant harmonic's amplitude."""
        return 1.0

    def change(
        self, frequency: Values, binary: Binary, mode: Mode, *args: Values, **values: Values
    ) -> Change:
        """δΨ and the amplitude factor of one mode. An effect at the source gives (m/2) δΨ(2f/m)."""
        ratio = 1 if self.propagation else mode.m / 2
        phase = ratio * self.phase(frequency / ratio, binary, **values)
        return phase, self.amplitude(frequency / ratio, binary, **values)

    def extra_polarisations(
        self, frequency: Values, binary: Binary, *args: Values, **values: Values
    ) -> dict[tuple[str, int], Change]:
        """By bilby's name and m, as ``("breathing", 1)``.

        Each is relative to GR's face-on chirp, carried to harmonic m.
        """
        return {}

    def valid(self, binary: Binary, *args: Values, **values: Values) -> Values:
        """Whether the theory's approximations hold. This does not cut the prior."""
        return True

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
