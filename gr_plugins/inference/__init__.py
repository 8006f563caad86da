"""The fast likelihood, evidences and posteriors. `importance.solve` is the algorithm."""

from ..lazy import lazy_names

_HOMES = {
    "Bound": "deviation",
    "Estimate": "deviation",
    "FastLikelihood": "likelihood",
    "Hypothesis": "results",
    "Unsupported": "rounds",
    "hypothesis_of": "results",
    "read_result": "results",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
