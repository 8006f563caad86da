import contextlib

import lal
import lalsimulation
import numpy as np
import pytest
from bilby_pipe.data_generation import DataGenerationInput
from bilby_pipe.main import parse_args
from bilby_pipe.parser import create_parser
from gwpy.timeseries import TimeSeries
from setups import GRAVITON, SEGMENT, SIGNAL, TIME, network

from gr_plugins import InputError
from gr_plugins.detectors import (
    Segment,
    StrainSource,
    inject,
    load_psd,
    observed_network,
    psd_names,
    simulated_network,
)

EVENT = Segment(1126259462.41, 4, 1024, maximum_frequency=448)
H1_FILE = "cases/GW150914/H-H1_LOSC_4_V2-1126259446-32.hdf5"


def bilby_pipes_data(folder, ini):
    with contextlib.chdir(folder):
        stage = DataGenerationInput(*parse_args([ini], create_parser(top_level=False)))
    return stage.interferometers


def white_strain(seconds=32, rate=512):
    noise = np.random.default_rng(0).normal(0, 1e-22, seconds * rate)
    return TimeSeries(noise, t0=TIME - seconds + 16, sample_rate=rate, name="H1:STRAIN")


@pytest.mark.parametrize(
    ("name", "asd"),
    [("aLIGOZeroDetHighPower", 3.903), ("kagra", 3.018), ("EinsteinTelescopeP1600143", 0.393)],
)
def test_named_psds_are_lalsuites(name, asd):
    value = load_psd(name, "H1").power_spectral_density_interpolated(100)
    assert np.sqrt(value) * 1e24 == pytest.approx(asd, abs=1e-3)


def test_every_listed_psd_loads():
    assert len(psd_names()) > 40
    for name in psd_names():
        assert 0 < load_psd(name, "H1").power_spectral_density_interpolated(100) < 1e-35


@pytest.mark.parametrize(
    "text",
    [
        "10 1e-46\n300 3e-46\n",
        "10,0;1,0e-46\n300,0;3,0e-46",
        "\ufeffMy PSD\r\n\r\nf,psd\r\n10,1e-46\r\n,\r\n300,3E-46\r\n",
        "# f (Hz)\tL1 (1/Hz)\th1 (1/Hz)\t\n300\t1\t3e-46\t\n10\t1\t1e-46\t\n",
        '"f";"psd"\n"10";"1e-46"\n"300";"3e-46"',
        "psd,note,Frequency\n1/Hz,-,Hz\n1e−46,5,10\n3e-46,6,300\n",
    ],
)
def test_psd_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "psd.txt").write_bytes(text.encode())
    psd = load_psd(tmp_path / "psd.txt", "H1")
    assert (psd.frequency_array.tolist(), psd.psd_array.tolist()) == ([10, 300], [1e-46, 3e-46])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("30 1e-46\n300 1e-46", "covers 30 to 300 Hz"),
        ("10 1e-46\n200 1e-46", "covers 10 to 200 Hz"),
        ("10 1e-23\n300 1e-23", "amplitude spectral density"),
        ("10 1e-46\n50 0\n300 1e-46", "zero, negative or NaN at 50 Hz"),
        ("10 1e-46 1e-46\n300 1e-46 1e-46", "names H1's column"),
        ("10 1e-46\n50 low\n300 1e-46", "'low' in row 2"),
        ("10,1e-46\n#DIV/0!,1e-40\n300,1e-46", "frequency in row 2"),
    ],
)
def test_bad_psds_are_refused(tmp_path, text, message):
    (tmp_path / "psd.txt").write_text(text)
    with pytest.raises(InputError, match=f"psd.txt: .*{message}"):
        simulated_network(["H1"], SEGMENT, psds=tmp_path / "psd.txt")


def test_five_detectors_with_ligo_india():
    detectors = simulated_network(
        ["h1", "L1", "V1", "K1", "I1"], SEGMENT, psds={"I1": "aLIGOZeroDetHighPower"}
    )
    india = lal.cached_detector_by_prefix["I1"].location
    np.testing.assert_allclose(detectors[4].geometry.vertex, india, atol=1e3)
    at_100 = detectors[4].power_spectral_density_array[800]
    assert at_100 / lalsimulation.SimNoisePSDaLIGOZeroDetHighPower(100) == pytest.approx(1)


def test_simulated_data_are_bilby_pipes(write_ini, folder):
    signal = SIGNAL | {"luminosity_distance": 900, "lambda_g": 3e15}
    write_ini(injection_dict=str(signal), sampler_kwargs=None)
    ours = simulated_network(["H1", "L1"], SEGMENT, seed=4)
    inject(ours, GRAVITON, signal)
    for mine, theirs in zip(ours, bilby_pipes_data(folder, "a.ini"), strict=True):
        np.testing.assert_allclose(
            mine.frequency_domain_strain, theirs.frequency_domain_strain, 1e-6
        )


