"""A smooth likelihood curve from samples, with its uncertainty and its limits.

The counts in narrow bins are fitted as Poisson with mean L(x) × exposure, where ln L is a
parabola plus a penalised spline. A Gaussian is so reproduced with no bias, which matters when a
thousand curves are multiplied. Nothing leaks over a prior's edge, because no kernel is involved.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np

from ..arrays import Array
from .samples import Samples

REPLICATES = 24
_KNOTS = 28
_PENALTIES = (1e6, 3e3, 100.0, 10.0, 1.0, 0.1, 0.01)
_COST_OF_A_PARAMETER = 4.0  # in deviance: between Akaike's 2 and Schwarz's ln n
_CUT_OFF = 0.02  # a likelihood above this share of its peak at a prior's edge is cut off there


class Status(IntEnum):
    KNOWN = 0
    TAIL = 1
    """There are no samples here, although the prior allowed them."""
    UNEXPLORED = 2
    """Past a prior's edge that cut the likelihood off."""


@dataclass(frozen=True)
class Curve:
    nodes: Array
    values: Array
    """ln L at the nodes."""
    noise: Array
    """Draws of the error of `values`, one a row."""
    known: tuple[float, float]
    gap: tuple[float, float] | None
    cut_off: tuple[bool, bool]
    samples: Samples

    def ln_likelihood(self, x: Array) -> Array:
        """Outside the samples this only falls away. `status` says where not to rely on it."""
        result = np.interp(x, self.nodes, self.values)
        width = self.nodes[-1] - self.nodes[0]
        beyond = np.maximum(self.nodes[0] - x, 0), np.maximum(x - self.nodes[-1], 0)
        for distance, cut_off, known in zip(beyond, self.cut_off, self.known, strict=True):
            if not cut_off and self.nodes[0] <= known <= self.nodes[-1]:
                result -= 50 * distance / width
        return result

    def errors(self, x: Array) -> Array:
        place = np.interp(x, self.nodes, np.arange(len(self.nodes)))
        left = np.minimum(place.astype(int), len(self.nodes) - 2)
        below, above = self.noise[:, left], self.noise[:, left + 1]
        return below + (above - below) * (place - left).astype(np.float32)

    def status(self, x: Array) -> Array:
        result = np.zeros(len(x), np.int8)
        result[x < self.known[0]] = Status.UNEXPLORED if self.cut_off[0] else Status.TAIL
        result[x > self.known[1]] = Status.UNEXPLORED if self.cut_off[1] else Status.TAIL
        if self.gap:
            result[(x > self.gap[0]) & (x < self.gap[1])] = Status.TAIL
        return result

    def ln_ceiling(self, x: Array) -> Array:
        """An upper limit on ln L in the tail, at 95%, if L does not rise again there."""
        edges = np.array([*self.known, *(self.gap or ())])
        nearest = edges[np.argmin(np.abs(x[:, None] - edges), axis=1)]
        exposure = np.abs(self.samples.exposure(x) - self.samples.exposure(nearest))
        unit = np.interp(nearest, self.nodes[1:], self.samples.binned(self.nodes)[1])
        at_edge = np.interp(nearest, self.nodes, self.values + 2 * self.noise.std(axis=0))
        with np.errstate(divide="ignore"):
            return np.minimum(np.log(3 * unit / exposure), at_edge)


@cache
def _penalty() -> Array:
    differences = np.diff(np.eye(_KNOTS), 2, axis=0)
    return np.pad(differences.T @ differences + 0.003 * np.eye(_KNOTS), (3, 0))


def _basis(x: Array, nodes: Array, centre: float, scale: float) -> Array:
    """A parabola in x, and cubic B-splines that are evenly spaced in asinh((x − centre)/scale)."""
    ends = nodes[[0, -1]]
    low, high = np.arcsinh((ends - centre) / scale)
    place = (np.arcsinh((x - centre) / scale) - low) / (high - low) * (_KNOTS - 3) + 1
    distance = np.abs(place[:, None] - np.arange(_KNOTS))
    outer, inner = np.maximum(2 - distance, 0), np.maximum(1 - distance, 0)
    z = (x - ends.mean()) / np.ptp(ends) * 4
    return np.column_stack([np.ones_like(z), z, z * z, (outer * outer * outer - 4 * inner**3) / 6])


def _fit(
    basis: Array, counts: Array, ln_offset: Array, penalty: Array, start: Array | None
) -> tuple[float, Array, Array]:
    """Newton's method. Returns the score to choose by, the coefficients and their precision."""
    penalty = penalty + 1e-8 * np.eye(len(penalty))
    if start is None:
        weighted = basis.T * (counts + 0.1)
        start = np.linalg.solve(
            weighted @ basis + penalty, weighted @ (np.log(counts + 0.1) - ln_offset)
        )

    def loss(coefficients: Array) -> tuple[float, Array]:
        ln_mean = np.clip(basis @ coefficients + ln_offset, -300, 50)
        mean = np.exp(ln_mean)
        return 2 * (mean.sum() - counts @ ln_mean) + coefficients @ penalty @ coefficients, mean

    best, (least, mean) = start, loss(start)
    for _ in range(40):
        information = basis.T * mean @ basis
        gradient = (counts - mean) @ basis - penalty @ best
        step = np.linalg.solve(information + penalty, gradient)
        if gradient @ step < 0.01:
            break
        while (trial := loss(best + step))[0] > least and np.abs(step).max() > 1e-9:
            step /= 2
        best, (least, mean) = best + step, trial
    freedom = np.trace(np.linalg.solve(information + penalty, information))
    deviance = least - best @ penalty @ best
    return deviance + _COST_OF_A_PARAMETER * freedom, best, information + penalty


