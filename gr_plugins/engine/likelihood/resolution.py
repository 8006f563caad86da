"""How finely templates must be filtered, to keep ln L within about 0.01.

A cubic through nodes Δ apart in ln f errs by about Δ⁴ Ψ⁗ in phase, and ln L by the SNR times that.
"""

import numpy as np

from ...arrays import Array
from .. import tuning
from ..coordinates.templates import Templates
from .matched_filter import Resolution
from .spectra import Spectra

_CUBIC_ERROR = 0.02  # rms, over the fourth difference of the values at the nodes
_NEARLY = 0.8


def typical_amplitude(templates: Templates, spectra: Spectra, points: Array) -> Array:
    """The mean of these templates', at the frequencies of the spectra."""
    nodes = spectra.nodes(100)
    harmonic = templates.signal(templates.intrinsic.parameters(points), nodes, whole=False)
    present = nodes <= np.maximum(harmonic.last_frequency[:, None], nodes[1])
    return np.interp(spectra.frequency, nodes, np.nan_to_num(harmonic.amplitude * present).mean(0))


def resolution_for(
    templates: Templates, spectra: Spectra, points: Array, snr: float, *, envelopes: bool
) -> Resolution:
    """For templates like these. `envelopes` is whether their components will be filtered."""
    nodes = spectra.nodes(100)
    phase = templates.signal(templates.intrinsic.parameters(points), nodes, whole=False).chirp
    fourth = np.abs(np.diff(phase, 4)).max(axis=1) / np.log(nodes[1] / nodes[0]) ** 4
    spacing = max(
        (1 / snr / max(np.nanquantile(fourth, 0.9), 1.0)) ** 0.25, tuning.FINEST_FOR_PHASE
    )
    if envelopes:
        spacing = min(
            spacing, _envelope_spacing(templates, spectra, points, tuning.FILTER_ERROR / snr)
        )
    spread = min(width for width, most in tuning.SPREADS.items() if snr < most)
    return Resolution(
        float(np.clip(spacing, *tuning.NODE_SPACINGS)), spread, tuning.FILTER_ERROR / snr**2
    )


def _envelope_spacing(templates: Templates, spectra: Spectra, points: Array, error: float) -> float:
    nodes = spectra.nodes(300)
    weights = nodes * np.interp(nodes, spectra.frequency, spectra.inverse_noise.sum(0))
    envelope = templates.signal(templates.intrinsic.parameters(points), nodes, whole=True).envelope
    power = (np.abs(envelope) ** 2 @ weights).sum((1, 2))
    # A waveform's own rounding does not shrink with the spacing, so a wide one that serves is kept.
    for stride in (3, 1):
        rough = np.abs(np.diff(envelope[..., ::stride], 4)) ** 2 @ weights[::stride][2:-2]
        ratio = np.nan_to_num(stride * rough.sum((1, 2)) / power)
        scale = (error / (_CUBIC_ERROR * np.sqrt(np.quantile(ratio, 0.75)) + 1e-30)) ** 0.25
        if scale > _NEARLY:
            break
    return np.log(nodes[stride] / nodes[0]) * scale
