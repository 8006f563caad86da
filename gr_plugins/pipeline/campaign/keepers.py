"""Keeping a campaign in workers, and stopping it with the reason once none can come."""

import itertools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from ...errors import InputError
from .queues import Queue, QueueError, State

Workers = list[dict[str, Any]]
_PATIENCE = 300  # seconds for a job that runs to connect, or for lost workers to come back
_GRACE = 15  # seconds for the queue to say why a worker was lost, and for workers to leave
_SILENCE = 900  # seconds that the queue may fail to answer while no worker is connected
_FIRST_POLL, _SLOWEST_POLL = 0.5, 30.0  # seconds between questions to the queue
_MOST_FALSE_STARTS = 3
_MOST_LOSSES = 12  # a worker, with no event finished: three events that use up all their tries
_GONE = State("ended", "left the queue")
_CORRECT = "Check what [cluster] asks for."
_RESUME = "Run this again to resume."


class Keeper(Protocol):
    def tend(self, workers: Workers, left: int, succeeded: int) -> None:
        """Called often, with Dask's workers and two counts of events. Raises InputError to stop."""


class Watch:
    """Over workers that others start. Unless they are `starting`, the first may be in a queue."""

    def __init__(self, announce: Callable[[str], None], *, starting: bool) -> None:
        self._announce, self._expected, self._said = announce, starting, ""
        self._last_usable = time.monotonic()

    def tend(self, workers: Workers, left: int, succeeded: int) -> None:
        self._expected |= bool(workers)
        usable = any(
            worker["status"] != "paused"
            or worker["metrics"].get("task_counts", {}).get("executing")
            for worker in workers
        )
        if usable or not self._expected:
            self._last_usable = time.monotonic()
        trouble, remedy = (
            ("every worker is paused for lack of memory", "Raise their --memory-limit")
            if workers
            else ("the scheduler has no workers", "See their logs, and start some")
        )
        if not usable and trouble != self._said:
            self._announce(f"Waiting, since {trouble}.")
        self._said = "" if usable else trouble
        if time.monotonic() - self._last_usable > _PATIENCE:
            raise InputError(f"{trouble}, after {_PATIENCE} s. {remedy}. {_RESUME}")


@dataclass
class _Job:
    number: str
    name: str
    """Its worker's."""
    has_connected: bool = False
    deadline: float = math.inf
    """For its worker to be connected."""
    doubted: bool = False
    """The last answer of the queue was bad news. One may come from a queue that lags."""


class Jobs:
    """Keeps `count` jobs in a queue. The campaign goes on while any of them is left.

    One that cannot work is cancelled, and replaced if that may help.
    """

    def __init__(self, queue: Queue, count: int, announce: Callable[[str], None]) -> None:
        self._queue, self._count, self._announce = queue, count, announce
        self._jobs: list[_Job] = []
        self._names = (f"gr-plugins-{index}" for index in itertools.count())
        self._tries, self._losses, self._succeeded = _MOST_FALSE_STARTS, 0, 0
        self._trouble = ""
        self._said: set[str] = set()
        self._interval, self._asked = _FIRST_POLL, time.monotonic()
        self._heard = time.monotonic()

    def tend(self, workers: Workers, left: int, succeeded: int) -> None:
        now, names = time.monotonic(), {worker["name"] for worker in workers}
        if succeeded > self._succeeded:
            self._succeeded, self._losses = succeeded, 0
        for job in self._jobs:
            if job.name in names:
                self._heard = now
                if not job.has_connected:
                    self._tries = _MOST_FALSE_STARTS
                job.has_connected, job.deadline, job.doubted = True, math.inf, False
            elif job.has_connected and job.deadline == math.inf:
                job.deadline, self._interval = now + _GRACE, _FIRST_POLL
        absent = [job for job in self._jobs if job.name not in names]
        if absent and now >= self._asked + self._interval:
            self._ask_after(absent)
        self._submit(min(self._count, left))
        if not self._jobs:
            raise InputError(f"{self._trouble} {_RESUME}")
        self._say(self._trouble)

    def _ask_after(self, jobs: list[_Job]) -> None:
        self._interval = min(2 * self._interval, _SLOWEST_POLL)
        now, states = time.monotonic(), None
        try:
            states = self._queue.states([job.number for job in jobs])
            self._heard = now
        except QueueError as error:
            self._say(f"The state of the jobs is not known, since {error}.")
            if now - self._heard > _SILENCE:
                raise InputError(
                    f"no worker connects, and {error}.{self._queue.last_words(jobs[0].number)} "
                    f"Check the queue. {_RESUME}"
                ) from None
        self._asked = time.monotonic()
        for job in jobs:
            state = None if states is None else states.get(job.number, _GONE)
            bad = state is not None and state.kind in ("stuck", "ended")
            if state and bad and (job.doubted or job.has_connected):
                self._drop(job, state)
                continue
            job.doubted = bad
            if state and not job.has_connected:
                running = state.kind == "running"
                job.deadline = min(job.deadline, now + _PATIENCE) if running else math.inf
                if state.kind == "waiting":
                    self._say(f"A job {state.words}.")
            if now >= job.deadline:
                self._drop(job, State("ended", "was cancelled"))

    def _drop(self, job: _Job, state: State) -> None:
        self._queue.cancel([job.number])
        self._jobs.remove(job)
        what, log = f"job {job.number} {state.words}", self._queue.last_words(job.number)
        if job.has_connected:
            self._tries, self._losses = _MOST_FALSE_STARTS, self._losses + 1
            self._trouble = f"A worker was lost: {what}.{log}"
            if self._losses > _MOST_LOSSES * self._count:
                raise InputError(
                    f"{self._losses:,} workers were lost with no event finished. The last one's "
                    f"{what}.{log} Ask for more memory or walltime in [cluster]. {_RESUME}"
                )
        elif state.kind == "stuck":
            self._tries = 0
            self._trouble = f"{what}, so it is cancelled. {_CORRECT}"
        else:
            self._tries -= 1
            self._trouble = (
                f"no worker connects: {what}.{log} Check python, job-script-prologue, interface "
                "and memory in [cluster]."
            )

    def _submit(self, wanted: int) -> None:
        while self._tries > 0 and len(self._jobs) < wanted:
            name = next(self._names)
            try:
                self._jobs.append(_Job(self._queue.submit(name), name))
                self._interval, self._asked = _FIRST_POLL, time.monotonic()
            except QueueError as error:  # perhaps only a limit on the number of jobs
                self._tries, self._trouble = 0, f"{error}. {_CORRECT}"

    def _say(self, message: str) -> None:
        if message and message not in self._said:
            self._said.add(message)
            self._announce(message)

    def cancel(self, any_connected: Callable[[], bool]) -> None:
        """Waits for the workers to leave, so that the scheduler does not dismiss them as well.

        A Dask worker that gets the queue's SIGTERM while it is closing never exits.
        """
        self._queue.cancel([job.number for job in self._jobs])
        deadline = time.monotonic() + _GRACE
        while any_connected() and time.monotonic() < deadline:
            time.sleep(0.05)
