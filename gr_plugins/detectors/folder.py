"""The strain files below a folder, by detector and time."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path

import h5py

from ..errors import InputError
from .network import detector_name

CONDITIONED = "conditioned_by_gr_plugins"
"""Marks the copies that a run writes, which a later one must not take for the original."""
_MOST_FILES = 1_000_000
_SUFFIXES = ".hdf5", ".h5", ".hdf", ".gwf", ".txt", ".txt.gz"
"""From the quickest to read."""
_FRAME_NAME = re.compile(r"[A-Z]+-([A-Z]\d)[^-]*-(\d{9,10})-(\d+)\.", re.IGNORECASE)
"""SITE-DETECTOR_TAG-START-DURATION, as in LIGO-T050017."""


@dataclass(frozen=True)
class StrainFile:
    detector: str
    start: float
    end: float
    path: Path


@dataclass(frozen=True)
class StrainFolder:
    files: tuple[StrainFile, ...]

    @classmethod
    def of(cls, folder: Path) -> StrainFolder:
        if not folder.is_dir():
            raise InputError(f"{folder}: there is no such folder. Check --data.")
        paths = list(islice(folder.absolute().rglob("*", recurse_symlinks=True), _MOST_FILES + 1))
        if len(paths) > _MOST_FILES:
            raise InputError(
                f"{folder}: the limit is {_MOST_FILES:,} files. Name a smaller folder."
            )
        files = [
            file
            for suffix in _SUFFIXES
            for path in sorted(paths)
            if path.name.lower().endswith(suffix) and not path.name.startswith(".")
            for file in _described(path)
        ]
        if not files:
            raise InputError(
                f"{folder}: there is no strain in it. It needs GWOSC's or gwpy's HDF5 files, or "
                "files with names like H-H1_TAG-1126259447-32.gwf."
            )
        return cls(tuple(sorted(files, key=lambda file: file.detector)))

    def around(self, time: float, before: float, after: float) -> dict[str, list[Path]]:
        """By detector, the file with the most of this stretch, and those that carry on from it."""
        first, last, found = time - before, time + after, {}
        near = [file for file in self.files if file.start < last and file.end > first]
        for detector, group in groupby(near, lambda file: file.detector):
            files = list(group)
            if not (holding := [file for file in files if file.start <= time < file.end]):
                continue
            chain = [max(holding, key=lambda file: min(file.end, last) - max(file.start, first))]
            while earlier := [file for file in files if file.end == chain[0].start]:
                chain.insert(0, earlier[0])
            while later := [file for file in files if file.start == chain[-1].end]:
                chain.append(later[0])
            found[detector] = [file.path for file in chain]
        return found


def _described(path: Path) -> Iterator[StrainFile]:
    """By its contents if those are quick to read, and else by its name."""
    span = None
    with (
        suppress(OSError, KeyError, ValueError, TypeError, AttributeError),
        h5py.File(path) as file,
    ):
        span = _hdf5_span(file)
    if not span and (named := _FRAME_NAME.match(path.name)):
        span = named[1], float(named[2]), float(named[3])
    if span and span[2] > 0:
        yield StrainFile(detector_name(span[0]), span[1], span[1] + span[2], path)


def _hdf5_span(file: h5py.File) -> tuple[str, float, float] | None:
    """The detector, the start and the duration."""
    if CONDITIONED in file.attrs:
        return None
    if "strain/Strain" in file:
        strain, detector = file["strain/Strain"], file["meta/Detector"].asstr()[()]
        return detector, float(strain.attrs["Xstart"]), len(strain) * strain.attrs["Xspacing"]
    [(name, strain)] = file.items()
    site = re.match(r"([A-Z]\d):", name)
    return site and (site[1], float(strain.attrs["x0"]), len(strain) * strain.attrs["dx"])
