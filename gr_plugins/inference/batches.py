"""Batches of importance samples, each from its own seed and its own pool of angles."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array, Columns
from .calibration import NarrowedNormal
from .coherent_sum import Effort
from .completion import assemble
from .integrand import Integrand
from .marginal import Picks, draw_pool, marginalise
from .proposal import Part, Proposal
from .weights import effective_size, ln_sum, normalised
from .workers import Workers

BATCH = 1024
_LARGEST_POOL = 2**15
_MOST_TERMS = 2048
_USES_OF_A_POOL_ROW = 16


@dataclass(frozen=True)
class Plan:
    """How to draw: proposals for templates and for angles, and the effort for each template."""

    templates: Proposal
    angles: Proposal
    effort: Effort
    calibration: NarrowedNormal
    kept_templates: tuple[Part, ...] = ()
    kept_angles: tuple[Part, ...] = ()
    """What later searches found. Each refit keeps these, so that it loses none of their modes."""


@dataclass(frozen=True)
class Samples:
    """Weighted templates with their picks. `drawn` also counts those outside the prior."""

    drawn: int
    points: Array
    calibration: Array
    ln_prior_ratio: Array
    ln_flat_weights: Array
    """The templates' weights under a prior that is flat in the deviation's coordinate."""
    picks: Picks
    ln_pool_squares: float
    """ln Σ (the weight that one row of a pool carries)². The pools' noise is shared."""

    @classmethod
    def join(cls, parts: list[Samples]) -> Samples:
        return cls(
            sum(part.drawn for part in parts),
            np.concatenate([part.points for part in parts]),
            np.concatenate([part.calibration for part in parts]),
            np.concatenate([part.ln_prior_ratio for part in parts]),
            np.concatenate([part.ln_flat_weights for part in parts]),
            Picks.join([part.picks for part in parts]),
            ln_sum(np.array([part.ln_pool_squares for part in parts])),
        )

    @cached_property
    def ln_pick_weights(self) -> Array:
        return self.ln_prior_ratio[:, None] + self.picks.ln_weight

    @cached_property
    def ln_weights(self) -> Array:
        return ln_sum(self.ln_pick_weights, axis=1)

    @property
    def ln_mean_weight(self) -> float:
        return float(ln_sum(self.ln_weights) - np.log(self.drawn))

    @property
    def pool_variance(self) -> float:
        return float(np.exp(self.ln_pool_squares - 2 * ln_sum(self.ln_weights)))

    @property
    def effective_size(self) -> float:
        size = effective_size(self.ln_weights)
        return 1 / (1 / size + self.pool_variance) if size else 0.0

    def better_effort(self, effort: Effort, integrand: Integrand) -> Effort:
        """The effort that gives about the most effective samples for the time."""
        concentration = min(float(normalised(self.ln_weights) @ self.picks.concentration), 0.8)
        variance = effort.terms * concentration / (1 - concentration)  # relative, of one term
        # In terms. An oriented template's is overstated, as its rare large terms do the most harm.
        template_cost = 6000 if integrand.oriented else 200
        terms = max(np.sqrt(template_cost * variance), 1.5 * variance)
        detectors = len(integrand.exact.interferometers)
        if terms > 120 and effort.candidates == 1 and detectors > 1:
            return Effort(effort.terms, 8 if detectors == 2 else 32)
        return Effort(
            int(np.clip(terms, 32, min(4 * effort.terms, _MOST_TERMS))), effort.candidates
        )

    def assemble(self, integrand: Integrand, chosen: Array) -> Columns:
        """The parameters of some picks, given by their flat indices."""
        at = np.unravel_index(chosen, self.picks.time.shape)
        picks = self.picks
        return assemble(
            integrand,
            integrand.intrinsic.parameters(self.points[at[0]])
            | integrand.calibration.parameters(self.calibration[at[0]]),
            *(picks.angles[at], picks.time[at], picks.distance[at], picks.deviation[at]),
        )


def _batch(integrand: Integrand, plan: Plan, rng: np.random.Generator) -> Samples:
    points, ln_ratio = plan.templates.draw(integrand.intrinsic, BATCH, rng)
    allowed = integrand.allowed(points)
    points, ln_ratio = points[allowed], ln_ratio[allowed]
    calibration, ln_calibration = plan.calibration.draw(len(points), rng)
    ln_ratio += ln_calibration
    columns = integrand.intrinsic.parameters(points) | integrand.calibration.parameters(calibration)
    rows = BATCH * plan.effort.terms * plan.effort.candidates // _USES_OF_A_POOL_ROW
    pool = draw_pool(integrand, plan.angles, min(rows, _LARGEST_POOL), rng)
    picks, shares, used = marginalise(integrand, columns, len(points), pool, plan.effort, rng)
    ln_weights = ln_ratio + ln_sum(picks.ln_weight, axis=1)
    carried = np.bincount(used.ravel(), (normalised(ln_weights)[:, None] * shares).ravel())
    ln_squares = np.log(carried @ carried + 1e-300) + 2 * ln_sum(ln_weights)
    ln_flat = ln_ratio + picks.ln_likelihood
    if integrand.intrinsic.deviation:
        ln_flat -= integrand.intrinsic.ln_deviation_density(points, columns)
    return Samples(BATCH, points, calibration, ln_ratio, ln_flat, picks, ln_squares)


def draw_samples(workers: Workers, plan: Plan, size: float, rng: np.random.Generator) -> Samples:
    """At least `size` draws, in an even number of batches."""
    streams = rng.spawn(2 * int(np.ceil(size / BATCH / 2)))
    return Samples.join(workers.map(_batch, [(plan, stream) for stream in streams]))
