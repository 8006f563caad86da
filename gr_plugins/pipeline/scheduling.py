"""Running an event's hypotheses, side by side if there are cores for it."""

import os
from concurrent.futures import FIRST_EXCEPTION, wait
from functools import partial
from typing import Any

from ..inference.workers import FORK, Workers
from .display import Display
from .hypothesis import Job, run_hypothesis


def _run_reporting(subject: tuple[list[Job], Any], index: int) -> Any:
    jobs, queue = subject
    if len(jobs) == 2 and index == 0:
        os.nice(15)  # GR is the shorter job, so it fills the gaps that the theory's leaves
    return run_hypothesis(
        jobs[index],
        lambda *state: queue.put((Display.progress, index, *state)),
        lambda message: queue.put((Display.announce, index, message)),
    )


def run_jobs(jobs: list[Job], display: Display) -> list[Any]:
    if jobs[0].cpus == 1 or len(jobs) == 1 or not jobs[0].method.own_sampler:
        return [
            run_hypothesis(job, partial(display.progress, index), partial(display.announce, index))
            for index, job in enumerate(jobs)
        ]
    # Each job still has workers of its own. They fill the cores while another job fits or ends.
    queue = FORK.SimpleQueue()
    with Workers((jobs, queue), min(jobs[0].cpus, len(jobs))) as workers:
        futures = [workers.submit(_run_reporting, index) for index in range(len(jobs))]
        while True:
            done, running = wait(futures, 0.05, FIRST_EXCEPTION)
            while not queue.empty():
                show, *arguments = queue.get()
                show(display, *arguments)
            for future in done:
                future.result()  # raises a job's error at once
            if not running:
                return [future.result() for future in futures]
