"""CPU time of `gr-plugins run` beside its peers', on one core.

    python benchmarks/peers.py CASES WORK --cogwheel-python ENV/bin/python

CASES holds the reference cases. A peer's time is kept in WORK, so a stopped benchmark resumes.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
SHIPPED = HERE.parent / "priors/precessing_heavy.prior"
SPINS = ("a_", "tilt_", "phi_")
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
ALIGNED = ("IMRPhenomXAS", "IntrinsicAlignedSpinIASPrior")
PRECESSING = ("IMRPhenomXPHM", "IntrinsicLVCPrior")
PEERS = {
    "GW150914": ("cogwheel_event.py", "1126259462.41", "30", *ALIGNED),
    "GW151226": ("cogwheel_event.py", "1135136350.65", "9.7", *ALIGNED),
    "gr_signal": ("stock_bilby.py",),
    "GW150914.precessing": ("cogwheel_event.py", "1126259462.41", "30", *PRECESSING),
}


def measure(command, log):
    """CPU seconds, wall seconds, peak megabytes and the last line of output."""
    start = time.perf_counter()
    with log.open("w") as output, log.with_suffix(".err").open("w") as errors:
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=errors, env=os.environ | ONE_THREAD
        )
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed: see {errors.name}")
    return {
        "cpu": usage.ru_utime + usage.ru_stime,
        "wall": time.perf_counter() - start,
        "megabytes": usage.ru_maxrss / 1024,
        "answer": log.read_text().strip().rpartition("\n")[2],
    }


def ours(ini, work, *options):
    """The median of three runs, after one that pays for any compilation."""
    command = [Path(sys.executable).with_name("gr-plugins"), "run", ini, "--outdir", work, *options]
    runs = [measure([*command, "--seed", seed], work / "ours.log") for seed in range(4)][1:]
    return {
        key: statistics.median(run[key] for run in runs) for key in ("cpu", "wall", "megabytes")
    }


def precessing(case, work):
    """A copy of the case with IMRPhenomXPHM and isotropic spins."""
    shutil.copytree(case, work / "case", dirs_exist_ok=True, copy_function=shutil.copyfile)
    ini, prior = work / "case/analysis.ini", work / "case/analysis.prior"
    ini.write_text(ini.read_text().replace("IMRPhenomXAS", "IMRPhenomXPHM"))
    spins = [line for line in SHIPPED.read_text().splitlines() if line.startswith(SPINS)]
    rest = [line for line in prior.read_text().splitlines() if not line.startswith("chi_")]
    prior.write_text("\n".join([*rest, *spins]))
    return ini


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--cogwheel-python", required=True)
    options = parser.parse_args()
    for name, (script, *arguments) in PEERS.items():
        case, work = options.cases / name.partition(".")[0], options.work / name
        work.mkdir(parents=True, exist_ok=True)
        kept = work / "peer.json"
        if not kept.exists():
            python = options.cogwheel_python if "cogwheel" in script else sys.executable
            command = [python, HERE / script, case, work, *arguments]
            kept.write_text(json.dumps(measure(command, work / "peer.log")))
        ini = precessing(case, work) if name.endswith("precessing") else case / "analysis.ini"
        peer, both = json.loads(kept.read_text()), ours(ini, work)
        print(
            f"{name}: {script} {peer['cpu']:.0f} CPU-s for one hypothesis ({peer['answer']}); "
            f"ours {both['cpu']:.1f} CPU-s for two, in {both['megabytes']:.0f} MB; "
            f"ratio {2 * peer['cpu'] / both['cpu']:.0f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
