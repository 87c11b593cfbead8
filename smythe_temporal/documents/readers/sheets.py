"""Excel workbooks, new and old. A sheet's line N is its row N."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from io import StringIO
from itertools import islice, pairwise
from typing import Any

from smythe_temporal.documents.readers.drawing import shape_blocks
from smythe_temporal.documents.readers.looks import PLAIN, Look, is_white
from smythe_temporal.documents.readers.model import (
    LOCKED,
    Cell,
    Grid,
    Paragraph,
    Part,
    Region,
    TextRun,
    Unread,
)
from smythe_temporal.documents.readers.number_formats import MAX_COLUMNS, MAX_ROWS, Number, shown
from smythe_temporal.documents.readers.package import (
    Element,
    Package,
    attribute,
    child,
    integer,
    is_on,
    tag,
    value,
)

_ROWS_AT_ONCE = 500
_TRUE = ("1", "true")
_ESCAPED = re.compile("_x([0-9A-Fa-f]{4})_")
_COLOURED = re.compile(r"\[(?:black|blue|cyan|green|magenta|red|yellow|color)", re.IGNORECASE)
_ON_A_SHADE = Look(shaded=True)

_Runs = list[tuple[str, Look | None]]
"""Text in several fonts. A run with no font of its own has the cell's."""
_Value = str | Number | _Runs
_Row = dict[int, tuple[_Value, Look]]


@dataclass
class _Sheet:
    """What is known of a sheet beside its values. Rows and columns count from 0."""

    name: str
    hidden: bool
    from_1904: bool
    shaded: bool = False
    """A table's style, a picture or a rule may colour any of its cells."""
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    comments: dict[int, dict[int, TextRun]] = field(default_factory=dict)

    @property
    def place(self) -> str:
        return f"{'hidden ' if self.hidden else ''}sheet {self.name}"

    def body(self, rows: Iterable[tuple[int, _Row]]) -> Region:
        return Region([Grid(self._grid(self._every_row(rows)))], self.place, unit="row")

    def _every_row(self, rows: Iterable[tuple[int, _Row]]) -> Iterator[tuple[int, _Row]]:
        done = 0
        for number, row in rows:
            if row:
                yield from ((blank, {}) for blank in range(done, number))
                yield number, row
                done = number + 1
        yield from ((blank, {}) for blank in range(done, max(self.comments, default=-1) + 1))

    def _grid(self, rows: Iterator[tuple[int, _Row]]) -> Iterator[list[Cell | str]]:
        while batch := list(islice(rows, _ROWS_AT_ONCE)):
            values = (each for _, row in batch for each, _ in row.values())
            texts = shown((each for each in values if isinstance(each, Number)), self.from_1904)
            yield from (self._cells(number, row, texts) for number, row in batch)

    def _cells(self, number: int, row: _Row, texts: dict[Number, str]) -> list[Cell | str]:
        comments = self.comments.get(number, {})
        cells: list[Cell | str] = [""] * (max((*row, *comments), default=-1) + 1)
        for column, (given, look) in (dict.fromkeys(comments, ("", PLAIN)) | row).items():
            hidden = self.hidden or number in self.hidden_rows or column in self.hidden_columns
            if isinstance(given, Number):  # The format ";;;" shows nothing.
                hidden = hidden or not texts[given]
                given = texts[given] or str(given)
            is_plain = (look is PLAIN or look is _ON_A_SHADE) and not hidden
            if isinstance(given, str) and is_plain and column not in comments:
                cells[column] = given
                continue
            runs = [(given, None)] if isinstance(given, str) else given
            shaded = look.shaded or self.shaded
            spans = [replace(x or look, hidden=hidden, shaded=shaded).span(t) for t, x in runs]
            cells[column] = Cell([Paragraph([*spans, comments.get(column, "")])])
        return cells


