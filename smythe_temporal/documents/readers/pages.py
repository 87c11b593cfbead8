"""What could not be read of a file that has pages."""

from collections.abc import Iterable

from smythe_temporal.documents import limits
from smythe_temporal.documents.readers.model import PageCount, Part, Unread

NOT_RECOGNISED = "It holds a scanned image, or text that only OCR can read."
OCR_DPI, OCR_PIXELS = 300, 6000
"""How finely a page is drawn for OCR, and the most pixels along its side."""


def counted(count: int, scans: Iterable[int]) -> list[Part]:
    """Returns the count of pages, and the problems of those that are left to OCR or too many."""
    pages = PageCount(count, tuple(scans))
    waiting = (Unread("scanned", NOT_RECOGNISED, f"p.{each}", each) for each in pages.scans)
    parts: list[Part] = [pages, *merged(waiting)]
    if count > limits.MAX_PAGES:
        reason = f"Only the first {limits.MAX_PAGES:,} pages are read. Split it."
        first = limits.MAX_PAGES + 1
        parts.append(Unread("limit", reason, f"pp.{first}-{count}", first))
    return parts


def merged(pages: Iterable[Unread]) -> list[Unread]:
    """Returns one problem for a run of pages, so that a long scan does not flood the list."""
    runs: list[Unread] = []
    last = 0
    for page in pages:
        if runs and page.reason == runs[-1].reason and page.page == last + 1:
            runs[-1].place = f"pp.{runs[-1].page}-{page.page}"
        else:
            runs.append(page)
        last = page.page or 0
    return runs
