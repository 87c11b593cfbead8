"""Checks a text's quotes and figures against a data room, and writes the verdicts into the text."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from smythe_temporal.documents.citations import FILE_NAME, MARK, OCR_MARK, UNSUPPORTED, Citation
from smythe_temporal.documents.claims import UNTRACED, UNTRACED_MARK, Claim, Claims, prose_of
from smythe_temporal.documents.figures import figures_in
from smythe_temporal.documents.matching import Finder
from smythe_temporal.documents.passages import Evidence
from smythe_temporal.documents.pieces import located
from smythe_temporal.documents.quotations import parse_quotes
from smythe_temporal.documents.readers.render import open_label
from smythe_temporal.documents.room import Room
from smythe_temporal.documents.spec import Check, Document, Location, Passage, Untraced
from smythe_temporal.documents.tracing import Tracer
from smythe_temporal.spec.errors import BadInput

Edit = tuple[int, int, str]
"""A stretch of a text, and what takes its place."""

_NOWHERE = (
    "No document holds this quotation. Cite a document's exact words, or take it out of "
    "quotation marks."
)
_MALFORMED = (
    'This is not a citation that can be checked. Write [FILE p.12: "exact quote"], '
    'or [FILE: "exact quote"] where the file has no pages.'
)


@dataclass(frozen=True)
class CitedClaim:
    """A claim with the verdicts on its quotes, and the passage of each one that was found."""

    claim: Claim
    checks: list[Check]
    passages: list[tuple[Check, Evidence]]


def check(text: str, room: Room) -> list[Check]:
    """Returns a verdict for each citation and quotation, with its claim's untraced figures.

    A text that cites nothing has none, and may be plain data. Marks count for nothing, but for a
    model's verdict against a claim.
    """
    claims, cited = cited_claims(text, room)
    checks = {each.span: each for claim in cited for each in claim.checks}
    if not checks:
        return []
    given = [
        [figure for _, passage in each.passages for figure in passage.figures]
        if each.checks
        else None
        for each in cited
    ]
    quotes = {each.quote for each in checks.values() if each.location}
    # A table's cell is known only with its scale, so a quote gives only what its passage does.
    printed = {figure.value for quote in quotes for figure in figures_in(quote)}
    quoted = [x for each in given for x in each or [] if printed & {x.value, x.value / x.scale}]
    figures: dict[tuple[int, int], list[Untraced]] = defaultdict(list)
    for each, untraced in zip(cited, Tracer(text, claims).untraced(given, quoted), strict=True):
        if untraced and not each.checks:
            span = (untraced[0].span[0],) * 2
            checks[span] = Check(file=None, quote="", verified=True, span=span)
            figures[span] = untraced
        for verdict in each.checks:
            figures[verdict.span] += untraced
    return [checks[x].model_copy(update={"figures": tuple(figures[x])}) for x in sorted(checks)]


def cited_claims(text: str, room: Room) -> tuple[Claims, list[CitedClaim]]:
    """Returns a text's claims, and what backs each. Their figures are not traced."""
    quotes = parse_quotes(text)
    claims = Claims(prose_of(text), [(each.start, each.marks_end) for each in quotes])
    checks = [_judged(text, each) for each in _check_quotes(quotes, claims, room)]
    passages = {
        each.span: room.passages(each.file).around(each.location, each.quote)
        for each in sorted(checks, key=lambda each: each.file or "")
        if each.file and each.location
    }
    starts, cited = [each.span[0] for each in checks], []
    for claim in claims.all:
        places = dict.fromkeys([(claim.start, claim.end), *claim.notes])
        ranges = (range(bisect_left(starts, a), bisect_left(starts, b)) for a, b in places)
        own = [checks[at] for at in sorted({at for each in ranges for at in each})]
        cited.append(CitedClaim(claim, own, [(x, passages[x.span]) for x in own if x.location]))
    return claims, cited


def annotate(text: str, checks: Iterable[Check]) -> str:
    """Corrects pages, and marks untraced figures, quotes from OCR and those that no check finds.

    There is no mark for success, so there is none to forge. The checks' spans do not hold for
    the result: check it again to place its citations.
    """
    checks = list(checks)
    found = {(each.span, each.quote): each for each in checks if each.location}
    edits = figure_marks(text, checks)
    for quote in parse_quotes(text):
        verdict = found.get(((quote.start, quote.marks_end), quote.quote))
        marks = marks_of(verdict, text[quote.start : quote.marks_end])
        edits.append((quote.start, quote.marks_end, _with_right_page(text, quote, verdict) + marks))
    return spliced(text, edits)


def figure_marks(text: str, checks: list[Check]) -> list[Edit]:
    """Returns the edits that leave a mark after each untraced figure, and nowhere else."""
    if not checks:  # nothing was traced, so the marks that it has copied stand
        return []
    new = {(x.span[1], x.span[1], UNTRACED) for each in checks for x in each.figures}
    return [*((*mark.span(), "") for mark in UNTRACED_MARK.finditer(text)), *new]


