"""What is asked of the process that draws a page, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from smythe_temporal.documents.pieces import located
from smythe_temporal.documents.spec import Document, Section, Span


class Area(NamedTuple):
    """A rectangle on a picture, in pixels from its top left corner."""

    left: float
    top: float
    right: float
    bottom: float


@dataclass(frozen=True)
class PageToDraw:
    """A page, with what the run read on it and the quotes to find there."""

    number: int
    section: Section
    scanned_words: str
    """As in `Document.scanned_words`. It is empty unless OCR has read the page."""
    quotes: list[list[Span]]
    """For each quote, its stretches of the section's text."""


def pages_to_draw(document: Document, cited: int, spans: Sequence[Span]) -> list[PageToDraw]:
    """Returns the pages that these stretches of a document are on, or else the cited one."""
    pages = []
    for offset, section in located(document):
        inside = ((max(a - offset, 0), min(b - offset, len(section.text))) for a, b in spans)
        if section.page and (own := [(start, end) for start, end in inside if start < end]):
            words = document.scanned_words.get(section.page, "")
            pages.append(PageToDraw(section.page, section, words, [own]))
    words = document.scanned_words.get(cited, "")
    return pages or [PageToDraw(cited, Section(text=""), words, [[]])]


@dataclass(frozen=True)
class Picture:
    """A page as a WebP image, turned so that its text reads across."""

    data: bytes
    width: int
    height: int


@dataclass(frozen=True)
class Highlight:
    """Where a quote's words are on a picture. With no areas, they could not be placed."""

    areas: list[Area]
    is_repeated: bool = False
    """The page has the same words elsewhere too."""


@dataclass(frozen=True)
class DrawnPage:
    """A page's picture, and a highlight for each quote that was asked for."""

    picture: Picture
    highlights: list[Highlight]
