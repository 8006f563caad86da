"""The user's folder of answers and files, which several processes may share."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from platformdirs import user_cache_path

from ..errors import InputError
from ..files import locked, write_text


def folder() -> Path:
    chosen = os.environ.get("GR_PLUGINS_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("gr-plugins")


def safe_name(text: str) -> str:
    """A file name that stays in its folder and is not hidden, whatever the text."""
    return quote(text, safe="@")[-150:].lstrip(".") or "unnamed"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Lets this process alone write `path`."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with locked(path.with_name(f".{path.name}.lock")):
            yield
    except OSError as error:
        raise InputError(
            f"cannot write to the cache, {folder()}: {error.strerror or error}. "
            "Make room there, or set GR_PLUGINS_CACHE to another folder."
        ) from None


def _entry(kind: str, key: str) -> Path:
    return folder() / kind / f"{safe_name(key.upper())}.json"


def recall(kind: str, key: str) -> Any:
    """The answer that was kept. None if there is none, or it is damaged."""
    try:
        return json.loads(_entry(kind, key).read_text("utf-8"))
    except OSError, ValueError:
        return None


def keep(kind: str, key: str, answer: Any, *, replace: bool = False) -> Any:
    """Keeps an answer and returns it. Without `replace`, one that is there already wins."""
    with writing(path := _entry(kind, key)):
        if not replace and (earlier := recall(kind, key)):
            return earlier
        write_text(path, json.dumps(answer, indent=1))
    return answer
