"""Combining in several dimensions: choosing the fits, their priors and the verdict."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from bilby.core.prior import Uniform

from ..errors import InputError
from ..theories import Parameter
from .catalogue import some
from .combination import FORMAT_VERSION
from .folders import expanded
from .joint_fit import JointFit, Range
from .joint_inputs import JointEvent, JointReader, by_parameter
from .multivariate import Likelihood, joint_common, joint_hierarchical
from .verdict import Comparison, Verdict, explained_events, judge

MOST_DIMENSIONS = {"common": 6, "hierarchical": 4}

type Fits = dict[str, JointFit]


@dataclass(frozen=True)
class JointCombination:
    parameters: tuple[Parameter, ...]
    events: tuple[str, ...]
    fits: Fits
    """By method."""
    verdict: Verdict
    notes: tuple[str, ...] = ()
    explained: dict[str, str] = field(default_factory=dict)
    """The events whose own alarms were explained, with the causes."""
    without_explained: JointCombination | None = None

    def as_json(self) -> dict[str, Any]:
        data: dict[str, Any] = {"format_version": FORMAT_VERSION, "verdict": self.verdict.as_json()}
        data |= {"explained": self.explained} if self.explained else {}
        data |= {"parameters": [each.name for each in self.parameters], "notes": list(self.notes)}
        data |= {name: fit.as_json() for name, fit in self.fits.items()}
        if self.explained:
            data["without_explained"] = self.without_explained and self.without_explained.as_json()
        return data


def combine_jointly(
    events: Sequence[Any],
    parameters: Sequence[str] | str,
    *,
    sampling_prior: Any = None,
    prior: Any = None,
    mu_prior: Any = None,
    sigma_prior: Any = None,
    methods: Sequence[str] | None = None,
    table: Any = None,
    seed: int = 0,
) -> JointCombination:
    """The common and hierarchical fits of several deviations, which each event sampled together.

    Events are as for `combine`, with named columns. Each prior is one for all the parameters, a
    mapping by name, or text with a semicolon between the parameters' priors.
    """
    names = parameters.split(",") if isinstance(parameters, str) else parameters
    names = [name.strip() for name in names]
    if len(names) < 2 or not all(names):
        raise InputError(
            "a joint fit needs two or more parameters. Name them, as in dchi_2,dchi_4."
        )
    wanted = _methods(methods, len(names), hyperpriors=(mu_prior, sigma_prior) != (None, None))
    rng = np.random.default_rng(seed)
    reader = JointReader(expanded(events), names, sampling_prior, table)
    read = [reader.read(entries)[0] for entries in reader.entries]
    shared = shared_priors(prior, reader.parameters, read)
    mu, sigma = population_priors(mu_prior, sigma_prior, shared)
    likelihoods = {event.name: Likelihood.of(event, rng) for event in read}

    def fit(kept: Sequence[str]) -> Fits:
        chosen, fits = [likelihoods[name] for name in kept], {}
        if "common" in wanted:
            fits["common"] = joint_common(chosen, shared, rng)
        if "hierarchical" in wanted:
            fits["hierarchical"] = joint_hierarchical(chosen, mu, sigma, rng)
        return fits

    result = judged(reader.parameters, read, fit)
    notes = [*reader.notes, *_doubts(list(likelihoods.values()), result)]
    if not methods and "hierarchical" not in wanted:
        notes.append(f"hierarchical takes at most {MOST_DIMENSIONS['hierarchical']} parameters.")
    return replace(result, notes=tuple(notes))


def _methods(given: Sequence[str] | None, size: int, *, hyperpriors: bool) -> set[str]:
    wanted = set(given or [m for m, most in MOST_DIMENSIONS.items() if size <= most] or ["common"])
    for name in sorted(wanted):
        if name not in MOST_DIMENSIONS:
            raise InputError(f"{name} cannot fit several parameters. Use common or hierarchical.")
        if size > MOST_DIMENSIONS[name]:
            raise InputError(
                f"{name} takes at most {MOST_DIMENSIONS[name]} parameters. Name fewer."
            )
    if hyperpriors and "hierarchical" not in wanted:
        raise InputError("the population's priors need the hierarchical method. Remove them.")
    return wanted


def _doubts(likelihoods: Sequence[Likelihood], result: JointCombination) -> list[str]:
    points = {"GR": np.zeros(len(result.parameters))}
    if common := result.fits.get("common"):
        points["the shared values"] = common.mean - [each.origin for each in result.parameters]
    notes = [
        f"the samples of {some(names)} end short of {place}. Their likelihoods are extrapolated as "
        "Gaussians, and the errors may be too small."
        for place, point in points.items()
        if (names := [each.event.name for each in likelihoods if not each.reaches(point)])
    ]
    if names := [each.event.name for each in likelihoods if each.event.cut_off]:
        notes.append(
            f"the sampling prior cuts off the likelihood of {some(names)}, which is extrapolated "
            "beyond it. The errors may be too small."
        )
    return notes


def shared_priors(
    given: Any, parameters: Sequence[Parameter], events: Sequence[JointEvent]
) -> dict[str, Range]:
    """The user's, or the narrowest sampling prior, within the range that all events share."""
    lows, highs = np.transpose([event.box for event in events], (1, 2, 0))
    priors, chosen = {}, by_parameter(given, [each.name for each in parameters], "--prior")
    for index, (parameter, prior) in enumerate(zip(parameters, chosen, strict=True)):
        name, low, high = parameter.name, lows[index].max(), highs[index].min()
        if prior is not None and prior.is_fixed:
            raise InputError(f"the prior fixes {name}. Give it a range.")
        if prior is None and not low < high:
            raise InputError(
                f"the sampling priors of {name} do not overlap. Give one with --prior."
            )
        narrowest = events[int(np.argmin(highs[index] - lows[index]))].priors[index]
        priors[name] = (
            Range(narrowest, float(low), float(high), parameter.origin)
            if prior is None
            else Range.of(prior, parameter.origin)
        )
    return priors


