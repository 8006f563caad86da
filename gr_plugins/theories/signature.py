"""A short hash of what a theory does, by which results of its earlier code are recognised.

Stored results carry these hashes, so a change to the probes makes every campaign run again.
"""

import hashlib
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Array, Columns
from .base import Binary, Parameter, Theory
from .contract import effect

_BITS = 16  # kept of each number's 53, so that another machine's last bits do not matter
_FREQUENCY = np.geomspace(1.1, 8300, 256)
_COUNT = 32
# Multiples of irrational steps fill the unit cube evenly, and need no library's random numbers.
_UNIT = np.sqrt([2, 3, 5, 7, 11, 13, 17, 19])[:, None] * np.arange(1, _COUNT + 1) % 1
_SETTINGS = np.arange(-16, 17) / 2


def signature(theory: Theory) -> str:
    """Covers its parameters, phase, amplitude, LAL parameters and derived columns.

    Distances become redshifts in bilby's current cosmology.
    """
    digest = hashlib.sha256(b"propagation" * bool(theory.propagation))
    methods: list[Callable[[Array, Binary, Columns], Columns]] = [
        lambda f, binary, values: {"phase": theory.phase(f, binary, **values)},
        lambda f, binary, values: {"amplitude": theory.amplitude(f, binary, **values)},
        lambda f, binary, values: theory.lal_parameters(**values),
        lambda f, binary, values: theory.derived(binary, **values),
    ]
    if theory.defines("change") or theory.defines("extra_polarisations"):
        methods.append(lambda f, binary, values: {"all": effect(theory, f, binary, values)})
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for parameter in theory.parameters:
            prior = parameter.default_prior
            digest.update(f"{parameter.name} {parameter.unit} {prior.boundary}".encode())
            numbers = [parameter.power, parameter.setting, prior.minimum, prior.maximum]
            digest.update(_rounded([*numbers, *_spread(parameter)]))
        for values in _values(theory):
            for method in methods:
                digest.update(_probed(partial(_answer, method, values), np.arange(_COUNT)))
    return digest.hexdigest()[:16]


def _binaries(rows: Any) -> Binary:
    """From 0.5 to 2,000 M☉ and 1 Mpc to 100 Gpc. Every other one has tides."""
    mass, ratio, distance, chi_1, chi_2, tide_1, tide_2, _ = _UNIT[:, rows, None]
    mass_1, tides = 0.5 * 4000**mass, 5000.0 * (rows[:, None] % 2)
    spins = 0.99 * (2 * chi_1 - 1), 0.99 * (2 * chi_2 - 1)
    angles = np.pi * tide_1, 2 * np.pi * tide_2, 3 * (ratio - 0.5)
    masses = mass_1, mass_1 / 30**ratio
    return Binary(*masses, 1e5**distance, *spins, tides * tide_1, tides * tide_2, *angles)


def _spread(parameter: Parameter) -> Array:
    """A value for each binary, across the default prior or, if that is fixed, around it."""
    prior = parameter.default_prior
    if prior.is_fixed:
        return prior.peak + 2 * _UNIT[-1] - 1
    return np.array([prior.rescale(share) for share in _UNIT[-1]], float)


def _values(theory: Theory) -> Iterator[Columns]:
    """Each deviation alone, all of them together, and those at a range of each setting."""
    nulls = theory.nulls
    spread = {p.name: _spread(p) for p in theory.parameters if not p.setting}
    yield nulls
    yield from (nulls | {name: values} for name, values in spread.items())
    yield nulls | spread
    for name in (name for name in nulls if name not in spread):
        yield from (nulls | spread | {name: value} for value in _SETTINGS)


def _answer(method: Callable[..., Columns], values: Columns, rows: Any, band: Array) -> bytes:
    own = {name: np.full(_COUNT, value, float)[rows, None] for name, value in values.items()}
    columns = method(band.copy(), _binaries(rows), own)
    return b"".join(name.encode() + _rounded(columns[name]) for name in sorted(columns))


def _probed(answer: Callable[[Any, Array], bytes], rows: Any, band: Array = _FREQUENCY) -> bytes:
    """A theory may refuse some binaries or frequencies. The others still count."""
    try:
        return answer(rows, band)
    except Exception:  # a plugin's code can fail in any way
        if len(rows) > 1:
            return b"".join(_probed(answer, row, band) for row in rows[:, None])
        if len(band) > 16:
            return b"".join(_probed(answer, rows, half) for half in np.split(band, 2))
        return b"refused"


def _rounded(values: Any) -> bytes:
    mantissa, exponent = np.frexp(np.asarray(values, float))
    rounded = np.ldexp(np.rint(mantissa * 2**_BITS), exponent - _BITS) + 0.0  # no negative zero
    return np.where(np.isnan(rounded), np.nan, rounded).astype("<f8").tobytes()
