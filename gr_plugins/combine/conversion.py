"""Samples of another parameter, turned into samples of x = λg⁻².

Each sample has x = c × g(value), where c depends on its masses and distance. The prior that this
implies for x differs from sample to sample, and is divided out as a weight.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..priors import PLANCK_TIMES_C, ln_prob, support
from ..sources.parameters import DISTANCES, MASSES, to_source_arguments
from ..tables import numbers
from ..theories import Binary
from ..theories.cosmology import dispersion_distance
from ..theories.dispersion import equivalent_dchi_2
from .names import find
from .samples import FEWEST, Samples

SIGNS = {"positive": 1, "negative": -1}
_PEV = 1e-12 / PLANCK_TIMES_C  # an energy in peV, as an inverse wavelength in 1/m


def _physical(columns: Mapping[str, Any], *, masses: bool) -> dict[str, Array]:
    names = (*DISTANCES[:1], *(MASSES if masses else ()))
    present = {name: numbers(columns[c]) for name in names if (c := find(name, columns))}
    if column := find("logdistance", columns):  # LALInference's ln(D_L / Mpc)
        present.setdefault("luminosity_distance", np.exp(numbers(columns[column])))
    if any(not name.endswith(("_source", "ratio", "distance")) for name in present):
        present = {name: value for name, value in present.items() if not name.endswith("_source")}
    if "luminosity_distance" not in present:
        raise InputError("converting to lambda_g needs a luminosity_distance column. Add it.")
    present = to_source_arguments(present)
    if masses and not {"mass_1", "mass_2"} <= present.keys():
        raise InputError("converting to lambda_g needs two mass columns. Add mass_1 and mass_2.")
    return present


def _per_dchi_2(columns: Mapping[str, Any], sign: int | None) -> Array:
    return 1 / equivalent_dchi_2(Binary.from_parameters(_physical(columns, masses=True)), 1.0)


def _per_effective(columns: Mapping[str, Any], sign: int | None) -> Array:
    """bilby_tgr and LAL put D_L in the place of D/(1+z), and call the wavelength effective."""
    if (alpha := find("alpha", columns)) and np.any(numbers(columns[alpha]) != 0):
        raise InputError(
            "this run's alpha is not 0, so it is not a massive graviton. Leave it out."
        )
    if sign is None:
        raise InputError(
            "these are samples of a dispersion run, and codes differ in their sign. Say which "
            "sign of A delays low frequencies in the code that made them, with --graviton-sign."
        )
    physical = _physical(columns, masses=False)
    z = physical["redshift"]
    run_sign = numbers(columns[name]) if (name := find("sign_a", columns)) else 1
    return sign * run_sign * physical["luminosity_distance"] * (1 + z) / dispersion_distance(z)


@dataclass(frozen=True)
class Source:
    """A parameter that can be converted: g, |g′|, and c from the table and the stated sign."""

    name: str
    g: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    factor: Callable[[Mapping[str, Any], int | None], Any] = lambda columns, sign: 1.0


def _power(name: str, unit: float, power: int, *factor: Any) -> Source:
    def g(value: Array) -> Array:
        return np.sign(value) * unit * np.abs(value) ** float(power)

    return Source(name, g, lambda v: abs(power) * unit * np.abs(v) ** (power - 1.0), *factor)


def _log10(name: str, *factor: Any) -> Source:
    return Source(name, lambda v: 100.0**-v, lambda v: np.log(100) * 100.0**-v, *factor)


SOURCES = (
    _log10("log10_lambda_g"),
    _power("graviton_mass", PLANCK_TIMES_C**-2, 2),
    _power("mass_graviton_eff", _PEV**2, 2, _per_effective),
    _log10("log10_lambda_eff", _per_effective),
    _power("A_eff", _PEV**2, 1, _per_effective),
    _power("lambda_eff", 1, -2, _per_effective),
    _power("dchi_2", 1, 1, _per_dchi_2),
)


def to_graviton(
    source: Source,
    columns: Mapping[str, Any],
    values: Array,
    weights: Array,
    prior: Any,
    sign: int | None,
) -> Samples:
    factor = source.factor(columns, sign) * np.ones(len(values))
    coefficient = factor * source.g(values)
    if not np.isfinite(coefficient).all():
        raise InputError("a mass or distance is missing or not positive. Remove those rows.")
    explored = _explored(source, factor, values, weights, prior)
    weights = weights * np.abs(factor) * source.slope(values) * np.exp(-ln_prob(prior, values))
    small, large = np.quantile(np.abs(coefficient), [0.1, 0.99])
    one_sign = explored[0] >= 0 or explored[1] <= 0 or small < large / 1000
    if one_sign and np.sum(coefficient > 0) < FEWEST:
        raise InputError(
            "this run sampled only the sign of the deviation that a graviton does not have. "
            "Give the run with the other sign."
        )
    exposure: Callable[[Array], Array] = np.positive
    if small < large / 1000:
        # Spread over decades, the samples stay evenly weighted against a prior flat in ln x.
        ours = coefficient > 0
        nearest = np.quantile(np.abs(factor), 0.99) * np.abs(source.g(values[ours])).min()
        explored, exposure = (max(explored[0], nearest), explored[1]), _ln
        weights = weights / np.abs(coefficient)
    inside = (coefficient >= explored[0]) & (coefficient <= explored[1])
    return Samples.of(coefficient[inside], weights[inside], exposure, explored)


def _ln(coefficient: Array) -> Array:
    return np.log(np.maximum(coefficient, 1e-300))


def _explored(
    source: Source, factor: Array, values: Array, weights: Array, prior: Any
) -> tuple[float, float]:
    """Where the prior's edge cut the posterior, only what nearly all samples could reach counts."""
    quantile = prior.cdf(values)
    cut = [weights[np.abs(quantile - end) < 0.02 * np.ptp(quantile)].sum() > 1e-3 for end in (0, 1)]
    with np.errstate(divide="ignore", invalid="ignore"):
        reach = np.nan_to_num(np.outer(factor, source.g(np.array(support(prior)))), nan=np.inf)
    order = np.argsort(reach, axis=1)
    low, high = np.sort(reach, axis=1).T
    cut_low, cut_high = (bool(side.any()) for side in np.array(cut)[order].T)
    if np.ptp(np.sign(factor)):  # the sign was sampled too, so each side has both edges
        low, high, cut_low, cut_high = low[factor < 0], high[factor > 0], *[any(cut)] * 2
    return (
        float(np.quantile(low, 0.99 if cut_low else 0, method="nearest")),
        float(np.quantile(high, 0.01 if cut_high else 1, method="nearest")),
    )
