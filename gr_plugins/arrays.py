"""Names for the array types in annotations."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Values: TypeAlias = Any
"""A number, or an array of numbers that broadcasts against the other arguments."""
Columns: TypeAlias = dict[str, Values]
"""Parameters by name, for one point or many."""
