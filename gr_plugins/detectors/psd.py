"""Noise curves: lalsuite's by name, tables from files, and estimates from short stretches."""

import re
from pathlib import Path
from typing import Any

import bilby
import lal
import lalsimulation
import numpy as np
from bilby.gw.detector import PowerSpectralDensity
from scipy import ndimage, signal

from ..arrays import Array
from ..errors import InputError, blaming, suggestion
from ..tables import numbers, read_table
from .headings import detectors_in

_PREFIX = "SimNoisePSD"
_GLITCHY = 2.0  # a segment's power in a band, over the typical one's
_FREQUENCY = r"^\W*(freq|f\b)"
_BILBY_CURVES = Path(bilby.gw.detector.__file__).parent / "noise_curves"


def psd_names() -> list[str]:
    """The noise curves in lalsimulation."""
    functions = {
        name.removeprefix(_PREFIX): getattr(lalsimulation, name)
        for name in dir(lalsimulation)
        if name.startswith(_PREFIX) and name != _PREFIX
    }
    takes = re.compile(r"\((double f|REAL8FrequencySeries psd, double flow)\)")
    return [name for name, fn in functions.items() if callable(fn) and takes.search(fn.__doc__)]


def _lal_curve(name: str) -> tuple[Array, Array]:
    step = 1 / 32
    series = lal.CreateREAL8FrequencySeries("", 0, 0, step, lal.DimensionlessUnit, 2**18 + 2)
    if pointer := getattr(lalsimulation, f"{_PREFIX}{name}Ptr", None):
        lalsimulation.SimNoisePSD(series, 1.0, pointer)
    else:
        getattr(lalsimulation, _PREFIX + name)(series, 1.0)
    known = series.data.data > 0  # LAL leaves zeros where a curve has no value
    return np.flatnonzero(known) * step, series.data.data[known]


def _table_curve(path: Path, detector: str) -> tuple[Array, Array]:
    table = read_table(path)

    def named(pattern: str) -> list[str]:
        return [name for name in table.columns if re.search(pattern, name, re.IGNORECASE)]

    [axis, *_] = named(_FREQUENCY) or table.columns
    others = [name for name in table.columns if name != axis]
    own = [name for name in others if detector in (*detectors_in(name), name.upper())]
    matches = others if len(others) == 1 else own or named("^psd$")
    if len(matches) == 1:
        _check_header(table, matches[0], path, detector)
    if len(table) < 2 or len(matches) != 1:
        raise InputError(
            f"{path}: a PSD table needs two columns, frequency and PSD, or a header that names "
            f"{detector}'s column. This has {table.shape[1]} columns and {len(table)} rows."
        )
    with blaming(path):
        frequency, psd = numbers(table[axis]), numbers(table[matches[0]])
        if not np.isfinite(frequency).all():
            row = np.argmin(np.isfinite(frequency)) + 1
            raise InputError(f"the frequency in row {row} is empty or no number. Mend it.")
    order = np.argsort(frequency)
    frequency, psd = frequency[order], psd[order]
    return frequency, psd**2 if path.parent == _BILBY_CURVES and "asd" in path.name else psd


def _check_header(table: Any, column: str, path: Path, detector: str) -> None:
    header = table.attrs["header"]
    # A header with more words than there are columns may be that of a table that lost one.
    loose = column.startswith("column ") and re.search(_FREQUENCY, header, re.IGNORECASE)
    owners = detectors_in(header if loose else column)
    if owners and (detector not in owners or (loose and len({name[:2] for name in owners}) > 1)):
        raise InputError(
            f"{path}: the header gives the one PSD here as {' or '.join(owners)}'s, and "
            f"{detector} has no column of its own. Give {detector}'s PSD, or to use this one "
            "for any detector, head its column psd."
        )


