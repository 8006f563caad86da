"""From a blueprint to the ini file of gr-plugins run."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import InputError, blaming
from ..pipeline.analysis import models_of
from ..pipeline.ini import as_lines, read_ini
from ..pipeline.ini_sampling import method_in
from ..pipeline.stage import checked_arguments, model_in
from .blueprint import Blueprint, as_number, refuse
from .priors import prior_settings

_AS_THEY_ARE = {
    "cosmology": ("cosmology",),
    "data-format": ("data.format",),
    "data-find-url": ("data.datafind url",),
    "tukey-roll-off": ("likelihood.roll off time", "likelihood.roll off"),
    "time-reference": ("likelihood.time reference",),
    "reference-frame": ("likelihood.reference frame",),
    "likelihood-type": ("likelihood.type",),
    "extra-likelihood-kwargs": ("likelihood.kwargs",),
    "frequency-domain-source-model": ("likelihood.frequency domain source model",),
    **{
        f"{name}-marginalization": (
            f"likelihood.marginalization.{name}",
            f"likelihood.marginalisation.{name}",
        )
        for name in ("distance", "phase", "time", "calibration")
    },
    "waveform-approximant": ("waveform.approximant",),
    "reference-frequency": ("waveform.reference frequency",),
    "mode-array": ("waveform.mode array",),
    "waveform-arguments-dict": ("waveform.arguments",),
    "waveform-generator": ("waveform.generator",),
    "generation-function": ("waveform.generation function",),
    "conversion-function": ("waveform.conversion function",),
    "enforce-signal-duration": ("waveform.enforce signal duration",),
    **{f"pn-{name}-order": (f"waveform.pn {name} order",) for name in ("spin", "phase", "tidal")},
    "pn-amplitude-order": ("waveform.pn amplitude order", "priors.amplitude order"),
    "sampler": ("sampler.sampler",),
    "sampler-kwargs": ("sampler.sampler kwargs",),
    "sampling-seed": ("sampler.seed",),
    "request-cpus": ("scheduler.request cpus",),
}
_SPLINE = {
    "calibration-correction-type": "data.calibration.correction type",
    "calibration-prior-boundary": "priors.calibration.boundary",
    "spline-calibration-nodes": "likelihood.calibration.nodes",
}
_POST_TRIGGER = 2  # seconds, in asimov as in bilby_pipe


def ini_text(
    blueprint: Blueprint,
    label: str,
    rundir: Path,
    assets: Mapping[str, Any],
    folders: Sequence[Path],
) -> str:
    """`assets` are from the analyses that this one needs. Relative paths are in the `folders`."""
    detectors = blueprint.needed("interferometers")
    if not isinstance(detectors, list) or not all(str(name).isalnum() for name in detectors):
        refuse("interferometers", "it is not a list such as [H1, L1]. Give one")
    settings = {"label": label, "outdir": rundir, "detectors": detectors}
    settings |= _segment(blueprint) | _band(blueprint, detectors)
    for part in (_strain, _psds, _calibration):
        settings |= part(blueprint, _Files(detectors, assets, folders))
    for key, paths in _AS_THEY_ARE.items():
        settings[key] = _one_line(paths[0], blueprint.get(*paths))
    return as_lines(settings | prior_settings(blueprint.needed("priors")))


def check(text: str, theories: list[str]) -> None:
    """Makes those of the run's checks that need no data, so that a job does not queue to fail."""
    with blaming("in the ini file that it makes"):
        ini = read_ini(Path("analysis.ini"), text)
        if model := ini.attempt(model_in, ini):
            ini.attempt(models_of, model, theories)
        checked_arguments(ini)
        ini.attempt(method_in, ini)
        ini.stop_if_refused()


def _one_line(path: str, value: Any) -> Any:
    """Unless the ini's parser would take part of it for a comment, or join the next line to it."""
    text = as_lines({"": value}).removesuffix("\n")
    if not text.isprintable() or "#" in text or text.rstrip().endswith((",", "{")):
        refuse(path, "an ini file cannot hold its #, line break or final comma. Remove that")
    return value


def _segment(blueprint: Blueprint) -> dict[str, Any]:
    places = {
        "trigger-time": ("event time",),
        "duration": ("data.segment length", "likelihood.segment length"),
        "sampling-frequency": ("likelihood.sample rate",),
    }
    segment: dict[str, Any] = {}
    for key, paths in places.items():
        blueprint.needed(*paths)
        segment[key] = blueprint.number(*paths)
    if blueprint.number("likelihood.segment length") not in (None, segment["duration"]):
        refuse("likelihood.segment length", "'data.segment length' differs. Keep one")
    # asimov fills this in by itself, whatever the post trigger time is.
    start = blueprint.number("likelihood.segment start")
    usual = segment["trigger-time"] - segment["duration"] + _POST_TRIGGER
    if start is not None and abs(start - usual) > 1e-3:
        refuse("likelihood.segment start", "it has no effect. Give 'likelihood.post trigger time'")
    return segment | {"post-trigger-duration": blueprint.number("likelihood.post trigger time")}


def _by_detector(path: str, value: Any, detectors: list[str]) -> dict[str, Any]:
    """An event may list more detectors than one of its analyses uses."""
    if value is not None and not isinstance(value, Mapping):
        refuse(path, "it is not of the form {H1: value, L1: value}. Give one a detector")
    return {name: value[name] for name in detectors if value and value.get(name) is not None}


