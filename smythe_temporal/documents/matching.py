"""Finds a quote in a document, forgiving what extraction changes and nothing else.

Folding finds candidates. It drops too much (the minus of -5, the space in 1 2), so each
candidate is then compared with the quote on what was dropped, and on where it starts and ends.
"""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property, lru_cache

from smythe_temporal.documents.folding import DASHES, HYPHENS, Folded, blanked, fold, gaps
from smythe_temporal.documents.numerals import SCALE_WORD
from smythe_temporal.documents.pieces import located, place_of
from smythe_temporal.documents.readers.render import LABEL, LABELS, open_label
from smythe_temporal.documents.spec import Aside, Document, Location, Section, Span
from smythe_temporal.spec.words import UNSPACED

_DASH, _HYPHEN = f"[{re.escape(DASHES)}]", f"[{re.escape(HYPHENS)}]"
_CURRENCY = "(?:[A-Z]{0,3}[$€£¥₹] ?)"
_LETTER = f"[^\\W_{UNSPACED}⁰¹²³⁴-⁹]"
_MINUS = rf"(?<![^\W{UNSPACED}])(?<![%)])(?<!{_DASH}){_DASH}"
_NUMBER = re.compile(rf"({_MINUS}(?={_CURRENCY}?\.?\d))|\d+(?:[.,]\d+)*")
_FIGURE = r"\.?\d+(?:(?:[.,:/'\u2019]|[\xa0\u2009\u202f](?=\d{3}\b))\d+)*"
_UNBROKEN = [
    re.compile(pattern)
    for pattern in (
        rf"{_LETTER}+(?:(?:{_HYPHEN}|\u2013|(?<!\d){_HYPHEN} *\n\s*|['\u2019](?!s\b)){_LETTER}+)*",
        rf"(?:(?:{_MINUS}|[+±<>≤≥~]|[\u2212<>≤≥] ){_CURRENCY}?)?{_FIGURE}(?:[%‰⁰¹²³⁴-⁹]| %)?",
        rf"\( ?{_CURRENCY}?{_FIGURE} ?(?:%|[mb]illion|thousand|[kKmMB]|bn)? ?\)",
    )
]
_NEGATION = re.compile(r"\b(?:no|not|nor|cannot|nowhere)\b", re.IGNORECASE)
_NEGATED = re.compile(
    r"(?:(?<!whether or )(?<!\| )\b(?:not?(?! ?\n(?-i:[A-Z]))"
    r"|never|nor|neither|cannot|without|none of)"
    r"|n['\u2019]t|\b(?:in|under) no (?:event|case|circumstances?),? (?:shall|will|may))"
    r"(?:\s+(?:be|to|been|have|longer))?\s+\Z",
    re.IGNORECASE,
)
_VERBS = "shall|will|may|must|can|[wc]ould|should|is|are|was|were|ha[sd]|have|do|does|did"
# As in "Neither party may", which a quote may cut off before its verb or after it.
_NEGATED_SUBJECT = re.compile(
    rf"(?i)\b(?:neither|no)(?: [a-z]+){{1,2}}?\s+(?:(?:{_VERBS})\s+\0|\0(?=(?:{_VERBS})\b))"
)
# Each is what a quote ends with, and what it may then not leave out.
_CUT_SHORT = [
    (re.compile(rf"(?i)(?:{last})\Z"), re.compile(rf"(?i)[\s-]+(?:{following})\b"))
    for last, following in (
        (r"[\d)]|\b(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|\w+ty"
         r"|hundred|half a)", rf"hundred|{SCALE_WORD}"),
        (rf"\b(?:{_VERBS})", "not?|never|neither"),
    )
]  # fmt: skip
_BLANK = "\u2060"  # It has no width, so the two halves of "$1[struck: 5]00" make one number.
_WINDOW = 48
_PAGE_BREAK_CHARS = 2500
# Without these, a repetitive quote in a repetitive text would take quadratic time.
_MAX_CANDIDATES, _MAX_COMPARED = 2000, 200_000


