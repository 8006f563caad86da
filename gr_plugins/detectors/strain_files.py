"""Strain from frames, HDF5 and text files."""

import fnmatch
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..errors import InputError, blaming
from ..files import existing, opened_text
from ..tables import numbers, read_table
from .headings import detectors_in
from .network import detector_name

_TEXT = ("txt", "csv", "tsv", "dat")
_MOST_TEXT_SAMPLES = 2**26
"""GWOSC's longest file: 4,096 s at 16 kHz."""
_MOST_LISTED = 12


@contextmanager
def unreadable(source: object, channel: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # gwpy's readers and servers raise many kinds
        cause = (str(error).splitlines() or [type(error).__name__])[0].rstrip(".")
        raise InputError(
            f"{source}: cannot read {channel}: {cause}. "
            "Check the channel, the format and the times."
        ) from None


def check_detector(data: Any, detector: str, source: object) -> None:
    site, colon, _ = (data.name or "").partition(":")
    if colon and detector_name(site) != detector:
        raise InputError(f"{source}: this is {site}'s strain, not {detector}'s. Check the file.")


def read_strain(
    files: Sequence[str | Path],
    detector: str,
    channel: str | None,
    form: str | None,
    start: float,
    end: float,
) -> Any:
    """One by one, since gwpy splits a list's paths at spaces. Distant ones are dropped."""
    from gwpy.timeseries import TimeSeriesList

    def distance(piece: Any) -> float:
        return max(piece.span[0] - end, start - piece.span[1])

    pieces: list[Any] = []
    for path in [existing(file) for file in files]:
        with unreadable(path, channel or detector):
            pieces.append(_read_file(path, detector, channel, form))
        check_detector(pieces[-1], detector, path)
        nearest = min(pieces, key=distance)
        pieces = [each for each in pieces if each is nearest or distance(each) < end - start]
    with unreadable(", ".join(map(str, files)), channel or detector):
        return TimeSeriesList(*pieces).join(pad=np.nan, gap="pad")


def _read_file(path: Path, detector: str, channel: str | None, form: str | None) -> Any:
    from gwpy.io.gwf import get_channel_names
    from gwpy.timeseries import TimeSeries

    kind = (form or path.name.lower().removesuffix(".gz").rpartition(".")[2]).partition(".")[0]
    options: dict[str, Any] = {"format": form} if form else {}
    if h5py.is_hdf5(path):
        options = _hdf5_options(path, channel, form)
    elif kind in _TEXT:
        data = _gwosc_text(path)
        return _time_table(path, detector) if data is None else data
    elif kind == "gwf":
        options["name"] = _among(get_channel_names(str(path)), channel, path)
    return TimeSeries.read(str(path), pad=np.nan, gap="pad", **options)


def _hdf5_options(path: Path, channel: str | None, form: str | None) -> dict[str, Any]:
    with h5py.File(path) as file:
        if "strain/Strain" in file and form in (None, "hdf5", "hdf5.gwosc"):
            return {"format": "hdf5.gwosc"}
        chosen = {"path": _among(list(file), channel, path)} if len(file) > 1 else {}
    return {"format": form or "hdf5", **chosen}


def _among(channels: list[str], channel: str | None, path: Path) -> str:
    if channel is not None and len(matches := fnmatch.filter(channels, channel)) == 1:
        return matches[0]
    ordered = sorted(channels, key=lambda name: ("STRAIN" not in name.upper(), name))
    more = f" and {len(ordered) - _MOST_LISTED:,} more" if len(ordered) > _MOST_LISTED else ""
    cause = f"there is no channel {channel}" if channel else "this file needs a channel"
    raise InputError(
        f"{path}: {cause}. It holds {', '.join(ordered[:_MOST_LISTED])}{more}. "
        "Name the strain's channel in channel-dict."
    )


def _gwosc_text(path: Path) -> Any:
    """One sample a line, below comments that give the detector, rate and start. Else None."""
    from gwpy.timeseries import TimeSeries

    with opened_text(path) as file:
        head = file.read(4096).replace("\N{NO-BREAK SPACE}", " ")
    rate = re.search(r"(\d+) samples per second", head, re.IGNORECASE)
    span = re.search(r"starting GPS (\d+\.?\d*) duration (\d+\.?\d*)", head, re.IGNORECASE)
    if not (rate and span):
        return None
    site = re.search(r"\bfor ([A-Z]\d)\b", head, re.IGNORECASE)
    expected = round(int(rate[1]) * float(span[2]))
    if not 0 < expected <= _MOST_TEXT_SAMPLES:
        raise InputError(f"{path}: the limit is {_MOST_TEXT_SAMPLES:,} samples. Check the header.")
    header_lines = head.count("\n", 0, max(rate.end(), span.end())) + 1
    with opened_text(path) as file:
        rows = (row for row in islice(file, header_lines, None) if row.strip() and row[0] != "#")
        try:  # not read_table, which holds several copies of the text: these reach 1.5 GB
            values = np.fromiter(map(float, islice(rows, expected + 1)), float)
        except UnicodeDecodeError:
            raise
        except ValueError as error:
            entry = str(error).partition(": ")[2].replace("\\n", "")[:40]
            raise InputError(f"{path}: {entry} is not a number. Give one sample a line.") from None
    if len(values) != expected:
        found = "more" if len(values) > expected else f"{len(values):,}"
        raise InputError(
            f"{path}: the header promises {expected:,} samples, but there are {found}. "
            "Download it again."
        )
    name = site and f"{site[1].upper()}:Strain"
    return TimeSeries(values, t0=float(span[1]), sample_rate=int(rate[1]), name=name)


def _time_table(path: Path, detector: str) -> Any:
    from gwpy.timeseries import TimeSeries

    table = read_table(path)
    if table.shape[1] > 2:
        own = [name for name in table if detector in detectors_in(name)]
        strain = [name for name in table if re.search(r"strain|^h\b", name, re.IGNORECASE)]
        time = [name for name in table if re.search(r"time|gps|^t\b", name, re.IGNORECASE)]
        table = table[time + ([name for name in own if name in strain] or own or strain)]
    with blaming(path):
        if table.shape[1] != 2 or len(table) < 2:
            raise InputError(
                "strain as text needs two columns, GPS time and strain, or a header that names "
                "those two, or the comments at the top of GWOSC's files."
            )
        columns = {str(name): numbers(column) for name, column in table.items()}
        # Strain is tiny beside any time, so the columns may come in either order.
        (name, values), (_, times) = sorted(columns.items(), key=lambda c: np.nanmax(abs(c[1])))
        step = np.nanmedian(np.diff(times))
        uneven = ~(abs(np.diff(times) - step) < step / 2)
        if uneven.any():
            raise InputError(
                f"the times do not rise evenly at row {uneven.argmax() + 2}. Give every sample's "
                "GPS time to a microsecond, and NaN for strain that is missing."
            )
    rate = (len(times) - 1) / (times[-1] - times[0])
    rate = round(rate) if abs(rate - round(rate)) < 1e-5 * rate else rate
    owners = detectors_in(name)
    name = f"{owners[0]}:Strain" if owners and detector not in owners else "Strain"
    return TimeSeries(values, t0=times[0], sample_rate=rate, name=name)
