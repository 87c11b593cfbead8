"""Automatic numbers, such as "7.2" and "(iv)", which a file holds only as rules."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from smythe_temporal.documents.readers.model import Inline, TextRun
from smythe_temporal.documents.readers.package import (
    Element,
    attribute,
    child,
    integer,
    is_on,
    value,
)

NUMBER_STYLES = {"a": "lowerLetter", "A": "upperLetter", "i": "lowerRoman", "I": "upperRoman"}
"""Word's names for the styles that HTML and OpenDocument give by example."""

_LEVELS = 9
_LABEL_CHARS, _LINEAGE = 100, 20
_ROMAN = (
    *((1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l")),
    *((40, "xl"), (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i")),
)


class Styles:
    """A Word file's styles, by id."""

    def __init__(self, part: Element) -> None:
        self._styles = _by("styleId", part, "style")

    def __iter__(self) -> Iterator[str]:
        return iter(self._styles)

    def lineage(self, name: str) -> list[Element]:
        """Returns a style and those that it is based on, nearest first."""
        lineage: list[Element] = []
        while (style := self._styles.get(name)) is not None and len(lineage) < _LINEAGE:
            lineage.append(style)
            name = value(style, "basedOn")
        return lineage


class Lists:
    """The counters of a Word file's lists.

    A list (`num`) takes its levels from a scheme (`abstractNum`), and may override them.
    All the lists of one scheme share its counters.
    """

    def __init__(self, numbering: Element, styles: Styles) -> None:
        self._styles = styles
        self._lists = _by("numId", numbering, "num")
        self._schemes = _by("abstractNumId", numbering, "abstractNum")
        self._counters: dict[Element, dict[int, int]] = defaultdict(dict)
        self._begun: set[tuple[Element, int]] = set()

    def next_label(self, paragraph: Element) -> str:
        """Counts a paragraph and returns its number, which is empty if it has none."""
        lineage = [paragraph, *self._styles.lineage(value(paragraph, "pPr/pStyle"))]
        listed = self._lists.get(_inherited(lineage, "numId"))
        if listed is None or (scheme := self._scheme(listed)) is None:
            return ""
        levels = _by_level(scheme, "lvl") | _by_level(listed, "lvlOverride/{*}lvl")
        names = {attribute(each, "styleId") for each in lineage} - {""}
        of_style = (at for at, level in levels.items() if value(level, "pStyle") in names)
        at = integer(_inherited(lineage, "ilvl"), next(of_style, 0))
        if at not in levels:
            return ""
        self._count(self._counters[scheme], listed, levels, at)
        return _label(levels, at, self._counters[scheme])

    def _scheme(self, listed: Element) -> Element | None:
        """A scheme may only point to a list style, whose own list has the real one."""
        scheme = self._schemes.get(value(listed, "abstractNumId"))
        styles = self._styles.lineage(value(scheme, "numStyleLink"))
        linked = self._lists.get(_inherited(styles, "numId"))
        return self._schemes.get(value(linked, "abstractNumId"), scheme)

    def _count(
        self, counters: dict[int, int], listed: Element, levels: dict[int, Element], at: int
    ) -> None:
        overrides = _by_level(listed, "lvlOverride")
        for each in range(at + 1):
            restart = value(overrides.get(each), "startOverride")
            is_new = bool(restart) and each == at and (listed, at) not in self._begun
            if is_new or each not in counters:
                counters[each] = integer(restart or value(levels.get(each), "start"), 0)
            elif each == at:
                counters[each] += 1
        self._begun.add((listed, at))
        for below in range(at + 1, _LEVELS):
            if at < integer(value(levels.get(below), "lvlRestart"), below):
                counters.pop(below, None)


def numbered(label: str, content: list[Inline]) -> list[Inline]:
    """Returns a paragraph's content after its number, or nothing if both are blank.

    The number of a clause that is struck, hidden or proposed as a whole is so too.
    """
    runs = (TextRun(each) if isinstance(each, str) else each for each in content)
    filled = [each for each in runs if not isinstance(each, TextRun) or each.text.strip()]
    if not label:
        return content if filled else []
    states = {replace(each, text="") for each in filled if isinstance(each, TextRun)}
    shared = states.pop() if len(states) == 1 else TextRun("")
    is_live = shared.state in ("raised", "comment")
    return [f"{label} " if is_live else replace(shared, text=f"{label} "), *content]


def _label(levels: dict[int, Element], at: int, counters: dict[int, int]) -> str:
    if value(levels[at], "numFmt") == "bullet":
        return ""
    digits_only = is_on(child(levels[at], "isLgl"))

    def number(mark: re.Match[str]) -> str:
        level = int(mark[1]) - 1
        style = value(levels.get(level), "numFmt")
        plain = digits_only and style != "decimalZero"
        return spelled(counters.get(level, 0), "decimal" if plain else style)

    return re.sub("%([1-9])", number, value(levels[at], "lvlText")[:_LABEL_CHARS]).strip()


def spelled(number: int, style: str) -> str:
    """Returns a number in one of Word's styles. Words and other scripts read as digits."""
    if style in ("none", "bullet"):
        return ""
    if not style.endswith(("Letter", "Roman")) or not 0 < number < 4000:
        return f"{number:02}" if style == "decimalZero" else str(number)
    text = ""
    if style.endswith("Letter"):  # After z come aa and bb.
        text = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    else:
        for worth, numeral in _ROMAN:
            times, number = divmod(number, worth)
            text += numeral * times
    return text.upper() if style.startswith("upper") else text


def _inherited(lineage: list[Element], name: str) -> str:
    return next(filter(None, (value(each, f"pPr/numPr/{name}") for each in lineage)), "")


def _by(key: str, parent: Element, path: str) -> dict[str, Element]:
    return {id: each for each in parent.iterfind(f"{{*}}{path}") if (id := attribute(each, key))}


def _by_level(parent: Element, path: str) -> dict[int, Element]:
    found = _by("ilvl", parent, path)
    return {at: found[str(at)] for at in range(_LEVELS) if str(at) in found}
