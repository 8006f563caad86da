"""Is the error honest where the priors exclude the signal? GW150914, with one prior moved off it.

    python validation/excluded_signal.py CASES [SEEDS [NAME ...]]

Exits with 1 if the seeds' ln B scatters by over 1.5 times the reported error.
"""

import sys
import time
from pathlib import Path

import numpy as np
from bilby.core.prior import Cosine, LogUniform, PowerLaw, Uniform

from gr_plugins.engine.solve import solve
from gr_plugins.pipeline.run import prepared
from gr_plugins.problem.prior_checks import copy_priors
from gr_plugins.problem.problem import Problem

MERGER = 1126259462.41
CASES = {
    "graviton": {"lambda_g": LogUniform(10**14.5, 1e15)},
    "heavy": {"chirp_mass": Uniform(38, 60)},
    "light": {"chirp_mass": Uniform(13, 22)},
    "spin": {"chi_1": Uniform(0.7, 0.95), "chi_2": Uniform(0.7, 0.95)},
    "distance": {"luminosity_distance": PowerLaw(2, 1500, 3000)},
    "sky": {"ra": Uniform(4, 5), "dec": Cosine(0.5, 1)},
    "time": {"geocent_time": Uniform(MERGER + 0.04, MERGER + 0.14)},
    "higher_modes": {"lambda_g": LogUniform(10**14.5, 1e15)},
}


def problem_of(plan, name):
    job = plan.jobs["lambda_g" in CASES[name]]
    approximant = "IMRPhenomXHM" if name == "higher_modes" else "IMRPhenomXAS"
    job.exact.waveform_generator.waveform_arguments["waveform_approximant"] = approximant
    return Problem(job.exact, copy_priors({**job.priors, **CASES[name]}))


def main(cases, seeds=20, *names):
    ratios = []
    with prepared(Path(cases) / "GW150914/analysis.ini") as plan:
        for name in names or CASES:
            start = time.process_time()
            runs = [solve(problem_of(plan, name), seed=s) for s in range(int(seeds))]
            values, errors = np.transpose([(run.ln_bayes_factor, run.error) for run in runs])
            scatter, error = values.std(ddof=1), np.sqrt(np.mean(errors**2))
            ratios.append(scatter / error)
            print(
                f"{name}: ln B {values.mean():.2f}, lowest {values.min():.2f} for the seed "
                f"{values.argmin()}, "
                f"scatter {scatter:.3f}, error {error:.3f}, ratio {ratios[-1]:.2f}, "
                f"{(time.process_time() - start) / len(runs):.0f} CPU-s a run",
                flush=True,
            )
    return int(max(ratios) > 1.5)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
