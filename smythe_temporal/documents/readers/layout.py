"""Makes lines and tables of the words on a page, whether they were typed or recognised.

Lines keep the order in which they were given, since that follows the page's columns.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from smythe_temporal.documents.readers.model import Block, Cell, Grid, Inline, Paragraph, TextRun
from smythe_temporal.documents.spec import TextState

_FIGURES = re.compile(r"[-+\u2212\u2013\u2014(),.%$€£¥\d ]+")
_OPENS = re.compile(r"[$€£¥(]+")
_CLOSES = re.compile(r"[)%]+")
_LIST_MARK = re.compile(r"[^\w\s]|o|\(?(?:\d{1,2}|[a-zA-Z]|[ivxIVX]+)[.)]|\d{1,2}(?:\.\d{1,2})+\.?")
_LABEL_WORDS, _VALUE_WORDS, _LINES_BETWEEN_ROWS, _MOST_LINES = 12, 6, 3, 1000


@dataclass(slots=True)
class Word:
    """A word, or the part of one that has one look. The page is upright, and y rises."""

    text: str
    left: float
    bottom: float
    right: float
    top: float
    gap: str = " "
    """What stands between it and the word before."""
    state: TextState = "live"
    author: str = ""
    walls: tuple[float, float] | None = None
    """The rules to its left and right, if it is in a ruled table."""

    @property
    def height(self) -> float:
        """The height of its type."""
        return self.top - self.bottom

    def is_level_with(self, other: "Word") -> bool:
        """Says whether the two could stand in one line."""
        shared = min(self.top, other.top) - max(self.bottom, other.bottom)
        return shared > min(self.height, other.height) / 2


Line = list[Word]
Box = tuple[float, float, float, float]
"""Left, bottom, right and top."""


def mark_raised(line: Line) -> None:
    """Marks the words that stand above the line of the text next to them."""
    base = next((word for word in line[:3] if _is_above(line[0], word, 0.9)), line[0])
    if base.left - line[0].right > 2 * base.height:
        base = line[0]
    for word in line:
        is_near = abs(word.left - base.right) < 2 * base.height or word.left < base.left
        would_fuse = not word.gap and base.text[-1:].isalnum()
        if not _is_above(word, base, 1.05 if would_fuse else 0.9):
            base = word
        elif word.state == "live" and is_near and word.is_level_with(base):
            word.state = "raised"


def _is_above(word: Word, base: Word, size: float) -> bool:
    return word.height < base.height * size and word.bottom - base.bottom > base.height / 5


def place(value: Word, lines: list[Line]) -> None:
    """Puts a form's value where it shows: in the line that it is level with, or under its label."""
    if level := [line for line in lines if line[0].is_level_with(value)]:
        _insert([value], min(level, key=lambda line: _distance(line, value)))
        return
    above = [at for at, line in enumerate(lines) if line[0].bottom > value.bottom]
    nearest = min(above, key=lambda at: _distance(lines[at], value), default=-1)
    lines.insert(nearest + 1, [value])


def _distance(line: Line, word: Word) -> float:
    across = max(line[0].left - word.right, word.left - line[-1].right, 0)
    # A label is before its field more often than after it.
    return across * (3 if line[0].left > word.left else 1) + 3 * abs(line[0].top - word.top)


def _insert(words: Line, line: Line) -> None:
    """Adds words to a line, in place of the blank that they were written on."""
    first = words[0]
    for word in line:
        if "__" in word.text and word.left < words[-1].right and first.left < word.right:
            word.text = word.text.replace("_", "")
            word.left = min(word.left, first.left)
    line[:] = [word for word in line if word.text]
    at = sum(word.left <= first.left for word in line)
    for word in (first, *line[at : at + 1]):
        word.gap = " "
    line[at:at] = words


def blocks(lines: list[Line]) -> list[Block]:
    """Returns the lines as paragraphs, and as grids where they stand in columns, in order."""
    rows = [_cells(line) for line in lines]
    found: list[Block] = []
    done = 0
    for start, end in _tables(rows):
        found += (_paragraph(row) for row in rows[done:start])
        found.append(_grid(rows[start:end]))
        done = end
    return [*found, *(_paragraph(row) for row in rows[done:])]


def rejoined(lines: list[Line]) -> list[Line]:
    """Moves values that came after all the labels, as in a flattened form, into their lines."""
    kept: list[Line] = []
    lowest = math.inf
    for line in lines:
        label = None
        if len(line) <= _VALUE_WORDS and lowest < line[0].top and len(kept) < _MOST_LINES:
            level = [e for e in kept if e[0].left < line[0].left and e[0].is_level_with(line[0])]
            label = min(level, key=lambda each: _distance(each, line[0]), default=None)
        if label and _is_value_of(line, label):
            _insert(line, label)
        else:
            kept.append(line)
            lowest = min(lowest, line[0].bottom)
    return kept


def _is_value_of(line: Line, label: Line) -> bool:
    """The last words of a paragraph in the next column are level with something too."""
    before = [word for word in label if word.left <= line[0].left]
    text, last = _text(line), before[-1]
    if "__" in last.text and line[0].left < last.right:
        return True
    if last.right > line[0].left + 1:
        return False
    words = len(_cells(before)[-1])
    if _FIGURES.fullmatch(text):
        return words <= _LABEL_WORDS
    return words <= _VALUE_WORDS and last.text.endswith(":") and ":" not in text


