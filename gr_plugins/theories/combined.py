"""Several theories at once, named like ``dchi_2_and_dchi_3``."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ..arrays import Columns, Values
from ..errors import InputError
from .base import Binary, Change, Mode, Theory

JOINER = "_and_"


def change_of(
    theories: Sequence[Theory], frequency: Values, binary: Binary, mode: Mode, columns: Columns
) -> Change:
    """The changes of phase add, and those of amplitude multiply."""
    phase, amplitude = 0.0, 1.0
    for theory in theories:
        change = theory.change(frequency, binary, mode, **theory.own(columns))
        phase, amplitude = phase + change[0], amplitude * change[1]
    return phase, amplitude


class Combined(Theory):
    """Several theories at once."""

    def __init__(self, parts: Sequence[Theory]) -> None:
        self._parts = tuple(parts)
        self.name = JOINER.join(part.name for part in parts)
        self.parameters = tuple(parameter for part in parts for parameter in part.parameters)
        if len({parameter.name for parameter in self.parameters}) < len(self.parameters):
            raise InputError(f"the parts of {self.name} share a parameter. Leave one of them out.")
        self.uses_sky = any(part.uses_sky for part in parts)
        self.least_inspiral_snr = max(part.least_inspiral_snr for part in parts)
        self.units = {name: unit for part in parts for name, unit in part.units.items()}

    @property
    def parts(self) -> tuple[Theory, ...]:
        return self._parts

    def change(self, frequency: Values, binary: Binary, mode: Mode, **values: Values) -> Change:
        return change_of(self.parts, frequency, binary, mode, values)

    def extra_polarisations(
        self, frequency: Values, binary: Binary, **values: Values
    ) -> dict[tuple[str, int], Change]:
        found = [p.extra_polarisations(frequency, binary, **p.own(values)) for p in self.parts]
        joined = {key: change for some in found for key, change in some.items()}
        if len(joined) < sum(map(len, found)):
            raise InputError(f"the parts of {self.name} share a polarisation. Leave one out.")
        return joined

    def valid(self, binary: Binary, **values: Values) -> Values:
        return reduce(np.logical_and, (p.valid(binary, **p.own(values)) for p in self.parts))

    def derived(self, binary: Binary, **values: Values) -> Columns:
        columns = (part.derived(binary, **part.own(values)) for part in self.parts)
        return {name: column for some in columns for name, column in some.items()}
