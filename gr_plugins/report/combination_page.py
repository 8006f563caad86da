"""A combination's files: its JSON, its figures and its page."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..combine import Combination
from ..combine.common import common
from ..files import locked, write_text
from ..inference.results import versions
from .combination_text import event_table, limit_line, method_table
from .page import Listing, Section, Table, write_page
from .text import verdict

_JSON, _PAGE = "combination.json", "report.html"
_FIGURES = ("common", "dirichlet", "hierarchical", "reinterpretation", "priors")


def remove_combination(outdir: Path) -> None:
    """So that nothing of an earlier combination can be taken for part of the next."""
    for name in (_JSON, _PAGE, *(f"{n}.{kind}" for n in _FIGURES for kind in ("png", "pdf"))):
        (outdir / name).unlink(missing_ok=True)


def write_combination(combination: Combination, outdir: Path, command: str | None) -> list[Path]:
    """`command` says how to repeat it. With none, only the JSON is written."""
    outdir.mkdir(parents=True, exist_ok=True)
    busy = f"{outdir}: another combination is being written here. Wait for it, or use --outdir."
    with locked(outdir / ".combine.lock", busy):
        drafts = outdir / ".unfinished"  # the last combination stays until this one is whole
        shutil.rmtree(drafts, ignore_errors=True)
        if command:
            write_combination_page(combination, drafts, command)
        write_text(drafts / _JSON, json.dumps(combination.as_json(), indent=1))
        remove_combination(outdir)
        for draft in sorted(drafts.iterdir(), key=lambda path: path.name == _JSON):
            draft.replace(outdir / draft.name)
        drafts.rmdir()
    return [outdir / name for name in ([_PAGE, _JSON] if command else [_JSON])]


def write_combination_page(
    combination: Combination, outdir: Path, command: str, warnings: Sequence[str] = ()
) -> tuple[Path, list[Section]]:
    """The page, and those of its sections that hold the results."""
    from .combination_plots import plot_combination  # matplotlib is slow to import

    (methods, notes), events = method_table(combination), event_table(combination)
    pictures = plot_combination(combination, outdir)
    results = [
        Section("Bayes factors and bounds", [methods, *([notes] if notes else []), *pictures]),
        _prior_dependence(combination, outdir),
    ]
    sections = [
        *results,
        Section("What each event adds", [events] if events else []),
        _checks(combination),
        Section("Settings and versions", [Listing("The command", command), version_table()]),
    ]
    title = f"{combination.parameter.name} from {_count(combination)}"
    return write_page(outdir / _PAGE, title, conclusion(combination), sections, warnings), results


def version_table() -> Table:
    return Table(("Package", "Version"), list(versions().items()))


def _count(combination: Combination) -> str:
    count = len(combination.catalogue.events)
    return f"{count:,} event{'s' * (count > 1)}"


def conclusion(combination: Combination) -> str:
    """From the common value, or the first method that has a Bayes factor if that has none."""
    name, start = combination.parameter.name, f"over {_count(combination)}"
    alternatives = {
        f"one shared {name}": combination.common,
        f"a population of {name}": combination.hierarchical,
        f"a {name} of each event's own": combination.independent,
    }
    clauses: list[str] = []
    factors = {label: method.ln_bayes_factor for label, method in alternatives.items() if method}
    for label, factor in factors.items():
        # A limit decides only if it points away from zero.
        side = {"estimate": 0, "lower limit": 1, "upper limit": -1}.get(factor.kind)
        decides = side is not None and side * (factor.value or 0) >= abs(side)
        if decides and (not clauses or (factor.value or 0) > 3):
            equals = "" if side else "= "
            clauses.append(f"{verdict(factor.value or 0, label)} (ln B {equals}{factor})")
            if (factor.value or 0) > 3:
                break
    shared = combination.common or combination.dirichlet
    if shared and (interval := shared.interval):
        found = any((factor.value or 0) > 3 for factor in factors.values())
        unit = f" {combination.parameter.unit}".rstrip()
        between = f"{name} lies between {interval.lower:.4g} and {interval.upper:.4g}{unit} at 90%"
        bound = between if found else limit_line(combination, interval).strip() or between
        bound = f"{shared.reason}," if interval.open_ends else f"{bound} under the prior"
        clauses.append(f"if it is shared, {bound} {combination.prior}")
    elif shared:
        clauses.append(f"no shared value can be given, because {shared.reason}")
    return f"{start}, {'; '.join(clauses)}." if clauses else f"{start}, no method gives an answer."


def _prior_dependence(combination: Combination, outdir: Path) -> Section:
    from .prior_dependence import prior_picture, prior_table, under_other_priors

    catalogue, parameter = combination.catalogue, combination.parameter
    if not combination.common:
        return Section("", [])

    def answer(prior: Any) -> tuple[Any, Any]:
        found = common(catalogue.under(prior), combination.level)
        return found.ln_bayes_factor, found.interval

    low, high = np.sort(parameter.value(np.array([catalogue.prior.low, catalogue.prior.high])))
    answers = under_other_priors(parameter, low, high, answer) if np.isfinite(high - low) else []
    table = prior_table(parameter.name, answers, "90%", f"{100 * combination.level:g}%")
    note = "For one shared value. A prior that the samples cannot answer for is not shown."
    blocks: list[Any] = [*prior_picture(parameter, answers, outdir / "priors.png"), table, note]
    return Section("Dependence on the prior", blocks if answers else [])


def _checks(combination: Combination) -> Section:
    catalogue = combination.catalogue
    reached = ("within the samples", "beyond the last sample", "outside the sampling prior")
    rows = [
        (
            event.name,
            f"{event.curve.samples.effective_size:,.0f}" if event.curve.samples else "exact",
            "from the GR run's evidence"
            if from_evidence
            else "not known"
            if event.other_deviations
            else reached[status],
            "yes" if pressed else "no",
        )
        for event, status, from_evidence, pressed in zip(
            *(catalogue.events, catalogue.null_status, catalogue.null_from_evidence),
            catalogue.cut_off,
            strict=True,
        )
    ]
    headers = "Event", "Effective samples", "GR's likelihood", "Leans on a prior's edge"
    return Section("Checks and prior edges", [Table(headers, rows)])
