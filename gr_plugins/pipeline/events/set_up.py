"""From an event and its strain files to an ini file, which is revised if a run shows the need."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ...detectors.conditioning import BELOW_NYQUIST
from ...detectors.network import Segment
from ...detectors.strain import ROLL_OFF
from ...diagnostics.cautions import NO_SIGNAL
from ...errors import Doubt
from ...files import write_text
from ...open_data import Listing
from ...results.stored import Hypothesis
from ...sources import Model
from ...sources.approximants import approximant_name, check_approximant, precesses
from ...sources.parameters import SPINS, TIDES
from ...theories import Theory
from ...theories.registry import GR, theory_names
from ..display import quiet_bilby
from ..ini import as_lines, write_lines
from ..keys import FAST_LIKELIHOODS
from .choice import BLACK_HOLES, NEUTRON_STARS, Choice
from .recordings import Recordings
from .search import find_signal

DEFAULT_THEORIES = ("massive_graviton",)
_GRAVITON_PRIOR = "gr_plugins.priors.UniformInGravitonMass(maximum_mass=1e-21)"
_SPINS = {*SPINS, "phi_12", "phi_jl"}
_MOST_REVISIONS = 4
_NEAR_MERGER = 0.15  # seconds, within which a gate would take too much of the signal
_TIME_ERROR = 0.05  # of a merger that has been found


@dataclass(frozen=True)
class Request:
    """An event to set up. Its settings and priors take the place of those that would be chosen."""

    listing: Listing
    files: Mapping[str, Sequence[Path]]
    approximant: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    priors: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    complete: bool = False
    """Whether its priors stand alone, as a release's do."""

    def __post_init__(self) -> None:
        if self.approximant:
            check_approximant(approximant_name(self.approximant))


