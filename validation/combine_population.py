"""Whether a population that is selected on SNR is recovered, and is biased if that is ignored.

    python validation/combine_population.py [CATALOGUES]

Each catalogue has 20 events. The SNR grows with the chirp mass and with the deviation x, and the
measurement of x is correlated with that of the mass ratio. To ignore the selection, every injection
counts as found. The table has the mean over catalogues of (posterior mean − truth) / posterior
width, which without bias scatters by 1/√CATALOGUES.
"""

import sys

import numpy as np
import pandas as pd
from bilby.core.prior import Uniform
from scipy import stats

from gr_plugins.combine.joint_fit import Range
from gr_plugins.combine.selection import SourceEvent
from gr_plugins.combine.source_samples import SOURCE, SPINS, Injections, ln_volume_rate
from gr_plugins.combine.with_sources import fit_population, hyperpriors
from gr_plugins.theories import Parameter, cosmology

EVENTS, SAMPLES, INJECTIONS, THRESHOLD = 20, 500, 6000, 10
TRUTH = {"mu": 0.1, "sigma": 0.3, "alpha": 2.5, "mu_chi": 0.1}
FIXED = {"beta": 1, "mmin": 8, "mmax": 60, "lam": 0, "mpp": 35, "sigpp": 4, "lamb": 2}
FIXED |= {"sigma_chi": 0.25}
# Of ln Mc, q, ln SNR, the two spins and x + q / 2, which are measured independently.
ERRORS = np.array([0.04, 0.12, 0.1, 0.25, 0.25, 0.15])
Z = np.linspace(0.002, 0.8, 2000)
LN_DISTANCE = np.log(cosmology.luminosity_distance(Z))
RATE = np.exp(ln_volume_rate(Z)) * (1 + Z) ** FIXED["lamb"]
RATE /= np.trapezoid(RATE, Z)


def ln_snr_at_1_mpc(ln_chirp_mass, x):
    return np.log(1200) + 5 / 6 * ln_chirp_mass + x


def draw(size, rng, mu, sigma, alpha, mu_chi):
    """Sources, their density, and their measurements."""
    low, high, spread = FIXED["mmin"], FIXED["mmax"], FIXED["sigma_chi"]
    masses = stats.truncpareto(alpha - 1, high / low, scale=low)
    spins = stats.truncnorm((-1 - mu_chi) / spread, (1 - mu_chi) / spread, mu_chi, spread)
    m, chi = masses.ppf(rng.random(size)), spins.ppf(rng.random((2, size)))
    q = np.sqrt(rng.uniform((low / m) ** 2, 1))
    z = np.interp(rng.random(size), np.cumsum(RATE) / RATE.sum(), Z)
    x = rng.normal(mu, sigma, size)
    density = masses.pdf(m) * 2 * q / (1 - (low / m) ** 2) * np.interp(z, Z, RATE)
    density *= spins.pdf(chi).prod(axis=0) * stats.norm.pdf(x, mu, sigma)
    ln_mc = np.log(m * (1 + z) * q**0.6 / (1 + q) ** 0.2)
    ln_snr = ln_snr_at_1_mpc(ln_mc, x) - np.interp(z, Z, LN_DISTANCE)
    seen = rng.normal(np.column_stack([ln_mc, q, ln_snr, *chi, x + q / 2]), ERRORS)
    table = pd.DataFrame(dict(zip((*SOURCE, *SPINS), (m, q, z, *chi), strict=True)))
    return table.assign(x=x, prior=density, found=seen[:, 2] > np.log(THRESHOLD)), seen


def posterior(seen, rng):
    """Under a prior that is flat in what is measured."""
    ln_mc, q, ln_snr, *chi, mixed = rng.normal(seen, ERRORS, (50 * SAMPLES, 6)).T
    x = mixed - q / 2
    z = np.interp(ln_snr_at_1_mpc(ln_mc, x) - ln_snr, LN_DISTANCE, Z, np.nan, np.nan)
    kept = (q > 0.05) & (q < 1) & (np.abs(chi) < 1).all(axis=0) & np.isfinite(z)
    ln_mc, q, z, x, *chi = (v[kept][:SAMPLES] for v in (ln_mc, q, z, x, *chi))
    m = np.exp(ln_mc) * (1 + q) ** 0.2 / q**0.6 / (1 + z)
    ln_prior = np.log(np.interp(z, Z, np.gradient(LN_DISTANCE, Z)) / m)
    sources = dict(zip((*SOURCE, *SPINS), (m, q, z, *chi), strict=True))
    return SourceEvent.of(sources, ln_prior, x, np.full(len(x), 1 / len(x)), rng)


def injections(rng, *, selected):
    centre = (0.05, 0.38, 2.5, 0.1) if selected else (0.35, 0.4, 1.5, 0.1)
    table = draw(100 * INJECTIONS if selected else INJECTIONS, rng, *centre)[0]
    if selected:
        table = table[: np.searchsorted(table["found"].cumsum(), INJECTIONS)]
    found = table[table["found"]] if selected else table
    sources = {name: found[name].to_numpy() for name in (*SOURCE, *SPINS)}
    return Injections(sources, np.log(found["prior"].to_numpy()), len(table), found["x"].to_numpy())


def main(catalogues):
    priors = {"mu": Range.of(Uniform(-1, 1)), "sigma": Range.of(Uniform(0, 1))}
    priors |= hyperpriors(
        FIXED | {"alpha": Uniform(-1, 6), "mu_chi": Uniform(-0.5, 0.5)}, spins=True
    )
    pulls = {True: [], False: []}
    for seed in range(catalogues):
        rng = np.random.default_rng(seed)
        table, seen = draw(200 * EVENTS, rng, **TRUTH)
        events = {str(i): posterior(s, rng) for i, s in enumerate(seen[table["found"]][:EVENTS])}
        for selected, rows in pulls.items():
            found = injections(rng, selected=selected)
            samples = fit_population(events, found, Parameter("x", None), priors, rng).samples
            rows.append((samples.mean() - pd.Series(TRUTH)) / samples.std())
    means = pd.DataFrame({key: pd.DataFrame(rows).mean() for key, rows in pulls.items()})
    print(means.rename(columns={True: "with selection", False: "ignoring it"}).round(2))
    limit = 3 / np.sqrt(catalogues)
    return means[True].abs().max() < limit < means[False][["mu", "alpha"]].abs().min()


if __name__ == "__main__":
    sys.exit(not main(int(sys.argv[1]) if len(sys.argv) > 1 else 4))
