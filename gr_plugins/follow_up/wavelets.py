"""Sine-Gaussians in one detector's whitened residual, as a model of glitches (arXiv:1410.3835).

    w(f) ∝ exp(−(Q (f − f₀) / 2f₀)²) exp(−2πi f t)

In Gaussian noise a wavelet's SNR² is χ² with two degrees of freedom.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, optimize

from ..arrays import Array

_QUALITIES = (2, 4, 8, 16, 32)
_SPACING = 0.7  # in ln f₀, times Q
_REACH = 5.0  # of f − f₀, over f₀/Q
_FALSE_ALARM = 0.01
_MOST_WAVELETS, _NEARBY, _LEAST_NEARBY = 6, 0.3, 4.5  # then seconds, and an SNR


@dataclass(frozen=True)
class Wavelet:
    time: float
    """In seconds after the segment's start."""
    centre: float
    quality: float

    def spectrum(self, frequency: Array) -> Array:
        """Of unit norm on these frequencies."""
        shape = np.exp(-((self.quality * (frequency / self.centre - 1) / 2) ** 2))
        return (
            shape / (np.linalg.norm(shape) + 1e-100) * np.exp(-2j * np.pi * frequency * self.time)
        )

    def snr(self, frequency: Array, white: Array) -> float:
        return float(abs(np.vdot(self.spectrum(frequency), white)))


def _loudest(frequency: Array, white: Array, span: tuple[float, float]) -> Wavelet:
    duration, best, loudest = 1 / np.diff(frequency).min(), Wavelet(span[0], frequency[0], 2), 0.0
    bins = np.rint(frequency * duration).astype(int)  # a band may have notches
    for quality in _QUALITIES:
        for centre in np.exp(
            np.arange(np.log(frequency[0]), np.log(frequency[-1]), _SPACING / quality)
        ):
            near = np.abs(frequency / centre - 1) < _REACH / quality
            if near.sum() < 2:
                continue
            shifted = bins[near] - bins[near][0]
            band = np.zeros(fft.next_fast_len(max(2 * shifted[-1], int(8 * duration))), complex)
            band[shifted] = Wavelet(0, centre, quality).spectrum(frequency[near]) * white[near]
            times = np.arange(len(band)) * duration / len(band)
            snr = np.abs(fft.ifft(band, norm="forward")) * (times >= span[0]) * (times <= span[1])
            if snr.max() > loudest:
                best, loudest = Wavelet(times[snr.argmax()], centre, quality), snr.max()

    def moved(step: Array) -> Wavelet:
        time = best.time + step[0] * best.quality / best.centre / (2 * np.pi)
        centre = best.centre * np.exp(step[1] / best.quality)
        return Wavelet(float(time), float(centre), float(best.quality * np.exp(step[2])))

    fit = optimize.minimize(
        lambda step: -moved(step).snr(frequency, white), np.zeros(3), bounds=[(-1, 1)] * 3
    )
    return moved(fit.x)


@dataclass(frozen=True)
class Glitch:
    wavelets: list[Wavelet]
    """The loudest first. There are none if it is no louder than noise makes them."""
    loudest: float
    """The first one's SNR."""
    white: Array
    """Their sum, fitted together."""

    @classmethod
    def fitted(cls, frequency: Array, white: Array) -> Glitch:
        """To one detector's residual, in its band."""
        wavelet = _loudest(frequency, white, (0, np.inf))
        loudest, total = wavelet.snr(frequency, white), np.zeros_like(white)
        wavelets: list[Wavelet] = []
        least = np.sqrt(2 * np.log(len(_QUALITIES) * len(frequency) / _FALSE_ALARM))
        span = wavelet.time - _NEARBY, wavelet.time + _NEARBY
        while wavelet.snr(frequency, white - total) > least and len(wavelets) < _MOST_WAVELETS:
            wavelets.append(wavelet)
            basis = np.transpose([each.spectrum(frequency) for each in wavelets])
            total = basis @ np.linalg.lstsq(basis, white)[0]
            wavelet, least = _loudest(frequency, white - total, span), _LEAST_NEARBY
        return cls(wavelets, loudest, total)
