"""Puts people's values into a table's cells."""

from collections.abc import Callable, Mapping
from typing import Any

from smythe_temporal.documents.citations import parse_citations
from smythe_temporal.spec.answers import as_text
from smythe_temporal.spec.edits import Edit
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.tables.spec import Cell, Row, Table

MISTAKES_TOLD = 5


def correct(
    table: Table, node: str, cells: Mapping[str, Any], verified: Callable[[str], str]
) -> list[Edit]:
    """Sets the cells, each named `ITEM/COLUMN`, and returns those that have changed.

    `verified` returns citations as they are to be kept. It raises `BadInput` if one fails, and
    so does this, with every cell that is wrong.
    """
    edits, mistakes, done = [], [], set()
    for place, given in cells.items():
        try:
            row, column, text = _find(table, place, "" if given is None else as_text(given))
            if (row.copy_of or row.item, column) in done:
                raise BadInput("That cell is set twice. Give it one value.")
            done.add((row.copy_of or row.item, column))
            before = row.cells.get(column) or Cell(state="unread")
            after = _cell(table, column, text, before, verified)
        except BadInput as error:
            mistakes.append(f"{place[:200]}: {error}")
            continue
        if after != before:
            for each in _with_copies(table, row):
                each.cells[column] = after
            was, now = _told(before), _told(after)
            edits.append(Edit(node=node, item=row.item, column=column, before=was, after=now))
    if mistakes:
        more = [f"And {len(mistakes) - MISTAKES_TOLD} more."] if mistakes[MISTAKES_TOLD:] else []
        raise BadInput("\n".join([*mistakes[:MISTAKES_TOLD], *more]))
    return edits


def _find(table: Table, place: str, text: str) -> tuple[Row, str, str]:
    """`ITEM/COLUMN=VALUE` is cut at an `=`, which may also be in the item's name."""
    whole = f"{place}={text}"
    for row in table.rows if "=" in text else []:
        if len(row.item) > len(place) and whole.startswith(f"{row.item}/"):
            column, _, text = whole.removeprefix(f"{row.item}/").partition("=")
            return row, column, text
    item, slash, column = place.rpartition("/")
    if not slash:
        raise BadInput("Name a cell as ITEM/COLUMN.")
    return table.row(item), column, text


def _cell(
    table: Table, column: str, text: str, before: Cell, verified: Callable[[str], str]
) -> Cell:
    """The model's quote stays only beside the value that it was given for."""
    quotes = []
    for citation in reversed(parse_citations(text)):
        quotes.append(text[citation.start : citation.marks_end])
        text = text[: citation.start].rstrip(" ") + text[citation.marks_end :]
    cell = table.column(column).parse(text)
    if cell.value is not None:
        cell.currency = cell.currency or before.currency
    if quotes:
        cell.quote = verified(" ".join(reversed(quotes)))
    elif str(cell) == str(before) and before.state in ("found", "edited"):
        cell.quote, cell.note = before.quote, before.note
    return cell


def _with_copies(table: Table, row: Row) -> list[Row]:
    original = row.copy_of or row.item
    return [each for each in table.rows if original in (each.item, each.copy_of)]


def _told(cell: Cell) -> str:
    return f"{cell} {cell.quote}".strip()
