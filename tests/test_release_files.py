"""Settings from a release file that PESummary wrote. Some tests change a copy of it."""

import runpy
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from bilby.core.prior import Uniform
from bilby.gw.prior import AlignedSpin
from strains import strains, write_all

from gr_plugins.errors import InputError
from gr_plugins.pipeline.events import set_up
from gr_plugins.pipeline.events.choice import Choice
from gr_plugins.pipeline.events.release import read_release
from gr_plugins.pipeline.hypothesis import require_fast_path
from gr_plugins.pipeline.ini import write_lines
from gr_plugins.pipeline.preparation import prepared
from gr_plugins.priors import parse_priors

DATA = Path(__file__).with_name("data")
MADE = runpy.run_path(str(DATA / "write_release.py"))
XPHM, PV2, MIXED = "C01:IMRPhenomXPHM", "C01:IMRPhenomPv2", "C01:Mixed"
CONFIG, ANALYTIC = f"{XPHM}/config_file/config", f"{XPHM}/priors/analytic"


@pytest.fixture
def changed(folder):
    """Reads a copy of the file with these entries replaced. None removes one."""

    def read(entries=(), table=None, name=MADE["NAME"]):
        shutil.copyfile(DATA / MADE["NAME"], folder / name)
        with h5py.File(folder / name, "r+") as file:
            for path, value in dict(entries).items():
                file.pop(path, None)
                if value is not None:
                    file[path] = np.array([value], "S") if isinstance(value, str) else value
        return read_release(folder / name, Path("inputs"), table)

    return read


def prepare(release):
    write_lines(Path("a.prior"), release.priors)
    own = {"trigger-time": release.gps, "gaussian-noise": True, "prior-file": "a.prior"}
    write_lines(Path("a.ini"), release.settings | own)
    return prepared("a.ini", theories=["massive_graviton"])


def test_a_release_is_set_up_on_real_strain(folder, command, monkeypatch):
    time = MADE["TIME"]
    write_all(folder / "strain", time, strains(time, ("H1", "L1", "V1")))
    monkeypatch.setattr(set_up, "find_signal", lambda *_: Choice(time, 0.2, [20, 45], 25, 5000))
    plans = []

    def prepare_only(jobs, label, notes, *_):
        plans.append((jobs, label, notes))
        raise InputError("prepared")

    monkeypatch.setattr("gr_plugins.pipeline.run.execute", prepare_only)
    for options in ((), ("--approximant", "IMRPhenomXAS")):
        arguments = DATA / MADE["NAME"], "--data", "strain", "--outdir", "out", *options
        assert command("run", *arguments).output.endswith("Error: prepared\n")
    ([gr, graviton], label, _), ([aligned, _], _, notes) = plans
    assert (label, graviton.model.theory_name) == ("GW990101_010203", "massive_graviton")
    for ifo, name in zip(gr.network, ("H1", "V1"), strict=True):
        frequency, psd = MADE["psd"](name).T
        found = ifo.power_spectral_density.power_spectral_density_interpolated(frequency)
        np.testing.assert_allclose(found, psd)
        assert (ifo.minimum_frequency, ifo.maximum_frequency) == MADE["BAND"][name]
    assert {"tilt_1", "recalib_V1_phase_0"} <= {*gr.priors}
    assert isinstance(aligned.priors["chi_1"], AlignedSpin)
    assert "the priors on the spins are replaced by ones for IMRPhenomXAS." in notes


def said(release, words):
    return any(words in note for note in release.notes)


