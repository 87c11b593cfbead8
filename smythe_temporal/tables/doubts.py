"""Counts a table's unverified cells among a run's quotes, so that gates and summaries tell."""

from collections.abc import Iterator

from smythe_temporal.documents.citations import MARK
from smythe_temporal.documents.spec import Check, Untraced
from smythe_temporal.tables.spec import Table

NOT_GIVEN = "The quoted passage does not give"
"""Begins the note of a cell whose quote is true, but lacks a figure of its value."""


def doubts_in(output: str) -> Iterator[Check]:
    """Yields a verdict for each unverified cell whose citations alone would show nothing wrong."""
    table = Table.from_output(output) if output.startswith('{"columns"') else None
    for row, name, cell in table.cells() if table else ():
        if cell.state != "unverified" or MARK in cell.quote or row.copy_of:
            continue
        where = f"{row.item}/{name}"
        if cell.note.startswith(NOT_GIVEN):
            figure = Untraced(written=str(cell), reason=cell.note, claim=where, span=(0, 0))
            yield Check(file=None, quote="", verified=True, span=(0, 0), figures=(figure,))
        else:
            yield Check(file=where, quote=str(cell), verified=False, reason=cell.note, span=(0, 0))
