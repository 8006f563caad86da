"""A real event from its name or time: the data, the set-up and its revisions."""

import json
from dataclasses import replace
from pathlib import Path

import h5py
import lal
import lalsimulation
import numpy as np
import pytest
from bilby.gw.prior import BBHPriorDict
from gwosc_server import write_strain
from scipy import signal
from strains import RATE, glitch, strains, write_all

import gr_plugins
from gr_plugins import InputError
from gr_plugins.detectors.folder import StrainFolder
from gr_plugins.errors import Doubt, Unusable
from gr_plugins.open_data import Listing
from gr_plugins.pipeline.events import set_up
from gr_plugins.pipeline.events.choice import Choice
from gr_plugins.pipeline.events.naming import events_named
from gr_plugins.pipeline.events.recordings import Recordings
from gr_plugins.pipeline.events.running import theories_of
from gr_plugins.pipeline.events.set_up import Request, SetUp
from gr_plugins.pipeline.preparation import prepared
from gr_plugins.priors import read_priors

TIME = 1250000000.25
MERGER = 20.25  # seconds after the start of the strain
CHOICE = Choice(TIME, 0.2, [20.0, 45.0], 25.0, 5000.0)


def request(folder, by_detector, **options):
    files = dict(zip(by_detector, ([p] for p in write_all(folder, TIME, by_detector)), strict=True))
    return Request(Listing("event", TIME), files, "IMRPhenomXAS", **options)


def recordings(folder, by_detector):
    given = request(folder, by_detector)
    return Recordings.read(given.listing, given.files)


def test_an_untidy_event_from_its_time_alone(folder, command):
    data = strains(TIME, ("H1", "L1", "V1"))
    data["L1"] += glitch(MERGER - 1.2)
    data["V1"][: 12 * RATE] *= 5
    write_all(folder / "data/deep/down", TIME, data)
    Path("out").mkdir()
    Path("out/analysis.ini").write_text("# edited by hand")
    options = "--data", "data", "--approximant", "imrphenomxas", "--outdir", "out", "--cpus", 1
    outcome = command("run", int(TIME), *options, "--json")
    assert outcome.exit_code == 0, outcome.output
    summary = json.loads(outcome.stdout)
    notes = " ".join(summary["notes"])
    assert "V1 is left out, since its noise is not stationary" in notes
    assert float(notes.partition("L1 is gated, ")[2].split()[0]) == pytest.approx(-1.2, abs=0.05)
    assert not summary["cautions"]
    assert "minimum=1.23984e+15" in summary["massive_graviton"]["bounds"][0]["prior"]
    posterior = gr_plugins.read_result("out/result/GPS1250000000_general_relativity_result.hdf5")
    for key, truth in {"chirp_mass": 30, "geocent_time": TIME, "luminosity_distance": 2500}.items():
        assert 0.005 < np.mean(posterior.posterior[key] < truth) < 0.995
    assert [path.read_text() for path in Path("out/superseded").glob("*/*")] == ["# edited by hand"]

    Path("out").rename("moved")  # the ini stands on the files beside it
    with prepared("moved/analysis.ini") as plan:
        assert plan.jobs[1].model.theory_name == "massive_graviton"
        assert [ifo.name for ifo in plan.jobs[0].network] == ["H1", "L1"]


def test_a_time_with_no_signal_says_so(folder, command):
    write_all(folder / "data", TIME, strains(TIME, ["H1"], luminosity_distance=0))
    outcome = command("run", TIME, "--data", "data")
    assert outcome.exit_code == 1
    assert "there is no signal within 1 s of GPS 1250000000.2 in H1" in outcome.output
    assert not Path("GPS1250000000").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("GW150941",), "Did you mean GW150914"),
        (("GW150914",), "no file holds GW150914, at GPS 1126259462.4"),
        (("2015",), "2015 is no time of an event"),
        ((TIME, "--approximant", "PhenomXPHM"), "Did you mean IMRPhenomXPHM"),
        ((TIME, "--theories", "gravitone"), "no theory gravitone"),
        ((TIME, "--table", "C01"), "--table chooses among"),
        (("a.ini",), "--data has no effect on an ini file"),
    ],
)
def test_mistakes_are_named(folder, command, arguments, message):
    write_strain(folder, "H1", int(TIME) - 2, np.ones(4 * RATE), RATE)
    outcome = command("run", *arguments, "--data", ".")
    assert outcome.exit_code == 1
    assert message in outcome.output


