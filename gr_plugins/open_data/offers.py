"""Which strain files GWOSC has: those of an event, and those of a whole observing run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from .service import Row, ask

_LONGEST_FILE = 4096


@dataclass(frozen=True)
class Offer:
    """Files of one detector and one release, which may be joined."""

    detector: str
    spans: dict[str, tuple[float, float]]
    """The GPS times of each file, by its address."""

    def seconds_within(self, start: float, end: float) -> float:
        return sum(max(min(b, end) - max(a, start), 0) for a, b in self.spans.values())


def event_offers(version: str, rate: int, detector: str | None = None) -> list[Offer]:
    """Each file of one version of an event, the shortest first."""
    rows = ask("event_strain_data", event=version, detector=detector, sample_rate=rate)
    return [
        Offer(row["detector"], {row["download_url"]: (start, start + row["duration"])})
        for row in sorted(rows, key=lambda row: row["duration"])
        for start in [row["gps_start"]]
    ]


def offers_near(
    start: int,
    end: int,
    rate: int,
    detector: str | None = None,
    dataset: str | None = None,
    version: int | None = None,
) -> Iterator[Offer]:
    """In gwpy's order: events' files before runs', and confident and later versions first."""
    chosen = dataset and re.sub(r"_\d+KHZ_R\d$", "", dataset.upper())

    def allowed(*names: str) -> bool:
        return not chosen or chosen in map(str.upper, names)

    def rank(event: Row) -> tuple[bool, int]:
        return "confident" not in event["catalog"].lower(), -event["version"]

    events = ask("event_versions", segment=(start - _LONGEST_FILE, end + _LONGEST_FILE))
    for event in sorted(events, key=rank):
        if allowed(event["name"], event["shortName"]) and version in (None, event["version"]):
            yield from event_offers(event["shortName"], rate, detector)
    for run in ask("runs") if version is None else ():
        if allowed(run["name"]) and run["gps_start"] < end and start < run["gps_end"]:
            yield from _run_offers(run["name"], start, end, rate, detector)


def _run_offers(run: str, start: int, end: int, rate: int, detector: str | None) -> list[Offer]:
    from gwosc.utils import url_segment

    rows = ask(
        "run_strain_files", run=run, detector=detector, start=start, end=end, sample_rate=rate
    )
    spans: dict[str, dict[str, tuple[float, float]]] = {}
    for row in sorted(rows, key=lambda row: row["gps_start"]):
        first, last = url_segment(row["hdf5_url"])
        if first < end and start < last:
            spans.setdefault(row["detector"], {})[row["hdf5_url"]] = first, last
    return [Offer(*each) for each in spans.items()]
