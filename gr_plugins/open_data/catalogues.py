"""The events of a catalogue.

GWOSC lists under each release of GWTC only the events that it added or analysed again. The papers
count all events so far, and so does a name such as GWTC-3 here.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import asdict

from ..errors import InputError, suggestion
from . import cache
from .events import pin_version
from .listing import Listing
from .names import known_releases
from .service import ask, event_rows, expecting_its_form, listing_of

_CATALOGUE = re.compile(
    r"GWTC(-?\d+(\.\d+)?(-[A-Z]+)?)?|O\d\w*[_-](DISCOVERY_PAPERS|MARGINAL|PRELIMINARY)|IAS-O\d\w*"
)
_CONFIDENT = re.compile(r"GWTC-?(\d+)(?:\.(\d+))?(?:-CONFIDENT)?")


def is_catalogue(name: str) -> bool:
    """Whether it has the form of a catalogue's name. It need not exist."""
    return bool(_CATALOGUE.fullmatch(name.strip().upper()))


def catalogue_events(name: str, *, offline: bool = False) -> list[Listing]:
    """Its events in order of time, which are then pinned in the cache.

    `offline` makes no request. If the cache lacks the catalogue, it gives the events that have a
    posterior release, with only their names and times.
    """
    name = name.strip().upper()
    if pinned := cache.recall("catalogues", name):
        return [Listing(**entry) for entry in pinned]
    if offline:
        return _without_service(name)
    entries = [asdict(pin_version(listing)) for listing in _from_service(name)]
    return [Listing(**entry) for entry in cache.keep("catalogues", name, entries)]


def _without_service(name: str) -> list[Listing]:
    known = known_releases()
    if releases := _releases(name, known):
        return _merged(known[release] for release in releases)
    raise InputError(
        f"{name} is not a catalogue that is known offline. Choose from {', '.join(known)}, "
        "or name the events."
    )


def _from_service(name: str) -> list[Listing]:
    with expecting_its_form():
        known = [row["name"] for row in ask("catalogs")]
        if not known:
            raise InputError(f"GWOSC lists no catalogues at all, so not {name}. Try again later.")
        if not (releases := _releases(name, known)):
            short = [each.removesuffix("-confident") for each in known]
            raise InputError(f"GWOSC has no catalogue {name}. {suggestion(name, known + short)}")
        return _merged(map(_events_of, releases))


def _events_of(release: str) -> list[Listing]:
    if rows := event_rows(catalogs=release):
        return [listing_of(row) for row in sorted(rows, key=lambda row: row["version"])]
    raise InputError(f"GWOSC lists no events in {release}. Try again later.")


def _number(name: str) -> tuple[int, int] | None:
    """Of a release of confident events: (2, 1) for GWTC-2.1-confident."""
    match = _CONFIDENT.fullmatch(name.upper())
    return (int(match[1]), int(match[2] or 0)) if match else None


def _releases(name: str, known: Collection[str]) -> list[str]:
    """The known lists that make up this catalogue, oldest first."""
    numbered = {number: release for release in known if (number := _number(release))}
    last = max(numbered, default=None) if name == "GWTC" else _number(name)
    if last is None or last not in numbered:
        return [release for release in known if release.upper() == name]
    if name.endswith("-CONFIDENT"):
        return [numbered[last]]
    # GWTC-2.1 takes the place of GWTC-2, some of whose events it dropped.
    return [*{each[0]: numbered[each] for each in sorted(numbered) if each <= last}.values()]


def _merged(releases: Iterable[list[Listing]]) -> list[Listing]:
    """Each event once, as the last release has it. Its name may differ from one to the next."""
    events: list[Listing] = []
    for release in releases:
        for listing in release:
            events = [*(each for each in events if abs(each.gps - listing.gps) > 1), listing]
    return sorted(events, key=lambda listing: listing.gps)
