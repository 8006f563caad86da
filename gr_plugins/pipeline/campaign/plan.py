"""From a campaign's settings to its events: each analysis × grid point × source × noise."""

import hashlib
import itertools
import json
import math
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError, blaming
from ...files import read_settings
from ...priors import prior_entries
from ...sources import find_model
from ...theories.registry import GR
from ..analysis import models_of
from ..events.set_up import Request
from ..ini import Ini, ini_keys, locate, parse_ini, plain_key
from .selection import Selection
from .settings import Lines, Options, Settings
from .sources import Population, Source, population_priors, table_sources
from .stamps import plain_signature, signatures_of

MOST_EVENTS = 200_000
_PRIOR = "prior."
_FILES = ("psd-dict", "data-dict", "spline-calibration-envelope-dict")
_WRITTEN_ANEW = ("label", "outdir", "prior-file", "prior-dict", "injection-dict", "request-cpus")


@dataclass(frozen=True)
class Event:
    """All that a worker needs. The name alone decides the seeds, with the campaign's."""

    name: str
    group: str
    """Events of one group are combined."""
    varied: Lines
    folder: Path
    settings: dict[str, Any]
    """An ini file's, with the files as absolute Paths by detector."""
    priors: Lines
    source: Source | None
    theories: list[str]
    """The hypotheses, GR first if it is run."""
    level: float
    page: bool
    accept_residuals: bool
    signatures: dict[str, Lines]
    """For each hypothesis, those of its theory, the injected one and the packages."""
    stamp: str = ""
    """Changes with any input that would change the results."""
    keeps_format_1: bool = True
    """Whether results of release 0.1.0 may stand, though other packages are installed."""
    follow_up: bool = True
    tests: tuple[str, ...] = ()
    request: Request | None = None
    """For a catalogue's event, which its worker sets up."""
    selection: Selection | None = None
    left_out: str = ""
    """Why no test takes it, if that is known beforehand."""

    @property
    def all_signatures(self) -> Lines:
        return {name: value for some in self.signatures.values() for name, value in some.items()}


@dataclass(frozen=True)
class _Base:
    """An analysis, with the changes that a grid point or an [event] makes to it."""

    ini: Ini
    settings: dict[str, Any]
    priors: Lines
    theories: list[str]
    kept_seeds: set[str]
    injected: str
    """The theory of any injection."""


def plan_events(settings: Settings, outdir: Path) -> list[Event]:
    options, sources = settings.options, _sources(settings)
    analyses, grids = _analyses(settings), settings.grids or {"": {}}
    size = sum(math.prod(map(len, axes.values())) for axes in grids.values())
    size *= len(analyses) * (options.draws or len(sources) or 1) * (options.repeats or 1)
    if not 0 < size <= MOST_EVENTS:
        raise InputError(f"there are {size:,} events. Give between 1 and {MOST_EVENTS:,}.")
    digest, sign = cache(digest_of), cache(plain_signature)

    @cache
    def base_of(name: str, changes: tuple[tuple[str, str], ...]) -> _Base:
        path, own = analyses[name]
        return _base(settings, path, own | dict(changes), listed=bool(name))

    events: dict[str, Event] = {}
    for analysis, (group, point) in itertools.product(analyses, _points(grids)):
        changes = {k: v for k, v in point.items() if plain_key(k) in ini_keys()}
        base = base_of(analysis, tuple(changes.items()))
        priors = {k.removeprefix(_PRIOR): v for k, v in point.items() if k.startswith(_PRIOR)}
        parameters = {k: v for k, v in point.items() if not (k in changes or k.startswith(_PRIOR))}
        repeats = _repeats(options, base, changes)
        if "theory" in parameters:
            model = find_model(base.ini.args.frequency_domain_source_model)
            model = model.under(parameters.pop("theory"))
            changed = base.settings | {"injection-frequency-domain-source-model": model.path}
            base = replace(base, settings=changed, injected=model.theory_name)
        for suffix, source in _numbered(options, base, sources, parameters, repeats):
            name = "_".join(filter(None, (analysis, group, suffix))) or "event"
            if name.lower() in events:
                raise InputError(f"two events would be named {name}. Remove or rename one.")
            seeds = seeds_of(options.seed, name)
            event = Event(
                name=name,
                group=group,
                varied=point,
                folder=outdir / "events" / name,
                settings=base.settings
                | {k: v for k, v in seeds.items() if k not in base.kept_seeds},
                priors=base.priors | priors,
                source=source,
                theories=base.theories,
                level=options.level,
                page=options.event_pages,
                accept_residuals=options.accept_residuals,
                signatures=signatures_of(base.theories, base.injected, source, sign),
                follow_up=options.follow_up,
                tests=tuple(options.tests),
            )
            parts = event.settings, event.priors, source and asdict(source), event.theories
            events[name.lower()] = replace(event, stamp=stamp_of(parts, digest))
    return list(events.values())


