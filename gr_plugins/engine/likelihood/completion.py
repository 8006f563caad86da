"""From templates and their draws to whole samples of the posterior."""

from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd

from ...arrays import Array, Columns
from ...priors import ln_prob
from ...sources.parameters import as_posterior, free_keys, with_derived
from ..coordinates.extrinsic import PSI_PERIOD
from .marginal_likelihood import MarginalLikelihood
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
    phase: Array
    psi_offset: Array
    """bilby's ψ less that of the angles."""
    deviation: Array
    overlap: Array
    """⟨d|h⟩ before its real part is taken, in each detector."""
    norm: Array
    """⟨h|h⟩ in each detector."""
    ln_correction: Array
    """The exact ln L less the fast one, where the weights include it."""
    ln_bare_weight: Array
    ln_weight: Array
    ln_likelihood: Array
    concentration: Array
    """The sum of the squared shares of the terms: 1 if one term gave the whole likelihood."""

    @classmethod
    def join(cls, parts: list[ExtrinsicDraws]) -> ExtrinsicDraws:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def reweighted(self, ln_factors: Array) -> ExtrinsicDraws:
        bare, whole = self.ln_bare_weight + ln_factors, self.ln_weight + ln_factors
        return replace(self, ln_bare_weight=bare, ln_weight=whole)


def inner_products(
    likelihood: MarginalLikelihood, series: Series, columns: Columns, distance: Array
) -> tuple[Array, Array]:
    """⟨d|h⟩ and ⟨h|h⟩ by source and detector. The sources take the series' templates in turn."""
    extrinsic, size = likelihood.extrinsic, len(distance)
    response = extrinsic.response(columns, size)
    count, detectors, parts, _ = series.gram.shape
    factor = response.factor / distance[:, None]
    factor = np.tile(factor, parts * detectors // factor.shape[1])
    factor = np.conj(
        factor * response.turn[:, None] ** likelihood.templates.orders.repeat(detectors)
    )
    arrival = (columns[extrinsic.time_key] - extrinsic.epoch)[:, None] + response.delay
    values = factor * series.at(np.tile(arrival, parts))
    factor = factor.reshape(-1, count, parts, detectors).transpose(1, 3, 0, 2)
    norm = np.sum(factor @ series.gram * factor.conj(), axis=3).real.clip(0)
    return values.reshape(size, parts, -1).sum(axis=1), norm.transpose(2, 0, 1).reshape(size, -1)


def _within(likelihood: MarginalLikelihood, key: str, angle: Array) -> Array:
    """Wrapped into a prior that spans whole periods."""
    prior = likelihood.problem.priors[key]
    return (angle - prior.minimum) % prior.width + prior.minimum


def assemble(
    likelihood: MarginalLikelihood, templates: Columns, draws: ExtrinsicDraws, at: tuple[Array, ...]
) -> Columns:
    """The draws at these indices, with their templates' parameters, under the user's names."""
    extrinsic, intrinsic = likelihood.extrinsic, likelihood.intrinsic
    columns = templates | extrinsic.parameters(draws.angles[at])
    columns[extrinsic.time_key] = draws.time[at]
    if intrinsic.integrates_distance:
        columns["luminosity_distance"] = draws.distance[at]
    if extrinsic.integrates_phase:
        columns["phase"] = draws.phase[at]
    if extrinsic.turns_psi:
        columns["psi"] = _within(likelihood, "psi", columns["psi"] + draws.psi_offset[at])
    for index, each in enumerate(intrinsic.deviations):
        columns[each.parameter.name] = draws.deviation[at][:, index]
    return columns


def complete(
    likelihood: MarginalLikelihood,
    templates: Columns,
    draws: ExtrinsicDraws,
    at: tuple[Array, ...],
    rng: np.random.Generator,
) -> Columns:
    """Those draws as whole samples, with their fixed values, SNRs and ln likelihood ratio."""
    extrinsic, priors, size = likelihood.extrinsic, likelihood.problem.priors, len(at[0])
    columns = {key: np.full(size, value) for key, value in likelihood.intrinsic.fixed.items()}
    columns |= assemble(likelihood, templates, draws, at)
    if extrinsic.psi_copies > 1:  # a quarter turn of both ψ and φ changes no lone harmonic
        turn = (
            PSI_PERIOD * rng.integers(extrinsic.psi_copies, size=size) * (1 + extrinsic.draws_sign)
        )
        columns["psi"] = _within(likelihood, "psi", columns["psi"] + turn)
        columns["phase"] = columns["phase"] + turn * (not extrinsic.draws_sign)
    if extrinsic.integrates_phase:
        prior, period = priors["phase"], extrinsic.phase_period
        periods = rng.integers(round(prior.width / period), size=size)
        phase = (columns["phase"] - prior.minimum) % period + period * periods + prior.minimum
        columns["phase"] = np.minimum(phase, prior.maximum)

    overlap, norm = draws.overlap[at], draws.norm[at]
    columns["log_likelihood"] = np.sum(overlap.real - norm / 2, axis=1) + draws.ln_correction[at]
    for index, ifo in enumerate(likelihood.problem.network):
        optimal = np.sqrt(norm[:, index])
        columns[f"{ifo.name}_optimal_snr"] = optimal
        columns[f"{ifo.name}_matched_filter_snr"] = overlap[:, index].conj() / (optimal + 1e-30)
    response = extrinsic.response(columns, size)
    geocent_time = columns[extrinsic.time_key] - response.clock_delay
    return {"ra": response.ra, "dec": response.dec, "geocent_time": geocent_time} | columns


def as_table(likelihood: MarginalLikelihood, completed: Columns) -> pd.DataFrame:
    """Completed points as bilby's table, with the derived columns."""
    keys = free_keys(likelihood.problem.priors)
    ln_prior = sum(ln_prob(likelihood.problem.priors[key], completed[key]) for key in keys)
    columns = with_derived(completed, likelihood.problem.model.theory) | {"log_prior": ln_prior}
    for deviation in (each for each in likelihood.intrinsic.deviations if each.coupled):
        del columns[deviation.name]
    return as_posterior(columns)
