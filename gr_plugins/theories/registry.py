"""Finding the installed theories."""

import re
from contextlib import suppress
from functools import cache
from importlib.metadata import EntryPoints, entry_points

from ..errors import InputError, suggestion
from .base import Parameter, Theory
from .combined import JOINER, Combined

GROUP = "gr_plugins.theories"
GR = "general_relativity"

type TheoryLike = str | Theory | type[Theory]


@cache
def _registered() -> EntryPoints:
    return entry_points(group=GROUP)


def theory_names() -> list[str]:
    return sorted(_registered().names)


@cache
def known_parameters() -> dict[str, Parameter]:
    """The deviations of every installed theory that loads, by name."""
    parameters: dict[str, Parameter] = {}
    for name in theory_names():
        with suppress(InputError):
            parameters |= {p.name: p for p in get_theory(name).parameters if p.is_deviation}
    return parameters


def get_theory(name: TheoryLike) -> Theory:
    """By its registered name, or several joined. A class or instance needs no package."""
    return _named(name) if isinstance(name, str) else _unregistered(name)


@cache
def _named(name: str) -> Theory:
    targets = {entry.value: entry for entry in _registered() if entry.name == name}
    if not targets and JOINER in name:
        return Combined([get_theory(part) for part in name.split(JOINER)])
    if not targets:
        raise InputError(f"there is no theory {name}. {suggestion(name, theory_names())}")
    if len(targets) > 1:
        raise InputError(f"{' and '.join(targets)} are both registered as {name}. Uninstall one.")
    [(target, entry)] = targets.items()
    try:
        loaded = entry.load()
        theory = loaded() if isinstance(loaded, type) else loaded
    except Exception as error:  # a plugin's code can fail in any way
        raise InputError(f"the theory {name} ({target}) does not load: {error!r}.") from None
    if not isinstance(theory, Theory):
        raise InputError(f"{target} must subclass gr_plugins.theories.Theory to be a theory.")
    theory.name = name
    return theory


def _unregistered(given: Theory | type[Theory]) -> Theory:
    theory = given() if isinstance(given, type) and issubclass(given, Theory) else given
    if not isinstance(theory, Theory):
        raise InputError(f"{given!r} is no theory. Give a name, or subclass Theory.")
    name = theory.name or re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", type(theory).__name__).lower()
    if not re.fullmatch(r"\w{1,100}", name):
        raise InputError(f"the theory's name, {name!r}, is to be part of file names. Use a word.")
    if name in theory_names() and type(get_theory(name)) is not type(theory):
        raise InputError(f"an installed theory is called {name}. Give yours another `name`.")
    theory.name = name
    return theory
