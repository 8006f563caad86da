"""The fit with the sources' population, against gwpopulation and closed forms."""

import json

import numpy as np
import pandas as pd
import pytest
from astropy.cosmology import Planck15
from bilby.core.prior import PowerLaw, Uniform
from bilby.gw import prior as gw
from scipy import stats

from gr_plugins import InputError
from gr_plugins.combine import Event, combine, combine_with_sources
from gr_plugins.combine.readers import Table
from gr_plugins.combine.selection import SelectedLikelihood, SourceEvent
from gr_plugins.combine.source_samples import SOURCE, ln_source_prior, read_injections
from gr_plugins.report.combination_page import write_combination
from gr_plugins.theories import Parameter

MASSES = {"alpha": 2, "beta": 1, "mmin": 5, "mmax": 60, "lam": 0.1, "mpp": 35, "sigpp": 4}
FIXED = MASSES | {"lamb": 1}
X, FLAT = Parameter("x", None), Uniform(-5, 5)


def injections(size, rng):
    m, q, z = rng.uniform([5, 0, 0], [60, 1, 1], (size, 3)).T
    table = pd.DataFrame(dict(zip(SOURCE, (m, q, z), strict=True)))
    return table.assign(prior=1 / 55, total_generated=size)


def event(mean, rng, size=500):
    columns = rng.normal([rng.uniform(20, 40), 0.7, 0.5, mean], [2, 0.05, 0.05, 1], (size, 4))
    return pd.DataFrame(columns, columns=[*SOURCE, "x"]).assign(prior=1.0)


def likelihood(frames, found, rng):
    events = [
        SourceEvent.of(
            {name: f[name].to_numpy() for name in SOURCE},
            *(np.zeros(len(f)), f["x"].to_numpy(), np.full(len(f), 1 / len(f)), rng),
        )
        for f in frames
    ]
    return SelectedLikelihood(events, read_injections(found, X))


def test_the_detected_share_meets_the_oracle():
    rng = np.random.default_rng(0)
    table = injections(300_000, rng).assign(x=rng.uniform(-1, 1, 300_000), prior=1 / 110)
    found = table[rng.normal(table["x"], 0.1) > 0]
    means, variances = likelihood([event(0, rng)], found, rng).ln_means(
        FIXED | {"mu": 0.1, "sigma": 0.2}
    )
    assert abs(means[-1] - np.log(0.67264)) < 3 * np.sqrt(variances[-1]) < 0.08


def test_the_likelihood_and_its_variance_are_gwpopulations():
    from gwpopulation import hyperpe, models, vt

    rng = np.random.default_rng(0)
    frames, found = [event(0, rng) for _ in range(3)], injections(5000, rng)
    found = found[found["redshift"] < found["mass_1_source"] / 50]
    parts = [models.mass.two_component_primary_mass_ratio, models.redshift.PowerLawRedshift(1)]
    *named, injected = (f.rename(columns={"mass_1_source": "mass_1"}) for f in (*frames, found))
    data = {name: injected[name].to_numpy() for name in injected} | {"total_generated": 5000}
    theirs = hyperpe.HyperparameterLikelihood(
        named, hyperpe.Model(parts), selection_function=vt.ResamplingVT(parts, data, 3)
    )
    hyper = FIXED | {"gaussian_mass_maximum": 100}
    ln_l, variance = theirs.ln_likelihood_and_variance(hyper)
    ours = likelihood(frames, found, rng)(hyper | {"mu": 0, "sigma": 1e3})  # flat in x
    assert ours[0] - 3 * stats.norm.logpdf(0, 0, 1e3) == pytest.approx(ln_l, abs=0.02)
    assert ours[1] == pytest.approx(variance, rel=0.01)


def test_recorded_priors_give_the_density_in_the_source_frame():
    priors = {
        "chirp_mass": gw.UniformInComponentsChirpMass(1, 100),
        "mass_ratio": gw.UniformInComponentsMassRatio(0.1, 1),
        "luminosity_distance": PowerLaw(2, 1, 1e4),
        "chi_1": gw.AlignedSpin(Uniform(0, 0.9), num_interp=2000),
    }
    m, q, z, chi = np.random.default_rng(0).uniform([10, 0.3, 0.1, 0.1], [40, 1, 1, 0.8], (9, 4)).T
    sources = dict(zip((*SOURCE, "chi_1"), (m, q, z, chi), strict=True))
    distance = Planck15.luminosity_distance(z).value
    slope = distance / (1 + z) + (1 + z) * Planck15.hubble_distance.value / Planck15.efunc(z)
    expected = m * (1 + z) ** 2 * distance**2 * slope * priors["chi_1"].prob(chi)
    assert np.ptp(ln_source_prior(Table({}, priors), sources) - np.log(expected)) < 0.01
    with pytest.raises(InputError, match="prior of chirp_mass is not recorded"):
        ln_source_prior(Table({}), sources)


def test_a_deviation_apart_from_the_sources_has_its_plain_hierarchical_fit(command, folder):
    rng, means = np.random.default_rng(0), [0.8, -0.5, 1.2, 0.4]
    for index, mean in enumerate(means):
        event(mean, rng, 1000).to_csv(f"{index}.csv")
    injections(2000, rng).to_csv("found.txt")
    fixed = [f"--source-prior={name}={value}" for name, value in FIXED.items() if name != "alpha"]
    arguments = *sorted(folder.glob("*.csv")), "--parameter=x", "--sampling-prior=Uniform(-6, 6)"
    outcome = command("combine", *arguments, "--injections=found.txt", "--no-plots", *fixed)
    assert outcome.stdout.startswith("Verdict: gr")
    fit = json.loads((folder / "combined/combination.json").read_text())["hierarchical"]
    plain = combine([Event.gaussian(m, 1) for m in means], prior=Uniform(-6, 6)).hierarchical
    error = abs(fit["ln_bayes_factor_vs_gr"] - plain.ln_bayes_factor.value)
    assert error < 3 * fit["ln_bayes_factor_error"] < 1
    assert fit["gr_quantile"] == pytest.approx(plain.gr_quantile, abs=0.06)
    assert list(fit["intervals"]) == ["mu", "sigma", "alpha"]
    assert "--source-prior has no effect" in command("combine", *arguments, *fixed).stderr


def test_there_is_no_bayes_factor_where_no_samples_reach_gr(tmp_path):
    rng = np.random.default_rng(0)
    frames = [event(4, rng, 100) for _ in range(3)]
    options = {"source_priors": FIXED, "sampling_prior": Uniform(-9, 9), "sigma_prior": 0}
    found = combine_with_sources(frames, "x", injections=injections(1000, rng), **options)
    assert "few samples lie near GR" in found.fits["hierarchical"].ln_bayes_factor.reason
    assert found.verdict.kind == "unexplained"
    page, _ = write_combination(found, tmp_path, "the command")
    assert "GR lies outside the 99% region" in page.read_text()


def test_too_few_injections_and_bad_tables_are_refused():
    rng = np.random.default_rng(0)
    frames, few = [event(0, rng, 100) for _ in range(8)], injections(30, rng)
    for found, priors, message in (
        (few, FIXED, "variance of ln L is"),
        (few.drop(columns="prior"), FIXED, "needs a column prior"),
        (few.assign(total_generated=3), FIXED, "total_generated must be"),
        (few, {"alfa": 1}, "has no alfa"),
        (few, {"lam": 2}, "lam must lie between"),
    ):
        with pytest.raises(InputError, match=message):
            combine_with_sources(
                frames, "x", injections=found, source_priors=priors, sampling_prior=FLAT
            )
