"""Reading a campaign's ini file."""

import configparser
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError, suggestion
from ..ini import plain_key

Lines = dict[str, str]
_SECTIONS = ("campaign", "settings", "priors", "population", "grid", "event", "cluster")
_FOR_CATALOGUES = {"data", "maximum_far", "minimum_detectors", "minimum_inspiral_snr"}
_FOR_OTHERS = {"analysis", "with_gr", "events", "injections", "population", "draws", "repeats"}


def listed(text: str) -> list[str]:
    """Items between commas or line ends. Brackets keep an item whole."""
    items = re.findall(r"(?:\[[^\]]*\]|\{[^}]*\}|\([^)]*\)|[^,\n])+", text)
    return [item.strip() for item in items if item.strip()]


def _names(text: str) -> list[str]:
    return re.findall(r"[^\s,\[\]]+", text)


def _flag(text: str) -> bool:
    return configparser.ConfigParser.BOOLEAN_STATES[text.lower()]


def _key(default: Any, parse: Callable[[str], Any], allowed: Any = None, needs: str = "") -> Any:
    return field(default=default, metadata={"parse": parse, "allowed": allowed, "needs": needs})


def _count(default: int | None, least: int) -> Any:
    return _key(default, int, lambda n: n >= least, f"a whole number from {least}")


@dataclass(frozen=True)
class Options:
    """The section [campaign]."""

    label: str | None = _key(None, str)
    outdir: str | None = _key(None, str)
    analysis: str | None = _key(None, str)
    theories: Sequence[str] | None = _key(None, _names)
    tests: Sequence[str] = _key((), _names)
    with_gr: bool = _key(True, _flag, needs="True or False")
    seed: int = _count(0, 0)
    events: Sequence[str] = _key((), listed)
    catalogue: str | None = _key(None, str)
    data: str | None = _key(None, str)
    approximant: str | None = _key(None, str)
    maximum_far: float = _key(1e-3, float, lambda x: x > 0, "a positive number")
    minimum_detectors: int = _count(1, 1)
    minimum_inspiral_snr: float | None = _key(None, float, lambda x: x >= 0, "a number from 0")
    injections: str | None = _key(None, str)
    population: str | None = _key(None, str)
    draws: int | None = _count(None, 1)
    minimum_snr: float = _key(0.0, float, lambda x: 0 <= x < np.inf, "a number from 0")
    maximum_snr: float = _key(np.inf, float, lambda x: x > 0, "a positive number")
    repeats: int | None = _count(None, 1)
    level: float = _key(0.9, float, lambda x: 0 < x < 1, "between 0 and 1")
    combine: bool = _key(True, _flag, needs="True or False")
    combined_prior: str | None = _key(None, str)
    accept_residuals: bool = _key(False, _flag, needs="True or False")
    follow_up: bool = _key(True, _flag, needs="True or False")
    event_pages: bool = _key(False, _flag, needs="True or False")


@dataclass(frozen=True)
class Settings:
    path: Path
    text: str
    options: Options
    changes: Lines
    """To the base analysis."""
    priors: Lines
    population: Lines
    grids: dict[str, dict[str, list[str]]]
    events: dict[str, Lines]
    cluster: Lines

    @property
    def label(self) -> str:
        return self.options.label or self.path.stem


def _sections(text: str) -> dict[tuple[str, str], Lines]:
    """By kind and name."""
    parser = configparser.ConfigParser(
        delimiters="=", inline_comment_prefixes="#", interpolation=None, default_section="\0"
    )
    parser.optionxform = str  # type: ignore[assignment,method-assign]  # parameters have capitals
    try:
        parser.read_string(text.replace("\xa0", " "), "the file")
    except configparser.MissingSectionHeaderError:
        raise InputError(
            "a campaign starts with the line [campaign]. For one event, use gr-plugins run."
        ) from None
    except configparser.Error as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{cause}. Give each setting once, as 'key = value'.") from None
    sections: dict[tuple[str, str], Lines] = {}
    for header in parser.sections():
        kind, _, name = " ".join(header.split()).partition(" ")
        if (kind := kind.lower()) not in _SECTIONS:
            raise InputError(f"there is no section [{kind}]. {suggestion(kind, _SECTIONS)}")
        if (kind, name) in sections or (name and kind not in ("grid", "event")):
            raise InputError(f"[{header}]: only [grid NAME] and [event NAME] can be repeated.")
        sections[kind, name] = dict(parser[header])
        for key in (key for key, value in sections[kind, name].items() if not value):
            raise InputError(f"{key} has no value in [{header}]. Give it one, or remove it.")
    return sections


