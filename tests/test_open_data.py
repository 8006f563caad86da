import csv
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from gwosc_server import GwoscServer, write_strain
from gwresults.registry import load_registry

from gr_plugins import InputError
from gr_plugins.detectors import Segment, StrainSource, observed_network
from gr_plugins.open_data import Listing, catalogue_events, find_event, is_catalogue, strain_files
from gr_plugins.pipeline.ini import read_ini
from gr_plugins.pipeline.stage import keeping_cosmology, stage_of

GPS = 1126259462.4
START = 1126259446
EMPTY = 200, b'{"results": [], "next": null, "num_pages": 1, "results_count": 0}'


@pytest.fixture
def strain(tmp_path):
    def write(detector="H1", start=START, seconds=32, seed=0):
        values = np.random.default_rng(seed).normal(0, 1e-22, seconds * 1024)
        (tmp_path / str(seed)).mkdir(exist_ok=True)
        return write_strain(tmp_path / str(seed), detector, start, values, 1024)

    return write


@pytest.fixture
def server(strain, monkeypatch):
    sleep = time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: sleep(min(seconds, 0.01)))  # retries
    with GwoscServer() as server:
        add = server.add_event
        add("GW150914", GPS, [strain(seed=1)], 1, "O1_O2-Preliminary")
        add("GW150914", GPS, [strain()], 3, chirp_mass_source=28, redshift=0.1, far=1e-7)
        add("GW170817", 1187008882.4, version=3)
        add("GW190521", 1242442967.4, version=3, catalogue="GWTC-2")
        add("GW190424_180648", 1240164426.1, catalogue="GWTC-2")
        add("GW190521_030229", 1242442967.4, version=4, catalogue="GWTC-2.1-confident")
        add("GW190521_074359", 1242459857.4, catalogue="GWTC-2.1-confident")
        add("GW191103_012549", 1256779567.5, catalogue="GWTC-3-confident", chirp_mass=10)
        add("GW200105_162426", 1262276684.0, catalogue="GWTC-3-marginal")
        add("GW230601_224134", 1369694512.1, catalogue="GWTC-4.0")
        add("GW230601_010101", 1369616479.1, catalogue="GWTC-4.0")
        yield server


def cache():
    return Path(os.environ["GR_PLUGINS_CACHE"])


def fetch(progress=False):
    [path] = strain_files(Listing("GW150914", GPS, version="GW150914-v3"), progress)["H1"]
    return path


def observe(time=GPS, **options):
    source = {"H1": StrainSource(channel="GWOSC", options=options)}
    [ifo] = observed_network(["H1"], Segment(time, 4, 512), source, psds="aLIGOZeroDetHighPower")
    return ifo.meta_data["strain_id"]


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("gw150914", "GW150914-v3"),
        ("GW150914-V1", "GW150914-v1"),
        ("GW150914@o1_o2-preliminary", "GW150914-v1"),
        ("GW150914@GWTC-1", "GW150914-v3"),
        ("GW150914_095045", "GW150914-v3"),
        ("GW190521", "GW190521_030229-v4"),
        ("GW190521_074359", "GW190521_074359-v1"),
        ("GW191103", "GW191103_012549-v1"),
    ],
)
def test_names(server, name, version):
    assert find_event(name).version == version


def test_hints_are_in_the_detector_frame(server):
    event = find_event("GW150914")
    assert (event.gps, event.chirp_mass, event.far) == (GPS, pytest.approx(30.8), 1e-7)
    assert find_event("GW191103_012549").chirp_mass == 10
    assert find_event("GW170817").chirp_mass is None


@pytest.mark.parametrize(
    ("find", "name", "message"),
    [
        (find_event, "GW150941", "no event GW150941. Did you mean GW150914"),
        (find_event, "GW190521_074358", "Did you mean GW190521_074359"),
        (find_event, "../x", "no event"),
        (find_event, "GW230601", "GW230601_010101 and GW230601_224134"),
        (find_event, "GW150914-v2", r"no version 2. Choose from GW150914-v1 \(O1_O2"),
        (find_event, "GW150914@GWTC-3", "no version in GWTC-3"),
        (catalogue_events, "GWTC-3-confidant", "Did you mean GWTC-3-confident"),
        (catalogue_events, "GWTC-9", "no catalogue GWTC-9"),
    ],
)
def test_unknown_names_suggest_near_ones(server, find, name, message):
    with pytest.raises(InputError, match=message):
        find(name)


def test_the_version_is_pinned_and_a_warm_cache_asks_nothing(server, tmp_path, monkeypatch):
    event, events = find_event("GW150914"), catalogue_events("GWTC-1")
    [path] = strain_files(event)["H1"]
    server.add_event("GW150914", GPS, version=4)
    server.requests.clear()
    monkeypatch.setenv("GR_PLUGINS_CACHE", str(shutil.move(cache(), tmp_path / "copy")))
    assert find_event("gw150914") == find_event("GW150914", offline=True) == event
    assert find_event("GW170817-v3") == events[1]
    assert catalogue_events("gwtc-1") == catalogue_events("GWTC-1", offline=True) == events
    assert strain_files(event)["H1"][0].name == path.name
    assert not server.requests


