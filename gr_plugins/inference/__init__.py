"""The fast likelihood, evidences and posteriors. `importance.solve` is the algorithm."""

from .deviation import Bound, Estimate
from .importance import Unsupported
from .likelihood import FastLikelihood
from .results import Hypothesis, hypothesis_of, read_result

__all__ = [
    "Bound",
    "Estimate",
    "FastLikelihood",
    "Hypothesis",
    "Unsupported",
    "hypothesis_of",
    "read_result",
]