def _options(lines: Lines, given: dict[str, Any]) -> Options:
    given = {key: str(value) for key, value in given.items() if value is not None}
    replaced = {*map(plain_key, given)}
    lines = {key: text for key, text in lines.items() if plain_key(key) not in replaced} | given
    known = {plain_key(each.name): each for each in fields(Options)}
    values = {}
    for key, text in lines.items():
        if (option := known.get(plain_key(key))) is None:
            raise InputError(f"there is no key {key} in [campaign]. {suggestion(key, known)}")
        parse, allowed, needs = option.metadata.values()
        try:
            value = parse(text.strip("'\""))
        except ValueError, KeyError:
            value = None
        if value is None or (allowed and not allowed(value)):
            raise InputError(f"{key} is {text}. It must be {needs}.")
        if option.name in values:
            raise InputError(f"{key} is given twice. Keep one.")
        values[option.name] = value
    return Options(**values)


def _axis(key: str, text: str) -> list[str]:
    """A grid's values: a list, or COUNT of them as linspace(FIRST, LAST, COUNT) or geomspace."""
    if spaced := re.fullmatch(r"(linspace|geomspace)\((.*),(.*),\s*(\d{1,6})\s*\)", text):
        try:
            values = getattr(np, spaced[1])(float(spaced[2]), float(spaced[3]), int(spaced[4]))
        except ValueError as error:
            raise InputError(f"the grid's {key}: {error}. Give two numbers and a count.") from None
        return [f"{value:.6g}" for value in values]
    return listed(text)


def _one_line(lines: Lines) -> Lines:
    return {key: " ".join(value.splitlines()) for key, value in lines.items()}


def parse_settings(path: Path, text: str, options: dict[str, Any]) -> Settings:
    """`options` that are not None take the place of those in [campaign]."""
    sections = _sections(text)
    changes, priors, population, cluster = (
        sections.get((kind, ""), {}) for kind in ("settings", "priors", "population", "cluster")
    )
    grids, events = (
        {name: lines for (each, name), lines in sections.items() if each == kind}
        for kind in ("grid", "event")
    )
    settings = Settings(
        *(path, text, _options(sections.get(("campaign", ""), {}), options)),
        *(_one_line(changes), _one_line(priors), _one_line(population)),
        {name: {k: _axis(k, v) for k, v in lines.items()} for name, lines in grids.items()},
        {name: _one_line(lines) for name, lines in events.items()},
        cluster,
    )
    _refuse_what_has_no_effect(settings)
    return settings


def _refuse_what_has_no_effect(settings: Settings) -> None:
    options = settings.options
    drawn = bool(options.population or settings.population)
    cut = options.minimum_snr > 0 or options.maximum_snr < np.inf
    given = {each.name for each in fields(Options) if getattr(options, each.name) != each.default}
    for key in sorted(given & (_FOR_OTHERS if options.catalogue else _FOR_CATALOGUES)):
        kind = "with" if options.catalogue else "without"
        raise InputError(f"{plain_key(key)} has no effect {kind} a catalogue. Remove it.")
    faults = {
        "a catalogue takes no [grid], [event] or [population]. Remove it": options.catalogue
        and (settings.grids or settings.events or settings.population),
        "there is a population but no draws. Say how many": drawn and not options.draws,
        "draws and the limits on SNR need a population. Add one": not drawn
        and (options.draws or cut),
        "there are both injections and a population. Keep one": drawn and options.injections,
        "minimum-snr is not below maximum-snr. Swap them": options.minimum_snr
        >= options.maximum_snr,
        "combined-prior has no effect with combine = False. Remove one": options.combined_prior
        and not options.combine,
        "tests need GR, and with-gr is False. Remove one": options.tests and not options.with_gr,
        "an [event] needs a name, as in [event GW150914]": "" in settings.events,
    }
    for message in (message for message, found in faults.items() if found):
        raise InputError(f"{message}.")
