"""How time and memory grow with ten times the data, the samples or the events.

python benchmarks/tenfold.py WORK
"""

import sys
from pathlib import Path

import h5py
import numpy as np
from peers import measure

EXAMPLE = Path(__file__).parents[1].absolute() / "examples/theories/dchi_2.ini"
COMMAND = Path(sys.executable).with_name("gr-plugins")


def run(work, duration=8, samples=4000):
    text = EXAMPLE.read_text().replace("duration = 8", f"duration = {duration}")
    text = text.replace("black_holes.prior", str(EXAMPLE.with_name("black_holes.prior")))
    (work / "a.ini").write_text(f"{text}sampler-kwargs = {{samples: {samples}}}\n")
    return ["run", work / "a.ini", "--seed", 1]


def combine(work, events=100, samples=10_000):
    rng, files = np.random.default_rng(1), [work / f"{n}.txt" for n in range(events)]
    for file in files:
        np.savetxt(file, rng.normal(rng.normal(), 1, samples), "%.9g", header="dchi_2")
    return ["combine", *files, "--sampling-prior", "Uniform(-20, 20)"]


def combine_results(work, events=100):
    """Our own results, which hold every parameter and the likelihood's tails."""

    measure([COMMAND, *run(work), "--outdir", work / "one"], work / "one.log")
    files = [work / f"{n}_result.hdf5" for n in range(events)]
    for n, path in enumerate(files):
        path.write_bytes((work / "one/result/example_dchi_2_result.hdf5").read_bytes())
        with h5py.File(path, "r+") as file:  # so that each passes for another event
            file["log_noise_evidence"][()] += n
            file["posterior/dchi_2"][:] += 1e-3 * n
    return ["combine", *files]


CASES = {
    "run, seconds of data": (run, "duration", 8),
    "run, effective samples": (run, "samples", 4000),
    "combine, tables": (combine, "events", 100),
    "combine, samples a table": (combine, "samples", 10_000),
    "combine, our results": (combine_results, "events", 100),
}

if __name__ == "__main__":
    work = Path(sys.argv[1]).absolute()
    work.mkdir(parents=True, exist_ok=True)
    for name, (arguments, key, usual) in CASES.items():
        cells = []
        for size in (usual, 10 * usual):
            command = [COMMAND, *arguments(work, **{key: size}), "--outdir", work / "out"]
            used = measure(command, work / "log")
            cells.append(f"{used['cpu']:.1f} s, {used['megabytes']:.0f} MB")
        print(f"| {name} | {usual:,} | {' | '.join(cells)} |", flush=True)
