"""The formats that users bring, and the command."""

import gzip
import json

import bilby
import h5py
import numpy as np
import pandas as pd
import pytest
from astropy.cosmology import Planck15
from bilby.core.prior import DeltaFunction, LogUniform, PriorDict, SymmetricLogUniform, Uniform
from scipy.integrate import quad

import gr_plugins
from gr_plugins import InputError
from gr_plugins.combine import Event, combine
from gr_plugins.combine.stored_priors import stored_prior
from gr_plugins.priors import describe

VALUES = np.random.default_rng(0).normal(0.3, 1, 2000).round(9)
FRAME = pd.DataFrame({"psi": np.linspace(0, 3, 2000), "dchi_2": VALUES})
PRIOR = Uniform(-10, 10, "dchi_2", r"$\delta\chi_2$")
FLAT = "Uniform(minimum=-10, maximum=10)"


def median(*events, parameter="dchi_2", **options):
    return combine(events, parameter, methods=["common"], **options).common.interval.median


@pytest.fixture(scope="module")
def expected():
    return pytest.approx(median(VALUES, sampling_prior=PRIOR), abs=1e-6)


def bilby_result(posterior=FRAME, priors=None, ln_b=20.0, noise=-1234.5):
    return bilby.result.Result(
        posterior=posterior,
        priors=PriorDict(priors or {"dchi_2": PRIOR}),
        search_parameter_keys=list(priors or ["dchi_2"]),
        log_bayes_factor=ln_b,
        log_evidence_err=0.1,
        log_noise_evidence=noise,
    )


TEXTS = {
    "a.csv": FRAME.to_csv(),
    "commented.dat": "# a run\n# " + FRAME.to_csv(sep=" ", index=False),
    "lalinference.dat": FRAME.rename(columns={"dchi_2": "dchi2"})
    .to_csv(sep="\t", index=False, lineterminator="\n")
    .replace("\n", "\t\n"),
    "excel.csv": "\ufeffRun 7 of 2026;\r\n;\r\n"
    + FRAME.rename(columns=str.upper)
    .to_csv(sep=";", decimal=",", index=False, lineterminator="\n")
    .replace("\n", "\r\n;\r\n"),
    "text.csv": FRAME.assign(model="IMRPhenomXP, v2")
    .rename(columns={"dchi_2": "d_phi_2"})
    .to_csv(index=False),
    "bare.txt": "\n".join(map(str, VALUES)),
}


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("name", TEXTS)
def test_text_tables(tmp_path, expected, name, zipped):
    path, data = tmp_path / (name + ".gz" * zipped), TEXTS[name].encode()
    path.write_bytes(gzip.compress(data) if zipped else data)
    assert median(path, sampling_prior=FLAT) == expected


@pytest.mark.parametrize("extension", ["json", "hdf5"])
def test_bilby_results_even_if_their_plugin_is_missing(tmp_path, expected, extension):
    path, result = tmp_path / f"a.{extension}", bilby_result()
    result.meta_data = {"model": {"__module__": "absent", "__name__": "f", "__function__": True}}
    result.save_to_file(str(path))
    assert median(path) == median(result) == expected


def test_bilbys_first_hdf5_layout(tmp_path, expected):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["data/posterior/axis0"] = file["data/posterior/block0_items"] = [b"psi", b"dchi_2"]
        file["data/posterior/block0_values"] = FRAME.to_numpy()
        file.create_group("data/priors").attrs["dchi_2"] = repr(PRIOR)
    assert median(tmp_path / "a.h5") == expected


def test_pesummary_metafiles(tmp_path, expected):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for label, frame in (("C01:XPHM", FRAME), ("C01:Other", FRAME + 1)):
            file[f"{label}/posterior_samples"] = frame.to_records(index=False)
            file[f"{label}/priors/analytic/dchi_2"] = [repr(PRIOR).encode()]
    assert median(tmp_path / "a.h5", table="C01:XPHM") == expected
    with pytest.raises(InputError, match=r"C01:Other, C01:XPHM\. Choose one with --table"):
        median(tmp_path / "a.h5")
    samples = {"parameter_names": list(FRAME), "samples": FRAME.to_numpy().tolist()}
    run = {"posterior_samples": samples, "priors": {"analytic": {"dchi_2": repr(PRIOR)}}}
    (tmp_path / "a.json").write_text(json.dumps({"run": run, "version": {}}))
    assert median(tmp_path / "a.json") == expected


