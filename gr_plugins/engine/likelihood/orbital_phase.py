"""The likelihood of a signal with several components, as a function of the orbital phase φ.

    ⟨d|h⟩ = Re Σ_m overlaps[m] exp(−imφ),    ⟨h|h⟩ = Re Σ_n norms[n] exp(inφ)

With higher modes this has no closed-form integral, so each term of a sum draws its own φ.
"""

import numpy as np

from ...arrays import Array
from ...compiled import inlined, kernel
from .series import spline_sum, spline_weights

_UNIFORM_SHARE = 0.1
_TEMPERING, _LEAST_ODDS = 0.8, 4.0  # of the peaks' heights, and in ln


@kernel
def by_beat(gram: Array, orders: Array, beats: Array) -> None:
    """Fills in one template's inner products by detector, two polarisations and m_b − m_a."""
    beats[:] = 0
    kinds = beats.shape[1]
    for d, a, b in np.ndindex(gram.shape):
        beat = orders[b] - orders[a]
        if beat >= 0:
            beats[d, a % kinds, b % kinds, beat] += (2 if beat else 1) * gram[d, a, b]


@inlined
def expand(
    series: Array,
    i: int,
    factor: Array,
    time: float,
    delay: Array,
    beats: Array,
    orders: Array,
    overlaps: Array,
    norms: Array,
) -> None:
    """Fills in template i's coefficients. `factor` is by polarisation and then detector."""
    overlaps[:], norms[:] = 0, 0
    detectors, kinds = beats.shape[:2]
    for d in range(detectors):
        k, weights = spline_weights(min(max(time + delay[d], 1), series.shape[2] - 2.001))
        for p in range(kinds):
            own = factor[p * detectors + d]
            for a in range(p, len(orders), kinds):
                overlaps[orders[a]] += own * spline_sum(series, i, a * detectors + d, k, weights)
            for q in range(kinds):
                pair = (own * np.conj(factor[q * detectors + d])).real
                for n in range(len(norms)):
                    beat = beats[d, p, q, n]
                    norms[n] += complex(pair * beat.real, pair * beat.imag)


@inlined
def at_phase(coefficients: Array, turn: complex) -> complex:
    """Σ c[n] turnⁿ."""
    value = 0j
    for n in range(len(coefficients) - 1, -1, -1):
        value = value * turn + coefficients[n]
    return value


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
def _rotation(tangent: float) -> complex:
    """exp(iθ), from tan(θ/2)."""
    scale = 1 / (1 + tangent * tangent)
    return complex((1 - tangent * tangent) * scale, 2 * tangent * scale)


@inlined
def _half_angle(value: complex) -> complex:
    """exp(i arg(value) / 2)."""
    middle = value + np.sqrt(value.real**2 + value.imag**2)
    size = np.sqrt(middle.real**2 + middle.imag**2)
    return complex(middle.real / size, middle.imag / size) if size > 1e-150 else 1j


@inlined
def _climb(
    overlaps: Array, norms: Array, turn: complex, sign: float
) -> tuple[complex, float, float]:
    """Newton's steps to a peak of SNR²/2: its exp(iφ), its height and a width for the proposal."""
    height, curvature = 0.0, 1.0
    for _ in range(2):
        z, z_slope, z_bend = _series(overlaps, np.conj(turn))
        z, z_slope, z_bend = sign * z, sign * z_slope, sign * z_bend
        norm, norm_slope, _ = _series(norms, turn)
        scale = max(z, 0) / (norm + 1e-300)
        slope, curvature = -scale * (z_slope + scale * norm_slope / 2), max(-scale * z_bend, 1.0)
        step = min(max(slope / curvature, -0.5), 0.5)
        height = scale * z / 2 + slope * step / 2
        turn *= _rotation(step / 2)
    return turn, height, 0.4 / np.sqrt(curvature)


@inlined
def _cauchy(turn: complex, width: float) -> float:
    """A wrapped Cauchy density over the uniform one."""
    return 2 * width / (1 + width**2 - (1 - width**2) * turn.real)


