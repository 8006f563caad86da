"""A combination's files: its JSON, its figures and its page."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..combine import Combination, JointCombination
from ..combine.common import common
from ..files import locked, write_text
from ..results.stored import versions
from . import combination_joint
from .combination_text import (
    conclusion,
    counted,
    event_table,
    method_table,
    without_explained_table,
)
from .page import Listing, Section, Table, write_page

__all__ = [
    "conclusion",
    "remove_combination",
    "version_table",
    "write_combination",
    "write_combination_page",
]

_JSON, _PAGE = "combination.json", "report.html"
_FIGURES = ("common", "dirichlet", "hierarchical", "reinterpretation", "priors")


def remove_combination(outdir: Path) -> None:
    """So that nothing of an earlier combination can be taken for part of the next."""
    for name in (_JSON, _PAGE, *(f"{n}.{kind}" for n in _FIGURES for kind in ("png", "pdf"))):
        (outdir / name).unlink(missing_ok=True)


def write_combination(
    combination: Combination | JointCombination, outdir: Path, command: str | None
) -> list[Path]:
    """`command` says how to repeat it. With none, only the JSON is written."""
    outdir.mkdir(parents=True, exist_ok=True)
    busy = f"{outdir}: another combination is being written here. Wait for it, or use --outdir."
    with locked(outdir / ".combine.lock", busy):
        drafts = outdir / ".unfinished"  # the last combination stays until this one is whole
        shutil.rmtree(drafts, ignore_errors=True)
        if command and isinstance(combination, JointCombination):
            _write_joint_page(combination, drafts, command)
        elif command and isinstance(combination, Combination):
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
    rest = without_explained_table(combination)
    results = [
        Section("Bayes factors and bounds", [methods, *([notes] if notes else []), *pictures]),
        Section("Without the explained events", [rest] if rest else []),
        _prior_dependence(combination, outdir),
    ]
    sections = [
        *results,
        Section("What each event adds", [events] if events else []),
        _checks(combination),
        _settings(command),
    ]
    title = f"{combination.parameter.name} from {counted(len(combination.catalogue.events))}"
    return write_page(outdir / _PAGE, title, conclusion(combination), sections, warnings), results


def _write_joint_page(combination: JointCombination, outdir: Path, command: str) -> None:
    sections = [*combination_joint.sections(combination, outdir), _settings(command)]
    title, sentence = (
        combination_joint.title(combination),
        combination_joint.conclusion(combination),
    )
    write_page(outdir / _PAGE, title, sentence, sections, ())


def _settings(command: str) -> Section:
    return Section("Settings and versions", [Listing("The command", command), version_table()])


def version_table() -> Table:
    return Table(("Package", "Version"), list(versions().items()))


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
