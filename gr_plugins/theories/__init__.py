"""Theories of gravity, as plugins in the entry-point group ``gr_plugins.theories``."""

from .base import Binary, Parameter, Theory
from .registry import get_theory, theory_names

__all__ = ["Binary", "Parameter", "Theory", "get_theory", "theory_names"]
