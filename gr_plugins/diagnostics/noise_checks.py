"""Whether the data are what the likelihood assumes: a signal in Gaussian noise of the given PSD."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from bilby.gw.detector import Interferometer, InterferometerList

from ..arrays import Array
from ..detectors.conditioning import LOUD
from ..detectors.window import is_tapered
from ..errors import Doubt, InputError
from .best_fit import BestFit, whitening

_MOST_POWER = 1.5  # above what chance allows
_LEAST_POWER = 0.5
_NOISE_FREE = 0.01
_LEAST_SIGNAL = 0.05  # of the SNR², in an octave whose noise is checked


def _median_power(white: Array) -> float:
    """Over what the PSD predicts. Lines and short signals hardly move it."""
    return float(np.median(np.abs(white) ** 2) / (2 * np.log(2)))


def _noise_level(white: Array) -> float:
    """A signal fills few times or few frequencies, so one median escapes it."""
    return min(_median_power(white), _median_power(np.fft.ifft(white, norm="ortho")))


def check_noise_level(network: InterferometerList) -> None:
    """Before sampling."""
    for ifo, scale in zip(network, whitening(network), strict=True):
        if not (excess := _noise_level((scale * ifo.frequency_domain_strain)[scale > 0])) < 5:
            raise InputError(
                f"{ifo.name}'s data hold {excess:.2g} times the power that its PSD predicts. Check "
                "that the channel is strain, and that the PSD is of these data."
            )


def misfits(likelihoods: Sequence[Any], posteriors: Sequence[Any]) -> Iterator[Doubt]:
    """What even the best of these hypotheses leaves unexplained: the worst in each detector."""
    best = int(np.argmax([posterior["log_likelihood"].max() for posterior in posteriors]))
    fit = BestFit.of(likelihoods[best], posteriors[best])
    residuals, rate = np.abs(fit.in_time(fit.data - fit.signal)), 2 * fit.frequency[-1]
    limits = _MOST_POWER + 5 / np.sqrt(fit.in_band.sum(axis=1))
    for row, ifo in enumerate(likelihoods[best].interferometers):
        residual, power = residuals[row], fit.residual_power[row]
        if residual.max() > LOUD * np.sqrt(max(power, 1)):
            time = float(fit.start_time + residual.argmax() / rate)
            yield Doubt(
                f"the best fit leaves a {residual.max():.0f}σ transient in {ifo.name} at GPS "
                f"{time:.2f}: a glitch, or a signal that the priors exclude. Gate it, move the "
                "segment or widen the priors.",
                refuses=True,
                detector=ifo.name,
                time=time,
            )
        elif power > limits[row]:
            yield Doubt(
                f"the best fit leaves {power:.2g} times the power in {ifo.name} that its PSD "
                "predicts. Check the PSD and the priors, and look for a glitch.",
                refuses=True,
                detector=ifo.name,
            )
        else:
            found = sorted(_wrong_bands(fit, row, ifo), key=lambda pair: (pair[1].refuses, pair[0]))
            yield from (doubt for _, doubt in found[-1:])


def _wrong_bands(fit: BestFit, row: int, ifo: Interferometer) -> Iterator[tuple[float, Doubt]]:
    """Octaves that hold some of the signal, and all those together, with how far each is off."""
    in_band = fit.in_band[row]
    frequency, white = fit.frequency[in_band], (fit.data - fit.signal)[row, in_band]
    signal = np.abs(fit.signal[row, in_band]) ** 2
    noisy = is_tapered(ifo) and _noise_level(white) > _NOISE_FREE
    starts = frequency[frequency > 0][0] * 2 ** np.arange(0, 12, 0.25)
    octaves = [(frequency >= low) & (frequency < 2 * low) for low in starts]
    bands = [band for band in octaves if signal[band].sum() > _LEAST_SIGNAL * signal.sum()]
    whole = np.any(bands, axis=0)
    for band in (whole, *bands) if bands else ():
        power = _median_power(white[band]) / ifo.strain_data.window_factor
        chance = np.exp(5 / np.log(2) / np.sqrt(band.sum()))  # five standard errors of a median
        if (excess := max(power / _MOST_POWER, noisy and _LEAST_POWER / power)) > chance:
            low, high = frequency[band][[0, -1]]
            text = (
                f"from {low:.0f} to {high:.0f} Hz, the best fit leaves {power:.2g} times the power "
                f"in {ifo.name} that its PSD predicts. Check that the PSD is of these data."
            )
            # A PSD that is too high in one octave only discards it, as after a noisy spell.
            yield excess / chance, Doubt(text, power > 1 or band is whole, ifo.name)
