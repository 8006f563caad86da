"""The noise beside a detector's segment, for a background."""

import numpy as np
from bilby.gw.detector import Interferometer
from scipy import fft, signal

from ..arrays import Array
from .network import is_simulated
from .strain import Recording

_TAPER, _SETTLED = 1.0, 2.0  # seconds at each end of a stretch. Whitening spreads the taper


def recording_around(ifo: Interferometer) -> Recording | None:
    """None unless `observed_network` read this detector's data."""
    return ifo.read_around() if hasattr(ifo, "read_around") else None


def spans_beside(ifo: Interferometer, recording: Recording) -> list[tuple[float, float]]:
    """Before and after the segment, up to a gap or the data's end. Either may be empty."""
    start, end = ifo.start_time, ifo.start_time + ifo.duration
    first, last = recording.clean_span((start + end) / 2)
    return [(np.ceil(first), np.floor(start)), (np.ceil(end), np.floor(last))]


def white_noise_beside(ifo: Interferometer, size: int, rng: np.random.Generator) -> list[Array]:
    """Stretches whitened as the segment is. Only simulated noise comes in the `size` asked for."""
    rate = ifo.sampling_frequency
    scale = np.where(ifo.frequency_mask, (ifo.power_spectral_density_array * rate / 2) ** -0.5, 0)

    def filtered(values: Array, gain: Array) -> Array:
        frequency = fft.rfftfreq(len(values), 1 / rate)
        spectrum = fft.rfft(values) * np.interp(frequency, ifo.frequency_array, gain)
        return fft.irfft(spectrum, len(values))

    if is_simulated([ifo]):
        return [filtered(rng.standard_normal(size), ifo.frequency_mask * 1.0)]
    if not (recording := recording_around(ifo)):
        return []
    stretches, lost = [], round(_SETTLED * rate)
    for start, end in spans_beside(ifo, recording):
        if end - start > 2 * _SETTLED:
            values = recording.cut(start, end, None).value
            taper = signal.windows.tukey(len(values), 2 * _TAPER / (end - start))
            stretches.append(filtered(values * taper, scale)[lost:-lost])
    return stretches