def read_workbook(data: bytes) -> Iterator[Part]:
    """Reads an XLSX file, a row at a time."""
    package = Package(data)
    main = package.main()
    if not main.endswith(".xml"):
        raise Unread("unknown", "It is a binary workbook. Save it as XLSX.")
    book, links = package.xml(main), package.links(main)
    from_1904 = attribute(child(book, "workbookPr"), "date1904") in _TRUE
    cells = _Cells(package, dict(links.values()))
    for entry in book.iterfind("{*}sheets/{*}sheet"):
        name = links[attribute(entry, "id")][1]
        sheet = _Sheet(entry.get("name", ""), entry.get("state", "visible") != "visible", from_1904)
        beside = package.links(name).values()
        is_styled = any(kind in ("table", "pivotTable", "image") for kind, _ in beside)
        sheet.shaded = is_styled or cells.has_rules
        for notes in (package.xml(target) for kind, target in beside if kind == "comments"):
            _add_comments(sheet, notes)
        cells.unsaved = 0
        yield sheet.body(cells.rows(package.stream(name, "col", "row"), sheet))
        if cells.unsaved:
            reason = (
                f"Formulas with no saved result: {cells.unsaved}. Open it in Excel and save it."
            )
            yield Unread("skipped", reason, sheet.place)
        for drawing in (package.xml(target) for kind, target in beside if kind == "drawing"):
            yield Region(shape_blocks(drawing, Look(sheet.hidden)), f"{sheet.place}, text boxes")
        yield from package.embedded(name, sheet.place)


class _Cells:
    """Reads the cells of an XLSX file, with the strings and styles that its sheets share."""

    def __init__(self, package: Package, parts: dict[str, str]) -> None:
        self.unsaved = 0
        strings = parts.get("sharedStrings", "")
        self._strings = [*map(_string, package.stream(strings, "si"))] if strings in package else []
        styles = package.xml_if_any(parts.get("styles", ""))
        fonts = dict(enumerate(map(_font, styles.iterfind("{*}fonts/{*}font"))))
        codes = {
            each.get("numFmtId"): each.get("formatCode", "")
            for each in styles.iterfind("{*}numFmts/{*}numFmt")
        }
        fills = dict(enumerate(map(_is_tinted, styles.iterfind("{*}fills/{*}fill"))))
        self.has_rules = child(styles, "dxfs/dxf") is not None
        self._styles: dict[str | None, tuple[str | int, Look]] = {}
        for at, each in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
            code = codes.get(each.get("numFmtId")) or integer(each.get("numFmtId"), 0)
            look = fonts.get(integer(each.get("fontId"), 0), PLAIN)
            if fills.get(integer(each.get("fillId"), 0)) or _COLOURED.search(str(code)):
                look = _ON_A_SHADE if look is PLAIN else replace(look, shaded=True)
            self._styles[str(at)] = code, look

    def rows(self, elements: Iterable[Element], sheet: _Sheet) -> Iterator[tuple[int, _Row]]:
        number = -1
        for each in elements:
            hidden = each.get("hidden") in _TRUE or "0" in (each.get("width"), each.get("ht"))
            if tag(each) == "row":
                number = min(integer(each.get("r"), number + 2), MAX_ROWS) - 1
                sheet.hidden_rows.update([number] if hidden else [])
                yield number, self._row(each)
            elif hidden:
                first, last = (min(integer(each.get(at), 0), MAX_COLUMNS) for at in ("min", "max"))
                sheet.hidden_columns.update(range(first - 1, last))

    def _row(self, cells: Element) -> _Row:
        row, column = {}, -1
        for cell in cells:
            column = _column(at.rstrip("0123456789")) if (at := cell.get("r")) else column + 1
            if len(cell):
                code, look = self._styles.get(cell.get("s"), (0, PLAIN))
                row[column] = self._value(cell, code), look
        return row

    def _value(self, cell: Element, code: str | int) -> _Value:
        kind, text = cell.get("t", "n"), ""
        for each in cell:
            if (name := tag(each)) == "is":
                return _string(each)
            if name == "v":
                text = each.text or ""
        if not text:
            self.unsaved += kind != "str" and child(cell, "f") is not None
            return ""
        if kind == "n":
            return Number(float(text), code)
        if kind == "s":
            return self._strings[int(text)]
        return str(text in _TRUE).upper() if kind == "b" else _unescaped(text)


def _string(item: Element) -> str | _Runs:
    plain = _unescaped("".join(each.text or "" for each in item.iterchildren("{*}t")))
    runs: _Runs = [
        (_unescaped(run.findtext("{*}t") or ""), None if font is None else _font(font))
        for run in item.iterchildren("{*}r")
        for font in [child(run, "rPr")]
    ]
    return [(plain, None), *runs] if runs else plain


