"""Near GR, L is smooth in the coefficient and tends to L(GR), which the evidences give.

A sampler's weights can thin out there, over decades that a logarithmic prior makes count.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..results.deviation import Estimate
from .samples import Samples

_WINDOW = 0.02  # of the posterior
_NEAR = 1 / 30  # of its median coefficient
_MOST_MISSING = 0.2  # of the posterior
_STAND_INS = 400


@dataclass(frozen=True)
class Anchor:
    """ln L(GR), and the coefficients either side of GR between which L has no structure."""

    ln_null: Estimate
    low: float
    high: float


def anchored(samples: Samples, ln_null: Estimate | None) -> tuple[Samples, Anchor | None]:
    """The samples with what is missing near GR filled in, and the anchor if GR is within reach."""
    if ln_null is None:
        return samples, None
    reach = {}
    for sign in (-1, 1):
        if max(sign * np.array(samples.explored)) <= 0:
            reach[sign] = 0.0
        elif side := _side(samples, sign, ln_null):
            samples, reach[sign] = side
    return samples, Anchor(ln_null, reach[-1], reach[1]) if len(reach) == 2 else None


def _side(samples: Samples, sign: int, ln_null: Estimate) -> tuple[Samples, float] | None:
    """Walks out from GR, to the first window of samples that does not fall short of L(GR)."""
    ours = sign * samples.coefficient > 0
    distance = (sign * samples.coefficient)[ours][::sign]
    weight, variance = (np.cumsum(terms[ours][::sign]) for terms in samples.weights_and_variances)
    if len(distance) < 20:
        return None
    start = max(min(sign * np.array(samples.explored)), 0)
    near = _NEAR * distance[np.searchsorted(weight, weight[-1] / 2)]
    step = min(_WINDOW * samples.cumulative[-1], weight[-1] / 4)
    ends = np.unique(np.searchsorted(weight, np.arange(step, weight[-1] / 2 + step, step)))
    edges = np.append(start, distance[ends])
    exposure = np.abs(np.diff(samples.exposure(sign * edges)))
    weight, variance = (np.diff(sums[ends], prepend=0) for sums in (weight, variance))
    with np.errstate(divide="ignore", invalid="ignore"):
        excess = np.log(weight / exposure) - ln_null.value
        allowed = 2 * np.hypot(np.sqrt(variance) / weight, ln_null.error)
    if not excess[0] < 5:  # GR is far out in the tail
        return None
    if start > 0 and not (start < near and abs(excess[0]) < allowed[0] + 0.1):
        return None  # the prior ended before the plateau
    sound = int(np.argmax((excess > -allowed) & (edges[:-1] < near)))
    if sound:
        missing = np.exp(ln_null.value) * exposure[:sound].sum() - weight[:sound].sum()
        if missing > _MOST_MISSING * samples.cumulative[-1]:
            return samples, sign * edges[1]
        samples = _filled(samples, sign * edges[[0, sound]], np.exp(ln_null.value))
    return samples, sign * edges[sound + 1]


def _filled(samples: Samples, ends: Array, likelihood: float) -> Samples:
    """Between these ends, evenly spread stand-ins for a constant likelihood replace the samples."""
    grid = np.sort(np.append(ends[0], np.geomspace(ends[0] or 1e-30 * ends[1], ends[1], 2000)))
    exposure = samples.exposure(grid)
    places = np.linspace(exposure[0], exposure[-1], 2 * _STAND_INS + 1)[1::2]
    each = np.full(_STAND_INS, likelihood * np.ptp(exposure) / _STAND_INS)
    first = np.searchsorted(samples.coefficient, grid[0])
    last = np.searchsorted(samples.coefficient, grid[-1], "right")
    coefficient, weights, variances = (
        np.concatenate([old[:first], new, old[last:]])
        for old, new in zip(
            (samples.coefficient, *samples.weights_and_variances),
            (np.interp(places, exposure, grid), each, each**2),
            strict=True,
        )
    )
    return replace(
        samples,
        coefficient=coefficient,
        cumulative=np.cumulative_sum(weights, include_initial=True),
        cumulative_variance=np.cumulative_sum(variances, include_initial=True),
    )