def load_psd(source: Any, detector: str) -> PowerSpectralDensity:
    """From a file, the name of a lalsuite curve, or the name of one of bilby's files."""
    if isinstance(source, PowerSpectralDensity):
        return source
    names = {name.lower(): name for name in psd_names()}
    name = str(source).lower().removeprefix("lalsimulation.").removeprefix(_PREFIX.lower())
    if path := next((p for p in (Path(source), _BILBY_CURVES / source) if p.is_file()), None):
        frequency, psd = _table_curve(path, detector)
    elif name in names:
        frequency, psd = _lal_curve(names[name])
    else:
        advice = "Check the path." if Path(source).suffix else suggestion(name, names.values())
        raise InputError(f"{source}: there is no such file or lalsuite PSD. {advice}")
    return PowerSpectralDensity(frequency_array=frequency, psd_array=psd)


def check_psd(psd: PowerSpectralDensity, low: float, high: float) -> None:
    """bilby drops the frequencies that a PSD lacks without a word."""
    frequency, values = psd.frequency_array, psd.psd_array
    # Tables often stop one step short of the Nyquist frequency.
    if frequency[0] > low or frequency[-1] < high - min(1.0, 0.005 * high):
        raise InputError(
            f"the PSD covers {frequency[0]:g} to {frequency[-1]:g} Hz, but the band is {low:g} to "
            f"{high:g} Hz. Narrow minimum-frequency and maximum-frequency, or give a wider PSD."
        )
    used = slice(np.searchsorted(frequency, low, "right") - 1, np.searchsorted(frequency, high))
    if not np.all(values[used] > 0):
        where = frequency[used][~(values[used] > 0)][0]
        raise InputError(f"the PSD is zero, negative or NaN at {where:g} Hz, in the band. Mend it.")
    if values[used].min() > 1e-30:
        raise InputError(
            f"the least value is {values[used].min():.1e}, so this looks like an amplitude "
            "spectral density. Give its square, the PSD."
        )


def psd_from_little_data(
    stretches: list[Array], rate: float, length: float, roll_off: float
) -> Any:
    """A PSD from a few tens of seconds of noise, in segments of this `length`.

    A median of so few periodograms scatters by tens of per cent, which would bias the likelihood.
    Between the spectral lines, it is therefore also averaged over frequency.
    """
    size = round(length * rate)
    window = signal.get_window(("tukey", 2 * roll_off / length), size)
    segments = np.concatenate(
        [np.lib.stride_tricks.sliding_window_view(s, size)[:: size // 2] for s in stretches]
    )
    frequency, powers = signal.periodogram(segments, rate, window, detrend="constant")
    count = len(powers) - 1 + len(powers) % 2  # the median's bias is known for an odd number
    raw = np.median(powers[:count], axis=0) / np.sum(1 / np.arange(count // 2 + 1, count + 1))

    smooth = np.empty_like(raw)
    line = np.zeros(len(raw), bool)
    edges = [0, 32, 64, 128, 256, np.inf]
    for low, high, hertz in zip(edges[:-1], edges[1:], (1, 2, 4, 8, 16), strict=True):
        width, part = 2 * round(hertz * length / 2) + 1, (frequency >= low) & (frequency < high)
        trend = ndimage.median_filter(raw, width, mode="mirror")
        loud = raw > trend * np.exp(4.5 / np.sqrt(count))
        # A mean is less noisy than a median. Clipping keeps glitches out of it, and costs e⁻⁶.
        ratios = np.minimum(powers / trend, 6)
        # A loud glitch fills its segments' whole band, where even clipped it would double the mean.
        levels = ratios[:, part].mean(axis=1) if part.any() else np.ones(len(ratios))
        clipped = ratios[levels <= _GLITCHY * np.median(levels)].mean(axis=0)
        mean = ndimage.uniform_filter1d(np.where(loud, 1, clipped), width, mode="mirror")
        smooth[part], line[part] = (trend * mean)[part], loud[part]
    psd = np.where(ndimage.binary_dilation(line), np.maximum(raw, smooth), smooth)
    return PowerSpectralDensity(frequency_array=frequency, psd_array=psd)
