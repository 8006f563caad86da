"""Proposing a loud source's inclination and polarisation angle from its place on the sky.

With P_d = F₊ + iF× at ψ = 0, detector d sees the amplitude A_d = R P_d* + L P_d, where

    L / R = tan⁴(ι/2) exp(−4iψ)

At each sky position the likelihood is Gaussian in the circular amplitudes (R, L). Their ratio
is then confined to a thin, curved sheet over the sky, which a mixture of Gaussians cannot follow.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ...arrays import Array
from ...priors import ln_prob, support
from ...weights import tempered, thinned
from .. import tuning
from ..coordinates.extrinsic import PSI_PERIOD, ExtrinsicSpace
from ..likelihood.marginal_likelihood import MarginalLikelihood
from ..likelihood.series import Series
from .mixture import GaussianMixture
from .proposal import Density, Part, Proposal


@dataclass(frozen=True)
class Arrival:
    """One template's series, and when it peaks in the `reference` detector."""

    series: Series
    reference: int
    time: float

    @classmethod
    def of(cls, series: Series, reference: int) -> Arrival:
        peak = 3 + np.argmax(np.abs(series.coefficients[0, reference, 3:-3]))
        times = series.start + series.step * (peak + np.linspace(-1, 1, 257))
        overlaps = series.at(np.repeat(times[:, None], series.sigma_squared.shape[1], axis=1))
        return cls(series, reference, float(times[np.argmax(np.abs(overlaps[:, reference]))]))


@dataclass(frozen=True)
class OrientationGivenSky:
    """A density over `space`: the sky from `sky`, or else from the prior, and then the sheet."""

    arrival: Arrival
    sky: Density | None
    space: ExtrinsicSpace

    @staticmethod
    def suits(space: ExtrinsicSpace) -> bool:
        """Whether just the sky, the inclination and ψ are sampled."""
        return space.dimension == 4 and space.integrates_phase

    def _gaussian(self, sky: Array) -> tuple[Array, Array]:
        """By sky position, M and g in ln L = 2 Re x†g − x†Mx, for x = (R, L)."""
        series, reference = self.arrival.series, self.arrival.reference
        points = np.column_stack([sky.clip(1e-9, 1 - 1e-9), np.full((len(sky), 2), 0.5)])
        face_on = self.space.parameters(points) | {"cos_theta_jn": 1.0, "psi": 0.0}
        response = self.space.response(face_on, len(sky))
        times = self.arrival.time + response.delay - response.delay[:, [reference]]
        overlaps = np.nan_to_num(series.at(times))
        basis = np.stack([response.factor.conj(), response.factor], axis=1)
        form = basis * series.sigma_squared[0] @ basis.conj().transpose(0, 2, 1)
        # Aligned detectors see one polarisation. The other is not many times greater.
        power = np.sum(np.abs(overlaps) ** 2 / (series.sigma_squared + 1e-30), axis=1)
        form += (form[:, 0, 0].real / (4 * power + 1))[:, None, None] * np.eye(2)
        return form / (2 * tuning.ORIENTATION_TEMPERATURE), basis @ overlaps[..., None] / (
            2 * tuning.ORIENTATION_TEMPERATURE
        )

    def face_on_ln_likelihood(self, sky: Array) -> Array:
        """With R alone or L alone, whichever fits better."""
        form, pull = self._gaussian(sky)
        return np.max(np.abs(pull[..., 0]) ** 2 / np.diagonal(form, 0, 1, 2).real, axis=1)

    @property
    def _branches(self) -> tuple[float, int]:
        low, high = support(self.space.priors["psi"])
        return low, int(np.ceil((high - low) / PSI_PERIOD - 1e-3))

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        sky = (self.sky or self.space).draw(size, rng)[:, :2]
        form, pull = self._gaussian(sky)
        noise = rng.standard_normal((size, 2, 2)).view(complex) / np.sqrt(2)
        right, left = np.linalg.solve(form, pull + np.linalg.cholesky(form) @ noise)[..., 0].T
        inclination = 2 * np.arctan(np.abs(left / right) ** 0.25)
        low, count = self._branches
        psi = low + (-np.angle(left / right) / 4 - low) % PSI_PERIOD
        psi += PSI_PERIOD * rng.integers(count, size=size)
        key = self.space.keys[2]
        values = {key: np.cos(inclination) if "cos" in key else inclination, "psi": psi}
        quantiles = [self.space.priors[key].cdf(value) for key, value in values.items()]
        return np.column_stack([sky, *quantiles])

    def ln_density(self, points: Array) -> Array:
        """Of points inside the prior."""
        key, columns = self.space.keys[2], self.space.parameters(points)
        inclination = np.arccos(columns[key]) if "cos" in key else columns[key]
        sine, cosine = np.sin(inclination / 2), np.cos(inclination / 2)
        x = np.stack([cosine**4, sine**4 * np.exp(-4j * columns["psi"])], axis=1)[..., None]
        form, pull = self._gaussian(points[:, :2])

        def dot(one: Array, other: Array) -> Array:
            return np.sum(one.conj() * other, axis=(1, 2))

        norm = dot(x, form @ x).real
        along = np.abs(dot(x, pull)) ** 2 / norm
        whole = dot(pull, np.linalg.solve(form, pull)).real
        # The Gaussian integrated over the common factor of R and L, per unit of ι and ψ.
        scale = 8 / np.pi * (sine * cosine) ** 7 * np.linalg.det(form).real * (1 + along) / norm**2
        scale /= self._branches[1] * (2 * sine * cosine if "cos" in key else 1)
        ln_prior = sum(ln_prob(self.space.priors[name], columns[name]) for name in (key, "psi"))
        ln_sky = self.sky.ln_density(points[:, :2]) if self.sky else self.space.ln_density(points)
        return ln_sky + np.log(scale + 1e-300) + along - whole - ln_prior


