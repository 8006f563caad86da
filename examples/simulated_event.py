"""Simulate a signal under a massive graviton, and analyse it, without an ini file."""

import gr_plugins
from gr_plugins.detectors import Segment, inject, simulated_network
from gr_plugins.sources.binary_black_hole_2pn import massive_graviton

segment = Segment(trigger_time=1126259642, duration=32, sampling_frequency=1024)
network = simulated_network(["H1", "L1", "V1"], segment, psds="aLIGOZeroDetHighPower", seed=1)
signal = {"chirp_mass": 5, "symmetric_mass_ratio": 0.15, "lambda_g": 1e15, "network_snr": 20}
signal |= {"theta_jn": 0.9, "psi": 0.7, "phase": 1, "ra": 1.3, "dec": -0.5}
inject(network, massive_graviton, signal | {"geocent_time": segment.trigger_time})

analysis = gr_plugins.analyse(
    network, massive_graviton, "del_pozzo_2011", trigger_time=segment.trigger_time
)
print(analysis)
print(analysis.ln_bayes_factor_vs_gr(prior="LogUniform(minimum=10**14.5, maximum=1e16)"))
