"""A self-contained HTML page: a conclusion, then sections of text, tables and figures."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..files import write_text


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[Any]]
    caption: str = ""


@dataclass(frozen=True)
class Picture:
    path: Path
    caption: str

    @property
    def encoded(self) -> str:
        return b64encode(self.path.read_bytes()).decode()


@dataclass(frozen=True)
class Listing:
    """Text to be copied as it is."""

    title: str
    text: str


@dataclass(frozen=True)
class Section:
    """A block is one of the classes above, a paragraph, or a list of items."""

    heading: str
    blocks: Sequence[Table | Picture | Listing | str | list[str]]


def pictured(path: Path, caption: str) -> list[Picture]:
    """The picture, if there was anything to draw."""
    return [Picture(path, caption)] if path.exists() else []


def write_page(
    path: Path, title: str, conclusion: str, sections: Sequence[Section], warnings: Sequence[str]
) -> Path:
    """`warnings` come before the conclusion. Sections with no blocks are left out."""
    environment = Environment(
        loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    text = environment.get_template("page.html").render(
        title=title,
        conclusion=conclusion[0].upper() + conclusion[1:],
        warnings=warnings,
        sections=[section for section in sections if section.blocks],
    )
    return write_text(path, text)
