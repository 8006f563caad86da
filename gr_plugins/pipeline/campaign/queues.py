"""SLURM's and HTCondor's commands: submitting a worker's job, asking after it, cancelling it."""

import re
import shlex
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

_TIMEOUT = 120  # seconds for one command
# Reasons that waiting does not clear, from SLURM's squeue(1) and its page "Resource Limits".
_NEVER_CLEARS = re.compile(
    r".*[Hh]eld.*|JobHoldMaxRequeue|BadConstraints|DependencyNeverSatisfied|ReservationDeleted"
    r"|Invalid(Account|QOS)|(Account|QOS)NotAllowed|Partition(Config|TimeLimit)|MaxMemPerLimit"
    r"|(Assoc|QOS)Max\w+Per(Job|Node)(Limit)?|QOSMin\w+"
)
_HELD = ("REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT")
_ENDED = (
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL"),
    *("OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"),
)


class QueueError(Exception):
    """A command of the queue failed. The message has its own words."""


@dataclass(frozen=True)
class State:
    kind: Literal["waiting", "running", "stuck", "ended"]
    words: str
    """They follow "job 12" in a sentence."""


def _call(*command: str) -> str:
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        raise QueueError(f"{command[0]} gave no answer in {_TIMEOUT} s") from None
    except OSError as error:
        raise QueueError(f"{command[0]} does not run ({error.strerror})") from None
    if done.returncode:
        said = _brief(done.stderr or done.stdout) or f"exit code {done.returncode}"
        raise QueueError(f"{command[0]} failed ({said})")
    return done.stdout


def _brief(text: str) -> str:
    return " ".join(text.split())[-500:]


class Queue(ABC):
    """`job` makes dask-jobqueue's description of the job of a worker with a given name."""

    cluster_name: str
    _accepted: str
    """A pattern for the answer to a submission."""

    def __init__(self, job: Callable[..., Any], logs: Path) -> None:
        self._job, self._logs = job, logs
        self._where: list[str] = []

    def submit(self, name: str) -> str:
        """Returns the job's number."""
        job = self._job(name=name)
        command = shlex.split(job.submit_command)
        with job.job_file() as script:
            answer = _call(*command, script)
        if not (found := re.search(self._accepted, answer, re.MULTILINE)):
            raise QueueError(f"{command[0]} named no job ({_brief(answer)})")
        if cluster := found.groupdict().get("cluster"):
            self._where = [f"--clusters={cluster}"]
        return found["number"]

    def cancel(self, numbers: Collection[str]) -> None:
        if numbers:
            with suppress(QueueError):  # some had already gone
                _call(*shlex.split(self._job().cancel_command), *self._where, *numbers)

    def last_words(self, number: str) -> str:
        """A sentence on a job's log, if it wrote one."""
        for path in self._logs.glob(f"*-{number}.*err"):
            with suppress(OSError):
                if lines := path.read_text(errors="replace").strip().splitlines():
                    return f' {path} ends with "{_brief(lines[-1])}".'
        return ""

    @abstractmethod
    def states(self, numbers: Collection[str]) -> dict[str, State]:
        """By number, of at least those of these jobs that the queue still knows."""


def _rows(answer: str) -> list[list[str]]:
    """Each job's number, state and reason."""
    return [[*line.split(maxsplit=2), "", ""][:3] for line in answer.splitlines() if line.strip()]


class Slurm(Queue):
    cluster_name = "SLURMCluster"
    _accepted = r"^(Submitted batch job )?(?P<number>\d+)(( on cluster |;)(?P<cluster>\S+))?\s*$"

    def states(self, numbers: Collection[str]) -> dict[str, State]:
        # Asked by number, squeue fails on a job that it has forgotten.
        options = "--me", "--all", "--states=all", "--noheader", "--format=%i %T %r"
        rows = _rows(_call("squeue", *self._where, *options))
        return {number: self._state(state, reason.strip()) for number, state, reason in rows}

    @staticmethod
    def _state(state: str, reason: str) -> State:
        if state in _ENDED:
            return State("ended", f"ended as {state}")
        if state in ("RUNNING", "COMPLETING"):
            return State("running", "runs")
        if state in _HELD or _NEVER_CLEARS.fullmatch(reason):
            return State("stuck", f"cannot start ({state}, {reason})")
        return State("waiting", f"waits in the queue ({state}, {reason})")


class HTCondor(Queue):
    cluster_name = "HTCondorCluster"
    _accepted = r"submitted to cluster (?P<number>\d+)"

    def states(self, numbers: Collection[str]) -> dict[str, State]:
        rows = _rows(_call("condor_q", *numbers, "-af:j", "JobStatus", "HoldReason"))
        return {job.partition(".")[0]: self._state(status, reason) for job, status, reason in rows}

    @staticmethod
    def _state(status: str, reason: str) -> State:
        match status:
            case "1":
                return State("waiting", "is idle in the queue (condor_q -better-analyze says why)")
            case "7":
                return State("waiting", "is suspended")
            case "2" | "6":
                return State("running", "runs")
            case "3" | "4":
                return State("ended", "was removed" if status == "3" else "ended")
        return State("stuck", f"is held ({reason})")
