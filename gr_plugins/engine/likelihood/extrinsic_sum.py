"""Each template's likelihood, integrated over sky position, orientation, time and distance."""

from collections.abc import Iterator
from dataclasses import dataclass, fields

import numpy as np
from bilby.core.prior import Uniform

from ...arrays import Array, Columns
from ...priors import ln_prob
from .. import tuning
from . import coherent_sum
from .coherent_sum import SampleCounts
from .completion import assemble
from .marginal_likelihood import MarginalLikelihood
from .orbital_phase import as_seen
from .series import Series


@dataclass(frozen=True)
class ExtrinsicDraws:
    """A few sets of extrinsic parameters for each template, drawn by their likelihood.

    A template's weights add up to its marginal likelihood, times the user's priors on deviations
    over the sampler's. `ln_bare_weight` leaves the user's priors out.
    """

    angles: Array
    time: Array
    distance: Array
    deviation: Array
    ln_bare_weight: Array
    ln_weight: Array
    ln_likelihood: Array
    concentration: Array
    """The sum of the squared shares of the terms: 1 if one term gave the whole likelihood."""

    @classmethod
    def join(cls, parts: list[ExtrinsicDraws]) -> ExtrinsicDraws:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))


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
    carrier = np.tile(
        np.exp(2j * np.pi * likelihood.filter.carrier * delay), len(likelihood.templates.orders)
    )
    return coherent_sum.ExtrinsicRows(
        np.ascontiguousarray(response.factor.conj() * carrier),
        np.ascontiguousarray(delay / likelihood.filter.step),
        -reference / likelihood.filter.step,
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
) -> Iterator[tuple[slice, Array, Array, Array, Array]]:
    """By batch of templates: the ln terms, and their sample rows, times and distances."""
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
    )
    reach = _distance_ranges(likelihood, columns, size)
    orders, histogram = likelihood.templates.orders, likelihood.distances
    cell = max(np.ptp(histogram.edges) / len(histogram.masses), 1e-300)
    prior = coherent_sum.DistancePrior(histogram.edges[0], cell, histogram.masses / cell)

    def draw(
        series: Series, time_series: tuple[Array, Array], part: slice, count: int
    ) -> tuple[Array, coherent_sum.ExtrinsicRows, Array, Array, Array, Array]:
        offsets = rng.integers(len(sample.points), size=len(reach[part]))
        sky: Columns = {key: columns[key][part] for key in ("ra", "dec") if key in columns}
        rows, offsets, shared = _rows_for(likelihood, sample, sky, offsets, count)
        ln_terms, used, times, distances = coherent_sum.terms(
            *(series.coefficients, series.gram, *time_series, orders, reach[part]),
            *(offsets, counts.candidates, rows, window, prior),
            rng.random((len(offsets), count, 4 if np.ptp(orders) else 3)),
        )
        return ln_terms, rows, used, shared[used], times, distances

    for part, series in likelihood.series(columns, size):
        time_series = series.coefficients, series.sigma_squared
        if likelihood.templates.multi_component:
            # A template's first component can peak well away from the signal that a detector sees.
            ln_terms, rows, used, _, times, _ = draw(series, time_series, part, tuning.PILOT_TERMS)
            best = np.arange(len(used)), ln_terms.argmax(axis=1)
            factor, delay, clock = (each[used[best]] for each in rows[:3])
            arrivals = (times[best] - clock)[:, None] + delay
            time_series = as_seen(series.coefficients, series.gram, orders, factor, arrivals)
        ln_terms, _, _, used, times, distances = draw(series, time_series, part, counts.terms)
        ln_terms[series.failed] = -np.inf
        yield part, ln_terms, used, times, distances


def marginalise(
    likelihood: MarginalLikelihood,
    columns: Columns,
    size: int,
    sample: ExtrinsicSamples,
    counts: SampleCounts,
    rng: np.random.Generator,
) -> tuple[ExtrinsicDraws, Array, Array]:
    """The templates' draws, and each term's share and row of the sample."""
    draws = counts.draws
    ln_likelihood, shares = np.empty(size), np.empty((size, counts.terms), np.float32)
    used, row = np.empty((size, counts.terms), int), np.empty((size, draws), int)
    time, distance = np.empty((2, size, draws))
    for rows, ln_terms, *drawn in terms(likelihood, columns, size, sample, counts, rng):
        ln_likelihood[rows], shares[rows], chosen = coherent_sum.summarise(
            ln_terms, rng.random(len(ln_terms)), draws
        )
        used[rows] = drawn[0]
        row[rows], time[rows], distance[rows] = (np.take_along_axis(a, chosen, 1) for a in drawn)
    time = likelihood.extrinsic.epoch + (likelihood.filter.start + time * likelihood.filter.step)
    time = np.clip(time, *likelihood.extrinsic.time_range)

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
    if likelihood.templates.late_constraints:
        repeated = {key: np.repeat(column, draws) for key, column in columns.items()}
        flat = (
            sample.points[row.ravel()],
            time.ravel(),
            distance.ravel(),
            value.reshape(size * draws, len(deviations)),
        )
        whole = assemble(likelihood, repeated, *flat)
        allowed = likelihood.problem.constraints.allow(whole, likelihood.templates.late_constraints)
        ln_bare[~allowed.reshape(-1, draws)] = -np.inf
    ln_weight = ln_bare + ln_prior
    concentration = np.einsum("ik,ik->i", shares, shares)
    picked = sample.points[row], time, distance, value
    return ExtrinsicDraws(*picked, ln_bare, ln_weight, ln_likelihood, concentration), shares, used
