"""Spreading calls on one large object over processes. Results do not depend on their number."""

import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, Self

_subject: Any = None  # set only inside a worker


def _adopt(subject: Any) -> None:
    global _subject
    _subject = subject


def _call(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    return function(_subject, *arguments)


class Workers:
    """Workers see `subject` as it was at their first call, until `refresh`."""

    def __init__(self, subject: Any, count: int) -> None:
        self._subject, self._count = subject, count
        self._pool: ProcessPoolExecutor | None = None

    def map(self, function: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> list[Any]:
        """``function(subject, *arguments)`` for each call, in order."""
        if self._count == 1:
            return [function(self._subject, *arguments) for arguments in calls]
        if self._pool is None:
            # A fork inherits the data and the compiled kernels; a new process would take seconds.
            context = multiprocessing.get_context("fork")
            self._pool = ProcessPoolExecutor(self._count, context, _adopt, (self._subject,))
        return list(self._pool.map(_call, [function] * len(calls), calls))

    def refresh(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
            self._pool = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.refresh()
