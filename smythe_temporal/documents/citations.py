"""Reads the citations in a text: `[FILE p.12: "quote"]`, or `[FILE: "quote"]`.

Every pattern is bounded in length and brackets are paired in one pass, so time is linear.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace

from smythe_temporal.documents.readers.formats import READERS
from smythe_temporal.documents.readers.render import LABEL

MARK, OCR_MARK = " [UNVERIFIED]", " [OCR]"
UNSUPPORTED = re.compile(r"\[UNSUPPORTED: ([^\[\]\n]{1,300})\]")
"""A model's verdict. No check could make it again, so this mark alone is kept."""

_OPEN, _CLOSE = '["“”„«]', '["”“»]'
_PAGES = (
    r"(?:(?:pp?|pg)\.?\s{0,2}|(?:page|slide)s?\s{1,2})(?P<first>\d{1,6})"
    r"(?: ?[-\u2013\u2014]\s{0,2}(?:p\.)?(?P<last>\d{1,6}))?"
)
_A_MARK = r"UN(?:VERIFIED\]|TRACED\]|SUPPORTED:)|OCR\]"
_NAME = rf'(?:[^\[\]"\n]|\n(?![\r\n])|\[(?!{_A_MARK})[^\[\]"\n]{{0,100}}\]){{0,400}}?'
_AFTER_A_NAME = rf"(?P<pages>,?\s{_PAGES})? ?:[\s>]{{0,8}}(?P<escaped>\\)?{_OPEN}"
_HEAD = re.compile(rf"\[(?P<file>{_NAME}){_AFTER_A_NAME}", re.I)
_CLOSER = re.compile(rf"\\?{_CLOSE}[ .,;]{{0,3}}\]")
# Whatever verdict follows a citation is the checker's to write, so the author's is replaced.
_MARKS = re.compile(
    rf"(?: ?(?:\[(?:(?:un)?verified|ocr)\]|\((?:un)?verified\)|[✓✔✅]\ufe0f?"
    rf"|{UNSUPPORTED.pattern}))*",
    re.I,
)

# `.text` is far more often an attribute in quoted code than the end of a file's name.
_FILE_TYPES = sorted(suffix[1:] for suffix in {*READERS, ".ppt"} - {".text"})
_SUFFIX = rf"(?<=[^\s.])\.(?:{'|'.join(_FILE_TYPES)})\b"
FILE_NAME = rf"(?<![\w./-])[\w./-]{{0,200}}[\w)]{_SUFFIX}"
"""The last word of a file's name."""
# A name may hold quotation marks in pairs or as inches, if it plainly ends as a file's does.
_UNQUOTED = r'[^\[\]"\n:]'
_HEAD_WITH_MARKS = re.compile(
    rf'\[(?P<file>(?:{_UNQUOTED}{{0,200}}+(?:"{_UNQUOTED}{{1,200}}+"|(?:(?<=\d)|(?<=\d\\))")){{1,4}}'
    rf"{_UNQUOTED}{{0,200}}?{_SUFFIX}){_AFTER_A_NAME}",
    re.I,
)
_PAGE = r"\bpp?\. ?\d"
_SOURCE = re.compile(f"{_SUFFIX}|{_PAGE}", re.I)
_IN_PARENS = r"[^()\[\]]{0,400}"
_AFTER_A_QUOTE = rf"(?<={_CLOSE})[*_.,]{{0,3}}[\s>]{{0,4}}"
_LINK = re.compile(rf"\({_IN_PARENS}\)")
_UNBRACKETED = re.compile(
    rf'(?P<named>{_SUFFIX})(?:,? {_PAGES}[:,]?|:)\s?{_OPEN}[^"“”»\[\]\n]*{_CLOSE}?\)?'
    rf"|{_AFTER_A_QUOTE}(?P<source>"
    rf"\((?={_IN_PARENS}(?:{_SOURCE.pattern})){_IN_PARENS}\)"
    rf'|[\u2013\u2014][^"“”\[\]\n]{{1,200}}?{_SUFFIX}(?:,? {_PAGE}\d*)?)',
    re.I,
)


@dataclass(frozen=True)
class Citation:
    """A citation as it is written, with its offsets in the text."""

    start: int
    end: int
    file: str
    quote: str = ""
    page: int | None = None
    last_page: int | None = None
    pages_at: tuple[int, int] | None = None
    """Where the page is written, or would be. None for a malformed citation, or a quotation."""
    marks_end: int = 0
    is_a_quotation: bool = False
    """It is quoted words with no citation. `file` is then whatever attributes them, if anything."""

    @property
    def malformed(self) -> bool:
        """Whether it only looks like a citation, and cannot be checked."""
        return self.pages_at is None and not self.is_a_quotation


def parse_citations(text: str) -> list[Citation]:
    """Returns the citations in order, and whatever only looks like one as malformed."""
    found: list[Citation] = []
    done = 0
    for citation in _Brackets(text).citations():
        found += [*_unbracketed(text, done, citation.start), citation]
        done = citation.marks_end
    return [*found, *_unbracketed(text, done, len(text))]