class SetUp:
    """The data are read only when they are first needed."""

    def __init__(self, request: Request, folder: Path, choice: Choice | None = None) -> None:
        self.request, self.folder = request, folder
        with quiet_bilby():
            self.choice = choice or find_signal(request.listing, self._recordings)
        self.notes: list[str] = []

    @cached_property
    def _recordings(self) -> Recordings:
        return Recordings.read(self.request.listing, self.request.files)

    def _segment(self) -> Segment:
        segment, given = self._recordings.segment(self.choice), self.request.settings
        keys = "duration", "post_trigger_duration", "sampling_frequency"
        found = {key: given.get(key.replace("_", "-")) for key in keys}
        segment = replace(segment, **{key: float(value) for key, value in found.items() if value})
        highest, ends = BELOW_NYQUIST * segment.sampling_frequency / 2, segment.maximum_frequency
        assert isinstance(ends, dict)
        return replace(segment, maximum_frequency={k: min(v, highest) for k, v in ends.items()})

    def write(self, theories: Sequence[Theory]) -> Path:
        """The ini file, its priors and its data. Paths in it start from its folder."""
        choice, request, segment = self.choice, self.request, self._segment()
        recordings = self._recordings.gated(choice, segment, _TIME_ERROR)
        names, label = recordings.names, request.listing.name
        stars = bool({*TIDES} & {*request.priors}) or (choice.stars and not request.complete)
        default = request.settings.get("waveform-approximant")
        default = default or (NEUTRON_STARS if stars else BLACK_HOLES)
        approximant = approximant_name(request.approximant or default)
        # The ini names one theory, and only one that another process can find.
        named = next((each.name for each in theories if each.name in _installed()), GR)
        model = Model("binary_neutron_star" if stars else "binary_black_hole", named)
        settings = {
            **{"label": label, "detectors": names, "trigger-time": choice.time},
            **{"deltaT": choice.time_window, "duration": segment.duration},
            "post-trigger-duration": segment.post_trigger_duration,
            "sampling-frequency": segment.sampling_frequency,
            "minimum-frequency": {name: segment.band(name)[0] for name in names},
            "maximum-frequency": {name: segment.band(name)[1] for name in names},
            "tukey-roll-off": ROLL_OFF,
            **recordings.write(segment, self.folder / "data" / label),
            **{"data-format": "hdf5", "frequency-domain-source-model": model.path},
            **{"waveform-approximant": approximant, "reference-frequency": 20},
            **{"prior-file": self.folder / "analysis.prior", "enforce-signal-duration": False},
            **{"likelihood-type": FAST_LIKELIHOODS[0], "sampler": "gr_plugins"},
        }
        settings = _overridden(settings, request.settings, names)
        settings["waveform-approximant"] = approximant
        self.notes = [*request.notes, *recordings.notes(choice.time), *choice.revisions]
        write_lines(settings["prior-file"], self._priors(approximant, theories))
        comments = "".join(f"# {' '.join(note.split())}\n" for note in self.notes)
        text = comments + as_lines(relative_to(self.folder, settings))
        return write_text(self.folder / "analysis.ini", text)

    def _priors(self, approximant: str, theories: Sequence[Theory]) -> dict[str, str]:
        priors, given = self.choice.priors(precessing=precesses(approximant)), self.request.priors
        if self.request.complete and ("tilt_1" in given) != ("tilt_1" in priors):
            self.notes.append(f"the priors on the spins are replaced by ones for {approximant}.")
            priors = {key: text for key, text in priors.items() if key in _SPINS}
            given = {key: text for key, text in given.items() if key not in _SPINS}
        elif self.request.complete:
            priors = {}
        if any(p.name == "lambda_g" for each in theories for p in each.parameters):
            priors["lambda_g"] = _GRAVITON_PRIOR
        return {key: text for key, text in {**priors, **given}.items() if text != "None"}

    def revise(self, hypotheses: Sequence[Hypothesis], doubts: Sequence[Doubt]) -> bool:
        """Whether the choice has changed, in answer to what these results show."""
        choice = self.choice
        if len(choice.revisions) >= _MOST_REVISIONS:
            return False
        tries = [self._answer(doubt) for doubt in doubts if doubt.refuses]
        tries += [self._widened(h) for h in hypotheses if h.against_noise.value >= NO_SIGNAL]
        for revised, reason in tries:
            if revised != choice:
                self.choice = replace(revised, revisions=[*choice.revisions, reason])
                return True
        return False

    def _widened(self, hypothesis: Hypothesis) -> tuple[Choice, str]:
        edges = {k: edge for k, edge in hypothesis.record["edges"] if k not in self.request.priors}
        edges = {k: v for k, v in edges.items() if self.choice.widened({k: v}) != self.choice}
        reason = f"the prior on {' and '.join(edges)} was widened for {hypothesis.theory}."
        return self.choice.widened(edges), reason

    def _answer(self, doubt: Doubt) -> tuple[Choice, str]:
        choice, name = self.choice, doubt.detector
        cause = doubt.text.partition(". ")[0].partition(": ")[0]
        if not name:
            longer = replace(choice, longer=choice.longer + 1)
            possible = self._recordings.segment(longer) != self._recordings.segment(choice)
            possible &= "duration" not in self.request.settings
            return longer if possible else choice, f"the segment was lengthened, since {cause}."
        if doubt.time and abs(doubt.time - choice.time) > _NEAR_MERGER:
            glitches = choice.glitches | {name: [*choice.glitches.get(name, ()), doubt.time]}
            return replace(choice, glitches=glitches), f"in an earlier run, {cause}."
        if len({*self._recordings.names} - {*choice.dropped}) < 2:
            return choice, ""
        dropped = choice.dropped | {name: "a run showed its data to be bad"}
        return replace(choice, dropped=dropped), f"in an earlier run, {cause}."


def _installed() -> set[str]:
    return {*theory_names()} - {GR}


def _overridden(
    settings: dict[str, Any], given: Mapping[str, Any], detectors: list[str]
) -> dict[str, Any]:
    """What is given by detector is kept for those in use, and leaves the others their own."""
    merged = dict(settings)
    for key, value in given.items():
        if isinstance(value, dict) and all(len(name) == 2 for name in value):
            own = {name: each for name, each in value.items() if name in detectors}
            value = settings.get(key, {}) | own
        merged[key] = None if value == "None" else value
    return merged


def relative_to(folder: Path, item: Any) -> Any:
    """With its paths starting from this folder, which can then move along with its inputs."""
    if isinstance(item, dict):
        return {key: relative_to(folder, value) for key, value in item.items()}
    if isinstance(item, list):
        return [relative_to(folder, value) for value in item]
    return os.path.relpath(item.resolve(), folder.resolve()) if isinstance(item, Path) else item
