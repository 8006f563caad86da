"""Measuring ψ from each template's own ellipse of polarisation.

bilby measures it from the orbit's axis at the reference frequency. The data fix how the ellipse
lies on the sky while the signal is loud, and precession turns one from the other. Templates can
share their samples of ψ only if it is measured from the ellipse. A uniform prior stays uniform.
"""

from dataclasses import replace

import numpy as np

from ...arrays import Array
from ...sources.baseline import Signal


def along_ellipse(signal: Signal, weights: Array) -> tuple[Signal, Array]:
    """The signals with h₊ along the dominant harmonic's major axis, and bilby's ψ less theirs."""
    plus, cross = np.nan_to_num(signal.envelope[:, 0].swapaxes(0, 1))
    right, left = plus + 1j * cross, plus - 1j * cross
    angle = np.angle(right * left.conj() @ weights) / 2
    cos, sin = np.cos(angle)[:, None, None], np.sin(angle)[:, None, None]
    plus, cross = signal.envelope[:, :, 0], signal.envelope[:, :, 1]
    turned = np.stack([cos * plus + sin * cross, cos * cross - sin * plus], axis=2)
    return replace(signal, envelope=turned), -angle / 2
