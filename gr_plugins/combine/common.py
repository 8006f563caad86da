"""One value shared by all events: B = ∫ p(x) ∏ Lᵢ(x) dx / ∏ Lᵢ(0)."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from ..arrays import Array
from ..results.deviation import not_bounded
from .catalogue import Catalogue
from .figures import BayesFactor, Interval, interval_json, value_points


@dataclass(frozen=True)
class Common:
    assumption: ClassVar[str] = "every event has the same value"

    interval: Interval | None
    ln_bayes_factor: BayesFactor
    reason: str = ""
    """Why there is no interval, or no limit."""
    events: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By event: the result without it, and what it adds."""
    posterior: tuple[Array, Array] | None = None
    """Cell edges of the coefficient, and the cells' probabilities."""

    def as_json(self) -> dict[str, Any]:
        return {
            **interval_json(self.interval),
            **self.ln_bayes_factor.as_json(),
            "reason": self.reason,
            "events": self.events,
        }


def common(catalogue: Catalogue, level: float) -> Common:
    def points(ln_likelihood: Array) -> Array:
        masses = catalogue.posterior(ln_likelihood)
        return value_points(catalogue.parameter, catalogue.edges, masses, level)

    total, ln_null = catalogue.ln_likelihood.sum(axis=0), catalogue.ln_null.sum()
    masses = catalogue.posterior(total)
    if reason := catalogue.trouble(masses):
        with np.errstate(invalid="ignore"):
            ceiling = catalogue.ln_evidence(catalogue.ln_ratio_ceilings().sum(axis=0))
        return Common(
            None, catalogue.if_null_is_gr(catalogue.upper_limit(float(ceiling), reason)), reason
        )

    again = [(ln_l.sum(axis=0), nulls.sum()) for ln_l, nulls in catalogue.replicates()]
    interval = Interval.of(
        points(total), [points(ln_l) for ln_l, _ in again], one_sided=catalogue.prior.one_sided
    ).open_at(*catalogue.open_ends(total))
    value = float(catalogue.ln_evidence(total) - ln_null)
    factor = catalogue.bayes_factor(value, [catalogue.ln_evidence(ln_l) - n for ln_l, n in again])
    factor = catalogue.if_null_is_gr(factor)

    others = total - catalogue.ln_likelihood
    without = catalogue.ln_evidence(others) - (ln_null - catalogue.ln_null)
    events = {}
    for name, row, ln_b in zip(catalogue.names.tolist(), points(others), without, strict=True):
        known = factor.kind == "estimate"
        events[name] = {
            "without": dict(zip(("median", "lower", "upper"), map(float, row), strict=False))
            | {"ln_bayes_factor_vs_gr": float(ln_b) if known else None},
            "adds_ln_bayes_factor": value - float(ln_b) if known else None,
        }
    reason = not_bounded(catalogue.parameter.name, interval.open_ends)
    return Common(interval, factor, reason, events, (catalogue.edges, masses))
