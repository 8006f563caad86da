"""Searching GR with its priors opened, for what a deviation may stand in for."""

import numpy as np
from bilby.core.prior import ConditionalPriorDict, Uniform
from bilby.gw import GravitationalWaveTransient, WaveformGenerator

from ..arrays import Array
from ..engine.likelihood.marginal_likelihood import MarginalLikelihood
from ..engine.sampling.outside import OutsideFit
from ..engine.sampling.search import Search
from ..engine.workers import Workers
from ..problem.problem import Problem
from ..sources.marginalisation import probe_draws
from ..sources.own_model import OwnModel
from ..sources.parameters import CALIBRATION, MASSES, SPINS, constraint_keys, with_derived
from ..theories.registry import GR


def search_wider_priors(problem: Problem, chirp_masses: Array) -> OutsideFit | None:
    """The best GR signal of about these chirp masses, with any mass ratio and aligned spins.

    None if the priors allow nearly all of those already.
    """
    model, priors, network = problem.model.under(GR), problem.priors, problem.network
    spinning = "a_1" in model.arguments
    draws = with_derived(probe_draws(priors), model.theory)
    narrow_spins = spinning and min(np.ptp(draws["chi_1"]), np.ptp(draws["chi_2"])) < 0.5
    if isinstance(model.baseline, OwnModel):
        return None
    if not narrow_spins and np.ptp(draws["mass_ratio"]) > 0.6:
        return None
    # Spin trades against chirp mass, the less the longer the signal is.
    slack = min(0.3, 0.004 * np.median(chirp_masses) ** (5 / 3))
    low, high = np.quantile(chirp_masses, [0.01, 0.99]) * [1 - slack, 1 + slack]
    wider = {"chirp_mass": Uniform(low, high), "mass_ratio": Uniform(0.1, 1)}
    wider |= {f"chi_{body}": Uniform(-0.95, 0.95) for body in "12" if spinning}
    replaced = {*MASSES, *SPINS, *constraint_keys(priors)}
    wider |= {key: prior for key, prior in priors.items() if key not in replaced}
    wider |= {key: 0.0 for key in priors if key.startswith(CALIBRATION) and "frequency" not in key}
    settings = problem.exact.waveform_generator.waveform_arguments
    if not model.baseline.is_one_component(settings):
        tides = "_NRTidalv2" * ("lambda_1" in model.arguments)
        settings = {key: value for key, value in settings.items() if key.endswith("_frequency")}
        settings["waveform_approximant"] = f"IMRPhenomXAS{tides}"
    generator = WaveformGenerator(
        *(network.duration, network.sampling_frequency, network.start_time, model.function),
        waveform_arguments=settings,
    )
    exact = GravitationalWaveTransient(network, generator, **problem.frames)
    likelihood = MarginalLikelihood.of(Problem(exact, ConditionalPriorDict(wider)))
    peaks = Search(likelihood, np.random.default_rng(0)).run(Workers(1))
    best = likelihood.intrinsic.parameters(peaks.loudest[:1])
    return OutsideFit(float(peaks.ln_likelihood.max()), float(best["chirp_mass"][0]))
