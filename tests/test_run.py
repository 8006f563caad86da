"""The command, as users meet it."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import bilby
import h5py
import numpy as np
import pytest
from setups import ANGLES, SIGNAL, TIME

import gr_plugins
from gr_plugins.pipeline import hypothesis, outputs
from gr_plugins.pipeline.ini import write_lines
from gr_plugins.pipeline.preparation import prepared
from gr_plugins.problem.fingerprint import fingerprint

EXAMPLES = Path(__file__).parents[1] / "examples"
RESULT = "outdir/result/a_massive_graviton_result.hdf5"
LAL_MODEL = "gr_plugins.sources.binary_black_hole.massive_graviton"
ONLY_LAMBDA_G = {k: v for k, v in SIGNAL.items() if k != "phase"} | {"luminosity_distance": 1500}


def test_the_readmes_first_command_finds_the_graviton(command, folder):
    outcome = command("run", EXAMPLES / "massive_graviton/analysis.ini", "--seed", 1, "--json")
    found = json.loads(outcome.stdout)["massive_graviton"]
    assert found["ln_bayes_factor_vs_gr"]["value"] > 10
    [bound] = found["bounds"]
    assert 7e14 < bound["lower"] < 1e15 < bound["upper"] < 1.5e15
    assert (bound["level"], bound["prior"][:10]) == (0.9, "LogUniform")
    assert (folder / "outdir/result/simulated_massive_graviton_corner.png").stat().st_size > 20000


@pytest.mark.slow
def test_the_python_example_runs(folder):
    assert runpy.run_path(EXAMPLES / "simulated_event.py")["analysis"].bound().median < 2e15


def test_results_are_bilbys_and_open_without_the_package(command, write_ini):
    assert "at 90% credibility" in command("run", write_ini()).stdout
    script = (
        "import sys; sys.modules['gr_plugins'] = None; import bilby;"
        f"r = bilby.read_in_result('{RESULT}');"
        "print(r.log_bayes_factor, r.priors['lambda_g'].minimum)"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    result = bilby.read_in_result(RESULT)
    assert list(map(float, printed.stdout.split())) == [result.log_bayes_factor, 10**14.5]
    assert result.log_evidence == pytest.approx(result.log_bayes_factor + result.log_noise_evidence)
    wanted = {*ANGLES, "geocent_time", "lambda_g", "mass_1", "graviton_mass", "H1_optimal_snr"}
    assert all(result.posterior[key].nunique() > 100 for key in wanted)
    assert result.injection_parameters["network_snr"] == pytest.approx(15)


def test_another_prior_needs_no_new_run(command, write_ini):
    analysis = gr_plugins.run(write_ini(), progress=False)
    prior = "LogUniform(minimum=10**14.5, maximum=1e18)"
    found = json.loads(
        command("reweight", RESULT, "--prior", prior, "--level", 0.95, "--json").stdout
    )
    assert found["ln_bayes_factor_vs_gr"]["value"] == analysis.ln_bayes_factor_vs_gr(prior).value
    assert found["bounds"][0]["limit"] == analysis.bound(0.95, prior).limit < analysis.bound().limit
    own = gr_plugins.read_result(RESULT).ln_bayes_factor_vs_gr(
        "gr_plugins.priors.InverseWavelength()"
    )
    assert own.value == pytest.approx(analysis.ln_bayes_factor_vs_gr().value, abs=1e-6)
    refused = command("reweight", RESULT, "--prior", "LogUniform(minimum=1e13, maximum=1e18)")
    assert refused.exit_code == 1
    assert "reaches beyond" in refused.stderr


def test_a_newer_format_is_refused(write_ini):
    gr_plugins.run(write_ini(), progress=False)
    with h5py.File(RESULT, "r+") as file:
        file["meta_data/gr_plugins/format_version"][()] = 99
    with pytest.raises(gr_plugins.InputError, match="Upgrade"):
        gr_plugins.read_result(RESULT)


def test_two_cores_and_an_untidy_ini_change_nothing(write_ini, folder):
    expected = gr_plugins.run(write_ini(), progress=False).ln_bayes_factor_vs_gr()
    text = (folder / write_ini(request_cpus=2, request_memory=4, scheduler="slurm")).read_text()
    text = text.replace("duration =", "Duration\t=").replace("prior-file", "prior_file")
    moved = folder / "é vent"
    moved.mkdir()
    (folder / "a.prior").rename(moved / "a.prior")
    (moved / "b.ini").write_bytes(("\ufeff" + text.replace("\n", "\r\n\r\n")).encode())
    assert gr_plugins.run(moved / "b.ini", progress=False).ln_bayes_factor_vs_gr() == expected


def test_a_changed_prior_is_run_again_and_the_old_result_kept(write_ini, folder):
    gr_plugins.run(write_ini(), progress=False)
    gr_plugins.run(
        write_ini({"lambda_g": "LogUniform(minimum=1e16, maximum=1e17)"}), progress=False
    )
    assert gr_plugins.read_result(RESULT).posterior["lambda_g"].max() < 1e17
    [old] = folder.glob("outdir/superseded/*/a_massive_graviton_result.hdf5")
    assert gr_plugins.read_result(old).posterior["lambda_g"].max() > 1e19


@pytest.mark.parametrize("step", [(hypothesis, "infer"), (os, "fsync")])
def test_an_interrupted_run_leaves_nothing_that_looks_finished(
    write_ini, folder, monkeypatch, step
):
    gr_plugins.run(write_ini(), progress=False)

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(*step, interrupt)
    with pytest.raises(KeyboardInterrupt):
        gr_plugins.run(write_ini(generation_seed=5), progress=False)
    assert not list(folder.glob("outdir/result/*"))
    assert len(list(folder.glob("outdir/superseded/*/*"))) == 10  # with the page and figures


def test_two_runs_cannot_write_one_label(command, write_ini):
    with outputs.Outputs("outdir", "a", ["massive_graviton"]).claimed():
        assert "another run" in command("run", write_ini()).stderr


@pytest.mark.parametrize(
    ("priors", "settings", "message"),
    [
        ({"dchi2": "Uniform(minimum=-1, maximum=1)"}, {}, "no parameter dchi2"),
        ({"chi_1": "Uniform(minimum=-1, maximum=1)"}, {}, "no parameter chi_1"),
        ({"chirp_mass": None}, {}, "masses need two priors"),
        ({"luminosity_distance": None}, {}, "no prior for luminosity_distance"),
        ({"mass_1": "Uniform(minimum=5, maximum=50)"}, {}, "one would be ignored"),
        ({"mass1": "Constraint(minimum=5, maximum=50)"}, {}, "constraint on mass1"),
        ({"mass_1": "Constraint(minimum=500, maximum=600)"}, {}, "leave almost none"),
        ({"lambda_g": "Uniform(minimum=0, maximum=1e18)"}, {}, "lambda_g reaches zero"),
        ({"geocent_time": "Uniform(minimum=-0.1, maximum=0.1)"}, {}, "outside the data"),
        ({}, {"frequency_domain_source_model": LAL_MODEL + "s"}, "no theory massive_gravitons"),
        ({}, {"frequency_domain_source_model": "sinegaussian"}, "sinegaussian is not"),
        ({}, {"frequency_domain_source_model": LAL_MODEL}, "no prior for chi_1"),
        (
            {"chi_1": 0.3, "chi_2": 0, "phi_12": "Uniform(minimum=0, maximum=6)"},
            {"frequency_domain_source_model": LAL_MODEL, "waveform_approximant": "IMRPhenomXAS"},
            "sampling phi_12 would not change",
        ),
        ({}, {"waveform_approximant": "IMRPhenomXYZ"}, "approximant IMRPhenomXYZ"),
        ({}, {"waveform_approximant": "IMRPhenomD"}, "waveform-approximant is set"),
        ({}, {"distance_marginalisation": True}, "no ini key distance-marginalisation"),
        ({}, {"dur": 4}, "no ini key dur"),
        ({}, {"duration": "long"}, "duration"),
        ({}, {"prior_file": "absent.prior"}, "absent.prior: there is no such file"),
        ({}, {"psd_dict": "{H1: absent.txt}"}, "absent.txt: there is no such file"),
        ({}, {"psd_dict": "{V1: AdvVirgo}"}, "PSD for V1"),
        (
            {},
            {"gaussian_noise": None, "data_dict": "{H1: a.hdf5, L1: b.hdf5}"},
            "a.hdf5: there is no",
        ),
        ({}, {"gaussian_noise": None}, "no data for H1"),
        ({}, {"detectors": "[H1, X9]"}, "no detector X9"),
        ({}, {"sampler": "magic"}, "no sampler magic"),
        ({}, {"sampler_kwargs": "{n_eff: 100}"}, "no setting n_eff"),
        ({}, {"sampler": "dynesty", "sampler_kwargs": "{nlives: 100}"}, "nlives"),
        ({}, {"epsilon": 0.1}, "epsilon"),
        ({}, {"cosmology": "Flat"}, "cosmology"),
        (
            {"chirp_mass": "Uniform(minimum=1, maximum=15)"},
            {"enforce_signal_duration": True},
            "longer than the data",
        ),
        (
            {},
            {"injection_dict": str(SIGNAL | {"network_snr": 15, "lambda_g": 3.2e14})},
            "longer than the segment",
        ),
    ],
)
def test_bad_input_is_refused_by_name(command, write_ini, folder, priors, settings, message):
    outcome = command("run", write_ini(priors, **settings))
    assert outcome.exit_code == 1
    assert message in outcome.stderr
    assert not list(folder.glob("outdir/result/*"))


@pytest.mark.slow
def test_what_the_fast_path_cannot_do_goes_to_bilby_and_says_so(command, write_ini):
    settings = {"injection_dict": str(ONLY_LAMBDA_G | {"phase": 1.0}), "zero_noise": True}
    phase = "PowerLaw(alpha=0, minimum=0, maximum=2 * np.pi)"
    fast = gr_plugins.run(write_ini(ONLY_LAMBDA_G, gaussian_noise=None, **settings), progress=False)
    # The same prior, but in a form that the fast path does not integrate.
    ini = write_ini(
        ONLY_LAMBDA_G | {"delta_phase": phase, "psi": "Uniform(minimum=0.69, maximum=0.71)"},
        gaussian_noise=None,
        sampler="nautilus",
        sampler_kwargs="{nlive: 200, n_eff: 1000, n_networks: 0}",
        **settings,
    )
    outcome = command("run", ini)
    assert "uses bilby's exact likelihood" in outcome.stdout
    assert "delta_phase is sampled" in outcome.stdout
    exact = gr_plugins.read_result(RESULT)
    assert exact.record["path"] == "exact"
    assert exact.against_noise.value == pytest.approx(fast.theory.against_noise.value, abs=0.2)
    assert np.log10(exact.bound().limit / fast.bound().limit) == pytest.approx(0, abs=0.2)


def test_a_named_likelihood_never_marginalises_distance_under_the_graviton(write_ini):
    ini = write_ini(
        ONLY_LAMBDA_G | {"luminosity_distance": "Uniform(minimum=500, maximum=4000)"},
        likelihood_type="GravitationalWaveTransient",
        sampler="nautilus",
        sampler_kwargs="{nlive: 200, n_eff: 300, n_networks: 0}",
    )
    jobs = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gr_plugins.pipeline.run.execute", lambda planned, *_: jobs.extend(planned))
        Path(ini).write_text(Path(ini).read_text() + "distance-marginalization = True\n")
        gr_plugins.run(ini)
    flags = [hypothesis.safe_marginalisation(job, print) for job in jobs]
    assert [f["distance_marginalization"] for f in flags] == [True, False]


def test_data_without_a_signal_are_flagged(write_ini):
    analysis = gr_plugins.run(write_ini(injection_dict=None, trigger_time=TIME), progress=False)
    assert any("no clear signal" in note for note in analysis.cautions)


@pytest.mark.parametrize(
    ("case", "gr", "graviton", "level", "point", "tolerance"),
    [
        ("gr_signal", 150.87, 150.67, 0.05, 15.81, 0.08),
        pytest.param("graviton_signal", None, 148.97, 0.5, 15.227, 0.02, marks=pytest.mark.slow),
        ("GW150914", 264.25, 262.74, 0.1, 15.92, 0.05),
        pytest.param("GW151226", 50.52, 49.13, 0.1, 15.618, 0.05, marks=pytest.mark.slow),
    ],
)
def test_reference_cases(shared, tmp_path, case, gr, graviton, level, point, tolerance):
    ini = shared / "cases" / case / "analysis.ini"
    analysis = gr_plugins.run(ini, outdir=tmp_path, seed=0, progress=False)
    assert gr is None or analysis.gr.against_noise.value == pytest.approx(gr, abs=0.25)
    assert analysis.theory.against_noise.value == pytest.approx(graviton, abs=0.25)
    assert np.log10(analysis.bound(1 - level).limit) == pytest.approx(point, abs=tolerance)


def test_the_gw150914_example_from_32_second_files_without_a_psd(shared, folder):
    files = shared / "cases/GW150914"
    text = (
        (EXAMPLES / "GW150914/analysis.ini").read_text().replace("channel-dict", "# channel-dict")
    )
    (folder / "a.ini").write_text(
        f"{text}data-dict = {{H1: {files}/H-*.hdf5, L1: {files}/L-*.hdf5}}"
    )
    analysis = gr_plugins.run("a.ini", seed=1, progress=False)
    assert 29 < analysis.gr.posterior["chirp_mass"].median() < 33
    assert 5e15 < analysis.bound().limit < 2e16


def test_many_theories_share_one_gr_run(command, write_ini, folder):
    ini = write_ini({"dchi_3": "Uniform(minimum=-2, maximum=2)"})
    theories = ["dchi_3", "massive_graviton"]
    together = gr_plugins.run(ini, theories=theories, progress=False)
    assert together["dchi_3"].bound().prior == "Uniform(minimum=-2, maximum=2)"
    assert "lambda_g" not in together["dchi_3"].posterior
    assert "ln B against GR" in str(together)
    assert (folder / "outdir/result/a_theories_violin.png").exists()
    combined = command("combine", "outdir", "--parameter", "dchi_3", "--json", "--no-plots")
    expected = together["dchi_3"].ln_bayes_factor_vs_gr().value
    found = json.loads(combined.stdout)["common"]["ln_bayes_factor_vs_gr"]
    assert found == pytest.approx(expected, abs=0.25)

    alone = gr_plugins.run(write_ini(), progress=False).ln_bayes_factor_vs_gr()
    difference = together["massive_graviton"].ln_bayes_factor_vs_gr() - alone
    assert abs(difference.value) < 4 * difference.error
    assert (
        "no parameter dchi_3"
        in command("run", write_ini({"dchi_3": 1}), "--theories", "dchi_2").stderr
    )


def test_a_head_start_from_gr_does_not_hide_a_far_deviation(write_ini):
    model = "gr_plugins.sources.binary_black_hole_2pn.dchi_2"
    ini = write_ini(
        {"dchi_2": "Uniform(minimum=-10, maximum=10)"},
        frequency_domain_source_model=model,
        injection_dict=SIGNAL | {"network_snr": 25, "dchi_2": -6},
    )
    alone = gr_plugins.run(ini, progress=False).theory
    together = gr_plugins.run(ini, theories=["dchi_2", "dchi_3"], progress=False)["dchi_2"]
    assert together.bound(0.999).lower < -6 < together.bound(0.999).upper < 0
    difference = together.against_noise - alone.against_noise
    assert abs(difference.value) < 4 * difference.error


def test_spaces_accents_and_separators_in_real_inputs_change_nothing(shared, folder):
    odd = folder / "données d'été"
    odd.mkdir()
    strain = {d: next(shared.glob(f"data/strain/*{d}*1128678884*.hdf5")) for d in ("H1", "L1")}
    envelopes = {d: shared / f"data/calibration/IMRPhenomPv3HM_{d}_cal.txt" for d in strain}
    for d, file in strain.items():
        (odd / file.name).write_bytes(file.read_bytes())
        np.savetxt(odd / f"{d} cal.csv", np.loadtxt(envelopes[d]), delimiter=",", newline="\r\n")
    moved = {d: odd / strain[d].name for d in strain}, {d: odd / f"{d} cal.csv" for d in strain}
    found = []
    for data, calibration in ((strain, envelopes), moved):
        settings = {"detectors": list(strain), "trigger-time": 1128678900.44, "data-dict": data}
        settings["frequency-domain-source-model"] = "binary_black_hole.dchi_2"
        settings |= {"calibration-model": "CubicSpline", "prior-file": "aligned_heavy"}
        write_lines(odd / "à.ini", settings | {"spline-calibration-envelope-dict": calibration})
        with prepared(odd / "à.ini") as plan:
            job = plan.jobs[0]
            found.append((fingerprint(job.exact, job.priors, None), len(job.priors)))
    assert found[0] == found[1]
    assert found[0][1] > 40


def test_a_prior_that_allows_only_strong_gravitons_agrees_with_a_wide_runs_tail(write_ini):
    wide = gr_plugins.run(write_ini(sampler_kwargs=None), progress=False).theory
    prior = f"LogUniform(minimum=4e14, maximum={0.8 * wide.bound(0.99).limit})"
    narrow = gr_plugins.run(write_ini({"lambda_g": prior}), progress=False).theory
    direct, reweighted = narrow.ln_bayes_factor_vs_gr(), wide.ln_bayes_factor_vs_gr(prior=prior)
    assert direct.value < -2
    assert abs(direct.value - reweighted.value) < 4 * np.hypot(direct.error, reweighted.error)


@pytest.mark.parametrize("samples", ["many", 0, 1e10])
def test_a_senseless_number_of_samples_is_refused(command, write_ini, samples):
    outcome = command("run", write_ini(sampler_kwargs=f"{{samples: {samples}}}"))
    assert "samples must be a number from 100" in outcome.stderr


def test_a_large_table_given_as_the_ini_is_refused_unparsed(command, folder):
    (folder / "chain.txt").write_text("0.25 0.5\n" * 1_200_000)
    assert "chain.txt: the limit is 10 MiB" in command("run", "chain.txt").stderr
