"""An unrelated value for each event: B = ∏ ∫ p(x) Lᵢ(x) dx / Lᵢ(0)."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from .catalogue import Catalogue
from .curve import Status
from .figures import BayesFactor, spread


@dataclass(frozen=True)
class Independent:
    assumption: ClassVar[str] = "each event has its own value, unrelated to the others'"

    ln_bayes_factor: BayesFactor
    events: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By event: its own Bayes factor, and the result without it."""

    def as_json(self) -> dict[str, Any]:
        return {**self.ln_bayes_factor.as_json(), "events": self.events}


def independent(catalogue: Catalogue) -> Independent:
    if reason := catalogue.trouble(catalogue.posterior(catalogue.ln_likelihood)):
        with np.errstate(invalid="ignore"):
            ceiling = catalogue.ln_evidence(catalogue.ln_ratio_ceilings()).sum()
        return Independent(catalogue.upper_limit(ceiling, reason))

    own = catalogue.ln_evidence(catalogue.ln_likelihood) - catalogue.ln_null
    again = [catalogue.ln_evidence(ln_l) - nulls for ln_l, nulls in catalogue.replicates()]
    factor = catalogue.bayes_factor(own.sum(), [row.sum() for row in again])
    errors = spread(again) if again else np.zeros(len(own))
    kinds: dict[int, Any] = {Status.KNOWN: "estimate", Status.TAIL: "lower limit"}
    events = {}
    for index, name in enumerate(catalogue.names.tolist()):
        kind = kinds.get(catalogue.null_status[index])
        alone = BayesFactor(float(own[index]), float(errors[index]), kind) if kind else None
        rest = float(own.sum() - own[index]) if factor.kind == "estimate" else None
        events[name] = (
            alone or BayesFactor.none("its likelihood at GR is not known")
        ).as_json() | {
            "from": "stored evidences" if catalogue.null_from_evidence[index] else "Savage-Dickey",
            "without": {"ln_bayes_factor_vs_gr": rest},
        }
    return Independent(factor, events)
