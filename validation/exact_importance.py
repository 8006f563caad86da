"""A graviton result's evidence and quantiles again, from bilby's exact likelihood.

    python validation/exact_importance.py CASE/analysis.ini RESULT.hdf5

The result only shapes the proposal of an importance sampler. It cannot bias the estimate upwards,
so this shows whether the evidence that it claims is there, but not whether it missed a mode. The
result needs tens of thousands of samples, an isotropic sky and two detectors. With --precessing,
the integrand is that of `precessing_reference.py`.
"""

import argparse
from pathlib import Path

import bilby
import numpy as np
from bilby_cython.geometry import rotation_matrix_from_delta
from exact_reference import BETA_LAMBDA_SQUARED, LUMINOSITY_DISTANCE, problem
from precessing_reference import Problem
from scipy.special import logsumexp, ndtr, ndtri
from scipy.stats import multivariate_t, norm
from sklearn.mixture import GaussianMixture


def in_detector_frame(posterior, network):
    """Adds the angles and the arrival time that `problem` samples."""
    rotation = rotation_matrix_from_delta(network[0].vertex - network[1].vertex)
    ra, dec, time = (posterior[key].to_numpy() for key in ("ra", "dec", "geocent_time"))
    longitude = ra - bilby.gw.utils.greenwich_mean_sidereal_time(time[0])
    sky = np.array([np.cos(dec) * np.cos(longitude), np.cos(dec) * np.sin(longitude), np.sin(dec)])
    x, y, z = np.transpose(rotation) @ sky
    arrival = time - network[0].vertex @ sky / 299792458
    return posterior.assign(
        delta_phase=(posterior.phase + np.sign(np.cos(posterior.theta_jn)) * posterior.psi)
        % (2 * np.pi),
        zenith=np.arccos(z),
        azimuth=np.arctan2(y, x) % (2 * np.pi),
        **{f"{network[0].name}_time": arrival},
    )


def drawn_around(unit, size):
    """Points of the unit cube from a density fitted to these, and ln of 1 / (size × density)."""
    points = ndtri(unit.clip(1e-9, 1 - 1e-9))  # in these coordinates the prior is a unit Gaussian
    centre, root = points.mean(axis=0), np.linalg.cholesky(np.cov(points.T))
    fit = GaussianMixture(len(points) // 250, reg_covar=1e-5, max_iter=40, random_state=1)
    fit.fit(np.linalg.solve(root, (points - centre).T).T)
    rng = np.random.default_rng(1)
    counts = np.maximum(np.rint(size * fit.weights_).astype(int), 2)
    parts = [
        multivariate_t(mean, covariance, df=8, seed=rng)
        for mean, covariance in zip(fit.means_, fit.covariances_, strict=True)
    ]
    white = np.concatenate([part.rvs(count) for part, count in zip(parts, counts, strict=True)])
    ln_rate = logsumexp([part.logpdf(white) for part in parts], axis=0, b=counts[:, None])
    draws = centre + white @ root.T
    ln_weights = norm.logpdf(draws).sum(axis=1) + np.log(np.diag(root)).sum() - ln_rate
    return ndtr(draws).clip(1e-12, 1 - 1e-12), ln_weights


def aligned(ini, samples, size):
    keys, priors, ln_likelihood = problem(ini, "massive_graviton")
    unit = np.transpose([priors[key].cdf(samples[key].to_numpy()) for key in keys])
    unit, ln_weights = drawn_around(unit, size)
    values = np.transpose([priors[key].rescale(unit[:, i]) for i, key in enumerate(keys)])
    ln_weights += [ln_likelihood(point) for point in values]
    exponents = np.log10(values[:, keys.index("lambda_g")])
    weights = np.exp(ln_weights - ln_weights.max())
    points = np.quantile(exponents, [0.05, 0.1, 0.5, 0.95], weights=weights, method="inverted_cdf")
    print("5%, 10%, 50% and 95% points of log10 lambda_g:", points.round(3))
    return ln_weights


def precessing(ini, samples, size):
    integrand = Problem(ini)
    unit = [integrand.priors[key].cdf(samples[key].to_numpy()) for key in integrand.keys]
    reach = np.interp(samples.luminosity_distance, LUMINOSITY_DISTANCE, BETA_LAMBDA_SQUARED) ** 0.5
    unit.append(reach / samples.lambda_g / integrand.largest_root)
    unit, ln_weights = drawn_around(np.transpose(unit), size)
    return ln_weights + [integrand(point) for point in unit]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ini", type=Path)
    parser.add_argument("result")
    parser.add_argument("--draws", type=int, default=200_000)
    parser.add_argument("--precessing", action="store_true")
    options = parser.parse_args()
    result = bilby.read_in_result(options.result)
    network = bilby.gw.detector.InterferometerList(
        list(result.meta_data["likelihood"]["interferometers"])
    )
    samples = in_detector_frame(result.posterior, network)
    weigh = precessing if options.precessing else aligned
    ln_weights = weigh(options.ini, samples, options.draws)
    ln_evidence = logsumexp(ln_weights)
    print(f"ln B {ln_evidence:.3f} ± {np.linalg.norm(np.exp(ln_weights - ln_evidence)):.3f}")


if __name__ == "__main__":
    main()
