"""Recovering a chirp's continuous phase from samples that lie many cycles apart."""

import numpy as np

from ..arrays import Array
from ..compiled import kernel

_LEAD_IN = 4.0 ** np.arange(-5, 0)


def with_lead_in(frequency: Array) -> tuple[Array, Array]:
    """The frequencies with a few close ones after the first, and where the originals now are.

    The close ones fix the phase's slope and curvature, from which the rest can be predicted.
    """
    lead_in = frequency[0] + (frequency[1] - frequency[0]) * _LEAD_IN
    wanted = np.concatenate([[0], np.arange(1, len(frequency)) + len(lead_in)])
    return np.insert(frequency, 1, lead_in), wanted


@kernel
def unwrapped_phase(x: Array, wrapped: Array, defined: Array, guess: Array) -> Array:
    """Add to each phase the whole turns that bring it nearest its extrapolated value.

    What is extrapolated, by a parabola in x, is the difference from the smooth `guess`. The
    extrapolation stands in where the phase is not `defined`.
    """
    phase = np.empty_like(wrapped)
    for row in range(len(wrapped)):
        last = slope = curvature = 0.0
        for k in range(len(x)):
            step = x[k] - x[k - 1] if k > 0 else 1.0
            span = x[k] - x[k - 2] if k > 1 else 1.0
            residual = last + step * (slope + span * curvature)
            if defined[row, k]:
                miss = wrapped[row, k] - guess[row, k] - residual
                residual += miss - 2 * np.pi * np.rint(miss / (2 * np.pi))
            new_slope = (residual - last) / step if k > 0 else 0.0
            curvature = (new_slope - slope) / span if k > 1 else 0.0
            last, slope = residual, new_slope
            phase[row, k] = residual + guess[row, k]
    return phase
