"""One short theory for each thing that a theory can say. Pass any as ``theories=[Friction]``."""

import bilby
import numpy as np
from bilby.core.prior import LogUniform, Uniform

from gr_plugins.theories import Parameter, Theory


class Friction(Theory):
    """d_GW/d_L = Ξ₀ + (1 − Ξ₀)/(1+z)² (arXiv:1805.08731). It is not linear, and GR is at 1."""

    parameters = (Parameter("xi_0", Uniform(0.3, 3), latex=r"\Xi_0", power=None, null=1),)
    propagation = True

    def amplitude(self, frequency, binary, xi_0):
        return 1 / (1 + (xi_0 - 1) * (1 - (1 + binary.redshift) ** -2))


class Onset(Theory):
    """A phase that turns on near a frequency, which has no value in GR."""

    parameters = (
        Parameter("kick", Uniform(-10, 10)),
        Parameter("onset", LogUniform(40, 100), "Hz", power=None),
    )

    def phase(self, frequency, binary, kick, onset):
        return kick / (1 + (onset / frequency) ** 4)


class Octupole(Theory):
    """A change to the amplitude of the (3, 3) mode alone (arXiv:2205.09062)."""

    parameters = (Parameter("d_33", Uniform(-5, 5)),)

    def change(self, frequency, binary, mode, d_33):
        return 0.0, 1 + d_33 * (mode.ell == mode.m == 3)


class Birefringence(Theory):
    """One circular polarisation grows on its way, and the other fades (arXiv:2305.05844)."""

    parameters = (Parameter("kappa", Uniform(-0.3, 0.3), "1/Gpc", r"\kappa"),)
    propagation = True

    def change(self, frequency, binary, mode, kappa):
        gigaparsecs = binary.luminosity_distance / (1 + binary.redshift) / 1000
        return 0.0, np.exp(mode.helicity * kappa * gigaparsecs * frequency / 100)


class Scalar(Theory):
    """A breathing polarisation at the orbital frequency, as a dipole would emit."""

    parameters = (Parameter("scalar", Uniform(0, 2)),)

    def extra_polarisations(self, frequency, binary, scalar):
        return {("breathing", 1): (0.0, scalar * np.sin(binary.theta_jn))}


class Beamed(Theory):
    """Dispersion that depends on the inclination."""

    parameters = (Parameter("beamed", Uniform(-3, 3)),)
    propagation = True

    def phase(self, frequency, binary, beamed):
        return beamed * np.sin(binary.theta_jn) ** 2 * 100 / frequency


class Anisotropy(Theory):
    """Dispersion with a dipole on the sky, about the Earth's axis."""

    parameters = (Parameter("dipole", Uniform(-3, 3)),)
    propagation = True
    uses_sky = True

    def phase(self, frequency, binary, dipole):
        return dipole * np.sin(binary.dec) * 100 / frequency


def damped(
    frequency_array, mass_1, mass_2, luminosity_distance, theta_jn, phase, damping, **settings
):
    """A baseline of one's own: any bilby source model, with any further arguments."""
    spins = dict.fromkeys(("a_1", "tilt_1", "phi_12", "a_2", "tilt_2", "phi_jl"), 0.0)
    strain = bilby.gw.source.lal_binary_black_hole(
        *(frequency_array, mass_1, mass_2, luminosity_distance),
        **(spins | settings),
        theta_jn=theta_jn,
        phase=phase,
    )
    return {name: h * np.exp(-damping * frequency_array / 100) for name, h in strain.items()}
