import os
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
