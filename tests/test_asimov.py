"""The asimov pipeline. Jobs are submitted only to a stand-in for sbatch."""

import json
import os
import re
import shlex
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import setups
from gwpy.timeseries import TimeSeries

from gr_plugins.asimov.blueprint import Blueprint
from gr_plugins.asimov.job import job_of
from gr_plugins.asimov.settings import check, ini_text
from gr_plugins.errors import InputError
from gr_plugins.pipeline.preparation import prepared

DETECTORS = ["H1", "L1"]
EVENT = {
    "event time": setups.TIME,
    "interferometers": DETECTORS,
    "data": {
        "segment length": 8,
        "data files": {name: f"my data/{name}.hdf5" for name in DETECTORS},
    },
    "quality": {"minimum frequency": {"H1": 20, "L1": 22, "V1": 30}},
    "likelihood": {"sample rate": 512, "roll off time": 0.4},
    "priors": {
        "chirp mass": {"type": "Uniform", "minimum": 11, "maximum": 13},
        "symmetric mass ratio": {"type": "Uniform", "minimum": 0.1, "maximum": 0.25},
        "luminosity distance": {"minimum": 50, "maximum": "4e3"},
        "psi": {"type": "Uniform"},
    },
}
ANALYSIS = {
    "theories": ["massive_graviton"],
    "likelihood": {"frequency domain source model": setups.GR},
    "sampler": {"sampler kwargs": {"samples": 500}, "seed": 1},
    "scheduler": {"accounting group": "ligo.dev.o4.cbc.testgr.tiger", "request memory": "2 GB"},
}
PSDS = {name: f"my data/{name}_psd.txt" for name in DETECTORS}


@pytest.fixture
def data(folder):
    (folder / "my data").mkdir()
    for ifo in setups.network()[0]:
        strain = np.tile(ifo.time_domain_strain, 3)  # simulated data are periodic
        series = TimeSeries(
            strain, t0=ifo.start_time - 8, sample_rate=512, name=f"{ifo.name}:STRAIN"
        )
        series.write(folder / f"my data/{ifo.name}.hdf5")
        psd = np.transpose([ifo.frequency_array, ifo.power_spectral_density_array])
        np.savetxt(PSDS[ifo.name], psd[ifo.frequency_array >= 15])
    envelope = [[f, 1.02, 0.01, 0.99, -0.02, 1.05, 0.04] for f in (10, 30, 100, 200, 300)]
    np.savetxt("envelope.txt", envelope)
    return folder


def rendered(changes, assets=None, scheduler="htcondor"):
    """The ini text and the job, with these settings changed by their dotted paths."""
    meta = deepcopy(EVENT | ANALYSIS | {"likelihood": EVENT["likelihood"] | ANALYSIS["likelihood"]})
    for path, value in changes.items():
        *sections, key = path.split(".")
        place = meta
        for section in sections:
            place = place.setdefault(section, {})
        place[key] = value
    blueprint = Blueprint(meta)
    job = job_of(blueprint, Path("it's $(here).ini"), Path(meta.get("rundir", "run")), scheduler)
    assets = {"psds": PSDS} if assets is None else assets
    text = ini_text(blueprint, "a", Path("run"), assets, [Path()])
    blueprint.refuse_unread()
    check(text, job.theories)
    return text, job


