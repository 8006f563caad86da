"""The likelihood of a signal with several components, as a function of the orbital phase φ.

    ⟨d|h⟩ = Re Σ_m overlaps[m] exp(−imφ),    ⟨h|h⟩ = Re Σ_n norms[n] exp(inφ)

With higher modes this has no closed-form integral, so each term of a sum draws its own φ.
"""

import numpy as np

from ...arrays import Array
from ...compiled import inlined, kernel
from .series import spline_at

_UNIFORM_SHARE = 0.1


@inlined
def expand(
    factor: Array, values: Array, gram: Array, orders: Array, overlaps: Array, norms: Array
) -> None:
    """Fills in the coefficients, from each component's factor and z, by component then detector."""
    overlaps[:], norms[:] = 0, 0
    detectors = len(gram)
    for a in range(len(orders)):
        for d in range(detectors):
            own = factor[a * detectors + d]
            overlaps[orders[a]] += own * values[a * detectors + d]
            norms[0] += (own.real**2 + own.imag**2) * gram[d, a, a].real
            for b in range(a):
                cross = 2 * own * np.conj(factor[b * detectors + d]) * gram[d, a, b]
                beat = orders[b] - orders[a]
                norms[abs(beat)] += cross if beat >= 0 else np.conj(cross)


@inlined
def _series(coefficients: Array, turn: complex) -> tuple[float, float, float]:
    """Re Σ c[n] turnⁿ, and its two derivatives in the angle of `turn`."""
    value = slope = bend = 0.0
    power = 1 + 0j
    for n in range(len(coefficients)):
        term = coefficients[n] * power
        value, slope, bend = value + term.real, slope - n * term.imag, bend - n * n * term.real
        power *= turn
    return value, slope, bend


@inlined
def _climb(overlaps: Array, norms: Array, turn: complex) -> tuple[complex, float, float]:
    """Newton's steps to a peak of SNR²/2: its exp(iφ), its height and a width for the proposal."""
    height, curvature = 0.0, 1.0
    for _ in range(2):
        z, z_slope, z_bend = _series(overlaps, np.conj(turn))
        norm, norm_slope, _ = _series(norms, turn)
        scale = max(z, 0) / (norm + 1e-300)
        slope, curvature = -scale * (z_slope + scale * norm_slope / 2), max(-scale * z_bend, 1.0)
        step = min(max(slope / curvature, -0.5), 0.5)
        height = scale * z / 2 + slope * step / 2
        turn *= (2 + 1j * step) / (2 - 1j * step)
    return turn, height, 0.4 / np.sqrt(curvature)


@inlined
def _cauchy(turn: complex, width: float) -> float:
    """A wrapped Cauchy density over the uniform one."""
    return 2 * width / (1 + width**2 - (1 - width**2) * turn.real)


@inlined
def draw_phase(overlaps: Array, norms: Array, u: float) -> tuple[float, float, float, complex]:
    """The SNR and √⟨h|h⟩ at a drawn phase, prior over proposal density, and exp(iφ).

    The dominant harmonic has two equal peaks, half a turn apart. The others move and tilt them.
    """
    start = np.sqrt(overlaps[2] / (abs(overlaps[2]) + 1e-300)) + 1e-30
    first, first_height, first_width = _climb(overlaps, norms, start)
    second, second_height, second_width = _climb(overlaps, norms, -start)
    odds = 1 / (1 + np.exp(min(0.8 * (second_height - first_height), 50.0)))
    share = (1 - _UNIFORM_SHARE) * (0.02 + 0.96 * odds)
    rest = 1 - _UNIFORM_SHARE - share
    if u < share:
        centre, width, u = first, first_width, u / share
    elif u < share + rest:
        centre, width, u = second, second_width, (u - share) / rest
    else:
        centre, width, u = first, 1.0, (u - share - rest) / _UNIFORM_SHARE
    tangent = width * np.tan(np.pi * (u - 0.5))
    turn = centre / abs(centre) * (1 + 1j * tangent) / (1 - 1j * tangent)
    density = _UNIFORM_SHARE + share * _cauchy(turn * np.conj(first) / abs(first), first_width)
    density += rest * _cauchy(turn * np.conj(second) / abs(second), second_width)
    norm = np.sqrt(max(_series(norms, turn)[0], 0)) + 1e-30
    return _series(overlaps, np.conj(turn))[0] / norm, norm, 1 / density, turn


@kernel
def as_seen(
    series: Array, gram: Array, orders: Array, factor: Array, times: Array
) -> tuple[Array, Array]:
    """Each detector's one series and σ², for one set of angles a template and their best phase."""
    count, detectors, length = len(series), gram.shape[1], series.shape[2]
    seen, norm = np.zeros((count, detectors, length), np.complex64), np.zeros((count, detectors))
    overlaps, norms = np.empty((2, orders.max() + 1), np.complex128)
    values = np.empty(series.shape[1], np.complex128)
    for i in range(count):
        for n in range(len(values)):
            values[n] = spline_at(series, i, n, min(max(times[i, n % detectors], 1), length - 3))
        expand(factor[i], values, gram[i], orders, overlaps, norms)
        start = np.sqrt(overlaps[2] / (abs(overlaps[2]) + 1e-300)) + 1e-30
        one, other = _climb(overlaps, norms, start), _climb(overlaps, norms, -start)
        turn = np.conj(one[0] if one[1] > other[1] else other[0])
        for n in range(len(values)):
            values[n] = factor[i, n] * (turn / abs(turn)) ** orders[n // detectors]
        for n in range(len(values)):
            a, d = divmod(n, detectors)
            for k in range(length):
                seen[i, d, k] += np.complex64(values[n]) * series[i, n, k]
            for b in range(len(orders)):
                cross = values[n] * np.conj(values[b * detectors + d]) * gram[i, d, a, b]
                norm[i, d] += cross.real
    return seen, norm
