"""An approximant that has to be probed, against nautilus on bilby's own model and likelihood.

    python validation/other_waveform.py WORK [APPROXIMANT]

Exits with 1 if ln B is off by over 0.2, or a median by over a fifth of a standard deviation.
"""

import sys

import bilby
import numpy as np
from bilby.core.prior import PriorDict, Sine, Uniform

import gr_plugins
from gr_plugins.detectors import Segment, inject, simulated_network

TIME, MODEL = 1126259642.0, "binary_black_hole.general_relativity"
SOURCE = {"chirp_mass": 30.0, "mass_ratio": 0.3, "chi_1": 0.3, "chi_2": 0.0, "theta_jn": 1.1}
SOURCE |= {"psi": 0.7, "phase": 1.0, "ra": 1.3, "dec": -0.5, "geocent_time": TIME}
FREE = {
    "chirp_mass": Uniform(25, 35),
    "mass_ratio": Uniform(0.15, 1),
    "luminosity_distance": Uniform(500, 6000),
    "theta_jn": Sine(),
    "phase": Uniform(0, 2 * np.pi),
    "geocent_time": Uniform(TIME - 0.01, TIME + 0.01),
}


def main(work, approximant="IMRPhenomHM"):
    settings = {"waveform_approximant": approximant, "reference_frequency": 20.0}
    network = simulated_network(["H1", "L1"], Segment(TIME, 4, 512), seed=3)
    inject(network, MODEL, SOURCE | {"network_snr": 12}, waveform_arguments=settings)
    ours = gr_plugins.analyse(
        network, MODEL, SOURCE | FREE, waveform_arguments=settings, seed=1, progress=False
    ).gr
    generator = bilby.gw.WaveformGenerator(
        4, 512, 0, bilby.gw.source.lal_binary_black_hole, waveform_arguments=settings
    )
    theirs = bilby.run_sampler(
        bilby.gw.GravitationalWaveTransient(network, generator),
        PriorDict(SOURCE | FREE),
        *(approximant, work, "nautilus"),
        **{"nlive": 1000, "n_eff": 4000, "n_networks": 1, "seed": 1},
        save=False,
    )
    gaps = [
        abs(ours.posterior[key].median() - theirs.posterior[key].median())
        / ours.posterior[key].std()
        for key in FREE
        if key != "phase"
    ]
    print(
        f"{approximant}: ln B {ours.against_noise} on the {ours.record['path']} path, and "
        f"{theirs.log_bayes_factor:.2f} by nautilus. Medians within {max(gaps):.2f} deviations."
    )
    return int(abs(ours.against_noise.value - theirs.log_bayes_factor) > 0.2 or max(gaps) > 0.2)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
