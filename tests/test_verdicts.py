"""The GR quantile, the follow-up of an alarm, the residuals test and the background."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bilby.core.prior import LogUniform, Uniform
from scipy import stats
from setups import ANGLES, SIGNAL, TIME
from strains import strains, write_all
from test_checks import GR, XAS, analyse, exact_and_row, quiet

import gr_plugins
from gr_plugins.combine.folders import results_in
from gr_plugins.consistency.residuals import ln_rarity, residuals
from gr_plugins.detectors import Segment, inject, observed_network, simulated_network
from gr_plugins.detectors.beside import white_noise_beside
from gr_plugins.diagnostics.best_fit import whitening
from gr_plugins.follow_up.wavelets import Glitch, Wavelet
from gr_plugins.problem.problem import Problem
from gr_plugins.results.deviation import Estimate, joint_samples
from gr_plugins.results.stored import Hypothesis
from gr_plugins.results.verdict import is_alarm
from gr_plugins.theories import Parameter

SOURCE = {"chirp_mass": 28, "mass_ratio": 0.8, "geocent_time": TIME, "network_snr": 25, **ANGLES}


def measured(priors, coefficients, ln_likelihood):
    """A result whose samples are flat in the coefficients."""
    pairs = zip(priors, coefficients.T, strict=True)
    values = np.transpose([parameter.value(column) for (parameter, _), column in pairs])
    slopes = [abs(p.power) * v ** (p.power - 1) for (p, _), v in zip(priors, values.T, strict=True)]
    ln_weights = ln_likelihood - np.log(np.prod(slopes, axis=0))
    samples = joint_samples(priors, values[:, None], ln_weights[:, None], 0.01)
    return Hypothesis(
        "mine", pd.DataFrame(), Estimate(0, 0), None, {s.name: s for s in samples}, {}
    )


@pytest.mark.parametrize("mean", [[0.4], [-2.0], [2.9], [1.0, -1.5], [2, 1, 0], [1, 1, 0, 2]])
def test_a_gaussians_quantile_is_chi_squared(mean):
    rng, count = np.random.default_rng(0), len(mean)
    covariance = 0.5 + 0.5 * np.eye(count)
    points = rng.multivariate_normal(mean, 2 * covariance, 20_000)
    squares = np.sum((points - mean) * np.linalg.solve(covariance, (points - mean).T).T, axis=1)
    priors = [(Parameter(f"x{n}", None), Uniform(-12, 12)) for n in range(count)]
    result = measured(priors, points, -squares / 4)
    exact = stats.chi2.cdf(mean @ np.linalg.solve(covariance, mean), count)
    assert result.gr_quantile() == pytest.approx(exact, abs=0.005 + 0.08 * (1 - exact))
    assert (result.verdict().kind == "gr") == (exact < 0.99)


@pytest.mark.parametrize("peak", [-1, 1, 2])
def test_a_plateau_toward_gr_does_not_raise_the_quantile(peak):
    x = np.random.default_rng(0).uniform(0, 8, (20_000, 1))
    priors = [(Parameter("wavelength", None, power=-2), LogUniform(8**-0.5, 1e4))]
    quantile = measured(priors, x, -((x[:, 0] - peak) ** 2) / 2).gr_quantile()
    exact = max(2 * stats.norm.cdf(peak) - 1, 0) / stats.norm.cdf(peak)
    assert quantile == pytest.approx(exact, abs=0.02 + 0.1 * (1 - exact))


def test_a_narrow_dip_at_gr_shows_in_the_quantile():
    x = np.random.default_rng(0).uniform(0, 1, (20_000, 1))
    ln_likelihood = -np.log(len(x)) - 3 * x[:, 0] - 10 * np.exp(-x[:, 0] / 0.002)
    result = measured([(Parameter("x", None), Uniform(0, 1))], x, ln_likelihood)
    result.deviations["x"] = replace(result.deviations["x"], ln_null=Estimate(-10, 0.01))
    assert result.gr_quantile() > 0.99


def test_a_nearly_flat_likelihood_is_no_alarm():
    x = np.random.default_rng(0).uniform(0, 1, (20_000, 1))
    assert measured([(Parameter("x", None), Uniform(0, 1))], x, 0.4 * x[:, 0]).gr_quantile() < 0.8


def test_the_number_of_theories_is_allowed_for():
    assert [is_alarm(4.0, 0.9, trials) for trials in (1, 11)] == [True, False]
    assert [is_alarm(0.0, 0.995, trials) for trials in (1, 11)] == [True, False]
    assert is_alarm(6.0, 0.9, 11)


def test_wavelets_find_a_glitch_and_not_noise():
    rng, frequency = np.random.default_rng(0), np.arange(20, 256, 0.25)
    noise = rng.normal(size=(len(frequency), 2)) @ [1, 1j]
    assert not Glitch.fitted(frequency, noise).wavelets
    glitch = 20 * Wavelet(1.7, 63, 11).spectrum(frequency)
    found = Glitch.fitted(frequency, noise + glitch)
    assert found.wavelets[0].time == pytest.approx(1.7, abs=0.005)
    assert np.linalg.norm(found.white - glitch) < 4


def test_excluded_spins_explain_an_alarm():
    data, _ = quiet({"chirp_mass": 15, "chi_1": 0.5, "chi_2": 0.4, "network_snr": 25}, 8)
    analysis = analyse(data, "dchi_3", chirp_mass=Uniform(13, 17), dchi_3=Uniform(-1, 1))
    assert analysis.ln_bayes_factor_vs_gr().value > 10
    assert (analysis.verdict().kind, analysis.verdict().cause) == ("explained", "priors")
    assert "favour" not in str(analysis)


def noisy(seed, model=GR, **changes):
    data = simulated_network(["H1", "L1"], Segment(TIME, 4, 512), seed=seed)
    return data, inject(data, model, SOURCE | changes, waveform_arguments=XAS)


def test_a_glitch_explains_an_alarm():
    data, _ = noisy(3)
    h1, scale = data[0], whitening(data)[0]
    glitch = Wavelet(1.95, 60, 15).spectrum(h1.frequency_array) * h1.frequency_mask
    glitch *= 22 / np.linalg.norm(glitch * scale)
    h1.strain_data.frequency_domain_strain = h1.frequency_domain_strain + glitch
    analysis = analyse(data, "dchi_2", chirp_mass=Uniform(15, 45))
    assert analysis.verdict().cause == "glitch"
    assert "in H1" in analysis.verdict().reason


def test_a_real_deviation_stays_unexplained_and_its_verdict_is_stored(command, write_ini):
    ini = write_ini(injection_dict=str(SIGNAL | {"network_snr": 30, "lambda_g": 1.2e15}))
    found = json.loads(command("run", ini, "--json").stdout)["massive_graviton"]
    assert (found["verdict"], found["gr_quantile"] > 0.99) == ("unexplained", True)
    assert any(check.startswith("a glitch") for check in found["follow_up"]["ruled_out"])
    again = command("reweight", "outdir/result/a_massive_graviton_result.hdf5").stdout
    assert "Verdict: unexplained: the data favour massive_graviton over GR" in again
    unchecked = command("run", ini, "--no-follow-up").stdout
    assert "has not been followed up" in unchecked
    assert "favour" not in unchecked


def test_a_tiles_energy_is_chi_squared():
    assert np.exp(-ln_rarity(np.array(80.0), 32)) == pytest.approx(0.08552, abs=1e-5)
    assert np.isfinite(ln_rarity(np.array(1e6), 4))


def left_by_the_truth(data, truth):
    exact, row = exact_and_row(data, truth, GR)
    gr = Hypothesis("general_relativity", row, Estimate(0, 0), None, {}, {})
    return residuals(Problem(exact, {}), gr, None)


def test_the_residuals_p_value_is_uniform_and_finds_a_missing_signal():
    values = [left_by_the_truth(*noisy(seed)).p_value for seed in range(25)]
    assert stats.kstest(values, "uniform").pvalue > 0.05
    data, truth = noisy(0)
    truth["luminosity_distance"] *= 1.6
    assert left_by_the_truth(data, truth).p_value == 1 / 201


def test_recorded_noise_is_whitened_as_the_segment_is(folder):
    [file] = write_all(folder, TIME, strains(TIME, ["H1"], luminosity_distance=0))
    [ifo] = observed_network(["H1"], Segment(TIME, 4, 1024, 2, 30, 400), {"H1": file})
    white = np.concatenate(white_noise_beside(ifo, 0, None))
    assert white.var() == pytest.approx(370 / 512, rel=0.1)


def test_a_background_counts_gr_signals_and_resumes(write_ini):
    options = {"tests": ["residuals"], "progress": False}
    analysis = gr_plugins.run(write_ini(), background=2, **options)
    summary, table = analysis.summary(), pd.read_csv("outdir/background/a/table.csv")
    factors = table["ln_bayes_factor_vs_gr"].dropna()
    higher = sum(factors >= analysis.ln_bayes_factor_vs_gr().value)
    assert (factors.nunique(), summary["massive_graviton"]["p_value"]) == (2, (1 + higher) / 3)
    assert 0 < summary["tests"]["residuals"]["p_value"] <= 1
    made = {p: p.stat().st_mtime_ns for p in Path("outdir/background").rglob("*_result.hdf5")}
    assert {path.parent for path in results_in(Path("outdir"))} == {Path("outdir/result")}
    assert {*results_in(Path("outdir/background"))} == {*made}
    gr_plugins.run("a.ini", background=2, seed=5, **options)
    assert made == {path: path.stat().st_mtime_ns for path in made}


def test_a_background_that_cannot_be_made_is_refused_first(command, write_ini):
    ini = write_ini(gaussian_noise=None, zero_noise=True)
    assert "zero noise has no background" in command("run", ini, "--background", 3).stderr
    assert "Did you mean residuals" in command("run", ini, "--tests", "residual").stderr
    assert not Path("outdir/result").exists()
