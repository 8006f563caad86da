"""A campaign's progress, with the time left, on standard error."""

import time
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

_QUIET_SECONDS = 10  # between lines, where there is no terminal


class Countdown:
    """rich's own estimate looks back 30 seconds, which is less than one event may take."""

    def __init__(self, pending: int, total: int, show: bool) -> None:
        self._console = Console(stderr=True, quiet=not show, markup=False, highlight=False)
        self._pending, self._total, self._ended, self._failed = pending, total, 0, 0
        self._start = self._printed = time.monotonic()
        self._bar = Progress(
            *(BarColumn(), TextColumn("{task.description}")),
            console=self._console,
            transient=True,
            disable=not (show and self._console.is_terminal),
        )
        self._task = self._bar.add_task(self._line(), total=total, completed=total - pending)

    def _line(self) -> str:
        left = self._pending - self._ended
        line = f"{self._total - left:,} of {self._total:,} events"
        line += f", {self._failed:,} failed" * bool(self._failed)
        if self._ended and left:
            seconds = (time.monotonic() - self._start) * left / self._ended
            line += f", about {timedelta(seconds=round(seconds))} left"
        return line

    def start_clock(self) -> None:
        """Time spent in a queue says nothing of the time left."""
        self._start = time.monotonic()

    def announce(self, message: str) -> None:
        self._console.print(message, soft_wrap=True)

    def advance(self, name: str, error: str) -> None:
        self._ended, self._failed = self._ended + 1, self._failed + bool(error)
        if error and self._failed <= 3:
            self.announce(f"{name} failed: {error}")
        self._bar.update(self._task, advance=1, description=self._line())
        due = time.monotonic() > self._printed + _QUIET_SECONDS
        if self._bar.disable and (due or self._ended in (1, self._pending)):
            self._console.print(self._line())
            self._printed = time.monotonic()

    def __enter__(self) -> Self:
        self._bar.start()
        if self._bar.disable:
            self._console.print(self._line())
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()
