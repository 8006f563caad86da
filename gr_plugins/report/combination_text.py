"""A combination as tables, for the terminal and the page."""

from typing import Any

from rich.console import Group
from rich.table import Table as RichTable
from rich.text import Text

from ..combine import Combination
from ..combine.figures import Interval
from ..results.deviation import not_bounded
from .page import Table
from .text import in_other_units

_MOST_EVENT_ROWS = 15


def _interval(interval: Interval | None) -> str:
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


def method_table(combination: Combination) -> tuple[Table, list[str]]:
    """A row for each method, and notes on them."""
    rows = []
    reasons: list[str] = []

    def add(name: str, method: Any, values: str, assumption: str = "") -> None:
        factor = getattr(method, "ln_bayes_factor", None)
        rows.append((f"{name}: {assumption or method.assumption}", values, str(factor or "")))
        found = dict.fromkeys([getattr(method, "reason", ""), factor and factor.reason])
        reasons.extend(f"{name}: {reason}." for reason in found if reason)

    for name in ("dirichlet", "common"):
        if method := getattr(combination, name):
            add(name, method, _interval(method.interval) + limit_line(combination, method.interval))
    if combination.independent:
        add("independent", combination.independent, "")
    if population := combination.hierarchical:
        lines = [
            f"sigma < {interval.limit:.3g} ± {interval.errors['limit']:.1g} at 90%"
            if name == "sigma" and not interval.open_ends and interval.lower < 0.2 * interval.upper
            else f"{name} {_interval(interval)}"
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
        values = f"lambda_g {_interval(interval)}{limit_line(graviton, interval)}"
        add(
            "reinterpretation", graviton.common, values, f"one massive graviton, {graviton.map} map"
        )
        reasons += [f"reinterpretation: the prior is {graviton.prior}.", *graviton.notes]
    headers = "Method, and what it assumes", "Median (5% to 95%)", "ln B against GR"
    return Table(headers, rows), list(dict.fromkeys([*reasons, *combination.notes]))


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
    if len(names) > _MOST_EVENT_ROWS:
        names.sort(key=lambda name: -abs(adds(next(iter(methods)), name) or 0))
        caption = f"The {_MOST_EVENT_ROWS} that matter most. combination.json has them all."
    for name in names[:_MOST_EVENT_ROWS]:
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


def tables(combination: Combination) -> Group:
    parameter, count = combination.parameter, len(combination.catalogue.events)
    unit = f" in {parameter.unit}" if parameter.unit else ""
    events = f"{count} event{'s' * (count > 1)}"
    title = f"{parameter.name}{unit} from {events}, under the prior {combination.prior}"
    (methods, reasons), each = method_table(combination), event_table(combination)
    notes = "\n".join(f"Note: {note}" for note in reasons)
    parts = [
        Text(title),
        _rich(methods),
        _rich(each) if each else None,
        Text(notes) if notes else None,
    ]
    return Group(*(piece for part in parts if part is not None for piece in (part, "")))
