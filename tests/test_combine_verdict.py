"""The GR quantile, its bootstrap and the verdict, against closed forms."""

import json

import bilby
import numpy as np
import pandas as pd
import pytest
from bilby.core.prior import LogUniform, Normal, PriorDict, Uniform
from scipy import stats

from gr_plugins.combine import Event, combine
from gr_plugins.report.combination_page import conclusion, write_combination

WIDE = Uniform(-10, 10)


def gaussians(means, sigmas=1.0, **options):
    events = [Event.gaussian(*pair) for pair in np.broadcast(means, sigmas)]
    return combine(events, **{"prior": WIDE} | options)


def test_the_common_quantile_and_its_bootstrap_meet_the_oracle():
    found = gaussians([0.1, -0.2, 0.3, 0.05], [0.1, 0.2, 0.15, 0.1], methods=["common"]).common
    assert found.gr_quantile == pytest.approx(0.8448, abs=1e-3)
    assert found.bootstrap.mean == pytest.approx(0.7547, abs=0.025)  # of all 256 redraws
    mean, precision = 10 - 5 + 5, 225  # without the third event, in units of the precision
    expected = stats.chi2(1).cdf(mean**2 / precision)
    assert found.events["event 3"]["without"]["gr_quantile"] == pytest.approx(expected, abs=5e-3)


def test_the_quantile_is_the_posteriors_under_a_prior_that_is_not_flat():
    found = gaussians([2.0], prior=Normal(0, 1), methods=["common"]).common
    assert found.gr_quantile == pytest.approx(stats.chi2(1).cdf(2), abs=2e-3)
    assert found.bootstrap is None


@pytest.mark.parametrize(("offset", "scatter"), [(0.3, 1.0), (0.0, 1.5), (0.6, 1.2)])
def test_the_hierarchical_quantile_meets_quadrature(offset, scatter):
    means = offset + scatter * stats.norm.ppf((np.arange(16) + 0.5) / 16)
    mu, sigma = np.linspace(-4, 4, 401)[:, None], np.linspace(0, 5, 501)[1::2]
    ln_ratio = sum(
        stats.norm.logpdf(m, mu, np.hypot(1, sigma)) - stats.norm.logpdf(m) for m in means
    )
    expected = np.exp(ln_ratio[ln_ratio > 0]).sum() / np.exp(ln_ratio).sum()
    found = gaussians(means, methods=["hierarchical"]).hierarchical
    assert found.gr_quantile == pytest.approx(expected, abs=0.015)
    assert found.bootstrap.lower < found.gr_quantile < found.bootstrap.upper


def graviton(ln_likelihood):
    prior = LogUniform(1e15, 1e22)
    event = Event(lambda length: ln_likelihood(1e32 / length**2), prior)
    return combine([event], "lambda_g", methods=["common"])


def test_a_gravitons_plateau_does_not_raise_the_quantile():
    found = graviton(lambda x: -((x - 0.5) ** 2) / 2).common
    expected = (2 * stats.norm.cdf(0.5) - 1) / stats.norm.cdf(0.5)
    assert found.gr_quantile == pytest.approx(expected, abs=5e-3)


def test_a_slight_rise_to_the_priors_end_is_no_alarm():
    found = graviton(lambda x: 0.2 * np.tanh(x))
    assert found.common.interval.open_ends
    assert found.common.gr_quantile == pytest.approx(stats.chi2(1).cdf(0.4), abs=1e-3)
    assert found.verdict.kind == "gr"


@pytest.mark.parametrize(
    ("means", "kind", "words"),
    [
        ([0] * 10, "gr", "consistent with GR (for one shared x, GR quantile 0.0%, ln B = -3.23"),
        ([7], "unexplained", "favour one shared x over GR"),
        ([0, 0.5, 7, -0.5], "explained", "rests on one event, event 3: without it"),
        ([2] * 10, "unexplained", "favour one shared x over GR"),
        ([-4, 4] * 5, "unexplained", "favour a population of x over GR"),
        ([0.65] * 20, "unexplained", "GR lies outside the 99% region"),
    ],
)
def test_the_verdict_leads_and_only_an_unexplained_one_favours(means, kind, words):
    found = gaussians(means)
    assert found.verdict.kind == found.as_json()["verdict"]["kind"] == kind
    assert words in conclusion(found)
    assert ("favour" in conclusion(found)) == ("favour" in words)


def run(index, mean, kind=None):
    values = np.random.default_rng(index).normal(mean, 1, 1500)
    result = bilby.result.Result(
        posterior=pd.DataFrame({"dchi_2": values}),
        priors=PriorDict({"dchi_2": WIDE}),
        search_parameter_keys=["dchi_2"],
        log_bayes_factor=20.0,
        log_evidence_err=0.1,
    )
    record = {"theory": "dchi_2", "model": "dchi_2"}
    record |= {"verdict": {"kind": kind, "cause": "glitch"}} if kind else {}
    result.meta_data = {"gr_plugins": {"format_version": 1, "record": json.dumps(record)}}
    return result


def test_an_event_whose_samples_miss_gr_is_named():
    found = combine([run(0, 0.2), run(1, 6), run(2, -0.3)], methods=["hierarchical"])
    assert found.hierarchical.ln_bayes_factor.kind == "lower limit"
    assert (found.verdict.kind, found.verdict.rests_on) == ("explained", ("event 2",))


@pytest.mark.parametrize(("others", "kind"), [(0.0, "explained"), (2.5, "unexplained")])
def test_explained_events_come_first_and_are_left_out(tmp_path, others, kind):
    runs = [run(i, 2.8, "explained") for i in range(3)] + [run(i, others) for i in range(3, 6)]
    found = combine(runs, methods=["common"])
    assert found.verdict.kind == kind
    assert conclusion(found).startswith("over 6 events, event 1 (glitch), event 2 (glitch)")
    [path] = write_combination(found, tmp_path, None)
    rest = json.loads(path.read_text())["without_explained"]["common"]
    assert list(rest["events"]) == ["event 4", "event 5", "event 6"]
    assert rest["median"] == pytest.approx(others, abs=0.1)


def test_no_figure_gives_no_verdict():
    assert combine([run(0, 0.0)], methods=["dirichlet"]).verdict.kind == "none"
