"""Matched-filter series of many templates at once, over a short window of arrival times.

    z(t) = 4 Σ d(f) h*(f) exp(2πift) Δf / S(f),    ⟨h_a|h_b⟩ = 4 Σ h_a*(f) h_b(f) Δf / S(f)

A template's components are known by their envelopes and phases at some hundred nodes. Those are
interpolated to as many frequencies as its duration calls for, and the sum is spread onto a coarse
grid, as in a non-uniform FFT. There is no reference waveform, so the result is
as good for one template as for any other.
"""

from dataclasses import dataclass

import numpy as np
import scipy.fft
from scipy.special import i0

from ...arrays import Array
from ...sources.baseline import Signal
from .. import tuning
from .correlation import Grid, correlate, read_window
from .series import Series
from .spectra import Spectra

STRAIN = 1e-21  # strain is held in this unit, to stay within single precision
_KAISER_SHAPE = 2.3  # for each point of its width, on a grid that is twice as fine as it need be


@dataclass(frozen=True)
class Resolution:
    node_spacing: float
    """Between nodes, in ln f."""
    spread: int
    """The number of coarse frequencies that each true one is spread over."""
    aliasing: float
    """The relative error allowed in interpolating between times, or between frequencies."""

    def refined(self, steps: int = 1) -> Resolution:
        spacing, aliasing = self.node_spacing / 2**steps, self.aliasing / 10**steps
        return Resolution(spacing, self.spread + 2 * steps, aliasing)