@pytest.mark.parametrize("fresh", [False, True], ids=["stored", "by the installed PESummary"])
def test_a_run_has_the_releases_psds_band_and_priors(folder, fresh):
    path = DATA / MADE["NAME"]
    if fresh:
        pytest.importorskip("pesummary")
        path = MADE["write"](folder)
    release = read_release(path, Path("inputs"))
    assert (release.name, release.gps, release.chirp_mass) == ("GW990101_010203", MADE["TIME"], 30)
    assert said(release, f"taken from {XPHM}") and said(release, "_cosmo")
    assert not said(release, "usual")
    assert not any(word in str(release.settings) for word in ("cluster", "dynesty", "elsewhere"))

    with prepare(release) as plan:
        job = plan.jobs[0]
        require_fast_path(job)
        assert (job.exact.reference_frame, job.exact.time_reference) == ("sky", "geocent")
        assert [ifo.name for ifo in job.exact.interferometers] == ["H1", "V1"]
        for ifo in job.exact.interferometers:
            frequency, psd = MADE["psd"](ifo.name).T
            found = ifo.power_spectral_density.power_spectral_density_interpolated(frequency)
            np.testing.assert_allclose(found, psd)
            assert (ifo.minimum_frequency, ifo.maximum_frequency) == MADE["BAND"][ifo.name]
            assert (ifo.duration, ifo.sampling_frequency) == (4, 512)
            assert ifo.start_time == MADE["TIME"] - 2.5
        arguments = job.exact.waveform_generator.waveform_arguments
        assert arguments["waveform_approximant"] == "IMRPhenomXPHM"
        assert arguments["PhenomXHMReleaseVersion"] == 122022
        assert arguments["minimum_frequency"] == arguments["reference_frequency"] == 15
        assert np.array(arguments["mode_array"], int).tolist()[2] == [3, 3]

        expected = MADE["source_priors"]() | MADE["calibration_priors"](folder)
        assert {*job.priors} - {*expected} == {"ra", "dec", "geocent_time"}
        assert job.priors["mass_1"].maximum == expected.pop("mass_1").maximum
        for key, prior in expected.items():
            quantiles = np.array([0.1, 0.5, 0.9])
            found = job.priors[key].rescale(quantiles)
            np.testing.assert_allclose(found, prior.rescale(quantiles), rtol=1e-9, err_msg=key)


def test_a_lalinference_analysis(changed):
    release = changed(table=PV2)
    assert release.gps == pytest.approx(MADE["TIME"] + 0.011, abs=1e-5)
    assert release.settings["waveform-approximant"] == "IMRPhenomPv2"
    assert release.settings["spline-calibration-nodes"] == 5
    assert release.settings["maximum-frequency"] == {"H1": 240, "V1": 240}  # where the PSDs end
    with prepare(release) as plan:
        require_fast_path(plan.jobs[0])
        priors = plan.jobs[0].priors
    limits = {"chirp_mass": 38, "luminosity_distance": 4000, "a_1": 0.9, "a_2": 0.8}
    assert {key: priors[key].maximum for key in limits} == limits
    assert priors["mass_ratio"].minimum == 0.2


@pytest.mark.parametrize(
    "entries",
    [
        {},
        {ANALYTIC: None},
        {f"{XPHM}/priors/calibration_raw": None},
        {f"{XPHM}/priors/calibration_raw": None, ANALYTIC: None},
        # PESummary was told the wrong convention for V1, but the config has the right one.
        {
            f"{XPHM}/priors/calibration/V1": MADE["envelope"]("H1"),
            f"{CONFIG}/calibration-correction-type": "{'H1': 'data', 'V1': 'template'}",
            ANALYTIC: None,
        },
        # It converted nothing, and only the stored priors tell.
        {
            f"{XPHM}/priors/calibration/H1": MADE["envelope"]("H1"),
            f"{XPHM}/priors/calibration_raw": None,
        },
    ],
)
def test_the_calibration_convention(changed, entries):
    settings = changed(entries).settings
    for name, kind in MADE["KINDS"].items():
        signs = {"data": -1, "template": 1}
        found = np.loadtxt(settings["spline-calibration-envelope-dict"][name])
        sign, given = signs[settings["calibration-correction-type"][name]], MADE["envelope"](name)
        np.testing.assert_allclose(found[:, 1] ** sign, given[:, 1] ** signs[kind])
        np.testing.assert_allclose(found[:, 2] * sign, given[:, 2] * signs[kind])


@pytest.mark.parametrize(
    ("entries", "absent", "note"),
    [
        ({f"{XPHM}/psds": None}, "psd-dict", "not given by"),
        ({f"{XPHM}/psds": np.array([])}, "psd-dict", "not given by"),
        ({f"{XPHM}/config_file": None}, "duration", "duration, band, waveform"),
        ({f"{CONFIG}/calibration-model": "None"}, "calibration-model", "no calibration model"),
        (
            {f"{XPHM}/priors/calibration/V1": None, f"{XPHM}/priors/calibration_raw/V1": None},
            "calibration-model",
            "no calibration envelope for V1",
        ),
        ({f"{CONFIG}/waveform-approximant": "Unheard"}, "mode-array", "not one of LAL's"),
        (
            {
                f"{CONFIG}/waveform-arguments-dict": "{file: /cluster/a.h5}",
                f"{CONFIG}/minimum-frequency": "20",
            },
            "waveform-arguments-dict",
            "not numbers",
        ),
    ],
)
def test_what_is_absent_is_noted(changed, entries, absent, note):
    release = changed(entries)
    assert absent not in release.settings and said(release, note)
    assert release.settings["detectors"] == ["H1", "V1"]


