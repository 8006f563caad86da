"""Matched-filter series of templates that precess or have higher modes."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from ...arrays import Array
from ...sources.baseline import Components, Harmonic
from .matched_filter import STRAIN, MatchedFilter
from .series import Series


class ComponentFilter:
    """Filters each component as a chirp whose envelope is a calibration factor."""

    def __init__(self, chirp_filter: MatchedFilter, inverse_noise: Array) -> None:
        self._filter, self._inverse_noise = chirp_filter, inverse_noise * STRAIN**2
        self._interpolation = chirp_filter.interpolation()
        self._smooth_weights = self._inverse_noise @ self._interpolation

    @cached_property
    def _weighted_sums(self) -> Any:
        """From a function of frequency to its weight at each detector's nodes."""
        rows = [self._interpolation.T * weights for weights in self._inverse_noise]
        return scipy.sparse.vstack(rows, "csr", np.float32)

    def __call__(self, signal: Components, calibration: Array | None) -> Series:
        count, (detectors, nodes) = len(signal.phase), self._smooth_weights.shape
        failed = ~np.isfinite(signal.envelope.sum((1, 2, 3)) + signal.phase.sum((1, 2)))
        envelope = np.where(failed[:, None, None, None], 0, signal.envelope / STRAIN)
        phase = np.where(failed[:, None, None], 0, signal.phase)
        factors = np.ones((count, detectors, nodes)) if calibration is None else calibration
        chirps = np.repeat(phase, envelope.shape[2], axis=1).reshape(-1, nodes)
        seen = envelope.reshape(count, -1, 1, nodes) * factors[:, None]
        series = self._filter(
            Harmonic(np.full(chirps.shape, STRAIN), chirps, np.full(len(chirps), np.inf)),
            seen.reshape(-1, detectors, nodes),
        )
        gram = np.array([self._gram(*one) for one in zip(envelope, phase, factors, strict=True)])
        return replace(
            series,
            coefficients=series.coefficients.reshape(count, -1, series.coefficients.shape[2]),
            sigma_squared=gram[..., 0, 0].real.copy(),
            failed=failed,
            gram=gram,
        )

    def _gram(self, envelope: Array, phase: Array, factors: Array) -> Array:
        """Only the beats between harmonics need every frequency. The rest is smooth."""
        (detectors, nodes), harmonics = factors.shape, len(phase)
        weights = np.empty((detectors, harmonics, harmonics, nodes), complex)
        weights[:] = self._smooth_weights[:, None, None]
        if harmonics > 1:
            turns = self._interpolation @ (phase.T / (2 * np.pi))
            angle = (2 * np.pi * (turns - np.rint(turns))).astype(np.float32)
            chirp = np.cos(angle) + 1j * np.sin(angle)
            a, b = np.triu_indices(harmonics, 1)
            beats = np.multiply(chirp[:, a], chirp[:, b].conj(), order="C")
            sums = (self._weighted_sums @ beats.view(np.float32)).view(np.complex64)
            weights[:, a, b] = sums.reshape(detectors, nodes, -1).transpose(0, 2, 1)
            weights[:, b, a] = weights[:, a, b].conj()
        weights *= np.abs(factors[:, None, None]) ** 2
        weighted = (weights[:, :, :, None] * envelope).reshape(detectors, harmonics, -1, nodes)
        gram = envelope.conj() @ weighted.transpose(0, 1, 3, 2)
        return gram.reshape(detectors, harmonics * envelope.shape[1], -1)


def envelope_error(signal: Components, weights: Array) -> float:
    """The typical relative error of interpolating between the envelopes' nodes."""
    rough = np.abs(np.diff(signal.envelope, 4)) ** 2 @ weights[2:-2]
    ratio = rough.sum((1, 2)) / (np.abs(signal.envelope) ** 2 @ weights).sum((1, 2))
    return 0.02 * float(np.sqrt(np.quantile(np.nan_to_num(ratio), 0.75)))
