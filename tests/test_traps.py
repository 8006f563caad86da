"""The places where bilby's own tools go wrong silently."""

import signal

import bilby
import numpy as np
import pytest
from bilby.core.prior import Gaussian, LogUniform, Uniform
from bilby.gw.likelihood import (
    GravitationalWaveTransient,
    MBGravitationalWaveTransient,
    RelativeBinningGravitationalWaveTransient,
)
from setups import GR, GRAVITON, SIGNAL, TIME, checked_problem, generator, network, priors
from test_fast_path import by_quadrature, only_free

from gr_plugins import InputError
from gr_plugins.detectors import Segment, inject, simulated_network
from gr_plugins.engine.sampling import rounds
from gr_plugins.engine.solve import solve
from gr_plugins.inference import FastLikelihood
from gr_plugins.problem.constraints import Constraints
from gr_plugins.problem.problem import Problem
from gr_plugins.sources import find_model, generate_all_parameters
from gr_plugins.sources.marginalisation import bilby_may_marginalise


def test_distance_marginalisation_stops_only_if_the_theory_depends_on_distance(monkeypatch):
    data, truth = network(model=GRAVITON, lambda_g=3e15)
    for method in ("_setup_distance_marginalization", "distance_marginalized_likelihood"):
        monkeypatch.setattr(
            GravitationalWaveTransient, method, lambda *_, **__: np.float64(1)
        )  # minutes
    likelihoods = [
        GravitationalWaveTransient(
            data, generator(m), priors=priors(m), distance_marginalization=True
        )
        for m in (GR, GRAVITON)
    ]
    likelihoods[0].log_likelihood_ratio(truth)
    for _ in range(2):  # bilby's cache must not answer the second call
        with pytest.raises(InputError, match="distance-marginalization = False"):
            likelihoods[1].log_likelihood_ratio(truth)


def test_phase_marginalisation_stops_with_higher_modes():
    model, arguments = (
        "binary_black_hole.general_relativity",
        {"waveform_approximant": "IMRPhenomXHM"},
    )
    data, truth = network(model=model, arguments=arguments)
    likelihood = GravitationalWaveTransient(
        data, generator(model, arguments), priors=priors(), phase_marginalization=True
    )
    with pytest.raises(InputError, match="phase-marginalization = False"):
        likelihood.log_likelihood_ratio(truth)


def approximations(model, arguments, high=128, **values):
    """bilby's exact, relative-binning and multiband likelihoods of one signal, and its truth."""
    segment = Segment(TIME, 32, 512, maximum_frequency=high)
    data = simulated_network(["H1", "L1"], segment, zero_noise=True)
    parameters = SIGNAL | {"chirp_mass": 6, "luminosity_distance": 600} | values
    truth = inject(data, model, parameters, waveform_arguments=arguments, enforce_duration=False)
    del truth["network_snr"]

    def fresh():
        function = find_model(model).function
        return bilby.gw.WaveformGenerator(32, 512, 0, function, waveform_arguments=dict(arguments))

    return (
        GravitationalWaveTransient(data, fresh()),
        RelativeBinningGravitationalWaveTransient(data, fresh(), truth, epsilon=0.025),
        MBGravitationalWaveTransient(data, fresh(), reference_chirp_mass=5.5),
        truth,
    )


@pytest.mark.parametrize(
    ("model", "approximant", "values"),
    [
        (GRAVITON, "TaylorF2", {"lambda_g": 3e15}),
        ("binary_black_hole_2pn.dchi_3", "TaylorF2", {"dchi_3": 0.1}),
        ("binary_black_hole.massive_graviton", "IMRPhenomPv2", {"lambda_g": 3e15}),
        ("binary_black_hole.dchi_2", "IMRPhenomPv2", {"dchi_2": 0.2}),
        ("binary_black_hole.dchi_2", "IMRPhenomXP", {"dchi_2": 0.2}),
        ("binary_black_hole.gauss_bonnet", "IMRPhenomXHM", {"sqrt_alpha_gb": 2}),
        ("binary_neutron_star.varying_g", "TaylorF2", {"g_dot": 100, "lambda_1": 1, "lambda_2": 9}),
    ],
)
def test_relative_binning_and_multibanding_agree_with_the_exact_likelihood(
    model, approximant, values
):
    exact, *quick, truth = approximations(model, {"waveform_approximant": approximant}, **values)
    key = next(iter(values))
    for point in (truth, truth | {key: 1.01 * truth[key]}):
        for likelihood in quick:
            expected = exact.log_likelihood_ratio(point)
            assert likelihood.log_likelihood_ratio(point) == pytest.approx(expected, abs=0.1)


