"""Ini files as bilby_pipe's users write them, and as its versions have written them."""

import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import bilby
import numpy as np
import pandas as pd
import pytest
from bilby_pipe.create_injections import create_injection_file
from bilby_pipe.main import MainInput, write_complete_config_file
from bilby_pipe.parser import create_parser
from gwpy.timeseries import TimeSeries
from setups import GR, PRIOR, SIGNAL, TIME, network

from gr_plugins import InputError
from gr_plugins.engine.requirements import require_fast_path
from gr_plugins.inference import Unsupported
from gr_plugins.pipeline import keys
from gr_plugins.pipeline.export import export
from gr_plugins.pipeline.ini import ini_keys, parse_ini
from gr_plugins.pipeline.preparation import prepared
from gr_plugins.pipeline.run import run
from gr_plugins.problem.fingerprint import fingerprint
from gr_plugins.sources import find_model
from gr_plugins.sources.parameters import as_posterior, draw_unconstrained, with_derived

ALIGNED = {"chi_1": 0, "chi_2": 0}
STOCK = {"frequency_domain_source_model": None, "waveform_approximant": "IMRPhenomXAS"}
TURN = "Uniform(minimum=0, maximum=2 * np.pi, boundary='periodic')"
SPLINE = {
    "calibration_model": "CubicSpline",
    "spline_calibration_nodes": 4,
    "spline_calibration_amplitude_uncertainty_dict": "{H1: 0.05, L1: 0.05}",
    "spline_calibration_phase_uncertainty_dict": "{H1: 0.05, L1: 0.05}",
}


def plan(ini, **options):
    with prepared(ini, **options) as ready:
        return ready


def analyses(ready):
    """What decides each hypothesis's result, which must be on the fast path."""
    for job in ready.jobs:
        require_fast_path(job)
        assert job.method.own_sampler
    return [fingerprint(job.exact, job.priors, job.method.sampler_settings) for job in ready.jobs]


def refusal(ini, **options):
    with pytest.raises(InputError) as caught:
        plan(ini, **options)
    return str(caught.value)


def signals(ready):
    return np.array([ifo.frequency_domain_strain for ifo in ready.jobs[0].exact.interferometers])


def test_each_of_bilby_pipes_keys_has_one_fate():
    args = create_parser(top_level=True).parse_known_args([os.devnull])[0]
    groups = [keys.ACTING, keys.FOR_INJECTIONS, keys.JOBS, keys.PRODUCTS, keys.REFUSED]
    groups += [group.settings for group in keys.dependants(args, True)]
    today = sorted(name for _, name in ini_keys().values())
    assert sorted(name for group in groups for name in group) == today
    assert not {*keys.RETIRED, *keys.REPLACED} & {*today}


def test_a_complete_ini_gives_the_same_analysis_with_no_change(write_ini, folder):
    signal = str(SIGNAL | ALIGNED | {"luminosity_distance": 900})
    settings = STOCK | {"injection_dict": signal, "sampler_kwargs": None, "local": True}
    ini = write_ini(ALIGNED, n_simulation=1, enforce_signal_duration=False, **settings)
    expected = analyses(plan(ini, theories=["dchi_2"]))
    parser = create_parser(top_level=True)
    args, _ = parser.parse_known_args([ini])
    write_complete_config_file(parser, args, MainInput(args, []))
    complete = folder / "outdir/a_config_complete.ini"
    assert complete.read_text().count("None") > 50
    ready = plan(complete, theories=["dchi_2"], fast=True)
    assert analyses(ready) == expected
    assert "--fast set aside likelihood-type, sampler, sampler-kwargs." in ready.notes
    assert "generation-function" not in parse_ini(complete, complete.read_text()).items
    [exported, _] = export(complete, "pipe", ["dchi_2"], fast=True)
    assert analyses(plan(exported))
    assert parser.parse_known_args([str(exported)])[0].sampler == "gr_plugins"


