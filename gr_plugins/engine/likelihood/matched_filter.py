"""Matched-filter series of many templates at once, over a short window of arrival times.

    z(t) = 4 Σ d(f) h*(f) exp(2πift) Δf / S(f),    σ² = 4 Σ |h(f)|² Δf / S(f)

A template is known by its amplitude and phase at some hundred nodes. Those are interpolated to
every frequency of the data, and the sum is spread onto a coarse grid, as in a non-uniform FFT.
There is no reference waveform, so the result is as good for one template as for any other.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.fft
import scipy.sparse
from bilby.gw.detector import InterferometerList
from scipy.special import i0

from ...arrays import Array
from ...compiled import inlined, kernel
from ...sources.baseline import Harmonic
from .series import Series

STRAIN = 1e-21  # strain is held in this unit, to stay within single precision
_LANES = 128


@dataclass(frozen=True)
class Resolution:
    node_spacing: float
    """Between nodes, in ln f."""
    spread: int
    """The number of coarse frequencies that each true one is spread over."""
    aliasing: float
    """The relative error allowed in interpolating between times."""

    def refined(self) -> Resolution:
        return Resolution(self.node_spacing / 2, self.spread + 2, self.aliasing / 10)


@dataclass(frozen=True)
class Spectra:
    """A network's data in the band, as rows of 4 d Δf / S and 4 Δf / S. Time zero is `epoch`."""

    frequency: Array
    weighted_data: Array
    inverse_noise: Array
    epoch: float

    @classmethod
    def of(cls, network: InterferometerList, band: tuple[float, float], epoch: float) -> Spectra:
        frequency = network.frequency_array
        masks = np.array([ifo.frequency_mask for ifo in network])
        inside = masks.any(axis=0) & (frequency >= band[0]) & (frequency <= band[1])
        inside &= frequency > 0
        noise = np.array([ifo.power_spectral_density_array for ifo in network])
        inverse = 4 / network.duration / np.where(masks, noise, np.inf)[:, inside]
        data = np.array([ifo.frequency_domain_strain[inside] for ifo in network])
        starts = np.array([[ifo.strain_data.start_time] for ifo in network])
        shift = np.exp(2j * np.pi * frequency[inside] * (epoch - starts))
        return cls(frequency[inside], data * inverse * shift, inverse, epoch)

    def nodes(self, count: int) -> Array:
        return np.geomspace(self.frequency[0], self.frequency[-1], count)


