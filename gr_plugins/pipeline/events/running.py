"""One real event, from its name, its time or the collaboration's release file."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py

from ...detectors.folder import StrainFolder
from ...errors import InputError, Refused, Unusable
from ...files import locked
from ...open_data import Listing, strain_files
from ...sources import Model
from ...theories import Theory
from ...theories.registry import GR, TheoryLike
from ..analysis import Analysis, models_of
from ..outputs import set_aside
from .naming import event_named, names_an_event
from .recordings import AFTER, BEFORE
from .release import read_release
from .set_up import DEFAULT_THEORIES, Request, SetUp

_REMEDY = "Check the time, or write an ini file for these data."


def is_event(source: str | Path) -> bool:
    """As opposed to an ini file."""
    path = Path(source)
    return names_an_event(str(source)) or (path.is_file() and h5py.is_hdf5(path))


def theories_of(theories: Sequence[TheoryLike] | None) -> list[Theory]:
    """GR, and then these or the default."""
    models = models_of(Model("binary_black_hole", GR), theories or DEFAULT_THEORIES)
    return [model.theory for model in models]


def files_of(
    listing: Listing, folder: StrainFolder | None, progress: bool
) -> dict[str, list[Path]]:
    return folder.around(listing.gps, BEFORE, AFTER) if folder else strain_files(listing, progress)


def run_event(
    source: str | Path,
    run_ini: Callable[..., Analysis],
    announce: Callable[[str], None],
    theories: Sequence[TheoryLike] | None,
    outdir: str | Path | None,
    data: str | Path | None,
    approximant: str | None,
    table: str | None,
    progress: bool,
) -> Analysis:
    """`run_ini` takes the ini file, the theories, the outdir and notes."""
    tested, strain = theories_of(theories), StrainFolder.of(Path(data)) if data else None
    if names_an_event(str(source)):
        if table:
            raise InputError("--table chooses among a release file's analyses. Remove it.")
        request = Request(event_named(str(source), offline=bool(data)), {}, approximant)
        folder = Path(outdir or request.listing.name)
    else:
        folder = Path(outdir or Path(source).stem)
        request = _from_release(Path(source), folder, table, approximant)
    listing, wanted = request.listing, request.settings.get("detectors")
    files = files_of(listing, strain, progress)
    for name in (name for name in wanted or () if name not in files):
        raise InputError(f"{source}: there is no strain for {name}. Add its file to --data.")
    if not files:
        where = f"{data}: no file holds" if data else "GWOSC has no data for"
        raise InputError(f"{where} {listing.name}, at GPS {listing.gps:.1f}. Check the time.")
    settings = {key: value for key, value in request.settings.items() if key != "detectors"}
    files = {name: paths for name, paths in files.items() if name in (wanted or files)}

    announce(f"{listing.name}: finding the signal in {', '.join(files)}")
    try:
        set_up = SetUp(replace(request, files=files, settings=settings), folder)
        folder.mkdir(parents=True, exist_ok=True)
        busy = f"{folder}: another event is running here. Wait for it, or choose another outdir."
        with locked(folder / ".set-up.lock", busy):
            set_aside([folder / "analysis.ini", folder / "analysis.prior"], folder / "superseded")
            return _until_settled(set_up, tested, run_ini, announce)
    except Unusable as error:
        raise InputError(f"{listing.name}: {error}. {_REMEDY}") from None


def _until_settled(
    set_up: SetUp,
    theories: list[Theory],
    run_ini: Callable[..., Analysis],
    announce: Callable[[str], None],
) -> Analysis:
    while True:
        ini = set_up.write(theories)
        try:
            analysis = run_ini(ini, theories, set_up.folder, set_up.notes)
        except Refused as refusal:
            if not set_up.revise([], [refusal.doubt]):
                raise
        else:
            if not set_up.revise(analysis.hypotheses, []):
                return replace(analysis, files=(ini, *analysis.files))
        announce(f"Running again: {set_up.choice.revisions[-1]}")


def _from_release(path: Path, folder: Path, table: str | None, approximant: str | None) -> Request:
    release = read_release(path, folder.absolute() / "data", table)
    name = release.name or f"GPS{int(release.gps)}"
    settings: dict[str, Any] = release.settings
    if approximant and approximant.lower() != settings.get("waveform-approximant", "").lower():
        own = "waveform-arguments-dict", "mode-array"
        settings = {key: value for key, value in settings.items() if key not in own}
    listing = Listing(name, release.gps, chirp_mass=release.chirp_mass)
    priors = release.priors
    return Request(listing, {}, approximant, settings, priors, release.notes, bool(priors))
