"""A table as a spreadsheet, with each cell's quotes in a column beside it."""

import asyncio
import csv
import io
import math
from collections import Counter
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cache
from typing import Any

from smythe_temporal.client.quotes import room_of
from smythe_temporal.client.tables import table_of
from smythe_temporal.documents.citations import MARK
from smythe_temporal.documents.spec import FileInfo
from smythe_temporal.reports import words
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.gaps import Gap
from smythe_temporal.spec.state import RunState
from smythe_temporal.tables.spec import Cell, Column, Row, Table, heading

XLSX_CELL_CHARS = 32_767
FIRST_XLSX_DATE = date(1900, 3, 1)
"""Spreadsheets disagree about earlier days, or cannot hold them."""
_FORMULA_STARTS = ("=", "+", "-", "@")
_TO_CHECK = {"unverified": "unverified", "conflict": "in conflict", "unread": "unread"}
_LOOKS = {
    "unverified": {"bg_color": "#FFF2CC"},
    "conflict": {"bg_color": "#F8CBAD"},
    "unread": {"bg_color": "#E7E6E6"},
    "edited": {"bg_color": "#DDEBF7"},
    "not_found": {"font_color": "#666666"},
}
_RULE = {"border": 1, "border_color": "#D9D9D9"}
_TEXT_WIDTH, _NARROWEST, _PAGE_WIDTH = 45, 13, 180
_LINE_POINTS, _TALLEST_ROW = 15.5, 409


@dataclass(frozen=True)
class Entry:
    """One cell of a sheet."""

    value: str | int | float | date = ""
    state: str = ""
    currency: str = ""


Sheet = list[list[Entry]]


async def table_bytes(
    connection: Connection, state: RunState, format: str, node: str | None = None
) -> bytes:
    """Returns a table as `csv` or `xlsx`. A gap that no row tells of gets a row of its own."""
    table = await table_of(connection, state, node)
    async with room_of(connection, state) as room:
        files = await asyncio.to_thread(room.files) if room else []
    gaps = [*words.not_read(files, state), *words.not_done(state)]
    coverage = _coverage(state, table, files, gaps)
    table.rows += _rows_for(gaps, table)
    sheet = await asyncio.to_thread(sheet_of, table)
    if format == "csv":
        return await asyncio.to_thread(as_csv, sheet)
    return await asyncio.to_thread(as_xlsx, sheet, coverage)


def sheet_of(table: Table) -> Sheet:
    """Returns the item, each column's value and quote, and then whichever remarks there are."""
    rows, unread = table.rows, Cell(state="unread")
    columns = [[Entry(heading(table.item_heading)), *(Entry(row.item) for row in rows)]]
    remarks: dict[str, list[str]] = {}
    quoted = set()
    for name, column in table.columns.items():
        cells = [row.cells.get(name, unread) for row in rows]
        if table.is_asked or any(cell.quote for cell in cells):
            quoted.add(name)
        entries = (_entry(cell, column, name in quoted) for cell in cells)
        columns.append([Entry(heading(name)), *entries])
        if name in quoted:
            columns.append([Entry(f"{heading(name)}: quote"), *(Entry(x.quote) for x in cells)])
        if column.type == "money":
            remarks[f"{name}: currency"] = [cell.currency for cell in cells]
    remarks |= {
        "files": ["\n".join(row.files) if row.is_a_group else "" for row in rows],
        "to_check": [_to_check(row, quoted) for row in rows],
        "notes": [_notes(row) for row in rows],
        "copy_of": [row.copy_of for row in rows],
        "error": [row.error for row in rows],
    }
    columns += ([Entry(heading(k)), *map(Entry, said)] for k, said in remarks.items() if any(said))
    return [list(row) for row in zip(*columns, strict=True)]


def as_csv(sheet: Sheet) -> bytes:
    """Returns the cells as CSV in which none can run as a formula."""

    def inert(entry: Entry) -> object:
        if isinstance(value := entry.value, float):
            return f"{Decimal(str(value)):f}"
        runs = isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS)
        return f"'{value}" if runs else value

    text = io.StringIO()
    csv.writer(text).writerows(map(inert, row) for row in sheet)
    return text.getvalue().encode("utf-8-sig")  # Excel needs the mark to read UTF-8


def as_xlsx(sheet: Sheet, coverage: Sheet | None = None) -> bytes:
    """Returns the cells as a workbook, with a second sheet for the coverage."""
    from xlsxwriter import Workbook  # type: ignore[import-untyped]

    data = io.BytesIO()
    with Workbook(data, {"in_memory": True, "nan_inf_to_errors": True}) as book:
        _add_sheet(book, "Table", sheet).autofilter(0, 0, len(sheet) - 1, len(sheet[0]) - 1)
        if coverage:
            _add_sheet(book, "Coverage", coverage)
    return data.getvalue()


def _entry(cell: Cell, column: Column, is_quoted: bool) -> Entry:
    state = cell.state if is_quoted or cell.state != "unverified" else ""
    if cell.state == "unread":
        return Entry(state=state)
    if isinstance(cell.value, int | float) and not isinstance(cell.value, bool):
        return Entry(cell.value, state, cell.currency if column.type == "money" else "")
    if column.type == "date" and cell.value:
        return Entry(date.fromisoformat(str(cell.value)), state)
    is_false_text = column.type == "text" and MARK in cell.quote
    return Entry(f"{cell}{MARK * is_false_text}".strip(), state)


