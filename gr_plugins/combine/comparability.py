"""Whether runs may be combined: the same test, on different data, and with which null."""

from collections.abc import Mapping

import numpy as np

from ..arrays import Array
from ..errors import InputError, blaming
from ..tables import numbers
from ..theories.combined import JOINER
from ..theories.registry import known_parameters
from .conversion import SOURCES
from .event import locate
from .names import find, key
from .readers import Table
from .samples import FEWEST
from .stored_priors import stored_prior

SETTINGS = ("alpha", "sign_a", "ppe_b", "ppe_a")
"""The columns that choose the test in other codes' files, if they are fixed."""


def span(table: Table, column: str) -> tuple[float, float]:
    """The least and greatest values."""
    values = numbers(table.columns[column])
    return values.min(initial=np.inf), values.max(initial=-np.inf)


def _test(table: Table) -> dict[str, str]:
    spans = {name: span(table, c) for name in SETTINGS if (c := find(name, table.columns))}
    settings = {name: low for name, (low, high) in spans.items() if low == high}
    settings |= table.ours.record.get("settings", {}) if table.ours else {}
    theory = {"theory": JOINER.join(sorted(table.ours.theory.split(JOINER)))} if table.ours else {}
    return theory | {name: f"{value:.7g}" for name, value in settings.items()}


def check_same_test(tables: Mapping[str, Table], parameter: str) -> None:
    """A name means something else in another theory, or at another exponent.

    Runs that are converted from different columns differ by design, and are not compared.
    """
    seen: dict[tuple[str, str], tuple[str, str]] = {}
    for name, table in tables.items():
        column, source = locate(parameter, table) or (None, None)
        with blaming(name):
            test = _test(table) if column else {}
        for setting, value in test.items():
            first, other = seen.setdefault((source.name if source else "", setting), (name, value))
            if other != value:
                raise InputError(
                    f"{first} has {setting} = {other} and {name} has {value}, so they are "
                    "different tests. Combine each by itself."
                )


def other_deviations(table: Table, parameter: str) -> tuple[str, ...]:
    """Those that the run left free, or fixed away from GR. With any, its null is not GR."""
    if not (place := locate(parameter, table)):
        return ()
    others = set(table.ours.deviations if table.ours else ())
    for name, known in known_parameters().items():
        if entry := find(name, table.priors):
            prior = stored_prior(table.priors[entry])
            if prior and not (prior.is_fixed and prior.peak == known.null):
                others.add(name)
        elif not table.priors and (column := find(name, table.columns)):
            low, high = span(table, column)
            if low < high or (low == high != known.null):
                others.add(name)
    if table.ours and not table.ours.record.get("nests_gr", True) and len(others) < 2:
        others.add("a fixed parameter")  # of a theory that is not installed
    same = {place[0], parameter}
    if not table.priors:  # a bare table does not say which columns were derived from the others
        converted = {"lambda_g", *(source.name for source in SOURCES)}
        same |= converted if find(parameter, converted) else set()
    return tuple(sorted(name for name in others if key(name) not in map(key, same)))


def same_event(one: str, other: str) -> InputError:
    return InputError(
        f"{one} and {other} are the same event: they have the same data or samples. Leave one out."
    )


def refuse_thinned_copies(samples: Mapping[str, Array]) -> None:
    """`samples` are sorted and distinct. A few from each event are looked for in all the others."""
    names = list(samples)
    probes = np.array([x[np.linspace(0, len(x) - 1, FEWEST, dtype=int)] for x in samples.values()])
    order = np.argsort(probes[:, 0]) if names else np.empty(0, int)
    for index, x in enumerate(samples.values()):
        suspects = order[order != index]
        for probe in probes.T:
            if not len(suspects := suspects[_among(probe[suspects], x)]):
                break
        else:
            # Rounded samples can fill a grid, and then hold any others by chance.
            gaps = np.diff(x, prepend=np.nan, append=np.nan)
            on_grid = np.isclose(gaps[1:], gaps[:-1], rtol=0.01, atol=0)
            sparse = on_grid[np.searchsorted(x, probes[suspects])].mean(axis=1) < 0.25
            for suspect in suspects[sparse]:
                if _among(samples[names[suspect]], x).all():
                    raise same_event(names[index], names[suspect])


def _among(values: Array, ordered: Array) -> Array:
    return ordered.take(np.searchsorted(ordered, values), mode="clip") == values
