"""Between a table and plain records: the rows of an `output_schema`, or those that a page shows."""

import json
from collections.abc import Sequence
from typing import Any

from smythe_temporal.documents.citations import MARK, parse_citations
from smythe_temporal.documents.spec import FileInfo
from smythe_temporal.tables.spec import STATE_WORDS, Cell, Column, ColumnType, Row, Table

_OWN_KEYS = ("copy_of", "error")
_SAID = {"edited": " (edited)", "unverified": " (unverified)"}


def are_records(value: Any) -> bool:
    """Whether a JSON value is a list of objects."""
    return bool(value) and isinstance(value, list) and all(x and isinstance(x, dict) for x in value)


def from_records(records: list[dict[str, Any]], files: Sequence[FileInfo]) -> Table:
    """Returns a table whose types are those of the values. The first key names each row."""
    first, *keys = dict.fromkeys(key for record in records for key in record)
    documents = {file.name: file for file in files}
    if first != "item" and not all(isinstance(each.get(first), str) for each in records):
        first, keys = "", [first, *keys]
    rows = []
    for number, record in enumerate(records, 1):
        row = Row(item=str(record.get(first, number)), copy_of=str(record.get("copy_of") or ""))
        row.error, group = str(record.get("error") or ""), record.get("files")
        if isinstance(group, list) and group and all(str(name) in documents for name in group):
            row.files = group
        elif file := documents.get(row.item):
            row.files = [file.name]
            # A map's own rows say so already, but not older ones, nor those that a model wrote.
            if file.unread_parts not in row.error:
                row.error = f"{row.error} {file.unread_parts}".strip()
        rows.append(row)
    has_groups = any(row.files == x.get("files") for row, x in zip(rows, records, strict=True))
    keys = [key for key in keys if key not in (*_OWN_KEYS, *["files"] * has_groups)]
    for row, record in zip(rows, records, strict=True):
        row.cells = {key: _cell(record.get(key), row) for key in keys}
    columns = {key: Column(type=_type([row.cells[key] for row in rows])) for key in keys}
    return Table(columns=columns, rows=rows, item_heading=first or "item")


def as_records(table: Table) -> list[dict[str, str]]:
    """Returns each row as people read it: a value, then its citations."""
    return [
        {
            "item": row.item,
            **({"files": ", ".join(row.files)} if row.is_a_group else {}),
            **{name: _in_words(cell) for name, cell in row.cells.items()},
            **{key: getattr(row, key) for key in _OWN_KEYS if getattr(row, key)},
        }
        for row in table.rows
    ]


def _in_words(cell: Cell) -> str:
    said = " ".join([f"{cell}{_SAID.get(cell.state, '')}", *cell.quote.split("\n")]).strip()
    return "\n\n".join(filter(None, [said, cell.note]))


def _type(cells: list[Cell]) -> ColumnType:
    kinds = {type(cell.value) for cell in cells if cell.value is not None}
    return "boolean" if kinds == {bool} else "number" if kinds and kinds <= {int, float} else "text"


def _cell(value: Any, row: Row) -> Cell:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = "\n".join(value)
    if value in (None, "") or str(value).strip(" .").capitalize() == STATE_WORDS["not_found"]:
        # An empty cell of a row that was only partly read proves nothing.
        return Cell(state="unread" if row.error else "not_found")
    if not isinstance(value, str):
        is_plain = isinstance(value, int | float)
        return Cell(
            state="unverified", value=value if is_plain else json.dumps(value, ensure_ascii=False)
        )
    answer, quotes, done = [], [], 0
    for citation in parse_citations(value):
        answer.append(value[done : citation.start].rstrip(" "))
        quotes.append(value[citation.start : citation.marks_end])
        done = citation.marks_end
    quote = "\n".join(quotes)
    is_true = quote and MARK not in quote
    text = "".join([*answer, value[done:]]).strip()
    return Cell(state="found" if is_true else "unverified", value=text, quote=quote)
