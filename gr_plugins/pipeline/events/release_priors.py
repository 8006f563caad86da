"""A released analysis's priors on the source, for a run in the sky frame and geocentric time."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from bilby.core.prior import Constraint, Prior, Uniform
from bilby_pipe.utils import BilbyPipeInternalError, convert_prior_string_input

from ...errors import InputError
from ...prior_text import lines_for_bilby
from ...priors import parse_prior
from ...problem.prior_names import is_isotropic
from ...sources.parameters import CALIBRATION, DISTANCES, INCLINATIONS, MASSES, SPINS, TIDES
from .release_config import Config

_ANGLES = (*INCLINATIONS, "psi", "phase", "delta_phase", "ra", "dec")
_SOURCE = (*MASSES, *SPINS, *TIDES, *DISTANCES, *_ANGLES)
_TIME = re.compile(r"(geocent|[A-Z]\d)_time")
_FOREIGN = re.compile(
    r"FromFile|HealPix|_func|(?<![\w.])(?!(bilby|np|numpy|astropy)\.)[A-Za-z_]\w*\.[A-Za-z_]"
)
"""Text that names a file, a function, or a module other than those that bilby prints."""


def priors_of(
    stored: Mapping[str, str], config: Config, samples: Mapping[str, Any], notes: list[str]
) -> tuple[dict[str, str], str | None]:
    """The first whole set of priors in the file, and the name of its cosmology if it has one."""
    for source, entries in _candidates(stored, config):
        remarks: list[str] = []
        try:
            found = _usable(entries, samples, remarks)
        except InputError as error:
            notes.append(f"{source} cannot be used: {error}")
        else:
            notes += [f"the priors are {source}.", *remarks]
            return found
    return {}, None


def _candidates(
    stored: Mapping[str, str], config: Config
) -> Iterator[tuple[str, Mapping[str, str]]]:
    if stored:
        yield "the release's analytic priors", stored
    if text := config.text("prior-dict"):
        try:
            entries = convert_prior_string_input(text)
        except BilbyPipeInternalError, IndexError, ValueError:
            config.unreadable("prior-dict")
        yield (
            "those of the release's prior-dict",
            {key.strip("'\"").replace("-", "_"): str(value) for key, value in entries.items()},
        )
    if config.text("chirpmass-min", "q-min", "distance-max", "comp-min"):
        yield "LALInference's, within the release's limits", _lalinference(config)


def _parsed(key: str, text: str) -> tuple[str, Prior]:
    """The prior's text, written anew from its values, and the prior."""
    if _FOREIGN.search(text):
        raise InputError(f"that on {key} names a file, a function or another package.")
    try:
        line = lines_for_bilby({key: text})[key]
        return line, parse_prior(line)
    except InputError:
        raise InputError(f"that on {key} cannot be read.") from None


def _is_usual(key: str, text: str) -> bool:
    try:
        prior = _parsed(key, text)[1]
    except InputError:
        return False
    return type(prior) is Uniform if _TIME.fullmatch(key) else is_isotropic(key, prior)


def _usable(
    entries: Mapping[str, str], samples: Mapping[str, Any], notes: list[str]
) -> tuple[dict[str, str], str | None]:
    lines, cosmology, free = {}, None, set()
    for key, text in entries.items():
        if key.startswith((CALIBRATION, "time_jitter")):
            continue
        if key in ("zenith", "azimuth") or _TIME.fullmatch(key):
            if not _is_usual(key, text):
                notes.append(f"the release's prior on {key} is not the usual one, and is left out.")
            continue
        if key not in _SOURCE and not (key.isidentifier() and "Constraint(" in text):
            notes.append(f"the release's prior on {key} is left out: the models lack it.")
            continue
        line, prior = _parsed(key, text)
        # bilby pins a parameter that it marginalises over, and may store it so.
        if prior.is_fixed and not isinstance(prior, Constraint) and _varies(samples, key):
            if key in _ANGLES:
                continue
            raise InputError(f"that on {key} is a fixed value, though its samples vary.")
        lines[key] = line
        free |= set() if isinstance(prior, Constraint) else {key}
        if hasattr(prior, "cosmology") and "cosmology=" in line and "cosmology=None" not in line:
            cosmology = prior.cosmology.name
    if len(free & {*MASSES}) < 2 or not free & {*DISTANCES}:
        raise InputError("they do not cover both masses and the distance.")
    return lines, cosmology


def _varies(samples: Mapping[str, Any], key: str) -> bool:
    return key in samples and bool(np.ptp(samples[key]) > 0)


def _lalinference(config: Config) -> dict[str, str]:
    """Its config has only limits. The shapes are built in: uniform masses, and isotropic spins."""
    flags = config.lines.keys()
    if any(flag.startswith(("tidal", "fix-", "4piece", "4spectral")) for flag in flags):
        return {}  # these change what is sampled
    distance = "PowerLaw(alpha=2, "
    if "distance-prior-uniform" in flags:
        distance = "Uniform("
    elif "distance-prior-comoving-volume" in flags:
        distance = "UniformSourceFrame(name='luminosity_distance', "
    shapes = {
        "chirp_mass": ("UniformInComponentsChirpMass(", "chirpmass", None, None),
        "mass_ratio": ("UniformInComponentsMassRatio(", "q", None, 1),
        "mass_1": ("Constraint(", "comp", None, None),
        "mass_2": ("Constraint(", "comp", None, None),
        "luminosity_distance": (distance, "distance", 1, None),
    }
    priors = {}
    for key, (start, stem, low, high) in shapes.items():
        ends = config.number(f"{stem}-min") or low, config.number(f"{stem}-max") or high
        if None not in ends:
            priors[key] = f"{start}minimum={ends[0]}, maximum={ends[1]})"
    for body in "12":
        most = config.number(f"a-spin{body}-max") or 1
        size = f"Uniform(minimum={max(config.number(f'a-spin{body}-min') or 0, 0)}, maximum={most})"
        if flags & {"disable-spin", "nospin"}:
            priors[f"chi_{body}"] = "0"
        elif "alignedspin-zprior" in flags:
            priors[f"chi_{body}"] = f"AlignedSpin(a_prior={size})"
        elif "aligned-spin" in flags:
            least = config.number(f"a-spin{body}-min")
            priors[f"chi_{body}"] = f"Uniform({-1 if least is None else least}, {most})"
        else:
            priors |= {f"a_{body}": size, f"tilt_{body}": "Sine()"}
    turn = "Uniform(minimum=0, maximum=2 * np.pi, boundary='periodic')"
    return priors | (dict.fromkeys(("phi_12", "phi_jl"), turn) if "a_1" in priors else {})
