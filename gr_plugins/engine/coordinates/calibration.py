"""bilby's cubic-spline calibration errors, on the fast path.

Each template gets its own draw of the calibration parameters, which multiplies it in each
detector. They are many but weakly measured, so their proposal is one Gaussian, in coordinates
where the prior is a unit normal.
"""

from dataclasses import dataclass

import numpy as np
from bilby.core.prior import PriorDict
from bilby.gw.detector import InterferometerList
from scipy.special import ndtr

from ...arrays import Array, Columns
from ...sources.parameters import CALIBRATION, fixed_values, free_keys
from ...weights import effective_size, normalised, tempered

_PRIOR_SHARE = 0.1


class Calibration:
    def __init__(self, network: InterferometerList, priors: PriorDict) -> None:
        self._network = network
        self.priors = {key: priors[key] for key in free_keys(priors) if key.startswith(CALIBRATION)}
        self._typical = {k: v for k, v in fixed_values(priors).items() if k.startswith(CALIBRATION)}
        self._typical |= {key: prior.rescale(0.5) for key, prior in self.priors.items()}
        self._splines: dict[tuple[int, int], Array] = {}

    def parameters(self, normal: Array) -> Columns:
        pairs = zip(self.priors.items(), ndtr(normal).T, strict=True)
        return {key: prior.rescale(quantiles) for (key, prior), quantiles in pairs}

    def _spline(self, index: int, nodes: Array) -> Array:
        """The matrix from a detector's spline points to the nodes, read off bilby's own model."""
        if (index, len(nodes)) not in self._splines:
            model = self._network[index].calibration_model
            kinds = ("amplitude", "phase")
            zeros = {
                f"{model.prefix}{kind}_{n}": 0.0 for kind in kinds for n in range(model.n_points)
            }
            rows = [
                model.get_calibration_factor(nodes, **zeros | {f"{model.prefix}amplitude_{n}": 1.0})
                for n in range(model.n_points)
            ]
            self._splines[index, len(nodes)] = np.real(rows) - 1
        return self._splines[index, len(nodes)]

    def factors(self, columns: Columns, size: int, nodes: Array) -> Array | None:
        """By template, detector and node. Parameters that `columns` lacks take their medians."""
        if not self._typical:
            return None
        values = self._typical | columns
        factors = np.ones((size, len(self._network), len(nodes)), complex)
        for index, ifo in enumerate(self._network):
            points = range(getattr(ifo.calibration_model, "n_points", 0))
            if points:
                amplitude, phase = (
                    np.column_stack(
                        [
                            np.broadcast_to(values[f"{CALIBRATION}{ifo.name}_{kind}_{n}"], size)
                            for n in points
                        ]
                    )
                    @ self._spline(index, nodes)
                    for kind in ("amplitude", "phase")
                )
                factors[:, index] = (1 + amplitude) * (2 + 1j * phase) / (2 - 1j * phase)
        return factors


@dataclass(frozen=True)
class NarrowedNormal:
    """A unit normal that is shifted, and narrowed along a few axes. Some draws are of the prior."""

    mean: Array
    axes: Array
    widths: Array

    @classmethod
    def unit(cls, dimension: int) -> NarrowedNormal:
        return cls(np.zeros(dimension), np.zeros((dimension, 0)), np.ones(0))

    @classmethod
    def fit(cls, normal: Array, ln_weights: Array) -> NarrowedNormal:
        """Keeps only what stands out from the noise of a fit in so many dimensions."""
        dimension = normal.shape[1]
        if not dimension:
            return cls.unit(0)
        ln_weights, _ = tempered(ln_weights, 8 * dimension)
        weights, noise = normalised(ln_weights), dimension / effective_size(ln_weights)
        mean = weights @ normal
        variances, axes = np.linalg.eigh((normal - mean).T * weights @ (normal - mean))
        narrow = variances < 0.9 * max(1 - np.sqrt(noise), 0) ** 2  # the Marchenko-Pastur edge
        widths = np.sqrt(np.minimum(variances[narrow] * (1.2 + 2 * noise) + 1e-6, 1))
        along = axes[:, narrow] @ (mean @ axes[:, narrow])
        rest = (mean - along) * max(0, 1 - noise / (np.sum((mean - along) ** 2) + 1e-300))
        return cls(along + rest, axes[:, narrow], widths)

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Points, and ln(prior / proposal)."""
        if not len(self.mean):
            return np.empty((size, 0)), np.zeros(size)
        points = rng.standard_normal((size, len(self.mean)))
        fitted = rng.random(size) > _PRIOR_SHARE
        points[fitted] += self.mean + points[fitted] @ self.axes * (self.widths - 1) @ self.axes.T
        offset = points - self.mean
        squares = np.sum(offset**2 - points**2, 1) + (offset @ self.axes) ** 2 @ (
            self.widths**-2 - 1
        )
        ln_fitted = np.log(1 - _PRIOR_SHARE) - squares / 2 - np.log(self.widths).sum()
        return points, -np.logaddexp(np.log(_PRIOR_SHARE), ln_fitted)
