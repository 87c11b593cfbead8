"""Has scanned pages read, several at once, and puts their text into their documents."""

import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from smythe_temporal.documents.isolation import in_child
from smythe_temporal.documents.ocr.spec import ScannedPage
from smythe_temporal.documents.readers.model import Unread
from smythe_temporal.documents.readers.pages import NOT_RECOGNISED, merged
from smythe_temporal.documents.readers.running import with_running_lines
from smythe_temporal.documents.spec import Aside, Document, Section
from smythe_temporal.spec.coverage import Problem

AT_ONCE = min(os.cpu_count() or 1, 8)
_LEGEND_CHARS = 600
"""A page with more typed text than this is a typed page with a picture, and not a scan."""


def read_page(data: bytes, number: int) -> ScannedPage:
    """Returns what OCR makes of a page, or why it makes nothing."""
    from smythe_temporal.documents.ocr import tesseract

    try:
        return in_child(tesseract.find().read, data, number)
    except Unread as unread:
        return ScannedPage(problem=unread.reason, is_settled=False)


def with_ocr(files: Iterable[tuple[Document, bytes]]) -> Iterator[Document]:
    """Yields the documents in order, with their scanned pages read. A terminal shows the count."""
    waiting: deque[tuple[Document, list[Future[ScannedPage]]]] = deque()
    threads = ThreadPoolExecutor(AT_ONCE)
    try:
        for document, data in files:
            waiting.append((document, [threads.submit(read_page, data, n) for n in document.scans]))
            while waiting and (len(waiting) > AT_ONCE or not waiting[0][1]):
                yield _awaited(*waiting.popleft())
        while waiting:
            yield _awaited(*waiting.popleft())
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def _awaited(document: Document, futures: list[Future[ScannedPage]]) -> Document:
    pages = []
    for future in futures:
        pages.append(future.result())
        if sys.stderr.isatty():
            count = f"OCR: {len(pages):,} of {len(futures):,} pages" * (len(pages) < len(futures))
            print(f"\r\x1b[K{count}", end="", file=sys.stderr, flush=True)
    return completed(document, pages)


def completed(document: Document, pages: Sequence[ScannedPage]) -> Document:
    """Returns the document with what OCR made of each of its `scans`."""
    if not document.scans:
        return document
    sections = {section.page or 0: section for section in document.sections}
    gaps, words = [], {}
    for number, page in zip(document.scans, pages, strict=True):
        typed = sections.get(number)
        is_figure = page.is_picture and typed is not None and len(typed.text) > _LEGEND_CHARS
        if page.problem and not is_figure:
            gaps.append(Unread("scanned", page.problem, f"p.{number}", number))
        if page.section and not (page.problem and is_figure):
            sections[number] = _joined(typed, page.section) if typed else page.section
            words[number] = page.words
    problems = [
        Problem(
            file=document.name, kind=gap.kind, reason=gap.reason, page=gap.page, place=gap.place
        )
        for gap in merged(gaps)
    ]
    problems += (each for each in document.problems if each.reason != NOT_RECOGNISED)
    if not (sections or problems):
        problems = [Problem(file=document.name, kind="empty", reason="It holds no text.")]
    in_order = with_running_lines([sections[number] for number in sorted(sections)])
    read = {"sections": in_order, "problems": problems, "scans": (), "scanned_words": words}
    return document.model_copy(update=read)


def _joined(typed: Section, recognised: Section) -> Section:
    at = len(typed.text) + 1
    moved = (Aside(start=at + a.start, end=at + a.end, kind=a.kind) for a in recognised.asides)
    update = {"text": f"{typed.text}\n{recognised.text}", "asides": (*typed.asides, *moved)}
    return recognised.model_copy(update=update)
