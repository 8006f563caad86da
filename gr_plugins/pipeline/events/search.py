"""Finding an event's signal among all masses, near a given time."""

from dataclasses import replace

import numpy as np

from ...engine.survey import Survey, survey
from ...errors import Unusable
from ...open_data import Listing
from ...priors import parse_priors
from ...problem.problem import Problem, exact_likelihood
from ...sources import Model
from ...theories.registry import GR
from .choice import NEUTRON_STARS, Choice
from .recordings import Recordings

_RANGES = (11.0, 250.0), (4.5, 12.0), (1.55, 5.0), (0.85, 1.6)
"""Of chirp mass, from the cheapest to search."""
_LEAST_EVIDENCE = 1.5  # in ln B against noise
_CLEAR = 5.0  # in ln B, beyond which other masses need not be searched
_BESIDE = 0.25  # seconds
_LONGEST_SEARCH = {False: 32, True: 64}  # seconds, for black holes and for neutron stars
_HIGHEST_START = 50.0  # Hz. Data that hold only what lies above are too short to search


def find_signal(listing: Listing, recordings: Recordings) -> Choice:
    """The choice that suits the signal with the most evidence.

    A loud transient in one detector alone would capture the search, so it is first taken for a
    glitch. It is one, unless the signal that remains merges beside it.
    """
    suspects = recordings.lone_transients(listing.gps, listing.time_error)
    if suspects:
        try:
            choice = _search(listing, recordings, suspects, _CLEAR)
        except Unusable:
            return _search(listing, recordings, {}, _LEAST_EVIDENCE)
        apart = {
            name: [time for time in times if abs(time - choice.time) > _BESIDE]
            for name, times in suspects.items()
        }
        if apart == suspects:
            return choice
        suspects = apart
    return _search(listing, recordings, suspects, _LEAST_EVIDENCE)


def _search(
    listing: Listing, recordings: Recordings, glitches: dict[str, list[float]], least: float
) -> Choice:
    hint = listing.chirp_mass

    def distance_from_hint(ends: tuple[float, float]) -> float:
        return abs(np.log(np.clip(hint, *ends) / hint)) if hint else 0.0

    found: list[tuple[Choice, Survey]] = []
    for ends in sorted(_RANGES, key=distance_from_hint):
        if found and _suffices(_best(found)[1], ends):
            continue
        choice = replace(Choice.wide(listing.gps, listing.time_error, *ends), glitches=glitches)
        if problem := _problem(choice, recordings, listing.time_error):
            found.append((choice, survey(problem)))
    if not found:
        raise Unusable(f"the data around GPS {listing.gps:.1f} are too short to hold a signal")
    choice, best = _best(found)
    if not best.ln_bayes_factor > least:
        lightest = min(each.chirp_mass[0] for each, _ in found)
        raise Unusable(
            f"there is no signal within {listing.time_error:g} s of GPS {listing.gps:.1f} in "
            f"{', '.join(recordings.names)}: over chirp masses from {lightest:g} to "
            f"{_RANGES[0][1]:g}, ln B against noise is only {best.ln_bayes_factor:.1f}"
        )
    return choice.narrowed(best.posterior)


def _best(found: list[tuple[Choice, Survey]]) -> tuple[Choice, Survey]:
    return max(found, key=lambda pair: pair[1].ln_bayes_factor)


def _suffices(best: Survey, ends: tuple[float, float]) -> bool:
    """Whether this range need not be searched. A signal from it would show near its edge."""
    low, high = np.quantile(best.posterior["chirp_mass"], [0.03, 0.97])
    return best.ln_bayes_factor > _CLEAR and (low > 1.3 * ends[1] or high < ends[0] / 1.3)


def _problem(choice: Choice, recordings: Recordings, time_error: float) -> Problem | None:
    """GR with aligned spins, in no more data than a search needs."""
    segment = recordings.segment(choice)
    if segment.duration > (longest := _LONGEST_SEARCH[choice.stars]):
        post = segment.post_trigger_duration
        duration, _, lowest = choice.segment(
            segment.band(recordings.names[0])[0], longest - post, post
        )
        lows = {name: max(segment.band(name)[0], lowest) for name in recordings.names}
        segment = replace(segment, duration=duration, minimum_frequency=lows)
    network = recordings.gated(choice, segment, time_error).network(segment)
    if min(ifo.minimum_frequency for ifo in network) > _HIGHEST_START:
        return None
    model = Model("binary_neutron_star" if choice.stars else "binary_black_hole", GR)
    settings = {
        "waveform_approximant": NEUTRON_STARS if choice.stars else "IMRPhenomXAS",
        **{"reference_frequency": 20.0, "catch_waveform_errors": True},
    }
    times = choice.time - time_error, choice.time + time_error
    lines = choice.priors(precessing=False) | {"geocent_time": f"Uniform{times}"}
    return Problem(exact_likelihood(network, model, settings), parse_priors(lines))
