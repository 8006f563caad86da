"""One detector's data around an event: its PSD, its usable band, its glitches and its faults.

A glitch is gated by inpainting (arXiv:1908.05644). The samples in a hole H are changed by x, with

    (C⁻¹)_HH x = −(C⁻¹ d)_H,

so that C⁻¹ d vanishes there. No template then sees what the hole held, and nothing leaks from it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from bilby.gw.detector import PowerSpectralDensity
from scipy import fft, linalg, ndimage, signal

from ..arrays import Array
from ..errors import InputError
from .strain import ROLL_OFF, Recording

type Span = tuple[float, float]

LOWEST_FREQUENCY = 20.0
_HIGHEST_FREQUENCY = 1536.0  # GWOSC's 4 kHz files are filtered from about 1,600 Hz
BELOW_NYQUIST = 0.875
"""Above this share of it, the filter that resamples takes some of the signal."""
LOUD = 7.0
"""A transient's height in standard deviations. Gaussian noise passes it once in 4e11 samples."""
_HALF_HOLE, _MOST_GATED = 1 / 16, 1.0  # seconds
_TAPER = 1.0  # seconds at each end, which are not judged
_MOST_DRIFT = 2.5  # the ratio between the noise's power in loud seconds and in quiet ones


@dataclass(frozen=True)
class Conditioned:
    detector: str
    recording: Recording
    """With no gaps."""
    psd: PowerSpectralDensity
    band: Span
    gates: tuple[float, ...] = ()
    """The middles of the holes that have been inpainted."""

    @classmethod
    def of(
        cls, detector: str, recording: Recording, time: float, low: float | None, high: float | None
    ) -> Conditioned:
        """Around a merger at this time. The ends of the band are found, unless they are known."""
        psd, _ = recording.psd_beside(time, recording.span, 4.0, ROLL_OFF)
        high = min(high or np.inf, _highest_frequency(psd))
        return cls(detector, recording, psd, (low or _lowest_frequency(psd), high))

    @cached_property
    def _times(self) -> Array:
        return self.recording.span[0] + np.arange(len(self.recording.data)) / self.recording.rate

    @cached_property
    def _spectrum(self) -> tuple[Array, Array, Array]:
        """The data's transform, the PSD at its frequencies, and which of those are in the band."""
        values, rate = self.recording.data.value, self.recording.rate
        window = signal.windows.tukey(len(values), 2 * _TAPER * rate / len(values))
        frequency = fft.rfftfreq(len(values), 1 / rate)
        noise = np.interp(frequency, self.psd.frequency_array, self.psd.psd_array)
        in_band = (frequency >= self.band[0]) & (frequency <= self.band[1])
        return fft.rfft(values * window), noise, in_band

    @cached_property
    def white(self) -> Array:
        """The band's time series, in standard deviations of the noise that the PSD predicts."""
        spectrum, noise, in_band = self._spectrum
        variance = noise * self.recording.rate / 2 * in_band.mean()
        return fft.irfft(np.where(in_band, spectrum / np.sqrt(variance), 0), len(self._times))

    def _within(self, start: float, end: float) -> Array:
        return (self._times >= start) & (self._times < end)

    def gated(self, span: Span, spared: Span = (0, 0)) -> Conditioned:
        """With the loud transients in `span` inpainted, except where the signal may be."""
        first, last = self.recording.span
        searched = self._within(max(span[0], first + _TAPER), min(span[1], last - _TAPER))
        searched, gated, gates = searched & ~self._within(*spared), self, []
        while (loudness := np.abs(gated.white) * searched).max() > LOUD:
            gates.append(float(self._times[loudness.argmax()]))
            if len(gates) * 2 * _HALF_HOLE > _MOST_GATED:
                raise InputError(f"it has over {_MOST_GATED:g} s of loud glitches near the event")
            gated = self.inpainted(gates)
        return gated

    def without_transients(self, span: Span) -> Conditioned:
        """Signals too, unless there are too many to gate."""
        try:
            return self.gated(span)
        except InputError:
            return self

    def inpainted(self, gates: Sequence[float]) -> Conditioned:
        if not gates:
            return self
        spectrum, noise, in_band = self._spectrum
        least, size = noise[in_band].min(), len(self._times)
        inverse = least / noise.clip(np.where(in_band, least, 1e3 * least), 1e8 * least)
        at = np.flatnonzero(np.any([np.abs(self._times - time) < _HALF_HOLE for time in gates], 0))
        matrix = fft.irfft(inverse, size)[np.abs(at[:, None] - at)]
        data = self.recording.data.copy()
        weighted = fft.irfft(spectrum * inverse, size)[at]
        data.value[at] -= linalg.solve(matrix, weighted, assume_a="pos")
        recording = replace(self.recording, data=data)
        return replace(self, recording=recording, gates=(*self.gates, *gates))

    def check_stationary(self, span: Span) -> None:
        """Whether the noise in this span is like that from which the PSD came."""
        rate = round(self.recording.rate)
        seconds = len(self.white) // rate
        # Medians, which a glitch or a signal hardly moves. That of χ² with one degree is 0.455.
        powers = np.median(self.white[: seconds * rate].reshape(-1, rate) ** 2, axis=1) / 0.455
        quiet, loud = np.quantile(powers[1:-1], [0.15, 0.85])
        if not loud < _MOST_DRIFT * quiet:
            raise InputError(
                f"its noise is not stationary: its power changes {loud / quiet:.2g}-fold "
                f"within {seconds} s"
            )
        power = np.median(self.white[self._within(*span)] ** 2) / 0.455
        if not _MOST_DRIFT**-0.75 < power < _MOST_DRIFT**0.75:
            raise InputError(f"its noise at the event has {power:.2g} times the power of the rest")


def _without_lines(psd: PowerSpectralDensity, width: float) -> Array:
    return ndimage.median_filter(psd.psd_array, 2 * int(width / psd.frequency_array[1] / 2) + 1)


def _lowest_frequency(psd: PowerSpectralDensity) -> float:
    """A detector's noise rises toward low frequencies. Where it stops, the data were filtered."""
    frequency, smooth = psd.frequency_array, _without_lines(psd, 6)
    low = (frequency >= LOWEST_FREQUENCY) & (frequency <= 3 * LOWEST_FREQUENCY)
    at_lowest = np.median(psd.psd_array[low][:4])
    if at_lowest > smooth[low].max() / 3:
        return LOWEST_FREQUENCY
    return float(np.ceil(frequency[low][smooth[low].argmax()]))


def _highest_frequency(psd: PowerSpectralDensity) -> float:
    frequency, smooth = psd.frequency_array, _without_lines(psd, 32)
    bucket = smooth[(frequency > 60) & (frequency < 200)].min()
    filtered = frequency[(frequency > 200) & (smooth < bucket / 5)]
    end = np.floor(BELOW_NYQUIST * filtered.min(initial=frequency[-1]))
    return float(min(end, _HIGHEST_FREQUENCY))
