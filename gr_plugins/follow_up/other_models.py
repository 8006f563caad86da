"""GR with the user's priors opened, with more physics, or with another waveform model."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from bilby.core.prior import ConditionalPriorDict, PowerLaw, Sine, Uniform

from ..diagnostics.cautions import better_fit_outside, edges_pressed
from ..problem.prior_names import ISOTROPIC, is_isotropic
from ..problem.problem import Problem, exact_likelihood
from ..results.stored import Hypothesis
from ..sources import Model
from ..sources.approximants import FAMILIES, approximant_name, precesses
from ..sources.lal_waveform import BlackHoles
from ..sources.marginalisation import probe_draws
from ..sources.parameters import (
    DISTANCES,
    MASSES,
    SPINS,
    constraint_keys,
    free_keys,
    with_derived,
)
from ..theories.registry import GR

type Range = tuple[float, float]

_TIDES = "_NRTidalv2"
_LEAST_RATIO, _MOST_SPIN = 0.1, 0.95
_WIDE_RATIOS, _WIDE_SPINS, _WIDE_TILTS = 0.6, 0.9, 0.3  # the ranges that a few draws span
_DISTANCE_REACH, _TIME_REACH = 5.0, 0.1  # a factor, and seconds


def chirp_masses(gr: Hypothesis, theory: Hypothesis) -> Range:
    """Those that another model might need. They are GR's alone, if that serves the theory too."""
    masses = [*np.quantile(gr.posterior["chirp_mass"], [0.01, 0.99])]
    masses += [outside.chirp_mass] if (outside := better_fit_outside(gr)) else []

    def around(values: list[float]) -> Range:
        # Spin trades against chirp mass, the less the longer the signal is.
        slack = min(0.3, 0.004 * min(values) ** (5 / 3))
        return min(values) * (1 - slack), max(values) * (1 + slack)

    theirs = np.quantile(theory.posterior["chirp_mass"], [0.01, 0.99])
    low, high = around(masses)
    return (low, high) if low < theirs[0] and theirs[1] < high else around([*masses, *theirs])


def _approximant(problem: Problem) -> str:
    """Nothing, if the baseline is not LAL's."""
    baseline = problem.model.baseline
    if not isinstance(baseline, BlackHoles):
        return ""
    return approximant_name(baseline.approximant(problem.settings))


def narrow_priors(problem: Problem, gr: Hypothesis) -> list[str]:
    """What the priors may keep from GR."""
    draws, priors = with_derived(probe_draws(problem.priors), problem.model.theory), problem.priors
    pressed, free = {key for key, _ in edges_pressed(problem, gr.posterior)}, {*free_keys(priors)}
    name, spinning = _approximant(problem), "a_1" in problem.model.arguments
    narrow = {
        "masses": np.ptp(draws["mass_ratio"]) < _WIDE_RATIOS
        or len(free & {*MASSES}) < 2
        or pressed & {*MASSES}
        or {*constraint_keys(priors)} & {*MASSES}
        or better_fit_outside(gr),
        "spins": spinning and min(np.ptp(draws["chi_1"]), np.ptp(draws["chi_2"])) < _WIDE_SPINS,
        "tilts": name and precesses(name) and np.ptp(draws["chi_p"]) < _WIDE_TILTS,
        "distance": pressed & {*DISTANCES} or not free & {*DISTANCES},
        "time": any(
            key.endswith("_time") and key in pressed | ({*priors} - free) for key in priors
        ),
        "angles": any(not is_isotropic(key, priors[key]) for key in ISOTROPIC.keys() & {*priors}),
    }
    return [group for group, is_narrow in narrow.items() if is_narrow]


def opened(problem: Problem, gr: Hypothesis, masses: Range, approximant: str = "") -> Problem:
    """With wide priors, on its own waveform or on this one."""
    model, settings = problem.model, problem.exact.waveform_generator.waveform_arguments
    if approximant:
        model = Model("binary_neutron_star" if _TIDES in approximant else "binary_black_hole", GR)
        settings = {key: value for key, value in settings.items() if key.endswith("_frequency")}
        settings |= {"waveform_approximant": approximant, "catch_waveform_errors": True}
    priors: dict[str, Any] = {"chirp_mass": Uniform(*masses)}
    priors["mass_ratio"] = Uniform(min(_LEAST_RATIO, gr.posterior["mass_ratio"].min()), 1)
    name = approximant or _approximant(problem)
    for body in "12" if name else "":
        if precesses(name):
            priors |= {f"a_{body}": Uniform(0, _MOST_SPIN), f"tilt_{body}": Sine()}
            priors |= {key: ISOTROPIC["phase"](key) for key in ("phi_12", "phi_jl")}
        else:
            priors[f"chi_{body}"] = Uniform(-_MOST_SPIN, _MOST_SPIN)
    distances = gr.posterior["luminosity_distance"]
    reach = distances.min() / _DISTANCE_REACH, distances.median() * _DISTANCE_REACH
    priors["luminosity_distance"] = PowerLaw(2, *reach)
    time, network = f"{problem.exact.time_reference}_time", problem.network
    times = gr.posterior[time].median() + np.array([-_TIME_REACH, _TIME_REACH])
    priors[time] = Uniform(
        *(network.start_time + (times - network.start_time).clip(0, network.duration))
    )
    replaced = {*MASSES, *DISTANCES, *(SPINS if name else ()), *constraint_keys(problem.priors)}
    known = {"theta_jn", "phase"} | {*model.arguments}
    own = {*problem.model.baseline.arguments} - known  # an own model's, which LAL's lack
    for key in [key for key in problem.priors if key not in replaced | own | {*priors}]:
        priors[key] = ISOTROPIC[key](key) if key in ISOTROPIC else problem.priors[key]
    exact = exact_likelihood(network, model, settings, **problem.frames)
    return Problem(exact, ConditionalPriorDict(priors))


def other_waveforms(problem: Problem) -> Iterator[tuple[str, str]]:
    """What each adds to the baseline, and its name. The cheapest comes first."""
    name, stars = _approximant(problem), "lambda_1" in problem.model.arguments
    stem, tides = name.partition("_NRTidal")[0], _TIDES * stars
    family = FAMILIES.get(stem)
    if not name or stem == "TaylorF2":
        yield "spins and the merger", f"IMRPhenomXAS{tides}"
    tilted = bool(name) and precesses(name)
    modes = stars or bool(family and family.modes and not problem.settings.get("mode_array"))
    lacking = ["precession"] * (not tilted) + ["higher modes"] * (not modes)
    fullest = f"IMRPhenomXP{tides}" if stars else "IMRPhenomXPHM"
    if lacking:
        yield " and ".join(lacking), fullest
    if lacking and stem.startswith("IMRPhenomX"):
        yield "a second model", f"IMRPhenom{'Pv2' if tilted else 'D'}{tides}"
    elif not lacking:
        second = f"IMRPhenomPv2{tides}" if stars else "IMRPhenomXO4a"
        yield "a second model", second if name == fullest else fullest