def test_an_injection_has_the_snr_asked_for():
    data = simulated_network(["H1", "V1"], SEGMENT, zero_noise=True)
    truth = inject(data, GRAVITON, SIGNAL | {"network_snr": 17, "lambda_g": 3e15})
    power = sum(ifo.optimal_snr_squared(ifo.frequency_domain_strain).real for ifo in data)
    assert (np.sqrt(power), truth["network_snr"]) == pytest.approx((17, 17))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lambda_g": 10**14.5}, "longer than the segment"),
        ({"chirp_mass": 5}, "longer than the segment"),
        ({"lambda_G": 1e15}, "no parameter lambda_G.*Did you mean lambda_g"),
        ({"luminosity_distance": 100}, "both a distance and network_snr"),
    ],
)
def test_bad_injections_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        network(model=GRAVITON, **change)


def test_real_strain_is_bilby_pipes_from_hdf5_and_from_frames(shared):
    theirs = bilby_pipes_data(shared / "cases/GW150914", "analysis.ini")[0]
    frame = StrainSource([shared / "data/strain/H-H1_LOSC_4_V2-1126259446-32.gwf"], "LOSC-STRAIN")
    for source in (shared / H1_FILE, frame):
        psd = shared / "data/psd/GWTC1_GW150914_PSDs.dat"
        [ours] = observed_network(["H1"], EVENT, {"H1": source}, psds=psd)
        assert ours.start_time == theirs.start_time
        np.testing.assert_allclose(ours.frequency_domain_strain, theirs.frequency_domain_strain)


def test_a_psd_from_32_seconds_whitens_the_data(shared):
    [ifo] = observed_network(["H1"], EVENT, {"H1": shared / H1_FILE})
    whitened = ifo.whitened_frequency_domain_strain[ifo.frequency_mask]
    assert np.mean(np.abs(whitened) ** 2) / 2 == pytest.approx(1, abs=0.15)


def test_a_psd_from_little_data_is_unbiased_and_smooth(tmp_path):
    white_strain().write(tmp_path / "H1.hdf5")
    [ifo] = observed_network(["H1"], SEGMENT, {"H1": tmp_path / "H1.hdf5"})
    ratio = (2 * 1e-44 / 512) / ifo.power_spectral_density_array[ifo.frequency_mask]
    assert ratio.mean() == pytest.approx(1, abs=0.06)
    assert ratio.std() < 0.15


def test_open_data_are_fetched_for_the_segment_and_the_psd(monkeypatch):
    calls = []

    def fetch(*arguments, **_):
        calls.append(arguments)
        return white_strain(300)

    monkeypatch.setattr(TimeSeries, "fetch_open_data", fetch)
    [ifo] = observed_network(["H1"], SEGMENT)
    assert calls == [("H1", TIME - 6 - 256, TIME + 2)]
    assert "256 s" in ifo.meta_data["psd_note"]


@pytest.mark.parametrize("filler", [np.nan, 0.0])
def test_a_gap_in_the_segment_is_refused(tmp_path, filler):
    strain = white_strain()
    strain.value[14 * 512 : 15 * 512] = filler
    strain.write(tmp_path / "H1.hdf5")
    with pytest.raises(InputError, match=r"H1.hdf5: the strain has a gap.*1126259640.00"):
        observed_network(
            ["H1"], SEGMENT, {"H1": tmp_path / "H1.hdf5"}, psds="aLIGOZeroDetHighPower"
        )


def test_the_wrong_detector_or_time_is_refused(tmp_path):
    white_strain().write(tmp_path / "H1.hdf5")
    with pytest.raises(InputError, match="H1's strain, not L1's"):
        observed_network(["L1"], SEGMENT, {"L1": tmp_path / "H1.hdf5"})
    with pytest.raises(InputError, match="Check trigger-time"):
        observed_network(["H1"], Segment(TIME + 100, 8, 512), {"H1": tmp_path / "H1.hdf5"})
    with pytest.raises(InputError, match="GPS seconds"):
        Segment(1000 * TIME, 8, 512)


def test_the_einstein_telescope_is_bilbys_triangle_and_its_signals_cancel():
    data = simulated_network(["et", "CE"], SEGMENT, psds={"ET": "AdvVirgo"}, zero_noise=True)
    inject(data, GRAVITON, SIGNAL | {"network_snr": 50})
    assert [ifo.name for ifo in data] == ["ET1", "ET2", "ET3", "CE"]
    assert data[2].power_spectral_density == load_psd("AdvVirgo", "V1")
    strain = np.array([ifo.frequency_domain_strain for ifo in data[:3]])
    assert np.abs(strain.sum(axis=0)).max() < 0.02 * np.abs(strain).max()
