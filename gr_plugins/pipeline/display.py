"""Progress bars and notices on the terminal, while a run works."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

_FIRST_REPORT = 10.0  # seconds


@contextmanager
def quiet_bilby() -> Iterator[None]:
    """Keeps bilby's warnings. bilby_pipe's are about clusters and missing optional readers."""

    def keep(record: logging.LogRecord) -> bool:
        if "ignoring 'seed'" in record.getMessage():  # it has made its generator from that seed
            return False
        return record.levelno >= (logging.WARNING if record.name == "bilby" else logging.ERROR)

    loggers = [logging.getLogger(name) for name in ("bilby", "bilby_pipe")]
    for logger in loggers:
        logger.addFilter(keep)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(keep)


@contextmanager
def reporting_time(sampler: str, progress: Callable[[str, float], None]) -> Iterator[None]:
    """bilby's samplers cannot say how far they are, and some are silent for minutes."""
    start, stop = time.monotonic(), threading.Event()
    progress(f"sampling with {sampler}", 0.0)

    def report() -> None:
        while not stop.wait(max(_FIRST_REPORT, (time.monotonic() - start) / 4)):
            progress(f"sampling with {sampler} for {time.monotonic() - start:.0f} s", 0.0)

    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        stop.set()


class Display:
    """A bar for each job on standard error, or a line for each stage if that is no terminal."""

    def __init__(self, jobs: Sequence[Any], show: bool) -> None:
        self.announcements: list[str] = []
        self._console = Console(stderr=True, quiet=not show, markup=False, highlight=False)
        self._names = [job.model.theory_name for job in jobs]
        self._stages = ["waiting"] * len(jobs)
        self._bars = Progress(
            *(TextColumn("{task.description}"), BarColumn(), TaskProgressColumn()),
            *(TextColumn("{task.fields[stage]}"), TimeElapsedColumn()),
            console=self._console,
            auto_refresh=False,  # its thread would not survive the fork of a worker
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not (show and self._console.is_terminal),
        )
        self._tasks = [self._bars.add_task(name, total=1, stage="waiting") for name in self._names]

    def progress(self, job: int, stage: str, fraction: float) -> None:
        self._bars.update(self._tasks[job], completed=fraction, stage=stage, refresh=True)
        if self._bars.disable and stage != self._stages[job]:
            self._console.print(f"{self._names[job]}: {fraction:4.0%} {stage}")
        self._stages[job] = stage

    def announce(self, job: int, message: str) -> None:
        self.announcements.append(message)
        self.say(message)

    def say(self, message: str) -> None:
        self._console.print(message, soft_wrap=True)

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bars.disable:
            self._bars.stop()
