"""From templates and their draws to whole samples of the posterior."""

import numpy as np
import pandas as pd

from ...arrays import Array, Columns
from ...priors import ln_prob
from ...sources.parameters import as_posterior, free_keys, with_derived
from ..coordinates.extrinsic import PSI_PERIOD
from .marginal_likelihood import MarginalLikelihood
from .orbital_phase import posterior_phases


def assemble(
    likelihood: MarginalLikelihood,
    templates: Columns,
    angles: Array,
    time: Array,
    distance: Array,
    deviation: Array,
) -> Columns:
    """Templates' parameters and one pick each, under the names of the user's priors."""
    columns = (
        templates | likelihood.extrinsic.parameters(angles) | {likelihood.extrinsic.time_key: time}
    )
    if likelihood.intrinsic.integrates_distance:
        columns["luminosity_distance"] = distance
    for index, each in enumerate(likelihood.intrinsic.deviations):
        columns[each.parameter.name] = deviation[:, index]
    return columns


def complete(likelihood: MarginalLikelihood, columns: Columns, rng: np.random.Generator) -> Columns:
    """Adds to assembled points their fixed values, phase, SNRs and ln likelihood ratio."""
    size = len(columns[likelihood.extrinsic.time_key])
    if (copies := likelihood.extrinsic.psi_copies) > 1:
        psi = columns["psi"] + PSI_PERIOD * rng.integers(copies, size=size)
        columns = columns | {"psi": np.minimum(psi, likelihood.problem.priors["psi"].maximum)}
    response = likelihood.extrinsic.response(columns, size)
    templates = {key: columns[key] for key in likelihood.templates.priors}
    distance = ({"luminosity_distance": likelihood.intrinsic.distance(templates)} | columns)[
        "luminosity_distance"
    ]
    factor = response.factor / np.reshape(distance, (-1, 1))
    arrival = (columns[likelihood.extrinsic.time_key] - likelihood.extrinsic.epoch)[
        :, None
    ] + response.delay
    detectors, parts = arrival.shape[1], len(likelihood.templates.orders)
    factor, values = np.ascontiguousarray(factor.conj()), np.empty(factor.shape, complex)
    gram = np.empty((size, detectors, parts, parts), complex)
    for rows, series in likelihood.series(templates, size):
        values[rows], gram[rows] = series.at(np.tile(arrival[rows], parts)), series.gram

    columns = {k: np.full(size, v) for k, v in likelihood.intrinsic.fixed.items()} | columns
    if likelihood.extrinsic.integrates_phase:
        columns["phase"] = _draw_phase(likelihood, factor, values, gram, rng)
        factor *= likelihood.extrinsic.phase_factor(-columns["phase"])
    overlap = (factor * values).reshape(size, parts, detectors).sum(axis=1)
    factor = factor.reshape(size, parts, detectors)
    norm = np.einsum("nad,ndab,nbd->nd", factor, gram, factor.conj()).real.clip(0)
    columns["log_likelihood"] = np.sum(overlap.real - norm / 2, axis=1)
    for index, ifo in enumerate(likelihood.problem.network):
        optimal = np.sqrt(norm[:, index])
        columns[f"{ifo.name}_optimal_snr"] = optimal
        columns[f"{ifo.name}_matched_filter_snr"] = overlap[:, index].conj() / (optimal + 1e-30)
    geocent_time = columns[likelihood.extrinsic.time_key] - response.clock_delay
    return {"ra": response.ra, "dec": response.dec, "geocent_time": geocent_time} | columns


def _draw_phase(
    likelihood: MarginalLikelihood,
    factor: Array,
    values: Array,
    gram: Array,
    rng: np.random.Generator,
) -> Array:
    prior, period = likelihood.problem.priors["phase"], likelihood.extrinsic.phase_period
    if np.ptp(likelihood.templates.orders):
        uniform = rng.random((len(factor), 2))
        phase = posterior_phases(factor, values, gram, likelihood.templates.orders, uniform)
    else:
        total = (factor * values).sum(axis=1)
        phase = rng.vonmises(np.angle(total), np.abs(total)) / 2
    periods = rng.integers(round(prior.width / period), size=len(factor))
    phase = (phase - prior.minimum) % period + period * periods + prior.minimum
    return np.minimum(phase, prior.maximum)


def as_table(likelihood: MarginalLikelihood, completed: Columns) -> pd.DataFrame:
    """Completed points as bilby's table, with the derived columns."""
    keys = free_keys(likelihood.problem.priors)
    ln_prior = sum(ln_prob(likelihood.problem.priors[key], completed[key]) for key in keys)
    columns = with_derived(completed, likelihood.problem.model.theory) | {"log_prior": ln_prior}
    for deviation in (each for each in likelihood.intrinsic.deviations if each.coupled):
        del columns[deviation.name]
    return as_posterior(columns)
