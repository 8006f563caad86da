import pickle

import bilby
import lal
import lalsimulation
import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM, LambdaCDM, Planck15
from bilby.gw.cosmology import set_cosmology
from scipy.integrate import quad
from scipy.interpolate import CubicSpline
from scipy.optimize import brentq
from scipy.signal import hilbert

from gr_plugins.sources import Model, binary_black_hole, binary_black_hole_2pn
from gr_plugins.theories import Binary, cosmology, get_theory

MPC = 1e6 * lal.PC_SI
F = np.arange(16385) / 16
BINARY = {
    "mass_1": 12.0,
    "mass_2": 8.0,
    "luminosity_distance": 500.0,
    "theta_jn": 0.7,
    "phase": 0.4,
}
SPINS = {"a_1": 0.5, "tilt_1": 0, "phi_12": 0, "a_2": 0.3, "tilt_2": np.pi, "phi_jl": 0}


def distance_with(effective):
    """The luminosity distance at which D/(1+z) has this value in Mpc, from astropy."""

    def integral(z):
        return quad(lambda x: Planck15.inv_efunc(x) / (1 + x) ** 2, 0, z)[0]

    z = brentq(lambda z: Planck15.hubble_distance.value * integral(z) - effective, 0, 2)
    return Planck15.luminosity_distance(z).value


@pytest.mark.parametrize("seed", range(5))
def test_2pn_waveform_is_taylorf2_at_phase_order_4(seed):
    m1, m2, iota, phase = np.random.default_rng(seed).uniform([3, 3, 0, 0], [30, 30, 3, 6])
    ours = binary_black_hole_2pn.general_relativity(
        F, m1, m2, 300, iota, phase, minimum_frequency=20
    )
    options = lal.CreateDict()
    lalsimulation.SimInspiralWaveformParamsInsertPNPhaseOrder(options, 4)
    theirs = lalsimulation.SimInspiralChooseFDWaveform(
        *(m1 * lal.MSUN_SI, m2 * lal.MSUN_SI, 0, 0, 0, 0, 0, 0, 300 * MPC, iota, phase, 0, 0, 0),
        *(1 / 16, 20, 0, 0, options, lalsimulation.TaylorF2),
    )
    for mode, expected in zip(("plus", "cross"), theirs, strict=True):
        size = expected.data.length  # LAL ends at the innermost stable orbit too
        np.testing.assert_allclose(ours[mode][:size], expected.data.data, rtol=1e-9)
        assert not ours[mode][size:].any()


