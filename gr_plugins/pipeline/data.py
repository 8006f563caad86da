"""The data that an ini file describes: strain and PSDs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..detectors import (
    PsdEstimation,
    Segment,
    StrainSource,
    observed_network,
    simulated_network,
)
from ..detectors.network import for_detector, interferometer_names
from ..errors import InputError
from .ini import Ini
from .keys import FOR_DATA_SERVERS

_SERVER = "GWDATAFIND_SERVER"


def network_of(ini: Ini, stage: Any) -> Any:
    """The detectors. `stage`, which is bilby_pipe's, gives them their calibration models."""
    with _data_find_server(ini.args.data_find_url):
        network = _network(ini, stage)
    stage.interferometers = network
    return network


@contextmanager
def _data_find_server(url: str | None) -> Iterator[None]:
    """gwpy finds frames by this variable, which is also how bilby_pipe's jobs are told."""
    before = os.environ.get(_SERVER)
    os.environ.update({_SERVER: url} if url else {})
    try:
        yield
    finally:
        os.environ.pop(_SERVER, None)
        os.environ.update({} if before is None else {_SERVER: before})


def _network(ini: Ini, stage: Any) -> Any:
    args = ini.args
    segment = Segment(
        *(stage.trigger_time, args.duration, args.sampling_frequency, args.post_trigger_duration),
        *(stage.minimum_frequency_dict, stage.maximum_frequency_dict),
    )
    psds = {key: ini.locate(value[0])[0] for key, value in ini.by_detector("psd_dict").items()}
    if args.gaussian_noise or args.zero_noise:
        return simulated_network(
            stage.detectors,
            segment,
            psds=psds,
            zero_noise=args.zero_noise,
            seed=stage.generation_seed,
        )
    estimation = PsdEstimation(
        args.psd_length if "psd_length" in ini.changed else None,
        *(args.psd_start_time, args.psd_maximum_duration, args.psd_fractional_overlap),
        *(args.psd_method, ini.dictionary("psd_auto_gating_configuration")),
    )
    return observed_network(
        *(stage.detectors, segment, _strain_sources(ini, stage.detectors)),
        psds=psds,
        estimation=estimation,
        roll_off=args.tukey_roll_off,
        resampling=args.resampling_method,
        gating=ini.dictionary("segment_auto_gating_configuration"),
    )


def _strain_sources(ini: Ini, detectors: list[str]) -> dict[str, StrainSource]:
    files, channels = ini.by_detector("data_dict"), ini.by_detector("channel_dict")
    frame_types, slides = ini.by_detector("frame_type_dict"), ini.dictionary("timeslide_dict")
    sources = {}
    for name in dict.fromkeys(interferometer_names([*detectors, *files])):
        paths = [path for entry in for_detector(files, name) or () for path in ini.locate(entry)]
        [channel, *_] = for_detector(channels, name) or [None]
        if not (paths or channel) or (files and not paths and channel != "GWOSC"):
            raise InputError(
                f"there are no data for {name}. Give it a file in data-dict, set "
                f"channel-dict = {{{name}: GWOSC}}, or set gaussian-noise = True."
            )
        if channel == "GWOSC":
            options = ini.dictionary("fetch_open_data_kwargs") or {}
        else:
            options = {"allow_tape": ini.args.allow_tape}
            options |= {"frametype": kind[0]} if (kind := for_detector(frame_types, name)) else {}
        shift = float(for_detector(slides, name) or 0)
        sources[name] = StrainSource(paths, channel, ini.args.data_format, shift, options)
    if all(source.files or source.channel == "GWOSC" for source in sources.values()):
        ini.note_idle(FOR_DATA_SERVERS, "where no data server is asked")
    return sources