class Finder:
    """One document, prepared for any number of quotes.

    A quote is sought in the whole text, and then in a view of it with the running lines and the
    asides blanked. Blanking keeps every offset.
    """

    def __init__(self, document: Document) -> None:
        self._document = document
        self._offsets = [offset for offset, _ in located(document)]
        self._page_starts = {each.page: at for at, each in reversed(list(located(document)))}
        self._whole = Folded(document.text)
        self._asides = [
            Aside(start=at + aside.start, end=at + aside.end, kind=aside.kind)
            for at, section in located(document)
            for aside in section.asides
        ]
        self._labelled = [aside for aside in self._asides if aside.kind in LABELS]
        self._edges = {at for aside in self._asides for at in (aside.start, aside.end)}
        self._view = lru_cache(maxsize=4)(self._blanked)

    def find(self, quote: str, page: int | None = None) -> Location | None:
        """Returns the match on the given page if there is one, else the first."""
        first = None
        start = self._page_starts.get(page, 0) if page else 0
        for found in self._locations(quote, start):
            if not page or (found.first_page or page) <= page <= (found.last_page or page):
                return found
            first = min(first or found, found, key=lambda each: each.start)
        return first

    def spans(self, quote: str, at: Location) -> list[Span]:
        """Returns the stretches of a match that the quote has, which may skip some of it."""
        texts = [text.original[at.start : at.end] for text in self._texts(_carried(quote))]
        whole, text = texts[0], texts[0] if fold(texts[0])[1:] in fold(quote) else texts[-1]
        kept = "".join("x" if a == b else " " for a, b in zip(whole, text, strict=True))
        runs = (run.span() for run in re.finditer("x+", kept))
        return [(at.start + a, at.start + b) for a, b in runs if fold(whole[a:b])]

    def missing_label(self, quote: str) -> str | None:
        """For a quote that fails only for want of a label, returns the passage with its labels."""
        for wording in _wordings(quote) if self._labelled else []:
            for text in self._unlabelled:
                for start, end in self._matches(text, wording, 0):
                    if any(each.start < end and start < each.end for each in self._labelled):
                        passage = self._label_at(start) + self._whole.original[start:end]
                        return f"{passage}]" if self._label_at(end) else passage
        return None

    def cut_off(self, quote: str) -> str | None:
        """For a quote that fails only for what it leaves out at one end, returns those words."""
        for wording in _wordings(quote):
            for text in self._texts(frozenset()):
                for start, end in self._stretches(text, wording, 0):
                    if words := self._left_out(start, end):
                        return words
        return None

    def _locations(self, quote: str, start: int) -> Iterator[Location]:
        for wording in _wordings(quote):
            for at in dict.fromkeys((start, 0)):
                for spans in self._searches(wording, at):
                    if span := next(spans, None):
                        yield self._location(*span)

    def _searches(self, quote: str, offset: int) -> Iterator[Iterator[tuple[int, int]]]:
        """Yields each way to look for a quote, as the matches that it gives."""
        labels = list(LABEL.finditer(quote))
        # A quote may start or stop within labelled text, with the label round just those words.
        opening = labels[0] if labels and labels[0].start() == 0 else None
        cuts = [(quote, ""), *([(quote[opening.end() :], opening[0])] if opening else [])]
        if labels and quote.endswith("]"):
            cuts += [(words[:-1], label) for words, label in cuts]
        for text in self._texts(_carried(quote)):
            for words, label in cuts:
                matches = self._matches(text, words, offset)
                yield (span for span in matches if self._label_at(span[0]) == label)

    def _label_at(self, offset: int) -> str:
        index = bisect_right(self._offsets, offset) - 1
        return open_label(self._document.sections[index], offset - self._offsets[index])

    def _matches(self, text: Folded, quote: str, offset: int) -> Iterator[tuple[int, int]]:
        return (span for span in self._stretches(text, quote, offset) if not self._left_out(*span))

    def _left_out(self, start: int, end: int) -> str | None:
        """A negation or a scale word that stands beside these words, in the live text."""
        text = (self._view(frozenset()) or self._whole).original
        before = _closed_up(text[max(start - _PAGE_BREAK_CHARS, 0) : start][::-1])[::-1]
        if negation := _NEGATED.search(before):
            return " ".join(negation[0].split())
        if subject := _NEGATED_SUBJECT.search(f"{before}\0{text[start : start + 8]}"):
            return " ".join(subject[0].rstrip("\0").split())
        last = _plain(text[max(start, end - 12) : end])
        after = _closed_up(text[end : end + _PAGE_BREAK_CHARS])
        cut = (following.match(after) for ending, following in _CUT_SHORT if ending.search(last))
        return next((each[0].strip() for each in cut if each), None)

    def _stretches(self, text: Folded, quote: str, offset: int) -> Iterator[tuple[int, int]]:
        wanted = fold(quote)
        position = text.from_original(offset) - 1
        for _ in range(min(_MAX_CANDIDATES, _MAX_COMPARED // len(wanted) + 1) if wanted else 0):
            if (position := text.text.find(wanted, position + 1)) < 0:
                break
            start, last = text.to_original(position), text.to_original(position + len(wanted) - 1)
            start, end = _with_dashes(text.original, start, last + 1, quote)
            is_whole = not self._splits(start) and not self._splits(end)
            if is_whole and _agree(text.original[start:end].replace(_BLANK, ""), quote):
                yield start, end

    def _splits(self, at: int) -> bool:
        """A word may go on past a page break or an aside, but a note's mark is no part of it."""
        texts = list(self._texts(frozenset()))
        return any(_splits(text.original, at) for text in texts[at in self._edges :])

    def _texts(self, carried: frozenset[str]) -> Iterator[Folded]:
        yield self._whole
        if view := self._view(carried):
            yield view

    def _blanked(self, carried: frozenset[str]) -> Folded | None:
        """Returns the text without its running lines, or the asides that a quote does not carry.

        A proposed deletion is never left out, since the text would read as if it were agreed.
        """
        sections = self._document.sections
        if not self._asides and not any(each.header or each.footer for each in sections):
            return None
        kept = {*carried, "proposed deletion"}
        skipped = ((each.start, each.end) for each in self._asides if each.kind not in kept)
        return Folded(blanked("\n".join(map(_body, sections)), skipped, _BLANK))

    @cached_property
    def _unlabelled(self) -> list[Folded]:
        """The text as an author may have taken it: every word, as changed, and as it was."""

        def without(*kinds: str) -> Iterator[tuple[int, int]]:
            for each in self._asides:
                if each.kind in kinds or each.kind not in LABELS:
                    yield each.start, each.end
                else:
                    yield each.start, each.start + len(self._label_at(each.start + 1))
                    yield each.end - 1, each.end

        gone = ("struck", "hidden", "comment")
        readings = [(), (*gone, "proposed deletion"), (*gone, "proposed insertion")]
        return [Folded(blanked(self._whole.original, without(*x), _BLANK)) for x in readings]

    def _location(self, start: int, end: int) -> Location:
        first, last = (bisect_right(self._offsets, at) - 1 for at in (start, end - 1))
        section, at = self._document.sections[first], start - self._offsets[first]
        line = section.text.count("\n", 0, at) + 1
        return Location(
            start=start,
            end=end,
            place=place_of(section, line, section.text[at : at + end - start]),
            first_page=section.page,
            last_page=self._document.sections[last].page,
            ocr=any(each.ocr for each in self._document.sections[first : last + 1]),
        )


def _carried(quote: str) -> frozenset[str]:
    """The kinds of aside that a quote has in it."""
    kinds = {label["kind"] for label in LABEL.finditer(quote)}
    kinds |= {"note"} if "[^" in quote else set()
    return frozenset(kinds | ({"raised"} if re.search("[⁰¹²³⁴-⁹]", quote) else set()))


def _body(section: Section) -> str:
    """Blanks the running lines in place, so that offsets hold for the whole text too."""
    body = section.text[section.header : len(section.text) - section.footer]
    return (" " * section.header + body).ljust(len(section.text))


def _wordings(quote: str) -> list[str]:
    """A writer fits a quote to the sentence: its first letter's case, and the closing stop."""
    quote = quote.strip()
    bare = quote.removeprefix("...").removeprefix("…").rstrip(" .,;…").lstrip()
    recased = bare[:1].swapcase() + bare[1:]
    return [each for each in dict.fromkeys((quote, bare, recased)) if any(map(str.isalnum, each))]


def _with_dashes(text: str, start: int, end: int, quote: str) -> tuple[int, int]:
    """Folding drops the dashes at a quote's ends too, and one of them may be a minus."""
    if re.match(rf"[\s|*]*{_DASH}", quote):
        before = re.search(
            rf"{_DASH}[\s|*{re.escape(DASHES)}]*\Z", text[max(start - 16, 0) : start]
        )
        start -= len(before[0]) if before else 0
    if quote[-1] in DASHES and (after := re.match(rf"(?:[\s|]*{_DASH})+", text[end : end + 16])):
        end += len(after[0])
    return start, end


def _splits(text: str, at: int) -> bool:
    """Whether this offset falls inside a word, or inside a number with its signs."""
    before = _closed_up(text[max(at - _PAGE_BREAK_CHARS, 0) : at][::-1])[::-1]
    after = _closed_up(text[at : at + _PAGE_BREAK_CHARS])
    spans = (found.span() for each in _UNBROKEN for found in each.finditer(before + after))
    return any(start < len(before) < end for start, end in spans)


def _closed_up(text: str) -> str:
    """The start of a text, with a blanked page break in it counted as one line break."""
    text = text.replace(_BLANK, "")
    gap = re.match(rf"(?s).{{0,{_WINDOW}}}?(\s{{2,}})", text)
    if gap and "\n" in gap[1]:
        text = f"{text[: gap.start(1)]}\n{text[gap.end(1) :]}"
    return _plain(text[:_WINDOW])


def _plain(text: str) -> str:
    """For `re`, an accent, a soft hyphen or Markdown's emphasis would end a word."""
    return "".join(
        "a" if category[0] == "M" and not re.match(f"[{UNSPACED}]", char) else char
        for char in text
        if (category := unicodedata.category(char)) != "Cf" and char != "*"
    )


def _agree(found: str, quote: str) -> bool:
    folded = fold(quote)
    ours, theirs = gaps(found), gaps(quote)
    return (
        fold(found) == folded
        and _numbers(found) == _numbers(quote)
        and len(_NEGATION.findall(found)) == len(_NEGATION.findall(quote))
        and all(
            _same_gap(
                ours.get(at, ""), theirs.get(at, ""), folded[at - 1 : at], folded[at : at + 1]
            )
            for at in ours.keys() | theirs.keys()
        )
    )


def _numbers(text: str) -> list[str]:
    plain = re.sub("[\xad\u200b-\u200f\u2060\\\\]", "", text)
    return ["-" if number[1] else fold(number[0]) for number in _NUMBER.finditer(plain)]


def _same_gap(one: str, other: str, before: str, after: str) -> bool:
    if one == other:
        return True
    return bool(_readings(one, before, after) & _readings(other, before, after))


def _readings(gap: str, before: str, after: str) -> set[str]:
    """The signs that a gap may stand for: a dash, a multiplication, or none."""
    if re.search(r"[^\S\n]\*[^\S\n]", gap) and "\n" not in gap:
        return {"*"}
    if not re.search(_DASH, gap):
        return {"", "*"} if "*" in gap else {""}
    in_word = not before.isdigit() and after.isalpha()
    hyphenation = in_word and re.match(rf"{_HYPHEN}\s|\ufffe", gap)
    bullet = not after.isdigit() and re.search(rf"\n\s*{_DASH}\s", gap)
    ruling = re.search(f"{_DASH}{{3}}", gap)
    return {"-", ""} if hyphenation or bullet or ruling else {"-"}
