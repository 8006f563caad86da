"""An ini file's priors, with those that its other settings add or leave unused."""

from typing import Any

import bilby
from bilby.core.prior import PriorDict, Uniform
from bilby.gw.cosmology import get_cosmology

from ..errors import InputError, blaming
from ..inference.prior_names import ISOTROPIC, is_isotropic, pinned_at_gr, replace_delta_phase
from ..priors import parse_priors
from ..sources import Model
from .ini import Ini
from .stage import imported


def prior_class(ini: Ini) -> type:
    name = ini.args.default_prior
    if "." in name:
        return imported(ini, "default_prior", PriorDict)
    kind = (vars(bilby.core.prior) | vars(bilby.gw.prior)).get(name)
    if not (isinstance(kind, type) and issubclass(kind, PriorDict)):
        ini.refuse("default_prior", f"bilby has no PriorDict {name}. Use BBHPriorDict")
    return kind


def priors_in(ini: Ini) -> Any:
    """Those that the prior-file or prior-dict gives."""
    source, entries = ini.prior_lines()
    kind = prior_class(ini)
    with blaming(source):
        priors = parse_priors(entries, kind)
    for key, prior in priors.items():
        if hasattr(prior, "cosmology") and not prior.cosmology.is_equivalent(get_cosmology()):
            raise InputError(
                f"the prior on {key} has another cosmology than the ini. Use one"
                + (f", as by cosmology = {name}." if (name := prior.cosmology.name) else ".")
            )
    return priors


def fit_to_settings(priors: Any, ini: Ini, stage: Any, model: Model) -> None:
    """Adds the time and the calibration, and restates the rest for the frames and likelihood."""
    for key in pinned_at_gr(priors, model):
        del priors[key]
    _fit_sky(priors, ini, stage)
    _fit_time(priors, ini, stage)
    for key, prior in (stage.calibration_prior or {}).items():
        priors[key] = prior
    if not ini.bilbys_likelihood and replace_delta_phase(priors):
        ini.notes.append("the uniform delta_phase is sampled as a uniform phase, which it equals.")
    if "enforce_signal_duration" in ini.named and ini.args.enforce_signal_duration:
        try:
            bilby.gw.prior.BBHPriorDict(dict(priors)).validate_prior(
                ini.args.duration, stage.minimum_frequency
            )
        except ValueError as error:
            ini.refuse("enforce_signal_duration", f"{error} Raise duration, or narrow the masses")


def _fit_sky(priors: Any, ini: Ini, stage: Any) -> None:
    """As in bilby_pipe, an isotropic sky moves to the reference-frame, and no other does."""
    if stage.reference_frame == "sky":
        return
    equatorial = [key for key in ("ra", "dec") if key in priors]
    framed = [key for key in ("zenith", "azimuth") if key in priors]
    if all(is_isotropic(key, priors[key]) for key in equatorial):
        if equatorial:
            ini.notes.append(
                f"the isotropic priors on {' and '.join(equatorial)} are unused, because "
                "reference-frame puts the sky in zenith and azimuth."
            )
        for key in equatorial:
            del priors[key]
        for key in ("zenith", "azimuth"):
            if key not in priors:
                priors[key] = ISOTROPIC[key](key)
    elif not framed:
        stage.reference_frame = "sky"
        ini.notes.append("reference-frame has no effect, because the priors set ra or dec.")
    else:
        ini.refuse(
            "reference_frame",
            f"the priors restrict ra or dec and also give {' and '.join(framed)}. Keep one pair",
        )


def _fit_time(priors: Any, ini: Ini, stage: Any) -> None:
    if stage.time_parameter not in priors:
        if ini.args.deltaT <= 0:
            raise InputError("deltaT must be positive. To fix the time, do so in the priors.")
        priors[stage.time_parameter] = stage.create_time_prior()
    used, spare = priors[stage.time_parameter], priors.get("geocent_time")
    if spare is not used and type(spare) is type(used) is Uniform:
        shift = max(abs(used.minimum - spare.minimum), abs(used.maximum - spare.maximum))
        if shift < 1e-3:
            del priors["geocent_time"]
            ini.notes.append(
                f"the prior on geocent_time is unused, because time-reference puts the same "
                f"window on {stage.time_parameter}."
            )
