"""A checkpoint for the default sampler: a record of what its costly calls returned.

Given its seed, a run makes the same calls in the same order. A resumed run therefore starts again,
and is handed each recorded answer for as long as the calls match. The file holds only arrays.
"""

import hashlib
import pickle
import time
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import cast

import numpy as np

from ..arrays import Array
from ..files import replacing

_FORMAT_VERSION = 1
_SECONDS_BETWEEN_SAVES = 60


def _flatten(item: object, path: str) -> dict[str, object]:
    if not is_dataclass(item):
        return {path: item}
    parts = (_flatten(getattr(item, f.name), f"{path}.{f.name}") for f in fields(item))
    return {key: value for part in parts for key, value in part.items()}


def _rebuild(kind: object, arrays: dict[str, Array], path: str) -> object:
    if not (isinstance(kind, type) and is_dataclass(kind)):
        return arrays[path][()]
    return kind(*(_rebuild(f.type, arrays, f"{path}.{f.name}") for f in fields(kind)))


class Checkpoint:
    """`stamp` names the analysis. A file with another stamp, or a damaged one, is a fresh start."""

    def __init__(self, path: Path, stamp: str, seed: int | None) -> None:
        self._path, self._saved = path, time.monotonic()
        stamp = f"{_FORMAT_VERSION} {stamp}"
        try:
            with np.load(path, allow_pickle=False) as file:
                self._arrays = dict(file) if file["stamp"] == stamp else {}
        except OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile:
            self._arrays = {}
        if seed is None:
            seed = self._arrays.get("seed", np.random.SeedSequence().generate_state(1)[0])
        self.seed = int(seed)
        self._arrays |= {"stamp": stamp, "seed": self.seed}
        self.replayed = 0

    def recall[T](
        self,
        function: Callable[..., T],
        calls: Sequence[object],
        kind: type | None,
        work: Callable[[], list[T]],
    ) -> list[T]:
        """What `work` returns for these calls of the function, or returned before."""
        key = hashlib.sha256(pickle.dumps((self.seed, function.__name__, calls))).hexdigest()[:20]
        if key in self._arrays:
            self.replayed += 1
            paths = (f"{key}_{index}" for index in range(len(calls)))
            return [cast(T, _rebuild(kind, self._arrays, path)) for path in paths]
        results = work()
        for index, result in enumerate(results):
            self._arrays |= _flatten(result, f"{key}_{index}")
        self._arrays[key] = True  # last, since a signal may save it at any moment
        if time.monotonic() - self._saved > _SECONDS_BETWEEN_SAVES:
            self.save()
        return results

    def save(self) -> None:
        with replacing(self._path) as draft, draft.open("wb") as file:
            np.savez(file, **self._arrays)
        self._saved = time.monotonic()
