"""Fractional changes to the post-Newtonian coefficients of the inspiral phase.

In GR, Ψ = 3/(128 η v⁵) [1 + φ₂v² + ...] with v = (πMf)^(1/3).
"""

from bilby.core.prior import Uniform

from ..arrays import Columns, Values
from .base import Binary, Parameter, Theory


def phi_2(eta: Values) -> Values:
    return 3715 / 756 + 55 / 9 * eta


class DChi2(Theory):
    """The first post-Newtonian coefficient scaled: φ₂ → φ₂ (1 + dχ₂).

    LAL's Phenom models end the change with the inspiral, as in LIGO's tests.
    """

    parameters = (Parameter("dchi_2", Uniform(-10, 10, "dchi_2"), latex=r"\delta\chi_2"),)
    reference = "Zimmerman, Haster and Chatziioannou, arXiv:1903.11008"

    def phase(self, frequency: Values, binary: Binary, dchi_2: Values) -> Values:
        eta = binary.eta
        return dchi_2 * phi_2(eta) * 3 / (128 * eta) / binary.velocity(frequency) ** 3

    def lal_parameters(self, dchi_2: Values) -> Columns:
        return {"NonGRDChi2": dchi_2}
