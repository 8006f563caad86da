"""Looking outside the priors, for a GR signal that they exclude.

A heavy binary's signal is short, so wrong masses can fit much of it and leave no other sign. A
light one's is then not found at all, which the run reports anyway.
"""

from dataclasses import dataclass

import numpy as np
from bilby.core.prior import ConditionalPriorDict, Uniform
from bilby.gw import GravitationalWaveTransient, WaveformGenerator

from ..arrays import Array
from ..engine.likelihood.marginal_likelihood import MarginalLikelihood
from ..engine.sampling.search import Search
from ..engine.workers import Workers
from ..problem.problem import Problem
from ..sources.marginalisation import probe_draws
from ..sources.parameters import CALIBRATION, MASSES, SPINS, constraint_keys, with_derived
from ..theories import Binary
from ..theories.registry import GR

_CORNERS = np.array([[np.log(5), 0.2, -0.8], [np.log(150), 1, 0.8]])  # ln Mc, q and both spins


@dataclass(frozen=True)
class OutsideFit:
    """The best GR template found, on the search's scale of ln L."""

    ln_likelihood: float
    chirp_mass: float


def _incoherent_ln_likelihood(likelihood: MarginalLikelihood, points: Array) -> Array:
    ln_mass, q, spin = points.T[..., None]
    heavier = np.exp(ln_mass) * (1 + q) ** 0.2 / q**0.6
    binary = Binary(heavier, q * heavier, 1.0, spin, spin)
    nodes, baseline = likelihood.filter.nodes, likelihood.problem.model.baseline
    harmonic = baseline.harmonic(nodes, binary, {}, likelihood.problem.settings)
    return likelihood.filter(harmonic).incoherent_ln_likelihood(likelihood.extrinsic.coincidence)


def look_outside(likelihood: MarginalLikelihood) -> OutsideFit | None:
    """None for neutron stars, whose waveforms do not reach such masses."""
    if "lambda_1" in likelihood.problem.model.arguments:
        return None
    rng = np.random.default_rng(0)
    points = rng.uniform(_CORNERS[0], _CORNERS[1], (256, 3))
    for reach in (0.1, 0.05, 0.02):
        best = points[np.argsort(-_incoherent_ln_likelihood(likelihood, points))[:4]]
        moved = np.repeat(best, 16, axis=0) + reach * rng.standard_normal((64, 3)) * [1, 2, 2]
        points = np.vstack([best, moved.clip(*_CORNERS)])
    incoherent = _incoherent_ln_likelihood(likelihood, points)
    return OutsideFit(float(incoherent.max()), float(np.exp(points[incoherent.argmax(), 0])))


def search_wider_priors(problem: Problem, chirp_masses: Array) -> OutsideFit | None:
    """The best GR signal of about these chirp masses, with any mass ratio and aligned spins.

    None if the priors allow nearly all of those already.
    """
    model, priors, network = problem.model.under(GR), problem.priors, problem.network
    spinning = "a_1" in model.arguments
    draws = with_derived(probe_draws(priors), model.theory)
    narrow_spins = spinning and min(np.ptp(draws["chi_1"]), np.ptp(draws["chi_2"])) < 0.5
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
    if len(model.baseline.orders(settings)) > 1 or model.baseline.why_not_fast(settings):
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
