"""bilby source models, named ``gr_plugins.sources.<baseline>.<theory>``."""

from . import binary_black_hole, binary_black_hole_2pn
from .model import Model, find_model, model_of

__all__ = ["Model", "binary_black_hole", "binary_black_hole_2pn", "find_model", "model_of"]
