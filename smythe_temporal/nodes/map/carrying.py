"""Carries cells over from an earlier run's table, so that only new questions are paid for."""

from collections import defaultdict

from smythe_temporal.documents.citations import parse_citations
from smythe_temporal.documents.room import Room
from smythe_temporal.nodes.map.cells import NOT_SETTLED, is_quoted_from
from smythe_temporal.tables.spec import Cell, Row, Table


def carry_over(old: Table, new: Table, room: Room) -> int:
    """Gives `new` the cells whose documents and column are unchanged, and counts them.

    A person's cell needs no more. A model's needs the same model and instructions too.
    """
    columns = [name for name, column in new.columns.items() if old.columns.get(name) == column]
    by_content: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in old.rows:
        by_content[row.content][row.item] = row
    for row in new.rows:
        if not (row.content and (same := by_content.get(row.content))):
            continue
        before = same.get(row.item) or next(iter(same.values()))
        # An error of its own means that some of the old row's work failed.
        is_as_good = bool(new.basis) and (old.basis, before.error) == (new.basis, row.error)
        for name in (name for name in columns if name in before.cells):
            cell = before.cells[name]
            holds = is_as_good and (cell.state != "unread" or bool(row.error))
            if cell.state == "edited" or (holds and _can_stand(cell, row, room)):
                row.cells[name] = cell
    return sum(len(row.cells) for row in new.rows if not row.copy_of)


def _can_stand(cell: Cell, row: Row, room: Room) -> bool:
    """A quote must still name one of the row's files, and a dispute must have been settled."""
    if cell.state == "conflict" and cell.note.startswith(NOT_SETTLED):
        return False
    return cell.state == "unverified" or is_quoted_from(
        parse_citations(cell.quote), row.files, room
    )
