"""Gravitational waves whose speed depends on their frequency."""

import lal
import numpy as np

from ..arrays import Columns, Values
from ..priors import PLANCK_TIMES_C, InverseWavelength
from .base import Binary, Parameter, Theory
from .cosmology import dispersion_distance
from .post_newtonian import phi_2

MEGAPARSEC = 1e6 * lal.PC_SI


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
    propagation = True

    def phase(self, frequency: Values, binary: Binary, lambda_g: Values) -> Values:
        return -graviton_beta(binary, lambda_g) / frequency

    def derived(self, binary: Binary, lambda_g: Values) -> Columns:
        return {
            "graviton_mass": PLANCK_TIMES_C / lambda_g,
            "graviton_beta": graviton_beta(binary, lambda_g),
            "equivalent_dchi_2": equivalent_dchi_2(binary, lambda_g),
        }
