"""A catalogue's event, in a worker: set up, analysed under GR, then by each test that takes it.

`set-up.json` keeps what was chosen, so a theory that is added later finds GR's result still good.
"""

import json
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from ...diagnostics.cautions import failed_checks, refusals
from ...errors import Unusable
from ...files import write_text
from ...report.run_page import Run, write_run_page
from ...results.stored import Hypothesis, read_result
from ...theories import get_theory
from ...theories.registry import GR
from ..analysis import follow_up_of, priors_of
from ..events.choice import Choice
from ..events.set_up import SetUp
from ..hypothesis import Job
from ..preparation import Prepared, prepared
from .plan import Event, digest_of, stamp_of
from .results import (
    current_record,
    outputs_of,
    result_path,
    with_tests,
    with_verdict,
    write_hypothesis,
)
from .selection import Selection, inspiral_snr
from .stamps import FORMAT_VERSION
from .table import Row, left_out, row_of


def analyse_real_event(event: Event) -> list[Row]:
    assert event.request and event.selection
    try:
        set_up = SetUp(event.request, event.folder, _kept_choice(event))
        rows = None
        while rows is None:
            kept = {"key": _key(event), "choice": asdict(set_up.choice)}
            write_text(event.folder / "set-up.json", json.dumps(kept, indent=1))
            settled = replace(event, stamp=stamp_of([event.stamp, kept["choice"]], digest_of))
            rows = _attempt(settled, set_up, event.selection)
    except Unusable as reason:
        return [left_out(theory, str(reason)) for theory in event.theories]
    return [row | {"set_up": " ".join(set_up.notes)} for row in rows]


def _key(event: Event) -> list[object]:
    return [FORMAT_VERSION, event.stamp, event.signatures[GR]]


def _kept_choice(event: Event) -> Choice | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        kept = json.loads((event.folder / "set-up.json").read_bytes())
        if kept["key"] == _key(event):
            return Choice(**kept["choice"])
    return None


def _attempt(event: Event, set_up: SetUp, selection: Selection) -> list[Row] | None:
    """None if a result has made the set-up change, so that all must run again."""
    theories = [get_theory(name) for name in event.theories]
    rows = {
        each.name: left_out(each.name, "it is a pair of neutron stars, and this tests black holes")
        for each in theories
        if set_up.choice.stars and any(part.black_holes_only for part in each.parts)
    }
    theories = [each for each in theories if each.name not in rows]
    ini, outputs = set_up.write(theories), outputs_of(event)
    done = [result_path(event, name) for name in event.theories if current_record(event, name)]
    with prepared(ini, cpus=1, theories=theories) as plan, outputs.claimed(done):
        plan = replace(plan, notes=[*set_up.notes, *plan.notes])
        first, *others = plan.jobs
        if reason := selection.by_detectors([ifo.name for ifo in first.network]):
            raise Unusable(reason)
        gr = _result(event, plan, first, None, done)
        if set_up.revise([gr], []):
            return None
        if reason := selection.by_signal(gr):
            raise Unusable(reason)
        gr = with_tests(event, first, gr)
        snr, shown = inspiral_snr(first.exact, gr), [(first, gr)]
        rows[GR] = row_of(gr, first.priors, None, event.level, []) | {"inspiral_snr": snr}
        trials = sum(not selection.by_inspiral(theory, snr) for theory in theories[1:])
        following = follow_up_of(first, gr, trials)
        for theory, job in zip(theories[1:], others, strict=True):
            if reason := selection.by_inspiral(theory, snr):
                rows[theory.name] = left_out(theory.name, reason)
                continue
            hypothesis = _result(event, plan, job, gr, done)
            doubts = failed_checks([first, job], [gr, hypothesis])
            refused = refusals(doubts, event.accept_residuals)
            if set_up.revise([hypothesis], refused):
                return None
            if refused:
                outputs_of(replace(event, theories=[theory.name])).reject()
                rows[theory.name] = left_out(theory.name, refused[0].text.partition(". ")[0])
                continue
            hypothesis = with_verdict(event, following, job, hypothesis)
            texts = [doubt.text for doubt in doubts]
            rows[theory.name] = row_of(hypothesis, job.priors, None, event.level, texts)
            shown.append((job, hypothesis))
        if event.page:
            jobs, hypotheses = map(list, zip(*shown, strict=True))
            run = Run(event.name, hypotheses, [job.exact for job in jobs], priors_of(jobs), None)
            write_run_page(run, outputs.stem)
    return [rows[name] for name in event.theories]


def _result(
    event: Event, plan: Prepared, job: Job, gr: Hypothesis | None, done: list[Path]
) -> Hypothesis:
    if (path := result_path(event, job.model.theory_name)) not in done:
        write_hypothesis(event, plan, job, gr)
    return read_result(path)
