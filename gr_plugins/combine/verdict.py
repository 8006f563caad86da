"""Whether a combination raises an alarm, and whether a few of its events account for it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ..results.verdict import ALARM, REGION, is_alarm, percent
from .catalogue import some
from .figures import BayesFactor

_MOST_SUSPECTS = 3


@dataclass(frozen=True)
class Verdict:
    kind: Literal["gr", "explained", "unexplained", "none"]
    """`none` if no method gives a figure to judge by."""
    reason: str
    """A clause."""
    rests_on: tuple[str, ...] = ()
    """The events without which an explained alarm goes."""

    def as_json(self) -> dict[str, Any]:
        return {"kind": self.kind, "reason": self.reason, "rests_on": list(self.rests_on)}


NO_VERDICT = Verdict("none", "no method gives a Bayes factor or a GR quantile to judge by")


@dataclass(frozen=True)
class Comparison:
    """One method's alternative against GR."""

    alternative: str
    factor: BayesFactor
    quantile: float | None = None
    events: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """As the method gives them, each with its result `without`."""
    short_of_gr: Sequence[str] = ()
    """The events whose samples end short of GR. The figures are then too low to clear it."""

    @property
    def favoured(self) -> bool:
        return self.factor.kind != "upper limit" and (self.factor.value or 0) > ALARM

    @property
    def outside(self) -> bool:
        return (self.quantile or 0) > REGION

    @property
    def alarm(self) -> bool:
        return self.favoured or self.outside or bool(self.short_of_gr)

    @property
    def decides(self) -> bool:
        """A limit does so only if it points away from the threshold."""
        below = self.factor.kind == "upper limit" and (self.factor.value or 0) <= ALARM
        return self.alarm or below or self.factor.kind == "estimate" or self.quantile is not None

    def stays_without(self, event: str) -> bool:
        without = self.events.get(event, {}).get("without", {})
        ln_b, quantile = (without.get(key) or 0 for key in ("ln_bayes_factor_vs_gr", "gr_quantile"))
        return is_alarm(ln_b, quantile)

    @property
    def figures(self) -> str:
        parts, limit = [], self.factor.kind == "lower limit"
        if self.quantile is not None and (self.outside or not limit):  # a low limit says nothing
            parts.append(f"GR quantile {percent(self.quantile)}")
        if self.factor.value is not None:
            parts.append(f"ln B {'= ' * (self.factor.kind == 'estimate')}{self.factor}")
        if self.short_of_gr:
            parts.append(f"GR beyond the last sample of {some(self.short_of_gr)}")
        return ", ".join(parts)

    def __str__(self) -> str:
        return f"for {self.alternative}, {self.figures}"


def explained_events(verdicts: Mapping[str, Mapping[str, Any] | None]) -> dict[str, str]:
    """The cause of each event's explained alarm, from the verdicts that their runs stored."""
    return {
        name: str(verdict.get("cause") or "unknown")
        for name, verdict in verdicts.items()
        if verdict and verdict.get("kind") == "explained"
    }


def _leading(comparisons: Sequence[Comparison]) -> Comparison | None:
    deciding = (each for each in comparisons if each.decides)
    return max(deciding, key=lambda each: (each.favoured, each.outside, each.alarm), default=None)


def _judge_alike(
    comparisons: Sequence[Comparison],
    suspects: Sequence[str],
    without: Callable[[str], Sequence[Comparison]],
) -> Verdict:
    """`suspects` are all the events, the furthest from GR first. `without` fits the others anew.

    The methods' own results without an event are missing where ln B is only a limit, which is
    just where one event stands out. So they only clear events, and a new fit convicts.
    """
    if (leading := _leading(comparisons)) is None:
        return NO_VERDICT
    if not leading.alarm:
        return Verdict("gr", f"the data are consistent with GR ({leading})")
    start = f"an alarm ({leading}) rests on one event"
    left = [name for name in suspects if not any(c.stays_without(name) for c in comparisons)]
    for name in left[:_MOST_SUSPECTS] if len(suspects) > 1 else ():
        if (rest := _leading(without(name))) and not rest.alarm:
            reason = f"{start}, {name}: without it the data are consistent with GR ({rest})"
            return Verdict("explained", reason, (name,))
    finding = (
        f"the data favour {leading.alternative} over GR ({leading.figures})"
        if leading.favoured
        else f"GR lies outside the {REGION:.0%} region ({leading})"
        if leading.outside
        else f"the samples cannot clear GR ({leading})"
    )
    end = "no one event accounts for it" if len(suspects) > 1 else "no other event can confirm it"
    return Verdict("unexplained", f"{finding}, and {end}")


def judge(
    comparisons: Sequence[Comparison],
    suspects: Sequence[str],
    without: Callable[[str], Sequence[Comparison]],
    explained: Mapping[str, str],
    rest: Verdict | None,
) -> Verdict:
    """`rest` is the verdict without the explained ones."""
    if not explained:
        return _judge_alike(comparisons, suspects, without)
    one, leading = len(explained) == 1, _leading(comparisons)
    listed = some([f"{name} ({cause})" for name, cause in explained.items()])
    start = f"{listed} {'has an explained alarm' if one else 'have explained alarms'}"
    them = "it" if one else "them"
    others = f"without {them}, {rest.reason}" if rest else "there is no other event"
    if leading and leading.alarm and not (rest and rest.kind == "unexplained"):
        reason = f"{start}, on which the combined alarm ({leading}) rests; {others}"
        rests_on = (*explained, *(rest.rests_on if rest else ()))
        return Verdict("explained", reason, rests_on)
    if leading and leading.alarm:
        return Verdict("unexplained", f"{start}; even {others}")
    verdict = _judge_alike(comparisons, suspects, without)
    if rest and rest.kind == "unexplained":  # the events that are trusted decide
        return Verdict("unexplained", f"{start}; {others}")
    return Verdict(verdict.kind, f"{start}; with {them}, {verdict.reason}; {others}")
