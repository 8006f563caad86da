"""Each template's likelihood, integrated over sky position, orientation, time and distance."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from bilby.core.prior import Uniform

from ..arrays import Array, Columns
from ..priors import ln_prob
from . import coherent_sum
from .coherent_sum import Effort
from .completion import assemble
from .integrand import Integrand
from .orbital_phase import as_seen
from .proposal import Proposal
from .series import Series

_PILOT_TERMS = 48


@dataclass(frozen=True)
class Picks:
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
    def join(cls, parts: list[Picks]) -> Picks:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))


@dataclass(frozen=True)
class AnglePool:
    points: Array
    rows: coherent_sum.Pool


def draw_pool(
    integrand: Integrand, proposal: Proposal, size: int, rng: np.random.Generator
) -> AnglePool:
    points, ln_weight = proposal.draw(integrand.extrinsic, size, rng)
    response = integrand.extrinsic.response(integrand.extrinsic.parameters(points), len(points))
    guide = response.delay[:, integrand.guide]
    delay = response.delay - guide[:, None]
    carrier = np.tile(np.exp(2j * np.pi * integrand.filter.carrier * delay), len(integrand.orders))
    rows = coherent_sum.Pool(
        np.ascontiguousarray(response.factor.conj() * carrier),
        np.ascontiguousarray(delay / integrand.filter.step),
        -guide / integrand.filter.step,
        ln_weight + np.log(len(points) / size),
        integrand.distances.rescale(rng.random(len(points))),
    )
    return AnglePool(points, rows)


def _distance_ranges(integrand: Integrand, columns: Columns, size: int) -> Array:
    """By template. A prior on a deviation that grows with distance narrows the distance's own."""
    space, grid = integrand.intrinsic, np.exp(integrand.distances.edges[::16])
    if not space.integrates_distance:
        return np.full((2, size), space.distance(columns), float).T.copy()
    if space.deviation and space.deviation.coupled:
        return space.deviation.allowed_distances(columns[space.deviation.name], grid)
    return np.tile(grid[[0, -1]], (size, 1))


def terms(
    integrand: Integrand,
    columns: Columns,
    size: int,
    pool: AnglePool,
    effort: Effort,
    rng: np.random.Generator,
) -> Iterator[tuple[Any, ...]]:
    """By batch of templates: the ln terms, and their pool rows, times and distances."""
    start, step, carrier = integrand.filter.start, integrand.filter.step, integrand.filter.carrier
    extrinsic = integrand.extrinsic
    first, last = (np.subtract(extrinsic.time_range, extrinsic.epoch) - start) / step
    window = coherent_sum.Window(
        *(first, last, integrand.guide if (last - first) * step > 2e-3 else -1),
        *(2 * np.pi * carrier * start, 2 * np.pi * carrier * step),
        extrinsic.integrates_phase,
    )
    reach = _distance_ranges(integrand, columns, size)
    orders, distances = integrand.orders, integrand.distances
    cell = max(np.ptp(distances.edges) / len(distances.masses), 1e-300)
    prior = coherent_sum.DistancePrior(distances.edges[0], cell, distances.masses / cell)

    def draw(series: Series, guides: tuple[Array, Array], reach: Array, count: int) -> Any:
        return coherent_sum.terms(
            *(series.coefficients, series.gram, *guides, orders, reach),
            *(rng.integers(len(pool.points), size=len(reach)), effort.candidates),
            *(pool.rows, window, prior),
            rng.random((len(reach), count, 4 if np.ptp(orders) else 3)),
        )

    for rows, series in integrand.series(columns, size):
        guides = series.coefficients, series.sigma_squared
        if integrand.oriented:
            # A template's first component can peak well away from the signal that a detector sees.
            ln_terms, used, times, _ = draw(series, guides, reach[rows], _PILOT_TERMS)
            best = np.arange(len(used)), ln_terms.argmax(axis=1)
            factor, delay, clock = (each[used[best]] for each in pool.rows[:3])
            arrivals = (times[best] - clock)[:, None] + delay
            guides = as_seen(series.coefficients, series.gram, orders, factor, arrivals)
        ln_terms, *drawn = draw(series, guides, reach[rows], effort.terms)
        ln_terms[series.failed] = -np.inf
        yield rows, ln_terms, *drawn


def marginalise(
    integrand: Integrand,
    columns: Columns,
    size: int,
    pool: AnglePool,
    effort: Effort,
    rng: np.random.Generator,
) -> tuple[Picks, Array, Array]:
    """The templates' picks, and each term's share and row of the pool."""
    picks = effort.picks
    ln_likelihood, shares = np.empty(size), np.empty((size, effort.terms), np.float32)
    used, row = np.empty((size, effort.terms), int), np.empty((size, picks), int)
    time, distance = np.empty((2, size, picks))
    for rows, ln_terms, *drawn in terms(integrand, columns, size, pool, effort, rng):
        ln_likelihood[rows], shares[rows], chosen = coherent_sum.summarise(
            ln_terms, rng.random(len(ln_terms)), picks
        )
        used[rows] = drawn[0]
        row[rows], time[rows], distance[rows] = (np.take_along_axis(a, chosen, 1) for a in drawn)
    time = integrand.extrinsic.epoch + (integrand.filter.start + time * integrand.filter.step)
    time = np.clip(time, *integrand.extrinsic.time_range)

    ln_bare = np.repeat(ln_likelihood[:, None] - np.log(picks), picks, axis=1)
    ln_weight, value = ln_bare, np.zeros((size, picks))
    time_prior = integrand.priors[integrand.extrinsic.time_key]
    if not (time_prior.is_fixed or type(time_prior) is Uniform):
        ln_bare += ln_prob(time_prior, time) + np.log(np.ptp(integrand.extrinsic.time_range))
    deviation = integrand.intrinsic.deviation
    if deviation:
        effective, scale = columns[deviation.name], deviation.scale(distance)
        value = effective[:, None] / scale
        ln_bare -= ln_prob(deviation.prior, effective)[:, None] + np.log(scale)
    if integrand.late_constraints:
        repeated = {key: np.repeat(column, picks) for key, column in columns.items()}
        flat = pool.points[row.ravel()], time.ravel(), distance.ravel(), value.ravel()
        whole = assemble(integrand, repeated, *flat)
        allowed = integrand.constraints.allow(whole, integrand.late_constraints)
        ln_bare[~allowed.reshape(-1, picks)] = -np.inf
    if deviation:
        ln_weight = ln_bare + ln_prob(deviation.true_prior, value)
    concentration = np.einsum("ik,ik->i", shares, shares)
    picked = pool.points[row], time, distance, value
    return Picks(*picked, ln_bare, ln_weight, ln_likelihood, concentration), shares, used
