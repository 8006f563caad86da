"""Is the error honest with precession? Each ini's last hypothesis, under many seeds.

    python validation/seeds.py SEEDS INI...

Exits with 1 if ln B scatters by over 1.3 times the reported error.
"""

import sys
import time

import numpy as np

from gr_plugins.engine.solve import solve
from gr_plugins.pipeline.preparation import prepared


def scatter_over_error(name, problem, seeds):
    start = time.process_time()
    runs = (solve(problem, seed=seed) for seed in range(int(seeds)))
    values, errors = np.transpose([(run.ln_bayes_factor, run.error) for run in runs])
    scatter, error = values.std(ddof=1), np.sqrt(np.mean(errors**2))
    print(
        f"{name}: ln B {values.mean():.2f}, lowest {values.min():.2f} for the seed "
        f"{values.argmin()}, scatter {scatter:.3f}, error {error:.3f}, ratio "
        f"{scatter / error:.2f}, {(time.process_time() - start) / len(values):.0f} CPU-s a run",
        flush=True,
    )
    return scatter / error


def main(seeds, *inis):
    ratios = []
    for ini in inis:
        with prepared(ini) as plan:
            ratios.append(scatter_over_error(ini, plan.jobs[-1], seeds))
    return int(max(ratios) > 1.3)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
