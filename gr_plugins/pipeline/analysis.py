"""One event under GR and under a theory, from Python objects."""

import json
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import bilby
import numpy as np

from ..arrays import Columns
from ..consistency import Finding, Test, tests_named
from ..diagnostics.cautions import cautions, edges_pressed, failed_checks, refusals, refuse
from ..diagnostics.noise_checks import check_noise_level
from ..errors import InputError, unless_it_fails
from ..follow_up import FollowUp
from ..inference.driver import solved
from ..priors import describe, read_priors
from ..problem.fingerprint import fingerprint
from ..problem.prior_checks import check_priors, copy_priors
from ..problem.prior_names import add_default_priors
from ..problem.problem import exact_likelihood
from ..report import text, verdicts
from ..report.run_page import Run
from ..results.deviation import Bound, Estimate
from ..results.stored import Hypothesis, extend_record, hypothesis_of
from ..results.verdict import NOT_FOLLOWED_UP, Verdict
from ..sources import Model, model_of
from ..sources.lal_waveform import BlackHoles
from ..sources.parameters import constraint_keys, free_keys
from ..theories import Binary, Theory, get_theory
from ..theories.post_newtonian import INSPIRAL
from ..theories.registry import GR, TheoryLike
from .display import Display, quiet_bilby
from .hypothesis import Job, Method
from .outputs import Outputs
from .scheduling import run_jobs

ALL_INSPIRAL = "post_newtonian"


@dataclass(frozen=True)
class Analysis:
    """The outcome for one event. Print it for a summary."""

    label: str
    results: dict[str, Any]
    """bilby's results by theory, GR first."""
    notes: tuple[str, ...]
    cautions: tuple[str, ...]
    """Reasons to doubt the numbers."""
    files: tuple[Path, ...] = ()

    @cached_property
    def hypotheses(self) -> list[Hypothesis]:
        return [hypothesis_of(result) for result in self.results.values()]

    @property
    def gr(self) -> Hypothesis:
        return self.hypotheses[0]

    @property
    def theory(self) -> Hypothesis:
        if len(self.results) > 2:
            raise InputError("this analysis has several theories. Choose one, as analysis[name].")
        return self.hypotheses[-1]

    def __getitem__(self, theory: str) -> Hypothesis:
        return hypothesis_of(self.results[theory])

    def ln_bayes_factor_vs_gr(self, prior: Any = None) -> Estimate:
        """Under the run's prior on the deviation, or under another with no new sampling."""
        return self.theory.ln_bayes_factor_vs_gr(prior)

    def bound(self, level: float = 0.9, prior: Any = None) -> Bound:
        return self.theory.bound(level, prior)

    def gr_quantile(self, prior: Any = None) -> float | None:
        return self.theory.gr_quantile(prior)

    def verdict(self, prior: Any = None) -> Verdict | None:
        return self.theory.verdict(prior)

    @property
    def tests(self) -> dict[str, Any]:
        """What each consistency test found."""
        return self.gr.record.get("tests", {})

    def summary(self, level: float = 0.9) -> dict[str, Any]:
        hypotheses = {h.theory: text.summary(h, level) for h in self.hypotheses}
        remarks: dict[str, Any] = {"notes": list(self.notes), "cautions": list(self.cautions)}
        remarks |= {"tests": self.tests} if self.tests else {}
        return {"format_version": 1, "label": self.label, **hypotheses, **remarks}

    def describe(self, level: float = 0.9) -> str:
        hypotheses = self.hypotheses
        if len(hypotheses) > 2:
            conclusions = [
                text.evidence_lines(hypotheses[:1]),
                text.theory_table(hypotheses[1:], level),
            ]
        else:
            conclusions = [text.evidence_lines(hypotheses), text.bound_lines(hypotheses[-1], level)]
        paragraphs = [
            [f"Caution: {caution}" for caution in self.cautions],
            verdicts.lines(hypotheses),
            text.p_value_lines(hypotheses),
            *conclusions,
            [text.method_line(hypothesis) for hypothesis in hypotheses],
            [f"Note: {note}" for note in self.notes],
            [f"Wrote {path}" for path in self.files],
        ]
        return text.joined(paragraphs)

    __str__ = describe


@dataclass(frozen=True)
class Checks:
    """What is done once the hypotheses are sampled."""

    accept_residuals: bool
    follow_up: bool
    tests: Mapping[str, Test]
    background: Callable[[list[Hypothesis]], dict[str, Any]] | None = None


