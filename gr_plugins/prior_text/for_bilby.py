"""Prior lines for bilby's own parser, which reads less than ours, and evaluates what it reads.

It splits a line at commas, even inside quotes, so a harmless label can hold code for it. The lines
are therefore written anew from their values.
"""

import inspect
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..bilby_internals import split_arguments
from ..errors import InputError
from .parser import Call, Reference, parse, reading

_LABELS = ("name", "latex_label", "unit")
_PLAIN = re.compile(r"[\w.+/@~:-]*")


def lines_for_bilby(entries: Mapping[str, str]) -> dict[str, str]:
    lines = {}
    for key, value in parse(entries).items():
        with reading(key, entries[key]):
            if key.lower() == "conversion_function":
                raise InputError("bilby_pipe would ignore it. Use gr-plugins run, or remove it.")
            if isinstance(value, Call):
                lines[key] = _call(value, outermost=True)
            elif isinstance(value, float):
                lines[key] = repr(value)
    return lines


def _text(value: Any) -> str:
    match value:
        case Call():
            return _call(value, outermost=False)
        case Reference(key):
            return key
        case np.ndarray() | np.generic():
            return _text(value.tolist())
        case list() | tuple():
            return f"[{', '.join(map(_text, value))}]"
        case dict():
            return f"{{{', '.join(f'{_text(k)}: {_text(v)}' for k, v in value.items())}}}"
        case None | int() | float():
            return "np.nan" if value != value else repr(value)
        case str() if _PLAIN.fullmatch(value):
            return _quoted(value)
        case _ if inspect.isfunction(value):
            return f"{value.__module__}.{value.__name__}"
    raise InputError(f"bilby_pipe cannot read {value!r} in a prior. Give a plain name instead.")


def _call(call: Call, outermost: bool) -> str:
    written = {}
    for word, value in call.arguments.items():
        if word not in _LABELS or not isinstance(value, str) or _PLAIN.fullmatch(value):
            written[word] = _text(value)
        elif outermost and _stays_whole(value):
            written[word] = _quoted(value)
    order = sorted(written, key=lambda word: word != "dist")  # bilby looks for it first
    arguments = ", ".join(f"{word}={written[word]}" for word in order)
    if not arguments and "name" in inspect.signature(call.kind).parameters:
        arguments = "name=None"  # bilby fails on empty brackets
    return f"{call.path}({arguments})"


def _quoted(text: str) -> str:
    """bilby decodes a prior file's escapes."""
    return f"'{text.encode('unicode_escape').decode()}'"


def _stays_whole(label: str) -> bool:
    """Whether bilby, splitting the arguments, finds just this label."""
    if "'" in label or not label.isprintable() or {*",="} <= {*label}:
        return False
    try:
        pieces = split_arguments(f"name='{label}',unit=None")
    except IndexError:
        return False
    return pieces == {"name": f"'{label}'", "unit": "None"}
