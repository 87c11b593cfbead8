"""Finds a stretch of a page's text among the letters that stand on its picture.

The text was made from those letters, so the two are as a rule the same, and a quote is placed by
its offset. Where they differ, it is placed only by a wording that each has exactly once.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from smythe_temporal.documents.folding import blanked, fold
from smythe_temporal.documents.pictures.spec import Area, Highlight
from smythe_temporal.documents.readers.render import LABEL
from smythe_temporal.documents.spec import Section, Span

_CONTEXTS = (0, 8, 24, 80, 320)
_PHRASE = re.compile(r"(?<!\[unclear:) ")
_TELLING = 12
"""Fewer letters could be part of some other word or figure."""


class Glyph(NamedTuple):
    """A letter or a word as it is printed. One that does not show has no area."""

    text: str
    area: Area | None


class Placer:
    """One page, prepared for any number of quotes."""

    def __init__(self, section: Section, glyphs: Sequence[Glyph]) -> None:
        self._glyphs = glyphs
        self._read, self._offsets = _letters(blanked(section.text, _added(section)))
        self._printed, self._owners = _letters(glyph.text for glyph in glyphs)

    def highlight(self, spans: Iterable[Span]) -> Highlight:
        """Returns the areas of all of these stretches, or of none."""
        wanted = {offset for start, end in spans for offset in range(start, end)}
        letters = [at for at, offset in enumerate(self._offsets) if offset in wanted]
        if not letters or (shift := self._shift(letters[0], letters[-1] + 1)) is None:
            return Highlight([])
        owners = sorted({self._owners[at + shift] for at in letters})
        areas = {at: area for at in owners if (area := self._glyphs[at].area)}
        # A form's field has one area for all of its words, so it is marked whole or not at all.
        beside = (at for at in (letters[0] + shift - 1, letters[-1] + shift + 1) if at >= 0)
        cut = {owner for at in beside for owner in self._owners[at : at + 1] if owner in areas}
        if len(areas) < len(owners) or any(_PHRASE.search(self._glyphs[at].text) for at in cut):
            return Highlight([])
        words = self._read[letters[0] : letters[-1] + 1]
        is_repeated = len(words) >= _TELLING and self._read.count(words) > 1
        return Highlight(self._joined(areas), is_repeated)

    def _shift(self, start: int, end: int) -> int | None:
        """How much later these letters come among the printed ones."""
        if self._read == self._printed:
            return 0
        for reach in _CONTEXTS:
            for before, after in ((reach, reach), (reach, 0), (0, reach)):
                first = max(start - before, 0)
                words = self._read[first : end + after]
                read, printed = _only(words, self._read), _only(words, self._printed)
                if len(words) >= _TELLING and read is not None and printed is not None:
                    return printed - first
        return None

    def _joined(self, areas: dict[int, Area]) -> list[Area]:
        """Neighbours in a line become one area, unless a letter that is not quoted parts them."""
        joined: list[Area] = []
        last = 0
        for at, area in areas.items():
            skips = any(fold(each.text) for each in self._glyphs[last + 1 : at])
            if joined and not skips and _adjoin(joined[-1], area):
                joined[-1] = around([joined[-1], area])
            else:
                joined.append(area)
            last = at
        return joined


def around(areas: Iterable[Area]) -> Area:
    """Returns the smallest area that holds them all."""
    lefts, tops, rights, bottoms = zip(*areas, strict=True)
    return Area(min(lefts), min(tops), max(rights), max(bottoms))


def _adjoin(one: Area, other: Area) -> bool:
    height = min(one.bottom - one.top, other.bottom - other.top)
    both = around([one, other])
    gap = max(one.left, other.left) - min(one.right, other.right)
    return gap < height and both.bottom - both.top < height * 1.3


def _only(words: str, text: str) -> int | None:
    at = text.find(words)
    return at if at >= 0 and at == text.rfind(words) else None


def _letters(texts: Iterable[str]) -> tuple[str, list[int]]:
    """What is left of the texts once layout is dropped, and which text each letter is from."""
    folded = [fold(unicodedata.normalize("NFKD", text)) for text in texts]
    return "".join(folded), [at for at, letters in enumerate(folded) for _ in letters]


def _added(section: Section) -> Iterator[Span]:
    """What the text has and the page does not: labels, brackets and comments."""
    for aside in section.asides:
        if aside.kind in ("comment", "proposed insertion"):
            yield aside.start, aside.end
        elif label := LABEL.match(section.text, aside.start):
            yield from (label.span(), (aside.end - 1, aside.end))
        elif section.text.startswith("[^", aside.start):
            yield from ((aside.start, aside.start + 2), (aside.end - 1, aside.end))
