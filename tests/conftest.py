import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

os.environ.setdefault("BILBY_ALLOW_PARAMETERS_AS_STATE", "FALSE")

import pytest
from click.testing import CliRunner
from setups import INI, PRIOR

from gr_plugins.cli import main

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the public data in ../shared, which the project does not ship")
    return SHARED


@pytest.fixture(autouse=True)
def no_open_data(tmp_path_factory, monkeypatch):
    """Keeps every test from GWOSC and from the user's cache."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and never listening
        monkeypatch.setenv("GR_PLUGINS_GWOSC", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("GR_PLUGINS_CACHE", str(tmp_path_factory.mktemp("cache")))
        monkeypatch.setenv("no_proxy", "127.0.0.1," + os.environ.get("no_proxy", ""))
        yield


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def write_ini(folder):
    """Writes a quick simulated analysis. A setting or prior of None is left out."""

    def write(priors=None, **settings):
        entries = INI | {key.replace("_", "-"): value for key, value in settings.items()}
        for name, lines in (("a.ini", entries), ("a.prior", PRIOR | (priors or {}))):
            text = "".join(f"{k} = {v}\n" for k, v in lines.items() if v is not None)
            (folder / name).write_text(text, encoding="utf-8")
        return "a.ini"

    return write


@pytest.fixture
def command(monkeypatch):
    monkeypatch.setattr("sys.argv", ["gr-plugins"])
    return lambda *arguments: CliRunner().invoke(
        main, list(map(str, arguments)), catch_exceptions=False
    )


CONDOR = """
RELEASE_DIR = {release}
LOCAL_DIR = {local}
LOG = $(LOCAL_DIR)/log
SPOOL = $(LOCAL_DIR)/spool
EXECUTE = $(LOCAL_DIR)/execute
LOCK = $(LOCAL_DIR)/log
RUN = $(LOCAL_DIR)/log
SBIN = $(RELEASE_DIR)/sbin
BIN = $(RELEASE_DIR)/bin
LIBEXEC = $(RELEASE_DIR)/libexec/condor
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
NETWORK_INTERFACE = 127.0.0.1
NETWORK_HOSTNAME = localhost
BIND_ALL_INTERFACES = False
ENABLE_IPV6 = False
CONDOR_HOST = 127.0.0.1
COLLECTOR_HOST = 127.0.0.1:0
COLLECTOR_ADDRESS_FILE = $(LOG)/.collector_address
CONDOR_DEVELOPERS_COLLECTOR = NONE
USE_SHARED_PORT = False
SEC_DEFAULT_AUTHENTICATION = REQUIRED
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
ALLOW_READ = 127.0.0.1
ALLOW_WRITE = 127.0.0.1
ALLOW_DAEMON = 127.0.0.1
ALLOW_NEGOTIATOR = 127.0.0.1
ALLOW_ADMINISTRATOR = 127.0.0.1
NEGOTIATOR_INTERVAL = 2
NEGOTIATOR_CYCLE_DELAY = 1
SCHEDD_INTERVAL = 2
UPDATE_INTERVAL = 2
DAGMAN_USE_STRICT = 0
RUNBENCHMARKS = False
STARTD_DETECT_GPUS =
"""


@pytest.fixture
def htcondor_pool(folder, monkeypatch):
    """A pool of one machine, on loopback."""
    master = shutil.which("condor_master")
    if master is None or os.geteuid() == 0:
        pytest.skip("needs HTCondor on the PATH, and a user other than root, whose jobs it refuses")
    for name in ("log", "spool", "execute"):
        (folder / "pool" / name).mkdir(parents=True)
    config = folder / "pool/config"
    config.write_text(CONDOR.format(release=Path(master).parents[1], local=folder / "pool"))
    monkeypatch.setenv("CONDOR_CONFIG", str(config))
    with subprocess.Popen([master, "-f"]) as pool:
        for _ in range(60):
            if list(folder.glob("pool/*/.schedd_address")):
                break
            time.sleep(0.5)
        yield
        pool.terminate()
