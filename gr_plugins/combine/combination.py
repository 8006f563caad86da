"""Running every method that applies, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import InputError, suggestion
from ..theories import Parameter
from ..theories.registry import known_parameters
from .catalogue import Catalogue, CombinedPrior, some
from .common import Common, common
from .conversion import SIGNS
from .curve import Status
from .dirichlet import Dirichlet, dirichlet
from .event import Measurement
from .folders import expanded
from .hierarchical import Hierarchical, hierarchical
from .independent import Independent, independent
from .inputs import Entry, as_events, combined_prior, measure_all, read_entries
from .population import Population, gaussian_population
from .quantile import redraws
from .verdict import NO_VERDICT, Comparison, Verdict, explained_events, judge

FORMAT_VERSION = 1
METHODS = ("dirichlet", "common", "independent", "hierarchical", "reinterpretation")


@dataclass(frozen=True)
class Combination:
    """A method that was not run, or does not apply, is None."""

    parameter: Parameter
    prior: str
    level: float
    """Of the one-sided limits. Intervals always run from 5% to 95%."""
    catalogue: Catalogue = field(repr=False)
    notes: tuple[str, ...]
    map: str | None
    """If dχ₂ samples became λg: "exact" for a full-band dχ₂, and otherwise "inspiral-only"."""
    dirichlet: Dirichlet | None = None
    common: Common | None = None
    independent: Independent | None = None
    hierarchical: Hierarchical | None = None
    reinterpretation: Combination | None = None
    """The same dχ₂ samples as a massive graviton, by the common method."""
    verdict: Verdict = NO_VERDICT
    explained: dict[str, str] = field(default_factory=dict)
    """The events whose own alarms were explained, with the causes."""
    without_explained: Combination | None = None

    @property
    def comparisons(self) -> list[Comparison]:
        name = self.parameter.name
        alternatives = {
            f"one shared {name}": self.common,
            f"a population of {name}": self.hierarchical,
            f"a {name} of each event's own": self.independent,
        }
        short = self.catalogue.names[self.catalogue.null_status == Status.TAIL].tolist()
        return [
            Comparison(label, m.ln_bayes_factor, getattr(m, "gr_quantile", None), m.events, short)
            for label, m in alternatives.items()
            if m
        ]

    def as_json(self) -> dict[str, Any]:
        shared = {"parameter": self.parameter.name, "prior": self.prior, "limit_level": self.level}
        shared |= {"notes": list(self.notes)} | ({"map": self.map} if self.map else {})
        data: dict[str, Any] = {
            name: {"assumption": method.assumption, **shared, **method.as_json()}
            for name in METHODS[:-1]
            if (method := getattr(self, name))
        }
        if self.reinterpretation:
            data["reinterpretation"] = self.reinterpretation.as_json()["common"]
            data["reinterpretation"]["assumption"] = "one massive graviton explains every dchi_2"
            data["reinterpretation"]["verdict"] = self.reinterpretation.verdict.as_json()
        if self.explained:
            rest = self.without_explained
            data = {"explained": self.explained, **data}
            data["without_explained"] = rest and rest.as_json()
        return {"format_version": FORMAT_VERSION, "verdict": self.verdict.as_json(), **data}


def combine(
    events: Sequence[Any],
    parameter: str | None = None,
    *,
    sampling_prior: Any = None,
    prior: Any = None,
    mu_prior: Any = None,
    sigma_prior: Any = None,
    population: Population | None = None,
    methods: Sequence[str] | None = None,
    table: Any = None,
    graviton_sign: str | None = None,
    full_band: bool = False,
    level: float = 0.9,
    seed: int = 0,
) -> Combination:
    """Combine events, each a file, folder, array, DataFrame, bilby result, Analysis or Event.

    Priors are bilby objects or text. One `sampling_prior` serves the events that record none, and
    a list of them, one an event, replaces what they record. `seed` affects only the errors
    and the bootstrap.
    """
    events = expanded(events)
    if parameter and "," in parameter:
        raise InputError(f"{parameter} are several parameters. Use combine_jointly.")
    for name in set(methods or ()) - set(METHODS):
        raise InputError(f"there is no method {name}. {suggestion(name, METHODS)}")
    if graviton_sign not in (None, *SIGNS) or not 0 < level < 1:
        raise InputError("graviton_sign is positive or negative, and level lies between 0 and 1.")
    hyperpriors = mu_prior is not None or sigma_prior is not None
    if population and hyperpriors:
        raise InputError("a population has its own priors. Remove mu_prior and sigma_prior.")
    if (population or hyperpriors) and methods and "hierarchical" not in methods:
        raise InputError("the population's priors need the hierarchical method. Add or remove it.")

    rng, sign = np.random.default_rng(seed), SIGNS.get(graviton_sign or "")
    chosen, entries, notes = read_entries(
        as_events(events, sampling_prior, table), parameter, sampling_prior
    )
    measurements = measure_all(entries, chosen, sign, rng)
    wanted = set(methods or METHODS)
    shared = combined_prior(prior, chosen, measurements)
    if "hierarchical" in wanted:
        population = population or gaussian_population(shared, mu_prior, sigma_prior)
    plan = _Plan(shared, population, wanted, level, full_band, seed, rng)
    result = plan.run(measurements, notes)
    if "reinterpretation" in wanted and chosen.name == "dchi_2":
        try:
            result = replace(result, reinterpretation=_as_graviton(entries, plan))
        except InputError:  # most often, there are no masses or distances
            if methods:
                raise
    for name in (name for name in methods or () if not getattr(result, name)):
        needs = "samples" if name == "dirichlet" else "--parameter dchi_2"
        raise InputError(f"the {name} method needs {needs}. Leave it out.")
    return result


@dataclass(frozen=True)
class _Plan:
    """What to run. A result without some events has the same priors and methods."""

    prior: CombinedPrior
    population: Population | None
    methods: set[str]
    level: float
    full_band: bool
    seed: int
    rng: np.random.Generator

    def run(self, events: list[Measurement], notes: Sequence[str] = ()) -> Combination:
        result = self._fitted(events, notes, self.methods, redraws(len(events), self.seed))
        explained = explained_events({event.name: event.verdict for event in events})
        others = [event for event in events if event.name not in explained]
        rest = self.run(others) if explained and others else None

        def without(name: str) -> list[Comparison]:
            kept = [event for event in events if event.name != name]
            return self._fitted(kept, (), self.methods - {"dirichlet"}, None).comparisons

        catalogue = result.catalogue
        order = np.argsort(catalogue.ln_null - catalogue.ln_likelihood.max(axis=1))
        suspects = catalogue.names[order].tolist()
        verdict = judge(
            result.comparisons, suspects, without, explained, rest.verdict if rest else None
        )
        return replace(result, verdict=verdict, explained=explained, without_explained=rest)

    def _fitted(
        self,
        events: list[Measurement],
        notes: Sequence[str],
        wanted: set[str],
        counts: Array | None,
    ) -> Combination:
        result = _prepared(events, self.prior, self.level, notes, self.full_band, self.rng)
        catalogue = result.catalogue
        found: dict[str, Any] = {}
        if "dirichlet" in wanted and all(event.curve.samples for event in events):
            found["dirichlet"] = _where_valid(dirichlet(catalogue, self.level, self.rng), catalogue)
        if "common" in wanted:
            found["common"] = _where_valid(common(catalogue, self.level, counts), catalogue)
        if "independent" in wanted:
            found["independent"] = independent(catalogue)
        if "hierarchical" in wanted and self.population:
            found["hierarchical"] = hierarchical(catalogue, self.population, counts)
        return replace(result, **found)


def _where_valid[M: (Common, Dirichlet)](method: M, catalogue: Catalogue) -> M:
    """A limit rests on every event's likelihood there, so the theory must hold for them all."""
    if (interval := method.interval) is None or interval.open_ends:
        return method
    reached = np.array([interval.limit] if interval.limit else [interval.lower, interval.upper])
    beyond = [
        event.name
        for event in catalogue.events
        if event.marginal_prior and not event.marginal_prior.is_valid_at(reached)
    ]
    if not beyond:
        return method
    reason = (
        f"the data would bound {catalogue.parameter.name} only where the theory is not valid for "
        f"{some(beyond)}"
    )
    return replace(method, interval=interval.without_limit(), reason=reason)


