"""Events, catalogues and strain from the Gravitational Wave Open Science Center, GWOSC."""

from .catalogues import catalogue_events, is_catalogue
from .events import find_event
from .listing import Listing
from .strain import files_covering, strain_files

__all__ = [
    "Listing",
    "catalogue_events",
    "files_covering",
    "find_event",
    "is_catalogue",
    "strain_files",
]
