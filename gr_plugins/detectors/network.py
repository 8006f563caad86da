"""Networks of detectors, empty or with simulated noise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import bilby
from bilby.gw.detector import InterferometerList, get_empty_interferometer

from ..errors import InputError, blaming
from .psd import check_psd, load_psd

MOST_SAMPLES = 2**26
"""In one detector's segment: 4,096 s at 16 kHz."""
_TRIANGLE = ("ET1", "ET2", "ET3")


def detector_name(name: str) -> str:
    """bilby's name. LIGO-India is I1 to LAL and A1 to bilby."""
    name = name.strip().upper()
    return "A1" if name in ("I1", "LIGO-INDIA") else name


def for_detector(setting: Any, name: str) -> Any:
    """A setting that is the same for all detectors, or a mapping. ET's serves ET1 to ET3."""
    if not isinstance(setting, Mapping):
        return setting
    by_name = {detector_name(key): value for key, value in setting.items()}
    return by_name.get(name, by_name.get("ET") if name in _TRIANGLE else None)


def interferometer_names(detectors: Sequence[str]) -> list[str]:
    """The Einstein Telescope is three."""
    names = map(detector_name, detectors)
    return [each for name in names for each in (_TRIANGLE if name == "ET" else [name])]


@dataclass(frozen=True)
class Segment:
    """The stretch of data and the band to analyse. Frequencies may be mappings by detector."""

    trigger_time: float
    duration: float
    sampling_frequency: float = 2048
    post_trigger_duration: float = 2
    minimum_frequency: float | Mapping[str, float] = 20
    maximum_frequency: float | Mapping[str, float] | None = None

    def __post_init__(self) -> None:
        samples = self.duration * self.sampling_frequency
        if not (self.duration > 0 and 16 <= samples <= MOST_SAMPLES and samples % 2 == 0):
            raise InputError(
                f"duration × sampling-frequency is {samples:g}. It must be an even whole number, "
                f"at most {MOST_SAMPLES:,}."
            )
        if not 0 < self.post_trigger_duration < self.duration:
            raise InputError("post-trigger-duration must lie between 0 and the duration.")
        if not abs(self.trigger_time) < 2**31:  # where LAL's clock ends
            raise InputError(f"trigger-time is {self.trigger_time:g}. Give it in GPS seconds.")

    @property
    def start_time(self) -> float:
        return self.trigger_time + self.post_trigger_duration - self.duration

    def band(self, detector: str) -> tuple[float, float]:
        nyquist = self.sampling_frequency / 2
        low = for_detector(self.minimum_frequency, detector) or 0
        high = for_detector(self.maximum_frequency, detector) or nyquist
        if not (low > 0 and low + 8 / self.duration <= high <= nyquist):
            raise InputError(
                f"{detector}'s band, {low:g} to {high:g} Hz, is empty or does not lie between 0 "
                "and half the sampling-frequency. Check minimum-frequency and maximum-frequency."
            )
        return low, high


def empty_network(
    detectors: Sequence[str], segment: Segment, psds: Any, **others: Any
) -> list[Any]:
    """Detectors with their bands and any given PSDs. `others` are more settings by detector."""
    names = interferometer_names(detectors)
    if not names or len(set(names)) < len(names):
        raise InputError(f"the detectors are {names}. Name one or more, each of them once.")
    for label, setting in {"PSD": psds, **others}.items():
        for key in setting if isinstance(setting, Mapping) else ():
            if not {*interferometer_names([key])} <= {*names}:
                raise InputError(f"there is a {label} for {key}, which is not among the detectors.")
    network = []
    for name in names:
        try:
            ifo = get_empty_interferometer("ET" if name in _TRIANGLE else name)
        except ValueError:
            known = "H1, L1, V1, K1, I1, CE or ET"
            raise InputError(f"there is no detector {name}. Use {known}.") from None
        ifo = ifo[_TRIANGLE.index(name)] if name in _TRIANGLE else ifo
        ifo.minimum_frequency, ifo.maximum_frequency = segment.band(name)
        if (psd := for_detector(psds, name)) is not None:
            ifo.power_spectral_density = load_psd(psd, name)
            with blaming(psd if isinstance(psd, str) or hasattr(psd, "suffix") else name):
                check_psd(ifo.power_spectral_density, *segment.band(name))
        network.append(ifo)
    return network


def is_simulated(network: Sequence[Any]) -> bool:
    return all(ifo.meta_data.get("simulated") for ifo in network)


def simulated_network(
    detectors: Sequence[str],
    segment: Segment,
    *,
    psds: Any = None,
    zero_noise: bool = False,
    seed: int | None = None,
) -> InterferometerList:
    """Gaussian or zero noise.

    `psds` is a lalsuite name, a file or a bilby PSD, or a mapping of those by detector. Detectors
    without one keep bilby's. The noise is bilby_pipe's for ``generation-seed = seed``.
    """
    network = InterferometerList(empty_network(detectors, segment, psds))
    for ifo in network:
        with blaming(f"bilby's PSD for {ifo.name}"):
            check_psd(ifo.power_spectral_density, *segment.band(ifo.name))
        ifo.meta_data["simulated"] = True
    shape = segment.sampling_frequency, segment.duration, segment.start_time
    if zero_noise:
        network.set_strain_data_from_zero_noise(*shape)
        return network
    if seed is not None:
        bilby.core.utils.random.seed(seed)
    network.set_strain_data_from_power_spectral_densities(*shape)
    return network
