"""A catalogue of real events, from a stand-in for GWOSC on loopback."""

import json
from pathlib import Path

import pytest
from gwosc_server import GwoscServer
from strains import strains, write_all

import gr_plugins
from gr_plugins import InputError
from gr_plugins.open_data import Listing
from gr_plugins.pipeline.campaign.catalogue import plan_catalogue
from gr_plugins.pipeline.campaign.selection import Selection
from gr_plugins.pipeline.campaign.settings import parse_settings
from gr_plugins.theories import get_theory

EVENTS = {
    "GW190816_141302": (1250000000.25, {"chirp_mass": 22.0}, 1e-6),
    "GW190816_170000": (1250010018.5, {"chirp_mass": 70.0, "luminosity_distance": 7000}, 1e-5),
    "GW190816_200000": (1250020818.5, {}, 2.0),
}
INI = """[campaign]
catalogue = GWTC-3
approximant = IMRPhenomXAS
[settings]
sampler-kwargs = {samples: 500}
"""

pytestmark = pytest.mark.xdist_group("catalogue")


def test_a_catalogue_by_name_then_with_another_theory_and_no_network(folder):
    Path("study.ini").write_text(INI)
    with GwoscServer() as server:
        for seed, (name, (time, source, far)) in enumerate(EVENTS.items()):
            files = write_all(folder / name, time, strains(time, seed=seed, **source))
            server.add_event(name, time + 0.1, files, catalogue="GWTC-3-confident", far=far)
        first = gr_plugins.campaign("study.ini", workers=1, progress=False)
        assert len(server.downloads) == 4
    assert not first.failures
    limits = first.table.set_index("theory").loc["massive_graviton", "limit"].dropna()
    assert first.combination().common.interval.limit > 0.95 * limits.max()
    assert str(first).startswith("Over 2 events")
    assert "(m_g < " in str(first)
    written = {path: path.stat().st_mtime_ns for path in Path("study").rglob("*_result.hdf5")}
    assert len(written) == 4

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GR_PLUGINS_GWOSC", server.url)  # which has closed
        theories = ["dchi_2", "massive_graviton"]
        second = gr_plugins.campaign("study.ini", theories=theories, workers=1, progress=False)
    assert written == {path: path.stat().st_mtime_ns for path in written}
    assert len([*Path("study").rglob("*_result.hdf5")]) == 5
    heavy, unlikely = json.loads(Path("study/summary.json").read_text())["left_out"]
    assert (heavy["event"], heavy["theories"]) == ("GW190816_170000", ["dchi_2"])
    assert heavy["reason"].startswith("its inspiral's SNR")
    assert unlikely["reason"] == "its false-alarm rate, 2 a year, is above 0.001"
    assert not second.failures
    page = Path("study/report.html").read_text()
    assert all(words in page for words in ("an inspiral SNR of 6 or more", "GW190816_200000"))


def planned(folder, text="", **options):
    settings = parse_settings(folder / "c.ini", f"[campaign]\n{text}", options)
    return plan_catalogue(settings, folder / "out", False)


def test_only_an_event_whose_inputs_change_runs_again(folder):
    for time in (1250000000, 1250010000):
        write_all(folder / "data", time, strains(time, ["H1"], luminosity_distance=0))
    options = {"catalogue": "events.csv", "data": "data"}
    Path("events.csv").write_text("gps\n1250000000\n")
    [alone] = planned(folder, **options)
    Path("events.csv").write_text("gps\n1250010000\n1250000000\n1260000000\n")
    first, second, third = planned(folder, theories="dchi_0", minimum_inspiral_snr=3, **options)
    assert first.stamp == alone.stamp
    assert third.left_out == "there is no strain for it"
    write_all(folder / "data", 1250010000, strains(1250010000, ["H1"], 2, luminosity_distance=0))
    stamps = [event.stamp for event in planned(folder, **options)]
    assert (stamps[0] == first.stamp, stamps[1] == second.stamp) == (True, False)
    assert planned(folder, approximant="IMRPhenomD", **options)[0].stamp != first.stamp
    with pytest.raises(InputError, match=r"every event is left out: .* only H1, and the rule asks"):
        planned(folder, minimum_detectors=2, **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("catalogue = GWTC-3\ndraws = 3", "draws has no effect with a catalogue"),
        ("maximum-far = 1", "maximum-far has no effect without a catalogue"),
        ("catalogue = GWTC-3\n[grid]\nduration = 4, 8", "takes no .grid."),
        ("catalogue = GWTC-3\n[settings]\ndetectors = H1", "detectors is chosen for each event"),
        ("catalogue = GWTC-3\n[settings]\nduraton = 4", "Did you mean duration"),
    ],
)
def test_a_setting_that_cannot_act_is_refused(folder, text, message):
    with pytest.raises(InputError, match=message):
        planned(folder, text)


def test_each_test_has_its_rule_unless_the_user_gives_one():
    own, given = Selection(1e-3, 1, None), Selection(1e-3, 1, 3.0)
    graviton, coefficient = get_theory("massive_graviton"), get_theory("dchi_2")
    assert [bool(own.by_inspiral(each, 2)) for each in (graviton, coefficient)] == [False, True]
    assert [bool(given.by_inspiral(coefficient, snr)) for snr in (2, 4)] == [True, False]
    assert not own.by_listing(Listing("no rate", 1e9))
