"""From templates and their picks to whole samples of the posterior."""

from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array, Columns
from ..priors import ln_prob
from ..sources.parameters import as_posterior, free_keys, with_derived
from .extrinsic import PSI_PERIOD
from .integrand import Integrand
from .orbital_phase import posterior_phases


def assemble(
    integrand: Integrand,
    templates: Columns,
    angles: Array,
    time: Array,
    distance: Array,
    deviation: Array,
) -> Columns:
    """Templates' parameters and one pick each, under the names of the user's priors."""
    columns = (
        templates | integrand.extrinsic.parameters(angles) | {integrand.extrinsic.time_key: time}
    )
    if integrand.intrinsic.integrates_distance:
        columns["luminosity_distance"] = distance
    if integrand.intrinsic.deviation:
        columns[integrand.intrinsic.deviation.parameter.name] = deviation
    return columns


def complete(integrand: Integrand, columns: Columns, rng: np.random.Generator) -> Columns:
    """Adds to assembled points their fixed values, phase, SNRs and ln likelihood ratio."""
    size = len(columns[integrand.extrinsic.time_key])
    if (copies := integrand.extrinsic.psi_copies) > 1:
        psi = columns["psi"] + PSI_PERIOD * rng.integers(copies, size=size)
        columns = columns | {"psi": np.minimum(psi, integrand.priors["psi"].maximum)}
    response = integrand.extrinsic.response(columns, size)
    templates = {key: columns[key] for key in integrand.sampled}
    distance: Any = columns.get("luminosity_distance", integrand.intrinsic.distance(templates))
    factor = response.factor / np.reshape(distance, (-1, 1))
    arrival = (columns[integrand.extrinsic.time_key] - integrand.extrinsic.epoch)[
        :, None
    ] + response.delay
    detectors, parts = arrival.shape[1], len(integrand.orders)
    factor, values = np.ascontiguousarray(factor.conj()), np.empty(factor.shape, complex)
    gram = np.empty((size, detectors, parts, parts), complex)
    for rows, series in integrand.series(templates, size):
        values[rows], gram[rows] = series.at(np.tile(arrival[rows], parts)), series.gram

    columns = {k: np.full(size, v) for k, v in integrand.intrinsic.fixed.items()} | columns
    if integrand.extrinsic.integrates_phase:
        columns["phase"] = _draw_phase(integrand, factor, values, gram, rng)
        factor *= integrand.extrinsic.phase_factor(-columns["phase"])
    overlap = (factor * values).reshape(size, parts, detectors).sum(axis=1)
    factor = factor.reshape(size, parts, detectors)
    norm = np.einsum("nad,ndab,nbd->nd", factor, gram, factor.conj()).real.clip(0)
    columns["log_likelihood"] = np.sum(overlap.real - norm / 2, axis=1)
    for index, ifo in enumerate(integrand.exact.interferometers):
        optimal = np.sqrt(norm[:, index])
        columns[f"{ifo.name}_optimal_snr"] = optimal
        columns[f"{ifo.name}_matched_filter_snr"] = overlap[:, index].conj() / (optimal + 1e-30)
    geocent_time = columns[integrand.extrinsic.time_key] - response.clock_delay
    return {"ra": response.ra, "dec": response.dec, "geocent_time": geocent_time} | columns


def _draw_phase(
    integrand: Integrand, factor: Array, values: Array, gram: Array, rng: np.random.Generator
) -> Array:
    prior, period = integrand.priors["phase"], integrand.extrinsic.phase_period
    if np.ptp(integrand.orders):
        uniform = rng.random((len(factor), 2))
        phase = posterior_phases(factor, values, gram, integrand.orders, uniform)
    else:
        total = (factor * values).sum(axis=1)
        phase = rng.vonmises(np.angle(total), np.abs(total)) / 2
    periods = rng.integers(round(prior.width / period), size=len(factor))
    phase = (phase - prior.minimum) % period + period * periods + prior.minimum
    return np.minimum(phase, prior.maximum)


def as_table(integrand: Integrand, completed: Columns) -> pd.DataFrame:
    """Completed points as bilby's table, with the derived columns."""
    keys = free_keys(integrand.priors)
    ln_prior = sum(ln_prob(integrand.priors[key], completed[key]) for key in keys)
    columns = with_derived(completed, integrand.model.theory) | {"log_prior": ln_prior}
    if integrand.intrinsic.deviation and integrand.intrinsic.deviation.coupled:
        del columns[integrand.intrinsic.deviation.name]
    return as_posterior(columns)
