"""The class that our result files name. Where it is not installed, bilby opens a plain Result."""

from typing import Any

from bilby.gw.result import CompactBinaryCoalescenceResult


class BilbyResult(CompactBinaryCoalescenceResult):
    """bilby's result for compact binaries, with the source model that its waveform plots need."""

    __module__ = "gr_plugins"  # files name it, so it must never move

    @property
    def frequency_domain_source_model(self) -> Any:
        """Files hold it as text, since bilby could not open them without the theory otherwise."""
        from ..sources import model_of

        return model_of(super().frequency_domain_source_model).function

    @property
    def waveform_generator_meta_data(self) -> dict[str, Any]:
        """HDF5 keeps no empty dictionary."""
        return self.meta_data["likelihood"].get("waveform_generator_meta_data", {})