def test_a_blueprints_settings_take_effect(data):
    envelopes = dict.fromkeys(DETECTORS, "envelope.txt")
    changes = {
        "data.data files": {},
        "data.calibration": envelopes | {"correction type": {"H1": "data", "L1": "template"}},
        "likelihood.frequency domain source model": None,
        "likelihood.post trigger time": 1,
        "likelihood.maximum frequency": 200,
        "likelihood.start frequency": 15,
        "likelihood.calibration": {"sample": True, "nodes": 5},
        "likelihood.marginalization": {"distance": True},
        "waveform": {"approximant": "IMRPhenomXP", "reference frequency": 50},
        "cosmology": "Planck15_LAL",
        "priors.luminosity distance.type": "bilby.gw.prior.UniformSourceFrame",
        "priors.mass 1": {"minimum": 1, "maximum": 90},
        **{f"priors.spin {body}": {"maximum": 0.8} for body in "12"},
        **{f"priors.tilt {body}": {"type": "Sine"} for body in "12"},
        **{f"priors.phi {pair}": {"type": "Uniform"} for pair in ("12", "jl")},
        "priors.ra": 1.3,
        "scheduler.osg": False,
        "likelihood.iterations": 100_000,
    }
    assets = {"psds": PSDS, "frames": {k: [v] for k, v in EVENT["data"]["data files"].items()}}
    Path("a.ini").write_text(rendered(changes, assets)[0])
    with prepared("a.ini", theories=["massive_graviton"]) as plan:
        exact, priors = plan.jobs[0].exact, plan.jobs[0].priors
    bands = [(ifo.minimum_frequency, ifo.maximum_frequency) for ifo in exact.interferometers]
    assert bands == [(20, 200), (22, 200)]
    assert exact.interferometers.start_time == setups.TIME - 7
    arguments = exact.waveform_generator.waveform_arguments
    keys = ("waveform_approximant", "reference_frequency", "minimum_frequency")
    assert [arguments[key] for key in keys] == ["IMRPhenomXP", 50, 15]
    assert priors["luminosity_distance"].cosmology.name == "Planck15_LAL"
    assert [priors[key].maximum for key in ("a_2", "mass_1", "ra")] == [0.8, 90, 1.3]
    assert priors["recalib_H1_phase_4"].mu == pytest.approx(-0.01)
    assert priors["recalib_L1_phase_4"].mu == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        ("theories", None, "there is no 'theories'"),
        ("theories", ["massive_gravity"], "Did you mean massive_graviton"),
        ("theory", "ppe", "cannot act on 'theory'"),
        ("event time", "soon", "'event time' is set, but it is not a number"),
        ("likelihood.roq", {"folder": "basis"}, "cannot act on 'likelihood.roq.folder'"),
        ("likelihood.sample rat", 512, "cannot act on 'likelihood.sample rat'"),
        ("likelihood.segment start", setups.TIME - 4, "'likelihood.segment start'"),
        ("likelihood.calibration.sample", True, "no envelope for H1, L1"),
        ("quality.minimum frequency", {"H1": 20}, "for each of H1, L1"),
        ("injection", {"mass 1": 30}, "cannot act on 'injection'"),
        ("scheduler.osg", True, "cannot act on 'scheduler.osg'"),
        ("scheduler.queue", "short", "cannot act on 'scheduler.queue'"),
        ("scheduler.request memory", 8, "as in 8 GB"),
        ("data.data files.L1", "lost.gwf", "there is no file lost.gwf"),
        ("data.data files.L1", None, "no data for L1"),
        ("priors.chirp mass.type", "Unifrm", "'priors.chirp mass': .*Did you mean Uniform"),
        ("priors.chi 1", {"minimum": 0}, "'priors.chi 1' is set, but it has no type"),
        ("waveform.approximant", "IMRPhenomD\nzero-noise = True", "'waveform.approximant'"),
        ("scheduler.accounting group", "a\nqueue 9", "'scheduler.accounting group'"),
        ("rundir", "run/$(here)", "Set 'rundir'"),
    ],
)
def test_a_setting_that_cannot_act_is_refused_by_name(data, path, value, cause):
    with pytest.raises(InputError, match=cause):
        rendered({path: value})


def test_a_psd_length_is_in_seconds(data):
    assert "psd-length = 4\n" in rendered({"likelihood.psd length": 32}, {})[0]
    with pytest.raises(InputError, match="psd length"):
        rendered({"likelihood.psd length": 8}, {})


def test_text_stays_text_in_the_script(data):
    note = "it's $(touch made) `touch made`"
    script = rendered({"scheduler.environment variables": {"NOTE": note}})[1].script
    start, _, command = script.partition("exec ")
    assert shlex.split(command)[1:3] == ["run", "it's $(here).ini"]
    (data / "run").mkdir()
    assert call("sh", "-c", start + "printenv NOTE") == note + "\n"
    assert not list(data.rglob("made"))


