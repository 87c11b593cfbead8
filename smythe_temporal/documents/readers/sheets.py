"""Excel workbooks, through calamine. A sheet's line N is its row N."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, time
from io import BytesIO

from python_calamine import CalamineWorkbook, PasswordError, SheetVisibleEnum

from smythe_temporal.documents import limits
from smythe_temporal.documents.readers import office
from smythe_temporal.documents.readers.office import Package
from smythe_temporal.documents.readers.parts import Part, Unread, table_row
from smythe_temporal.spec.documents import Section

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s(?:[^<>]*\s)?r=["']([A-Za-z]+)(\d+)[^<>]*(?<!/)>""")
_NO_RESULT = re.compile(rb"(?:</f>|<f [^<>]*/>)(?:<v ?/>|<v></v>)?</c>")
_EMPTY_STRING = re.compile(rb't="str"[^<>]*><f[^<>]*>(?:[^<>]*</f>)?(?:<v ?/>|<v></v>)?</c>')


def read_workbook(data: bytes) -> Iterator[Part]:
    office.refuse_locked(data)
    extras = [] if data.startswith(office.OLE_MAGIC) else list(_survey(Package(data)))
    try:
        workbook = CalamineWorkbook.from_filelike(BytesIO(data))
    except PasswordError as error:
        raise Unread("locked", office.LOCKED) from error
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


def _survey(package: Package) -> Iterator[Part]:
    """What calamine would pass over, after making sure that the file is safe to hand to it."""
    main = package.main()
    if not main.endswith(".xml"):
        raise Unread("unknown", "It is a binary workbook. Save it as XLSX.")
    links = package.links(main)
    sheets = {
        links[office.attribute(sheet, "id")][1].lower(): f"sheet {sheet.get('name')}"
        for sheet in package.xml(main).iterfind("{*}sheets/{*}sheet")
    }
    for name in package.names:
        if name in sheets:
            yield from _survey_sheet(package, name, sheets[name])
        elif name.endswith((".xml", ".rels")):
            package.read(name, limits.MAX_UNPACKED_BYTES)


def _survey_sheet(package: Package, name: str, place: str) -> Iterator[Part]:
    xml = package.read(name, limits.MAX_UNPACKED_BYTES)
    if _area(xml) > limits.MAX_CELLS:
        reason = f"Its {place} spans over {limits.MAX_CELLS:,} cells. Clear far cells, or split it."
        raise Unread("limit", reason)
    if (count := len(_NO_RESULT.findall(xml)) - len(_EMPTY_STRING.findall(xml))) > 0:
        reason = f"Formulas with no saved result: {count}. Open it in Excel and save it."
        yield Unread("skipped", reason, place)
    for kind, target in package.links(name).values():
        if kind == "comments":
            notes = package.xml(target).iterfind(".//{*}comment")
            yield Section(text="\n".join(map(_comment, notes)), place=f"{place}, comments")
        elif kind == "drawing":
            text = "\n".join(office.lines(package.xml(target)))
            yield Section(text=text, place=f"{place}, text boxes")
        yield from office.embedded(kind, target)


def _comment(note: office.Element) -> str:
    return f"{note.get('ref')}: " + "".join(each.text or "" for each in note.iter("{*}t"))


def _area(xml: bytes) -> int:
    """Running out of memory in Rust aborts the process, so one far cell could kill a worker."""
    columns, height = set(), 0
    for cell in _FILLED_CELL.finditer(xml):
        columns.add(cell[1])
        height = max(height, int(cell[2]))
    return height * max(map(_column_number, columns), default=0)


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(letters.upper()[:-9:-1]))
