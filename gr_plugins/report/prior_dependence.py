"""How a Bayes factor and a bound move with the prior on the deviation."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from bilby.core.prior import LogUniform, PowerLaw, Uniform
from matplotlib.figure import Figure

from ..errors import InputError
from ..priors import describe
from ..theories import Parameter
from .page import Picture, Table
from .style import BLUE, ORANGE, axis_label, own_style, save


@dataclass(frozen=True)
class Answer:
    prior: Any
    ln_bayes_factor: Any
    """Against GR, with a value and an error, or None."""
    interval: Any
    """With a median, a lower and an upper point, and a limit that may be None."""


def under_other_priors(
    parameter: Parameter, low: float, high: float, answer: Callable[[Any], tuple[Any, Any]]
) -> list[Answer]:
    """Under priors of growing width within this range, but for those that `answer` refuses."""
    if parameter.exponent < 0:
        priors = [LogUniform(low, edge) for edge in np.geomspace(low, high, 7)[1:]]
        priors.append(PowerLaw(-2, low, high))
    else:
        centre = float(np.clip(parameter.origin, low, high))
        shares = (0.01, 0.03, 0.1, 0.3, 1)
        priors = [
            Uniform(centre + s * (low - centre), centre + s * (high - centre)) for s in shares
        ]
    answers = []
    for prior in priors:
        with suppress(InputError):
            answers.append(Answer(prior, *answer(prior)))
    return [each for each in answers if each.interval]


def prior_table(name: str, answers: Sequence[Answer], interval: str, limit: str) -> Table:
    """`interval` and `limit` are their levels, as text."""
    one_sided = any(each.interval.limit is not None for each in answers)
    headers = [f"Prior on {name}", "ln B against GR", "Median", f"{interval} interval"]
    rows = [
        [
            *(describe(each.prior), each.ln_bayes_factor or "", f"{each.interval.median:.3g}"),
            f"{each.interval.lower:.3g} to {each.interval.upper:.3g}",
            *["none" if each.interval.limit is None else f"{each.interval.limit:.3g}"] * one_sided,
        ]
        for each in answers
    ]
    return Table(headers + [f"{limit} limit"] * one_sided, rows)


@own_style
def prior_picture(parameter: Parameter, answers: Sequence[Answer], path: Path) -> list[Picture]:
    answers = [each for each in answers if type(each.prior) is not PowerLaw]
    if len(answers) < 2:
        return []
    scaled = np.log10 if parameter.exponent < 0 else np.asarray
    edge, kind = ("upper edge", "1/x") if parameter.exponent < 0 else ("width", "flat")
    x = np.log10([a.prior.maximum if parameter.exponent < 0 else a.prior.width for a in answers])
    figure = Figure(figsize=(10, 3.3))
    left, right = figure.subplots(1, 2)
    figure.subplots_adjust(0.08, 0.17, 0.98, 0.96, 0.25)
    factors = [each.ln_bayes_factor for each in answers]
    values = [[getattr(f, key, None) for f in factors] for key in ("value", "error")]
    left.errorbar(x, *np.array(values, float), color=BLUE, marker="o")
    left.set_ylabel("ln B against GR")
    left.set_visible(any(value is not None for value in values[0]))
    points = [[getattr(a.interval, key) for a in answers] for key in ("lower", "median", "upper")]
    lower, median, upper = scaled(points)
    right.fill_between(x, lower, upper, color=ORANGE, alpha=0.25, linewidth=0)
    right.plot(x, median, color=ORANGE, marker="o")
    right.set_ylabel(axis_label(parameter))
    for panel in (left, right):
        panel.set_xlabel(rf"$\log_{{10}}$ of the {kind} prior's {edge}")
    caption = "The Bayes factor, and the median with its interval, as the prior widens."
    return [Picture(save(figure, path), caption)]
