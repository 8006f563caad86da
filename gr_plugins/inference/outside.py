"""Looking outside the priors, for a GR signal that they exclude.

A heavy binary's signal is short, so wrong masses can fit much of it and leave no other sign. A
light one's is then not found at all, which the run reports anyway.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from bilby.core.prior import ConditionalPriorDict, Uniform
from bilby.gw import GravitationalWaveTransient, WaveformGenerator

from ..arrays import Array
from ..sources import Model
from ..sources.marginalisation import probe_draws
from ..sources.parameters import MASSES, SPINS, constraint_keys, with_derived
from ..theories import Binary
from ..theories.registry import GR
from .calibration import PREFIX
from .integrand import Integrand
from .search import Search
from .workers import Workers

_BETTER, _CLEAR_OF_NOISE = 12.0, 45.0  # in ln L
_CORNERS = np.array([[np.log(5), 0.2, -0.8], [np.log(150), 1, 0.8]])  # ln Mc, q and both spins


@dataclass(frozen=True)
class Glimpse:
    """The best GR template found, on the search's scale of ln L."""

    ln_likelihood: float
    chirp_mass: float

    def beats(self, inside: float) -> bool:
        """Whether it is clearly a signal, and clearly better than the best within the priors."""
        return 0.99 * self.ln_likelihood > max(inside + _BETTER, _CLEAR_OF_NOISE)


def _loudness(integrand: Integrand, points: Array) -> Array:
    ln_mass, q, spin = points.T[..., None]
    heavier = np.exp(ln_mass) * (1 + q) ** 0.2 / q**0.6
    binary = Binary(heavier, q * heavier, 1.0, spin, spin)
    nodes, baseline = integrand.filter.nodes, integrand.model.baseline
    harmonic = baseline.harmonic(nodes, binary, {}, integrand.settings)
    return integrand.filter(harmonic).loudness(integrand.extrinsic.coincidence)


def look_outside(integrand: Integrand) -> Glimpse | None:
    """None for neutron stars, whose waveforms do not reach such masses."""
    if "lambda_1" in integrand.model.arguments:
        return None
    rng = np.random.default_rng(0)
    points = rng.uniform(_CORNERS[0], _CORNERS[1], (256, 3))
    for reach in (0.1, 0.05, 0.02):
        best = points[np.argsort(-_loudness(integrand, points))[:4]]
        moved = np.repeat(best, 16, axis=0) + reach * rng.standard_normal((64, 3)) * [1, 2, 2]
        points = np.vstack([best, moved.clip(*_CORNERS)])
    heard = _loudness(integrand, points)
    return Glimpse(float(heard.max()), float(np.exp(points[heard.argmax(), 0])))


def search_wider_priors(
    exact: Any, model: Model, priors: Any, chirp_masses: Array
) -> Glimpse | None:
    """The best GR signal of about these chirp masses, with any mass ratio and aligned spins.

    None if the priors allow nearly all of those already.
    """
    spinning, model = "a_1" in model.arguments, model.under(GR)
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
    wider |= {key: 0.0 for key in priors if key.startswith(PREFIX) and "frequency" not in key}
    settings, network = exact.waveform_generator.waveform_arguments, exact.interferometers
    if len(model.baseline.orders(settings)) > 1 or model.baseline.why_not_fast(settings):
        tides = "_NRTidalv2" * ("lambda_1" in model.arguments)
        settings = {key: value for key, value in settings.items() if key.endswith("_frequency")}
        settings["waveform_approximant"] = f"IMRPhenomXAS{tides}"
    generator = WaveformGenerator(
        *(network.duration, network.sampling_frequency, network.start_time, model.function),
        waveform_arguments=settings,
    )
    frames = {key: getattr(exact, key) for key in ("reference_frame", "time_reference")}
    integrand = Integrand(
        GravitationalWaveTransient(network, generator, **frames), ConditionalPriorDict(wider)
    )
    peaks = Search(integrand, np.random.default_rng(0)).run(Workers(integrand, 1))
    best = integrand.intrinsic.parameters(peaks.loudest[:1])
    return Glimpse(float(peaks.loudness.max()), float(best["chirp_mass"][0]))