def test_multibanding_stops_when_dispersion_breaks_its_bands():
    *_, multiband, truth = approximations(GRAVITON, {}, lambda_g=10**14.5)
    with pytest.raises(InputError, match="out of the multiband likelihood's bands"):
        multiband.log_likelihood_ratio(truth)


def test_relative_binning_stops_when_it_is_wrong():
    exact, _, _, truth = approximations(GRAVITON, {}, lambda_g=3e15)
    off = truth | {"chirp_mass": 6.02}
    coarse = RelativeBinningGravitationalWaveTransient(
        exact.interferometers, exact.waveform_generator, off, epsilon=2
    )
    with pytest.raises(InputError, match="the exact value is"):
        coarse.log_likelihood_ratio(truth)


def test_a_prior_that_bilby_would_drop_is_refused(folder):
    data, _ = network()
    typo = priors(GRAVITON, dchi2=Uniform(-1, 1))
    with pytest.raises(InputError, match="no parameter dchi2"):
        FastLikelihood(data, generator(GRAVITON), typo)
    with pytest.raises(InputError, match="no parameter dchi2"):
        bilby.run_sampler(
            GravitationalWaveTransient(data, generator(GRAVITON)), typo, sampler="nautilus"
        )
    prior = priors(GRAVITON)
    likelihood = FastLikelihood(data, generator(GRAVITON), prior)
    prior["dchi2"] = Uniform(-1, 1)
    with pytest.raises(InputError, match="prior on dchi2"):
        bilby.run_sampler(likelihood, prior, sampler="dynesty")


def test_a_deviation_outside_the_band_is_refused():
    model, arguments = "binary_black_hole.dc_1", {"waveform_approximant": "IMRPhenomXAS"}
    light = priors(chirp_mass=Uniform(4, 5), chi_1=0.0, chi_2=0.0, dc_1=Uniform(-1, 1))
    with pytest.raises(InputError, match="dc_1"):
        checked_problem(network()[0], model, light, arguments)


def test_dynesty_neither_reuses_nor_resumes_a_run_with_other_priors(folder):
    data, truth = network()

    def run(upper):
        prior = only_free(
            truth, GRAVITON, lambda_g=LogUniform(1e17, upper), phase=Uniform(0, np.pi)
        )
        likelihood = FastLikelihood(data, generator(GRAVITON), prior)
        settings = {"nlive": 50, "sample": "unif", "bound": "single", "check_point_plot": False}
        return bilby.run_sampler(likelihood, prior, save="json", **settings).posterior["lambda_g"]

    assert run(1e18).max() < 1e18 < run(1e20).median() * 2 - 1e18


def test_marginalised_parameters_and_derived_columns_come_back(folder):
    data, truth = network()
    prior = only_free(truth, GRAVITON, lambda_g=LogUniform(1e16, 1e19), phase=Uniform(0, 2 * np.pi))
    likelihood = GravitationalWaveTransient(
        data, generator(GRAVITON), priors=prior, phase_marginalization=True
    )
    posterior = bilby.run_sampler(
        *(likelihood, prior, "a", "outdir", "nautilus"),
        **{"n_live": 100, "n_eff": 100, "n_networks": 0, "save": False},
        conversion_function=generate_all_parameters,
    ).posterior
    assert posterior["phase"].nunique() > 50
    np.testing.assert_allclose(posterior["graviton_mass"] * posterior["lambda_g"], 1.23984e-6, 1e-5)
    assert (posterior["equivalent_dchi_2"] < 0).all()


