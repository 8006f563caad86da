"""One event as the user gives it, and as the methods need it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from bilby.core.prior import Prior

from ..arrays import Array
from ..errors import InputError, suggestion
from ..priors import as_prior, describe, ln_prob, support
from ..results.deviation import Estimate
from ..results.marginal_prior import MarginalPrior
from ..results.stored import KEY
from ..tables import numbers
from ..theories import Parameter
from ..weights import normalised
from .chains import refuse_raw_chain
from .conversion import SOURCES, Source, to_graviton
from .curve import Curve, fit_curve
from .names import find
from .readers import Keys, Table, bilby_table, read_samples
from .samples import Samples, coefficient_range
from .stored_priors import stored_prior

_FULL_BAND = ("binary_black_hole_2pn.dchi_2", ".dchi_2_full_band")


@dataclass(frozen=True)
class Event:
    """One event, where a bare file name or array does not say enough.

    `data` is a file, an array, a DataFrame, a mapping of columns or a bilby result. It may also
    be a function that gives ln L for an array of values, and `sampling_prior` is then its range.
    """

    data: Any
    sampling_prior: Any = None
    weights: Any = None
    name: str | None = None
    table: str | None = None

    @classmethod
    def gaussian(cls, mean: float, sigma: float, name: str | None = None) -> Event:
        """An exactly Gaussian likelihood, known everywhere."""
        if not (np.isfinite(mean) and 0 < sigma < np.inf):
            raise InputError("a Gaussian likelihood needs a finite mean and a positive sigma.")
        nodes = mean + sigma * np.linspace(-8, 8, 33)
        return cls(Formula(lambda x: -(((x - mean) / sigma) ** 2) / 2, nodes), name=name)


@dataclass(frozen=True)
class Formula:
    """A likelihood of the coefficient that needs no estimating. It stands in for a Curve."""

    ln_likelihood: Callable[[Array], Array]
    nodes: Array
    cut_off: tuple[bool, bool] = (False, False)
    samples: None = None
    sharp: tuple[()] = ()
    misfit: bool = False
    anchored: bool = False

    def status(self, x: Array) -> Array:
        return np.zeros(len(x), np.int8)


@dataclass(frozen=True)
class Measurement:
    name: str
    curve: Curve | Formula
    prior: Prior | None
    """The sampling prior, if it was on the parameter that is being combined."""
    ln_null: Estimate | None = None
    """ln L(GR) from stored evidences, in the curve's units."""
    other_deviations: tuple[str, ...] = ()
    """Those that keep the run away from GR, even where this one vanishes."""
    converted_from: str | None = None
    full_band: bool = False
    marginal_prior: MarginalPrior | None = None
    """From our own results. It says where the theory is valid."""
    verdict: Mapping[str, Any] | None = None
    """The run's own, if it stored one."""


def table_of(event: Event, only: Keys = None) -> Table:
    data = event.data
    if isinstance(data, str | Path):
        return read_samples(data, event.table, only)
    if hasattr(data, "results"):  # an Analysis
        *_, data = data.results.values()
    if hasattr(data, "meta_data"):
        record = (data.meta_data or {}).get(KEY)
        return bilby_table(data.posterior, data.priors, vars(data), record)
    if isinstance(data, pd.DataFrame | Mapping):
        return Table(data)
    if callable(data) or isinstance(data, Formula):
        return Table({})
    array = np.asarray(data)
    if array.dtype.names:
        return Table({name: array[name] for name in array.dtype.names})
    return Table({"column 1": array})


def locate(name: str, table: Table) -> tuple[str, Source | None] | None:
    """The column that gives this parameter, and how to convert it if it is another one."""
    columns = [str(column) for column in table.columns]
    sources: list[Source | None] = [None, *(SOURCES if name == "lambda_g" else ())]
    found = [(c, s) for s in sources if (c := find(s.name if s else name, columns))]
    # A file's derived columns have no prior. The sampled one is the one to use.
    sampled = [pair for pair in found if find(pair[0], table.priors)]
    values = [c for c in columns if not (find("weights", [c]) or find("ln_weights", [c]))]
    unnamed = [(c, None) for c in values if len(values) == 1 and c.startswith("column ")]
    return next(iter(sampled + found + unnamed), None)


def recorded_prior(name: str, table: Table) -> Prior | None:
    place = locate(name, table)
    entry = table.priors.get(find(place[0], table.priors) or "") if place else None
    return stored_prior(entry)


