"""The cone on which the orbit's axis precesses, by LAL's multiple-scale analysis."""

import lal
import lalsimulation
import numpy as np

from ..arrays import Array, Columns
from .baseline import Settings
from .symmetries import silenced


def precession_angles(
    frequency: Array, columns: Columns, settings: Settings
) -> tuple[Array, Array]:
    """By frequency and binary: how far the axis has turned since the reference, and its tilt."""
    reference = settings.get("reference_frequency", 50.0) or settings.get("minimum_frequency", 20.0)
    sequence, options = lal.CreateREAL8Sequence(len(frequency) + 1), lal.CreateDict()
    sequence.data = np.append(reference, frequency)
    one, two = (columns[f"a_{n}"] * np.exp(1j * columns[f"tilt_{n}"]) for n in "12")
    in_plane = two.imag * np.exp(1j * columns["phi_12"])
    masses = columns["mass_1"] * lal.MSUN_SI, columns["mass_2"] * lal.MSUN_SI
    spins = one.imag, 0 * one.imag, one.real, in_plane.real, in_plane.imag, two.real
    found = np.zeros((2, len(one), len(frequency) + 1))
    with silenced():
        for index, row in enumerate(np.column_stack([*masses, *spins]).tolist()):
            try:
                alpha, _, cosine = lalsimulation.SimIMRPhenomXPMSAAngles(
                    sequence, *row, 0.0, reference, 2, options
                )
            except RuntimeError:
                continue
            found[0, index], found[1, index] = alpha.data, cosine.data
    return (found[0, :, 1:] - found[0, :, :1]).T, np.arccos(found[1, :, 1:].clip(-1, 1)).T
