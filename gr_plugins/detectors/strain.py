"""Real strain, through gwpy, cut and resampled as bilby_pipe does it."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import lal
import numpy as np
from bilby.gw.detector import InterferometerList, PowerSpectralDensity

from ..arrays import Array
from ..errors import InputError, blaming
from ..open_data import files_covering
from .network import Segment, empty_network, for_detector
from .psd import psd_from_little_data
from .strain_files import check_detector, read_strain, unreadable

ROLL_OFF = 0.4
"""Of the Tukey window at each end of a segment, in seconds."""
BESIDE = 128
"""The seconds either side of a segment that serve as a background."""
_SHORT_FFT = 4.0
_HIGHEST_RATE = 4096.0
_SEGMENT_ADVICE = "Check trigger-time and duration, or leave this detector out."
_PSD_ADVICE = "Move that stretch with psd-start-time and psd-length, or give a PSD in psd-dict."


@dataclass(frozen=True)
class StrainSource:
    """One detector's data: files, or with none, GWOSC or the named channel from a data server."""

    files: Sequence[str | Path] = ()
    channel: str | None = None
    format: str | None = None
    shift: float = 0.0
    """A time slide: seconds added to the times that are read."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """For gwpy's `fetch_open_data` or `get`."""

    def __str__(self) -> str:
        return ", ".join(map(str, self.files)) or f"channel {self.channel or 'GWOSC'}"


@dataclass(frozen=True)
class PsdEstimation:
    """bilby_pipe's psd-* settings. With `length` and `start_time` unset, short files will do."""

    length: int | None = None
    start_time: float | None = None
    maximum_duration: float = 1024
    fractional_overlap: float = 0.5
    method: str = "median"
    gating: Mapping[str, Any] | None = None


def observed_network(
    detectors: Sequence[str],
    segment: Segment,
    strain: Mapping[str, Any] | None = None,
    *,
    psds: Any = None,
    estimation: PsdEstimation = PsdEstimation(),
    roll_off: float = ROLL_OFF,
    resampling: str = "lal",
    gating: Mapping[str, Any] | None = None,
) -> InterferometerList:
    """`strain` maps each detector to a file or a StrainSource. With none, it comes from GWOSC.

    A detector that `psds` leaves out has its PSD estimated from the data around the segment. How
    that was done is in its ``meta_data["psd_note"]``.
    """
    if resampling not in ("lal", "gwpy"):
        raise InputError(f"the resampling-method is {resampling}. Choose lal or gwpy.")
    if not 0 <= 2 * roll_off <= segment.duration:
        raise InputError("tukey-roll-off must lie between 0 and half the duration.")
    network = empty_network(detectors, segment, psds, **{"strain source": strain})
    for ifo in network:
        source = StrainSource() if strain is None else for_detector(strain, ifo.name)
        if source is None:
            raise InputError(f"there is no strain for {ifo.name}. Give it a file or a channel.")
        source = source if isinstance(source, StrainSource) else StrainSource([source])
        start, end = segment.start_time, segment.start_time + segment.duration
        psd_duration = min(
            (estimation.length or 32) * segment.duration, estimation.maximum_duration
        )
        offset = -psd_duration if estimation.start_time is None else estimation.start_time
        estimate = for_detector(psds, ifo.name) is None
        spans = [(start, end), *([(start + offset, start + offset + psd_duration)] * estimate)]
        data = _read(source, ifo.name, np.min(spans), np.max(spans))
        with blaming(source):
            recording = Recording(data, segment.sampling_frequency, resampling)
            ifo.strain_data.roll_off = roll_off
            ifo.strain_data.set_from_gwpy_timeseries(recording.cut(start, end, gating))
            ifo.meta_data["strain_id"] = recording.identity(segment.trigger_time)
            ifo.read_around = partial(_around, source, ifo.name, segment, resampling)
            if estimate:
                ifo.power_spectral_density, ifo.meta_data["psd_note"] = _estimate_psd(
                    recording, segment, spans[1], estimation, roll_off
                )
    return InterferometerList(network)


