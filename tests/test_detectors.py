import contextlib
import gzip

import lal
import lalsimulation
import numpy as np
import pytest
from bilby_pipe.data_generation import DataGenerationInput
from bilby_pipe.main import parse_args
from bilby_pipe.parser import create_parser
from gwosc_server import GwoscServer, write_strain
from gwpy.timeseries import TimeSeries, TimeSeriesDict
from scipy.signal.windows import tukey
from setups import GRAVITON, SEGMENT, SIGNAL, TIME, network

from gr_plugins import InputError
from gr_plugins.detectors import (
    PsdEstimation,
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
        ("10,5;1e-46\n20,5;1e-46\n1.000,5;1e-46", "'1.000,5' in row 3"),
        ("10,1e-46\n#DIV/0!,1e-40\n300,1e-46", "frequency in row 2"),
    ],
)
def test_bad_psds_are_refused(tmp_path, text, message):
    (tmp_path / "psd.txt").write_text(text)
    with pytest.raises(InputError, match=f"psd.txt: .*{message}"):
        simulated_network(["H1"], SEGMENT, psds=tmp_path / "psd.txt")


@pytest.mark.parametrize(
    "text",
    [
        "# frequency H1\n10 1e-46\n300 1e-46",
        "f,H1,L1\n10,1e-46,\n300,1e-46,",
        "# Freq (Hz)\tLIGO_Hanford_PSD (1/Hz)\n10\t1e-46\n300\t1e-46",
        "# frequency LHO PSD\n10 1e-46\n300 1e-46",
    ],
)
def test_a_psd_serves_only_the_detector_in_its_header(tmp_path, text):
    (tmp_path / "psd.txt").write_text(text)
    assert load_psd(tmp_path / "psd.txt", "H1").psd_array.tolist() == [1e-46, 1e-46]
    with pytest.raises(InputError, match=r"psd.txt: .* as H1's, and L1 has no column"):
        load_psd(tmp_path / "psd.txt", "L1")


def test_a_header_is_read_word_by_word(tmp_path):
    def read(header, detector, row="1e-46"):
        (tmp_path / "psd.txt").write_text(f"{header}\n10 {row}\n300 {row}")
        return load_psd(tmp_path / "psd.txt", detector).psd_array[0]

    assert read("col0 col1", "H1") == read("# LIGO-Virgo design curve v1", "H1") == 1e-46
    assert read("f reference CE", "CE", "1e-46 2e-46") == 2e-46
    assert read("f ET H1", "ET2", "1e-46 2e-46") == 1e-46
    with pytest.raises(InputError, match="H1 or L1's"):
        read("f H1 L1", "H1")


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


def test_open_data_are_fetched_for_the_segment_and_the_psd(tmp_path):
    strain = white_strain(300)
    with GwoscServer() as server:
        server.add_run("O1", [write_strain(tmp_path, "H1", strain.t0.value, strain.value, 512)])
        [ifo] = observed_network(["H1"], SEGMENT)
    assert any(f"start={TIME - 6 - 256:.0f}&stop={TIME + 2:.0f}" in url for url in server.requests)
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


def observe(path, channel=None, **settings):
    settings.setdefault("psds", "aLIGOZeroDetHighPower")
    return observed_network(["H1"], SEGMENT, {"H1": StrainSource([path], channel)}, **settings)[0]


@pytest.mark.parametrize("filler", [np.nan, 0.0])
def test_a_gap_before_the_segment_only_shortens_the_psds_stretch(tmp_path, filler):
    strain = white_strain(48)
    strain[6 * 512 :].write(tmp_path / "short.hdf5")
    strain.value[: 6 * 512] = filler
    strain.write(tmp_path / "gap.hdf5")
    short, gap = (observe(tmp_path / name, psds=None) for name in ("short.hdf5", "gap.hdf5"))
    assert gap.power_spectral_density == short.power_spectral_density
    with pytest.raises(InputError, match=r"gap.*PSD's stretch.*psd-start-time.*psd-dict"):
        observe(tmp_path / "gap.hdf5", psds=None, estimation=PsdEstimation(length=3))


