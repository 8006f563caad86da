"""How finely templates must be filtered, to keep ln L within about 0.01.

A cubic through nodes Δ apart in ln f errs by about Δ⁴ Ψ⁗ in phase, and ln L by the SNR times that.
"""

import numpy as np

from ...arrays import Array
from .. import tuning
from ..coordinates.templates import Templates
from .component_filter import envelope_error
from .matched_filter import Resolution, Spectra


def typical_amplitude(templates: Templates, spectra: Spectra, points: Array) -> Array:
    """The mean of these templates', at the frequencies of the spectra."""
    nodes = spectra.nodes(100)
    harmonic = templates.harmonic(templates.intrinsic.parameters(points), nodes)
    present = nodes <= np.maximum(harmonic.last_frequency[:, None], nodes[1])
    return np.interp(spectra.frequency, nodes, np.nan_to_num(harmonic.amplitude * present).mean(0))


def resolution_for(
    templates: Templates, spectra: Spectra, points: Array, snr: float, *, envelopes: bool
) -> Resolution:
    """For templates like these. `envelopes` is whether their components will be filtered."""
    nodes = spectra.nodes(100)
    phase = templates.harmonic(templates.intrinsic.parameters(points), nodes).phase
    fourth = np.abs(np.diff(phase, 4)).max(axis=1) / np.log(nodes[1] / nodes[0]) ** 4
    spacing = max((1 / snr / max(np.nanquantile(fourth, 0.9), 1.0)) ** 0.25, 0.005)
    if envelopes:
        spacing = min(spacing, _envelope_spacing(templates, spectra, points, 0.01 / snr))
    spread = 4 if snr < 12 else 5 if snr < 60 else 6
    return Resolution(float(np.clip(spacing, *tuning.NODE_SPACINGS)), spread, 0.01 / snr**2)


def _envelope_spacing(templates: Templates, spectra: Spectra, points: Array, error: float) -> float:
    nodes = spectra.nodes(300)
    weights = nodes * np.interp(nodes, spectra.frequency, spectra.inverse_noise.sum(0))
    signal = templates.components(templates.intrinsic.parameters(points), nodes)
    return np.log(nodes[1] / nodes[0]) * (error / (envelope_error(signal, weights) + 1e-30)) ** 0.25
