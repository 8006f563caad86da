"""Every use of a private name of bilby or bilby_pipe. tests/test_bilby_internals.py holds each."""

import copy
import sys
from argparse import Action, ArgumentParser
from collections.abc import Iterator
from types import FrameType
from typing import Any, ClassVar

from bilby.core.prior import Prior
from bilby.core.result import Result
from bilby.core.sampler.base_sampler import NestedSampler
from bilby.gw import GravitationalWaveTransient, WaveformGenerator

from .arrays import Array

_CALL_DEPTH = 10


def callers[T](kind: type[T]) -> Iterator[tuple[FrameType, T]]:
    """The methods of such objects that are waiting for this call, nearest first.

    bilby tells a source model nothing about its caller.
    """
    frame: FrameType | None = sys._getframe(1)
    for _ in range(_CALL_DEPTH):
        if frame is None:
            return
        if frame.f_code.co_varnames[:1] == ("self",) and isinstance(frame.f_locals["self"], kind):
            yield frame, frame.f_locals["self"]
        frame = frame.f_back


def forget_last_waveform(generator: WaveformGenerator) -> None:
    """It would answer the same parameters with the waveform that it made last."""
    generator._cache = dict.fromkeys(generator._cache)


def with_waveform_arguments(
    likelihood: GravitationalWaveTransient, changes: dict[str, Any]
) -> GravitationalWaveTransient:
    likelihood, generator = copy.copy(likelihood), copy.copy(likelihood.waveform_generator)
    generator.waveform_arguments = generator.waveform_arguments | changes
    forget_last_waveform(generator)
    likelihood.waveform_generator = generator
    return likelihood


def marginalised_distances(likelihood: GravitationalWaveTransient) -> Array:
    """The grid that it sums over."""
    return likelihood._distance_array


def declare_marginalised(likelihood: GravitationalWaveTransient, keys: list[str]) -> None:
    """So that bilby refuses to sample these, and restores their priors in the result."""
    likelihood._marginalized_parameters = keys
    for key in keys:
        flag = {"luminosity_distance": "distance", "geocent_time": "time"}.get(key, key)
        setattr(likelihood, f"{flag}_marginalization", True)


def saved_contents(result: Result) -> dict[str, Any]:
    """What `save_to_file` would write."""
    names = {"__module__": result.__module__, "__name__": type(result).__name__}
    return result._get_save_data_dictionary() | names


def split_arguments(text: str) -> dict[str, str]:
    """As bilby's parser splits the arguments of a prior."""
    return Prior._split_repr(text)


def parser_actions(parser: ArgumentParser) -> list[Action]:
    return parser._actions


class Sampler(NestedSampler):
    """Gives public names to the hooks that we need, and never returns a cached result."""

    default_kwargs: ClassVar[dict[str, Any]]

    def translate(self, settings: dict[str, Any]) -> None:
        """Edits the user's settings before they are checked."""

    def check(self, settings: dict[str, Any]) -> None:
        """In place of bilby's check, which drops a setting that it does not know."""

    def _translate_kwargs(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        self.translate(kwargs)
        return super()._translate_kwargs(kwargs)

    def _verify_kwargs_against_default_kwargs(self) -> None:
        self.check(self.kwargs)

    def _check_cached_result(self, result_class: type | None = None) -> None:
        # bilby's comparison misses a changed prior range or changed data.
        self.cached_result = None
