"""From the text of priors, through syntax trees, to priors."""

import ast
import inspect
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from bilby.core.prior import BaseJointPriorDist, DeltaFunction, FromFile, JointPrior, Prior
from bilby.gw.prior import Cosmological, HealPixMapPriorDist

from ..errors import InputError, suggestion
from ..files import existing, read_settings
from . import cosmologies, names
from .arithmetic import OPERATORS, Calculator, numerical_function

MOST_LINES = 1000
LONGEST_LINE = 10**6
_LARGEST = {"num_interp": 10**5, "ncategories": 10**5, "order": 1000, "nmodes": 100, "names": 100}
"""The arguments from which bilby's classes make arrays and loops."""

_WORDS = ("name", "latex_label", "unit", "boundary", "label", "cosmology")
"""Arguments whose text needs no quotes."""
_TYPOGRAPHY = str.maketrans("‘’“”−\u00a0", "''\"\"- ")
# A quote ends its text only before a delimiter, so a label may hold a prime. A backslash is
# LaTeX's, and escapes nothing.
_TEXT_OR_COMMENT = re.compile(
    r"""(?:\b[ru])?(?P<quote>['"])(?P<text>.*?)(?P<end>(?P=quote)(?=\s*(?:[,:)\]}#]|$))|$)|#.*"""
)


@dataclass(frozen=True)
class Call:
    """A prior or joint distribution that is accepted, but not yet built."""

    path: str
    kind: type
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Reference:
    """To the joint distribution on an earlier line."""

    key: str


def without_comment(line: str) -> str:
    return _TEXT_OR_COMMENT.sub(lambda found: found[0] if found["quote"] else "", line)


def _as_python(found: re.Match[str]) -> str:
    if found["quote"] and not found["end"]:
        raise InputError("a quote is not closed, or no comma follows it. Mend it.")
    return repr(found["text"].replace("\\\\", "\\")) if found["quote"] else ""


def _dotted(node: ast.expr) -> str | None:
    if isinstance(node, ast.Attribute):
        return (start := _dotted(node.value)) and f"{start}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def _short(text: object) -> str:
    return str(text) if len(str(text)) <= 200 else f"{str(text)[:200]}..."


@contextmanager
def reading(key: str, entry: Any) -> Iterator[None]:
    """Names the line in any error."""
    try:
        yield
    except Exception as error:  # a prior's class, or numpy, can fail in any way
        cause = _short(error)
        if isinstance(error, InputError):
            cause = str(error)
        elif isinstance(error, SyntaxError):
            cause = f"{error.msg.rstrip('.?')}. Check its brackets, commas and quotes"
        elif isinstance(error, OverflowError):
            cause = "a number is too large. The limit is 1e308"
        elif isinstance(error, RecursionError | MemoryError):
            cause = "it is nested too deeply. Simplify it"
        line = _short(f"{key} = {entry}")
        cause += "" if cause.endswith((".", "?")) else "."
        raise InputError(f"cannot read the prior '{line}': {cause}") from None


class _Parser:
    def __init__(self) -> None:
        self.lines: dict[str, Any] = {}
        self._calculator = Calculator()

    def line(self, key: str, text: str) -> Any:
        if not re.fullmatch(r"\w[\w.+-]*", key):
            raise InputError("a parameter's name is letters, digits and underscores. Mend it.")
        if len(text) > LONGEST_LINE:
            raise InputError(f"the limit is {LONGEST_LINE:,} characters. Shorten it.")
        text = text.translate(_TYPOGRAPHY).strip()
        with suppress(ValueError):
            if key.lower() not in names.FIRST_ARGUMENTS:
                return float(text)
        source = cosmologies.without_units(_TEXT_OR_COMMENT.sub(_as_python, text))
        node = ast.parse(source, mode="eval").body
        if key.lower() in names.FIRST_ARGUMENTS:
            return self._function(node, key.lower())
        value = self._value(node, key)
        if not isinstance(value, Call | Real) or isinstance(value, bool):
            raise InputError(
                "it is neither a prior nor a plain number. "
                "Write, for example, Uniform(minimum=0, maximum=1) or 1.5e15."
            )
        return value if isinstance(value, Call) else float(value)

    def _value(self, node: ast.expr, key: str | None = None) -> Any:
        if name := _dotted(node):
            return names.constant(name)
        match node:
            case ast.Constant(value=None | int() | float() | str() as value):
                return value
            case ast.List(elts=items):
                return [self._value(item) for item in items]
            case ast.Tuple(elts=items):
                return tuple(self._value(item) for item in items)
            case ast.Dict(keys=keys, values=values) if None not in keys:
                pairs: Any = zip(keys, values, strict=True)
                return {self._value(first): self._value(second) for first, second in pairs}
            case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
                return self._calculator.operate(type(op), self._value(operand))
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                return self._calculator.operate(type(op), self._value(left), self._value(right))
            case ast.BinOp(op=ast.BitXor()):
                raise InputError("^ is not a power. Write **.")
            case ast.Call(func) if name := _dotted(func):
                return self._call(name, node, key)
        raise InputError(
            f"{_short(ast.unparse(node))} is not allowed. A prior is made of prior classes, "
            "numbers, arithmetic, numpy's mathematical functions, text and lists."
        )

    def _call(self, name: str, node: ast.Call, key: str | None) -> Any:
        keywords = {each.arg: each.value for each in node.keywords if each.arg}
        if len(keywords) < len(node.keywords):
            raise InputError(f"{name} has an argument twice, or one with **. Name each once.")
        function = numerical_function(name)
        from_astropy = name.removeprefix("astropy.cosmology.")
        if not (function or name == "Unit" or from_astropy in cosmologies.CLASSES):
            return self._prior(name, node.args, keywords, key)
        values = [self._value(each) for each in node.args]
        options = {word: self._value(each) for word, each in keywords.items()}
        if function:
            return self._calculator.call(function, *values, **options)
        if name == "Unit":
            return "".join(values)
        return cosmologies.cosmology(from_astropy, *values, **options)

    def _prior(
        self, name: str, nodes: list[ast.expr], keywords: dict[str, ast.expr], key: str | None
    ) -> Call:
        path, kind = names.prior_class(name)
        signature = inspect.signature(kind)
        if not any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values()):
            for word in keywords.keys() - signature.parameters.keys():
                advice = suggestion(word, signature.parameters)
                raise InputError(f"{name} has no argument {word}. {advice}")
        bound = signature.bind(*nodes, **keywords).arguments
        given = {word: node for word, node in bound.items() if isinstance(node, ast.expr)}
        if len(given | keywords) < len(nodes) + len(keywords):
            raise InputError(f"{kind.__name__} needs its arguments by name. Name them.")
        arguments = {
            word: _checked(kind, word, self._argument(kind, word, node))
            for word, node in (given | keywords).items()
        }
        if not arguments and key and "name" in signature.parameters:
            arguments["name"] = key
        if kind is FromFile:  # it fails on its own defaults, which are None
            arguments = {"minimum": np.nan, "maximum": np.nan} | arguments
        if isinstance(arguments.get("bounds"), dict) and issubclass(kind, BaseJointPriorDist):
            # bilby prints them by name, but heeds only a list.
            order = arguments.get("names") or arguments["bounds"]
            arguments["bounds"] = [arguments["bounds"][each] for each in order]
        return Call(path, kind, arguments)

    def _argument(self, kind: type, word: str, node: ast.expr) -> Any:
        name = _dotted(node)
        if word == "dist" and issubclass(kind, JointPrior):
            earlier = self.lines.get(name or "")
            if not (name and isinstance(earlier, Call)):
                raise InputError(
                    "dist must name an earlier line, such as mvg = MultivariateGaussianDist(...)."
                )
            return Reference(name)
        if word in names.FIRST_ARGUMENTS and ast.unparse(node) != "None":
            return self._function(node, word)
        if name and word in _WORDS:
            return name.removeprefix("astropy.cosmology.")
        return self._value(node)

    def _function(self, node: ast.expr, role: str) -> Any:
        return names.function(_dotted(node) or str(self._value(node)), role)


