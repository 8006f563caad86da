"""Reading a bilby_pipe ini file, of this version or an earlier one."""

import glob
import io
import re
from argparse import Action, Namespace
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

import configargparse
from bilby_pipe.bilbyargparser import BilbyConfigFileParser
from bilby_pipe.input import Input
from bilby_pipe.parser import StoreBoolean, create_parser
from bilby_pipe.utils import (
    BilbyPipeError,
    BilbyPipeInternalError,
    convert_prior_string_input,
    convert_string_to_dict,
)

from ..bilby_internals import parser_actions
from ..detectors.network import detector_name, interferometer_names
from ..errors import InputError, suggestion
from ..files import write_text
from ..priors import prior_entries
from ..sources import Model
from ..sources.approximants import approximant_name
from ..theories.registry import GR
from . import keys
from .keys import spelt

_STOCK_MODEL = re.compile(
    r"(?:bilby\.gw\.source\.)?(?:lal_)?(binary_black_hole|binary_neutron_star)"
    r"(?:_relative_binning|_roq|_frequency_sequence)?"
)


@dataclass(frozen=True)
class Ini:
    path: Path
    text: str
    items: dict[str, Any]
    """The file's own keys and values, as this version of bilby_pipe spells them."""
    written: dict[str, Any]
    """The same keys, and any that are None, with their values as the file has them."""
    args: Namespace
    named: frozenset[str]
    """The settings that the file gives, as attributes of `args`."""
    changed: frozenset[str]
    """Those of them that differ from bilby_pipe's defaults."""
    notes: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    """Kept until `stop_if_refused`, so that one attempt lists them all."""

    @property
    def bilbys_likelihood(self) -> bool:
        """Whether the file names a likelihood other than the fast one."""
        kind = self.args.likelihood_type
        return "likelihood_type" in self.named and kind not in keys.FAST_LIKELIHOODS

    @property
    def bilbys_sampler(self) -> bool:
        return "sampler" in self.named and self.args.sampler.lower() != "gr_plugins"

    def refuse(self, setting: str, reason: str) -> NoReturn:
        raise InputError(f"{spelt({setting})} is set, but {reason}.")

    def attempt(self, step: Callable[..., Any], *arguments: Any) -> Any:
        """What the step returns. If it refuses, None, and the refusal is kept."""
        try:
            return step(*arguments)
        except InputError as error:
            self.refusals.append(str(error))
            return None

    def stop_if_refused(self) -> None:
        match list(dict.fromkeys(self.refusals)):
            case [refusal]:
                raise InputError(refusal)
            case [_, *_] as refusals:
                raise InputError("\n  ".join([f"{len(refusals)} things to correct:", *refusals]))

    def note_idle(self, settings: Collection[str], circumstance: str) -> None:
        if idle := self.changed.intersection(settings):
            verb = "has" if len(idle) == 1 else "have"
            self.notes.append(f"{spelt(idle)} {verb} no effect {circumstance}.")

    def dictionary(self, setting: str) -> dict[str, Any] | None:
        text = getattr(self.args, setting)
        try:
            return None if text is None else dict(convert_string_to_dict(text, setting))
        except BilbyPipeError, TypeError, ValueError, IndexError:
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
        # A spare entry is harmless, unless it may be meant for a detector that has none.
        network = {*interferometer_names(self.args.detectors or ())}
        spare = [key for key in entries if network.isdisjoint(interferometer_names([key]))]
        if spare and network and network <= {*interferometer_names(parts[::2])}:
            self.notes.append(f"{', '.join(spare)} in {spelt({setting})} is not among detectors.")
            return {key: value for key, value in entries.items() if key not in spare}
        return entries

    def locate(self, name: str) -> list[str]:
        return locate(name, self.path.parent)

    def prior_lines(self) -> tuple[str, dict[str, str]]:
        """Where the priors are, and the text of each."""
        if self.args.prior_dict is not None:
            try:
                entries = convert_prior_string_input(self.args.prior_dict)
            except BilbyPipeInternalError:
                self.refuse("prior_dict", "it is not of the form {name: prior, name: prior}")
            return "prior-dict", {k.replace("-", "_"): str(v) for k, v in entries.items()}
        if self.args.prior_file is None:
            raise InputError(
                "there is no prior-file or prior-dict. The masses and distance need priors."
            )
        [path, *_] = self.locate(self.args.prior_file)
        path = Input.get_default_prior_files().get(path, path)
        return path, prior_entries(path)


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
def _actions() -> dict[str, Action]:
    """bilby_pipe's settings, by attribute."""
    actions = parser_actions(create_parser(top_level=True))
    return {a.dest: a for a in actions if a.option_strings and a.dest not in ("help", "version")}


