"""The methods, against closed forms and quadrature."""

import re

import numpy as np
import pandas as pd
import pytest
from bilby.core.prior import LogUniform, Normal, PowerLaw, Uniform
from scipy import stats
from scipy.integrate import cumulative_trapezoid, trapezoid
from scipy.signal import fftconvolve
from scipy.special import logsumexp

from gr_plugins import InputError
from gr_plugins.combine import Event, Population, combine
from gr_plugins.report.combination_page import conclusion
from gr_plugins.report.combination_text import method_table
from gr_plugins.theories import Binary
from gr_plugins.theories.dispersion import equivalent_dchi_2

WIDE = Uniform(-20, 20)
UNIT = np.random.default_rng(0).normal(size=5000)
LEVELS = np.array([0.5, 0.05, 0.95])


def gaussians(count, size=10_000, seed=0, offset=0.0):
    rng = np.random.default_rng(seed)
    sigmas = rng.uniform(0.5, 2, count)
    means = rng.normal(offset, sigmas)
    return [rng.normal(m, s, size) for m, s in zip(means, sigmas, strict=True)], means, sigmas


def ln_b(mean, sigma, width=40):
    return np.log(np.sqrt(2 * np.pi) * sigma / width) + mean**2 / (2 * sigma**2)


def pooled(means, sigmas):
    sigma = np.sum(sigmas**-2) ** -0.5
    return sigma**2 * np.sum(means / sigmas**2), sigma


def population_by_quadrature(means, sigmas, mu, width):
    """ln B and the marginal distributions of mu and sigma, under flat priors on these grids."""
    ln_ratio = sum(
        stats.norm.logpdf(m, mu[:, None], np.hypot(s, width)) - stats.norm.logpdf(m, 0, s)
        for m, s in zip(means, sigmas, strict=True)
    )
    density = np.exp(ln_ratio - ln_ratio.max())
    return logsumexp(ln_ratio) - np.log(ln_ratio.size), density.sum(1), density.sum(0)


def quantiles(x, density, levels):
    cumulative = cumulative_trapezoid(density, x, initial=0)
    return np.interp(levels, cumulative / cumulative[-1], x)


def draw(x, density, size, rng):
    return quantiles(x, density, rng.random(size))


def assert_interval(interval, expected, slack=0.0):
    for name, value in zip(("median", "lower", "upper"), expected, strict=True):
        assert abs(getattr(interval, name) - value) < 4 * interval.errors[name] + slack


def assert_factor(factor, expected, slack=0.01):
    assert factor.kind == "estimate"
    assert abs(factor.value - expected) < 4 * factor.error + slack


@pytest.mark.parametrize("count", [1, 10, 100, 1000])
def test_gaussian_closed_forms_within_the_errors(count):
    samples, means, sigmas = gaussians(count)
    result = combine(
        samples, sampling_prior=WIDE, mu_prior=Uniform(-8, 8), sigma_prior=Uniform(0, 2)
    )
    mean, sigma = pooled(means, sigmas)
    assert_interval(result.common.interval, stats.norm.ppf(LEVELS, mean, sigma), 0.005 * sigma)
    assert_interval(result.dirichlet.interval, stats.norm.ppf(LEVELS, mean, sigma), 0.1 * sigma)
    assert result.common.interval.errors["median"] < 0.03 * sigma
    assert_factor(result.common.ln_bayes_factor, ln_b(mean, sigma))
    assert_factor(result.independent.ln_bayes_factor, ln_b(means, sigmas).sum())

    reach = min(8, 25 * sigma)
    mu, width = reach * (np.arange(400) / 200 - 0.9975), (np.arange(300) + 0.5) / 150
    expected, of_mu, of_width = population_by_quadrature(means, sigmas, mu, width)
    population = result.hierarchical
    assert_factor(population.ln_bayes_factor, expected + np.log(reach / 8), 0.02)
    assert_interval(population.hyperparameters["mu"], quantiles(mu, of_mu, LEVELS), 0.03 * sigma)
    limit = population.hyperparameters["sigma"]
    assert abs(limit.limit - quantiles(width, of_width, 0.9)) < 4 * limit.errors["limit"] + 0.01


