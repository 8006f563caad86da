"""Reading users' text files and tables, and writing files atomically."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import numpy as np

from .arrays import Array
from .errors import InputError

LARGEST_TEXT_FILE = 1024**3


def existing(path: str | Path) -> Path:
    """The path, if a file is there."""
    if not Path(path).is_file():
        raise InputError(f"{path}: there is no such file. Check the path.")
    return Path(path)


def read_text(path: str | Path) -> str:
    """A UTF-8 file's text, with any byte-order mark dropped and any line end made a newline."""
    if existing(path).stat().st_size > LARGEST_TEXT_FILE:
        raise InputError(f"{path}: the limit for a text file is 1 GiB. Check that it is one.")
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None


_SEPARATORS = str.maketrans(',;|\t"', "     ")
_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
_NUMERIC_ROW = re.compile(rf"^ *{_NUMBER}(?: +{_NUMBER})* *(?:#.*)?$", re.I | re.M)


def read_table(path: str | Path) -> tuple[list[str], Array]:
    """The column names (none if there is no header) and rows of a table of numbers.

    Spaces, tabs, commas, semicolons or bars separate the columns. Titles, comments and empty rows
    are skipped.
    """
    original = read_text(path)
    text = original.translate(_SEPARATORS)
    first = _NUMERIC_ROW.search(text)
    if first is None:
        raise InputError(f"{path}: no row holds only numbers. Give a table with one row a line.")
    if re.search(r"\d,\d.*[;\t ]\s*[-+\d]", original[first.start() : first.end()]):
        raise InputError(f"{path}: the numbers have decimal commas. Save it with decimal points.")
    try:
        rows = np.loadtxt(io.StringIO(text[first.start() :]), ndmin=2)
    except ValueError as error:
        cause = str(error).split(";")[0].rstrip(".")
        raise InputError(f"{path}: {cause}. Each row needs one number a column.") from None
    heading = re.sub(r" +[(\[].*?[)\]]", "", text[: first.start()])  # without units
    above = [line.strip("#% ").split() for line in heading.splitlines()]
    return next((names for names in reversed(above) if len(names) == rows.shape[1]), []), rows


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
    finally:
        draft.unlink(missing_ok=True)
