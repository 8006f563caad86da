"""A campaign's table: a row for each hypothesis of each event."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Columns
from ...files import write_text
from ...report import verdicts
from ...report.catalogue_page import LEFT_OUT
from ...report.style import shown_keys
from ...results.stored import Hypothesis
from ...sources.parameters import free_keys, with_derived
from ...theories import get_theory
from ...theories.registry import GR
from .stamps import versions_text

Row = dict[str, Any]


def row_of(
    hypothesis: Hypothesis, priors: Any, injection: Columns | None, level: float, doubts: list[str]
) -> Row:
    record, posterior = hypothesis.record, hypothesis.posterior
    row: Row = {"theory": hypothesis.theory}
    if verdict := hypothesis.verdict():
        row |= {"verdict": verdict.kind, "cause": verdict.cause}
        row["alarm"] = "" if verdict.kind == "gr" else verdicts.clause(hypothesis)
        row["gr_quantile"] = hypothesis.gr_quantile()
    for test, found in record.get("tests", {}).items():
        figures = (key for key in ("p_value", "gr_quantile") if found[key] is not None)
        row |= {f"{test}_{key}": found[key] for key in figures}
    factors = {"noise": hypothesis.against_noise}
    if hypothesis.gr_against_noise:
        factors["gr"] = hypothesis.ln_bayes_factor_vs_gr()
    for other, factor in factors.items():
        row[f"ln_bayes_factor_vs_{other}"] = factor.value
        row[f"ln_bayes_factor_vs_{other}_error"] = factor.error
    for index, bound in enumerate(hypothesis.bounds(level)):
        for key in ("parameter", "median", "lower", "upper", "limit", "level", "prior"):
            row[f"{key}_{index + 1}" if index else key] = getattr(bound, key)
        row[f"open_ends_{index + 1}" if index else "open_ends"] = " ".join(bound.open_ends)
    row["effective_samples"] = round(record["effective_samples"])
    row["check_rms"] = record.get("check", {}).get("rms")
    row["edges"] = " ".join(key for key, _ in record["edges"])
    row["cautions"] = " ".join(dict.fromkeys([*doubts, *record["cautions"]]))
    row["versions"] = versions_text(record["versions"])
    squares = posterior.filter(regex=r"^[A-Z]\w*_optimal_snr$") ** 2
    row["recovered_snr"] = float(np.sqrt(squares.sum(axis=1).median()))
    for key in shown_keys(posterior):
        points = np.quantile(posterior[key], [0.5, (1 - level) / 2, (1 + level) / 2]).tolist()
        row |= {f"{key}_{n}": p for n, p in zip(("median", "lower", "upper"), points, strict=True)}
    if injection:
        truth = with_derived(injection, get_theory(GR))
        row |= {f"injected_{key}": float(truth[key]) for key in [*injection, *shown_keys(truth)]}
        for key in (key for key in free_keys(priors) if key in truth):
            row[f"rank_{key}"] = float(np.mean(posterior[key] < truth[key]))
    return row


def left_out(theory: str, reason: str) -> Row:
    return {"theory": theory, "status": LEFT_OUT, "error": reason}


def as_table(rows: list[Row]) -> pd.DataFrame:
    """With the columns of one kind together, whichever row brought them."""
    table = pd.DataFrame(rows)
    fullest = max(rows, key=len)
    kinds = ("injected_", "rank_")
    names = list(dict.fromkeys([*fullest, *table]))
    return table[sorted(names, key=lambda name: [name.startswith(kind) for kind in kinds[::-1]])]


def write_table(table: pd.DataFrame, path: Path) -> Path:
    def as_text(cell: Any) -> Any:
        """A spreadsheet would run text that starts like a formula."""
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    return write_text(path, table.map(as_text).to_csv(index=False, lineterminator="\n"))
