"""The errors that are the user's to fix. The command prints them without a traceback."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import NamedTuple


class InputError(ValueError):
    """The input cannot give a right answer. The message names the cause and the remedy."""


class Unsupported(InputError):
    """The fast path cannot do this analysis, but bilby's exact likelihood can."""


class Unusable(InputError):
    """A real event's data allow no analysis. The message is a clause that says why."""


class Doubt(NamedTuple):
    """A reason not to trust a finished run."""

    text: str
    refuses: bool = False
    """Whether the results are rejected for it, unless the user accepts them."""
    detector: str = ""
    """The one whose data are in doubt."""
    time: float | None = None
    """Of a glitch."""


class Refused(InputError):
    """A finished run's results are rejected."""

    def __init__(self, message: str, doubt: Doubt) -> None:
        super().__init__(message)
        self.doubt = doubt

    def __reduce__(self) -> tuple[type, tuple[str, Doubt]]:
        return type(self), (self.args[0], self.doubt)


def explain(error: Exception) -> str:
    """The cause and the remedy, with any notes that were added on the way up."""
    if isinstance(error, OSError):
        where = f"{error.filename}: " if error.filename else ""
        advice = "Check the path, its permissions and the free space."
        message = f"{where}{error.strerror or error}. {advice}"
    elif isinstance(error, MemoryError):
        message = (
            "the memory ran out. Ask for more, or lower duration, sampling-frequency or the "
            "number of samples."
        )
    else:
        message = str(error)
    return " ".join([message, *getattr(error, "__notes__", ())])


def unless_it_fails[T](
    what: str, work: Callable[[], Iterable[T]], instead: Callable[[str], T]
) -> list[T]:
    """For a check or a figure, whose failure must not cost the samples. It is reported instead."""
    done: list[T] = []
    try:
        done.extend(work())
    except OSError:
        raise
    except Exception as error:
        done.append(instead(f"{what} failed ({type(error).__name__}: {str(error).rstrip('.')})."))
    return done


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
        raise InputError(f"{source}: {explain(error)}") from None


@contextmanager
def noting(note: str) -> Iterator[None]:
    """Adds a sentence to any error on its way out."""
    try:
        yield
    except Exception as error:
        error.add_note(note)
        raise
