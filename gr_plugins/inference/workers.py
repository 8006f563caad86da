"""Spreading calls on one large object over processes. Results do not depend on their number."""

import multiprocessing
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

from .journal import Journal

# A fork inherits the data and the compiled kernels, where a new process would take seconds.
FORK = multiprocessing.get_context("fork")

_WORTH_A_FORK = 0.1  # seconds of work

_subject: Any = None  # set only inside a worker


@contextmanager
def forking() -> Iterator[None]:
    """For bilby's pools, which take the default way to start, and so would inherit nothing."""
    default = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method(FORK.get_start_method(), force=True)
    try:
        yield
    finally:
        multiprocessing.set_start_method(default, force=True)


def _adopt(subject: Any, parent: int, abandoned: Any) -> None:
    global _subject
    _subject = subject
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # only the parent saves and reports
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        # A worker whose parent was killed would otherwise wait for ever.
        while os.getppid() == parent and not abandoned.value:
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _call(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    return function(_subject, *arguments)


class Workers:
    """Workers see `subject` as it was when they started, until `refresh`."""

    def __init__(self, subject: Any, count: int, journal: Journal | None = None) -> None:
        self._subject, self._count, self._journal = subject, count, journal
        self._pool: ProcessPoolExecutor | None = None
        self._abandoned: Any = None

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Starts ``function(subject, *arguments)`` in a worker."""
        if self._pool is None:
            self._abandoned = FORK.RawValue("b", 0)
            start = self._subject, os.getpid(), self._abandoned
            self._pool = ProcessPoolExecutor(self._count, FORK, _adopt, start)
        return self._pool.submit(_call, function, arguments)

    def map(self, function: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> list[Any]:
        """``function(subject, *arguments)`` for each call, in order."""
        if self._journal:
            return self._journal.recall(function, calls, partial(self._map, function, calls))
        return self._map(function, calls)

    def _map(self, function: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> list[Any]:
        results: list[Any] = []
        while self._pool is None and len(results) < len(calls):
            start = time.perf_counter()
            # Copied as for a worker: an array's layout changes how its sums round.
            arguments = pickle.loads(pickle.dumps(calls[len(results)]))
            results.append(function(self._subject, *arguments))
            ahead = (time.perf_counter() - start) * (len(calls) - len(results))
            if self._count > 1 and ahead > _WORTH_A_FORK:
                break
        futures = [self.submit(function, *arguments) for arguments in calls[len(results) :]]
        return results + [future.result() for future in futures]

    def refresh(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
            self._pool = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error and self._pool is not None:
            self._abandoned.value = 1
        self.refresh()
