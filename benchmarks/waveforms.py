"""CPU time of `gr-plugins run` under the costlier waveforms, for GR and the graviton.

    python benchmarks/waveforms.py CASES WORK [NAME ...]

All but the last are of GW150914. Figures are kept in WORK, so a stopped benchmark resumes.
"""

import json
import os
import sys
from pathlib import Path

import bilby
import range as ranges
from peers import precessing
from release import OURS, figures

XPHM = "waveform-approximant = IMRPhenomXPHM"
STOCK = "gr_plugins.sources.binary_black_hole.massive_graviton"
EDITS = {
    "XO4a": ("XPHM", "XO4a"),
    "XPNR": ("XPHM", "XPNR"),
    "SpinTaylor": (XPHM, f"{XPHM}\nwaveform-arguments-dict = {{PhenomXPrecVersion: 320}}"),
    "own": (STOCK, "waveforms.own"),
}
MIXED = {"model": "binary_neutron_star", "waveform-approximant": "IMRPhenomNSBH", "duration": 64}
MIXED |= {"chirp_mass": 2.8, "mass_ratio": 0.2, "lambda_1": 0, "lambda_2": 500, "network_snr": 15}
MIXED_PRIOR = """chirp_mass = Uniform(2.78, 2.82)
mass_ratio = Uniform(0.1, 0.4)
chi_1 = Uniform(-0.5, 0.5)
chi_2 = 0
lambda_1 = 0
lambda_2 = Uniform(0, 3000)
luminosity_distance = PowerLaw(2, 20, 1500)
lambda_g = PowerLaw(-2, 1.24e15, 1e20)
"""


def own(
    frequency_array,
    mass_1,
    mass_2,
    luminosity_distance,
    a_1,
    tilt_1,
    phi_12,
    a_2,
    tilt_2,
    phi_jl,
    theta_jn,
    phase,
    **settings,
):
    """A source model of which the run knows nothing."""
    return bilby.gw.source.lal_binary_black_hole(
        *(frequency_array, mass_1, mass_2, luminosity_distance, a_1, tilt_1, phi_12, a_2, tilt_2),
        *(phi_jl, theta_jn, phase),
        **settings,
    )


def ini_for(name, cases, folder):
    if name == "NSBH":
        ranges.write(MIXED, folder)
        (folder / "a.prior").write_text(MIXED_PRIOR)
        return folder / "a.ini"
    ini = precessing(cases / "GW150914", folder)
    ini.write_text(ini.read_text().replace(*EDITS[name]))
    return ini


def main(cases, work, *names):
    os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    for name in names or [*EDITS, "NSBH"]:
        (folder := Path(work).absolute() / name).mkdir(parents=True, exist_ok=True)
        arguments = [ini_for(name, Path(cases), folder), "--theories", "massive_graviton"]
        used = figures(OURS, arguments, folder / "run")
        found = json.loads((folder / "run/run.log").read_text())
        factor = found["massive_graviton"]["ln_bayes_factor_vs_gr"]
        print(
            f"| {name} | {used['cpu']:.0f} s | {used['megabytes']:.0f} | "
            f"{factor['value']:.2f} ± {factor['error']:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