def safe_name(text: str) -> str:
    """A name that bilby_pipe takes as a label, and a file system as a folder."""
    name = re.sub(r"(?<=\d)\.(?=\d)", "p", text).replace("e+", "e")
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_")
    if 0 < len(name) <= 50:
        return name
    return f"{name[:41]}_{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def _points(grids: dict[str, dict[str, list[str]]]) -> list[tuple[str, Lines]]:
    """Each grid point's name and values."""
    points = []
    for title, axes in grids.items():
        for values in itertools.product(*axes.values()):
            point = dict(zip(axes, values, strict=True))
            # A named grid's single values are what its name stands for.
            named = [f"{k}-{v}" for k, v in point.items() if len(axes[k]) > 1 or not title]
            name = "_".join([title, *named])
            points.append((safe_name(name) if title or point else "", point))
    return points


def _analyses(settings: Settings) -> dict[str, tuple[Path | None, Lines]]:
    """By name: an ini file and the changes to it. With no listed events, the one name is empty."""

    def found(name: str | None) -> list[Path]:
        return [Path(path) for path in locate(name, settings.path.parent)] if name else []

    [base, *_] = [*found(settings.options.analysis), None]
    named: list[tuple[str, Path | None, Lines]] = []
    for path in (path for pattern in settings.options.events for path in found(pattern)):
        text = read_settings(path)
        with blaming(path):
            named.append((parse_ini(path, text).args.label, path, {}))
    for name, lines in settings.events.items():
        [path, *_] = [*found(lines.get("analysis")), base]
        named.append((name, path, {k: v for k, v in lines.items() if k != "analysis"}))
    analyses = {safe_name(name): (path, changes) for name, path, changes in named}
    if len(analyses) < len(named):
        raise InputError("two of the events have the same label. Give each its own.")
    return analyses or {"": (base, {})}


def check_changes(changes: Lines) -> None:
    for key in {*map(plain_key, changes)} & {"label", "outdir", "request-cpus"}:
        raise InputError(
            f"{key} has no effect on a campaign's events. Use [campaign] or [cluster]."
        )


def _base(settings: Settings, path: Path | None, own: Lines, *, listed: bool) -> _Base:
    waveform = {"waveform-approximant": name} if (name := settings.options.approximant) else {}
    changes, text = settings.changes | own | waveform, read_settings(path) if path else ""
    changed = {plain_key(key) for key in changes}
    check_changes(changes)
    with blaming(path or "[settings]"):
        ini = parse_ini(path or settings.path, text, changes)

        def giving(*keys: str) -> Ini:
            """As if it lay beside the file that gives these keys, where their paths start."""
            return replace(ini, path=settings.path) if changed & {*keys} else ini

        # As written, so that no change in how we read them changes an event's stamp.
        items = {k: v for k, v in ini.written.items() if k not in _WRITTEN_ANEW}
        for key in items.keys() & {*_FILES}:
            items[key] = {
                detector: [_file(p) for entry in entries for p in giving(key).locate(entry)]
                for detector, entries in ini.by_detector(key.replace("-", "_")).items()
            }
        if "injection-file" in ini.items:
            ini.refuse("injection_file", "a campaign takes its table as injections. Move it there")
        given = ini.args.prior_file or ini.args.prior_dict or not settings.priors
        priors = giving("prior-file").prior_lines()[1] if given else {}
        model = find_model(ini.args.frequency_domain_source_model)
        other = ini.args.injection_frequency_domain_source_model or model.path
        injected = GR if other.startswith("lal_") else find_model(other).theory_name
    theories = _theories(settings.options, model)
    priors = {key: text for key, text in (priors | settings.priors).items() if text != "None"}
    seeds = {"generation-seed", "sampling-seed"} & (ini.items.keys() if listed else changed)
    return _Base(ini, items, priors, theories, seeds, injected)


