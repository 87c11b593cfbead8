"""Cuts a memo into claims: its sentences, and its tables' rows."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from smythe_temporal.documents.folding import blanked
from smythe_temporal.documents.sentences import CITED, sentence_ends

Span = tuple[int, int]

UNTRACED = " [UNTRACED]"
UNTRACED_MARK = re.compile(r" ?\[untraced\]", re.IGNORECASE)

_CODE = r"^[ \t]*(?P<fence>```|~~~).*\n(?s:.*?)(?:^[ \t]*(?P=fence)|\Z)"
_COVERAGE = r"^## Coverage\n\n[\d,]+ of [\d,]+ files were read.*(?:\n(?:- `.*|.*:|- and .*|)$)*"
_NOT_PROSE = re.compile(
    rf"{_CODE}|{_COVERAGE}|\bhttps?://[^\s)\]]+|(?<=\])\([^()\s]*+(?: \"[^\"\n]*\")?\)"
    r"|<[a-z]+ [^<>\n]*=[^<>\n]*>",
    re.MULTILINE,
)
_OWN_LINE = re.compile(r"^(?:[ \t]*(?:#{1,6} |\|)|.* \| ).*$", re.MULTILINE)
_NOTE = re.compile(r"^[ \t]*\[(\^?\w{1,20})\](?::|(?<=\d\]) ).*(?:\n[ \t]+\S.*)*", re.MULTILINE)
_NOTE_MARK = re.compile(r"\[(\^?\w{1,20})\]")


def prose_of(text: str) -> str:
    """Blanks what its author does not assert: code, addresses, and what a check or a run added."""
    patterns = (_NOT_PROSE, UNTRACED_MARK)
    return blanked(text, [found.span() for each in patterns for found in each.finditer(text)])


@dataclass(frozen=True)
class Claim:
    """A sentence or a row."""

    start: int
    end: int
    notes: list[Span]
    """The footnotes that it refers to."""


class Claims:
    """The claims of a text, which between them hold all of it."""

    def __init__(self, prose: str, cited: list[Span]) -> None:
        """`cited` are the places of its citations and quotations."""
        self.text = text = blanked(prose, cited, CITED)
        notes = {found[1]: found.span() for found in _NOTE.finditer(prose)}
        lines = [*notes.values(), *(found.span() for found in _OWN_LINE.finditer(text))]
        self._starts = [0]
        for start, end in pairwise(sorted({0, len(text), *self._cuts(lines)})):
            # A citation on its own, as in a block quote, backs the claim before it.
            words, is_led_into = (
                text[start:end],
                text[max(start - 8, 0) : start].rstrip()[-1:] == ":",
            )
            is_a_quote = is_led_into and words.lstrip(" \n>").startswith(CITED)
            if start and _has_words(words) and not is_a_quote:
                self._starts.append(start)
        self.all = [
            Claim(start, end, [notes[x] for x in _marks(text[start:end]) if x in notes])
            for start, end in pairwise([*self._starts, len(text)])
        ]

    def number_at(self, offset: int) -> int:
        """Returns which claim holds this offset."""
        return bisect_right(self._starts, offset) - 1

    def _cuts(self, lines: list[Span]) -> Iterator[int]:
        yield from (edge for line in lines for edge in line)
        yield from sentence_ends(blanked(self.text, lines, "-"), 0, len(self.text))


def _has_words(text: str) -> bool:
    return bool(
        re.search(
            r"[^\W_]|\|", re.sub(r"(?i)\b(?:sources?:|evidence:|see\b(?: also)?|cf\.)", "", text)
        )
    )


def _marks(text: str) -> list[str]:
    return list(dict.fromkeys(_NOTE_MARK.findall(text)))
