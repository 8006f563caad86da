"""What a reader of a finished run should know before trusting its numbers."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd

from ..detectors.network import is_simulated
from ..engine.sampling.outside import OutsideFit
from ..errors import Doubt, Refused, unless_it_fails
from ..problem.problem import Problem
from ..results.stored import Hypothesis
from ..sources.marginalisation import probe_draws, probe_frequencies
from ..sources.parameters import DISTANCES, MASSES, free_keys
from .noise_checks import misfits
from .segment import cut_signals

NO_SIGNAL = 3.0  # in ln B against noise
_OUT_OF_REACH = 50.0  # in ln L. Noise gives each detector about 5 more alone than in a network
_CHOSEN = (*MASSES, *DISTANCES, "chi_1", "chi_2", "a_1", "a_2", "lambda_1", "lambda_2")
_MOST_INVALID = 0.05
_EXTREME_SPIN = 0.89


def failed_checks(problems: Sequence[Problem], hypotheses: Sequence[Hypothesis]) -> list[Doubt]:
    """Ways in which the data are not what the likelihood assumes."""
    network, posteriors = problems[0].exact.interferometers, [h.posterior for h in hypotheses]

    def noise() -> Iterator[Doubt]:
        # In simulated noise a misfit can only be the injection's, which may be what is studied.
        simulated = is_simulated(network)
        for doubt in misfits([problem.exact for problem in problems], posteriors):
            yield doubt._replace(refuses=doubt.refuses and not simulated)

    def segment() -> Iterator[Doubt]:
        on_purpose = any(ifo.meta_data.get("injection_wraps") for ifo in network)
        for problem, hypothesis in zip(problems, hypotheses, strict=True):
            if hypothesis.against_noise.value >= NO_SIGNAL:
                yield Doubt(
                    cut_signals(problem.exact, problem.model, hypothesis.posterior), not on_purpose
                )

    doubts = unless_it_fails("the check of the residuals", noise, Doubt)
    doubts += unless_it_fails("the check of the signals' length", segment, Doubt)
    return [doubt for doubt in doubts if doubt.text]


def refusals(doubts: Sequence[Doubt], accepted: bool) -> list[Doubt]:
    """Those that reject the results, unless the user has `accepted` them."""
    return [doubt for doubt in doubts if doubt.refuses and not accepted]


def refuse(doubts: Sequence[Doubt], remedy: str, set_aside: Callable[[], object]) -> None:
    """If any of them calls for it. `set_aside` saves the results, and says where."""
    for doubt in doubts:
        if doubt.refuses:
            where = f" The results are in {kept}." if (kept := set_aside()) else ""
            raise Refused(f"{doubt.text}{where} To accept them anyway, {remedy}.", doubt)


def cautions(problems: Sequence[Problem], hypotheses: Sequence[Hypothesis]) -> list[str]:
    """Doubts about the priors and the search. GR comes first, if it was run."""
    return [
        *unless_it_fails("the look outside the priors", lambda: _outside(hypotheses[0]), str),
        *unless_it_fails("the check of the priors", lambda: _inside(problems, hypotheses), str),
    ]


def _loudest(hypothesis: Hypothesis) -> float:
    """On the search's scale, in which each detector fits a little more of the noise."""
    coherent = hypothesis.posterior["log_likelihood"].max()
    detectors = len(hypothesis.posterior.filter(like="_optimal_snr").columns)
    return hypothesis.record.get("search_ln_likelihood", coherent + 2 * detectors)


def better_fit_outside(hypothesis: Hypothesis) -> OutsideFit | None:
    """A GR signal that the priors exclude, if the run came across one."""
    outside = hypothesis.record.get("outside")
    return fit if outside and (fit := OutsideFit(**outside)).beats(_loudest(hypothesis)) else None


def _outside(hypothesis: Hypothesis) -> Iterator[str]:
    if signal := better_fit_outside(hypothesis):
        yield (
            f"a GR signal of chirp mass {signal.chirp_mass:.3g} fits the data better, by "
            f"{signal.ln_likelihood - _loudest(hypothesis):.0f} in ln L, than any under "
            f"{hypothesis.theory} that the priors allow. Widen the priors on the masses and spins."
        )


def _inside(problems: Sequence[Problem], hypotheses: Sequence[Hypothesis]) -> Iterator[str]:
    if max(each.against_noise.value for each in hypotheses) < NO_SIGNAL:
        tried = "any hypothesis" if len(problems) > 1 else problems[0].model.theory_name
        yield (
            f"the data show no clear signal under {tried}, so the posterior mostly repeats the "
            "prior. Check the trigger time and the priors."
        )
        return
    for problem, hypothesis in zip(problems, hypotheses, strict=True):
        theory, record, posterior = hypothesis.theory, hypothesis.record, hypothesis.posterior
        incoherent = record.get("search_ln_likelihood", 0)
        best = posterior["log_likelihood"].max()
        if 0.99 * incoherent - best > _OUT_OF_REACH:
            yield (
                f"under {theory}, the detectors one by one allow ln L = {incoherent:.0f}, and the "
                f"posterior reaches only {best:.0f}. The priors on distance, direction or time may "
                "exclude the signal, or a detector's timing may be wrong. Check those."
            )
        if (coverage := record.get("search_coverage", 1)) < 1:
            yield (
                f"the search under {theory} tried only {coverage:.0%} of the templates that so "
                "wide a prior needs, and may have missed a weak signal. Narrow the prior."
            )
        if (hypothesis.invalid_share or 0) > _MOST_INVALID:
            yield (
                f"{hypothesis.invalid_share:.0%} of the posterior under {theory} lies where that "
                "theory is not valid. To leave it out, add the prior valid = Constraint(0.5, 2)."
            )
        if _only_rescales(problem):
            yield (
                f"{theory} only scales the amplitude, as the distance does, so its bound comes "
                "from the prior on distance. Fix the distance or redshift, if it is known."
            )
        for key, edge in edges_pressed(problem, posterior):
            yield f"under {theory}, {key} piles up at its prior's edge, {edge:.12g}. Widen it."


def _only_rescales(problem: Problem) -> bool:
    model, priors = problem.model, problem.priors
    if {*DISTANCES}.isdisjoint(free_keys(priors)) or not model.theory.defines("amplitude"):
        return False
    phase, size = model.effect(probe_frequencies(problem.network), probe_draws(priors))
    return size.any() and not phase.any() and not np.ptp(size, axis=(0, 1)).any()


def edges_pressed(problem: Problem, posterior: pd.DataFrame) -> Iterator[tuple[str, float]]:
    """Edges of choice, not of physics, against which the likelihood is still rising."""
    nulls = {parameter.name: parameter.null for parameter in problem.model.theory.parameters}
    for key in free_keys(problem.priors):
        if key not in (*_CHOSEN, *problem.model.deviations) and not key.endswith("_time"):
            continue
        prior, values = problem.priors[key], posterior[key].to_numpy()
        reach = 0.3 * values.std()
        natural = {0, np.inf, -np.inf, {"mass_ratio": 1, "symmetric_mass_ratio": 0.25}.get(key)}
        for edge, end in ((prior.minimum, 0), (prior.maximum, 1)):
            inner = edge + reach * (1 - 2 * end)
            near = np.mean(np.abs(values - edge) < reach)
            extreme = key.startswith(("chi_", "a_")) and abs(edge) >= _EXTREME_SPIN
            if edge in natural or edge == nulls.get(key) or extreme or near < 0.15:
                continue
            # A prior that itself piles up there is no sign of trouble.
            if abs(prior.cdf(np.array([inner]))[0] - end) < near / 4:
                yield key, float(edge)
