"""Whether the posteriors mean what they say: P-P tests, and the coverage of combined intervals.

    python validation/calibration.py OUTDIR

Every injection is drawn from the prior of its own analysis, with no cut on SNR. A stopped run
resumes. It exits with 1 if a test fails.
"""

import argparse
import shutil
import sys
from pathlib import Path

import bilby
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

import gr_plugins
from gr_plugins.combine import combine
from gr_plugins.report.style import own_style, save

HERE = Path(__file__).parent / "calibration"
SEED = 1
CATALOGUES, EVENTS = 100, 4


def finished(ini, outdir, workers):
    outcome = gr_plugins.campaign(ini, outdir=outdir, workers=workers)
    if outcome.failures:
        sys.exit(str(outcome))
    return outcome.table


def pp_test(name, table, panel):
    """Kolmogorov-Smirnov tests of the injections' ranks, joined by Fisher's method as in bilby."""
    ranks = table.filter(regex="^rank_").rename(columns=lambda key: key.removeprefix("rank_"))
    p_values = {key: stats.kstest(ranks[key], "uniform").pvalue for key in ranks}
    combined = stats.combine_pvalues(list(p_values.values())).pvalue
    levels = np.linspace(0, 1, 201)
    for share in (0.68, 0.95, 0.997):
        band = np.array(stats.binom.interval(share, len(ranks), levels)) / len(ranks)
        panel.fill_between(levels, *band, color="black", alpha=0.08, linewidth=0)
    for index, key in enumerate(ranks):
        below = np.mean(ranks[key].to_numpy()[:, None] <= levels, axis=0)
        style = "--" if index >= 10 else "-"
        panel.plot(levels, below, style, linewidth=1, label=f"{key} ({p_values[key]:.2f})")
    panel.set(xlabel="credible level", ylabel="share of injections", xlim=(0, 1), ylim=(0, 1))
    panel.set_title(f"{name}: p = {combined:.2f}")
    panel.legend(fontsize=7, frameon=False)
    worst, snr = min(p_values, key=p_values.get), table["injected_network_snr"]
    print(
        f"{name}: {len(ranks)} injections, SNR {snr.min():.1f} to {snr.max():.0f} "
        f"(median {snr.median():.0f}), {len(p_values)} parameters, combined p = {combined:.3f}, "
        f"lowest {p_values[worst]:.3f} ({worst})"
    )
    return combined > 0.01


@own_style
def pp_tests(tables, path):
    figure = Figure(figsize=(14, 5), layout="constrained")
    panels = zip(tables.items(), figure.subplots(1, len(tables)), strict=True)
    passed = [pp_test(name, table, panel) for (name, table), panel in panels]
    save(figure, path)
    return all(passed)


def catalogue_campaign(outdir):
    """The 2PN campaign, with a table of injections that share lambda_g within a catalogue."""
    bilby.core.utils.random.seed(SEED)
    priors = bilby.core.prior.PriorDict(str(HERE / "2pn.prior"))
    isotropic = bilby.gw.prior.BBHPriorDict()
    priors.update({key: isotropic[key] for key in ("theta_jn", "psi", "phase", "ra", "dec")})
    priors["geocent_time"] = bilby.core.prior.Uniform(1126259641.9, 1126259642.1)
    injections = pd.DataFrame(priors.sample(CATALOGUES * EVENTS))
    injections["lambda_g"] = np.repeat(priors["lambda_g"].sample(CATALOGUES), EVENTS)
    outdir.mkdir(parents=True, exist_ok=True)
    injections.to_csv(outdir / "injections.csv", index=False)
    shutil.copy(HERE / "2pn.prior", outdir)
    text = (HERE / "2pn.ini").read_text().replace("draws = 200\n", "")
    text = text.replace("population = 2pn.prior", "injections = injections.csv")
    # Another seed than the P-P test's, so that the noise differs too.
    (outdir / "catalogues.ini").write_text(text.replace("seed = 1", f"seed = {SEED + 1}"))
    return outdir / "catalogues.ini"


def coverage(table, outdir):
    covered = dict.fromkeys(("common", "dirichlet"), 0)
    refused = dict(covered)
    for start in range(0, len(table), EVENTS):
        rows = table[start : start + EVENTS]
        found = combine([outdir / path for path in rows["result"]], methods=list(covered))
        truth = rows["injected_lambda_g"].iloc[0]
        for method in covered:
            interval = getattr(found, method).interval
            refused[method] += interval is None
            covered[method] += bool(interval and interval.lower <= truth <= interval.upper)
    for method, count in covered.items():
        print(
            f"{method}: the 90% interval covers the truth in {count} of {CATALOGUES} catalogues, "
            f"and {refused[method]} have no interval"
        )
    return all(83 <= count <= 96 for count in covered.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("outdir", type=Path)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    outdir, workers = options.outdir, options.workers
    names = "2pn", "aligned", "precessing"
    tables = {n: finished(HERE / f"{n}.ini", outdir / n, workers) for n in names}
    uniform = pp_tests(tables, outdir / "pp.png")
    outdir /= "catalogues"
    covered = coverage(finished(catalogue_campaign(outdir), outdir, workers), outdir)
    sys.exit(not (uniform and covered))


if __name__ == "__main__":
    main()
