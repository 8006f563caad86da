"""Is the error honest where the priors exclude the signal? GW150914, with one prior moved off it.

    python validation/excluded_signal.py CASES [SEEDS [NAME ...]]

Exits with 1 if the seeds' ln B scatters by over 1.5 times the reported error.
"""

import sys
from pathlib import Path

from bilby.core.prior import Cosine, LogUniform, PowerLaw, Uniform
from seeds import scatter_over_error

from gr_plugins.pipeline.preparation import prepared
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
    with prepared(Path(cases) / "GW150914/analysis.ini") as plan:
        ratios = [scatter_over_error(n, problem_of(plan, n), seeds) for n in names or CASES]
    return int(max(ratios) > 1.5)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
