"""Each theory against LAL, bilby_tgr or first principles, and the plugin contract."""

import json
import os
import subprocess
import sys
from pathlib import Path

import bilby
import lal
import numpy as np
import pytest
from bilby.core.prior import Uniform
from scipy.integrate import quad, solve_ivp
from setups import fast_ln_likelihood
from test_waveforms import BINARY, SPINS, F

from gr_plugins import InputError
from gr_plugins.engine.likelihood.marginal_likelihood import MarginalLikelihood
from gr_plugins.engine.requirements import require_fast_path
from gr_plugins.pipeline.preparation import prepared
from gr_plugins.sources import Model, binary_black_hole, binary_black_hole_2pn, binary_neutron_star
from gr_plugins.theories import Binary, Parameter, Theory, cosmology, get_theory, theory_names
from gr_plugins.theories.contract import check_contract

EXAMPLES = Path(__file__).parents[1] / "examples"
INSPIRAL = [f"dchi_{n}" for n in ("minus2", "minus1", 0, 1, 2, 3, 4, "5l", 6, "6l", 7)]
PHENOM_P = [*INSPIRAL[2:], "dbeta_2", "dbeta_3", *(f"dalpha_{n}" for n in "2345")]
PHENOM_X = [*INSPIRAL, *(f"db_{n}" for n in "1234"), *(f"dc_{n}" for n in "124l")]
PRECESSING = {"a_1": 0.5, "tilt_1": 1, "phi_12": 2, "a_2": 0.3, "tilt_2": 2, "phi_jl": 1}
SOURCE = Binary.from_parameters(BINARY)


def added_phase(changed, gr, band):
    return -np.unwrap(np.angle(changed["plus"][band] / gr["plus"][band]))


def assert_same_but_for_time_and_phase(frequency, one, other, tolerance):
    line = np.polynomial.Polynomial.fit(frequency, one - other, 1)
    assert np.abs(one - other - line(frequency)).max() < tolerance * np.ptp(other)


@pytest.mark.parametrize("name", theory_names())
def test_our_theories_keep_the_contract_and_have_an_example(name):
    check_contract(get_theory(name))
    assert name == "general_relativity" or (EXAMPLES / f"theories/{name}.ini").exists()


@pytest.mark.parametrize("name", [ini.stem for ini in sorted(EXAMPLES.glob("theories/*.ini"))])
def test_each_example_is_on_the_fast_path_with_the_exact_likelihood(name):
    with prepared(EXAMPLES / f"theories/{name}.ini") as plan:
        job, truth = plan.jobs[1], plan.injection
        require_fast_path(job)
        problem = MarginalLikelihood.of(job)
        problem = problem.tuned(problem.intrinsic.draw(16, np.random.default_rng(0)), 30).refined()
        exact = job.exact.log_likelihood_ratio(truth)
        assert fast_ln_likelihood(problem, truth) == pytest.approx(exact, abs=0.05)
    assert exact > 50


@pytest.mark.parametrize("name", INSPIRAL)
def test_the_post_newtonian_formulas_are_lals_in_the_inspiral(name):
    # The IMRPhenomX models count the ln 4 at 3PN as part of the logarithmic term.
    approximant = "TaylorF2" if name.startswith("dchi_6") else "IMRPhenomXAS"
    arguments = BINARY | SPINS | {"waveform_approximant": approximant}
    band, value = (F >= 20) & (F < 120), 0.01
    gr = binary_black_hole.general_relativity(F, **arguments)
    theirs = added_phase(
        getattr(binary_black_hole, name)(F, **arguments, **{name: value}), gr, band
    )
    ours = get_theory(name).phase(F[band], SOURCE, **{name: value})
    assert_same_but_for_time_and_phase(F[band], theirs, ours, 1e-5)


