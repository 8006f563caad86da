"""Whether signals fit in the segment.

The likelihood is periodic, so what a template has outside the segment wraps round to the other end.
Recorded data are also tapered at both ends, and templates are not. Frequency f arrives at
t = (dΨ/df)/2π, where the data keep a share w(t)² of its power.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from bilby.gw import GravitationalWaveTransient
from bilby.gw.detector import Interferometer, InterferometerList

from ..arrays import Array, Columns
from ..detectors.window import roll_off, window
from ..sources import Model
from ..sources.parameters import to_source_arguments

_SAMPLES, _NODES = 200, 128
_FAINT = 1e-3  # of a signal's power, at the ends of its band, that is not followed
_MATTERS = 0.01  # of its SNR², and at least 1
MOST_SHARE = 0.05
"""Of a posterior, that may consist of signals that do not fit."""


@dataclass(frozen=True)
class Arrivals:
    """Rows are samples of a posterior, and columns are frequencies."""

    network: InterferometerList
    merger: Array
    times: Array
    """Like `merger`, in seconds after the segment's start."""
    shares: Array
    snr_squared: Array

    @classmethod
    def of(
        cls, exact: GravitationalWaveTransient, model: Model, posterior: pd.DataFrame
    ) -> Arrivals:
        """`exact` is bilby's likelihood."""
        some = posterior.iloc[:: -(-len(posterior) // _SAMPLES)].select_dtypes([float, int])
        columns: Columns = {key: column.to_numpy() for key, column in some.items()}
        network, settings = exact.interferometers, exact.waveform_generator.waveform_arguments
        low, high = model.baseline.band(settings)
        nodes = np.geomspace(
            max(low, min(ifo.minimum_frequency for ifo in network), 1 / network.duration),
            min(high, max(ifo.maximum_frequency for ifo in network)),
            _NODES,
        )
        arguments = to_source_arguments(columns)
        if model.baseline.why_not_fast(arguments, settings):  # any model chirps much like this
            model = Model("binary_black_hole", model.theory)
            settings = {"waveform_approximant": "IMRPhenomXAS", "catch_waveform_errors": True}
        signal = model.harmonic(nodes, arguments, settings).ended(nodes)
        inverse_noise = sum(
            np.interp(nodes, ifo.frequency_array, ifo.frequency_mask / _noise(ifo))
            for ifo in network
        )
        power = np.nan_to_num(signal.amplitude**2 * nodes * inverse_noise)
        merger = columns["geocent_time"][:, None] - network.start_time
        delays = np.gradient(signal.chirp, nodes, axis=1, edge_order=2) / (2 * np.pi)
        return cls(
            *(network, merger, merger + np.nan_to_num(delays)),
            power / (power.sum(axis=1, keepdims=True) + 1e-300),
            np.sum([columns[f"{ifo.name}_optimal_snr"] ** 2 for ifo in network], axis=0),
        )

    @property
    def _in_band(self) -> Array:
        return (self.shares > 0) & (np.cumsum(self.shares, axis=1) < 1 - _FAINT)

    @property
    def share_cut(self) -> float:
        """The share of the posterior of which the segment or its window cuts enough to matter."""
        lost = np.sum(self.shares * (1 - window(self.network, self.times) ** 2), axis=1)
        return float(np.mean((lost > _MATTERS) & (lost * self.snr_squared > 1)))

    @property
    def share_wrapped(self) -> float:
        """The share that wraps round at all."""
        outside = (self.times < 0) | (self.times > self.network.duration)
        return float(np.any(outside & self._in_band, axis=1).mean())

    @property
    def remedy(self) -> str:
        """The segment that would hold nearly all of these signals."""
        delays = np.where(self._in_band, self.times - self.merger, 0)
        reach = np.quantile([-delays.min(axis=1), delays.max(axis=1)], 0.99, axis=1)
        before, after = reach + roll_off(self.network)
        after = max(np.ceil(after), np.round(self.network.duration - np.median(self.merger)))
        duration = max(2 ** np.ceil(np.log2(before + after)), self.network.duration)
        return f"duration = {duration:g} and post-trigger-duration = {after:g}"


def _noise(ifo: Interferometer) -> Array:
    return np.where(ifo.frequency_mask, ifo.power_spectral_density_array, np.inf)


def cut_signals(exact: GravitationalWaveTransient, model: Model, posterior: pd.DataFrame) -> str:
    """Why this posterior cannot be trusted in this segment, or nothing."""
    arrivals = Arrivals.of(exact, model, posterior)
    if arrivals.share_cut <= MOST_SHARE:
        return ""
    return (
        f"under {model.theory_name}, {arrivals.share_cut:.0%} of the posterior has signals that do "
        f"not fit in the segment. They need {arrivals.remedy}, or narrower priors."
        + " lambda_g is in metres."
        * ("lambda_g" in model.deviations)
    )