def test_errors_match_the_scatter_between_sets_of_samples():
    _, means, sigmas = gaussians(20, size=1)
    pulls = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        samples = [rng.normal(m, s, 3000) for m, s in zip(means, sigmas, strict=True)]
        result = combine(samples, sampling_prior=WIDE, methods=["common", "independent"], seed=seed)
        interval, factor = result.common.interval, result.independent.ln_bayes_factor
        pulls.append(
            [
                (interval.median - pooled(means, sigmas)[0]) / interval.errors["median"],
                (factor.value - ln_b(means, sigmas).sum()) / factor.error,
            ]
        )
    assert np.all(np.abs(np.log(np.sqrt(np.mean(np.square(pulls), axis=0)))) < np.log(1.7))


def test_the_population_reduces_to_the_common_and_independent_cases():
    samples, _, _ = gaussians(12)
    narrow = combine(samples, sampling_prior=WIDE, sigma_prior=0)
    assert narrow.hierarchical.ln_bayes_factor.value == pytest.approx(
        narrow.common.ln_bayes_factor.value, abs=0.01
    )
    mu, shared = narrow.hierarchical.hyperparameters["mu"], narrow.common.interval
    assert (mu.lower, mu.upper) == pytest.approx((shared.lower, shared.upper), abs=0.01)
    wide = combine(samples, sampling_prior=WIDE, mu_prior=0, sigma_prior=1e4)
    assert wide.hierarchical.ln_bayes_factor.value == pytest.approx(
        wide.independent.ln_bayes_factor.value, abs=0.01
    )


def test_updated_posteriors_and_the_prediction_for_a_known_population():
    result = combine(
        [Event.gaussian(3, 1), Event.gaussian(-1, 2)], prior=WIDE, mu_prior=1, sigma_prior=1
    )
    updated = result.hierarchical.events["event 1"]["updated"]
    assert list(updated.values()) == pytest.approx(stats.norm.ppf(LEVELS, 2, 0.5**0.5), abs=0.01)
    assert_interval(result.hierarchical.predicted, stats.norm.ppf(LEVELS, 1, 1), 0.02)


def test_another_population_shape():
    means = np.random.default_rng(1).uniform(-3, 3, 300)
    box = Population(lambda x, edge: np.clip(x / edge / 2 + 0.5, 0, 1), {"edge": Uniform(0, 10)})
    result = combine([Event.gaussian(mean, 0.3) for mean in means], prior=WIDE, population=box)
    edge = np.linspace(2, 4, 2000)
    inside = stats.norm.cdf(edge, means[:, None], 0.3) - stats.norm.cdf(-edge, means[:, None], 0.3)
    expected = quantiles(edge, np.prod(inside * 3 / edge, axis=0), LEVELS)
    assert_interval(result.hierarchical.hyperparameters["edge"], expected, 0.01)


def toy(population, count, seed=1):
    """The five populations of Zimmerman et al., with unit Gaussian likelihoods."""
    rng = np.random.default_rng(seed)
    true = {1: 0, 2: 1, 3: rng.uniform(-1, 1, count), 4: rng.uniform(-4, 4, count), 5: 0.1}
    events = [Event.gaussian(mean, 1) for mean in true[population] + rng.normal(size=count)]
    result = combine(events, prior=Uniform(-10, 10))
    return [
        m.ln_bayes_factor.value for m in (result.common, result.independent, result.hierarchical)
    ]


def test_gr_gains_as_root_n_if_common_and_exponentially_if_independent():
    few, many = (combine([Event.gaussian(0, 1)] * count, prior=WIDE) for count in (10, 1000))
    gain = few.common.ln_bayes_factor.value - many.common.ln_bayes_factor.value
    assert gain == pytest.approx(np.log(10), abs=0.01)
    assert many.independent.ln_bayes_factor.value == pytest.approx(1000 * ln_b(0, 1), rel=1e-3)
    assert max(toy(1, 1000)) < -3


@pytest.mark.slow
def test_each_wrong_assumption_hides_a_deviation_that_the_population_finds():
    assert toy(2, 100)[0] > 20
    assert toy(4, 100)[1] > 20
    common, _, population = toy(3, 1000)
    assert common < -3 < 3 < population
    _, independent, population = toy(5, 10_000)
    assert independent < -1000 < 3 < population


