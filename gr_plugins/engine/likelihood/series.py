"""Matched-filter series, and reading them at any time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import Array, Values
from ...compiled import inlined, kernel


@dataclass(frozen=True)
class Series:
    """z(t) exp(−2πi carrier t) as cubic B-spline coefficients by template, detector and time.

    A template of several components has a row of detectors for each, one after another.
    """

    coefficients: Array
    gram: Array
    """⟨h_a|h_b⟩ = 4 Σ h_a* h_b Δf / S, by template, detector and two components."""
    failed: Array
    """Which templates the model could not make. Their series are zero."""
    start: float
    step: float
    carrier: float
    psi_offset: Values = 0.0
    """By template, bilby's ψ less the one that these series are for."""

    @cached_property
    def sigma_squared(self) -> Array:
        """Of the first component, by template and detector."""
        return self.gram[..., 0, 0].real.copy()

    def at(self, times: Array) -> Array:
        """z at a time for each template and detector. A lone template serves any number."""
        values = _series_at(self.coefficients, (times - self.start) / self.step)
        return values * np.exp(2j * np.pi * self.carrier * times)

    @property
    def peak_snr_squared(self) -> Array:
        """Roughly, by template and detector."""
        return np.abs(self.coefficients).max(axis=2) ** 2 / (self.sigma_squared + 1e-30)

    def incoherent_ln_likelihood(self, coincidence: float) -> Array:
        """The greatest Σ ρ²/2 over the detectors of peaks within about `coincidence` seconds."""
        cell = int(coincidence / self.step) + 1
        return _incoherent_ln_likelihood(self.coefficients, self.sigma_squared, cell)


@inlined
def spline_weights(index: float) -> tuple[np.uint64, tuple[float, float, float, float]]:
    """The first of the four coefficients around an index in [1, length − 2), and their weights."""
    k = np.uint64(index - 1)
    x = index - 1 - k
    y = 1 - x
    w0, w3 = y * y * y / 6, x * x * x / 6
    w1 = 2 / 3 - x * x + 3 * w3
    return k, (w0, w1, 1 - w0 - w1 - w3, w3)


@inlined
def spline_sum(
    coefficients: Array, template: int, row: int, k: np.uint64, weights: tuple[float, ...]
) -> complex:
    w0, w1, w2, w3 = weights
    i, n = np.uint64(template), np.uint64(row)
    c0, c1 = coefficients[i, n, k], coefficients[i, n, k + np.uint8(1)]
    c2, c3 = coefficients[i, n, k + np.uint8(2)], coefficients[i, n, k + np.uint8(3)]
    return complex(
        w0 * c0.real + w1 * c1.real + w2 * c2.real + w3 * c3.real,
        w0 * c0.imag + w1 * c1.imag + w2 * c2.imag + w3 * c3.imag,
    )


@inlined
def spline_at(coefficients: Array, template: int, detector: int, index: float) -> complex:
    """One series at a fractional index."""
    k, weights = spline_weights(index)
    return spline_sum(coefficients, template, detector, k, weights)


@inlined
def power_on_grid(coefficients: Array, template: int, detector: int, power: Array) -> None:
    """|z|² at each time of the series, leaving the two ends as they are."""
    c = coefficients[template, detector]
    four = np.float32(4)
    for k in range(len(c) - 2):
        re = c[k].real + four * c[k + 1].real + c[k + 2].real
        im = c[k].imag + four * c[k + 1].imag + c[k + 2].imag
        power[k + 1] = (re * re + im * im) * np.float32(1 / 36)


@kernel
def _series_at(coefficients: Array, indices: Array) -> Array:
    values = np.empty(indices.shape, np.complex128)
    for i, d in np.ndindex(indices.shape):
        inside = 1 <= indices[i, d] < coefficients.shape[2] - 2
        template = i % len(coefficients)
        values[i, d] = spline_at(coefficients, template, d, indices[i, d]) if inside else np.nan
    return values


@kernel
def refined_peak(
    coefficients: Array, template: int, detector: int, place: float
) -> tuple[float, float, float]:
    """Newton's steps from an index near a peak of |z|²: its place, height and curvature."""
    at = curvature = 0.0
    for step in (0.5, 0.1):
        place = min(max(place, 1.6), coefficients.shape[2] - 2.6)
        below = abs(spline_at(coefficients, template, detector, place - step)) ** 2
        at = abs(spline_at(coefficients, template, detector, place)) ** 2
        above = abs(spline_at(coefficients, template, detector, place + step)) ** 2
        bend = 2 * at - below - above
        if bend > 1e-9 * at:
            shift = min(max(step * (above - below) / (2 * bend), -0.6), 0.6)
            place, curvature = place + shift, bend / step**2
            at += shift * ((above - below) / (2 * step) - curvature * shift / 2)
    return place, at, curvature


@kernel
def _incoherent_ln_likelihood(coefficients: Array, sigma_squared: Array, cell: int) -> Array:
    count, detectors, length = coefficients.shape
    cells = (length + cell - 1) // cell
    ln_likelihood, power = np.zeros(count), np.zeros((detectors, cells * cell), np.float32)
    for i in range(count):
        total = np.zeros(cells)
        for d in range(detectors):
            if sigma_squared[i, d] > 0:
                power_on_grid(coefficients, i, d, power[d])
                before = np.float32(0)
                for j in range(cells):
                    peak = np.float32(0)
                    for k in range(j * cell, (j + 1) * cell):
                        peak = max(peak, power[d, np.uint64(k)])
                    total[j] += max(peak, before) / sigma_squared[i, d]
                    before = peak
        # Between the grid's times a loud signal gains more than templates differ by.
        end = (int(np.argmax(total)) + 1) * cell
        for d in range(detectors):
            if sigma_squared[i, d] > 0:
                first = max(end - 2 * cell, 0)
                top = float(first + np.argmax(power[d, first:end]))
                ln_likelihood[i] += refined_peak(coefficients, i, d, top)[1] / (
                    2 * sigma_squared[i, d]
                )
    return ln_likelihood
