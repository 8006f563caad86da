"""LAL's approximants: their names, and what is known of those that need no probing."""

from dataclasses import dataclass
from functools import cache

import lalsimulation

from ..errors import InputError, suggestion

_X_MODES = (2, 2), (2, 1), (3, 3), (3, 2), (4, 4)


@dataclass(frozen=True)
class Family:
    """An approximant and its tidal versions."""

    twin: str | None = None
    """The aligned quadrupole that chirps like it. None if it is one itself."""
    modes: tuple[tuple[int, int], ...] = ()
    """The co-precessing modes that `mode_array` separates, if it has more than the quadrupole."""
    precesses: bool = False
    asymmetric: bool = False
    """Whether its (2, 2) mode has an antisymmetric part (arXiv:2310.16980)."""
    spin_taylor: bool = False
    """Whether by default it integrates its precession angles, from the first frequency on."""


FAMILIES = {
    "IMRPhenomXAS": Family(),
    "IMRPhenomD": Family(),
    "TaylorF2": Family(),
    "IMRPhenomPv2": Family("IMRPhenomD", precesses=True),
    "IMRPhenomXP": Family("IMRPhenomXAS", precesses=True),
    "IMRPhenomXHM": Family("IMRPhenomXAS", _X_MODES),
    "IMRPhenomXPHM": Family("IMRPhenomXAS", _X_MODES, precesses=True),
    "IMRPhenomXO4a": Family("IMRPhenomXAS", _X_MODES, precesses=True, asymmetric=True),
    "IMRPhenomXPNR": Family("IMRPhenomXAS", _X_MODES, True, asymmetric=True, spin_taylor=True),
}


@cache
def _approximants() -> list[str]:
    return [
        lalsimulation.GetStringFromApproximant(number)
        for number in range(lalsimulation.NumApproximants)
        if lalsimulation.SimInspiralImplementedFDApproximants(number)
        or lalsimulation.SimInspiralImplementedTDApproximants(number)
    ]


def approximant_name(name: str) -> str:
    """LAL's own spelling, since it takes any letter case."""
    return next((known for known in _approximants() if known.lower() == name.lower()), name)


def precesses(name: str) -> bool:
    """Whether it takes tilted spins."""
    support = lalsimulation.SimInspiralGetSpinSupportFromApproximant(
        lalsimulation.GetApproximantFromString(name)
    )
    return support == lalsimulation.SIM_INSPIRAL_PRECESSINGSPIN


@cache
def check_approximant(name: str) -> None:
    if name not in (known := _approximants()):
        raise InputError(f"LAL has no waveform approximant {name}. {suggestion(name, known)}")
