"""Makes the reading model into the text that agents read and quotes are checked against.

    Payment is due in [struck: 30]45 days.[^1]
    [^1]: Unless it is disputed.
    North | Rent | 10
     | Rates | 4

Whatever is not live text is also recorded as an `Aside`, so a file cannot forge or shed a label
by what it says.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import get_args

from smythe_temporal.documents import limits
from smythe_temporal.documents.readers.model import (
    Block,
    Cell,
    Field,
    Footnote,
    Grid,
    Inline,
    Page,
    Paragraph,
    Region,
    TextRun,
    check_box,
)
from smythe_temporal.documents.readers.running import paginate
from smythe_temporal.documents.spec import Aside, AsideKind, Label, Section

LABELS = get_args(Label)
LABEL = re.compile(rf"\[(?P<kind>{'|'.join(LABELS)})(?: by [^\[\]:]{{1,40}})?: ")
"""Matches the opening of a label, such as `[comment by Ann: `."""

_PLACE_CHARS, _AUTHOR_CHARS, _MARK_CHARS, _MAX_SPAN = 80, 40, 8, 1000
_RAISED = str.maketrans("0123456789+-\u2212()", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁽⁾")
_NUMERIC = re.compile(r"[-+\u2212(), ]*[0-9][-+\u2212(), 0-9]*")
_READS_AS_TYPED = re.compile(r"\W*|(?i:st|nd|rd|th|e|er|re|ère|ème|nde?|o)")
_TAKES_A_POWER = re.compile(r"(?:(?<![\d.,$€£])10|(?<![^\W\d])(?:[ckm]?m|ft))\Z")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff]")


def render(body: Region) -> Iterator[Section]:
    """Yields the sections of a body. It stops reading soon after the limit on characters."""
    held, place, has_text, chars = _Text(), body.place, False, 0
    for line, is_heading in _lines(body.blocks):
        if is_heading and not body.place and line.text.strip():
            # A run of headings stays with the text below it.
            if has_text:
                yield _section(held, body, place)
                held, has_text = _Text(), False
            place = one_line(line.text).lstrip("# ")[:_PLACE_CHARS]
        elif line.text.strip():
            has_text = True
        held.extend(line)
        held.write("\n")
        if (chars := chars + line.size + 1) > limits.MAX_CHARS + 1:
            break
    yield _section(held, body, place)


def render_pages(pages: Iterable[Page]) -> list[Section]:
    """Returns a section for each page, with its running header and footer marked."""
    sections = [
        section.model_copy(update={"ocr": page.ocr})
        for page in pages
        for section in render(Region(page.blocks, f"p.{page.number}", page.number))
    ]
    edges = paginate([section.text for section in sections])
    return [
        section.model_copy(update={"header": edge.header, "footer": edge.footer})
        for section, edge in zip(sections, edges, strict=True)
    ]


def open_label(section: Section, offset: int) -> str:
    """Returns the label that a text which starts at this offset would leave behind, if any."""
    before = bisect_left(section.asides, offset, key=lambda aside: aside.start)
    # Labelled text holds no aside, so only the nearest can be open.
    if before and (aside := section.asides[before - 1]).end > offset and aside.kind in LABELS:
        return section.text[aside.start : section.text.index(": ", aside.start) + 2]
    return ""


def one_line(text: str) -> str:
    """Returns the text with each run of white space as one space."""
    return " ".join(text.split())


def clean(text: str) -> str:
    """Blanks what cannot be stored: JSON has no lone surrogate, nor SQLite's text a NUL."""
    return _CONTROL.sub(" ", text)


@dataclass(slots=True)
class _Text:
    """Text being written, with its asides."""

    parts: list[str] = field(default_factory=list)
    size: int = 0
    asides: list[tuple[int, int, AsideKind]] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.parts)

    def write(self, text: str, kind: AsideKind | None = None) -> None:
        if kind:
            self.asides.append((self.size, self.size + len(text), kind))
        if text:
            self.parts.append(text)
            self.size += len(text)

    def extend(self, other: "_Text") -> None:
        at = self.size
        self.asides += [(at + start, at + end, kind) for start, end, kind in other.asides]
        self.write(other.text)


def _section(held: _Text, body: Region, place: str) -> Section:
    asides = tuple(
        Aside(start=start, end=end, kind=kind) for start, end, kind in sorted(held.asides)
    )
    text = clean(held.text)
    text = text.rstrip("\n") if body.unit else text.removesuffix("\n")
    return Section(text=text, page=body.page, place=clean(place), unit=body.unit, asides=asides)


def _lines(blocks: Iterable[Block]) -> Iterator[tuple[_Text, bool]]:
    """Yields each line and whether it is a heading. Notes follow the line that has their marks."""
    for block in blocks:
        notes: list[Footnote] = []
        for line in _block(block, notes, in_cell=False):
            yield line, isinstance(block, Paragraph) and block.heading
            while notes:
                yield _note(notes.pop(0), notes), False


def _block(block: Block, notes: list[Footnote], in_cell: bool) -> Iterator[_Text]:
    if isinstance(block, Grid):
        yield from (_row(row, notes, " \\| " if in_cell else " | ") for row in _grid(block))
    elif isinstance(block, Field):
        label, value = one_line(block.label), block.value
        if isinstance(value, bool):
            yield _paragraph(f"{check_box(value)} {label}".strip(), notes, in_cell)
        else:
            colon = ":" if label and not label.endswith((":", "?")) else ""
            yield _paragraph(f"{label}{colon} {value}".strip(), notes, in_cell)
    else:
        yield _paragraph(block.content, notes, in_cell)


