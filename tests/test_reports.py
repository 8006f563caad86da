"""The pages and their figures."""

import re
from html.parser import HTMLParser

import bilby
import numpy as np
import pandas as pd
import pytest
from bilby.core.prior import Uniform
from scipy import stats
from setups import GR, GRAVITON, TIME, generator, network, priors

import gr_plugins
from gr_plugins.combine import Event, combine
from gr_plugins.diagnostics.best_fit import BestFit
from gr_plugins.pipeline.hypothesis import Method
from gr_plugins.report.combination_page import conclusion, write_combination


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.text += f" {data}"


def test_a_runs_page_stands_alone_and_keeps_text_as_text(folder):
    data, truth = network(snr=20)
    label, prior = "<script>$x_$", priors(GRAVITON, chirp_mass=Uniform(12.3, 13))
    options = {"method": Method(sampler_settings={"samples": 500}), "progress": False}
    analysis = gr_plugins.analyse(
        data, GRAVITON, prior, label=label, injection=truth, outdir=folder, **options
    )
    page = Page(folder / f"result/{label}_massive_graviton_report.html")
    assert "script" not in page.tags
    assert label in page.text
    assert all(link.startswith(("data:image/png", "#")) for link in page.links)
    assert page.tags.count("img") == len(list(folder.glob("result/*.pdf"))) == 3
    assert f"ln B = {analysis.ln_bayes_factor_vs_gr()}" in page.text
    assert "chirp_mass piles up at its prior's edge, 12.3" in page.text

    seed = int(re.search(r"Sampling seed\s+(\d+)", page.text)[1])
    again = gr_plugins.analyse(data, GRAVITON, prior, seed=seed, **options)
    assert again.ln_bayes_factor_vs_gr() == analysis.ln_bayes_factor_vs_gr()


def test_the_best_fit_leaves_white_noise_and_gathers_bilbys_likelihood():
    data, truth = network(snr=40)
    exact = bilby.gw.GravitationalWaveTransient(data, generator(GR))
    posterior = pd.DataFrame([truth | {"log_likelihood": 1.0}])
    fit = BestFit.of(exact, posterior)
    assert fit.ln_likelihood_so_far[-1] == pytest.approx(exact.log_likelihood_ratio(truth))
    assert fit.residual_power == pytest.approx(1, abs=0.07)
    assert fit.in_time(fit.data - fit.signal, 100).std() == pytest.approx(1, abs=0.06)
    peak = np.argmax(np.abs(fit.in_time(fit.signal)[0])) / 512
    assert fit.start_time + peak == pytest.approx(TIME, abs=0.1)


def test_a_combinations_page_gives_the_closed_form_under_each_prior(folder):
    events = [Event.gaussian(mean, 1) for mean in (0.5, -0.1, 0.2, 0.6)]
    write_combination(combine(events, prior=Uniform(-10, 10)), folder, "a command")
    text = Page(folder / "report.html").text
    joint = stats.norm(0.3, 0.5)
    for half in (0.1, 0.3, 1, 3, 10):
        shown = re.search(rf"minimum=-{half}, maximum={half}\)\s+(\S+) ±", text)[1]
        mass = joint.cdf(half) - joint.cdf(-half)
        assert float(shown) == pytest.approx(np.log(mass / 2 / half / joint.pdf(0)), abs=0.011)


@pytest.mark.parametrize(
    ("means", "words"),
    [
        ([0] * 50, "consistent with GR (for one shared x"),
        ([2] * 10, "favour one shared x over GR"),
        ([-4, 4] * 5, "favour a population of x over GR"),
    ],
)
def test_the_conclusion_finds_a_deviation_under_any_assumption(means, words):
    events = [Event.gaussian(mean, 1) for mean in means]
    assert words in conclusion(combine(events, prior=Uniform(-10, 10)))
