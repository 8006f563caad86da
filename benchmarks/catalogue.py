"""Wall time of a catalogue of real events on two cores, and its limits beside release 0.1.0's.

    python benchmarks/catalogue.py SHARED/catalogue WORK [JOB ...]

WORK must hold no earlier run of the job. Exits with 1 if a limit under IMRPhenomXAS is over 0.1 dex
from the reference.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from peers import measure
from release import COEFFICIENTS, OURS

ALIGNED = "--approximant", "IMRPhenomXAS"
JOBS = {"xas": ALIGNED, "no_masses": ALIGNED, "coefficients": (*ALIGNED, *COEFFICIENTS), "xphm": ()}


def main(catalogue, work, *names):
    catalogue, worst = Path(catalogue), 0
    reference = pd.read_csv(catalogue / "reference.csv", index_col="name")["lambda_g_limit"]
    for name in names or JOBS:
        (folder := Path(work) / name).mkdir(parents=True)
        events = pd.read_csv(catalogue / "events.csv")
        events = events.drop(columns="chirp_mass") if name == "no_masses" else events
        events.to_csv(folder / "events.csv", index=False)
        options = "--data", catalogue, "--outdir", folder, "--workers", 2, *JOBS[name]
        used = measure([OURS, "campaign", folder / "events.csv", *options], folder / "run.log")
        table = pd.read_csv(folder / "table.csv", index_col="event")
        limits = table.loc[table["theory"] == "massive_graviton", "limit"]
        apart = np.log10(limits / reference).abs().max()
        worst = max(worst, apart * (name != "xphm"))
        print(
            f"{name}: {used['wall']:.0f} s, {used['megabytes']:.0f} MB a process, "
            f"{limits.count()} limits, within {apart:.2f} dex of the reference",
            flush=True,
        )
    return int(worst > 0.1)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
