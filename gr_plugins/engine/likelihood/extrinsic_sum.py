"""Each template's likelihood, integrated over sky position, orientation, time and distance."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from bilby.core.prior import Uniform

from ...arrays import Array, Columns
from ...priors import ln_prob
from .. import tuning
from ..coordinates.extrinsic import PSI_PERIOD
from . import coherent_sum
from .coherent_sum import SampleCounts
from .completion import ExtrinsicDraws, assemble, inner_products
from .marginal_likelihood import MarginalLikelihood
from .orbital_phase import as_seen
from .series import Series


class Terms(NamedTuple):
    """Of some templates' sums, by template and term."""

    ln_value: Array
    row: Array
    """In the sample of angles."""
    time: Array
    distance: Array
    turn: Array
    """exp(iφ), if each term draws its own phase."""
    flipped: Array
    """Whether ψ is a quarter turn on from its row's."""


@dataclass(frozen=True)
class ExtrinsicSamples:
    points: Array
    rows: coherent_sum.ExtrinsicRows


def extrinsic_samples(
    likelihood: MarginalLikelihood, points: Array, ln_weight: Array, rng: np.random.Generator
) -> ExtrinsicSamples:
    """From angles, and the ln of their weights."""
    angles = {"ra": 0.0, "dec": 0.0} if likelihood.extrinsic.sky_by_template else {}
    angles |= likelihood.extrinsic.parameters(points)
    ln_distance = likelihood.distances.rescale(rng.random(len(points)))
    return ExtrinsicSamples(points, _rows(likelihood, angles, ln_weight, ln_distance))


def _rows(
    likelihood: MarginalLikelihood, angles: Columns, ln_weight: Array, ln_distance: Array
) -> coherent_sum.ExtrinsicRows:
    response = likelihood.extrinsic.response(angles, len(ln_weight))
    reference = response.delay[:, likelihood.reference]
    delay = response.delay - reference[:, None]
    carrier = np.exp(2j * np.pi * likelihood.filter.carrier * delay)
    factor = response.factor.conj().reshape(len(delay), -1, delay.shape[1]) * carrier[:, None]
    return coherent_sum.ExtrinsicRows(
        np.ascontiguousarray(factor.reshape(len(delay), -1)),
        np.ascontiguousarray(delay / likelihood.filter.step),
        -reference / likelihood.filter.step,
        response.turn,
        ln_weight,
        ln_distance,
    )


def _rows_for(
    likelihood: MarginalLikelihood,
    sample: ExtrinsicSamples,
    sky: Columns,
    offsets: Array,
    count: int,
) -> tuple[coherent_sum.ExtrinsicRows, Array, Array]:
    """The rows that some templates use, where each starts, and the sample's row behind each.

    If templates have their own `sky`, each gets its own copy of its rows, turned to there.
    """
    if not likelihood.extrinsic.sky_by_template:
        return sample.rows, offsets, np.arange(len(sample.points))
    shared = (offsets[:, None] + np.arange(count)).ravel() % len(sample.points)
    angles = likelihood.extrinsic.parameters(sample.points[shared])
    angles |= {key: np.repeat(column, count) for key, column in sky.items()}
    rows = _rows(likelihood, angles, sample.rows.ln_weight[shared], sample.rows.ln_distance[shared])
    return rows, count * np.arange(len(offsets)), shared


def _distance_ranges(likelihood: MarginalLikelihood, columns: Columns, size: int) -> Array:
    """By template. A prior on a deviation that grows with distance narrows the distance's own."""
    space, grid = likelihood.intrinsic, np.exp(likelihood.distances.edges[::16])
    if not space.integrates_distance:
        return np.full((2, size), space.distance(columns), float).T.copy()
    ranges = [np.tile(grid[[0, -1]], (size, 1))]
    ranges += [d.allowed_distances(columns[d.name], grid) for d in space.deviations if d.coupled]
    near, far = np.transpose(ranges, (2, 0, 1))
    nearest, furthest = near.max(axis=0), far.min(axis=0)
    # Where two deviations allow no distance, any will do: the weights are zero.
    return np.where((nearest < furthest)[:, None], np.column_stack([nearest, furthest]), ranges[0])


