"""The matched filter's sum over frequency. Its innermost loops run over templates, as vectors."""

from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...compiled import inlined, kernel

_SINGLE_PRECISION_TERMS = 256  # that a norm can add up before it loses digits


class Grid(NamedTuple):
    """By frequency: the data, the four nodes around it, and the coarse frequencies around it."""

    frequency: Array
    data: Array
    inverse_noise: Array
    first_node: Array
    node_weights: Array
    coarse: Array
    coarse_weights: Array


@inlined
def _cos_sin(turns: np.float32) -> tuple[np.float32, np.float32]:
    """Of up to half a turn, to 3e-7. Unlike the library's functions, these vectorise."""
    f = np.float32
    x = turns * f(np.pi)
    y = x * x
    sin = f(1 / 362880) - y * f(1 / 39916800)
    sin = x * (f(1) + y * (f(-1 / 6) + y * (f(1 / 120) + y * (f(-1 / 5040) + y * sin))))
    cos = f(1 / 40320) + y * (f(-1 / 3628800) + y * f(1 / 479001600))
    cos = f(1) + y * (f(-1 / 2) + y * (f(1 / 24) + y * (f(-1 / 720) + y * cos)))
    return cos * cos - sin * sin, f(2) * sin * cos


@inlined
def _between(values: Array, row: int, node: int, weights: Array, out: Array) -> None:
    """The cubics through four nodes of a row of `values`, which is by row, node and template."""
    kind = values.dtype.type
    a, b, c, d = kind(weights[0]), kind(weights[1]), kind(weights[2]), kind(weights[3])
    n0, n1, n2, n3 = np.uint64(node), np.uint64(node + 1), np.uint64(node + 2), np.uint64(node + 3)
    for i in range(len(out)):
        inner = b * values[row, n1, i] + c * values[row, n2, i]
        out[i] = a * values[row, n0, i] + inner + d * values[row, n3, i]


@kernel
def correlate(
    turns: Array, envelope: Array, calibration: Array, last_frequency: Array, grid: Grid, size: int
) -> tuple[Array, Array]:
    """d h*/S by coarse frequency, component, detector and template, and the Gram matrices.

    `turns` is Ψ/2π by harmonic, node and template. `envelope` and `calibration` have a real row and
    then an imaginary one, for each component and each detector. The last may have no rows.
    """
    n, detectors, parts = turns.shape[2], grid.data.shape[1], len(envelope) // 2
    sums = np.zeros((size, parts, detectors, 2 * n), np.float32)
    # Real parts lie on and below the diagonal, and imaginary parts above it.
    gram = np.zeros((detectors, parts, parts, n))
    recent = np.zeros((detectors, parts, parts, n), np.float32)
    phase, product = np.empty(n), np.empty(2 * n, np.float32)
    (cos, sin), (x, y), (u, v) = _pair(n), _pair(n), _pair(n)
    re, im = np.empty((parts, n), np.float32), np.empty((parts, n), np.float32)
    weight = np.empty(n, np.float32)
    for k in range(np.searchsorted(grid.frequency, last_frequency.max(), side="right")):
        node, weights, frequency = grid.first_node[k], grid.node_weights[k], grid.frequency[k]
        for a in range(parts):  # h*
            if a * len(turns) % parts == 0:
                _between(turns, a * len(turns) // parts, node, weights, phase)
                for i in range(n):
                    x[i] = phase[i] - np.rint(phase[i])
                    y[i] = frequency <= last_frequency[i]
                for i in range(n):
                    real, imaginary = _cos_sin(x[i])
                    cos[i], sin[i] = real * y[i], imaginary * y[i]
            _between(envelope, 2 * a, node, weights, x)
            _between(envelope, 2 * a + 1, node, weights, y)
            for i in range(n):
                re[a, i], im[a, i] = x[i] * cos[i] + y[i] * sin[i], x[i] * sin[i] - y[i] * cos[i]
        for d in range(detectors):
            datum, noise = grid.data[k, d], grid.inverse_noise[k, d]
            if len(calibration):
                _between(calibration, 2 * d, node, weights, x)
                _between(calibration, 2 * d + 1, node, weights, y)
                for i in range(n):
                    u[i] = datum.real * x[i] + datum.imag * y[i]
                    v[i] = datum.imag * x[i] - datum.real * y[i]
                    weight[i] = noise * (x[i] * x[i] + y[i] * y[i])
            else:
                for i in range(n):
                    u[i], v[i], weight[i] = datum.real, datum.imag, noise
            for a in range(parts):
                for i in range(n):
                    product[2 * i] = u[i] * re[a, i] - v[i] * im[a, i]
                    product[2 * i + 1] = u[i] * im[a, i] + v[i] * re[a, i]
                for j in range(grid.coarse_weights.shape[1]):
                    row, share = grid.coarse[k, j], grid.coarse_weights[k, j]
                    for i in range(2 * n):
                        sums[row, a, d, i] += share * product[i]
                for b in range(a + 1):
                    for i in range(n):
                        recent[d, a, b, i] += weight[i] * (
                            re[a, i] * re[b, i] + im[a, i] * im[b, i]
                        )
                for b in range(a):
                    for i in range(n):
                        recent[d, b, a, i] += weight[i] * (
                            im[a, i] * re[b, i] - re[a, i] * im[b, i]
                        )
        if k % _SINGLE_PRECISION_TERMS == 0:
            gram += recent
            recent[:] = 0
    return sums.view(np.complex64), gram + recent


@inlined
def _pair(size: int) -> tuple[Array, Array]:
    return np.empty(size, np.float32), np.empty(size, np.float32)


@kernel
def read_window(periodic: Array, factors: Array, rows: Array, series: Array) -> None:
    """Fills in those rows of `series`, from the times either side of zero in an FFT's result."""
    length, parts, detectors, _ = periodic.shape
    for a, d in np.ndindex(parts, detectors):
        for start in range(0, len(factors), 16):  # tiles that stay in the cache
            for k in range(start, min(start + 16, len(factors))):
                time, column = np.uint64((k - len(factors) // 2) % length), np.uint64(k)
                for i in range(len(rows)):
                    value, factor = periodic[time, a, d, i], factors[k]
                    scaled = np.complex64(complex(value.real * factor, value.imag * factor))
                    series[np.uint64(rows[i]), a * detectors + d, column] = scaled
