"""Probing a waveform of which nothing is known, for how it depends on phase and inclination.

At fixed spins and line of sight, harmonic m varies with the orbital phase φ as exp(imφ). A Fourier
transform over φ therefore separates the harmonics.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import lal
import numpy as np

from ..arrays import Array, Columns
from ..errors import InputError

type Strain = Callable[[Array, Columns, bool], dict[str, Array] | None]
"""From frequencies, one binary, and whether the frequencies are bilby's uniform grid."""

_PHASES, _HIGHEST_ORDER = 12, 5
_NEGLIGIBLE, _SMALL = 1e-4, 0.05  # of the whole signal's amplitude
_GRID = np.arange(0, 512.5, 0.5)
_INCLINATION = 1.0


@dataclass(frozen=True)
class Symmetries:
    orders: tuple[int, ...] = ()
    """The m of its harmonics, the dominant one first. None are listed if they do not separate."""
    splits_exactly: bool = False
    """A waveform made in the time domain has a little of other orders, from its ends."""
    one_component: bool = False
    """Whether it is an aligned quadrupole."""
    falls_with_distance: bool = False
    on_sequence: bool = False
    """Whether it gives the same at any frequencies as on the uniform grid."""
    on_coarse_grid: bool = False
    """Whether it does on a grid that is too coarse to hold its length."""

    def why_not_fast(self, name: str) -> str | None:
        if not self.orders:
            return f"{name} is not a sum of harmonics of the orbital phase"
        return None if self.falls_with_distance else f"{name} does not fall as 1/distance"


def fourier_phases(orders: Iterable[int]) -> tuple[Array, Array]:
    """The fewest phases that separate these harmonics, and the matrix that does it."""
    m = np.array([*orders])
    phases = 2 * np.pi * np.arange(np.ptp(m) + 1) / (np.ptp(m) + 1)
    return phases, np.exp(-1j * np.outer(m, phases)) / len(phases)


def probe(strain: Strain, binaries: Iterable[Columns]) -> Symmetries:
    """At the first of these binaries that the waveform takes."""
    with silenced():
        for binary in binaries:
            with suppress(RuntimeError, ValueError):
                return _probe(strain, binary | {"theta_jn": _INCLINATION, "phase": 0.0})
    return Symmetries()


def _probe(strain: Strain, binary: Columns) -> Symmetries:
    def tensor(frequency: Array = _GRID, **changes: float) -> Array:
        found = strain(frequency, binary | changes, frequency[0] == 0)
        if found is None or found.keys() != {"plus", "cross"}:
            raise ValueError
        return np.array([found["plus"], found["cross"]])

    def is_whole(other: Array, band: Array | slice = slice(None), most: float = 1e-6) -> bool:
        error = np.linalg.norm(other - whole[:, band])
        return bool(error < most * np.linalg.norm(whole[:, band]))

    phases, transform = fourier_phases(range(_PHASES))
    turned = np.array([tensor(phase=phase) for phase in phases])
    whole = turned[0]
    sizes = np.linalg.norm(np.tensordot(transform, turned, 1), axis=(1, 2))
    sizes /= np.linalg.norm(whole)
    orders = [m for m in range(1, _HIGHEST_ORDER + 1) if sizes[m] > _NEGLIGIBLE]
    rest = np.linalg.norm(np.delete(sizes, orders))
    orders = sorted(orders, key=lambda m: m != 2) if 2 in orders and rest < _SMALL else []

    cosine, face_on = np.cos(_INCLINATION), tensor(theta_jn=0.0)[0]
    quadrupole = np.outer([(1 + cosine**2) / 2, -1j * cosine], face_on)
    farther = 5 * tensor(luminosity_distance=5 * binary["luminosity_distance"])
    band, on_sequence = np.flatnonzero(whole[0])[:-1:7], False
    with suppress(RuntimeError, ValueError, InputError):
        sparse = tensor(np.append(_GRID[band], _GRID[-1]))  # some take their time from the end
        on_sequence = is_whole(sparse[:, :-1], band, 10 * _NEGLIGIBLE)
    on_coarse_grid = False
    with suppress(RuntimeError, ValueError):
        on_coarse_grid = is_whole(tensor(_GRID[::8]), slice(None, None, 8), _SMALL / 5)
    exact = bool(orders and rest < 10 * _NEGLIGIBLE)
    one_component = orders == [2] and is_whole(quadrupole)
    return Symmetries(
        tuple(orders), exact, one_component, is_whole(farther), on_sequence, on_coarse_grid
    )


@contextmanager
def silenced() -> Iterator[None]:
    """LAL prints each refusal."""
    level = lal.GetDebugLevel()
    lal.ClobberDebugLevel(0)
    try:
        yield
    finally:
        lal.ClobberDebugLevel(level)