class MatchedFilter:
    """Series for arrival times within `half_window` of the spectra's epoch."""

    def __init__(
        self, spectra: Spectra, half_window: float, resolution: Resolution, amplitude: Array
    ) -> None:
        """`amplitude` is that of a typical template, at the frequencies of the spectra."""
        frequency = spectra.frequency
        ln_frequency = np.log(frequency / frequency[0])
        cells = max(int(ln_frequency[-1] / resolution.node_spacing) + 1, 8)
        self.nodes = np.geomspace(frequency[0], frequency[-1], cells + 1)
        position = ln_frequency / ln_frequency[-1] * cells
        stencil = np.clip(position.astype(np.int64) - 1, 0, cells - 3)
        nearest = np.rint(position).astype(np.int64)
        self.node_weights = np.bincount(nearest, spectra.inverse_noise.sum(0), cells + 1)

        power = amplitude**2 * spectra.inverse_noise.sum(0)
        self.carrier = float(power @ frequency / power.sum())
        offset = frequency - self.carrier
        rate = _sampling_rate(offset, power / power.sum(), resolution.aliasing)
        half_window += 4 / rate
        spacing = 1 / (4 * half_window)  # the coarse grid repeats after twice the window
        self._length = scipy.fft.next_fast_len(int(rate / spacing) + 1)
        self.step = 1 / (self._length * spacing)
        times = np.arange(-half_window, half_window, self.step)
        self.start = float(times[0])

        width = resolution.spread
        first = np.ceil(offset / spacing - width / 2).astype(np.int64)
        spreading = _kaiser(first[:, None] + np.arange(width) - offset[:, None] / spacing, width)
        coarse = np.arange(first[0], first[-1] + width)
        self._unspread = (1 / _kaiser_transform(times * spacing, width)).astype(np.float32)
        # Dividing by the B-spline's transform makes the FFT give its coefficients directly.
        data = spectra.weighted_data * STRAIN / np.sinc(offset * self.step) ** 4
        self._tables = (
            *(frequency, stencil, position - stencil, first - first[0]),
            spreading.astype(np.float32),
            np.ascontiguousarray(data.T, np.complex64),
            np.ascontiguousarray(spectra.inverse_noise.T * STRAIN**2, np.float32),
            coarse % self._length,
            np.exp(2j * np.pi * coarse * spacing * self.start).astype(np.complex64),
        )

    @property
    def batch_size(self) -> int:
        """How many templates to filter at once, to stay within some tens of megabytes."""
        return int(np.clip(2**20 // self._length, 4, 2 * _LANES))

    def __call__(self, harmonic: Harmonic, calibration: Array | None = None) -> Series:
        """`calibration` multiplies each template in each detector, and is given at the nodes."""
        parts = np.empty((0, 2, 0, 0))
        if calibration is not None:
            parts = np.stack([calibration.real, calibration.imag]).transpose(2, 0, 1, 3).copy()
        good = np.isfinite(harmonic.phase + harmonic.amplitude).all(axis=1, keepdims=True)
        # One layout, or numba compiles the kernel for each.
        turns = np.divide(np.where(good, harmonic.phase, 0), 2 * np.pi, order="C")
        amplitude = np.divide(np.where(good, harmonic.amplitude, 0), STRAIN, order="C")
        coarse, sigma_squared = _correlate(
            amplitude, turns, parts, harmonic.last_frequency, self._length, *self._tables
        )
        series = scipy.fft.ifft(coarse, norm="forward", overwrite_x=True)
        coefficients = series[..., : len(self._unspread)] * self._unspread
        gram = sigma_squared[..., None, None].astype(complex)
        axis = self.start, self.step, self.carrier
        return Series(coefficients, sigma_squared, gram, ~good[:, 0], *axis)

    def interpolation(self) -> Any:
        """The sparse matrix that takes values at the nodes to every frequency."""
        _, stencil, x, *_ = self._tables
        weights = np.vander(x, 4) @ np.linalg.inv(np.vander(np.arange(4)))
        columns, starts = stencil[:, None] + np.arange(4), 4 * np.arange(len(x) + 1)
        shape = len(x), len(self.nodes)
        return scipy.sparse.csr_array((weights.ravel(), columns.ravel(), starts), shape)


def _sampling_rate(offset: Array, power: Array, aliasing: float) -> float:
    """The lowest rate at which a cubic B-spline follows a signal of this spectrum."""
    offset = np.abs(offset)
    rate = 1.7 * offset.max()
    while power @ (offset / (rate - offset)) ** 4 > aliasing:
        rate *= 1.15
    return float(rate)


def _kaiser(x: Array, width: int) -> Array:
    return i0(2.3 * width * np.sqrt(np.maximum(1 - (2 * x / width) ** 2, 0)))


def _kaiser_transform(frequency: Array, width: int) -> Array:
    root = width * np.sqrt(2.3**2 - (np.pi * frequency) ** 2)
    return width * np.sinh(root) / root


@inlined
def _cos_sin(turns: Any) -> tuple[Any, Any]:
    """Of up to half a turn, to 3e-7. Unlike the library's functions, these vectorise."""
    f = np.float32
    x = turns * f(np.pi)
    y = x * x
    sin = f(1 / 362880) - y * f(1 / 39916800)
    sin = x * (f(1) + y * (f(-1 / 6) + y * (f(1 / 120) + y * (f(-1 / 5040) + y * sin))))
    cos = f(1 / 40320) + y * (f(-1 / 3628800) + y * f(1 / 479001600))
    cos = f(1) + y * (f(-1 / 2) + y * (f(1 / 24) + y * (f(-1 / 720) + y * cos)))
    return cos * cos - sin * sin, f(2) * sin * cos


@inlined
def _cubic_through(values: Array, node: int, cubic: Array) -> None:
    """Coefficients of the cubics through four columns of `values`, at 0, 1, 2 and 3."""
    for lane in range(len(values)):
        a, b, c, d = values[lane, node : node + 4]
        second, third = (c - 2 * b + a) / 2, (d - 3 * (c - b) - a) / 6
        cubic[0, lane] = a
        cubic[1, lane] = b - a - second + 2 * third
        cubic[2, lane] = second - 3 * third
        cubic[3, lane] = third


@inlined
def _calibrate(c: Array, y: Any, product: Array, power: Array, weight: Any, norms: Array) -> None:
    """Multiplies `product` by the conjugate of the cubics `c` at y, and adds to the norms."""
    n = len(power)
    for i in range(n):
        re = c[0, 0, i] + y * (c[0, 1, i] + y * (c[0, 2, i] + y * c[0, 3, i]))
        im = c[1, 0, i] + y * (c[1, 1, i] + y * (c[1, 2, i] + y * c[1, 3, i]))
        u, v = product[i], product[np.uint64(n + i)]
        product[i], product[np.uint64(n + i)] = u * re + v * im, v * re - u * im
        norms[i] += weight * power[i] * (re * re + im * im)


@kernel
def _correlate(
    amplitude: Array,
    turns: Array,
    calibration: Array,
    last_frequency: Array,
    length: int,
    frequency: Array,
    stencil: Array,
    position: Array,
    first: Array,
    spreading: Array,
    data: Array,
    inverse_noise: Array,
    slot: Array,
    twiddle: Array,
) -> tuple[Array, Array]:
    """d h*/S on the coarse grid, and σ². The innermost loops run over templates, as vectors."""
    count, detectors = len(turns), data.shape[1]
    coarse = np.zeros((count, detectors, length), np.complex64)
    sigma_squared = np.zeros((count, detectors))
    for begin in range(0, count, _LANES):
        n = min(_LANES, count - begin)
        last = last_frequency[begin : begin + n].copy()
        p, a = np.empty((4, n)), np.empty((4, n), np.float32)
        re, im, power = np.empty(n, np.float32), np.empty(n, np.float32), np.empty(n, np.float32)
        product, c = np.empty(2 * n, np.float32), np.empty((detectors, 2, 4, n), np.float32)
        sums = np.zeros((len(slot), detectors, 2 * n), np.float32)
        norms = np.zeros((detectors, n))
        for k in range(np.searchsorted(frequency, last.max(), side="right")):
            if k == 0 or stencil[k] != stencil[k - 1]:
                _cubic_through(turns[begin : begin + n], stencil[k], p)
                _cubic_through(amplitude[begin : begin + n], stencil[k], a)
                for d, part in np.ndindex(calibration.shape[:2]):
                    _cubic_through(calibration[d, part, begin : begin + n], stencil[k], c[d, part])
            x, y, f = position[k], np.float32(position[k]), frequency[k]
            for i in range(n):
                phase = p[0, i] + x * (p[1, i] + x * (p[2, i] + x * p[3, i]))
                re[i] = phase - np.rint(phase)
            for i in range(n):
                size = a[0, i] + y * (a[1, i] + y * (a[2, i] + y * a[3, i]))
                power[i] = size if f <= last[i] else np.float32(0)
            for i in range(n):
                cos, sin = _cos_sin(re[i])
                re[i], im[i], power[i] = power[i] * cos, power[i] * sin, power[i] * power[i]
            for d in range(detectors):
                u, v, weight = data[k, d].real, data[k, d].imag, inverse_noise[k, d]
                for i in range(n):
                    product[i] = u * re[i] - v * im[i]
                    product[np.uint64(n + i)] = u * im[i] + v * re[i]
                if len(calibration):
                    _calibrate(c[d], y, product, power, weight, norms[d])
                else:
                    for i in range(n):
                        norms[d, i] += weight * power[i]
                for j in range(spreading.shape[1]):
                    row, share = np.uint64(first[k] + j), spreading[k, j]
                    for i in range(2 * n):
                        sums[row, d, i] += share * product[i]
        for d in range(detectors):
            for i in range(n):
                sigma_squared[begin + i, d] = norms[d, i]
                for j in range(len(slot)):
                    value = np.complex64(complex(sums[j, d, i], sums[j, d, n + i]))
                    coarse[begin + i, d, slot[j]] += value * twiddle[j]
    return coarse, sigma_squared
