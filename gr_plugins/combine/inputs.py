"""From what the user gave to one checked measurement an event."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, blaming
from ..priors import as_prior, describe
from ..results.deviation import Estimate
from ..theories import Parameter
from ..theories.registry import GR, known_parameters
from .catalogue import CombinedPrior, some
from .comparability import (
    SETTINGS,
    check_same_test,
    other_deviations,
    refuse_thinned_copies,
    same_event,
    span,
)
from .conversion import SOURCES
from .event import Event, Measurement, locate, measure, recorded_prior, table_of
from .names import find, key
from .readers import Table
from .samples import coefficient_range
from .stored_priors import stored_prior

MOST_EVENTS = 20_000


def _one_each(setting: Any, count: int, option: str) -> list[Any] | None:
    """The setting by event, or None if there is one for all."""
    if not isinstance(setting, list | tuple):
        return None
    if len(setting) != count:
        raise InputError(
            f"{option} is given {len(setting)} times for {count} files. Give 1 or {count}."
        )
    return list(setting)


def as_events(given: Sequence[Any], sampling_prior: Any, table: Any) -> list[Event]:
    """With names that differ, and with the settings that are given event by event."""
    if not 0 < len(given) <= MOST_EVENTS:
        raise InputError(f"there are {len(given)} events. Give between 1 and {MOST_EVENTS:,}.")
    events = [item if isinstance(item, Event) else Event(item) for item in given]
    priors = _one_each(sampling_prior, len(events), "--sampling-prior") or [None] * len(events)
    tables = _one_each(table, len(events), "--table") or [table] * len(events)
    paths = [Path(event.data) if isinstance(event.data, str | Path) else None for event in events]
    short = len({path.name for path in paths if path}) == sum(map(bool, paths))
    named: dict[str, Event] = {}
    for index, (event, path) in enumerate(zip(events, paths, strict=True)):
        name = event.name or (path and (path.name if short else str(path))) or f"event {index + 1}"
        if name in named:
            raise InputError(f"{name} is given twice. Each event may count only once.")
        prior = as_prior(priors[index] if event.sampling_prior is None else event.sampling_prior)
        named[name] = replace(
            event, name=name, sampling_prior=prior, table=event.table or tables[index]
        )
    return list(named.values())


def choose_parameter(name: str | None, tables: Sequence[Table]) -> Parameter:
    """The named parameter, or else the one deviation that the files hold."""
    known = known_parameters()
    for table in tables:
        for own in table.ours.deviations.values() if table.ours else ():
            installed = known.get(own.name)  # a script's theory may use the name for another thing
            if not installed or (installed.exponent, installed.origin) != (own.power, own.origin):
                known = known | {own.name: own.parameter}
    if name is None:
        columns = {str(column) for table in tables for column in table.columns}
        sampled = {n for table in tables if table.ours for n in table.ours.deviations}
        stored = (
            (key, stored_prior(entry))
            for table in tables
            for key, entry in table.priors.items()
            if find(key, known)
        )
        sampled = sampled or {key for key, prior in stored if prior and not prior.is_fixed}
        spans = ((n, span(t, c)) for t in tables for n in known if (c := find(n, t.columns)))
        found = sampled or {n for n, (low, high) in spans if low != high}
        if not found and any(find(source.name, columns) for source in SOURCES):
            found = {"lambda_g"}
        if not found and len({key(column) for column in columns}) <= 1:
            found = {"x" if column.startswith("column ") else column for column in columns or "x"}
        if len(found) != 1:
            options = sorted(found or columns)
            listed = ", ".join(options[:40]) + ", ..." * (len(options) > 40)
            raise InputError(
                f"which parameter is to be combined: {listed}? Name it with --parameter."
            )
        [name] = found
    return known.get(find(name, known) or "") or Parameter(name, None)


@dataclass(frozen=True)
class Entry:
    """An event, its table, and the evidence of a GR run on the same data if there is one."""

    event: Event
    table: Table
    gr_against_noise: Estimate | None
    other_deviations: tuple[str, ...]


def read_entries(
    events: list[Event], name: str | None, sampling_prior: Any
) -> tuple[Parameter, list[Entry], list[str]]:
    """GR results among the files are no events: they lend their evidence to the theory's."""
    tables = [_outline(event, name) for event in events]
    parameter = choose_parameter(name, tables)
    with_column = [
        bool(locate(parameter.name, table)) or not len(table.columns) for table in tables
    ]
    noises = {t.ln_noise_evidence for t, has in zip(tables, with_column, strict=True) if has} - {
        None
    }
    gr_runs, pairs, notes = {}, [], []
    for event, table, has in zip(events, tables, with_column, strict=True):
        ours_gr = table.ours and table.ours.theory == GR
        deviates = any(find(other, table.priors) for other in known_parameters())
        if not has and table.ln_noise_evidence in noises and (ours_gr or not deviates):
            gr_runs[table.ln_noise_evidence] = table.against_noise
        elif not has and table.ln_noise_evidence in noises:
            notes = ["other theories' results for the same events are left out."]
        else:
            pairs.append((event, table))
    if gr_runs:
        notes.append("the GR results are used only for their evidence.")

    check_same_test({str(event.name): table for event, table in pairs}, parameter.name)
    doubted = {str(e.name): t.ours.record.get("cautions", []) for e, t in pairs if t.ours}
    if names := [name for name, cautions in doubted.items() if cautions]:
        notes.append(f"the runs of {some(names)} gave cautions, such as: {doubted[names[0]][0]}")

    shared = None if isinstance(sampling_prior, list | tuple) else as_prior(sampling_prior)
    recorded = [recorded_prior(parameter.name, table) for _, table in pairs]
    if (
        shared
        and len(pairs) > 1
        and all(recorded)
        and {*map(describe, recorded)} != {describe(shared)}
    ):
        raise InputError(
            "every file records its own sampling prior, so --sampling-prior would have no effect. "
            "Remove it, or give it once for each file to replace theirs."
        )
    entries = []
    for (event, table), own in zip(pairs, recorded, strict=True):
        order = (event.sampling_prior, *((shared, own) if len(pairs) == 1 else (own, shared)))
        prior = next((choice for choice in order if choice is not None), None)
        gr = table.ours.gr_against_noise if table.ours else None
        gr = gr or gr_runs.get(table.ln_noise_evidence)
        others = other_deviations(table, parameter.name)
        entries.append(Entry(replace(event, sampling_prior=prior), table, gr, others))
    return parameter, entries, notes


