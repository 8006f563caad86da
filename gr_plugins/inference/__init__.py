"""The fast path as bilby sees it: a likelihood and samplers. `driver.infer` runs a problem."""

from ..lazy import lazy_names

_HOMES = {
    "Bound": "..results.deviation",
    "Estimate": "..results.deviation",
    "FastLikelihood": ".likelihood",
    "Hypothesis": "..results.stored",
    "Unsupported": "..errors",
    "hypothesis_of": "..results.stored",
    "read_result": "..results.stored",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
