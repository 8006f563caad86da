"""Finding the results in a folder of runs, ours or bilby_pipe's."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import InputError

_NOT_RESULTS = {"superseded", "checkpoints", "rejected", "background"}


def expanded(events: Sequence[Any]) -> list[Any]:
    """With each folder replaced by the results below it."""
    return [
        item
        for given in ([events] if isinstance(events, str | Path) else events)
        for item in (
            results_in(Path(given))
            if isinstance(given, str | Path) and Path(given).is_dir()
            else [given]
        )
    ]


def results_in(folder: Path) -> list[Path]:
    """One file a run. An empty one, which bilby_pipe makes for a job not yet done, is refused."""
    runs: dict[Path, Path] = {}
    for path in sorted(folder.rglob("*_result.*"), key=lambda p: p.parent.name != "final_result"):
        named = re.fullmatch(r"(.*?)(_par\d+|_merge)?_result\.(hdf5|h5|json|json\.gz)", path.name)
        if not named or _NOT_RESULTS & {*path.relative_to(folder).parts}:
            continue
        # final_result/ holds thinned copies of result/, and parallel chains have a merged file.
        top = path.parent.parent if path.parent.name.endswith("result") else path.parent
        run = top / named[1]
        part_of_merged = (named[2] or "").startswith("_par") and any(
            path.parent.glob(f"{named[1]}_merge_result.*")
        )
        if not part_of_merged:
            runs[run] = path
    for path in runs.values():
        if not path.stat().st_size or re.search(r"_par\d+_result", path.name):
            raise InputError(f"{path}: this run has not finished. Wait for it, or name the files.")
    if not runs:
        raise InputError(f"{folder}: there are no *_result files in it. Name the files instead.")
    return sorted(runs.values())
