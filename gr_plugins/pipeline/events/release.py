"""The settings with which the collaboration analysed an event, from its PESummary release file."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ...combine.readers import choose, columns_of, sample_tables
from ...errors import InputError, blaming
from ...files import existing
from .release_config import Config, config_of, settings_in, texts_in
from .release_priors import priors_of
from .release_tables import calibration_of, psds_of

_PREFERRED = "IMRPhenomXPHM"
_EVENT = re.compile(r"GW\d{6}(?:_\d{6})?(?!\d)")
_PARTS = ("config_file", "psds", "priors/analytic", "priors/calibration")


@dataclass(frozen=True)
class Release:
    name: str | None
    """The event's name, if the file or its file name gives one."""
    gps: float
    """The config's trigger time, or else the posterior's median geocent_time."""
    chirp_mass: float | None
    """The posterior's median, in the detector frame."""
    settings: dict[str, Any]
    """Ini settings, by bilby_pipe's hyphenated keys."""
    priors: dict[str, str]
    """Prior text by parameter. Empty unless the file has a usable set."""
    notes: list[str]
    """What was taken, from which analysis, and what was absent."""


def read_release(path: Path, folder: Path, table: str | None = None) -> Release:
    """`table` chooses among the file's analyses. The PSDs and envelopes are written to `folder`."""
    if not h5py.is_hdf5(existing(path)):
        raise InputError(f"{path}: this is not an HDF5 file. Give a PESummary release file.")
    with blaming(path):
        try:
            with h5py.File(path) as file:
                return _release(file, Path(path), Path(folder).resolve(), table)
        except InputError:
            raise
        except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
            if getattr(error, "filename", None):  # of a file that we write: h5py names none
                raise
            raise InputError(
                f"cannot read it ({str(error)[:100]}). It may be cut short. Download it again."
            ) from None


def _release(file: Any, path: Path, folder: Path, table: str | None) -> Release:
    posteriors = {
        label: node
        for label, node in sample_tables(file).items()
        if "/posterior_samples" in node.name
    }
    if not posteriors:
        raise InputError("there is no PESummary analysis in it. Give an event's release file.")
    label = _chosen({label: node.parent for label, node in posteriors.items()}, table)
    analysis, samples = posteriors[label].parent, columns_of(posteriors[label])
    config = config_of(analysis)
    gps = config.number("trigger-time", "trigtime", or_name=True) or _median(
        samples, "geocent_time"
    )
    if gps is None:
        raise InputError(
            f"{label} has neither a trigger time nor samples of geocent_time. Choose another "
            "analysis with --table, or write an ini file."
        )

    notes: list[str] = []
    stored_priors = texts_in(analysis.get("priors/analytic"))
    settings = settings_in(config, analysis, notes)
    priors, cosmology = priors_of(stored_priors, config, samples, notes)
    settings |= {"cosmology": cosmology} if cosmology else {}
    settings |= psds_of(analysis, settings, folder, notes)
    settings |= calibration_of(analysis, config, stored_priors, settings, folder, notes)
    if priors and re.search(r"[-_]cosmo\b", path.stem):
        notes.append(
            "the samples in a _cosmo file are reweighted in distance. The distance prior here is "
            "the stored one, from before that."
        )
    notes[:0] = _inventory(f"{label} in {path.name}", settings, priors)
    return Release(
        _name(path, config), gps, _median(samples, "chirp_mass"), settings, priors, notes
    )


def _has_settings(analysis: Any) -> bool:
    return any(isinstance(part, h5py.Group) and len(part) for part in map(analysis.get, _PARTS))


def _chosen(analyses: Mapping[str, Any], table: str | None) -> str:
    # A Mixed analysis pools the others' samples. Any settings in it are copies of one of theirs.
    own = [
        label
        for label, analysis in analyses.items()
        if _has_settings(analysis) and "mixed" not in label.lower()
    ]
    if table is not None:
        label = choose(list(analyses), table)
        if own and label not in own:
            raise InputError(
                f"{label} has no settings of its own. Choose {' or '.join(own)} with --table."
            )
        return label
    preferred = [label for label in own if _PREFERRED.lower() in label.lower()]
    plain = [label for label in preferred if label.lower().endswith(_PREFERRED.lower())]
    for labels in (plain, preferred, own):
        if len(labels) == 1:
            return labels[0]
    return choose(own or list(analyses), None)


def _median(samples: Mapping[str, Any], name: str) -> float | None:
    values = np.asarray(samples.get(name, ()), float)
    finite = values[np.isfinite(values)]
    return float(np.median(finite)) if finite.size else None


def _name(path: Path, config: Config) -> str | None:
    places = (path.name, *(config.text(key) or "" for key in ("label", "trigger-time")))
    return next((found[0] for text in places if (found := _EVENT.search(text))), None)


def _inventory(source: str, settings: Mapping[str, Any], priors: Mapping[str, str]) -> list[str]:
    parts = {
        "PSDs": "psd-dict" in settings,
        "calibration envelopes": "calibration-model" in settings,
        "duration": "duration" in settings,
        "band": "minimum-frequency" in settings,
        "waveform": "waveform-approximant" in settings,
        "priors": bool(priors),
    }
    taken = ", ".join(part for part, there in parts.items() if there)
    absent = ", ".join(part for part, there in parts.items() if not there)
    notes = [f"taken from {source}: {taken}."] if taken else []
    return notes + [f"not given by {source}: {absent}."] * bool(absent)