@cache
def ini_keys() -> dict[str, tuple[str, str]]:
    """By lower-case key: bilby_pipe's spelling of it, and its attribute."""
    return {plain_key(name): (spelt({name}), name) for name in _actions()}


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
    ini = read_ini(path, text, changes)
    ini.stop_if_refused()
    return ini


def read_ini(
    path: Path, text: str, changes: Mapping[str, str] | None = None, *, fast: bool = False
) -> Ini:
    """As `parse_ini`, but it keeps its refusals. `fast` sets aside a likelihood and a sampler."""
    notes: list[str] = []
    refusals: list[str] = []
    settings, written = _settings(_lines(text), changes or {}, notes, refusals)
    args = _arguments(settings, refusals)
    named = frozenset(ini_keys()[key.lower()][1] for key in settings)
    changed = frozenset(name for name in named if getattr(args, name) != _actions()[name].default)
    ini = Ini(path, text, settings, written, args, named, changed, notes, refusals)
    if "frequency_domain_source_model" not in named:
        args.frequency_domain_source_model = _our_model(args.frequency_domain_source_model)
    ini = _without_idle_settings(_made_fast(ini) if fast else ini)
    for objection in keys.objections(ini.args, ini.changed, ini.bilbys_likelihood):
        ini.attempt(ini.refuse, *objection)
    if products := ini.changed & keys.PRODUCTS:
        notes.append(f"only bilby_pipe acts on {spelt(products)}.")
    return ini


def _lines(text: str) -> dict[str, Any]:
    try:
        return dict(BilbyConfigFileParser().parse(io.StringIO(text.replace("\t", " ") + "\n"))[0])
    except (
        BilbyPipeError,
        configargparse.ConfigFileParserException,
        ValueError,
        IndexError,
    ) as error:
        raise InputError(
            f"{str(error).rstrip('.')}. Give each setting once, as 'key = value'."
        ) from None