def _note(note: Footnote, notes: list[Footnote]) -> _Text:
    line = _Text()
    line.write(f"[^{note.mark}]: ")
    line.extend(_in_one_line(note.blocks, notes))
    line.asides.append((0, line.size, "note"))
    return line


def _in_one_line(blocks: Iterable[Block], notes: list[Footnote]) -> _Text:
    joined = _Text()
    for block in blocks:
        for line in _block(block, notes, in_cell=True):
            joined.write(" " if joined.size and line.size else "")
            joined.extend(line)
    return joined


def _grid(table: Grid) -> Iterator[Sequence[Cell | str]]:
    """Yields rows with an empty cell wherever another spans, so that columns line up."""
    covered: dict[int, int] = {}  # For a column, the last row that a cell above reaches.
    for number, cells in enumerate(table.rows):
        row: list[Cell | str] = []
        for cell in cells:
            while covered and covered.get(len(row), -1) >= number:
                row.append("")
            row.append(cell)
            if isinstance(cell, Cell):
                first = len(row) - 1
                row += [""] * (min(cell.columns, _MAX_SPAN) - 1)
                if cell.rows > 1:
                    covered |= dict.fromkeys(range(first, len(row)), number + cell.rows - 1)
        yield row


def _row(cells: Sequence[Cell | str], notes: list[Footnote], bar: str) -> _Text:
    line, bars = _Text(), 0
    if whole := _one_label(cells):
        text = _row([_words(cell) for cell in cells], notes, bar).text
        words = text.lstrip(bar)
        line.write(text[: len(text) - len(words)])
        _write_span(line, whole, words)
        return line
    for cell in cells:
        if isinstance(cell, str):
            if text := one_line(cell):
                line.write(bar * bars + text.replace("|", "\\|"))
                bars = 0
        elif (content := _in_one_line(cell.blocks, notes)).size:
            line.write(bar * bars)
            line.extend(content)
            bars = 0
        bars += 1
    return line


def _one_label(cells: Sequence[Cell | str]) -> TextRun | None:
    """Returns a span for the label that all of a row's text has, if there is such a label."""
    found = None
    for run in (run for cell in cells if cell for run in _runs(cell)):
        if not isinstance(run, TextRun) or run.state in ("live", "raised"):
            return None
        if (run.state, run.author) != ((found := found or run).state, found.author):
            return None
    return found


def _runs(cell: Cell | str) -> Iterator[Inline | Block]:
    for block in cell.blocks if isinstance(cell, Cell) else [Paragraph(cell)]:
        is_marked_up = isinstance(block, Paragraph) and not isinstance(block.content, str)
        yield from filter(None, block.content) if is_marked_up else [block]  # type: ignore[union-attr]


def _words(cell: Cell | str) -> str:
    blocks = cell.blocks if isinstance(cell, Cell) else []
    return " ".join(
        "".join(run.text for run in _runs(Cell([each])) if isinstance(run, TextRun))
        for each in blocks
    )


def _in_cell(text: str) -> str:
    """A line break or a bar of its own would move what follows to another row or column."""
    return re.sub(r"\s+", " ", text).replace("|", "\\|")


def _paragraph(content: str | Sequence[Inline], notes: list[Footnote], in_cell: bool) -> _Text:
    line = _Text()
    if isinstance(content, str):
        line.write(_in_cell(content).strip() if in_cell else content)
        return line
    if all(isinstance(each, TextRun) and each.state == "live" for each in content):
        text = "".join([each.text for each in content])  # type: ignore[union-attr]
        return _paragraph(text.strip(), notes, in_cell)
    runs = list(_merged(content))
    for number, run in enumerate(runs, start=1):
        if isinstance(run, Footnote):
            line.write(f"[^{run.mark}]", "note")
            notes.append(run)
            continue
        text = _in_cell(run.text) if in_cell else run.text
        if not line.size or line.parts[-1].endswith(" "):
            text = text.lstrip(" ") if line.size else text.lstrip()
        _write_span(line, run, text.rstrip() if number == len(runs) else text)
    return line


def _merged(content: Iterable[Inline]) -> Iterator[TextRun | Footnote]:
    """Joins neighbours in one state, since programs cut runs anywhere."""
    runs = (TextRun(each) if isinstance(each, str) else each for each in content)
    filled = (run for run in runs if isinstance(run, Footnote) or run.text)
    for key, group in groupby(
        filled, lambda r: None if isinstance(r, Footnote) else (r.state, r.author)
    ):
        if key is None:
            yield from group
        else:
            yield TextRun("".join(run.text for run in group if isinstance(run, TextRun)), *key)


def _write_span(line: _Text, span: TextRun, text: str) -> None:
    words = text.strip()
    if span.state == "live" or not words:
        line.write(text)
        return
    before, _, after = text.partition(words)
    line.write(before)
    if span.state == "raised":
        _write_raised(line, words)
    else:
        author = one_line(re.sub(r'[\[\]:"]', " ", span.author))[:_AUTHOR_CHARS].strip()
        label = f"{span.state} by {author}" if author else span.state
        line.write(
            " " if span.state == "comment" and line.size and line.parts[-1][-1] != " " else ""
        )
        line.write(f"[{label}: {words}]", span.state)
    line.write(after)


def _write_raised(line: _Text, text: str) -> None:
    """Flattened, the mark in "$5¹" would read as "$51". A power is no mark, so is not skipped."""
    if _NUMERIC.fullmatch(text):
        is_power = line.size and _TAKES_A_POWER.search(line.parts[-1][-8:])
        line.write(text.translate(_RAISED), None if is_power else "raised")
    elif _READS_AS_TYPED.fullmatch(text):
        line.write(text)
    elif len(text) <= _MARK_CHARS:
        line.write(f"[^{text}]", "raised")
    else:
        line.write(f" {text} " if line.size else text)
