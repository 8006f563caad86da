"""A released analysis's PSDs and calibration envelopes, as text files and the settings for them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from bilby_pipe.utils import CALIBRATION_CORRECTION_TYPE_LOOKUP
from numpy.lib.recfunctions import structured_to_unstructured

from ...arrays import Array
from ...combine.readers import whole
from ...errors import InputError
from ...files import replacing
from .release_config import Config

_STORED_MEAN = re.compile(r"\b(?:mu|peak)=(?:np\.float64\()?(-?\d[\d.]*(?:e[-+]?\d+)?)")


def _tables(analysis: Any, path: str, detectors: list[str], width: int) -> dict[str, Array]:
    """By detector, for those that have one."""
    group, tables = analysis.get(path), {}
    for name in detectors if isinstance(group, h5py.Group) else ():
        node = group.get(name)
        if not isinstance(node, h5py.Dataset) or node.size <= 1:
            continue
        rows = whole(node)
        rows = structured_to_unstructured(rows) if rows.dtype.names else rows
        if rows.ndim != 2 or rows.shape[1] != width or rows.dtype.kind != "f":
            raise InputError(
                f"{node.name} is not a table of {width} numbers a row. Choose another analysis "
                "with --table, or write an ini file."
            )
        tables[name] = rows
    return tables


def _written(tables: Mapping[str, Array], folder: Path, kind: str) -> dict[str, Path]:
    paths = {name: folder / f"{name}_{kind}.txt" for name in tables}
    for name, path in paths.items():
        with replacing(path) as draft:
            np.savetxt(draft, tables[name])
    return paths


def psds_of(
    analysis: Any, settings: Mapping[str, Any], folder: Path, notes: list[str]
) -> dict[str, Any]:
    """The psd-dict, and each end of the band that the PSDs do not reach."""
    detectors = settings.get("detectors", [])
    psds = _tables(analysis, "psds", detectors, 2)
    if not psds:
        return {}
    if lacking := [name for name in detectors if name not in psds]:
        notes.append(f"the release has no PSD for {', '.join(lacking)}.")
    found: dict[str, Any] = {"psd-dict": _written(psds, folder, "psd")}

    # bilby gave the frequencies beyond a PSD no weight, so they were never part of the analysis.
    nyquist = settings.get("sampling-frequency", 0) / 2
    highs = settings.get("maximum-frequency", dict.fromkeys(detectors, nyquist))
    lows = settings.get("minimum-frequency", {})
    late = {n: float(psds[n][0, 0]) for n in psds if psds[n][0, 0] > lows.get(n, np.inf)}
    early = {n: float(psds[n][-1, 0]) for n in psds if psds[n][-1, 0] < highs[n]}
    found |= {"minimum-frequency": lows | late} if late else {}
    found |= {"maximum-frequency": highs | early} if early else {}
    if narrowed := ", ".join(late | early):
        notes.append(f"the band of {narrowed} is narrowed to that of the release's PSD.")
    return found


def calibration_of(
    analysis: Any,
    config: Config,
    stored_priors: Mapping[str, str],
    settings: Mapping[str, Any],
    folder: Path,
    notes: list[str],
) -> dict[str, Any]:
    """A spline's settings, if the analysis had one and each detector has its envelope."""
    detectors = settings.get("detectors", [])
    # The group calibration_envelope is the posterior, and so is never used.
    converted = _tables(analysis, "priors/calibration", detectors, 7)
    raw = _tables(analysis, "priors/calibration_raw", detectors, 7)
    envelopes = converted | raw
    if not envelopes:
        return {}
    if "calibration-model" in config.lines and config.text("calibration-model") is None:
        notes.append(
            "the release's analysis had no calibration model, so its envelopes are unused."
        )
        return {}
    if lacking := [name for name in detectors if name not in envelopes]:
        notes.append(f"the release has no calibration envelope for {', '.join(lacking)}.")
        return {}

    stated = config.by_detector(detectors, "calibration-correction-type")
    if "calibration-correction-type" in config.lines:
        stated = CALIBRATION_CORRECTION_TYPE_LOOKUP | stated
    kinds = {
        name: _kind_sampled(envelopes[name], _phase_nodes(stored_priors, name))
        or _kind_recorded(raw.get(name), converted.get(name), stated.get(name))
        for name in detectors
    }
    corrected = ", ".join(f"the {kind} in {name}" for name, kind in kinds.items())
    notes.append(f"the calibration envelopes correct {corrected}.")
    nodes = config.number("spline-calibration-nodes", "spcal-nodes")
    nodes = nodes or len(_phase_nodes(stored_priors, detectors[0]))
    return {
        "calibration-model": "CubicSpline",
        "spline-calibration-envelope-dict": _written(envelopes, folder, "calibration"),
        "calibration-correction-type": kinds,
    } | ({"spline-calibration-nodes": int(nodes)} if nodes else {})


def _phase_nodes(stored_priors: Mapping[str, str], detector: str) -> list[list[float]]:
    """The frequency and the prior's mean phase at each node of the analysis's own spline."""
    nodes: list[list[float]] = []
    while True:
        keys = (f"recalib_{detector}_{part}_{len(nodes)}" for part in ("frequency", "phase"))
        means = [_STORED_MEAN.search(stored_priors.get(key, "")) for key in keys]
        if not all(means):
            return nodes
        nodes.append([float(mean[1]) for mean in means if mean])


def _kind_sampled(envelope: Array, nodes: list[list[float]]) -> str | None:
    """The convention that gives the stored priors: the two differ in the sign of the phase."""
    if not nodes:
        return None
    frequencies, means = np.transpose(nodes)
    phases = np.interp(frequencies, envelope[:, 0], envelope[:, 2])
    for kind, sign in (("template", 1), ("data", -1)):
        if np.linalg.norm(means - sign * phases) < 0.5 * np.linalg.norm(phases):
            return kind
    return None


def _kind_recorded(raw: Array | None, converted: Array | None, stated: Any) -> str:
    """PESummary's own copy corrects the template. The original is as the config says."""
    if raw is None:
        return "template"
    if str(stated).lower() in ("data", "template"):
        return str(stated).lower()
    return "template" if converted is not None and np.array_equal(raw, converted) else "data"
