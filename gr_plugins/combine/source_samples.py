"""Samples of sources and found injections, each with the density that it was drawn from.

Densities are in the source-frame primary mass, the mass ratio, the redshift and the aligned spins.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from bilby.core.prior import Prior

from ..arrays import Array
from ..errors import InputError, blaming
from ..priors import ln_prob
from ..tables import numbers
from ..theories import Parameter, cosmology
from .event import Event, table_of
from .names import find
from .readers import Table
from .stored_priors import stored_prior

SOURCE = ("mass_1_source", "mass_ratio", "redshift")
SPINS = ("chi_1", "chi_2")
COLUMNS = (*SOURCE, *SPINS, "spin_1z", "spin_2z", "prior")


@dataclass(frozen=True)
class Injections:
    """Those that were found."""

    sources: dict[str, Array]
    ln_prior: Array
    total: float
    deviation: Array | None
    """From GR's value. With none, detection is taken to ignore it."""


def _column(table: Table, name: str) -> Array:
    spellings = name, *([f"spin_{name[-1]}z"] if name in SPINS else [])
    if not (column := next(filter(None, (find(n, table.columns) for n in spellings)), None)):
        raise InputError(f"a fit with injections needs a column {name}. Add it.")
    values = numbers(table.columns[column])
    if not np.isfinite(values).all() or (
        name not in SPINS and name in COLUMNS and values.min() <= 0
    ):
        raise InputError(f"{name} is empty, infinite or not positive in some rows. Remove them.")
    return values


def source_columns(table: Table, *, spins: bool) -> dict[str, Array]:
    sources = {name: _column(table, name) for name in (*SOURCE, *SPINS * spins)}
    if any(np.abs(sources[name]).max() > 1 for name in ("mass_ratio", *SPINS * spins)):
        raise InputError("a mass ratio or a spin is above 1 in size. Check those columns.")
    return sources


def read_injections(given: Any, parameter: Parameter) -> Injections:
    """From a file or a table with the sources' columns, `prior` and `total_generated`."""
    table = table_of(Event(given))
    with blaming(given if isinstance(given, str | Path) else "the injections"):
        spins = any(find(name, table.columns) for name in (*SPINS, "spin_1z", "spin_2z"))
        sources, ln_prior = source_columns(table, spins=spins), np.log(_column(table, "prior"))
        total = _column(table, "total_generated")
        if np.ptp(total) or total[0] < len(ln_prior):
            raise InputError(
                "total_generated must be the number of all injections, found or missed, in every "
                "row. Mend it."
            )
        x = _column(table, parameter.name) if find(parameter.name, table.columns) else None
    deviation = x - parameter.origin if x is not None and np.ptp(x) else None
    return Injections(sources, ln_prior, float(total[0]), deviation)


def ln_volume_rate(redshift: Array) -> Array:
    """ln of dVc/dz / (1 + z), up to a constant."""
    cubes = [cosmology.comoving_distance(redshift * step) ** 3 for step in (0.999, 1.001)]
    return np.log((cubes[1] - cubes[0]) / redshift / (1 + redshift))


def _described(entry: Any) -> tuple[str, Mapping[str, Any]]:
    """The class and arguments of a prior, as an object or in bilby's JSON form."""
    if isinstance(entry, Prior):
        return type(entry).__name__, entry.get_instantiation_dict()
    return (entry["__name__"], entry["kwargs"]) if isinstance(entry, dict) else ("", {})


def _unknown(name: str) -> InputError:
    return InputError(
        f"the sampling prior of {name} is not recorded in a form that can be divided out. Give "
        "the samples with a column prior, their density in mass_1_source, mass_ratio, redshift "
        "and any spins."
    )


def _ln_recorded(priors: Mapping[str, Any], name: str, values: Array) -> Array:
    kind, arguments = _described(priors.get(name))
    if kind == "UniformInComponentsChirpMass":
        return np.log(values)
    if kind == "UniformInComponentsMassRatio" and not arguments.get("equal_mass"):
        return 0.4 * np.log1p(values) - 1.2 * np.log(values)
    if (prior := stored_prior(priors.get(name))) is None or prior.is_fixed:
        raise _unknown(name)
    return ln_prob(prior, values)


def _ln_spin_prior(priors: Mapping[str, Any], name: str, values: Array) -> Array:
    kind, arguments = _described(priors.get(name))
    if kind == "AlignedSpin":
        size, cosine = (_described(arguments.get(key)) for key in ("a_prior", "z_prior"))
        isotropic = cosine[0] == "Uniform" and (cosine[1]["minimum"], cosine[1]["maximum"]) == (
            -1,
            1,
        )
    elif kind:
        return _ln_recorded(priors, name, values)
    else:
        size = _described(priors.get(f"a_{name[-1]}"))
        isotropic = _described(priors.get(f"tilt_{name[-1]}"))[0] == "Sine"
    if not (isotropic and size[0] == "Uniform" and size[1]["minimum"] == 0):
        raise _unknown(name)
    return np.log(-np.log(np.clip(np.abs(values) / size[1]["maximum"], 1e-12, 1 - 1e-6)))


def ln_source_prior(table: Table, sources: Mapping[str, Array]) -> Array:
    """Up to a constant, from a column `prior`, or else from the priors that the run recorded."""
    if find("prior", table.columns):
        return np.log(_column(table, "prior"))
    priors, (mass, q, z) = table.priors, (sources[name] for name in SOURCE)
    mass = mass * (1 + z)
    if stored_prior(priors.get("mass_1")) and stored_prior(priors.get("mass_2")):
        terms = {"mass_1": mass, "mass_2": q * mass}
        total = np.log(mass * (1 + z))
    else:
        terms = {"chirp_mass": mass * q**0.6 / (1 + q) ** 0.2, "mass_ratio": q}
        total = np.log(terms["chirp_mass"] / mass * (1 + z))
    kind = _described(priors.get("luminosity_distance"))[0]
    if kind in ("UniformSourceFrame", "UniformComovingVolume"):
        total += ln_volume_rate(z) + np.log1p(z) * (kind == "UniformComovingVolume")
    else:
        near, far = (cosmology.luminosity_distance(z * step) for step in (0.999, 1.001))
        terms["luminosity_distance"] = cosmology.luminosity_distance(z)
        total += np.log((far - near) / z)
    for name, values in terms.items():
        total += _ln_recorded(priors, name, values)
    return total + sum(_ln_spin_prior(priors, n, sources[n]) for n in SPINS if n in sources)
