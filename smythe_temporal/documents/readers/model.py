"""The reading model: what a reader saw in a file, before any of it is made into text.

A reader is a function from a file's bytes to parts. It builds no strings of its own: `render`
decides how a table, a note or struck text reads, once for every format.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from smythe_temporal.documents import limits
from smythe_temporal.documents.spec import TextState
from smythe_temporal.spec.coverage import ProblemKind

LOCKED = "It is password-protected. Ask for an open copy."
TOO_LARGE = f"It is larger than {limits.MAX_FILE_BYTES // 10**6} MB. Split it."


@dataclass(frozen=True, slots=True)
class TextRun:
    """A run of text in one state. Live text may also be given as a plain string."""

    text: str
    state: TextState = "live"
    author: str = ""
    """Who made the comment or proposed the change, if the file says."""


@dataclass(frozen=True, slots=True)
class Footnote:
    """A footnote or an endnote, given at the place where its mark stands."""

    mark: str
    blocks: Sequence["Block"]


Inline = str | TextRun | Footnote


@dataclass(frozen=True, slots=True)
class Paragraph:
    """Text that ends with a line break. White space within it is kept."""

    content: str | Sequence[Inline]
    heading: bool = False


@dataclass(frozen=True, slots=True)
class Field:
    """A form's field with its label. A check box has True or False for its value."""

    label: str
    value: str | bool


@dataclass(frozen=True, slots=True)
class Cell:
    """A cell of a table, which may span columns and rows. A plain one may be a string."""

    blocks: Sequence["Block"]
    columns: int = 1
    rows: int = 1


@dataclass(frozen=True, slots=True)
class Grid:
    """A grid. As in HTML, a row lists its empty cells but not those that another spans."""

    rows: Iterable[Sequence[Cell | str]]


Block = Paragraph | Field | Grid


@dataclass(frozen=True, slots=True)
class Region:
    """The text of one place, such as a sheet or a slide. With no place, headings name it."""

    blocks: Iterable[Block]
    place: str = ""
    page: int | None = None
    unit: Literal["row", "line"] | None = None
    """Set where lines are cited by number, so that blank ones are kept."""


@dataclass(frozen=True, slots=True)
class Page:
    """A printed page. Give them all in order, blank ones too, so that running lines are found."""

    blocks: Iterable[Block]
    number: int
    ocr: bool = False
    """Whether the text was recognised in a picture."""


@dataclass(frozen=True, slots=True)
class PageCount:
    """How many pages or slides the file has, read or not."""

    pages: int
    scans: tuple[int, ...] = ()
    """The pages that wait for OCR."""


@dataclass(frozen=True, slots=True)
class Attachment:
    """A file inside the file, to be read as a document of its own."""

    name: str
    data: bytes


@dataclass
class Unread(Exception):
    """What could not be read. A reader yields it to pass over a part, and raises it to give up."""

    kind: ProblemKind
    reason: str
    place: str = ""
    page: int | None = None


Part = Region | Page | PageCount | Attachment | Unread
Reader = Callable[[bytes], Iterable[Part] | str]
"""Reads one format. A string is taken as plain text."""


def check_box(checked: bool) -> str:
    """Returns the sign for a check box that stands within a line."""
    return "☒" if checked else "☐"
