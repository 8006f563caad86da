"""Which of a catalogue's events each test takes."""

from dataclasses import dataclass

import lal
import numpy as np
from bilby.gw import GravitationalWaveTransient

from ...diagnostics.best_fit import BestFit
from ...diagnostics.cautions import NO_SIGNAL
from ...open_data import Listing
from ...results.stored import Hypothesis
from ...theories import Theory

_INSPIRAL_END = 0.018
"""M f, where the Phenom models' inspiral ends (arXiv:1508.07253)."""


@dataclass(frozen=True)
class Selection:
    """Each method gives the reason to leave an event out, or nothing."""

    maximum_far: float
    minimum_detectors: int
    minimum_inspiral_snr: float | None
    """With none, each theory has its own."""

    def by_listing(self, listing: Listing) -> str:
        if listing.far is None or listing.far <= self.maximum_far:
            return ""
        return f"its false-alarm rate, {listing.far:.2g} a year, is above {self.maximum_far:g}"

    def by_detectors(self, usable: list[str]) -> str:
        if len(usable) >= self.minimum_detectors:
            return ""
        have = f"only {' and '.join(usable)}" if usable else "no detector"
        return f"it has usable data from {have}, and the rule asks for {self.minimum_detectors}"

    def by_signal(self, gr: Hypothesis) -> str:
        if (factor := gr.against_noise.value) >= NO_SIGNAL:
            return ""
        return f"it shows no clear signal: ln B against noise is {factor:.1f}, below {NO_SIGNAL:g}"

    def by_inspiral(self, theory: Theory, snr: float) -> str:
        least = self.least_inspiral_snr(theory)
        return f"its inspiral's SNR, {snr:.2f}, is below {least:g}" if snr < least else ""

    def least_inspiral_snr(self, theory: Theory) -> float:
        given = self.minimum_inspiral_snr
        return theory.least_inspiral_snr if given is None else given

    def rule(self, theory: Theory) -> str:
        snr, count = self.least_inspiral_snr(theory), self.minimum_detectors
        return ", ".join(
            [
                f"a false-alarm rate of at most {self.maximum_far:g} a year where one is listed",
                f"usable data from {count} detector{'s' * (count > 1)} or more",
                f"ln B against noise of {NO_SIGNAL:g} or more under GR",
                *[f"an inspiral SNR of {snr:g} or more"] * bool(snr),
            ]
        )


def inspiral_snr(exact: GravitationalWaveTransient, gr: Hypothesis) -> float:
    """The optimal network SNR of GR's best fit, below the end of the median mass's inspiral."""
    fit, posterior = BestFit.of(exact, gr.posterior), gr.posterior
    end = _INSPIRAL_END / ((posterior["mass_1"] + posterior["mass_2"]).median() * lal.MTSUN_SI)
    return float(np.linalg.norm(fit.signal[:, fit.frequency < end]))
