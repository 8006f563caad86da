"""What a catalogue says of an event."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Listing:
    """An event's name and time. All the rest are hints."""

    name: str
    gps: float
    time_error: float = 0.3
    """Seconds within which the merger lies, either side of `gps`."""
    chirp_mass: float | None = None
    """In solar masses, in the detector frame."""
    far: float | None = None
    """The false-alarm rate, per year."""
    minimum_frequency: float | None = None
    maximum_frequency: float | None = None
    version: str | None = None
    """GWOSC's pinned id, such as GW150914-v3."""
