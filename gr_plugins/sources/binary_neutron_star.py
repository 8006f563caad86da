"""Each installed theory as a source model on any of LAL's approximants with tides."""

from .model import module_hooks

__getattr__, __dir__ = module_hooks("binary_neutron_star")
