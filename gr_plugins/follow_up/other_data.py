"""The same analysis with a glitch taken out, another PSD, or calibration errors."""

import copy

import numpy as np
from bilby.core.prior import Gaussian
from bilby.gw.detector import InterferometerList, PowerSpectralDensity
from bilby.gw.detector.calibration import CubicSpline

from ..arrays import Array
from ..detectors.injection import spline_keys
from ..diagnostics.best_fit import BestFit, whitening
from ..problem.prior_checks import copy_priors
from ..problem.problem import Problem, exact_likelihood
from ..sources.parameters import CALIBRATION

CALIBRATION_ERROR = 0.05
"""In amplitude, and in radians. The detectors' own envelopes are mostly narrower."""
_NODES = 5
_FEWEST_BINS, _WIDEST_BAND = 128, 2**0.25  # of a band over which the PSD is measured again


def _copied(problem: Problem) -> Problem:
    """With detectors of its own, which may be changed."""
    network = InterferometerList([copy.copy(ifo) for ifo in problem.network])
    for ifo in network:
        ifo.strain_data = copy.copy(ifo.strain_data)
    settings = problem.exact.waveform_generator.waveform_arguments
    exact = exact_likelihood(network, problem.model, settings, **problem.frames)
    return Problem(exact, copy_priors(problem.priors))


def without_glitch(problem: Problem, row: int, white: Array) -> Problem:
    """`white` is the glitch in that detector's band."""
    other, scale = _copied(problem), whitening(problem.network)[row]
    strain = other.network[row].frequency_domain_strain.copy()
    strain[scale > 0] -= white / scale[scale > 0]
    other.network[row].strain_data.frequency_domain_strain = strain
    return other


def psd_corrections(problem: Problem, fit: BestFit) -> Array:
    """By detector and frequency, the residual's power over the PSD's, in broad bands."""
    corrections = np.ones(fit.data.shape)
    for row, ifo in enumerate(problem.network):
        band = fit.in_band[row]
        frequency, residual = fit.frequency[band], (fit.data - fit.signal)[row, band]
        starts = [0]
        while True:
            following = np.searchsorted(frequency, _WIDEST_BAND * frequency[starts[-1]])
            following = max(int(following), starts[-1] + _FEWEST_BINS)
            if following > len(frequency) - _FEWEST_BINS:
                break
            starts.append(following)
        power = np.abs(residual) ** 2 / 2 / ifo.strain_data.window_factor
        middles, means = (
            [part.mean() for part in np.split(each, starts[1:])] for each in (frequency, power)
        )
        corrections[row] = np.interp(fit.frequency, middles, means)
    return corrections


def with_psds(problem: Problem, corrections: Array) -> Problem:
    other = _copied(problem)
    for ifo, correction in zip(other.network, corrections, strict=True):
        psd = ifo.power_spectral_density
        factor = np.interp(psd.frequency_array, ifo.frequency_array, correction)
        ifo.power_spectral_density = PowerSpectralDensity(
            frequency_array=psd.frequency_array, psd_array=psd.psd_array * factor
        )
    return other


def with_calibration(problem: Problem) -> Problem:
    other = _copied(problem)
    for key in [key for key in other.priors if key.startswith(CALIBRATION)]:
        del other.priors[key]
    for ifo in other.network:
        band = ifo.minimum_frequency, ifo.maximum_frequency
        ifo.calibration_model = CubicSpline(f"{CALIBRATION}{ifo.name}_", *band, _NODES)
        for key in spline_keys(ifo):
            other.priors[key] = Gaussian(0, CALIBRATION_ERROR, key)
    return other
