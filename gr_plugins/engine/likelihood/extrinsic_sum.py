"""Each template's likelihood, integrated over sky position, orientation, time and distance."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from bilby.core.prior import Uniform

from ...arrays import Array, Columns
from ...priors import ln_prob
from . import coherent_sum
from .coherent_sum import SampleCounts
from .completion import assemble
from .marginal_likelihood import MarginalLikelihood
from .orbital_phase import as_seen
from .series import Series

_PILOT_TERMS = 48


@dataclass(frozen=True)
class ExtrinsicDraws:
    """A few sets of extrinsic parameters for each template, drawn by their likelihood.

    A template's weights add up to its marginal likelihood, times the user's prior on the deviation
    over the sampler's. `ln_bare_weight` leaves the user's prior out.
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
    response = likelihood.extrinsic.response(likelihood.extrinsic.parameters(points), len(points))
    reference = response.delay[:, likelihood.reference]
    delay = response.delay - reference[:, None]
    carrier = np.tile(
        np.exp(2j * np.pi * likelihood.filter.carrier * delay), len(likelihood.templates.orders)
    )
    rows = coherent_sum.ExtrinsicRows(
        np.ascontiguousarray(response.factor.conj() * carrier),
        np.ascontiguousarray(delay / likelihood.filter.step),
        -reference / likelihood.filter.step,
        ln_weight,
        likelihood.distances.rescale(rng.random(len(points))),
    )
    return ExtrinsicSamples(points, rows)


def _distance_ranges(likelihood: MarginalLikelihood, columns: Columns, size: int) -> Array:
    """By template. A prior on a deviation that grows with distance narrows the distance's own."""
    space, grid = likelihood.intrinsic, np.exp(likelihood.distances.edges[::16])
    if not space.integrates_distance:
        return np.full((2, size), space.distance(columns), float).T.copy()
    if space.deviation and space.deviation.coupled:
        return space.deviation.allowed_distances(columns[space.deviation.name], grid)
    return np.tile(grid[[0, -1]], (size, 1))


def terms(
    likelihood: MarginalLikelihood,
    columns: Columns,
    size: int,
    sample: ExtrinsicSamples,
    counts: SampleCounts,
    rng: np.random.Generator,
) -> Iterator[tuple[Any, ...]]:
    """By batch of templates: the ln terms, and their sample rows, times and distances."""
    start, step, carrier = (
        likelihood.filter.start,
        likelihood.filter.step,
        likelihood.filter.carrier,
    )
    extrinsic = likelihood.extrinsic
    first, last = (np.subtract(extrinsic.time_range, extrinsic.epoch) - start) / step
    window = coherent_sum.Window(
        *(first, last, likelihood.reference if (last - first) * step > 2e-3 else -1),
        *(2 * np.pi * carrier * start, 2 * np.pi * carrier * step),
        extrinsic.integrates_phase,
    )
    reach = _distance_ranges(likelihood, columns, size)
    orders, distances = likelihood.templates.orders, likelihood.distances
    cell = max(np.ptp(distances.edges) / len(distances.masses), 1e-300)
    prior = coherent_sum.DistancePrior(distances.edges[0], cell, distances.masses / cell)

    def draw(series: Series, time_series: tuple[Array, Array], reach: Array, count: int) -> Any:
        return coherent_sum.terms(
            *(series.coefficients, series.gram, *time_series, orders, reach),
            *(rng.integers(len(sample.points), size=len(reach)), counts.candidates),
            *(sample.rows, window, prior),
            rng.random((len(reach), count, 4 if np.ptp(orders) else 3)),
        )

    for rows, series in likelihood.series(columns, size):
        time_series = series.coefficients, series.sigma_squared
        if likelihood.templates.multi_component:
            # A template's first component can peak well away from the signal that a detector sees.
            ln_terms, used, times, _ = draw(series, time_series, reach[rows], _PILOT_TERMS)
            best = np.arange(len(used)), ln_terms.argmax(axis=1)
            factor, delay, clock = (each[used[best]] for each in sample.rows[:3])
            arrivals = (times[best] - clock)[:, None] + delay
            time_series = as_seen(series.coefficients, series.gram, orders, factor, arrivals)
        ln_terms, *drawn = draw(series, time_series, reach[rows], counts.terms)
        ln_terms[series.failed] = -np.inf
        yield rows, ln_terms, *drawn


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
    ln_weight, value = ln_bare, np.zeros((size, draws))
    time_prior = likelihood.problem.priors[likelihood.extrinsic.time_key]
    if not (time_prior.is_fixed or type(time_prior) is Uniform):
        ln_bare += ln_prob(time_prior, time) + np.log(np.ptp(likelihood.extrinsic.time_range))
    deviation = likelihood.intrinsic.deviation
    if deviation:
        effective, scale = columns[deviation.name], deviation.scale(distance)
        value = effective[:, None] / scale
        ln_bare -= ln_prob(deviation.prior, effective)[:, None] + np.log(scale)
    if likelihood.templates.late_constraints:
        repeated = {key: np.repeat(column, draws) for key, column in columns.items()}
        flat = sample.points[row.ravel()], time.ravel(), distance.ravel(), value.ravel()
        whole = assemble(likelihood, repeated, *flat)
        allowed = likelihood.problem.constraints.allow(whole, likelihood.templates.late_constraints)
        ln_bare[~allowed.reshape(-1, draws)] = -np.inf
    if deviation:
        ln_weight = ln_bare + ln_prob(deviation.true_prior, value)
    concentration = np.einsum("ik,ik->i", shares, shares)
    picked = sample.points[row], time, distance, value
    return ExtrinsicDraws(*picked, ln_bare, ln_weight, ln_likelihood, concentration), shares, used