def test_each_event_is_reported_with_the_result_without_it():
    samples, _, _ = gaussians(4)
    options = {"sampling_prior": WIDE, "sigma_prior": Uniform(0, 3)}
    whole, rest = combine(samples, **options), combine(samples[1:], **options)
    for name in ("common", "independent", "hierarchical"):
        without = getattr(whole, name).events["event 1"]["without"]["ln_bayes_factor_vs_gr"]
        assert without == pytest.approx(getattr(rest, name).ln_bayes_factor.value, abs=0.03)
    without = whole.common.events["event 1"]["without"]
    assert without["upper"] == pytest.approx(rest.common.interval.upper, abs=0.01)


def test_different_priors_and_weights_are_divided_out():
    rng = np.random.default_rng(2)
    # The likelihoods are N(1, 1), N(-0.5, 1) and N(0.5, 1).
    informed = Event(rng.normal(0.8, 0.8**0.5, 20_000), sampling_prior=Normal(0, 2))
    flat = rng.uniform(-6, 6, 50_000)
    weighted = Event(flat, Uniform(-6, 6), weights=stats.norm.pdf(flat, -0.5))
    table = pd.DataFrame({"x": flat + 0.1, "log_weight": stats.norm.logpdf(flat + 0.1, 0.5)})
    result = combine([informed, weighted, table], "x", sampling_prior=WIDE, prior=Normal(0, 1))
    assert_interval(result.common.interval, stats.norm.ppf(LEVELS, 0.25, 0.5), 0.005)
    assert_interval(result.dirichlet.interval, stats.norm.ppf(LEVELS, 0.25, 0.5), 0.02)
    assert_factor(result.common.ln_bayes_factor, np.log(0.5) + 0.125)


def test_samples_of_vanishing_weight_leave_the_histograms_alone():
    rng = np.random.default_rng(3)
    x = np.concatenate([rng.uniform(-9, 9, 3000), rng.normal(0, 0.3, 3000)])
    drawn = 1 / 18 + stats.norm.pdf(x, 0, 0.3)
    sharp = Event(x, WIDE, weights=stats.norm.pdf(x, 0, 0.3) / drawn)
    result = combine([rng.normal(0, 2, 5000), sharp], sampling_prior=WIDE)
    assert_interval(result.dirichlet.interval, stats.norm.ppf(LEVELS, 0, 0.2967), 0.02)


def test_curves_are_right_at_a_priors_edge():
    rng = np.random.default_rng(3)
    samples = [np.abs(rng.normal(size=10_000)) for _ in range(25)]
    result = combine(samples, sampling_prior=Uniform(0, 10))
    assert_interval(result.common.interval, stats.halfnorm.ppf(LEVELS, scale=0.2), 0.002)
    assert_factor(result.common.ln_bayes_factor, ln_b(0, 0.2, 10) - np.log(2))
    assert_factor(result.independent.ln_bayes_factor, 25 * (ln_b(0, 1, 10) - np.log(2)))


@pytest.mark.parametrize("shape", [stats.t(3), stats.skewnorm(5, -0.5), stats.laplace(0.7)])
def test_likelihoods_that_are_not_gaussian(shape):
    rng, x = np.random.default_rng(4), np.linspace(-20, 20, 40001)
    shifts = rng.normal(0, 0.2, 10)
    densities = [shape.pdf(x - shift) for shift in shifts]
    result = combine([draw(x, d, 10_000, rng) for d in densities], sampling_prior=WIDE)
    joint = np.prod(densities, axis=0)
    assert_interval(result.common.interval, quantiles(x, joint, LEVELS), 0.015)
    assert_factor(result.common.ln_bayes_factor, np.log(joint.mean() / joint[20000]), 0.15)


X = np.linspace(-10, 10, 200_001)
SHARP = {
    "step": stats.norm.pdf(X, 0.4) * np.where(X > 0.2, 0.3, 1),
    "cusp": np.exp(-np.abs(X)),
    "narrow peak": 0.1 * stats.norm.pdf(X, 0, 0.02) + 0.9 * stats.norm.pdf(X, 2, 0.8),
}