def test_lines_that_change_nothing_are_named_and_change_nothing(write_ini):
    expected = analyses(plan(write_ini()))
    named = {
        **dict.fromkeys(("online_pe", "create_plots", "convert_to_flat_in_component_mass"), False),
        "n_injection": "None",
        "result_format": "json",
        "coherence_test": True,
        "analysis_executable": "/env/bin/bilby_pipe_analysis",
        "spline_calibration_nodes": 5,
        "epsilon": 0.1,
        "numerical_relativity_file": "absent.h5",
        "distance_marginalization_lookup_table": "absent.npz",
    }
    ready = plan(
        write_ini(
            detectors="""["'H1'", "'L1'"]""",
            calibration_model="None",
            likelihood_type=keys.FAST_LIKELIHOODS[0],
            sampler_kwargs="{samples: 500, nlive: 800, walks=50}",
            conda_env="absent",
            time_reference="geocenter",
            maximum_frequency=1024,
            conversion_function="bilby.gw.conversion.convert_to_lal_binary_neutron_star_parameters",
            **named,
        )
    )
    assert analyses(ready) == expected
    for word in (*named, "nlive", "maximum_frequency"):
        assert word.replace("_", "-") in " ".join(ready.notes)


def test_one_attempt_lists_every_refused_line(write_ini):
    wrong = {
        "distance_marginalisation": True,
        "psd_length": "long",
        "catch_waveform_errors": "yes",
        "gps_file": "times.txt",
        "convert_to_flat_in_component_mass": True,
        "analysis_executable": "mine",
        "epsilon": 0.1,
        "generation_function": "absent.function",
        "cosmology": "Planck51",
        "reference_frame": "H1X9",
        "time_reference": "Mars",
        "maximum_frequency": "high",
        "default_prior": "Uniform",
        "likelihood_type": None,
    }
    message = refusal(write_ini(waveform_approximant="XAS", sampler_kwargs="{sampels: 5}", **wrong))
    assert "15 things to correct" in message
    for word in (*wrong, "approximant XAS", "sampels"):
        assert word.replace("_", "-") in message


@pytest.mark.parametrize("module", ["", "bilby.gw.source."])
def test_each_of_bilbys_lal_source_models_names_a_baseline(module):
    names = [
        name
        for name in vars(bilby.gw.source)
        if name.removeprefix("lal_").startswith(("binary_black_hole", "binary_neutron_star"))
    ]
    assert len(names) == 8
    for name in names:
        lines = "frequency-domain-source-model = {0}\ninjection-frequency-domain-source-model = {0}"
        args = parse_ini(Path("a.ini"), lines.format(module + name)).args
        model = find_model(args.injection_frequency_domain_source_model)
        assert args.frequency_domain_source_model == model.path
        theirs = bilby.core.utils.infer_parameters_from_function(vars(bilby.gw.source)[name])
        assert {*model.arguments} == {*theirs}


def test_a_slow_run_says_so_first_and_fast_sets_its_lines_aside(command, write_ini, monkeypatch):
    runs = []

    def execute(jobs, label, notes, *_):
        runs.append(SimpleNamespace(jobs=jobs, notes=notes))
        raise InputError("sampling would start")

    expected = analyses(plan(write_ini(sampler_kwargs=None)))
    monkeypatch.setattr(sys.modules[run.__module__], "execute", execute)
    slow = {"sampler": "['dynesty']", "sampler_kwargs": "{nlive: 1000}"}
    ini = write_ini(likelihood_type="RelativeBinningGravitationalWaveTransient", epsilon=1, **slow)
    first = command("run", ini).stderr.splitlines()[0]
    assert all(words in first for words in ("likelihood-type = Rel", "= dynesty", "--fast"))
    assert "slower" not in command("run", ini, "--fast").stderr
    assert analyses(runs[-1]) == expected
    assert "--fast set aside epsilon, likelihood-type, sampler, sampler-kwargs." in runs[-1].notes
    ini = write_ini(likelihood_type="ROQGravitationalWaveTransient", roq_folder="absent", **slow)
    assert "Use --fast" in refusal(ini)
    assert analyses(plan(ini, fast=True)) == expected
    assert "not zero" in refusal(write_ini(likelihood_type="zero"), fast=True)


