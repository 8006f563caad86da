"""IMRPhenomPv2 at any frequencies, with deviations, which LAL's general interface drops."""

import lal
import lalsimulation
import numpy as np
from bilby.gw import conversion, source

from ..arrays import Array, Columns
from ..theories.dispersion import MEGAPARSEC
from .baseline import Settings


def on_sequence(frequency: Array, parameters: Columns, settings: Settings) -> dict[str, Array]:
    """The steps that LAL's SimInspiralChooseFDWaveform takes on a uniform grid."""
    masses = {key: parameters[key] * lal.MSUN_SI for key in ("mass_1", "mass_2")}
    angles = {k: v for k, v in parameters.items() if k != "luminosity_distance"} | masses
    reference, version = settings["reference_frequency"], lalsimulation.IMRPhenomPv2_V
    orientation = conversion.bilby_to_lalsimulation_spins(**angles, reference_frequency=reference)
    *spins, theta_j, alpha, phase, zeta = (
        lalsimulation.SimIMRPhenomPCalculateModelParametersFromSourceFrame(
            *masses.values(), reference, parameters["phase"], *orientation, version
        )
    )
    sequence = lal.CreateREAL8Vector(len(frequency))
    sequence.data = frequency
    plus, cross = (
        series.data.data
        for series in lalsimulation.SimIMRPhenomPFrequencySequence(
            *(sequence, *spins, theta_j, *masses.values()),
            *(parameters["luminosity_distance"] * MEGAPARSEC, alpha, phase, reference),
            *(version, lalsimulation.NoNRT_V, source.set_waveform_dictionary(dict(settings))),
        )
    )
    cos, sin = np.cos(2 * zeta), np.sin(2 * zeta)
    return {"plus": cos * plus + sin * cross, "cross": cos * cross - sin * plus}
