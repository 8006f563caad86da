import sys
from pathlib import Path

import bilby
import numpy as np
import pytest
from astropy import cosmology
from bilby.core import prior as core
from bilby.core.prior import ConditionalPriorDict, PriorDict

from gr_plugins import InputError
from gr_plugins.prior_text import lines_for_bilby
from gr_plugins.priors import parse_prior, parse_priors, prior_entries, read_priors

BILBYS_FILES = sorted((Path(bilby.gw.__file__).parent / "prior_files").glob("*.prior"))
JOINT = {
    "mvg": "MultivariateGaussianDist(names=['a', 'b'], mus=[1, np.pi], covs=[[4, 1], [1, 9]])",
    "a": "MultivariateGaussian(dist=mvg, name='a', latex_label='$a$')",
    "b": "MultivariateGaussian(dist=mvg, name='b')",
}
SECONDARY = "bilby.gw.prior.secondary_mass_condition_function"
TOUCH = "open('touched', 'w')"


def write(entries, name="a.prior"):
    Path(name).write_text("".join(f"{k} = {v}\n" for k, v in entries.items()), encoding="utf-8")
    return name


def through_bilby(entries):
    return ConditionalPriorDict(filename=write(lines_for_bilby(entries), "exported.prior"))


@pytest.mark.parametrize("path", BILBYS_FILES[::3], ids=lambda path: path.stem)
def test_bilbys_files_give_bilbys_priors(folder, path):
    theirs = repr(PriorDict(filename=str(path)))
    assert repr(read_priors(path, PriorDict)) == theirs
    assert repr(through_bilby(prior_entries(path))) == theirs


@pytest.mark.parametrize(
    "text",
    [
        "Uniform(-np.pi/2, 2 * np.pi, 'x', boundary=periodic, unit=None)",
        "Constraint(minimum=-inf, maximum=np.inf)",
        'LogUniform(minimum=10**15, maximum=10**20.5, name = "x")',
        "Uniform(minimum=0, maximum=lal.MSUN_SI, unit='$M_{\\odot}$')",
        "Uniform(0, 1, latex_label=r'$\\\\theta_{1,2}(x)$')",
        "Interped(xx=[0, 1, 2], yy=[1] * 3)",
        "SlabSpikePrior(slab=Uniform(minimum=-1, maximum=1), spike_location=0, spike_height=0.5)",
        "bilby.gw.prior.ConditionalChiInPlane(minimum=0, maximum=1, name='chi_1_in_plane')",
        f"ConditionalUniform(condition_func='{SECONDARY}', minimum=1, maximum=9)",
        f"ConditionalPowerLaw(condition_func={SECONDARY}, alpha=1, minimum=1, maximum=9)",
        "bilby.gw.prior.UniformSourceFrame(0, 1, name='redshift', cosmology=Planck18)",
        "bilby.gw.prior.UniformSourceFrame(0, 1, {'H0': 70, 'Om0': 0.3}, name='redshift')",
        "1_000",
        "-inf",
    ],
)
def test_a_line_means_what_it_means_to_bilby(folder, text):
    theirs = repr(PriorDict(filename=write({"x": text})))
    assert repr(read_priors("a.prior", PriorDict)) == theirs
    assert repr(through_bilby({"x": text})) == theirs


def test_random_arithmetic_is_pythons_here_and_after_export(folder):
    rng = np.random.default_rng(0)

    def expression(depth):
        if not depth:
            return str(rng.choice(["2", "7", "0.25", "1e-3", "np.pi", "np.e"]))
        form = rng.choice(
            ["({} + {})", "{} * {}", "({}) / ({})", "np.hypot({}, -{})", "max({}, {})"]
        )
        return str(rng.choice(["{}", "np.sqrt({})", "({})**2"])).format(
            form.format(expression(depth - 1), expression(depth - 1))
        )

    texts = {f"x{n}": expression(3) for n in range(100)}
    values = [eval(text) for text in texts.values()]
    for lines in (texts, {key: f"Uniform(0, {text})" for key, text in texts.items()}):
        for priors in (parse_priors(lines), through_bilby(lines)):
            np.testing.assert_allclose([each.maximum for each in priors.values()], values, 1e-13)


def test_whole_numbers_do_not_wrap_round():
    assert parse_prior("LogUniform(np.sqrt(10**30), np.power(10, 20))") == core.LogUniform(
        1e15, 1e20
    )


@pytest.mark.parametrize(
    "label", [r"$\alpha \nu$", r"$\delta m$, in (kg", "# of cycles", "$f'(x)=1$", "λ = 1, 2"]
)
def test_a_label_is_kept_as_typed(folder, label):
    write({"x": f"Uniform(0, 1, latex_label='{label}', unit='s')  # it's wide"})
    assert read_priors("a.prior")["x"].latex_label == label
    assert through_bilby(prior_entries("a.prior"))["x"].unit == "s"


