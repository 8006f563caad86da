"""Many binaries from LAL at chosen frequencies, without the cost of bilby's wrappers."""

from typing import Any

import lal
import lalsimulation
import numpy as np
from bilby.gw import conversion, source

from ..arrays import Array, Columns, Values
from ..theories import Binary
from ..theories.dispersion import MEGAPARSEC
from .baseline import Settings

_ANGLES = "theta_jn", "phi_jl", "tilt_1", "tilt_2", "phi_12", "a_1", "a_2"


def setter(key: str) -> Any:
    """LAL's function that takes this waveform argument, or None."""
    return getattr(lalsimulation, f"SimInspiralWaveformParamsInsert{key}", None)


def _table(*columns: Values) -> Array:
    return np.hstack(np.broadcast_arrays(*map(np.atleast_2d, columns)))


def face_on(binary: Binary) -> Array:
    """Rows of the phase, the masses in kg, the spins' six components and the inclination."""
    masses = binary.mass_1 * lal.MSUN_SI, binary.mass_2 * lal.MSUN_SI
    return _table(0.0, *masses, 0.0, 0.0, binary.chi_1, 0.0, 0.0, binary.chi_2, 0.0)


def inclined(columns: Columns, phase: float, reference_frequency: float) -> Array:
    """The same rows, for the binaries' own spins and inclinations at this orbital phase."""
    masses = columns["mass_1"] * lal.MSUN_SI, columns["mass_2"] * lal.MSUN_SI
    given = _table(*(columns[key] for key in _ANGLES), *masses, reference_frequency, phase)
    rows = np.full((len(given), 10), np.nan)
    for index in np.flatnonzero(np.isfinite(given).all(axis=1)):
        row = given[index].tolist()
        inclination, *spins = conversion.bilby_to_lalsimulation_spins(*row)
        rows[index] = phase, *row[7:9], *spins, inclination
    return rows


def strains(
    frequency: Array, rows: Array, varying: Columns, settings: Settings, polarisations: int = 2
) -> Array:
    """At 1 Mpc, by binary, polarisation and frequency. They are NaN where LAL cannot make them.

    `varying` holds the waveform arguments that differ between the binaries.
    """
    approximant = lalsimulation.GetApproximantFromString(settings["waveform_approximant"])
    sequence = lal.CreateREAL8Vector(len(frequency))
    sequence.data = frequency
    options, reference = (
        source.set_waveform_dictionary({**settings}),
        settings["reference_frequency"],
    )
    setters = [setter(key) for key in varying]
    tides = [value for key, value in varying.items() if key.startswith("Tidal")]
    table = _table(*rows.T[..., None], *varying.values())
    usable = np.isfinite(table).all(axis=1) & (_table(*rows.T[1:3, :, None], *tides) >= 0).all(
        axis=1
    )
    found = np.full((len(table), polarisations, len(frequency)), np.nan, complex)
    for index, row in zip(np.flatnonzero(usable).tolist(), table[usable].tolist(), strict=True):
        for insert, value in zip(setters, row[10:], strict=True):
            insert(options, value)
        try:
            series = lalsimulation.SimInspiralChooseFDWaveformSequence(
                *row[:9], reference, MEGAPARSEC, row[9], options, approximant, sequence
            )
        except RuntimeError as error:
            if not (settings["catch_waveform_errors"] and "domain error" in str(error)):
                raise
        else:
            for kind in range(polarisations):
                found[index, kind] = series[kind].data.data
    return found
