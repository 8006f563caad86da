"""Whether a result departs from GR, and if it does, whether anything else accounts for that."""

import math
from dataclasses import dataclass
from typing import Literal

ALARM = 3.0
"""In ln B against GR."""
REGION = 0.99
"""The credible region that must hold GR."""


def is_alarm(ln_bayes_factor: float | None, quantile: float | None, trials: int = 1) -> bool:
    """Among so many `trials`, as if they were independent and shared their prior odds."""
    favoured = (ln_bayes_factor or 0) - math.log(trials) > ALARM
    return favoured or (quantile or 0) ** trials > REGION


def percent(quantile: float | None) -> str:
    if quantile is None:
        return ""
    return "> 99.9%" if quantile > 0.999 else f"{quantile:.1%}"


@dataclass(frozen=True)
class Verdict:
    kind: Literal["gr", "explained", "unexplained"]
    cause: str = ""
    """Of an explained alarm: trials, priors, waveform, glitch or noise."""
    reason: str = ""
    """A clause, with the figure that shows it."""
    ruled_out: tuple[str, ...] = ()
    not_tried: tuple[str, ...] = ()
    """Like `ruled_out`, each is a check and its outcome."""

    def __post_init__(self) -> None:
        for name in ("ruled_out", "not_tried"):  # JSON has only lists
            object.__setattr__(self, name, tuple(getattr(self, name)))


NOT_FOLLOWED_UP = Verdict("unexplained", not_tried=("every check: no follow-up was run",))