@pytest.mark.parametrize(
    "approximant", ["IMRPhenomXAS", "IMRPhenomPv2", "IMRPhenomXPHM", "TaylorF2"]
)
def test_an_amplitude_order_keeps_the_fast_path_where_lal_ignores_it(approximant):
    baseline = find_model("binary_black_hole.general_relativity").baseline
    source = dict.fromkeys(baseline.arguments, 0.0) | {"mass_1": 20, "mass_2": 8, "theta_jn": 1}
    source["luminosity_distance"] = 400
    settings = {"waveform_approximant": approximant, "reference_frequency": 20.0}
    settings |= baseline.without_shortcuts(settings)
    plain, *others = (
        baseline.polarizations(
            np.arange(256.0), source, settings | {"pn_amplitude_order": order}, uniform=True
        )["plus"]
        for order in (0, -1, 2)
    )
    for order, strain in zip((-1, 2), others, strict=True):
        same = np.allclose(strain, plain, rtol=1e-9, atol=0)
        assert (baseline.why_not_fast({}, settings | {"pn_amplitude_order": order}) is None) == same


def test_spin_taylor_angles_hold_on_frequencies_above_the_reference():
    baseline = find_model("binary_black_hole.general_relativity").baseline
    source = dict.fromkeys(baseline.arguments, 0.6) | {"mass_1": 40, "mass_2": 15}
    settings = {"waveform_approximant": "IMRPhenomXPHM", "PhenomXPrecVersion": 320}
    settings |= {"reference_frequency": 20.9, "minimum_frequency": 20.9, "maximum_frequency": 512}
    settings |= {"PhenomXHMReleaseVersion": 122022, "PhenomXPFinalSpinMod": 2}
    grid = np.arange(0, 512.1, 0.25)
    exact = settings | baseline.without_shortcuts(settings)
    expected = baseline.polarizations(grid, source, exact, uniform=True)["plus"][84::50]
    found = baseline.polarizations(grid[84::50], source, settings, uniform=False)["plus"]
    assert np.abs(found - expected).max() < 1e-4 * np.abs(expected).max()


def test_a_uniform_delta_phase_is_a_uniform_phase(write_ini):
    ready = plan(write_ini({"delta_phase": TURN}))
    assert analyses(ready)
    assert dict(ready.jobs[1].priors) == dict(plan(write_ini()).jobs[1].priors)
    angles = np.random.default_rng(0).uniform(0, 3, (20, 3))
    posterior = pd.DataFrame(angles, columns=["theta_jn", "psi", "phase"])
    posterior = ready.with_columns(ready.jobs[0], posterior)
    sampled = posterior.drop(columns="phase").to_dict("series")
    back, _ = bilby.gw.conversion.convert_to_lal_binary_black_hole_parameters(sampled)
    assert back["phase"].to_numpy() == pytest.approx(angles[:, 2])
    with pytest.raises(Unsupported, match="delta_phase"):
        analyses(plan(write_ini({"delta_phase": "Uniform(minimum=0, maximum=1)"})))


def test_a_sampler_that_is_left_no_parameter_is_not_used(write_ini):
    fixed = {key: SIGNAL[key] for key in PRIOR if key != "luminosity_distance"}
    settings = {"frequency_domain_source_model": GR, "sampler_kwargs": None}
    ours, theirs = (
        run(write_ini(fixed, sampler=sampler, **settings), progress=False)
        for sampler in (None, "dynesty")
    )
    assert theirs.gr.against_noise == ours.gr.against_noise
    assert "does not use dynesty" in " ".join(theirs.notes)


