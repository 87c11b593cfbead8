"""Text reduced to what extraction leaves alone, with the way back to the original."""

import unicodedata
from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate

HYPHENS = "-\u2010\u2011\ufe63\uff0d\ufffe"
DASHES = HYPHENS + "\u2012\u2013\u2014\u2015\u2212\ufe58"
QUOTE_MARKS = "'\"\u2018\u2019\u201a\u201b\u201c\u201d\u201e\u201f\u2032\u2033\xab\xbb\u02bc\xb4"
# Table bars, bullets, Markdown's emphasis and escapes, and raised marks that PDFs misplace.
_LAYOUT = "|•◦▪●■\uf0b7\uf0a7*`\\®™"
_BLOCK = 256


class _Folds(dict[int, str]):
    """A table for `str.translate` that fills itself."""

    def __missing__(self, code: int) -> str:
        self[code] = folded = _fold(chr(code))
        return folded


def _fold(char: str) -> str:
    category = unicodedata.category(char)
    if char.isspace() or char in DASHES or char in _LAYOUT or category in ("Cf", "Cc"):
        return ""
    if char in QUOTE_MARKS:
        return "'"
    # Decomposed, 10² would be 102.
    return char if category == "No" else unicodedata.normalize("NFKD", char).replace(" ", "")


_FOLDS = _Folds()


def fold(text: str) -> str:
    """Drops white space, dashes and layout; evens out quote marks, ligatures and accents."""
    return text.translate(_FOLDS)


def gaps(text: str) -> dict[int, str]:
    """Returns each run that `fold` drops, by the position in its result that follows the run."""
    found: dict[int, list[str]] = {}
    position = 0
    for char in text:
        if folded := _FOLDS[ord(char)]:
            position += len(folded)
        else:
            found.setdefault(position, []).append(char)
    return {position: "".join(run) for position, run in found.items()}


def blanked(text: str, spans: Iterable[tuple[int, int]], filler: str = " ") -> str:
    """Returns the text with these spans filled in, so that its offsets hold."""
    parts, done = [], 0
    for start, end in sorted(spans):
        if end > done:
            parts += [text[done:start], filler * (end - max(start, done))]
            done = end
    return "".join([*parts, text[done:]])


class Folded:
    """A text and its folded form. It keeps an offset per block, as one per character is large."""

    def __init__(self, original: str) -> None:
        self.original = original
        blocks = [fold(original[at : at + _BLOCK]) for at in range(0, len(original), _BLOCK)]
        self.text = "".join(blocks)
        self._starts = [0, *accumulate(map(len, blocks))]

    def to_original(self, position: int) -> int:
        """Returns the offset in the original of a character of the folded text."""
        block = bisect_right(self._starts, position) - 1
        offset, left = block * _BLOCK, position - self._starts[block]
        while (left := left - len(_FOLDS[ord(self.original[offset])])) >= 0:
            offset += 1
        return offset

    def from_original(self, offset: int) -> int:
        """Returns the position in the folded text of an offset in the original."""
        block = offset // _BLOCK
        return self._starts[block] + len(fold(self.original[block * _BLOCK : offset]))
