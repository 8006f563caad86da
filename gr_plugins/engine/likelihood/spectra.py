"""A network's weighted data, at all of its frequencies or at as few as a short signal needs.

A function u(f) that lasts a time τ turns by 2πτ Δf between frequencies. Where that is small, u can
be interpolated from fewer of them, u = L u', and so Σ data × u = Σ (Lᵀ data) × u'. This is
multibanding (arXiv:2104.07813), with a spacing that varies smoothly.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from bilby.gw.detector import InterferometerList

from ...arrays import Array
from ...compiled import kernel

_POINTS = 12  # of each Lagrange polynomial
_ERROR_AT_ONE_RADIAN = 5.5e-5  # of that polynomial, where u turns by this much a step
_MOST_TURN = 1.5
_EDGE_STEP = 0.15  # over the distance to the band's edge, where the polynomials are one-sided


@dataclass(frozen=True)
class Spectra:
    """Rows of 4 d Δf / S and 4 Δf / S, in the band. Time zero is `epoch`."""

    frequency: Array
    weighted_data: Array
    inverse_noise: Array
    epoch: float

    @classmethod
    def of(cls, network: InterferometerList, band: tuple[float, float], epoch: float) -> Self:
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

    def holding(self, share: float) -> Spectra:
        """Up to the frequency below which an inspiral has this share of its SNR²."""
        power = np.cumsum(self.frequency ** (-7 / 3) * self.inverse_noise.sum(axis=0))
        end = np.searchsorted(power, share * power[-1]) + 1
        parts = self.frequency[:end], self.weighted_data[:, :end], self.inverse_noise[:, :end]
        return Spectra(*parts, self.epoch)

    def multibanded(self, durations: Array, error: float, end: float) -> Spectra:
        """For functions that last this long at each frequency, to this relative error.

        They may stop short anywhere above `end`, so there every frequency is kept.
        """
        frequency = self.frequency
        turn = (error / _ERROR_AT_ONE_RADIAN) ** (1 / _POINTS)
        to_edge = np.minimum(frequency - frequency[0], min(frequency[-1], end) - frequency)
        steps = np.minimum(min(turn, _MOST_TURN) / (2 * np.pi * durations), _EDGE_STEP * to_edge)
        gaps = np.gradient(frequency)
        count = np.cumsum(gaps / np.maximum(steps, gaps))
        kept = np.flatnonzero(np.diff(np.floor(count), prepend=-1))
        if len(kept) == len(frequency) or len(kept) < _POINTS:
            return self
        given = np.vstack([self.weighted_data, self.inverse_noise]).T
        data, noise = np.split(_gather(np.ascontiguousarray(given), frequency, kept).T, 2)
        return Spectra(frequency[kept], data, noise.real, self.epoch)


@kernel
def _gather(values: Array, x: Array, kept: Array) -> Array:
    """Lᵀ values, where L interpolates from the kept rows, in the barycentric form."""
    gathered, scales = np.zeros((len(kept), values.shape[1]), values.dtype), np.empty(_POINTS)
    for cell in range(len(kept)):
        gathered[cell] += values[kept[cell]]
        first = min(max(cell + 1 - _POINTS // 2, 0), len(kept) - _POINTS)
        nodes = x[kept[first : first + _POINTS]]
        for a in range(_POINTS):
            scales[a] = 1.0
            for b in range(_POINTS):
                scales[a] *= nodes[a] - nodes[b] if a != b else 1.0
        for k in range(kept[cell] + 1, kept[cell + 1] if cell + 1 < len(kept) else len(x)):
            whole = 1.0
            for node in nodes:
                whole *= x[k] - node
            for a in range(_POINTS):
                weight = whole / (scales[a] * (x[k] - nodes[a]))
                for column in range(values.shape[1]):
                    gathered[first + a, column] += weight * values[k, column]
    return gathered
