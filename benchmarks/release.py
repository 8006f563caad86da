"""CPU time of `gr-plugins run` beside an earlier release's, job by job.

    python benchmarks/release.py SHARED WORK OLD/bin/gr-plugins [JOB ...]

SHARED holds the reference cases and the catalogue. A job's name may be a pattern. Each release has
compiled its kernels beforehand. Figures are kept in WORK, so a stopped benchmark resumes.
"""

import json
import shutil
import sys
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import pandas as pd
import range as ranges
from peers import measure, precessing

from gr_plugins.pipeline.ini import write_lines

PRIORS = Path(__file__).parents[1].absolute() / "priors"
OURS = Path(sys.executable).with_name("gr-plugins")
COEFFICIENTS = "--theories", "post_newtonian,massive_graviton"
EVENTS = (
    *("GW151226", "GW170608", "GW170823", "GW190503_185404", "GW190512_180714"),
    *("GW190521_074359", "GW190910_112807", "GW190421_213856", "GW191222_033537"),
    "GW200208_130117",
)


def case(name, shared, folder):
    return [shared / "cases" / name / "analysis.ini"]


def xphm(shared, folder):
    return [precessing(shared / "cases/GW150914", folder)]


def coefficients(job, shared, folder):
    return [*job(shared, folder), *COEFFICIENTS]


def simulated(changes, shared, folder):
    ranges.write(changes, folder)
    return [folder / "a.ini"]


def weak_and_light(shared, folder):
    changes = {"chirp_mass": 9, "network_snr": 9, "duration": 16, "detectors": "[H1, L1]"}
    ini = simulated(changes | {"sampling-frequency": 2048}, shared, folder)
    shutil.copyfile(PRIORS / "aligned_light.prior", folder / "a.prior")
    return ini


def event(name, shared, folder):
    """Under IMRPhenomXPHM, with a shipped prior and a PSD from the data."""
    row = pd.read_csv(shared / "catalogue/events.csv", index_col="name").loc[name]
    files = {path.name[2:4]: path for path in sorted((shared / "catalogue" / name).iterdir())}
    light = row["chirp_mass"] < 13
    settings = {
        **{"label": name, "detectors": f"[{', '.join(files)}]", "trigger-time": row["gps"] + 0.05},
        **{"duration": 8 if light else 4, "deltaT": 0.3, "reference-frequency": 20},
        "sampling-frequency": 1024 if row["maximum_frequency"] < 512 else 2048,
        "minimum-frequency": max(row["minimum_frequency"], 25 * light),
        "maximum-frequency": row["maximum_frequency"],
        "data-dict": f"{{{', '.join(f'{key}: {path}' for key, path in files.items())}}}",
        "frequency-domain-source-model": "gr_plugins.sources.binary_black_hole.massive_graviton",
        "waveform-approximant": "IMRPhenomXPHM",
        "enforce-signal-duration": False,
        "prior-file": "a.prior",
    }
    write_lines(folder / "a.ini", settings)
    prior = (PRIORS / f"precessing_{'light' if light else 'heavy'}.prior").read_text()
    graviton = "lambda_g = PowerLaw(alpha=-2, minimum=1.24e15, maximum=1e20)\n"
    (folder / "a.prior").write_text(prior.replace("maximum=6000", "maximum=10000") + graviton)
    return [folder / "a.ini"]


JOBS = {name: partial(case, name) for name in ("gr_signal", "GW150914", "GW151226")}
JOBS["coefficients"] = partial(coefficients, JOBS["GW150914"])
JOBS |= {name: partial(simulated, changes) for name, changes in ranges.CASES.items()}
LONGER = {"duration": 2560, "minimum-frequency": 8.5, "reference-frequency": 20}
LONGER["psd-dict"] = "{H1: aLIGOZeroDetHighPower, L1: aLIGOZeroDetHighPower, V1: AdvVirgo}"
JOBS["neutron_stars_2560_s"] = partial(simulated, ranges.CASES["neutron_stars_256_s"] | LONGER)
JOBS |= {"weak_and_light": weak_and_light, "xphm": xphm}
JOBS |= {f"xphm_{name}": partial(event, name) for name in EVENTS}
JOBS["xphm_coefficients"] = partial(coefficients, xphm)


def figures(command, arguments, folder):
    if not (kept := folder / "figures.json").exists():
        folder.mkdir(exist_ok=True)
        options = ["--outdir", folder, "--seed", 1, "--cpus", 1, "--json"]
        used = measure([command, "run", *arguments, *options], folder / "run.log")
        kept.write_text(json.dumps(used))
    return json.loads(kept.read_text())


def main(shared, work, old, *patterns):
    shared, work = Path(shared).absolute(), Path(work).absolute()
    releases = {"old": old, "new": OURS}
    for release, command in releases.items():
        (work / "compiling").mkdir(parents=True, exist_ok=True)
        warm = [PRIORS.parent / "examples/theories/dchi_2.ini"]
        figures(command, warm, work / "compiling" / release)
    print("| Job | Earlier release | Now | Ratio | MB |")
    for name, job in JOBS.items():
        if any(fnmatch(name, pattern) for pattern in patterns or "*"):
            (folder := work / name).mkdir(exist_ok=True)
            arguments = job(shared, folder)
            then, now = (figures(c, arguments, folder / key) for key, c in releases.items())
            print(
                f"| `{name}` | {then['cpu']:.1f} s | {now['cpu']:.1f} s | "
                f"{then['cpu'] / now['cpu']:.2f} | {now['megabytes']:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
