"""Theories of gravity, as plugins in the entry-point group ``gr_plugins.theories``."""

from .base import Binary, Mode, Parameter, Theory
from .registry import get_theory, theory_names

__all__ = ["Binary", "Mode", "Parameter", "Theory", "get_theory", "theory_names"]
