"""Whether combine's errors are honest, for likelihoods that are smooth and that are not.

    python validation/combine_errors.py [EVENTS [SAMPLES [CASE ...]]]

Each case is ten events of 5,000 samples, drawn afresh for each of 20 seeds. The events share one
likelihood, which is the hardest case, since any bias then adds up. For each figure the table has
its scatter and, after the bar, its rms distance from the exact value by quadrature. Both are in
units of its rms reported error.
"""

import sys

import numpy as np
from bilby.core.prior import Uniform
from scipy import stats
from scipy.integrate import cumulative_trapezoid, trapezoid
from scipy.signal import fftconvolve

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


MU, SIGMA = Uniform(-4, 4), Uniform(0, 2)
HEADERS = {
    "common": ("ln B", "5%", "50%", "95%"),
    "dirichlet": ("5%", "50%", "95%"),
    "independent": ("ln B",),
    "hierarchical": ("ln B", "mu 5%", "mu 95%", "sigma 90%"),
}


def quantiles(density, levels, x=X):
    cumulative = cumulative_trapezoid(density, x, initial=0)
    return np.interp(levels, cumulative / cumulative[-1], x)


def exact_population(ratio, events):
    x, ratio = X[::5], ratio[::5]
    inside, sigmas = np.abs(x) <= MU.maximum, np.geomspace(1e-5, SIGMA.maximum, 400)
    kernels = (np.exp(-((x / sigma) ** 2) / 2) for sigma in sigmas)
    joint = np.array([fftconvolve(ratio, k / k.sum(), "same")[inside] for k in kernels]) ** events
    of_mu, of_sigma = trapezoid(joint, sigmas, axis=0), trapezoid(joint, x[inside])
    return [
        np.log(trapezoid(of_sigma, sigmas) / MU.width / SIGMA.width),
        *quantiles(of_mu, [0.05, 0.95], x[inside]),
        quantiles(of_sigma, 0.9, sigmas),
    ]


def exact_figures(likelihood, events):
    ratio = likelihood / likelihood[len(X) // 2]
    shared = quantiles(ratio**events, [0.05, 0.5, 0.95])
    return [
        *(np.log(trapezoid(ratio**events, X) / 20), *shared, *shared),
        events * np.log(trapezoid(ratio, X) / 20),
        *exact_population(ratio, events),
    ]


def figures(result):
    """Each with its error, in the order of HEADERS."""

    def factor(method):
        assert method.ln_bayes_factor.kind == "estimate", method.ln_bayes_factor
        return method.ln_bayes_factor.value, method.ln_bayes_factor.error

    def points(interval, names=("lower", "median", "upper")):
        return [(getattr(interval, name), interval.errors[name]) for name in names]

    population = result.hierarchical.hyperparameters
    return [
        *(factor(result.common), *points(result.common.interval)),
        *(*points(result.dirichlet.interval), factor(result.independent)),
        *(factor(result.hierarchical), *points(population["mu"], ("lower", "upper"))),
        *points(population["sigma"], ("limit",)),
    ]


def over_the_errors(likelihood, events, size):
    """Each figure's scatter, and its rms distance from the exact value, over its rms error."""
    found = []
    for seed in range(SEEDS):
        samples = quantiles(likelihood, np.random.default_rng(seed).random((events, size)))
        priors = {"sampling_prior": Uniform(-10, 10), "mu_prior": MU, "sigma_prior": SIGMA}
        found.append(figures(combine(samples, **priors, seed=seed)))
    values, errors = np.moveaxis(found, -1, 0)
    distance = np.sqrt(np.mean((values - exact_figures(likelihood, events)) ** 2, axis=0))
    return np.array([values.std(axis=0, ddof=1), distance]) / np.sqrt(np.mean(errors**2, axis=0))


if __name__ == "__main__":
    events, size = map(int, [*sys.argv[1:3], *(10, 5000)[len(sys.argv) - 1 :]])
    print(" " * 13, *(f"{method:{10 * len(h) - 1}.9}" for method, h in HEADERS.items()))
    print(" " * 13, *(f"{header:9}" for headers in HEADERS.values() for header in headers))
    worst = np.zeros(2)
    for name in sys.argv[3:] or CASES:
        ratios = over_the_errors(CASES[name], events, size)
        print(f"{name:13}", *("{:.2f}|{:.2f}".format(*pair) for pair in ratios.T), flush=True)
        worst = np.maximum(worst, ratios.max(axis=1))
    print("At worst, the scatter is {:.2f} errors, and the distance {:.2f}.".format(*worst))
    sys.exit(int(worst[0] > WORST))
