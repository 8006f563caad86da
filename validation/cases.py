"""The reference cases, five seeds each, against their reference values.

    python validation/cases.py CASES

Exits with 1 if a mean is outside its tolerance, an error is above 0.1, or the seeds scatter by
more than the errors allow.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.stats import chi2

import gr_plugins

# ln B of GR and of the graviton, quantiles of log10 λg, and the tolerances of the two.
# GW151226's are from exact_reference.py as docs/validation.md describes.
REFERENCES = {
    "gr_signal": (150.87, 150.67, {0.05: 15.81}, 0.25, 0.08),
    "graviton_signal": (None, 148.97, {0.05: 15.118, 0.5: 15.227, 0.95: 15.335}, 0.3, 0.02),
    "GW150914": (264.25, 262.74, {0.1: 15.92, 0.5: 16.14}, 0.4, 0.05),
    "GW151226": (50.52, 49.13, {0.1: 15.618, 0.5: 15.978}, 0.4, 0.05),
}
SEEDS = 5


def within(name, values, reference, tolerance):
    print(f"{name}: {np.mean(values):.3f}, scatter {np.std(values, ddof=1):.3f}, ref {reference}")
    return reference is None or abs(np.mean(values) - reference) <= tolerance


def main(cases):
    passed, pulls = [], []
    for case, (*evidences, quantiles, on_evidence, on_quantile) in REFERENCES.items():
        with tempfile.TemporaryDirectory() as outdir:
            ini = Path(cases) / case / "analysis.ini"
            runs = [
                gr_plugins.run(ini, outdir=outdir, seed=s, progress=False, follow_up=False)
                for s in range(SEEDS)
            ]
        for index, reference in enumerate(evidences):
            estimates = [run.hypotheses[index].against_noise for run in runs]
            values, errors = np.transpose([(e.value, e.error) for e in estimates])
            name = f"{case} {runs[0].hypotheses[index].theory} ln B (error {errors.mean():.3f})"
            passed += [within(name, values, reference, on_evidence), errors.max() <= 0.1]
            pulls.append(np.sum(((values - values.mean()) / errors) ** 2))
        for level, reference in quantiles.items():
            values = [np.log10(run.theory.posterior["lambda_g"].quantile(level)) for run in runs]
            passed.append(within(f"{case} {level:.0%} point", values, reference, on_quantile))
    freedom = len(pulls) * (SEEDS - 1)
    print(f"scatter over reported error: {np.sqrt(sum(pulls) / freedom):.2f}")
    return int(not (all(passed) and 0.001 < chi2.cdf(sum(pulls), freedom) < 0.999))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
