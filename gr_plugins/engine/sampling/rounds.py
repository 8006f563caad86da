"""Rounds of drawing and refitting, until there are enough effective samples.

A round is drawn from proposals that were made before it, and whether it counts toward the result
is also settled before. Its mean weight is therefore an unbiased estimate of the evidence.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from ...errors import Unsupported
from ...weights import effective_size, resample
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
    _rounds: list[Samples] = field(default_factory=list)
    """Those that the next proposals are fitted to."""
    _counted: list[Samples] = field(default_factory=list)
    _efficiencies: list[float] = field(default_factory=list)
    """Of the pilot rounds since the last search."""
    _searched: list[Samples] = field(default_factory=list)
    """The last round before each further search."""
    _reason: second_search.Reason | None = None
    _counting: bool = False
    _unfinished: bool = False

    def sample(self, wanted: int) -> Samples:
        """Pilot rounds shape the proposals, and the rounds after them count.

        If a draw lands on something that the proposals missed, its weight swamps the rest. They are
        then refitted to cover it, and the count starts again. A second call adds to the first.
        """
        preset, spent = self.likelihood.preset, sum(each.drawn for each in self._counted)
        patience = preset.patience
        while True:
            if not self._counting:
                self._pilot()
                continue
            remaining = float(wanted)
            if self._counted:
                drawn = Samples.join(self._counted)
                budget = preset.draws_a_sample * max(wanted, tuning.CHEAP.pilot)
                if _enough(drawn, wanted, spent, budget):
                    return drawn
                self.progress("sampling", 0.5 + 0.45 * drawn.effective_size / wanted)
                remaining = tuning.OVERDRAW * (wanted / drawn.efficiency - drawn.drawn)
                afresh = wanted / max(each.efficiency for each in self._rounds)
                improvable = self._counted[-1].efficiency < preset.refit_until
                if remaining > patience * afresh and (
                    spent + afresh < budget or drawn.effective_size < tuning.FEWEST_SAMPLES / 10
                ):
                    self._counted, remaining = [], afresh
                    patience *= tuning.PATIENCE_GROWTH
                if not self._counted or (improvable and remaining > preset.pilot):
                    self._refit()
            size = min(remaining, max(preset.growth * spent, preset.first_share * wanted))
            self._counted.append(self._draw(size))
            spent += self._counted[-1].drawn

    def change(self, likelihood: MarginalLikelihood) -> None:
        """To a more exact one. The proposals serve it too."""
        self.likelihood, self._counted = likelihood, []
        if likelihood.corrected:  # its rounds have one draw a template
            self._rounds = []

    def drift(self, drawn: Samples) -> float:
        """An error of ln Z for modes that may have been missed, which the weights cannot show."""
        if not self._unfinished:
            return 0.0
        steps = np.array([each.ln_mean_weight for each in self._rounds]) - drawn.ln_mean_weight
        return float(np.sqrt(np.mean(steps[np.isfinite(steps)] ** 2)))

    def _draw(self, size: float) -> Samples:
        drawn = draw_samples(self.workers, self.likelihood, self.proposals, size, self.rng)
        self._rounds = [*self._rounds, drawn][-self.likelihood.preset.rounds_fitted :]
        return drawn

    def _refit(self) -> None:
        self.proposals = refit(self.likelihood, self._rounds, self.proposals, self.rng)

    def _pilot(self) -> None:
        """One round that only improves the proposals. The last one starts the count."""
        index = len(self._efficiencies)
        self.progress("adapting", 0.5 - 0.3 * 0.7**index)
        drawn = self._draw(self.likelihood.preset.pilot * (1 + index // tuning.ROUNDS_OF_ONE_SIZE))
        for_tails = 2 * effective_size(ln_design_weights(drawn)) / drawn.drawn
        self._efficiencies.append(min(drawn.efficiency, for_tails))
        self._refit()
        good = self._is_good()
        # Costly templates search as soon as they can tell, to save the rounds spent in travelling.
        early = self.likelihood.preset.emulates and index + 1 == tuning.FIRST_ROUNDS
        searched = (good or (early and not self._searched)) and self._search_again(drawn)
        self._counting = good and not searched
        if self._counting and self.likelihood.templates.multi_component and drawn.effective_size:
            # The search knew nothing of how the signal precesses.
            chosen = resample(drawn.ln_weights, tuning.LOUDEST, self.rng)
            snr = np.sqrt(drawn.draws.norm[chosen].sum(axis=2).mean())
            self.likelihood = self.likelihood.resolving(drawn.points[chosen], snr)

    def _is_good(self) -> bool:
        """Later rounds ask for less: a hard posterior is better sampled at length than refitted."""
        preset, recent = self.likelihood.preset, self._efficiencies[-2:]
        late = len(self._efficiencies) - tuning.FIRST_ROUNDS
        if len(self._efficiencies) >= tuning.MOST_ROUNDS or recent[-1] > preset.ample_efficiency:
            return True
        return late >= 0 and min(recent) > preset.good_efficiency * tuning.LENIENCE**late

    def _search_again(self, drawn: Samples) -> bool:
        """If that is needed, and until two searches running have found no more evidence."""
        given = self.likelihood, self.proposals, self.peaks
        if not self._searched:
            self._reason = second_search.reason_to_search(*given, self.outside, drawn, self.rng)
        if self._reason is None:
            return False
        gains = [_has_gained(*pair) for pair in pairwise([*self._searched, drawn])]
        if gains[-2:] == [False, False]:
            return False
        if len(self._searched) >= self.likelihood.preset.most_searches:
            self._unfinished = self._reason is second_search.Reason.EXCLUDED
            return False
        self.progress("searching again", 0.4)
        self.proposals = second_search.search_again(
            *given, self._reason, self.workers, drawn, self.rng
        )
        self._searched.append(drawn)
        self._efficiencies = []
        if not self.likelihood.preset.emulates:
            self._rounds = []
        return True


def _has_gained(before: Samples, after: Samples) -> bool:
    error = np.hypot(*(max(each.effective_size, 1) ** -0.5 for each in (before, after)))
    return bool(after.ln_mean_weight - before.ln_mean_weight > 2 * error)


def _enough(drawn: Samples, wanted: int, spent: int, budget: int) -> bool:
    """A very hard posterior ends with fewer samples than wanted, and the result says how many."""
    size = drawn.effective_size
    if size >= wanted or (spent > budget and size >= tuning.FEWEST_SAMPLES):
        return True
    if spent > max(budget, tuning.MOST_DRAWS):
        raise Unsupported(f"the fast sampler reached only {size:.0f} effective samples")
    return False
