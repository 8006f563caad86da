"""What a campaign injects: the base analysis's signal, a table's rows or a population's draws."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import bilby
import numpy as np
import pandas as pd

from ...arrays import Columns
from ...combine.names import find
from ...detectors.injection import SNR
from ...errors import InputError, blaming
from ...files import read_text
from ...priors import parse_priors
from ...problem.constraints import Constraints
from ...problem.prior_names import ISOTROPIC, OTHER_SPELLING
from ...sources.parameters import (
    DISTANCES,
    INCLINATIONS,
    MASSES,
    SPINS,
    TIDES,
    dependent_keys,
    draw_unconstrained,
)
from ...tables import numbers, read_table
from ...theories import get_theory
from ...theories.registry import GR, known_parameters
from ..ini import Ini
from .settings import Lines

_MOST_TRIES = 20_000
_BATCH = 50
_TIME = "geocent_time"
_SCALES = {*DISTANCES, SNR}
_SPELLINGS = (
    *((set(MASSES), 2), (set(INCLINATIONS), 1)),
    *(({f"chi_{n}", f"tilt_{n}", f"cos_tilt_{n}"}, 1) for n in "12"),
)


@dataclass(frozen=True)
class Population:
    """One draw from priors, repeated until its SNR lies in `snr_range`."""

    priors: Lines
    snr_range: tuple[float, float]
    seed: tuple[int, int]


@dataclass(frozen=True)
class Source:
    given: Columns
    population: Population | None = None

    def changed(self, values: Columns) -> Source:
        """With a grid's values in place of its own. A distance and an SNR replace each other."""
        replaced = {*values, *(_SCALES if _SCALES & {*values} else ())}
        given = {key: value for key, value in self.given.items() if key not in replaced} | values
        population, drawn = self.population, self.population.priors if self.population else {}
        drawn = {k: v for k, v in drawn.items() if k not in replaced}
        varied = {*given, *(key for key, text in drawn.items() if "Constraint" not in text)}
        for names, needed in _SPELLINGS:
            if names & {*values} and len(present := sorted(names & varied)) > needed:
                raise InputError(
                    f"the grid and the injection together give {', '.join(present)}, which is "
                    "more than is needed. Use the same parameters in both."
                )
        return Source(given, population and replace(population, priors=drawn))

    def resolve(self, ini: Ini, complete: Callable[[Columns], Columns]) -> Columns:
        """The injection, which `complete` gives both a distance and an SNR."""
        if self.population is None:
            return complete(self.given)
        priors = population_priors(self.population.priors, self.given)
        constraints = Constraints(priors, get_theory(GR))
        rng, (low, high) = np.random.default_rng(self.population.seed), self.population.snr_range
        if dependent_keys(priors):  # bilby draws those itself
            bilby.core.utils.random.seed(self.population.seed)
        trigger = float(ini.args.trigger_time or 0)
        for _ in range(_MOST_TRIES // _BATCH):
            times = trigger + ini.args.deltaT * (rng.random(_BATCH) - 0.5)
            draws = {_TIME: times} | draw_unconstrained(priors, _BATCH, rng)
            allowed = np.broadcast_to(constraints.allow(draws, constraints.keys), _BATCH)
            for row in np.flatnonzero(allowed):
                injection = complete({key: column[row] for key, column in draws.items()})
                if low <= injection[SNR] <= high:
                    return injection
        raise InputError(
            f"none of {_MOST_TRIES:,} draws met the population's constraints with an SNR from "
            f"{low:g} to {high:g}. Widen those, or bring the population nearer."
        )


def population_priors(lines: Lines, given: Columns) -> Any:
    """Angles that the lines leave out are isotropic."""
    with blaming("the population"):
        priors = parse_priors(lines, bilby.core.prior.ConditionalPriorDict)
    for key, value in given.items():
        priors[key] = bilby.core.prior.DeltaFunction(value)
    for key in ("theta_jn", "psi", "phase", "ra", "dec"):
        if key not in priors and OTHER_SPELLING.get(key) not in priors:
            priors[key] = ISOTROPIC[key](key)
    return priors


def table_sources(path: str | Path) -> list[Source]:
    """From a text table with a header, or bilby_pipe's JSON."""
    if Path(path).suffix.lower() != ".json":
        table = read_table(path)
    else:
        text = read_text(path)
        try:  # not by bilby's decoder, which imports what a file names
            table = pd.DataFrame(json.loads(text)["injections"]["content"])
        except ValueError, KeyError, TypeError:
            raise InputError(
                f"{path}: this is no injection file of bilby_pipe. Give one."
            ) from None
    with blaming(path):
        if any(str(name).startswith("column ") for name in table):
            raise InputError("a column has no name. Give each its parameter's name, in a header.")
        known = sorted(
            {*MASSES, *INCLINATIONS, *SPINS, *TIDES, *ISOTROPIC, *known_parameters(), *_SCALES}
        )
        columns = {find(name, [*known, _TIME]) or name: numbers(table[name]) for name in table}
        if len(columns) < table.shape[1]:
            raise InputError("two columns name the same parameter. Keep one.")
    rows = np.transpose(list(columns.values())).tolist()
    return [Source(dict(zip(columns, row, strict=True))) for row in rows]
