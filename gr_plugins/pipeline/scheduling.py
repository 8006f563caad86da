"""Running an event's hypotheses, side by side if there are cores for it."""

import os
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, wait
from dataclasses import replace
from functools import partial
from typing import Any

from ..engine.workers import FORK, Workers
from .display import Display
from .hypothesis import Job, run_hypothesis


def _run_reporting(subject: tuple[dict[int, Job], Any], index: int) -> Any:
    jobs, queue = subject
    if index == 0:
        os.nice(15)  # GR is the shorter job, so it fills the gaps that the theory's leaves
    return run_hypothesis(
        jobs[index],
        lambda *state: queue.put((Display.progress, index, *state)),
        lambda message: queue.put((Display.announce, index, message)),
    )


def run_jobs(jobs: list[Job], display: Display) -> Generator[tuple[int, Any]]:
    """Each job's index and result, as it ends.

    With one theory, GR runs beside it. With more, GR goes first and gives them a head start.
    """
    if len(jobs) <= 2:
        yield from _side_by_side(dict(enumerate(jobs)), display)
        return
    [(_, gr)] = _side_by_side({0: jobs[0]}, display)
    yield 0, gr
    theories = [replace(job, gr_posterior=gr.posterior) for job in jobs[1:]]
    yield from _side_by_side(dict(enumerate(theories, start=1)), display)


def _side_by_side(jobs: dict[int, Job], display: Display) -> Iterator[tuple[int, Any]]:
    first = next(iter(jobs.values()))
    if first.cpus == 1 or len(jobs) == 1 or not first.method.own_sampler:
        for index, job in jobs.items():
            shown = partial(display.progress, index), partial(display.announce, index)
            yield index, run_hypothesis(job, *shown)
        return
    # Each job still has workers of its own. They fill the cores while another job fits or ends.
    subject = jobs, (queue := FORK.SimpleQueue())
    with Workers(min(first.cpus, len(jobs))) as workers:
        running = {workers.submit(_run_reporting, subject, index): index for index in jobs}
        while running:
            done, _ = wait(running, 0.05, FIRST_COMPLETED)
            while not queue.empty():
                show, *arguments = queue.get()
                show(display, *arguments)
            # A job's error is raised at once, but after any result that is ready.
            for future in sorted(done, key=lambda each: each.exception() is not None):
                yield running.pop(future), future.result()