@inlined
def _find_peaks(overlaps: Array, norms: Array, turns: Array, peaks: Array) -> None:
    """Fills in each peak's exp(iφ), and its height and width.

    The dominant harmonic has two equal peaks, half a turn apart, and the others move and tilt them.
    The next two, if they are wanted, lie between and are those of −h.
    """
    start = _half_angle(overlaps[2])
    for n in range(len(turns)):
        quarter = (1 + 0j, -1 + 0j, 1j, -1j)[n]
        sign = 1.0 if n < 2 else -1.0
        turns[n], peaks[n, 0], peaks[n, 1] = _climb(overlaps, norms, start * quarter, sign)


@inlined
def draw_phase(
    overlaps: Array, norms: Array, u: float, turns: Array, peaks: Array
) -> tuple[float, float, float, complex, bool]:
    """The SNR and √⟨h|h⟩ at a drawn phase, prior over proposal, exp(iφ), and whether h is reversed.

    The last arrays are room for two peaks, or for four if the sign of h is to be drawn too.
    """
    _find_peaks(overlaps, norms, turns, peaks)
    count, top, total = len(turns), peaks[:, 0].max(), 0.0
    for n in range(count):
        peaks[n, 0] = np.exp(max(_TEMPERING * (peaks[n, 0] - top), -_LEAST_ODDS))
        total += peaks[n, 0]
    mark, chosen = (u - _UNIFORM_SHARE) / (1 - _UNIFORM_SHARE) * total, 0
    while chosen < count - 1 and mark > peaks[chosen, 0]:
        mark -= peaks[chosen, 0]
        chosen += 1
    width, place = peaks[chosen, 1], mark / peaks[chosen, 0]
    if u < _UNIFORM_SHARE:
        chosen = int(u / _UNIFORM_SHARE * count)
        width, place = 1.0, u / _UNIFORM_SHARE * count - chosen
    turn = turns[chosen] * _rotation(width * np.tan(np.pi * (place - 0.5)))
    density = _UNIFORM_SHARE
    for n in range(chosen // 2 * 2, chosen // 2 * 2 + 2):
        share = (1 - _UNIFORM_SHARE) * peaks[n, 0] / total * (count // 2)
        density += share * _cauchy(turn * np.conj(turns[n]), peaks[n, 1])
    norm = np.sqrt(max(at_phase(norms, turn).real, 0)) + 1e-30
    snr = at_phase(overlaps, np.conj(turn)).real / norm
    return -snr if chosen > 1 else snr, norm, 1 / density, turn, chosen > 1


@kernel
def as_seen(
    series: Array, gram: Array, orders: Array, factor: Array, times: Array, signs: bool
) -> tuple[Array, Array]:
    """Each detector's one series and σ², for one set of angles a template and their best phase."""
    count, detectors, length = len(series), gram.shape[1], series.shape[2]
    kinds, size = factor.shape[1] // detectors, orders.max() + 1
    seen, norm = np.zeros((count, detectors, length), np.complex64), np.zeros((count, detectors))
    overlaps, norms = np.empty((2, size), np.complex128)
    beats = np.empty((detectors, kinds, kinds, size), np.complex128)
    values, turns = np.empty(len(orders), np.complex128), np.empty(2 + 2 * signs, np.complex128)
    peaks = np.empty((len(turns), 2))
    for i in range(count):
        by_beat(gram[i], orders, beats)
        expand(series, i, factor[i], 0.0, times[i], beats, orders, overlaps, norms)
        _find_peaks(overlaps, norms, turns, peaks)
        turn = np.conj(turns[np.argmax(peaks[:, 0])])
        for d in range(detectors):
            for a in range(len(orders)):
                values[a] = factor[i, a % kinds * detectors + d] * turn ** orders[a]
                value, row = np.complex64(values[a]), np.uint64(a * detectors + d)
                for k in range(length):
                    seen[i, d, k] += value * series[i, row, k]
            for a, b in np.ndindex(len(orders), len(orders)):
                norm[i, d] += (values[a] * np.conj(values[b]) * gram[i, d, a, b]).real
    return seen, norm
