"""Kills each command at random moments, and checks what it leaves.

    python validation/kills.py WORK [KILLS]

Every visible file must be whole. A file that marks a command as finished must have all the others
beside it. The results of the last finished run must still be somewhere. Campaigns have a test of
their own, which also kills a worker.
"""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

import gr_plugins

COMMAND = Path(sys.executable).with_name("gr-plugins")
INI = Path(__file__).parents[1].absolute() / "examples/theories/dchi_2.ini"
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
ENDINGS = {".html": b"</html>", ".pdf": b"%%EOF"}


def visible(folder):
    return {path for path in folder.glob("[!.]*") if path.is_file()}


def check_whole(path, first_contents):
    if path.suffix == ".hdf5":
        assert len(gr_plugins.read_result(path).posterior) > 1000
    elif path.suffix == ".json":
        json.loads(path.read_bytes())
    elif path.suffix == ".png":
        Image.open(path).load()
    elif path.suffix in ENDINGS:
        assert path.read_bytes().rstrip().endswith(ENDINGS[path.suffix]), path
    else:  # each export draws its own seed
        now, first = (re.sub(rb"seed = \d+", b"", t) for t in (path.read_bytes(), first_contents))
        assert now == first, path


def kill_often(arguments, folder, markers, kills, rng):
    """Most kills come late, while the files are being written."""
    start = time.perf_counter()
    subprocess.run([COMMAND, *arguments], check=True, **QUIET)
    seconds = time.perf_counter() - start
    whole, states = {path: path.read_bytes() for path in visible(folder)}, []
    for _ in range(kills):
        with subprocess.Popen([COMMAND, *arguments], **QUIET) as process:
            time.sleep(seconds * rng.power(3))
            process.kill()
        left = visible(folder)
        for path in left:
            check_whole(path, whole[path])
        assert left == whole.keys() or not any(path.match(markers) for path in left), left
        states.append(len(left))
    subprocess.run([COMMAND, *arguments], check=True, **QUIET)
    assert visible(folder) == whole.keys()
    print(f"{arguments[0]}: of {len(whole)} files, the kills left {sorted(states)}", flush=True)
    return whole


if __name__ == "__main__":
    work, kills = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 20
    rng, results = np.random.default_rng(1), work / "run/result"
    first = kill_often(["run", INI, "--outdir", work / "run"], results, "*.json", kills, rng)
    kept = {path.read_bytes() for path in work.glob("run/superseded/*/*")}
    assert kept >= set(first.values())
    for name, source, marker in (("combine", results, "*.json"), ("export", INI, "*dchi_2.ini")):
        kill_often([name, source, "--outdir", work / name], work / name, marker, kills, rng)