def halve_the_distance(parameters):
    converted, added = bilby.gw.conversion.convert_to_lal_binary_black_hole_parameters(parameters)
    return converted | {"luminosity_distance": parameters["luminosity_distance"] / 2}, added


def test_a_conversion_function_acts_and_a_failing_function_is_refused_at_once(write_ini):
    point = SIGNAL | {"luminosity_distance": 1000}
    plain, converted = (
        plan(write_ini(conversion_function=path)).jobs[0].exact.waveform_generator
        for path in (None, f"{__name__}.halve_the_distance")
    )
    expected = 2 * plain.frequency_domain_strain(point)["plus"]
    assert np.allclose(converted.frequency_domain_strain(point)["plus"], expected, atol=0)
    for setting in ("conversion-function", "generation-function"):
        assert f"{setting} is set, but it fails" in refusal(write_ini(**{setting: "math.sqrt"}))


def test_bilbys_generation_function_gives_its_columns(write_ini):
    path = "bilby.gw.conversion.generate_all_bbh_parameters"
    ini = write_ini({"chi_1": "Uniform(-0.5, 0.5)", "chi_2": 0}, generation_function=path, **STOCK)
    ready = plan(ini)
    [job] = ready.jobs
    draws = draw_unconstrained(job.priors, 3, np.random.default_rng(0))
    theirs = bilby.gw.conversion.generate_all_bbh_parameters(pd.DataFrame(draws), job.exact)
    sampled = pd.DataFrame(with_derived(draws, job.model.theory)).join(theirs.filter(like="_snr"))
    ours = ready.with_columns(job, as_posterior(sampled))
    for key in theirs.select_dtypes(float).drop(columns="chi_2_in_plane"):
        assert ours[key].to_numpy() == pytest.approx(theirs[key], 1e-4), key
    assert job.exact.log_likelihood_ratio(ours.to_dict("records")[0])


def test_the_data_find_url_reaches_gwpy(write_ini, monkeypatch):
    def get(*_, **__):
        raise InputError(os.environ["GWDATAFIND_SERVER"])

    monkeypatch.setattr(TimeSeries, "get", get)
    monkeypatch.delenv("GWDATAFIND_SERVER", raising=False)
    server = {"channel_dict": "{H1: STRAIN, L1: STRAIN}", "data_find_url": "the-ini-server"}
    assert "the-ini-server" in refusal(write_ini(gaussian_noise=None, **server))
    assert "GWDATAFIND_SERVER" not in os.environ


def test_an_isotropic_sky_moves_to_the_detectors_frame(write_ini, caplog):
    frames = {"reference_frame": "H1L1", "time_reference": "H1"}
    window = f"Uniform({TIME - 0.1}, {TIME + 0.1})"
    ready = plan(write_ini({"ra": TURN, "dec": "Cosine()", "geocent_time": window}, **frames))
    assert analyses(ready) == analyses(plan(write_ini(**frames)))
    assert {"zenith", "azimuth", "H1_time"} <= {*ready.jobs[0].priors}
    assert "ra and dec are unused" in " ".join(ready.notes)
    [exported, _] = export(write_ini({"ra": TURN, "dec": "Cosine()"}, **frames), "pipe")
    assert not {"ra", "dec"} & {*bilby.core.prior.PriorDict(str(exported.with_suffix(".prior")))}
    [job, _] = plan(write_ini({"ra": 1.3, "dec": -0.5}, **frames)).jobs
    assert (job.exact.reference_frame, job.priors["ra"].peak) == ("sky", 1.3)
    assert "falling back" not in caplog.text


def test_other_deviations_at_their_gr_value_are_as_if_absent(write_ini):
    zeros = {"dchi_1": 0, "dchi_2": "DeltaFunction(peak=0)"}
    for theories in (None, ["dchi_2"]):
        pinned = analyses(plan(write_ini(zeros), theories=theories))
        assert pinned == analyses(plan(write_ini(), theories=theories))
    [_, exported] = export(write_ini(zeros), "pipe", ["dchi_2"])
    priors = bilby.core.prior.PriorDict(str(exported.with_suffix(".prior")))
    assert "dchi_1" not in priors
    assert priors["dchi_2"].minimum < 0 < priors["dchi_2"].maximum


