"""The errors that are the user's to fix. The command prints them without a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """The input cannot give a right answer. The message names the cause and the remedy."""


def explain(error: OSError) -> str:
    where = f"{error.filename}: " if error.filename else ""
    return f"{where}{error.strerror or error}. Check the path, its permissions and the free space."


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists them all if there are few."""
    spellings = {choice.lower(): choice for choice in known}
    if close := get_close_matches(name.lower(), spellings, n=1):
        return f"Did you mean {spellings[close[0]]}?"
    if 0 < len(spellings) <= 40:
        return f"Choose from {', '.join(sorted(spellings.values()))}."
    return "Check its spelling."


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """Start each InputError with the file or setting that it came from."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
