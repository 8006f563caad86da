"""Has PESummary write the release file of an invented event.

    python tests/data/write_release.py

renews the copy beside this script. PESummary needs an older matplotlib than gr_plugins does, so
it cannot be a test dependency.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import bilby
import h5py
import numpy as np
import pandas as pd
from bilby.core.prior import Constraint, Cosine, Sine, Uniform
from bilby.gw import prior

NAME = "IGWN-GWTC0-v1-GW990101_010203_PEDataRelease_mixed_cosmo.h5"
TIME = 1262304018.25
BAND = {"H1": (20, 224), "V1": (25, 200)}
KINDS = {"H1": "data", "V1": "template"}
CONFIG = f"""
label = Prod1
outdir = /cluster/run
detectors = ['H1', 'V1']
trigger-time = {TIME}
duration = 4.0
post-trigger-duration = 1.5
sampling-frequency = 512.0
tukey-roll-off = 0.4
minimum-frequency = {{ 'H1': 20, 'V1': 25, 'waveform': 15 }}
maximum-frequency = {{ H1:224,V1:200, }}
reference-frequency = 15.0
reference-frame = H1V1
time-reference = H1
channel-dict = {{ H1:STRAIN,V1:Hrec, }}
psd-dict = {{ H1:/cluster/H1.dat,V1:/cluster/V1.dat, }}
calibration-model = CubicSpline
spline-calibration-nodes = 4
sampler = dynesty
conversion-function = elsewhere.convert
waveform-approximant = IMRPhenomXPHM
waveform-arguments-dict = {{'PhenomXHMReleaseVersion': 122022}}
mode-array = [[2, 2], [2, -2], [3, 3], [3, -3]]
"""
LALINFERENCE = """
[analysis]
ifos = ['H1', 'V1']
[input]
padding = 16
[lalinference]
flow = {'H1': 20, 'V1': 25}
[engine]
approx = IMRPhenomPv2pseudoFourPN
seglen = 4
srate = 512
fref = 20
spcal-nodes = 5
chirpmass-min = 22
chirpmass-max = 38
q-min = 0.2
distance-max = 4000
a_spin1-max = 0.9
a_spin2-max = 0.8
"""


def psd(detector):
    frequency = np.linspace(16, 240, 29)
    level = {"H1": 1e-47, "V1": 4e-47}[detector]
    return np.transpose([frequency, level * (1 + (40 / frequency) ** 4)])


def envelope(detector):
    frequency = np.geomspace(10, 300, 6)
    size = 1.03 + {"H1": 0.01, "V1": -0.02}[detector] * np.log(frequency / 10)
    phase = 0.01 * np.log(frequency)
    bounds = [size - 0.02, phase - 0.03, size + 0.02, phase + 0.03]
    return np.transpose([frequency, size, phase, *bounds])


def source_priors():
    def turn(name, length=2 * np.pi):
        return Uniform(0, length, name, boundary="periodic")

    return {
        "chirp_mass": prior.UniformInComponentsChirpMass(20, 40, "chirp_mass"),
        "mass_ratio": prior.UniformInComponentsMassRatio(0.2, 1, "mass_ratio"),
        "mass_1": Constraint(5, 100, "mass_1"),
        **{name: Uniform(0, 0.99, name) for name in ("a_1", "a_2")},
        **{name: Sine(name=name) for name in ("tilt_1", "tilt_2", "theta_jn")},
        **{name: turn(name) for name in ("phi_12", "phi_jl", "phase")},
        "psi": turn("psi", np.pi),
        "luminosity_distance": prior.UniformSourceFrame(
            100, 5000, "Planck15_LAL", "luminosity_distance"
        ),
    }


def calibration_priors(folder):
    priors = {}
    for name, kind in KINDS.items():
        np.savetxt(path := folder / f"{name}_envelope.txt", envelope(name))
        priors |= prior.CalibrationPriorDict.from_envelope_file(
            path, *BAND[name], 4, name, correction_type=kind
        )
    return priors


def write(folder):
    """Runs summarycombine in this folder, and returns the file."""
    frames = {
        "zenith": Sine(name="zenith"),
        "azimuth": Uniform(0, 2 * np.pi, "azimuth", boundary="periodic"),
        "H1_time": Uniform(TIME - 0.1, TIME + 0.1, "H1_time"),
    }
    priors = bilby.core.prior.PriorDict(source_priors() | frames | calibration_priors(folder))
    bilby.core.utils.random.seed(1)
    posterior = pd.DataFrame(
        {
            "chirp_mass": np.linspace(29, 31, 5),
            "luminosity_distance": np.linspace(900, 1100, 5),
            "geocent_time": TIME + np.linspace(0, 0.02, 5),
            "dec": Cosine().sample(5),
            "log_likelihood": np.linspace(40, 41, 5),
        }
    )
    result = bilby.core.result.Result(
        "Prod1", priors=priors, posterior=posterior, search_parameter_keys=["chirp_mass"]
    )
    result.save_to_file(str(folder / "bilby.json"), outdir=str(folder), extension="json")
    for name, shift in (("lalinference.dat", 1e-3), ("mixed.dat", 2e-3)):
        (posterior + shift).to_csv(folder / name, sep=" ", index=False)
    for name, text in (("bilby", CONFIG), ("lalinference", LALINFERENCE), ("mixed", "")):
        (folder / f"{name}.ini").write_text(text)
    for name in KINDS:
        np.savetxt(folder / f"{name}_psd.txt", psd(name))

    command = [
        Path(sys.executable).with_name("summarycombine"),
        *("--webdir", "web", "--gw", "--no_conversion", "--disable_prior_sampling"),
        *("--samples", "bilby.json", "lalinference.dat", "mixed.dat"),
        *("--config", "bilby.ini", "lalinference.ini", "mixed.ini"),
        *("--labels", "C01:IMRPhenomXPHM", "C01:IMRPhenomPv2", "C01:Mixed"),
        *("--psd", *(f"{name}:{name}_psd.txt" for name in KINDS)),
        *("--calibration", *(f"{name}:{name}_envelope.txt" for name in KINDS)),
    ]
    subprocess.run(command, cwd=folder, check=True, timeout=300)
    return (folder / "web/samples/posterior_samples.h5").rename(folder / NAME)


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as scratch,
        h5py.File(write(Path(scratch))) as written,
        h5py.File(Path(__file__).with_name(NAME), "w") as copy,
    ):
        for label in written.keys() - {"history", "version"}:  # those describe the machine
            written.copy(label, copy)
