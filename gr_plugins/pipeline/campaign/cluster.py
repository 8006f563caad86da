"""The Dask cluster that a campaign runs on, and handing it events."""

import logging
import re
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from pathlib import Path
from shutil import which
from typing import Any
from uuid import uuid4

import dask
from distributed import Client, KilledWorker, LocalCluster, as_completed

from ...errors import InputError, suggestion
from ..ini import plain_key
from .plan import Event
from .settings import Lines
from .work import Outcome

_QUEUES = {"slurm": "SLURMCluster", "htcondor": "HTCondorCluster"}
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
_PATIENCE = 300  # seconds from a job's first output to its worker's first word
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
    def client(self, events: int, outdir: Path, announce: Callable[[str], None]) -> Iterator[Any]:
        logs = outdir.absolute() / "cluster"
        earlier = _written(logs)
        with ExitStack() as stack:
            if self._kind == "address":
                try:
                    client = Client(self._scheduler, set_as_default=False)
                except (OSError, ValueError, TypeError) as error:
                    raise InputError(f"{error}. Check the scheduler's address.") from None
            else:
                stack.enter_context(dask.config.set(_CONFIG))
                cores = dask.system.CPU_COUNT
                count = min(self._workers or cores, events)
                cluster = _local(count) if self._kind == "local" else self._queued(count, logs)
                client = Client(stack.enter_context(cluster), set_as_default=False)
            stack.enter_context(client)
            _await_a_worker(client, lambda: _written(logs) - earlier, announce)
            yield client

    def _queued(self, count: int, logs: Path) -> Any:
        import dask_jobqueue

        kind = getattr(dask_jobqueue, _QUEUES[self._kind])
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
        cluster = kind(
            **{key.replace("-", "_"): value for key, value in options.items()},
            **{
                "cores": 1,
                "processes": 1,
                "nanny": False,
                "security": True,
                "job_name": "gr-plugins",
            },
            scheduler_options=_NO_PAGES | host,
            worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0", *address],
            log_directory=str(logs),
            shared_temp_directory=str(logs),
            silence_logs=logging.CRITICAL,
        )
        cluster.adapt(minimum=count, maximum=count)  # replaces jobs that reach their time limit
        return cluster


def _written(logs: Path) -> set[Path]:
    return {path for path in logs.glob("*.err") if path.stat().st_size}


def _await_a_worker(
    client: Any, new_logs: Callable[[], set[Path]], announce: Callable[[str], None]
) -> None:
    """A queue may take hours to start a job. One that has started must soon connect."""
    if not client.nthreads():
        announce("Waiting for the first worker.")
    deadline = float("inf")
    while not client.nthreads():
        if logs := new_logs():
            deadline = min(deadline, time.monotonic() + _PATIENCE)
            if time.monotonic() >= deadline:
                raise InputError(
                    f"jobs start, but no worker connects. See {min(logs)}, and check python, "
                    "job-script-prologue and interface in [cluster]."
                )
        time.sleep(0.2)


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
    client: Any, events: Sequence[Event], work: Callable[[Event], Outcome]
) -> Iterator[tuple[Event, Outcome]]:
    """As they end. Dask gives a lost worker's event to another, three times at most."""
    keys = [f"event-{uuid4().hex}" for _ in events]
    waiting = dict(zip(keys, events, strict=True))
    for future in as_completed(client.map(work, events, key=keys), loop=client.loop):
        try:
            outcome = future.result()
        except KilledWorker:
            outcome = Outcome([], "it killed every worker that tried it. Give them more memory.")
        except CancelledError, OSError:
            raise InputError("the scheduler was lost. Run this again to resume.") from None
        except Exception as error:  # most often, a worker that cannot import what it was sent
            outcome = Outcome([], f"a worker raised {error!r}. Check what it has installed.")
        yield waiting.pop(future.key), outcome
