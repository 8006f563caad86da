"""A user's own bilby source model, as a baseline.

Nothing is known of it, so its symmetries are probed. If it is one aligned quadrupole, its
amplitude and phase are read off bilby's uniform grid, and it takes the fast path.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from inspect import signature
from typing import Any

import numpy as np
from bilby.gw import conversion
from scipy.interpolate import CubicSpline

from ..arrays import Array, Columns
from ..errors import InputError
from ..theories import Binary, Theory
from .baseline import Baseline, Settings, Signal
from .stationary_phase import inspiral_phase
from .unwrap import unwrapped_phase

_NEEDED = ("mass_1", "mass_2", "luminosity_distance", "theta_jn", "phase")
_FACE_ON = {"luminosity_distance": 1.0, "theta_jn": 0.0, "phase": 0.0}


@dataclass(frozen=True)
class OwnModel(Baseline):
    function: Callable[..., Any]
    _probed: dict[str, set[str]] = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        _, *parameters = signature(self.function).parameters.values()
        arguments = tuple(p.name for p in parameters if p.kind is not p.VAR_KEYWORD)
        name = f"{self.function.__module__}.{self.function.__name__}"
        if missing := [key for key in _NEEDED if key not in arguments]:
            raise InputError(f"the source model {name} lacks {', '.join(missing)}. Add that.")
        stars = (conversion.convert_to_lal_binary_neutron_star_parameters,) * (
            "lambda_1" in arguments
        )
        vars(self).update(name=name, arguments=arguments, conversions=stars + Baseline.conversions)

    def polarizations(
        self, frequency: Array, parameters: Columns, settings: Settings, *, uniform: bool
    ) -> dict[str, Array] | None:
        if not uniform:
            raise InputError(f"{self.name} is called only on a uniform grid. Use the exact one.")
        return self.function(frequency, **parameters, **settings)

    def _on_grid(self, point: Columns, settings: Settings, step: float) -> tuple[Array, Any]:
        frequency = step * np.arange(int(settings.get("maximum_frequency", 1024) / step) + 2)
        arguments = {key: point[key] for key in self.arguments}
        return frequency, self.function(frequency, **arguments, **settings)

    def _broken_symmetries(self, point: Columns, settings: Settings) -> set[str]:
        """The parameters on which the signal depends by more than a quadrupole's factor."""
        if (key := repr(settings)) not in self._probed:
            first = {name: float(np.ravel(point[name])[0]) for name in self.arguments} | _FACE_ON
            tilted = first | {"theta_jn": 1.0}
            cosine, plus = np.cos(1.0), self._on_grid(first, settings, 0.5)[1]["plus"]
            base = self._on_grid(tilted, settings, 0.5)[1]
            expected = {
                "theta_jn": (
                    1.0,
                    {"plus": plus * (1 + cosine**2) / 2, "cross": -1j * cosine * plus},
                ),
                "phase": (0.4, {name: h * np.exp(0.8j) for name, h in base.items()}),
                "luminosity_distance": (2000.0, {name: h / 2000 for name, h in base.items()}),
            }
            self._probed[key] = {
                name
                for name, (value, strain) in expected.items()
                if _differ(self._on_grid(tilted | {name: value}, settings, 0.5)[1], strain)
            }
        return self._probed[key]

    def check(self, theory: Theory, point: Columns, settings: Settings, *, uniform: bool) -> None:
        if theory.needs_lal or (theory.defines("lal_parameters") and not theory.defines("phase")):
            raise InputError(f"only LAL can apply {theory.name}. Use one of its approximants.")
        alike = theory.propagation and not theory.defines("extra_polarisations")
        if not alike and "phase" in self._broken_symmetries(point, settings):
            raise InputError(
                f"{theory.name} changes each harmonic differently, and {self.name} has several. "
                "Use IMRPhenomXHM or XPHM."
            )

    def why_not_fast(self, point: Columns, settings: Settings) -> str | None:
        broken = " and ".join(sorted(self._broken_symmetries(point, settings)))
        return f"{self.name} depends on {broken} otherwise than one quadrupole" if broken else None

    def harmonic(self, frequency: Array, columns: Columns, settings: Settings) -> Signal:
        names = [key for key in self.arguments if key not in _FACE_ON]
        rows = np.hstack(np.broadcast_arrays(*(np.atleast_2d(columns[key]) for key in names)))
        found = np.full((2, len(rows), len(frequency)), np.nan)
        for index in np.flatnonzero(np.isfinite(rows).all(axis=1)):
            point = dict(zip(names, rows[index].tolist(), strict=True)) | _FACE_ON
            binary = Binary.from_parameters(point)
            # The grid must resolve the few per cent by which the chirp's length is not the 2PN one.
            length = inspiral_phase(frequency[0], binary) / frequency[0]
            grid, strain = self._on_grid(point, settings, 0.25 / max(np.ceil(length / 64), 1))
            if strain is None or np.count_nonzero(kept := (strain["plus"] != 0) & (grid > 0)) < 4:
                continue
            grid, plus = grid[kept], strain["plus"][None, kept]
            chirp = inspiral_phase(grid, binary)[None]
            beyond = unwrapped_phase(np.log(grid), -np.angle(plus), plus != 0, chirp) - chirp
            inside = np.clip(frequency, None, grid[-1])
            amplitude, phase = CubicSpline(grid, np.vstack([np.abs(plus), beyond]), axis=1)(inside)
            found[:, index] = (
                amplitude * (frequency <= grid[-1]),
                phase + inspiral_phase(frequency, binary),
            )
        return Signal.face_on(found[0], found[1])

    def band(self, settings: Settings) -> tuple[float, float]:
        return settings.get("minimum_frequency") or 0, settings.get("maximum_frequency") or np.inf

    def phase_is_a_factor(self, settings: Settings) -> bool:
        return False

    def falls_with_distance(self) -> bool:
        return False


def _differ(one: dict[str, Array], other: dict[str, Array]) -> bool:
    scale = np.abs(other["plus"]).max()
    return one.keys() != other.keys() or any(
        np.abs(one[name] - other[name]).max() > 1e-6 * scale for name in other
    )
