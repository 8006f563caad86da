"""Sky position and orientation: their prior, and what each detector sees of a given source.

Detector d records A_d h₀(f) exp(−2πif t_d) / D, with A_d = [F₊(1 + cos²ι)/2 − i F× cos ι] e^(2iφ).
A template of several components has its own inclination, and each has A_d = F e^(imφ).
"""

from dataclasses import dataclass

import bilby
import lal
import numpy as np
from bilby.core.prior import Uniform

from ...arrays import Array, Columns
from ...priors import ln_prob, support
from ...problem.problem import Problem
from ...sources.parameters import INCLINATIONS, fixed_values, free_keys, sky_keys, whole_periods

PSI_PERIOD = np.pi / 2


@dataclass(frozen=True)
class Response:
    """By source: A_d at φ = 0, by polarisation then detector, and the delays after the clock."""

    factor: Array
    turn: Array
    """exp(iφ), or 1 if the phase is not given."""
    delay: Array
    ra: Array
    dec: Array
    clock_delay: Array
    """The clock's time after the geocentre's."""


def _unit_vectors(polar: Array, azimuth: Array) -> Array:
    return np.array(
        [np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)]
    )


class ExtrinsicSpace:
    """The prior over the angles, in its own quantiles.

    A sky in ra and dec is turned so that its pole lies along the baseline of the two best
    detectors, which makes their ring of equal delay a straight line.
    """

    def __init__(self, problem: Problem, ranking: Array, orders: Array) -> None:
        """`ranking` is best detector first. `orders` holds the m of each component."""
        self._orders = orders
        exact, priors, network = problem.exact, problem.priors, problem.network
        self.priors, self._fixed = dict(priors), fixed_values(priors)
        self._tensors = np.array([ifo.geometry.detector_tensor for ifo in network])
        self._places = np.array([ifo.geometry.vertex for ifo in network]) / lal.C_SI
        clock = exact.reference_ifo
        self._clock = np.zeros(3) if clock is None else clock.geometry.vertex / lal.C_SI
        self.time_key = f"{exact.time_reference}_time"
        self.time_range = support(priors[self.time_key])
        self.epoch = float(np.mean(self.time_range))
        self._sidereal = bilby.gw.utils.greenwich_mean_sidereal_time(self.epoch) % (2 * np.pi)
        self.longest_delay = float(np.linalg.norm(self._places - self._clock, axis=1).max())
        self.coincidence = float(np.linalg.norm(self._places[:, None] - self._places, axis=2).max())

        self._sky = sky_keys(exact, priors)
        if self._sky[0] == "zenith":
            axes = ((np.pi / 2, 0), (np.pi / 2, np.pi / 2), (0, 0))
            to_earth = bilby.gw.utils.zenith_azimuth_to_theta_phi
            turned = np.array([to_earth(*axis, exact.reference_frame) for axis in axes])
            self._frame = _unit_vectors(*turned.T)

        self.phase_period = 2 * np.pi if np.ptp(orders) else np.pi
        self.integrates_phase = bool(whole_periods(priors["phase"], self.phase_period))
        self._polarisations = problem.model.polarisations
        free = not (problem.model.extras or problem.constraints.involve(["psi"]))
        quarters = whole_periods(priors["psi"], PSI_PERIOD) * free
        self.turns_psi = bool(quarters and quarters % 2 == 0 and len(orders) > 1)
        """Whether each template may have its own zero of ψ."""
        self.draws_sign = bool(self.turns_psi and self.integrates_phase and np.ptp(orders))
        folded = self.draws_sign or (self.integrates_phase and not np.ptp(orders))
        self.psi_copies = max(folded * quarters, 1)
        """A quarter turn of ψ only reverses h, so one quarter is sampled.

        For a lone harmonic a turn of φ does the same. Otherwise each term draws the sign.
        """
        if self.psi_copies > 1:
            self.priors["psi"] = Uniform(priors["psi"].minimum, priors["psi"].minimum + PSI_PERIOD)
        inclination = INCLINATIONS if len(orders) == 1 else ()
        self.sky_by_template = problem.model.theory.uses_sky
        angles = [
            *self._sky * (not self.sky_by_template),
            *inclination,
            "psi",
            *(() if self.integrates_phase else ("phase",)),
        ]
        self.keys = [key for key in angles if key in free_keys(priors)]
        self.dimension = len(self.keys)
        self._turn = None
        if self.keys[:2] == ["ra", "dec"] and len(network) > 1:
            baseline = self._places[ranking[0]] - self._places[ranking[1]]
            if np.linalg.norm(baseline) > 1e-4:
                self._turn = np.roll(np.linalg.qr(baseline[:, None], "complete")[0], -1, axis=1)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        points = rng.random((size, self.dimension))
        if self._turn is not None:
            ra, dec = (self.priors[key].rescale(points[:, i]) for i, key in enumerate(self._sky))
            x, y, z = self._turn.T @ _unit_vectors(np.pi / 2 - dec, ra - self._sidereal)
            points[:, 0], points[:, 1] = (1 + z) / 2, np.arctan2(y, x) / (2 * np.pi) + 0.5
        return points

    def _ra_dec(self, direction: Array) -> tuple[Array, Array]:
        x, y, z = direction
        start = self.priors["ra"].minimum if self._turn is not None else 0
        start = start if np.isfinite(start) else self.priors["ra"].rescale(0.5) - np.pi
        ra = (np.arctan2(y, x) + self._sidereal - start) % (2 * np.pi) + start
        return ra, np.arcsin(np.clip(z, -1, 1))

    def _turned_sky(self, points: Array) -> tuple[Array, Array]:
        polar = np.arccos(2 * points[:, 0] - 1)
        return self._ra_dec(self._turn @ _unit_vectors(polar, 2 * np.pi * (points[:, 1] - 0.5)))

    def ln_density(self, points: Array) -> Array:
        inside = np.all((points > 0) & (points < 1), axis=1)
        result = np.where(inside, 0.0, -np.inf)
        if self._turn is not None:
            ra, dec = self._turned_sky(points[inside])
            per_angles = ln_prob(self.priors["ra"], ra) + ln_prob(self.priors["dec"], dec)
            result[inside] = per_angles + np.log(4 * np.pi / np.cos(dec))
        return result

    def parameters(self, points: Array) -> Columns:
        columns = {}
        if self._turn is not None:
            columns["ra"], columns["dec"] = self._turned_sky(points)
        for index, key in list(enumerate(self.keys))[len(columns) :]:
            columns[key] = self.priors[key].rescale(points[:, index])
        return columns

    def _other_patterns(self, circular: Array, toward: Array) -> dict[str, Array]:
        """The antenna patterns that GR lacks, in bilby's conventions (arXiv:0903.0528)."""
        across, along = self._tensors @ circular, self._tensors @ toward
        vector = 2 * np.einsum("din,in->nd", across, toward)
        return {
            "breathing": np.einsum("din,in->nd", across, circular.conj()).real,
            "longitudinal": np.einsum("din,in->nd", along, toward),
            "x": vector.real,
            "y": vector.imag,
        }

    def response(self, columns: Columns, size: int) -> Response:
        columns = {key: np.broadcast_to(v, size) for key, v in (self._fixed | columns).items()}
        if self._sky[0] == "zenith":
            ra, dec = self._ra_dec(
                self._frame @ _unit_vectors(columns["zenith"], columns["azimuth"])
            )
        else:
            ra, dec = columns["ra"], columns["dec"]
        cos_dec, sin_dec = np.cos(dec), np.sin(dec)
        cos_hour, sin_hour = np.cos(ra - self._sidereal), np.sin(ra - self._sidereal)
        toward = np.array([cos_dec * cos_hour, cos_dec * sin_hour, sin_dec])
        south = np.array([sin_dec * cos_hour, sin_dec * sin_hour, -cos_dec])
        east = np.array([-sin_hour, cos_hour, np.zeros(size)])
        # F₊ + iF× is the detector tensor contracted twice with one circular polarisation vector.
        circular = east + 1j * south
        pattern = np.einsum("din,in->nd", self._tensors @ circular, circular)
        pattern *= np.exp(-2j * columns["psi"])[:, None]
        if len(self._orders) == 1:
            key = "cos_theta_jn"
            cosine = (columns[key] if key in columns else np.cos(columns["theta_jn"]))[:, None]
            factor = pattern.real * (1 + cosine**2) / 2 - 1j * pattern.imag * cosine
        else:
            patterns = {"plus": pattern.real, "cross": pattern.imag}
            if len(self._polarisations) > len(patterns):
                patterns |= self._other_patterns(circular * np.exp(-1j * columns["psi"]), toward)
            factor = np.hstack([patterns[name] for name in self._polarisations])
        turn = np.exp(1j * columns["phase"]) if "phase" in columns else np.ones(size, complex)
        delay = toward.T @ (self._clock - self._places).T
        return Response(factor, turn, delay, ra, dec, -self._clock @ toward)
