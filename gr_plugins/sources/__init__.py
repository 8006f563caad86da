"""bilby source models, named ``gr_plugins.sources.<baseline>.<theory>``."""

from . import binary_black_hole, binary_black_hole_2pn, binary_neutron_star
from .generation import generate_all_parameters
from .model import Model, find_model, model_of

__all__ = [
    "Model",
    "binary_black_hole",
    "binary_black_hole_2pn",
    "binary_neutron_star",
    "find_model",
    "generate_all_parameters",
    "model_of",
]