def _to_check(row: Row, quoted: set[str]) -> str:
    """A CSV has no colours, and a filter cannot read them."""
    if not any(cell.state != "unread" for cell in row.cells.values()):
        return ""
    doubts = ((name, _TO_CHECK.get(x.state)) for name, x in row.cells.items() if name in quoted)
    return "\n".join(f"{heading(name)}: {doubt}" for name, doubt in doubts if doubt)


def _notes(row: Row) -> str:
    notes = {
        name: f"Edited. {cell.note}".strip() if cell.state == "edited" else cell.note
        for name, cell in row.cells.items()
    }
    return "\n".join(f"{heading(name)}: {note}" for name, note in notes.items() if note)


def _add_sheet(book: Any, name: str, rows: Sheet) -> Any:
    @cache
    def look(state: str, number_format: str) -> Any:
        own = {"num_format": number_format, **_LOOKS.get(state, {})}
        return book.add_format({"text_wrap": 1, "valign": "top", **_RULE, **own})

    sheet = book.add_worksheet(name)
    widths = [_width(column) for column in zip(*rows, strict=True)]
    for x, width in enumerate(widths):
        sheet.set_column(x, x, width)
    sheet.fit_to_pages(math.ceil(sum(widths) / _PAGE_WIDTH), 0)
    sheet.freeze_panes(1, 1)
    sheet.set_landscape()
    sheet.repeat_rows(0)
    sheet.repeat_columns(0)
    bold = book.add_format({"bold": 1, "bottom": 1, "text_wrap": 1, "valign": "top"})
    for y, row in enumerate(rows):
        # LibreOffice does not fit rows to wrapped text, and would print them over each other.
        sheet.set_row(y, min(max(map(_lines, row, widths)) * _LINE_POINTS, _TALLEST_ROW))
        for x, entry in enumerate(row):
            value = entry.value
            if isinstance(value, date) and value >= FIRST_XLSX_DATE:
                sheet.write_datetime(y, x, value, look(entry.state, "yyyy-mm-dd"))
            elif isinstance(value, int | float):
                sheet.write_number(y, x, value, look(entry.state, _number_format(entry)))
            elif text := str(value):
                if len(text) > XLSX_CELL_CHARS:
                    text = text[: XLSX_CELL_CHARS - 40] + "… (cut; the CSV has it all)"
                sheet.write_string(y, x, text, look(entry.state, "General") if y else bold)
            else:
                sheet.write_blank(y, x, None, look(entry.state, "General"))
    return sheet


def _width(column: tuple[Entry, ...]) -> int:
    longest = max(len(str(entry.value)) + 8 * bool(entry.currency) for entry in column)
    return max(min(longest + 4, _TEXT_WIDTH), _NARROWEST)


def _lines(entry: Entry, width: int) -> int:
    return sum(len(line) // (width - 3) + 1 for line in str(entry.value).split("\n"))


def _number_format(entry: Entry) -> str:
    if not (entry.currency.isascii() and entry.currency.isalpha()):
        return "General"
    return f'"{entry.currency}" #,##0{"" if isinstance(entry.value, int) else ".00##"}'


def _rows_for(gaps: list[Gap], table: Table) -> list[Row]:
    """A file that the map was not given is none of its gaps, and nor is another map's item."""
    failed = [row for row in table.rows if row.error]
    named = {name for row in failed for name in (row.item, *row.files)}
    told = "\n".join({" ".join(row.error.split()) for row in failed})

    def needs_a_row(gap: Gap) -> bool:
        if gap.file:
            return gap.file not in named and not table.is_asked
        return not ("/" in gap.name and " ".join(gap.reason.split()) in told)

    return [Row(item=gap.name, error=gap.reason) for gap in gaps if needs_a_row(gap)]


def _coverage(state: RunState, table: Table, files: list[FileInfo], gaps: list[Gap]) -> Sheet:
    states = Counter(cell.state.replace("_", " ") for _, _, cell in table.cells())
    in_rows = {name for row in table.rows for name in row.files}
    left_out = [file.name for file in files if file.name not in in_rows] if table.is_asked else []
    facts = {
        "Run": f"{state.id}: {state.status}",
        "Node": table.node,
        "Documents": words.files_tally(files, state) if files else "",
        "Cells": ", ".join(f"{n:,} {word}" for word, n in states.items()) * table.is_asked,
        "Colours": "Yellow: unverified. Red: in conflict. Grey: unread. Blue: edited.",
        "Quotes": str(state.quotes) if state.quotes.total else "",
        "Not in this table": "\n".join(left_out),
        "Gaps": f"{len(gaps):,}" if gaps else "None",
    }
    rows = [("Coverage", "Detail"), *((name, fact) for name, fact in facts.items() if fact)]
    rows += ((gap.name, gap.reason) for gap in gaps)
    rows += words.copies(files).items()
    rows += ((f"{heading(name)}: question", x.ask) for name, x in table.columns.items() if x.ask)
    return [list(map(Entry, row)) for row in rows]
