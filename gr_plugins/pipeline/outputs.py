"""A run's files. Whatever is in ``result/`` is whole, and comes from the latest run to start."""

import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..arrays import Columns
from ..errors import InputError
from ..files import replacing
from ..inference.results import hypothesis_of, write_result
from ..report.corner import corner_plot
from ..report.violin import violin_plot
from ..sources.parameters import with_derived
from ..theories import get_theory
from ..theories.registry import GR


class Outputs:
    """With no `outdir`, nothing is written."""

    def __init__(self, outdir: str | Path | None, label: str, theories: list[str]) -> None:
        if not re.fullmatch(r"[^/\\\0]{1,120}", label):
            raise InputError(f"the label '{label}' cannot be part of a file name. Choose another.")
        self._outdir, self._label = None if outdir is None else Path(outdir), label
        self.checkpoints = self._outdir and self._outdir / "checkpoints"
        stem, plot = f"{label}_{theories[-1]}", "corner"
        if len(theories) > 2:
            stem, plot = f"{label}_theories", "violin"
        self._names = [f"{label}_{theory}_result.hdf5" for theory in theories]
        self._names += [f"{stem}_{plot}.png", f"{stem}_summary.json"]

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Holds the label against other runs, and moves its earlier files out of the way."""
        if self._outdir is None:
            yield
            return
        (self._outdir / "result").mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=self._outdir / "result").close()  # fail now, not after sampling
        try:
            lock = FileLock(self._outdir / f".{self._label}.lock").acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"{self._outdir}: another run is writing the label {self._label} here. "
                "Wait for it, or choose another label or outdir."
            ) from None
        with lock:
            self._set_aside(self._outdir)
            yield
            with suppress(OSError):
                (self._outdir / "checkpoints").rmdir()

    def _set_aside(self, outdir: Path) -> None:
        earlier = [name for name in reversed(self._names) if (outdir / "result" / name).exists()]
        if earlier:
            (outdir / "superseded").mkdir(exist_ok=True)
            folder = tempfile.mkdtemp(
                prefix=time.strftime("%Y%m%dT%H%M%S_"), dir=outdir / "superseded"
            )
            Path(folder).chmod(outdir.stat().st_mode)
            for name in earlier:
                (outdir / "result" / name).rename(Path(folder) / name)

    def write(
        self, results: list[Any], summary: str, injection: Columns | None
    ) -> tuple[Path, ...]:
        """The summary goes last: it marks the run as finished."""
        if self._outdir is None:
            return ()
        *result_files, plot, summary_file = paths = [
            self._outdir / "result" / n for n in self._names
        ]
        for result, path in zip(results, result_files, strict=True):
            result.outdir = str(path.parent)
            write_result(result, path)
        hypotheses = [hypothesis_of(result) for result in results]
        if len(hypotheses) > 2:
            violin_plot(hypotheses, plot)
        else:
            corner_plot(hypotheses, plot, injection and with_derived(injection, get_theory(GR)))
        with replacing(summary_file) as draft:
            draft.write_text(summary + "\n", encoding="utf-8")
        return tuple(path for path in paths if path.exists())
