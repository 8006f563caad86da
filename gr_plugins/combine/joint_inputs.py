"""Each event's samples of several parameters at once, with their sampling priors divided out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import InputError, blaming, suggestion
from ..priors import as_prior, ln_prob, support
from ..theories import Parameter
from ..weights import effective_size, normalised
from .chains import refuse_raw_chain
from .event import checked_values, sample_weights, table_of
from .inputs import Entry, as_events, read_entries, refuse_repeat
from .names import find, key
from .readers import Table

_FEWEST_EFFECTIVE = 50


@dataclass(frozen=True)
class JointEvent:
    name: str
    values: Array
    """By sample and parameter, from GR's value."""
    weights: Array
    """Those of the likelihood."""
    priors: tuple[Any, ...]
    box: tuple[Array, Array]
    """The ends of the sampling priors, from GR's value."""
    other_deviations: tuple[str, ...]
    verdict: Mapping[str, Any] | None

    @property
    def cut_off(self) -> bool:
        """Whether the samples run up to an end of their priors."""
        margin = 0.1 * self.values.std(axis=0)
        near = (self.values < self.box[0] + margin) | (self.values > self.box[1] - margin)
        return bool(self.weights @ near.any(axis=1) > 0.003)


def by_parameter(given: Any, names: Sequence[str], option: str) -> list[Any]:
    """From one prior for all, a mapping by name, or text with a semicolon between priors."""
    if isinstance(given, Mapping):
        for name in given:
            if not find(name, names):
                raise InputError(f"{option} names {name}. {suggestion(name, names)}")
        return [as_prior(given.get(find(name, given))) for name in names]
    parts = [part.strip() for part in given.split(";")] if isinstance(given, str) else [given]
    if len(parts) not in (1, len(names)):
        raise InputError(
            f"{option} has {len(parts)} priors for {', '.join(names)}. Give one, or one for each."
        )
    return [as_prior(part) for part in parts] * (len(names) // len(parts))


class JointReader:
    """Makes the checks of a single parameter for each, and then reads one file at a time."""

    def __init__(
        self, given: Sequence[Any], names: Sequence[str | None], sampling_prior: Any, table: Any
    ) -> None:
        labels = [name or "the parameter" for name in names]
        if len({*map(key, labels)}) < len(labels):
            raise InputError(f"{', '.join(labels)} names a parameter twice. Name each once.")
        if isinstance(sampling_prior, list | tuple):
            rows = [by_parameter(each, labels, "--sampling-prior") for each in sampling_prior]
            priors = [list(column) for column in zip(*rows, strict=True)]
        else:
            priors = by_parameter(sampling_prior, labels, "--sampling-prior")
        read = [
            read_entries(as_events(given, prior, table), name, prior)
            for name, prior in zip(names, priors, strict=True)
        ]
        self.parameters: tuple[Parameter, ...] = tuple(each[0] for each in read)
        self.notes = list(dict.fromkeys(note for each in read for note in each[2]))
        for parameter in self.parameters:
            if parameter.exponent != 1:
                raise InputError(
                    f"a joint fit needs a phase that is linear in each parameter, and it is not in "
                    f"{parameter.name}. Combine that by itself, with no injections."
                )
        if len({tuple(entry.event.name for entry in each[1]) for each in read}) > 1:
            raise InputError(f"each event needs one run that samples {' and '.join(labels)}.")
        self.entries = list(zip(*(each[1] for each in read), strict=True))
        self._seen: dict[Any, str] = {}

    def read(
        self, entries: Sequence[Entry], also: Collection[str] = ()
    ) -> tuple[JointEvent, Table]:
        """One of `self.entries`, and its table with the columns that are `also` needed."""
        event, names = entries[0].event, [parameter.name for parameter in self.parameters]
        table = table_of(event, {key(name) for name in (*names, *also, "weights", "ln_weights")})
        priors = tuple(entry.event.sampling_prior for entry in entries)
        with blaming(event.data if isinstance(event.data, str | Path) else event.name):
            columns = [_column(name, table) for name in names]
            pairs = zip(columns, priors, strict=True)
            values = np.column_stack([checked_values(c, table, prior) for c, prior in pairs])
            weights = sample_weights(event, table, len(values))
            if not table.ours:
                refuse_raw_chain(table.columns, values[:, 0], weights)
            with np.errstate(divide="ignore"):
                ln_weights = np.log(weights) - sum(map(ln_prob, priors, values.T, strict=True))
            _check_spread(values, ln_weights, names)
        refuse_repeat(self._seen, str(event.name), table, names[0])
        origins = np.array([parameter.origin for parameter in self.parameters])
        low, high = np.transpose([support(prior) for prior in priors]) - origins
        others = tuple(name for name in entries[0].other_deviations if not find(name, names))
        verdict = table.ours.record.get("verdict") if table.ours else None
        found = values - origins, normalised(ln_weights), priors, (low, high), others, verdict
        return JointEvent(str(event.name), *found), table


def _column(name: str, table: Table) -> str:
    if not (column := find(name, table.columns)):
        advice = suggestion(name, map(str, table.columns))
        raise InputError(f"a joint fit needs a column of samples of {name}. {advice}")
    stored = table.ours.deviations.get(column) if table.ours else None
    if stored and stored.marginal_prior and stored.marginal_prior.is_constrained:
        raise InputError(
            f"a joint fit cannot divide out this run's constraint on {name}. Run it without that."
        )
    return column


def _check_spread(values: Array, ln_weights: Array, names: Sequence[str]) -> None:
    size = min(effective_size(ln_weights), len(np.unique(values[:, 0])))
    if size < _FEWEST_EFFECTIVE * len(names):
        raise InputError(
            f"without their prior there are {size:.0f} effective samples, and "
            f"{_FEWEST_EFFECTIVE * len(names)} are needed. Sample again, under a flat prior."
        )
    still = np.ptp(values, axis=0).min() == 0
    if still or np.linalg.eigvalsh(np.atleast_2d(np.corrcoef(values.T)))[0] < 1e-12:
        raise InputError(f"one of {', '.join(names)} is fixed by the others. Leave it out.")