def _around(source: StrainSource, detector: str, segment: Segment, resampling: str) -> Recording:
    span = segment.start_time - BESIDE, segment.start_time + segment.duration + BESIDE
    return Recording(_read(source, detector, *span), segment.sampling_frequency, resampling)


def _read(source: StrainSource, detector: str, start: float, end: float) -> Any:
    from gwpy.timeseries import TimeSeries

    channel = source.channel
    if channel and ":" not in channel:
        channel = f"{detector}:{channel}"
    span = np.floor(start + source.shift), np.ceil(end + source.shift)
    if source.files:
        data = read_strain(source.files, detector, channel, source.format, *span)
    elif source.channel in (None, "GWOSC"):
        first, last = map(int, span)
        files = files_covering(detector, first, last, source.options)
        data = read_strain(files, detector, None, None, first, last)
        # A file may last an hour. What follows the segment serves a PSD if too little precedes it.
        data = data.crop(max(first, data.span[0]), min(2 * last - first, data.span[1]))
    else:
        with unreadable(source, channel or detector):
            data = TimeSeries.get(channel, *span, **source.options)
        check_detector(data, detector, source)
    values = _with_gaps_as_nan(data.value.astype(float))
    return TimeSeries(values, t0=data.t0.value - source.shift, dt=data.dt.value)


def _with_gaps_as_nan(values: Array) -> Array:
    """A run of zeros is a gap, unless the strain tapers into it, as it does at a gate."""
    runs = np.flatnonzero(np.diff(np.concatenate([[False], values == 0, [False]]))).reshape(-1, 2)
    runs = runs[np.diff(runs)[:, 0] >= 8]
    if len(runs):
        live = values[np.isfinite(values) & (values != 0)]
        small = 0.01 * live.std() if len(live) else 0
        for first, last in runs:
            sides = np.concatenate([values[max(first - 4, 0) : first], values[last : last + 4]])
            if len(sides) < 8 or not np.abs(sides).max() <= small:
                values[first:last] = np.nan
    return values


