"""For each kind of theory, a problem small enough for quadrature on bilby's likelihood."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from bilby.core.prior import Cosine, LogUniform, Sine, Uniform
from setups import checked_problem, network, only_free

from gr_plugins.sources import Model
from gr_plugins.theories import Parameter, Theory

examples = SimpleNamespace(
    **runpy.run_path(Path(__file__).parents[1] / "examples/wider_theories.py")
)


class Vector(Theory):
    parameters = (Parameter("vector", Uniform(0, 1)),)

    def extra_polarisations(self, frequency, binary, vector):
        return {("x", 2): (0.0, vector), ("y", 2): (1.0, vector), ("longitudinal", 3): (0, vector)}


class Twist(Theory):
    parameters = (Parameter("twist", Uniform(-2, 2)),)

    def change(self, frequency, binary, mode, twist):
        return mode.helicity * twist * (frequency / 100) ** 2 * mode.ell / 2, 1.0


CIRCLE, FAR = Uniform(0, 2 * np.pi), Uniform(1500, 12000)
SIX = "_and_".join(f"dchi_{n}" for n in (0, 1, 2, 3, 4, 6))
# The theory, the approximant, the injected values, and the priors that are free.
CASES = {
    "non-linear": (examples.Friction, "XAS", {"xi_0": 1.5}, {"luminosity_distance": FAR}),
    "nuisance": (examples.Onset, "XAS", {"kick": 2, "onset": 60}, {"phase": CIRCLE}),
    "two deviations": (
        *("dchi_2_and_massive_graviton", "XAS", {"dchi_2": 0.1, "lambda_g": 1e17}),
        {"dchi_2": Uniform(-1, 1), "lambda_g": LogUniform(2e16, 1e19), "luminosity_distance": FAR},
    ),
    "six deviations": (
        *(SIX, "XAS", dict.fromkeys(SIX.split("_and_"), 0.0)),
        {
            f"dchi_{n}": Uniform(-w, w)
            for n, w in zip("012346", (0.02, 0.05, 0.1, 0.1, 0.5, 0.5), strict=True)
        },
    ),
    "one harmonic": (examples.Octupole, "XHM", {"d_33": 2}, {"phase": CIRCLE}),
    "helicity": (
        examples.Birefringence,
        "XAS",
        {"kappa": 0.1},
        {"theta_jn": Sine(), "phase": CIRCLE},
    ),
    "helicity and modes": (Twist, "XPHM", {"twist": 0.7}, {"phase": CIRCLE}),
    "scalar": (examples.Scalar, "XAS", {"scalar": 1}, {"phase": CIRCLE, "psi": Uniform(0, np.pi)}),
    "vector": (Vector, "XAS", {"vector": 0.5}, {"phase": CIRCLE, "psi": CIRCLE}),
    "inclination": (examples.Beamed, "XAS", {"beamed": 1}, {"theta_jn": Sine(), "phase": CIRCLE}),
    "direction": (
        *(examples.Anisotropy, "XAS", {"dipole": 1}),
        {"ra": Uniform(0.8, 1.8), "dec": Cosine(-1, 0), "phase": CIRCLE},
    ),
    "own baseline": (
        *("massive_graviton", "XAS", {"lambda_g": 1e17, "damping": 0.3}),
        {"damping": Uniform(0, 1), "lambda_g": LogUniform(2e16, 1e19), "phase": CIRCLE},
    ),
}


def problem_of(case, snr, **more):
    """The problem, and the injection."""
    theory, family, values, free = CASES[case]
    own = case == "own baseline"
    model = Model(examples.damped if own else "binary_black_hole", theory)
    arguments = {"waveform_approximant": f"IMRPhenom{family}", "maximum_frequency": 200.0}
    if family.endswith("HM"):  # LAL's own interpolation is poor where the band cuts the signal
        arguments |= {"PhenomXHMThresholdMband": 0.0, "PhenomXPHMThresholdMband": 0.0}
    spins = {} if own else {"chi_1": 0.3, "chi_2": 0.0}
    source = {"chirp_mass": 25.0, "symmetric_mass_ratio": 0.16, **spins, **values}
    data, truth = network(snr, model=model, arguments=arguments, **source)
    defaults = {parameter.name: parameter.default_prior for parameter in model.theory.parameters}
    priors = only_free(truth, **spins | defaults | free | more)
    return checked_problem(data, model, priors, arguments), truth