@pytest.mark.parametrize(
    ("priors", "settings", "words"),
    [
        ({"dchi_1": 0.1}, {}, "fix it at GR's value, 0"),
        ({"dchi_1": "Uniform(-1, 1)"}, {}, "no parameter dchi_1"),
        ({"ra": 1, "zenith": "Sine()"}, {"reference_frame": "H1L1"}, "reference-frame is set"),
        ({"zenith": "Sine()"}, {}, "a reference-frame such as"),
        ({"geocent_time": TIME}, {"time_reference": "H1"}, "time-reference is H1"),
        ({"H1_time": TIME}, {}, "time-reference is geocent"),
        ({}, {"reference_frame": "H1X9"}, "reference-frame is set"),
        ({"recalib_H1_phase_0": 0.1}, {}, "no detector's calibration spline"),
        ({}, SPLINE | {"detectors": "[H1, L1, V1]"}, "no calibration priors for V1"),
        ({}, SPLINE | {"calibration_correction_type": "{"}, "key = value"),
        (
            {},
            SPLINE | {"calibration_marginalization": True, "number_of_response_curves": 7},
            "number-of-response-curves is set",
        ),
        ({}, {"injection": True, "n_simulation": 3}, "gr-plugins campaign"),
        ({}, {"trigger_time": None}, f"geocent_time, {TIME:.2f}, is outside the data"),
        (
            {},
            {
                "injection_dict": str(SIGNAL | {"network_snr": 15, "geocent_time": 0.03}),
                "enforce_signal_duration": False,
            },
            "geocent_time, 0.03, is outside the data",
        ),
        ({}, {"injection_dict": str(SIGNAL | {"network_snr": 1e6})}, "limit is 10,000"),
        ({}, {"injection_dict": str(SIGNAL | {"luminosity_distance": 0.01})}, "limit is 10,000"),
        (ALIGNED, STOCK | {"waveform_arguments_dict": "{PhenomXPrecVersion: a}"}, "cannot be a"),
    ],
)
def test_a_conflict_is_refused_by_its_cause(write_ini, priors, settings, words):
    assert words in refusal(write_ini(priors, **settings))


@pytest.mark.parametrize("detectors", [["H1", "I1"], ["H1", "CE"], ["ET"]])
def test_every_detector_takes_a_calibration_envelope(write_ini, detectors):
    rows = [[f, 1.25, 0.02, 1.2, 0, 1.3, 0.04] for f in np.geomspace(5, 2000, 9)]
    np.savetxt("envelope.txt", rows)
    envelopes = dict.fromkeys([*detectors, "V1"], "envelope.txt")
    ini = write_ini(
        detectors=detectors,
        frequency_domain_source_model=GR,
        calibration_model="CubicSpline",
        spline_calibration_nodes=4,
        spline_calibration_envelope_dict=envelopes,
    )
    [job] = plan(ini).jobs
    for ifo in job.exact.interferometers:  # a correction to the data is the template's inverse
        assert job.priors[f"recalib_{ifo.name}_amplitude_3"].mu == pytest.approx(1 / 1.25 - 1)
        assert job.priors[f"recalib_{ifo.name}_phase_0"].mu == pytest.approx(-0.02)


def test_an_injection_can_be_miscalibrated(write_ini):
    signal = SIGNAL | {"luminosity_distance": 900}
    quiet = {"gaussian_noise": None, "zero_noise": True}
    true = signals(plan(write_ini(injection_dict=str(signal), **quiet)))
    signal |= {f"recalib_H1_amplitude_{n}": 0.05 for n in range(4)}
    seen = signals(plan(write_ini(injection_dict=str(signal), **quiet, **SPLINE)))
    assert np.allclose(seen, true * [[1.05], [1]], atol=0)


