"""Other tools of the field. Each test skips where its tool is not installed."""

import numpy as np
import pytest
from bilby.core.prior import LogUniform, Uniform
from setups import GRAVITON, checked_problem, generator, network
from test_bilby_pipe import call
from test_fast_path import by_quadrature, only_free

import gr_plugins
from gr_plugins.combine import combine

RESULT = "outdir/result/a_massive_graviton_result.hdf5"
SETTINGS = {
    "nautilus": {"n_live": 200, "n_eff": 500, "n_networks": 0},
    "nessai": {"nlive": 200, "plot": False, "analytic_priors": True},
}


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("sampler", SETTINGS)
@pytest.mark.slow
def test_other_samplers_run_our_models(folder, sampler, fast):
    import bilby

    from gr_plugins.inference import FastLikelihood
    from gr_plugins.sources import generate_all_parameters

    pytest.importorskip(sampler)
    data, truth = network()
    free = {"lambda_g": LogUniform(5e15, 1e18), "chirp_mass": Uniform(11.9, 12.1)}
    prior = only_free(truth, GRAVITON, **free)
    expected = by_quadrature(checked_problem(data, GRAVITON, prior))[0]
    kind = FastLikelihood if fast else bilby.gw.GravitationalWaveTransient
    likelihood = kind(data, generator(GRAVITON), priors=prior)
    result = bilby.run_sampler(
        *(likelihood, prior, "a", "outdir", sampler),
        conversion_function=generate_all_parameters,
        seed=1,
        save=False,
        **SETTINGS[sampler],
    )
    assert result.log_bayes_factor == pytest.approx(
        expected, abs=0.05 + 3 * result.log_evidence_err
    )
    assert result.posterior["graviton_mass"].max() < 1.24e-6 / 5e15


def test_pycbc_generates_our_waveforms():
    waveform = pytest.importorskip("pycbc.waveform")
    binary = {
        "mass1": 30,
        "mass2": 20,
        "spin1x": 0.3,
        "spin1z": 0.2,
        "spin2y": -0.4,
        "distance": 400,
    }
    binary |= {"inclination": 0.8, "coa_phase": 1.1, "f_lower": 20, "f_ref": 20}
    ours = binary | {"approximant": "gr_plugins", "baseline_approximant": "IMRPhenomXPHM"}
    ours["source_model"] = "binary_black_hole.massive_graviton"
    grid = {"delta_f": 0.25, "f_final": 512}
    theirs, _ = waveform.get_fd_waveform(approximant="IMRPhenomXPHM", **binary, **grid)
    gr, _ = waveform.get_fd_waveform(**ours, **grid)
    np.testing.assert_allclose(gr.numpy()[80:2000], theirs.numpy()[80:2000], rtol=1e-5)
    dispersed, _ = waveform.get_fd_waveform(**ours, **grid, lambda_g=1e17)
    assert (
        0
        < np.angle(dispersed[400] / gr[400])
        == pytest.approx(np.angle(dispersed[200] / gr[200]) / 2)
    )
    sparse, _ = waveform.get_fd_waveform_sequence(
        **ours, lambda_g=1e17, sample_points=[50.0, 100.0]
    )
    np.testing.assert_allclose(sparse.numpy(), dispersed.numpy()[[200, 400]], rtol=0.01)
    assert waveform.get_td_waveform(**ours, lambda_g=1e16, delta_t=1 / 2048)[0].duration > 1


@pytest.mark.slow
def test_pesummary_builds_pages_and_its_metafile_combines(write_ini, folder):
    read = pytest.importorskip("pesummary.io").read
    analysis = gr_plugins.run(write_ini(), progress=False)
    samples = read(RESULT, disable_prior=True).samples_dict
    np.testing.assert_allclose(samples["lambda_g"], analysis.theory.posterior["lambda_g"])
    options = ("--disable_corner", "--disable_interactive", "--disable_expert", "--no_ligo_skymap")
    call(
        "summarypages",
        "--webdir",
        "web",
        "--samples",
        RESULT,
        "--labels",
        "a",
        *options,
        cwd=folder,
    )
    assert list(folder.glob("web/html/*lambda_g*.html"))
    found = combine([folder / "web/samples/posterior_samples.h5"], "lambda_g").common.interval
    assert np.log10(found.limit / analysis.bound().limit) == pytest.approx(0, abs=0.2)
