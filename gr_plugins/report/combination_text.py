"""A combination as tables, for the terminal and the page."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rich.console import Group
from rich.table import Table as RichTable
from rich.text import Text

from ..combine import Combination
from ..combine.catalogue import some
from ..combine.figures import Interval
from ..results.deviation import not_bounded
from ..results.verdict import percent
from .page import Table
from .text import in_other_units

MOST_EVENT_ROWS = 15
QUANTILE_HEADER = "GR quantile\n(bootstrap)"


def interval_text(interval: Interval | None) -> str:
    if interval is None:
        return "none"
    error = max(
        interval.errors[key] / abs(getattr(interval, key) or 1) for key in ("lower", "upper")
    )
    decades = interval.lower > 0 and interval.upper > 10 * interval.lower
    worst = max(interval.errors[key] for key in ("median", "lower", "upper"))
    return f"{interval} ± {f'{error:.0%}' if decades else f'{worst:.1g}'}"


def limit_line(combination: Combination, interval: Interval | None) -> str:
    if interval is None or interval.limit is None:
        return ""
    parameter = combination.parameter
    side = ">" if parameter.exponent < 0 or combination.catalogue.prior.high <= 0 else "<"
    value = f"{interval.limit:.3g} ± {interval.errors['limit']:.1g} {parameter.unit}".strip()
    value += in_other_units(parameter.name, interval.limit)
    return f"\n{parameter.name} {side} {value} at {100 * combination.level:g}%"


def counted(events: int) -> str:
    return f"{events:,} event{'s' * (events > 1)}"


def conclusion(combination: Combination) -> str:
    """The verdict, and then the shared value. That leaves out the explained events if it can."""
    clauses = [f"over {counted(len(combination.catalogue.events))}, {combination.verdict.reason}"]
    trusted = combination.without_explained or combination
    start = "if it is shared" + " by the others" * (trusted is not combination)
    name, shared = combination.parameter.name, trusted.common or trusted.dirichlet
    if shared and (interval := shared.interval):
        found = any(comparison.alarm for comparison in trusted.comparisons)
        unit = f" {combination.parameter.unit}".rstrip()
        between = f"{name} lies between {interval.lower:.4g} and {interval.upper:.4g}{unit} at 90%"
        bound = between if found else limit_line(trusted, interval).strip() or between
        bound = f"{shared.reason}," if interval.open_ends else f"{bound} under the prior"
        clauses.append(f"{start}, {bound} {combination.prior}")
    elif shared:
        clauses.append(f"no shared value can be given, because {shared.reason}")
    return f"{'; '.join(clauses)}."


def quantile_cell(method: Any) -> str:
    """GR's quantile, and its 5% and 95% points over the redraws of the events."""
    if (quantile := getattr(method, "gr_quantile", None)) is None:
        return ""
    at_least = method.ln_bayes_factor.kind == "lower limit" and quantile <= 0.999
    text = "> " * at_least + percent(quantile)
    if redrawn := method.bootstrap:
        text += f"\n({redrawn.lower:.0%} to {redrawn.upper:.0%})"
    return text