def call(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


NOISE = f"""
from asimov.pipeline import Pipeline

class Noise(Pipeline):
    name = "noise"

    def collect_assets(self):
        return {{"psds": {PSDS}}}
"""
SESSION = """
import json, subprocess, asimov, htcondor2
from asimov.olivaw import olivaw

for line in ("apply -f all.yaml", "manage build submit --dryrun", "manage submit"):
    olivaw(line.split(), standalone_mode=False)
subprocess.run(["bash", "submitted.sh"], check=True)
olivaw(["monitor"], standalone_mode=False)

analyses = {each.name: each for each in asimov.current_ledger.get_event("GW0")[0].analyses}
pipeline = analyses["graviton"].pipeline
asimov.config.set("scheduler", "type", "htcondor")
submit = htcondor2.Submit(pipeline.build_dag().to_htcondor())
statuses = {name: each.status for name, each in analyses.items()}
print(json.dumps([statuses, pipeline.collect_assets(), dict(submit)]))
"""
"""asimov's commands in one process, since each takes seconds to start."""


@pytest.fixture
def project(data, monkeypatch):
    """With stand-ins for SLURM's commands, and for a pipeline that makes PSDs."""
    pytest.importorskip("asimov")
    tools = data / "tools"
    (tools / "noise-1.dist-info").mkdir(parents=True)
    (tools / "noise-1.dist-info/METADATA").write_text("Name: noise\nVersion: 1\n")
    (tools / "noise-1.dist-info/entry_points.txt").write_text(
        "[asimov.pipelines]\nnoise = noise:Noise\n"
    )
    (tools / "noise.py").write_text(NOISE)
    sbatch = f'cp "$1" {shlex.quote(str(data))}/submitted.sh; echo Submitted batch job 77'
    for name, text in {"sbatch": sbatch, "squeue": "", "sacct": "", "conda": "exit 1"}.items():
        (tools / name).write_text(f"#!/bin/sh\n{text}\n")
        (tools / name).chmod(0o755)
    programs = Path(sys.executable).parent
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, (tools, programs, os.environ["PATH"]))))
    monkeypatch.setenv("PYTHONPATH", str(tools))
    monkeypatch.setenv("HOME", str(data))
    monkeypatch.setenv("CONDOR_CONFIG", "ONLY_ENV")
    # With an older git, such as 2.39, asimov cannot find the branch of an event's repository.
    (data / ".config/asimov").mkdir(parents=True)
    (data / ".config/asimov/asimov.conf").write_text("[general]\nevent_git = false\n")
    call(sys.executable, "-c", "from asimov.cli.project import init; init(['Test'])")
    return data


def test_a_project_from_blueprints_to_results(project):
    analysis = {"kind": "analysis", "event": "GW0", "pipeline": "gr_plugins", "needs": ["psds"]}
    blueprints = [
        {"kind": "event", "name": "GW0", **EVENT},
        {"kind": "analysis", "event": "GW0", "name": "psds", "pipeline": "noise"}
        | {"status": "uploaded"},
        analysis | ANALYSIS | {"name": "graviton"},
        analysis | ANALYSIS | {"name": "refused", "waveform": {"maximum mode": 4}},
        analysis | ANALYSIS | {"name": "failed", "status": "running", "scheduler": {"job id": 76}},
    ]
    Path("all.yaml").write_text("\n---\n".join(map(json.dumps, blueprints)))
    said = call(sys.executable, "-c", SESSION)
    assert "GW0_refused: gr_plugins cannot act on 'waveform.maximum mode'" in said
    assert "Would submit" in said and said.count("Submitted GW0/") == 1
    submitted = Path("submitted.sh").read_text()
    assert "--account=ligo.dev.o4.cbc.testgr.tiger\n" in submitted and "--mem=2048\n" in submitted

    statuses, assets, submit = json.loads(said.splitlines()[-1])
    assert (statuses["graviton"], statuses["failed"]) == ("finished", "stuck")
    assert [Path(path).name for path in assets["samples"]] == [
        f"GW0_graviton_{name}_result.hdf5" for name in ("general_relativity", "massive_graviton")
    ]
    assert all(Path(path).is_file() for path in (*assets.pop("samples"), *assets.values()))
    ini = Path(assets["config"]).read_text()
    assert re.search(r"psd-dict = \{H1: /.*/my data/H1_psd.txt, L1: ", ini)
    assert "maximum-frequency = {H1: 224.0, L1: 224.0}" in ini
    assert "massive_graviton" in json.loads(Path(assets["summary"]).read_text())
    assert submit["accounting_group"] == "ligo.dev.o4.cbc.testgr.tiger"
    assert Path(submit["executable"]).name == "job.sh" and "arguments" not in submit
