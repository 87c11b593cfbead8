"""Finds what a text quotes without a citation: in quotation marks, block quotes and tables."""

import re
from collections.abc import Iterator
from dataclasses import replace

from smythe_temporal.documents.citations import (
    FILE_NAME,
    UNSUPPORTED,
    Citation,
    marks_end,
    parse_citations,
)
from smythe_temporal.documents.claims import prose_of
from smythe_temporal.documents.folding import blanked
from smythe_temporal.documents.sentences import CITED
from smythe_temporal.spec.words import UNSPACED

FEWEST_WORDS = 4
"""Fewer, in quotation marks, are as often a name or a turn of phrase."""

_WORD = re.compile(rf"[{UNSPACED}]{{1,2}}|[^\W{UNSPACED}][^\s{UNSPACED}]*")
_MARK = re.compile(r"[\"“”„«»「」]|</?(?:q|blockquote)>|\n[\s>]*\n")
_SINGLE = re.compile(
    r"(?<![\w'\u2019)\]])['\u2018](?=\w)(?!\d\d)"
    r"((?:[^'\u2018\u2019\n]|\n(?!\n)|\b['\u2019]\b){1,1500}+)"
    r"['\u2019](?!\w)"
)
_ATTRIBUTION = (
    rf"[ ,]{{0,3}}(?:[(\[\u2013\u2014]|--? )"
    rf"[^()\[\]\n\u2013\u2014]{{0,200}}?{FILE_NAME}[^\n]{{0,40}}"
)
_EMPHASISED = re.compile(
    rf"(?<![\w*])([*_])(?P<words>[^\s*_][^*_\n]{{1,1500}}+)\1"
    rf"(?=(?: \[UN[^][]*\])?{_ATTRIBUTION})",
    re.IGNORECASE,
)
_BLOCK = re.compile(r"(?:^[ \t]{0,8}>[ \t>]*+[^\s\u2013\u2014].*\n?)+", re.MULTILINE)
_AFTER_A_BLOCK = re.compile(
    rf"(?:\[\^?\w+\]| \[UNVERIFIED\]| \[OCR\]| {UNSUPPORTED.pattern}){{0,4}}"
    rf"(?:{_ATTRIBUTION})?\s*\Z"
)
_CALLOUT = re.compile(r"\[!|[*_]{0,2}(?:\w+ ?){1,3}(?::[*_]{2}|[*_]{2}:)|(?i:note|warning):")
_TITLE = re.compile(r"[A-Z][\w&'-]*(?: (?:[A-Z\d][a-z\d&'-]*|of|and|for|to|on|the)){3,7}[.,]?")
_QUOTES_HEADING = re.compile(r"(?i)\W*(?:(?:exact |source )?quot(?:e|ation)|excerpt|verbatim)s?\W*")


def parse_quotes(text: str) -> list[Citation]:
    """Returns a text's citations and its other quotations, in order.

    What only looks like a citation is taken for the attribution of the quotation beside it.
    """
    citations = parse_citations(text)
    whole = [each for each in citations if not each.malformed]
    prose = blanked(prose_of(text), [(each.start, each.marks_end) for each in whole], CITED)
    found: list[Citation] = []
    for each in sorted([*citations, *_quotations(prose)], key=lambda x: (x.start, -x.end)):
        if found and (both := _joined(text, found[-1], each)):
            found[-1] = both
        else:
            found.append(each)
    return [each for each in found if not _is_a_title(text, each)]


def _is_a_title(text: str, quote: Citation) -> bool:
    """As in: ask for the "Term Loan Facility Agreement". It is ascribed to no document."""
    if not quote.is_a_quotation or quote.file or not _TITLE.fullmatch(quote.quote):
        return False
    return bool(re.search(r"(?i)\b(?:the|an?) \Z", text[max(quote.start - 5, 0) : quote.start]))


