"""A campaign never waits for workers that cannot come. The queues' commands are mocks."""

import os
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

from gr_plugins.errors import InputError
from gr_plugins.pipeline.campaign import keepers
from gr_plugins.pipeline.campaign.queues import HTCondor, Slurm

COUNTING = 'echo >>submitted; echo "{} $(wc -l <submitted)"'


@pytest.fixture
def mock(folder, monkeypatch):
    """Sets what a command does. At first, jobs are accepted and the queue's list is empty."""
    (folder / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}")

    def write(**scripts):
        for name, script in scripts.items():
            (folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
            (folder / "bin" / name).chmod(0o755)

    write(sbatch=COUNTING.format("Submitted batch job"), squeue="", condor_q="")
    write(condor_submit=COUNTING.format("1 job(s) submitted to cluster"))
    write(**dict.fromkeys(["scancel", "condor_rm"], 'echo "$@" >>cancelled'))
    return write


def words_in(name):
    return Path(name).read_text().split()


def submitted():
    return Path("submitted").read_text().count("\n")


@pytest.mark.parametrize(
    ("scheduler", "scripts", "words"),
    [
        ("slurm", {"sbatch": "echo 'error: Invalid account' >&2; exit 1"}, "Invalid account"),
        ("slurm", {"sbatch": "echo 'Down until 9'"}, "sbatch named no job (Down until 9)"),
        ("htcondor", {"condor_q": "echo '1.0 5 No such folder'"}, "job 1 is held (No such folder)"),
    ],
)
def test_the_command_stops_with_the_queues_words(
    command, write_ini, mock, monkeypatch, scheduler, scripts, words
):
    monkeypatch.setattr(keepers, "_FIRST_POLL", 0)
    write_ini()
    mock(**scripts)
    cluster = f"[cluster]\nscheduler = {scheduler}\nworkers = 1\nhost = 127.0.0.1\n"
    Path("c.ini").write_text("[campaign]\nanalysis = a.ini\n" + cluster)
    outcome = command("campaign", "c.ini")
    assert outcome.exit_code == 1
    assert words in outcome.stderr.splitlines()[-1]


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(keepers, "time", clock)
    return clock


@pytest.fixture
def start(mock, clock, folder):
    """Submits jobs. `after` lets time pass, with some of them connected, counted from 1."""

    def start(count=1, kind=Slurm):
        submit, cancel = ("sbatch", "scancel") if kind is Slurm else ("condor_submit", "condor_rm")
        job = SimpleNamespace(
            submit_command=submit, cancel_command=cancel, job_file=lambda: nullcontext("job.sh")
        )
        said = []
        jobs = keepers.Jobs(kind(lambda name=None: job, folder), count, said.append)

        def after(*seconds, connected=(), succeeded=0):
            for step in seconds:
                clock.now += step
                jobs.tend([{"name": f"gr-plugins-{n - 1}"} for n in connected], 99, succeeded)

        after(0)
        return after, said

    return start


@pytest.mark.parametrize(
    "reason",
    [
        *("PartitionTimeLimit", "QOSMaxWallDurationPerJobLimit", "AssocMaxMemPerNode"),
        *("DependencyNeverSatisfied", "JobHeldAdmin", "launch failed requeued held", "QOSMinGRES"),
    ],
)
def test_a_job_that_can_never_start_is_cancelled_and_not_submitted_again(start, mock, reason):
    mock(squeue=f"echo '1 PENDING {reason}'")
    after, _ = start()
    with pytest.raises(InputError, match=f"job 1 cannot start .PENDING, {reason}"):
        after(2, 2)
    assert (submitted(), words_in("cancelled")) == (1, ["1"])


@pytest.mark.parametrize(
    "reason",
    [
        *("Priority", "QOSMaxJobsPerUserLimit", "AssocMaxJobsLimit", "QOSUsageThreshold"),
        *("AssocGrpCpuLimit", "ReqNodeNotAvail, Reserved for maintenance"),
    ],
)
def test_a_job_may_wait_its_turn_for_days_and_the_user_is_told_why_once(start, mock, reason):
    mock(squeue=f"echo '7 FAILED NonZeroExitCode'; echo '1 PENDING {reason}'")
    after, said = start()
    after(2, 1e5, 1e5)
    assert said == [f"A job waits in the queue (PENDING, {reason})."]
    assert submitted() == 1


@pytest.mark.parametrize(
    ("kind", "listed", "words"),
    [
        (Slurm, "", "left the queue"),
        (Slurm, "FAILED NonZeroExitCode", "ended as FAILED"),
        (Slurm, "RUNNING None", "was cancelled"),
        (HTCondor, "", "left the queue"),
        (HTCondor, "2 undefined", "was cancelled"),
    ],
)
def test_jobs_that_give_no_worker_are_tried_three_times(start, mock, kind, listed, words):
    if listed:
        mock(squeue=f"seq -f '%g {listed}' 9", condor_q=f"seq -f '%g.0 {listed}' 9")
    Path("gr-plugins-3.err").write_text("starting\nNo module named distributed\n")
    after, _ = start(kind=kind)
    with pytest.raises(InputError, match=f"no worker connects: job 3 {words}.*No module named"):
        after(*[301] * 6)
    assert (submitted(), words_in("cancelled")) == (3, ["1", "2", "3"])


def test_a_job_that_the_queue_lists_late_is_kept(start, mock):
    after, _ = start()
    after(2)
    mock(squeue="echo '1 PENDING Resources'")
    after(30, 30)
    assert submitted() == 1


def test_a_limit_on_jobs_leaves_the_campaign_those_that_were_accepted(start, mock):
    limited = "[ -e submitted ] && echo QOSMaxSubmitJobPerUserLimit >&2 && exit 1\n"
    mock(sbatch=limited + COUNTING.format("Submitted batch job"))
    after, said = start(count=3)
    after(1, 1e5, connected=[1])
    assert len(said) == 1
    assert said[0].startswith("sbatch failed (QOSMaxSubmitJobPerUserLimit)")


def test_lost_workers_are_replaced_for_as_long_as_events_finish(start, mock):
    mock(squeue="seq -f '%g OUT_OF_MEMORY None' 99")
    after, _ = start()

    def lose(job, succeeded):
        after(1, connected=[job], succeeded=succeeded)
        after(1, succeeded=succeeded)

    for job in range(1, 16):
        lose(job, job)
    with pytest.raises(InputError, match=r"OUT_OF_MEMORY\. Ask for more memory"):
        for job in range(16, 40):
            lose(job, 15)
    assert submitted() == 27


def test_a_worker_that_is_held_for_its_memory_is_replaced_and_the_reason_given(start, mock):
    after, said = start(kind=HTCondor)
    after(1, connected=[1])
    mock(condor_q="echo '1.0 5 Job has gone over its memory limit'")
    after(1)
    assert said == ["A worker was lost: job 1 is held (Job has gone over its memory limit)."]
    assert (submitted(), words_in("cancelled")) == (2, ["1"])


def test_a_queue_that_does_not_answer_matters_only_without_workers(start, mock):
    mock(squeue="echo 'Unable to contact slurm controller' >&2; exit 1")
    after, _ = start(count=2)
    after(1000, 1000, connected=[1])
    after(1, 20)
    assert words_in("cancelled") == ["1"]
    with pytest.raises(InputError, match="Unable to contact slurm controller"):
        after(1000)


def test_a_job_on_another_cluster_is_looked_for_there(start, mock):
    mock(sbatch="echo 'Submitted batch job 5 on cluster far'")
    mock(squeue='[ "$1" = --clusters=far ] && echo "CLUSTER: far" && echo 5 PENDING Priority')
    after, said = start()
    after(30, 30)
    assert said == ["A job waits in the queue (PENDING, Priority)."]


def worker(status, executing=0):
    return {"status": status, "metrics": {"task_counts": {"executing": executing}}}


@pytest.mark.parametrize(("workers", "words"), [([], "no workers"), ([worker("paused")], "memory")])
def test_a_running_scheduler_may_wait_for_its_first_worker_but_not_for_lost_ones(
    clock, workers, words
):
    said = []
    watch = keepers.Watch(said.append, starting=False)
    for present in ([], [worker("running")], [worker("paused", executing=1)]):
        clock.now += 1e5
        watch.tend(present, 1, 0)
    watch.tend(workers, 1, 0)
    assert words in said[-1]
    clock.now += 301
    with pytest.raises(InputError, match=words):
        watch.tend(workers, 1, 0)