def test_the_sampler_resumes_after_an_eviction(folder, monkeypatch):
    data, _ = network()
    batches = []

    def run(label, evict_at=None):
        def counted(*arguments):
            if len(batches) == evict_at:
                signal.raise_signal(signal.SIGALRM)
            batches.append(1)
            return draw(*arguments)

        batches.clear()
        monkeypatch.setattr(rounds, "draw_samples", counted)
        prior = priors()
        likelihood = FastLikelihood(data, generator(GR), prior)
        settings = {"samples": 1000, "seed": 1, "exit_code": 77, "save": False}
        return bilby.run_sampler(likelihood, prior, label, sampler="gr_plugins", **settings)

    draw, handler = rounds.draw_samples, signal.getsignal(signal.SIGINT)
    whole = run("whole")
    with pytest.raises(SystemExit, match="77"):
        run("evicted", evict_at=3)
    signal.signal(signal.SIGINT, handler)
    work = []
    plain = rounds.Workers._map
    monkeypatch.setattr(rounds.Workers, "_map", lambda *a: work.append(1) or plain(*a))
    assert run("evicted").log_bayes_factor == whole.log_bayes_factor
    assert len(work) == len(batches) - 3


def test_calibration_errors_match_quadrature_on_the_fast_path():
    data, truth = network(snr=12)
    calibration = {}
    for ifo in data:
        prefix = f"recalib_{ifo.name}_"
        ifo.calibration_model = bilby.gw.calibration.CubicSpline(prefix, 20, 256, 4)
        calibration |= {f"{prefix}amplitude_{n}": Gaussian(0.1, 0.1) for n in range(4)}
        calibration |= {f"{prefix}phase_{n}": Gaussian(0.03 * n, 0.1) for n in range(4)}
    near = Uniform(0.8 * truth["luminosity_distance"], 1.4 * truth["luminosity_distance"])
    problem = checked_problem(data, GR, only_free(truth, luminosity_distance=near, **calibration))
    solution = solve(problem, samples=3000, seed=1)
    expected, grid, weights = by_quadrature(problem, 13)
    assert solution.ln_bayes_factor == pytest.approx(expected, abs=0.08)
    for key in ("recalib_H1_phase_2", "recalib_L1_amplitude_1", "luminosity_distance"):
        spread = np.sqrt(np.cov(grid[key], aweights=weights))
        assert solution.posterior[key].mean() == pytest.approx(
            weights @ grid[key], abs=0.12 * spread
        )
        assert solution.posterior[key].std() == pytest.approx(spread, rel=0.1)


def test_a_source_frame_mass_stops_bilbys_distance_marginalisation():
    data, _ = network()
    prior = priors(chirp_mass=None, chirp_mass_source=10.0)
    exact, model = GravitationalWaveTransient(data, generator(GR)), find_model(GR)
    for each, allowed in ((prior, False), (priors(), True)):
        flags = bilby_may_marginalise(model, each, exact, Constraints(each, model.theory))
        assert flags["distance"] == allowed


def test_an_effect_that_starts_at_120_hz_is_seen_to_depend_on_distance(monkeypatch):
    theory = type(find_model(GRAVITON).theory)
    whole = theory.phase

    def late(self, frequency, binary, lambda_g):
        return whole(self, frequency, binary, lambda_g) * np.maximum(frequency / 120 - 1, 0) ** 4

    monkeypatch.setattr(theory, "phase", late)
    data, truth = network(snr=20, model=GRAVITON, lambda_g=1e15, symmetric_mass_ratio=0.25)
    near = Uniform(0.7 * truth["luminosity_distance"], 1.5 * truth["luminosity_distance"])
    prior = only_free(truth, GRAVITON, luminosity_distance=near, lambda_g=Uniform(7e14, 1.5e15))
    problem = Problem(GravitationalWaveTransient(data, generator(GRAVITON)), prior)
    model = find_model(GRAVITON)
    assert not bilby_may_marginalise(model, prior, problem.exact, problem.constraints)["distance"]
    expected = by_quadrature(problem, 11)[0]
    assert solve(problem, samples=500, seed=1).ln_bayes_factor == pytest.approx(expected, abs=0.2)
