"""Whether combine's errors are honest, for likelihoods that are smooth and that are not.

    python validation/combine_errors.py [EVENTS [SAMPLES [CASE ...]]]

Each case is ten events of 5,000 samples, drawn afresh for each of 20 seeds. The events share one
likelihood, which is the hardest case, since any bias then adds up. For each figure the table has
the rms of its distance from the exact value, by quadrature, and that over its rms reported error.
"""

import sys

import numpy as np
from bilby.core.prior import Uniform
from scipy import stats
from scipy.integrate import cumulative_trapezoid, trapezoid

from gr_plugins.combine import combine

SEEDS, WORST = 20, 1.5
X = np.linspace(-10, 10, 400_001)
NORMAL = stats.norm.pdf
CASES = {
    "gaussian": NORMAL(X, 0.2),
    "student": stats.t.pdf(X, 3, 0.2),
    "skewed": stats.skewnorm.pdf(X, 5, -0.5),
    "step": NORMAL(X, 0.4) * np.where(X > 0.2, 0.3, 1),
    "small_step": NORMAL(X) * np.where(X > -0.1, 1.5, 1),
    "step_to_zero": NORMAL(X, 0.6) * (X < 0.3),
    "box": 1.0 * (np.abs(X - 0.3) < 1),
    "cusp_at_gr": np.exp(-np.abs(X)),
    "cusp": np.exp(-np.where(X > 0.2, 2, -0.7) * (X - 0.2)),
    "root_cusp": np.exp(-2 * np.sqrt(np.abs(X - 0.05))),
    "narrow_peak": 0.1 * NORMAL(X, 0, 0.02) + 0.9 * NORMAL(X, 2, 0.8),
    "peak_on_mode": 0.03 * NORMAL(X, 0.01, 0.02) + 0.97 * NORMAL(X, 0.5),
    "two_peaks": 0.4 * NORMAL(X, 0.02, 0.05) + 0.6 * NORMAL(X, 3, 0.1),
}


def quantiles(density, levels):
    cumulative = cumulative_trapezoid(density, X, initial=0)
    return np.interp(levels, cumulative / cumulative[-1], X)


def scatter_and_error(likelihood, events, size):
    ratio = likelihood / likelihood[len(X) // 2]
    exact = [
        np.log(trapezoid(ratio**events, X) / 20),
        events * np.log(trapezoid(ratio, X) / 20),
        *quantiles(ratio**events, [0.05, 0.5, 0.95]),
    ]
    found = []
    for seed in range(SEEDS):
        samples = quantiles(likelihood, np.random.default_rng(seed).random((events, size)))
        result = combine(
            samples, sampling_prior=Uniform(-10, 10), methods=["common", "independent"], seed=seed
        )
        factors = result.common.ln_bayes_factor, result.independent.ln_bayes_factor
        assert {factor.kind for factor in factors} == {"estimate"}, factors
        interval, points = result.common.interval, ("lower", "median", "upper")
        found.append(
            [(factor.value, factor.error) for factor in factors]
            + [(getattr(interval, name), interval.errors[name]) for name in points]
        )
    values, errors = np.moveaxis(found, -1, 0)
    return np.sqrt(np.mean((values - exact) ** 2, axis=0)), np.sqrt(np.mean(errors**2, axis=0))


if __name__ == "__main__":
    events, size = map(int, [*sys.argv[1:3], *(10, 5000)[len(sys.argv) - 1 :]])
    print(f"{'':14}", *(f"{h:>15}" for h in ("ln B common", "independent", "5%", "50%", "95%")))
    worst = 0
    for name in sys.argv[3:] or CASES:
        scatter, error = scatter_and_error(CASES[name], events, size)
        cells = (f"{s:8.2g} ({s / e:4.2f})" for s, e in zip(scatter, error, strict=True))
        print(f"{name:14}", *cells, flush=True)
        worst = max(worst, *scatter / error)
    sys.exit(f"an error is too small by {worst:.2f}" if worst > WORST else 0)