def test_a_label_may_say_prior_but_gwtcs_prior_samples_are_no_posterior(tmp_path, expected):
    rows, path = FRAME.to_records(index=False), tmp_path / "a.h5"
    with h5py.File(path, "w") as file:
        file["Overall_posterior"], file["prior"] = rows, (FRAME + 1).to_records(index=False)
    assert median(path, sampling_prior=FLAT) == expected
    with h5py.File(path, "w") as file:
        file["wide_prior/posterior_samples"] = rows
    assert median(path, sampling_prior=FLAT) == expected
    with h5py.File(path, "a") as file:
        file["narrow/posterior_samples"] = rows[:100]
    assert median(path, sampling_prior=FLAT, table="wide_prior") == expected
    with pytest.raises(InputError, match=r"narrow, wide_prior\. Choose one"):
        median(path, sampling_prior=FLAT)


def test_a_metafile_may_link_to_its_analyses(tmp_path, expected):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["event"] = h5py.ExternalLink("/where/it/was/made/_event.h5", "event")
    with pytest.raises(InputError, match=r"linked file _event\.h5"):
        median(tmp_path / "a.h5")
    with h5py.File(tmp_path / "_event.h5", "w") as file:
        file["event/posterior_samples"] = FRAME.to_records(index=False)
        file["event/priors/analytic/dchi_2"] = [repr(PRIOR).encode()]
    assert median(tmp_path / "a.h5") == expected


@pytest.mark.filterwarnings("ignore:table contains column")
def test_lalinferences_fixed_parameters_and_logdistance(tmp_path):
    from astropy.table import Table
    from lalinference.io import write_samples

    def wavelength(distance, alpha=0.0, sign=1.0):
        table = Table({"log10lambda_eff": 16 + VALUES / 100, **distance})
        table["nonGR_alpha"], table["LIV_A_sign"] = alpha, sign
        write_samples(table, tmp_path / "a.hdf5", path="nest/posterior_samples", overwrite=True)
        options = {"sampling_prior": Uniform(15, 20), "graviton_sign": "positive"}
        return median(tmp_path / "a.hdf5", parameter="lambda_g", **options)

    distance = np.linspace(400, 500, 2000)
    plain = wavelength({"distance": distance})
    assert wavelength({"logdistance": np.log(distance)}) == pytest.approx(plain)
    with pytest.raises(InputError, match="alpha is not 0"):
        wavelength({"distance": distance}, alpha=3.0)
    with pytest.raises(InputError, match="only the sign"):
        wavelength({"distance": distance}, sign=-1.0)


def our_result(index, theory, **settings):
    result = bilby_result(FRAME + index / 7, noise=-1000.0 - index)
    record = json.dumps({"theory": theory, "model": theory, "settings": settings})
    result.meta_data = {"gr_plugins": {"format_version": 1, "record": record}}
    return result


def test_unlike_tests_are_refused():
    assert median(our_result(0, "law", slope=2), our_result(1, "law", slope=2)) > 0
    with pytest.raises(InputError, match="event 1 has slope = 2 and event 2 has -1"):
        median(our_result(0, "law", slope=2), our_result(1, "law", slope=-1))
    with pytest.raises(InputError, match="theory = dchi_2 and event 2 has dchi_2_full_band"):
        median(our_result(0, "dchi_2"), our_result(1, "dchi_2_full_band"))
    with pytest.raises(InputError, match="alpha = 0 and event 2 has 3"):
        median(FRAME.assign(nonGR_alpha=0), (FRAME + 1).assign(nonGR_alpha=3), sampling_prior=FLAT)


