"""Reading a bilby_pipe ini file, and deciding which of its settings `run` can honour."""

import glob
import io
import re
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

import configargparse
from bilby_pipe.bilbyargparser import BilbyConfigFileParser
from bilby_pipe.input import Input
from bilby_pipe.parser import create_parser
from bilby_pipe.utils import BilbyPipeError, convert_prior_string_input, convert_string_to_dict

from ..errors import InputError, suggestion
from ..files import write_text
from ..priors import prior_entries

_ONE_EVENT = "run analyses one stretch of data. Use trigger-time, or gr-plugins campaign"
_BILBY_PIPE_ONLY = "run does not do this. Remove it, or use bilby_pipe"
_REFUSED = {
    **dict.fromkeys(("gps_tuple", "gps_file", "timeslide_file"), _ONE_EVENT),
    **dict.fromkeys(
        (
            *("coherence_test", "reweighting_configuration", "ignore_gwpy_data_quality_check"),
            *("main_input_class", "generation_executable_parser", "generation_input_class"),
            *("analysis_executable", "analysis_executable_parser", "analysis_input_class"),
            *("injection_waveform_generator", "injection_waveform_generator_constructor_dict"),
        ),
        _BILBY_PIPE_ONLY,
    ),
    "result_format": "run writes hdf5. Remove it",
}
_NEEDS_LIKELIHOOD_TYPE = (
    *("roq_folder", "roq_linear_matrix", "roq_quadratic_matrix", "roq_weights", "roq_scale_factor"),
    *("fiducial_parameters", "update_fiducial_parameters", "epsilon", "extra_likelihood_kwargs"),
)
_EXTRA_PRODUCTS = (
    *("plot_trace", "plot_data", "plot_injection", "plot_spectrogram", "plot_calibration"),
    *("plot_marginal", "plot_skymap", "plot_waveform", "plot_format", "create_summary"),
    *("postprocessing_executable", "single_postprocessing_executable"),
)


@dataclass(frozen=True)
class Ini:
    path: Path
    text: str
    items: dict[str, Any]
    """The file's own keys and values."""
    args: Namespace
    named: frozenset[str]
    """The settings that the file gives, as attributes of `args`."""
    changed: frozenset[str]
    """Those of them that differ from bilby_pipe's defaults."""

    def refuse(self, setting: str, reason: str) -> NoReturn:
        raise InputError(f"{setting.replace('_', '-')} is set, but {reason}.")

    def dictionary(self, setting: str) -> dict[str, Any] | None:
        text = getattr(self.args, setting)
        try:
            return None if text is None else dict(convert_string_to_dict(text, setting))
        except BilbyPipeError, TypeError, ValueError:
            self.refuse(setting, "it is not of the form {name: value, name: value}")

    def by_detector(self, setting: str) -> dict[str, list[str]]:
        """A dictionary of names or paths. bilby_pipe's own reader drops the spaces in them."""
        text = (getattr(self.args, setting) or "").strip("'\" ").removeprefix("{").removesuffix("}")
        start, *parts = re.split(r"""(?:^|,)\s*['"]?([A-Za-z]\d|[A-Z]{2,3}\d*)['"]?\s*[:=]""", text)
        if start.strip():
            self.refuse(setting, "it is not of the form {H1: value, L1: value}")
        entries = {}
        for detector, value in zip(parts[::2], parts[1::2], strict=True):
            items = [item.strip("'\" ") for item in value.strip(" ,").strip("[]").split(",")]
            if items != ["None"]:
                entries[detector] = items
        return entries

    def locate(self, name: str) -> list[str]:
        return locate(name, self.path.parent)

    def prior_lines(self) -> tuple[str, dict[str, str]]:
        """Where the priors are, and the text of each."""
        if self.args.prior_dict is not None:
            entries = convert_prior_string_input(self.args.prior_dict)
            return "prior-dict", {k.replace("-", "_"): str(v) for k, v in entries.items()}
        if self.args.prior_file is None:
            raise InputError(
                "there is no prior-file or prior-dict. The masses and distance need priors."
            )
        [path, *_] = self.locate(self.args.prior_file)
        path = Input.get_default_prior_files().get(path, path)
        return path, prior_entries(path)

    def unmade_products(self) -> list[str]:
        asked = [
            setting.replace("_", "-") for setting in _EXTRA_PRODUCTS if setting in self.changed
        ]
        return [f"only bilby_pipe acts on {', '.join(asked)}."] if asked else []


