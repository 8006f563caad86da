"""Which parameters need a prior, which have a default, and which the model does not know."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from bilby.core.prior import Cosine, Prior, PriorDict, Sine, Uniform
from bilby.gw import GravitationalWaveTransient
from bilby.gw.detector import InterferometerList

from ..detectors.injection import spline_keys
from ..errors import InputError, suggestion
from ..priors import describe
from ..sources import Model, model_of
from ..sources.parameters import (
    CALIBRATION,
    DISTANCES,
    INCLINATIONS,
    MASSES,
    SPINS,
    constraint_keys,
    dependent_keys,
    fixed_values,
    sky_keys,
    spellings,
)
from ..theories.registry import known_parameters

ISOTROPIC: dict[str, Callable[[str], Any]] = {
    "theta_jn": lambda name: Sine(name=name),
    "zenith": lambda name: Sine(name=name),
    "dec": lambda name: Cosine(name=name),
    "psi": lambda name: Uniform(0, np.pi, name, boundary="periodic"),
    **dict.fromkeys(
        ("phase", "ra", "azimuth"), lambda name: Uniform(0, 2 * np.pi, name, boundary="periodic")
    ),
}
OTHER_SPELLING = {"theta_jn": "cos_theta_jn", "phase": "delta_phase"}


def is_isotropic(key: str, prior: Prior) -> bool:
    """Whether this angle's prior is the usual one. A turn may start anywhere."""
    usual = ISOTROPIC[key](key)
    return type(prior) is type(usual) and bool(np.isclose(prior.width, usual.width, rtol=1e-4))


def pinned_at_gr(priors: PriorDict, model: Model) -> list[str]:
    """Other theories' deviations that are fixed at their GR value, as in a TIGER prior file."""
    return [
        key
        for key, value in fixed_values(priors).items()
        if key not in spellings(model.arguments)
        and key in known_parameters()
        and value == known_parameters()[key].null
    ]


def replace_delta_phase(priors: PriorDict) -> bool:
    """delta_phase is phase ± psi, so over a whole turn a uniform one is a uniform phase."""
    whole_turn = is_isotropic("phase", priors.get("delta_phase"))
    if not whole_turn or "phase" in priors or dependent_keys(priors):
        return False
    del priors["delta_phase"]
    priors["phase"] = ISOTROPIC["phase"]("phase")
    return True


def add_default_priors(priors: PriorDict, model: Model, likelihood: Any) -> list[str]:
    """Fills in isotropic angles and the theory's own priors, and says which it added."""
    angles = ["theta_jn", "psi", "phase", *sky_keys(likelihood, priors)]
    defaults = {key: ISOTROPIC[key](key) for key in angles if OTHER_SPELLING.get(key) not in priors}
    if {"x", "y"} & {*model.polarisations}:  # half a turn changes the sign of these
        defaults["psi"] = ISOTROPIC["phase"]("psi")
    defaults |= {parameter.name: parameter.default_prior for parameter in model.theory.parameters}
    added = {key: prior for key, prior in defaults.items() if key not in priors}
    for key, prior in added.items():
        priors[key] = prior
    isotropic = [key for key in added if key in angles]
    notes = [f"the priors on {', '.join(isotropic)} are the isotropic defaults."] * bool(isotropic)
    others = {key: describe(prior) for key, prior in added.items() if key not in angles}
    return notes + [f"{key} has the default prior {text}." for key, text in others.items()]


