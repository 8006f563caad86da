"""A first guess at a theory's posterior, from GR's.

Each of GR's samples is given a deviation, and moved as far as the metric says makes up for it. The
guess is only one part of the proposal. The search still covers the whole prior, so a deviation that
lies far from GR's posterior is found as before.
"""

import numpy as np
import pandas as pd

from ...weights import resample
from .. import tuning
from ..histogram import Histogram
from ..likelihood.marginal_likelihood import MarginalLikelihood
from ..proposals.mixture import ConditionalMixture, GaussianMixture
from ..proposals.proposal import Density
from .search import Peaks, Search


def from_gr(
    likelihood: MarginalLikelihood,
    search: Search,
    peaks: Peaks,
    posterior: pd.DataFrame,
    rng: np.random.Generator,
) -> Density | None:
    """None if GR's posterior is no guide, as when the theory fits far better."""
    space = likelihood.intrinsic
    if len(space.deviations) != 1 or space.dimension < 2:
        return None
    if not {*list(space.priors)[1:]} <= {*posterior}:  # a parameter that GR lacks
        return None
    quantiles = [prior.cdf(np.asarray(posterior[k])) for k, prior in [*space.priors.items()][1:]]
    unit = np.clip(np.column_stack([np.full(len(posterior), 0.5), *quantiles]), 1e-9, 1 - 1e-9)
    points, prior = space.from_unit(unit), space.deviation_histogram
    ends = prior.rescale(np.array([1e-3, 1 - 1e-3]))
    points[:, 0] = nearest = np.clip(1e-12 * np.ptp(ends), *ends)  # the density is 0/0 at zero
    # A precessing signal fits far better than its dominant harmonic does.
    fits = likelihood.incoherent_ln_likelihood(points[:64]), posterior["log_likelihood"]
    if max(fit.max() for fit in fits) < peaks.ln_likelihood.max() - tuning.PEAK_DEPTH:
        return None

    covariance = search.covariance(points[:64], peaks.snr)
    moved = np.tile(points, (max(2, 2 * tuning.WARM_SAMPLES // len(points)), 1))
    coefficients = prior.rescale(rng.random(50 * len(moved)))
    ln_weights = -((coefficients - nearest) ** 2) / (2 * tuning.WARM_REACH**2 * covariance[0, 0])
    coefficients = coefficients[resample(ln_weights, len(moved), rng)]
    moved += np.outer(coefficients - nearest, covariance[0] / covariance[0, 0])
    moved = moved[likelihood.templates.inside(moved)]
    if len(moved) < tuning.WARM_SAMPLES or np.ptp(moved[:, 0]) == 0:
        return None
    weights = np.full(len(moved), 1 / len(moved))
    histogram = Histogram.fit(moved[:, 0], weights, tuning.DEVIATION_CELLS)
    moved[:, 0] += search.fisher(peaks).resolution * rng.standard_normal(len(moved))
    count = int(np.clip(len(points) // (4 * space.dimension), 1, tuning.WARM_GAUSSIANS))
    return ConditionalMixture(histogram, GaussianMixture.fit(moved, weights, count, rng))
