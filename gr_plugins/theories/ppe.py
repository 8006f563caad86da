"""Power-law changes to how the waves are generated, in u = (π Mc f)^(1/3).

    h = h_GR (1 + α u^a) exp(−i β u^b)

The literature writes h = A exp(+iΨ), so β has its usual sign there: δΨ = β u^b.
"""

import lal
import numpy as np
from bilby.core.prior import DeltaFunction, Uniform

from ..arrays import Columns, Values
from ..errors import InputError
from .base import Binary, Parameter, Theory


def _u(frequency: Values, binary: Binary) -> Values:
    return binary.velocity(frequency) * binary.eta**0.2


class ParametrisedPostEinstein(Theory):
    """A phase term β u^b and an amplitude term α u^a, of any fixed powers."""

    parameters = (
        Parameter("ppe_beta", Uniform(-3, 3, "ppe_beta"), latex=r"\beta"),
        Parameter("ppe_b", DeltaFunction(-3), setting=True),
        Parameter("ppe_alpha", DeltaFunction(0), latex=r"\alpha"),
        Parameter("ppe_a", DeltaFunction(2), setting=True),
    )
    reference = "the parametrised post-Einsteinian framework"

    def phase(self, frequency: Values, binary: Binary, **values: Values) -> Values:
        return values["ppe_beta"] * _u(frequency, binary) ** values["ppe_b"]

    def amplitude(self, frequency: Values, binary: Binary, **values: Values) -> Values:
        return 1 + values["ppe_alpha"] * _u(frequency, binary) ** values["ppe_a"]

    def check(self, higher_modes: bool, **values: Values) -> None:
        if values["ppe_beta"] and values["ppe_b"] in (0, 3):
            raise InputError("ppe_b = 0 or 3 only shifts the phase or the time. Choose another.")
        if values["ppe_alpha"] and values["ppe_a"] == 0:
            raise InputError("ppe_a = 0 only rescales the distance. Choose another.")


class GaussBonnet(Theory):
    """Dipole radiation from black holes in Einstein-dilaton-Gauss-Bonnet gravity.

        δΨ = −(5/7168) ζ (m₁²s₂ − m₂²s₁)² / (M⁴ η^(18/5)) u⁻⁷,    ζ = 16π α² / M⁴

    ζ has the source-frame mass. A hole's scalar charge goes as s = 2(√(1−χ²) − 1 + χ²)/χ². This is
    the leading order in the coupling, valid for √α below half the lighter hole's GM/c²
    (arXiv:2104.11189).
    """

    parameters = (
        Parameter("sqrt_alpha_gb", Uniform(0, 15), "km", r"\sqrt{\alpha_\mathrm{GB}}", power=4),
    )
    reference = "the ppE coefficient tabulated for arXiv:1603.08955"
    black_holes_only = True

    def phase(self, frequency: Values, binary: Binary, sqrt_alpha_gb: Values) -> Values:
        roots = (np.sqrt(1 - chi**2) for chi in (binary.chi_1, binary.chi_2))
        s_1, s_2 = (2 * root / (1 + root) for root in roots)
        total = binary.mass_1 + binary.mass_2
        dipole = (binary.mass_1**2 * s_2 - binary.mass_2**2 * s_1) / total**2
        zeta = self.derived(binary, sqrt_alpha_gb)["zeta_gb"]
        return -5 / 7168 * zeta * dipole**2 / binary.eta**3.6 / _u(frequency, binary) ** 7

    def valid(self, binary: Binary, sqrt_alpha_gb: Values) -> Values:
        lighter = np.minimum(binary.mass_1, binary.mass_2) / (1 + binary.redshift)
        return np.abs(sqrt_alpha_gb) < lighter * lal.MRSUN_SI / 1000 / 2

    def derived(self, binary: Binary, sqrt_alpha_gb: Values) -> Columns:
        mass_in_km = binary.total_mass_seconds / (1 + binary.redshift) * lal.C_SI / 1000
        return {"zeta_gb": 16 * np.pi * (sqrt_alpha_gb / mass_in_km) ** 4}


class VaryingG(Theory):
    """A gravitational constant that changes steadily, for bodies whose masses do not.

        δΨ = −(275/851968) (Ġ/G) Mc u⁻¹³

    Mc is in the source frame. The chirp rate goes as G^(5/3), and an orbit that keeps its angular
    momentum has f ∝ G². Together they multiply df/dt by 1 + (11/3)(Ġ/G) × the time to merger.
    """

    parameters = (Parameter("g_dot", Uniform(-1e6, 1e6), "1/yr", r"\dot{G}/G"),)
    reference = "the ppE coefficient of arXiv:1809.00259, with no sensitivities"

    def phase(self, frequency: Values, binary: Binary, g_dot: Values) -> Values:
        chirp_mass = binary.chirp_mass_seconds / (1 + binary.redshift)
        return -275 / 851968 * g_dot / lal.YRJUL_SI * chirp_mass / _u(frequency, binary) ** 13
