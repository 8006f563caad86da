"""A theory as a separate package. Install it with ``pip install examples/dipole_plugin``."""

from bilby.core.prior import Uniform

from gr_plugins.theories import Parameter, Theory


class Dipole(Theory):
    """Dipole radiation that multiplies the energy flux by 1 + B/v².

    δΨ = −(3/224) B / (η v⁷)
    """

    parameters = (Parameter("dipole_b", Uniform(-0.02, 0.02), latex="B"),)
    reference = "the stationary-phase approximation, to first order in B"

    def phase(self, frequency, binary, dipole_b):
        return -3 / 224 * dipole_b / (binary.eta * binary.velocity(frequency) ** 7)
