"""A map's rows as a spreadsheet, with each cell's quotes in a column beside it."""

import asyncio
import csv
import io
import json
from typing import Any

from smythe_temporal.client.quotes import check_quotes, room_of
from smythe_temporal.documents import Room, parse_citations
from smythe_temporal.documents.spec import FileInfo
from smythe_temporal.planning.synthesis import loosely_parsed
from smythe_temporal.reports import words
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.gaps import Gap
from smythe_temporal.spec.state import RunState

NOT_FOUND = "Not found"
XLSX_CELL_CHARS = 32_767
_REMARKS = ("copy_of", "error")
"""The columns that a map adds to a row, which hold no answer."""
_FORMULA_STARTS = ("=", "+", "-", "@")

Cell = str | int | float
Row = dict[str, Any]


async def table_bytes(connection: Connection, state: RunState, format: str) -> bytes:
    """Returns the rows as `csv` or `xlsx`. A gap that no row tells of gets a row of its own."""
    async with room_of(connection, state) as room:
        rows = await _rows(connection, state, room)
        files = await asyncio.to_thread(room.files) if room else []
    _add_unread_parts(rows, files)
    gaps = [*words.not_read(files, state), *words.not_done(state)]
    table = table_of([*rows, *_rows_for(gaps, rows)])
    if format == "csv":
        return as_csv(table)
    return as_xlsx(table, _coverage(state, files, gaps))


def table_of(rows: list[Row]) -> list[list[Cell]]:
    """Returns the records as cells, under a row of headings."""
    keys = sorted(dict.fromkeys(key for row in rows for key in row), key=_REMARKS.__contains__)
    columns: list[list[Cell]] = []
    for key in keys:
        # An empty cell of a row that was only partly read proves nothing.
        blanks = ["" if row.get("error") or key in _REMARKS else NOT_FOUND for row in rows]
        cells = [_split(row.get(key), blank) for row, blank in zip(rows, blanks, strict=True)]
        heading = key.replace("_", " ").capitalize()
        columns.append([heading, *(answer for answer, _ in cells)])
        if any(quotes for _, quotes in cells):
            columns.append([f"{heading}: quote", *(quotes for _, quotes in cells)])
    return [list(row) for row in zip(*columns, strict=True)]


def as_csv(rows: list[list[Cell]]) -> bytes:
    """Returns the cells as CSV in which none can run as a formula."""

    def inert(cell: Cell) -> Cell:
        runs = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS)
        return f"'{cell}" if runs else cell

    text = io.StringIO()
    csv.writer(text).writerows(map(inert, row) for row in rows)
    return text.getvalue().encode("utf-8-sig")  # Excel needs the mark to read UTF-8


def as_xlsx(rows: list[list[Cell]], covered: list[list[Cell]] | None = None) -> bytes:
    """Returns the cells as a workbook, with a second sheet for the coverage."""
    from xlsxwriter import Workbook  # type: ignore[import-untyped]

    data = io.BytesIO()
    with Workbook(data, {"in_memory": True, "nan_inf_to_errors": True}) as book:
        _add_sheet(book, None, rows).autofilter(0, 0, len(rows) - 1, len(rows[0]) - 1)
        if covered:
            _add_sheet(book, "Coverage", covered)
    return data.getvalue()


def _add_sheet(book: Any, name: str | None, rows: list[list[Cell]]) -> Any:
    sheet = book.add_worksheet(name)
    sheet.set_column(0, len(rows[0]) - 1, 45, book.add_format({"text_wrap": 1, "valign": "top"}))
    sheet.set_row(0, None, book.add_format({"bold": 1, "bottom": 1}))
    sheet.freeze_panes(1, 1)
    for y, row in enumerate(rows):
        for x, cell in enumerate(row):
            if not isinstance(cell, str):
                sheet.write_number(y, x, cell)
            elif len(cell) > XLSX_CELL_CHARS:
                cut = cell[: XLSX_CELL_CHARS - 40] + "… (cut; the CSV has it all)"
                sheet.write_string(y, x, cut)
            elif cell:
                sheet.write_string(y, x, cell)
    return sheet


async def _rows(connection: Connection, state: RunState, room: Room | None) -> list[Row]:
    """The run's output, or else that of its last node that gave rows."""
    outputs = [state.output, *(n.output for n in reversed(state.nodes) if "/" not in n.id)]
    for output in filter(None, outputs):
        rows = loosely_parsed(text := await connection.store.of(state.id).text(output))
        if isinstance(rows, list) and rows and all(isinstance(row, dict) and row for row in rows):
            return list(loosely_parsed((await check_quotes(room, text))[0]))
    raise BadInput(
        f"The run {state.id!r} has no rows yet. They come from a map whose `each` has an "
        "`output_schema`, as in contract-review. For a memo, write .html, .md or .json."
    )


def _add_unread_parts(rows: list[Row], files: list[FileInfo]) -> None:
    """A map's own rows say so already, but not older ones, nor those that a model wrote."""
    unread = {file.name: file.unread_parts for file in files}
    for row in rows:
        parts, error = unread.get(str(row.get("item")), ""), str(row.get("error") or "")
        if parts not in error:
            row["error"] = f"{error} {parts}".strip()


def _rows_for(gaps: list[Gap], rows: list[Row]) -> list[Row]:
    first = next(iter(rows[0]))
    errors = {
        str(row[first]): str(row["error"]) for row in rows if row.get("error") and first in row
    }
    told = "\n".join({" ".join(error.split()) for error in errors.values()})

    def has_a_row(gap: Gap) -> bool:
        return gap.file in errors or ("/" in (gap.node or "") and gap.reason in told)

    return [{first: gap.name, "error": gap.reason} for gap in gaps if not has_a_row(gap)]


def _coverage(state: RunState, files: list[FileInfo], gaps: list[Gap]) -> list[list[Cell]]:
    facts = {
        "Run": f"{state.id}: {state.status}",
        "Documents": words.files_tally(files, state) if files else "",
        "Quotes": str(state.quotes) if state.quotes.total else "",
        "Gaps": f"{len(gaps):,}" if gaps else "None",
    }
    rows: list[list[Cell]] = [["Coverage", "Detail"]]
    rows += ([name, fact] for name, fact in facts.items() if fact)
    rows += ([gap.name, gap.reason] for gap in gaps)
    rows += ([name, copy] for name, copy in words.copies(files).items())
    return rows


def _split(value: Any, blank: str) -> tuple[Cell, str]:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = "\n".join(value)
    if value in (None, "") or str(value).strip(" .").capitalize() == NOT_FOUND:
        return blank, ""
    if not isinstance(value, str):
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        return value if is_number else json.dumps(value, ensure_ascii=False), ""
    answer, quotes, done = [], [], 0
    for citation in parse_citations(value):
        answer += [
            value[done : citation.start].rstrip(" "),
            value[citation.end : citation.marks_end],
        ]
        quotes.append(value[citation.start : citation.marks_end])
        done = citation.marks_end
    return "".join([*answer, value[done:]]).strip(), "\n".join(quotes)
