"""The checks of a finished run: the segment and the noise."""

import re

import bilby
import numpy as np
import pandas as pd
import pytest
from bilby.core.prior import Uniform
from setups import ANGLES, TIME, generator, network

import gr_plugins
from gr_plugins.detectors import Segment, inject, simulated_network
from gr_plugins.diagnostics.noise_checks import misfits
from gr_plugins.diagnostics.segment import Arrivals
from gr_plugins.pipeline.hypothesis import Method
from gr_plugins.problem.prior_checks import check_priors, copy_priors
from gr_plugins.sources import find_model
from gr_plugins.sources.parameters import with_derived

XAS = {"waveform_approximant": "IMRPhenomXAS", "minimum_frequency": 20}
GR = "binary_black_hole.general_relativity"
HEAVY = {"chirp_mass": 30, "mass_ratio": 0.8, "geocent_time": TIME, "network_snr": 20, **ANGLES}


def analyse(data, theory, **priors):
    entries = {"mass_ratio": 0.8, "chi_1": 0, "chi_2": 0, "luminosity_distance": Uniform(50, 2e4)}
    return gr_plugins.analyse(
        *(data, f"binary_black_hole.{theory}", entries | priors),
        **{"trigger_time": TIME, "waveform_arguments": XAS, "seed": 1, "progress": False},
        method=Method(sampler_settings={"samples": 500}),
    )


def quiet(source, duration=4, after=2):
    segment = Segment(TIME, duration, 512, post_trigger_duration=after)
    data = simulated_network(["H1", "L1"], segment, zero_noise=True)
    return data, inject(data, GR, HEAVY | source, waveform_arguments=XAS)


def as_recorded(data, roll_off=0.4, psd_factor=lambda frequency: 1):
    """The same strain, but through a window, and with a PSD that may be wrong."""
    for ifo in data:
        strain, start, frequency = ifo.time_domain_strain, ifo.start_time, ifo.frequency_array
        psd = np.nan_to_num(ifo.power_spectral_density_array, posinf=1) * psd_factor(frequency)
        ifo.strain_data.set_from_time_domain_strain(strain, 512, ifo.duration, start)
        ifo.strain_data.roll_off = roll_off
        ifo.power_spectral_density = bilby.gw.detector.PowerSpectralDensity(frequency, psd)
    return data


def exact_and_row(data, truth, model):
    likelihood = bilby.gw.GravitationalWaveTransient(data, generator(model, XAS))
    snrs = {f"{ifo.name}_optimal_snr": 14.0 for ifo in data}
    row = with_derived(truth, find_model(model).theory) | snrs | {"log_likelihood": 0.0}
    return likelihood, pd.DataFrame([row])


@pytest.mark.parametrize(
    ("model", "values"), [(GR, {}), ("binary_black_hole.dchi_3", {"dchi_3": 4})]
)
def test_arrival_times_match_the_whitened_signal_in_time(model, values):
    data, truth = quiet({"chirp_mass": 20}, duration=8, after=4)
    likelihood, row = exact_and_row(data, truth | values, model)
    arrivals = Arrivals.of(likelihood, find_model(model), row)
    point, ifo = row.iloc[0].to_dict(), data[0]
    signal = ifo.get_detector_response(
        likelihood.waveform_generator.frequency_domain_strain(point), point
    )
    white = signal * ifo.frequency_mask / ifo.amplitude_spectral_density_array
    power = np.abs(np.fft.ifft(np.nan_to_num(white), 8 * 512)) ** 2
    for time in (3.5, 3.8, 4.2, 4.5):
        expected = power[: int(time * 512)].sum() / power.sum()
        assert arrivals.shares[arrivals.times < time].sum() == pytest.approx(expected, abs=0.03)


def test_a_default_prior_is_fitted_to_the_segment():
    data, _ = quiet({"chirp_mass": 45, "network_snr": 7}, duration=1, after=0.25)
    analysis = analyse(data, "dchi_3", chirp_mass=Uniform(35, 90), chi_1=Uniform(-0.9, 0.9))
    assert "narrowed" in " ".join(analysis.notes)
    assert analysis.theory.deviations["dchi_3"].explored[1] < 10
    likelihood = bilby.gw.GravitationalWaveTransient(data, generator(GR, XAS))
    model = find_model("binary_black_hole.dchi_3")
    assert Arrivals.of(likelihood, model, analysis.theory.posterior).share_wrapped <= 0.1


def test_a_users_prior_that_wraps_is_refused_with_a_duration_that_serves():
    def run(duration, after):
        whole, _ = quiet({"chirp_mass": 6}, duration=32, after=16)
        segment = Segment(TIME, duration, 512, post_trigger_duration=after)
        data = simulated_network(["H1", "L1"], segment, zero_noise=True)
        for ifo, long in zip(data, whole, strict=True):
            kept = long.time_domain_strain[(16 + after - duration) * 512 : (16 + after) * 512]
            ifo.strain_data.set_from_time_domain_strain(kept, 512, duration, ifo.start_time)
        return analyse(data, "general_relativity", chirp_mass=Uniform(5.9, 6.1))

    with pytest.raises(gr_plugins.InputError, match="do not fit in the segment") as caught:
        run(4, 2)
    needed = re.search(r"duration = (\d+) and post-trigger-duration = (\d+)", str(caught.value))
    assert needed.groups() == ("16", "2")  # the chirp lasts 12 s from 20 Hz
    assert not run(16, 2).cautions


def test_a_merger_in_the_windows_taper_is_refused_before_sampling():
    data, truth = quiet({}, duration=8, after=0.25)
    priors = copy_priors({key: truth[key] for key in truth if key != "network_snr"})
    likelihood = bilby.gw.GravitationalWaveTransient(as_recorded(data), generator(GR, XAS))
    with pytest.raises(gr_plugins.InputError, match="Set post-trigger-duration to at least"):
        check_priors(priors, likelihood)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("factor", "refusals"),
    [
        (lambda f: 1, []),
        (lambda f: 10, [True, True]),
        (lambda f: np.where((f > 35) & (f < 80), 0.25, 1), [True, True]),
        (lambda f: np.where((f > 35) & (f < 80), 6, 1), [False, False]),
    ],
)
def test_a_psd_that_is_wrong_where_the_signal_lies_is_found(seed, factor, refusals):
    data, truth = network(model=GR, seed=seed, arguments=XAS, chirp_mass=30)
    likelihood, row = exact_and_row(as_recorded(data, 0.4, factor), truth, GR)
    doubts = list(misfits([likelihood], [row]))
    assert [doubt.refuses for doubt in doubts] == refusals
    assert all("PSD" in doubt.text for doubt in doubts)


def test_recorded_data_with_no_noise_pass():
    data, truth = quiet({}, duration=8)
    likelihood, row = exact_and_row(as_recorded(data), truth, GR)
    assert not list(misfits([likelihood], [row]))
