"""What changed from one run to another: documents, cells, findings and cost."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from typing import TYPE_CHECKING, Literal

from smythe_temporal.client.results import last_outputs
from smythe_temporal.client.tables import tables_of
from smythe_temporal.documents.activities import contents_of
from smythe_temporal.documents.changes import Changes
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.base import Money, View
from smythe_temporal.spec.gaps import Gap
from smythe_temporal.spec.state import RunState, RunStatus
from smythe_temporal.tables.spec import Cell, Row, Table

if TYPE_CHECKING:
    from smythe_temporal.documents.renaming import Renaming

Change = Literal["added", "removed", "changed"]


class DocumentChange(View):
    """A file that is not as it was."""

    change: Change | Literal["renamed"]
    file: str
    old_name: str | None = None
    """Set where it had another."""


class CellChange(View):
    """A cell whose value or state differs, or that only one of the runs has."""

    change: Change
    node: str
    item: str
    column: str
    old: Cell | None = None
    new: Cell | None = None


class FindingChange(View):
    """A paragraph, an item of a list or a row of the final text that differs."""

    change: Change
    node: str
    section: str
    """The heading above it. It is empty for a heading itself."""
    old_section: str | None = None
    """Set where it stood under another."""
    old: str | None = None
    """With its files under their new names."""
    new: str | None = None


class ComparedRun(View):
    """One side of a diff, with what it lacks, which may be why it differs."""

    id: str
    status: RunStatus
    cost_usd: Money
    gaps: list[Gap]
    more_gaps: int


class NodeCost(View):
    """What a top-level node cost in each run, with all that is inside it."""

    node: str
    old_usd: Money
    new_usd: Money


class Diff(View):
    """The documents, cells, findings and costs in which two runs differ."""

    old: ComparedRun
    new: ComparedRun
    documents: list[DocumentChange]
    same_documents: int
    cells: list[CellChange]
    same_cells: int
    findings: list[FindingChange]
    costs: list[NodeCost]


async def diff(connection: Connection, old: RunState, new: RunState) -> Diff:
    """Compares two runs as they stand, with no worker and no model."""
    from smythe_temporal.documents.renaming import Renaming

    rooms = [
        await contents_of(connection.store.of(run.id), run.coverage.index if run.coverage else None)
        for run in (old, new)
    ]
    files = Changes(old=rooms[0], new=rooms[1])
    moves = {before: now for now, before in (files.same | files.changed).items() if before != now}
    renaming = Renaming(moves, files.old, files.new)
    before, after = await tables_of(connection, old), await tables_of(connection, new)
    cells = list(_cells(before, after, moves, renaming))
    tables = {table.node for table in [*before, *after]}
    return Diff(
        old=ComparedRun.model_validate(old, from_attributes=True),
        new=ComparedRun.model_validate(new, from_attributes=True),
        documents=_documents(files),
        same_documents=len(files.same) - len(files.renamed),
        cells=[each for each in cells if each],
        same_cells=cells.count(None),
        findings=await _findings(connection, old, new, tables, renaming),
        costs=_costs(old, new),
    )


def _documents(files: Changes) -> list[DocumentChange]:
    return [
        *(DocumentChange(change="added", file=name) for name in files.added),
        *(
            DocumentChange(change="changed", file=name, old_name=None if name == old else old)
            for name, old in sorted(files.changed.items())
        ),
        *(DocumentChange(change="removed", file=name) for name in files.removed),
        *(
            DocumentChange(change="renamed", file=name, old_name=old)
            for name, old in sorted(files.renamed.items())
        ),
    ]


def _cells(
    old: list[Table], new: list[Table], moves: dict[str, str], renaming: "Renaming"
) -> Iterator[CellChange | None]:
    """None for each cell that is as it was."""

    def said(cell: Cell | None, is_old: bool) -> object:
        if cell is None:
            return None
        value = renaming.text(cell.value) if is_old and isinstance(cell.value, str) else cell.value
        return cell.state, value, cell.currency

    # The last table comes first, since earlier ones are often only steps towards it.
    rows = [{table.node: table.rows for table in reversed(tables)} for tables in (old, new)]
    for node in rows[1] | rows[0]:
        for before, after in _paired_rows(rows[0].get(node, []), rows[1].get(node, []), moves):
            for column in after.cells | before.cells:
                was, now = before.cells.get(column), after.cells.get(column)
                if said(was, is_old=True) == said(now, is_old=False):
                    yield None
                    continue
                place = {"node": node, "item": after.item or before.item, "column": column}
                yield CellChange(change=_change(was, now), old=was, new=now, **place)


def _paired_rows(old: list[Row], new: list[Row], moves: dict[str, str]) -> list[tuple[Row, Row]]:
    """A row that has no counterpart is beside an empty one. A group may gain or lose files."""
    left = dict(enumerate(old))
    by_file = {moves.get(file, file): n for n, row in left.items() for file in row.files}
    by_name = {row.item: n for n, row in left.items() if not row.files}
    pairs = []
    for row in new:
        fitting = [*map(by_file.get, row.files), by_name.get(row.item)]
        number = next((n for n in fitting if n in left), None)
        pairs.append((Row(item="") if number is None else left.pop(number), row))
    return [*pairs, *((row, Row(item="")) for row in left.values())]


async def _findings(
    connection: Connection, old: RunState, new: RunState, tables: set[str], renaming: "Renaming"
) -> list[FindingChange]:
    from smythe_temporal.client.findings import differences, statements_in

    def compared(node: str, before: str, after: str) -> list[FindingChange]:
        pairs = differences(statements_in(renaming.text(before)), statements_in(after))
        return [
            FindingChange(
                change=_change(was, now),
                node=node,
                section=next(each.section for each in (now, was) if each),
                old_section=was.section if was and now and was.section != now.section else None,
                old=was.text if was else None,
                new=now.text if now else None,
            )
            for was, now in pairs
        ]

    async def text_of(run: RunState, id: str) -> str:
        outputs = (x.output for x in run.nodes if x.id == id and x.status == "completed")
        return await connection.store.of(run.id).text(next(outputs, None) or "")

    found = []
    for id in dict.fromkeys(node.id for run in (new, old) for node in last_outputs(run)):
        if id not in tables:
            texts = await text_of(old, id), await text_of(new, id)
            found += await asyncio.to_thread(compared, id, *texts)
    return found


def _costs(old: RunState, new: RunState) -> list[NodeCost]:
    totals: dict[str, list[Decimal]] = defaultdict(lambda: [Decimal(0), Decimal(0)])
    for side, run in ((1, new), (0, old)):
        for node in run.nodes:
            totals[node.id.partition("/")[0]][side] += node.cost_usd
    return [NodeCost(node=id, old_usd=a, new_usd=b) for id, (a, b) in totals.items() if a or b]


def _change(old: object, new: object) -> Change:
    return "added" if old is None else "removed" if new is None else "changed"
