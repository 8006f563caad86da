"""Stopping bilby's own likelihoods where they would silently be wrong for a model.

bilby tells a source model nothing about its caller, so this looks up the call stack. That is the
only check that needs no action from the user.
"""

from typing import Any

import numpy as np
from bilby.gw import WaveformGenerator
from bilby.gw.likelihood import GravitationalWaveTransient, MBGravitationalWaveTransient

from ..arrays import Array, Columns
from ..bilby_internals import callers, forget_last_waveform, marginalised_distances
from ..errors import InputError
from ..theories import Binary
from ..theories.cosmology import CarriedCosmology
from .baseline import Settings
from .marginalisation import changes_with, source_frame_masses
from .waveform import BASELINES, Waveform

_USE_OURS = "or use the likelihood gr_plugins.inference.FastLikelihood"
_TOLERANCE = 0.25  # in ln L
_FIRST_CALLS, _THEN_EVERY = 32, 200


def forget_last_call() -> None:
    """After an error, bilby's generator would answer the same call with the waveform before it."""
    for _, generator in callers(WaveformGenerator):
        forget_last_waveform(generator)


def guard(model: Waveform, parameters: Columns, settings: Settings, strain: Any) -> None:
    """`strain` is what the model is about to return."""
    frames = list(callers(GravitationalWaveTransient))
    if not frames or hasattr(frames[0][1], "reconstruct"):
        return
    frame, likelihood = frames[0]
    vars(likelihood).setdefault("_gr_plugins_cosmology", CarriedCosmology())
    if likelihood.distance_marginalization:
        _check_distance(model, parameters, likelihood)
    ours = model.baseline.name in BASELINES  # of a user's own baseline, the user knows best
    if likelihood.phase_marginalization and ours and not model.phase_is_a_factor(settings):
        raise InputError(
            "bilby's phase marginalisation is wrong for a waveform that may have higher modes. "
            "Set phase-marginalization = False."
        )
    evaluating = all(f.f_code.co_name.startswith("log_likelihood") for f, _ in frames)
    on_grid = strain is None or len(strain["plus"]) == len(
        likelihood.interferometers.frequency_array
    )
    if evaluating and not on_grid:
        point = frame.f_locals["parameters"]
        point = point | likelihood.get_sky_frame_parameters(point)
        if isinstance(likelihood, MBGravitationalWaveTransient):
            _check_bands(model, parameters, likelihood, point["geocent_time"])
        _spot_check(model, parameters, settings, strain, likelihood, point)


def _check_distance(model: Waveform, parameters: Columns, likelihood: Any) -> None:
    remedy = f"Set distance-marginalization = False, {_USE_OURS}."
    if masses := source_frame_masses(likelihood.priors):
        raise InputError(
            f"bilby's distance marginalisation is wrong with a prior on {masses[0]}, which makes "
            f"the detector-frame masses change with distance. {remedy}"
        )
    distances = marginalised_distances(likelihood)[[1, -1]]  # the first may be zero
    if changes_with(
        model, parameters, "luminosity_distance", distances, likelihood.interferometers
    ):
        raise InputError(
            f"bilby's distance marginalisation is wrong for {model.theory_name}, whose effect "
            f"changes with distance. {remedy}"
        )


def _check_bands(model: Waveform, parameters: Columns, likelihood: Any, time: float) -> None:
    """Each band after the first keeps only the end of the segment, as much as a GR chirp needs."""
    network = likelihood.interferometers
    if likelihood.time_marginalization:
        time = likelihood.priors["geocent_time"].rescale(0.5)
    until_end = network.start_time + network.duration - time
    binary, values = Binary.from_parameters(parameters), model.theory.own(parameters)
    nulls = model.theory.nulls
    for index, duration in list(enumerate(likelihood.durations))[1:]:
        band = (
            likelihood.fb_dfb[index][0] - likelihood.fb_dfb[index][1],
            likelihood.fb_dfb[index + 1][0],
        )
        times, in_gr = (model.arrival_times(*band, binary, v) for v in (values, nulls))
        outside = (times > until_end) | (times < until_end - duration)
        if np.any(outside & (np.abs(times - in_gr) > 0.01)):
            raise InputError(
                f"{model.theory_name} at {values} moves the signal out of the multiband "
                "likelihood's bands, which assume a GR chirp. Narrow the prior, raise "
                f"post-trigger-duration and minimum_banding_duration, {_USE_OURS}."
            )


def _spot_check(
    model: Waveform,
    parameters: Columns,
    settings: Settings,
    strain: dict[str, Array],
    likelihood: Any,
    point: Columns,
) -> None:
    """Compares with the exact likelihood now and then, at points good enough to matter."""
    calls, best = getattr(likelihood, "_gr_plugins_checks", (0, -np.inf))
    likelihood._gr_plugins_checks = calls + 1, best
    if calls >= _FIRST_CALLS and calls % _THEN_EVERY:
        return
    network = likelihood.interferometers
    chosen = ("frequencies", "frequency_bin_edges", "fiducial")
    whole = {key: value for key, value in settings.items() if key not in chosen}
    whole.setdefault("minimum_frequency", min(ifo.minimum_frequency for ifo in network))
    full = model.polarizations(network.frequency_array, parameters, whole)
    overlaps, norms = np.zeros(2, complex), np.zeros(2)
    for ifo in network:
        quick = likelihood.calculate_snrs(strain, ifo, return_array=False, parameters=point)
        signal = ifo.get_detector_response(full, point)
        overlaps += quick.d_inner_h, ifo.inner_product(signal)
        norms += np.real([quick.optimal_snr_squared, ifo.optimal_snr_squared(signal)])
    marginalised = likelihood.phase_marginalization
    approximate, exact = (np.abs(overlaps) if marginalised else overlaps.real) - norms / 2
    likelihood._gr_plugins_checks = calls + 1, max(best, exact)
    if max(approximate, exact) > max(best - 10, 10) and abs(approximate - exact) > _TOLERANCE:
        raise InputError(
            f"{type(likelihood).__name__} gives ln L = {approximate:.2f} for {model.path} where "
            f"the exact value is {exact:.2f}. Refine its bins or its fiducial point, end the band "
            f"below any cut in the waveform, {_USE_OURS}."
        )