def test_taylorf2_gets_the_negative_orders_that_lal_ignores():
    arguments, band = BINARY | SPINS | {"waveform_approximant": "TaylorF2"}, (F >= 20) & (F < 120)
    changed = binary_black_hole.dchi_minus2(F, **arguments, dchi_minus2=1e-4)
    found = added_phase(changed, binary_black_hole.general_relativity(F, **arguments), band)
    expected = 1e-4 * 3 / 128 / SOURCE.eta / SOURCE.velocity(F[band]) ** 7
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "names", "approximant"),
    [
        ("P", PHENOM_P, "IMRPhenomPv2"),
        ("X", PHENOM_X, "IMRPhenomXP"),
        ("X", PHENOM_X, "IMRPhenomXPHM"),
    ],
)
def test_every_coefficient_is_bilby_tgrs(family, names, approximant):
    tiger = pytest.importorskip("bilby_tgr.tiger.source")
    model = getattr(tiger, f"lal_binary_black_hole_TIGER_Phenom{family}")
    arguments = BINARY | PRECESSING | {"waveform_approximant": approximant}
    for chosen in (*([name] for name in names), names[3:5]):
        values = dict.fromkeys(chosen, 0.05)
        theirs = model(F, **arguments, **dict.fromkeys(names, 0.0) | values)
        ours = getattr(binary_black_hole, "_and_".join(chosen))(F, **arguments, **values)
        np.testing.assert_array_equal(ours["plus"], theirs["plus"])


@pytest.mark.parametrize("alpha", [0, 0.5, 1.5, 2.5, 3, 4])
def test_dispersion_is_bilby_tgrs_with_the_sign_reversed(alpha):
    mdr = pytest.importorskip("bilby_tgr.mdr")
    arguments = BINARY | SPINS | {"waveform_approximant": "IMRPhenomXAS", "alpha": alpha}
    effective = float(mdr.conversion.A_to_A_eff(1e-21, 500.0, alpha))
    theirs = mdr.source.lal_binary_black_hole(F, **arguments, A_eff=-effective)
    ours = binary_black_hole.modified_dispersion(F, **arguments, A_alpha=1e-21)
    np.testing.assert_allclose(ours["plus"], theirs["plus"], rtol=1e-3)


def test_the_graviton_is_lals_liv_term_with_the_sign_reversed():
    arguments, z = BINARY | SPINS | {"waveform_approximant": "IMRPhenomXPHM"}, SOURCE.redshift
    effective = 1e16 * np.sqrt(500 * (1 + z) / cosmology.dispersion_distance(z))
    liv = {"EnableLIV": 1, "NonGRLIVLogLambdaEff": np.log10(effective), "NonGRLIVASign": -1}
    theirs = bilby.gw.source.lal_binary_black_hole(F, **arguments, **liv, NonGRLIVAlpha=0)
    band = (F >= 20) & (F < 500)
    ours = binary_black_hole.massive_graviton(F, **arguments, lambda_g=1e16)
    np.testing.assert_allclose(ours["plus"][band], theirs["plus"][band], rtol=1e-5)


@pytest.mark.parametrize("alpha", [0, 3])
def test_dispersion_delays_each_frequency_by_its_group_velocity(alpha):
    z, energy = SOURCE.redshift, 4.135667696e-3 * 50  # of 50 Hz, in peV
    universe = bilby.gw.cosmology.get_cosmology()

    def slowness(x):  # c/v − 1 at redshift x, over H(x)
        return (1 - alpha) / 2 * 1e-19 * (energy * (1 + x)) ** (alpha - 2) * universe.inv_efunc(x)

    expected = quad(slowness, 0, z, epsabs=0)[0] * universe.hubble_time.to_value("s")
    phase = get_theory("modified_dispersion").phase(np.array([49.99, 50.01]), SOURCE, 1e-19, alpha)
    assert np.diff(phase)[0] / (2 * np.pi * 0.02) == pytest.approx(expected, rel=1e-4)


