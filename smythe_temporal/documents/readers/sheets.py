"""Excel workbooks, through calamine. A sheet's line N is its row N."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, time
from io import BytesIO
from typing import Any

from python_calamine import CalamineWorkbook, PasswordError, SheetVisibleEnum

from smythe_temporal.documents import limits
from smythe_temporal.documents.readers import office
from smythe_temporal.documents.readers.formats import number_formats, shown
from smythe_temporal.documents.readers.office import Package
from smythe_temporal.documents.readers.parts import LOCKED, Part, Unread, table_row
from smythe_temporal.documents.readers.survey import FILLED_CELL, column_number, sheet_parts, survey
from smythe_temporal.documents.spec import Section

_STYLE = re.compile(rb"""\ss=["'](\d+)""")


def read_workbook(data: bytes) -> Iterator[Part]:
    office.refuse_locked(data)
    is_xls = data.startswith(office.OLE_MAGIC)
    extras = [] if is_xls else list(survey(Package(data)))
    # A package counts what it unpacks, and the survey has had its allowance.
    formats = None if is_xls else _Formats(Package(data))
    try:
        workbook = CalamineWorkbook.from_filelike(BytesIO(data))
    except PasswordError as error:
        raise Unread("locked", LOCKED) from error
    for sheet in workbook.sheets_metadata:
        hidden = "" if sheet.visible == SheetVisibleEnum.Visible else "hidden "
        cells = workbook.get_sheet_by_name(sheet.name, load_merged_cells=False)
        rows = cells.to_python(skip_empty_area=False)
        if formats:
            formats.apply(sheet.name, rows)
        yield Section(text=_text(rows), place=f"{hidden}sheet {sheet.name}", unit="row")
    yield from extras


class _Formats:
    def __init__(self, package: Package) -> None:
        self._package, self._codes = package, number_formats(package)
        self._parts = {name: part for part, name in sheet_parts(package).items()}

    def apply(self, sheet: str, rows: list[list[Any]]) -> None:
        """Replaces each number that has a format with the text that its cell shows."""
        if not self._codes or not rows or sheet not in self._parts:
            return
        for cell in FILLED_CELL.finditer(self._package.read(self._parts[sheet])):
            if (style := _STYLE.search(cell[0])) and (code := self._codes.get(int(style[1]))):
                y, x = int(cell[2]) - 1, column_number(cell[1]) - 1
                if y < len(rows) and x < len(rows[y]) and type(rows[y][x]) in (int, float):
                    rows[y][x] = shown(rows[y][x], code) or rows[y][x]


def _text(rows: Sequence[Sequence[object]]) -> str:
    lines, chars = [], 0
    for row in rows:
        lines.append(table_row(map(_cell, row)))
        if (chars := chars + len(lines[-1])) > limits.MAX_CHARS:
            break
    return "\n".join(lines).rstrip()


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"  # As many digits as Excel shows, so 0.1 + 0.2 is 0.3.
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return str(value)
