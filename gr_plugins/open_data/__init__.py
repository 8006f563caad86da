"""Events, catalogues and strain from the Gravitational Wave Open Science Center, GWOSC."""

from .listing import Listing

__all__ = ["Listing"]