def marks_of(verdict: Check | None, written: str) -> str:
    """Returns what is to follow a citation, given the citation with the marks that it has."""
    if verdict is None or verdict.location is None:
        return MARK
    judged = _unsupported(written)
    return OCR_MARK * verdict.location.ocr + (f" {judged[0]}" if judged else "")


def spliced(text: str, edits: Iterable[Edit]) -> str:
    """Returns the text with these edits made, but for any that lies inside another."""
    parts, done = [], 0
    for start, end, new in sorted(edits):
        if start >= done:
            parts += [text[done:start], new]
            done = end
    return "".join([*parts, text[done:]])


def passage(room: Room, verdict: Check, context: int = 400) -> Passage | None:
    """Returns a verified quote with the text round it, or None for a citation that failed."""
    if (at := verdict.location) is None or verdict.file is None:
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


def _check_quotes(quotes: list[Citation], claims: Claims, room: Room) -> list[Check]:
    """File by file, so that each is prepared once."""
    checks, by_file, named = [], defaultdict(list), cache(lambda n: _named_by(claims, n, room))
    quotations: dict[Citation, list[str]] = {}
    for each in quotes:
        if each.malformed or (each.is_a_quotation and _names_no_document(each.file, room)):
            file = each.file if each.malformed else next(_names_in(each.file))[-1]
            checks.append(_failed(each, file, _MALFORMED))
        elif each.is_a_quotation:
            quotations[each] = _files_in(each.file, room) or named(claims.number_at(each.start))
        else:
            by_file[each.file].append(each)
    for file, citations in by_file.items():
        checks += _check_file(room, file, citations)
    return sorted([*checks, *_check_quotations(room, quotations)], key=lambda each: each.span)


def _check_quotations(room: Room, quotations: dict[Citation, list[str]]) -> Iterator[Check]:
    """Each must stand in one of the files that it is attributed to, or else in any."""
    likely = {each: room.files_likely_to_hold(each.quote) for each in quotations}
    tries = {(file, x.quote) for x, named in quotations.items() for file in [*named, *likely[x]]}
    found = {each: room.locate(*each) for each in sorted(tries)}
    for each, named in quotations.items():
        file = next((x for x in [*named, *likely[each]] if found[x, each.quote]), None)
        if file is None or (location := found[file, each.quote]) is None:
            yield _failed(each, None, _NOWHERE)
        elif named and file not in named:
            yield _failed(each, named[0], f"The file does not hold this quote, but {file} does.")
        else:
            yield _verified(each, file, location)


def _named_by(claims: Claims, number: int, room: Room) -> list[str]:
    claim = claims.all[number]
    places = [(claim.start, claim.end), *claim.notes]
    return _files_in("\n".join(claims.text[start:end] for start, end in places), room)[:10]


def _files_in(text: str, room: Room) -> list[str]:
    fits = (next(filter(None, map(room.files_named, names)), []) for names in _names_in(text))
    return list(dict.fromkeys(file for files in fits for file in files))


def _names_no_document(attribution: str, room: Room) -> bool:
    return any(_names_in(attribution)) and not _files_in(attribution, room)


def _names_in(text: str) -> Iterator[list[str]]:
    """Nothing tells where a name with spaces starts, so each comes in every length."""
    for found in re.finditer(FILE_NAME, text, re.IGNORECASE):
        name = text[max(found.start() - 200, 0) : found.end()]
        words = re.finditer(r"(?<![\w./-])\w", name)
        yield [name[word.start() :] for word in words] or [found[0]]


def _judged(text: str, verdict: Check) -> Check:
    mark = _unsupported(text[slice(*verdict.span)])
    if not (mark and verdict.verified):
        return verdict
    reason = f"The quote is there, but a model found that it does not support its claim: {mark[1]}"
    return verdict.model_copy(update={"verified": False, "reason": reason})


def _unsupported(citation: str) -> re.Match[str] | None:
    return re.search(rf"{UNSUPPORTED.pattern}\Z", citation)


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


def _failed(citation: Citation, file: str | None, reason: str) -> Check:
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
    if words := finder().cut_off(citation.quote):
        return f"The quote cuts off `{words}`, which changes its sense. Quote that too."
    if re.search(r"\w.{0,3}(\.\.\.|…|\. \. \.).{0,3}\w", citation.quote):
        return "The quote leaves words out. Cite each unbroken stretch on its own."
    unread = " Parts of the file could not be read." if document.problems else ""
    return f"The file does not hold this quote. Copy whole words and numbers exactly.{unread}"


def _with_right_page(text: str, citation: Citation, verdict: Check | None) -> str:
    location = verdict and verdict.location
    if not (location and citation.pages_at) or _cites_right_pages(citation, location):
        return text[citation.start : citation.end]
    start, end = citation.pages_at
    page = f" p.{location.first_page}" if location.first_page else ""
    return text[citation.start : start] + page + text[end : citation.end]
