"""Our ini files, models, likelihood and sampler under stock bilby_pipe."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import bilby
import numpy as np
import pytest
from setups import SIGNAL

import gr_plugins
from gr_plugins.pipeline.export import export

THEORIES = ("general_relativity", "massive_graviton")
OURS = "likelihood-type = gr_plugins.inference.FastLikelihood\nsampler = gr_plugins\n"
# As strict as sbatch about its arguments, but it runs the script at once.
SBATCH = """#!/bin/bash
for option in "${@:1:$#-1}"; do
    [[ $option == --*=?* ]] || { echo "bad: $option" >&2; exit 1; }
done
bash "${@: -1}" >&2 && echo "Submitted batch job 1"
"""


def call(*command, cwd, **environment):
    path = os.pathsep.join([str(cwd), str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path} | environment
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def result_in(folder):
    [path] = Path(folder).glob("result/*_result.hdf5")
    return bilby.read_in_result(str(path))


def test_exported_files_give_runs_answer_and_combine_as_a_folder(write_ini, folder, command):
    ini = write_ini(
        detectors="[H1, I1]",
        psd_dict="{H1: aLIGOZeroDetHighPower, I1: aLIGOZeroDetHighPower}",
        distance_marginalization=True,
        sampler_kwargs=None,
        final_result=False,
    )
    expected = gr_plugins.run(ini, progress=False)
    assert "bilby_pipe a_massive_graviton.ini" in command("export", ini).stdout
    for theory, hypothesis in zip(THEORIES, expected.hypotheses, strict=True):
        call("bilby_pipe", f"a_{theory}.ini", "--local", cwd=folder / "pipe")
        result = result_in(f"pipe/a_{theory}")
        assert result.log_bayes_factor == pytest.approx(hypothesis.against_noise.value, abs=0.08)
    assert {"graviton_mass", "luminosity_distance", "phase"} <= {*result.posterior}
    common = json.loads(command("combine", "pipe", "--json", "--no-plots").stdout)["common"]
    assert common["limit"] == pytest.approx(expected.bound().limit, rel=0.15)


@pytest.mark.slow
def test_slurm_submissions_work(write_ini, folder):
    [ini, _] = export(write_ini(scheduler="slurm", final_result=False), "pipe")
    (folder / "pipe/sbatch").write_text(SBATCH)
    (folder / "pipe/sbatch").chmod(0o755)
    call("bilby_pipe", ini.name, cwd=folder / "pipe")
    [master] = folder.glob("pipe/*/submit/slurm_*_master.sh")
    call("bash", master, cwd=folder / "pipe")
    assert result_in("pipe/a_general_relativity").log_bayes_factor > 50


@pytest.mark.slow
def test_a_plain_ini_runs_on_bilbys_own_likelihood_and_sampler(write_ini, folder):
    signal = SIGNAL | {"luminosity_distance": 1500, "lambda_g": 3e15}
    free = {
        "lambda_g": "LogUniform(minimum=2e15, maximum=5e15)",
        "phase": "Uniform(minimum=0, maximum=2 * np.pi)",
    }
    ini = write_ini(
        signal | free,
        injection_dict=str(signal),
        n_simulation=1,
        phase_marginalization=True,
        final_result=False,
        sampler_kwargs="{nlive: 50, sample: unif, bound: single, check_point_plot: False}",
    )
    call("bilby_pipe", ini, "--local", cwd=folder)
    posterior = result_in("outdir").posterior
    assert posterior["lambda_g"].median() == pytest.approx(3e15, rel=0.02)
    assert posterior["phase"].nunique() > 20


@pytest.mark.slow
def test_calibration_envelopes_are_honoured_by_run_and_export(shared, folder):
    shutil.copytree(shared / "cases/GW150914", folder / "case", copy_function=shutil.copyfile)
    envelopes = {d: shared / f"data/calibration/IMRPhenomPv3HM_{d}_cal.txt" for d in ("H1", "L1")}
    with (folder / "case/analysis.ini").open("a") as ini:
        ini.write("calibration-model = CubicSpline\nfinal-result = False\n")
        ini.write(
            f"spline-calibration-envelope-dict = {{H1: {envelopes['H1']}, L1: {envelopes['L1']}}}\n"
        )
    analysis = gr_plugins.run("case/analysis.ini", seed=1, progress=False)
    assert analysis.gr.record["path"] == "fast"
    assert 0.005 < analysis.gr.posterior["recalib_L1_amplitude_4"].std() < 0.1
    [gr, _] = export("case/analysis.ini", "pipe")
    call("bilby_pipe", gr.name, "--local", cwd=folder / "pipe")
    found = result_in("pipe/GW150914_general_relativity").log_bayes_factor
    assert found == pytest.approx(analysis.gr.against_noise.value, abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "ln_b", "level", "point", "tolerances"),
    [
        ("gr_signal", 150.67, 0.05, 15.81, (0.25, 0.08)),
        ("graviton_signal", 148.97, 0.5, 15.227, (0.3, 0.02)),
        ("GW150914", 262.74, 0.1, 15.92, (0.4, 0.05)),
        ("GW151226", 49.13, 0.1, 15.618, (0.4, 0.05)),
    ],
)
def test_reference_cases_under_bilby_pipe(shared, folder, case, ln_b, level, point, tolerances):
    shutil.copytree(shared / "cases" / case, folder / "case", copy_function=shutil.copyfile)
    ini = folder / "case/analysis.ini"
    text = ini.read_text().replace("accounting = none", "")  # bilby_pipe fails on that tag
    ini.write_text(f"{text}{OURS}distance-marginalization = True\nsampling-seed = 1\n")
    call("bilby_pipe", "analysis.ini", "--local", cwd=folder / "case")
    result = result_in("case/outdir")
    found = np.log10(result.posterior["lambda_g"].quantile(level))
    print(case, result.log_bayes_factor, found)
    assert result.log_bayes_factor == pytest.approx(ln_b, abs=tolerances[0])
    assert found == pytest.approx(point, abs=tolerances[1])


@pytest.mark.slow
def test_a_dag_on_a_real_htcondor_pool(htcondor_pool, write_ini, folder):
    settings = {"request_memory": 1, "request_memory_generation": 1, "request_disk": 0.1}
    [_, ini] = export(write_ini(**settings), "pipe")
    call("bilby_pipe", ini.name, "--submit", cwd=folder / "pipe")
    [log] = folder.glob("pipe/*/submit/dag_*.dagman.log")
    call("condor_wait", "-wait", "240", log, cwd=folder)
    assert result_in("pipe/a_massive_graviton").log_bayes_factor > 50
    assert list(folder.glob("pipe/a_massive_graviton/final_result/*_result.hdf5"))
