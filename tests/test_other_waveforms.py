"""Newer approximants, those that have to be probed, and a user's own, against bilby."""

import bilby
import numpy as np
import pytest
from bilby.core.prior import Uniform
from numpy.random import default_rng
from setups import by_quadrature, checked_problem, fast_ln_likelihood, network, only_free

from gr_plugins import InputError
from gr_plugins.engine.likelihood.marginal_likelihood import MarginalLikelihood
from gr_plugins.engine.requirements import require_fast_path
from gr_plugins.engine.solve import solve
from gr_plugins.errors import Unsupported
from gr_plugins.sources import Model, lal_sequence
from gr_plugins.theories import Parameter, Theory

TILTED = {"a_1": 0.6, "a_2": 0.4, "tilt_1": 1.3, "tilt_2": 2.0, "phi_12": 1.0, "phi_jl": 4.0}
ALIGNED = {"chi_1": 0.4, "chi_2": 0.0}
HEAVY = {"chirp_mass": 25.0, "symmetric_mass_ratio": 0.16, "theta_jn": 1.1}
MIXED = {"chirp_mass": 10.5, "symmetric_mass_ratio": 0.033, "lambda_1": 0.0, "lambda_2": 500.0}
CIRCLE = Uniform(0, 2 * np.pi)


def own(frequency_array, mass_1, mass_2, luminosity_distance, theta_jn, phase, spin, **given):
    given |= lal("IMRPhenomXPHM", PhenomXHMThresholdMband=0.0, PhenomXPHMThresholdMband=0.0)
    spins = {"a_1": spin, "tilt_1": 1.3, "a_2": 0, "tilt_2": 0, "phi_12": 0, "phi_jl": 1}
    return bilby.gw.source.lal_binary_black_hole(
        *(frequency_array, mass_1, mass_2, luminosity_distance),
        **spins | given | {"theta_jn": theta_jn, "phase": phase},
    )


class AtTheSource(Theory):
    parameters = (Parameter("size", Uniform(-1, 1)),)

    def phase(self, frequency, binary, size):
        return size * (100 / frequency) ** 2


def problem_of(baseline, settings, source, snr, theory=AtTheSource, **free):
    model = Model(baseline, theory)
    settings = settings | {"reference_frequency": 20.0, "minimum_frequency": 20.0}
    values = dict.fromkeys(model.deviations, 0.05) | source
    data, truth = network(snr, model=model, arguments=settings, **values)
    return checked_problem(data, model, only_free(truth, **values | free), settings), truth


def lal(name, **more):
    return {"waveform_approximant": name, **more}


