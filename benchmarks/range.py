"""CPU time and accuracy of `gr-plugins run` across the range of inputs that it is meant for.

    python benchmarks/range.py WORK [NAME ...]

Each case changes the first in a few ways. Its figures are kept in WORK, so a stopped run resumes.
"Best less true" is the best sample's ln L less the injection's, which a missed mode makes negative.
"""

import json
import sys
from pathlib import Path

import numpy as np
from peers import measure

import gr_plugins
from gr_plugins.files import read_text
from gr_plugins.pipeline.ini import parse_ini, write_lines
from gr_plugins.pipeline.preparation import injector, prepared

SETTINGS = {
    **{"label": "a", "detectors": "[H1, L1, V1]", "trigger-time": 1300000000, "duration": 4},
    **{"sampling-frequency": 1024, "gaussian-noise": True, "generation-seed": 11},
    **{"waveform-approximant": "IMRPhenomXAS", "prior-file": "a.prior", "sampling-seed": 1},
}
SOURCE = {"chirp_mass": 27, "mass_ratio": 0.6, "network_snr": 20}
SOURCE |= {"theta_jn": 2.3, "psi": 2.1, "phase": 4.0, "ra": 5.0, "dec": 0.4}
TILTED = {"a_1": 0.5, "a_2": 0.4, "tilt_1": 1.1, "tilt_2": 2.2, "phi_12": 2.0, "phi_jl": 5.0}
INSPIRAL = {"model": "binary_black_hole_2pn", "waveform-approximant": None, "duration": 32}
INSPIRAL |= {"chirp_mass": 6}
STARS = {"model": "binary_neutron_star", "chirp_mass": 1.2, "mass_ratio": 0.9, "duration": 256}
STARS |= {"waveform-approximant": "IMRPhenomD_NRTidalv2", "lambda_1": 300, "lambda_2": 500}
THIRD_GENERATION = {"minimum-frequency": 6, "duration": 64, "network_snr": 150}
ROW = "| `{name}` | {cpu:.0f} | {megabytes:.0f} | {factor} | {rms:.3f} | {best:+.1f} | {rank:.2f} |"


CASES = {
    "typical": {},
    "snr_6": {"network_snr": 6},
    "snr_300": {"network_snr": 300},
    "one_detector": {"detectors": "[L1]"},
    "five_detectors": {"detectors": "[H1, L1, V1, K1, I1]"},
    "chirp_mass_80": {"chirp_mass": 80},
    "strong_graviton": {"lambda_g": 2e15, "duration": 16, "post-trigger-duration": 8},
    "strong_dchi_3": {"theory": "dchi_3", "dchi_3": 2, "chirp_mass": 14, "duration": 8},
    "einstein_telescope": THIRD_GENERATION | {"detectors": "[ET]"},
    "cosmic_explorer": THIRD_GENERATION | {"detectors": "[CE]"},
    "both_of_those": THIRD_GENERATION | {"detectors": "[ET, CE]", "network_snr": 300},
    "2pn_snr_6": INSPIRAL | {"network_snr": 6},
    "2pn_snr_300": INSPIRAL | {"network_snr": 300},
    "neutron_stars_256_s": STARS | {"theory": "dchi_2", "network_snr": 30},
    "xhm_snr_50": {"waveform-approximant": "IMRPhenomXHM", "network_snr": 50},
    "xp_snr_50": {"waveform-approximant": "IMRPhenomXP", "network_snr": 50, **TILTED},
    "xphm_snr_40": {"waveform-approximant": "IMRPhenomXPHM", "network_snr": 40, **TILTED},
}


def priors(model, source, distance):
    mass, stars = source["chirp_mass"], "lambda_1" in source
    reach, spin = (0.005, 0.05) if stars else (0.4 if mass > 5 else 0.05, 0.9)
    lines = {
        "chirp_mass": f"Uniform({mass * (1 - reach)}, {mass * (1 + reach)})",
        "mass_ratio": f"Uniform({0.5 if stars else 0.2}, 1)",
        "luminosity_distance": f"PowerLaw(2, {distance / 30}, {distance * 5})",
    }
    for body in "" if model.endswith("2pn") else "12":
        if "a_1" in source:
            lines |= {f"a_{body}": f"Uniform(0, {spin})", f"tilt_{body}": "Sine()"}
        else:
            lines[f"chi_{body}"] = f"Uniform(-{spin}, {spin})"
        lines |= {f"lambda_{body}": "Uniform(0, 3000)"} if stars else {}
    angles = dict.fromkeys(("phi_12", "phi_jl"), "Uniform(0, 2 * np.pi)")
    return lines | (angles if "a_1" in source else {})


def write(changes, folder):
    """The case's ini. Returns its theory and its source."""
    changes = dict(changes)
    model = changes.pop("model", "binary_black_hole")
    theory = changes.pop("theory", "massive_graviton")
    settings = SETTINGS | {k: v for k, v in changes.items() if k in SETTINGS or "-" in k}
    source = SOURCE | {key: value for key, value in changes.items() if key not in settings}
    settings["frequency-domain-source-model"] = f"gr_plugins.sources.{model}.{theory}"
    write_lines(folder / "a.ini", settings | {"injection-dict": source, "outdir": folder})
    with injector(parse_ini(folder / "a.ini", read_text(folder / "a.ini"))) as complete:
        distance = complete(source)["luminosity_distance"]
    write_lines(folder / "a.prior", priors(model, source, distance))
    return theory, source


def run(changes, folder):
    theory, source = write(changes, folder)
    command = [Path(sys.executable).with_name("gr-plugins"), "run", folder / "a.ini"]
    figures = measure(command, folder / "run.log")
    found = gr_plugins.read_result(folder / f"result/a_{theory}_result.hdf5")
    with prepared(folder / "a.ini") as plan:
        true = plan.jobs[1].exact.log_likelihood_ratio(plan.injection)
    return figures | {
        "factor": str(found.ln_bayes_factor_vs_gr()),
        "evidences": [found.gr_against_noise.value, found.against_noise.value],
        "rms": found.record.get("check", {}).get("rms", 0),
        "best": found.posterior["log_likelihood"].max() - true,
        "rank": np.mean(found.posterior["chirp_mass"] < source["chirp_mass"]),
    }


if __name__ == "__main__":
    work, *names = sys.argv[1:]
    print("| Case | CPU s | MB | ln B against GR | rms | Best less true | Chirp mass's rank |")
    for name in names or CASES:
        kept = Path(work).absolute() / name / "figures.json"
        if not kept.exists():
            kept.write_text(json.dumps(run(CASES[name], kept.parent)))
        print(ROW.format(name=name, **json.loads(kept.read_text())), flush=True)
