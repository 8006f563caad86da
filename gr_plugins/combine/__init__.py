"""From many events' samples to one statement about GR. Needs no strain and no waveform."""

from .combination import METHODS, Combination, combine
from .event import Event
from .joint import JointCombination, combine_jointly
from .population import Population

__all__ = [
    "METHODS",
    "Combination",
    "Event",
    "JointCombination",
    "Population",
    "combine",
    "combine_jointly",
]