class MatchedFilter:
    """Series for arrival times within `half_window` of the spectra's epoch."""

    def __init__(
        self, spectra: Spectra, half_window: float, resolution: Resolution, amplitude: Array
    ) -> None:
        """`amplitude` is that of a typical template, at the frequencies of the spectra."""
        self._spectra, self._resolution = spectra, resolution
        self._grids: dict[tuple[float, float], Grid] = {}
        frequency, inverse_noise = spectra.frequency, spectra.inverse_noise.sum(axis=0)
        cells = int(np.log(frequency[-1] / frequency[0]) / resolution.node_spacing) + 1
        self.nodes = spectra.nodes(max(cells, 8) + 1)
        nearest = np.rint(self._position(frequency)).astype(int)
        self.node_weights = np.bincount(nearest, inverse_noise, len(self.nodes))

        power = amplitude**2 * inverse_noise
        self.carrier = float(power @ frequency / power.sum())
        rate = _sampling_rate(frequency - self.carrier, power / power.sum(), resolution.aliasing)
        self._half_window = half_window + 4 / rate
        self._spacing = 1 / (4 * self._half_window)  # the coarse grid repeats after two windows
        self._length = scipy.fft.next_fast_len(int(rate / self._spacing) + 1)
        self.step = 1 / (self._length * self._spacing)
        steps = int(np.ceil(self._half_window / self.step))
        times = self.step * np.arange(-steps, steps)
        self.start = float(times[0])
        transform = _kaiser_transform(times * self._spacing, resolution.spread)
        self._unspread = (1 / transform).astype(np.float32)

    def batch_size(self, components: int) -> int:
        """How many templates to filter at once, to stay within some tens of megabytes."""
        size = int(np.clip(2**21 // (self._length * components), 4, tuning.FILTER_BATCH))
        return size - size % tuning.VECTOR or size

    def __call__(self, signal: Signal, calibration: Array | None = None) -> Series:
        """`calibration` multiplies each template in each detector, and is given at the nodes."""
        count, nodes = len(signal.phase), len(self.nodes)
        if (failed := signal.failed).any():
            signal = signal.zeroed(failed)
        envelope = signal.envelope.reshape(count, -1, nodes) / STRAIN
        factors = np.empty((count, 0, nodes)) if calibration is None else calibration
        detectors, parts = len(self._spectra.inverse_noise), envelope.shape[1]
        series = np.empty((count, parts * detectors, len(self._unspread)), np.complex64)
        gram = np.empty((count, detectors, parts, parts))

        durations, ends = self._durations(signal), self._ends(signal)
        lanes = tuning.LANES[parts > 1]
        for rows in np.split(np.lexsort([durations, ends]), range(lanes, count, lanes)):
            # Repeats fill the last vector, which costs less than a scalar loop would.
            whole = np.resize(rows, len(rows) + -len(rows) % tuning.VECTOR * (len(rows) > 4))
            grid = self._grid(durations[rows].max(), ends[rows].min())
            sums, products = correlate(
                np.divide(signal.phase[whole].transpose(1, 2, 0), 2 * np.pi, order="C"),
                *(_real_rows(envelope[whole]), _real_rows(factors[whole])),
                *(signal.last_frequency[whole], grid, self._length),
            )
            periodic = scipy.fft.ifft(sums, axis=0, norm="forward", overwrite_x=True)
            read_window(periodic, self._unspread, rows, series)
            gram[rows] = np.moveaxis(products, 3, 0)[: len(rows)]
        return Series(series, _hermitian(gram), failed, self.start, self.step, self.carrier)

    def _position(self, frequency: Array) -> Array:
        """In units of the nodes' spacing."""
        return np.log(frequency / self.nodes[0]) / np.log(self.nodes[1] / self.nodes[0])

    def _chirp_time(self, frequency: Array) -> Array:
        """How a chirp's time to merger falls with frequency, from 1 at the start of the band."""
        return (frequency / self.nodes[0]) ** (-8 / 3)

    def _durations(self, signal: Signal) -> Array:
        """For each template, the length of a chirp that outlasts it, rounded up to a few values."""
        delays = np.abs(np.diff(signal.phase)) / (2 * np.pi * np.diff(self.nodes))
        power = np.square(np.abs(signal.envelope)).sum(axis=2) * self.node_weights
        faint = tuning.NEGLIGIBLE_POWER * self._resolution.aliasing * power.sum((1, 2))
        delays *= np.maximum(power[..., 1:], power[..., :-1]) > faint[:, None, None]
        lengths = (delays - tuning.MERGER_TIME) / self._chirp_time(self.nodes[1:])
        longest = 1 / np.diff(self._spectra.frequency[:2])[0] / self._chirp_time(self.nodes[-1])
        return _rounded_up(lengths.max((1, 2)).clip(1.5, longest), tuning.DURATION_RATIO)

    def _ends(self, signal: Signal) -> Array:
        """Where each stops short, rounded down likewise."""
        last = signal.last_frequency.clip(self.nodes[0])
        ends = _rounded_up(last, tuning.END_RATIO) / tuning.END_RATIO
        return np.where(last < self.nodes[-1], ends, np.inf)

    def _grid(self, duration: float, end: float) -> Grid:
        if (duration, end) not in self._grids:
            frequency = self._spectra.frequency
            lasts = duration * self._chirp_time(frequency) + tuning.MERGER_TIME + self._half_window
            # The cubics between the nodes have to be followed too.
            lasts = np.maximum(lasts, 0.5 / (frequency * np.log(self.nodes[1] / self.nodes[0])))
            spectra = self._spectra.multibanded(lasts, self._resolution.aliasing, end)
            self._grids[duration, end] = self._tabulated(spectra)
        return self._grids[duration, end]

    def _tabulated(self, spectra: Spectra) -> Grid:
        frequency, width = spectra.frequency, self._resolution.spread
        position, offset = self._position(frequency), frequency - self.carrier
        node = np.clip(position.astype(np.int64) - 1, 0, len(self.nodes) - 4)
        place = offset[:, None] / self._spacing
        coarse = np.ceil(place - width / 2).astype(np.int64) + np.arange(width)
        # Dividing by the B-spline's transform makes the FFT give its coefficients directly.
        data = spectra.weighted_data * STRAIN / np.sinc(offset * self.step) ** 4
        return Grid(
            frequency,
            np.ascontiguousarray(data.T, np.complex64),
            np.ascontiguousarray(spectra.inverse_noise.T * STRAIN**2, np.float32),
            node,
            np.vander(position - node, 4) @ np.linalg.inv(np.vander(np.arange(4))),
            (coarse % self._length).astype(np.uint64),
            _kaiser(coarse - place).astype(np.float32),
        )


def _rounded_up(values: Array, ratio: float) -> Array:
    return ratio ** np.ceil(np.log(values) / np.log(ratio))


def _real_rows(values: Array) -> Array:
    """From template, row and node, to the kernel's layout."""
    count, rows, nodes = values.shape
    result = np.empty((rows, 2, nodes, count), np.float32)
    result[:, 0], result[:, 1] = values.real.transpose(1, 2, 0), values.imag.transpose(1, 2, 0)
    return result.reshape(2 * rows, nodes, count)


def _hermitian(packed: Array) -> Array:
    """From real parts on and below the diagonal, and the imaginary parts of those above it."""
    real, imaginary = np.tril(packed), np.triu(packed, 1)
    return real + np.tril(packed, -1).mT + 1j * (imaginary.mT - imaginary)


def _sampling_rate(offset: Array, power: Array, aliasing: float) -> float:
    """The lowest rate at which a cubic B-spline follows a signal of this spectrum."""
    offset = np.abs(offset)
    rate = 1.7 * offset.max()
    while power @ np.square(np.square(offset / (rate - offset))) > aliasing:
        rate *= 1.15
    return float(rate)


def _kaiser(x: Array) -> Array:
    """Each row of x spans the window."""
    width = x.shape[1]
    return i0(_KAISER_SHAPE * width * np.sqrt(np.maximum(1 - (2 * x / width) ** 2, 0)))


def _kaiser_transform(frequency: Array, width: int) -> Array:
    root = width * np.sqrt(_KAISER_SHAPE**2 - (np.pi * frequency) ** 2)
    return width * np.sinh(root) / root
