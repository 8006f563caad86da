"""Stock bilby on a 2PN case, at its best: relative binning from the true masses, under dynesty.

python benchmarks/stock_bilby.py CASE_FOLDER WORK_FOLDER
"""

import contextlib
import sys

import bilby
import numpy as np
from bilby_pipe.data_generation import DataGenerationInput
from bilby_pipe.main import parse_args
from bilby_pipe.parser import create_parser

import gr_plugins.sources.model

# Our guard would cost the peer time, and would stop it: its ln L is at times off by over 0.25.
gr_plugins.sources.model.guard = lambda *arguments: None
case, work = sys.argv[1:]
with contextlib.chdir(case):
    stage = DataGenerationInput(*parse_args(["analysis.ini"], create_parser(top_level=False)))
    priors = stage.priors
fiducial = {"chirp_mass": 5, "symmetric_mass_ratio": 0.15, "luminosity_distance": 400}
fiducial |= {"lambda_g": 1e20, "geocent_time": stage.trigger_time}
fiducial |= dict.fromkeys(("theta_jn", "psi", "phase", "ra", "dec"), 0.5)
likelihood = bilby.gw.likelihood.RelativeBinningGravitationalWaveTransient(
    stage.interferometers,
    stage.waveform_generator,
    fiducial_parameters=fiducial,
    priors=priors,
    phase_marginalization=True,
    epsilon=0.1,
)
result = bilby.run_sampler(
    *(likelihood, priors, "stock", work, "dynesty"),
    nlive=500,
    sample="acceptance-walk",
    naccept=20,
    seed=1,
    check_point=False,
    resume=False,
    print_method="interval-60",
    save=False,
)
bound = np.log10(np.quantile(result.posterior["lambda_g"], 0.05))
print(f"ln B {result.log_bayes_factor:.2f} ± {result.log_evidence_err:.2f}, 5% point {bound:.2f}")
