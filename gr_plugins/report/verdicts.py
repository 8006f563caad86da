"""Verdicts in words. Only an alarm that was followed up and not explained may favour a theory."""

from collections.abc import Sequence
from typing import Any

from ..results.stored import Hypothesis
from ..results.verdict import ALARM, percent

_CAUSES = {
    "trials": "the number of theories tried",
    "priors": "the priors",
    "waveform": "the waveform",
    "glitch": "a glitch",
    "noise": "the noise model",
}


def clause(hypothesis: Hypothesis, prior: Any = None) -> str:
    """With ln B and the GR quantile."""
    verdict, name = hypothesis.verdict(prior), hypothesis.theory
    assert verdict
    factor = hypothesis.gr_against_noise and hypothesis.ln_bayes_factor_vs_gr(prior)
    quantile = percent(hypothesis.gr_quantile(prior))
    figures = [f"ln B = {factor}"] * bool(factor) + [f"GR quantile {quantile}"] * bool(quantile)
    shown = f" ({', '.join(figures)})" * bool(figures)
    if verdict.kind == "gr":
        return f"tested against {name}, the data are consistent with GR{shown}"
    if verdict.kind == "explained":
        cause = _CAUSES[verdict.cause]
        return f"the alarm under {name}{shown} is explained by {cause}: {verdict.reason}"
    if not verdict.ruled_out:
        return f"{name} raises an alarm{shown} that has not been followed up"
    if factor and factor.value > ALARM:
        return f"the data favour {name} over GR{shown}, and no check explains it"
    return f"GR lies outside {name}'s 99% region{shown}, and no check explains it"


def alarms(hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
    """The unexplained first, and of each kind the strongest first."""
    kinds = [(verdict.kind, h) for h in hypotheses if (verdict := h.verdict())]
    kinds.sort(key=lambda pair: (pair[0], pair[1].against_noise.value), reverse=True)
    return [h for kind, h in kinds if kind != "gr"]


def checks(hypothesis: Hypothesis, prior: Any = None) -> list[tuple[str, str]]:
    verdict = hypothesis.verdict(prior)
    assert verdict
    rows = [("Ruled out", each) for each in verdict.ruled_out]
    return rows + [("Not tried", each) for each in verdict.not_tried]


def all_consistent(theories: Sequence[Hypothesis]) -> str:
    """A clause for several theories, none of which raises an alarm."""
    start = f"all {len(theories)} tests are consistent with GR"
    if not (highest := max(h.gr_quantile() or 0 for h in theories)):
        return start
    chance = 1 - highest ** len(theories)
    return (
        f"{start}. The highest GR quantile is {percent(highest)}, which as many independent tests "
        f"would pass with a probability of {chance:.0%}"
    )


def lines(hypotheses: Sequence[Hypothesis], prior: Any = None) -> list[str]:
    """For the terminal."""
    theories = [h for h in hypotheses if h.verdict(prior)]
    shown = theories if len(theories) < 2 else alarms(theories)
    if theories and not shown:
        return [f"Verdict: gr: {all_consistent(theories)}."]
    found = []
    for hypothesis in shown:
        verdict = hypothesis.verdict(prior)
        assert verdict
        found.append(f"Verdict: {verdict.kind}: {clause(hypothesis, prior)}.")
        if verdict.kind == "unexplained":
            found += [f"  {outcome}: {check}." for outcome, check in checks(hypothesis, prior)]
    others = len(theories) - len(shown)
    return found + [f"Verdict: gr: for the other {others} of the theories."] * bool(others)
