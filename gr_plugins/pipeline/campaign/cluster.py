"""The Dask cluster that a campaign runs on, and handing it events."""

import logging
import re
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from shutil import which
from typing import Any
from uuid import uuid4

import dask
from distributed import Client, KilledWorker, LocalCluster, as_completed

from ...errors import InputError, suggestion
from ..ini import plain_key
from .keepers import Jobs, Keeper, Watch
from .plan import Event
from .queues import HTCondor, Queue, Slurm
from .settings import Lines
from .work import Outcome

_QUEUES: dict[str, type[Queue]] = {"slurm": Slurm, "htcondor": HTCondor}
_JOB_DEFAULTS = {
    "slurm": {"memory": "4GB", "walltime": "04:00:00"},
    "htcondor": {"memory": "4GB", "disk": "1GB"},
}
_SHARED_KEYS = ("interface", "host", "python", "job-script-prologue", "job-extra-directives")
_OWN_KEYS = {"slurm": ("queue", "account"), "htcondor": ()}
_CONFIG = {
    # Dask's web pages ask for no password.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # An event that kills its worker then takes no other with it.
    "distributed.scheduler.worker-saturation": 1.0,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.limit": "1h",  # kernels hold the interpreter for seconds
    # Dask's own value returns each large array to the system, which then has to clear it again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}
_TICK = 0.5  # seconds between looks at the workers
_FETCH = 60  # seconds for an outcome to arrive. Dask would wait for ever for a lost one
_NO_PAGES = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}