def _frequencies(path: str, value: Any, detectors: list[str]) -> dict[str, float]:
    given = value if isinstance(value, Mapping) else dict.fromkeys(detectors, value)
    ends = {name: end for name in detectors if (end := as_number(given.get(name))) is not None}
    if value is not None and len(ends) < len(detectors):
        refuse(path, f"it is not a number for each of {', '.join(detectors)}. Give those")
    return ends


def _band(blueprint: Blueprint, detectors: list[str]) -> dict[str, Any]:
    band = {}
    for end in ("minimum", "maximum"):
        paths = f"likelihood.{end} frequency", f"quality.{end} frequency"
        value = blueprint.needed(*paths) if end == "minimum" else blueprint.get(*paths)
        band[f"{end}-frequency"] = _frequencies(paths[0], value, detectors)
    starts = "waveform.minimum frequency", "waveform.start frequency", "likelihood.start frequency"
    if start := _frequencies(starts[0], blueprint.get(*starts), detectors):
        if min(start.values()) > min(band["minimum-frequency"].values()):
            refuse(starts[0], "it is above 'likelihood.minimum frequency'. Lower it")
        band["minimum-frequency"]["waveform"] = min(start.values())
    return {key: ends or None for key, ends in band.items()}


class _Files:
    """Finds each detector's files."""

    def __init__(
        self, detectors: list[str], assets: Mapping[str, Any], folders: Sequence[Path]
    ) -> None:
        self.detectors, self.assets, self._folders = detectors, assets, folders

    def of(self, path: str, value: Any) -> dict[str, Any]:
        return {
            name: [self._whole(path, each) for each in entry]
            if isinstance(entry, list)
            else self._whole(path, entry)
            for name, entry in _by_detector(path, value, self.detectors).items()
        }

    def _whole(self, path: str, name: Any) -> Path:
        places = [(folder / str(name)).absolute() for folder in self._folders]
        found = next((place for place in places if place.is_file()), None)
        if found is None:
            refuse(path, f"there is no file {name}. Check the path")
        if re.search(r"""[][{},#'"]""", str(found)) or not str(found).isprintable():
            refuse(path, f"an ini file cannot hold the path {str(found)!r}. Use a plainer one")
        return found


def _strain(blueprint: Blueprint, files: _Files) -> dict[str, Any]:
    given = blueprint.get("data.data files")
    given = given or files.assets.get("data files") or files.assets.get("frames")
    paths = files.of("data.data files", given)
    names = {}
    for key, path in (("channel-dict", "data.channels"), ("frame-type-dict", "data.frame types")):
        entries = _by_detector(path, blueprint.get(path), files.detectors)
        names[key] = {name: str(text).removeprefix(f"{name}:") for name, text in entries.items()}
        if not all(re.fullmatch(r"[\w.:-]+", text) for text in names[key].values()):
            refuse(path, "a name may hold only letters, digits and ._:-. Correct it")
    if paths:
        blueprint.get("data.cache files")  # they list the same frames, for other pipelines
    if lacking := [
        name for name in files.detectors if name not in (paths or names["channel-dict"])
    ]:
        raise InputError(
            f"there are no data for {', '.join(lacking)}. Give every detector 'data.data files', "
            "or 'data.channels' alone."
        )
    return {key: value or None for key, value in (names | {"data-dict": paths}).items()}


def _psds(blueprint: Blueprint, files: _Files) -> dict[str, Any]:
    length, window = (blueprint.number(f"likelihood.{key} length") for key in ("psd", "window"))
    if given := files.assets.get("psds"):
        psds = files.of("psds", given)
        if lacking := [name for name in files.detectors if name not in psds]:
            refuse("psds", f"{', '.join(lacking)} has none. Give one a detector")
        return {"psd-dict": psds}  # the two lengths were for whatever made these
    if files.assets.get("xml psds"):
        refuse("xml psds", "only text files are read. Give 'psds'")
    duration = blueprint.number("data.segment length", "likelihood.segment length")
    if window not in (None, duration):
        refuse("likelihood.window length", "a PSD's windows are as long as the segment. Remove it")
    if length is None or not duration:
        return {}
    if length % duration or length < 2 * duration:
        refuse("likelihood.psd length", "it is not two or more whole segments. Raise it")
    return {"psd-length": round(length / duration)}


def _calibration(blueprint: Blueprint, files: _Files) -> dict[str, Any]:
    given = blueprint.get("data.calibration") or files.assets.get("calibration")
    wanted = blueprint.get("likelihood.calibration.sample")
    if not isinstance(wanted, bool | None):
        refuse("likelihood.calibration.sample", "it is neither true nor false. Give one")
    details = {key: _one_line(path, blueprint.get(path)) for key, path in _SPLINE.items()}
    if wanted is False or not (wanted or given):
        return {}
    envelopes = files.of("data.calibration", given)
    if lacking := [name for name in files.detectors if name not in envelopes]:
        raise InputError(
            f"'data.calibration' has no envelope for {', '.join(lacking)}. Give one a detector, "
            "or set 'likelihood.calibration.sample' to false."
        )
    settings = {"calibration-model": "CubicSpline", "spline-calibration-envelope-dict": envelopes}
    return settings | details