def test_varying_g_against_the_integrated_orbit():
    binary, rate = Binary(1.5, 1.3, 1e-6), 1e-6  # Ġ/G per second

    def time_at_20_hz(g):
        def slope(f, t):
            chirp = binary.chirp_mass_seconds * (1 + g * t)
            return 1 / (96 / 5 * np.pi ** (8 / 3) * chirp ** (5 / 3) * f ** (11 / 3) + 2 * g * f)

        return solve_ivp(slope, (1e4, 20), [0.0], rtol=1e-11, atol=1e-13).y[0, -1]

    phase = get_theory("varying_g").phase(np.array([19.999, 20.001]), binary, rate * lal.YRJUL_SI)
    delay = np.diff(phase)[0] / (2 * np.pi * 0.002)
    assert delay == pytest.approx(time_at_20_hz(rate) - time_at_20_hz(0), rel=2e-3)


def test_gauss_bonnet_is_dipole_radiation_that_equal_holes_lack():
    theory, binary = get_theory("gauss_bonnet"), Binary(12, 8, 1e-6)
    zeta = 16 * np.pi * (3 / (20 * 1.4766250)) ** 4
    flux = 5 / 96 * zeta * ((12**2 - 8**2) / 20**2) ** 2 / binary.eta**4
    expected = get_theory("dchi_minus2").phase(30.0, binary, dchi_minus2=-4 / 7 * flux)
    assert theory.phase(30.0, binary, 3.0) == pytest.approx(expected, rel=1e-5)
    assert theory.phase(30.0, Binary(10, 10, 100, 0.5, 0.5), 3.0) == 0


def test_ppe_has_its_phase_and_amplitude_terms():
    values = {"ppe_beta": 0.01, "ppe_b": -3, "ppe_alpha": 2, "ppe_a": 2}
    u = (np.pi * SOURCE.chirp_mass_seconds * F[800]) ** (1 / 3)
    ratio = (
        binary_black_hole_2pn.ppe(F, **BINARY, **values)["plus"][800]
        / binary_black_hole_2pn.general_relativity(F, **BINARY)["plus"][800]
    )
    assert ratio == pytest.approx((1 + 2 * u**2) * np.exp(-0.01j / u**3))


@pytest.mark.parametrize(
    ("approximant", "spins"), [("IMRPhenomXHM", SPINS), ("IMRPhenomXPHM", PRECESSING)]
)
def test_an_effect_at_the_source_acts_on_each_mode_at_its_own_frequency(approximant, spins):
    arguments = BINARY | spins | {"waveform_approximant": approximant, "mass_1": 25.0}
    values = {"ppe_beta": 0.05, "ppe_b": -3, "ppe_alpha": 0, "ppe_a": 2}
    gr = binary_black_hole.general_relativity(F, **arguments)["plus"]
    null = binary_black_hole.ppe(F, **arguments, **values | {"ppe_beta": 0})["plus"]
    assert np.abs(null - gr).max() < 1e-3 * np.abs(gr).max()
    band, only = (F >= 25) & (F < 100), arguments | {"mode_array": [[3, 3]]}
    found = added_phase(
        binary_black_hole.ppe(F, **only, **values),
        binary_black_hole.general_relativity(F, **only),
        band,
    )
    u_cubed = np.pi * Binary.from_parameters(arguments).chirp_mass_seconds * F[band] * 2 / 3
    np.testing.assert_allclose(np.diff(found), np.diff(1.5 * 0.05 / u_cubed), rtol=1e-4)