def _settings(
    lines: dict[str, Any], changes: Mapping[str, str], notes: list[str], refusals: list[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The lines that give one of today's keys a value, in today's spelling and as written."""
    given: dict[str, tuple[str, Any]] = {}
    for key, value in lines.items():
        if plain_key(key) in given:
            refusals.append(f"{key} is there twice. Give each setting once.")
        given[plain_key(key)] = key, value
    for key, value in changes.items():
        given[plain_key(key)] = key, value
        if value == "None" and plain_key(key) in ini_keys():
            del given[plain_key(key)]

    settings, retired = {}, set()
    written: dict[str, Any] = {}
    for plain, (key, value) in given.items():
        name, unset = plain.replace("-", "_"), value in ("None", ["None"], [""])
        if plain in ini_keys():
            key, name = ini_keys()[plain]
            written |= {key: value} if value != "=" else {}
            if value == "=" and name not in keys.JOBS:  # how bilby_pipe reads an empty value
                refusals.append(f"{key} has no value. Give it one, or remove the line.")
            elif name in ("calibration_model", "calibration_prior_boundary"):  # None is a choice
                settings[key] = value
            elif not unset and value != "=":
                settings[key] = _plain_value(name, value)
        elif name in keys.RETIRED:
            retired.add(key)
        elif name in keys.REPLACED:
            successor = spelt({keys.REPLACED[name]})
            if unset or value in ("False", "false") or successor in given:
                retired.add(key)
            else:
                refusals.append(f"{key} is no longer an ini key. Use {successor}.")
        else:
            refusals.append(f"there is no ini key {key}. {suggestion(key, ini_keys())}")
    if retired:
        notes.append(f"bilby_pipe does not read {spelt(retired)}, and nor does run.")
    return settings, written


def _our_model(path: str) -> str:
    """bilby's own source models are GR on one of our baselines."""
    found = _STOCK_MODEL.fullmatch(path)
    return Model(found[1], GR).path if found else path


def _plain_value(name: str, value: Any) -> Any:
    if name == "detectors":
        text = " ".join(value) if isinstance(value, list) else value
        return [detector_name(word) for word in re.findall(r"""[^][\s,'"]+""", text)]
    if isinstance(value, list):  # earlier versions took several samplers
        return value[0].strip("'\"") if name == "sampler" and len(value) == 1 else value
    if name.endswith("source_model"):
        return _our_model(value)
    if name.endswith("approximant"):
        return approximant_name(value)
    if name.endswith("waveform_generator") and "." not in value:
        return f"bilby.gw.waveform_generator.{value}"
    if name == "time_reference":
        return "geocent" if "geocent" in value.lower() else detector_name(value)
    return value


def _arguments(settings: dict[str, Any], refusals: list[str]) -> Namespace:
    """bilby_pipe's reading of the settings. Those that it cannot read are taken out."""
    parser = create_parser(top_level=True)

    def fail(message: str) -> NoReturn:
        raise InputError(f"{message.removeprefix('argument --')}. Correct that setting.")

    def parse(lines: dict[str, Any]) -> Namespace:
        for key, value in lines.items():
            switch = isinstance(_actions()[ini_keys()[key.lower()][1]], StoreBoolean)
            if switch and str(value).lower() not in ("true", "false"):  # it would pass for False
                fail(f"{key}: {value} is neither True nor False")
        text = BilbyConfigFileParser().serialize(lines)
        # Past bilby_pipe's own method, which would open the file again.
        args, left = configargparse.ArgParser.parse_known_args(
            parser, ["unread"], config_file_contents=text, env_vars={}
        )
        if left:
            fail(f"cannot understand {' '.join(left)}")
        return args

    parser.error = fail
    try:
        return parse(settings)
    except InputError:
        readable: dict[str, Any] = {}
    for key, value in list(settings.items()):
        try:
            parse(readable | {key: value})
            readable[key] = value
        except InputError as error:
            refusals.append(str(error))
            del settings[key]
    return parse(readable)


def _without(ini: Ini, settings: Collection[str]) -> Ini:
    args = Namespace(**vars(ini.args) | {name: _actions()[name].default for name in settings})
    return replace(ini, args=args, named=ini.named - {*settings}, changed=ini.changed - {*settings})


def _made_fast(ini: Ini) -> Ini:
    """Without the lines that choose another way to compute the same result."""
    aside = {*ini.changed & keys.FOR_LIKELIHOODS}
    if ini.bilbys_sampler:
        aside |= ini.named & {"sampler", "sampler_kwargs"}
    if ini.bilbys_likelihood:
        aside.add("likelihood_type")
        package, _, kind = ini.args.likelihood_type.rpartition(".")
        if kind not in keys.BILBY_LIKELIHOODS or package.partition(".")[0] not in ("", "bilby"):
            reason = f"--fast takes the place only of bilby's own likelihoods, not {kind}"
            ini.attempt(ini.refuse, "likelihood_type", f"{reason}. Remove one of the two")
    tables = ini.attempt(ini.by_detector, "calibration_lookup_table") or {}
    if any(Path(ini.locate(name)[0]).is_file() for [name, *_] in tables.values()):
        aside.discard("calibration_lookup_table")  # its curves need not be the priors'
    if aside:
        ini.notes.append(f"--fast set aside {spelt(aside)}.")
    items = {key: value for key, value in ini.items.items() if key.replace("-", "_") not in aside}
    return replace(_without(ini, aside), items=items)


def _without_idle_settings(ini: Ini) -> Ini:
    for group in keys.dependants(ini.args, ini.bilbys_likelihood):
        if group.act:
            continue
        idle = ini.changed & group.settings
        if group.switch is None or group.switch in ini.named:
            ini.note_idle(idle, group.otherwise)
        else:
            for setting in sorted(idle):
                reason = f"it has no effect without {spelt({group.switch})}. Add that, or remove it"
                ini.attempt(ini.refuse, setting, reason)
        ini = _without(ini, idle)
    return ini
