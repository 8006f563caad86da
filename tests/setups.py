"""Small analyses that the tests share."""

import bilby
import numpy as np
from bilby.core.prior import Cosine, LogUniform, Sine, Uniform
from scipy.special import logsumexp
from scipy.stats import qmc

from gr_plugins.detectors import Segment, inject, simulated_network
from gr_plugins.engine.likelihood.completion import inner_products
from gr_plugins.problem.prior_checks import check_priors, copy_priors
from gr_plugins.problem.problem import Problem
from gr_plugins.sources import model_of
from gr_plugins.sources.parameters import fixed_values, free_keys, with_derived

TIME = 1126259642.0
GR, GRAVITON = "binary_black_hole_2pn.general_relativity", "binary_black_hole_2pn.massive_graviton"
ANGLES = {"theta_jn": 0.9, "psi": 0.7, "phase": 1.0, "ra": 1.3, "dec": -0.5}
SIGNAL = {"chirp_mass": 12.0, "symmetric_mass_ratio": 0.2, "geocent_time": TIME, **ANGLES}
SEGMENT = Segment(TIME, duration=8, sampling_frequency=512)

INI = {
    "label": "a",
    "detectors": "[H1, L1]",
    "trigger-time": TIME,
    "duration": 8,
    "sampling-frequency": 512,
    "gaussian-noise": True,
    "generation-seed": 4,
    "sampling-seed": 1,
    "sampler-kwargs": "{samples: 500}",
    "injection-dict": str(SIGNAL | {"network_snr": 15}),
    "frequency-domain-source-model": f"gr_plugins.sources.{GRAVITON}",
    "prior-file": "a.prior",
}
PRIOR = {
    "chirp_mass": "Uniform(minimum=11, maximum=13)",
    "symmetric_mass_ratio": "Uniform(minimum=0.1, maximum=0.25)",
    "luminosity_distance": "Uniform(minimum=50, maximum=4000)",
}


def network(snr=15, detectors=("H1", "L1"), model=GR, seed=4, arguments=None, **signal):
    data = simulated_network(detectors, SEGMENT, psds="aLIGOZeroDetHighPower", seed=seed)
    truth = inject(
        data, model, SIGNAL | {"network_snr": snr} | signal, waveform_arguments=arguments
    )
    return data, truth


def priors(model=GR, **changes):
    entries = {
        "chirp_mass": Uniform(11, 13),
        "symmetric_mass_ratio": Uniform(0.1, 0.25),
        "luminosity_distance": Uniform(50, 4000),
        "theta_jn": Sine(),
        "psi": Uniform(0, np.pi),
        "phase": Uniform(0, 2 * np.pi),
        "ra": Uniform(0, 2 * np.pi),
        "dec": Cosine(),
        "geocent_time": Uniform(TIME - 0.1, TIME + 0.1),
    }
    if model.endswith("graviton"):
        entries["lambda_g"] = LogUniform(10**14.5, 1e19)
    return copy_priors({k: v for k, v in (entries | changes).items() if v is not None})


def generator(model, arguments=None):
    function = model_of(model).function
    return bilby.gw.WaveformGenerator(8, 512, 0, function, waveform_arguments=arguments)


def checked_problem(data, model, prior, arguments=None, **frames):
    exact = bilby.gw.GravitationalWaveTransient(data, generator(model, arguments), **frames)
    check_priors(prior, exact)
    return Problem(exact, prior)


def only_free(truth, model=GR, **free):
    """Priors that fix all but these at their true values."""
    fixed = {key: truth[key] for key in priors(model) if key in truth}
    return priors(model, **(fixed | free))


def by_quadrature(problem, power=12):
    """ln Z from bilby's exact likelihood on a Sobol grid of the prior, and the weighted grid."""
    prior, keys = problem.priors, free_keys(problem.priors)
    unit = qmc.Sobol(len(keys), rng=0).random_base2(power)
    grid = {key: prior[key].rescale(u) for key, u in zip(keys, unit.T, strict=True)}
    grid |= {key: np.full(len(unit), value) for key, value in fixed_values(prior).items()}
    derived = with_derived(grid, problem.model.theory)
    allowed = np.ones(len(unit), bool)
    for key in prior.constraint_keys:
        allowed &= (prior[key].minimum < derived[key]) & (derived[key] < prior[key].maximum)
    grid = {key: derived[key][allowed] for key in {*grid, "redshift", "luminosity_distance"}}
    rows = (dict(zip(grid, row, strict=True)) for row in zip(*grid.values(), strict=True))
    ln_l = np.array([problem.exact.log_likelihood_ratio(row) for row in rows])
    return logsumexp(ln_l) - np.log(len(ln_l)), grid, np.exp(ln_l - logsumexp(ln_l))


def fast_ln_likelihood(likelihood, truth):
    """At one whole set of parameters."""
    point = {key: np.array([truth[key]]) for key in likelihood.problem.priors if key in truth}
    for deviation in (each for each in likelihood.intrinsic.deviations if each.coupled):
        scale = deviation.scale(truth["luminosity_distance"])
        point[deviation.name] = point[deviation.parameter.name] * scale
    templates = {key: point[key] for key in likelihood.templates.priors}
    _, series = next(likelihood.series(templates, 1))
    point["psi"] -= series.psi_offset
    overlap, norm = inner_products(likelihood, series, point, point["luminosity_distance"])
    return np.sum(overlap.real - norm / 2)


def unchecked_error(problem, solution, count=30):
    """The rms error of ln L against bilby's, at samples that the run's own check did not use."""
    rows = solution.table[-count:].to_dict("records")
    errors = [problem.exact.log_likelihood_ratio(row) - row["log_likelihood"] for row in rows]
    return np.sqrt(np.mean(np.square(errors)))
