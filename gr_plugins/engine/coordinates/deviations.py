"""Deviations as coordinates: each is the coefficient of its term in the phase.

If a term grows with distance, the coordinate is that of the *effective* value, which gives the same
phase at one reference distance. Templates then do not involve distance, and the user's prior on the
true value is applied afterwards, as a weight.
"""

from collections.abc import Callable

import numpy as np
from bilby.core.prior import LogUniform, Uniform

from ...arrays import Array, Columns, Values
from ...priors import ln_prob, support
from ...problem.problem import Problem
from ...sources.marginalisation import (
    PROBES,
    distance_range,
    effect_depends_on_distance,
    probe_draws,
    probe_frequencies,
)
from ...sources.parameters import free_keys
from ...theories import Binary, Mode, Parameter

_INSPIRAL = 50.0  # Hz
_DOMINANT = Mode(2, 2, 1)


class Deviation:
    """One sampled deviation. If `coupled`, as its value at the reference distance."""

    def __init__(self, problem: Problem, parameter: Parameter, *, coupled: bool) -> None:
        model, priors = problem.model, problem.priors
        self.parameter, self._theory, self.coupled = parameter, model.theory, coupled
        self.true_prior = priors[parameter.name]
        draws, frequency = probe_draws(priors), probe_frequencies(problem.network)
        self.reference_distance = float(np.median(draws["luminosity_distance"]))
        self._alone = {p.name: p.null for p in model.theory.parameters if p.is_deviation}
        size = np.median(np.abs(draws[parameter.name] - parameter.origin))
        self._alone[parameter.name] = parameter.origin + size
        # The example is a binary, and a frequency, at which the theory does change the phase.
        acts = model.effect(frequency, draws | self._alone)[0, 0] != 0
        row = int(np.argmax(acts.sum(axis=0)))
        self._example = {n: np.broadcast_to(draws[n], PROBES)[row] for n in model.arguments}
        acting = frequency[acts[:, row], 0]
        self._frequency = min(acting, key=lambda f: abs(f - _INSPIRAL), default=_INSPIRAL)

        self.name, self.prior = parameter.name, self.true_prior
        """The sampler's prior. Weights undo it, so all that matters is that it reaches as far."""
        nearest, furthest = distance_range(priors)
        scales = self.scale(np.geomspace(nearest, furthest, 64))
        linear = parameter.power is not None and not parameter.origin
        self.coupled = bool(linear and np.all(scales > 0) and np.ptp(scales) > 0)
        if self.coupled:
            self.name, reach = f"{self.name}_effective", np.outer(support(self.prior), scales)
            kind = LogUniform if reach.min() > 0 else Uniform
            self.prior = kind(reach.min(), reach.max(), self.name, unit=parameter.unit)

        # A sensitivity that could vanish, or that turns with the source, would tear the prior.
        others = [p.name for p in model.theory.parameters if p.null is None]
        simple = not (model.theory.defines("change") or model.theory.uses_sky or others)
        found = self._sensitivity(draws | {"luminosity_distance": self.reference_distance})
        self._varies = bool(simple and np.all(found > 0) and np.ptp(found) > 1e-6)
        if self._varies and np.ptp(draws["theta_jn"]):
            self._varies = np.array_equal(
                self._phase(draws), self._phase(draws | {"theta_jn": 0.0})
            )

    def _phase(self, columns: Columns) -> Values:
        binary, values = Binary.from_parameters(columns), self._theory.own(columns | self._alone)
        return self._theory.change(self._frequency, binary, _DOMINANT, **values)[0]

    def scale(self, distance: Values) -> Values:
        """The effective value over the true one."""
        if not self.coupled:
            return np.ones_like(distance)
        there, here = (
            self._phase(self._example | {"luminosity_distance": place})
            for place in (distance, self.reference_distance)
        )
        with np.errstate(invalid="ignore"):  # a theory may change only the amplitude
            ratio = np.abs(np.divide(there, here)) * np.ones_like(distance)
        return ratio ** (1 / self.parameter.exponent)

    def allowed_distances(self, effective: Array, grid: Array) -> Array:
        """For each effective value, two of the grid's distances that enclose all that it allows."""
        low, high = support(self.true_prior)
        values = effective[:, None] / self.scale(grid)
        above, below = values >= low, values <= high
        cells = (above[:, 1:] | above[:, :-1]) & (below[:, 1:] | below[:, :-1])
        return np.column_stack([grid[cells.argmax(1)], grid[::-1][cells[:, ::-1].argmax(1)]])

    def _sensitivity(self, arguments: Columns) -> Values:
        with np.errstate(all="ignore"):  # NaN where only LAL knows the phase
            return np.abs(np.divide(self._phase(arguments), self._phase(self._example)))

    def sensitivity(self, arguments: Callable[[], Columns]) -> Values:
        """The coordinate over the coefficient: this binary's phase over an example binary's."""
        with np.errstate(all="ignore"):
            return self._sensitivity(arguments()) if self._varies else 1.0

    def ln_density(self, coordinate: Array, columns: Columns) -> Array:
        """The coordinate's prior, given the others. `columns` are the points' own."""
        value = columns[self.name]
        slope = (value - self.parameter.origin) / coordinate / self.parameter.exponent
        return ln_prob(self.prior, value) + np.log(np.abs(slope))


def deviations_of(problem: Problem) -> tuple[list[Deviation], bool]:
    """The sampled ones, and whether with them templates need no distance.

    The first gets the best proposals, so that is one whose prior may span decades.
    """
    model, free = problem.model, free_keys(problem.priors)
    sampled = [p for p in model.theory.parameters if p.is_deviation and p.name in free]
    sampled.sort(key=lambda parameter: parameter.exponent == 1)
    depends = effect_depends_on_distance(model, problem.priors, problem.network)
    deviations = [Deviation(problem, parameter, coupled=depends) for parameter in sampled]
    if not depends or (deviations and _stand_in_for_distance(deviations, problem)):
        return deviations, True
    return [Deviation(problem, parameter, coupled=False) for parameter in sampled], False


def _stand_in_for_distance(deviations: list[Deviation], problem: Problem) -> bool:
    draws, frequency = probe_draws(problem.priors), probe_frequencies(problem.network)
    moved = draws | {"luminosity_distance": deviations[0].reference_distance}
    for each in deviations:
        name = each.parameter.name
        moved[name] = draws[name] * each.scale(draws["luminosity_distance"])
    shifted, drawn = (problem.model.effect(frequency, columns) for columns in (moved, draws))
    return np.allclose(shifted, drawn, rtol=1e-9, atol=1e-12 * np.abs(drawn).max())
