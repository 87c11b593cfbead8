"""Excel workbooks, through calamine. A sheet's line N is its row N."""

from collections.abc import Iterator, Sequence
from datetime import datetime, time
from io import BytesIO

from python_calamine import CalamineWorkbook, PasswordError, SheetVisibleEnum

from smythe_temporal.documents import limits
from smythe_temporal.documents.readers import office
from smythe_temporal.documents.readers.office import Package
from smythe_temporal.documents.readers.parts import LOCKED, Part, Unread, table_row
from smythe_temporal.documents.readers.survey import survey
from smythe_temporal.spec.documents import Section


def read_workbook(data: bytes) -> Iterator[Part]:
    office.refuse_locked(data)
    extras = [] if data.startswith(office.OLE_MAGIC) else list(survey(Package(data)))
    try:
        workbook = CalamineWorkbook.from_filelike(BytesIO(data))
    except PasswordError as error:
        raise Unread("locked", LOCKED) from error
    for sheet in workbook.sheets_metadata:
        hidden = "" if sheet.visible == SheetVisibleEnum.Visible else "hidden "
        rows = workbook.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
        yield Section(text=_text(rows), place=f"{hidden}sheet {sheet.name}", unit="row")
    yield from extras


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
