"""An analysis's settings in asimov's ledger. Any that nothing has read can then be refused."""

import math
import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any, NoReturn

from ..errors import InputError

_SECTIONS = ("data", "quality", "likelihood", "waveform", "sampler", "scheduler")
_NOT_DONE = ("injection", "supress", "template", "executable", "ini", "theory")
"""Top-level keys that would change the analysis. Most others there describe the event."""
_TOP_LEVEL = ("theories", "cosmology", "interferometers", "priors", "psds", *_SECTIONS)
_FOR_OTHERS = {
    "data": ("segments", "datafind url type"),
    "quality": ("state vector",),
    "likelihood": ("iterations", "chains", "threads", "reweight_nested_samples"),
    "sampler": ("parallel jobs", "cip", "ile", "cip jobs", "lmax"),
    "scheduler": (
        *("job id", "request post memory", "request post disk", "request generation memory"),
        *("generation pool", "periodic restart time"),
    ),
}
"""An event's analyses all inherit these. They steer only other pipelines' jobs."""
_SWITCHES = (
    *("data.gaussian noise", "likelihood.coherence test"),
    *(f"scheduler.{key}" for key in ("osg", "transfer files", "copy frames", "request gpus")),
)
"""These ask for nothing when they are off."""


class Blueprint:
    """Settings by dotted path, such as ``likelihood.sample rate``. A null is no setting."""

    def __init__(self, meta: Mapping[str, Any]) -> None:
        self._meta = meta
        self._read = {f"{name}.{key}" for name, keys in _FOR_OTHERS.items() for key in keys}

    def get(self, *paths: str) -> Any:
        """The value at the first of these that has one. The others are its older places."""
        self._read.update(paths)
        return next((value for path in paths if (value := self._at(path)) is not None), None)

    def _at(self, path: str) -> Any:
        value: Any = self._meta
        for key in path.split("."):
            value = value.get(key) if isinstance(value, Mapping) else None
        if isinstance(value, Mapping):
            return {key: entry for key, entry in value.items() if entry is not None} or None
        return value

    def needed(self, *paths: str) -> Any:
        if (value := self.get(*paths)) is None:
            raise InputError(f"there is no '{paths[0]}'. Add it to the event or the analysis.")
        return value

    def number(self, *paths: str) -> float | None:
        value = self.get(*paths)
        if value is not None and as_number(value) is None:
            refuse(paths[0], "it is not a number. Give one")
        return as_number(value)

    def word(self, *paths: str) -> str | None:
        """Text that means nothing to a shell or to a submit file."""
        value = self.get(*paths)
        if value is not None and not re.fullmatch(r"\w[\w.@+-]*", str(value), re.ASCII):
            refuse(paths[0], "it may hold only letters, digits and ._@+-. Correct it")
        return None if value is None else str(value)

    def refuse_unread(self) -> None:
        unread = [
            path for name in (*_SECTIONS, "priors.calibration") for path in self._unread(name)
        ]
        unread += [
            key
            for key in map(str, self._meta)
            if key not in _TOP_LEVEL
            and (key in _NOT_DONE or get_close_matches(key, _TOP_LEVEL, cutoff=0.8))
            and self._at(key) is not None
        ]
        if unread:
            raise InputError(
                f"gr_plugins cannot act on {', '.join(map(repr, unread))}. Correct or remove "
                "each, or set it to null in this analysis."
            )

    def _unread(self, path: str) -> Iterator[str]:
        value = self._at(path)
        if path in self._read or value is None or (path in _SWITCHES and not value):
            return
        if not isinstance(value, Mapping):
            yield path
            return
        for key in value:
            inner = f"{path}.{key}"
            yield from [inner] if "." in str(key) else self._unread(inner)


def as_number(value: Any) -> float | None:
    """YAML reads 1e15 as text."""
    try:
        number = float(value)
    except TypeError, ValueError:
        return None
    return None if isinstance(value, bool) or math.isnan(number) else number


def refuse(path: str, reason: str) -> NoReturn:
    raise InputError(f"'{path}' is set, but {reason}.")
