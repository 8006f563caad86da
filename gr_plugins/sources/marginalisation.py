"""Which parameters may be integrated out: the one rule for the fast path and for bilby.

The signal must depend on the parameter only by its known factor (1/D, exp(2iφ) or a delay), and
the priors on the others must not depend on it.
"""

from typing import Any

import numpy as np
from bilby.core.prior import PriorDict
from bilby.gw import GravitationalWaveTransient
from bilby.gw.detector import InterferometerList

from ..arrays import Array, Columns
from ..priors import support
from .parameters import (
    DISTANCES,
    constraint_keys,
    draw_unconstrained,
    fixed_values,
    free_keys,
    to_source_arguments,
    whole_periods,
    with_distances,
)
from .waveform import Waveform

PROBES = 64
"""Draws from the priors at which a theory is probed."""


def distance_range(priors: PriorDict) -> Array:
    """The least and greatest luminosity distance. A lower edge of zero is raised a little."""
    [key] = (key for key in (*free_keys(priors), *fixed_values(priors)) if key in DISTANCES)
    low, high = with_distances({key: np.array(support(priors[key]))})["luminosity_distance"]
    return np.array([max(low, 1e-6 * high), high])


def probe_frequencies(network: InterferometerList) -> Array:
    """A column across the band, and below it as far as a theory is asked for higher modes."""
    low = min(ifo.minimum_frequency for ifo in network)
    high = max(ifo.maximum_frequency for ifo in network)
    return np.geomspace(max(low, 1 / network.duration) / 2, high, 256)[:, None]


def probe_draws(priors: PriorDict) -> Columns:
    return to_source_arguments(draw_unconstrained(priors, PROBES, np.random.default_rng(0)))


def changes_with(
    model: Waveform, draws: Columns, key: str, values: Array, network: InterferometerList
) -> bool:
    """Whether the theory's effect on any of these binaries differs between these values."""
    frequency = probe_frequencies(network)
    first, *others = (model.effect(frequency, draws | {key: value}) for value in values)
    return not np.allclose(others, first, rtol=1e-12, atol=0, equal_nan=True)


def effect_depends_on_distance(
    model: Waveform, priors: PriorDict, network: InterferometerList
) -> bool:
    low, high = distance_range(priors)
    distances = np.geomspace(low, high, 4)
    return changes_with(model, probe_draws(priors), "luminosity_distance", distances, network)


def effect_depends_on_inclination(
    model: Waveform, priors: PriorDict, network: InterferometerList
) -> bool:
    """Directly, or by telling the two helicities apart, or by an extra polarisation."""
    draws = probe_draws(priors)
    right, left = model.effect(probe_frequencies(network), draws)[:, :2].swapaxes(0, 1)
    if model.extras or not np.array_equal(right, left, equal_nan=True):
        return True
    return changes_with(model, draws, "theta_jn", np.array([0, 0.7, 1.6, 2.9]), network)


def source_frame_masses(priors: PriorDict) -> list[str]:
    """Sampled or fixed, they tie the detector-frame masses to the distance."""
    return [key for key in priors if key.endswith("_source") and key not in constraint_keys(priors)]


def distance_is_independent(priors: PriorDict) -> bool:
    return "luminosity_distance" in free_keys(priors) and not source_frame_masses(priors)


def bilby_may_marginalise(
    model: Waveform, priors: PriorDict, exact: GravitationalWaveTransient, constraints: Any
) -> dict[str, bool]:
    """bilby does not check that its marginalisations hold. Sampling instead is always right."""
    settings = exact.waveform_generator.waveform_arguments
    return {
        "phase": bool(whole_periods(priors.get("phase"), np.pi))
        and model.phase_is_a_factor(settings)
        and not constraints.involve(["phase"]),
        "time": "geocent_time" in free_keys(priors) and not constraints.involve(["geocent_time"]),
        "distance": distance_is_independent(priors)
        and model.baseline.falls_with_distance()
        and not constraints.involve(["luminosity_distance"])
        and not effect_depends_on_distance(model, priors, exact.interferometers),
    }
