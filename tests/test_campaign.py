"""Campaigns on real Dask schedulers and worker processes, all on loopback."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from astropy.cosmology import WMAP9
from setups import INI, PRIOR

import gr_plugins
from gr_plugins.combine import combine
from gr_plugins.pipeline.campaign import work
from gr_plugins.pipeline.campaign.cluster import Cluster
from gr_plugins.pipeline.campaign.conduct import run_events
from gr_plugins.pipeline.campaign.plan import plan_events
from gr_plugins.pipeline.campaign.settings import parse_settings
from gr_plugins.pipeline.campaign.table import write_table
from gr_plugins.pipeline.ini import write_lines

BIN = Path(sys.executable).parent
CAMPAIGN = "[campaign]\nanalysis = a.ini\nrepeats = 5\nseed = 3\n[settings]\ncosmology = WMAP9\n"
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")

pytestmark = pytest.mark.xdist_group("campaign")


def write_campaign(folder, text=CAMPAIGN):
    write_lines(folder / "a.ini", INI)
    write_lines(folder / "a.prior", PRIOR)
    (folder / "c.ini").write_text(text)
    return folder / "c.ini"


def events_of(ini, outdir):
    return plan_events(parse_settings(ini, ini.read_text(), {}), outdir)


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def results(outdir):
    return {path: path.stat().st_mtime_ns for path in outdir.glob("events/*/result/*.hdf5")}


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """The campaign on one local worker."""
    folder = tmp_path_factory.mktemp("undisturbed")
    return gr_plugins.campaign(write_campaign(folder), outdir=folder / "c", workers=1)


@pytest.fixture
def copied(undisturbed, folder):
    shutil.copytree(undisturbed.outdir.parent, folder, dirs_exist_ok=True)
    return folder


def test_the_table_and_the_combination_are_those_of_run_and_combine(undisturbed):
    table, outdir = undisturbed.table, undisturbed.outdir
    assert list(table["theory"]) == ["general_relativity", "massive_graviton"] * 5
    alone = gr_plugins.run(outdir / "events/noise4/analysis.ini", outdir=outdir.parent / "alone")
    last = table.iloc[-1]
    assert last["ln_bayes_factor_vs_gr"] == alone.ln_bayes_factor_vs_gr().value
    assert (last["limit"], last["prior"]) == (alone.bound().limit, alone.bound().prior)
    joint = combine([outdir / "events"]).common
    assert undisturbed.combination().common.interval.limit == pytest.approx(joint.interval.limit)
    assert joint.interval.limit > table["limit"].max()
    assert "5 of 5 events finished, and over 5 events" in (outdir / "report.html").read_text()


def test_local_workers_keep_the_inis_cosmology(undisturbed):
    result = gr_plugins.read_result(undisturbed.outdir / undisturbed.table["result"].iloc[-1])
    distances = WMAP9.luminosity_distance(result.posterior["redshift"].to_numpy()).value
    assert result.posterior["luminosity_distance"].to_numpy() == pytest.approx(distances, rel=1e-5)


@pytest.mark.slow
def test_killing_the_command_and_a_worker_loses_and_repeats_nothing(undisturbed, folder):
    write_campaign(folder)
    with ExitStack() as stack:

        def start(*command):
            process = stack.enter_context(subprocess.Popen(command, **QUIET))
            stack.callback(process.kill)
            return process

        start(BIN / "dask", "scheduler", *LOOPBACK, "--port", "0", "--scheduler-file", "s.json")
        wait_for(lambda: Path("s.json").exists() and Path("s.json").read_text().endswith("}"))
        address = json.loads(Path("s.json").read_text())["address"]
        worker = BIN / "dask", "worker", address, *LOOPBACK, "--no-nanny", "--nthreads", "1"
        workers = [start(*worker) for _ in range(2)]
        campaign = BIN / "gr-plugins", "campaign", "c.ini", "--scheduler", address

        first = start(*campaign)
        wait_for(lambda: results(folder / "c"))
        first.kill()
        kept = results(folder / "c")
        assert not (folder / "c/table.csv").exists()
        second = start(*campaign)
        wait_for(lambda: len(list(folder.glob("c/events/*/analysis.ini"))) == 5)
        # The worker that holds an event's lock is in the middle of that event.
        busy = next((w for w in workers if holds_a_lock(w)), workers[0])
        busy.kill()
        assert second.wait(300) == 0
    assert kept.items() <= results(folder / "c").items()
    assert not list(folder.rglob("superseded"))
    assert (folder / "c/table.csv").read_text() == (undisturbed.outdir / "table.csv").read_text()


def holds_a_lock(process):
    files = psutil.Process(process.pid).open_files()
    return any(file.path.endswith(".worker-lock") for file in files)


def test_only_the_missing_hypothesis_of_an_event_is_run_again(copied, undisturbed):
    event = events_of(copied / "c.ini", copied / "c")[2]
    rows = work.finished(event).rows
    work.result_path(event, "massive_graviton").unlink()
    before = results(copied / "c")
    assert work.finished(event) is None
    assert work.analyse_event(event).rows == rows
    assert before.items() < results(copied / "c").items()


def test_a_changed_prior_is_run_again_and_the_old_results_kept(copied):
    write_lines(copied / "a.prior", PRIOR | {"lambda_g": "LogUniform(1e15, 1e18)"})
    event = events_of(copied / "c.ini", copied / "c")[0]
    assert work.finished(event) is None
    assert "maximum=1e+18" in work.analyse_event(event).rows[1]["prior"]
    assert len(list(event.folder.glob("superseded/*/*.hdf5"))) == 2


def test_cautions_come_first_in_the_output_the_page_and_the_json(copied):
    for event in events_of(copied / "c.ini", copied / "c")[1:3]:
        gr, theory = work.finished(event).rows
        work.keep_rows(event, [gr | {"cautions": f"<b> is {event.name[-1]} too high."}, theory])
    outcome = gr_plugins.campaign("c.ini", outdir="c")
    count, example = outcome.cautions
    assert count.startswith("2 of 5 finished events have cautions")
    assert example == "in noise1 and 1 more like it, <b> is 1 too high."
    assert str(outcome).startswith(f"Caution: {count}\nCaution: {example}\n")
    page = Path("c/report.html").read_text()
    assert page.index("(2 with cautions)") < page.index("ln B")
    assert page.index("Caution: in noise1 and 1 more like it, &lt;b&gt;") < page.index("ln B")
    summary = json.loads(Path("c/summary.json").read_text())
    assert list(summary.items())[:3] == [
        ("format_version", 1),
        ("cautions", [count, example]),
        ("events_with_cautions", ["noise1", "noise2"]),
    ]
    combined = Path("c/combinations/massive_graviton/combination.json").read_text()
    assert combined.index(count) < combined.index("ln_bayes_factor")
    page = Path("c/combinations/massive_graviton/report.html").read_text()
    assert page.index(f"Caution: {count}") < page.index("ln B")


@pytest.mark.parametrize("missing", [1, 5])
def test_events_that_give_no_limit_say_so(copied, missing):
    write_campaign(copied, CAMPAIGN.replace("seed", "combine = False\nseed"))
    for event in events_of(copied / "c.ini", copied / "c")[:missing]:
        gr, theory = work.finished(event).rows
        work.keep_rows(event, [gr, theory | {"limit": None, "open_ends": "below"}])
    gr_plugins.campaign("c.ini", outdir="c")
    assert pd.read_csv("c/table.csv")["limit"].notna().sum() == 5 - missing
    assert Path("c/report.html").read_text().count(">no bound from below<") == missing


def test_priors_in_a_campaign_are_never_run(command, folder):
    text = "__import__('pathlib').Path('ran').touch()"
    for lines in (
        f"combined-prior = {text}",
        f"draws = 1\n[population]\nchirp_mass = {text}",
        f"[priors]\nchirp_mass = {text}",
        f"[grid]\nprior.chirp_mass = {text}",
    ):
        write_campaign(folder, f"[campaign]\nanalysis = a.ini\n{lines}\n")
        outcome = command("campaign", "c.ini", "--export", "jobs")
        assert outcome.exit_code == 1
        assert "__import__" in outcome.stderr
        assert not list(folder.rglob("ran"))


def test_a_failed_event_is_reported_and_stops_the_combination(command, copied):
    (copied / "c/events/noise1/rows.json").unlink()
    shutil.rmtree(copied / "c/events/noise1/result")
    (copied / "c/events/noise1/result").write_text("in the way")
    outcome = command("campaign", "c.ini")
    assert outcome.exit_code == 1
    assert "Failed: noise1" in outcome.stdout
    assert "is not combined" in outcome.stdout
    assert not list(copied.glob("c/combinations/*/*"))
    table = pd.read_csv("c/table.csv")
    assert set(table.query("status == 'failed'")["event"]) == {"noise1"}

    assert command("campaign", "c.ini", "--without-failed").exit_code == 1
    stored = json.loads(Path("c/combinations/massive_graviton/combination.json").read_text())
    assert len(stored["common"]["events"]) == 4
    assert "leaves out these failed events: noise1" in stored["common"]["notes"][-1]


# The job's number is that of its process group. sbatch too reads the script before it returns.
SBATCH = """#!/bin/sh
grep -q '^#SBATCH -p long$' "$1" || exit 1
script=$(cat "$1")
setsid sh -c "$script" >/dev/null 2>&1 &
echo $! >>jobs
echo "Submitted batch job $!"
"""
SQUEUE = '#!/bin/sh\nsed "s/$/ RUNNING None/" jobs\n'
SCANCEL = '#!/bin/sh\nfor job; do kill -s TERM -- "-$job"; done\n'


def processes_of_jobs(folder):
    groups, found = {int(job) for job in (folder / "jobs").read_text().split()}, []
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if os.getpgid(process.pid) in groups and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


@pytest.fixture
def slurm(copied, monkeypatch):
    """The [cluster] section for a mock queue that runs its jobs here."""
    (copied / "bin").mkdir()
    (copied / "jobs").touch()
    for name, script in (("sbatch", SBATCH), ("squeue", SQUEUE), ("scancel", SCANCEL)):
        (copied / "bin" / name).write_text(script)
        (copied / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{copied / 'bin'}{os.pathsep}{os.environ['PATH']}")
    yield "[cluster]\nscheduler = slurm\nworkers = 1\nqueue = long\nhost = 127.0.0.1\n"
    for process in processes_of_jobs(copied):  # as SLURM does, some time after its SIGTERM
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal.SIGKILL)


@pytest.mark.slow
def test_slurm_jobs_become_workers(command, copied, undisturbed, slurm):
    """Dask would pause a worker that has passed this memory, and not give it the second event."""
    for name in ("noise2", "noise3"):
        shutil.rmtree(copied / "c/events" / name)
    write_campaign(copied, CAMPAIGN + slurm + "memory = 100MB\n")
    assert command("campaign", "c.ini").exit_code == 0
    assert Path("c/table.csv").read_text() == (undisturbed.outdir / "table.csv").read_text()
    wait_for(lambda: not processes_of_jobs(copied))


@pytest.mark.slow
def test_htcondor_jobs_become_workers(htcondor_pool, command, copied, undisturbed):
    cluster = "[cluster]\nscheduler = htcondor\nworkers = 1\nhost = 127.0.0.1\nmemory = 1GB\n"
    write_campaign(copied, CAMPAIGN + cluster + "disk = 10MB\n")
    shutil.rmtree(copied / "c/events/noise3")
    assert command("campaign", "c.ini").exit_code == 0
    assert Path("c/table.csv").read_text() == (undisturbed.outdir / "table.csv").read_text()


@pytest.mark.slow
def test_an_event_that_kills_its_workers_fails_alone(folder):
    def deadly(event):
        if event.name == "noise1":
            os._exit(1)
        event.folder.mkdir(parents=True, exist_ok=True)  # again, if its outcome was lost
        return work.Outcome([{}])

    events = events_of(write_campaign(folder), folder / "c")
    ended = run_events(events, Cluster({}, 1, None), folder / "c", False, deadly)
    assert [name for name, outcome in ended.items() if outcome.error] == ["noise1"]


def test_text_in_the_table_is_no_formula(folder):
    write_table(pd.DataFrame({"error": ["=1+1", "ok"], "x": [-1.5, np.nan]}), folder / "t.csv")
    assert (folder / "t.csv").read_text() == "error,x\n'=1+1,-1.5\nok,\n"
