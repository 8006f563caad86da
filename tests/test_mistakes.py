"""The mistakes of this field. None may end in a confident wrong number."""

import json
import re
from pathlib import Path

import bilby
import numpy as np
import pandas as pd
import pytest
from bilby.core.prior import Uniform
from gwpy.timeseries import TimeSeries
from setups import GR, SEGMENT, SIGNAL, TIME, generator, network, priors

from gr_plugins import InputError
from gr_plugins.combine import combine
from gr_plugins.detectors import observed_network
from gr_plugins.inference import FastLikelihood, hypothesis_of

RECORDED = {
    **dict.fromkeys(("gaussian_noise", "injection_dict")),
    "data_dict": "{H1: H1.hdf5, L1: L1.hdf5}",
    "psd_dict": "{H1: aLIGOZeroDetHighPower, L1: aLIGOZeroDetHighPower}",
}


def record(change=lambda time, strain: strain, snr=15):
    """Writes a simulated event as files, with a change to Hanford's strain."""
    for ifo in network(snr)[0]:
        strain = ifo.strain_data.time_domain_strain
        strain = change(ifo.time_array - TIME, strain) if ifo.name == "H1" else strain
        series = TimeSeries(strain, t0=ifo.start_time, sample_rate=512, name=f"{ifo.name}:STRAIN")
        series.write(f"{ifo.name}.hdf5")


def glitch(time, strain):
    return strain + 3e-21 * np.exp(-(((time + 0.3) / 0.01) ** 2)) * np.sin(600 * time)


def test_a_glitch_is_refused_with_its_time_unless_accepted(command, write_ini, folder):
    record(glitch)
    refused = command("run", write_ini(**RECORDED))
    assert (refused.exit_code, refused.stdout) == (1, "")
    assert f"transient in H1 at GPS {TIME - 0.3:.1f}" in refused.stderr
    assert not list(folder.glob("outdir/result/*"))
    assert len(list(folder.glob("outdir/rejected/*/*.hdf5"))) == 2
    with pytest.raises(InputError, match=r"no \*_result files"):
        combine(["outdir"])
    assert command("run", "a.ini", "--accept-residuals").stdout.startswith("Caution: the best fit")


def sample_with_bilby(**settings):
    """As bilby_pipe's analysis job does."""
    files = {name: f"{name}.hdf5" for name in ("H1", "L1")}
    data, prior = observed_network(files, SEGMENT, files, psds="aLIGOZeroDetHighPower"), priors()
    likelihood = FastLikelihood(data, generator(GR), prior)
    return bilby.run_sampler(likelihood, prior, sampler="gr_plugins", samples=300, **settings)


def test_bilbys_run_sampler_refuses_a_glitch_too_and_combine_repeats_the_caution(folder):
    record(glitch)
    with pytest.raises(InputError, match="transient in H1"):
        sample_with_bilby()
    assert not list(folder.glob("outdir/*_result.*"))
    result = sample_with_bilby(accept_residuals=True)
    assert "transient in H1" in hypothesis_of(result).record["cautions"][0]
    assert "transient in H1" in combine([result], "chirp_mass", methods=["common"]).notes[0]


def test_the_likelihood_refuses_another_channels_data(folder):
    record(lambda time, strain: 10 * strain)
    with pytest.raises(InputError, match="Check that the channel is strain"):
        sample_with_bilby()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda time, strain: np.sin(40 * time**2) + 2, "Check that the channel is strain"),
        (lambda time, strain: 10 * strain, "times the power that its PSD predicts"),
        (lambda time, strain: 1.6 * strain, "times the power in H1 that its PSD predicts"),
    ],
)
def test_data_that_are_not_the_psds_are_refused(command, write_ini, change, words):
    record(change)
    outcome = command("run", write_ini(**RECORDED))
    assert outcome.exit_code == 1
    assert words in outcome.stderr


def test_a_loud_signal_that_the_prior_excludes_is_refused(command, write_ini):
    record(snr=80)
    outcome = command("run", write_ini({"chirp_mass": "Uniform(25, 30)"}, **RECORDED))
    assert outcome.exit_code == 1
    assert "priors" in outcome.stderr


@pytest.mark.slow
def test_a_distance_that_the_prior_excludes_is_named_first(command, write_ini):
    signal = SIGNAL | {"network_snr": 30}
    ini = write_ini({"luminosity_distance": "Uniform(4000, 5000)"}, injection_dict=str(signal))
    assert "may exclude the signal" in command("run", ini).stdout.splitlines()[0]


def test_a_trigger_time_with_no_signal_says_so_first(command, write_ini):
    record()
    outcome = command(
        "run", write_ini({"geocent_time": f"Uniform({TIME + 1}, {TIME + 1.2})"}, **RECORDED)
    )
    assert outcome.stdout.startswith("Caution: the data show no clear signal")
    summary = json.loads(Path("outdir/result/a_massive_graviton_summary.json").read_text())
    assert "no clear signal" in summary["cautions"][0]


def test_a_wavelength_in_kilometres_is_refused(command, write_ini):
    outcome = command("run", write_ini({"lambda_g": "LogUniform(1e12, 1e16, unit='km')"}))
    assert "the prior on lambda_g is in km" in outcome.stderr
    outcome = command("run", write_ini({"lambda_g": "LogUniform(1e11, 1e14)"}))
    assert "even at lambda_g = 1e+14 m" in outcome.stderr


def test_masses_that_fit_only_part_of_a_heavy_signal_are_named_first(command, write_ini):
    signal = SIGNAL | {"chirp_mass": 40, "network_snr": 25}
    ini = write_ini(
        {"chirp_mass": "Uniform(15, 22)", "chi_1": "Uniform(-0.9, 0.9)", "chi_2": 0},
        injection_dict=str(signal),
        frequency_domain_source_model="binary_black_hole.general_relativity",
        waveform_approximant="IMRPhenomXAS",
    )
    first = command("run", ini).stdout.splitlines()[0]
    assert 30 < float(re.match(r"Caution: a GR signal of chirp mass (\S+) fits", first)[1]) < 50


def test_a_nested_samplers_chain_needs_its_weights():
    ln_volume = -np.arange(6000) / 500
    x = 1 + 9 * np.exp(ln_volume) * np.random.default_rng(1).choice([-1, 1], 6000)
    chain = pd.DataFrame({"x": x, "logL": -(((x - 1) / 0.1) ** 2) / 2})
    with pytest.raises(InputError, match="raw chain"):
        combine([chain], "x", sampling_prior=Uniform(-8, 10))
    weighted = chain.assign(logwt=chain["logL"] + ln_volume)
    interval = combine([weighted], "x", sampling_prior=Uniform(-8, 10)).common.interval
    assert (interval.lower, interval.upper) == pytest.approx((0.836, 1.164), abs=0.015)


def test_a_chain_with_its_burn_in_is_refused():
    samples = np.random.default_rng(2).normal(0, 0.1, 5000)
    with pytest.raises(InputError, match="raw chain"):
        combine([samples + 8 * np.exp(-np.arange(5000) / 200)], sampling_prior=Uniform(-9, 9))
    assert combine([np.sort(np.exp(5 * samples))], sampling_prior=Uniform(0, 9)).common.interval