def test_low_frequencies_arrive_later_under_the_graviton():
    binary = BINARY | {"luminosity_distance": distance_with(500)}

    def arrival(frequency, lambda_g):
        h = binary_black_hole_2pn.massive_graviton(F, **binary, lambda_g=lambda_g)["plus"]
        packet = np.fft.irfft(h * np.exp(-(((F - frequency) / (0.01 * frequency)) ** 2) / 2))
        return np.argmax(np.roll(np.abs(hilbert(packet)), len(packet) // 2)) / 2048

    assert arrival(30, np.inf) < arrival(150, np.inf) - 1
    lag = [arrival(30, wavelength) - arrival(150, wavelength) for wavelength in (np.inf, 1e15)]
    assert lag[1] - lag[0] == pytest.approx(2.467, abs=0.003)


@pytest.mark.parametrize(
    ("exponent", "cycles", "rounding"),
    [
        *((14.5, 171, 1.5), (14.75, 54, 0.5), (15, 17, 0.5), (15.25, 5.4, 0.05), (15.5, 1.7, 0.05)),
        *((15.75, 0.5, 0.05), (16, 0.2, 0.05), (16.25, 0.05, 0.005), (16.5, 0.02, 0.005)),
        *((16.75, 0.005, 0.0005), (17, 0.001, 0.001)),
    ],
)
def test_table_1_of_del_pozzo(exponent, cycles, rounding):
    masses = bilby.gw.conversion.generate_component_masses(
        {"chirp_mass": 5, "symmetric_mass_ratio": 0.15}
    )
    binary = masses["mass_1"], masses["mass_2"], distance_with(40), 0, 0
    frequency = np.arange(20, 300, 1 / 64)
    gr = binary_black_hole_2pn.general_relativity(frequency, *binary)["plus"]
    graviton = binary_black_hole_2pn.massive_graviton(frequency, *binary, 10**exponent)["plus"]
    assert frequency[gr != 0][-1] == pytest.approx(281.7, abs=0.1)
    phase = np.unwrap(np.angle(graviton[gr != 0] / gr[gr != 0]))
    assert (phase[0] - phase[-1]) / np.pi == pytest.approx(cycles, abs=rounding)


@pytest.mark.parametrize("universe", [FlatLambdaCDM(70, 0.3), LambdaCDM(60, 0.3, 0.5), Planck15])
def test_distances_follow_bilbys_current_cosmology(universe):
    set_cosmology(universe)
    try:
        for z in (1e-4, 0.1, 0.5, 4.0):
            integral = quad(lambda x: universe.inv_efunc(x) / (1 + x) ** 2, 0, z)[0]
            expected = (1 + z) * universe.hubble_distance.value * integral
            assert cosmology.dispersion_distance(z) == pytest.approx(expected, rel=1e-6)
            distance = universe.luminosity_distance(z).value
            assert cosmology.redshift(distance) == pytest.approx(z, rel=1e-6)
    finally:
        set_cosmology(Planck15)


def test_the_graviton_is_a_negative_dchi_2_over_the_whole_band():
    derived = get_theory("massive_graviton").derived(Binary.from_parameters(BINARY), lambda_g=3e15)
    assert derived["equivalent_dchi_2"] < 0
    np.testing.assert_allclose(
        binary_black_hole_2pn.dchi_2(F, **BINARY, dchi_2=derived["equivalent_dchi_2"])["plus"],
        binary_black_hole_2pn.massive_graviton(F, **BINARY, lambda_g=3e15)["plus"],
        rtol=1e-6,
    )


def test_our_dchi_2_is_lals():
    settings = {"waveform_approximant": "TaylorF2", "pn_phase_order": 4, "reference_frequency": 0}
    theirs = binary_black_hole.dchi_2(
        F, **BINARY, **dict.fromkeys(SPINS, 0), dchi_2=0.3, **settings
    )
    ours = binary_black_hole_2pn.dchi_2(F, **BINARY, dchi_2=0.3, minimum_frequency=20)
    np.testing.assert_allclose(ours["plus"][F < 200], theirs["plus"][F < 200], rtol=1e-8)


@pytest.mark.parametrize("approximant", ["IMRPhenomXAS", "IMRPhenomPv2", "IMRPhenomXPHM"])
def test_null_deviations_give_bilbys_own_waveform(approximant):
    arguments = BINARY | SPINS | {"waveform_approximant": approximant}
    expected = bilby.gw.source.lal_binary_black_hole(F, **arguments)["cross"]
    for model, null in (("massive_graviton", {"lambda_g": np.inf}), ("dchi_2", {"dchi_2": 0})):
        strain = getattr(binary_black_hole, model)(F, **arguments, **null)
        np.testing.assert_allclose(strain["cross"], expected, rtol=1e-10)


@pytest.mark.parametrize(
    "names",
    [
        ("chirp_mass", "mass_ratio"),
        ("chirp_mass", "symmetric_mass_ratio"),
        ("total_mass", "mass_ratio"),
        ("total_mass", "chirp_mass"),
        ("mass_1", "mass_ratio"),
    ],
)
def test_any_mass_parameterisation_serves(names):
    masses = bilby.gw.conversion.generate_mass_parameters(BINARY)
    model = binary_black_hole_2pn.massive_graviton
    others = {key: value for key, value in BINARY.items() if "mass" not in key}
    strain = bilby.gw.WaveformGenerator(16, 2048, 0, model).frequency_domain_strain(
        others | {name: masses[name] for name in names} | {"lambda_g": 1e16}
    )
    np.testing.assert_allclose(strain["plus"], model(F, **BINARY, lambda_g=1e16)["plus"], rtol=1e-5)


@pytest.mark.parametrize("approximant", ["IMRPhenomXAS", "IMRPhenomD", "TaylorF2"])
@pytest.mark.parametrize("masses", [(1.5, 1.2), (8, 25), (60, 40)])
def test_the_unwrapped_harmonic_interpolates_to_the_waveform(approximant, masses):
    model, settings = Model("binary_black_hole", "dchi_2"), {"waveform_approximant": approximant}
    parameters = SPINS | dict(zip(BINARY, (*masses, 1, 0, 0), strict=True)) | {"dchi_2": 3.0}
    nodes, band = np.geomspace(20, 1000, 200), (F >= 20) & (F < 1000)
    harmonic = model.harmonic(nodes, parameters, settings)
    amplitude, phase = CubicSpline(nodes, [harmonic.amplitude[0], harmonic.chirp[0]], 1)(F[band])
    expected = model.function(F, **parameters, **settings)["plus"][band]
    assert np.abs(amplitude * np.exp(-1j * phase) - expected).max() < 5e-3 * np.abs(expected).max()


def test_phenom_p_keeps_its_deviation_on_a_frequency_sequence():
    tilted = {"tilt_1": 1.0, "tilt_2": 2.0, "phi_12": 1.0, "phi_jl": 2.0, "dchi_2": 0.2}
    arguments = BINARY | SPINS | tilted | {"waveform_approximant": "IMRPhenomPv2"}
    band = (F > 20) & (F < 500)
    grid = binary_black_hole.dchi_2(F, **arguments)
    sequence = binary_black_hole.dchi_2(F, **arguments, frequencies=F[band])
    for name, strain in sequence.items():
        assert np.abs(strain - grid[name][band]).max() < 1e-3 * np.abs(strain).max()


def test_source_models_are_found_by_name_and_survive_pickling():
    model = binary_black_hole.massive_graviton
    assert pickle.loads(pickle.dumps(model)) is model
    assert "dchi_2" in dir(binary_black_hole_2pn)
    with pytest.raises(AttributeError, match="Did you mean massive_graviton"):
        _ = binary_black_hole.masive_graviton
