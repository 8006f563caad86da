"""Densities that can be fitted to weighted points, drawn from and evaluated."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from ...arrays import Array
from .. import tuning
from ..histogram import Histogram
from .triangular_map import TriangularMap


def _monomials(points: Array) -> Array:
    """Rows 1, xᵢ and xᵢxⱼ. A Gaussian's logarithm and its moments are both linear in them."""
    extended = np.vstack([np.ones(len(points)), points.T])
    first, second = np.triu_indices(len(extended))
    return extended[first] * extended[second]


def _whiten(points: Array, centre: Array, scale: Array) -> Array:
    """Coordinates can differ in size by 1e30. A general solver pivots, and loses all digits."""
    return solve_triangular(scale, (points - centre).T, lower=True, check_finite=False).T


def _relative_exp(ln_values: Array) -> tuple[Array, Array]:
    """exp of each column over its largest entry, and that entry. Overwrites the argument."""
    peak = ln_values.max(axis=0)
    ln_values -= peak
    np.maximum(ln_values, -50, out=ln_values)  # exp is slow where it underflows
    return np.exp(ln_values, out=ln_values), peak


@dataclass(frozen=True)
class GaussianMixture:
    """Gaussians in the whitened coordinates y, where the straightened x = centre + scale·y.

    `scale` and the covariances' `roots` are lower triangular, so the first coordinate's marginal
    and the conditional of the others come from their corners.
    """

    centre: Array
    scale: Array
    shares: Array
    means: Array
    roots: Array
    straightening: TriangularMap | None = None

    @classmethod
    def fit(
        cls, points: Array, weights: Array, components: int, rng: np.random.Generator
    ) -> GaussianMixture:
        """By expectation-maximisation, then given the heavier tails that a proposal needs.

        scikit-learn's mixture takes no weights.
        """
        dimension, straightening = points.shape[1], TriangularMap.fit(points, weights)
        points = straightening.straighten(points)
        centre = weights @ points
        covariance = (points - centre).T * weights @ (points - centre)
        floor = 1e-12 * np.diag(covariance) + (1e-14 * centre) ** 2 + 1e-200
        scale = np.linalg.cholesky(covariance + np.diag(floor))
        white = _whiten(points, centre, scale)
        monomials = _monomials(white)
        seeds = white[rng.choice(len(white), min(components, len(white)), False, weights)]
        nearest = np.argmin((seeds**2).sum(1)[:, None] - 2 * seeds @ white.T, axis=0)
        member = (np.arange(len(seeds))[:, None] == nearest) * weights
        upper = np.triu_indices(dimension + 1)
        for _ in range(tuning.EM_STEPS):
            sizes = member.sum(1) ** 2 / (np.einsum("kn,kn->k", member, member) + 1e-300)
            keep = sizes >= min(dimension + 4, sizes.max())
            moments = np.zeros((keep.sum(), dimension + 1, dimension + 1))
            moments[:, *upper] = moments[:, *upper[::-1]] = (member @ monomials.T)[keep]
            shares = moments[:, 0, 0]
            means = moments[:, 0, 1:] / shares[:, None]
            spread = moments[:, 1:, 1:] / shares[:, None, None] - means[:, None] * means[..., None]
            # A covariance from few points is too small in some directions.
            spread *= (1 + 2 * dimension / sizes[keep])[:, None, None]
            roots = np.linalg.cholesky(spread + 1e-10 * np.eye(dimension))
            mixture = cls(centre, scale, shares / shares.sum(), means, roots)
            member, _ = _relative_exp(mixture._coefficients @ monomials)
            member *= weights / member.sum(axis=0)
        tails = tuning.tails(dimension)
        shares = np.concatenate([share * mixture.shares for share, _ in tails])
        roots = np.concatenate([width * roots for _, width in tails])
        return cls(centre, scale, shares, np.tile(means, (len(tails), 1)), roots, straightening)

    @cached_property
    def _coefficients(self) -> Array:
        """Those of `_monomials` in each component's ln(share × density)."""
        dimension = len(self.centre)
        inverse = np.linalg.inv(self.roots.swapaxes(1, 2)).swapaxes(1, 2)  # upper, so no pivots
        affine = np.concatenate([-inverse @ self.means[..., None], inverse], axis=2)
        form = -affine.transpose(0, 2, 1) @ affine * (1 - np.eye(dimension + 1) / 2)
        volume = np.log(np.diagonal(self.roots, axis1=1, axis2=2) * np.diag(self.scale)).sum(1)
        form[:, 0, 0] += np.log(self.shares) - volume - dimension / 2 * np.log(2 * np.pi)
        return form[:, *np.triu_indices(dimension + 1)]

    def whiten(self, points: Array) -> Array:
        straight = self.straightening.straighten(points) if self.straightening else points
        return _whiten(straight, self.centre, self.scale)

    def _ln_components(self, points: Array) -> Array:
        white = _whiten(points, self.centre, self.scale)
        return self._coefficients @ _monomials(white)

    def ln_density(self, points: Array) -> Array:
        points = self.straightening.straighten(points) if self.straightening else points
        result = np.empty(len(points))
        for start in range(0, len(points), 2048):  # pieces that stay in the cache
            values, peak = _relative_exp(self._ln_components(points[start : start + 2048]))
            result[start : start + 2048] = peak + np.log(values.sum(axis=0))
        return result

    def draw(self, size: int, rng: np.random.Generator, first: Array | None = None) -> Array:
        """Random points, given their `first` coordinates if those are not None."""
        normal = rng.standard_normal((size, len(self.centre)))
        if first is None:
            which = rng.choice(len(self.shares), size, p=self.shares)
        else:
            odds = np.cumsum(_relative_exp(self.marginal._ln_components(first[:, None]))[0], axis=0)
            which = np.sum(odds < rng.random(size) * odds[-1], axis=0)
            white = (first - self.centre[0]) / self.scale[0, 0]
            normal[:, 0] = (white - self.means[which, 0]) / self.roots[which, 0, 0]
        white = self.means[which] + np.einsum("nij,nj->ni", self.roots[which], normal)
        points = self.centre + white @ self.scale.T
        if first is not None:
            points[:, 0] = first  # it may be far smaller than the rounding error of the sum
        return self.straightening.restore(points) if self.straightening else points

    def around(self, points: Array, shares: Array) -> GaussianMixture:
        """A Gaussian at each point, shaped like the component that is densest there."""
        means = self.whiten(points)
        own = len(np.unique(self.means, axis=0))  # the rest are their wider copies
        nearest = np.argmax(self._coefficients[own : 2 * own] @ _monomials(means), axis=0)
        return replace(self, shares=shares, means=means, roots=self.roots[nearest])

    @cached_property
    def marginal(self) -> GaussianMixture:
        """The density of the first coordinate."""
        corner = self.means[:, :1], self.roots[:, :1, :1]
        return GaussianMixture(self.centre[:1], self.scale[:1, :1], self.shares, *corner)


@dataclass(frozen=True)
class ConditionalMixture:
    """A histogram for the first coordinate, and a mixture's conditional for the others.

    No Gaussian can follow a deviation whose prior spreads over many decades.
    """

    histogram: Histogram
    mixture: GaussianMixture

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return self.mixture.draw(size, rng, self.histogram.rescale(rng.random(size)))

    def ln_density(self, points: Array) -> Array:
        given = self.mixture.ln_density(points) - self.mixture.marginal.ln_density(points[:, :1])
        return self.histogram.ln_density(points[:, 0]) + given