def marks_end(text: str, at: int) -> int:
    """Returns the offset after any verdicts that are written here."""
    marks = _MARKS.match(text, at)
    return marks.end() if marks else at


class _Brackets:
    def __init__(self, text: str) -> None:
        self._text = text
        self._opens = [found.start() for found in re.finditer(r"\[", text)]
        self._partner = _pair(text)
        self._heads = {at: head for at in self._opens if (head := _head_at(text, at))}
        self._head_starts = [*self._heads, len(text)]
        self._closers = {found.end(): found.start() for found in _CLOSER.finditer(text)}
        self._closer_starts = list(self._closers.values())
        self._closer_ends = list(self._closers)

    def citations(self) -> Iterator[Citation]:
        done = 0
        for at in self._opens:
            if at >= done and (citation := self._at(at)):
                citation = _with_marks(self._text, citation)
                done = citation.marks_end
                yield citation

    def _at(self, start: int) -> Citation | None:
        if LABEL.match(self._text, start):
            return None
        if head := self._heads.get(start):
            end = self._quote_end(head)
            return self._cited(head, end) if end else self._unclosed(head)
        end = self._partner.get(start)
        if end is None or end > self._next_head(start):
            return None
        inside = self._text[start + 1 : min(end - 1, start + 1000)]
        link = _LINK.match(self._text, end)
        follows_a_quote = re.search(rf"{_AFTER_A_QUOTE}\Z", self._text[max(start - 8, 0) : start])
        if link and not follows_a_quote and not re.search(f"{_OPEN}|{_PAGE}", inside):
            return None
        if not _SOURCE.search(re.sub(f'{_OPEN}[^"“”„«»]*{_CLOSE}', "", inside)):
            return None
        return Citation(start, link.end() if link else end, _label(inside))

    def _quote_end(self, head: re.Match[str]) -> int | None:
        """The bracket that pairs with the opening one, unless the quote's own are uneven."""
        partner = self._partner.get(head.start(), 0)
        if self._closers.get(partner, 0) >= head.end():
            return partner
        index = bisect_left(self._closer_starts, head.end())
        if index < len(self._closer_ends) and self._closer_ends[index] <= self._next_head(
            head.end()
        ):
            return self._closer_ends[index]
        return None

    def _next_head(self, at: int) -> int:
        return self._head_starts[bisect_left(self._head_starts, at)]

    def _cited(self, head: re.Match[str], end: int) -> Citation:
        first = int(head["first"]) if head["first"] else None
        return Citation(
            start=head.start(),
            end=end,
            file=head["file"].strip().replace('\\"', '"'),
            quote=self._quote(head, self._closers[end]),
            page=first,
            last_page=int(head["last"]) if head["last"] else first,
            pages_at=(head.end("file"), max(head.end("file"), head.end("pages"))),
        )

    def _quote(self, head: re.Match[str], end: int) -> str:
        """Without the escapes of a JSON string, or the margin of a Markdown block quote."""
        quote = self._text[head.end() : end]
        if head["escaped"]:
            return re.sub(r'\\([n"])', lambda found: found[1].replace("n", "\n"), quote)
        if "\n>" in quote and self._text[self._text.rfind("\n", 0, head.start()) + 1] == ">":
            return re.sub(r"\n(?:> ?)+", "\n", quote)
        return quote

    def _unclosed(self, head: re.Match[str]) -> Citation:
        rest = re.compile(r"[^\[\]\n]*\]|[^\[\]\n]*[^\[\]\s]|").match(self._text, head.end())
        said = rest[0] if rest else ""
        return Citation(head.start(), head.end() + len(said), head["file"].strip(), said)


def _head_at(text: str, at: int) -> re.Match[str] | None:
    """Only what is plainly a file's name may wrap, or any list in code would pass for one."""
    head = (
        None if LABEL.match(text, at) else _HEAD.match(text, at) or _HEAD_WITH_MARKS.match(text, at)
    )
    return None if head and "\n" in head["file"] and not _SOURCE.search(head["file"]) else head


def _pair(text: str) -> dict[int, int]:
    """For each opening bracket that is closed, the offset just after its partner."""
    partner, waiting = {}, []
    for bracket in re.finditer(r"[\[\]]", text):
        if bracket[0] == "[":
            waiting.append(bracket.start())
        elif waiting:
            partner[waiting.pop()] = bracket.end()
    return partner


def _unbracketed(text: str, start: int, end: int) -> Iterator[Citation]:
    while found := _UNBRACKETED.search(text, start, end):
        if found.start() == start and found["source"]:
            start += 1  # the quote before these brackets belongs to the citation before
            continue
        name = re.split(r"[\s(]", text[max(start, found.start() - 100) : found.start()])[-1]
        first = found.start() - len(name) if found["named"] else found.start("source")
        said = text[first : found.end()].rstrip()
        citation = _with_marks(text, Citation(first, first + len(said), _label(said)))
        start = citation.marks_end
        yield citation


def _label(said: str) -> str:
    return re.split(r'[\n:"“]', said)[0].strip(" (),\u2013\u2014")


def _with_marks(text: str, citation: Citation) -> Citation:
    return replace(citation, marks_end=marks_end(text, citation.end))
