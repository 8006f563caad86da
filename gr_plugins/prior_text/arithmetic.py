"""Arithmetic and numpy's functions in a prior, within a limit on the numbers that they make."""

import ast
import math
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import InputError

MOST_NUMBERS = 10**7
"""Over all the steps of all the lines."""

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


def _size(value: Any) -> int:
    if isinstance(value, dict):
        return _size(list(value.items()))
    if isinstance(value, list | tuple):
        return 1 + sum(map(_size, value))
    return 1 + len(value) if isinstance(value, str) else max(getattr(value, "size", 1), 1)


def _broadcast(*values: Any) -> int:
    return math.prod(max(n, 1) for n in np.broadcast_shapes(*map(np.shape, values)))


def _spaced(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> float:
    return _broadcast(start, stop) * num


def _stepped(start: float, stop: float = 0, step: float = 1) -> float:
    return abs((float(stop) - float(start)) / float(step))


def _shaped(shape: Any) -> float:
    return math.prod(max(float(n), 1) for n in np.ravel(shape))


# Each function's size of result, whose signature also limits the arguments that it may have.
_NUMPY: dict[str, Callable[..., float]] = {
    **dict.fromkeys(("array", "asarray", "float32", "float64", "int32", "int64"), _size),
    **dict.fromkeys(("min", "max", "sum", "prod", "mean", "cumsum", "sinc"), _size),
    **dict.fromkeys(("linspace", "logspace", "geomspace"), _spaced),
    **dict.fromkeys(("zeros", "ones"), _shaped),
    **dict.fromkeys(("eye", "identity"), lambda n: float(n) ** 2),
    "arange": _stepped,
    "diag": lambda values: _size(values) ** 2,
}
_BUILT_IN: dict[str, Any] = {each.__name__: each for each in (abs, float, int, max, min)}

type Function = tuple[Callable[..., Any], Callable[..., float]]


def numerical_function(name: str) -> Function | None:
    """The function and its size of result. None unless all it does is make numbers of numbers."""
    if name in _BUILT_IN:
        return _BUILT_IN[name], lambda *values: _size(values)
    last = re.sub(r"^(np|numpy)\.", "", name)
    found: Any = vars(np).get(last)
    if isinstance(found, np.ufunc) and found.signature is None and found.nout == 1:
        return found, _broadcast
    return (found, _NUMPY[last]) if last in _NUMPY else None


class Calculator:
    def __init__(self) -> None:
        self._numbers: float = 0

    def _count(self, numbers: float) -> None:
        self._numbers += abs(numbers)
        if not self._numbers <= MOST_NUMBERS:
            raise InputError(f"the limit is {MOST_NUMBERS:,} numbers in all. Use fewer.")

    def operate(self, kind: type, *values: Any) -> Any:
        lists = [value for value in values if isinstance(value, list | tuple)]
        counts = [value for value in values if isinstance(value, int)]
        if kind is ast.Mult and lists and counts:
            self._count(_size(lists[0]) * counts[0])
        elif kind is ast.Add and len(lists) == 2:
            self._count(_size(lists))
        elif len(counts) == len(values):
            float(
                OPERATORS[kind](*map(float, counts))
            )  # overflows where these would grow for hours
        else:
            return self.call((OPERATORS[kind], _broadcast), *values)
        return OPERATORS[kind](*values)

    def call(self, function: Function, /, *values: Any, **options: Any) -> Any:
        compute, size = function
        if compute is float:  # which may be given "inf"
            return float(*values, **options)
        self._count(_size([values, options]))
        # numpy's whole numbers wrap round without a word, as in np.power(10, 20).
        values = tuple(_numbers(value, as_floats=size is _broadcast) for value in values)
        options = {word: _numbers(value) for word, value in options.items()}
        try:
            count = size(*values, **options)
        except TypeError:
            raise InputError(f"{compute.__name__} cannot take these arguments here.") from None
        self._count(count)
        with np.errstate(all="raise", under="ignore"):
            result = compute(*values, **options)
        return result if np.ndim(result) else np.asarray(result).item()


def _numbers(value: Any, as_floats: bool = False) -> Any:
    if not _all_numbers(value):
        raise InputError("arithmetic takes only numbers, and lists of them. Mend it.")
    array = np.asarray(value)
    return (array.astype(float) if as_floats or array.dtype == object else array)[()]


def _all_numbers(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_all_numbers, value))
    return isinstance(value, int | float | np.ndarray)
