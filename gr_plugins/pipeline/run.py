"""One event, from an ini file or its name."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..consistency import tests_named
from ..errors import InputError
from ..theories.registry import TheoryLike
from .analysis import Analysis, Checks, execute
from .events.running import is_event, run_event
from .preparation import prepared


def run(
    ini: str | Path | float,
    *,
    theories: Sequence[TheoryLike] | None = None,
    outdir: str | Path | None = None,
    seed: int | None = None,
    cpus: int | None = None,
    fast: bool = False,
    data: str | Path | None = None,
    approximant: str | None = None,
    table: str | None = None,
    accept_residuals: bool = False,
    follow_up: bool = True,
    tests: Sequence[str] | None = None,
    background: int | None = None,
    progress: bool = True,
) -> Analysis:
    """Analyse one event under GR and under a theory, and write the results.

    `ini` is an ini file, or an event's name, GPS time or PESummary release file, for which one is
    written. The strain then comes from the folder `data`, or else from GWOSC, and `table` chooses
    among a release's analyses. Other keywords take the place of the ini's theory, outdir,
    sampling-seed, request-cpus and waveform-approximant. `fast` sets aside its likelihood-type and
    sampler, and the lines that serve only them. Without `follow_up`, nothing looks for the cause
    of an alarm. `tests` names consistency tests, and `background` is a number of GR injections.
    """
    source = ini if isinstance(ini, Path) else str(ini)

    checks = Checks(accept_residuals, follow_up, tests_named(tests))
    if background and fast:
        raise InputError("a background's campaign takes no --fast. Remove those lines instead.")

    def announce(message: str) -> None:
        if progress:
            print(message, file=sys.stderr, flush=True)

    def run_ini(path: str | Path, tested: Any, folder: Any, notes: Sequence[str] = ()) -> Analysis:
        changes = {}
        if approximant and not is_event(source):
            changes = {"waveform-approximant": approximant}
            notes = [f"the waveform is {approximant}, in place of the ini's."]
        with prepared(
            path, seed, cpus, tested, fast=fast, announce=announce, changes=changes
        ) as plan:
            label, notes = plan.ini.args.label, [*notes, *plan.notes]
            folder = plan.ini.args.outdir if folder is None else folder
            asked = checks
            if background is not None:
                from .background import Background  # Dask is slow to import

                noise = Background.of(plan, background, Path(folder), approximant, progress)
                asked = replace(checks, background=noise)
            return execute(
                plan.jobs, label, notes, folder, plan.injection, progress, asked, plan.finish
            )

    if is_event(source):
        cpus = cpus or os.process_cpu_count()
        return run_event(
            source, run_ini, announce, theories, outdir, data, approximant, table, progress
        )
    for option in (name for name, value in {"data": data, "table": table}.items() if value):
        raise InputError(f"{ini}: --{option} has no effect on an ini file. Remove it.")
    return run_ini(source, theories, outdir)