def terms(
    likelihood: MarginalLikelihood,
    columns: Columns,
    size: int,
    sample: ExtrinsicSamples,
    counts: SampleCounts,
    rng: np.random.Generator,
) -> Iterator[tuple[slice, Series, Terms]]:
    """By batch of templates."""
    start, step, carrier = (
        likelihood.filter.start,
        likelihood.filter.step,
        likelihood.filter.carrier,
    )
    extrinsic = likelihood.extrinsic
    first, last = (np.subtract(extrinsic.time_range, extrinsic.epoch) - start) / step
    window = coherent_sum.Window(
        *(
            first,
            last,
            likelihood.reference if (last - first) * step > tuning.NARROW_TIME_PRIOR else -1,
        ),
        *(2 * np.pi * carrier * start, 2 * np.pi * carrier * step),
        extrinsic.integrates_phase,
        extrinsic.draws_sign,
    )
    reach = _distance_ranges(likelihood, columns, size)
    orders, histogram = likelihood.templates.orders, likelihood.distances
    cell = max(np.ptp(histogram.edges) / len(histogram.masses), 1e-300)
    prior = coherent_sum.DistancePrior(histogram.edges[0], cell, histogram.masses / cell)

    def draw(
        series: Series, time_series: tuple[Array, Array], part: slice, count: int
    ) -> tuple[Terms, coherent_sum.ExtrinsicRows, Array]:
        offsets = rng.integers(len(sample.points), size=len(reach[part]))
        sky: Columns = {key: columns[key][part] for key in ("ra", "dec") if key in columns}
        rows, offsets, shared = _rows_for(likelihood, sample, sky, offsets, count)
        found = coherent_sum.terms(
            *(series.coefficients, series.gram, *time_series, orders, reach[part]),
            *(offsets, counts.candidates, rows, window, prior),
            rng.random((len(offsets), count, 4 if np.ptp(orders) else 3)),
        )
        return Terms(*found), rows, shared

    for part, series in likelihood.series(columns, size):
        time_series = series.coefficients, series.sigma_squared
        if likelihood.templates.multi_component:
            # A template's first component can peak well away from the signal that a detector sees.
            pilot, rows, _ = draw(series, time_series, part, tuning.PILOT_TERMS)
            best = np.arange(len(pilot.row)), pilot.ln_value.argmax(axis=1)
            factor, delay, clock = (each[pilot.row[best]] for each in rows[:3])
            arrivals = (pilot.time[best] - clock)[:, None] + delay
            time_series = as_seen(
                series.coefficients, series.gram, orders, factor, arrivals, extrinsic.draws_sign
            )
        found, _, shared = draw(series, time_series, part, counts.terms)
        found.ln_value[series.failed] = -np.inf
        time = np.clip(extrinsic.epoch + (start + step * found.time), *extrinsic.time_range)
        yield part, series, found._replace(row=shared[found.row], time=time)


