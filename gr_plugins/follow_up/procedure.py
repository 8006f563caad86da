"""The follow-up of an alarm, from top to bottom.

Each check changes one assumption. It explains the alarm if GR and the theory, both analysed again
under that change, raise none. The theory is spared where GR gains too little for that to happen.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Literal, NamedTuple

import numpy as np

from ..detectors.injection import holds_only
from ..diagnostics.best_fit import BestFit
from ..errors import InputError, unless_it_fails
from ..inference.driver import solved
from ..problem.prior_checks import copy_priors
from ..problem.problem import Problem, exact_likelihood
from ..results.stored import Hypothesis
from ..results.verdict import Verdict, is_alarm, percent
from ..sources.parameters import CALIBRATION, free_keys
from . import other_data, other_models
from .glitches import Excess, disagreements, glitch_in

MOST_SECONDS = 270.0
"""For one alarm, on `FollowUp.clock`. A round of sampling that has begun is finished."""
_RESERVED = 40.0  # of those, for the checks after the waveforms
_GR_SAMPLES, _SAMPLES = 200, 300  # GR gives only an evidence, and a theory its quantile too
_LEAST_RECOVERED = 1 / 3  # of the theory's gain in ln L over GR
_SAFE_GAIN = 12.0  # in ln L. An alarm that keeps so much stands
_WAVELET_COST = 12.0  # in ln B, of a wavelet's five parameters
_SUBTRACTIONS = 3
_NOISE_FREE = 0.1  # of the PSD's power


class Outcome(NamedTuple):
    kind: Literal["explains", "ruled out", "not tried"]
    figure: str
    cause: str = ""
    """In place of the check's own."""


class Check(NamedTuple):
    cause: str
    name: str
    make: Callable[[], Outcome]


@dataclass(frozen=True)
class FollowUp:
    """Of one event's alarms, which share the runs under GR."""

    problem: Problem
    gr: Hypothesis
    trials: int
    """How many theories were tried."""
    seed: int
    cpus: int
    announce: Callable[[str], None] = lambda message: None
    runs: dict[object, Hypothesis] = field(default_factory=dict)

    def clock(self) -> float:
        """On one core this is CPU time, so that a busy machine gives the same verdict."""
        return time.process_time() if self.cpus == 1 else time.monotonic()

    def verdict(self, problem: Problem, theory: Hypothesis) -> Verdict:
        """Of a theory that has raised an alarm."""
        if not is_alarm(theory.ln_bayes_factor_vs_gr().value, theory.gr_quantile(), self.trials):
            return Verdict("explained", "trials", f"among {self.trials} theories, chance gives one")
        found: dict[str, list[str]] = {"ruled out": [], "not tried": []}
        for check in _Alarm(self, problem, theory, self.clock() + MOST_SECONDS).checks():
            self.announce(f"{theory.theory}: following up the alarm: {check.name}")
            made = partial(_made, check)
            [(kind, figure, cause)] = unless_it_fails("it", made, partial(Outcome, "not tried"))
            if kind == "explains":
                cause = cause or check.cause
                return Verdict("explained", cause, figure, *map(tuple, found.values()))
            found[kind].append(f"{check.name}: {figure.rstrip('.')}")
        return Verdict("unexplained", "", "", *map(tuple, found.values()))


def _made(check: Check) -> list[Outcome]:
    try:
        return [check.make()]
    except InputError as error:
        return [Outcome("not tried", str(error).partition(". ")[0])]


def _fit(hypothesis: Hypothesis) -> float:
    return float(hypothesis.posterior["log_likelihood"].mean())


