"""Priors whose unit cube has the posterior's ridge straight, for samplers that walk in that cube.

A random walk tuned on the broad part of a posterior cannot follow a thin curved ridge, and loses
it. Here each quantile is shifted, round the ends of its range, by a function of the parameters
before it. Any such shift leaves the prior exactly as it is.
"""

import copy
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..arrays import Columns, Values
from ..engine.coordinates.intrinsic import IntrinsicSpace
from ..engine.proposals.triangular_map import TriangularMap


class ShearedPriors:
    """`posterior` is called, once, when the first quantile is rescaled."""

    def __init__(self, space: IntrinsicSpace, posterior: Callable[[], Columns]) -> None:
        self._space, self._posterior = space, posterior
        self._originals = list(space.priors.values())
        self._latest = np.full(space.dimension, 0.5)

    def priors(self) -> dict[str, Any]:
        """Copies that keep their classes, so that results store them as the user wrote them."""
        copies = {key: copy.copy(prior) for key, prior in self._space.priors.items()}
        for index, prior in enumerate(copies.values()):
            prior.rescale = partial(self._rescale, index)
        return copies

    def _feature(self, index: int, quantile: Values, value: Values) -> Values:
        deviations = self._space.deviations
        return (
            deviations[index].parameter.coefficient(value) if index < len(deviations) else quantile
        )

    @cached_property
    def _map(self) -> TriangularMap:
        posterior = self._posterior()
        features = np.column_stack(
            [
                self._feature(index, prior.cdf(posterior[key]), posterior[key])
                for index, (key, prior) in enumerate(self._space.priors.items())
            ]
        )
        return TriangularMap.fit(
            features, np.full(len(features), 1 / len(features)), straight_too=True
        )

    def _rescale(self, index: int, quantile: Values) -> Values:
        if np.ndim(quantile):  # only a sampler's single points come in order
            return self._originals[index].rescale(quantile)
        if index in self._map.polynomials:
            predicted = self._map.centre[index] + self._map.offset(self._latest[None], index)[0]
            quantile = (quantile + predicted - 0.5) % 1
        value = self._originals[index].rescale(quantile)
        self._latest[index] = self._feature(index, quantile, value)
        return value
