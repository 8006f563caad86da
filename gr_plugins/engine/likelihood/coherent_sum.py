"""The likelihood of one template, summed over sky positions, orientations, times and distances.

    ln L = Re Σ_d A_d* z_d(t_d) / D − Σ_d |A_d|² σ_d² / (2D²)

The angles come from weighted samples that all templates share. Each term draws its own arrival
time from the reference detector's series, and its own distance from its amplitude. The phase is
integrated exactly, to I₀, where its prior is uniform and there are no higher modes. The mean of the
terms is an unbiased estimate. A template of several components adds a sum over those to each sum
over d.

In weak data each template peaks at other delays between the detectors, and no angles suit them all.
A term then takes its angles from several candidates, by how loud the series are at their delays.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import i0e

from ...arrays import Array
from ...compiled import inlined, kernel
from .orbital_phase import at_phase, by_beat, draw_phase, expand
from .series import power_on_grid, refined_peak, spline_at

_PEAK_SHARE = 0.5  # of times drawn from the highest peak, rather than from the whole series
_PRIOR_SHARE = 0.15  # of distances drawn from the prior
_AMPLITUDE_WIDTH = 0.62  # of the logistic distribution that best covers a unit Gaussian
_NEGLIGIBLE = 25.0

_S = np.linspace(0, 1 - 1e-9, 2049)
_BESSEL = i0e(_S / (1 - _S)) / np.sqrt(1 - _S)  # e⁻ˣ I₀(x) √(1+x), at x = s/(1−s)


class ExtrinsicRows(NamedTuple):
    """Angles by row. Times are in steps of the series, relative to the guiding detector's."""

    factor: Array
    """A_d* by polarisation and then detector, with the carrier's phase over the delay."""
    delay: Array
    clock: Array
    turn: Array
    """exp(iφ), or 1 if the phase is integrated out."""
    ln_weight: Array
    ln_distance: Array
    """A draw from the prior."""


class SampleCounts(NamedTuple):
    """For each template."""

    terms: int
    candidates: int = 1
    draws: int = 4


class Window(NamedTuple):
    """The time prior's range as indices of the series, and the carrier's phase along them."""

    first: float
    last: float
    reference: int
    """The detector whose series proposes the times, or -1 to draw them uniformly."""
    carrier_start: float
    carrier_step: float
    integrates_phase: bool
    draws_sign: bool
    """Of h, which a quarter turn of ψ reverses."""


class DistancePrior(NamedTuple):
    """The density of ln D, in equal cells."""

    ln_minimum: float
    cell: float
    density: Array


@inlined
def _logistic(u: float) -> float:
    return np.log((u + 1e-17) / (1 - u))


@inlined
def _logistic_density(x: float) -> float:
    tail = np.exp(-min(abs(x), 200.0))
    return tail / (1 + tail) ** 2


@inlined
def _time_proposal(
    series: Array, i: int, d: int, sigma_squared: float, power: Array, cumulative: Array
) -> tuple[float, float]:
    """Fills in a distribution over the series' cells, and gives its peak's place and width."""
    power_on_grid(series, i, d, power)
    length = len(power)
    top = 2 + np.argmax(power[2 : length - 3])
    for k in range(length):
        fall = 0.35 * (power[k] - power[top]) / sigma_squared
        # A prior that holds the amplitude down spreads the time along the peak's flanks.
        flank = 0.1 * (power[k] / (power[top] + 1e-30)) ** 4
        cumulative[k + 1] = cumulative[k] + flank + (np.exp(fall) if fall > -12 else 6e-6)
    place, _, curvature = refined_peak(series, i, d, float(top))
    return place, 0.7 * np.sqrt(2 * sigma_squared / curvature) if curvature else 1.0


@inlined
def _arrival_odds(series: Array, i: int, d: int, sigma_squared: float, arrival_odds: Array) -> None:
    """Fills in a tempered likelihood of each arrival time in one detector."""
    arrival_odds[:] = 0
    power_on_grid(series, i, d, arrival_odds)
    top = arrival_odds.max()
    slope = min(0.4 / (sigma_squared + 1e-30), 8 / (top + 1e-30))
    for k in range(len(arrival_odds)):
        arrival_odds[k] = np.exp(slope * (arrival_odds[k] - top))