def method_table(combination: Combination) -> tuple[Table, list[str]]:
    """A row for each method, and notes on them."""
    rows = []
    reasons: list[str] = []

    def add(name: str, method: Any, values: str, assumption: str = "") -> None:
        factor = getattr(method, "ln_bayes_factor", None)
        title = f"{name}: {assumption or method.assumption}"
        rows.append((title, values, str(factor or ""), quantile_cell(method)))
        found = dict.fromkeys([getattr(method, "reason", ""), factor and factor.reason])
        reasons.extend(f"{name}: {reason}." for reason in found if reason)

    for name in ("dirichlet", "common"):
        if method := getattr(combination, name):
            add(
                name,
                method,
                interval_text(method.interval) + limit_line(combination, method.interval),
            )
    if combination.independent:
        add("independent", combination.independent, "")
    if population := combination.hierarchical:
        lines = [
            f"sigma < {interval.limit:.3g} ± {interval.errors['limit']:.1g} at 90%"
            if name == "sigma" and not interval.open_ends and interval.lower < 0.2 * interval.upper
            else f"{name} {interval_text(interval)}"
            for name, interval in population.hyperparameters.items()
        ]
        lines += [f"next event {population.predicted}"] if population.predicted else ["none"]
        add("hierarchical", population, "\n".join(lines))
        unbounded = (
            not_bounded(name, each.open_ends) for name, each in population.hyperparameters.items()
        )
        reasons += [f"hierarchical: {clause}." for clause in unbounded if clause]
        priors = ", ".join(f"{name} ~ {prior}" for name, prior in population.priors.items())
        reasons.append(f"hierarchical: a population of {population.variable}, with {priors}.")
    if (graviton := combination.reinterpretation) and graviton.common:
        interval = graviton.common.interval
        values = f"lambda_g {interval_text(interval)}{limit_line(graviton, interval)}"
        add(
            "reinterpretation", graviton.common, values, f"one massive graviton, {graviton.map} map"
        )
        reasons += [f"reinterpretation: the prior is {graviton.prior}.", *graviton.notes]
    headers = "Method, and what it assumes", "Median (5% to 95%)", "ln B against GR"
    table = Table((*headers, QUANTILE_HEADER), rows)
    return table, list(dict.fromkeys([*reasons, *combination.notes]))


def without_explained_table(combination: Combination) -> Table | None:
    if not combination.without_explained:
        return None
    caption = f"Without {some(list(combination.explained))}."
    return replace(method_table(combination.without_explained)[0], caption=caption)


def event_table(combination: Combination) -> Table | None:
    """What each event adds to ln B, the most telling first, and the common value without it."""
    methods = {
        name: getattr(combination, name) for name in ("common", "independent", "hierarchical")
    }
    methods = {name: method.events for name, method in methods.items() if method and method.events}
    names = combination.catalogue.names.tolist()
    if len(names) < 2 or not methods:
        return None

    def adds(method: str, name: str) -> float | None:
        entry = methods[method][name]
        return entry.get("adds_ln_bayes_factor", entry.get("ln_bayes_factor_vs_gr"))

    headers = [f"ln B added,\n{method}" for method in methods]
    headers = ["Event", *headers, *(["Common value\nwithout it"] * ("common" in methods))]
    rows, caption = [], ""
    if len(names) > MOST_EVENT_ROWS:
        names.sort(key=lambda name: -abs(adds(next(iter(methods)), name) or 0))
        caption = f"The {MOST_EVENT_ROWS} that matter most. combination.json has them all."
    for name in names[:MOST_EVENT_ROWS]:
        cells = ["" if (value := adds(m, name)) is None else f"{value:+.2f}" for m in methods]
        if "common" in methods:
            cells.append(
                "{median:.3g} ({lower:.3g} to {upper:.3g})".format(
                    **methods["common"][name]["without"]
                )
            )
        rows.append((name, *cells))
    return Table(headers, rows, caption)


def _rich(table: Table) -> RichTable:
    shown = RichTable(box=None, pad_edge=False, header_style="bold underline")
    shown.caption = table.caption or None
    for header in table.headers:
        shown.add_column(header, overflow="fold")
    for row in table.rows:
        shown.add_row(*map(Text, row))
    return shown


def printed(kind: str, sentence: str, title: str, shown: Sequence[Any], notes: list[str]) -> Group:
    """The verdict, the tables that there are, and the notes."""
    parts: list[Any] = [
        Text(f"Verdict: {kind}. {sentence[0].upper()}{sentence[1:]}"),
        Text(title),
        *(_rich(table) for table in shown if table),
        *([Text("\n".join(f"Note: {note}" for note in notes))] if notes else []),
    ]
    return Group(*(piece for part in parts for piece in (part, "")))


def tables(combination: Combination) -> Group:
    parameter, events = combination.parameter, counted(len(combination.catalogue.events))
    unit = f" in {parameter.unit}" if parameter.unit else ""
    title = f"{parameter.name}{unit} from {events}, under the prior {combination.prior}"
    methods, notes = method_table(combination)
    shown = methods, without_explained_table(combination), event_table(combination)
    return printed(combination.verdict.kind, conclusion(combination), title, shown, notes)
