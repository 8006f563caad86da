"""A short hash of an analysis, so that a checkpoint is resumed by that analysis alone."""

import hashlib
from pathlib import Path
from typing import Any
from uuid import uuid4

from bilby.core.prior import PriorDict
from bilby.gw.cosmology import get_cosmology

from ..files import replacing
from ..theories.signature import signature


def fingerprint(likelihood: Any, priors: PriorDict, settings: Any) -> str:
    digest = hashlib.sha256()
    for ifo in getattr(likelihood, "interferometers", ()):
        digest.update(ifo.frequency_domain_strain.tobytes())
        digest.update(ifo.power_spectral_density_array.tobytes())
    generator = getattr(likelihood, "waveform_generator", None)
    before_marginalising = getattr(likelihood, "priors", None)
    described = type(likelihood), generator, before_marginalising, priors, settings, get_cosmology()
    digest.update(repr(described).encode())
    if model := getattr(getattr(generator, "frequency_domain_source_model", None), "model", None):
        digest.update("".join(map(signature, model.theory.parts)).encode())
    return digest.hexdigest()[:16]


def set_aside_stale_checkpoint(outdir: Path, label: str, stamp: str) -> None:
    """bilby's samplers resume from any checkpoint with their label, whatever it was made from."""
    marker = outdir / f".{label}_fingerprint"
    if marker.exists() and (earlier := marker.read_text()) != stamp:
        for path in (outdir / f"{label}_resume.pickle", outdir / f"{label}_nessai"):
            if path.exists():
                path.rename(path.with_name(f"{path.name}.{earlier[:16]}.{uuid4().hex[:6]}.old"))
    with replacing(marker) as draft:
        draft.write_text(stamp)
