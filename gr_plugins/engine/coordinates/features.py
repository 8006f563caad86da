"""Quantities of a template on which its likelihood depends more simply than on its coordinates.

The phase is linear in its post-Newtonian coefficients. Precession shows by where the orbit's axis
points, as seen from Earth, while the signal is loud, and not at the reference frequency.
"""

import numpy as np

from ...arrays import Array
from ...sources.precession import precession_angles
from ...theories import Binary
from ...theories.post_newtonian import phi_2
from .templates import Templates


def features(templates: Templates, points: Array, frequencies: Array) -> Array:
    """By template. The frequencies span the part of the band in which the signal is loud."""
    space = templates.intrinsic
    arguments = space.template_arguments(space.parameters(points))
    arguments = {key: np.broadcast_to(value, len(points)) for key, value in arguments.items()}
    binary = Binary.from_parameters(arguments)
    mass, eta = binary.mass_1 + binary.mass_2, binary.eta
    chi = (binary.mass_1 * binary.chi_1 + binary.mass_2 * binary.chi_2) / mass
    spin_orbit = 113 / 3 * chi - 38 / 3 * eta * (binary.chi_1 + binary.chi_2)
    found = [*points.T, mass, eta, chi, spin_orbit, phi_2(eta) / (eta * mass)]
    found.append((spin_orbit - 16 * np.pi) / (eta * mass ** (2 / 3)))
    found += [np.log(np.abs(column) + 1e-300) for column in points.T[: len(space.deviations)]]

    along, across = np.cos(binary.theta_jn), np.sin(binary.theta_jn)
    found += [along, across]
    if "tilt_1" in arguments and np.any(
        np.sin(arguments["tilt_1"]) + np.sin(arguments["tilt_2"]) > 1e-9
    ):
        one, two = (
            arguments[f"a_{n}"]
            * np.sin(arguments[f"tilt_{n}"])
            * (arguments[f"mass_{n}"] / mass) ** 2
            for n in "12"
        )
        turned = two * np.exp(1j * arguments["phi_12"])
        found += [one, two, turned.real, turned.imag, np.abs(one + turned)]
        alpha, beta = precession_angles(frequencies, arguments, templates.problem.settings)
        axis = np.sin(beta) * across * np.exp(1j * (arguments["phi_jl"] + alpha))
        found += [*axis.real, *axis.imag, *(along * np.cos(beta) + axis.imag)]
    return np.nan_to_num(np.column_stack(np.broadcast_arrays(*found)))