@pytest.mark.parametrize("size", [2e-21, 1e-19])
def test_a_gate_leaves_what_a_template_sees_as_if_there_were_no_glitch(folder, size):
    clean = strains(TIME, ["H1"])
    found = recordings(folder / "clean", clean)
    segment = found.segment(CHOICE)
    [without] = found.network(segment)
    found = recordings(folder / "loud", {"H1": clean["H1"] + glitch(MERGER - 1.3, size)})
    [before], [after] = found.network(segment), found.gated(CHOICE, segment, 0.05).network(segment)

    def change(ifo):
        """The SNR of the difference, less the stretch in which the gate takes the noise too."""
        difference = ifo.frequency_domain_strain - without.frequency_domain_strain
        white = np.where(
            ifo.frequency_mask, difference / without.amplitude_spectral_density_array, 0
        )
        return np.linalg.norm(white) * np.sqrt(4 / segment.duration)

    assert change(before) > 25
    assert change(after) < 15  # the gate's 0.125 s hold noise of about √107
    [gated] = found.gated(CHOICE, segment, 0.05).detectors
    assert gated.gates == pytest.approx([TIME - 1.3], abs=0.01, rel=0)  # and not the signal


def test_a_loud_glitch_does_not_raise_the_psd(folder):
    clean = strains(TIME, ["H1"])
    loud = {"H1": clean["H1"] + glitch(9.3, 1e-19)}
    one, other = (recordings(folder, each).detectors[0].psd for each in (clean, loud))
    band = (one.frequency_array > 30) & (one.frequency_array < 150)
    assert np.mean(other.psd_array[band] / one.psd_array[band]) == pytest.approx(1, abs=0.1)


def test_a_band_that_was_filtered_away_is_not_used(folder):
    data = strains(TIME, ["H1", "L1"])
    filtered = signal.butter(12, [32, 300], "bandpass", fs=RATE, output="sos")
    data["H1"] = signal.sosfiltfilt(filtered, data["H1"])
    narrow, whole = (each.band for each in recordings(folder, data).detectors)
    assert whole == (20, 448)
    assert 32 <= narrow[0] < 42
    assert 240 < narrow[1] < 300


def test_a_gap_at_the_event_loses_its_detector_and_one_beside_it_does_not(folder):
    data = strains(TIME)
    data["H1"][20 * RATE : 21 * RATE] = np.nan
    data["L1"][: 2 * RATE] = np.nan
    found = recordings(folder, data)
    assert found.unusable == {"H1": "its data have a gap or an end at the event"}
    assert found.detectors[0].recording.span == (int(TIME) - 18, int(TIME) + 12)
    with pytest.raises(Unusable, match=r"no detector has usable data .*H1: its data have a gap"):
        recordings(folder, {"H1": data["H1"]})


def test_a_prior_that_the_posterior_presses_on_is_widened(folder, monkeypatch):
    write_all(folder, TIME, strains(TIME))
    narrow = replace(CHOICE, chirp_mass=[20.0, 28.0])
    monkeypatch.setattr(set_up, "find_signal", lambda *_: narrow)
    options = {"approximant": "IMRPhenomXAS", "cpus": 1, "progress": False}
    analysis = gr_plugins.run(TIME, data=folder, theories=["general_relativity"], **options)
    assert "the prior on chirp_mass was widened for general_relativity." in analysis.notes
    assert not analysis.cautions
    assert analysis.gr.posterior["chirp_mass"].median() == pytest.approx(30, abs=1.5)
    assert "maximum=39.2" in Path("GPS1250000000/analysis.prior").read_text()


@pytest.mark.parametrize(
    ("doubt", "text"),
    [
        (Doubt("the signals do not fit.", True), "duration = 8\npost-trigger-duration = 4"),
        (Doubt("a transient.", True, "H1", TIME + 0.3), "a glitch in H1 is gated, +0.30 s"),
        (Doubt("a transient.", True, "H1", TIME + 0.05), "detectors = [L1]"),
        (Doubt("too much power.", True, "L1"), "detectors = [H1]"),
    ],
)
def test_what_a_run_shows_of_the_data_is_mended(folder, doubt, text):
    event = SetUp(request(folder, strains(TIME)), folder, CHOICE)
    assert not event.revise([], [doubt._replace(refuses=False)])
    assert event.revise([], [doubt])
    assert text in event.write(theories_of(None)).read_text()


def test_the_strain_that_a_run_writes_is_not_found_again(folder):
    given = request(folder, strains(TIME, ["H1"]))
    SetUp(given, folder / "out", CHOICE).write(theories_of(None))
    assert [file.path for file in StrainFolder.of(folder).files] == given.files["H1"]


