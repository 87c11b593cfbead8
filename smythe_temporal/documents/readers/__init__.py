"""Reads a file's bytes into a `Document`: chooses its reader, and renders what that yields."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import PurePosixPath

from smythe_temporal.documents import limits
from smythe_temporal.documents.readers.formats import reader_for
from smythe_temporal.documents.readers.model import (
    TOO_LARGE,
    Attachment,
    Page,
    PageCount,
    Paragraph,
    Reader,
    Region,
    Unread,
)
from smythe_temporal.documents.readers.render import clean, render, render_pages
from smythe_temporal.documents.spec import Document, Section
from smythe_temporal.spec.coverage import Problem


def read_file(
    name: str, data: bytes, readers: Mapping[str, Reader] | None = None
) -> tuple[Document, list[Attachment]]:
    """Returns a file's text, and the files that are attached to it, unread.

    `readers` adds to ours or replaces them, by suffix. It never raises: whatever cannot be read
    becomes one of the document's problems, and what was read before that is kept.
    """
    name = clean(name)
    sections, problems, attachments, pages = [], [], [], None
    scans: tuple[int, ...] = ()
    for part in _bounded(_guarded(name, data, readers or {})):
        if isinstance(part, PageCount):
            pages, scans = part.pages, part.scans
        elif isinstance(part, Attachment):
            attachments.append(part)
        elif isinstance(part, Unread):
            problems.append(_problem(name, part))
        elif part.text.strip():
            sections.append(part)
    if not (sections or problems or attachments):
        problems.append(_problem(name, Unread("empty", "It holds no text.")))
    document = Document(
        name=name, size=len(data), pages=pages, sections=sections, problems=problems, scans=scans
    )
    return document, attachments


_Rendered = Section | Unread | PageCount | Attachment


def _guarded(name: str, data: bytes, readers: Mapping[str, Reader]) -> Iterator[_Rendered]:
    pages: list[Page] = []
    failure = []
    try:
        parts = _reader(name, data, readers)(data)
        for part in [Region([Paragraph(parts)], unit="line")] if isinstance(parts, str) else parts:
            if isinstance(part, Page):
                pages.append(replace(part, blocks=list(part.blocks)))
            elif isinstance(part, Region):
                yield from render(part)
            else:
                yield part
    except Unread as unread:
        failure.append(unread)
    except (KeyboardInterrupt, SystemExit, GeneratorExit, MemoryError):
        raise
    except BaseException as error:  # A panic in a Rust library is not an Exception.
        cause = str(error)[:200] or type(error).__name__
        failure.append(Unread("damaged", f"It is damaged ({cause}). Ask for a new copy."))
    yield from render_pages(pages)
    yield from failure


def _reader(name: str, data: bytes, readers: Mapping[str, Reader]) -> Reader:
    suffix = PurePosixPath(name).suffix.lower()
    if len(data) > limits.MAX_FILE_BYTES:
        raise Unread("limit", TOO_LARGE)
    if not data:
        raise Unread("empty", "It is an empty file. Ask for a new copy.")
    return readers.get(suffix) or reader_for(suffix, data)


def _bounded(parts: Iterator[_Rendered]) -> Iterator[_Rendered]:
    left = limits.MAX_CHARS
    for part in parts:
        if isinstance(part, Section) and (left := left - len(part.text)) < 0:
            yield _shortened(part, len(part.text) + left)
            reason = f"Text after the first {limits.MAX_CHARS:,} characters was not read. Split it."
            yield Unread("limit", reason, part.place, part.page)
            return
        yield part


def _shortened(section: Section, size: int) -> Section:
    """Cuts at a space, or the start of a number would pass for the number, and not in an aside."""
    end = max(section.text.rfind(" ", 0, size), 0)
    end = min([end, *(each.start for each in section.asides if each.end > end)])
    asides = tuple(each for each in section.asides if each.end <= end)
    update = {"text": section.text[:end], "asides": asides, "header": 0, "footer": 0}
    return section.model_copy(update=update)


def _problem(name: str, unread: Unread) -> Problem:
    reason, place = clean(unread.reason), clean(unread.place)
    return Problem(file=name, kind=unread.kind, reason=reason, page=unread.page, place=place)
