"""Finding where in the prior the data are loud, with no hint of the true parameters.

The phase metric says how many distinguishable templates the prior holds. That many are tried,
spread by the metric, and the loudest climb to the peaks near them.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array, Columns
from ..errors import InputError
from ..sources.baseline import Harmonic
from .integrand import Integrand
from .mixture import GaussianMixture, Histogram
from .proposal import Density
from .spins import ln_normal
from .workers import Workers

_CELL_WIDTH = 1.7  # rms phase, in radians, across a cell whose edges match its centre to 0.7
_TRIES_PER_CELL = 4
_FIRST_TRIES = 2048
_MOST_TRIES = 3_000_000
_CLIMBERS = 96
_STRIDES = (0.1,) * 14 + (0.0,) * 3  # of the prior's widths. The last only return to the ridge
_NOISE_SNR = 9.0  # a signal that shows this loudly stands clear of all noise peaks
_COARSE_SNR = 50.0  # above this, the errors of the first filter move the peak


@dataclass(frozen=True)
class Peaks:
    points: Array
    loudness: Array
    coverage: float
    """The share that was tried of the templates that the search called for."""
    tried: int = 0

    @property
    def snr(self) -> float:
        return float(np.sqrt(2 * self.loudness.max()))

    @property
    def loudest(self) -> Array:
        return self.points[np.argsort(-self.loudness)[:16]]


@dataclass(frozen=True)
class Sketch:
    """What the metric says of the posterior near the peaks."""

    gaussians: GaussianMixture
    grain: float
    """A change of the first coordinate alone that the data can barely tell."""
    from_gr: Density | None = None


class Search:
    tries = 6
    """For each climber, at each step."""
    patience = 2
    """The climb ends when this many steps gain less than 1 in ln L."""

    def __init__(self, integrand: Integrand, rng: np.random.Generator) -> None:
        self._integrand, self._space, self._rng = integrand, integrand.intrinsic, rng
        draws = self._space.draw(4096, rng)
        ends = self._space.from_unit(np.outer([1e-4, 1 - 1e-4], np.ones(self._space.dimension)))
        draws = np.vstack([draws, ends])
        self._widths, self._middle = np.ptp(draws, axis=0), np.median(draws, axis=0)
        self._prior_precision = np.diag((self._widths / draws.std(axis=0)) ** 2)

    def metric(self, points: Array) -> Array:
        """The covariance over frequency of the phase's slopes, in units of the prior's widths.

        A change of phase, and one of time within its prior, cost nothing.
        """
        _, slopes, weights = self._linearised(points)
        return self._without_time(slopes * weights[:, None] @ slopes.transpose(0, 2, 1))

    def _linearised(self, points: Array) -> tuple[Array, Array, Array]:
        """By node: the phase, its slopes with time's last, and the share of the power."""
        count, dimension = points.shape
        steps, moved = self._neighbours(points, 1e-7)
        harmonic = self._integrand.harmonic(moved)
        phase = harmonic.phase.reshape(count, dimension + 1, -1)
        weights = self._power_shares(harmonic, slice(dimension, None, dimension + 1))

        slopes = np.empty_like(phase)
        slopes[:, :-1] = np.nan_to_num(phase[:, :-1] - phase[:, -1:]) / steps[..., None]
        slopes[:, -1] = self._time_slope
        return phase[:, -1], slopes - slopes @ weights[..., None], weights

    def _power_shares(self, harmonic: Harmonic, rows: slice = slice(None)) -> Array:
        """Of each of those templates' SNR², by node."""
        nodes = self._integrand.filter.nodes
        power = harmonic.amplitude[rows] ** 2 * self._integrand.filter.node_weights
        power = np.nan_to_num(power * (nodes <= harmonic.last_frequency[rows, None]))
        return power / (power.sum(axis=1, keepdims=True) + 1e-300)

    def covariance(self, points: Array, snr: float) -> Array:
        """Of the posterior near these points, if it and the prior were Gaussian."""
        precision = snr**2 * np.nan_to_num(self.metric(points)) + self._prior_precision
        return np.linalg.inv(precision).mean(axis=0) * np.outer(self._widths, self._widths)

    def _neighbours(self, points: Array, step: float) -> tuple[Array, Columns]:
        """The steps, and for each point its neighbour along each coordinate and then itself."""
        dimension = points.shape[1]
        steps = step * np.where(points > self._middle, -1, 1)
        moved = points[:, None] + np.eye(dimension + 1, dimension) * (steps * self._widths)[:, None]
        return steps, self._space.parameters(moved.reshape(-1, dimension))

    @property
    def _time_slope(self) -> Array:
        width = np.ptp(self._integrand.extrinsic.time_range) + 0.01
        return 2 * np.pi * self._integrand.filter.nodes * width

    @staticmethod
    def _without_time(full: Array) -> Array:
        with_time = full[:, :-1, -1:]
        return full[:, :-1, :-1] - with_time * full[:, -1:, :-1] / (full[:, -1:, -1:] + 1)

    def _axes(self, points: Array) -> tuple[Array, Array]:
        stiffness, directions = np.linalg.eigh(self.metric(points))
        return np.maximum(stiffness, 0), directions

    def _spread_by_metric(self) -> tuple[list[Histogram], float]:
        """A density over each quantile that follows the cells, and how many cells there are."""
        edges = np.linspace(0, 1, 25)
        histograms = [Histogram(edges, np.diff(edges))] * self._space.dimension
        for _ in range(2):
            unit = self._quantiles(histograms, 384)
            points = self._space.from_unit(unit)
            ln_cells = np.log1p(self._axes(points)[0] / _CELL_WIDTH**2).sum(axis=1) / 2
            ln_cells -= self._space.ln_density(points) + np.log(self._widths).sum()
            unheard = self._space.unheard
            ln_cells += (ln_normal(points) + np.log(self._widths))[:, unheard].sum(axis=1)
            ln_cells -= sum(h.ln_density(u) for h, u in zip(histograms, unit.T, strict=True))
            cells = np.nan_to_num(np.exp(ln_cells), posinf=0) * self._integrand.allowed(points)
            cells *= self._arrives(points)
            masses = [np.histogram(u, edges, weights=cells + 1e-9)[0] for u in unit.T]
            histograms = [Histogram(edges, 0.8 * m / m.sum() + 0.2 / 24) for m in masses]
        return histograms, float(cells.mean())

    def _arrives(self, points: Array) -> Array:
        """Which templates have a tenth of their power within the data's length of their merger.

        The rest can match no real signal, and a wide prior may hold almost all its cells there.
        """
        harmonic = self._integrand.harmonic(self._space.parameters(points))
        nodes = self._integrand.filter.nodes
        duration = self._integrand.exact.interferometers.duration
        near = np.abs(np.gradient(harmonic.phase, nodes, axis=1)) < 2 * np.pi * duration
        return np.sum(self._power_shares(harmonic) * near, axis=1) > 0.1

    def _quantiles(self, histograms: list[Histogram], size: int) -> Array:
        return np.transpose([h.rescale(self._rng.random(size)) for h in histograms])

    def run(self, workers: Workers) -> Peaks:
        histograms, cells = self._spread_by_metric()
        points, loudness = np.empty((0, self._space.dimension)), np.empty(0)
        tried, size = 0, _FIRST_TRIES
        while True:
            by_metric = self._space.from_unit(self._quantiles(histograms, size - size // 4))
            tries = np.vstack([by_metric, self._space.draw(size // 4, self._rng)])
            heard = self._listen(workers, tries)
            best = loudest(heard)
            points, loudness = np.vstack([points, tries[best]]), np.append(loudness, heard[best])
            tried += size
            if not loudness.any():
                raise InputError(
                    "no template in the prior has any signal in the band. "
                    "Check the masses, the constraints and the minimum frequency."
                )
            points, loudness = self._climb(workers, points, loudness)
            # A louder signal shows from further away: a chirp's match falls as 1/√distance.
            wanted = _TRIES_PER_CELL * cells * min(1, (_NOISE_SNR**2 / (2 * loudness.max())) ** 2)
            if tried >= min(wanted, _MOST_TRIES):
                coverage = min(1.0, tried / max(wanted, 1))
                return replace(
                    self._polish(workers, Peaks(points, loudness, coverage)), tried=tried
                )
            size = int(max(min(3 * tried, min(wanted, _MOST_TRIES) - tried), _FIRST_TRIES))

    def _polish(self, workers: Workers, peaks: Peaks) -> Peaks:
        points, loudness, unheard = peaks.points, peaks.loudness, self._space.unheard
        if peaks.snr > _COARSE_SNR:
            self._integrand.tune(peaks.loudest, peaks.snr, searching=True)
            workers.refresh()
            points, loudness = self._climb(workers, points, self._listen(workers, points))
            slid = self._slide(points, peaks.snr)
            slid, heard = self._climb(workers, slid, self._listen(workers, slid))
            points, loudness = np.vstack([points, slid]), np.append(loudness, heard)
        if unheard.any():  # the climbers only wandered in these
            points[:, unheard] = self._space.draw(len(points), self._rng)[:, unheard]
        return Peaks(points, loudness, peaks.coverage)

    def _climb(self, workers: Workers, points: Array, loudness: Array) -> tuple[Array, Array]:
        """Random steps of many sizes along the metric's axes, with noise to keep them spread."""
        rng, history = self._rng, [loudness.max()]
        while len(history) < 2 * self.patience or (
            history[-1] - history[-1 - self.patience] > 1 and len(history) < 60
        ):
            count, dimension = points.shape
            stiffness, directions = self._axes(points)
            finest = np.log(1 / np.sqrt(2 * np.maximum(loudness, 0) + 4))[:, None, None]
            dephasing = np.exp(finest * rng.random((count, self.tries, 1)))
            reach = np.exp(rng.uniform(np.log(0.003), np.log(0.3), (count, self.tries, 1)))
            steps = rng.standard_normal((count, self.tries, dimension))
            steps /= np.sqrt(stiffness[:, None] / dephasing**2 + 1 / reach**2)
            tries = points[:, None] + steps @ directions.transpose(0, 2, 1) * self._widths
            heard = self._listen(workers, tries.reshape(-1, dimension)).reshape(count, -1)
            tries = np.concatenate([tries, points[:, None]], axis=1)
            heard = np.column_stack([heard, loudness])
            choice = np.arange(count), np.argmax(heard + 0.7 * rng.gumbel(size=heard.shape), axis=1)
            points, loudness = tries[choice], heard[choice]
            history.append(max(history[-1], loudness.max()))
            if len(history) > 2:
                order = np.argsort(-loudness)[:_CLIMBERS]
                # Climbers far behind give their places to the leaders.
                behind = loudness[order] < loudness.max() - 25
                behind[: _CLIMBERS // 2] = False
                order[behind] = order[: behind.sum()]
                points, loudness = points[order], loudness[order]
        return points, loudness

    def _slide(self, points: Array, snr: float) -> Array:
        """Moves each template toward a draw from the prior, by Newton steps that keep its phase.

        A loud signal's ridge is too thin and too curved for random steps to travel along it.
        """
        goals, daring = self._space.draw(len(points), self._rng), np.ones((len(points), 1))
        precision, kept = np.append(np.diag(self._prior_precision), 1), self._linearised(points)[0]
        for stride in _STRIDES:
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
            inside = np.isin(np.arange(len(points)), self._integrand.inside(moved))[:, None]
            points, daring = np.where(inside, moved, points), np.where(inside, daring, daring / 3)
        return points

    def sketch(self, peaks: Peaks) -> Sketch:
        """A first guess at the posterior: the metric's ellipsoid at each peak that matters."""
        keep = peaks.loudness > peaks.loudness.max() - 20
        points, loudness = peaks.points[keep], peaks.loudness[keep]
        # Along a ridge the metric sets no limit. Reach far, and also only as far as the peaks do.
        spread = np.clip(0.15 * points.std(axis=0) / self._widths, 1e-6, 0.1)
        reach = np.repeat([np.full_like(spread, 0.1), spread], len(points), axis=0)
        reach[:, self._space.unheard] = 0.7 / self._widths[self._space.unheard]
        precision = self.metric(points) * (np.maximum(loudness, 0)[:, None, None] / 2 + 1)
        points, loudness = np.tile(points, (2, 1)), np.tile(loudness, 2)
        scaled = np.tile(precision, (2, 1, 1)) * reach[:, None] * reach[..., None]
        stiffness, directions = np.linalg.eigh(scaled)
        axes = directions * reach[..., None] / np.sqrt(1 + np.maximum(stiffness, 0))[:, None]
        # QR gives a triangular root without squaring these very thin ellipsoids.
        roots = np.linalg.qr(axes.transpose(0, 2, 1), "r")
        roots = (roots * np.sign(np.diagonal(roots, 0, 1, 2))[..., None]).transpose(0, 2, 1)
        shares = np.exp(0.2 * (loudness - loudness.max()))
        centre = points[np.argmax(loudness)]
        means = (points - centre) / self._widths
        mixture = GaussianMixture(
            centre, np.diag(self._widths), shares / shares.sum(), means, roots
        )
        return Sketch(mixture, 0.3 * self._widths[0] / np.sqrt(np.median(precision[:, 0, 0]) + 100))

    def _listen(self, workers: Workers, points: Array) -> Array:
        pieces = np.array_split(points, 2 * (len(points) // 4096 + 1))
        return np.concatenate(workers.map(Integrand.loudness, [(piece,) for piece in pieces]))


def loudest(heard: Array) -> Array:
    """Which templates start to climb."""
    best = np.argsort(-heard)[: 2 * _CLIMBERS]
    return best[np.isfinite(heard[best])]
