"""The Tukey window that tapers recorded data at both ends."""

import numpy as np
from bilby.gw.detector import Interferometer, InterferometerList

from ..arrays import Array, Values


def is_tapered(ifo: Interferometer) -> bool:
    """bilby simulates noise in the frequency domain, and so gives it no window."""
    return ifo.frequency_domain_strain is not None and ifo.strain_data.window_factor != 1


def roll_off(network: InterferometerList) -> float:
    return max(ifo.strain_data.roll_off * is_tapered(ifo) for ifo in network)


def window(network: InterferometerList, times: Values) -> Array:
    """Its value at these seconds after the start, and zero outside the segment."""
    inset = np.minimum(times, network.duration - times)
    return np.sin(np.pi / 2 * np.clip(inset / max(roll_off(network), 1e-9), 0, 1)) ** 2
