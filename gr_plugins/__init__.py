"""Test general relativity with gravitational waves.

`run` analyses an ini file, and `analyse` does the same for Python objects. `campaign` runs many.
"""

from .lazy import lazy_names

_HOMES = {
    "BilbyResult": ".results.bilby_result",
    "InputError": ".errors",
    "analyse": ".pipeline.analysis",
    "campaign": ".pipeline.campaign.conduct",
    "read_result": ".results.stored",
    "run": ".pipeline.run",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
