"""Whether the data are what the likelihood assumes: a signal in Gaussian noise of the given PSD."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from .best_fit import BestFit, whitening

_MOST_POWER = 1.5  # above what chance allows
_LOUDEST = 7.0  # standard deviations. Gaussian noise passes this once in 4e11 samples


def check_noise_level(network: Any) -> None:
    """Before sampling. A signal fills few times or few frequencies, so one median escapes it."""
    for ifo, scale in zip(network, whitening(network), strict=True):
        white = (scale * ifo.frequency_domain_strain)[scale > 0]
        medians = (
            np.median(np.abs(each) ** 2) for each in (white, np.fft.ifft(white, norm="ortho"))
        )
        if not (excess := min(medians) / (2 * np.log(2))) < 5:
            raise InputError(
                f"{ifo.name}'s data hold {excess:.2g} times the power that its PSD predicts. Check "
                "that the channel is strain, and that the PSD is of these data."
            )


def misfit(likelihoods: Sequence[Any], posteriors: Sequence[Any]) -> str:
    """What even the best of these hypotheses leaves unexplained, or nothing."""
    best = int(np.argmax([posterior["log_likelihood"].max() for posterior in posteriors]))
    fit = BestFit.of(likelihoods[best], posteriors[best])
    residuals, rate = np.abs(fit.in_time(fit.data - fit.signal)), 2 * fit.frequency[-1]
    limits = _MOST_POWER + 5 / np.sqrt(fit.in_band.sum(axis=1))
    rows = zip(fit.detectors, residuals, fit.residual_power, limits, strict=True)
    for name, residual, power, limit in rows:
        if residual.max() > _LOUDEST * np.sqrt(max(power, 1)):
            return (
                f"the best fit leaves a {residual.max():.0f}σ transient in {name} at GPS "
                f"{fit.start_time + residual.argmax() / rate:.2f}: a glitch, or a signal that the "
                "priors exclude. Gate it, move the segment or widen the priors."
            )
        if power > limit:
            return (
                f"the best fit leaves {power:.2g} times the power in {name} that its PSD predicts. "
                "Check the PSD and the priors, and look for a glitch."
            )
    return ""


def refuse_misfit(
    cause: str, network: Any, remedy: str, set_aside: Callable[[], object] = lambda: None
) -> None:
    """`set_aside` saves the results, and says where.

    In simulated noise a misfit can only be the injection's, which may be what the study is about.
    """
    if cause and not all(ifo.meta_data.get("simulated") for ifo in network):
        where = f" The results are in {kept}." if (kept := set_aside()) else ""
        raise InputError(f"{cause}{where} To accept them anyway, {remedy}.")
