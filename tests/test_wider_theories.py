"""What a theory can say beyond one power law. validation/wider_theories.py samples each kind."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from bilby.core.prior import MultivariateGaussian, MultivariateGaussianDist, PowerLaw, Uniform
from bilby.gw.conversion import luminosity_distance_to_redshift
from setups import SIGNAL, by_quadrature, fast_ln_likelihood
from wider_cases import CASES, examples, problem_of

import gr_plugins
from gr_plugins.combine import combine
from gr_plugins.engine.likelihood.marginal_likelihood import MarginalLikelihood
from gr_plugins.engine.requirements import require_fast_path
from gr_plugins.engine.solve import solve
from gr_plugins.problem.prior_checks import copy_priors
from gr_plugins.problem.problem import Problem
from gr_plugins.results.joint import under_priors
from gr_plugins.sources import Model
from gr_plugins.theories import Parameter, Theory
from gr_plugins.theories.contract import check_contract

FIXED = {key: SIGNAL[key] for key in ("chirp_mass", "symmetric_mass_ratio")}


@pytest.mark.parametrize("case", CASES)
def test_the_fast_likelihood_is_bilbys(case):
    problem, truth = problem_of(case, snr=20, phase=1.0)
    require_fast_path(problem)
    likelihood, rng = MarginalLikelihood.of(problem), np.random.default_rng(0)
    likelihood = likelihood.tuned(likelihood.intrinsic.draw(8, rng), 30)
    exact = problem.exact.log_likelihood_ratio(truth)
    assert fast_ln_likelihood(likelihood, truth) == pytest.approx(exact, abs=0.05)
    in_gr = problem.exact.log_likelihood_ratio(truth | problem.model.theory.nulls)
    assert case == "six deviations" or abs(exact - in_gr) > 0.01


def test_a_face_on_binary_emits_only_the_positive_helicity():
    frequency, binary = np.arange(0.0, 128), (30, 20, 1000, 0.0, 0.0)
    gr, changed = (
        Model("binary_black_hole_2pn", theory).function(frequency, *binary, **values)
        for theory, values in (("general_relativity", {}), (examples.Birefringence, {"kappa": 1}))
    )
    growth = np.exp(0.4 / (1 + luminosity_distance_to_redshift(1000)))
    assert changed["cross"][40] / gr["cross"][40] == pytest.approx(growth)


@pytest.mark.parametrize("case", ["nuisance", "direction"])
def test_the_evidence_matches_quadrature(case):
    problem, _ = problem_of(case, snr=4)
    found = solve(problem, samples=500, seed=1).ln_bayes_factor
    assert found == pytest.approx(by_quadrature(problem, 11)[0], abs=0.2)


def test_two_deviations_take_other_priors_alone_or_jointly():
    problem, _ = problem_of("two deviations", snr=6)
    solution = solve(problem, samples=2000, seed=1)
    expected, grid, weights = by_quadrature(problem, 11)
    assert solution.ln_bayes_factor == pytest.approx(expected, abs=0.1)
    samples = {each.name: each for each in solution.deviations}
    narrow = {"dchi_2": Uniform(0.2, 0.8), "lambda_g": PowerLaw(-2, 2e16, 1e19)}
    expected = by_quadrature(Problem(problem.exact, copy_priors(problem.priors | narrow)), 11)[0]
    for each, own in under_priors(samples, narrow):
        found = each.ln_bayes_factor(own)
        assert abs(found.value - expected) < 4 * found.error + 0.05 < 0.5

    problem, _ = problem_of("six deviations", snr=6)
    samples = {each.name: each for each in solve(problem, samples=2000, seed=1).deviations}
    names, covariance = ["dchi_2", "dchi_3"], 0.025**2 * np.array([[1, 0.8], [0.8, 1]])
    joint = MultivariateGaussianDist(names, mus=[0, 0], covs=covariance)
    [(each, own), *_] = under_priors(samples, {n: MultivariateGaussian(joint, n) for n in names})
    whole, grid, weights = by_quadrature(problem, 11)
    ratio = joint.prob(np.column_stack([grid[name] for name in names])) * 0.2**2
    assert each.ln_bayes_factor(own).value == pytest.approx(
        whole + np.log(weights @ ratio), abs=0.2
    )


def test_a_non_linear_parameter_with_gr_at_one_is_its_linear_form(write_ini):
    class Linear(Theory):
        parameters = (Parameter("x", Uniform(-0.5, 3)),)

        def phase(self, frequency, binary, x):
            return x * 20 / frequency

    class Squared(Theory):
        """y² − 1 is x, under the same prior."""

        prior = PowerLaw(1, 0.5**0.5, 2)
        parameters = (Parameter("y", prior, power=None, null=1),)

        def phase(self, frequency, binary, y):
            return (y**2 - 1) * 20 / frequency

    found = gr_plugins.run(write_ini(FIXED), theories=[Linear, Squared()], progress=False)
    difference = found["linear"].against_noise - found["squared"].against_noise
    assert abs(difference.value) < 4 * difference.error
    x, y = found["linear"].bound(), found["squared"].bound()
    assert (y.upper**2 - 1, y.limit) == (pytest.approx(x.upper, rel=0.15), None)


def test_a_scripts_class_runs_on_two_cores_and_is_not_needed_afterwards(write_ini):
    class Mine(Theory):
        parameters = (Parameter("ratio", Uniform(0.5, 1.5), null=1),)

        def phase(self, frequency, binary, ratio):
            return (ratio - 1) * 500 / frequency

    found = gr_plugins.run(write_ini(FIXED), theories=[Mine], cpus=2, progress=False)
    command = [Path(sys.executable).with_name("gr-plugins"), "combine", "outdir", "--json"]
    common = json.loads(subprocess.check_output([*command, "--no-plots"]))["common"]
    expected = found.ln_bayes_factor_vs_gr().value
    assert common["ln_bayes_factor_vs_gr"] == pytest.approx(expected, abs=0.2)
    assert common["median"] == pytest.approx(found.bound().median, abs=0.02)
    assert found.bound(0.999).lower < 1 < found.bound(0.999).upper


def test_a_limit_outside_the_theorys_validity_is_no_bound(write_ini):
    def run(edge):
        class Small(Theory):
            parameters = (Parameter("size", Uniform(0, 3)),)

            def phase(self, frequency, binary, size):
                return size * 100 / frequency

            def valid(self, binary, size):
                return size < edge

        return gr_plugins.run(write_ini(FIXED), theories=[Small], progress=False)

    whole = run(3)
    assert (whole.theory.invalid_share, whole.cautions) == (0, ())
    half = run(whole.bound().median)
    assert half.theory.invalid_share == pytest.approx(0.5, abs=0.07)
    assert "not valid" in half.cautions[0]
    assert half.bound().limit is None
    assert "credibility" not in str(half)
    valid, invalid = (combine([each], methods=["common", "dirichlet"]) for each in (whole, half))
    assert valid.common.interval.limit == pytest.approx(whole.bound().limit, rel=0.15)
    assert invalid.common.interval.limit is invalid.dirichlet.interval.limit is None
    assert "not valid" in invalid.common.reason


def test_a_method_that_nothing_would_call_is_refused():
    class Idle(examples.Onset):
        def polarizations(self):
            pass

    with pytest.raises(gr_plugins.InputError, match="method polarizations, which nothing"):
        check_contract(Idle())