@pytest.mark.parametrize(
    "approximant", ["IMRPhenomD_NRTidalv2", "IMRPhenomXAS_NRTidalv3", "TaylorF2"]
)
def test_neutron_stars_in_batches_are_bilbys_one_by_one(approximant):
    stars = (
        BINARY
        | SPINS
        | {"mass_1": 1.5, "mass_2": 1.3, "luminosity_distance": 1.0, "theta_jn": 0, "phase": 0}
    )
    settings, tides = (
        {"waveform_approximant": approximant, "maximum_frequency": 1024},
        np.array([[2000.0, 3000], [100, 200]]),
    )
    indices = np.unique(np.geomspace(320, 14000, 200).astype(int))
    batch = Model("binary_neutron_star", "general_relativity").harmonic(
        F[indices], stars | {"lambda_1": tides[:, 0], "lambda_2": tides[:, 1]}, settings
    )
    for row, (one, two) in enumerate(tides):
        arguments = stars | settings | {"lambda_1": one, "lambda_2": two}
        expected = bilby.gw.source.lal_binary_neutron_star(F, **arguments)["plus"]
        ours = binary_neutron_star.massive_graviton(F, **arguments, lambda_g=np.inf)["plus"]
        np.testing.assert_array_equal(ours, expected)
        found = batch.amplitude[row] * np.exp(-1j * batch.chirp[row])
        assert np.abs(found - expected[indices]).max() < 2e-3 * np.abs(expected).max()


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (binary_black_hole_2pn.dchi_6, {"dchi_6": 1}, "2PN waveform does not have"),
        (binary_black_hole_2pn.dchi_2, {"dchi_2": 1, "NonGRDChi3": 1}, "no argument NonGRDChi3"),
        (binary_black_hole_2pn.modified_dispersion, {"A_alpha": 1, "alpha": 2}, "arrival time"),
        (binary_black_hole_2pn.modified_dispersion, {"A_alpha": 1, "alpha": 1}, "shifts the phase"),
        (binary_black_hole.dchi_minus2, SPINS | {"dchi_minus2": 1}, "IMRPhenomPv2 ignores"),
        (binary_black_hole.db_1, SPINS | {"db_1": 1}, "IMRPhenomPv2 ignores"),
        (
            binary_neutron_star.gauss_bonnet,
            SPINS | {"lambda_1": 1, "lambda_2": 1, "sqrt_alpha_gb": 1},
            "black holes",
        ),
    ],
)
def test_what_makes_no_sense_is_refused(model, arguments, message):
    with pytest.raises(InputError, match=message):
        model(F, **BINARY, **arguments)


@pytest.mark.parametrize(
    ("phase", "message"),
    [
        (lambda f, x: (1 + x) / f, "not GR at its null"),
        (lambda f, x: x * (3 + f), "changes nothing"),
        (lambda f, x: x**2 / f, "not proportional"),
        (lambda f, x: x / f if x > 0 else 0, "fails on arrays"),
    ],
)
def test_a_theory_that_breaks_the_contract_is_told_how(phase, message):
    class Broken(Theory):
        parameters = (Parameter("x", Uniform(-1, 1)),)

        def phase(self, frequency, binary, x):
            return phase(frequency, x)

    with pytest.raises(InputError, match=message):
        check_contract(Broken())


@pytest.mark.slow
def test_a_separate_package_adds_a_theory(write_ini, folder):
    target = folder / "site"
    install = ["install", "--no-deps", "--no-build-isolation", "--no-index", "--target", target]
    subprocess.run([sys.executable, "-m", "pip", *install, EXAMPLES / "dipole_plugin"], check=True)

    def command(*arguments, plugin=True):
        program = [
            sys.executable,
            "-P",
            "-c",
            "from gr_plugins.cli import main; main()",
            *arguments,
        ]
        path = os.pathsep.join([str(target)] * plugin + [str(EXAMPLES.parent)])
        environment = os.environ | {"PYTHONPATH": path}
        return subprocess.run(program, env=environment, check=True, capture_output=True).stdout

    assert b"dipole_b ~ Uniform" in command("theories", "dipole")
    model = "gr_plugins.sources.binary_black_hole_2pn.dipole"
    for seed in (4, 5):
        command(
            "run",
            write_ini(frequency_domain_source_model=model, label=f"e{seed}", generation_seed=seed),
        )
    common = json.loads(command("combine", "outdir", "--json", "--no-plots", plugin=False))[
        "common"
    ]
    assert common["parameter"] == "dipole_b"
    assert abs(common["median"]) < common["upper"] - common["lower"] < 0.03
