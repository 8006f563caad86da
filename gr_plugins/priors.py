"""Priors on the graviton's Compton wavelength, and prior files.

In a prior file::

    lambda_g = gr_plugins.priors.InverseWavelength()
    lambda_g = gr_plugins.priors.UniformInGravitonMass(maximum_mass=1e-21)

Both are power laws, and are stored in results as bilby's own classes, so that the results open
where gr_plugins is not installed.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import bilby
import numpy as np
from bilby.core.prior import LogUniform, PowerLaw, Prior, SymmetricLogUniform

from .arrays import Array
from .errors import InputError, blaming
from .files import read_settings, shipped
from .prior_text import build_priors, without_comment

__all__ = [
    "PLANCK_TIMES_C",
    "InverseWavelength",
    "UniformInGravitonMass",
    "as_prior",
    "describe",
    "ln_prob",
    "parse_prior",
    "parse_priors",
    "portable",
    "prior_entries",
    "read_priors",
    "shipped_priors",
    "support",
]

PLANCK_TIMES_C = 1.2398419843320026e-6
"""h c in eV m: λg = h c / (m_g c²)."""

_LABEL = r"$\lambda_g$"


class _WithDefaults(Prior):
    @classmethod
    def from_repr(cls, string: str) -> Prior:
        # bilby's parser fails on empty brackets.
        return super().from_repr(string) if string.strip() else cls()


class InverseWavelength(_WithDefaults, LogUniform):
    """p(λg) ∝ 1/λg, by default over the range of Del Pozzo et al. (arXiv:1101.1391), in metres."""

    def __init__(
        self,
        minimum: float = 10**14.5,
        maximum: float = 10**20.5,
        name: str = "lambda_g",
        latex_label: str = _LABEL,
        unit: str = "m",
        boundary: str | None = None,
    ) -> None:
        super().__init__(minimum, maximum, name, latex_label, unit, boundary)


class UniformInGravitonMass(_WithDefaults, PowerLaw):
    """A prior on λg that is flat in graviton mass, p(λg) ∝ λg⁻². The masses are in eV/c²."""

    def __init__(
        self,
        maximum_mass: float = 1e-21,
        minimum_mass: float = 1e-26,
        name: str = "lambda_g",
        latex_label: str = _LABEL,
        unit: str = "m",
        boundary: str | None = None,
    ) -> None:
        if not 0 < minimum_mass < maximum_mass:
            raise InputError(
                "UniformInGravitonMass needs 0 < minimum_mass < maximum_mass, in eV, because a "
                "mass of zero is an infinite wavelength. Leave minimum_mass out to use 1e-26."
            )
        self.maximum_mass = maximum_mass
        self.minimum_mass = minimum_mass
        shortest, longest = PLANCK_TIMES_C / maximum_mass, PLANCK_TIMES_C / minimum_mass
        super().__init__(-2, shortest, longest, name, latex_label, unit, boundary)


def portable(prior: Prior) -> Prior:
    """The same distribution as one of bilby's own classes, if it is one of ours."""
    if not isinstance(prior, _WithDefaults):
        return prior
    rest = (prior.minimum, prior.maximum, prior.name, prior.latex_label, prior.unit, prior.boundary)
    return LogUniform(*rest) if prior.alpha == -1 else PowerLaw(prior.alpha, *rest)


def describe(prior: Prior, *, exactly: bool = False) -> str:
    """The prior in bilby's syntax, without its labels, and to six digits unless `exactly`."""
    prior = portable(prior)
    arguments = [
        f"{key}={value:.{17 if exactly else 6}g}"
        if isinstance(value, int | float)
        else f"{key}=..."
        for key, value in prior.get_instantiation_dict().items()
        if key not in ("name", "latex_label", "unit", "boundary")
    ]
    arguments += [f"boundary='{prior.boundary}'"] if exactly and prior.boundary else []
    return f"{type(prior).__name__}({', '.join(arguments)})"


def _minimum(prior: Prior) -> float:
    return -prior.maximum if isinstance(prior, SymmetricLogUniform) else prior.minimum


def support(prior: Prior) -> tuple[float, float]:
    """The prior's range. An infinite end is cut where a billionth of the prior lies beyond."""
    low = _minimum(prior) if np.isfinite(prior.minimum) else prior.rescale(1e-9)
    high = prior.maximum if np.isfinite(prior.maximum) else prior.rescale(1 - 1e-9)
    return float(low), float(high)


def ln_prob(prior: Prior, values: Array) -> Array:
    """Some of bilby's priors give NaN, or fail, outside their range."""
    inside = (values >= _minimum(prior)) & (values <= prior.maximum)
    result = np.full(np.shape(values), -np.inf)
    if inside.any():
        with np.errstate(divide="ignore"):
            result[inside] = np.log(prior.prob(values[inside]))
    return result


def parse_priors(
    entries: Mapping[str, Any], kind: type = bilby.gw.prior.BBHPriorDict
) -> bilby.core.prior.PriorDict:
    """Priors from text in bilby's syntax, which is never run. Entries may also be priors."""
    built, functions = build_priors(entries)
    if not built:
        raise InputError("there are no priors. Give one 'name = Prior(...)' line a parameter.")
    priors = kind(dictionary=built)
    vars(priors).update(functions)
    return priors


def parse_prior(text: str) -> Prior:
    """One prior from text in bilby's syntax."""
    return parse_priors({"prior": text.strip()}, bilby.core.prior.PriorDict)["prior"]


def as_prior(prior: Any) -> Prior:
    """From a prior, its text or a fixed value. None stays None."""
    return parse_prior(str(prior)) if isinstance(prior, str | int | float) else prior


def shipped_priors() -> dict[str, Path]:
    """The prior files that come with the package, by name."""
    return {path.stem: path for path in sorted(shipped("priors").glob("*.prior"))}


def prior_entries(path: str | Path) -> dict[str, str]:
    """The text of each prior in a file, given its path or the name of a shipped one."""
    if not Path(path).is_file():
        path = shipped_priors().get(str(path).removesuffix(".prior"), path)
    entries: dict[str, str] = {}
    lines = read_settings(path).split("\n")
    with blaming(path):
        for number, line in enumerate(lines, start=1):
            name, equals, value = (part.strip() for part in without_comment(line).partition("="))
            if not (name or equals):
                continue
            if not (name and value):
                raise InputError(f"line {number} is not 'name = prior'. Start a comment with #.")
            if name in entries:
                raise InputError(f"line {number} gives a second prior for {name}. Keep one.")
            entries[name] = value
    return entries


def read_priors(
    path: str | Path, kind: type = bilby.gw.prior.BBHPriorDict
) -> bilby.core.prior.PriorDict:
    """Read a bilby prior file, given its path or the name of a shipped one."""
    entries = prior_entries(path)
    with blaming(path):
        return parse_priors(entries, kind)
