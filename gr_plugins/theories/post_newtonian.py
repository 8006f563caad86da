"""Changes to single coefficients of the phase, in the conventions of LAL and bilby_tgr's TIGER.

In GR, Ψ = 3/(128 η v⁵) Σ (φₙ + φₙₗ ln v) vⁿ with v = (πMf)^(1/3). A deviation scales the
non-spinning part of one coefficient by 1 + dχ. Where GR has no term (n = −2, −1, 1), dχ is the
coefficient itself. LAL's Phenom models end the change with the inspiral.
"""

from collections.abc import Callable

import numpy as np
from bilby.core.prior import Uniform

from ..arrays import Columns, Values
from .base import Binary, Parameter, Theory


def phi_2(eta: Values) -> Values:
    return 3715 / 756 + 55 / 9 * eta


def phi_4(eta: Values) -> Values:
    return 15293365 / 508032 + 27145 / 504 * eta + 3085 / 72 * eta**2


def _phi_5l(eta: Values) -> Values:
    return np.pi * (38645 / 252 - 65 / 3 * eta)


def _phi_6(eta: Values) -> Values:
    constant = 11583231236531 / 4694215680 - 640 / 3 * np.pi**2
    constant -= 6848 / 21 * (np.euler_gamma + np.log(4))
    linear = 2255 / 12 * np.pi**2 - 15737765635 / 3048192
    return constant + eta * (linear + eta * (76055 / 1728 - 127825 / 1296 * eta))


def _phi_7(eta: Values) -> Values:
    return np.pi * (77096675 / 254016 + 378515 / 1512 * eta - 74045 / 756 * eta**2)


class PhenomCoefficient(Theory):
    """A fractional change to an intermediate or merger-ringdown coefficient of a Phenom model."""

    needs_lal = True
    black_holes_only = True

    def __init__(self, name: str, lal_key: str, reach: float, latex: str, reference: str) -> None:
        self.parameters = (Parameter(name, Uniform(-reach, reach, name), latex=latex),)
        self.reference, self._lal_key = reference, lal_key

    def lal_parameters(self, **values: Values) -> Columns:
        return {self._lal_key: values[self.parameters[0].name]}


class InspiralCoefficient(PhenomCoefficient):
    """A change to one post-Newtonian coefficient of the inspiral phase."""

    black_holes_only = False
    least_inspiral_snr = 6  # the collaboration's rule

    def __init__(self, suffix: str, reach: float, coefficient: Callable[[Values], Values]) -> None:
        label = suffix.replace("minus", "-")
        super().__init__(
            f"dchi_{suffix}",
            f"NonGRDChi{suffix.title()}",
            reach,
            rf"\delta\chi_{{{label}}}",
            f"LAL's NonGRDChi{suffix.title()}",
        )
        self._order, self._logarithmic = int(label.rstrip("l")), label.endswith("l")
        self._coefficient = coefficient
        self.needs_lal = self._order > 4  # the 2PN waveform has no such term to scale

    def phase(self, frequency: Values, binary: Binary, **values: Values) -> Values:
        eta, v = binary.eta, binary.velocity(frequency)
        size = values[self.parameters[0].name] * self._coefficient(eta) * 3 / (128 * eta)
        return size * v ** (self._order - 5.0) * (np.log(v) if self._logarithmic else 1)


dchi_minus2 = InspiralCoefficient("minus2", 0.2, np.ones_like)
dchi_minus1 = InspiralCoefficient("minus1", 0.5, np.ones_like)
dchi_0 = InspiralCoefficient("0", 0.9, np.ones_like)
dchi_1 = InspiralCoefficient("1", 5, np.ones_like)
dchi_2 = InspiralCoefficient("2", 10, phi_2)
dchi_3 = InspiralCoefficient("3", 10, lambda eta: -16 * np.pi)
dchi_4 = InspiralCoefficient("4", 30, phi_4)
dchi_5l = InspiralCoefficient("5l", 20, _phi_5l)
dchi_6 = InspiralCoefficient("6", 30, _phi_6)
dchi_6l = InspiralCoefficient("6l", 60, lambda eta: -6848 / 21)
dchi_7 = InspiralCoefficient("7", 60, _phi_7)
INSPIRAL = [f"dchi_{n}" for n in ("minus2", "minus1", 0, 1, 2, 3, 4, "5l", 6, "6l", 7)]


def _phenom(letter: str, index: str, reach: float) -> PhenomCoefficient:
    greek = len(letter) > 1
    key = f"NonGRD{letter.title()}{index.upper()}"
    latex = "\\delta " + "\\" * greek + f"{letter}_{index}"
    models = "IMRPhenomD and Pv2" if greek else "the IMRPhenomX models"
    return PhenomCoefficient(f"d{letter}_{index}", key, reach, latex, f"LAL's {key}, in {models}")


dbeta_2, dbeta_3 = (_phenom("beta", index, 10) for index in "23")
dalpha_2, dalpha_3, dalpha_4, dalpha_5 = (_phenom("alpha", index, 10) for index in "2345")
db_1, db_2, db_3, db_4 = (_phenom("b", index, 3) for index in "1234")
dc_1, dc_2, dc_4, dc_l = (_phenom("c", index, 10) for index in "124l")


class DChi2FullBand(Theory):
    """dχ₂ over the whole band and on every harmonic alike, which maps exactly onto the graviton."""

    parameters = dchi_2.parameters
    reference = "Zimmerman, Haster and Chatziioannou, arXiv:1903.11008"
    propagation = True

    def phase(self, frequency: Values, binary: Binary, **values: Values) -> Values:
        return dchi_2.phase(frequency, binary, **values)
