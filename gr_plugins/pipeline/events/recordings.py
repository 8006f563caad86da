"""An event's usable data, as bilby's detectors or as files for an ini."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from bilby.gw.detector import InterferometerList

from ...detectors.conditioning import BELOW_NYQUIST, Conditioned
from ...detectors.folder import CONDITIONED
from ...detectors.network import Segment, empty_network
from ...detectors.strain import BESIDE, ROLL_OFF, Recording
from ...errors import InputError, Unusable
from ...files import replacing, write_text
from ...open_data import Listing
from .choice import Choice

BEFORE, AFTER = 270.0, 64.0
"""The seconds of data around an event that are read."""
_LEAST_BEFORE, _LEAST_AFTER = 4.0, 1.5
_MERGER = 0.25, 0.1  # seconds before and after, in which a signal can be as loud as a glitch
_COINCIDENT = 0.1  # seconds


@dataclass(frozen=True)
class Recordings:
    detectors: Sequence[Conditioned]
    unusable: Mapping[str, str]
    """Why each other detector is."""

    @classmethod
    def read(cls, listing: Listing, files: Mapping[str, Sequence[Path]]) -> Recordings:
        """A file that cannot be read is an error. Data that are bad only lose their detector."""
        time, band = listing.gps, (listing.minimum_frequency, listing.maximum_frequency)
        detectors, unusable = [], {}
        for name, paths in sorted(files.items()):
            recording = Recording.unbroken(paths, name, time, (time - BEFORE, time + AFTER))
            try:
                start, end = recording.span if recording else (time, time)
                if not (recording and start < time - _LEAST_BEFORE and end > time + _LEAST_AFTER):
                    raise InputError("its data have a gap or an end at the event")
                detector = Conditioned.of(name, recording, time, *band)
                near = time - _LEAST_BEFORE, time + _LEAST_AFTER
                detector.without_transients(near).check_stationary(near)
                detectors.append(detector)
            except InputError as error:
                unusable[name] = str(error).partition(". ")[0]
        return cls(detectors, unusable)._checked(time)

    def _checked(self, time: float) -> Recordings:
        if not self.detectors:
            reasons = "; ".join(f"{name}: {why}" for name, why in self.unusable.items())
            raise Unusable(
                f"no detector has usable data at GPS {time:.1f}" + f" ({reasons})" * bool(reasons)
            )
        return self

    def segment(self, choice: Choice) -> Segment:
        used = [each for each in self.detectors if each.detector not in choice.dropped]
        starts, ends = np.transpose([each.recording.span for each in used])
        # The reach of a taper or a resampling filter is left at each end.
        reach = choice.time - starts.max() - 0.1, ends.min() - choice.time - 0.1
        duration, post, lowest = choice.segment(min(each.band[0] for each in used), *reach)
        rate = min(choice.sampling_frequency, *(each.recording.rate for each in used))
        lows = {each.detector: max(each.band[0], lowest) for each in used}
        highs = {each.detector: min(each.band[1], BELOW_NYQUIST * rate / 2) for each in used}
        return Segment(choice.time, duration, rate, post, lows, highs)

    def lone_transients(self, time: float, time_error: float) -> dict[str, list[float]]:
        """By detector, the times of those near the event that no other detector shares."""
        span = _spared(time, time_error)
        found = {each.detector: each.without_transients(span).gates for each in self.detectors}
        lone = {
            name: [
                time
                for time in times
                if not any(
                    abs(time - other) < _COINCIDENT
                    for key in found.keys() - {name}
                    for other in found[key]
                )
            ]
            for name, times in found.items()
        }
        return {name: times for name, times in lone.items() if times}

    def gated(self, choice: Choice, segment: Segment, time_error: float) -> Recordings:
        """Without the glitches in this segment, or the detectors that have too many."""
        span = segment.start_time - 1, segment.start_time + segment.duration + 1
        spared = _spared(choice.time, time_error)
        detectors, unusable = [], {**self.unusable, **choice.dropped}
        for each in (each for each in self.detectors if each.detector not in choice.dropped):
            known = each.inpainted(choice.glitches.get(each.detector, ()))
            try:
                detectors.append(known.gated(span, spared))
            except InputError as error:
                unusable[each.detector] = str(error)
        return Recordings(detectors, unusable)._checked(choice.time)

    @property
    def names(self) -> list[str]:
        return [each.detector for each in self.detectors]

    def notes(self, time: float) -> list[str]:
        return [
            *(f"{name} is left out, since {why}." for name, why in self.unusable.items()),
            *(
                f"a glitch in {each.detector} is gated, {gate - time:+.2f} s from the merger."
                for each in self.detectors
                for gate in each.gates
            ),
        ]

    def network(self, segment: Segment) -> InterferometerList:
        psds = {each.detector: each.psd for each in self.detectors}
        network = empty_network(self.names, segment, psds)
        span = segment.start_time, segment.start_time + segment.duration
        for ifo, each in zip(network, self.detectors, strict=True):
            ifo.strain_data.roll_off = ROLL_OFF
            resampled = Recording(each.recording.data, segment.sampling_frequency, "lal")
            ifo.strain_data.set_from_gwpy_timeseries(resampled.cut(*span, None))
        return InterferometerList(network)

    def write(self, segment: Segment, stem: Path) -> dict[str, Any]:
        """The strain and the PSDs, and the settings that name them."""
        strains, psds = {}, {}
        start, end = np.floor(segment.start_time), np.ceil(segment.start_time + segment.duration)
        for each in self.detectors:
            name, (first, last) = each.detector, each.recording.span
            data = each.recording.data.crop(max(start - BESIDE, first), min(end + BESIDE, last))
            data.name, strains[name] = f"{name}:STRAIN", Path(f"{stem}_{name}_strain.hdf5")
            with replacing(strains[name]) as draft, h5py.File(draft, "w") as file:
                data.write(file, format="hdf5")
                file.attrs[CONDITIONED] = True
            table = io.StringIO()
            np.savetxt(table, np.transpose([each.psd.frequency_array, each.psd.psd_array]), "%.8g")
            psds[name] = write_text(Path(f"{stem}_{name}_psd.txt"), table.getvalue())
        channels = dict.fromkeys(self.names, "STRAIN")
        return {"data-dict": strains, "channel-dict": channels, "psd-dict": psds}


def _spared(time: float, time_error: float) -> tuple[float, float]:
    return time - time_error - _MERGER[0], time + time_error + _MERGER[1]
