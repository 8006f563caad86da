"""Gravitational waves whose speed depends on their frequency."""

import lal
import numpy as np
from bilby.core.prior import DeltaFunction, Uniform

from ..arrays import Columns, Values
from ..errors import InputError
from ..priors import PLANCK_TIMES_C, InverseWavelength
from .base import Binary, Parameter, Theory
from .cosmology import dispersion_distance
from .post_newtonian import phi_2

MEGAPARSEC = 1e6 * lal.PC_SI
_PLANCK = 1e12 * PLANCK_TIMES_C / lal.C_SI  # in peV s


def graviton_beta(binary: Binary, lambda_g: Values) -> Values:
    """β = π c D / ((1+z) λg²), in Hz."""
    z = binary.redshift
    return np.pi * lal.C_SI * dispersion_distance(z) * MEGAPARSEC / (1 + z) * (1 / lambda_g) ** 2


def equivalent_dchi_2(binary: Binary, lambda_g: Values) -> Values:
    """dχ₂ = −(128 η/3) π M β / φ₂, which over the whole band is the graviton's phase."""
    per_beta = -128 / 3 * np.pi * binary.eta * binary.total_mass_seconds / phi_2(binary.eta)
    return per_beta * graviton_beta(binary, lambda_g)


class MassiveGraviton(Theory):
    """A graviton of Compton wavelength λg: δΨ = −β/f.

    Frequency f arrives β/(2πf²) later than in GR.
    """

    parameters = (Parameter("lambda_g", InverseWavelength(), "m", r"\lambda_g", power=-2),)
    reference = "Del Pozzo, Veitch and Vecchio, arXiv:1101.1391"
    units = {"graviton_mass": "eV", "graviton_beta": "Hz"}  # noqa: RUF012
    propagation = True

    def phase(self, frequency: Values, binary: Binary, lambda_g: Values) -> Values:
        return -graviton_beta(binary, lambda_g) / frequency

    def derived(self, binary: Binary, lambda_g: Values) -> Columns:
        return {
            "graviton_mass": PLANCK_TIMES_C / lambda_g,
            "graviton_beta": graviton_beta(binary, lambda_g),
            "equivalent_dchi_2": equivalent_dchi_2(binary, lambda_g),
        }


class ModifiedDispersion(Theory):
    """E² = p²c² + A p^α c^α, by group velocity: δΨ = −π A h^(α−2) D_α ((1+z) f)^(α−1) / c.

    α = 0 with A = m²c⁴ > 0 is the massive graviton.
    """

    parameters = (
        Parameter("A_alpha", Uniform(-1e-18, 1e-18), "peV^(2-alpha)", r"A_\alpha"),
        Parameter("alpha", DeltaFunction(0), setting=True),
    )
    reference = "the group-velocity form, in bilby_tgr's units"
    propagation = True

    def phase(self, frequency: Values, binary: Binary, A_alpha: Values, alpha: Values) -> Values:
        z, power = binary.redshift, float(np.ravel(alpha)[0])
        light_time = dispersion_distance(z, power) * MEGAPARSEC / lal.C_SI
        size = -np.pi * A_alpha * _PLANCK ** (power - 2) * light_time * (1 + z) ** (power - 1)
        return size * frequency ** (power - 1)

    def check(self, higher_modes: bool, A_alpha: Values, alpha: Values) -> None:
        if alpha == 2:
            raise InputError("alpha = 2 only shifts the arrival time. Choose another alpha.")
        if alpha == 1 and not higher_modes:
            raise InputError(
                "alpha = 1 only shifts the phase, which a dominant-mode waveform cannot show. "
                "Choose another alpha, or an approximant with higher modes."
            )
