"""The fast path with precession and higher modes, against bilby's exact likelihood."""

from pathlib import Path

import numpy as np
import pytest
from bilby.core.prior import Gaussian, PowerLaw, Sine, Uniform
from scipy.special import logsumexp
from scipy.stats import norm
from setups import TIME, by_quadrature, checked_problem, network, only_free, priors, unchecked_error

from gr_plugins.engine.coordinates.spins import TiltedSpin
from gr_plugins.engine.likelihood.orbital_phase import draw_phase
from gr_plugins.engine.proposals.emulator import Emulator, acceptance
from gr_plugins.engine.proposals.mirror import Mirrored
from gr_plugins.engine.proposals.mixture import GaussianMixture
from gr_plugins.engine.solve import solve
from gr_plugins.pipeline.preparation import prepared
from gr_plugins.sources.parameters import free_keys

GR = "binary_black_hole.general_relativity"
TILTED = {"a_1": 0.7, "a_2": 0.4, "tilt_1": 1.3, "tilt_2": 2.0, "phi_12": 1.0, "phi_jl": 4.0}
ALIGNED = {"chi_1": 0.5, "chi_2": -0.2}
UNEQUAL = {"chirp_mass": 30.0, "symmetric_mass_ratio": 0.12, "theta_jn": 1.2}
CIRCLE = Uniform(0, 2 * np.pi)


def problem_of(approximant, free, model=GR, snr=4, **values):
    arguments = {"waveform_approximant": approximant, "maximum_frequency": 100.0}
    if approximant.endswith("HM"):  # LAL's own interpolation is poor where the band cuts the signal
        arguments |= {"PhenomXHMThresholdMband": 0.0, "PhenomXPHMThresholdMband": 0.0}
    source = (ALIGNED if approximant == "IMRPhenomXHM" else TILTED) | values
    data, truth = network(snr, model=model, arguments=arguments, **UNEQUAL, **source)
    fixed = {key: value for key, value in source.items() if key not in free}
    return checked_problem(data, model, only_free(truth, model, **fixed, **free), arguments)


CASES = {
    "phase under higher modes": ("IMRPhenomXPHM", {"phase": CIRCLE, "psi": Uniform(0, np.pi)}),
    "half the phase": ("IMRPhenomXHM", {"phase": Uniform(0, np.pi), "theta_jn": Sine()}),
    "distance, time and phase": (
        "IMRPhenomXHM",
        {
            "luminosity_distance": Uniform(4000, 16000),
            "geocent_time": Uniform(TIME - 0.002, TIME + 0.002),
            "phase": CIRCLE,
        },
    ),
    "a tilted spin": ("IMRPhenomXP", {"a_1": Uniform(0, 0.9), "tilt_1": Sine(), "phase": CIRCLE}),
    "orientation": ("IMRPhenomPv2", {"phi_jl": CIRCLE, "theta_jn": Sine(), "phase": CIRCLE}),
}


SLOW = ("half the phase", "orientation")


@pytest.mark.parametrize(
    "case", [pytest.param(c, marks=[pytest.mark.slow] * (c in SLOW)) for c in CASES]
)
def test_evidence_and_posterior_match_quadrature(case):
    approximant, free = CASES[case]
    problem = problem_of(approximant, free)
    solution = solve(problem, samples=1000, seed=1)
    expected, grid, weights = by_quadrature(problem, 11 if approximant == "IMRPhenomXPHM" else 12)
    assert solution.ln_bayes_factor == pytest.approx(expected, abs=0.1)
    for key in free_keys(problem.priors):
        mean = weights @ grid[key]
        spread = np.sqrt(weights @ (grid[key] - mean) ** 2)
        assert solution.posterior[key].mean() == pytest.approx(mean, abs=0.15 * spread, rel=0)


@pytest.mark.parametrize("approximant", ["IMRPhenomPv2", "IMRPhenomXPHM"])
@pytest.mark.parametrize(
    ("theory", "values"),
    [
        ("dchi_2", {"dchi_2": 0.5}),
        ("massive_graviton", {"lambda_g": 5e15}),
        ("gauss_bonnet", {"sqrt_alpha_gb": 10}),
    ],
)
def test_each_kind_of_theory_agrees_with_the_exact_likelihood(approximant, theory, values):
    free = {"phase": CIRCLE, "psi": Uniform(0, np.pi)}
    problem = problem_of(approximant, free, f"binary_black_hole.{theory}", 25, **values)
    solution = solve(problem, samples=200, seed=1)
    assert unchecked_error(problem, solution) < 0.07
    assert solution.check.refinements <= 1


@pytest.mark.slow
def test_a_whole_precessing_prior_gives_the_reference():
    """validation/precessing_reference.py gave these, with none of this package."""
    with prepared(Path(__file__).parents[1] / "validation/precessing/dispersed.ini") as plan:
        solution = solve(plan.jobs[1], seed=1)
    assert solution.ln_bayes_factor == pytest.approx(89.76, abs=0.15)
    points = np.log10(np.quantile(solution.posterior["lambda_g"], [0.05, 0.5, 0.95]))
    assert points == pytest.approx([15.50, 15.56, 15.62], abs=0.02)


