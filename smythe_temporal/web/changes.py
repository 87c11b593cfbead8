"""What differs between two versions of a text, or of a table."""

import re
from collections.abc import Iterator
from typing import Literal

from smythe_temporal.spec.differences import stretches
from smythe_temporal.tables.spec import Cell, Table, heading

CONTEXT_CHARS = 120

Piece = tuple[Literal["same", "del", "ins"], str]
Hunk = list[Piece]


def hunks(old: str, new: str) -> list[Hunk]:
    """Returns the changed lines, word by word. Of two tables, it returns the changed cells."""
    if (was := Table.from_output(old)) and (now := Table.from_output(new)):
        return list(_by_cell(was, now))
    return [
        list(_by_word("\n".join(before).strip(), "\n".join(after).strip()))
        for same, before, after in stretches(old.splitlines(), new.splitlines())
        if not same and any(map(str.strip, [*before, *after]))
    ]


def _by_cell(old: Table, new: Table) -> Iterator[Hunk]:
    was, now = (dict(_said(each)) for each in (old, new))
    for place in {**now, **was}:
        if (before := was.get(place, "")) != (after := now.get(place, "")):
            yield [("same", f"{place}: "), *_by_word(before, after)]


def _said(table: Table) -> Iterator[tuple[str, str]]:
    def in_words(cell: Cell) -> str:
        state = f"({cell.state})" if cell.state in ("edited", "unverified") else ""
        return " ".join(filter(None, [str(cell), state, cell.quote, cell.note]))

    for row in table.rows:
        yield row.item, row.error
        yield from ((f"{row.item}, {heading(k)}", in_words(x)) for k, x in row.cells.items())


def _by_word(old: str, new: str) -> Iterator[Piece]:
    for same, before, after in stretches(*(re.findall(r"\s*\S+", text) for text in (old, new))):
        gone, come = "".join(before), "".join(after)
        if not same:
            changed: list[Piece] = [("del", gone), ("ins", come)]
            yield from (piece for piece in changed if piece[1])
        elif len(come) > 3 * CONTEXT_CHARS:
            yield "same", f"{come[:CONTEXT_CHARS]} … {come[-CONTEXT_CHARS:]}"
        else:
            yield "same", come
