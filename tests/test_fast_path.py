"""The fast path against bilby's exact likelihood, by quadrature and by plain Monte Carlo."""

import bilby
import numpy as np
import pytest
from bilby.core.prior import Constraint, Gaussian, LogUniform, PowerLaw, Sine, Uniform
from setups import (
    GR,
    GRAVITON,
    TIME,
    by_quadrature,
    checked_problem,
    generator,
    network,
    only_free,
    priors,
    unchecked_error,
)

from gr_plugins import InputError
from gr_plugins.engine.histogram import Histogram
from gr_plugins.engine.likelihood.marginal_likelihood import MarginalLikelihood
from gr_plugins.engine.proposals.mixture import ConditionalMixture, GaussianMixture
from gr_plugins.engine.solve import solve
from gr_plugins.inference import FastLikelihood, Unsupported, hypothesis_of
from gr_plugins.sources.parameters import free_keys, with_derived

NEAR = Uniform(TIME - 0.003, TIME + 0.003)
DISTANCE = Uniform(1000, 5000)
CASES = {
    "distance and time": (GR, {"luminosity_distance": DISTANCE, "geocent_time": NEAR}),
    "phase and inclination": (GR, {"phase": Uniform(0, 2 * np.pi), "theta_jn": Sine()}),
    "part of the phase": (GR, {"phase": Uniform(0.5, 2), "psi": Uniform(0, np.pi)}),
    "a patch of sky": (GR, {"ra": Uniform(1, 1.6), "dec": Uniform(-0.8, -0.2)}),
    "a patch across ra = 0": (GR, {"ra": Uniform(-0.2, 1.5), "dec": Gaussian(-0.5, 0.1)}),
    "a peaked time prior": (GR, {"geocent_time": Gaussian(TIME + 0.001, 0.001)}),
    "one mass": (GR, {"chirp_mass": Uniform(11.9, 12.1), "phase": Uniform(0, np.pi)}),
    "a constraint": (
        GR,
        {
            "chirp_mass": Uniform(11.95, 12.05),
            "symmetric_mass_ratio": Uniform(0.19, 0.21),
            "mass_1": Constraint(0, 22.7),
        },
    ),
    "component masses": (
        GR,
        {
            **dict.fromkeys(("chirp_mass", "symmetric_mass_ratio")),
            "mass_1": Uniform(22.6, 23),
            "mass_2": PowerLaw(3, 8.6, 8.8),
        },
    ),
    "a constraint that needs distance": (
        GR,
        {"luminosity_distance": DISTANCE, "chirp_mass_source": Constraint(8, 8.7)},
    ),
    "redshift": (GR, {"luminosity_distance": None, "redshift": Uniform(0.1, 1)}),
    "the graviton and distance": (
        GRAVITON,
        {"lambda_g": PowerLaw(-2, 1e16, 1e18), "luminosity_distance": DISTANCE},
    ),
    "a fixed graviton": (GRAVITON, {"lambda_g": 1e17, "luminosity_distance": DISTANCE}),
    "the graviton at a fixed distance": (GRAVITON, {"lambda_g": LogUniform(1e16, 1e19)}),
}


@pytest.mark.parametrize("case", CASES)
def test_evidence_and_posterior_match_quadrature(case):
    model, free = CASES[case]
    data, truth = network(snr=8)
    problem = checked_problem(data, model, only_free(truth, model, **free))
    solution = solve(problem, samples=2000, seed=1)
    expected, grid, weights = by_quadrature(problem)
    assert solution.error < 0.04
    assert solution.ln_bayes_factor == pytest.approx(expected, abs=0.08)
    for key in free_keys(problem.priors):
        mean = weights @ grid[key]
        spread = np.sqrt(weights @ (grid[key] - mean) ** 2)
        assert solution.posterior[key].mean() == pytest.approx(mean, abs=0.12 * spread, rel=0)


def test_source_frame_masses_give_the_evidence_of_the_same_prior_in_the_detector_frame():
    data, truth = network(snr=8)
    z = with_derived(truth, checked_problem(data, GR, priors()).model.theory)["redshift"]
    detector = only_free(truth, chirp_mass=Uniform(11, 13), symmetric_mass_ratio=Uniform(0.1, 0.25))
    source = only_free(
        truth,
        chirp_mass=None,
        chirp_mass_source=Uniform(11 / (1 + z), 13 / (1 + z)),
        symmetric_mass_ratio=Uniform(0.1, 0.25),
    )
    one, other = (
        solve(checked_problem(data, GR, p), samples=2000, seed=1) for p in (detector, source)
    )
    assert one.ln_bayes_factor == pytest.approx(other.ln_bayes_factor, abs=0.1)


