"""Constraints in a prior. bilby skips those on a parameter that it has not derived; we do not."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from bilby.core.prior import PriorDict

from ..arrays import Columns, Values
from ..errors import InputError, suggestion
from ..priors import support
from ..results.marginal_prior import CELLS, MarginalPrior
from ..sources.parameters import (
    constraint_keys,
    draw_unconstrained,
    fixed_values,
    free_keys,
    with_derived,
    with_distances,
)
from ..theories import Theory

_DRAWS = 200_000


class Constraints:
    def __init__(self, priors: PriorDict, theory: Theory) -> None:
        self._priors, self._theory = priors, theory
        self._users_conversion = priors.conversion_function
        self.keys = constraint_keys(priors)
        self._typical: Columns = {}
        if self.keys:
            draws = draw_unconstrained(priors, 101, np.random.default_rng(0))
            self._typical = {key: np.median(value) for key, value in draws.items()}
            self._typical |= fixed_values(priors)
            known = self.convert(draws)
            for key in set(self.keys) - set(known):
                raise InputError(
                    f"the constraint on {key} would have no effect, because no such parameter "
                    f"can be derived. {suggestion(key, known)}"
                )

    def convert(self, columns: Columns) -> Columns:
        """A conversion function for bilby's priors. Absent parameters take typical values."""
        if not self.keys:
            return columns
        shape = np.broadcast_shapes(*map(np.shape, dict(columns).values()))
        columns = self._typical | dict(columns)
        theirs = self._users_conversion(with_distances(columns))
        converted = with_derived(columns, self._theory) | theirs
        # bilby multiplies in place, into an array of the first value's shape.
        return {k: np.resize(v, shape)[()] for k, v in converted.items()}

    def allow(self, columns: Columns, keys: Collection[str]) -> Values:
        """Which points meet the constraints on these keys."""
        allowed = np.True_
        converted = self.convert(columns) if keys else {}
        for key in keys:
            allowed = allowed & (self._priors[key].prob(converted[key]) > 0)
        return allowed

    def decided_by(self, parameters: Collection[str]) -> list[str]:
        """The constraints that depend on nothing but these parameters."""
        if not self.keys:
            return []
        draws = draw_unconstrained(self._priors, 16, np.random.default_rng(0))
        whole = self.convert(draws)
        part = self.convert({key: draws[key] for key in parameters if key in draws})
        return [key for key in self.keys if np.all(whole[key] == part[key])]

    def involve(self, parameters: Collection[str]) -> bool:
        """Whether any constraint depends on one of these parameters."""
        return self.decided_by({*self._priors} - {*parameters}) != self.keys

    @cached_property
    def _verdicts(self) -> Columns:
        """At draws from the priors, beside the deviations' values."""
        draws = self.convert(draw_unconstrained(self._priors, _DRAWS, np.random.default_rng(0)))
        verdicts = {key: self._priors[key].prob(draws[key]) > 0 for key in self.keys}
        return self._theory.own(draws) | verdicts

    def marginal_prior(self, deviation: str, posterior: pd.DataFrame) -> MarginalPrior:
        prior = self._priors[deviation]
        low, high = support(prior)
        marks = prior.rescale(np.arange(1, 2 * CELLS) / (2 * CELLS))
        edges = [low, *marks[1::2].tolist(), high]
        found = MarginalPrior.unconstrained(edges)
        some = posterior[free_keys(self._priors)][:100].assign(**fixed_values(self._priors))
        grid = {key: np.tile(column, CELLS) for key, column in some.items()}
        grid[deviation] = np.repeat(marks[::2], len(some))

        def by_cell(verdicts: Values) -> list[float]:
            return np.reshape(verdicts, (CELLS, -1)).mean(axis=1).tolist()

        if self._theory.defines("valid"):
            found = replace(found, valid_here=by_cell(with_derived(grid, self._theory)["valid"]))
        if not self.involve([deviation]):
            return found
        values = self._verdicts[deviation]
        allowed = np.all([self._verdicts[key] for key in self.keys], axis=0)
        kept, drawn = (np.histogram(each, edges)[0] for each in (values[allowed], values))
        here = by_cell(self.allow(grid, self.keys))
        return replace(found, allowed=(kept / np.maximum(drawn, 1)).tolist(), allowed_here=here)

    def ln_fraction(self, keys: Collection[str]) -> tuple[float, float]:
        """ln of the share of the prior that meets the constraints on these keys, and its error."""
        if not keys:
            return 0.0, 0.0
        count = np.all([self._verdicts[key] for key in keys], axis=0).sum()
        if count < 100:
            raise InputError(
                f"the constraints on {', '.join(keys)} leave almost none of the prior. "
                "Widen them, or narrow the priors to match."
            )
        return float(np.log(count / _DRAWS)), float(np.sqrt(1 / count - 1 / _DRAWS))