def sample_weights(event: Event, table: Table, size: int) -> Array:
    if event.weights is not None:
        weights = numbers(event.weights)
    elif column := find("weights", table.columns):
        weights = numbers(table.columns[column])
    elif column := find("ln_weights", table.columns):
        weights = normalised(numbers(table.columns[column]))
    else:
        weights = np.ones(size)
    if len(weights) != size or not (np.all(weights >= 0) and 0 < weights.sum() < np.inf):
        raise InputError("the weights must be one a sample, finite, and not negative. Mend them.")
    return weights / weights.sum()


def checked_values(column: str, table: Table, prior: Any) -> Array:
    values = numbers(table.columns[column])
    if not np.isfinite(values).all():
        row = np.argmin(np.isfinite(values)) + 1
        raise InputError(f"{column} is empty, NaN or infinite in row {row}. Remove such rows.")
    if prior is None:
        raise InputError(
            f"no sampling prior for {column} is recorded. Give the prior that the samples were "
            'drawn under, as in --sampling-prior "Uniform(minimum=-1, maximum=1)".'
        )
    if prior.is_fixed:
        raise InputError(f"{column} was fixed, not sampled. Leave this file out.")
    low, high = support(prior)
    rounded = np.clip(values, low, high)  # a text file may round a sample over the edge
    outside = (np.abs(rounded - values) > 1e-5 * np.abs(values)) | np.isinf(ln_prob(prior, rounded))
    if outside.any():
        raise InputError(
            f"{outside.sum()} samples of {column}, such as {values[outside][0]:.4g}, lie outside "
            f"the sampling prior {describe(prior)}. Check the prior and the units."
        )
    return rounded


def measure(
    event: Event,
    table: Table,
    parameter: Parameter,
    sign: int | None,
    rng: np.random.Generator,
    ln_null: Estimate | None,
    other_deviations: tuple[str, ...],
) -> Measurement:
    name, prior = str(event.name), as_prior(event.sampling_prior)
    if isinstance(event.data, Formula):
        return Measurement(name, event.data, prior)
    if callable(event.data):
        return Measurement(name, _formula(event.data, parameter, prior), prior)
    place = locate(parameter.name, table)
    if place is None:
        advice = suggestion(parameter.name, map(str, table.columns))
        raise InputError(f"there is no column {parameter.name}. {advice}")
    column, source = place
    values = checked_values(column, table, prior)
    weights = sample_weights(event, table, len(values))
    if not table.ours:
        refuse_raw_chain(table.columns, values, weights)
    stored = table.ours.deviations.get(column) if table.ours and event.weights is None else None
    if source:
        samples = to_graviton(source, table.columns, values, weights, prior, sign)
    elif stored and describe(prior) == stored.own_prior:
        weights = normalised(stored.ln_weights + stored.ln_own_prior)
        rows = np.broadcast_to(weights.sum(axis=1, keepdims=True), weights.shape).ravel()
        values = np.clip(stored.values, *stored.explored).ravel()
        clusters = rows if weights.shape[1] > 1 else None
        samples = Samples.from_posterior(
            parameter, prior, values, weights.ravel(), cluster_weights=clusters
        )
        if stored.marginal_prior and stored.marginal_prior.is_constrained:
            samples = samples.without_constraint(parameter, stored.marginal_prior)
    else:
        samples = Samples.from_posterior(parameter, prior, values, weights)
    at_zero = None if other_deviations else ln_null
    curve = fit_curve(samples, rng, gr_at_infinity=parameter.exponent < 0, ln_null=at_zero)
    measurement = Measurement(name, curve, None if source else prior, ln_null, other_deviations)
    if source:
        full_band = bool(table.ours and table.ours.record["model"].endswith(_FULL_BAND))
        measurement = replace(measurement, converted_from=source.name, full_band=full_band)
    elif table.ours and (own := table.ours.deviations.get(column)):
        measurement = replace(measurement, marginal_prior=own.marginal_prior)
    return measurement


def _formula(function: Callable[[Array], Array], parameter: Parameter, prior: Any) -> Formula:
    if prior is None:
        raise InputError("a likelihood function needs a sampling_prior, for its range. Give one.")

    def ln_likelihood(coefficient: Array) -> Array:
        return function(
            parameter.value(np.maximum(coefficient, 0) if parameter.exponent < 0 else coefficient)
        )

    low, high = coefficient_range(parameter, prior)
    x = np.sort(parameter.coefficient(prior.rescale(np.linspace(1e-9, 1 - 1e-9, 4001))))
    ln_l = ln_likelihood(x)
    inside = np.flatnonzero(ln_l > ln_l.max() - 30)
    nodes = x[np.linspace(max(inside[0] - 1, 0), min(inside[-1] + 1, 4000), 33).astype(int)]
    cut_off = ln_l[[0, -1]] > ln_l.max() - 4
    return Formula(ln_likelihood, np.clip(nodes, low, high), (cut_off[0], cut_off[1]))