@pytest.mark.parametrize(
    "detectors", [["L1"], pytest.param(["H1", "L1", "V1", "K1", "I1"], marks=pytest.mark.slow)]
)
def test_a_faint_signal_matches_plain_monte_carlo_over_every_parameter(detectors):
    data, _ = network(snr=3, detectors=detectors)
    prior = priors(GRAVITON, luminosity_distance=Uniform(12000, 30000))
    problem = checked_problem(data, GRAVITON, prior)
    expected = by_quadrature(problem)[0]
    assert solve(problem, samples=1000, seed=2).ln_bayes_factor == pytest.approx(expected, abs=0.12)


def test_detector_frames_give_the_same_evidence():
    data, _ = network()
    framed = priors(ra=None, dec=None, geocent_time=None, zenith=Sine())
    framed.update(azimuth=Uniform(0, 2 * np.pi), H1_time=Uniform(TIME - 0.1, TIME + 0.1))
    frames = {"reference_frame": "H1L1", "time_reference": "H1"}
    one = solve(checked_problem(data, GR, priors()), samples=2000, seed=1)
    other = solve(checked_problem(data, GR, framed, **frames), samples=2000, seed=1)
    assert one.ln_bayes_factor == pytest.approx(other.ln_bayes_factor, abs=0.1)
    times = [np.median(each.posterior["geocent_time"]) for each in (one, other)]
    assert abs(times[0] - times[1]) < 0.002


@pytest.mark.parametrize("approximant", ["IMRPhenomXAS", "IMRPhenomD", "TaylorF2"])
def test_lal_approximants_agree_with_the_exact_likelihood(approximant):
    model, arguments = "binary_black_hole.dchi_2", {"waveform_approximant": approximant}
    data, _ = network(30, model=model, arguments=arguments, chi_1=0.4, dchi_2=0.5)
    prior = priors(chi_1=Uniform(-0.9, 0.9), chi_2=0.0, dchi_2=Uniform(-3, 3))
    problem = checked_problem(data, model, prior, arguments)
    solution = solve(problem, samples=500, seed=1)
    last = {key: column[-1] for key, column in solution.posterior.items()}
    assert problem.exact.log_likelihood_ratio(last) == pytest.approx(
        last["log_likelihood"], abs=0.05
    )
    interval = solution.deviations[0].bound(0.999)
    assert interval.lower < 0.5 < interval.upper


def test_a_coarse_likelihood_is_refined_until_it_agrees(monkeypatch):
    problem = checked_problem(network(snr=100)[0], GR, priors())
    tuned = MarginalLikelihood.tuned
    monkeypatch.setattr(MarginalLikelihood, "tuned", lambda *a, **k: tuned(*a[:2], 8, **k))
    solution = solve(problem, samples=300, seed=1)
    assert solution.check.refinements > 0
    assert unchecked_error(problem, solution) < 0.07


def test_one_seed_twice_gives_one_answer():
    problem = checked_problem(network(snr=60)[0], GR, priors())
    one, two = (solve(problem, samples=300, seed=1) for _ in range(2))
    assert one.ln_bayes_factor == two.ln_bayes_factor


def test_a_wide_prior_finds_the_signal_and_pays_only_for_its_width():
    data, _ = network(model=GRAVITON, lambda_g=2e15)
    narrow, wide = (
        solve(
            checked_problem(data, GRAVITON, priors(GRAVITON, chirp_mass=mass)), samples=1500, seed=3
        )
        for mass in (Uniform(10, 14), Uniform(1, 15))
    )
    assert wide.ln_bayes_factor == pytest.approx(narrow.ln_bayes_factor + np.log(4 / 14), abs=0.12)


def test_seeds_scatter_as_the_error_says():
    data, _ = network()
    runs = [
        solve(checked_problem(data, GRAVITON, priors(GRAVITON)), samples=500, seed=s)
        for s in range(12)
    ]
    scatter = np.std([run.ln_bayes_factor for run in runs], ddof=1)
    assert 0.4 < scatter / np.mean([run.error for run in runs]) < 1.7


@pytest.mark.slow
def test_the_mean_evidence_over_seeds_is_that_of_quadrature():
    data, truth = network(snr=8)
    model, free = CASES["the graviton and distance"]
    problem = checked_problem(data, model, only_free(truth, model, **free))
    found = [solve(problem, samples=500, seed=seed).ln_bayes_factor for seed in range(60)]
    error = np.std(found) / np.sqrt(len(found))
    assert np.mean(found) == pytest.approx(by_quadrature(problem, 15)[0], abs=3 * error + 0.002)


def test_the_result_depends_on_the_seed_and_not_on_the_cores():
    data, _ = network()
    one, two = (
        solve(checked_problem(data, GR, priors()), samples=500, seed=5, cpus=n) for n in (1, 2)
    )
    assert one.ln_bayes_factor == two.ln_bayes_factor


