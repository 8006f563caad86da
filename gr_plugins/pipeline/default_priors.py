"""Fitting a theory's default prior to the segment.

Which deviations wrap round depends on the masses, so this needs a posterior. To ask it of every
binary in the prior would narrow the default for the sake of signals that the data exclude.
"""

from typing import Any

from bilby.core.prior import PowerLaw, Uniform

from ..diagnostics.segment import MOST_SHARE, Arrivals
from ..priors import portable
from ..sources import Model
from ..theories import Parameter

_HALVINGS = 12
_LEAST_KEPT = 0.1  # of the posterior. Less is a deviation that the data want, not a stray tail


def _unfit(exact: Any, model: Model, posterior: Any) -> bool:
    arrivals = Arrivals.of(exact, model, posterior)
    return max(arrivals.share_wrapped, arrivals.share_cut) > MOST_SHARE


def _halved(parameter: Parameter, prior: Any) -> Any:
    """With its ends half as far from GR, or None if it has no such form."""
    prior = portable(prior)
    if not isinstance(prior, Uniform | PowerLaw):
        return None
    if parameter.exponent < 0:
        ends = {"minimum": 2 * prior.minimum, "maximum": prior.maximum}
    else:
        ends = {
            "minimum": max((prior.minimum + parameter.origin) / 2, prior.minimum),
            "maximum": min((prior.maximum + parameter.origin) / 2, prior.maximum),
        }
    ordered = ends["minimum"] < ends["maximum"]
    return type(prior)(**(prior.get_instantiation_dict() | ends)) if ordered else None


def fitted_priors(
    exact: Any, model: Model, defaults: dict[str, Any], posterior: Any
) -> dict[str, Any]:
    """Narrower priors for the deviations in `defaults`, if this posterior calls for them."""
    parameters = [p for p in model.theory.parameters if p.name in defaults and p.is_deviation]
    if not parameters or not _unfit(exact, model, posterior):
        return {}
    priors, kept = defaults, posterior
    for _ in range(_HALVINGS):
        priors = {p.name: _halved(p, priors[p.name]) for p in parameters}
        if None in priors.values():
            break
        for name, prior in priors.items():
            kept = kept[kept[name].between(prior.minimum, prior.maximum)]
        if len(kept) < _LEAST_KEPT * len(posterior):
            break
        if not _unfit(exact, model, kept):
            return priors
    return {}