@pytest.mark.parametrize(
    ("name", "dates"),
    [
        ("GWTC-2", "150914 170817 190424 190521"),
        ("gwtc-3", "150914 170817 190521 190521 191103"),
        ("GWTC-3-confident", "191103"),
        ("GWTC-3-marginal", "200105"),
        ("GWTC-4.0-confident", "230601 230601"),
        ("GWTC-4", "150914 170817 190521 190521 191103 230601 230601"),
        ("GWTC", "150914 170817 190521 190521 191103 230601 230601"),
        ("O1_O2-Preliminary", "150914"),
    ],
)
def test_catalogues(server, name, dates):
    assert is_catalogue(name)
    assert [event.name[2:8] for event in catalogue_events(name)] == dates.split()


@pytest.mark.parametrize("name", ["GW150914", "GW150914@GWTC-1", "1126259462.4", "gwtc-3.csv"])
def test_what_is_no_catalogue(name):
    assert not is_catalogue(name)


def test_the_other_forms_of_catalogue():
    assert all(map(is_catalogue, ["O3_Discovery_Papers", "O3_IMBH_marginal", "IAS-O3a", "gwtc3"]))


def test_offline_names_give_their_own_times(server):
    for name, entry in load_registry().items():
        event = find_event(name, offline=True)
        assert (event.gps, event.time_error) == (entry["gps_time"] + 0.5, 0.7)
    assert find_event("gw170817-v3", offline=True) == Listing("GW170817", 1187008882.4)
    assert find_event("GW230529", offline=True).name == "GW230529_181500"
    for name, advice in ("GW150941", "Did you mean GW150914"), ("GW151399_000000", "UTC time"):
        with pytest.raises(InputError, match=advice):
            find_event(name, offline=True)
    assert not server.requests


def test_offline_catalogues(server):
    names = [event.name for event in catalogue_events("GWTC-3", offline=True)]
    assert len(names) == 90
    assert sum("_" not in name for name in names) == 15  # so each time agrees with gwresults'
    with pytest.raises(InputError, match=r"Choose from GWTC-1, GWTC-2\.1"):
        catalogue_events("O3_Discovery_Papers", offline=True)
    assert not server.requests


def test_offline_times_agree_with_real_events(shared):
    for row in csv.DictReader((shared / "catalogue/events.csv").read_text().splitlines()):
        event = find_event(row["name"], offline=True)
        assert abs(event.gps - float(row["gps"])) <= event.time_error, row


def test_a_busy_service_is_asked_again(server):
    server.replies += [(503, b""), (429, b"")]
    server.file_replies += [(502, b"")]
    assert strain_files(find_event("GW150914"))


@pytest.mark.parametrize(
    ("replies", "message"),
    [
        ([(503, b"")] * 10, r"down or busy \(HTTP 503\). Try again later"),
        ([(403, b"")], "HTTP 403 for http://127.0.0.1"),
        ([(200, b"")], "is empty, or is not in the form"),
        ([(200, b"<html>Log in</html>")], "login page"),
        ([(200, b"{}")], "not in the form"),
        ([EMPTY] * 2, "lists no events at all"),
    ],
)
def test_a_failure_names_its_cause_and_is_not_kept(server, replies, message):
    server.replies += replies
    with pytest.raises(InputError, match=message):
        find_event("GW150914")
    assert find_event("GW150914").gps == GPS


def test_a_catalogue_with_an_empty_part_is_not_kept(server):
    names = b'{"results": [{"name": "GWTC-1-confident"}], "next": null, "num_pages": 1}'
    server.replies += [(200, names), EMPTY]
    with pytest.raises(InputError, match="no events in GWTC-1-confident"):
        catalogue_events("GWTC-1")
    assert len(catalogue_events("GWTC-1")) == 2


def test_the_long_files_are_preferred(server, strain, capsys):
    long = strain("L1", START - 40, 100)
    server.add_event("GW150914", GPS, [strain("L1"), long, strain("H1")], version=4)
    files = strain_files(find_event("GW150914"))
    assert {name: len(paths) for name, paths in files.items()} == {"H1": 1, "L1": 1}
    assert files["L1"][0].read_bytes() == long.read_bytes()
    out, err = capsys.readouterr()
    assert (out, [line.split()[0] for line in err.splitlines()]) == ("", ["Downloaded"] * 2)


