"""Each installed theory as a source model on the 2PN stationary-phase waveform."""

from .model import module_hooks

__getattr__, __dir__ = module_hooks("binary_black_hole_2pn")
