"""From a blueprint's priors, each a type and its arguments, to an ini file's prior-dict."""

import re
from collections.abc import Mapping
from math import pi
from typing import Any

from ..errors import blaming
from ..prior_text import lines_for_bilby
from ..priors import parse_prior
from .blueprint import as_number, refuse

_NAMES = {"spin_1": "a_1", "spin_2": "a_2", "geocentric_time": "geocent_time"}
_SETTINGS = ("default", "amplitude order", "calibration")
"""Blueprints keep these among the priors."""
_TURN = {"type": "Uniform", "minimum": 0, "maximum": 2 * pi, "boundary": "periodic"}
_USUAL: dict[str, dict[str, Any]] = {
    "chirp_mass": {"type": "UniformInComponentsChirpMass"},
    "mass_ratio": {"type": "UniformInComponentsMassRatio", "maximum": 1},
    **{key: {"type": "Constraint"} for key in ("mass_1", "mass_2", "total_mass")},
    **{key: {"type": "Uniform", "minimum": 0, "maximum": 0.99} for key in ("a_1", "a_2")},
    **{key: {"type": "Sine"} for key in ("tilt_1", "tilt_2", "theta_jn", "zenith")},
    **dict.fromkeys(("phi_12", "phi_jl", "phase", "ra", "azimuth"), _TURN),
    "psi": _TURN | {"maximum": pi},
    "dec": {"type": "Cosine"},
    "luminosity_distance": {"type": "PowerLaw", "alpha": 2},
}
"""Blueprints often give only a range, or only a type. These supply the rest."""
_PLAIN = re.compile(r"[\w.]+", re.ASCII)


def prior_settings(priors: Any) -> dict[str, Any]:
    if not isinstance(priors, Mapping):
        refuse("priors", "it is not a mapping. Give each parameter a type, minimum and maximum")
    lines: dict[str, str] = {}
    for name, given in priors.items():
        if name in _SETTINGS or given is None:
            continue
        path, key = f"priors.{name}", str(name).replace(" ", "_")
        key = _NAMES.get(key, key)
        if key in lines or not key.isidentifier():
            refuse(path, "it is no parameter's name, or a second name for one. Correct it")
        if (text := _prior(path, key, given)) is not None:
            with blaming(f"'{path}'"):
                lines |= lines_for_bilby({key: text})
                parse_prior(text)
    kind = priors.get("default")
    if kind is not None and not _PLAIN.fullmatch(str(kind)):
        refuse("priors.default", "it is not the name of a class. Use BBHPriorDict")
    return {"default-prior": kind, "prior-dict": lines}


def _prior(path: str, key: str, given: Any) -> str | None:
    if as_number(given) is not None:
        return str(as_number(given))
    if not isinstance(given, Mapping):
        refuse(path, "it is neither a number nor a mapping. Give its type, minimum and maximum")
    if not (arguments := {word: value for word, value in given.items() if value is not None}):
        return None
    usual = _USUAL.get(key, {})
    if str(arguments.get("type", usual.get("type"))).rpartition(".")[2] == usual.get("type"):
        arguments = usual | arguments
    if "type" not in arguments:
        refuse(path, "it has no type. Give one, such as Uniform")
    kind = str(arguments.pop("type"))
    if not all(_PLAIN.fullmatch(str(word)) for word in (kind, *arguments)):
        refuse(path, "its type or an argument's name is not a plain name. Correct it")
    values = {
        word: _argument(path, word, value) for word, value in ({"name": key} | arguments).items()
    }
    return f"{kind}({', '.join(f'{word}={value!r}' for word, value in values.items())})"


def _argument(path: str, word: str, value: Any) -> Any:
    if isinstance(value, bool | int):
        return value
    if (number := as_number(value)) is not None:
        return number
    if not _PLAIN.fullmatch(str(value)):
        refuse(f"{path}.{word}", "it is neither a number nor a plain word. Correct it")
    return None if value == "None" else value