@inlined
def _choose_row(
    first: int, time: float, slots: Array, arrival_odds: Array, odds: Array, u: float
) -> tuple[int, float]:
    """One of the len(odds) sample rows from `first` on, and the weight that undoes the choice."""
    now = np.uint64(min(max(time + 0.5, 0), arrival_odds.shape[1] // 3 - 1))
    odds[:] = 1
    for d in range(len(slots)):
        for m in range(len(odds)):
            odds[m] *= arrival_odds[d, now + slots[d, np.uint64(first + m)]]
    total = odds.sum()
    floor = 0.1 * total / len(odds)
    mark, m = u * 1.1 * total - odds[0] - floor, 0
    while mark > 0 and m < len(odds) - 1:
        m += 1
        mark -= odds[m] + floor
    return first + m, 1.1 * total / len(odds) / (odds[m] + floor)


@inlined
def _draw_distance(
    snr: float,
    norm: float,
    ln_from_prior: float,
    prior: DistancePrior,
    near: float,
    far: float,
    u: float,
) -> tuple[float, float, float]:
    """The optimal SNR at a drawn distance, that distance, and prior over proposal density."""
    # If the prior cannot give this amplitude, the likelihood rises steeply to its edge.
    centre = min(max(snr, norm / far), norm / near)
    width = _AMPLITUDE_WIDTH / (1 + 0.4 * abs(snr - centre))
    if u < _PRIOR_SHARE:
        ln_distance = ln_from_prior
        distance = np.exp(ln_distance)
        optimal = norm / distance
        logistic = _logistic_density((optimal - centre) / width)
    else:
        u = (u - _PRIOR_SHARE) / (1 - _PRIOR_SHARE)
        optimal = max(centre + width * _logistic(u), 1e-30)
        distance = norm / optimal
        ln_distance, logistic = np.log(distance), u * (1 - u)
    cell = (ln_distance - prior.ln_minimum) / prior.cell
    if not (0 <= cell < len(prior.density) and near <= distance <= far):
        return optimal, distance, 0.0
    density = prior.density[int(cell)]
    proposal = _PRIOR_SHARE * density + (1 - _PRIOR_SHARE) * optimal * logistic / width
    return optimal, distance, density / (proposal + 1e-300)


@inlined
def _scaled_bessel(x: float) -> float:
    """e⁻ˣ I₀(x)."""
    place = min(x / (1 + x) * 2048, 2047.999)
    k = int(place)
    return (_BESSEL[k] + (place - k) * (_BESSEL[k + 1] - _BESSEL[k])) / np.sqrt(1 + x)


@kernel
def terms(
    series: Array,
    gram: Array,
    time_series: Array,
    sigma_squared: Array,
    orders: Array,
    reach: Array,
    offsets: Array,
    candidates: int,
    sample: ExtrinsicRows,
    window: Window,
    prior: DistancePrior,
    uniform: Array,
) -> tuple[Array, Array, Array, Array, Array, Array]:
    """By template and term: its ln, sample row, time as an index, distance, exp(iφ) and sign.

    Template i uses `sample` from row offsets[i] on. `uniform` holds three random numbers a term,
    and a fourth for the phase under higher modes. `orders` holds each component's m. `reach` holds
    each template's least and greatest distance, which are equal unless distance is integrated out.
    `time_series` has one series a detector, with its `sigma_squared`. It only proposes times.
    """
    count, size = uniform.shape[:2]
    detectors, length = sigma_squared.shape[1], series.shape[2]
    draws_phase = window.integrates_phase and orders.min() != orders.max()
    overlaps, norms = np.empty((2, orders.max() + 1), np.complex128)
    flipped, peak_turns = (
        np.zeros((count, size), np.bool_),
        np.empty(2 + 2 * window.draws_sign, np.complex128),
    )
    peaks = np.empty((len(peak_turns), 2))
    kinds = sample.factor.shape[1] // detectors
    beats = np.empty((detectors, kinds, kinds, len(norms)), np.complex128)
    ln_terms = np.full((count, size), -np.inf)
    times, distances = np.zeros((count, size)), np.ones((count, size))
    power, cumulative = np.zeros(length, np.float32), np.zeros(length + 1)
    rows, turns = np.zeros((count, size), np.int64), np.ones((count, size), np.complex64)
    # The other detectors' arrival_odds, padded so that any delay stays inside it.
    others = np.flatnonzero(np.arange(detectors) != window.reference)
    arrival_odds = np.full((len(others), 3 * length), 1e-4, np.float32)
    slots = np.empty((len(others), len(sample.delay) if candidates > 1 else 0), np.uint32)
    for n, j in np.ndindex(slots.shape):
        slots[n, j] = sample.delay[j, others[n]] + length + 0.5
    odds = np.empty(candidates, np.float32)
    span, groups = window.last - window.first, len(sample.ln_weight) // candidates
    for i in range(count):
        follows_series = window.reference >= 0 and sigma_squared[i, window.reference] > 0
        peak = width = 1.0
        if follows_series:
            norm = sigma_squared[i, window.reference]
            peak, width = _time_proposal(time_series, i, window.reference, norm, power, cumulative)
            width *= 1.3 if len(orders) > 1 else 1  # other angles move the peak
        for n, d in enumerate(others if follows_series and candidates > 1 else others[:0]):
            _arrival_odds(
                time_series, i, d, sigma_squared[i, d], arrival_odds[n, length : 2 * length]
            )
        if len(orders) > 1:
            by_beat(gram[i], orders, beats)
        best, cell, near, far = -np.inf, 0, reach[i, 0], reach[i, 1]
        for k in range(size):
            j, weight = (offsets[i] + k) % groups * candidates, 1.0
            u = (k + uniform[i, k, 0]) / size  # stratified, so that `cell` only moves forward
            centre, clock = peak, float(sample.clock[j])
            if candidates == 1:  # a prior that excludes the peak presses the time on its edge
                centre = min(max(peak, window.first - clock), window.last - clock)
            if not follows_series:
                time = window.first + u * span - clock
            elif u < _PEAK_SHARE:
                time = centre + width * _logistic(u / _PEAK_SHARE)
            else:
                mark = (u - _PEAK_SHARE) / (1 - _PEAK_SHARE) * cumulative[length]
                while cell < length - 1 and cumulative[cell + 1] < mark:
                    cell += 1
                mass = cumulative[cell + 1] - cumulative[cell]
                time = cell - 0.5 + (mark - cumulative[cell]) / mass
            if follows_series and candidates > 1:
                j, weight = _choose_row(j, time, slots, arrival_odds, odds, uniform[i, k, 2])
            rows[i, k], times[i, k] = j, time + sample.clock[j]
            if follows_series and not window.first <= times[i, k] <= window.last:
                continue

            overlap, norm = 0j, 0.0
            if len(orders) == 1:  # the same sum, in a fraction of the time
                for d in range(detectors):
                    factor = sample.factor[j, d]
                    overlap += factor * spline_at(series, i, d, time + sample.delay[j, d])
                    norm += (factor.real**2 + factor.imag**2) * sigma_squared[i, d]
                overlap *= np.conj(sample.turn[j] * sample.turn[j])
            else:
                factors, delays = sample.factor[j], sample.delay[j]
                expand(series, i, factors, time, delays, beats, orders, overlaps, norms)
                if not draws_phase:
                    overlap = at_phase(overlaps, np.conj(sample.turn[j]))
                    norm = max(at_phase(norms, sample.turn[j]).real, 0)
            norm = np.sqrt(norm) + 1e-30
            if draws_phase:
                angle = window.carrier_start + window.carrier_step * time
                carrier = complex(np.cos(angle), np.sin(angle))
                for m in range(len(overlaps)):
                    overlaps[m] *= carrier
                snr, norm, ratio, turns[i, k], flipped[i, k] = draw_phase(
                    overlaps, norms, uniform[i, k, 3], peak_turns, peaks
                )
                weight *= ratio
            elif window.integrates_phase:
                snr = np.sqrt(overlap.real**2 + overlap.imag**2) / norm
            else:
                turn = window.carrier_start + window.carrier_step * time
                snr = (overlap.real * np.cos(turn) - overlap.imag * np.sin(turn)) / norm
            if snr * snr / 2 + sample.ln_weight[j] < best - _NEGLIGIBLE:
                continue

            if near < far:
                optimal, distances[i, k], ratio = _draw_distance(
                    snr, norm, sample.ln_distance[j], prior, near, far, uniform[i, k, 1]
                )
                weight *= ratio
            else:
                optimal, distances[i, k] = norm / near, near
            if window.integrates_phase and not draws_phase:
                weight *= _scaled_bessel(snr * optimal)
            if follows_series:
                own = int(time + 0.5)
                from_series = (cumulative[own + 1] - cumulative[own]) / cumulative[length]
                from_peak = _logistic_density((time - centre) / width) / width
                weight /= span * (_PEAK_SHARE * from_peak + (1 - _PEAK_SHARE) * from_series)
            if weight > 0:
                ln_terms[i, k] = (
                    optimal * (snr - optimal / 2) + sample.ln_weight[j] + np.log(weight)
                )
                best = max(best, ln_terms[i, k])
    return ln_terms, rows, times, distances, turns, flipped


@kernel
def summarise(ln_terms: Array, uniform: Array, draws: int) -> tuple[Array, Array, Array]:
    """For each row: ln of its mean, each term's share, and `draws` terms drawn by share."""
    count, size = ln_terms.shape
    ln_mean, shares = np.full(count, -np.inf), np.zeros((count, size))
    chosen = np.zeros((count, draws), np.int64)
    for i in range(count):
        top = ln_terms[i].max()
        if top == -np.inf:
            continue
        for k in range(size):
            if ln_terms[i, k] > top - _NEGLIGIBLE:
                shares[i, k] = np.exp(ln_terms[i, k] - top)
        total = shares[i].sum()
        ln_mean[i] = top + np.log(total / size)
        pick, cumulative = 0, 0.0
        for k in range(size):
            shares[i, k] /= total
            cumulative += shares[i, k]
            while pick < draws and (pick + uniform[i]) / draws < cumulative * (1 + 1e-12):
                chosen[i, pick] = k
                pick += 1
    return ln_mean, shares, chosen