class Cluster:
    """The section [cluster], checked. Nothing starts until `client`."""

    def __init__(self, lines: Lines, workers: int | None, scheduler: str | None) -> None:
        self._options = {plain_key(key): value for key, value in lines.items()}
        named, count = self._options.pop("scheduler", "local"), self._options.pop("workers", None)
        self._scheduler = scheduler or named
        self._kind = "address" if ":" in self._scheduler else self._scheduler.lower()
        if self._kind not in ("address", "local", *_QUEUES):
            raise InputError(
                f"there is no scheduler {self._scheduler}. "
                "Use local, slurm, htcondor or an address such as tcp://host:8786."
            )
        if self._kind != named.lower() and scheduler:  # the section is for another scheduler
            self._options, count = {}, None
        if count is not None and not (count.isdecimal() and int(count) > 0):
            raise InputError(f"workers is {count}. It must be a whole number from 1.")
        self._workers = workers or (count and int(count))
        if self._kind == "address" and self._workers:
            raise InputError("a running scheduler has its own workers. Remove workers.")
        if self._kind in _QUEUES and not self._workers:
            raise InputError(f"{self._kind} needs a number of workers. Give one.")
        known = ["scheduler", "workers"]
        if self._kind in _QUEUES:
            known += [*_SHARED_KEYS, *_OWN_KEYS[self._kind], *_JOB_DEFAULTS[self._kind]]
        for key in self._options.keys() - {*known}:
            raise InputError(
                f"{self._scheduler} takes no {key} in [cluster]. {suggestion(key, known)}"
            )

    @contextmanager
    def client(
        self, events: int, outdir: Path, announce: Callable[[str], None]
    ) -> Iterator[tuple[Any, Keeper]]:
        with ExitStack() as stack:
            keeper: Keeper = Watch(announce, starting=self._kind == "local")
            if self._kind == "address":
                try:
                    client = Client(self._scheduler, set_as_default=False)
                except (OSError, ValueError, TypeError) as error:
                    raise InputError(f"{error}. Check the scheduler's address.") from None
                yield stack.enter_context(client), keeper
                return
            stack.enter_context(dask.config.set(_CONFIG))
            count = min(self._workers or dask.system.CPU_COUNT, events)
            logs = outdir.absolute() / "cluster"
            cluster = _local(count) if self._kind == "local" else self._queued(logs)
            client = stack.enter_context(Client(stack.enter_context(cluster), set_as_default=False))
            if self._kind != "local":
                job = partial(
                    cluster.job_cls, cluster.scheduler_address, **cluster.new_spec["options"]
                )
                keeper = jobs = Jobs(_QUEUES[self._kind](job, logs), count, announce)
                stack.callback(jobs.cancel, lambda: bool(client.nthreads()))
            yield client, keeper

    def _queued(self, logs: Path) -> Any:
        """A scheduler with no workers. Dask would not notice a job that fails to become one."""
        import dask_jobqueue

        kind = getattr(dask_jobqueue, _QUEUES[self._kind].cluster_name)
        if not which(command := kind.job_cls.submit_command):
            raise InputError(f"{command} is not installed here. Run from a submit node.")
        options: dict[str, Any] = _JOB_DEFAULTS[self._kind] | self._options
        for key in options.keys() & {"job-script-prologue", "job-extra-directives"}:
            options[key] = [line for line in options[key].splitlines() if line]
        if self._kind == "htcondor" and (lines := options.get("job-extra-directives")):
            pairs = (line.partition("=") for line in lines)
            options["job-extra-directives"] = {key.strip(): v.strip() for key, _, v in pairs}
        host = {"host": options.pop("host")} if "host" in options else {}
        logs.mkdir(exist_ok=True)
        if not re.fullmatch(r"[\w./+-]+", str(logs)):  # dask-jobqueue does not quote it
            raise InputError(f"{logs}: job scripts need a path without spaces or signs. Use one.")
        # A scheduler on loopback has its workers on this machine, so they stay on loopback too.
        address = ["--host", "127.0.0.1"] if host.get("host") == "127.0.0.1" else []
        # The queue enforces the memory. At 80% of a limit, Dask would pause a worker for good.
        extra = ["--memory-limit", "0", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        return kind(
            **{key.replace("-", "_"): value for key, value in options.items()},
            **{
                "cores": 1,
                "processes": 1,
                "nanny": False,
                "security": True,
                "job_name": "gr-plugins",
            },
            scheduler_options=_NO_PAGES | host,
            worker_extra_args=[*extra, *address],
            log_directory=str(logs),
            shared_temp_directory=str(logs),
            silence_logs=logging.CRITICAL,
        )


def _local(count: int) -> Any:
    """With a key made for the occasion: without one, any user of the machine could run code."""
    return LocalCluster(
        n_workers=count,
        threads_per_worker=1,
        host="127.0.0.1",
        security=True,
        memory_limit=0,
        dashboard_address=None,
        scheduler_kwargs=_NO_PAGES,
        worker_dashboard_address=None,
        silence_logs=logging.CRITICAL,
    )


def outcomes(
    client: Any,
    keeper: Keeper,
    events: Sequence[Event],
    work: Callable[[Event], Outcome],
    on_first_worker: Callable[[], None],
) -> Iterator[tuple[Event, Outcome]]:
    """As they end. Dask gives a lost worker's event to another, three times at most."""
    waiting: dict[str, Event] = {}
    ended = as_completed(loop=client.loop)

    def submit(some: Sequence[Event]) -> None:
        keys = [f"event-{uuid4().hex}" for _ in some]
        waiting.update(zip(keys, some, strict=True))
        ended.update(client.map(work, some, key=keys))

    submit(events)
    due, succeeded, started = 0.0, 0, False
    while waiting:
        for future in ended.next_batch(block=False):
            event = waiting.pop(future.key)
            if outcome := _outcome(future):
                succeeded += not outcome.error
                yield event, outcome
            elif client.status == "running":
                future.release()
                submit([event])  # if it had finished, the next worker only reads its rows
            else:
                raise InputError("the scheduler was lost. Run this again to resume.")
        if waiting and time.monotonic() >= due:
            workers = list(client.scheduler_info(n_workers=-1).get("workers", {}).values())
            if workers and not started:
                started = True
                on_first_worker()
            keeper.tend(workers, len(waiting), succeeded)
            due = time.monotonic() + _TICK
        time.sleep(0.02)


def _outcome(future: Any) -> Outcome | None:
    """None if it was lost, with its worker or the scheduler, before it could be fetched."""
    try:
        return future.result(timeout=_FETCH) if future.status != "lost" else None
    except KilledWorker:
        return Outcome([], "every worker that tried it was lost. Give them more memory or time.")
    except Exception as error:  # most often, a worker that cannot import what it was sent
        if future.status != "error" and isinstance(error, CancelledError | OSError):
            return None
        return Outcome([], f"a worker raised {error!r}. Check what it has installed.")
