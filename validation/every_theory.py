"""Runs each ini file in examples/theories, and checks that its injection is recovered.

    python validation/every_theory.py [NAME...]

Exits with 1 if an injected deviation lies outside its 99.9% interval, or a run is not fast.
"""

import sys
import tempfile
import time
from pathlib import Path

import gr_plugins

failed = False
for ini in sorted((Path(__file__).parents[1] / "examples/theories").glob("*.ini")):
    if sys.argv[1:] and ini.stem not in sys.argv[1:]:
        continue
    start = time.process_time()
    with tempfile.TemporaryDirectory() as outdir:
        analysis = gr_plugins.run(ini, outdir=outdir, seed=1, progress=False)
    injected = analysis.results[analysis.theory.theory].injection_parameters
    for wide, bound in zip(analysis.theory.bounds(0.999), analysis.theory.bounds(), strict=True):
        truth = injected[bound.parameter]
        good = wide.lower < truth < wide.upper and analysis.theory.record["path"] == "fast"
        failed |= not good
        print(
            f"{ini.stem}: {bound.parameter} = {truth:g}, found {bound.lower:.3g} to "
            f"{bound.upper:.3g}, ln B {analysis.ln_bayes_factor_vs_gr()}, "
            f"{time.process_time() - start:.0f} CPU-s{'' if good else ' FAILED'}",
            flush=True,
        )
sys.exit(failed)
