"""Reading users' text files, and writing files atomically."""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

from filelock import FileLock, Timeout

from .errors import InputError


def existing(path: str | Path) -> Path:
    """The path, if a file is there."""
    if Path(path).is_dir():
        raise InputError(f"{path}: this is a folder. Name a file.")
    if not Path(path).is_file():
        raise InputError(f"{path}: there is no such file. Check the path.")
    return Path(path)


@contextmanager
def opened_text(path: str | Path) -> Iterator[IO[str]]:
    """A UTF-8 file, which may be gzipped, with every line end made a newline."""
    opener: Any = gzip.open if existing(path).suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None
    except gzip.BadGzipFile, EOFError, zlib.error:
        raise InputError(f"{path}: this is not a whole gzip file. Copy it again.") from None


def read_text(path: str | Path, mebibytes: int = 1024) -> str:
    """The whole text of such a file."""
    with opened_text(path) as file:
        text = "".join(islice(iter(partial(file.read, 2**20), ""), mebibytes))
        if file.read(1):
            raise InputError(
                f"{path}: the limit is {mebibytes:,} MiB. Check that this is the file you "
                "meant, or trim it."
            )
    return text


def read_settings(path: str | Path) -> str:
    """The text of an ini or prior file, whose parsers are far slower than a table's."""
    return read_text(path, mebibytes=10)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A hidden path to write to, which takes the place of `path` only if writing succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid4().hex}.unfinished")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> Path:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
    return path


@contextmanager
def locked(path: Path, busy: str | None = None) -> Iterator[None]:
    """Holds a lock file. If another process has it, waits, or fails with the message `busy`."""
    try:
        lock = FileLock(path).acquire(timeout=0 if busy else -1)
    except Timeout:
        raise InputError(busy) from None
    with lock:
        yield


def shipped(name: str) -> Path:
    """The project's folder of priors or of examples: inside a wheel, or beside a checkout."""
    package = Path(__file__).parent
    return next(
        path for path in (package / "shipped" / name, package.parent / name) if path.is_dir()
    )
