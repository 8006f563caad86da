"""The GR quantile: the posterior's mass where its density exceeds that at GR.

Its spread over redraws of the events is the bootstrap of Pacilio, Gerosa and Bhagwat
(arXiv:2310.03811).
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..results.verdict import REGION

REDRAWS = 1000
_TIE = 1e-6  # in ln density, so that rounding does not lift a flat posterior above GR


@dataclass(frozen=True)
class Bootstrap:
    """The GR quantile over redraws of the events with replacement. It is no p-value."""

    mean: float
    median: float
    lower: float
    upper: float
    share_above_99: float
    redraws: int

    @classmethod
    def of(cls, quantiles: Array) -> Bootstrap:
        median, lower, upper = map(float, np.quantile(quantiles, [0.5, 0.05, 0.95]))
        above = float(np.mean(quantiles > REGION))
        return cls(float(quantiles.mean()), median, lower, upper, above, len(quantiles))


def quantile_json(quantile: float | None, bootstrap: Bootstrap | None) -> dict[str, Any]:
    return {"gr_quantile": quantile, "bootstrap": bootstrap and asdict(bootstrap)}


def redraws(events: int, seed: int) -> Array | None:
    """How often each event is drawn, by redraw. One event has nothing to redraw."""
    if events < 2:
        return None
    rng, counts = np.random.default_rng(seed), np.empty((REDRAWS, events), np.float32)
    for row in counts:
        row[:] = np.bincount(rng.integers(events, size=events), minlength=events)
    return counts


def bootstrap(
    counts: Array | None, ln_ratios: Array, quantiles: Callable[[Array], Array]
) -> Bootstrap | None:
    """`ln_ratios` is ln L − ln L(GR) by event, and `quantiles` takes rows of its sums."""
    if counts is None:
        return None
    return Bootstrap.of(quantiles(counts @ np.maximum(ln_ratios, -1e6).astype(np.float32)))


def _relative(ln_values: Array) -> Array:
    """To each row's peak. Numbers that underflow are very slow."""
    return np.exp(np.maximum(ln_values - ln_values.max(axis=-1, keepdims=True), -60))


def share_above_on_line(ln_density: Array, widths: Array) -> Array:
    """For densities over GR's at the edges of cells, which are linear within each cell."""
    density = _relative(ln_density)
    level = np.exp(np.clip(_TIE - ln_density.max(axis=-1, keepdims=True), -60, 1))
    low = np.minimum(density[..., 1:], density[..., :-1])
    high = np.maximum(density[..., 1:], density[..., :-1])
    start = np.clip(level, low, high)
    share = np.where(low > level, 1, (high - start) / np.maximum(high - low, 1e-30))
    return np.minimum((share * (high + start)) @ widths / ((high + low) @ widths), 1)


def share_above(ln_density: Array, ln_volumes: Array) -> Array:
    """For densities over GR's at points that each stand for a volume."""
    masses = _relative(ln_density + ln_volumes.astype(ln_density.dtype))
    return np.minimum(np.sum(masses * (ln_density > _TIE), axis=-1) / masses.sum(axis=-1), 1)