@dataclass(frozen=True)
class Recording:
    data: Any
    rate: float
    resampling: str

    @classmethod
    def unbroken(
        cls, files: Sequence[Path], detector: str, time: float, span: tuple[float, float]
    ) -> Recording | None:
        """The whole seconds with no gap around this time, within the span, at up to 4 kHz."""
        data = _read(StrainSource(files, "*STRAIN*"), detector, *span)
        whole = cls(data, min(data.sample_rate.value, _HIGHEST_RATE), "lal")
        if not whole.covers(time - 1, time + 1):
            return None
        first, last = whole.clean_span(time)
        first, last = np.ceil(max(first, span[0])), np.floor(min(last, span[1]))
        with blaming(StrainSource(files)):
            return cls(whole.cut(first, last, None), whole.rate, "lal")

    @property
    def span(self) -> tuple[float, float]:
        return float(self.data.span[0]), float(self.data.span[1])

    def _index(self, time: float) -> int:
        return int(np.floor((time - self.data.t0.value) * self.data.sample_rate.value))

    def covers(self, start: float, end: float) -> bool:
        first, last = self._index(start), self._index(end)
        inside = first >= 0 and last <= len(self.data)
        return inside and bool(np.isfinite(self.data.value[first:last]).all())

    def cut(
        self, start: float, end: float, gating: Mapping[str, Any] | None, *, for_psd: bool = False
    ) -> Any:
        """A checked stretch, at the analysis's sampling frequency."""
        native = self.data.sample_rate.value
        first = self._index(start)
        last = first + round((end - start) * native)
        what, advice = ("PSD's stretch", _PSD_ADVICE) if for_psd else ("segment", _SEGMENT_ADVICE)
        needed = f"the {what}, {start:.2f} to {end:.2f}"
        if first < 0 or last > len(self.data):
            raise InputError(
                f"the strain runs from {self.data.span[0]:.2f} to {self.data.span[1]:.2f}, which "
                f"does not cover {needed}. {advice}"
            )
        data = self.data[first:last].copy()
        if len(gap := np.flatnonzero(~np.isfinite(data.value))):
            raise InputError(
                f"the strain has a gap (NaN, or a run of zeros) at {start + gap[0] / native:.2f}, "
                f"in {needed}. {advice}"
            )
        if native != self.rate:
            data = self._resampled(data)
        return data.gate(**gating) if gating else data

    def _resampled(self, data: Any) -> Any:
        native = data.sample_rate.value
        if native < self.rate or (self.resampling == "lal" and np.log2(native / self.rate) % 1):
            raise InputError(
                f"strain at {native:g} Hz cannot be resampled to {self.rate:g} Hz. "
                f"Set sampling-frequency to {native:g} over a power of two."
            )
        if self.resampling == "gwpy":
            return data.resample(self.rate)
        series = data.to_lal()
        lal.ResampleREAL8TimeSeries(series, 1 / self.rate)
        return type(data)(series.data.data, epoch=series.epoch, dt=series.deltaT)

    def identity(self, time: float) -> str:
        """A hash of the raw second around this time, the same whatever the analysis settings."""
        second = self.data.value[max(self._index(time // 1), 0) : self._index(time // 1 + 1)]
        return hashlib.sha256(second.tobytes()).hexdigest()[:16]

    def clean_span(self, time: float) -> tuple[float, float]:
        """The stretch without NaN around this time."""
        bad = np.concatenate(
            [[-1], np.flatnonzero(~np.isfinite(self.data.value)), [len(self.data)]]
        )
        after = np.searchsorted(bad, self._index(time))
        t0, dt = self.data.t0.value, self.data.dt.value
        return t0 + (bad[after - 1] + 1) * dt, t0 + bad[after] * dt

    def psd_beside(
        self,
        time: float,
        span: tuple[float, float],
        length: float,
        roll_off: float,
        gating: Mapping[str, Any] | None = None,
    ) -> tuple[PowerSpectralDensity, str]:
        """From all of the span but the merger, in segments of this length, and how it was made."""
        # A signal is loudest at its merger. The median shrugs off a long inspiral.
        sides = (span[0], time - 1.5), (time + 0.5, span[1])
        spans = [(a, a + np.floor(b - a)) for a, b in sides if np.floor(b - a) >= length]
        total = sum(b - a for a, b in spans)
        if total < 4 * length:
            raise InputError(
                f"{total:g} s of data beside the signal, up to a gap or the strain's end, are too "
                "few for a PSD. Give a longer file, another stretch with psd-start-time and "
                "psd-length, or a PSD in psd-dict."
            )
        stretches = [self.cut(*side, gating, for_psd=True).value for side in spans]
        psd = psd_from_little_data(stretches, self.rate, length, min(roll_off, length / 2))
        return psd, f"a smoothed median estimate from only {total:g} s of data"


def _estimate_psd(
    recording: Recording,
    segment: Segment,
    span: tuple[float, float],
    settings: PsdEstimation,
    roll_off: float,
) -> tuple[PowerSpectralDensity, str]:
    duration = segment.duration
    if settings.length or settings.start_time is not None or recording.covers(*span):
        if span[1] - span[0] < 2 * duration:
            raise InputError("a PSD needs two or more segments. Raise psd-length or its maximum.")
        psd = recording.cut(*span, settings.gating, for_psd=True).psd(
            fftlength=duration,
            overlap=settings.fractional_overlap * duration,
            window=("tukey", 2 * roll_off / duration),
            method=settings.method,
        )
        note = f"a {settings.method} estimate from {span[1] - span[0]:g} s of data"
        return PowerSpectralDensity(psd.frequencies.value, psd.value), note

    first, last = recording.clean_span(segment.trigger_time)
    reach = span[1] - span[0]
    first, last = max(first, span[0]), min(last, segment.trigger_time + reach)
    length = min(duration, _SHORT_FFT)
    return recording.psd_beside(
        segment.trigger_time, (first, last), length, roll_off, settings.gating
    )
