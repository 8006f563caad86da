"""The matched filter against the plain sum over every frequency."""

import numpy as np
import pytest

from gr_plugins.engine.likelihood.matched_filter import MatchedFilter, Resolution
from gr_plugins.engine.likelihood.spectra import Spectra
from gr_plugins.sources.baseline import Signal

FREQUENCY = np.arange(20, 500, 1 / 64)


def chirps(frequency, lengths, ends):
    """Two harmonics in two polarisations, which last these many seconds from 20 Hz."""
    x = frequency / 20
    phase = 2 * np.pi * 12 * np.multiply.outer(np.outer(lengths, [1, 0.4]), x ** (-5 / 3))
    shapes = [[x ** (-7 / 6), 1j / x], [0.3 * x ** (-1 + 1j), 0.2 / x]]
    return Signal(1e-22 * np.tile(shapes, (len(lengths), 1, 1, 1)), phase, ends)


@pytest.mark.parametrize("seed", range(4))
def test_series_and_inner_products_for_any_length_of_chirp(seed):
    rng = np.random.default_rng(seed)
    inverse_noise = 1e44 * rng.uniform(0.5, 1, (2, len(FREQUENCY))) * (FREQUENCY % 60 > 1)
    data = rng.normal(size=(*inverse_noise.shape, 2)) @ [1, 1j] * np.sqrt(inverse_noise)
    spectra = Spectra(FREQUENCY, data, inverse_noise, 0.0)
    matched = MatchedFilter(spectra, 0.1, Resolution(0.005, 6, 1e-5), FREQUENCY ** (-7 / 6))
    lengths, ends = np.exp(rng.uniform(-2, 5, 6)), np.array([123.4, *[np.inf] * 5])

    def calibration(frequency):
        return np.tile([(frequency / 50) ** 0.1j, (frequency / 80) ** 0.05], (6, 1, 1))

    series = matched(chirps(matched.nodes, lengths, ends), calibration(matched.nodes))
    whole = chirps(FREQUENCY, lengths, ends).ended(FREQUENCY)
    h = (whole.envelope * np.exp(-1j * whole.phase[:, :, None])).reshape(6, 4, 1, -1)
    h = h * calibration(FREQUENCY)[:, None]
    time = rng.uniform(-0.1, 0.1)
    gram = np.einsum("nadf,nbdf,df->ndab", h.conj(), h, inverse_noise)
    z = np.sum(h.conj() * data * np.exp(2j * np.pi * FREQUENCY * time), axis=3).reshape(6, 8)
    scale = np.abs(gram).max()
    assert series.gram == pytest.approx(gram, abs=2e-5 * scale)
    assert series.at(np.full((6, 8), time)) == pytest.approx(z, abs=3e-3 * np.sqrt(scale))