@pytest.mark.parametrize("shape", SHARP)
def test_steps_cusps_and_narrow_peaks_are_followed(shape):
    rng, ratio = np.random.default_rng(0), SHARP[shape] / SHARP[shape][100_000]
    samples = [draw(X, ratio, 5000, rng) for _ in range(10)]
    result = combine(samples, sampling_prior=Uniform(-10, 10), sigma_prior=Uniform(0, 1))
    for method in (result.common, result.dirichlet):
        assert_interval(method.interval, quantiles(X, ratio**10, LEVELS))
    assert_factor(result.common.ln_bayes_factor, np.log(np.mean(ratio**10)))
    assert_factor(result.independent.ln_bayes_factor, 10 * np.log(ratio.mean()))
    assert result.independent.ln_bayes_factor.error < 0.5

    x, sigmas = X[::10], np.geomspace(1e-4, 1, 100)
    kernels = (stats.norm.pdf(x, 0, sigma) for sigma in sigmas)
    joint = np.array([fftconvolve(ratio[::10], k / k.sum(), "same") for k in kernels]) ** 10
    of_mu = trapezoid(joint, sigmas, axis=0)
    assert_factor(result.hierarchical.ln_bayes_factor, np.log(of_mu.mean()))
    assert_interval(result.hierarchical.hyperparameters["mu"], quantiles(x, of_mu, LEVELS))


def test_a_curve_that_cannot_follow_its_samples_gets_a_note():
    rng = np.random.default_rng(0)
    comb = rng.normal(rng.integers(-7, 8, 20_000), 0.01)
    notes = combine([comb], sampling_prior=WIDE, methods=["common"]).notes
    assert any("no curve fits the samples of event 1" in note for note in notes)


def test_a_large_catalogue_survives_an_event_whose_samples_miss_the_value():
    rng = np.random.default_rng(0)
    means = np.append(rng.normal(0, 1, 199), 5)
    samples = [rng.normal(mean, 1, 1000) for mean in means]
    result = combine(samples, sampling_prior=WIDE, methods=["common"])
    assert samples[-1].min() > 1
    assert_interval(result.common.interval, stats.norm.ppf(LEVELS, means.mean(), 200**-0.5))
    assert_factor(result.common.ln_bayes_factor, ln_b(means.mean(), 200**-0.5))
    assert re.search("event 200.* extrapolated", result.notes[0])


@pytest.mark.parametrize(("at_edge", "bounded"), [(0.9, False), (0.3, False), (0.15, True)])
def test_a_prior_is_not_a_bound(at_edge, bounded):
    x = np.linspace(0, 1, 1001)
    samples = draw(x, at_edge ** (x * x), 20_000, np.random.default_rng(0))
    result = combine([samples], sampling_prior=Uniform(0, 1))
    for method in (result.common, result.dirichlet):
        assert (method.as_json()["limit"] is not None) == bounded
        assert ("the data do not bound x from above" in method.reason) != bounded
    assert ("x <" in conclusion(result)) == bounded
    assert (result.dirichlet.events["event 1"]["so_far"]["limit"] is not None) == bounded


def test_a_populations_width_is_bounded_only_by_enough_events():
    for count, bounded in ((2, False), (100, True)):
        result = combine([Event.gaussian(0, 1)] * count, prior=WIDE, sigma_prior=Uniform(0, 1))
        table, notes = method_table(result)
        assert ("sigma <" in table.rows[-1][1]) == bounded
        assert any("do not bound sigma" in note for note in notes) != bounded


def test_rounded_samples_are_no_copies_of_each_other():
    rng = np.random.default_rng(0)
    samples = [rng.normal(0, sigma, size).round(2) for sigma, size in ((1, 50_000), (0.5, 300))]
    assert np.isin(samples[1], samples[0]).all()
    assert combine(samples, sampling_prior=WIDE, methods=["common"]).common.interval


