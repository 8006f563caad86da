"""Names for the array types in annotations."""

from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
type Values = Any
"""A number, or an array of numbers that broadcasts against the other arguments."""
type Columns = dict[str, Values]
"""Parameters by name, for one point or many."""