def check_names(priors: PriorDict, exact: GravitationalWaveTransient, *, complete: bool) -> None:
    """Refuses priors that bilby would drop. If they should be `complete`, also missing ones."""
    model = model_of(exact.waveform_generator.frequency_domain_source_model)
    if exact.waveform_generator.parameter_conversion not in model.baseline.conversions:
        return  # the user's own conversion may know any name
    given = [key for key in priors if key not in constraint_keys(priors)]
    spinning = "a_1" in model.arguments
    angles = (*sky_keys(exact, priors), "psi", f"{exact.time_reference}_time")
    known = {*spellings(model.arguments), *angles}
    zeros = {key for key, value in fixed_values(priors).items() if value == 0}
    absent_anyway = {*zeros & {*SPINS, "lambda_1", "lambda_2"}, *pinned_at_gr(priors, model)}
    unknown = [
        key
        for key in given
        if not (
            key in known or key in absent_anyway or key.startswith((CALIBRATION, "time_jitter"))
        )
    ]
    if unknown:
        raise InputError("\n  ".join(_why_unused(key, model, exact, known) for key in unknown))

    if not complete:
        return
    _check_calibration(given, exact.interferometers)
    groups = [(MASSES, 2), (DISTANCES, 1), (INCLINATIONS, 1), (("phase", "delta_phase"), 1)]
    usual = spellings(("a_1", "lambda_1", "phase"))
    own = [key for key in model.baseline.arguments if key not in usual]
    groups += [((key,), 1) for key in (*angles, *own, *model.deviations)]
    for body in "12" if spinning else "":
        groups.append(((f"chi_{body}", f"tilt_{body}", f"cos_tilt_{body}"), 1))
        if f"chi_{body}" not in given:
            groups.append(((f"a_{body}", f"chi_{body}"), 1))
    if "lambda_1" in model.arguments:
        groups.append((("lambda_1", "lambda_tilde"), 1))
        groups += [(("lambda_2", "delta_lambda_tilde"), 1)] * ("lambda_tilde" not in given)
    for names, needed in groups:
        present = [name for name in names if name in given]
        if len(present) > needed:
            raise InputError(
                f"the priors on {', '.join(present)} are more than the {needed} needed, so one "
                "would be ignored. Remove one, or make it a Constraint."
            )
        if len(present) < needed and names is MASSES:
            raise InputError(
                f"the masses need two priors, and there is {', '.join(present) or 'none'}. "
                "Give chirp_mass and mass_ratio, mass_1 and mass_2, or another pair."
            )
        if len(present) < needed:
            raise InputError(f"there is no prior for {names[0]}. Add one, or a fixed value.")


def _why_unused(key: str, model: Model, exact: GravitationalWaveTransient, known: set[str]) -> str:
    if key in ("ra", "dec"):
        cause = "reference-frame puts the sky in zenith and azimuth"
        remedy = "Remove it, or remove those two and reference-frame."
    elif key in ("zenith", "azimuth"):
        cause = "the sky is in ra and dec"
        remedy = "Give both zenith and azimuth, and a reference-frame such as H1L1."
    elif re.fullmatch(r"(geocent|[A-Z]+\d*)_time", key):
        cause = f"time-reference is {exact.time_reference}"
        remedy = f"Give {exact.time_reference}_time, or change time-reference."
    else:
        cause, remedy = f"{model.path} has no parameter {key}", suggestion(key, known)
        if key in known_parameters():
            null = known_parameters()[key].null
            remedy = f"Analyse under its theory, or remove it, or fix it at GR's value, {null:g}."
        return f"{cause}, so its prior would have no effect. {remedy}"
    return f"{cause}, so the prior on {key} would have no effect. {remedy}"


def _check_calibration(given: list[str], network: InterferometerList) -> None:
    """Each point of each detector's spline needs a prior, and nothing else takes one."""
    lacking = [ifo.name for ifo in network if not {*spline_keys(ifo)} <= {*given}]
    if lacking:
        raise InputError(
            f"there are no calibration priors for {', '.join(lacking)}. Give every detector an "
            "entry in spline-calibration-envelope-dict, or in both of the uncertainty-dicts."
        )
    used = {key for ifo in network for key in spline_keys(ifo)}
    for key in given:
        if re.fullmatch(rf"{CALIBRATION}\w+_(amplitude|phase)_\d+", key) and key not in used:
            raise InputError(
                f"no detector's calibration spline has {key}, so its prior would have no effect. "
                "Check calibration-model and spline-calibration-nodes."
            )