_SETTINGS = {key(name) for name in SETTINGS}
_WANTED = {
    key(name)
    for name in (
        *("weights", "ln_weights", "luminosity_distance", "logdistance", "mass_1", "mass_2"),
        *("chirp_mass", "total_mass", "mass_ratio", "symmetric_mass_ratio", "mass_1_source"),
        *("mass_2_source", "chirp_mass_source", "total_mass_source"),
        *(source.name for source in SOURCES),
        *SETTINGS,
        "log_likelihood",
    )
}


def _is_read_twice(event: Event, table: Table) -> bool:
    """Our own files are quick to read, and their likelihood's tails are large to keep."""
    return table.ours is not None and isinstance(event.data, str | Path)


def _outline(event: Event, name: str | None) -> Table:
    """A thousand whole posteriors would not fit in memory. The other names stay, for messages."""
    table = table_of(event, _SETTINGS)
    wanted = _WANTED | {key(n) for n in (name or "", *known_parameters())}
    wanted |= {key(n) for n in table.ours.deviations} if table.ours else set()
    if table.ours and _is_read_twice(event, table):
        empty: Any = dict.fromkeys(("values", "ln_weights", "ln_own_prior"))
        deviations = {n: replace(each, **empty) for n, each in table.ours.deviations.items()}
        return replace(table, ours=replace(table.ours, deviations=deviations))
    names = list(table.columns)
    keep = {c for c in names if len(names) <= 3 or key(str(c)) in wanted}
    return replace(
        table, columns={str(c): np.array(table.columns[c]) if c in keep else () for c in names}
    )


def refuse_repeat(seen: dict[Any, str], name: str, table: Table, parameter: str) -> None:
    """`seen` gathers the marks of the events' data and samples."""
    marks = [
        table.ln_noise_evidence,
        *(table.ours.record.get("strain_ids", ()) if table.ours else ()),
    ]
    if (place := locate(parameter, table)) is not None:
        values = np.quantile(np.asarray(table.columns[place[0]], float), np.linspace(0, 1, 12))
        marks.append(" ".join(f"{value:.4e}" for value in values))
    for mark in filter(None, marks):
        if seen.setdefault(mark, name) != name:
            raise same_event(seen[mark], name)


def measure_all(
    entries: Sequence[Entry], parameter: Parameter, sign: int | None, rng: np.random.Generator
) -> list[Measurement]:
    measurements = []
    seen: dict[Any, str] = {}
    foreign, wanted = {}, _WANTED | {key(parameter.name)}
    for entry in entries:
        event = entry.event
        table = table_of(event, wanted) if _is_read_twice(event, entry.table) else entry.table
        with blaming(event.data if isinstance(event.data, str | Path) else event.name):
            gr, own = entry.gr_against_noise, table.against_noise
            ln_null = gr - own if gr and own else None
            measurement = measure(
                event, table, parameter, sign, rng, ln_null, entry.other_deviations
            )
        if not table.ours and (samples := measurement.curve.samples):
            foreign[measurement.name] = samples.coefficient
        refuse_repeat(seen, measurement.name, table, parameter.name)
        verdict = table.ours.record.get("verdict") if table.ours else None
        measurements.append(replace(measurement, verdict=verdict))
    refuse_thinned_copies(foreign)
    return measurements


def combined_prior(
    given: Any, parameter: Parameter, events: Sequence[Measurement]
) -> CombinedPrior:
    """The user's, or the narrowest sampling prior, within the range that all events share."""
    prior = as_prior(given)
    if prior is not None and prior.is_fixed:
        raise InputError(f"the prior fixes {parameter.name}. Give it a range.")
    if prior is not None:
        return CombinedPrior(parameter, prior, *coefficient_range(parameter, prior))
    own = {id(event.prior): event.prior for event in events if event.prior is not None}
    priors = list(own.values()) or [parameter.default_prior]
    if priors[0] is None:
        raise InputError(f"there is no prior for {parameter.name}. Give one with --prior.")
    ranges = np.array([coefficient_range(parameter, prior) for prior in priors])
    low, high = ranges[:, 0].max(), ranges[:, 1].min()
    for samples in (event.curve.samples for event in events if event.prior is not None):
        if samples:  # a constraint may have ended it sooner
            low, high = max(low, samples.explored[0]), min(high, samples.explored[1])
    if not low < high:
        raise InputError("the events' sampling priors do not overlap. Give a prior with --prior.")
    return CombinedPrior(parameter, priors[np.argmin(np.ptp(ranges, axis=1))], low, high)
