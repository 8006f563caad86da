"""`gr-plugins run` on random inputs, each under two seeds, to find the slow and the wrong.

    python benchmarks/sweep.py WORK FIRST LAST

Case n depends only on n, so new numbers are inputs that nothing was tuned to. Figures are kept in
WORK. The last line sums up every case there.
"""

import json
import sys
from pathlib import Path

import numpy as np
from range import STARS, run

from gr_plugins.theories import get_theory

NETWORKS = ("H1", "H1, L1", "L1, V1", "H1, L1, V1", "H1, L1, V1, K1", "H1, L1, V1, K1, I1")
NETWORKS += ("ET", "CE", "ET, CE")
THEORIES = ("massive_graviton", "dchi_0", "dchi_1", "dchi_2", "dchi_3", "dchi_4")


def case(number):
    rng = np.random.default_rng(number)

    def spread(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    mass, theory = spread(1.2, 80), str(rng.choice(THEORIES))
    settings = {
        "detectors": f"[{rng.choice(NETWORKS)}]",
        "generation-seed": number + 1,
        "duration": int(np.clip(2 ** np.ceil(np.log2(400 * mass ** (-5 / 3) + 4)), 4, 256)),
        "theory": theory,
    }
    source = {
        **{"chirp_mass": mass, "mass_ratio": rng.uniform(0.3, 1), "network_snr": spread(6, 300)},
        **{"ra": rng.uniform(0, 2 * np.pi), "dec": np.arcsin(rng.uniform(-1, 1))},
        **{"theta_jn": np.arccos(rng.uniform(-1, 1)), "psi": rng.uniform(0, np.pi)},
        **{"chi_1": rng.uniform(-0.6, 0.6), "chi_2": rng.uniform(-0.6, 0.6)},
    }
    if mass < 2:
        source |= STARS | {"chirp_mass": mass, "chi_1": 0.02, "chi_2": 0}
    elif mass < 12 and rng.random() < 0.4:
        settings |= {"model": "binary_black_hole_2pn", "waveform-approximant": None}
        source |= {"chi_1": 0, "chi_2": 0}
    [parameter] = get_theory(theory).parameters
    if rng.random() < 0.5:
        reach = 0.1 * parameter.default_prior.maximum
        value = spread(5e15, 1e17) if parameter.power < 0 else rng.uniform(-reach, reach)
        source[parameter.name] = value
    return source | settings | {"enforce-signal-duration": False}


def figures(number, folder):
    changes = case(number)
    one, other = (run(changes | {"sampling-seed": seed}, folder) for seed in (1, 2))
    return {
        "cpu": (one["cpu"] + other["cpu"]) / 2,
        "apart": float(np.abs(np.subtract(one["evidences"], other["evidences"])).max()),
        "rms": max(one["rms"], other["rms"]),
        "best": min(one["best"], other["best"]),
    }


if __name__ == "__main__":
    work = Path(sys.argv[1]).absolute()
    for number in range(int(sys.argv[2]), int(sys.argv[3]) + 1):
        if not (kept := work / str(number) / "figures.json").exists():
            kept.write_text(json.dumps(figures(number, kept.parent)))
        print(
            "{}: {detectors} {theory}, chirp mass {chirp_mass:.1f}, SNR {network_snr:.0f}: "
            "{cpu:.0f} CPU-s, seeds {apart:.2f} apart, rms {rms:.3f}, best less true {best:+.1f}"
            "".format(number, **case(number), **json.loads(kept.read_text())),
            flush=True,
        )
    done = [json.loads(path.read_text()) for path in work.glob("*/figures.json")]
    print(f"{len(done)} cases. Least, median, 90% and greatest:")
    for key in done[0]:
        print(key, np.quantile([each[key] for each in done], [0, 0.5, 0.9, 1]).round(3))