@pytest.mark.parametrize("other", [Uniform(-30, 30), DeltaFunction(0.5)])
def test_with_a_second_deviation_only_the_evidences_test_gr(other):
    priors, runs, gr_runs = {"dchi_2": PRIOR, "dchi_4": other}, [], []
    for index, ln_b in enumerate((-3.96, -5.94)):
        table = (FRAME + index / 7).assign(dchi_4=other.rescale(np.linspace(0.4, 0.6, 2000)))
        runs.append(bilby_result(table, priors, 20 + ln_b, -1000.0 - index))
        gr_runs.append(bilby_result(FRAME[["psi"]], {"psi": Uniform(0, 4)}, 20.0, -1000.0 - index))
    result = combine(runs + gr_runs, "dchi_2")
    assert result.independent.ln_bayes_factor.value == pytest.approx(-9.9, abs=0.01)
    assert result.common.interval.median == pytest.approx(VALUES.mean() + 1 / 14, abs=0.02)
    for method in (result.common, result.hierarchical, combine(runs, "dchi_2").independent):
        assert method.ln_bayes_factor.value is None
        assert "also deviate in dchi_4" in method.ln_bayes_factor.reason


def test_a_bare_table_shows_a_second_deviation_by_its_values():
    for dchi_4, kind in ((0.0, "estimate"), (VALUES[::-1], "none")):
        result = combine([FRAME.assign(dchi_4=dchi_4)], "dchi_2", sampling_prior=FLAT)
        assert result.common.ln_bayes_factor.kind == kind


def test_where_samples_are_thin_near_gr_the_likelihood_is_grs():
    def likelihood(value):
        return np.exp(-((value / 6) ** 8) / 2)

    # Drawn evenly in the fourth power, as a sampler would, and so never below about 1 km.
    values = 9 * np.random.default_rng(0).random(20_000) ** 0.25
    ln_b = np.log(quad(likelihood, 0, 15)[0] / 15)
    run = bilby_result(pd.DataFrame({"sqrt_alpha_gb": values}), {"sqrt_alpha_gb": Uniform(0, 15)})
    gr = bilby_result(FRAME[["psi"]], {"psi": Uniform(0, 4)}, ln_b=20 - ln_b)
    run.log_evidence_err = gr.log_evidence_err = 0.01
    weights = likelihood(values) / values**3
    prior = LogUniform(0.001, 15)
    result = combine([Event(run, weights=weights), gr], prior=prior, methods=["common"]).common
    grid = np.geomspace(0.001, 15, 10_000)
    cumulative = np.cumsum(likelihood(grid)) / len(grid)
    expected = np.interp(np.array([0.05, 0.5, 0.9]) * cumulative[-1], cumulative, grid)
    assert result.ln_bayes_factor.value == pytest.approx(np.log(cumulative[-1]), abs=0.03)
    interval = result.interval
    assert (interval.lower, interval.median, interval.limit) == pytest.approx(expected, rel=0.1)


def test_a_stored_prior_is_never_evaluated(tmp_path):
    assert stored_prior(f"Uniform(minimum=open('{tmp_path}/x', 'w'), maximum=1)") is None
    assert stored_prior({"__module__": "os", "__name__": "system", "kwargs": {}}) is None
    assert not (tmp_path / "x").exists()
    assert stored_prior("Uniform(minimum=np.float64(-2.0), maximum=1, name='a')").minimum == -2


def test_a_gr_result_on_the_same_data_lends_its_evidence():
    far = bilby_result(FRAME.assign(dchi_2=VALUES / 2 + 6), ln_b=90.0)
    gr = bilby_result(FRAME[["psi"]], {"psi": Uniform(0, 4)}, ln_b=20.0)
    assert combine([far]).independent.ln_bayes_factor.kind == "lower limit"
    factor = combine([gr, far]).independent.ln_bayes_factor
    assert (factor.kind, factor.value) == ("estimate", pytest.approx(70, abs=0.02))
    with pytest.raises(InputError, match="the same event"):
        combine([far, bilby_result()])