@pytest.mark.parametrize(
    "prior",
    [
        core.Interped([0, 1, 3], [1, 2, 0]),
        core.Gaussian(np.float64(1), np.int64(2), latex_label=r"$\beta$"),
        bilby.gw.prior.AlignedSpin(core.Uniform(0, 0.8), name="chi_1", num_interp=100),
    ],
    ids=lambda prior: type(prior).__name__,
)
def test_a_printed_prior_is_read_back(prior):
    read = parse_prior(repr(prior))
    assert (type(read), read.latex_label) == (type(prior), prior.latex_label)
    assert read.rescale(0.3) == pytest.approx(prior.rescale(0.3))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (repr(cosmology.Planck18), cosmology.Planck18),
        (repr(cosmology.wCDM(70, 0.3, 0.7, w0=-0.9)), cosmology.wCDM(70, 0.3, 0.7, w0=-0.9)),
        (
            'FlatLambdaCDM(name="Planck15", H0=67.7 km / (Mpc s), Om0=0.307, Tcmb0=2.725 K, '
            "Neff=3.05, m_nu=[0.   0.   0.06] eV, Ob0=0.0486)",
            cosmology.Planck15,
        ),
        (
            "LambdaCDM(name=None, H0=67.9 km / (Mpc s), Om0=0.3065, Ode0=0.6935, Tcmb0=0.0 K, "
            "Neff=3.04, m_nu=None, Ob0=None)",
            cosmology.LambdaCDM(67.9, 0.3065, 0.6935),
        ),
        ("FlatLambdaCDM(name='Planck15', H0=70, Om0=0.3)", cosmology.FlatLambdaCDM(70, 0.3)),
    ],
)
def test_printed_cosmologies_are_read(text, expected):
    prior = parse_prior(f'UniformSourceFrame(0, 1, {text}, name="redshift", unit=Unit(""))')
    assert prior.cosmology.is_equivalent(expected)


def test_joint_priors_share_their_distribution(folder):
    for priors in (parse_priors(JOINT, PriorDict), through_bilby(JOINT)):
        assert list(priors) == ["a", "b"]
        assert priors["a"].dist is priors["b"].dist
        assert priors.prob({"a": 1, "b": np.pi}) == pytest.approx(1 / (2 * np.pi * np.sqrt(35)))


def test_joint_priors_keep_the_bounds_that_bilby_prints(folder):
    dist = core.MultivariateGaussianDist(["a", "b"], bounds=[(0, 1), (-np.inf, 3)])
    PriorDict({key: core.MultivariateGaussian(dist, key) for key in "ab"}).to_file(".", "a")
    for priors in (read_priors("a.prior"), through_bilby(prior_entries("a.prior"))):
        assert (priors["a"].minimum, priors["b"].maximum) == (0, 3)


def test_a_conversion_function_takes_effect():
    lines = {
        "conversion_function": "bilby.gw.conversion.generate_mass_parameters",
        "condition_func": SECONDARY,
        "mass_1": "Uniform(10, 20)",
        "mass_2": "5",
        "total_mass": "Constraint(0, 16)",
    }
    assert parse_priors(lines, PriorDict).sample(20)["mass_1"].max() < 11
    with pytest.raises(InputError, match="bilby_pipe would ignore it"):
        lines_for_bilby(lines)


