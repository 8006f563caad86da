"""Finding the installed theories."""

from functools import cache
from importlib.metadata import entry_points

from ..errors import InputError, suggestion
from .base import Parameter, Theory

GROUP = "gr_plugins.theories"
GR = "general_relativity"


def theory_names() -> list[str]:
    return sorted(entry_points(group=GROUP).names)


@cache
def known_parameters() -> dict[str, Parameter]:
    """The deviations of every installed theory, by name."""
    return {p.name: p for name in theory_names() for p in get_theory(name).parameters}


@cache
def get_theory(name: str) -> Theory:
    """The theory that an installed package registers under this name."""
    targets = {entry.value: entry for entry in entry_points(group=GROUP, name=name)}
    if not targets:
        raise InputError(f"there is no theory {name}. {suggestion(name, theory_names())}")
    if len(targets) > 1:
        raise InputError(f"{' and '.join(targets)} are both registered as {name}. Uninstall one.")
    [(target, entry)] = targets.items()
    loaded = entry.load()
    theory = loaded() if isinstance(loaded, type) else loaded
    if not isinstance(theory, Theory):
        raise InputError(f"{target} must subclass gr_plugins.theories.Theory to be a theory.")
    theory.name = name
    return theory