@pytest.mark.parametrize("code", ["bilby_tgr", "bilby_tgr in decades", "lal"])
def test_dispersion_runs_are_converted_with_their_units(code):
    rng, z = np.random.default_rng(1), 0.2
    distance = Planck15.luminosity_distance(z).value
    integral = quad(lambda x: Planck15.inv_efunc(x) / (1 + x) ** 2, 0, z)[0]
    effective = 3e15 * np.sqrt(distance / (Planck15.hubble_distance.value * integral))
    wavelengths = effective * np.exp(rng.normal(0, 0.01, 3000))
    table = {"luminosity_distance": np.full(3000, distance), "alpha": np.zeros(3000)}
    if code == "lal":
        table |= {"log10lambda_eff": np.log10(wavelengths), "LIV_A_sign": -np.ones(3000)}
        prior = Uniform(14, 20)
    else:
        table["A_eff"] = -((1.239841984e6 / wavelengths) ** 2)  # h c is 1.24e6 peV m
        prior = Uniform(-1e-17, 1e-17) if code == "bilby_tgr" else SymmetricLogUniform(1e-24, 1e-12)
    options = {"parameter": "lambda_g", "sampling_prior": prior}
    assert median(table, graviton_sign="negative", **options) == pytest.approx(3e15, rel=2e-3)
    with pytest.raises(InputError, match="--graviton-sign"):
        median(table, **options)
    with pytest.raises(InputError, match="alpha is not 0"):
        median(table | {"alpha": np.ones(3000)}, graviton_sign="negative", **options)


def test_our_results_use_their_stored_curve(write_ini, folder):
    runs = [
        gr_plugins.run(
            write_ini(label=f"e{seed}", generation_seed=seed, sampler_kwargs=None), progress=False
        )
        for seed in (4, 5)
    ]
    other = "PowerLaw(alpha=-2, minimum=1e15, maximum=1e19)"
    alone = combine(runs[:1], prior=other).common
    assert alone.interval.limit == pytest.approx(runs[0].bound(0.9, other).limit, rel=0.05)
    assert alone.ln_bayes_factor.value == pytest.approx(
        runs[0].ln_bayes_factor_vs_gr(other).value, abs=0.1
    )
    both = combine(sorted(folder.glob("outdir/result/*.hdf5")))
    total = sum(run.ln_bayes_factor_vs_gr().value for run in runs)
    assert both.independent.ln_bayes_factor.value == pytest.approx(total, abs=0.1)
    assert both.common.interval.limit > min(run.bound().limit for run in runs)


def test_a_constraint_is_not_taken_for_the_likelihood():
    """The likelihood is GR's everywhere, and the constraint allows ever less from 4 to 6."""
    edges, prior = np.linspace(0, 10, 101), Uniform(0, 10)
    allowed = np.clip((6 - edges[1:] + 0.05) / 2, 0, 1)
    values = np.random.default_rng(0).uniform(0, 10, (20_000, 1))
    weights = allowed[(values * 10).astype(int)] / allowed.mean() * 10 / len(values)
    run = bilby_result(pd.DataFrame({"dchi_2": values[:, 0]}), {"dchi_2": prior}, ln_b=0.0)
    record = {
        "theory": "dchi_2",
        "gr_against_noise": {"value": 0, "error": 0.01},
        "marginal_priors": {
            "dchi_2": {
                "edges": list(edges),
                "allowed": list(allowed),
                "allowed_here": list(allowed),
            }
        },
    }
    description = {"name": "dchi_2", "unit": "", "power": 1, "explored": [0, 10], "shared_error": 0}
    with np.errstate(divide="ignore"):
        stored = {
            "description": json.dumps(description | {"own_prior": describe(prior)}),
            "values": values,
            "ln_weights": np.log(weights),
            "ln_own_prior": prior.ln_prob(values),
        }
    ours = {"format_version": 1, "record": json.dumps(record), "deviations": {"dchi_2": stored}}
    run.meta_data = {"gr_plugins": ours}
    result = combine([run], methods=["common"])
    assert result.prior.endswith("cut to 0 to 5")
    assert result.common.ln_bayes_factor.value == pytest.approx(0, abs=0.05)
    assert result.common.interval.median == pytest.approx(2.5, abs=0.1)
    assert result.common.interval.limit is None