def test_a_table_is_read_only_from_a_file_that_is_there(folder):
    Path("p.txt").write_text("0 0\n1 1\n2 2\n")
    text = "FromFile('p.txt', minimum=0, maximum=2)"
    assert parse_prior(text).prob(1) == through_bilby({"x": text})["x"].prob(1) == 0.5
    assert parse_prior("FromFile('p.txt')").maximum == 2
    for name in ("q.txt", "/dev/zero"):
        with pytest.raises(InputError, match="no such file"):
            parse_prior(text.replace("p.txt", name))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"Uniform(0, [{TOUCH}])", "open is no prior class"),
        ("Uniform(0, [__import__('os').mkdir('touched')])", "__import__.* is not allowed"),
        ("Uniform(0, [np.save('touched', 1)])", "np.save is no prior class"),
        ("Uniform(0, [numpy.load('touched')])", "numpy.load is no prior class"),
        ("Uniform(0, [np.ones(1).tofile('touched')])", "tofile.* is not allowed"),
        ("Uniform(0, ().__class__)", "__class__ is not allowed"),
        (f'Uniform(0, 1, name=f"{{{TOUCH}}}")', "is not allowed"),
        ("Uniform(0, [x for x in [1]])", "is not allowed"),
        ("Uniform(**{'minimum': 0})", r"one with \*\*"),
        ("os.mkdir('touched')", "os.mkdir is no prior class"),
        ("this.Prior()", "would import this"),
        ("Uniform(0, numpy.f2py.__main__.x)", "would import numpy.f2py.__main__"),
        ("ConditionalUniform('os.mkdir', minimum=0, maximum=1)", "cannot be a condition_func"),
        (
            "ConditionalUniform(bilby.core.utils.run_commandline, minimum=0, maximum=1)",
            "cannot be a condition_func",
        ),
        ({"__module__": "os", "__name__": "mkdir", "kwargs": {"path": "touched"}}, "no prior,"),
        ("9**9**9", "too large"),
        ("np.power(10**300, 10**300)", "overflow"),
        ("np.prod([10**300] * 10**5)", "overflow"),
        ("Interped(np.zeros(10**12), [1])", "limit is 10,000,000 numbers"),
        ("Interped((0,) * 10**12, [1])", "limit is 10,000,000 numbers"),
        ("Interped([[0] * 10**4] * 10**4, [1])", "limit is 10,000,000 numbers"),
        ("Interped(np.ones((10**5, 1)) * np.ones(10**5), [1])", "limit is 10,000,000 numbers"),
        ("Interped(np.arange(0, 1, 1e-12), [1])", "limit is 10,000,000 numbers"),
        ("Uniform(0, 1, name=['a'][0] * 10**12)", "is not allowed"),
        ("Categorical(10**12)", "limit on ncategories"),
        ("AlignedSpin(num_interp=10**12)", "limit on num_interp"),
        ("MultivariateGaussianDist(['a'] * 10**5)", "limit on names"),
        ("UniformSourceFrame(0, 1, {'H0': 70, 'Om0': 0.3, 'Neff': 1e12})", "limit on a cosmology"),
        ("UniformSourceFrame(0, 1, unit='9**999999999 m')", "has no numbers"),
        pytest.param("-" * 10**5 + "1", "nested too deeply", id="deep"),
        ("Uniform(0, 10^3)", r"Write \*\*"),
        ("Uniform(0, np.log(-1))", "invalid value"),
        ("Uniform(0, 10", "never closed"),
        ("Uniform(0, 1, name='x)", "quote is not closed"),
        ("Uniform(minimum=0, maximum=1, minimum=2)", "twice"),
        ("Uniform(minimum=0, maximun=1)", "no argument maximun. Did you mean maximum"),
        ("MultivariateGaussian(dist=mvg, name='x')", "must name an earlier line"),
        ("1,5", "neither a prior nor a plain number"),
    ],
)
def test_anything_else_is_refused_by_name(folder, text, message):
    with pytest.raises(InputError, match=f"cannot read the prior 'x = .*({message})"):
        parse_priors({"x": text})
    assert not list(folder.iterdir())
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    "label",
    [
        "x,unit=[open(chr(116)*2+chr(120),chr(119))],name=x",
        r"x\x27\x2cunit\x3d[open(chr(116)\x2cchr(119))]\x2cname\x3d\x27x",
    ],
)
def test_a_label_is_no_code_for_bilby_after_export(folder, label):
    assert through_bilby({"x": f"Uniform(0, 1, latex_label='{label}')"})["x"].maximum == 1
    assert [path.name for path in folder.iterdir()] == ["exported.prior"]


def test_only_modules_that_the_user_chose_are_imported(folder, monkeypatch):
    (folder / "library").mkdir()
    for name in ("beside_the_prior.py", "library/own_priors.py"):
        (folder / name).write_text(
            f"import bilby\n{TOUCH}.close()\n"
            "class Wide(bilby.core.prior.Uniform):\n"
            "    def __init__(self, width=9, model=None):\n"
            "        super().__init__(0, width)\n"
        )
    for path in (folder, folder / "library"):
        monkeypatch.syspath_prepend(path)
    monkeypatch.setenv("PYTHONPATH", ".:library")
    with pytest.raises(InputError, match="would import beside_the_prior"):
        parse_prior("beside_the_prior.Wide()")
    assert not Path("touched").exists()
    assert parse_prior("own_priors.Wide(3)").maximum == 3
    with pytest.raises(InputError, match="might unpickle"):
        parse_prior("own_priors.Wide(model='touched')")
    del sys.modules["own_priors"]


def test_an_installed_package_is_imported_if_it_requires_bilby(folder, monkeypatch):
    site = folder / "site-packages"
    for name, requires in (("with_bilby", "bilby>=2"), ("unrelated", "numpy")):
        (info := site / f"{name}-1.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\nRequires-Dist: {requires}\n")
        (info / "RECORD").write_text(f"{name}.py,,\n")
        (site / f"{name}.py").write_text("from bilby.core.prior import Sine")
    monkeypatch.syspath_prepend(site)
    assert parse_prior("with_bilby.Sine()").maximum == np.pi
    with pytest.raises(InputError, match="would import unrelated"):
        parse_prior("unrelated.Sine()")
    del sys.modules["with_bilby"]