def locate(name: str, beside: Path) -> list[str]:
    """The files that a path or pattern means, here or in the ini's folder. Else the name itself."""
    found = []
    for folder in (Path(), beside):
        path = folder / Path(name).expanduser()
        matches = [str(path)] if path.is_file() else sorted(glob.glob(str(path)))  # noqa: PTH207
        found += [matches] if matches else []
    if len({Path(matches[0]).resolve() for matches in found}) > 1:
        raise InputError(
            f"{name} is both in the working folder and beside the ini file. "
            "Run from the ini file's folder, or give the whole path."
        )
    return found[0] if found else [name]


@cache
def ini_keys() -> dict[str, tuple[str, str]]:
    """By lower-case key: bilby_pipe's spelling of it, and its attribute."""
    return {
        option[2:].lower(): (option[2:], action.dest)
        for action in create_parser(top_level=True)._actions
        for option in action.option_strings
        if option.startswith("--") and action.dest not in ("help", "version")
    }


def plain_key(key: str) -> str:
    return key.lower().replace("_", "-")


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_text(entry)}" for key, entry in value.items()) + "}"
    return f"[{', '.join(map(_text, value))}]" if isinstance(value, list) else str(value)


def as_lines(entries: Mapping[str, Any]) -> str:
    """The text of an ini or prior file. Entries of None are left out."""
    return "".join(f"{k} = {_text(v)}\n" for k, v in entries.items() if v is not None)


def write_lines(path: Path, entries: Mapping[str, Any]) -> None:
    write_text(path, as_lines(entries))


def parse_ini(path: Path, text: str, changes: Mapping[str, str] | None = None) -> Ini:
    """`changes` take the place of the text's settings. One that is "None" removes its setting."""
    parser, keys = create_parser(top_level=True), ini_keys()
    reader = BilbyConfigFileParser()
    try:
        items = reader.parse(io.StringIO(text.replace("\t", " ") + "\n"))[0]
    except (
        BilbyPipeError,
        configargparse.ConfigFileParserException,
        ValueError,
        IndexError,
    ) as error:
        raise InputError(
            f"{str(error).rstrip('.')}. Give each setting once, as 'key = value'."
        ) from None
    settings = {}
    for key, value in items.items():
        if key.lower() not in keys:
            raise InputError(f"there is no ini key {key}. {suggestion(key, keys)}")
        if value == "=":  # how bilby_pipe reads an empty value
            raise InputError(f"{key} has no value. Give it one, or remove the line.")
        settings[keys[key.lower()][0]] = value

    for key, value in (changes or {}).items():
        if plain_key(key) not in keys:
            raise InputError(f"there is no ini key {key}. {suggestion(key, keys)}")
        settings[keys[plain_key(key)][0]] = value
        if value == "None":
            del settings[keys[plain_key(key)][0]]

    def fail(message: str) -> NoReturn:
        raise InputError(f"{message.removeprefix('argument --')}. Correct that setting.")

    parser.error = fail
    # Past bilby_pipe's own method, which would open the file again.
    args, left = configargparse.ArgParser.parse_known_args(
        parser, ["unread"], config_file_contents=reader.serialize(settings), env_vars={}
    )
    if left:
        fail(f"cannot understand {' '.join(left)}")
    named = frozenset(keys[key.lower()][1] for key in settings)
    changed = frozenset(
        name for name in named if getattr(args, name) not in (parser.get_default(name), [None])
    )
    ini = Ini(path, text, settings, args, named, changed)
    _refuse_what_has_no_effect(ini)
    return ini


def _refuse_what_has_no_effect(ini: Ini) -> None:
    args = ini.args
    for setting in sorted(ini.changed & _REFUSED.keys()):
        ini.refuse(setting, _REFUSED[setting])
    if args.n_simulation > 1:
        ini.refuse("n_simulation", "run analyses one simulation. Set it to 1")
    for one, other in (("prior_file", "prior_dict"), ("injection_file", "injection_dict")):
        if {one, other} <= ini.changed:
            ini.refuse(one, f"so is {other.replace('_', '-')}. Keep one")
    if "likelihood_type" not in ini.changed:
        for setting in sorted(ini.changed.intersection(_NEEDS_LIKELIHOOD_TYPE)):
            ini.refuse(setting, "it has no effect without its likelihood-type")
    if args.gaussian_noise or args.zero_noise:
        for setting in sorted(ini.changed & {"data_dict", "timeslide_dict"}):
            ini.refuse(setting, "the noise is simulated. Keep one")
    if args.calibration_model is None:
        for setting in sorted(ini.changed):
            if setting.startswith("spline_calibration") or setting == "calibration_marginalization":
                ini.refuse(setting, "it has no effect without calibration-model")
