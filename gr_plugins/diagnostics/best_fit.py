"""The data and a posterior's most likely signal, both whitened, and what is left between them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from bilby.gw import GravitationalWaveTransient
from bilby.gw.detector import InterferometerList

from ..arrays import Array


def whitening(network: InterferometerList) -> Array:
    """By detector and frequency, the factor that whitens strain. It is zero outside the band."""
    in_band = np.array([ifo.frequency_mask for ifo in network])
    noise = np.array([ifo.power_spectral_density_array for ifo in network])
    return np.sqrt(4 / network.duration / np.where(in_band, noise, np.inf))


@dataclass(frozen=True)
class BestFit:
    """Rows are detectors. In the band, noise has unit variance in each of its two parts."""

    detectors: list[str]
    frequency: Array
    in_band: Array
    data: Array
    signal: Array
    start_time: float

    @classmethod
    def of(cls, exact: GravitationalWaveTransient, posterior: pd.DataFrame) -> BestFit:
        """`exact` is bilby's likelihood."""
        real = posterior.select_dtypes([float, int])  # release 0.1.0 stored complex SNRs
        point = real.loc[real["log_likelihood"].idxmax()].to_dict()
        point |= exact.get_sky_frame_parameters(point)
        polarizations = exact.waveform_generator.frequency_domain_strain(point)
        network = exact.interferometers
        scale = whitening(network)
        return cls(
            *([ifo.name for ifo in network], network.frequency_array, scale > 0),
            scale * [ifo.frequency_domain_strain for ifo in network],
            scale * [ifo.get_detector_response(polarizations, point) for ifo in network],
            float(network.start_time),
        )

    @property
    def ln_likelihood_so_far(self) -> Array:
        """The ln likelihood ratio of the band up to each frequency."""
        return np.cumsum((self.signal.conj() * (self.data - self.signal / 2)).real.sum(axis=0))

    def in_time(self, spectra: Array, highest: float = np.inf) -> Array:
        """Time series of the band below `highest`, in standard deviations of its noise."""
        kept = self.in_band & (self.frequency <= highest)
        series = np.fft.irfft(spectra * kept, norm="forward")
        return series / np.sqrt(4 * np.maximum(kept.sum(axis=1, keepdims=True), 1))

    @property
    def residual_power(self) -> Array:
        """By detector, over what its PSD predicts."""
        return np.sum(np.abs(self.data - self.signal) ** 2, axis=1) / self.in_band.sum(axis=1) / 2

    @property
    def residual_peak(self) -> Array:
        """By detector, in standard deviations."""
        return np.abs(self.in_time(self.data - self.signal)).max(axis=1)