CASES = {
    "XO4a": ("binary_black_hole", lal("IMRPhenomXO4a"), HEAVY | TILTED),
    "XPNR": ("binary_black_hole", lal("IMRPhenomXPNR"), HEAVY | TILTED),
    "SpinTaylor": (
        "binary_black_hole",
        lal("IMRPhenomXPHM", PhenomXPrecVersion=320),
        HEAVY | TILTED,
    ),
    "HM": ("binary_black_hole", lal("IMRPhenomHM"), HEAVY | ALIGNED),
    "Pv3HM": ("binary_black_hole", lal("IMRPhenomPv3HM"), HEAVY | TILTED),
    "C": ("binary_black_hole", lal("IMRPhenomC"), HEAVY | ALIGNED),
    "NSBH": ("binary_neutron_star", lal("IMRPhenomNSBH"), MIXED | ALIGNED),
    "own": (own, {}, HEAVY | {"spin": 0.6}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_fast_likelihood_is_bilbys(case):
    baseline, settings, source = CASES[case]
    problem, truth = problem_of(baseline, settings, source, 15, phase=CIRCLE, psi=Uniform(0, np.pi))
    require_fast_path(problem)
    likelihood = MarginalLikelihood.of(problem).tuned(np.empty((1, 0)), 30)
    exact = problem.exact.log_likelihood_ratio(truth)
    assert exact > 50
    if case in (
        "XO4a",
        "XPNR",
    ):  # LAL smooths their asymmetry over the frequencies that it is given
        likelihood = likelihood.refined().refined()
    assert fast_ln_likelihood(likelihood, truth) == pytest.approx(exact, abs=0.05)


@pytest.mark.parametrize("case", ["XPNR", "SpinTaylor"])
def test_no_template_is_lost_for_want_of_precession_angles(case):
    spins = {"a_1": Uniform(0, 0.9), "tilt_1": Uniform(0.1, 3), "tilt_2": Uniform(0.1, 3)}
    problem, _ = problem_of(*CASES[case], 15, **spins)
    likelihood = MarginalLikelihood.of(problem)
    columns = likelihood.intrinsic.parameters(likelihood.intrinsic.draw(40, default_rng(1)))
    signal = likelihood.templates.signal(columns, likelihood.filter.nodes, whole=True)
    assert not signal.failed.any()


def test_templates_that_only_the_fast_path_loses_are_not_passed_over(monkeypatch):
    source, free = HEAVY | ALIGNED, {"size": Uniform(-0.2, 0.2), "chi_1": Uniform(0.3, 0.5)}
    problem, _ = problem_of("binary_black_hole", lal("IMRPhenomXAS"), source, 8, **free)
    whole = lal_sequence.strains

    def patchy(frequency, rows, *others):
        lost = np.sin(1e3 * rows[:, 5]) > 0.9
        return np.where(lost[:, None, None], np.nan, whole(frequency, rows, *others))

    monkeypatch.setattr(lal_sequence, "strains", patchy)
    with pytest.raises(Unsupported, match=r"LAL refuses [\d.]+% of the templates"):
        solve(problem, samples=500, seed=1)


def test_harmonics_split_by_the_phase_are_lals_own_modes():
    frequency, binary = np.arange(0.0, 256), (30, 10, 1000, 1.1, 0.4, 0.6)
    settings = {"reference_frequency": 20.0, "maximum_frequency": 256.0}
    ours = Model(own, AtTheSource).function(frequency, *binary, 0.3, **settings)
    by_mode_array = Model("binary_black_hole", AtTheSource).function(
        *(frequency, 30, 10, 1000, 0.6, 1.3, 0, 0, 0, 1, 1.1, 0.4, 0.3),
        **settings | lal("IMRPhenomXPHM", PhenomXHMThresholdMband=0, PhenomXPHMThresholdMband=0),
    )
    assert ours["plus"] == pytest.approx(by_mode_array["plus"], abs=1e-4 * abs(ours["plus"]).max())


def test_a_theory_that_tells_ell_apart_is_refused_where_only_m_is_known():
    class ByEll(Theory):
        parameters = AtTheSource.parameters

        def change(self, frequency, binary, mode, size):
            return size * mode.ell * (100 / frequency) ** 2, 1.0

    with pytest.raises(InputError, match="IMRPhenomHM cannot be told apart"):
        problem_of(*CASES["HM"], 10, ByEll)


def test_a_ripple_that_cannot_be_interpolated_is_weighted_by_the_exact_likelihood():
    class Ripple(Theory):
        parameters = (Parameter("size", Uniform(-3, 3)),)

        def phase(self, frequency, binary, size):
            return size * (0.04 * np.cos(20 * frequency) + 50 / frequency)

    source = HEAVY | ALIGNED | {"size": 2.0}
    free = {"size": Uniform(1, 3), "phase": CIRCLE}
    problem, _ = problem_of("binary_black_hole", lal("IMRPhenomXAS"), source, 6, Ripple, **free)
    solution = solve(problem, samples=500, seed=1)
    assert solution.likelihood.corrected
    assert solution.ln_bayes_factor == pytest.approx(by_quadrature(problem, 11)[0], abs=0.1)
