"""One event's likelihood curve from its samples, with its uncertainty and its limits."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from scipy.special import ndtri

from ..arrays import Array
from ..results.deviation import Estimate
from .features import sharpen
from .near_gr import Anchor, anchored
from .poisson import Bins, best_of, fits_by_stiffness, middles_of
from .samples import Samples
from .shapes import Model

REPLICATES = 24
_CUT_OFF = 0.02  # a likelihood above this share of its peak at a prior's edge is cut off there
# A bias is the same in every event, and so are its draws.
_SHARED_DRAWS = ndtri((np.arange(REPLICATES) + 0.5) / REPLICATES)[:, None]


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
    sharp: Array
    """The coefficients that a grid needs, to follow any steps, cusps and narrow peaks."""
    misfit: bool
    anchored: bool
    """Whether GR's evidence went into the fit."""
    tail_noise: Array
    """Draws of the error of the tails beyond the nodes, as a share of their fall."""

    @property
    def reach(self) -> tuple[float, float]:
        """How far chance alone can put a true value beyond the samples."""
        margin = (self.known[1] - self.known[0]) / 2
        return self.known[0] - margin, self.known[1] + margin

    def _fall(self, x: Array) -> Array:
        """Beyond the nodes, ln L goes on down as a Gaussian's does, unless it was cut off."""
        fall, top = np.zeros(len(x)), np.argmax(self.values)
        for end, cut_off, beyond in zip(
            (0, -1), self.cut_off, (x < self.nodes[0], x > self.nodes[-1]), strict=True
        ):
            if not cut_off:
                run = max(abs(self.nodes[end] - self.nodes[top]), np.ptp(self.nodes) / 20)
                drop = max(self.values[top] - self.values[end], 3)
                fall[beyond] = drop * ((np.abs(x[beyond] - self.nodes[end]) / run + 1) ** 2 - 1)
        return fall

    def ln_likelihood(self, x: Array) -> Array:
        """Outside the samples this only falls away. `status` says where not to rely on it."""
        return np.interp(x, self.nodes, self.values) - self._fall(x)

    def errors(self, x: Array) -> Array:
        place = np.interp(x, self.nodes, np.arange(len(self.nodes)))
        left = np.minimum(place.astype(int), len(self.nodes) - 2)
        below, above = self.noise[:, left], self.noise[:, left + 1]
        within = below + (above - below) * (place - left).astype(np.float32)
        return within + self.tail_noise * np.minimum(self._fall(x), 20).astype(np.float32)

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


def _layout(
    samples: Samples, first: float, last: float, anchor: Anchor | None
) -> tuple[Array, list[Model]]:
    """Bin edges, and the smooth models to choose from."""
    low, high = samples.explored
    below, median, above = samples.quantiles([0.16, 0.5, 0.84])
    if first > 0 and below < last / 100 and not (anchor and anchor.low):
        # Samples over many decades: the curve may change on any scale, so let the fit choose.
        first = min(anchor.high, last / 100) if anchor else first
        ends = first if anchor else max(low, first / 10), min(high, 1.5 * last)
        linear = np.linspace(ends[1] / 8, ends[1], 43)
        edges = np.concatenate([np.geomspace(ends[0], ends[1] / 8, 60)[:-1], linear])
        edges = np.append(0, edges) if anchor else edges
        scales = [last / 3, *(s for s in last / 30.0 ** np.array([1, 2, 4]) if s > first), first]
        return edges, [Model(edges[0], edges[-1], 0, scale, first / 10) for scale in scales]
    scale = max(above - below, 1e-6 * (last - first))
    warped = np.arcsinh((np.array([first, last]) - median) / scale)
    wider = median + scale * np.sinh(warped + np.array([-0.08, 0.08]) * np.ptp(warped))
    low, high = np.clip(wider, low, high)
    if anchor:
        low, high = min(low, 0), max(high, 0)
    start, stop = np.arcsinh((np.array([low, high]) - median) / scale)
    edges = median + scale * np.sinh(np.linspace(start, stop, 91))
    edges[[0, -1]] = low, high
    return edges, [Model(edges[0], edges[-1], median, scale)]


def fit_curve(
    samples: Samples, rng: Any, *, gr_at_infinity: bool = False, ln_null: Estimate | None = None
) -> Curve:
    """`ln_null` is ln L(GR), if evidences give it.

    If GR's value is infinite, x = 0 lies outside every prior, and is otherwise known only by a
    plateau.
    """
    samples, anchor = anchored(samples, ln_null)
    first, last = samples.quantiles([1e-9, 1 - 1e-9])  # weighted samples thin out into noise
    edges, models = _layout(samples, first, last, anchor)
    bins = Bins.of(samples, edges, models[0], anchor)
    smooth = min((fits_by_stiffness(m, bins) for m in models), key=lambda fits: best_of(fits).score)
    sharpened = sharpen(smooth, samples, edges, anchor)
    fit, model = sharpened.fit, sharpened.fit.model

    at_gr = [0.0] * bool(anchor)
    nodes = np.unique(np.concatenate([edges, middles_of(edges, model), model.points(121), at_gr]))
    values, slopes = model.evaluate(model.basis(nodes), fit.coefficients)
    draws = rng.normal(size=(len(fit.precision), REPLICATES))
    noise = np.clip(slopes @ np.linalg.solve(np.linalg.cholesky(fit.precision).T, draws), -3, 3).T
    bias = slopes @ fit.bias
    if model.features:
        shifts, blunting = sharpened.location_errors(nodes, REPLICATES, rng)
        noise, bias = np.where(np.abs(shifts) > 3, 0, noise) + shifts, bias + blunting
    noise += _SHARED_DRAWS * np.clip(bias, -1, 1) + sharpened.choice_errors(nodes, REPLICATES, rng)

    known, cut_off = [first, last], [False, False]
    peak = np.interp(np.clip(nodes, first, last), nodes, values).max()
    for side, end in enumerate((0, -1)):
        at_last = np.interp(known[side], nodes, values)
        outward = np.flatnonzero(nodes < first)[::-1] if side == 0 else np.flatnonzero(nodes > last)
        near_edge = nodes[end] == samples.explored[side] and abs(values[end] - at_last) < 1
        if near_edge or nodes[end] in at_gr:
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
        *(nodes, values, noise.astype(np.float32), (known[0], known[1]), _gap(samples)),
        *((cut_off[0], cut_off[1]), samples, model.points(61), sharpened.misfit, bool(anchor)),
        rng.normal(0, 0.3, (REPLICATES, 1)).astype(np.float32),
    )


def _gap(samples: Samples) -> tuple[float, float] | None:
    """The empty stretch between two separate modes, if there is one."""
    inner = samples.coefficient[10:-10]
    if len(inner) < 100:
        return None
    widest = np.argmax(np.diff(inner))
    low, high = inner[widest : widest + 2]
    beside = samples.coefficient[[widest, widest + 21]]
    return (low, high) if high - low > max(0.6 * np.ptp(beside), 0.05 * np.ptp(inner)) else None