def analyse(
    network: Any,
    source_model: Any,
    priors: Any,
    *,
    theories: Sequence[TheoryLike] | None = None,
    trigger_time: float | None = None,
    waveform_arguments: dict[str, Any] | None = None,
    injection: Columns | None = None,
    label: str = "event",
    outdir: str | Path | None = None,
    seed: int | None = None,
    cpus: int = 1,
    method: Method | None = None,
    accept_residuals: bool = False,
    follow_up: bool = True,
    tests: Sequence[str] | None = None,
    progress: bool = True,
) -> Analysis:
    """Analyse a network's data under GR and under the source model's theory, or `theories`.

    `priors` is a prior file, the name of a shipped one, or a dict. Without a prior on
    ``geocent_time``, it is flat within 0.1 s of `trigger_time`. `injection` is only recorded and
    plotted. Files are written only if there is an `outdir`. Recorded data that the best fit does
    not explain, and signals that the segment cuts, raise InputError unless `accept_residuals`.
    Without `follow_up`, nothing looks for the cause of an alarm. `tests` names consistency tests.
    """
    checks = Checks(accept_residuals, follow_up, tests_named(tests))
    priors = copy_priors(read_priors(priors) if isinstance(priors, str | Path) else priors)
    if "geocent_time" not in priors:
        if trigger_time is None:
            raise InputError("there is no prior for geocent_time. Add one, or give trigger_time.")
        window = trigger_time - 0.1, trigger_time + 0.1
        priors["geocent_time"] = bilby.core.prior.Uniform(*window, "geocent_time")
    network = bilby.gw.detector.InterferometerList(network)
    likelihood_of = partial(exact_likelihood, network, settings=waveform_arguments or {})
    with quiet_bilby():
        jobs, notes = plan_jobs(
            *(likelihood_of, model_of(source_model), theories, priors),
            *(method or Method(), label, seed, cpus),
        )
        return execute(jobs, label, notes, outdir, injection, progress, checks)


def models_of(model: Model, theories: Sequence[TheoryLike] | None) -> list[Model]:
    """GR and each theory on this model's baseline. With no theories, the model's own."""
    chosen = [get_theory(GR)]
    listed: Any = [theories] if isinstance(theories, str | Theory | type) else theories
    for theory in listed or [model.theory]:
        if theory != ALL_INSPIRAL:
            chosen.append(get_theory(theory))
            continue
        in_lal = isinstance(model.baseline, BlackHoles)
        chosen += [each for each in map(get_theory, INSPIRAL) if in_lal or not each.needs_lal]
    chosen = list(dict.fromkeys(chosen))
    if len({theory.name for theory in chosen}) < len(chosen):
        raise InputError("two of the theories have one name. Give each its own `name`.")
    return [model.under(theory) for theory in chosen]


def _derived_names(model: Model, priors: Any) -> set[str]:
    """The theory's own columns that these priors constrain."""
    values = {p.name: np.array([p.default_prior.rescale(0.5)]) for p in model.theory.parameters}
    columns = model.theory.derived(Binary(*np.array([[20.0], [15.0], [400.0]])), **values)
    return {*columns, *["valid"] * model.theory.defines("valid")} & {*constraint_keys(priors)}


def plan_jobs(
    likelihood_of: Callable[[Model], Any],
    model: Model,
    theories: Sequence[TheoryLike] | None,
    priors: Any,
    method: Method,
    label: str,
    seed: int | None,
    cpus: int,
) -> tuple[list[Job], list[str]]:
    """GR's job and each theory's, with everything that can be checked before sampling checked."""
    if cpus < 1 or (seed or 0) < 0:
        raise InputError("the number of CPUs must be at least 1, and a seed at least 0.")
    models = models_of(model, theories)
    deviations = {name for each in (model, *models) for name in each.deviations}
    derived = {name for each in (model, *models) for name in _derived_names(each, priors)}
    seed = secrets.randbelow(2**31) if seed is None else seed
    seeds = np.random.SeedSequence(seed).generate_state(len(models)) // 2
    jobs, notes = [], []
    for each, own_seed in zip(models, seeds.tolist(), strict=True):
        foreign = (deviations - {*each.deviations}) | (derived - _derived_names(each, priors))
        exact, own = likelihood_of(each), copy_priors(priors, foreign)
        notes += add_default_priors(own, each, exact)
        defaults = frozenset(each.deviations).intersection(free_keys(own)).difference(priors)
        name = f"{label}_{each.theory_name}"
        jobs.append(Job(exact, own, method, name, own_seed, seed, cpus, defaults))
    check_noise_level(jobs[0].exact.interferometers)
    for job in reversed(jobs):  # a theory's messages are the more telling
        check_priors(job.priors, job.exact)
    notes += [
        f"{ifo.name}'s PSD is {ifo.meta_data['psd_note']}."
        for ifo in jobs[0].exact.interferometers
        if "psd_note" in ifo.meta_data
    ]
    return jobs, list(dict.fromkeys(notes))