def _observed(
    likelihood: MarginalLikelihood,
    series: Series,
    sky: Columns,
    angles: Array,
    drawn: Terms,
    rng: np.random.Generator,
) -> tuple[Array, Array, Array]:
    """The phase, ⟨d|h⟩ and ⟨h|h⟩ of drawn terms, by template and draw."""
    extrinsic, (count, draws) = likelihood.extrinsic, drawn.time.shape
    columns = {key: np.tile(column, draws) for key, column in sky.items()}
    columns |= extrinsic.parameters(angles.swapaxes(0, 1).reshape(count * draws, -1))
    columns[extrinsic.time_key], phase = drawn.time.T.ravel(), np.angle(drawn.turn.T).ravel()
    if extrinsic.draws_sign:
        columns["psi"] = columns["psi"] + PSI_PERIOD * drawn.flipped.T.ravel()
    given = {"phase": phase.astype(float)} if extrinsic.integrates_phase else {}
    overlap, norm = inner_products(likelihood, series, columns | given, drawn.distance.T.ravel())
    if extrinsic.integrates_phase and not np.ptp(likelihood.templates.orders):
        total = np.nan_to_num(overlap.sum(axis=1))
        phase = rng.vonmises(np.angle(total), np.abs(total)) / 2
        overlap *= np.exp(-2j * phase)[:, None]
    phase, overlap, norm = (
        each.reshape(draws, count, *each.shape[1:]).swapaxes(0, 1)
        for each in (phase, overlap, norm)
    )
    return phase, overlap, norm


def marginalise(
    likelihood: MarginalLikelihood,
    columns: Columns,
    size: int,
    sample: ExtrinsicSamples,
    counts: SampleCounts,
    rng: np.random.Generator,
) -> tuple[ExtrinsicDraws, Array, Array]:
    """The templates' draws, and each term's share and row of the sample."""
    draws, detectors = counts.draws, len(likelihood.problem.network)
    ln_likelihood, shares = np.empty(size), np.empty((size, counts.terms), np.float32)
    used, angles = np.empty(shares.shape, int), np.empty((size, draws, sample.points.shape[1]))
    time, distance, phase, offset = np.empty((4, size, draws))
    overlap, norm = np.empty((size, draws, detectors), complex), np.empty((size, draws, detectors))
    for rows, series, found in terms(likelihood, columns, size, sample, counts, rng):
        ln_likelihood[rows], shares[rows], chosen = coherent_sum.summarise(
            found.ln_value, rng.random(len(found.row)), draws
        )
        drawn = Terms(*(np.take_along_axis(each, chosen, 1) for each in found))
        used[rows], angles[rows] = found.row, sample.points[drawn.row]
        time[rows], distance[rows] = drawn.time, drawn.distance
        offset[rows] = np.reshape(series.psi_offset, (-1, 1)) + PSI_PERIOD * drawn.flipped
        sky: Columns = {key: columns[key][rows] for key in ("ra", "dec") if key in columns}
        phase[rows], overlap[rows], norm[rows] = _observed(
            likelihood, series, sky, angles[rows], drawn, rng
        )

    ln_bare = np.repeat(ln_likelihood[:, None] - np.log(draws), draws, axis=1)
    time_prior = likelihood.problem.priors[likelihood.extrinsic.time_key]
    if not (time_prior.is_fixed or type(time_prior) is Uniform):
        ln_bare += ln_prob(time_prior, time) + np.log(np.ptp(likelihood.extrinsic.time_range))
    deviations = likelihood.intrinsic.deviations
    value, ln_prior = np.empty((size, draws, len(deviations))), np.zeros((size, draws))
    for index, deviation in enumerate(deviations):
        effective, scale = columns[deviation.name], deviation.scale(distance)
        value[..., index] = effective[:, None] / scale
        ln_bare -= ln_prob(deviation.prior, effective)[:, None] + np.log(scale)
        ln_prior += ln_prob(deviation.true_prior, value[..., index])
    picked = ExtrinsicDraws(
        *(angles, time, distance, phase, offset, value, overlap, norm, np.zeros_like(time)),
        *(ln_bare, ln_bare + ln_prior, ln_likelihood, np.einsum("ik,ik->i", shares, shares)),
    )
    if keys := likelihood.templates.late_constraints:
        at = np.unravel_index(np.arange(time.size), time.shape)
        whole = assemble(likelihood, {k: v[at[0]] for k, v in columns.items()}, picked, at)
        allowed = likelihood.problem.constraints.allow(whole, keys).reshape(time.shape)
        picked = picked.reweighted(np.where(allowed, 0, -np.inf))
    return picked, shares, used