def _text(words: Line) -> str:
    return words[0].text + "".join([word.gap + word.text for word in words[1:]])


def _cells(line: Line) -> list[Line]:
    """Cuts a line at gaps that are wider than any space."""
    size = max(line[0].height, line[-1].height) * 0.8
    pairs = enumerate(pairwise(line), 1)
    cuts = [at for at, (a, b) in pairs if b.left - a.right > size or a.walls != b.walls]
    if not cuts:
        return [line]
    # A sign of currency is set at the left of its cell, close to the cell before.
    cuts = sorted({*cuts, *(at - 1 for at in cuts if at > 1 and line[at - 1].text in "$€£¥")})
    cells: list[Line] = []
    for start, end in pairwise([0, *cuts, len(line)]):
        cell = line[start:end]
        cell[0].gap = " "
        if cells and _belong_together(cells, cell):
            cells[-1] += cell
        else:
            cells.append(cell)
    return cells


def _belong_together(cells: list[Line], cell: Line) -> bool:
    before, text = _text(cells[-1]), _text(cell)
    if cells[-1][-1].walls != cell[0].walls:
        return False
    if _OPENS.fullmatch(before) or _CLOSES.fullmatch(text):
        return True
    return bool(len(cells) == 1 and _LIST_MARK.fullmatch(before) and not _FIGURES.fullmatch(text))


def _tables(rows: list[list[Line]]) -> Iterator[tuple[int, int]]:
    """Yields each stretch with several rows of several cells, and no prose across them."""
    stretch: list[int] = []
    for at, row in enumerate([*rows, []]):
        if stretch and _ends_table(rows[stretch[-1]], row, at - stretch[-1]):
            is_form = all(rows[each][0][-1].text.endswith(":") for each in stretch)
            if len(stretch) > 1 and not is_form:
                yield stretch[0], stretch[-1] + 1
            stretch = []
        if len(row) > 1:
            stretch.append(at)


def _ends_table(last: list[Line], row: list[Line], lines_on: int) -> bool:
    if len(row) > 1:  # A cell that spans leaves rules out, but only another table moves them.
        return _has_rule_within(last, row) and _has_rule_within(row, last)
    if not row or lines_on > _LINES_BETWEEN_ROWS:
        return True
    return row[0][0].left < last[0][-1].right < last[1][0].left < row[0][-1].right


def _has_rule_within(row: list[Line], other: list[Line]) -> bool:
    rules = [rule for cell in row for rule in cell[0].walls or ()]
    cells = [cell[0].walls for cell in other if cell[0].walls]
    return any(left + 3 < rule < right - 3 for rule in rules for left, right in cells)


def _grid(rows: list[list[Line]]) -> Grid:
    columns = _columns(rows)
    grid = []
    for row in rows:
        cells: list[Cell | str] = []
        for words in row:
            column = next((at for at, (_, right) in enumerate(columns) if right > words[0].left), 0)
            content = _content(words)
            cells += [""] * (column - len(cells))
            cells.append(content if isinstance(content, str) else Cell([Paragraph(content)]))
        grid.append(cells)
    return Grid(grid)


def _columns(rows: list[list[Line]]) -> list[tuple[float, float]]:
    """Returns each column's edges. The fullest rows set them, so a cell that spans moves none."""
    columns: list[tuple[float, float]] = []
    extents = [_extents(row) for row in rows[:_MOST_LINES]]
    for row in sorted(extents, key=len, reverse=True):
        for left, right in row:
            met = [at for at, (a, b) in enumerate(columns) if a < right and left < b]
            if not met and len(row) > 1:
                columns = sorted([*columns, (left, right)])
            elif len(met) == 1 and len(row) > 1:
                a, b = columns[met[0]]
                if sum(a < end and start < b for start, end in row) == 1:
                    columns[met[0]] = min(a, left), max(b, right)
    # A heading that is set left may not reach the figures under it, which are set right.
    headed, filled = (_occupied(columns, part) for part in (extents[:1], extents[1:]))
    return [
        column
        for at, column in enumerate(columns)
        if at in filled or at + 1 in headed or at + 1 not in filled
    ]


def _extents(row: list[Line]) -> list[tuple[float, float]]:
    """Returns how far each cell reaches: to its rules, unless they hold other cells too."""
    shared = Counter(cell[0].walls for cell in row)
    return [
        walls if (walls := cell[0].walls) and shared[walls] == 1 else (cell[0].left, cell[-1].right)
        for cell in row
    ]


def _occupied(
    columns: list[tuple[float, float]], rows: Iterable[list[tuple[float, float]]]
) -> set[int]:
    cells = {cell for row in rows for cell in row}
    return {at for at, (a, b) in enumerate(columns) if any(a < r and x < b for x, r in cells)}


def _paragraph(row: list[Line]) -> Paragraph:
    return Paragraph(_content([word for cell in row for word in cell]))


def _content(words: Line) -> str | list[Inline]:
    if all(word.state == "live" for word in words):
        return _text(words)
    runs: list[Inline] = []
    for before, word in zip([None, *words], words, strict=False):
        if before:
            is_within = (before.state, before.author) == (word.state, word.author)
            runs.append(TextRun(word.gap, word.state, word.author) if is_within else word.gap)
        runs.append(TextRun(word.text, word.state, word.author))
    return runs
