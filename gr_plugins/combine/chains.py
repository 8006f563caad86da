"""Telling a sampler's raw chain from a posterior. A chain would pass for a far wider likelihood."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..tables import numbers
from ..weights import quantile
from .names import find

# A posterior's ln L spans about half a chi-squared in its measured parameters: under 30 for 40.
_WIDEST_LN_LIKELIHOOD = 60


def refuse_raw_chain(columns: Mapping[str, Any], values: Array, weights: Array) -> None:
    """By ln L if the table has it. Otherwise only a glaring burn-in shows."""
    if column := find("log_likelihood", columns):
        ln_likelihood = np.nan_to_num(numbers(columns[column]), neginf=-1e30)
        span = np.ptp(quantile(ln_likelihood, weights, [0.01, 0.99]))
        cause = f"{column} spans {span:.3g}" * bool(span > _WIDEST_LN_LIKELIHOOD)
    else:
        start, later = np.median(values[: len(values) // 50 + 1]), values[len(values) // 2 :]
        apart = max(later.min() - start, start - later.max()) > np.ptp(later)
        ordered = np.all(np.diff(values) >= 0) or np.all(np.diff(values) <= 0)
        drifts = apart and not ordered and np.ptp(weights) == 0 and len(values) >= 200
        cause = "its first rows lie far from all the later ones" * bool(drifts)
    if cause:
        raise InputError(
            f"this looks like a raw chain, not a posterior: {cause}. Remove the burn-in, or add "
            "the nested sampler's weights as a column."
        )