def population_priors(
    mu: Any, sigma: Any, shared: Mapping[str, Range]
) -> tuple[dict[str, Range], dict[str, Range]]:
    """By default the means have the combined priors, so that zero width is the common case."""
    names, means, widths = list(shared), {}, {}
    given = by_parameter(mu, names, "--mu-prior"), by_parameter(sigma, names, "--sigma-prior")
    for (name, own), mean, width in zip(shared.items(), *given, strict=True):
        means[name] = own if mean is None else Range.of(mean, own.origin)
        widths[name] = Range.of(Uniform(0, (own.high - own.low) / 2) if width is None else width)
        if widths[name].low < 0:
            raise InputError(f"the prior on sigma, {widths[name]}, is negative. Start it at 0.")
    if all(prior.fixed for prior in (*means.values(), *widths.values())):
        raise InputError("the priors fix both mu and sigma. Give one of them a range.")
    return means, widths


def _comparisons(fits: Fits) -> list[Comparison]:
    return [Comparison(f.alternative, f.ln_bayes_factor, f.gr_quantile) for f in fits.values()]


def furthest_first(names: Sequence[str], fits: Fits) -> list[str]:
    """The events, by how far they lie from GR."""
    return sorted(names, key=lambda name: -max(fit.shares[name] for fit in fits.values()))


def judged(
    parameters: tuple[Parameter, ...],
    events: Sequence[JointEvent],
    fit: Callable[[Sequence[str]], Fits],
) -> JointCombination:
    """`fit` takes the names of the events to keep."""
    names = tuple(event.name for event in events)
    fits, explained = fit(names), explained_events({e.name: e.verdict for e in events})
    others = [event for event in events if event.name not in explained]
    rest = judged(parameters, others, fit) if explained and others else None

    def without(left_out: str) -> list[Comparison]:
        return _comparisons(fit([name for name in names if name != left_out]))

    suspects = furthest_first(names, fits)
    verdict = judge(
        _comparisons(fits), suspects, without, explained, rest.verdict if rest else None
    )
    return JointCombination(parameters, names, fits, verdict, (), explained, rest)
