"""Strain files as a real event would give them, with a known signal."""

import bilby
import numpy as np
from gwosc_server import write_strain

RATE, DURATION = 1024, 32
SOURCE = {
    **{"chirp_mass": 30.0, "mass_ratio": 0.8, "chi_1": 0.0, "chi_2": 0.0},
    **{"luminosity_distance": 2500.0, "theta_jn": 0.4, "psi": 1.0, "phase": 1.0, "dec": 0.8},
}


def strains(time, detectors=("H1", "L1"), seed=1, **changes):
    """By detector, 32 s of design noise from 20 s before the merger. Distance 0 is no signal."""
    bilby.core.utils.random.seed(seed)
    network = bilby.gw.detector.InterferometerList(detectors)
    for ifo in network:
        ifo.minimum_frequency = 15
    network.set_strain_data_from_power_spectral_densities(RATE, DURATION, int(time) - 20)
    overhead = bilby.gw.utils.greenwich_mean_sidereal_time(time) - 1.9
    source = SOURCE | {"geocent_time": time, "ra": overhead % (2 * np.pi)} | changes
    if source["luminosity_distance"]:
        generator = bilby.gw.WaveformGenerator(
            *(DURATION, RATE, int(time) - 20, bilby.gw.source.lal_binary_black_hole),
            waveform_arguments={"waveform_approximant": "IMRPhenomXAS", "minimum_frequency": 15},
        )
        network.inject_signal(source, waveform_generator=generator, raise_error=False)
    return {ifo.name: ifo.time_domain_strain.copy() for ifo in network}


def glitch(at, size=2e-21):
    """A blip, so many seconds after the strain's start."""
    times = np.arange(RATE * DURATION) / RATE - at
    return size * np.exp(-((times / 0.01) ** 2)) * np.cos(2 * np.pi * 90 * times)


def write_all(folder, time, by_detector):
    folder.mkdir(parents=True, exist_ok=True)
    return [
        write_strain(folder, name, int(time) - 20, values, RATE)
        for name, values in by_detector.items()
    ]