def execute(
    jobs: list[Job],
    label: str,
    notes: Iterable[str],
    outdir: str | Path | None,
    injection: Columns | None,
    progress: bool,
    checks: Checks,
    finish: Callable[[Job, Any], None] = lambda job, result: None,
) -> Analysis:
    """Runs the jobs and writes their files. `finish` may add to each result."""
    names = [job.model.theory_name for job in jobs]
    outputs = Outputs(outdir, label, names)
    jobs = [replace(job, checkpoints=outputs.checkpoints(job.model.theory_name)) for job in jobs]
    results: dict[str, Any] = dict.fromkeys(names)
    inputs = fingerprint(jobs[0].exact, jobs[0].priors, jobs[0].exact.time_reference)
    with outputs.claimed(inputs=inputs), Display(jobs, progress) as display:
        with closing(run_jobs(jobs, display)) as sampled:
            for index, result in sampled:
                results[names[index]] = result
                outputs.write_unchecked(names[index], result)
        notes = [*notes, *display.announcements]
        jobs = [as_sampled(job, results[job.model.theory_name]) for job in jobs]
        hypotheses = [hypothesis_of(result) for result in results.values()]
        failed = failed_checks(jobs, hypotheses)
        doubts = [*(doubt.text for doubt in failed), *cautions(jobs, hypotheses)]
        for job, (name, result) in zip(jobs, results.items(), strict=True):
            gr = None if job is jobs[0] else hypotheses[0]
            record_context(job, result, label, notes, doubts, injection, gr)
            extend_record(result, inputs=inputs)
            finish(job, result)
            outputs.write_checked(name, result)
        hypotheses = [hypothesis_of(result) for result in results.values()]
        # The results are saved already, so stopping what follows loses none.
        refused = bool(refusals(failed, checks.accept_residuals))
        for name, entries in _further(jobs, hypotheses, checks, refused, display.say):
            extend_record(results[name], **entries)
            outputs.write_checked(name, results[name])
        analysis = Analysis(label, results, tuple(notes), tuple(text.cautions(hypotheses)))
        run = Run(
            label, analysis.hypotheses, [job.exact for job in jobs], priors_of(jobs), injection
        )

        def set_aside() -> Path | None:
            outputs.write_pages(run, None)
            return outputs.reject()

        if refused:
            refuse(failed, "use --accept-residuals", set_aside)
        files = outputs.write_pages(run, json.dumps(analysis.summary(), indent=2))
    return replace(analysis, files=files)


def _further(
    jobs: list[Job],
    hypotheses: list[Hypothesis],
    checks: Checks,
    refused: bool,
    announce: Callable[[str], None],
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each hypothesis's name, with more for its record. A refused run gets only its tests."""
    gr, *theories = hypotheses
    if checks.tests:
        yield GR, {"tests": findings(checks.tests, jobs[0], gr)}
    if checks.follow_up and not refused:
        following = follow_up_of(jobs[0], gr, len(theories), announce)
        for job, theory in zip(jobs[1:], theories, strict=True):
            if theory.verdict() == NOT_FOLLOWED_UP:
                yield theory.theory, {"verdict": asdict(following.verdict(job, theory))}
    if checks.background and not refused:
        yield from ((k, {"background": v}) for k, v in checks.background(hypotheses).items())


def findings(tests: Mapping[str, Test], job: Job, gr: Hypothesis) -> dict[str, Any]:
    infer = partial(solved, samples=job.method.samples, seed=job.seed, cpus=job.cpus)

    def made(test: Test) -> Finding:
        return unless_it_fails("the test", lambda: [test(job, gr, infer)], Finding)[0]

    return {name: asdict(made(test)) for name, test in tests.items()}


def follow_up_of(
    job: Job, gr: Hypothesis, trials: int, announce: Callable[[str], None] = lambda message: None
) -> FollowUp:
    return FollowUp(job, gr, trials, job.seed, job.cpus, announce)


def as_sampled(job: Job, result: Any) -> Job:
    """With any default prior that was fitted to the segment."""
    priors = copy_priors(job.priors)
    for name in job.defaults:
        if describe(result.priors[name]) != describe(priors[name]):
            priors[name] = result.priors[name]
    return replace(job, priors=priors)


def priors_of(jobs: list[Job]) -> dict[str, Any]:
    return {key: prior for job in jobs for key, prior in job.priors.items()}


def record_context(
    job: Job,
    result: Any,
    label: str,
    notes: list[str],
    doubts: list[str],
    injection: Columns | None,
    gr: Hypothesis | None,
) -> None:
    """Adds to a result what the sampler did not know."""
    result.injection_parameters = injection
    ids = [ifo.meta_data.get("strain_id") for ifo in job.exact.interferometers]
    extend_record(
        result,
        label=label,
        notes=notes,
        cautions=doubts,
        strain_ids=list(filter(None, ids)),
        seed=job.run_seed,
        edges=list(edges_pressed(job, result.posterior)),
        **({"gr_against_noise": asdict(gr.against_noise)} if gr else {}),
    )
    if verdict := hypothesis_of(result).verdict():
        extend_record(result, verdict=asdict(verdict))
