"""Each theory's example through the command, Python and bilby_pipe, with its accuracy.

    python benchmarks/interfaces.py WORK [NAME ...]

Times are CPU seconds for GR and the theory. Python's leave out the imports, and bilby_pipe's are
for the theory alone. Exits with 1 if an injection lies outside its 99.9% interval, a run is off the
fast path, or the three evidences differ by more than 0.15. Figures are kept in WORK.
"""

import json
import os
import sys
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
from peers import measure

import gr_plugins
from gr_plugins.pipeline.export import export

EXAMPLES = Path(__file__).parents[1].absolute() / "examples"
INIS = {ini.stem: ini for ini in sorted(EXAMPLES.glob("theories/*.ini"))}
INIS["2pn"] = EXAMPLES / "massive_graviton/analysis.ini"


def through_bilby_pipe(ini, folder):
    [_, job] = export(ini, folder)
    with chdir(folder):
        figures = measure(["bilby_pipe", job.name, "--local"], folder / "pipe.log")
    [result] = folder.glob("*/result/*_result.hdf5")
    return figures["cpu"], gr_plugins.read_result(result)


def figures(ini, folder):
    folder.mkdir(parents=True, exist_ok=True)
    command = ["gr-plugins", "run", ini, "--outdir", folder / "command", "--seed", 1]
    times = {"command": measure(command, folder / "command.log")["cpu"]}
    start = time.process_time()
    analysis = gr_plugins.run(ini, outdir=folder / "python", seed=2, progress=False)
    times["python"] = time.process_time() - start
    times["bilby_pipe"], piped = through_bilby_pipe(ini, folder / "pipe")
    name = analysis.theory.theory
    [path] = folder.glob(f"command/result/*_{name}_result.hdf5")
    found, truth = [gr_plugins.read_result(path), analysis.theory, piped], analysis.results[name]
    apart = float(np.ptp([each.against_noise.value for each in found]))
    covered = all(
        bound.lower < truth.injection_parameters[bound.parameter] < bound.upper
        for each in found
        for bound in each.bounds(0.999)
    )
    fast = all(each.record["path"] == "fast" for each in found)
    return times | {"apart": apart, "good": covered and fast and apart < 0.15}


if __name__ == "__main__":
    work, *names = sys.argv[1:]
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    good = True
    for name in names or INIS:
        if not (kept := Path(work).absolute() / name / "figures.json").exists():
            kept.write_text(json.dumps(figures(INIS[name], kept.parent)))
        found = json.loads(kept.read_text())
        good &= found["good"]
        print(name, *(f"{key} {round(value, 2)}" for key, value in found.items()), flush=True)
    sys.exit(not good)
