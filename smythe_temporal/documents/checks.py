"""Checks a text's citations against a data room, and writes the verdicts into the text."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache

from smythe_temporal.documents.citations import MARK, OCR_MARK, Citation, parse_citations
from smythe_temporal.documents.matching import Finder
from smythe_temporal.documents.pieces import located
from smythe_temporal.documents.readers.render import open_label
from smythe_temporal.documents.room import Room
from smythe_temporal.documents.spec import Check, Document, Location, Passage
from smythe_temporal.spec.errors import BadInput

_MALFORMED = (
    'This is not a citation that can be checked. Write [FILE p.12: "exact quote"], '
    'or [FILE: "exact quote"] where the file has no pages.'
)


def check(text: str, room: Room) -> list[Check]:
    """Returns a verdict for each citation, in order. Marks in the text count for nothing."""
    checks, by_file = [], defaultdict(list)
    for citation in parse_citations(text):
        if citation.malformed:
            checks.append(_failed(citation, citation.file, _MALFORMED))
        else:
            by_file[citation.file].append(citation)
    for file, citations in by_file.items():
        checks += _check_file(room, file, citations)
    return sorted(checks, key=lambda each: each.span)


def annotate(text: str, checks: Iterable[Check]) -> str:
    """Corrects pages, and marks quotes from OCR and citations that no check verifies.

    There is no mark for success, so there is none to forge. The checks' spans do not hold for
    the result: check it again to place its citations.
    """
    verified = {(each.span, each.quote): each for each in checks if each.verified}
    parts, done = [], 0
    for citation in parse_citations(text):
        verdict = verified.get(((citation.start, citation.marks_end), citation.quote))
        parts += [text[done : citation.start], _rewritten(text, citation, verdict)]
        done = citation.marks_end
    return "".join([*parts, text[done:]])


def passage(room: Room, verdict: Check, context: int = 400) -> Passage | None:
    """Returns a verified quote with the text round it, or None for a citation that failed."""
    if (at := verdict.location) is None:
        return None
    text = (document := room.document(verdict.file)).text
    before, after = text[max(at.start - context, 0) : at.start], text[at.end : at.end + context]
    before = _whole_words(before[::-1])[::-1] if at.start > context else before
    start = at.start - len(before)
    return Passage(
        file=verdict.file,
        page=verdict.page,
        place=f"{at.place} (OCR)" if at.ocr else at.place,
        ocr=at.ocr,
        before="".join(open_label(each, start - offset) for offset, each in located(document))
        + before,
        quote=text[at.start : at.end],
        after=_whole_words(after) if at.end + context < len(text) else after,
    )


def _whole_words(text: str) -> str:
    return re.sub(r"\s\S{0,30}\Z", "", text)


def _check_file(room: Room, file: str, citations: list[Citation]) -> list[Check]:
    try:
        document = room.document(_unwrapped(file, room))
    except BadInput as error:
        return [_failed(citation, file, str(error)) for citation in citations]
    finder = cache(lambda: Finder(document))
    return [
        _verified(citation, document.name, location)
        if (location := room.locate(document.name, citation.quote, citation.page))
        else _failed(citation, document.name, _why_not(citation, document, finder))
        for citation in citations
    ]


def _unwrapped(name: str, room: Room) -> str:
    """A line break in a name may stand for a space, or for nothing."""
    parts = re.split(r"\s*\n[\s>]*", name)
    if len(parts) == 1:
        return name
    pattern = re.compile(rf"(?i)(?:^|(?<=/)){' *'.join(map(re.escape, parts))}\Z")
    spellings = (found[0] for file in room.files() if (found := pattern.search(file.name)))
    return next(spellings, " ".join(parts))


def _verified(citation: Citation, file: str, location: Location) -> Check:
    page, reason = citation.page, ""
    if not _cites_right_pages(citation, location):
        page = location.first_page
        reason = f"The quote is on p.{page}." if page else "This text has no page number."
    if location.completion:
        reason = f"{reason} Its last word was cut off, and is completed.".strip()
    if location.ocr:
        reason = f"{reason} It was read by OCR, so compare its figures with the page.".strip()
    span = (citation.start, citation.marks_end)
    return Check(
        file=file,
        page=page,
        quote=citation.quote,
        verified=True,
        reason=reason,
        span=span,
        location=location,
    )


def _failed(citation: Citation, file: str, reason: str) -> Check:
    span = (citation.start, citation.marks_end)
    return Check(
        file=file,
        page=citation.page,
        quote=citation.quote,
        verified=False,
        reason=reason,
        span=span,
    )


def _cites_right_pages(citation: Citation, location: Location) -> bool:
    if location.first_page is None:
        return citation.page is None
    pages = range(location.first_page, (location.last_page or location.first_page) + 1)
    return (citation.page or 0) in pages and (citation.last_page or 0) in pages


def _why_not(citation: Citation, document: Document, finder: Callable[[], Finder]) -> str:
    if not document.sections:
        return f"The file could not be read. {' '.join(p.reason for p in document.problems[:1])}"
    has_asides = any(section.asides for section in document.sections)
    if has_asides and (labelled := finder().missing_label(citation.quote)):
        return f"Some of these words are not live text. Quote them with their label: {labelled}"
    if re.search(r"\w.{0,3}(\.\.\.|…|\. \. \.).{0,3}\w", citation.quote):
        return "The quote leaves words out. Cite each unbroken stretch on its own."
    unread = " Parts of the file could not be read." if document.problems else ""
    return f"The file does not hold this quote. Copy whole words and numbers exactly.{unread}"


def _rewritten(text: str, citation: Citation, verdict: Check | None) -> str:
    if verdict is None or verdict.location is None or citation.pages_at is None:
        return text[citation.start : citation.end] + MARK
    start, end = citation.pages_at
    page = text[start:end]
    if not _cites_right_pages(citation, verdict.location):
        page = f" p.{verdict.page}" if verdict.page else ""
    quote = text[end : citation.quote_end] + verdict.location.completion
    close = text[citation.quote_end : citation.end] + OCR_MARK * verdict.location.ocr
    return text[citation.start : start] + page + quote + close
