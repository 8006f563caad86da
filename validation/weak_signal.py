"""The evidence at SNR 6 under the paper's full prior, against plain Monte Carlo over that prior.

    python validation/weak_signal.py [DRAWS]

Noise peaks all over the prior matter here. The Monte Carlo adapts to nothing, so it cannot miss a
mode, and it uses only LAL, bilby and numpy. 200,000 draws take some minutes.
"""

import sys

import bilby
import numpy as np
import scipy.fft
from exact_reference import model
from scipy.special import i0e

import gr_plugins
from gr_plugins.detectors import Segment, inject, simulated_network
from gr_plugins.priors import read_priors

TIME, RATE = 1126259642.0, 4096
SOURCE = "binary_black_hole_2pn.massive_graviton"
TAYLOR_F2 = {"waveform_approximant": "TaylorF2", "pn_phase_order": 4, "reference_frequency": 0}


def responses(network, priors, size):
    """Each detector's complex amplitude and delay, for draws of the angles."""
    angles = priors.sample_subset(["ra", "dec", "psi", "theta_jn"], size)
    amplitude, delay = np.zeros((len(network), size), complex), np.zeros((len(network), size))
    for k, (ra, dec, psi, iota) in enumerate(zip(*angles.values(), strict=True)):
        for d, ifo in enumerate(network):
            plus, cross = (ifo.antenna_response(ra, dec, TIME, psi, m) for m in ("plus", "cross"))
            amplitude[d, k] = plus * (1 + np.cos(iota) ** 2) / 2 - 1j * cross * np.cos(iota)
            delay[d, k] = ifo.time_delay_from_geocenter(ra, dec, TIME)
    return amplitude, delay


def monte_carlo(network, priors, draws, *, graviton):
    rng = np.random.default_rng(1)
    amplitude, delay = responses(network, priors, 50000)
    points = bilby.gw.conversion.generate_component_masses(priors.sample(draws))
    weight = np.array([4 * i.frequency_mask / i.power_spectral_density_array for i in network])
    weight /= network.duration
    data = weight * np.array([ifo.frequency_domain_strain for ifo in network])
    times = TIME - network.start_time + np.linspace(-0.1, 0.1, 100, endpoint=False)
    detector = np.arange(len(network))[:, None, None]
    means = np.empty(draws)
    for n in range(draws):
        binary = (points[key][n] for key in ("mass_1", "mass_2", "luminosity_distance"))
        lambda_g = points["lambda_g"][n] if graviton else 1e40
        h = model(
            network.frequency_array, *binary, *[0] * 8, lambda_g, ends_at_isco=True, **TAYLOR_F2
        )
        product = (data * h["plus"].conj()).astype(np.complex64)
        z = scipy.fft.ifft(product, int(RATE * network.duration), norm="forward")
        k = rng.integers(amplitude.shape[1], size=64)
        arrival = times + 0.002 * rng.random((64, 1)) + delay[:, k, None]
        seen = z[detector, np.rint(arrival * RATE).astype(int)]
        overlap = np.abs(np.einsum("dk,dkt->kt", amplitude[:, k].conj(), seen))
        norm = weight @ np.abs(h["plus"]) ** 2 @ np.abs(amplitude[:, k]) ** 2
        means[n] = np.mean(i0e(overlap) * np.exp(overlap - norm[:, None] / 2))
    return np.log(means.mean()), means.std() / means.mean() / np.sqrt(draws)


def main(draws=200_000):
    bilby.core.utils.logger.setLevel("WARNING")
    segment = Segment(TIME, duration=8, sampling_frequency=512, maximum_frequency=200)
    network = simulated_network(["H1", "L1"], segment, psds="aLIGOZeroDetHighPower", seed=6)
    signal = {"chirp_mass": 12, "symmetric_mass_ratio": 0.2, "network_snr": 6, "geocent_time": TIME}
    inject(network, SOURCE, signal | {"theta_jn": 1.4, "psi": 0.7, "phase": 1, "ra": 1, "dec": 0})
    priors = read_priors("del_pozzo_2011")
    for seed in range(3):
        analysis = gr_plugins.analyse(
            network, SOURCE, priors, trigger_time=TIME, seed=seed, progress=False
        )
        print(
            "fast path:",
            *(f"{h.theory} {h.against_noise};" for h in analysis.hypotheses),
            flush=True,
        )
    for graviton in (False, True):
        value, error = monte_carlo(network, priors, int(draws), graviton=graviton)
        print(
            f"Monte Carlo, {'graviton' if graviton else 'GR'}: {value:.3f} ± {error:.3f}",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