def test_the_sigmoid_example_of_del_pozzo():
    rng, x = np.random.default_rng(5), np.linspace(14.5, 20.5, 6001)
    a, b = rng.uniform(2, 10, (50, 1)), rng.uniform(1, 10, (50, 1))
    sigmoids = 1 / (1 + a * np.exp(-b * (x - 14.5)))
    samples = [10 ** draw(x, sigmoid, 10_000, rng) for sigmoid in sigmoids]
    result = combine(samples, "lambda_g", sampling_prior=LogUniform(10**14.5, 10**20.5), level=0.95)
    exact = np.array([quantiles(x, joint, 0.05) for joint in np.cumprod(sigmoids, axis=0)])
    assert np.all(np.diff(exact) > -1e-6)
    growing = np.log10([event["so_far"]["lower"] for event in result.dirichlet.events.values()])
    errors = np.array([e["so_far_errors"]["lower"] for e in result.dirichlet.events.values()])
    assert np.all(np.abs(10**growing - 10**exact) < 4 * errors)
    for interval in (result.common.interval, result.dirichlet.interval):
        assert abs(interval.limit - 10 ** exact[-1]) < 4 * interval.errors["limit"]
    assert growing[-1] > max(quantiles(x, sigmoid, 0.05) for sigmoid in sigmoids) + 0.5


def graviton_samples(prior, mean, sigma, rng):
    """A likelihood that is Gaussian in λg⁻², in units of 1e-32 m⁻²."""
    unit = np.linspace(0, 1, 200_001)
    density = stats.norm.pdf(1e32 * prior.rescale(unit) ** -2.0, mean, sigma)
    return prior.rescale(draw(unit, density, 10_000, rng))


@pytest.mark.parametrize("sampled", [LogUniform(10**14.5, 10**20.5), PowerLaw(-2, 1e15, 1e20)])
def test_the_graviton_under_another_prior_than_was_sampled(sampled):
    rng, prior = np.random.default_rng(6), PowerLaw(-2, 2e15, 1e19)
    means = rng.normal(0, 1, 8)
    samples = [graviton_samples(sampled, mean, 1, rng) for mean in means]
    result = combine(samples, "lambdaG", sampling_prior=sampled, prior=prior)
    unit = np.linspace(0, 1, 200_001)
    x = 1e32 * prior.rescale(unit) ** -2.0
    ratio = np.exp(-np.sum((x - means[:, None]) ** 2 - means[:, None] ** 2, axis=0) / 2)
    expected = prior.rescale(quantiles(unit, ratio, 0.1))
    for interval in (result.common.interval, result.dirichlet.interval):
        assert abs(interval.limit - expected) < 4 * interval.errors["limit"] + 0.02 * expected
    assert_factor(result.common.ln_bayes_factor, np.log(trapezoid(ratio, unit)), 0.03)


def test_without_a_plateau_the_graviton_has_a_bound_but_no_bayes_factor():
    prior = LogUniform(1e15, 8e15)
    samples = graviton_samples(prior, 0, 2, np.random.default_rng(7))
    result = combine([samples], "lambda_g", sampling_prior=prior)
    assert result.common.interval.limit > 1e15
    assert result.common.ln_bayes_factor.kind == result.independent.ln_bayes_factor.kind == "none"


def test_gr_beyond_the_last_sample_gives_a_true_lower_limit():
    result = combine([np.random.default_rng(8).normal(8, 1, 10_000)], sampling_prior=WIDE)
    assert result.common.interval.median == pytest.approx(8, abs=0.05)
    for method in (result.common, result.independent, result.hierarchical):
        assert method.ln_bayes_factor.kind == "lower limit"
        assert 3 < method.ln_bayes_factor.value < ln_b(8, 1)


def test_gr_between_two_modes_gives_a_limit():
    rng = np.random.default_rng(8)
    samples = rng.normal(rng.choice([-7, 7], 10_000), 1)
    assert combine([samples], sampling_prior=WIDE).common.ln_bayes_factor.kind == "lower limit"


def test_events_that_exclude_each_other_share_no_value_but_form_a_population():
    rng = np.random.default_rng(9)
    result = combine([rng.normal(mean, 1, 5000) for mean in (-6, 6)], sampling_prior=WIDE)
    assert result.common.interval is result.dirichlet.interval is None
    assert result.common.ln_bayes_factor.value is None
    assert "do not reach" in result.common.reason
    assert result.hierarchical.hyperparameters["sigma"].lower > 3


