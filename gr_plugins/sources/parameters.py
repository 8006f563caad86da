"""bilby's parameter names, and conversions between them for many points at once."""

from typing import Any

import numpy as np
import pandas as pd
from bilby.core.prior import Constraint, JointPrior, Prior, PriorDict, Uniform
from bilby.gw import conversion

from ..arrays import Columns
from ..theories import Binary, Theory, cosmology

_MASS_SCALES = ("mass_1", "mass_2", "chirp_mass", "total_mass")
MASSES = (
    *_MASS_SCALES,
    *("mass_ratio", "symmetric_mass_ratio"),
    *(f"{name}_source" for name in _MASS_SCALES),
)
SPINS = (
    *(name.format(body) for name in ("chi_{}", "a_{}", "tilt_{}", "cos_tilt_{}") for body in "12"),
    *("chi_1_in_plane", "chi_2_in_plane", "phi_12", "phi_jl"),
)
TIDES = ("lambda_1", "lambda_2", "lambda_tilde", "delta_lambda_tilde")
DISTANCES = ("luminosity_distance", "redshift", "comoving_distance")
INCLINATIONS = ("theta_jn", "cos_theta_jn")
CALIBRATION = "recalib_"
"""The start of each calibration parameter's name."""


def spellings(arguments: tuple[str, ...]) -> set[str]:
    """A source model's arguments, and the other names that bilby can convert to them."""
    spins = SPINS if "a_1" in arguments else ()
    tides = TIDES if "lambda_1" in arguments else ()
    return {*arguments, *MASSES, *DISTANCES, *INCLINATIONS, *spins, *tides, "delta_phase"}


def sky_keys(likelihood: Any, priors: PriorDict) -> tuple[str, str]:
    """As in bilby, ra and dec serve in any frame if there is no zenith."""
    framed = likelihood.reference_frame != "sky" and "zenith" in priors
    return ("zenith", "azimuth") if framed else ("ra", "dec")


def free_keys(priors: PriorDict) -> list[str]:
    return [key for key, prior in priors.items() if not prior.is_fixed]


def constraint_keys(priors: PriorDict) -> list[str]:
    return [key for key, prior in priors.items() if isinstance(prior, Constraint)]


def fixed_values(priors: PriorDict) -> Columns:
    others = {*free_keys(priors), *constraint_keys(priors)}
    return {key: float(prior.peak) for key, prior in priors.items() if key not in others}


def whole_periods(prior: Prior, period: float) -> int:
    """How many periods a uniform prior spans. Zero for any other prior, or a fraction of one."""
    periods = prior.width / period if type(prior) is Uniform else 0
    return round(periods) if abs(periods - round(periods)) < 1e-3 else 0


def dependent_keys(priors: PriorDict) -> list[str]:
    """Those whose prior is conditional on, or joint with, another's."""
    return [
        key
        for key, prior in priors.items()
        if isinstance(prior, JointPrior) or hasattr(prior, "condition_func")
    ]


def draw_unconstrained(priors: PriorDict, size: int, rng: np.random.Generator) -> Columns:
    """Every parameter, fixed ones too."""
    if dependent_keys(priors):
        return priors.sample_subset([*free_keys(priors), *fixed_values(priors)], size)
    # Not priors.rescale: given arrays, a ConditionalPriorDict repeats its last parameter.
    fixed = {key: np.full(size, value) for key, value in fixed_values(priors).items()}
    return fixed | {key: priors[key].rescale(rng.random(size)) for key in free_keys(priors)}


def with_distances(columns: Columns) -> Columns:
    """Adds redshift and luminosity distance, which spares bilby its slow root finding."""
    if "luminosity_distance" in columns:
        return {"redshift": cosmology.redshift(columns["luminosity_distance"]), **columns}
    if "redshift" in columns:
        redshift = columns["redshift"]
    elif "comoving_distance" in columns:
        redshift = cosmology.redshift_at_comoving_distance(columns["comoving_distance"])
    else:
        return columns
    distance = cosmology.luminosity_distance(redshift)
    return {"redshift": redshift, "luminosity_distance": distance, **columns}


def to_source_arguments(columns: Columns) -> Columns:
    """Adds the parameters that source models take."""
    if any(key in columns for key in TIDES):
        return conversion.convert_to_lal_binary_neutron_star_parameters(with_distances(columns))[0]
    return conversion.convert_to_lal_binary_black_hole_parameters(with_distances(columns))[0]


def with_derived(columns: Columns, theory: Theory) -> Columns:
    """Adds the other masses and distances, the aligned spins and the theory's own columns."""
    columns = conversion.generate_mass_parameters(to_source_arguments(columns))
    binary = Binary.from_parameters(columns)
    redshift = columns["redshift"]
    derived = {f"{name}_source": columns[name] / (1 + redshift) for name in _MASS_SCALES}
    derived["comoving_distance"] = cosmology.comoving_distance(redshift)
    if "a_1" in columns:
        q = columns["mass_ratio"]
        plane_1, plane_2 = (columns[f"a_{n}"] * np.sin(columns[f"tilt_{n}"]) for n in "12")
        derived |= {
            "chi_1": binary.chi_1,
            "chi_2": binary.chi_2,
            "spin_1z": binary.chi_1,
            "spin_2z": binary.chi_2,
            "chi_eff": (binary.chi_1 + q * binary.chi_2) / (1 + q),
            "chi_p": np.maximum(plane_1, (4 * q + 3) / (3 * q + 4) * q * plane_2),
        }
    else:
        columns = {key: value for key, value in columns.items() if key not in SPINS}
    if "lambda_1" in columns:
        tides = binary.lambda_1, binary.lambda_2, binary.mass_1, binary.mass_2
        # Given the first without the second, bilby would overwrite lambda_1 and lambda_2.
        derived["lambda_tilde"] = conversion.lambda_1_lambda_2_to_lambda_tilde(*tides)
        derived["delta_lambda_tilde"] = conversion.lambda_1_lambda_2_to_delta_lambda_tilde(*tides)
    if theory.defines("valid"):
        derived["valid"] = theory.valid(binary, **theory.own(columns)) * np.ones_like(redshift)
    return columns | {
        key: value
        for key, value in (derived | theory.derived(binary, **theory.own(columns))).items()
        if key not in columns
    }


def as_posterior(columns: Any) -> pd.DataFrame:
    """A table whose every row can go back to a likelihood.

    One complex column would make a whole row complex, so each becomes a modulus and an angle.
    """
    table = pd.DataFrame(columns)
    for key, column in table.select_dtypes(complex).items():
        table[key], table[f"{key}_angle"] = np.abs(column), np.angle(column)
    # Given these for a body without spin, bilby's conversion divides by zero.
    still = [f"chi_{n}_in_plane" for n in "12" if np.any(table.get(f"a_{n}") == 0)]
    return table.drop(columns=still, errors="ignore")


def ln_likelihood_in(detector: str, posterior: pd.DataFrame) -> pd.Series:
    """One detector's ln likelihood ratio at each sample, from its SNRs."""
    keys = "optimal_snr", "matched_filter_snr", "matched_filter_snr_angle"
    optimal, matched, angle = (posterior[f"{detector}_{key}"] for key in keys)
    return optimal * (matched * np.cos(angle) - optimal / 2)
