"""Distances in bilby's current cosmology, from tables, because astropy's inversions are slow."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from bilby.gw.cosmology import get_cosmology, set_cosmology
from scipy.integrate import cumulative_simpson

from ..arrays import Array, Values

_REDSHIFTS = np.concatenate([[0], np.geomspace(1e-6, 1e3, 20000)])


@dataclass(frozen=True)
class _Key:
    """Makes an astropy cosmology hashable. Holding it keeps its id from being reused."""

    identity: int
    cosmology: Any = field(compare=False)


@lru_cache(maxsize=32)
def _integral(key: _Key, power: float) -> Array:
    """(c/H₀) ∫₀ᶻ (1+z′)^power dz′/E(z′) in Mpc."""
    integrand = (1 + _REDSHIFTS) ** power * key.cosmology.inv_efunc(_REDSHIFTS)
    integral = cumulative_simpson(integrand, x=_REDSHIFTS, initial=0)
    return key.cosmology.hubble_distance.value * integral


@lru_cache(maxsize=8)
def _luminosity_distances(key: _Key) -> Array:
    radius = key.cosmology.hubble_distance.value
    angle = _integral(key, 0) / radius
    # np.sinc of an imaginary argument is sinh(x)/x, so this covers either sign of curvature.
    curvature = np.sinc(np.sqrt(complex(-key.cosmology.Ok0)) * angle / np.pi).real
    return (1 + _REDSHIFTS) * radius * angle * curvature


def _current() -> _Key:
    cosmology = get_cosmology()
    return _Key(id(cosmology), cosmology)


class CarriedCosmology:
    """Takes the current cosmology to any process that its owner is pickled for.

    bilby's pools start by forkserver, so their workers would otherwise have the default one.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, (get_cosmology(),)


def _arrive(cosmology: Any) -> CarriedCosmology:
    set_cosmology(cosmology)
    return CarriedCosmology()


def redshift(luminosity_distance: Values) -> Values:
    return np.interp(luminosity_distance, _luminosity_distances(_current()), _REDSHIFTS)


def luminosity_distance(redshift: Values) -> Values:
    return np.interp(redshift, _REDSHIFTS, _luminosity_distances(_current()))


def comoving_distance(redshift: Values) -> Values:
    return np.interp(redshift, _REDSHIFTS, _integral(_current(), 0))


def redshift_at_comoving_distance(distance: Values) -> Values:
    return np.interp(distance, _integral(_current(), 0), _REDSHIFTS)


def dispersion_distance(redshift: Values, alpha: float = 0) -> Values:
    """D_α = (1+z)^(1−α) (c/H₀) ∫₀ᶻ (1+z′)^(α−2) dz′/E(z′), in Mpc."""
    integral = np.interp(redshift, _REDSHIFTS, _integral(_current(), alpha - 2))
    return (1 + redshift) ** (1 - alpha) * integral
