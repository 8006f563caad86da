"""Which parameters need a prior, which have a default, and which the model does not know."""

from collections.abc import Callable
from typing import Any

import numpy as np
from bilby.core.prior import Cosine, Sine, Uniform

from ..errors import InputError, suggestion
from ..priors import describe
from ..sources import Model, model_of
from ..sources.parameters import (
    DISTANCES,
    INCLINATIONS,
    MASSES,
    SPINS,
    constraint_keys,
    fixed_values,
    sky_keys,
    spellings,
)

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


def add_default_priors(priors: Any, model: Model, likelihood: Any) -> list[str]:
    """Fills in isotropic angles and the theory's own priors, and says which it added."""
    angles = ["theta_jn", "psi", "phase", *sky_keys(likelihood, priors)]
    defaults = {key: ISOTROPIC[key](key) for key in angles if OTHER_SPELLING.get(key) not in priors}
    defaults |= {parameter.name: parameter.default_prior for parameter in model.theory.parameters}
    added = {key: prior for key, prior in defaults.items() if key not in priors}
    for key, prior in added.items():
        priors[key] = prior
    isotropic = [key for key in added if key in angles]
    notes = [f"the priors on {', '.join(isotropic)} are the isotropic defaults."] * bool(isotropic)
    others = {key: describe(prior) for key, prior in added.items() if key not in angles}
    return notes + [f"{key} has the default prior {text}." for key, text in others.items()]


def check_names(priors: Any, exact: Any, *, complete: bool) -> None:
    """Refuses priors that bilby would drop. If they should be `complete`, also missing ones."""
    model = model_of(exact.waveform_generator.frequency_domain_source_model)
    if exact.waveform_generator.parameter_conversion not in model.baseline.conversions:
        return  # the user's own conversion may know any name
    given = [key for key in priors if key not in constraint_keys(priors)]
    spinning = "a_1" in model.arguments
    angles = (*sky_keys(exact, priors), "psi", f"{exact.time_reference}_time")
    known = {*spellings(model.arguments), *angles}
    zeros = {key for key, value in fixed_values(priors).items() if value == 0}
    for key in given:
        absent_anyway = key in zeros and key in (*SPINS, "lambda_1", "lambda_2")
        if not (key in known or absent_anyway or key.startswith(("recalib_", "time_jitter"))):
            raise InputError(
                f"{model.path} has no parameter {key}, so its prior would have no effect. "
                + suggestion(key, known)
            )

    if not complete:
        return
    groups = [(MASSES, 2), (DISTANCES, 1), (INCLINATIONS, 1), (("phase", "delta_phase"), 1)]
    groups += [((key,), 1) for key in (*angles, *model.deviations)]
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
