"""Full disks, read-only folders and rival commands. Nothing unfinished may look finished."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gr_plugins
from gr_plugins.files import locked

COMMAND = Path(sys.executable).with_name("gr-plugins")


def with_full_disk(*arguments):
    """No file may pass 20 kB, which fails a write as a full disk does."""

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    return subprocess.run([COMMAND, *arguments], preexec_fn=limit, capture_output=True, text=True)


def test_a_full_disk_keeps_the_last_run_and_leaves_no_fragment(write_ini, folder):
    before = gr_plugins.run(write_ini(), progress=False).bound()
    outcome = with_full_disk("run", "a.ini")
    assert outcome.returncode == 1
    assert "free space" in outcome.stderr
    assert "Traceback" not in outcome.stderr
    assert not list((folder / "outdir/result").iterdir())
    [kept] = folder.glob("outdir/superseded/*/a_massive_graviton_result.hdf5")
    assert gr_plugins.read_result(kept).bound() == before


@pytest.fixture
def samples(folder):
    np.savetxt("x.txt", np.random.default_rng(0).normal(size=500))
    return "x.txt", "--sampling-prior", "Uniform(-9, 9)"


def test_a_full_disk_keeps_the_last_combination(command, samples, folder):
    command("combine", *samples)
    before = {path: path.read_bytes() for path in folder.glob("combined/[!.]*")}
    assert with_full_disk("combine", *samples, "--level", "0.5").returncode == 1
    assert {path: path.read_bytes() for path in folder.glob("combined/[!.]*")} == before


@pytest.mark.slow
def test_a_full_disk_fails_a_campaigns_events_and_the_next_run_does_them(write_ini, folder):
    (folder / "c.ini").write_text(f"[campaign]\nanalysis = {write_ini()}\n")
    outcome = with_full_disk("campaign", "c.ini")
    assert outcome.returncode == 1
    assert "Traceback" not in outcome.stderr
    assert not list(folder.glob("c/events/*/result/*"))
    assert not gr_plugins.campaign("c.ini", progress=False).failures


def test_a_second_command_in_one_folder_is_refused(command, samples, write_ini, folder):
    (folder / "c.ini").write_text(f"[campaign]\nanalysis = {write_ini()}\n")
    (folder / "o").mkdir()
    rivals = {"combine": samples, "campaign": ["c.ini"], "a": ["a.ini"]}
    for name, arguments in rivals.items():
        with locked(folder / f"o/.{name}.lock"):
            outcome = command("run" if name == "a" else name, *arguments, "--outdir", "o")
        assert outcome.exit_code == 1
        assert "Wait for it" in outcome.stderr


@pytest.fixture
def unprivileged():
    """The start of a command that has to respect permissions, even if root gives it."""
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if prefix and (not shutil.which("setpriv") or subprocess.run([*prefix, "true"]).returncode):
        pytest.skip("root may write anywhere")
    return prefix


def test_a_read_only_outdir_is_refused_before_sampling(unprivileged, write_ini, folder):
    (folder / "outdir").mkdir(0o555)
    command = [*unprivileged, COMMAND, "run", write_ini()]
    outcome = subprocess.run(command, capture_output=True, text=True)
    assert outcome.returncode == 1
    assert "Permission denied" in outcome.stderr
    assert "searching" not in outcome.stderr


@pytest.mark.slow
def test_a_read_only_install_and_home_still_run(unprivileged, write_ini, folder):
    install, package = folder / "install", Path(gr_plugins.__file__).parent
    shutil.copytree(package, install / package.name, ignore=shutil.ignore_patterns("__pycache__"))
    for path in (install, *install.rglob("*/")):
        path.chmod(0o555)
    homes = dict.fromkeys(("PYTHONPATH", "HOME", "XDG_CACHE_HOME"), str(install))
    command = [*unprivileged, COMMAND, "run", write_ini()]
    assert subprocess.run(command, env=os.environ | homes, capture_output=True).returncode == 0
    assert gr_plugins.read_result("outdir/result/a_massive_graviton_result.hdf5").bound().limit
