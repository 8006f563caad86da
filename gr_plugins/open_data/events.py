"""Finding one event by its name."""

import re
from dataclasses import asdict

from ..errors import InputError, suggestion
from . import cache
from .listing import Listing
from .names import completed, known_releases, timed_by_name
from .service import Row, ask, event_rows, expecting_its_form, listing_of

_NAME = re.compile(r"(?P<event>.*?)(?:-V(?P<version>\d+)|@(?P<catalogue>.+))?", re.DOTALL)


def find_event(name: str, *, offline: bool = False) -> Listing:
    """The event NAME, NAME-vN or NAME@CATALOGUE, in any letter case.

    With no version, the latest is chosen once and then pinned in the cache. `offline` makes no
    request, so an event that the cache lacks has only a name and a time.
    """
    name = name.strip().upper()
    if pinned := cache.recall("events", name):
        return Listing(**pinned)
    parts = _NAME.fullmatch(name)
    assert parts  # every text has this form
    if offline:
        return _without_service(parts["event"])
    with expecting_its_form():
        row = _chosen(_versions(parts["event"]), parts["version"], parts["catalogue"])
        listing = listing_of(row)
    return Listing(**cache.keep("events", name, asdict(pin_version(listing))))


def pin_version(listing: Listing) -> Listing:
    """Keeps it as NAME-vN too, which is how a user repeats an analysis."""
    return Listing(**cache.keep("events", str(listing.version), asdict(listing)))


def _without_service(event: str) -> Listing:
    if listing := timed_by_name(event):
        return listing
    known = {each.name: each for release in known_releases().values() for each in release}
    if full := completed(event, known):
        return known[full]
    raise InputError(
        f"{event} is not an event that is known offline. {suggestion(event, known)} "
        "Or name it by its UTC time, as GWyymmdd_hhmmss."
    )


def _versions(event: str) -> list[Row]:
    """They are matched by time, since catalogues differ in what they call one event."""
    date = re.search(r"\d{6}", event)
    rows = event_rows(name=date[0]) if date else event_rows()
    times = {row["name"].upper(): row["gps"] for row in rows}
    if event in times:
        time, reach = times[event], 1.0
    elif own := timed_by_name(event):
        time, reach = own.gps, own.time_error
    else:
        time, reach = times.get(completed(event, times), 0), 1.0
    if versions := [row for row in rows if abs(row["gps"] - time) <= reach]:
        return versions
    names = [row["name"] for row in rows or ask("event_versions")]
    if not names:
        raise InputError(f"GWOSC lists no events at all, so not {event}. Try again later.")
    raise InputError(f"GWOSC has no event {event}. {suggestion(event, names)}")


def _chosen(versions: list[Row], version: str | None, catalogue: str | None) -> Row:
    def fits(row: Row) -> bool:
        if catalogue:
            return _plain(row["catalog"]) == _plain(catalogue)
        return version is None or row["version"] == int(version)

    versions = sorted(versions, key=lambda row: row["version"])
    if fitting := [row for row in versions if fits(row)]:
        return fitting[-1]
    wanted = f"in {catalogue}" if catalogue else version
    offered = ", ".join(f"{row['shortName']} ({row['catalog']})" for row in versions)
    raise InputError(f"{versions[-1]['name']} has no version {wanted}. Choose from {offered}.")


def _plain(catalogue: str) -> str:
    """GWOSC has GWTC-3-confident, but GWTC-4.0."""
    return catalogue.upper().removesuffix("-CONFIDENT").removesuffix(".0")