def _file(name: str) -> Path | str:
    """The name may also be a curve's."""
    return Path(name).absolute() if Path(name).is_file() else name


def _theories(options: Options, model: Any) -> list[str]:
    names = [each.theory_name for each in models_of(model, options.theories)]
    if not options.with_gr and names == [GR]:
        raise InputError("with-gr is False, and there is no other theory. Name one.")
    return names if options.with_gr else names[1:]


def _sources(settings: Settings) -> list[Source]:
    """A table's rows, or the one population that all draws come from."""
    options = settings.options
    if options.injections:
        return table_sources(locate(options.injections, settings.path.parent)[0])
    if not options.draws:
        return []
    [file, *_] = locate(options.population, settings.path.parent) if options.population else [None]
    lines = (prior_entries(file) if file else {}) | settings.population
    lines = {key: text for key, text in lines.items() if text != "None"}
    population_priors(lines, {})
    return [Source({}, Population(lines, (options.minimum_snr, options.maximum_snr), (0, 0)))]


def _repeats(options: Options, base: _Base, grid_changes: Lines) -> int | None:
    """A grid that gives its own noise seeds is not repeated."""
    if "generation-seed" in map(plain_key, grid_changes):
        return None
    fixed = not base.ini.args.gaussian_noise or "generation-seed" in base.kept_seeds
    if options.repeats and fixed:
        raise InputError("repeats need gaussian-noise = True and no fixed generation-seed.")
    return options.repeats


def _numbered(
    options: Options, base: _Base, sources: list[Source], parameters: Lines, repeats: int | None
) -> Iterator[tuple[str, Source | None]]:
    """The sources at one grid point, each as often as it is repeated."""
    try:
        values = {key: float(text) for key, text in parameters.items()}
    except ValueError as error:
        raise InputError(f"a grid holds ini keys, theory and numbers, but {error}.") from None
    own = base.ini.dictionary("injection_dict")
    chosen: list[Source | None] = [Source(own or {}).changed(values) if own or values else None]
    if sources:
        chosen = [source.changed(values) for source in sources]
    if sources and (drawn := chosen[0]) and (population := drawn.population):
        seeds = [(options.seed, index) for index in range(options.draws or 0)]
        chosen = [replace(drawn, population=replace(population, seed=seed)) for seed in seeds]
    for (index, source), repeat in itertools.product(enumerate(chosen), range(repeats or 1)):
        numbers = [f"source{index:04d}"] * bool(sources) + [f"noise{repeat}"] * bool(repeats)
        yield "_".join(numbers), source


def seeds_of(seed: int, name: str) -> dict[str, int]:
    words = np.frombuffer(hashlib.sha256(name.encode()).digest(), "<u4").tolist()
    values = np.random.SeedSequence([seed, *words]).generate_state(2) // 2 + 1
    return dict(zip(("generation-seed", "sampling-seed"), values.tolist(), strict=True))


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamp_of(parts: Any, digest: Any) -> str:
    """Files count by their contents, so a campaign that is moved stays finished."""
    return hashlib.sha256(json.dumps(parts, default=digest).encode()).hexdigest()[:32]
