"""Finding where in the prior the likelihood peaks, with no hint of the true parameters.

The phase metric says how many distinguishable templates the prior holds. That many are tried,
spread by the metric, and the loudest climb to the peaks near them.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...arrays import Array, Columns
from ...errors import InputError
from ...sources.baseline import Signal
from .. import tuning
from ..coordinates.spins import ln_normal
from ..histogram import Histogram
from ..likelihood.marginal_likelihood import MarginalLikelihood
from ..proposals.mixture import GaussianMixture
from ..proposals.proposal import Density
from ..workers import Workers


@dataclass(frozen=True)
class Peaks:
    points: Array
    ln_likelihood: Array
    coverage: float
    """The share that was tried of the templates that the search called for."""
    tried: int = 0

    @property
    def snr(self) -> float:
        return float(np.sqrt(2 * self.ln_likelihood.max()))

    @property
    def loudest(self) -> Array:
        return self.points[np.argsort(-self.ln_likelihood)[: tuning.LOUDEST]]


@dataclass(frozen=True)
class FisherApproximation:
    """What the metric says of the posterior near the peaks."""

    gaussians: GaussianMixture
    resolution: float
    """A change of the first coordinate alone that the data can barely tell."""
    from_gr: Density | None = None


class Search:
    tries = tuning.CLIMB_TRIES
    """For each climber, at each step."""
    patience = tuning.CLIMB_PATIENCE
    """The climb ends when this many steps gain less than 1 in ln L."""
    steps_a_metric = 1
    whole = False
    """Whether the metric is that of all components, or of the dominant harmonic alone."""
    step = tuning.METRIC_STEP
    """Of the metric's differences, over the prior's widths."""

    def __init__(self, likelihood: MarginalLikelihood, rng: np.random.Generator) -> None:
        self._likelihood, self._space, self._rng = likelihood, likelihood.intrinsic, rng
        draws = self._space.draw(4096, rng)
        ends = self._space.from_unit(np.outer([1e-4, 1 - 1e-4], np.ones(self._space.dimension)))
        draws = np.vstack([draws, ends])
        self._widths, self._middle = np.ptp(draws, axis=0), np.median(draws, axis=0)
        self._prior_precision = np.diag((self._widths / draws.std(axis=0)) ** 2)

    def metric(self, points: Array) -> Array:
        """The Fisher matrix over SNR², in units of the prior's widths (arXiv:gr-qc/9511032).

        A change of each component's amplitude and phase costs nothing. Nor does one of time within
        its prior.
        """
        count, dimension = points.shape
        steps, moved = self._neighbours(points)
        signal = self._signal(moved)
        shape = count, dimension + 1, signal.phase.shape[1], -1, signal.phase.shape[2]
        envelope = signal.envelope.reshape(shape) * self._likelihood.filter.node_weights**0.5
        phase, own = signal.phase.reshape(shape), np.nan_to_num(envelope[:, -1:])
        slopes = np.nan_to_num((envelope - own) * (own != 0) - 1j * own * (phase - phase[:, -1:]))
        slopes[:, :-1] /= steps[..., None, None, None]
        slopes[:, -1:] = 1j * own * self._time_slope
        power = np.sum(np.abs(own) ** 2, axis=-1, keepdims=True) + 1e-300
        slopes -= own * np.sum(own.conj() * slopes, axis=-1, keepdims=True) / power
        slopes = slopes.reshape(count, dimension + 1, -1).view(float)
        full = slopes @ slopes.mT / power.reshape(count, -1).sum(axis=1)[:, None, None]
        return full[:, :-1, :-1] - full[:, :-1, -1:] * full[:, -1:, :-1] / (full[:, -1:, -1:] + 1)

    def _signal(self, columns: Columns) -> Signal:
        nodes = self._likelihood.filter.nodes
        return self._likelihood.templates.signal(columns, nodes, whole=self.whole).ended(nodes)

    def _linearised(self, points: Array) -> tuple[Array, Array, Array]:
        """By node: the phase, its slopes with time's last, and the share of the power."""
        count, dimension = points.shape
        steps, moved = self._neighbours(points)
        signal = self._signal(moved)
        phase = signal.chirp.reshape(count, dimension + 1, -1)
        weights = self._power_shares(signal.amplitude[dimension :: dimension + 1])

        slopes = np.empty_like(phase)
        slopes[:, :-1] = np.nan_to_num(phase[:, :-1] - phase[:, -1:]) / steps[..., None]
        slopes[:, -1] = self._time_slope
        return phase[:, -1], slopes - slopes @ weights[..., None], weights

    def _power_shares(self, amplitude: Array) -> Array:
        """Of each template's SNR², by node."""
        power = np.nan_to_num(amplitude**2 * self._likelihood.filter.node_weights)
        return power / (power.sum(axis=1, keepdims=True) + 1e-300)

    def covariance(self, points: Array, snr: float) -> Array:
        """Of the posterior near these points, if it and the prior were Gaussian."""
        precision = snr**2 * np.nan_to_num(self.metric(points)) + self._prior_precision
        return np.linalg.inv(precision).mean(axis=0) * np.outer(self._widths, self._widths)

    def _neighbours(self, points: Array) -> tuple[Array, Columns]:
        """The steps, and for each point its neighbour along each coordinate and then itself."""
        dimension = points.shape[1]
        steps = self.step * np.where(points > self._middle, -1, 1)
        moved = points[:, None] + np.eye(dimension + 1, dimension) * (steps * self._widths)[:, None]
        return steps, self._space.parameters(moved.reshape(-1, dimension))

    @property
    def _time_slope(self) -> Array:
        width = np.ptp(self._likelihood.extrinsic.time_range) + 0.01
        return 2 * np.pi * self._likelihood.filter.nodes * width

    def _axes(self, points: Array) -> tuple[Array, Array]:
        stiffness, directions = np.linalg.eigh(self.metric(points))
        return np.maximum(stiffness, 0), directions

    def _spread_by_metric(self) -> tuple[list[Histogram], float]:
        """A density over each quantile that follows the cells, and how many cells there are."""
        edges = np.linspace(0, 1, tuning.QUANTILE_CELLS + 1)
        histograms = [Histogram(edges, np.diff(edges))] * self._space.dimension
        for _ in range(2):
            unit = self._quantiles(histograms, tuning.CELL_PROBES)
            points = self._space.from_unit(unit)
            ln_cells = np.log1p(self._axes(points)[0] / tuning.CELL_WIDTH**2).sum(axis=1) / 2
            ln_cells -= self._space.ln_density(points) + np.log(self._widths).sum()
            is_orientation = self._space.is_orientation
            ln_cells += (ln_normal(points) + np.log(self._widths))[:, is_orientation].sum(axis=1)
            ln_cells -= sum(h.ln_density(u) for h, u in zip(histograms, unit.T, strict=True))
            cells = np.nan_to_num(np.exp(ln_cells), posinf=0) * self._likelihood.templates.allowed(
                points
            )
            cells *= self._arrives(points)
            masses = [np.histogram(u, edges, weights=cells + 1e-9)[0] for u in unit.T]
            even = tuning.EVEN_SHARE
            masses = [(1 - even) * m / m.sum() + even / len(m) for m in masses]
            histograms = [Histogram(edges, m) for m in masses]
        return histograms, float(cells.mean())

    def _arrives(self, points: Array) -> Array:
        """Which templates have some of their power within the data's length of their merger.

        The rest can match no real signal, and a wide prior may hold almost all its cells there.
        """
        nodes = self._likelihood.filter.nodes
        harmonic = self._signal(self._space.parameters(points))
        duration = self._likelihood.problem.network.duration
        near = np.abs(np.gradient(harmonic.chirp, nodes, axis=1)) < 2 * np.pi * duration
        return np.sum(self._power_shares(harmonic.amplitude) * near, axis=1) > tuning.ARRIVING_POWER

    def _quantiles(self, histograms: list[Histogram], size: int) -> Array:
        return np.transpose([h.rescale(self._rng.random(size)) for h in histograms])

    def run(self, workers: Workers) -> Peaks:
        histograms, cells = self._spread_by_metric()
        points, ln_likelihood = np.empty((0, self._space.dimension)), np.empty(0)
        tried, size = 0, tuning.FIRST_TRIES
        while True:
            by_metric = self._space.from_unit(self._quantiles(histograms, size - size // 4))
            tries = np.vstack([by_metric, self._space.draw(size // 4, self._rng)])
            if size > tuning.FIRST_TRIES:
                ranks = np.argsort(-_incoherent(workers, self._rough, tries))
                tries = tries[ranks[: tuning.FIRST_TRIES // 2]]
            values = self._evaluate(workers, tries)
            best = loudest(values)
            points, ln_likelihood = (
                np.vstack([points, tries[best]]),
                np.append(ln_likelihood, values[best]),
            )
            tried += size
            if not ln_likelihood.any():
                raise InputError(
                    "no template in the prior has any signal in the band. "
                    "Check the masses, the constraints and the minimum frequency."
                )
            points, ln_likelihood = self._climb(workers, points, ln_likelihood)
            # A louder signal shows from further away: a chirp's match falls as 1/√distance.
            share = min(1, (tuning.NOISE_SNR**2 / (2 * ln_likelihood.max())) ** 2)
            wanted = tuning.TRIES_PER_CELL * cells * share
            if (left := min(wanted, tuning.MOST_TRIES) - tried) <= 0:
                return Peaks(points, ln_likelihood, min(1.0, tried / max(wanted, 1)), tried)
            size = int(max(min(3 * tried, left, tuning.TRIES_AT_ONCE), tuning.FIRST_TRIES))

    def polish(self, workers: Workers, peaks: Peaks) -> Peaks:
        """Climbs again from a coarser search's peaks, and from far along their ridge."""
        points = peaks.points
        points, ln_likelihood = self._climb(workers, points, self._evaluate(workers, points))
        slid = self._slide(points, peaks.snr)
        slid, there = self._climb(workers, slid, self._evaluate(workers, slid))
        return Peaks(np.vstack([points, slid]), np.append(ln_likelihood, there), peaks.coverage)

    def with_any_orientation(self, peaks: Peaks) -> Peaks:
        """From the prior, since the climbers only wandered in those coordinates."""
        if not (free := self._space.leaves_chirp).any():
            return peaks
        draws = self._space.draw(len(peaks.points), self._rng)
        return replace(peaks, points=np.where(free, draws, peaks.points))

    def _climb(self, workers: Workers, points: Array, ln_likelihood: Array) -> tuple[Array, Array]:
        """Random steps of many sizes along the metric's axes, with noise to keep them spread."""
        rng, history = self._rng, [ln_likelihood.max()]
        shortest, longest = np.log(tuning.CLIMB_RANGE)
        while len(history) < 2 * self.patience or (
            history[-1] - history[-1 - self.patience] > 1 and len(history) < tuning.MOST_CLIMBS
        ):
            count, dimension = points.shape
            if (len(history) - 1) % self.steps_a_metric == 0:
                stiffness, directions = self._axes(points)
            finest = np.log(1 / np.sqrt(2 * np.maximum(ln_likelihood, 0) + 4))[:, None, None]
            dephasing = np.exp(finest * rng.random((count, self.tries, 1)))
            reach = np.exp(rng.uniform(shortest, longest, (count, self.tries, 1)))
            steps = rng.standard_normal((count, self.tries, dimension))
            steps /= np.sqrt(stiffness[:, None] / dephasing**2 + 1 / reach**2)
            tries = points[:, None] + steps @ directions.transpose(0, 2, 1) * self._widths
            values = self._evaluate(workers, tries.reshape(-1, dimension)).reshape(count, -1)
            tries = np.concatenate([tries, points[:, None]], axis=1)
            values = np.column_stack([values, ln_likelihood])
            choice = (
                np.arange(count),
                np.argmax(
                    values + tuning.CLIMB_TEMPERATURE * rng.gumbel(size=values.shape), axis=1
                ),
            )
            points, ln_likelihood = tries[choice], values[choice]
            history.append(max(history[-1], ln_likelihood.max()))
            if len(history) > 2:
                order = np.argsort(-ln_likelihood)[: tuning.CLIMBERS]
                # Climbers far behind give their places to the leaders.
                behind = ln_likelihood[order] < ln_likelihood.max() - tuning.FAR_BEHIND
                behind[: tuning.CLIMBERS // 2] = False
                order[behind] = order[: behind.sum()]
                points, ln_likelihood = points[order], ln_likelihood[order]
                stiffness, directions = stiffness[order], directions[order]
        return points, ln_likelihood

    def _slide(self, points: Array, snr: float) -> Array:
        """Moves each template toward a draw from the prior, by Newton steps that keep its phase.

        A loud signal's ridge is too thin and too curved for random steps to travel along it.
        """
        goals, daring = self._space.draw(len(points), self._rng), np.ones((len(points), 1))
        precision, kept = np.append(np.diag(self._prior_precision), 1), self._linearised(points)[0]
        for stride in tuning.STRIDES:
            phase, slopes, weights = self._linearised(points)
            weighted = snr**2 * slopes * weights[:, None]
            pulls = np.zeros((*slopes.shape[:2], 2))
            pulls[..., :1] = weighted @ np.nan_to_num(kept - phase)[..., None]
            pulls[:, :-1, 1] = precision[:-1] * (goals - points) / self._widths
            stiffness = weighted @ slopes.transpose(0, 2, 1) + np.diag(precision)
            back, onward = np.moveaxis(np.linalg.solve(stiffness, pulls)[:, :-1], 2, 0)
            length = np.linalg.norm(onward, axis=1, keepdims=True) + 1e-300
            onward *= np.minimum(1, stride * daring / length)
            moved = points + (back + onward) * self._widths
            inside = np.isin(np.arange(len(points)), self._likelihood.templates.inside(moved))[
                :, None
            ]
            points, daring = np.where(inside, moved, points), np.where(inside, daring, daring / 3)
        return points

    def fisher(self, peaks: Peaks) -> FisherApproximation:
        """A first guess at the posterior: the metric's ellipsoid at each peak that matters."""
        keep = peaks.ln_likelihood > peaks.ln_likelihood.max() - tuning.PEAK_DEPTH
        points, ln_likelihood = peaks.points[keep], peaks.ln_likelihood[keep]
        # Along a ridge the metric sets no limit. Reach far, and also only as far as the peaks do.
        spread = np.clip(
            tuning.PEAK_SPREAD * points.std(axis=0) / self._widths, 1e-6, tuning.RIDGE_RANGE
        )
        reach = np.repeat([np.full_like(spread, tuning.RIDGE_RANGE), spread], len(points), axis=0)
        reach[:, self._space.is_orientation] = (
            tuning.ANGLE_RANGE / self._widths[self._space.is_orientation]
        )
        precision = self.metric(points) * (np.maximum(ln_likelihood, 0)[:, None, None] / 2 + 1)
        points, ln_likelihood = np.tile(points, (2, 1)), np.tile(ln_likelihood, 2)
        scaled = np.tile(precision, (2, 1, 1)) * reach[:, None] * reach[..., None]
        stiffness, directions = np.linalg.eigh(scaled)
        axes = directions * reach[..., None] / np.sqrt(1 + np.maximum(stiffness, 0))[:, None]
        # QR gives a triangular root without squaring these very thin ellipsoids.
        roots = np.linalg.qr(axes.transpose(0, 2, 1), "r")
        roots = (roots * np.sign(np.diagonal(roots, 0, 1, 2))[..., None]).transpose(0, 2, 1)
        shares = np.exp(tuning.PEAK_POWER * (ln_likelihood - ln_likelihood.max()))
        centre = points[np.argmax(ln_likelihood)]
        means = (points - centre) / self._widths
        mixture = GaussianMixture(
            centre, np.diag(self._widths), shares / shares.sum(), means, roots
        )
        return FisherApproximation(
            mixture, 0.3 * self._widths[0] / np.sqrt(np.median(precision[:, 0, 0]) + 100)
        )

    def _evaluate(self, workers: Workers, points: Array) -> Array:
        return _incoherent(workers, self._likelihood, points)

    @cached_property
    def _rough(self) -> MarginalLikelihood:
        return self._likelihood.rough()


def _incoherent(workers: Workers, likelihood: MarginalLikelihood, points: Array) -> Array:
    calls = [(piece,) for piece in np.array_split(points, 2 * (len(points) // 4096 + 1))]
    return np.concatenate(
        workers.map(MarginalLikelihood.incoherent_ln_likelihood, likelihood, calls)
    )


def loudest(values: Array) -> Array:
    """Which templates start to climb."""
    best = np.argsort(-values)[: 2 * tuning.CLIMBERS]
    return best[np.isfinite(values[best])]