def test_the_command_prints_only_json_and_writes_plots(command, folder):
    for index in range(3):
        (FRAME + index / 7).to_csv(f"$é {index}.csv")
    files = sorted(folder.glob("*.csv"))
    data = json.loads(command("combine", *files, "--sampling-prior", FLAT, "--json").stdout)
    assert data == json.loads((folder / "combined/combination.json").read_text())
    assert data.pop("format_version") == 1
    assert (next(iter(data)), data.pop("verdict")["kind"]) == ("verdict", "gr")
    assert list(data) == ["dirichlet", "common", "independent", "hierarchical"]
    for part in (data["common"], data["dirichlet"], data["hierarchical"]["mu"]):
        assert part["lower"] < part["median"] < part["upper"]
    assert data["hierarchical"]["sigma"]["upper_limit"] > 0
    assert all(data[name]["ln_bayes_factor_vs_gr"] < 0 for name in list(data)[1:])
    assert len(list(folder.glob("combined/*.png"))) == 4
    assert (
        "every event has the same value"
        in command("combine", *files, "--sampling-prior", FLAT).stdout
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", FRAME.to_csv(), "a.csv: no sampling prior for dchi_2"),
        ("a.csv", "psi,ra\n1,2\n3,4", "Name it with --parameter"),
        ("a.csv", "", "a.csv: there are no rows"),
        ("a.json", '{"posterior": ', "a.json: cannot read"),
        ("a.hdf5", "", "a.hdf5: cannot read"),
        ("a.pkl", "", "pickle"),
        ("a.dat.gz", "1\n2", "not a whole gzip"),
    ],
)
def test_bad_files_are_refused(command, folder, name, content, message):
    (folder / name).write_text(content)
    outcome = command("combine", name)
    assert (outcome.exit_code, message in outcome.stderr) == (1, True)


@pytest.mark.parametrize(
    ("name", "mu", "sigma", "common"),
    [
        ("domega_220", (0.03, -0.15, 0.20), 0.37, (0.030, -0.027, 0.096)),
        ("dtau_220", (0.16, -0.30, 0.63), 0.88, (0.127, -0.056, 0.313)),
    ],
)
def test_published_ringdown_values(shared, name, mu, sigma, common):
    data = combine(
        sorted(shared.glob(f"data/ringdown/*{name}*")),
        name,
        sampling_prior=Uniform(-1, 4),
        mu_prior="Normal(mu=0, sigma=1)",
        sigma_prior="HalfNormal(sigma=1)",
    ).as_json()
    for found, published in ((data["hierarchical"]["mu"], mu), (data["common"], common)):
        assert (found["median"], found["lower"], found["upper"]) == pytest.approx(
            published, abs=0.06
        )
    assert data["hierarchical"]["sigma"]["upper_limit"] == pytest.approx(sigma, abs=0.06)


@pytest.mark.parametrize(
    ("name", "parameter", "options"),
    [
        ("GW150914_pSEOBNRv4HM_frac_220.dat", "domega_220", {"sampling_prior": Uniform(-1, 2)}),
        ("GW170608_GWTC-1.hdf5", "spin1", {"sampling_prior": Uniform(0, 1), "table": "Overall"}),
        ("bilby-1.4_result.json", "mass_1", {}),
    ],
)
def test_public_files(shared, name, parameter, options):
    from gr_plugins.combine.names import find
    from gr_plugins.combine.readers import read_samples

    path = shared / "data/posteriors" / name
    columns = read_samples(path, options.get("table")).columns
    values = np.array(columns[find(parameter, columns)])
    found = median(path, parameter=parameter, **options)
    assert found == pytest.approx(np.median(values), abs=0.1 * values.std())