def _unescaped(text: str) -> str:
    return _ESCAPED.sub(lambda code: chr(int(code[1], 16)), text) if "_x" in text else text


def _font(font: Element) -> Look:
    raised, name = value(font, "vertAlign") == "superscript", value(font, "name")
    struck, white = is_on(child(font, "strike")), _is_white(child(font, "color"))
    return Look.of_font(name or value(font, "rFont"), struck, raised, white)


def _is_white(colour: Element | None) -> bool:
    """A theme's first colour is the paper's."""
    is_named = attribute(colour, "theme") == "0" or attribute(colour, "indexed") in ("1", "9")
    is_darkened = attribute(colour, "tint").startswith("-")
    return (is_named or is_white(attribute(colour, "rgb")[-6:])) and not is_darkened


def _is_tinted(fill: Element) -> bool:
    if (pattern := child(fill, "patternFill")) is None:
        return child(fill, "gradientFill") is not None
    kind = pattern.get("patternType", "none")
    return kind != "none" and not (kind == "solid" and _is_white(child(pattern, "fgColor")))


def _add_comments(sheet: _Sheet, part: Element) -> None:
    authors = dict(enumerate(each.text or "" for each in part.iter("{*}author")))
    for note in part.iter("{*}comment"):
        if at := re.match(r"([A-Za-z]+)([1-9]\d{0,5})\b", note.get("ref", "")):
            author = authors.get(integer(note.get("authorId"), 0), "")
            author = "" if author.startswith("tc=") else author  # The id of a thread.
            text = "".join(each.text or "" for each in note.iter("{*}t"))
            comment = TextRun(_unescaped(text).removeprefix(f"{author}:"), "comment", author)
            sheet.comments.setdefault(int(at[2]) - 1, {})[_column(at[1])] = comment


@cache
def _column(letters: str) -> int:
    number = sum((ord(each) - 64) * 26**power for power, each in enumerate(letters.upper()[::-1]))
    if not 0 < number <= MAX_COLUMNS:
        raise ValueError(f"there is no column {letters[:9]}")
    return number - 1


def read_old_workbook(data: bytes) -> Iterator[Part]:
    """Reads an XLS file."""
    import xlrd  # type: ignore[import-untyped]

    try:
        book = xlrd.open_workbook(
            file_contents=data, formatting_info=True, ragged_rows=True, logfile=StringIO()
        )
    except xlrd.XLRDError as error:
        if "encrypted" in str(error):
            raise Unread("locked", LOCKED) from error
        raise
    fonts = [Look.of_font(f.name, bool(f.struck_out), f.escapement == 1) for f in book.font_list]

    def read_cell(table: Any, row: int, column: int) -> tuple[_Value, Look]:
        cell = table.cell(row, column)
        style, given = book.xf_list[cell.xf_index], cell.value
        if cell.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
            known = book.format_map.get(style.format_key)
            given = Number(given, (known and known.format_str) or style.format_key)
        elif cell.ctype == xlrd.XL_CELL_BOOLEAN:
            given = str(bool(given)).upper()
        elif cell.ctype == xlrd.XL_CELL_ERROR:
            given = xlrd.error_text_from_code.get(given, "#N/A")
        elif runs := table.rich_text_runlist_map.get((row, column)):
            starts = [(0, style.font_index), *runs, (len(given), 0)]
            given = [(given[at:end], fonts[font]) for (at, font), (end, _) in pairwise(starts)]
        return given, fonts[style.font_index]

    for table in book.sheets():
        sheet = _Sheet(table.name, bool(table.visibility), bool(book.datemode))
        sheet.hidden_rows = {at for at, row in table.rowinfo_map.items() if row.hidden}
        sheet.hidden_columns = {at for at, column in table.colinfo_map.items() if column.hidden}
        for (row, column), note in table.cell_note_map.items():
            sheet.comments.setdefault(row, {})[column] = TextRun(note.text, "comment", note.author)
        yield sheet.body(
            (row, {at: read_cell(table, row, at) for at in range(table.row_len(row))})
            for row in range(table.nrows)
        )
