"""A released analysis's config file, bilby_pipe's or LALInference's, as ini settings.

Only numbers and known names are passed on, so a file cannot choose what is opened or imported.
"""

import math
import re
from dataclasses import dataclass
from typing import Any, NoReturn

import h5py
import numpy as np
from bilby_pipe.utils import BilbyPipeError, convert_string_to_dict

from ...combine.readers import whole
from ...errors import InputError
from ...prior_text.cosmologies import checked_name
from ...sources.approximants import approximant_name, check_approximant
from ..ini import plain_key

DETECTOR = re.compile(r"\b[A-Z]\d\b")
_NUMBERS = {
    "duration": ("duration", "seglen"),
    "post-trigger-duration": ("post-trigger-duration",),
    "sampling-frequency": ("sampling-frequency", "srate"),
    "tukey-roll-off": ("tukey-roll-off",),
    "reference-frequency": ("reference-frequency", "fref"),
}
_BAND = {"minimum-frequency": "flow", "maximum-frequency": "fhigh"}
_PN_ORDER = re.compile(r"(pseudoFour|(zero|one|two|three)(PointFive)?)PN$")
_ORDERS = {"pn-spin-order": -1, "pn-tidal-order": -1, "pn-phase-order": -1, "pn-amplitude-order": 0}


def text_of(node: Any) -> str:
    """As an ini file has it. A config that came from a bilby result has lists and groups too."""
    if isinstance(node, h5py.Group):
        return "{" + ", ".join(f"{key}: {text}" for key, text in texts_in(node).items()) + "}"
    items = [
        item.decode(errors="replace") if isinstance(item, bytes) else str(item)
        for item in np.ravel(whole(node))
    ]
    return items[0].strip() if len(items) == 1 else f"[{', '.join(items)}]"


def texts_in(group: Any) -> dict[str, str]:
    """Empty if it is absent, or is the placeholder that PESummary writes for an empty group."""
    if not isinstance(group, h5py.Group):
        return {}
    return {key: text_of(node) for key, node in group.items() if node is not None}


@dataclass(frozen=True)
class Config:
    lines: dict[str, str]
    """Of all sections, by lower-case hyphenated key. LALInference's flags have empty values."""

    def text(self, *keys: str) -> str | None:
        """The value of the first of these keys that has one."""
        values = (self.lines.get(key, "") for key in keys)
        unset = ("", "none", "nan", "[]", "{}", "[none]")
        return next((value for value in values if value.lower() not in unset), None)

    def number(self, *keys: str, or_name: bool = False) -> float | None:
        """With `or_name`, other text counts as no value."""
        text = self.text(*keys)
        value = _number(text)
        if text is not None and value is None and not or_name:
            self.unreadable(*keys)
        return value

    def dictionary(self, *keys: str) -> dict[str, Any]:
        try:
            return dict(convert_string_to_dict(self.text(*keys) or "{}"))
        except BilbyPipeError, TypeError, ValueError, IndexError:
            self.unreadable(*keys)

    def by_detector(self, detectors: list[str], *keys: str) -> dict[str, Any]:
        """A setting that is one value for all of them, or a dictionary."""
        text = self.text(*keys)
        if text is None:
            return {}
        return self.dictionary(*keys) if "{" in text else dict.fromkeys(detectors, text)

    def unreadable(self, *keys: str) -> NoReturn:
        key = next(key for key in keys if self.text(key))
        raise InputError(
            f"cannot read '{key} = {self.lines[key][:100]}' in its config. Choose another "
            "analysis with --table, or write an ini file."
        ) from None


def _number(value: Any) -> float | None:
    try:
        number = float(value)
    except TypeError, ValueError:
        return None
    return number if math.isfinite(number) else None


def config_of(analysis: Any) -> Config:
    root = analysis.get("config_file")
    sections = dict(root) if isinstance(root, h5py.Group) else {}
    if "engine" in sections:  # LALInference's other sections use the same keys for other things
        sections = {name: sections.get(name) for name in ("analysis", "engine", "lalinference")}
    return Config(
        {
            plain_key(key): text
            for section in sections.values()
            for key, text in texts_in(section).items()
        }
    )


def settings_in(config: Config, analysis: Any, notes: list[str]) -> dict[str, Any]:
    """The network, segment, band, waveform and cosmology, as far as the file gives them."""
    listed = config.text("detectors", "ifos") or ""
    psds = analysis.get("psds")
    names = listed or (" ".join(psds) if isinstance(psds, h5py.Group) else "")
    detectors = list(dict.fromkeys(DETECTOR.findall(names.upper())))
    settings: dict[str, Any] = {"detectors": detectors or None}
    settings |= {setting: config.number(*keys) for setting, keys in _NUMBERS.items()}
    settings |= {setting: _band_ends(config, setting, detectors, notes) for setting in _BAND}
    settings |= _waveform(config, analysis, notes)
    if cosmology := config.text("cosmology"):
        try:
            settings["cosmology"] = checked_name(cosmology)
        except InputError:
            notes.append("the release's cosmology is not a named one, and is left out.")
    return {key: value for key, value in settings.items() if value is not None}


def _band_ends(
    config: Config, setting: str, detectors: list[str], notes: list[str]
) -> dict[str, float] | None:
    given = config.by_detector(detectors, setting, _BAND[setting])
    ends = {name: end for name in detectors if (end := _number(given.get(name))) is not None}
    if len(ends) < len({*detectors} & {*given}):
        config.unreadable(setting, _BAND[setting])
    if ends and len(ends) < len(detectors):
        notes.append(f"the release's {setting} lacks a detector, and is left out.")
        return None
    return ends or None


def _waveform(config: Config, analysis: Any, notes: list[str]) -> dict[str, Any]:
    name = config.text("waveform-approximant", "approx", "approximant")
    if name is None and isinstance(analysis.get("approximant"), h5py.Dataset):
        name = Config({"approximant": text_of(analysis["approximant"])}).text("approximant")
    if name is None:
        return {}
    name = approximant_name(_PN_ORDER.sub("", name.strip("'\"")))
    try:
        check_approximant(name)
    except InputError:
        notes.append(f"the release's waveform, {name[:60]}, is not one of LAL's, and is left out.")
        return {}

    given = config.dictionary("waveform-arguments-dict")
    arguments = {
        key: value
        for key, value in given.items()
        if str(key).isidentifier() and isinstance(value, int | float) and math.isfinite(value)
    }
    if others := [str(key) for key in given if key not in arguments]:
        notes.append(f"waveform arguments that are not numbers are left out: {', '.join(others)}.")
    # bilby_pipe passes these to the waveform in the same way, from lines of their own.
    for key, usual in _ORDERS.items():
        if (order := config.number(key)) is not None and order != usual:
            arguments.setdefault(key.replace("-", "_"), int(order))
    starts = config.by_detector([], "minimum-frequency")
    start = _number(starts.pop("waveform", None))
    if start and all(start < (_number(end) or 0) for end in starts.values()):
        arguments.setdefault("minimum_frequency", start)

    numbers = [int(part) for part in re.findall(r"-?\d+", config.text("mode-array") or "")]
    if len(numbers) % 2:
        config.unreadable("mode-array")
    return {
        "waveform-approximant": name,
        "waveform-arguments-dict": arguments or None,
        "mode-array": [numbers[i : i + 2] for i in range(0, len(numbers), 2)] or None,
    }
