"""Rounds of drawing and refitting, until there are enough effective samples.

Each draw comes from proposals that were made before it, so every round's evidence is unbiased.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...errors import Unsupported
from ...weights import effective_size
from .. import tuning
from ..likelihood.marginal_likelihood import MarginalLikelihood
from ..workers import Workers
from . import second_search
from .adaptation import ln_design_weights, refit
from .batches import Proposals, Samples, draw_samples
from .outside import OutsideFit
from .search import Peaks

type Progress = Callable[[str, float], None]
"""Told the stage's name and the fraction of the whole that is done."""


@dataclass
class Rounds:
    """The proposals improve with each round."""

    workers: Workers
    likelihood: MarginalLikelihood
    peaks: Peaks
    proposals: Proposals
    rng: np.random.Generator
    progress: Progress
    outside: OutsideFit | None
    adapted: bool = False
    drift: float = 0.0
    """An error of ln Z for modes that may have been missed, which the weights cannot show."""

    def sample(self, wanted: int) -> Samples:
        if self.likelihood.templates.multi_component:
            return self._sample_while_adapting(wanted)
        if not self.adapted:
            self._adapt()
        return self._sample_afresh(wanted)

    def _draw(self, size: float) -> Samples:
        return draw_samples(self.workers, self.likelihood, self.proposals, size, self.rng)

    def _refit(self, rounds: list[Samples]) -> None:
        self.proposals = refit(self.likelihood, rounds, self.proposals, self.rng)

    def _adapt(self) -> None:
        """Refits, and searches again until twice running that finds no more evidence."""
        drawn = self._refit_until_good()
        if self._needs_search(drawn):
            gains = []
            for _ in range(tuning.MOST_SEARCHES):
                self._search_again(before := drawn)
                drawn = self._refit_until_good()
                error = np.hypot(*(max(each.effective_size, 1) ** -0.5 for each in (before, drawn)))
                gains.append(drawn.ln_mean_weight - before.ln_mean_weight > 2 * error)
                if gains[-2:] == [False, False]:
                    break
        self.adapted = True

    def _needs_search(self, drawn: Samples) -> bool:
        return second_search.is_needed(
            self.likelihood, self.proposals, self.peaks, self.outside, drawn, self.rng
        )

    def _search_again(self, drawn: Samples) -> None:
        self.progress("searching again", 0.4)
        self.proposals = second_search.search_again(
            self.likelihood, self.workers, self.proposals, self.peaks, drawn, self.rng
        )

    def _refit_until_good(self) -> Samples:
        """Or until the proposal has stopped getting better. Returns the last round."""
        rounds: list[Samples] = []
        scores: list[float] = []
        for index in range(tuning.MOST_ROUNDS):
            self.progress("adapting", 0.5 - 0.3 * 0.7**index)
            drawn = self._draw(tuning.ROUND * (1 + index // 6))
            rounds = [*rounds[-3:], drawn]
            design = ln_design_weights(drawn)
            scores.append(min(drawn.effective_size, 2 * effective_size(design)) / drawn.drawn)
            self._refit(rounds)
            # Later rounds ask for less: a hard posterior is better sampled at length than refitted.
            if index >= 2 and min(scores[-2:]) > tuning.GOOD_EFFICIENCY * 0.8 ** (index - 2):
                break
        return drawn

    def _sample_afresh(self, wanted: int) -> Samples:
        """If a draw lands on something that the proposals missed, its weight swamps the rest.

        The proposals are then refitted to cover it, and sampling starts again.
        """
        spent, budget = 0, tuning.PATIENCE * wanted
        drawn = self._draw(wanted)
        while not _enough(drawn, wanted, spent + drawn.drawn):
            self.progress("sampling", 0.5 + 0.45 * drawn.effective_size / wanted)
            remaining = _remaining(drawn, wanted)
            if remaining > budget and drawn.drawn > budget / 8:
                spent, budget = spent + drawn.drawn, 2 * budget
                self._refit([drawn])
                drawn = self._draw(wanted)
            else:
                drawn = Samples.join([drawn, self._draw(min(1.03 * remaining, drawn.drawn))])
        return drawn

    def _sample_while_adapting(self, wanted: int) -> Samples:
        """For templates that cost far more than a fit. Every round shapes the later proposals.

        The result is the later rounds, from whichever one on gives the most effective samples.
        """
        rounds, excluded = [self._draw(tuning.ROUND)], False
        while True:
            spent = sum(each.drawn for each in rounds)
            drawn = max(
                (Samples.join(rounds[start:]) for start in range(len(rounds))),
                key=lambda joined: joined.effective_size,
            )
            if len(rounds) > tuning.FIRST_ROUNDS and _enough(drawn, wanted, spent):
                if excluded:  # the modes are then too many to search out at this cost
                    steps = (
                        np.array([each.ln_mean_weight for each in rounds]) - drawn.ln_mean_weight
                    )
                    self.drift = float(np.sqrt(np.mean(steps[np.isfinite(steps)] ** 2)))
                return drawn
            self.progress("sampling", 0.2 + 0.75 * min(drawn.effective_size / wanted, 1) ** 0.5)
            self._refit(rounds)
            if len(rounds) == tuning.FIRST_ROUNDS and (excluded := self._needs_search(drawn)):
                self._search_again(drawn)
            rounds.append(self._draw(max(min(_remaining(drawn, wanted), spent / 3), tuning.ROUND)))


def _remaining(drawn: Samples, wanted: int) -> float:
    return drawn.drawn * (wanted / max(drawn.effective_size, 1) - 1)


def _enough(drawn: Samples, wanted: int, spent: int) -> bool:
    """A very hard posterior ends with fewer samples than wanted, and the result says how many."""
    size, exhausted = drawn.effective_size, spent > tuning.MOST_DRAWS_PER_SAMPLE * max(wanted, 2000)
    if exhausted and size < min(wanted, tuning.FEWEST_SAMPLES):
        raise Unsupported(f"the fast sampler reached only {size:.0f} effective samples")
    return exhausted or size >= wanted
