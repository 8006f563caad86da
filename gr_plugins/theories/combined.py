"""Several theories at once, named like ``dchi_2_and_dchi_3``."""

from collections.abc import Sequence

from ..arrays import Columns, Values
from ..errors import InputError
from .base import Binary, Theory

JOINER = "_and_"


class Combined(Theory):
    """The changes of phase add, and those of amplitude multiply."""

    def __init__(self, parts: Sequence[Theory]) -> None:
        self._parts = tuple(parts)
        self.name = JOINER.join(part.name for part in parts)
        self.parameters = tuple(parameter for part in parts for parameter in part.parameters)
        if len({parameter.name for parameter in self.parameters}) < len(self.parameters):
            raise InputError(f"the parts of {self.name} share a parameter. Leave one of them out.")

    @property
    def parts(self) -> tuple[Theory, ...]:
        return self._parts

    def phase(self, frequency: Values, binary: Binary, **values: Values) -> Values:
        return sum(part.phase(frequency, binary, **part.own(values)) for part in self.parts)

    def amplitude(self, frequency: Values, binary: Binary, **values: Values) -> Values:
        factor = 1.0
        for part in self.parts:
            factor = factor * part.amplitude(frequency, binary, **part.own(values))
        return factor

    def derived(self, binary: Binary, **values: Values) -> Columns:
        columns = (part.derived(binary, **part.own(values)) for part in self.parts)
        return {name: column for some in columns for name, column in some.items()}
