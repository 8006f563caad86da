"""The segment, band and priors that suit a signal, and how to widen them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import lal
import numpy as np

from ...arrays import Columns
from ...detectors.strain import ROLL_OFF

BLACK_HOLES, NEUTRON_STARS = "IMRPhenomXPHM", "IMRPhenomXAS_NRTidalv2"
_HEAVIEST_STARS = 1.6  # in chirp mass
_MASS_REACH = {_HEAVIEST_STARS: 1.01, 4.5: 1.1, 13.0: 1.5, np.inf: 3.0}
"""By chirp mass, the factor by which a deviation from GR may move it."""
_DISTANCE_REACH, _FURTHEST = 4.0, 30_000.0  # over the median, and in Mpc
_LIGHTEST, _HEAVIEST = 0.5, 1000.0
_SPARE = 0.3  # seconds, between a chirp's start and the window's taper
_MOST_TIME_WINDOW = 1.6
_ANGLES = {
    "theta_jn": "Sine()",
    "psi": "Uniform(minimum=0, maximum=np.pi, boundary='periodic')",
    "phase": (_CIRCLE := "Uniform(minimum=0, maximum=2 * np.pi, boundary='periodic')"),
    "ra": _CIRCLE,
    "dec": "Cosine()",
}


def _newtonian(chirp_mass: float) -> float:
    """A chirp's time to merger is this times f^(−8/3). Later orders and spins add up to a tenth."""
    return 1.1 * 5 / 256 * (chirp_mass * lal.MTSUN_SI) ** (-5 / 3) * np.pi ** (-8 / 3)


def _rounded(value: float, direction: int, digits: int = 2) -> float:
    step = 10 ** (math.floor(math.log10(value)) + 1 - digits)
    return float(f"{direction * math.ceil(direction * value / step) * step:.{digits + 1}g}")


@dataclass(frozen=True)
class Choice:
    """All that the set-up decides. The lists are ranges, as JSON keeps them."""

    time: float
    time_window: float
    chirp_mass: list[float]
    fitted_mass: float
    """The lightest chirp mass whose signal the segment should hold."""
    furthest: float
    stars: bool = False
    least_mass_ratio: float = 0.05
    most_spin: float = 0.99
    longer: int = 0
    """How often the segment has been doubled, for signals that a theory stretches."""
    dropped: dict[str, str] = field(default_factory=dict)
    """Detectors that a run has shown to be bad, and how."""
    glitches: dict[str, list[float]] = field(default_factory=dict)
    """By detector, the times of those that a run has shown."""
    revisions: list[str] = field(default_factory=list)

    @classmethod
    def wide(cls, time: float, error: float, low: float, high: float) -> Choice:
        """To search in."""
        stars = high <= _HEAVIEST_STARS
        choice = cls(
            time, 2 * error, [low, high], low, min(_FURTHEST, 400 * high ** (5 / 6)), stars
        )
        return replace(choice, least_mass_ratio=0.4, most_spin=0.05) if stars else choice

    def narrowed(self, posterior: Columns) -> Choice:
        """Around GR's posterior under this choice, with room for theories."""
        low, middle, high = np.quantile(posterior["chirp_mass"], [0.03, 0.5, 0.97])
        reach = next(factor for limit, factor in _MASS_REACH.items() if middle < limit)
        ends = min(middle / reach, low / reach**0.25), max(middle * reach, high * reach**0.25)
        digits = 4 if reach < 1.2 else 2
        distance = _DISTANCE_REACH * np.median(posterior["luminosity_distance"])
        return replace(
            self,
            time=round(float(np.median(posterior["geocent_time"])), 2),
            time_window=0.4,
            chirp_mass=[_rounded(ends[0], -1, digits), _rounded(ends[1], 1, digits)],
            fitted_mass=float(max(low, middle / reach) / reach**0.1),
            furthest=_rounded(min(distance, _FURTHEST), 1),
        )

    def segment(self, lowest: float, before: float, after: float) -> tuple[float, float, float]:
        """The duration, the part after the merger and the lowest frequency, in so much data."""
        post = min(2 * 2**self.longer, math.floor(after))
        margin = post + ROLL_OFF + _SPARE + self.time_window / 2
        needed = _newtonian(self.fitted_mass) * lowest ** (-8 / 3) + margin
        exponent = max(math.ceil(math.log2(needed)), 2 + self.longer)
        duration = 2 ** min(exponent, math.floor(math.log2(before + post)))
        if duration < needed:
            lowest = math.ceil((_newtonian(self.fitted_mass) / (duration - margin)) ** (3 / 8))
        return duration, post, lowest

    @property
    def sampling_frequency(self) -> int:
        """Enough for the ringdown of the higher modes."""
        return 1024 if self.fitted_mass > 20 else 4096 if self.stars else 2048

    def priors(self, *, precessing: bool) -> dict[str, str]:
        gw, (low, high), spin = "bilby.gw.prior", self.chirp_mass, f"maximum={self.most_spin:g}"
        size, ratio = f"Uniform(minimum=0, {spin})", f"minimum={self.least_mass_ratio:g}"
        priors = {
            "chirp_mass": f"{gw}.UniformInComponentsChirpMass(minimum={low:g}, maximum={high:g})",
            "mass_ratio": f"{gw}.UniformInComponentsMassRatio({ratio}, maximum=1)",
        }
        if precessing:
            priors |= {"a_1": size, "a_2": size, "tilt_1": "Sine()", "tilt_2": "Sine()"}
            priors |= {"phi_12": _CIRCLE, "phi_jl": _CIRCLE}
        else:
            priors |= dict.fromkeys(("chi_1", "chi_2"), f"{gw}.AlignedSpin(a_prior={size})")
        if self.stars:
            priors |= dict.fromkeys(("lambda_1", "lambda_2"), "Uniform(minimum=0, maximum=5000)")
        priors["luminosity_distance"] = (
            f"{gw}.UniformSourceFrame(minimum={self.furthest / 1000:g}, maximum={self.furthest:g})"
        )
        # bilby's own parser fails on a prior with no arguments.
        return {
            key: f"{text[:-1]}{', ' * (text[-2] != '(')}name='{key}')"
            for key, text in (priors | _ANGLES).items()
        }

    def widened(self, edges: Mapping[str, float]) -> Choice:
        """Beyond these edges, where they are its own and it can be."""
        low, high = self.chirp_mass
        changes: dict[str, object] = {}
        for key, edge in edges.items():
            factor = min(high / low, 2.0)
            if key == "chirp_mass" and edge < math.sqrt(low * high):
                changes[key] = [max(_rounded(low / factor, -1, 4), _LIGHTEST), high]
                changes["fitted_mass"] = min(self.fitted_mass, low)
            elif key == "chirp_mass":
                changes[key] = [low, min(_rounded(high * factor, 1, 4), _HEAVIEST)]
            elif key == "mass_ratio":
                changes["least_mass_ratio"] = max(self.least_mass_ratio / 2.5, 0.02)
            elif key == "luminosity_distance" and edge > self.furthest / 2:
                changes["furthest"] = min(2 * self.furthest, 2 * _FURTHEST)
            elif key.endswith("_time"):
                changes["time_window"] = min(2 * self.time_window, _MOST_TIME_WINDOW)
            elif key.startswith(("chi_", "a_")):
                changes["most_spin"] = max(self.most_spin, 0.4)
        return replace(self, **changes)  # type: ignore[arg-type]
