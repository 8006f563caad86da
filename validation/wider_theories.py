"""Each kind of theory on the fast path, against quadrature on bilby's exact likelihood.

    python validation/wider_theories.py [CASE ...]

Exits with 1 if a ln B is off by over 0.2.
"""

import sys
import time
from pathlib import Path

from bilby.core.utils import logger

from gr_plugins.engine.requirements import require_fast_path
from gr_plugins.engine.solve import solve

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from setups import by_quadrature
from wider_cases import CASES, problem_of


def main(*cases):
    logger.setLevel("WARNING")
    gaps = []
    for case in cases or CASES:
        problem, _ = problem_of(case, snr=6)
        require_fast_path(problem)
        start = time.process_time()
        solution = solve(problem, samples=1000, seed=1)
        seconds = time.process_time() - start
        for power in (12, 14, 16):  # until the grid resolves the posterior
            expected, _, weights = by_quadrature(problem, power)
            if weights @ weights < 1 / 100:
                break
        gaps.append(abs(solution.ln_bayes_factor - expected))
        print(
            f"{case}: {solution.ln_bayes_factor:.2f} ± {solution.error:.2f} in {seconds:.0f} CPU-s,"
            f" and {expected:.2f} by quadrature on {len(weights):,} points",
            flush=True,
        )
    return int(max(gaps) > 0.2)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
