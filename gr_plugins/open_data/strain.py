"""The strain files of an event or of a stretch of time, fetched once."""

from collections.abc import Callable, Iterable, Mapping
from math import floor
from pathlib import Path
from typing import Any

from ..errors import InputError
from . import cache
from .download import downloaded, is_whole
from .listing import Listing
from .offers import Offer, event_offers, offers_near
from .service import expecting_its_form

_RATES = 4096, 16384
_BEFORE, _AFTER = 300, 70
"""Seconds around a merger: enough for a long inspiral and a PSD."""
_OPTIONS = "sample_rate", "dataset", "version", "verbose"
_FIXED = {
    "format": ("hdf5", "only the HDF5 files are fetched, which hold the same strain"),
    "cache": (True, "downloads are always kept, in the folder GR_PLUGINS_CACHE"),
}


def strain_files(listing: Listing, progress: bool = True) -> dict[str, list[Path]]:
    """The event's 4 kHz files in the cache, by detector. It is empty if GWOSC has none."""
    start, end = floor(listing.gps) - _BEFORE, floor(listing.gps) + _AFTER

    def choose() -> list[Offer]:
        # Recent catalogues give their events no files of their own.
        offers = event_offers(listing.version, _RATES[0]) if listing.version else []
        found = offers or offers_near(start, end, _RATES[0])
        at_merger = (each for each in found if each.seconds_within(listing.gps, listing.gps + 1))
        return _fullest(at_merger, start, end)

    return _fetched(listing.version or f"{floor(listing.gps)}", choose, progress)


def files_covering(
    detector: str, start: int, end: int, options: Mapping[str, Any] | None = None
) -> list[Path]:
    """The files in the cache that hold most of this stretch.

    `options` are bilby_pipe's fetch-open-data-kwargs. As there, the rate is 16384 Hz by default.
    """
    options = options or {}
    _check(options)
    rate, version = int(options.get("sample_rate", _RATES[1])), options.get("version")
    dataset = str(options.get("dataset") or "")

    def choose() -> list[Offer]:
        return _fullest(offers_near(start, end, rate, detector, dataset, version), start, end)

    key = f"{detector}-{start}-{end}-{rate}-{dataset}-{version or ''}"
    if files := _fetched(key, choose, bool(options.get("verbose", True))).get(detector):
        return files
    limits = "".join(f", {key} {options[key]}" for key in ("dataset", "version") if key in options)
    raise InputError(
        f"GWOSC has no strain for {detector} from {start} to {end} at {rate} Hz{limits}. "
        "The detector was not observing, or those data are not public. Check trigger-time and "
        "fetch-open-data-kwargs, or leave this detector out."
    )


def _check(options: Mapping[str, Any]) -> None:
    for key, value in options.items():
        if key in _FIXED and value != _FIXED[key][0]:
            reason = f"{_FIXED[key][1]}. Remove it"
        elif key == "host":
            reason = "the address comes from the variable GR_PLUGINS_GWOSC. Set that instead"
        elif key not in (*_OPTIONS, *_FIXED):
            reason = f"it has no use here. Choose from {', '.join(_OPTIONS)}"
        elif key == "sample_rate" and value not in _RATES:
            reason = f"GWOSC has no such rate. Choose {_RATES[0]} or {_RATES[1]}"
        elif key == "version" and not isinstance(value, int | None):
            reason = "a version is a whole number, such as 3. Correct it"
        else:
            continue
        raise InputError(f"fetch-open-data-kwargs has {key}: {value}, but {reason}.")


def _fullest(offers: Iterable[Offer], start: int, end: int) -> list[Offer]:
    """For each detector, the first of the offers that hold most of the stretch."""
    best: dict[str, Offer] = {}
    for offer in offers:
        held = best[offer.detector].seconds_within(start, end) if offer.detector in best else 0
        if offer.seconds_within(start, end) > held:
            best[offer.detector] = offer
    return [best[detector] for detector in sorted(best)]


def _fetched(key: str, choose: Callable[[], list[Offer]], progress: bool) -> dict[str, list[Path]]:
    """The files that were kept under this key. If any is missing, they are chosen again."""
    root = cache.folder()
    kept = cache.recall("choices", key) or {}
    files = {detector: [root / name for name in names] for detector, names in kept.items()}
    if files and all(is_whole(path) for paths in files.values() for path in paths):
        return files
    with expecting_its_form():
        offers = choose()
    files = {each.detector: [downloaded(url, progress) for url in each.spans] for each in offers}
    if files:
        # Relative paths, so that the cache can be copied to another machine.
        names = {
            detector: [path.relative_to(root).as_posix() for path in paths]
            for detector, paths in files.items()
        }
        cache.keep("choices", key, names, replace=True)
    return files
