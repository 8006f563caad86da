"""dynesty on the fast likelihood, through bilby.run_sampler, beside the default sampler.

    python validation/dynesty_agrees.py CASES/gr_signal WORK [SEED]

With these settings, dynesty on bilby's own likelihood loses the ridge toward small λg.
"""

import sys
from pathlib import Path

import bilby
import numpy as np

from gr_plugins.detectors import Segment, observed_network
from gr_plugins.inference import FastLikelihood
from gr_plugins.priors import read_priors
from gr_plugins.sources.binary_black_hole_2pn import massive_graviton

case, work, seed = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]) if sys.argv[3:] else 1
TIME, NAMES = 1126259642.0, ["H1", "L1", "V1"]
network = observed_network(
    NAMES,
    Segment(TIME, duration=32, sampling_frequency=512, maximum_frequency=200),
    {name: case / f"{name}.hdf5" for name in NAMES},
    psds={name: case / f"{name}_psd.txt" for name in NAMES},
)
generator = bilby.gw.WaveformGenerator(32, 512, frequency_domain_source_model=massive_graviton)
DYNESTY = {"nlive": 500, "sample": "acceptance-walk", "naccept": 20, "print_method": "interval-60"}
for sampler, settings in (("gr_plugins", {}), ("dynesty", DYNESTY)):
    priors = read_priors(case / "analysis.prior")
    priors["geocent_time"] = bilby.core.prior.Uniform(TIME - 0.1, TIME + 0.1)
    likelihood = FastLikelihood(network, generator, priors, seed=seed)
    result = bilby.run_sampler(
        *(likelihood, priors, f"{sampler}_{seed}", work, sampler),
        conversion_function=likelihood.reconstruct,
        seed=seed,
        save=False,
        **settings,
    )
    points = np.log10(np.quantile(result.posterior["lambda_g"], [0.05, 0.1, 0.5])).round(2)
    print(
        f"{sampler}: ln B {result.log_bayes_factor:.2f} ± {result.log_evidence_err:.2f}, "
        f"5%, 10% and 50% points of log10 λg {points}, {len(result.posterior)} samples",
        flush=True,
    )
