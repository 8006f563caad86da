"""One value shared by all events: B = ∫ p(x) ∏ Lᵢ(x) dx / ∏ Lᵢ(0)."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from ..arrays import Array
from ..priors import ln_prob
from ..results.deviation import not_bounded
from ..results.quantile import likelihood_ratio_cap
from .catalogue import Catalogue
from .figures import BayesFactor, Interval, interval_json, value_points
from .quantile import Bootstrap, bootstrap, quantile_json, share_above_on_line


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
    gr_quantile: float | None = None
    """A lower limit, if ln B is."""
    bootstrap: Bootstrap | None = None

    def as_json(self) -> dict[str, Any]:
        return {
            **interval_json(self.interval),
            **self.ln_bayes_factor.as_json(),
            **quantile_json(self.gr_quantile, self.bootstrap),
            "reason": self.reason,
            "events": self.events,
        }


def _quantiles(catalogue: Catalogue, *, capped: bool) -> Callable[[Array], Array]:
    """GR's quantile, as a function of rows of ln L − ln L(GR).

    If GR is at the prior's end or outside it, the prior is taken as flat in the coefficient. One
    that piles up toward GR would put most of the posterior on the plateau, level with GR.
    """
    edges, prior = catalogue.edges, catalogue.prior
    first, last = np.searchsorted(edges, [min(prior.low, 0), max(prior.high, 0)])
    inside = slice(first, last + 1)
    ln_prior = ln_prob(prior.prior, catalogue.parameter.value(np.append(edges[inside], 0)))
    flat = prior.one_sided or catalogue.parameter.exponent != 1 or not np.isfinite(ln_prior[-1])
    tilt = np.zeros(1) if flat else ln_prior[:-1] - ln_prior[-1]
    widths = np.diff(edges[inside]) / np.ptp(edges[inside])

    def quantiles(ln_ratio: Array) -> Array:
        ln_ratio = ln_ratio[..., inside]
        share = share_above_on_line(ln_ratio + tilt.astype(ln_ratio.dtype), widths)
        return np.minimum(share, likelihood_ratio_cap(ln_ratio, 1)) if capped else share

    return quantiles


def common(catalogue: Catalogue, level: float, redraws: Array | None = None) -> Common:
    """`redraws` counts the events in each redraw of the bootstrap."""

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
    quantiles, at_gr = _quantiles(catalogue, capped=bool(interval.open_ends)), catalogue.ln_at_gr
    quantiles_without = quantiles(others - (at_gr.sum() - at_gr)[:, None])
    events = {}
    for name, row, ln_b, quantile in zip(
        catalogue.names.tolist(), points(others), without, quantiles_without, strict=True
    ):
        known = factor.kind == "estimate"
        events[name] = {
            "without": dict(zip(("median", "lower", "upper"), map(float, row), strict=False))
            | {"ln_bayes_factor_vs_gr": float(ln_b) if known else None}
            | {"gr_quantile": float(quantile) if known else None},
            "adds_ln_bayes_factor": value - float(ln_b) if known else None,
        }
    reason = not_bounded(catalogue.parameter.name, interval.open_ends)
    found = Common(interval, factor, reason, events, (catalogue.edges, masses))
    if factor.value is None:
        return found
    return replace(
        found,
        gr_quantile=float(quantiles(total - at_gr.sum())),
        bootstrap=bootstrap(redraws, catalogue.ln_likelihood - at_gr[:, None], quantiles),
    )
