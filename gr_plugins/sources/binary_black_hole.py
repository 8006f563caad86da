"""Each installed theory as a source model on any of LAL's binary black hole approximants."""

from .model import module_hooks

__getattr__, __dir__ = module_hooks("binary_black_hole")
