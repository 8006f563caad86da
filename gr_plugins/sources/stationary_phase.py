"""The non-spinning 2PN inspiral in the stationary-phase approximation (arXiv:1101.1391).

    h₀ = −√(5/24) π^(−2/3) Mc^(5/6) f^(−7/6) (c/D) exp(−iΨ)
    Ψ  = −2 phase − π/4 + 3/(128 η v⁵) [1 + φ₂v² − 16πv³ + φ₄v⁴]
    h₊ = h₀ (1 + cos²ι)/2,   h× = −i h₀ cos ι

The signal ends at the innermost stable circular orbit.
"""

import lal
import numpy as np

from ..arrays import Array, Columns, Values
from ..theories import Binary
from ..theories.dispersion import MEGAPARSEC
from ..theories.post_newtonian import phi_2, phi_4
from .baseline import Baseline, Settings, Signal


def isco_frequency(binary: Binary) -> Values:
    return 1 / (6**1.5 * np.pi * binary.total_mass_seconds)


def inspiral_phase(frequency: Values, binary: Binary) -> Values:
    """Ψ without its constant."""
    eta, v = binary.eta, binary.velocity(frequency)
    v2 = v * v
    series = 1 + v2 * (phi_2(eta) + v * (v * phi_4(eta) - 16 * np.pi))
    return 3 / (128 * eta) * series / (v2 * v2 * v)


class StationaryPhase(Baseline):
    name = "binary_black_hole_2pn"
    arguments = ("mass_1", "mass_2", "luminosity_distance", "theta_jn", "phase")

    def polarizations(
        self, frequency: Array, parameters: Columns, settings: Settings, *, uniform: bool
    ) -> dict[str, Array]:
        binary = Binary.from_parameters(parameters)
        low, high = self.band(settings) if uniform else (0, np.inf)
        inside = (frequency > 0) & (frequency >= low)
        inside &= frequency <= min(high, isco_frequency(binary))
        harmonic = self.harmonic(frequency[inside], parameters, settings)
        strain = np.zeros(len(frequency), complex)
        [amplitude], [chirp] = harmonic.amplitude, harmonic.chirp
        strain[inside] = amplitude * np.exp(2j * parameters["phase"] - 1j * chirp)
        strain /= binary.luminosity_distance
        cosine = np.cos(parameters["theta_jn"])
        return {"plus": strain * ((1 + cosine**2) / 2), "cross": strain * (-1j * cosine)}

    def harmonic(self, frequency: Array, columns: Columns, settings: Settings) -> Signal:
        binary = Binary.from_parameters(columns)
        scale = np.sqrt(5 / 24) * np.pi ** (-2 / 3) * lal.C_SI / MEGAPARSEC
        amplitude = scale * binary.chirp_mass_seconds ** (5 / 6) * frequency ** (-7 / 6)
        phase = inspiral_phase(frequency, binary) + 3 * np.pi / 4  # π of this is h₀'s sign
        return Signal.face_on(amplitude, phase, isco_frequency(binary))

    def band(self, settings: Settings) -> tuple[float, float]:
        return settings.get("minimum_frequency") or 0, settings.get("maximum_frequency") or np.inf