@dataclass(frozen=True)
class _Alarm:
    event: FollowUp
    problem: Problem
    theory: Hypothesis
    deadline: float

    def checks(self) -> Iterator[Check]:
        """Without a second detector to tell them apart, a waveform's fault looks like a glitch.

        So can any wrong model to the check of agreement, which names no cause of its own.
        """
        glitch = [Check("glitch", "a glitch", self._subtraction)]
        # If this fails, so does the check of a glitch, which says why.
        [ambiguous] = unless_it_fails("", lambda: [self._excess.is_ambiguous], bool)
        alone = len(self.problem.network) == 1 or ambiguous
        yield from glitch * (not alone)
        yield Check("priors", "wider priors", self._priors)
        for adds, name in other_models.other_waveforms(self.event.problem):
            yield Check("waveform", f"{adds} ({name})", partial(self._waveform, adds, name))
        yield from glitch * alone
        yield Check("glitch", "agreement across the data", self._agreement)
        yield Check("noise", "another PSD", self._psd)
        yield Check("noise", "calibration errors", self._calibration)

    @cached_property
    def _gain(self) -> float:
        return _fit(self.theory) - _fit(self.event.gr)

    @cached_property
    def _fits(self) -> tuple[BestFit, BestFit]:
        gr = BestFit.of(self.event.problem.exact, self.event.gr.posterior)
        return gr, BestFit.of(self.problem.exact, self.theory.posterior)

    @cached_property
    def _excess(self) -> Excess:
        return Excess.of(self._fits[0])

    @cached_property
    def _masses(self) -> other_models.Range:
        return other_models.chirp_masses(self.event.gr, self.theory)

    def _sampled(
        self, problem: Problem, spare: float = 0, gr: Hypothesis | None = None
    ) -> Hypothesis:
        """GR, or the theory, to which `gr` under the same change gives a warm start."""
        event = self.event

        def watch(*_: object) -> None:
            if event.clock() > self.deadline - spare:
                raise InputError("it would have taken the follow-up past five minutes")

        options = {"seed": event.seed, "cpus": event.cpus, "gr_posterior": gr and gr.posterior}
        return solved(problem, samples=_SAMPLES if gr else _GR_SAMPLES, progress=watch, **options)

    def _again(self, changed: Problem, gr: Hypothesis, how: str, spare: float = 0) -> Outcome:
        """The theory under the same change as this run of GR."""
        priors, model = copy_priors(changed.priors), changed.model.under(self.problem.model.theory)
        for key in [key for key in self.problem.priors if key not in self.event.problem.priors]:
            priors[key] = self.problem.priors[key]
        settings = changed.exact.waveform_generator.waveform_arguments
        exact = exact_likelihood(changed.network, model, settings, **changed.frames)
        theory = self._sampled(Problem(exact, priors), spare, gr)
        factor, quantile = theory.against_noise - gr.against_noise, theory.gr_quantile()
        figure = f"ln B is {factor}"
        figure += f" and the GR quantile {percent(quantile)}" * (quantile is not None)
        if is_alarm(factor.value, quantile, self.event.trials):
            return Outcome("ruled out", figure)
        return Outcome("explains", f"{how}, {figure}")

    def _with_model(self, changed: Problem, how: str, key: object, spare: float = 0) -> Outcome:
        if key not in self.event.runs:
            self.event.runs[key] = self._sampled(changed, spare)
        gr = self.event.runs[key]
        gain = _fit(gr) - _fit(self.event.gr)
        figure = f"GR gains {gain:.1f} in ln L, where the theory gained {self._gain:.1f}"
        if gain < max(_LEAST_RECOVERED * self._gain, self._gain - _SAFE_GAIN):
            return Outcome("ruled out", figure)
        try:
            outcome = self._again(changed, gr, how, spare)
        except InputError:
            if is_alarm(self._gain - gain, None):
                raise
            outcome = Outcome("explains", f"{how}, {figure}")
        fit, excess = BestFit.of(changed.exact, gr.posterior), self._excess
        if outcome.kind != "explains" or not excess.is_partly_absorbed(fit):
            return outcome
        glitch = f"a glitch of SNR {excess.glitch.loudest:.0f} in {fit.detectors[excess.row]}"
        return Outcome("explains", f"GR takes up part of {glitch} {outcome.figure}", "glitch")

    def _priors(self) -> Outcome:
        given = self.event.problem, self.event.gr
        if not (narrow := other_models.narrow_priors(*given)):
            return Outcome("ruled out", "they are wide already, and GR leans on no edge")
        how = f"with wider priors on the {' and '.join(narrow)}"
        changed = other_models.opened(*given, self._masses)
        return self._with_model(changed, how, self._masses, _RESERVED)

    def _waveform(self, adds: str, name: str) -> Outcome:
        problem = self.event.problem
        if holds_only(problem.network, problem.model, problem.settings):
            return Outcome("not tried", "the signal was injected with the baseline's own waveform")
        changed = other_models.opened(problem, self.event.gr, self._masses, name)
        return self._with_model(changed, f"with {adds} ({name})", (name, self._masses), _RESERVED)

    def _subtraction(self) -> Outcome:
        excess, fit = self._excess, self._fits[0]
        glitch, name = excess.glitch, fit.detectors[excess.row]
        found = f"GR's loudest residual has SNR {glitch.loudest:.1f} in {name}"
        if not glitch.wavelets:
            return Outcome("ruled out", f"{found}, as noise may")
        if excess.is_shared:
            return Outcome("ruled out", f"{found}, and {excess.elsewhere**0.5:.1f} in the others")
        gain = np.linalg.norm(glitch.white) ** 2 / 2 - _WAVELET_COST * len(glitch.wavelets)
        if excess.is_ambiguous and gain < self._gain - _SAFE_GAIN:
            return Outcome("ruled out", f"{found}, and the theory fits that better than a glitch")
        for _ in range(_SUBTRACTIONS):
            # The glitch has pulled GR's fit toward itself, so each is fitted without the other.
            cleaned = other_data.without_glitch(self.event.problem, excess.row, glitch.white)
            gr, before = self._sampled(cleaned), glitch
            glitch = glitch_in(BestFit.of(self.event.problem.exact, gr.posterior), excess.row)
            if not glitch.wavelets or np.linalg.norm(glitch.white - before.white) < 2:
                break
        when = fit.start_time + before.wavelets[0].time
        how = f"without a glitch of SNR {np.linalg.norm(before.white):.0f} in {name}"
        return self._again(cleaned, gr, f"{how} at GPS {when:.2f}")

    def _agreement(self) -> Outcome:
        found = disagreements(*self._fits)
        for each in (each for each in found if each.explains):
            return Outcome(
                "explains",
                f"it rests on {each.part}, which differs from the rest of the data by "
                f"{each.sigmas:.1f}σ. They show the deviation at {max(each.rest, 0):.1f}σ",
            )
        figures = (f"without {each.part} the deviation has {each.rest:.1f}σ" for each in found)
        return Outcome("ruled out", ", and ".join(figures))

    def _psd(self) -> Outcome:
        theory = self._fits[1]
        if theory.residual_power.min() < _NOISE_FREE:
            return Outcome("not tried", "the data have no noise")
        corrections = other_data.psd_corrections(self.event.problem, theory)
        misfits = [np.sum(np.abs(fit.data - fit.signal) ** 2 / corrections) for fit in self._fits]
        gain = (misfits[0] - misfits[1]) / 2
        if gain > max(_SAFE_GAIN, self._gain / 2):
            return Outcome("ruled out", f"the theory still gains {gain:.1f} in ln L")
        changed = other_data.with_psds(self.event.problem, corrections)
        return self._again(changed, self._sampled(changed), "with PSDs from the event's residual")

    def _calibration(self) -> Outcome:
        if any(key.startswith(CALIBRATION) for key in free_keys(self.problem.priors)):
            return Outcome("ruled out", "the analysis allows for them already")
        # Even if an error had just the deviation's shape, its prior would let it take only so much.
        error, snr = other_data.CALIBRATION_ERROR, np.linalg.norm(self._fits[1].signal)
        if (left := self._gain / (1 + (error * snr) ** 2)) > _SAFE_GAIN:
            return Outcome("ruled out", f"at {error:.0%}, they leave a gain of {left:.0f} or more")
        changed = other_data.with_calibration(self.event.problem)
        return self._with_model(changed, f"with calibration errors of {error:.0%}", "calibration")
