"""Finished samples are never lost, and each stored row gives its ln L again."""

import pickle
import subprocess
import sys
from pathlib import Path

import bilby
import numpy as np
import pytest
from bilby.core.prior import Uniform
from setups import ANGLES, GRAVITON, SIGNAL, TIME, generator, network, priors

import gr_plugins
from gr_plugins.detectors import Segment, inject, simulated_network
from gr_plugins.inference import FastLikelihood, cautions
from gr_plugins.pipeline import analysis, hypothesis
from gr_plugins.pipeline.hypothesis import Method
from gr_plugins.report import run_page
from gr_plugins.sources import find_model

FIXED = {key: SIGNAL[key] for key in ("chirp_mass", "symmetric_mass_ratio")}
NAUTILUS = Method("nautilus", {"n_live": 100, "n_eff": 100, "n_networks": 0}, exact=True)
QUICK = Method(sampler_settings={"samples": 200})


def fail(*_, **__):
    raise ZeroDivisionError("on purpose")


def test_a_check_or_figure_that_fails_costs_nothing_else(write_ini, folder, monkeypatch):
    monkeypatch.setattr(cautions, "misfits", fail)
    monkeypatch.setattr(run_page, "corner_plot", fail)
    found = gr_plugins.run(write_ini(FIXED), progress=False)
    assert "the check of the residuals failed (ZeroDivisionError" in found.cautions[0]
    assert all(path.exists() for path in found.files)
    page = (folder / "outdir/result/a_massive_graviton_report.html").read_text()
    assert "This part failed" in page
    assert "Settings and versions" in page
    assert not (folder / "outdir/unchecked").exists()


def test_samples_outlive_any_later_failure(command, write_ini, folder, monkeypatch):
    def run_out(*_, **__):
        raise MemoryError

    monkeypatch.setattr(analysis, "record_context", run_out)
    outcome = command("run", write_ini(FIXED))
    assert "the memory ran out" in outcome.stderr
    assert "The finished samples are in" in outcome.stderr
    saved = gr_plugins.read_result(folder / "outdir/unchecked/a_massive_graviton_result.hdf5")
    assert len(saved.posterior) == 500
    assert "before it had checked" in saved.record["cautions"][0]
    assert not list(folder.glob("outdir/result/*"))


def test_bilbys_samples_outlive_a_failed_conversion(write_ini, folder, monkeypatch):
    monkeypatch.setattr(hypothesis, "generate_all_parameters", fail)
    ini = write_ini(
        SIGNAL,
        likelihood_type="GravitationalWaveTransient",
        sampler="nautilus",
        sampler_kwargs="{nlive: 100, n_eff: 100, n_networks: 0}",
    )
    with pytest.raises(ZeroDivisionError):
        gr_plugins.run(ini, progress=False)
    [saved] = folder.glob("outdir/checkpoints/*/*/as_sampled_result.hdf5")
    assert bilby.read_in_result(saved).log_bayes_factor > 50


def test_pages_move_with_the_results_that_they_describe(write_ini, folder):
    def run(theories, seed):
        gr_plugins.run(write_ini(FIXED, generation_seed=seed), theories=theories, progress=False)
        return {path.name for path in folder.glob("outdir/result/*")}

    run(["dchi_2", "massive_graviton"], 4)
    same_data = run(["massive_graviton"], 4)
    assert {name for name in same_data if "graviton" not in name} == {
        "a_general_relativity_result.hdf5",
        "a_dchi_2_result.hdf5",
    }
    assert not any("graviton" in name or "dchi_2" in name for name in run(["dchi_3"], 5))


def test_results_draw_bilbys_waveform_plot(write_ini, folder):
    gr_plugins.run(write_ini(FIXED), progress=False)
    result = bilby.read_in_result("outdir/result/a_massive_graviton_result.hdf5")
    assert isinstance(result, bilby.gw.result.CBCResult)
    result.plot_interferometer_waveform_posterior("H1", n_samples=5)
    assert list(folder.glob("outdir/result/*H1_waveform.png"))


def test_a_closed_pipe_ends_the_command_quietly():
    command = Path(sys.executable).with_name("gr-plugins")
    with subprocess.Popen([command, "theories"], stdout=-1, stderr=-1) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


NEUTRON_STAR = {"chirp_mass": 4.0, "mass_ratio": 0.2, "chi_1": 0.4, "chi_2": 0, "lambda_1": 0}


