"""Files that earlier releases wrote. Every later release must open them, and give these numbers."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import bilby
import numpy as np
import pytest

import gr_plugins
from gr_plugins.combine import combine
from gr_plugins.pipeline.campaign import stamps
from gr_plugins.pipeline.campaign.conduct import never_mixed
from gr_plugins.pipeline.campaign.plan import plan_events
from gr_plugins.pipeline.campaign.settings import parse_settings
from gr_plugins.pipeline.campaign.work import analyse_event, finished, result_path


@pytest.fixture(params=sorted((Path(__file__).parent / "stored").iterdir()), ids=lambda p: p.name)
def event(request):
    ini = request.param / "campaign.ini"
    [event] = plan_events(parse_settings(ini, ini.read_text(), {}), request.param)
    return event


def test_a_stored_campaign_is_still_finished_and_its_results_open_whole(event):
    _, row = finished(event).rows
    path = result_path(event, "massive_graviton")
    ours, theirs = gr_plugins.read_result(path), bilby.read_in_result(str(path))
    assert ours.ln_bayes_factor_vs_gr().value == pytest.approx(row["ln_bayes_factor_vs_gr"])
    assert ours.bound().limit == pytest.approx(row["limit"])
    assert theirs.log_bayes_factor == pytest.approx(row["ln_bayes_factor_vs_noise"])
    assert set(ours.posterior) == set(theirs.posterior) > set(theirs.search_parameter_keys)
    assert np.median(ours.posterior["chirp_mass"]) == pytest.approx(row["chirp_mass_median"])
    assert combine([event.folder]).common.interval.limit == pytest.approx(row["limit"], rel=0.15)


@pytest.fixture
def format_1(folder):
    """A copy of that campaign's one event."""
    shutil.copytree(Path(__file__).parent / "stored/format_1", folder, dirs_exist_ok=True)
    ini = folder / "campaign.ini"
    [event] = plan_events(parse_settings(ini, ini.read_text(), {}), folder)
    return event


def test_format_1_resumes_from_its_results_and_names_the_versions_that_made_them(format_1):
    rows = finished(format_1).rows
    assert rows[0]["versions"].startswith("gr-plugins 0.1.0, lalsimulation 6.2.1, bilby 2.8.3")
    (format_1.folder / "rows.json").unlink()
    [event] = never_mixed([format_1], True)
    for again, row in zip(analyse_event(event).rows, rows, strict=True):
        assert {key: again[key] for key in row} == pytest.approx(row)
    assert not (format_1.folder / "superseded").exists()
    assert finished(event)
    assert not finished(replace(event, keeps_format_1=False))


def test_a_finished_campaign_of_format_1_opens_with_a_caution_and_samples_nothing(format_1):
    outcome = gr_plugins.campaign("campaign.ini", outdir=".")
    assert str(outcome).startswith("Caution: older code made results that are kept here: 2 by")
    stored = json.loads((format_1.folder / "rows.json").read_text())["rows"][-1]
    assert outcome.table["limit"].iloc[-1] == stored["limit"]
    assert not Path("cluster").exists()
    assert not (format_1.folder / "superseded").exists()


@pytest.mark.parametrize(
    ("group", "combining", "kept"), [("", True, False), ("other", True, True), ("", False, True)]
)
def test_format_1_runs_again_only_if_new_results_would_be_combined_with_it(
    format_1, group, combining, kept
):
    added = replace(format_1, name="added", group=group, folder=Path("events/added"))
    old, _ = never_mixed([format_1, added], combining)
    assert bool(finished(old)) == kept


def test_format_1_under_a_theory_that_its_release_did_not_have_runs_again(format_1, monkeypatch):
    monkeypatch.delitem(stamps.FORMAT_1_SIGNATURES, "massive_graviton")
    [event] = never_mixed([format_1], True)
    assert finished(event) is None
    assert not analyse_event(event).error
    assert len(list(event.folder.glob("superseded/*/*.hdf5"))) == 2  # no ln B from two versions
    assert finished(event)