@pytest.mark.parametrize("approximant", ["IMRPhenomXAS", "IMRPhenomXPHM"])
def test_bilbys_own_parser_reads_the_same_priors(folder, approximant):
    given = replace(request(folder, strains(TIME, ["H1"])), approximant=approximant)
    SetUp(given, folder, CHOICE).write(theories_of(None))
    theirs, ours = BBHPriorDict("analysis.prior"), read_priors("analysis.prior")
    assert [*theirs] == [*ours]
    for key, prior in ours.items():
        assert theirs[key].rescale(0.3) == pytest.approx(prior.rescale(0.3))


def test_the_last_detector_is_not_dropped(folder):
    event = SetUp(request(folder, strains(TIME, ["H1"])), folder, CHOICE)
    assert not event.revise([], [Doubt("too much power.", True, "H1")])


@pytest.mark.parametrize("seed", range(20))
def test_a_segment_holds_its_chirp_and_lies_in_the_data(seed):
    rng = np.random.default_rng(seed)
    mass, before, after = np.exp(rng.uniform(np.log([1, 8, 1.5]), np.log([100, 300, 60])))
    duration, post, lowest = replace(CHOICE, fitted_mass=mass).segment(20, before, after)
    each = 2**0.2 * mass * lal.MSUN_SI
    lasts = lalsimulation.SimIMRPhenomXASDuration(each, each, 0.5, 0.5, lowest)
    assert lasts + 0.4 < duration - post <= before
    assert post <= after


def test_frames_and_hdf5_give_the_same_data(shared):
    folders = shared / "data/strain", shared / "catalogue/GW150914"
    listing = Listing("GW150914", 1126259462.4)
    files = [StrainFolder.of(each).around(listing.gps, 270, 64) for each in folders]
    assert files[0]["H1"][0].suffix == ".gwf"
    one, other = (Recordings.read(listing, each).detectors[1].white for each in files)
    np.testing.assert_allclose(one, other)


def test_files_are_found_by_what_they_hold_and_joined(folder):
    values = np.ones(8 * RATE)
    for name, start in {"a": 100, "b": 108, "c": 200}.items():
        write_strain(folder, "H1", start, values, RATE).rename(f"{name}.H5")
    write_strain(folder, "H1", 106, values[: 4 * RATE], RATE)
    Path("L-L1_GWOSC_4KHZ_R1-1000000000-32.gwf").touch()
    h5py.File("result.hdf5", "w").close()
    found = StrainFolder.of(folder)
    assert found.around(109, 270, 64) == {"H1": [folder / "a.H5", folder / "b.H5"]}
    assert [*found.around(1e9 + 5, 270, 64)] == ["L1"]
    assert not found.around(150, 270, 64)


TABLE = "name,gps,chirp_mass,far\nGW150914,1126259462.4,30,1e-7\nGW151226,1135136350.6,,0.5\n"


@pytest.mark.parametrize(
    "text",
    [
        TABLE.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        TABLE.replace(",", "\t").upper().replace("CHIRP_MASS", "Chirp mass (Msun)"),
        "\ufeffEvents of 2015,,,\n,,,\n" + TABLE.replace("\nGW", "\n,,,\ngw") + ",,,\n",
        TABLE.replace("1126259462.4", '"1,126,259,462.4"').replace("1e-7", "<1E-07"),
        TABLE.replace("1126259462.4", '"1.126.259.462,4"').replace(",,", ",NA,"),
        TABLE.replace(",30,", ',"30,000",').replace(",,", ",#N/A,"),
        TABLE.replace("\n", ',"a note, and more"\n').replace(",30", ", 30 "),
        TABLE.replace("1126259462.4", "").replace("1135136350.6", "1.1351363506E+09"),
        "GPS,Event,FAR,chirp_mass\n1135136350.6,GW151226,.5\n1126259462.4,GW150914,1e-7,30",
    ],
)
def test_a_table_as_a_spreadsheet_saves_it(folder, text):
    Path("events.csv").write_bytes(text.encode())
    assert events_named("events.csv", offline=True) == [
        Listing("GW150914", 1126259462.4, chirp_mass=30, far=1e-7),
        Listing("GW151226", 1135136350.6, far=0.5),
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1126259462.4", "1.126E+09", "line 2: the time 1.126E.09 has lost digits"),
        ("1126259462.4", "1126259462400", "line 2: 1.12626e.12 is no time"),
        ("1135136350.6", "1126259462.4", "GW150914 and GW151226 have the same time"),
        (",30,", ",heavy,", "line 2: chirp_mass is 'heavy'"),
        (",30,", ",30,5,", "line 2 has more values"),
        ("name,gps", "a,b", "no line names a column name or gps"),
        ("far", "GPS time", "two columns give the gps"),
    ],
)
def test_a_faulty_table_is_refused(folder, old, new, message):
    Path("events.csv").write_text(TABLE.replace(old, new))
    with pytest.raises(InputError, match=f"events.csv.*{message}"):
        events_named("events.csv", offline=True)