def test_an_injection_is_drawn_from_the_priors_as_bilby_pipe_draws_it(write_ini):
    angles = {"theta_jn": "Sine(name='theta_jn')", "psi": 1, "phase": TURN, "ra": TURN, "dec": 0.3}
    priors = angles | {"mass_1": "Constraint(minimum=15, maximum=18)"}
    ready = plan(write_ini(priors, injection_dict=None, injection=True, n_simulation=1))
    create_injection_file("a.dat", 1, "a.prior", trigger_time=TIME, generation_seed=4)
    theirs = pd.read_csv("a.dat", sep=" ").iloc[0]
    for key in (*PRIOR, *angles, "geocent_time"):
        assert ready.injection[key] == pytest.approx(theirs[key], rel=1e-13)
    assert ready.injection["lambda_g"] == np.inf
    assert f"chirp_mass = {theirs['chirp_mass']:.4g}" in " ".join(ready.notes)
    again = plan(write_ini(priors, injection_dict=None, injection_file="a.dat"))
    assert np.allclose(signals(again), signals(ready), rtol=1e-3, atol=0)

    frames = {"reference_frame": "H1L1", "time_reference": "L1"}
    priors = {"lambda_g": "LogUniform(1e16, 1e17)", "L1_time": TIME}
    drawn = plan(write_ini(priors, injection_dict=None, injection=True, **frames)).injection
    assert 1e16 < drawn["lambda_g"] < 1e17
    delay = network()[0][1].time_delay_from_geocenter(drawn["ra"], drawn["dec"], TIME)
    assert drawn["geocent_time"] + delay == pytest.approx(TIME, rel=0, abs=1e-6)


def test_no_value_of_an_ini_is_executed(write_ini, folder):
    code = "open('executed', 'w')"
    (folder / "A.interferometer").write_text(f"name = {code}\n")
    call = {"__prior__": True, "__module__": "builtins", "__name__": "open"}
    call["kwargs"] = {"file": "executed", "mode": "w"}
    (folder / "a.json").write_text(json.dumps({"injections": call}))
    cases = [
        {"time_reference": folder / "A"},
        {"detectors": "[../" + os.path.relpath(folder / "A", bilby.gw.detector.__path__[0]) + "]"},
        {"injection_file": "a.json", "injection_dict": None},
        *(
            {"prior_dict": f"{{{line}}}", "prior_file": None}
            for line in (code, f"psi = {code}", f"psi = Uniform(minimum=0, maximum={code})")
        ),
        {"likelihood_type": "subprocess.Popen", "extra_likelihood_kwargs": "{args: [touch, a]}"},
        {"waveform_generator": "subprocess.Popen"},
        {"cosmology": "units"},
        *({key: code} for key in ("cosmology", "trigger_time", "mode_array", "default_prior")),
        *(
            {key: f"{{H1: {code}}}"}
            for key in ("sampler_kwargs", "injection_dict", "minimum_frequency")
        ),
        {"waveform_arguments_dict": f"{{PhenomXPrecVersion: {code}}}"},
    ]
    for settings in cases:
        assert refusal(write_ini(ALIGNED, **STOCK, **settings))
        assert not (folder / "executed").exists()


def test_a_label_that_bilby_would_execute_stays_text_in_a_run_and_an_export(write_ini, folder):
    label = "a,maximum=np.savetxt(chr(88),[1]) or 2,unit=b"
    ini = write_ini({"psi": f"Uniform(minimum=0, maximum=3, latex_label='{label}')"})
    assert plan(ini).jobs[0].priors["psi"].latex_label == label
    for exported in export(ini, "pipe"):
        assert bilby.core.prior.PriorDict(str(exported.with_suffix(".prior")))["psi"].maximum == 3
    assert not (folder / "X").exists()