def _joined(text: str, first: Citation, second: Citation) -> Citation | None:
    end, marks_end = max(first.end, second.end), max(first.marks_end, second.marks_end)
    both = replace(first, end=end, marks_end=marks_end)
    if first.is_a_quotation and second.malformed and not first.file:
        if second.end <= first.end:
            return first
        if re.fullmatch(r"[*_.,\s>]{0,8}", text[first.end : second.start]):
            source = text[second.start : second.end]
            return None if _MARK.search(source) else replace(both, file=source)
    if second.start >= first.marks_end:
        return None
    if first.malformed and second.is_a_quotation:
        # Of a name with spaces, the malformed citation has only the last word.
        before = re.search(r"\(?[^()\[\]\n\"“”]*\Z", text[max(first.start - 200, 0) : first.start])
        lead = before[0] if before and text[first.start] not in "[(" else ""
        source = lead + text[first.start : second.start] + text[second.end : first.end]
        if not _MARK.search(source):
            return replace(both, file=source, quote=second.quote, is_a_quotation=True)
    return both if first.malformed else first


def _quotations(prose: str) -> list[Citation]:
    found = []
    prose = re.sub(r"`[^`\n]+`", lambda code: "\0" * len(code[0]), prose)
    for finder in (_in_marks, _in_single_marks, _emphasised, _in_blocks, _in_columns):
        new = [
            Citation(start, end, "", words, marks_end=marks_end(prose, end), is_a_quotation=True)
            for start, end, written in finder(prose)
            if len(_WORD.findall(words := re.sub(r"\n[ \t]*(?:> ?)+", "\n", written.strip())))
            >= FEWEST_WORDS
            and not re.search(f"[{CITED}\0]", words)
        ]
        found += new
        prose = blanked(prose, [(each.start, each.marks_end) for each in new], CITED)
    return found


def _in_marks(text: str) -> Iterator[tuple[int, int, str]]:
    """The outermost pairs of each paragraph. A mark that is never closed hides none of them."""
    waiting: list[re.Match[str]] = []
    pairs: list[tuple[re.Match[str], re.Match[str]]] = []
    for mark in _MARK.finditer(text):
        if mark[0].startswith("\n"):
            waiting = [each for each in waiting if each[0].startswith("<")]
        elif _opens(mark, waiting[-1][0] if waiting else None):
            waiting.append(mark)
        elif waiting:
            opening = waiting.pop()
            while pairs and pairs[-1][0].start() > opening.start():
                pairs.pop()
            pairs.append((opening, mark))
    for opening, closing in pairs:
        yield opening.start(), closing.end(), text[opening.end() : closing.start()]


def _opens(mark: re.Match[str], opened_by: str | None) -> bool:
    if mark[0] != '"':
        return mark[0] in ("„", "«", "「", "<q>", "<blockquote>") or (
            mark[0] == "“" and opened_by != "„"
        )
    before = mark.string[max(mark.start() - 1, 0) : mark.start()] or " "
    if opened_by is None:
        return not before.isalnum() or bool(re.match(f"[{UNSPACED}]", before))
    return (before.isspace() or before in "([") and mark.string[
        mark.end() : mark.end() + 1
    ].isalnum()


def _in_single_marks(text: str) -> Iterator[tuple[int, int, str]]:
    return ((*found.span(), found[1]) for found in _SINGLE.finditer(text))


def _emphasised(text: str) -> Iterator[tuple[int, int, str]]:
    """Italics are a quotation only where a file's name follows."""
    return ((*found.span(), found["words"]) for found in _EMPHASISED.finditer(text))


def _in_blocks(text: str) -> Iterator[tuple[int, int, str]]:
    for block in _BLOCK.finditer(text):
        start = block.end() - len(block[0].lstrip(" \t>"))
        after = _AFTER_A_BLOCK.search(text, max(start, block.end() - 300), block.end())
        end = after.start() if after else block.end()
        if not _CALLOUT.match(text, start):
            yield start, end, text[start:end]


def _in_columns(text: str) -> Iterator[tuple[int, int, str]]:
    """The cells below a heading such as "Quote"."""
    for table in re.finditer(r"(?m)(?:^[^|\n]*+\|.*+\n?){2,}", text):
        heading, *rows = re.compile(r".+").finditer(text, *table.span())
        columns = [bool(_QUOTES_HEADING.fullmatch(cell)) for cell in heading[0].split("|")]
        for row in rows if any(columns) else []:
            at = row.start()
            for is_quoted, cell in zip(columns, row[0].split("|"), strict=False):
                words = re.sub(r"(?: ?\[(?:UN[A-Z]+|OCR)\b[^][]*\]){1,3}\Z", "", cell.strip())
                if is_quoted:
                    yield (start := at + cell.find(words)), start + len(words), words
                at += len(cell) + 1