def test_a_mirrored_density_is_the_one_that_it_draws_from():
    rng, unit = np.random.default_rng(0), np.eye(2)
    mixture = GaussianMixture(np.array([0.5, 1]), unit, np.ones(1), np.zeros((1, 2)), unit[None])
    mirrored = Mirrored(mixture, np.array([True, False]), np.array([False, True]))
    draws = mirrored.draw(200_000, rng)
    inside = (np.abs(draws[:, 0] + 0.5) < 0.5) & (np.abs(draws[:, 1] + 0.8) < 0.5)
    assert np.mean(inside * np.exp(-mirrored.ln_density(draws))) == pytest.approx(1, rel=0.02)


def test_screening_is_unbiased_even_by_a_wrong_guess():
    rng, means = np.random.default_rng(0), []
    for _ in range(200):
        x = rng.normal(size=2000)
        chance = acceptance(-2 * (x + 1) ** 2, 400)
        kept = rng.random(len(x)) < chance
        means.append(np.sum(np.exp(-2 * (x[kept] - 1) ** 2) / chance[kept]) / len(x))
    assert chance.sum() == pytest.approx(400, rel=0.02)
    exact = np.exp(-0.4) / np.sqrt(5)
    assert np.mean(means) == pytest.approx(exact, abs=4 * np.std(means) / np.sqrt(len(means)))


def test_an_emulator_learns_a_curved_ridge():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5000, 4)) * [1, 1, 1e-20, 1e5]
    ln_l = -4 * (x[:, 0] - np.sin(2 * x[:, 1])) ** 2 - (x[:, 2] * 1e20) ** 2
    emulator = Emulator.fit(x[:4000], ln_l[:4000], ln_l[:4000], rng)
    near = ln_l[4000:] > -3
    assert np.std((emulator(x[4000:]) - ln_l[4000:])[near]) < 0.3


def test_a_precessing_model_with_aligned_spins_gives_the_aligned_model_s_answer():
    spins = {"chi_1": Uniform(-0.5, 0.5), "chi_2": 0.0}
    answers = []
    for approximant in ("IMRPhenomXAS", "IMRPhenomXP"):
        arguments = {"waveform_approximant": approximant}
        data, _ = network(12, model=GR, arguments={"waveform_approximant": "IMRPhenomXAS"})
        answers.append(
            solve(checked_problem(data, GR, priors(**spins), arguments), samples=1000, seed=1)
        )
    aligned, general = answers
    assert general.ln_bayes_factor == pytest.approx(aligned.ln_bayes_factor, abs=0.12)
    face_on = [np.mean(answer.posterior["theta_jn"] < np.pi / 2) for answer in answers]
    assert face_on[0] == pytest.approx(face_on[1], abs=0.07)


@pytest.mark.parametrize("signs", [[1], [1, -1]])
@pytest.mark.parametrize("seed", range(5))
def test_drawn_phases_integrate_without_bias(seed, signs):
    rng = np.random.default_rng(seed)
    overlaps = rng.normal(size=(5, 2)) @ [1, 1j] * [0, 1, 10, 2, 1]
    norms = np.array([1, 0.1j, -0.05, 0.02, 0]) + 0j
    room = np.empty(2 * len(signs), complex), np.empty((2 * len(signs), 2))
    snr, _, ratio = np.transpose(
        [draw_phase(overlaps, norms, u, *room)[:3] for u in (np.arange(8000) + 0.5) / 8000]
    )
    turns = np.exp(1j * np.outer(np.linspace(0, 2 * np.pi, 8000, endpoint=False), np.arange(5)))
    on_grid = np.outer(signs, (turns.conj() @ overlaps).real / np.sqrt((turns @ norms).real))
    expected = logsumexp(on_grid.clip(0) ** 2 / 2) - np.log(len(signs))
    assert logsumexp(snr.clip(0) ** 2 / 2, b=ratio) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    "prior",
    [
        {"a_1": Uniform(0, 0.99), "tilt_1": Sine()},
        {"a_1": PowerLaw(2, 0.2, 0.8), "cos_tilt_1": Gaussian(0.2, 0.15)},
    ],
)
def test_a_tilted_spin_s_density_integrates_to_one(prior):
    spin, rng = TiltedSpin(*prior, prior), np.random.default_rng(0)
    normal, aligned = 2 * rng.normal(size=400_000), rng.uniform(-1, 1, 400_000)
    points = dict(zip(prior, (normal, aligned), strict=True))
    density = np.nan_to_num(np.exp(spin.ln_density(points, spin.parameters(points))))
    assert np.mean(2 * density / norm.pdf(normal, scale=2)) == pytest.approx(1, abs=0.02)