def test_a_gate_is_no_gap_even_at_the_segments_edge(tmp_path):
    strain = white_strain()
    strain.value[9 * 512 : 11 * 512] *= 1 - tukey(1024, 0.5)
    strain.write(tmp_path / "H1.hdf5")
    recorded = observe(tmp_path / "H1.hdf5").time_domain_strain
    np.testing.assert_array_equal(recorded, strain.value[10 * 512 : 18 * 512])


def test_recorded_data_know_their_roll_off(tmp_path):
    white_strain().write(tmp_path / "H1.hdf5")
    ifo = observe(tmp_path / "H1.hdf5", roll_off=1.5)
    tapered = np.fft.rfft(ifo.time_domain_strain * tukey(8 * 512, 2 * 1.5 / 8)) / 512
    np.testing.assert_allclose(ifo.frequency_domain_strain, tapered * ifo.frequency_mask)
    assert ifo.strain_data.roll_off == 1.5


def gwosc_text(detector="H1"):
    return (
        f"# Gravitational wave strain for GW150914_R1 for {detector} (see http://losc.ligo.org)\n"
        f"# This file has 512 samples per second\n# starting GPS {TIME - 16:.0f} duration 32\n"
    ) + "".join(f"{value:.16e}\n" for value in white_strain().value)


def time_table(row="{:.6f} {:.16e}\n"):
    strain = white_strain()
    return "".join(map(row.format, strain.times.value, strain.value, strict=True))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", lambda: gwosc_text().encode()),
        ("a.txt.gz", lambda: gzip.compress(gwosc_text().encode())),
        ("a.TXT", lambda: (gwosc_text() + "\n").replace("\n", "\r\n").encode("utf-8-sig")),
        ("b.csv", lambda: ("t,L1,H1\n" + time_table("{:.6f},0,{:.16e}\n")).encode()),
        ("a.dat", lambda: time_table().encode()),
        ("a.csv", lambda: ("H1 strain;GPS\n" + time_table("{1:.16e};{0:.6f}\n")).encode()),
    ],
)
def test_strain_as_text_is_the_strain_of_hdf5(tmp_path, name, content):
    white_strain().write(tmp_path / "a.hdf5")
    (tmp_path / name).write_bytes(content())
    text, binary = observe(tmp_path / name), observe(tmp_path / "a.hdf5")
    assert (text.start_time, text.meta_data) == (binary.start_time, binary.meta_data)
    np.testing.assert_array_equal(text.time_domain_strain, binary.time_domain_strain)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lambda: gwosc_text("L1"), "L1's strain, not H1's"),
        (lambda: gwosc_text()[:100_000].rpartition("\n")[0], "promises 16,384 samples"),
        (lambda: "GPS Livingston\n" + time_table(), "L1's strain, not H1's"),
        (lambda: gwosc_text() + "end", "'end' is not a number"),
        (lambda: gwosc_text().split("\n", 3)[3], "two columns, GPS time and strain"),
        (lambda: "0 1e-21\n1 1e-21\n2 1e-21\n4 1e-21\n", "do not rise evenly at row 4"),
    ],
)
def test_bad_strain_text_is_refused(tmp_path, text, message):
    (tmp_path / "a.txt").write_text(text())
    with pytest.raises(InputError, match=f"a.txt: .*{message}"):
        observe(tmp_path / "a.txt")


@pytest.mark.parametrize("name", ["a.gwf", "a.hdf5"])
@pytest.mark.parametrize("channel", [None, "GDS-CALIB_STRAIN"])
def test_a_missing_channel_is_answered_with_those_in_the_file(tmp_path, capfd, name, channel):
    strain, mask = white_strain(), white_strain()
    mask.name = "H1:DQMASK"
    TimeSeriesDict({each.name: each for each in (mask, strain)}).write(tmp_path / name)
    with pytest.raises(InputError, match=r"It holds H1:STRAIN, H1:DQMASK\. Name"):
        observe(tmp_path / name, channel)
    assert "XLAL" not in capfd.readouterr().err
    assert observe(tmp_path / name, "STRAIN").time_domain_strain[0] == strain.value[10 * 512]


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