def test_a_prior_wider_than_one_that_cut_the_likelihood_gives_no_number():
    samples = stats.truncnorm(-1, 1).rvs(5000, random_state=0)
    result = combine([samples], sampling_prior=Uniform(-1, 1), prior=WIDE)
    assert result.common.interval is result.independent.ln_bayes_factor.value is None
    assert "cut off" in result.common.reason
    assert "cuts off" in combine([samples], sampling_prior=Uniform(-1, 1)).notes[0]


def dchi_2_event(coefficient, rng, sigma=0.3):
    """Samples of masses, distance and dχ₂, and the exact likelihood of λg⁻² that they imply."""
    size, mass, distance = 20_000, rng.uniform(10, 30), rng.uniform(500, 2000)
    table = pd.DataFrame(
        {
            "m1": rng.normal(mass, 0.5, size),
            "m2": rng.normal(0.7 * mass, 0.5, size),
            "dist": distance * np.exp(rng.normal(0, 0.2, size)),
        }
    )
    per_coefficient = equivalent_dchi_2(Binary(*table.to_numpy().T), 1.0)
    mean = coefficient * np.median(per_coefficient)
    table["d_phi_2"] = rng.normal(mean, sigma, size)
    return table, lambda x: stats.norm.pdf(np.outer(x, per_coefficient[:2000]), mean, sigma).mean(
        axis=1
    )


def test_dchi_2_becomes_the_graviton_with_its_implied_prior_divided_out():
    rng, x = np.random.default_rng(10), np.linspace(14.5, 20.5, 3001)
    tables, likelihoods = zip(*(dchi_2_event(2e15**-2, rng) for _ in range(6)), strict=True)
    result = combine(tables, "lambda_g", sampling_prior=Uniform(-100, 100), full_band=True)
    joint = np.prod([likelihood(100.0**-x) for likelihood in likelihoods], axis=0)
    assert_interval(result.common.interval, 10 ** quantiles(x, joint, LEVELS), 1e13)
    assert result.map == "exact"
    beside = combine(tables, "dchi2", sampling_prior=Uniform(-100, 100)).reinterpretation
    assert beside.map == "inspiral-only"
    assert beside.common.interval.median == pytest.approx(result.common.interval.median, rel=1e-3)


def test_the_wrong_sign_of_dchi_2_counts_against_the_graviton():
    rng, x = np.random.default_rng(11), np.linspace(14.5, 20.5, 3001)
    (table, likelihood), options = dchi_2_event(-4e-32, rng), {"sampling_prior": Uniform(-100, 100)}
    assert table["d_phi_2"].mean() > 0.2
    factor = combine([table], "lambda_g", **options).common.ln_bayes_factor
    assert_factor(factor, np.log(likelihood(100.0**-x).mean() / likelihood([0])[0]), 0.02)
    far = combine([table.assign(d_phi_2=table["d_phi_2"] + 5)], "lambda_g", **options).common
    assert (far.interval, far.ln_bayes_factor.kind) == (None, "upper limit")
    assert far.ln_bayes_factor.value < 1e-6


@pytest.mark.parametrize(
    ("events", "options", "message"),
    [
        ([np.arange(100.0)], {}, "no sampling prior"),
        ([np.arange(100.0)], {"sampling_prior": WIDE}, "lie outside the sampling prior"),
        ([np.linspace(0, 1, 99)] * 2, {"sampling_prior": WIDE}, "the same event"),
        ([UNIT[::7], UNIT / 2, UNIT], {"sampling_prior": WIDE}, "3 and event 1 are the same"),
        (
            [Event(UNIT, weights=np.where(np.arange(5000) == 7, 1e6, 1))],
            {"sampling_prior": WIDE},
            "effective number of samples of 1,",
        ),
        ([np.ones(100)], {"sampling_prior": WIDE}, "1 different samples"),
        (
            [np.r_[np.nan, np.linspace(0, 1, 99)]],
            {"sampling_prior": WIDE},
            "NaN or infinite in row 1",
        ),
        (
            [np.linspace(0, 1, 99)],
            {"sampling_prior": WIDE, "sigma_prior": Normal(0, 1)},
            "negative",
        ),
        ([np.linspace(0, 1, 99)], {"sampling_prior": WIDE, "methods": ["comon"]}, "Did you mean"),
    ],
)
def test_bad_input_is_refused(events, options, message):
    with pytest.raises(InputError, match=message):
        combine(events, **options)