def test_a_terminal_gets_a_bar(server, capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    fetch(progress=True)
    assert "━" in capsys.readouterr().err


def test_gwoscs_own_file_reads_as_it_does_from_disk(shared):
    path = shared / "cases/GW150914/H-H1_LOSC_4_V2-1126259446-32.hdf5"
    with GwoscServer() as server:
        server.add_event("GW150914", GPS, [path])
        [fetched] = observed_network(["H1"], Segment(GPS, 4, 1024))
    [read] = observed_network(["H1"], Segment(GPS, 4, 1024), {"H1": path})
    assert np.array_equal(fetched.time_domain_strain, read.time_domain_strain)
    assert np.array_equal(fetched.power_spectral_density_array, read.power_spectral_density_array)


def test_files_are_found_by_time(server, strain):
    gps = 1187008882
    event = find_event("GW170817")
    assert strain_files(event) == {}
    files = [strain("H1", gps + offset) for offset in (-400, -40, -8)]
    server.add_run("O2", [*files, strain("L1", gps - 8), strain("V1", gps - 100)])
    for listing in event, Listing("mine", gps):
        found = {name: [p.name for p in paths] for name, paths in strain_files(listing).items()}
        assert found.keys() == {"H1", "L1"}
        assert found["H1"] == [file.name for file in files[1:]]
    assert len(server.downloads) == 3


@pytest.mark.parametrize("ranges", [True, False])
def test_a_cut_download_resumes_or_starts_again(server, strain, ranges):
    server.cuts, server.ranges, whole = [2**16, 2**16], ranges, strain().read_bytes()
    assert fetch().read_bytes() == whole
    assert server.bytes_sent == len(whole) + (0 if ranges else 2**17)


@pytest.mark.parametrize("changed", [False, True])
def test_the_next_run_resumes_unless_the_file_has_changed(server, strain, changed):
    server.cuts = [2**16, 0, 0, 0, 0]
    with pytest.raises(InputError, match="cut off"):
        fetch()
    assert not list(cache().rglob("H-*"))
    server.files[server.downloads[0]] = source = strain(seed=int(changed))
    assert fetch().read_bytes() == source.read_bytes()
    assert server.bytes_sent == source.stat().st_size + changed * 2**16


def test_a_file_that_is_not_whole_is_never_taken(server, strain):
    server.lengths, server.cuts, server.file_replies = False, [2**17], [(200, b"<html>")]
    for _ in range(2):
        with pytest.raises(InputError, match="did not give a whole strain file"):
            fetch()
    os.truncate(fetch(), 2**17)
    assert fetch().read_bytes() == strain().read_bytes()


def test_a_name_from_the_server_stays_in_the_cache(server, strain):
    where = "/files/..%2F..%2F..%2Fout.hdf5"
    server.files[where] = strain()
    server.strain["GW150914-v3"][0]["download_url"] = server.url + where
    assert fetch().resolve().parents[2] == cache()


def test_users_of_one_cache_download_a_file_once(server):
    with ThreadPoolExecutor(3) as pool:
        assert len({*pool.map(fetch, [False] * 3)}) == 1
    assert len(server.downloads) == 1


def test_a_cache_that_cannot_be_written(server, strain, monkeypatch):
    monkeypatch.setenv("GR_PLUGINS_CACHE", str(strain()))
    with pytest.raises(InputError, match="set GR_PLUGINS_CACHE to another folder"):
        find_event("GW150914")


def test_a_network_with_no_connection():
    with pytest.raises(InputError, match=r"no connection to http://127\.0\.0\.1.*Check the net"):
        observe()


def test_a_network_with_no_service_or_no_data(server):
    server.replies += [(503, b"")] * 10
    with pytest.raises(InputError, match="HTTP 503"):
        observe()
    with pytest.raises(InputError, match=r"no strain for H1 from .* not observing"):
        observe(GPS + 1000)


def test_a_network_is_fetched_once(server):
    first = observe()
    assert any("sample-rate=16" in url for url in server.requests)
    server.requests.clear()
    assert observe(cache=True, format="hdf5") == first
    assert not server.requests


def test_options_take_effect(server, strain, capsys):
    server.add_run("O1", [strain(seed=2)])
    choices = {"sample_rate": 4096}, {"version": 1}, {"dataset": "O1_16KHZ_R1"}
    assert len({observe(verbose=False, **options) for options in choices}) == 3
    assert any("sample-rate=4&" in url for url in server.requests)
    assert "Downloaded" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("sample_rate", 2048),
        ("format", "gwf"),
        ("cache", False),
        ("host", "a"),
        ("version", "x"),
        ("tag", "CLN"),
    ],
)
def test_other_options_are_refused_by_name(key, value):
    with pytest.raises(InputError, match=f"fetch-open-data-kwargs has {key}"):
        observe(**{key: value})


def test_an_ini_may_name_its_event(server, write_ini):
    path = Path(write_ini(trigger_time="gw150914"))
    with keeping_cosmology(), stage_of(read_ini(path, path.read_text())) as stage:
        assert stage.trigger_time == GPS


def test_importing_it_is_quick():
    heavy = "{'numpy', 'requests', 'gwosc', 'rich', 'lal'}"
    script = f"import sys, gr_plugins.open_data; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