def test_reweighting_gives_what_a_new_run_gives():
    data, _ = network()
    other = PowerLaw(-2, 1e15, 1e17)
    first = solve(checked_problem(data, GRAVITON, priors(GRAVITON)), seed=1).deviations[0]
    again = solve(checked_problem(data, GRAVITON, priors(GRAVITON, lambda_g=other)), seed=2)
    assert first.ln_bayes_factor(other).value == pytest.approx(again.ln_bayes_factor, abs=0.12)
    assert first.bound(0.9, other).limit == pytest.approx(
        again.deviations[0].bound().limit, rel=0.06
    )
    with pytest.raises(InputError, match="reaches beyond"):
        first.bound(0.9, LogUniform(1e14, 1e17))


@pytest.mark.parametrize("sampler", ["gr_plugins", pytest.param("dynesty", marks=pytest.mark.slow)])
def test_bilbys_samplers_run_the_fast_likelihood(folder, sampler):
    data, truth = network()
    free = {"lambda_g": LogUniform(1e15, 1e18), "luminosity_distance": Uniform(50, 4000)}
    prior = only_free(truth, GRAVITON, **free, phase=Uniform(0, 2 * np.pi))
    expected, grid, weights = by_quadrature(checked_problem(data, GRAVITON, prior), 13)
    likelihood = FastLikelihood(data, generator(GRAVITON), prior, seed=1)
    assert free_keys(prior) == ["lambda_g_effective"]
    dynesty = {"nlive": 200, "sample": "unif", "bound": "multi", "check_point": False}
    result = bilby.run_sampler(
        likelihood,
        prior,
        sampler=sampler,
        seed=1,
        save="hdf5",
        conversion_function=likelihood.reconstruct,
        **(dynesty if sampler == "dynesty" else {}),
    )
    assert result.log_bayes_factor == pytest.approx(
        expected, abs=0.15 + 2 * result.log_evidence_err
    )
    mean = weights @ np.log10(grid["lambda_g"])
    assert np.log10(result.posterior["lambda_g"]).mean() == pytest.approx(mean, abs=0.08)
    assert result.priors["lambda_g"].maximum == 1e18
    if sampler == "gr_plugins":
        assert hypothesis_of(result).bound().limit > 1e15


def test_priors_changed_after_the_likelihood_was_built_are_refused(folder):
    prior = priors()
    likelihood = FastLikelihood(network()[0], generator(GR), prior)
    prior["chirp_mass"] = Uniform(5, 20)
    with pytest.raises(InputError, match="prior on chirp_mass is not the one"):
        bilby.run_sampler(likelihood, prior, sampler="gr_plugins")


def test_the_likelihood_says_what_it_cannot_do():
    model = "binary_black_hole.general_relativity"
    with pytest.raises(Unsupported, match="pn_amplitude_order"):
        FastLikelihood(
            network()[0],
            generator(model, {"waveform_approximant": "TaylorF2", "pn_amplitude_order": 2}),
            priors(chi_1=0.0, chi_2=0.0),
        )


def test_fitted_densities_are_those_that_they_draw_from():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    points = np.column_stack([x, x**2 + 0.05 * rng.normal(size=3000)])
    weights = np.full(3000, 1 / 3000)
    mixture = GaussianMixture.fit(points, weights, 4, rng)
    assert mixture.straightening.polynomials
    for density in (mixture, ConditionalMixture(Histogram.fit(x, weights, 20), mixture)):
        draws = density.draw(100_000, rng)
        inside = (np.abs(draws[:, 0]) < 1) & (np.abs(draws[:, 1] - draws[:, 0] ** 2) < 0.05)
        area = np.mean(inside * np.exp(-density.ln_density(draws)))
        assert area == pytest.approx(0.2, rel=0.02)


def test_a_mixtures_density_survives_coordinates_of_very_different_sizes():
    rng = np.random.default_rng(0)
    sizes = np.array([1e-32, 1, 1, 1, 1, 1, 1, 1e-4])
    for _ in range(200):
        root = np.tril(rng.normal(size=(8, 8)), -1) * 10 ** rng.uniform(-3, 0, (8, 8)) + np.eye(8)
        root[-1, :-1] *= 1e-15  # as a bend leaves the coordinate that it straightens
        parts = np.ones(1), np.zeros((1, 8)), np.eye(8)[None]
        mixture = GaussianMixture(np.zeros(8), sizes[:, None] * root, *parts)
        white = rng.normal(size=(5, 8))
        expected = -(white**2).sum(1) / 2 - 4 * np.log(2 * np.pi) - np.log(sizes).sum()
        assert mixture.ln_density(white @ mixture.scale.T) == pytest.approx(expected, abs=1e-6)
