"""Priors as result files record them. The text is parsed and never evaluated."""

import ast
import json
from typing import Any

import bilby
import numpy as np
from bilby.core.prior import Constraint, Prior

from .. import priors as ours

_CLASSES = {
    name: kind
    for module in (bilby.core.prior.analytical, bilby.core.prior.interpolated, ours)
    for name, kind in vars(module).items()
    if isinstance(kind, type) and issubclass(kind, Prior) and name not in ("Prior", "FromFile")
}
_LABELS = ("name", "latex_label", "unit", "boundary")


def _literal(node: ast.expr) -> Any:
    """A number, which numpy may have printed as np.float64(1.0), or a list of them."""
    if isinstance(node, ast.Call) and len(node.args) == 1:
        return _literal(node.args[0])
    return float(ast.unparse(node)) if "inf" in ast.unparse(node) else ast.literal_eval(node)


def stored_prior(entry: Any) -> Prior | None:
    """From bilby's JSON form or its repr. None unless it is a plain prior with numbers in it."""
    if entry is None or isinstance(entry, Prior):
        return entry
    try:
        if isinstance(entry, np.ndarray | list):
            [entry] = np.ravel(entry)
        if isinstance(entry, bytes):
            entry = entry.decode()
        if isinstance(entry, str) and entry.startswith("{"):
            entry = json.loads(entry)
        if isinstance(entry, dict):
            name, arguments = entry["__name__"], entry["kwargs"]
        else:
            call: Any = ast.parse(entry.replace("\\", "")[:100_000], mode="eval").body
            name = ast.unparse(call.func).rpartition(".")[2]
            arguments = {k.arg: _literal(k.value) for k in call.keywords if k.arg not in _LABELS}
        numbers = {
            key: np.asarray(value["content"] if isinstance(value, dict) else value, float)[()]
            for key, value in arguments.items()
            if key not in _LABELS
        }
        prior = _CLASSES[name](**numbers)
    except AttributeError, KeyError, SyntaxError, TypeError, ValueError, RecursionError:
        return None
    return None if isinstance(prior, Constraint) else prior
