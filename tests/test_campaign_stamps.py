"""Which stored results a campaign may keep when code changes."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bilby.core.prior import DeltaFunction, LogUniform, Uniform
from bilby.gw.cosmology import set_cosmology

from gr_plugins.errors import InputError
from gr_plugins.pipeline.campaign import stamps, work
from gr_plugins.pipeline.campaign.plan import plan_events
from gr_plugins.pipeline.campaign.settings import parse_settings
from gr_plugins.pipeline.campaign.stamps import FORMAT_1_SIGNATURES, plain_signature
from gr_plugins.pipeline.stage import keeping_cosmology
from gr_plugins.report.campaign_cautions import cautions_of
from gr_plugins.results.stored import versions
from gr_plugins.theories import Parameter, Theory, get_theory
from gr_plugins.theories.signature import signature

B, N = Parameter("b", Uniform(0.01, 1)), Parameter("n", DeltaFunction(-7), setting=True)
GR, GRAVITON = "general_relativity", "massive_graviton"


def toy(factor=lambda f, binary, n: 1, **attributes):
    def phase(self, frequency, binary, b, n):
        return b * binary.velocity(frequency) ** n * factor(frequency, binary, n)

    return type("Toy", (Theory,), {"parameters": (B, N), "phase": phase, **attributes})()


CHANGES = {
    "a part in 10,000": toy(lambda f, binary, n: 1.0001),
    "sign": toy(lambda f, binary, n: -1),
    "below 4 Hz": toy(lambda f, binary, n: 1 + (f < 4)),
    "above 4 kHz": toy(lambda f, binary, n: 1 + (f > 4000)),
    "a resonance": toy(lambda f, binary, n: 1 + (abs(f - 400) < 10)),
    "light bodies": toy(lambda f, binary, n: 1 + (binary.mass_1 < 2)),
    "heavy bodies": toy(lambda f, binary, n: 1 + (binary.mass_2 > 200)),
    "spin": toy(lambda f, binary, n: 1 + (binary.chi_2 < -0.8)),
    "tides": toy(lambda f, binary, n: 1 + 1e-6 * binary.lambda_2),
    "distance": toy(lambda f, binary, n: 1 + (binary.redshift > 3)),
    "another setting": toy(lambda f, binary, n: 1 + (n == 2.5)),
    "amplitude": toy(amplitude=lambda self, f, binary, b, n: 1 + 0.01 * b),
    "LAL": toy(lal_parameters=lambda self, b, n: {"NonGRDChi2": b}),
    "derived": toy(derived=lambda self, binary, b, n: {"c": 2 * b}),
    "propagation": toy(propagation=True),
    "prior's range": toy(parameters=(replace(B, default_prior=Uniform(0.01, 2)), N)),
    "prior's shape": toy(parameters=(replace(B, default_prior=LogUniform(0.01, 1)), N)),
    "default setting": toy(parameters=(B, replace(N, default_prior=DeltaFunction(-5)))),
    "power": toy(parameters=(replace(B, power=2), N)),
}


def test_each_change_of_what_a_theory_does_changes_its_signature():
    by_signature = {signature(theory): name for name, theory in ({"": toy()} | CHANGES).items()}
    assert list(by_signature.values()) == ["", *CHANGES]


def test_last_bits_and_labels_do_not_change_a_signature():
    rng = np.random.default_rng(1)

    def last_bits(f, binary, n):
        return 1 + 1e-15 * rng.normal(size=np.shape(f * n))

    alike = [toy(), toy(reference="a paper"), *(toy(last_bits) for _ in range(10))]
    assert len({signature(theory) for theory in alike}) == 1


def test_a_theory_that_refuses_some_probes_is_still_told_apart():
    def refusing(size):
        def factor(f, binary, n):
            if np.any(binary.mass_1 > 100) or np.any(f > 2000):
                raise ValueError("outside the table")
            return size

        return toy(factor, parameters=(B, replace(N, setting=False)))

    assert signature(refusing(1)) == signature(refusing(1)) != signature(refusing(2))


def test_the_first_releases_theories_keep_their_signatures_in_any_cosmology():
    """A theory that is changed on purpose is left out here. Its format 1 results run again."""
    with keeping_cosmology():
        set_cosmology("WMAP9")
        now = {name: plain_signature(get_theory(name)) for name in FORMAT_1_SIGNATURES}
    assert now == FORMAT_1_SIGNATURES


def plan(text=""):
    settings = parse_settings(Path("c.ini"), f"[campaign]\nanalysis = a.ini\n{text}", {})
    [event] = plan_events(settings, Path("out").absolute())
    return event


def as_if_finished(event):
    work.keep_rows(event, [{"versions": ""} for _ in event.theories])
    for theory in event.theories:
        work.result_path(event, theory).parent.mkdir(exist_ok=True)
        work.result_path(event, theory).touch()
    return event


def mend(monkeypatch, name):
    theory = get_theory(name)
    phase = theory.phase
    monkeypatch.setattr(theory, "phase", lambda *args, **values: 10 * phase(*args, **values))


TWO = f"theories = {GRAVITON}, dchi_2\n"
INJECTED = "[settings]\ninjection-frequency-domain-source-model = binary_black_hole_2pn.varying_g\n"


@pytest.mark.parametrize(
    ("text", "mended", "again"),
    [
        (TWO, GRAVITON, [GRAVITON]),
        (TWO, "dchi_2", ["dchi_2"]),
        (TWO, "varying_g", []),
        (f"theories = {GRAVITON}, dchi_2_and_dchi_3\n", "dchi_3", ["dchi_2_and_dchi_3"]),
        (TWO + "[grid]\nlambda_g = inf\n", GRAVITON, [GRAVITON]),
        (TWO + "[grid]\nlambda_g = 1e16\n", GRAVITON, [GR, GRAVITON, "dchi_2"]),
        ("draws = 1\n[population]\nlambda_g = Uniform(1e16, 1e17)\n", GRAVITON, [GR, GRAVITON]),
        ("[grid]\ntheory = dchi_2\ndchi_2 = 0.5\n", "dchi_2", [GR, GRAVITON]),
        (INJECTED + "[grid]\ng_dot = 1\n", "varying_g", [GR, GRAVITON]),
    ],
)
def test_only_what_depends_on_a_mended_theory_runs_again(
    write_ini, monkeypatch, text, mended, again
):
    write_ini()
    before = as_if_finished(plan(text))
    mend(monkeypatch, mended)
    after = plan(text)
    assert [t for t in after.theories if after.signatures[t] != before.signatures[t]] == again
    assert work.finished(before)
    assert (work.finished(after) is None) == bool(again)
    assert work.outdated_code(after) == [mended] * bool(again)


@pytest.mark.parametrize("package", ["gr-plugins", "lalsimulation", "bilby", "bilby_pipe"])
def test_another_version_runs_everything_again_and_only_on_workers_that_have_it(
    write_ini, monkeypatch, package
):
    write_ini()
    before = as_if_finished(plan())
    with monkeypatch.context() as patch:
        patch.setitem(versions(), package, "99")
        after = plan()
        assert work.finished(after) is None
    assert all(after.signatures[name] != before.signatures[name] for name in (GR, GRAVITON))
    assert f"different code for the package {package}." in work.analyse_event(after).error


def test_another_version_of_a_plugin_runs_its_theory_again(write_ini, monkeypatch):
    write_ini()
    monkeypatch.setitem(stamps._plugins(), GRAVITON, {"the package toy": "1.0"})
    before = as_if_finished(plan())
    monkeypatch.setitem(stamps._plugins(), GRAVITON, {"the package toy": "1.1"})
    assert work.outdated_code(plan()) == ["the package toy"]
    assert plan().signatures[GR] == before.signatures[GR]


def test_a_sampler_resumes_only_from_checkpoints_of_the_same_code(write_ini, monkeypatch):
    write_ini()
    monkeypatch.setattr(work, "_analyse", lambda event: [])
    work.analyse_event(event := plan())
    (checkpoint := work.outputs_of(event).checkpoints(GRAVITON)).mkdir(parents=True)
    assert not work.analyse_event(plan()).error
    assert checkpoint.exists()
    monkeypatch.setitem(versions(), "bilby", "99")
    assert not work.analyse_event(plan()).error
    assert not checkpoint.exists()


def test_a_worker_with_other_code_for_a_theory_runs_nothing(write_ini, monkeypatch):
    write_ini()
    with monkeypatch.context() as patch:
        mend(patch, GRAVITON)
        event = plan()
    assert "different code for massive_graviton" in work.analyse_event(event).error
    assert not (event.folder / "result").exists()


def test_a_campaign_of_a_newer_format_is_left_alone(write_ini):
    write_ini()
    event = plan()
    event.folder.mkdir(parents=True)
    (event.folder / "rows.json").write_text(json.dumps({"key": [3]}))
    with pytest.raises(InputError, match="a newer gr-plugins wrote this"):
        work.finished(event)


def test_results_of_other_versions_are_a_caution():
    table = pd.DataFrame({"event": [*"abc"], "status": "finished", "cautions": "", "versions": "x"})
    assert cautions_of(table, "x") == []
    [caution] = cautions_of(table.assign(versions=["lal 6", "lal 7", "lal 6"]), "lal 7")
    assert ": 2 by lal 6. " in caution
