"""The prior over templates: all that is sampled and not integrated out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from bilby.core.prior import Prior

from ...arrays import Array, Columns
from ...problem.problem import Problem
from ...sources.baseline import Signal
from ...sources.marginalisation import effect_depends_on_inclination
from .calibration import Calibration
from .intrinsic import IntrinsicSpace


@dataclass(frozen=True)
class Templates:
    problem: Problem
    orders: Array
    """The m of each of a template's components."""
    intrinsic: IntrinsicSpace
    calibration: Calibration

    @classmethod
    def of(cls, problem: Problem) -> Templates:
        model, settings = problem.model, problem.settings
        turns = effect_depends_on_inclination(model, problem.priors, problem.network)
        one = model.baseline.is_one_component(settings) and not (turns or model.theory.uses_sky)
        orders = np.array([2] if one else model.orders(settings))
        intrinsic = IntrinsicSpace(problem, multi_component=not one, turns=turns)
        return cls(problem, orders, intrinsic, Calibration(problem.network, problem.priors))

    @property
    def multi_component(self) -> bool:
        return len(self.orders) > 1

    @property
    def priors(self) -> dict[str, Prior]:
        return self.intrinsic.priors | self.calibration.priors

    @cached_property
    def constraints(self) -> list[str]:
        """Those that a template alone decides."""
        return self.problem.constraints.decided_by(self.intrinsic.priors)

    @property
    def late_constraints(self) -> set[str]:
        """Those that can be applied only once the extrinsic parameters are drawn."""
        return {*self.problem.constraints.keys} - {*self.constraints}

    def allowed(self, points: Array) -> Array:
        """Which templates meet `constraints`."""
        columns = self.intrinsic.parameters(points) if self.constraints else {}
        verdict = self.problem.constraints.allow(columns, self.constraints)
        return np.broadcast_to(verdict, len(points))

    def inside(self, points: Array) -> Array:
        """The indices of the templates that lie in the prior."""
        inside = np.flatnonzero(np.isfinite(self.intrinsic.ln_density(points)))
        return inside[self.allowed(points[inside])]

    def signal(self, columns: Columns, nodes: Array, *, whole: bool) -> Signal:
        """Unless `whole`, the dominant harmonic alone, without precession."""
        model, arguments = self.problem.model, self.intrinsic.template_arguments(columns)
        make = model.components if whole and self.multi_component else model.harmonic
        return make(nodes, arguments, self.problem.settings)
