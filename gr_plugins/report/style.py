"""What the figures share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.projections import get_projection_class, register_projection

from ..files import replacing
from ..theories import Parameter

BLUE, ORANGE = "#0072B2", "#D55E00"
COLOURS = (BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")
LABELS = {
    "chirp_mass": r"$M_c\ /\ M_\odot$",  # matplotlib's \mathcal fails beside a folder named cal
    "symmetric_mass_ratio": r"$\eta$",
    "mass_ratio": "$q$",
    "chi_eff": r"$\chi_\mathrm{eff}$",
    "luminosity_distance": r"$D_L$ / Mpc",
}


def shown_keys(columns: Any) -> list[str]:
    """The source's parameters that figures show: η without spins, and otherwise q."""
    other = "symmetric_mass_ratio" if "chi_eff" in columns else "mass_ratio"
    return [key for key in LABELS if key in columns and key != other]


def varies(values: Any) -> bool:
    """By more than rounding, which is all that moves a column derived from fixed ones."""
    return bool(np.ptp(values) > 1e-12 * np.abs(values).max())


def own_style[**P, T](draw: Callable[P, T]) -> Callable[P, T]:
    """Importing gwpy replaces matplotlib's style and axes. Journals refuse Type 3 fonts."""

    @wraps(draw)
    def styled(*args: P.args, **kwargs: P.kwargs) -> T:
        theirs = get_projection_class("rectilinear")
        register_projection(Axes)
        try:
            with matplotlib.style.context(["default", {"pdf.fonttype": 42}]):
                return draw(*args, **kwargs)
        finally:
            register_projection(theirs)

    return styled


def plain(text: str) -> str:
    """Users' text, which matplotlib would read as mathematics between dollar signs."""
    return text.replace("$", r"\$")


def value_label(parameter: Parameter) -> str:
    label = f"${parameter.latex}$" if parameter.latex else plain(parameter.name)
    return f"{label} / {plain(parameter.unit)}" if parameter.unit else label


def axis_label(parameter: Parameter) -> str:
    """A parameter whose GR value is infinite is shown by its logarithm."""
    label = value_label(parameter)
    return rf"$\log_{{10}}$({label})" if parameter.exponent < 0 else label


def figure_files(path: Path) -> list[Path]:
    """A figure is saved as its PNG `path` for pages, and as PDF for papers."""
    return [path, path.with_suffix(".pdf")]


@own_style
def save(figure: Any, path: Path) -> Path:
    for file in figure_files(path):
        with replacing(file) as draft:
            figure.savefig(draft, format=file.suffix[1:], dpi=110)
        figure.set_layout_engine("none")  # the first layout serves both
    return path
