"""A campaign's results. Each is written as it ends, with the event's stamp and signatures."""

from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ...consistency import tests_named
from ...diagnostics.cautions import cautions, failed_checks
from ...errors import InputError
from ...follow_up import FollowUp
from ...priors import as_prior, describe
from ...problem.prior_checks import copy_priors
from ...results.stored import (
    Hypothesis,
    extend_record,
    extend_stored_record,
    hypothesis_of,
    read_record,
    read_result,
)
from ...results.verdict import NOT_FOLLOWED_UP
from ...theories.registry import GR
from ..analysis import as_sampled, findings, record_context
from ..hypothesis import Job, run_hypothesis
from ..outputs import Outputs
from ..preparation import Prepared
from .plan import Event
from .stamps import FORMAT_VERSION, changed_code


def outputs_of(event: Event) -> Outputs:
    return Outputs(event.folder, event.name, event.theories)


def result_path(event: Event, theory: str) -> Path:
    return outputs_of(event).results[event.theories.index(theory)]


def _stamps(event: Event, theory: str) -> dict[str, Any]:
    """What a result's record needs, for a later command to tell whether it is still right."""
    signatures = event.signatures[theory]
    return {"campaign_format": FORMAT_VERSION, "stamp": event.stamp, "signatures": signatures}


def current_record(event: Event, theory: str) -> dict[str, Any] | None:
    """That of a stored result which need not be made again."""
    with suppress(InputError):
        record = read_record(result_path(event, theory))
        changed = changed_code(record, event.signatures[theory], event.keeps_format_1)
        if record.get("stamp") == event.stamp and not changed:
            return record
    return None


def write_hypothesis(event: Event, plan: Prepared, job: Job, gr: Hypothesis | None) -> None:
    outputs, theory, notes = outputs_of(event), job.model.theory_name, list(plan.notes)
    start = gr.posterior if gr and (len(event.theories) > 2 or event.request) else None
    job = replace(job, checkpoints=outputs.checkpoints(theory), gr_posterior=start)
    result = run_hypothesis(job, lambda stage, fraction: None, notes.append)
    outputs.write_unchecked(theory, result)
    job = as_sampled(job, result)
    jobs, hypotheses = [job], [hypothesis_of(result)]
    if gr:
        jobs, hypotheses = [plan.jobs[0], job], [gr, *hypotheses]
    # What GR leaves unexplained, a theory still to come may explain.
    failed = failed_checks(jobs, hypotheses) if theory != GR or len(event.theories) == 1 else []
    doubts = [*(doubt.text for doubt in failed), *cautions(jobs, hypotheses)]
    record_context(job, result, event.name, notes, doubts, plan.injection, gr)
    plan.finish(job, result)
    extend_record(result, **_stamps(event, theory))
    outputs.write_checked(theory, result)


def with_tests(event: Event, job: Job, gr: Hypothesis) -> Hypothesis:
    """Those that it lacks join the stored result."""
    done, path = gr.record.get("tests", {}), result_path(event, GR)
    if not (tests := tests_named(name for name in event.tests if name not in done)):
        return gr
    extend_stored_record(path, tests=done | findings(tests, job, gr))
    return read_result(path)


def with_verdict(event: Event, following: FollowUp, job: Job, result: Hypothesis) -> Hypothesis:
    """Any alarm is followed up once, and the verdict joins the stored result."""
    alarm = result.verdict() == NOT_FOLLOWED_UP
    if not (alarm and event.follow_up) or "signatures" not in result.record:  # 0.1.0's stay as is
        return result
    path, priors = result_path(event, result.theory), copy_priors(job.priors)
    for name in job.defaults & result.deviations.keys():
        if (sampled := result.deviations[name].own_prior) != describe(priors[name]):
            priors[name] = as_prior(sampled)  # it was fitted to the segment
    job = replace(job, priors=priors)
    extend_stored_record(path, verdict=asdict(following.verdict(job, result)))
    return read_result(path)
