"""Tables of numbers in text files, as people and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .arrays import Array
from .errors import InputError
from .files import read_settings, read_text

_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
_SPREADSHEET_ERROR = re.compile(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)")
_UNITS = re.compile(r'(?:[-\s,;|"#%]|\([^)]*\)|\[[^]]*\]|(?:1/)?\b(?:Hz|Mpc|M_?sun|rad)\b)*')
_MOST_TITLE_LINES = 1000


def _fields(line: str, separator: str | None) -> list[str]:
    return [field.strip("\"' \t") for field in line.split(separator)]


def _separator(line: str) -> str | None:
    """None stands for any white space."""
    return next((mark for mark in ";|\t," if mark in line.strip()), None)


def _is_data(line: str) -> bool:
    fields = [field for field in _fields(line.split("#")[0], _separator(line)) if field]
    count = sum(bool(_NUMBER.fullmatch(field)) for field in fields)
    return count > 0 and count >= len(fields) / 2


def _first_row(lines: list[str]) -> int | None:
    """A title can hold numbers too, so a row counts only if the next one has its shape."""
    filled = [(n, line) for n, line in enumerate(lines) if line.strip(' ,;|\t"') and line[0] != "#"]
    for (number, line), (_, after) in zip(filled, [*filled[1:], filled[-1]], strict=True):
        shapes = {len(_fields(text.strip(), _separator(text))) for text in (line, after)}
        if _is_data(line) and _is_data(after) and len(shapes) == 1:
            return number
    return None


def read_table(path: str | Path) -> pd.DataFrame:
    """The table below any titles and comments. Columns with no header are "column 1" and so on.

    White space, commas, semicolons or bars separate the columns. Empty rows are skipped, and so is
    a row of units under the header. ``attrs["header"]`` is the line above the numbers, whether or
    not it has a name for each column.
    """
    text = unicodedata.normalize("NFKC", read_text(path)).replace("−", "-")
    text = _SPREADSHEET_ERROR.sub("nan", text)  # it would pass for a comment, and hide its row
    lines = text.split("\n", _MOST_TITLE_LINES)[:_MOST_TITLE_LINES]
    first = _first_row(lines) if text.strip(' ,;|\t"\n#') else None
    if first is None:
        raise InputError(f"{path}: there are no rows of numbers. Give a table, one row a line.")
    separator = _separator(lines[first].split("#")[0])
    header = next((line for line in reversed(lines[:first]) if not _UNITS.fullmatch(line)), "")
    header = re.sub(r" +[(\[].*?[)\]]", "", header.lstrip("#% "))  # without units
    if separator == "," and header and "," not in header and len(header.split()) == 1:
        separator = ";"  # one column, with decimal commas
    commas = separator in (";", "|", "\t") and any(
        re.search(r"\d,\d", row) for row in lines[first:]
    )
    try:
        table = pd.read_csv(
            io.StringIO(text[sum(len(line) + 1 for line in lines[:first]) :]),
            sep=separator or r"\s+",
            decimal="," if commas else ".",
            header=None,
            comment="#",
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        cause = str(error).rpartition("error: ")[2].strip().replace("line", "data row")
        raise InputError(f"{path}: {cause}. Each row needs one value a column.") from None
    table.columns = _names(header, separator, table)
    table.attrs["header"] = header
    return table.dropna(how="all").dropna(how="all", axis=1)


def _names(header: str, separator: str | None, table: pd.DataFrame) -> list[str]:
    width = table.shape[1]
    filled = max(np.flatnonzero(table.notna().any().to_numpy()), default=0) + 1
    for mark in (separator, None, ","):
        names = _fields(header, mark) if header else []
        if filled <= len(names) and not any(names[width:]):
            break
    else:
        names = []
    names = (names + [""] * width)[:width]
    return [name or f"column {index + 1}" for index, name in enumerate(names)]


def read_records(
    path: str | Path, columns: Mapping[str, Collection[str]], needed: Collection[str]
) -> dict[int, dict[str, str]]:
    """A table of text by line number, below the first line that names a `needed` column.

    `columns` has each one's spellings, in lower-case letters. Others and empty cells are skipped.
    """
    lines = unicodedata.normalize("NFKC", read_settings(path)).split("\n")
    spellings = {spelling: name for name, known in columns.items() for spelling in known}

    def cells(line: str, separator: str | None) -> list[str]:
        text = line.replace("\t", " ").strip() if separator is None else line
        [row] = csv.reader([text], delimiter=separator or " ", skipinitialspace=True)
        return [cell.strip() for cell in row]

    for first, header in enumerate(lines[:_MOST_TITLE_LINES], start=1):  # noqa: B007
        plain, separator = re.sub(r" *[(\[].*?[)\]]", "", header.lstrip("#% ")), _separator(header)
        names = [spellings.get(re.sub("[^a-z]", "", c.lower())) for c in cells(plain, separator)]
        if any(name in needed for name in names) and (separator or all(names)):
            break
    else:
        raise InputError(f"{path}: no line names a column {' or '.join(needed)}. Add a header.")
    for name in (name for name in names if name and names.count(name) > 1):
        raise InputError(f"{path}: two columns give the {name}. Remove one.")
    records = {}
    for number, line in enumerate(lines[first:], start=first + 1):
        row = [] if line.startswith("#") or _UNITS.fullmatch(line) else cells(line, separator)
        if any(row[len(names) :]):
            raise InputError(
                f"{path}: line {number} has more values than the header has names. Quote any "
                "value that holds the separator."
            )
        if record := {name: cell for name, cell in zip(names, row, strict=False) if name and cell}:
            records[number] = record
    if not records:
        raise InputError(f"{path}: there are no rows below the header. Add some.")
    return records


def numbers(column: Any) -> Array:
    """A column as floats, or an error that names the first entry that is no number."""
    if getattr(column, "ndim", 1) != 1:
        raise InputError("two columns have the same name, or one is not a single column. Mend it.")
    try:
        return np.asarray(column, float)
    except ValueError, TypeError:
        entries = pd.Series(np.asarray(column, object))
        bad = entries[pd.to_numeric(entries, errors="coerce").isna() & entries.notna()]
        # One bad entry leaves a whole column of decimal commas as text.
        worse = bad[[not _NUMBER.fullmatch(str(entry)) for entry in bad]]
        bad = worse if len(worse) else bad
        where = f"{str(bad.iloc[0])[:40]!r} in row {bad.index[0] + 1}" if len(bad) else "an entry"
        raise InputError(f"{where} is not a number. Correct or remove it.") from None
