"""Bounds and Bayes factors under other priors, against quadrature."""

import json
from dataclasses import replace

import h5py
import numpy as np
import pytest
from bilby.core.prior import LogUniform, PowerLaw, Uniform
from setups import SIGNAL

import gr_plugins
from gr_plugins.results.deviation import Estimate, joint_samples
from gr_plugins.theories import Parameter

RESULT = "outdir/result/a_massive_graviton_result.hdf5"


def sampled(power, prior, ln_likelihood, seed=0, size=6000):
    """Draws that are flat in the coefficient, as a sampler's are, and so thin near GR."""
    parameter = Parameter("x", prior, power=power)
    ends = np.sort(parameter.coefficient(np.array([prior.minimum, prior.maximum])))
    coefficient = np.random.default_rng(seed).uniform(*ends, (size, 1))
    values = parameter.value(coefficient)
    density = np.abs(power * coefficient / values) / np.ptp(ends)
    ln_weights = ln_likelihood(coefficient) - np.log(density * size)
    return joint_samples([(parameter, prior)], values[..., None], ln_weights, 0.0)[0]


def by_quadrature(power, prior, ln_likelihood):
    values = prior.rescale((np.arange(100_000) + 0.5) / 100_000)
    likelihood = np.exp(ln_likelihood(np.sign(values) * np.abs(values) ** power))
    points = np.interp([0.05, 0.5, 0.9], np.cumsum(likelihood) / likelihood.sum(), values)
    return np.log(likelihood.mean()), points


@pytest.mark.parametrize("anchored", [True, False])
@pytest.mark.parametrize(
    ("power", "own", "other", "width"),
    [
        (4, Uniform(0, 3), LogUniform(1e-4, 3), 30),
        (2, Uniform(0, 3), LogUniform(1e-6, 2), 3),
        (-2, PowerLaw(-3, 1, 1e8), LogUniform(1, 1e8), 0.2),
    ],
)
def test_a_logarithmic_prior_finds_grs_likelihood_near_gr(power, own, other, width, anchored):
    def ln_likelihood(coefficient):
        return 7 - (coefficient / width) ** 2 / 2

    samples = replace(sampled(power, own, ln_likelihood), ln_null=anchored and Estimate(7, 0.01))
    expected, points = by_quadrature(power, other, ln_likelihood)
    try:
        found = samples.ln_bayes_factor(other)
    except gr_plugins.InputError:  # with no GR run, too few samples may lie on the plateau
        assert not anchored
        return
    assert abs(found.value - expected) < 4 * found.error < 0.6
    assert np.log(samples.quantiles([0.05, 0.5], other) / points[:2]) == pytest.approx(0, abs=0.3)


@pytest.mark.parametrize(
    ("power", "prior", "centre", "width", "open_ends"),
    [
        (1, Uniform(0, 10), 0, 2, ()),
        (1, Uniform(0, 10), 0, 20, ("above",)),
        (1, Uniform(-10, 0), 0, 20, ("below",)),
        (1, Uniform(-10, 10), 0, 30, ("below", "above")),
        (1, Uniform(-10, 10), -9, 3, ("below",)),
        (-2, LogUniform(1, 1e3), 0, 0.1, ()),
        (-2, LogUniform(1, 1e3), 0, 3, ("below",)),
    ],
)
def test_a_prior_is_not_a_bound(power, prior, centre, width, open_ends):
    bound = sampled(power, prior, lambda s: -(((s - centre) / width) ** 2) / 2).bound()
    assert bound.open_ends == open_ends
    assert (bound.limit is None) == bool(open_ends)
    assert ("credibility" in str(bound)) != bool(open_ends)


def test_a_constraint_on_a_theorys_own_column_is_no_bound_either(write_ini):
    def run(priors):
        fixed = {key: SIGNAL[key] for key in ("chirp_mass", "symmetric_mass_ratio")}
        return gr_plugins.run(write_ini(fixed | priors), progress=False)

    constrained = run({"graviton_mass": "Constraint(minimum=0, maximum=1.23984e-24)"})
    assert constrained.theory.posterior["lambda_g"].min() > 1e18
    assert constrained.bound().limit is None
    assert "do not bound lambda_g" in constrained.cautions[0]
    assert "with the constraints" in constrained.bound().prior
    # So weak a graviton is GR, under any prior.
    for prior in (None, PowerLaw(-2, 1e17, 1e20)):
        assert constrained.ln_bayes_factor_vs_gr(prior).value == pytest.approx(0, abs=0.25)


def test_reweight_gives_the_runs_cautions_first_and_its_format(command, write_ini):
    analysis = gr_plugins.run(write_ini({"chirp_mass": "Uniform(11, 11.7)"}), progress=False)
    assert analysis.cautions
    assert command("reweight", RESULT).stdout.startswith(f"Caution: {analysis.cautions[0]}")
    found = json.loads(command("reweight", RESULT, "--json").stdout)
    assert (found["format_version"], found["cautions"]) == (1, list(analysis.cautions))
    with h5py.File(RESULT, "r+") as file:
        del file["meta_data/gr_plugins/format_version"]
        file["meta_data/gr_plugins/format_version"] = "one"
    assert f"{RESULT}: its format_version" in command("reweight", RESULT).stderr
