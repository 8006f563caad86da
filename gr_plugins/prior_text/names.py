"""The classes, functions and constants that a prior may name."""

import inspect
import os
import re
import sys
from collections.abc import Callable
from importlib import import_module, metadata
from importlib.util import find_spec
from numbers import Real
from pathlib import Path
from typing import Any

import bilby
import numpy as np
from bilby.core.prior import BaseJointPriorDist, Prior

from ..errors import InputError, suggestion

FIRST_ARGUMENTS = {
    "conversion_function": ("parameters", "params", "sample", "samples"),
    "condition_func": ("reference_params", "reference_parameters", "ref_params"),
}
"""How these functions are told from others, such as bilby's one that runs a shell command."""

_CONSTANTS = {"pi": np.pi, "inf": np.inf, "nan": np.nan}
_MODULES_OF_CONSTANTS = ("lal", "math", "numpy", "scipy.constants")
_BILBY = re.compile(r"bilby|gr[-_]plugins", re.IGNORECASE)


def _is_prior_class(found: Any) -> bool:
    return isinstance(found, type) and issubclass(found, Prior | BaseJointPriorDist)


_BARE = {
    name: found
    for name, found in (vars(bilby.gw.prior) | vars(bilby.core.prior)).items()
    if _is_prior_class(found)
}


def prior_class(name: str) -> tuple[str, type]:
    """Its name for bilby, which wants a module for any class outside its core, and the class."""
    found: Any = _attribute(name) if "." in name else _BARE.get(name)
    if not _is_prior_class(found):
        advice = suggestion(name.rpartition(".")[2], _BARE)
        raise InputError(f"{name} is no prior class, nor a function that a prior may use. {advice}")
    known = "." in name or name in vars(bilby.core.prior)
    return name if known else f"bilby.gw.prior.{name}", found


def constant(name: str) -> float:
    found = _attribute(name) if "." in name else _CONSTANTS.get(name)
    if not isinstance(found, Real):
        raise InputError(
            f"{name} is neither a prior nor a plain number. Write, for example, "
            "Uniform(minimum=0, maximum=np.pi) or 1e15, and put text in quotes."
        )
    return float(found)


def function(name: str, role: str) -> Callable[..., Any]:
    """A conversion or condition function."""
    found = _attribute(name) if "." in name else None
    if inspect.isfunction(found):
        first = next(iter(inspect.signature(found).parameters), None)
        if first in FIRST_ARGUMENTS[role]:
            return found
    raise InputError(
        f"{name} cannot be a {role}. Give module.function, for a function whose first argument "
        f"is called {' or '.join(FIRST_ARGUMENTS[role])}."
    )


def _attribute(name: str) -> Any:
    module, _, last = re.sub(r"^np\.", "numpy.", name).rpartition(".")
    if module not in sys.modules:
        parts = module.split(".")
        public = all(part.isidentifier() and not part.startswith("_") for part in parts)
        if not (module in _MODULES_OF_CONSTANTS or (public and _may_import(parts[0]))):
            raise InputError(
                f"{name} would import {module}, which is not in an installed package that "
                "requires bilby. Check its spelling. If you trust it, install it, or put it on "
                "PYTHONPATH in a folder other than the working one."
            )
        import_module(module)
    return vars(sys.modules[module]).get(last)  # getattr could set off a lazy import


def _may_import(package: str) -> bool:
    """Importing runs code, so it must be the user's choice, not a file that came with a prior."""
    spec = find_spec(package)
    if spec is None or not spec.has_location:
        return False
    file = Path(str(spec.origin)).resolve()
    folder = file.parents[1] if spec.submodule_search_locations else file.parent
    chosen = {Path(entry).resolve() for entry in os.getenv("PYTHONPATH", "").split(os.pathsep)}
    if folder in chosen - {Path.cwd()}:
        return True
    sites = [entry for entry in sys.path if Path(entry).name in ("site-packages", "dist-packages")]
    for installed in metadata.distributions(path=sites):
        if any(map(_BILBY.match, [installed.name or "", *(installed.requires or ())])):
            source = getattr(installed.origin, "url", None)  # of an editable installation
            project = folder.parent if folder.name == "src" else folder
            if source == project.as_uri() or any(
                each.name == file.name and Path(each.locate()).resolve() == file
                for each in installed.files or ()
            ):
                return True
    return False