def _checked(kind: type, word: str, value: Any) -> Any:
    """An argument, unless it would have the class exhaust the machine or open what it must not."""
    if word in _LARGEST and value is not None:
        if (np.size(value) if word == "names" else np.max(value)) > _LARGEST[word]:
            raise InputError(f"the limit on {word} is {_LARGEST[word]:,}. Use fewer.")
    elif word == "file_name" and issubclass(kind, FromFile):
        if not isinstance(value, str):
            raise InputError("file_name must be a path, in quotes.")
        read_settings(value)  # for its limits: numpy would read without end, or fetch a URL
        return str(existing(value).resolve())
    elif word == "hp_file" and issubclass(kind, HealPixMapPriorDist):
        return str(existing(value).resolve())
    elif word == "cosmology" and isinstance(value, dict):
        cosmologies.check_parameters(value.values())
    elif not isinstance(value, str):
        return value
    elif word == "cosmology":
        return cosmologies.checked_name(value)
    elif word == "unit" and issubclass(kind, Cosmological) and re.search(r"\d", value):
        raise InputError("a distance's unit has no numbers in it. Write Mpc.")  # 9**999999999
    elif word in ("minimum", "maximum"):
        raise InputError(f"{word} is the text {value!r}. Give a number.")
    elif word not in _WORDS and os.path.isfile(value):  # noqa: PTH113 (it takes any text)
        raise InputError(
            f"{kind.__name__} is given the file {value}, which it might unpickle. Use FromFile, "
            "or build this prior in Python."
        )
    return value


def parse(entries: Mapping[str, Any]) -> dict[str, Any]:
    """Each line as a number, a Call or a function. Priors and numbers stay as they are."""
    if sum(isinstance(entry, str) for entry in entries.values()) > MOST_LINES:
        raise InputError(f"the limit is {MOST_LINES:,} priors. Check that these are priors.")
    parser = _Parser()
    for key, entry in entries.items():
        if isinstance(entry, Prior | Real):
            parser.lines[key] = entry
            continue
        with reading(key, entry):
            if not isinstance(entry, str):  # of a dictionary, bilby would call whatever it names
                raise InputError("it is no prior, number or text. Give one of those.")
            parser.lines[key] = parser.line(key, entry)
    return parser.lines


def build_priors(entries: Mapping[str, Any]) -> tuple[dict[str, Prior], dict[str, Any]]:
    """The priors, and the functions that lines such as ``conversion_function = ...`` name."""
    built: dict[str, Any] = {}

    def build(value: Any) -> Any:
        match value:
            case Call(_, kind, arguments):
                return kind(**{word: build(each) for word, each in arguments.items()})
            case Reference(key):
                return built[key]
            case list() | tuple():
                return type(value)(map(build, value))
            case dict():
                return {word: build(each) for word, each in value.items()}
        return value

    for key, value in parse(entries).items():
        if isinstance(value, Prior | Real):
            built[key] = value if isinstance(value, Prior) else DeltaFunction(value)
        else:
            with reading(key, entries[key]):
                built[key] = build(value)
    priors = {key: value for key, value in built.items() if isinstance(value, Prior)}
    return priors, {key.lower(): value for key, value in built.items() if inspect.isfunction(value)}
