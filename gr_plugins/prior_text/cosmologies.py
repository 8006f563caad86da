"""Cosmologies as bilby and astropy print them."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from bilby.gw.cosmology import get_available_cosmologies, get_cosmology

from ..errors import InputError, suggestion

CLASSES = ("FlatLambdaCDM", "LambdaCDM", "FlatwCDM", "wCDM", "Flatw0waCDM", "w0waCDM")

_QUANTITY = re.compile(
    r"(?:(?<=H0=)|(?<=Tcmb0=)|(?<=m_nu=))"
    r"(?:<Quantity *)?(\[[-+.,\de ]{1,200}\]|[-+.\de]{1,40}?) *"
    r"(?:km */ *\(Mpc *s\)|K|eV)>?(?= *[,)])"
)


def without_units(text: str) -> str:
    """For ``H0=<Quantity 67.74 km / (Mpc s)>`` and ``m_nu=[0. 0. 0.06] eV``: astropy's defaults."""
    return _QUANTITY.sub(lambda found: re.sub(r"(?<=[\d.]) +(?=\d)", ", ", found[1]), text)


def checked_name(name: str) -> str:
    """bilby takes any attribute of astropy.cosmology for one."""
    known = {each.lower(): each for each in get_available_cosmologies()}
    if name.lower() not in known:
        raise InputError(f"there is no cosmology {name}. {suggestion(name, known.values())}")
    return known[name.lower()]


def check_parameters(values: Iterable[Any]) -> None:
    """astropy makes an array with an entry for each of the Neff neutrinos."""
    if any(np.any(np.abs(value) > 1000) for value in values if not isinstance(value, str | None)):
        raise InputError("the limit on a cosmology's parameters is 1,000. Give H0 in km/s/Mpc.")


def cosmology(kind: str, *values: Any, **parameters: Any) -> Any:
    """Its name if it has a standard one, since older versions print only three digits."""
    from astropy import cosmology

    check_parameters([*values, *parameters.values()])
    given = {key: value for key, value in parameters.items() if value is not None}
    built = getattr(cosmology, kind)(*values, **given)
    for name in get_available_cosmologies():
        standard = get_cosmology(name)
        if standard.is_equivalent(built) or (
            (name, kind) == (built.name, type(standard).__name__)
            and all(
                _rounded(standard.parameters[key]) == _numbers(value)
                for key, value in built.parameters.items()
            )
        ):
            return name
    return built


def _numbers(parameter: Any) -> list[float]:
    return [] if parameter is None else np.ravel(getattr(parameter, "value", parameter)).tolist()


def _rounded(parameter: Any) -> list[float]:
    digits = 4 if str(getattr(parameter, "unit", "")) == "K" else 3
    return [float(f"{number:.{digits}g}") for number in _numbers(parameter)]
