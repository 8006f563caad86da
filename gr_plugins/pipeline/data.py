"""The data that an ini file describes: strain, PSDs and any injection."""

from typing import Any

import numpy as np

from ..arrays import Columns
from ..detectors import (
    PsdEstimation,
    Segment,
    StrainSource,
    inject,
    observed_network,
    simulated_network,
)
from ..detectors.network import for_detector, interferometer_names
from ..errors import InputError
from ..files import existing
from ..sources import Model, find_model
from .ini import Ini


def network_of(ini: Ini, stage: Any) -> Any:
    """`stage` is bilby_pipe's reading of the settings."""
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
    return sources


def _injection_parameters(ini: Ini, stage: Any) -> Columns | None:
    args = ini.args
    if args.injection_file is None:
        if args.injection and args.injection_dict is None:
            ini.refuse("injection", "there is no injection-dict or injection-file. Give one")
        return ini.dictionary("injection_dict")
    table = stage.read_injection_file(str(existing(ini.locate(args.injection_file)[0])))
    if table is None:
        ini.refuse("injection_file", "it is neither a .json nor a .dat file")
    stage.injection_numbers = args.injection_numbers
    rows = stage.injection_numbers or range(len(table))
    if len(rows) != 1 or rows[0] >= len(table):
        ini.refuse(
            "injection_file", f"run needs one of its {len(table)} rows. Set injection-numbers"
        )
    return table.iloc[rows[0]].to_dict()


def add_injection(ini: Ini, stage: Any, network: Any, model: Model) -> Columns | None:
    """Injects what the ini asks for, if anything, and returns its parameters."""
    parameters = _injection_parameters(ini, stage)
    if parameters is None:
        for setting in sorted(ini.changed):
            if setting.startswith("injection_"):
                ini.refuse(setting, "there is no injection-dict or injection-file")
        return None
    return inject_as_set(ini, stage, network, model, parameters, ini.args.enforce_signal_duration)


def inject_as_set(
    ini: Ini, stage: Any, network: Any, model: Model, parameters: Columns, enforce_duration: bool
) -> Columns:
    """Injects these parameters, with the ini's source model and waveform for injections."""
    path = ini.args.injection_frequency_domain_source_model
    if path in ("lal_binary_black_hole", "lal_binary_neutron_star"):
        path = f"{path.removeprefix('lal_')}.general_relativity"
    stage.injection_waveform_arguments = ini.args.injection_waveform_arguments
    with np.errstate(invalid="ignore"):
        return inject(
            network,
            find_model(path) if path else model,
            {"geocent_time": stage.trigger_time} | parameters,
            waveform_arguments=stage.get_injection_waveform_arguments(),
            enforce_duration=enforce_duration,
        )
