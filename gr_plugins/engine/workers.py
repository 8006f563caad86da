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
from ctypes import c_byte
from functools import partial
from typing import Self

from .checkpoint import Checkpoint

# A fork inherits the data and the compiled kernels, where a new process would take seconds.
FORK = multiprocessing.get_context("fork")

type Calls = Sequence[tuple[object, ...]]

_WORTH_A_FORK = 0.1  # seconds of work

_subject: object = None  # set only inside a worker


@contextmanager
def forking() -> Iterator[None]:
    """For bilby's pools, which take the default way to start, and so would inherit nothing."""
    default = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method(FORK.get_start_method(), force=True)
    try:
        yield
    finally:
        multiprocessing.set_start_method(default, force=True)


def _adopt(subject: object, parent: int, abandoned: c_byte) -> None:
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


def _call[T](function: Callable[..., T], arguments: tuple[object, ...]) -> T:
    return function(_subject, *arguments)


class Workers:
    """Calls functions of a subject, which they must not change. Workers inherit it by a fork."""

    def __init__(self, count: int, checkpoint: Checkpoint | None = None) -> None:
        self._count, self._checkpoint = count, checkpoint
        self._pool: ProcessPoolExecutor | None = None
        self._subject: object = None
        self._abandoned = FORK.RawValue(c_byte, 0)

    def submit[T](
        self, function: Callable[..., T], subject: object, *arguments: object
    ) -> Future[T]:
        """Starts ``function(subject, *arguments)`` in a worker."""
        self._serve(subject)
        if self._pool is None:
            start = subject, os.getpid(), self._abandoned
            self._pool = ProcessPoolExecutor(self._count, FORK, _adopt, start)
        return self._pool.submit(_call, function, arguments)

    def map[T](
        self, function: Callable[..., T], subject: object, calls: Calls, kind: type | None = None
    ) -> list[T]:
        """``function(subject, *arguments)`` for each call. `kind` is any dataclass it gives."""
        work = partial(self._map, function, subject, calls)
        return self._checkpoint.recall(function, calls, kind, work) if self._checkpoint else work()

    def _map[T](self, function: Callable[..., T], subject: object, calls: Calls) -> list[T]:
        results: list[T] = []
        self._serve(subject)
        while self._pool is None and len(results) < len(calls):
            start = time.perf_counter()
            # Copied as for a worker: an array's layout changes how its sums round.
            arguments = pickle.loads(pickle.dumps(calls[len(results)]))
            results.append(function(subject, *arguments))
            ahead = (time.perf_counter() - start) * (len(calls) - len(results))
            if self._count > 1 and ahead > _WORTH_A_FORK:
                break
        futures = [self.submit(function, subject, *each) for each in calls[len(results) :]]
        return results + [future.result() for future in futures]

    def _serve(self, subject: object) -> None:
        """Ends any workers that have another subject."""
        if subject is not self._subject and self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
            self._pool = None
        self._subject = subject

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self._abandoned.value = bool(error)
        self._serve(None)
