"""Is anything coherent left once GR's best fit is subtracted? After arXiv:2010.14529.

The whitened residuals are aligned in time and projected on the network's response to the signal.
In Gaussian noise, a tile of K complex samples of that stream has an energy of χ²(2K). The statistic
is −ln p of the least likely tile in one second around the merger. A maximum over tiles is not χ²,
so its p-value is (1 + k)/(1 + N), where k of N other seconds of noise are as loud.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import fft, signal, special

from ..arrays import Array
from ..detectors.beside import white_noise_beside
from ..detectors.network import is_simulated
from ..detectors.window import roll_off
from ..diagnostics.best_fit import BestFit, whitening
from ..problem.problem import Problem
from ..results.stored import Hypothesis
from . import Finding, Infer

_BEFORE, _AFTER = 0.75, 0.25  # seconds around the merger
_MARGIN = 0.125  # seconds more at each end, which take the delays and a taper
_LENGTH = _BEFORE + _AFTER + 2 * _MARGIN
_SAMPLES_A_TILE = (1, 2, 4, 8, 16, 32)
_BACKGROUND = 200


def ln_rarity(energy: Array, samples: int) -> Array:
    """−ln p of this energy in so many complex samples. It stays finite for any."""
    terms = np.arange(samples)
    series = special.xlogy(terms, energy[..., None] / 2) - special.gammaln(terms + 1)
    return energy / 2 - special.logsumexp(series, axis=-1)


@dataclass(frozen=True)
class _Stream:
    frequency: Array
    response: Array
    """By detector and frequency. Each column has unit norm, or is zero."""

    @classmethod
    def of(cls, problem: Problem, gr: Hypothesis, size: int) -> _Stream:
        network = problem.network
        best = gr.posterior.loc[gr.posterior["log_likelihood"].idxmax()]
        frequency = fft.rfftfreq(size, 1 / network.sampling_frequency)
        cosine, place = np.cos(best["theta_jn"]), best[["ra", "dec", "geocent_time"]].tolist()
        rows = []
        for ifo, scale in zip(network, whitening(network), strict=True):
            plus, cross = (ifo.antenna_response(*place, best["psi"], p) for p in ("plus", "cross"))
            delay = np.exp(-2j * np.pi * frequency * ifo.time_delay_from_geocenter(*place))
            weight = np.interp(frequency, network.frequency_array, scale)
            rows.append((plus * (1 + cosine**2) / 2 - 1j * cross * cosine) * weight * delay)
        norm = np.linalg.norm(rows, axis=0)
        return cls(frequency, rows / np.where(norm > 0, norm, 1))

    def _bands(self) -> Iterator[slice]:
        """One, two and three octaves wide, in steps of half an octave."""
        low, high = self.frequency[self.response.any(axis=0)][[0, -1]]
        for start in low * 2 ** np.arange(0, np.log2(high / low), 0.5):
            for end in {min(start * width, high) for width in (2, 4, 8)}:
                yield slice(*np.searchsorted(self.frequency, [start, end]))

    def statistic(self, series: Array) -> Array:
        """Of whitened series by trial, detector and time."""
        taper = signal.windows.tukey(series.shape[-1], _MARGIN / _LENGTH)
        spectra = np.sqrt(2) * fft.rfft(series * taper, norm="ortho")
        stream, rarest = np.sum(self.response.conj() * spectra, axis=1), np.zeros(len(series))
        for band in (band for band in self._bands() if band.stop - band.start > 4):
            energy = np.abs(fft.ifft(stream[:, band], norm="ortho")) ** 2
            inside = int(np.ceil(energy.shape[1] * _MARGIN / _LENGTH))
            sums = np.cumsum(energy[:, inside - 1 : 1 - inside or None], axis=1)
            for count in (count for count in _SAMPLES_A_TILE if count < sums.shape[1]):
                loudest = (sums[:, count:] - sums[:, :-count]).max(axis=1)
                rarest = np.maximum(rarest, ln_rarity(loudest, count))
        return rarest


def residuals(problem: Problem, gr: Hypothesis, infer: Infer) -> Finding:
    network, fit = problem.network, BestFit.of(problem.exact, gr.posterior)
    rate, rng = network.sampling_frequency, np.random.default_rng(0)
    size, merger = round(_LENGTH * rate), gr.posterior["geocent_time"].median()
    first = round((merger - _BEFORE - _MARGIN - network.start_time) * rate)
    white = fft.irfft(fit.data - fit.signal, norm="ortho") / np.sqrt(2)
    stream = _Stream.of(problem, gr, size)
    own = white.take(range(first, first + size), axis=1, mode="wrap")
    [statistic] = stream.statistic(own[None])

    edge, stretches = round(roll_off(network) * rate), []
    for ifo, row in zip(network, white, strict=True):
        rest = [row[edge : max(first, 0)], row[first + size : len(row) - edge]]
        noise = white_noise_beside(ifo, _BACKGROUND * size, rng) + rest * (not is_simulated([ifo]))
        cut = (part[: len(part) // size * size].reshape(-1, size) for part in noise)
        stretches.append(np.concatenate([*cut]))
    counts = [len(each) for each in stretches]
    if not (combinations := int(np.prod(counts))):
        return Finding("there is no noise beside the event to rank its residual against", statistic)
    # Detectors' noises are independent, so any stretch of one may go with any of another.
    if min(counts) >= _BACKGROUND:
        chosen = (np.arange(_BACKGROUND),) * len(counts)
    else:
        picks = rng.choice(combinations, min(combinations, _BACKGROUND), replace=False)
        chosen = np.unravel_index(picks, counts)
    trials = np.stack([each[rows] for each, rows in zip(stretches, chosen, strict=True)], axis=1)
    louder = int(np.sum(stream.statistic(trials) >= statistic))
    noise_name = "simulated noise" if is_simulated(network) else "the noise beside it"
    summary = (
        f"{louder} of {len(trials)} trials, from {min(counts) * _LENGTH:.0f} s of {noise_name}, "
        "hold as much coherent power as GR's residual"
    )
    return Finding(summary, float(statistic), (1 + louder) / (1 + len(trials)))
