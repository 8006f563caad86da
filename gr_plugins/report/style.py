"""What the figures share."""

from pathlib import Path
from typing import Any

from ..files import replacing
from ..theories import Parameter

BLUE, ORANGE = "#0072B2", "#D55E00"


def plain(text: str) -> str:
    """Users' text, which matplotlib would read as mathematics between dollar signs."""
    return text.replace("$", r"\$")


def axis_label(parameter: Parameter) -> str:
    """A parameter whose GR value is infinite is shown by its logarithm."""
    label = f"${parameter.latex}$" if parameter.latex else plain(parameter.name)
    label += f" / {plain(parameter.unit)}" if parameter.unit else ""
    return rf"$\log_{{10}}$({label})" if parameter.power < 0 else label


def save(figure: Any, path: Path) -> Path:
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:], dpi=100)
    return path