def test_a_config_from_a_bilby_result_has_lists_and_numbers(changed):
    entries = {
        f"{XPHM}/config_file": None,
        f"{CONFIG}/label": "GW990202_Prod1",
        f"{CONFIG}/trigger_time": "GW990202",
        f"{CONFIG}/detectors": np.array(["'H1'", "'V1'"], "S"),
        f"{CONFIG}/sampling_frequency": np.array([512.0]),
        f"{CONFIG}/minimum_frequency": "20",
        f"{CONFIG}/mode_array": np.array(["None"], "S"),
        f"{CONFIG}/waveform_approximant": "IMRPhenomXP",
    }
    release = changed(entries, name="posterior_samples.h5")
    assert (release.name, release.gps) == ("GW990202", pytest.approx(MADE["TIME"] + 0.01, abs=1e-5))
    assert release.settings["minimum-frequency"] == {"H1": 20, "V1": 20}
    assert release.settings["sampling-frequency"] == 512 and "mode-array" not in release.settings
    assert not said(release, "_cosmo")


def test_unusual_sky_and_time_priors_are_noted(changed):
    entries = {"zenith": "Uniform(0, 1)", "H1_time": "Gaussian(0, 1)", "ra": "1.2", "e": "0.1"}
    release = changed({f"{ANALYTIC}/{key}": text for key, text in entries.items()})
    assert all(said(release, f"prior on {key} ") for key in ("zenith", "H1_time", "e"))
    assert release.priors.keys() & entries.keys() == {"ra"}


def test_aligned_spins_as_bilby_prints_them(changed):
    spin = AlignedSpin(Uniform(0, 0.8), name="chi_1")
    found = parse_priors(changed({f"{ANALYTIC}/chi_1": repr(spin)}).priors)["chi_1"]
    assert found.rescale(0.9) == pytest.approx(spin.rescale(0.9))


@pytest.mark.parametrize(
    "text",
    [
        "FromFile(file_name='/cluster/distance.txt')",
        "elsewhere.Prior(minimum=1, maximum=2)",
        "Uniform(minimum=open('made', 'w'), maximum=2)",
        "DeltaFunction(peak=1000)",  # as bilby leaves a parameter that it marginalises over
    ],
)
def test_unusable_priors_give_way_to_the_configs(changed, folder, text):
    entries = {f"{ANALYTIC}/luminosity_distance": text}
    release = changed(entries)
    assert release.priors == {} and said(release, "that on luminosity_distance")
    entries[f"{CONFIG}/prior-dict"] = (
        "{chirp-mass: bilby.gw.prior.UniformInComponentsChirpMass(minimum=21, maximum=39), "
        "mass-ratio: Uniform(0.1, 1), luminosity-distance: Uniform(minimum=9, maximum=99)}"
    )
    assert parse_priors(changed(entries).priors)["luminosity_distance"].maximum == 99
    assert not (folder / "made").exists()


def test_choosing_an_analysis(changed):
    assert said(changed({XPHM: None}), f"taken from {PV2}")
    assert changed({XPHM: None, PV2: None, f"{MIXED}/psds": None}).settings == {}
    with pytest.raises(InputError, match=f"{MIXED} has no settings of its own.*{XPHM}.*--table"):
        changed(table=MIXED)
    with pytest.raises(InputError, match=f"Did you mean {XPHM}"):
        changed(table="C01:IMRPhenomXPH")
    with h5py.File(MADE["NAME"], "r+") as file:
        file.move(XPHM, "C01:SEOBNRv4PHM")
    with pytest.raises(InputError, match=f"{PV2}, C01:SEOBNRv4PHM. Choose one with --table"):
        read_release(Path(MADE["NAME"]), Path("inputs"))


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        (dict.fromkeys((XPHM, PV2, MIXED)), "no PESummary analysis"),
        ({f"{CONFIG}/duration": "long"}, "duration = long"),
        ({f"{CONFIG}/minimum-frequency": "{H1: low, V1: 20}"}, "minimum-frequency"),
        ({f"{XPHM}/psds/H1": np.ones((9, 3))}, "psds/H1 is not a table of 2"),
    ],
)
def test_a_faulty_release_is_refused(changed, entries, cause):
    with pytest.raises(InputError, match=f"{MADE['NAME']}: .*{cause}"):
        changed(entries)


@pytest.mark.parametrize(("size", "cause"), [(0, "not an HDF5 file"), (40_000, "cut short")])
def test_a_file_that_is_cut_short(folder, size, cause):
    (folder / "a.h5").write_bytes((DATA / MADE["NAME"]).read_bytes()[:size])
    with pytest.raises(InputError, match=f"a.h5: .*{cause}"):
        read_release(folder / "a.h5", folder / "inputs")
