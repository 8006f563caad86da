"""Tests of GR that are not theories: plugins in the entry-point group ``gr_plugins.consistency``.

Each is a function of a problem under GR, its result, and a function that solves other problems.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.metadata import entry_points

from ..errors import InputError, suggestion
from ..problem.problem import Problem
from ..results.stored import Hypothesis

GROUP = "gr_plugins.consistency"


@dataclass(frozen=True)
class Finding:
    summary: str
    """A clause that says what was found, and against what."""
    statistic: float | None = None
    p_value: float | None = None
    gr_quantile: float | None = None


type Infer = Callable[[Problem], Hypothesis]
type Test = Callable[[Problem, Hypothesis, Infer], Finding]


def tests_named(names: str | Iterable[str] | None) -> dict[str, Test]:
    if not (names := [names] if isinstance(names, str) else list(names or ())):
        return {}  # the search reads every installed package
    known = entry_points(group=GROUP)
    for name in (name for name in names if name not in known.names):
        raise InputError(f"there is no test {name}. {suggestion(name, known.names)}")
    return {name: known[name].load() for name in names}
