"""Signs that an alarm comes from one detector, where a deviation from GR would be in them all."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, ndimage

from ..arrays import Array
from ..diagnostics.best_fit import BestFit
from .wavelets import Glitch

_DELAYS = np.linspace(-0.03, 0.03, 31)  # seconds, between detectors
_SHARED = 0.35  # of the SNR² that the other detectors would have, if it were part of the signal
_TELLING = 16.0  # that SNR², below which they cannot tell
_BY_CHANCE = 12.0  # what their noise may show, at the best of the delays
_ABSORBED = 0.3  # in SNR
_STRETCH = 0.125  # seconds
_DISAGREES = {"detector": 3.0, "stretch": 4.0}  # standard deviations. There are many stretches
_INSIGNIFICANT = 2.0


def glitch_in(fit: BestFit, row: int) -> Glitch:
    band = fit.in_band[row]
    return Glitch.fitted(fit.frequency[band], (fit.data - fit.signal)[row, band])


@dataclass(frozen=True)
class Excess:
    """The loudest transient that GR's best fit leaves."""

    row: int
    glitch: Glitch
    elsewhere: float
    """Its SNR² in the other detectors."""
    expected: float
    """What that would be, if it were shared as the signal is."""

    @classmethod
    def of(cls, fit: BestFit) -> Excess:
        glitches = [glitch_in(fit, row) for row in range(len(fit.detectors))]
        row = int(np.argmax([each.loudest for each in glitches]))
        glitch, elsewhere = glitches[row], 0.0
        for other in {*range(len(glitches))} - {row} if glitch.wavelets else ():
            band, first = fit.in_band[other], glitch.wavelets[0]
            residual = fit.frequency[band], (fit.data - fit.signal)[other, band]
            delayed = (replace(first, time=first.time + delay) for delay in _DELAYS)
            elsewhere += max(each.snr(*residual) for each in delayed) ** 2
        power = np.sum(np.abs(fit.signal) ** 2, axis=1)
        return cls(row, glitch, elsewhere, glitch.loudest**2 * (power.sum() / power[row] - 1))

    @property
    def is_ambiguous(self) -> bool:
        """Whether there is one, and the other detectors can neither confirm nor deny it."""
        faint = self.expected < _TELLING or _SHARED * self.expected < self.elsewhere < _BY_CHANCE
        return bool(self.glitch.wavelets) and bool(faint)

    @property
    def is_shared(self) -> bool:
        return not self.is_ambiguous and self.elsewhere > _SHARED * self.expected

    def is_partly_absorbed(self, fit: BestFit) -> bool:
        """Whether another model's fit takes up some of it. The right model would take it all."""
        if self.is_shared or not (left := glitch_in(fit, self.row)).wavelets:
            return False
        return bool(left.loudest < self.glitch.loudest - _ABSORBED)


@dataclass(frozen=True)
class Disagreement:
    """Between one part of the data and the rest, on the size of the deviation.

    With δ the theory's best fit less GR's, and r GR's residual, a part measures that size as
    ⟨r, δ⟩/⟨δ, δ⟩, with the variance 1/⟨δ, δ⟩. Separate parts are independent.
    """

    part: str
    sigmas: float
    limit: float
    rest: float
    """The deviation's significance without the part, in standard deviations."""

    @property
    def explains(self) -> bool:
        return self.sigmas > self.limit and self.rest < _INSIGNIFICANT


def disagreements(gr: BestFit, theory: BestFit) -> list[Disagreement]:
    """The worst of whole detectors, if there are several, and of short stretches of one."""
    residual, change = (
        fft.irfft(each * gr.in_band, norm="ortho") / np.sqrt(2)
        for each in (gr.data - gr.signal, theory.signal - gr.signal)
    )
    overlap, norm, rate = residual * change, change**2, 2 * gr.frequency[-1]

    def worst(own: Array, weight: Array) -> tuple[int, int, float, float]:
        rest, others = overlap.sum() - own, np.maximum(norm.sum() - weight, 1e-9)
        weight = np.maximum(weight, 1e-9)
        sigmas = (own / weight - rest / others) / np.sqrt(1 / weight + 1 / others)
        row, column = at = np.unravel_index(sigmas.argmax(), sigmas.shape)
        return int(row), int(column), float(sigmas[at]), float((rest / np.sqrt(others))[at])

    found, size = [], round(_STRETCH * rate)
    if len(gr.detectors) > 1:
        row, _, sigmas, rest = worst(*(each.sum(axis=1, keepdims=True) for each in (overlap, norm)))
        found.append(Disagreement(gr.detectors[row], sigmas, _DISAGREES["detector"], rest))
    sums = (size * ndimage.uniform_filter1d(each, size, mode="wrap") for each in (overlap, norm))
    row, column, sigmas, rest = worst(*sums)
    part = f"{_STRETCH:g} s of {gr.detectors[row]} at GPS {gr.start_time + column / rate:.2f}"
    return [*found, Disagreement(part, sigmas, _DISAGREES["stretch"], rest)]
