"""Downloading a strain file into the cache. It gets its own name only once it is whole."""

import hashlib
import os
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

from ..errors import InputError
from . import cache
from .service import naming_failures

_ATTEMPTS = 5
_TIMEOUT = 60
_CHUNK = 2**16


def downloaded(url: str, progress: bool) -> Path:
    """The file's place in the cache. An event's versions may each have a file of one name."""
    remote, _, name = urlsplit(url).path.rpartition("/")
    release = hashlib.sha256(remote.encode()).hexdigest()[:12]
    path = cache.folder() / "strain" / release / cache.safe_name(name)
    if not is_whole(path):
        with cache.writing(path), naming_failures(f"cannot download {path.name}"):
            if not is_whole(path):  # another process may have fetched it while this one waited
                _download(url, path, progress)
    return path


def is_whole(path: Path) -> bool:
    """An HDF5 file records its own length, so one that is cut short does not open."""
    import h5py

    try:
        with h5py.File(path, locking=False) as file:
            return "strain/Strain" in file
    except OSError:
        return False


def _download(url: str, path: Path, progress: bool) -> None:
    import tenacity

    part = path.with_name(f".{path.name}.part")
    stamp = path.with_name(f".{path.name}.stamp")
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_may_pass),
        stop=tenacity.stop_after_attempt(_ATTEMPTS),
        wait=tenacity.wait_incrementing(start=0, increment=2),
    )
    retrying(_continue, url, part, stamp, path.name if progress else None)
    stamp.unlink()
    if not is_whole(part):
        part.unlink()
        raise InputError(
            f"{url} did not give a whole strain file. "
            "Check for a proxy or a login page, or try again later."
        )
    part.replace(path)
    if progress:
        from rich.console import Console

        line = f"Downloaded {path.name} ({path.stat().st_size / 1e6:.1f} MB)"
        Console(stderr=True).out(line, highlight=False)


def _may_pass(error: BaseException) -> bool:
    from gwosc.api.v2 import TRANSIENT_ERROR_CODES
    from requests import exceptions

    if isinstance(error, exceptions.HTTPError) and error.response is not None:
        return error.response.status_code in TRANSIENT_ERROR_CODES
    cuts = exceptions.ChunkedEncodingError, exceptions.ConnectionError, exceptions.Timeout
    return isinstance(error, cuts)


def _continue(url: str, part: Path, stamp: Path, label: str | None) -> None:
    """Fetches what `part` lacks. `stamp` tells the server which edition of the file it began."""
    import requests
    from gwosc.api.v2 import CLIENT_HEADERS
    from rich import progress
    from rich.console import Console

    headers = CLIENT_HEADERS | {"Accept-Encoding": "identity"}
    if part.exists() and stamp.exists() and (edition := stamp.read_text("utf-8")):
        headers |= {"Range": f"bytes={part.stat().st_size}-", "If-Range": edition}
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT) as reply:
        if reply.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE and "Range" in headers:
            return  # nothing was left to fetch
        reply.raise_for_status()
        resumed = reply.status_code == HTTPStatus.PARTIAL_CONTENT
        console = Console(stderr=True)
        bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.DownloadColumn(),
            progress.TimeRemainingColumn(),
            console=console,
            transient=True,
            disable=not (label and console.is_terminal),
        )
        with part.open("ab" if resumed else "wb") as file, bar:
            if not resumed:
                edition = reply.headers.get("ETag") or reply.headers.get("Last-Modified", "")
                stamp.write_text(edition, "utf-8")
            left = reply.headers.get("Content-Length", "")
            total = file.tell() + int(left) if left.isdecimal() else None
            task = bar.add_task(label or "", total=total, completed=file.tell())
            for chunk in reply.iter_content(_CHUNK):
                bar.advance(task, file.write(chunk))
            file.flush()
            os.fsync(file.fileno())
