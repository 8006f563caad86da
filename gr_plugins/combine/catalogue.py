"""All events' likelihoods on one grid of the coefficient, and how far each can be relied on."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import pdtrc

from ..arrays import Array
from ..priors import describe
from ..theories import Parameter
from ..weights import ln_sum, normalised
from .curve import REPLICATES, Curve, Status
from .event import Measurement
from .figures import BayesFactor, ends_left_open, histogram_quantiles, spread
from .samples import coefficient_range, prior_exposure

_MOST_SHARP = 100_000  # points of the grid at steps, cusps and narrow peaks, times events


@dataclass(frozen=True)
class CombinedPrior:
    """A prior on the value, cut to a range of the coefficient."""

    parameter: Parameter
    prior: Any
    low: float
    high: float

    def cdf(self, coefficient: Array) -> Array:
        inside = np.clip(np.append(coefficient, [self.low, self.high]), self.low, self.high)
        exposure = prior_exposure(self.parameter, self.prior, inside)
        return (exposure[:-2] - exposure[-2]) / (exposure[-1] - exposure[-2])

    def quantiles(self, count: int) -> Array:
        ends = self.prior.cdf(self.parameter.value(np.array([self.low, self.high])))
        values = self.prior.rescale(np.linspace(ends[0], ends[1], count + 1)[1:-1])
        return np.unique([self.low, *self.parameter.coefficient(values), self.high])

    @property
    def one_sided(self) -> bool:
        return self.low >= 0 or self.high <= 0

    def __str__(self) -> str:
        if (self.low, self.high) == coefficient_range(self.parameter, self.prior):
            return describe(self.prior)
        low, high = np.sort(self.parameter.value(np.array([self.low, self.high])))
        return f"{describe(self.prior)}, cut to {low:.6g} to {high:.6g}"


def some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def cell_means(ln_values: Array) -> Array:
    """ln of the mean of each neighbouring pair."""
    return np.logaddexp(ln_values[..., 1:], ln_values[..., :-1]) - np.log(2)


class Catalogue:
    """`ln_likelihood` has a row for each event and a column for each of the `edges`."""

    def __init__(
        self, events: Sequence[Measurement], prior: CombinedPrior, rng: np.random.Generator
    ) -> None:
        self.events, self.prior, self.parameter = events, prior, prior.parameter
        self.names = np.array([event.name for event in events])
        curves = [event.curve for event in events]
        self._make_grid()
        self.ln_likelihood = np.array([curve.ln_likelihood(self.edges) for curve in curves])
        self.status = np.array([curve.status(self.edges) for curve in curves])
        self._zero = int(np.searchsorted(self.edges, 0))
        sizes = [curve.samples.effective_size for curve in curves if curve.samples]
        self._misses_by_chance = sum(2 / (size + 1) for size in sizes)
        self._noise = np.zeros((REPLICATES * bool(sizes), *self.ln_likelihood.shape), np.float32)
        for index, curve in enumerate(curves):
            if isinstance(curve, Curve):
                self._noise[:, index] = curve.errors(self.edges)
        self.other_deviations = sorted({name for e in events for name in e.other_deviations})
        self._read_null(rng)

    def under(self, prior: Any) -> Catalogue:
        """The same events on the same grid, under a prior within the range of this one."""
        other = copy.copy(self)
        other.prior = CombinedPrior(
            self.parameter, prior, *coefficient_range(self.parameter, prior)
        )
        other._weigh_cells()
        return other

    @property
    def cut_off(self) -> Array:
        """By event, whether its sampling prior cuts off its likelihood."""
        low, high = self.prior.low, self.prior.high
        # GR's own end of a one-sided prior is no arbitrary cut.
        ends = np.array([low > 0 < self.parameter.exponent or low < 0, high != 0])
        curves = (event.curve for event in self.events)
        return np.array([np.any(ends & c.cut_off & (c.nodes[[0, -1]] != 0)) for c in curves])

    def _make_grid(self) -> None:
        """Fine where any event's likelihood is, and finest where their product peaks."""
        curves = [event.curve for event in self.events]
        nodes = np.concatenate([curve.nodes for curve in curves])
        pooled = np.quantile(nodes, np.linspace(0, 1, 201))
        fixed = [0, *self.prior.quantiles(100), *pooled, *np.linspace(pooled[0], pooled[-1], 150)]
        sharp = np.sort(np.concatenate([curve.sharp for curve in curves]))
        fixed += [*sharp[:: len(sharp) // max(_MOST_SHARP // len(curves), 100) + 1]]
        self.edges = np.unique(fixed)
        for _ in range(4):
            self._weigh_cells()
            total = np.sum([curve.ln_likelihood(self.edges) for curve in curves], axis=0)
            masses = normalised(cell_means(total) + self.ln_prior)
            low, high = histogram_quantiles(self.edges, masses, [1e-6, 1 - 1e-6])
            inside = np.flatnonzero((self.edges > low) & (self.edges < high))
            first = max(np.searchsorted(self.edges, low) - 1, 0)
            span = np.linspace(
                self.edges[first], self.edges[min(first + len(inside) + 1, len(masses))], 150
            )
            levels = np.linspace(0.005, 0.995, 60)
            self.edges = np.unique(
                [*fixed, *span, *histogram_quantiles(self.edges, masses, levels)]
            )
            if len(inside) > 40:
                break
        if self.parameter.exponent < 0:
            self.edges = self.edges[self.edges >= 0]
        self._weigh_cells()

    def _weigh_cells(self) -> None:
        with np.errstate(divide="ignore"):
            self.ln_prior = np.log(np.maximum(np.diff(self.prior.cdf(self.edges)), 0))

    def _read_null(self, rng: np.random.Generator) -> None:
        """ln L(GR): from the curve where samples reach it, then from evidences, then a limit."""
        self.ln_null = self.ln_likelihood[:, self._zero].copy()
        self._null_noise = self._noise[:, :, self._zero].astype(float)
        self.null_status = self.status[:, self._zero].copy()
        self.null_from_evidence = np.array([event.curve.anchored for event in self.events])
        for index, event in enumerate(self.events):
            if event.other_deviations:  # the curve's zero is not GR
                self.null_status[index] = Status.UNEXPLORED
            error = np.inf if self.null_status[index] else spread(self._null_noise[:, index])
            if event.ln_null and event.ln_null.error < error / 2:
                self.ln_null[index], self.null_status[index] = event.ln_null.value, Status.KNOWN
                self._null_noise[:, index] = rng.normal(0, event.ln_null.error, len(self._noise))
                self.null_from_evidence[index] = True
        missed = self.null_status == Status.TAIL
        self._null_extrapolated = missed & self.few_and_near(missed, np.zeros(1))
        if self._null_extrapolated.any():
            self.null_status[missed] = Status.KNOWN
            return
        for index in np.flatnonzero(missed):
            self.ln_null[index] = self._fitted(index).ln_ceiling(np.zeros(1))[0]
            self._null_noise[:, index] = 0

    @property
    def ln_at_gr(self) -> Array:
        """For GR's quantile, the curve's own value: an evidence's error would pass for a slope."""
        known = self.status[:, self._zero] == Status.KNOWN
        return np.where(known, self.ln_likelihood[:, self._zero], self.ln_null)

    def _fitted(self, index: int) -> Curve:
        curve = self.events[index].curve
        assert isinstance(curve, Curve)
        return curve

    def few_and_near(self, missed: Array, x: Array) -> bool:
        """Whether the events whose samples miss x (one for all, or one each) can still be used.

        Among a thousand events, some will miss any value. If they are few, and the miss is within
        the short reach of their fits, the errors of those fits cover it.
        """
        count, events = int(missed.sum()), len(missed)
        by_chance = count <= events / 20 and pdtrc(count - 1, self._misses_by_chance) > 1e-3
        if count and not (by_chance or count <= events / 50):
            return False
        x = np.broadcast_to(x, events)
        reach = {index: self._fitted(index).reach for index in np.flatnonzero(missed)}
        return all(low <= x[index] <= high for index, (low, high) in reach.items())

    def replicates(self) -> Iterator[tuple[Array, Array]]:
        """`ln_likelihood` and `ln_null` again, with each draw of their errors added."""
        for noise, null_noise in zip(self._noise, self._null_noise, strict=True):
            yield self.ln_likelihood + noise, self.ln_null + null_noise

    def trouble(self, masses: Array) -> str:
        """Why posteriors with these masses by cell, for all events or by event, are unsound."""
        unexplored = self._share(Status.UNEXPLORED, masses) > 0.01
        if unexplored.any():
            return (
                f"the sampling prior of {some(self.names[unexplored].tolist())} cut off a "
                "likelihood that is needed beyond it. Narrow the prior, or sample more widely"
            )
        if (missed := self._missed(masses)).any() and not self._extrapolated(masses).any():
            return (
                f"the samples of {some(self.names[missed].tolist())} do not reach where the "
                "prior and the other events put the value. If the events agree, more samples of "
                "those would mend it"
            )
        return ""

    def _share(self, status: Status, masses: Array) -> Array:
        worse_end = np.maximum(self.status[:, 1:], self.status[:, :-1])
        return np.sum((worse_end == status) * masses, axis=1)

    def _missed(self, masses: Array) -> Array:
        return self._share(Status.TAIL, masses) > (0.25 if len(self.events) < 20 else 0.5)

    def _extrapolated(self, masses: Array) -> Array:
        missed, median = self._missed(masses), histogram_quantiles(self.edges, masses, [0.5])
        return missed & self.few_and_near(missed, median[..., 0])

    @property
    def extrapolated(self) -> Array:
        """By event, whether its curve is used beyond its samples, at GR or the shared value."""
        shared = self.posterior(self.ln_likelihood.sum(axis=0))
        return self._null_extrapolated | self._extrapolated(shared)

    def open_ends(self, ln_likelihood: Array) -> list[tuple[str, ...]]:
        """For each row, the sides on which only the prior ends a posterior of the value."""
        inner = self.prior.quantiles(100)[[1, -2]]  # a prior's thin tails may hold no samples
        low, high = np.sort(self.parameter.value(inner))
        return ends_left_open(self.edges, ln_likelihood, low, high, self.parameter)

    def bayes_factor(self, value: float, replicates: Any) -> BayesFactor:
        """A sound ln Z minus Σ `ln_null`, qualified by how well the nulls are known."""
        error = float(spread(replicates)) if len(replicates) else 0.0
        if (unexplored := self.null_status == Status.UNEXPLORED).any():
            if self.other_deviations:
                return BayesFactor.none(f"{self._not_gr}. Give a GR result for each event too")
            return BayesFactor.none(
                f"the sampling prior of {some(self.names[unexplored].tolist())} reaches neither "
                "GR nor a plateau toward it"
            )
        if (beyond := self.null_status == Status.TAIL).any():
            reason = f"GR lies beyond the last sample of {some(self.names[beyond].tolist())}"
            return BayesFactor(float(value), error, "lower limit", reason)
        return BayesFactor(float(value), error)

    @property
    def _not_gr(self) -> str:
        others = " and ".join(self.other_deviations)
        return f"the runs also deviate in {others}, so {self.parameter.name} alone cannot give GR"

    def if_null_is_gr(self, factor: BayesFactor) -> BayesFactor:
        """For a method that ties the events together in this one deviation."""
        return BayesFactor.none(self._not_gr) if self.other_deviations else factor

    def ln_ratio_ceilings(self) -> Array:
        """Upper limits on ln L(x) − ln L(GR), by event and edge. Infinite where there is none."""
        ceilings = self.ln_likelihood - self.ln_null[:, None]
        for index, (status, event) in enumerate(zip(self.status, self.events, strict=True)):
            if self.null_status[index] == Status.KNOWN:
                if (tail := status == Status.TAIL).any():
                    ceilings[index, tail] = (
                        self._fitted(index).ln_ceiling(self.edges[tail]) - self.ln_null[index]
                    )
                ceilings[index, status == Status.UNEXPLORED] = np.inf
            else:
                # Further from the samples than GR is, the likelihood is no higher than GR's.
                further = self.edges * np.median(event.curve.nodes) <= 0
                in_tail = self.null_status[index] == Status.TAIL
                ceilings[index] = np.where(further & in_tail, 0, np.inf)
        return ceilings

    def ln_evidence(self, ln_likelihood: Array) -> Array:
        """Under the combined prior, along the last axis."""
        allowed = np.isfinite(self.ln_prior)
        return ln_sum(cell_means(ln_likelihood)[..., allowed] + self.ln_prior[allowed], axis=-1)

    def upper_limit(self, ln_ceiling: float, reason: str) -> BayesFactor:
        if np.isfinite(ln_ceiling):
            return BayesFactor(float(ln_ceiling), 0.0, "upper limit", reason)
        return BayesFactor.none(reason)

    def posterior(self, ln_likelihood: Array) -> Array:
        """Masses by cell under the combined prior, along the last axis."""
        ln_masses = cell_means(ln_likelihood) + self.ln_prior
        return np.exp(ln_masses - ln_sum(ln_masses, axis=-1)[..., None])
