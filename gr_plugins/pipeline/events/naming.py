"""Which events a user means: by a name, a GPS time, a catalogue's name or a table."""

import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from ...errors import InputError, blaming
from ...files import read_settings
from ...open_data import Listing, catalogue_events, find_event, is_catalogue
from ...tables import read_records

_GPS = re.compile(r"\d+(\.\d*)?")
_NAME = re.compile(r"GW\d+(_\d+)?(-v\d+|@[\w.-]+)?", re.IGNORECASE)
_GPS_RANGE = 6e8, 2**31  # from before the first science run to where LAL's clock ends
_SECOND = 1.0
_TABLES = ".csv", ".tsv", ".txt", ".dat"
_MISSING = ("nan", "na", "n/a", "#n/a", "-", "--")
_COLUMNS = {
    "name": ("name", "event", "eventname", "commonname", "shortname"),
    "gps": ("gps", "gpstime", "time", "triggertime", "geocenttime"),
    "chirp_mass": ("chirpmass",),
    "far": ("far", "falsealarmrate"),
    "minimum_frequency": ("minimumfrequency",),
    "maximum_frequency": ("maximumfrequency",),
}


def names_an_event(text: str) -> bool:
    return bool(_GPS.fullmatch(text) or _NAME.fullmatch(text)) and not Path(text).is_file()


def names_a_catalogue(text: str) -> bool:
    """As opposed to a campaign's ini file."""
    if not Path(text).is_file():
        return is_catalogue(text)
    return Path(text).suffix.lower() in _TABLES and "[campaign]" not in read_settings(text).lower()


def event_named(text: str, *, offline: bool) -> Listing:
    if not _GPS.fullmatch(text):
        return find_event(text, offline=offline)
    return Listing(f"GPS{int(float(text))}", _checked_time(float(text)), _SECOND)


def events_named(text: str, *, offline: bool) -> list[Listing]:
    """In order of time."""
    if Path(text).suffix.lower() not in _TABLES:
        return sorted(catalogue_events(text, offline=offline), key=lambda event: event.gps)
    events = []
    for line, row in read_records(text, _COLUMNS, needed=("name", "gps")).items():
        with blaming(f"{text}, line {line}"):
            events.append(_from_row(row, offline))
    events.sort(key=lambda event: event.gps)
    for one, other in pairwise(events):
        if other.gps - one.gps < 2 * _SECOND:
            raise InputError(
                f"{text}: {one.name} and {other.name} have the same time. Remove one of them."
            )
    return events


def _checked_time(gps: float) -> float:
    if not _GPS_RANGE[0] < gps < _GPS_RANGE[1]:
        raise InputError(f"{gps:g} is no time of an event. Give GPS seconds, as in 1126259462.4.")
    return gps


def _number(column: str, text: str) -> float:
    """Catalogues print the least false-alarm rates as limits."""
    plain = text.lstrip("<≤= ").replace(" ", "")
    # A mark groups thousands if it is repeated, or the other follows. Alone, it is the decimal one.
    if grouped := re.fullmatch(r"\d{1,3}([.,])\d{3}(\1\d{3}|(?=(?!\1)[.,]))+([.,]\d+)?", plain):
        plain = plain.replace(grouped[1], "")
    plain = plain.replace(",", ".")
    try:
        if 0 <= (value := float(plain)) < float("inf"):
            return value
    except ValueError:
        pass
    raise InputError(f"{column} is {text[:40]!r}. Give a positive number, or leave it empty.")


def _from_row(row: dict[str, str], offline: bool) -> Listing:
    row = {column: text for column, text in row.items() if text.lower() not in _MISSING}
    name = row.pop("name", "")
    hints = {column: _number(column, text) for column, text in row.items()}
    if "gps" not in hints:
        if not _NAME.fullmatch(name):
            raise InputError("the row has neither a GPS time nor an event's name. Give it one.")
        return replace(find_event(name, offline=offline), **hints)  # type: ignore[arg-type]
    gps = _checked_time(hints.pop("gps"))
    if "e" in row["gps"].lower() and len(re.findall(r"\d", row["gps"].lower().split("e")[0])) < 10:
        raise InputError(f"the time {row['gps']} has lost digits. Save it as a plain number.")
    error = _SECOND if gps.is_integer() else Listing.time_error
    name = name.upper() if _NAME.fullmatch(name) else name or f"GPS{int(gps)}"
    return Listing(name, gps, error, **hints)  # type: ignore[arg-type]
