"""CPU time of `gr-plugins combine`, and of its hierarchical fit beside bilby.hyper's.

python benchmarks/combine.py WORK
"""

import sys
import time
from pathlib import Path

import bilby
import numpy as np
import pandas as pd
from bilby.core.prior import Uniform
from peers import measure

from gr_plugins.combine import combine

work, rng = Path(sys.argv[1]), np.random.default_rng(1)
work.mkdir(parents=True, exist_ok=True)
samples = rng.normal(rng.normal(0, 1.2, (1000, 1)), 1, (1000, 10_000))
files = [work / f"event_{index}.txt" for index in range(1000)]
for file, values in zip(files, samples, strict=True):
    np.savetxt(file, values, "%.9g", header="dchi_2")
for count in (100, 1000):
    command = [Path(sys.executable).with_name("gr-plugins"), "combine", *files[:count]]
    options = ["--sampling-prior", "Uniform(minimum=-20, maximum=20)", "--outdir", work / "out"]
    used = measure([*command, *options], work / "combine.log")
    print(
        f"{count} events, all methods: {used['cpu']:.1f} CPU-s, {used['megabytes']:.0f} MB",
        flush=True,
    )

priors = {"mu": Uniform(-2, 2), "sigma": Uniform(0, 2)}
start = time.process_time()
fit = combine(
    list(samples[:100]),
    sampling_prior=Uniform(-20, 20),
    mu_prior=priors["mu"],
    sigma_prior=priors["sigma"],
    methods=["hierarchical"],
).hierarchical
ours = time.process_time() - start
print(f"ours: {ours:.2f} CPU-s, sigma < {fit.hyperparameters['sigma'].limit:.3f}", flush=True)


def gaussian(dataset, mu, sigma):
    return np.exp(-(((dataset["x"] - mu) / sigma) ** 2) / 2) / (sigma * np.sqrt(2 * np.pi))


bilby.core.utils.logger.setLevel("ERROR")
start = time.process_time()
tables = [pd.DataFrame({"x": values, "prior": 1 / 40}) for values in samples[:100]]
likelihood = bilby.hyper.likelihood.HyperparameterLikelihood(tables, gaussian)
# In two dimensions, uniform sampling needs far fewer calls than bilby's default random walk.
result = bilby.run_sampler(
    *(likelihood, priors, "hyper", str(work), "dynesty"),
    **{"nlive": 1000, "sample": "unif", "bound": "multi", "seed": 1, "print_progress": False},
    **{"check_point": False, "resume": False, "save": False},
)
theirs = time.process_time() - start
print(f"bilby.hyper: {theirs:.0f} CPU-s, sigma < {result.posterior['sigma'].quantile(0.9):.3f}")
print(f"ratio {theirs / ours:.0f}")