@dataclass(frozen=True)
class FaceOn:
    """Any orientation, where on the sky a face-on source fits.

    The prior piles up without limit at L = 0 and at R = 0. A few specks of the sky, which random
    draws would miss, can therefore hold much of the evidence.
    """

    sky: GaussianMixture

    @classmethod
    def find(cls, sheet: OrientationGivenSky) -> FaceOn:
        rng, proposal = np.random.default_rng(0), Proposal()
        for _ in range(3):
            points, ln_weights = proposal.draw(sheet.space, tuning.ANGLE_DRAWS, rng)
            ln_weights += sheet.face_on_ln_likelihood(points[:, :2])
            ln_weights, _ = tempered(ln_weights, tuning.FACE_ON_SAMPLES)
            kept, weights = thinned(ln_weights, tuning.FIT_POINTS[0], rng)
            found = cls(GaussianMixture.fit(points[kept, :2], weights, tuning.SKY_GAUSSIANS, rng))
            proposal = Proposal([found], np.array([0.2, 0.8]))
        return found

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return np.column_stack([self.sky.draw(size, rng), rng.random((size, 2))])

    def ln_density(self, points: Array) -> Array:
        return self.sky.ln_density(points[:, :2])


@dataclass(frozen=True)
class Orientations:
    """Densities of the angles that need only one loud template, and so lose no mode in a refit."""

    arrival: Arrival
    proposals: list[Part]

    @classmethod
    def at(cls, likelihood: MarginalLikelihood, template: Array) -> Orientations | None:
        """None unless it is loud in several detectors, and has one component."""
        if likelihood.templates.multi_component or not OrientationGivenSky.suits(
            likelihood.extrinsic
        ):
            return None
        _, series = next(likelihood.series(likelihood.intrinsic.parameters(template), 1))
        [peaks] = series.peak_snr_squared
        if np.sum(peaks > tuning.SEARCH_SNR**2) < 2 or peaks.sum() <= tuning.ORIENTATION_SNR**2:
            return None
        arrival = Arrival.of(series, likelihood.reference)
        anywhere = partial(OrientationGivenSky, arrival, None)
        return cls(arrival, [anywhere, FaceOn.find(anywhere(likelihood.extrinsic))])
