"""Running an event's hypotheses, side by side if there are cores for it."""

from functools import partial
from typing import Any

from .display import Display
from .hypothesis import Job, run_hypothesis


def run_jobs(jobs: list[Job], display: Display) -> list[Any]:
    return [
        run_hypothesis(job, partial(display.progress, index), partial(display.announce, index))
        for index, job in enumerate(jobs)
    ]
