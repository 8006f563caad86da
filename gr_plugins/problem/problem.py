"""One hypothesis: the data, a model and its priors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bilby.core.prior import PriorDict
from bilby.gw import GravitationalWaveTransient, WaveformGenerator
from bilby.gw.detector import InterferometerList

from ..sources import Model, model_of
from ..sources.baseline import Settings
from .constraints import Constraints


def exact_likelihood(
    network: InterferometerList, model: Model, settings: Settings, **frames: Any
) -> GravitationalWaveTransient:
    """bilby's. Unless the settings say otherwise, waveforms start where the data's band does."""
    lowest = min(ifo.minimum_frequency for ifo in network)
    generator = WaveformGenerator(
        *(network.duration, network.sampling_frequency, network.start_time, model.function),
        parameter_conversion=model.baseline.conversions[0],
        waveform_arguments={"minimum_frequency": lowest, **settings},
    )
    return GravitationalWaveTransient(network, generator, **frames)


@dataclass(frozen=True)
class Problem:
    exact: GravitationalWaveTransient
    """bilby's likelihood, with nothing marginalised."""
    priors: PriorDict

    @property
    def model(self) -> Model:
        return model_of(self.exact.waveform_generator.frequency_domain_source_model)

    @property
    def network(self) -> InterferometerList:
        return self.exact.interferometers

    @cached_property
    def settings(self) -> Settings:
        """The waveform's arguments, with the end of the band that bilby's grid implies."""
        last = {"maximum_frequency": self.network.frequency_array[-1]}
        return last | self.exact.waveform_generator.waveform_arguments

    @property
    def frames(self) -> dict[str, Any]:
        return {key: getattr(self.exact, key) for key in ("reference_frame", "time_reference")}

    @cached_property
    def constraints(self) -> Constraints:
        return Constraints(self.priors, self.model.theory)