@pytest.mark.parametrize(
    ("baseline", "approximant", "fixed", "free", "method"),
    [
        ("neutron_star", "IMRPhenomD_NRTidalv2", NEUTRON_STAR, {"lambda_2": (0, 2000)}, QUICK),
        ("neutron_star", "IMRPhenomNSBH", NEUTRON_STAR, {"lambda_2": (0, 2000)}, NAUTILUS),
        (
            *("black_hole", "IMRPhenomPv2"),
            {"mass_ratio": 0.8, "a_1": 0, "a_2": 0, "tilt_1": 0, "tilt_2": 0},
            *({"chirp_mass": (19, 21)}, NAUTILUS),
        ),
        (
            *("black_hole", "IMRPhenomXAS", {"chirp_mass": 20, "chi_1": 0.1, "chi_2": 0.1}),
            *({"mass_ratio": (0.3, 1)}, QUICK),
        ),
    ],
)
def test_each_row_gives_its_ln_likelihood_again(folder, baseline, approximant, fixed, free, method):
    model = find_model(f"binary_{baseline}.general_relativity")
    settings = {"waveform_approximant": approximant, "minimum_frequency": 50}
    data = simulated_network(["H1"], Segment(TIME, 4, 1024, 1, 50), zero_noise=True)
    fixed = fixed | ANGLES | {"geocent_time": TIME}
    source = fixed | {key: np.mean(ends) for key, ends in free.items()} | {"network_snr": 20}
    truth = inject(data, model.path, source, waveform_arguments=settings)
    prior = fixed | {key: Uniform(*ends) for key, ends in free.items()}
    prior |= {"luminosity_distance": truth["luminosity_distance"]}
    prior |= {} if "NSBH" in approximant else {"phase": Uniform(0, 2 * np.pi)}
    found = gr_plugins.analyse(
        *(data, model.path, prior),
        **{"waveform_arguments": settings, "method": method, "outdir": "outdir", "seed": 1},
        progress=False,
    )
    assert not found.cautions
    assert "This part failed" not in found.files[-2].read_text()
    waveforms = bilby.gw.WaveformGenerator(
        *(4, 1024, 0, model.function),
        parameter_conversion=model.baseline.conversions[0],
        waveform_arguments=settings,
    )
    likelihood = bilby.gw.GravitationalWaveTransient(data, waveforms)
    for _, row in gr_plugins.read_result(found.files[0]).posterior[:20].iterrows():
        again = likelihood.log_likelihood_ratio(row.to_dict())
        assert again == pytest.approx(row["log_likelihood"], abs=0.1)


def test_a_constraint_serves_bilbys_samplers_on_the_fast_likelihood(write_ini):
    prior = {"chirp_mass": 12, "mass_2": "Constraint(minimum=7, maximum=12)", "lambda_g": 1e19}
    kwargs = "{nlive: 50, sample: unif, bound: single, dlogz: 0.5}"
    found = [
        gr_plugins.run(write_ini(prior, **each), theories=["general_relativity"], progress=False).gr
        for each in ({}, {"sampler": "dynesty", "sampler_kwargs": kwargs})
    ]
    difference = found[0].against_noise - found[1].against_noise
    assert abs(difference.value) < 4 * difference.error
    assert found[1].posterior["mass_2"].min() > 7


@pytest.mark.parametrize("kind", [FastLikelihood, bilby.gw.GravitationalWaveTransient])
def test_a_pickled_likelihood_takes_its_cosmology_along(kind, folder, monkeypatch):
    """As to the workers of bilby's pools, which start by forkserver."""
    default = bilby.gw.cosmology.get_cosmology()
    bilby.gw.cosmology.set_cosmology({"H0": 40, "Om0": 0.3})
    try:
        data, truth = network(model=GRAVITON, lambda_g=2e15)
        prior = priors(GRAVITON, **{k: v for k, v in truth.items() if k in priors(GRAVITON)})
        prior["chirp_mass"] = Uniform(11, 13)
        likelihood = kind(data, generator(GRAVITON), priors=prior)
        expected = likelihood.log_likelihood_ratio(truth)
        (folder / "job").write_bytes(pickle.dumps((likelihood, truth | {"psi": 0.7 + 1e-9})))
    finally:
        bilby.gw.cosmology.set_cosmology(default)
    script = (
        "import pickle; l, p = pickle.load(open('job', 'rb')); print(l.log_likelihood_ratio(p))"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert float(printed.stdout) == pytest.approx(expected, abs=0.01)
    assert expected > 50


def test_an_inis_cosmology_reaches_bilbys_pool(write_ini):
    source = SIGNAL | {"luminosity_distance": 1500, "lambda_g": 2e15}
    ini = write_ini(
        {key: value for key, value in source.items() if key not in ("phase", "lambda_g")},
        injection_dict=source,
        cosmology="WMAP1",
        likelihood_type="GravitationalWaveTransient",
        sampler="dynesty",
        sampler_kwargs="{nlive: 30, sample: unif, bound: multi, dlogz: 0.5}",
    )
    Path("a.prior").write_text(
        Path("a.prior").read_text().replace("luminosity_distance = 1500", "")
        + "luminosity_distance = Uniform(1499, 1501)\nlambda_g = Uniform(1.9e15, 2.1e15)\n"
    )
    result = gr_plugins.run(ini, cpus=2, progress=False).results["massive_graviton"]
    # The pool's ln L is marginalised over the phase. The table's is found again in this process.
    whole = result.posterior["log_likelihood"].mean()
    assert np.mean(result.log_likelihood_evaluations) == pytest.approx(whole - 3, abs=1)
