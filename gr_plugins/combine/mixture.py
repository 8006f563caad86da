"""Gaussian mixtures, fitted to weighted samples by expectation and maximisation."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from ..arrays import Array
from ..weights import ln_sum, moments

type Box = tuple[Array, Array]

_MOST_COMPONENTS = 6
_LN_ROOT_2PI = np.log(2 * np.pi) / 2


def ln_normal(offsets: Array, covariances: Array) -> Array:
    """ln N(offset; 0, covariance). The dimensions are the first axes, and the rest broadcast.

    Cholesky's rule is written out, since LAPACK is slow on millions of tiny matrices.
    """
    rows: list[list[Array]] = []
    whitened: list[Array] = []
    total = np.zeros(())
    for i in range(len(offsets)):
        row: list[Array] = []
        for j in range(i):
            dot = sum(a * b for a, b in zip(row, rows[j], strict=False))
            row.append((covariances[i, j] - dot) / rows[j][j])
        scale = np.sqrt(np.maximum(covariances[i, i] - sum(a**2 for a in row), 1e-300))
        whitened.append((offsets[i] - sum(map(np.multiply, row, whitened, strict=True))) / scale)
        rows.append([*row, scale])
        total = total - whitened[-1] ** 2 / 2 - (np.log(scale) + _LN_ROOT_2PI)
    return total


@dataclass(frozen=True)
class Mixture:
    """The first axis of each field is the component."""

    weights: Array
    means: Array
    covariances: Array

    @classmethod
    def gaussian(cls, mean: Array, covariance: Array) -> Mixture:
        return cls(np.ones(1), mean[None], covariance[None])

    def ln_parts(self, x: Array) -> Array:
        """By component and row of x."""
        factors = np.linalg.cholesky(self.covariances)
        whitened = np.linalg.inv(factors) @ (np.ascontiguousarray(x.T) - self.means[..., None])
        ln_scales = np.sum(np.log(np.diagonal(factors, axis1=1, axis2=2)) + _LN_ROOT_2PI, axis=1)
        return (np.log(self.weights) - ln_scales)[:, None] - np.sum(whitened**2, axis=1) / 2

    def ln_density(self, x: Array) -> Array:
        return ln_sum(self.ln_parts(x), axis=0)

    def placed(self, normals: Array) -> Array:
        """Standard normal rows, moved to each component in turn."""
        return self.means[:, None] + normals @ np.linalg.cholesky(self.covariances).mT

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        component = rng.choice(len(self.weights), size, p=self.weights)
        return self.placed(rng.normal(size=(size, self.means.shape[1])))[component, np.arange(size)]

    def split(self, x: Array, weights: Array) -> Mixture:
        """With the heaviest component in two, along the axis on which it is least Gaussian."""
        k = int(np.argmax(self.weights))
        parts = self.ln_parts(x)
        own = weights * np.exp(parts[k] - ln_sum(parts, axis=0))
        factor = np.linalg.cholesky(self.covariances[k])
        z = np.linalg.solve(factor, (x - self.means[k]).T).T
        excess = z.T * (own * np.sum(z**2, axis=1) / own.sum()) @ z
        values, vectors = np.linalg.eigh(excess - (z.shape[1] + 2) * np.eye(z.shape[1]))
        step = 0.7 * factor @ vectors[:, np.argmax(np.abs(values))]
        order = [*range(len(self.weights)), k]
        shares, means, covariances = self.weights[order], self.means[order], self.covariances[order]
        shares[[k, -1]] /= 2
        means[[k, -1]] += [step, -step]
        covariances[[k, -1]] -= np.outer(step, step)
        return Mixture(shares, means, covariances)


class Fitter:
    """Fits to samples that were kept only inside a `box`, if there is one.

    What the mixture puts outside is counted as unseen samples, so that an edge does not pass for a
    fall in the density.
    """

    def __init__(self, x: Array, box: Box | None = None) -> None:
        self._x, self._box = x, box
        if box:
            self._normals = ndtri(qmc.Sobol(x.shape[1], rng=0).random(2048))

    def _unseen(self, mixture: Mixture) -> tuple[Array, Array]:
        """Points outside the box, and the mixture's mass that each stands for."""
        if not self._box:
            return self._x[:0], np.empty(0)
        points = mixture.placed(self._normals)
        outside = np.any((points < self._box[0]) | (points > self._box[1]), axis=-1)
        return points[outside], mixture.weights[np.nonzero(outside)[0]] / len(self._normals)

    def share_inside(self, mixture: Mixture) -> float:
        return max(1 - float(self._unseen(mixture)[1].sum()), 1e-3)

    def refined(self, mixture: Mixture, weights: Array, steps: int) -> tuple[Mixture, float]:
        """The mixture after at most so many steps, and the samples' mean ln density."""
        size, score = 1 / np.sum(weights**2), -np.inf
        for _ in range(steps):
            unseen, masses = self._unseen(mixture)
            inside = max(1 - masses.sum(), 1e-3)
            x, shares = np.vstack([self._x, unseen]), np.append(weights * inside, masses)
            parts = mixture.ln_parts(x)
            ln_density = ln_sum(parts, axis=0)
            before, score = score, weights @ ln_density[: len(weights)] - np.log(inside)
            # Beside an edge the steps are small, and the score is too rough to stop by.
            if abs(score - before) * size < 0.02 and inside > 0.9:
                break
            owned = np.exp(np.maximum(parts - ln_density, -200)) * shares
            means, covariances = map(
                np.array, zip(*(moments(x, row) for row in owned), strict=True)
            )
            # One sample's worth of the mean covariance keeps a component from collapsing.
            totals = owned.sum(axis=1) / owned.sum()
            pull = 1 / (1 + size * totals)[:, None, None]
            pooled = np.tensordot(totals, covariances, 1)
            mixture = Mixture(totals, means, covariances + pull * (pooled - covariances))
        return mixture, float(score)

    def best(self, weights: Array, most: int = _MOST_COMPONENTS, steps: int = 150) -> Mixture:
        """Adds components while the Bayesian information criterion gains. `weights` sum to one."""
        size, d = 1 / np.sum(weights**2), self._x.shape[1]
        cost = (d + 1) * (d + 2) / 4 * np.log(size) / size
        mixture, score = self.refined(Mixture.gaussian(*moments(self._x, weights)), weights, steps)
        for _ in range(most - 1):
            larger, better = self.refined(mixture.split(self._x, weights), weights, steps)
            if better - score < cost:
                break
            mixture, score = larger, better
        return mixture