def _layout(samples: Samples, first: float, last: float) -> tuple[Array, Array, float, list[float]]:
    """Bin edges and middles, and the centre and the candidate scales of the spline's spacing."""
    low, high = samples.explored
    below, median, above = samples.quantiles([0.16, 0.5, 0.84])
    if first > 0 and below < last / 100:
        # Samples over many decades: the curve may change on any scale, so let the fit choose.
        ends = max(low, first / 10), min(high, 1.5 * last)
        linear = np.linspace(ends[1] / 8, ends[1], 43)
        edges = np.concatenate([np.geomspace(ends[0], ends[1] / 8, 60)[:-1], linear])
        scales = [last / 3, *(s for s in last / 30.0 ** np.array([1, 2, 4]) if s > first), first]
        return edges, np.sqrt(edges[1:] * edges[:-1]), 0.0, scales
    scale = max(above - below, 1e-6 * (last - first))
    warped = np.arcsinh((np.array([first, last]) - median) / scale)
    ends = median + scale * np.sinh(warped + np.array([-0.08, 0.08]) * np.ptp(warped))
    warped = np.arcsinh((np.clip(ends, low, high) - median) / scale)
    edges = np.clip(median + scale * np.sinh(np.linspace(warped[0], warped[1], 91)), low, high)
    edges[[0, -1]] = np.clip(ends, low, high)
    return edges, (edges[1:] + edges[:-1]) / 2, median, [scale]


def fit_curve(samples: Samples, rng: Any, *, gr_at_infinity: bool = False) -> Curve:
    """If GR's value is infinite, x = 0 lies outside every prior and is known only by a plateau."""
    first, last = samples.quantiles([1e-9, 1 - 1e-9])  # weighted samples thin out into noise
    edges, middles, centre, scales = _layout(samples, first, last)
    counts, unit, exposure = samples.binned(edges)
    used = exposure > 0
    ln_offset = np.log(exposure[used] / unit[used])
    ln_offset -= (level := np.median(ln_offset))
    fits = []
    for scale in scales:
        basis, coefficients, least = _basis(middles[used], edges, centre, scale), None, np.inf
        for strength in _PENALTIES:
            score, coefficients, precision = _fit(
                basis, counts[used], ln_offset, strength * _penalty(), coefficients
            )
            fits.append((score, scale, coefficients, precision))
            if score > least + 10:
                break
            least = min(least, score)
    _, scale, coefficients, precision = min(fits, key=lambda fit: fit[0])

    nodes = np.sort(np.concatenate([edges, middles]))
    basis = _basis(nodes, edges, centre, scale)
    values = basis @ coefficients - level
    draws = np.linalg.solve(
        np.linalg.cholesky(precision).T, rng.normal(size=(len(precision), REPLICATES))
    )
    noise = np.clip(basis @ draws, -3, 3).T.astype(np.float32)

    known, cut_off = [first, last], [False, False]
    peak = values[(nodes >= first) & (nodes <= last)].max()
    for side, end in enumerate((0, -1)):
        at_last = np.interp(known[side], nodes, values)
        outward = np.flatnonzero(nodes < first)[::-1] if side == 0 else np.flatnonzero(nodes > last)
        if nodes[end] == samples.explored[side] and abs(values[end] - at_last) < 1:
            known[side], cut_off[side] = nodes[end], values[end] > peak + np.log(_CUT_OFF)
        else:
            values[outward] = np.minimum.accumulate(np.minimum(values[outward], at_last))
    if gr_at_infinity and 0 < known[0] < last / 30:
        plateau = np.interp(known[0] * np.array([1, 3, 10]), nodes, values)
        reaches_edge = samples.exposure(np.array([known[0], samples.explored[0], 10 * known[0]]))
        # Flat for a decade, and not merely where the samples ran out.
        if np.ptp(plateau) < 0.1 and reaches_edge[0] - reaches_edge[1] < np.ptp(reaches_edge):
            known[0], cut_off[0] = 0.0, True
    return Curve(
        nodes, values, noise, (known[0], known[1]), _gap(samples), (cut_off[0], cut_off[1]), samples
    )


def _gap(samples: Samples) -> tuple[float, float] | None:
    """The empty stretch between two separate modes, if there is one."""
    inner = samples.strength[10:-10]
    if len(inner) < 100:
        return None
    widest = np.argmax(np.diff(inner))
    low, high = inner[widest : widest + 2]
    beside = samples.strength[[widest, widest + 21]]
    return (low, high) if high - low > max(0.6 * np.ptp(beside), 0.05 * np.ptp(inner)) else None
