"""A short hash of an analysis, so that a checkpoint is resumed by that analysis alone."""

import hashlib
from typing import Any

from bilby.gw.cosmology import get_cosmology


def fingerprint(likelihood: Any, priors: Any, settings: Any) -> str:
    digest = hashlib.sha256()
    for ifo in getattr(likelihood, "interferometers", ()):
        digest.update(ifo.frequency_domain_strain.tobytes())
        digest.update(ifo.power_spectral_density_array.tobytes())
    generator = getattr(likelihood, "waveform_generator", None)
    before_marginalising = getattr(likelihood, "priors", None)
    described = type(likelihood), generator, before_marginalising, priors, settings, get_cosmology()
    digest.update(repr(described).encode())
    return digest.hexdigest()[:16]
