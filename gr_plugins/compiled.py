"""Decorators for numba kernels."""

from collections.abc import Callable
from typing import Any

import numba

# Not all of fastmath, which would drop the tests for NaN and infinity.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz", "arcp"}}


def kernel(function: Callable[..., Any]) -> Any:
    """Compiled on first use, and kept beside the package or else in the user's cache."""
    try:
        return numba.njit(function, cache=True, **_OPTIONS)
    except RuntimeError:  # neither is writable, as in many containers and cluster jobs
        return numba.njit(function, **_OPTIONS)


def inlined(function: Callable[..., Any]) -> Any:
    """A part of a kernel."""
    return numba.njit(function, inline="always", **_OPTIONS)
