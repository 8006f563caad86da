"""From a catalogue of real events to a campaign's events, which its workers then set up."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

from ...detectors.folder import StrainFolder
from ...errors import InputError
from ...open_data import Listing
from ...theories import Theory
from ..events.naming import events_named
from ..events.running import files_of, theories_of
from ..events.set_up import Request
from ..ini import ini_keys, locate, plain_key, read_ini
from .plan import Event, check_changes, digest_of, safe_name, seeds_of, stamp_of
from .selection import Selection
from .settings import Settings
from .stamps import plain_signature, signatures_of

_CHOSEN = ("detectors", "trigger-time", "data-dict", "channel-dict", "psd-dict", "prior-file")


def selection_of(settings: Settings) -> Selection:
    options = settings.options
    return Selection(options.maximum_far, options.minimum_detectors, options.minimum_inspiral_snr)


def plan_catalogue(settings: Settings, outdir: Path, progress: bool) -> list[Event]:
    """In order of time. The strain of those that may be analysed is downloaded here."""
    options, beside = settings.options, settings.path.parent
    changes = _checked(settings)
    theories, selection = theories_of(options.theories), selection_of(settings)
    folder = StrainFolder.of(_folder(options.data, beside)) if options.data else None
    listings = events_named(locate(options.catalogue or "", beside)[0], offline=bool(folder))
    names, digest = [theory.name for theory in theories], cache(digest_of)
    signatures = signatures_of(names, names[0], None, cache(plain_signature))
    events: dict[str, Event] = {}
    for listing in listings:
        if (name := safe_name(listing.name)).lower() in events:
            raise InputError(f"two events would be named {name}. Remove or rename one.")
        listing, files = replace(listing, name=name), {}
        if not (left_out := selection.by_listing(listing)):
            files = files_of(listing, folder, progress)
            left_out = selection.by_detectors([*files]) if files else "there is no strain for it"
        given = {"sampling-seed": seeds_of(options.seed, name)["sampling-seed"], **changes}
        request = Request(listing, files, options.approximant, given, settings.priors)
        events[name.lower()] = Event(
            *(name, "", {}, outdir / "events" / name, given, settings.priors, None, names),
            *(options.level, options.event_pages, options.accept_residuals, signatures),
            stamp=stamp_of(
                [_hints(listing), files, request.approximant, given, settings.priors], digest
            ),
            keeps_format_1=False,
            follow_up=options.follow_up,
            tests=tuple(options.tests),
            request=request,
            selection=selection,
            left_out=left_out,
        )
    if all(event.left_out for event in events.values()):
        reasons = dict.fromkeys(f"{event.name}, as {event.left_out}" for event in events.values())
        raise InputError(
            f"every event is left out: {'; '.join([*reasons][:3])}. Check the data and the rules."
        )
    return list(events.values())


def _hints(listing: Listing) -> dict[str, object]:
    """All of a listing that bears on its results."""
    return asdict(replace(listing, far=None))


def _folder(name: str, beside: Path) -> Path:
    return next((path for path in (Path(name), beside / name) if path.is_dir()), Path(name))


def _checked(settings: Settings) -> dict[str, str]:
    """The section [settings], in bilby_pipe's spelling."""
    check_changes(settings.changes)
    for key in (key for key in settings.changes if plain_key(key) in _CHOSEN):
        raise InputError(f"{key} is chosen for each event of a catalogue. Remove it.")
    read_ini(settings.path, "", settings.changes).stop_if_refused()
    known = ini_keys()
    return {known[plain_key(k)][0]: v for k, v in settings.changes.items() if plain_key(k) in known}


def rules(settings: Settings) -> Iterator[tuple[Theory, str]]:
    """Each tested theory, and which events it takes."""
    selection = selection_of(settings)
    return ((each, selection.rule(each)) for each in theories_of(settings.options.theories)[1:])
