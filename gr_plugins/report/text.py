"""A run's conclusions as lines of text and as plain data."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from ..results.deviation import Bound
from ..results.stored import Hypothesis
from ..results.verdict import percent
from ..theories.dispersion import PLANCK_TIMES_C


def in_other_units(parameter: str, limit: float | None) -> str:
    """The field quotes the graviton's limit as a mass."""
    return f" (m_g < {PLANCK_TIMES_C / limit:.3g} eV)" if limit and parameter == "lambda_g" else ""


def bound_phrase(bound: Bound, *, as_limit: bool = True) -> str:
    """A one-sided limit where there is one, unless that is not wanted."""
    if bound.open_ends:
        return f"{bound.not_bounded}, {bound.prior}"
    if not bound.valid:
        return bound.not_valid
    value = f"lies between {bound.lower:.3g} and {bound.upper:.3g}"
    if as_limit and bound.limit is not None:
        value = f"{'>' if bound.limit_is_lower else '<'} {bound.limit:.3g}"
    quantity = f"{bound.parameter} {value} {bound.unit}".rstrip()
    if as_limit and bound.limit is not None:
        quantity += in_other_units(bound.parameter, bound.limit)
    return f"{quantity} at {100 * bound.level:g}% under the prior {bound.prior}"


def cautions(hypotheses: Sequence[Hypothesis], prior: Any = None) -> list[str]:
    """Those that the run stored, and one for intervals that only the prior ends."""
    stored = [caution for h in hypotheses for caution in h.record.get("cautions", ())]
    bounds = [bound for h in hypotheses for bound in h.bounds(prior=prior) if bound.open_ends]
    if names := ", ".join(dict.fromkeys(bound.parameter for bound in bounds)):
        stored.append(
            f"the data do not bound {names} within the prior. The interval and ln B depend on "
            "where the prior ends."
        )
    return list(dict.fromkeys(stored))


def joined(paragraphs: Iterable[Sequence[str]]) -> str:
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def summary(hypothesis: Hypothesis, level: float, prior: Any = None) -> dict[str, Any]:
    """For JSON."""
    data: dict[str, Any] = {}
    if found := hypothesis.verdict(prior):
        details = asdict(found)
        data = {"verdict": details.pop("kind"), "follow_up": details}
        data["gr_quantile"] = hypothesis.gr_quantile(prior)
    data["ln_bayes_factor_vs_noise"] = asdict(hypothesis.ln_bayes_factor_vs_noise(prior))
    if hypothesis.gr_against_noise is not None:
        data["ln_bayes_factor_vs_gr"] = asdict(hypothesis.ln_bayes_factor_vs_gr(prior))
    if prior is None and (background := hypothesis.record.get("background")):
        data |= {"p_value": background["p_value"], "background": background}
    data["bounds"] = [asdict(bound) for bound in hypothesis.bounds(level, prior)]
    data["invalid_share"] = hypothesis.invalid_share
    return data | {
        key: hypothesis.record.get(key) for key in ("path", "effective_samples", "check")
    }


def p_value_lines(hypotheses: Sequence[Hypothesis]) -> list[str]:
    """Of the consistency tests and the backgrounds."""

    def line(name: str, summary: str, p_value: float | None, quantile: float | None) -> str:
        figure = f"GR quantile {percent(quantile)}: " * (quantile is not None)
        return f"{name}: {f'p = {p_value:.2g}: ' if p_value else figure}{summary.rstrip('.')}."

    lines = []
    for hypothesis in hypotheses:
        for name, found in hypothesis.record.get("tests", {}).items():
            lines.append(
                line(f"Test, {name}", *map(found.get, ("summary", "p_value", "gr_quantile")))
            )
        if found := hypothesis.record.get("background"):
            summary = f"{found['as_high']} of {found['analysed']} GR signals have as high a ln B"
            summary += f", and {found['failed']} more were refused or failed" * bool(
                found["failed"]
            )
            lines.append(line(f"Background, {hypothesis.theory}", summary, found["p_value"], None))
    return lines


def evidence_lines(hypotheses: Sequence[Hypothesis], prior: Any = None) -> list[str]:
    rows = [(f"{h.theory} against noise", h.ln_bayes_factor_vs_noise(prior)) for h in hypotheses]
    rows += [
        (f"{h.theory} against GR", h.ln_bayes_factor_vs_gr(prior))
        for h in hypotheses
        if h.gr_against_noise is not None
    ]
    width = max(len(name) for name, _ in rows)
    return [f"ln B, {name:<{width}} {estimate!s:>15}" for name, estimate in rows]


def bound_lines(hypothesis: Hypothesis, level: float, prior: Any = None) -> list[str]:
    lines = []
    for bound in hypothesis.bounds(level, prior):
        first, *others = str(bound).splitlines()
        lines += [first + in_other_units(bound.parameter, bound.limit), *others]
    return lines


def method_line(hypothesis: Hypothesis) -> str:
    record = hypothesis.record
    line = f"{hypothesis.theory}: {record['path']} likelihood, "
    line += f"{record['effective_samples']:,.0f} effective samples"
    if "check" in record:
        line += f", ln L within {max(record['check']['rms'], 0.001):.3f} (rms) of the exact one"
    if hypothesis.invalid_share is not None:
        line += f". The theory is not valid for {hypothesis.invalid_share:.1%} of the posterior"
    return line


def theory_rows(hypotheses: Sequence[Hypothesis], level: float) -> list[tuple[str, ...]]:
    """A header, and a row for each sampled deviation of each theory."""
    interval = f"{100 * level:g}% interval"
    rows: list[tuple[str, ...]] = [
        (
            "Theory",
            "Verdict",
            "ln B against GR",
            "GR quantile",
            "Parameter",
            "Median",
            interval,
            "Prior",
        )
    ]
    for hypothesis in hypotheses:
        factor = hypothesis.gr_against_noise and hypothesis.ln_bayes_factor_vs_gr()
        kind = found.kind if (found := hypothesis.verdict()) else ""
        start = hypothesis.theory, kind, str(factor or ""), percent(hypothesis.gr_quantile())
        rows += [(*start, "", "", "", "")] * (not hypothesis.deviations)
        for bound in hypothesis.bounds(level):
            name = bound.parameter + f" / {bound.unit}" * bool(bound.unit)
            interval = f"{bound.lower:.3g} to {bound.upper:.3g}"
            if bound.limit is not None:
                interval += f", or {'>' if bound.limit_is_lower else '<'} {bound.limit:.3g}"
                interval += in_other_units(bound.parameter, bound.limit)
            if bound.open_ends:
                interval += f", no bound from {' or '.join(bound.open_ends)}"
            elif not bound.valid:
                interval += ", beyond the theory's validity"
            rows.append((*start, name, f"{bound.median:.3g}", interval, bound.prior))
    return rows


def theory_table(hypotheses: Sequence[Hypothesis], level: float) -> list[str]:
    return aligned(theory_rows(hypotheses, level))


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in rows]
