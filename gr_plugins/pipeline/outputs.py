"""A run's files. Whatever is in ``result/`` is whole, and comes from the latest run to start."""

import glob
import re
import shutil
import tempfile
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files import locked, write_text
from ..report.run_page import Run, report_names, write_run_page
from ..results.stored import extend_record, read_record, write_result

_UNCHECKED = "the run ended before it had checked the data and the priors. Run it again."


class Outputs:
    """With no `outdir`, nothing is written."""

    def __init__(self, outdir: str | Path | None, label: str, theories: list[str]) -> None:
        if not re.fullmatch(r"[^/\\\0]{1,120}", label):
            raise InputError(f"the label '{label}' cannot be part of a file name. Choose another.")
        self._outdir, self._label = None if outdir is None else Path(outdir), label
        self._folder = Path(outdir or "") / "result"
        self.results = [self._folder / f"{label}_{theory}_result.hdf5" for theory in theories]
        self._unchecked = {
            theory: self._folder.with_name("unchecked") / path.name
            for theory, path in zip(theories, self.results, strict=True)
        }
        self.stem = self._folder / f"{label}_{'theories' if len(theories) > 2 else theories[-1]}"
        """The start of the other files' names."""

    def checkpoints(self, theory: str) -> Path | None:
        return self._outdir and self._outdir / "checkpoints" / f"{self._label}_{theory}"

    @contextmanager
    def claimed(self, keep: Collection[Path] = (), inputs: str | None = None) -> Iterator[None]:
        """Holds the label against other runs, and moves its earlier files out of the way.

        Results of other theories stay, unless they came from other `inputs`.
        """
        if self._outdir is None:
            yield
            return
        self._folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=self._folder).close()  # fail now, not after sampling
        busy = (
            f"{self._outdir}: another run is writing the label {self._label} here. "
            "Wait for it, or choose another label or outdir."
        )
        with locked(self._outdir / f".{self._label}.lock", busy):
            earlier = self._earlier_files(inputs)
            self._move([path for path in earlier if path not in keep], "superseded")
            self._move(list(self._unchecked.values()), "superseded")
            try:
                yield
            except Exception as error:
                if saved := [path for path in self._unchecked.values() if path.exists()]:
                    error.add_note(f"The finished samples are in {saved[0].parent}.")
                raise
            finally:
                for name in ("checkpoints", "unchecked"):
                    with suppress(OSError):
                        (self._outdir / name).rmdir()

    def _earlier_files(self, inputs: str | None) -> list[Path]:
        """Every page of this label describes the GR result, and so goes with it."""
        stems, results = {self.stem, self._folder / f"{self._label}_theories"}, self.results[::-1]
        for path in self._folder.glob(f"{glob.escape(self._label)}_*_result.hdf5"):
            with suppress(InputError):
                record = read_record(path)
                if record.get("label") == self._label:
                    stems.add(path.with_name(path.name.removesuffix("_result.hdf5")))
                    results += [path] * (inputs not in (None, record.get("inputs", inputs)))
        return [*(path for stem in stems for path in _described_in(stem)), *dict.fromkeys(results)]

    def _move(self, paths: list[Path], name: str) -> Path | None:
        return self._outdir and set_aside(paths, self._outdir / name)

    def reject(self) -> Path | None:
        """Moves what has been written to where no one will take it for a sound result."""
        return self._move([*_described_in(self.stem), *reversed(self.results)], "rejected")

    def write_unchecked(self, theory: str, result: Any) -> None:
        """As soon as it is sampled, so that no later failure can lose it."""
        extend_record(result, cautions=[_UNCHECKED])
        if checkpoints := self.checkpoints(theory):
            write_result(result, self._unchecked[theory])
            shutil.rmtree(checkpoints, ignore_errors=True)

    def write_checked(self, theory: str, result: Any) -> None:
        if self._outdir is not None:
            write_result(result, self._folder / self._unchecked[theory].name)
            self._unchecked[theory].unlink(missing_ok=True)

    def write_pages(self, run: Run, summary: str | None) -> tuple[Path, ...]:
        """The summary goes last: it marks the run as finished."""
        if self._outdir is None:
            return ()
        page, last = write_run_page(run, self.stem), _described_in(self.stem)[0]
        if summary:
            write_text(last, summary + "\n")
        return (*self.results, page, last)


def set_aside(paths: list[Path], parent: Path) -> Path | None:
    """Moves those that exist to a new folder in `parent`."""
    if not (present := [path for path in paths if path.exists()]):
        return None
    parent.mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%dT%H%M%S_"), dir=parent))
    folder.chmod(parent.stat().st_mode)
    for path in present:
        path.rename(folder / path.name)
    return folder


def _described_in(stem: Path) -> list[Path]:
    """The summary, and then the page and its figures."""
    return [Path(f"{stem}_summary.json"), *report_names(stem)]