def _as_graviton(entries: Sequence[Entry], plan: _Plan) -> Combination:
    if not all(entry.table.columns for entry in entries):
        raise InputError("reinterpretation needs samples, with their masses and distances.")
    wavelength = known_parameters()["lambda_g"]
    measurements = measure_all(entries, wavelength, None, plan.rng)
    if any(event.converted_from != "dchi_2" for event in measurements):
        raise InputError("reinterpretation needs named columns of dchi_2, masses and distance.")
    prior = combined_prior(None, wavelength, measurements)
    return replace(plan, prior=prior, methods={"common"}).run(measurements)


def _prepared(
    events: list[Measurement],
    prior: CombinedPrior,
    level: float,
    notes: Sequence[str],
    full_band: bool,
    rng: np.random.Generator,
) -> Combination:
    catalogue, parameter = Catalogue(events, prior, rng), prior.parameter
    exact = [event.full_band or full_band for event in events if event.converted_from == "dchi_2"]
    kind = None if not exact else "exact" if all(exact) else "inspiral-only"
    notes = [*notes]
    if kind == "exact":
        notes.append("dchi_2 spans the full band, so its map to lambda_g is exact.")
    elif kind:
        notes.append(
            "dchi_2 is taken to be inspiral-only, as in LAL's Phenom models, so its map to "
            "lambda_g is approximate. If it spans the full band, say so with --full-band."
        )
    if catalogue.other_deviations:
        notes.append(
            f"the values of {parameter.name} leave each event its own "
            f"{' and '.join(catalogue.other_deviations)}, as in its run."
        )
    doubts = {
        "the sampling prior cuts off the likelihood of {}, so the results hold for this range "
        "only.": catalogue.cut_off,
        "the samples of {} end short of GR or of the shared value. Their likelihoods are "
        "extrapolated, and the errors allow for it.": catalogue.extrapolated,
        "no curve fits the samples of {}, so the errors may be too small. Compare with dirichlet, "
        "which smooths nothing.": np.array([event.curve.misfit for event in events]),
    }
    for note, doubted in doubts.items():
        if doubted.any():
            notes.append(note.format(some(catalogue.names[doubted].tolist())))
    return Combination(parameter, str(catalogue.prior), level, catalogue, tuple(notes), kind)
