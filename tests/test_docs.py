"""The code in the docs runs."""

import re
import shlex
from pathlib import Path
from pkgutil import resolve_name

import pytest
import setups

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


def test_the_python_page(command, folder):
    command("examples")
    from_ini, with_bilby = blocks("python.md", "python")
    names = {}
    exec(from_ini, names)
    assert names["factor"].value > 10

    # The page leaves the data and priors to the reader. dynesty has its own test.
    code = with_bilby.replace("(32, 1024,", "(8, 512,").rpartition("result = bilby")[0]
    names = {"network": setups.network()[0], "priors": setups.priors(setups.GRAVITON)}
    exec(code, names)
    assert names["result"].log_bayes_factor > 50


def test_the_combining_page(capsys):
    exec(*blocks("combining.md", "python"), {})
    assert float(capsys.readouterr().out.split()[0]) == pytest.approx(0.367, abs=0.05)


def test_the_pages_quote_the_examples():
    examples = DOCS.parent / "examples"
    assert blocks("campaigns.md", "ini")[0] in (examples / "catalogue.ini").read_text()
    names = {}
    exec(*blocks("theories.md", "python"), names)
    assert names["Dipole"].parameters[0].name == "dipole_b"


@pytest.mark.slow
def test_the_first_hours_catalogue(command, folder):
    lines = "".join(blocks("first-hour.md", "sh")).splitlines()
    for line in (line for line in lines if "catalogue" in line or line == "gr-plugins examples"):
        quick = ["--draws", 2] * ("campaign" in line)
        assert command(*shlex.split(line)[1:], *quick).exit_code == 0
    assert "over 2 events" in (folder / "catalogue/report.html").read_text()
    assert (folder / "examples/priors/del_pozzo_2011.prior").exists()


def test_every_name_that_the_docs_show_is_there():
    pages = [*DOCS.glob("*.*"), DOCS.parent / "README.md"]
    text = "".join(page.read_text("utf-8") for page in pages)
    names = {*re.findall(r"(?<![/\w])gr_plugins(?:\.[A-Za-z]\w*)+", text)}
    for module, imported in re.findall(r"from (gr_plugins[\w.]*) import (.*)", text):
        names |= {f"{module}.{name}" for name in imported.split(", ")}
    assert len(names) > 25
    for name in names:
        assert resolve_name(name), name
