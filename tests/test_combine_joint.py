"""Fits of several deviations at once, against closed forms."""

import json

import numpy as np
import pandas as pd
import pytest
from bilby.core.prior import Normal, Uniform
from scipy import stats
from scipy.special import logsumexp

from gr_plugins import InputError
from gr_plugins.combine import combine_jointly
from gr_plugins.combine.mixture import Fitter, Mixture
from gr_plugins.combine.multivariate import lkj_correlations, ln_ratios

FLAT = Uniform(-10, 10)
normal = stats.multivariate_normal


def catalogue(count, size, offset=0.0, samples=2000, seed=0):
    rng = np.random.default_rng(seed)
    covariances = stats.wishart(size + 4, np.eye(size) / (size + 4)).rvs(count, random_state=rng)
    means = np.array([offset + rng.multivariate_normal(np.zeros(size), c) for c in covariances])
    frames = [
        pd.DataFrame(rng.multivariate_normal(m, c, samples), columns=list("abcdef")[:size])
        for m, c in zip(means, covariances, strict=True)
    ]
    return frames, means, covariances


def test_an_events_integral_meets_the_oracle():
    event = Mixture.gaussian(np.array([0.1, -0.2]), np.array([[0.04, 0.01], [0.01, 0.09]]))
    found = ln_ratios([event], np.array([[0, 0.1]]), np.array([[[0.01, -0.01], [-0.01, 0.04]]]))
    assert found[0, 0] == pytest.approx(-0.34139, abs=1e-5)


def test_correlations_have_the_lkj_marginals():
    matrices = lkj_correlations(np.random.default_rng(0).normal(size=(3000, 6)), 4)
    assert np.diagonal(matrices, axis1=1, axis2=2) == pytest.approx(1)
    for i, j in zip(*np.triu_indices(4, 1), strict=True):
        assert stats.kstest(matrices[:, i, j], stats.beta(3, 3, -1, 2).cdf).pvalue > 1e-3


def test_a_mixture_follows_two_modes_and_sees_through_an_edge():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 2))
    modes = x + np.outer(rng.random(3000) < 0.3, [0, 5])
    found = Fitter(modes).best(np.full(3000, 1 / 3000))
    assert sorted(found.weights) == pytest.approx([0.3, 0.7], abs=0.03)
    kept = x[x[:, 0] > -0.5]
    box = np.array([-0.5, -9]), np.array([9, 9])
    found = Fitter(kept, box).best(np.full(len(kept), 1 / len(kept)), most=1)
    assert found.means[0] == pytest.approx([0, 0], abs=0.15)
    assert found.covariances[0] == pytest.approx(np.eye(2), abs=0.15)


@pytest.mark.parametrize("size", [2, 6])
def test_the_common_fit_meets_the_gaussian_closed_form(size):
    frames, means, covariances = catalogue(4, size)
    precisions = np.linalg.inv(covariances)
    covariance = np.linalg.inv(precisions.sum(axis=0))
    mean = covariance @ np.einsum("eij,ej->i", precisions, means)
    result = combine_jointly(frames, list(frames[0]), sampling_prior=FLAT, methods=["common"])
    fit, ln_b = result.fits["common"], -size * np.log(20) - normal.logpdf(mean, cov=covariance)
    assert fit.mean == pytest.approx(mean, abs=0.08)
    assert fit.covariance == pytest.approx(covariance, abs=0.02)
    assert abs(fit.ln_bayes_factor.value - ln_b) < 3 * fit.ln_bayes_factor.error < 1
    expected = stats.chi2(size).cdf(mean @ np.linalg.solve(covariance, mean))
    assert fit.gr_quantile == pytest.approx(expected, abs=0.05)
    assert result.verdict.kind == "gr"


def test_the_hierarchical_fit_meets_a_sum_over_its_prior():
    frames, means, covariances = catalogue(4, 2, offset=0.5)
    rng, count = np.random.default_rng(1), 40_000
    mu, sigma = rng.normal(size=(count, 2)), rng.uniform(0, 2, (count, 2))
    rho = 2 * rng.beta(2, 2, count) - 1
    wide = sigma[:, None] * sigma[..., None] * np.where(np.eye(2), 1, rho[:, None, None])
    ln_ratio = 0
    for m, c in zip(means, covariances, strict=True):
        squares = np.sum((m - mu) * np.linalg.solve(c + wide, (m - mu)[..., None])[..., 0], axis=1)
        ln_ratio -= (squares + np.log(np.linalg.det(2 * np.pi * (c + wide)))) / 2
        ln_ratio -= normal.logpdf(m, cov=c)
    weights = np.exp(ln_ratio - logsumexp(ln_ratio))
    priors = {"mu_prior": Normal(0, 1), "sigma_prior": "Uniform(0, 2); Uniform(0, 2)"}
    result = combine_jointly(frames, "a,b", sampling_prior=FLAT, methods=["hierarchical"], **priors)
    fit = result.fits["hierarchical"]
    factor = fit.ln_bayes_factor
    assert abs(factor.value - logsumexp(ln_ratio) + np.log(count)) < 3 * factor.error < 1
    assert fit.mean == pytest.approx(weights @ np.column_stack([mu, sigma, rho]), abs=0.05)
    above = ln_ratio - np.sum(mu**2, axis=1) / 2 > 0
    assert fit.gr_quantile == pytest.approx(weights @ above, abs=0.05)


def test_the_command_names_the_event_that_an_alarm_rests_on(command, folder):
    frames = catalogue(3, 2, samples=500)[0]
    for index, frame in enumerate(frames):
        (frame / 3 + 2.5 * (index == 1)).to_csv(f"{index}.csv")
    arguments = "0.csv", "1.csv", "2.csv", "--parameter", "a,b", "--method", "common"
    arguments += "--sampling-prior", "Uniform(-10, 10)"
    assert command("combine", *arguments).stdout.startswith("Verdict: explained")
    data = json.loads((folder / "combined/combination.json").read_text())
    assert data["verdict"]["rests_on"] == ["1.csv"]
    assert np.shape(data["common"]["covariance"]) == (2, 2)
    assert "rests on one event, 1.csv" in (folder / "combined/report.html").read_text()
    assert "--level has no effect" in command("combine", *arguments, "--level", "0.9").stderr


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        ("a,z", {}, "column of samples of z"),
        ("a,A", {}, "twice"),
        ("a,copy", {}, "fixed by the others"),
        ("a,lambda_g", {}, "linear"),
        ("a,b", {"methods": ["dirichlet"]}, "dirichlet cannot fit several"),
        ("a,b,c,d,e", {"methods": ["hierarchical"]}, "at most 4"),
        ("a,b", {"prior": "1; 2; 3"}, "3 priors for a, b"),
    ],
)
def test_what_cannot_be_fitted_is_refused(names, options, message):
    frames = [frame.assign(copy=frame["a"] / 2) for frame in catalogue(2, 2, samples=200)[0]]
    with pytest.raises(InputError, match=message):
        combine_jointly(frames, names, sampling_prior=FLAT, **options)
