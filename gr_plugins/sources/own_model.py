"""A user's own bilby source model, as a baseline."""

from collections.abc import Callable
from dataclasses import dataclass, field
from inspect import signature
from typing import Any

import numpy as np
from bilby.gw import conversion

from ..arrays import Array, Columns
from ..errors import InputError
from ..theories import Theory
from .baseline import Baseline, Settings, Signal
from .lal_waveform import BlackHoles, NeutronStars
from .on_grid import GridBaseline
from .symmetries import Symmetries, probe

_NEEDED = ("mass_1", "mass_2", "luminosity_distance", "theta_jn", "phase")
_TILTED = {"a_1": 0.3, "tilt_1": 1.0}


@dataclass(frozen=True)
class OwnModel(GridBaseline):
    function: Callable[..., Any]
    _probed: dict[str, Symmetries] = field(default_factory=dict, compare=False, repr=False)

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

    def _probe(self, point: Columns, settings: Settings) -> None:
        """Only the user knows values for the model's own arguments, so this needs a point."""
        if _key(settings) in self._probed:
            return
        given = {name: float(np.ravel(point[name])[0]) for name in self.arguments}
        # Equal masses and aligned spins would hide what other binaries show.
        unequal = given | {"mass_2": min(given["mass_2"], 0.7 * given["mass_1"])}
        tilted = unequal | {key: value for key, value in _TILTED.items() if key in given}
        self._probed[_key(settings)] = probe(
            lambda f, binary, uniform: self.polarizations(f, binary, settings, uniform=uniform),
            (tilted, unequal, given),
        )

    def symmetries(self, settings: Settings) -> Symmetries:
        return self._probed.get(_key(settings), Symmetries())

    def check(self, theory: Theory, point: Columns, settings: Settings, *, uniform: bool) -> None:
        if theory.needs_lal or (theory.defines("lal_parameters") and not theory.defines("phase")):
            raise InputError(f"only LAL can apply {theory.name}. Use one of its approximants.")
        self._probe(point, settings)
        self._check_split(theory, settings)

    def why_not_fast(self, point: Columns, settings: Settings) -> str | None:
        self._probe(point, settings)
        return super().why_not_fast(point, settings)

    def _twin(self, frequency: Array, columns: Columns, settings: Settings) -> Signal:
        stock = NeutronStars() if "lambda_1" in self.arguments else BlackHoles()
        given = {key: value for key, value in settings.items() if key.endswith("_frequency")}
        given |= {"waveform_approximant": stock.stand_in, "catch_waveform_errors": True}
        return stock.harmonic(frequency, columns, given)

    def band(self, settings: Settings) -> tuple[float, float]:
        return settings.get("minimum_frequency") or 0, settings.get("maximum_frequency") or np.inf

    def phase_is_a_factor(self, settings: Settings) -> bool:
        return False

    def falls_with_distance(self) -> bool:
        return False


def _key(settings: Settings) -> str:
    return repr({key: value for key, value in settings.items() if key != "maximum_frequency"})
