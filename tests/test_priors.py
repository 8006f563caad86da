import bilby
import numpy as np
import pytest
from scipy.stats import kstest

from gr_plugins import InputError
from gr_plugins.priors import (
    InverseWavelength,
    UniformInGravitonMass,
    portable,
    read_priors,
    shipped_priors,
)

LINES = [
    "# λg in metres",
    "chirp_mass = Uniform(minimum=1, maximum=15)",
    "lambda_g = gr_plugins.priors.InverseWavelength()",
]


def test_the_default_is_flat_in_log_wavelength_over_the_papers_range():
    values = np.log10(InverseWavelength().rescale(np.linspace(0, 1, 7)))
    np.testing.assert_allclose(values, np.arange(14.5, 21))


def test_the_mass_prior_is_flat_in_mass():
    wavelengths = UniformInGravitonMass(2e-22).rescale(np.random.default_rng(0).random(5000))
    masses = 4.135667696e-15 * 299792458 / wavelengths
    assert kstest(masses / 2e-22, "uniform").pvalue > 0.01


@pytest.mark.parametrize("prior", [InverseWavelength(maximum=1e18), UniformInGravitonMass(3e-22)])
def test_our_priors_become_bilbys_own_for_storage(prior):
    stock = portable(prior)
    assert type(stock).__module__.startswith("bilby.")
    assert stock.prob(3e16) == prior.prob(3e16) > 0


@pytest.mark.parametrize("name", shipped_priors())
def test_shipped_files_read_as_bilby_reads_them(name):
    theirs = bilby.gw.prior.BBHPriorDict(filename=str(shipped_priors()[name]))
    assert repr(read_priors(name)) == repr(theirs)


@pytest.mark.parametrize(
    "text",
    [
        "\r\n".join(LINES),
        "\ufeff" + "\n".join(LINES),
        "\n\n  \n".join(f"  {line}  # why" for line in LINES),
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    (tmp_path / "a.prior").write_bytes(text.encode())
    priors = read_priors(tmp_path / "a.prior")
    assert (priors["chirp_mass"].maximum, priors["lambda_g"].maximum) == (15, 10**20.5)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (LINES[1], "line 4 gives a second prior for chirp_mass"),
        ("psi = Uniformm(minimum=0, maximum=1)", "'psi = Uniformm"),
        ("psi = wide", "neither a prior nor a plain number"),
        ("My priors", "line 4 is not 'name = prior'"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, message):
    (tmp_path / "a.prior").write_text("\n".join([*LINES, line]), encoding="utf-8")
    with pytest.raises(InputError, match=f"a.prior: .*{message}"):
        read_priors(tmp_path / "a.prior")


def test_a_folder_does_not_hide_a_shipped_prior(folder):
    (folder / "del_pozzo_2011").mkdir()
    assert read_priors("del_pozzo_2011")["lambda_g"].maximum == pytest.approx(10**20.5)
    (folder / "mine").mkdir()
    with pytest.raises(InputError, match="mine: this is a folder"):
        read_priors("mine")


def test_empty_brackets_give_a_priors_defaults(folder):
    (folder / "a.prior").write_text("theta_jn = Sine()\ndec = bilby.core.prior.Cosine( )\n")
    priors = read_priors("a.prior")
    assert priors["theta_jn"] == bilby.core.prior.Sine(name="theta_jn")
    assert priors["dec"].maximum == np.pi / 2
