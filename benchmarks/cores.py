"""Wall time of an event's sampling on two cores, over that on one.

python benchmarks/cores.py INI...
"""

import statistics
import sys
import time

from gr_plugins.pipeline.display import Display
from gr_plugins.pipeline.preparation import prepared
from gr_plugins.pipeline.scheduling import run_jobs


def seconds(ini, seed, cpus):
    with prepared(ini, seed, cpus) as plan:
        start = time.perf_counter()
        list(run_jobs(plan.jobs, Display(plan.jobs, show=False)))
        return time.perf_counter() - start


for ini in sys.argv[1:]:
    seconds(ini, 0, 1)  # loads the kernels
    one, two = (statistics.mean(seconds(ini, seed, cpus) for seed in range(3)) for cpus in (1, 2))
    print(f"{ini}: {one:.2f} s on one core, {two:.2f} s on two, ratio {two / one:.2f}", flush=True)
