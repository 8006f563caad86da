"""Detector networks, their noise curves, and simulated or real data in them."""

from .injection import inject
from .network import Segment, simulated_network
from .psd import load_psd, psd_names
from .strain import PsdEstimation, StrainSource, observed_network

__all__ = [
    "PsdEstimation",
    "Segment",
    "StrainSource",
    "inject",
    "load_psd",
    "observed_network",
    "psd_names",
    "simulated_network",
]
