"""Test general relativity with gravitational waves.

`run` analyses an ini file and `analyse` does the same for Python objects. Both are imported on
first use, because bilby is slow to import.
"""

from importlib import import_module
from typing import Any

__all__ = ["InputError", "analyse", "read_result", "run"]

_HOMES = {
    "InputError": "errors",
    "analyse": "pipeline.analysis",
    "read_result": "inference.results",
    "run": "pipeline.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
