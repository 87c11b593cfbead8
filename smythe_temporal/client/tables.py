"""A map's table, whole or as far as its rows are finished. Nothing here needs a worker."""

import asyncio
from collections.abc import AsyncIterator
from functools import lru_cache
from typing import TYPE_CHECKING

from smythe_temporal.client.quotes import check_quotes, room_of
from smythe_temporal.client.status import describe
from smythe_temporal.nodes.map.spec import Collect, Item, ItemResult, Items, by_row, settler_id
from smythe_temporal.planning.synthesis import loosely_parsed
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.errors import BadInput, did_you_mean
from smythe_temporal.spec.gaps import UNFINISHED
from smythe_temporal.spec.journal import ENGINE_REVISION, Journal
from smythe_temporal.spec.state import NodeState, RunState
from smythe_temporal.spec.values import Ref, Value
from smythe_temporal.tables.spec import Table
from smythe_temporal.worker.history import HistoryReader

if TYPE_CHECKING:
    from smythe_temporal.nodes.map.collecting import KnownCells

TABLES_WATCHED = 4


async def table_of(connection: Connection, state: RunState, node: str | None = None) -> Table:
    """Returns a node's table, or else the run's last. Raises `BadInput` if there is none."""
    ids = [each.id for each in state.nodes]
    if node is not None and node not in ids:
        hint = did_you_mean(node, ids) or " `smythe-temporal status` lists its nodes."
        raise BadInput(f"The run {state.id!r} has no node {node!r}.{hint}")
    async for table in _tables(connection, state, node):
        return table
    whose = f"Node {node!r}" if node else f"The run {state.id!r}"
    raise BadInput(
        f"{whose} has no rows yet. They come from a map with `columns`, as in contract-review, "
        "or with an `output_schema`. For a memo, write .html, .docx, .md or .json."
    )


async def unedited_table_of(connection: Connection, state: RunState, node: str | None) -> Table:
    """Does what `table_of` does, with the models' own answers where history still has them."""
    table = await table_of(connection, state, node)
    if any(cell.state == "edited" for _, _, cell in table.cells()):
        journal = await _journal(connection, state)
        record = journal.node(table.node)
        record.output = record.earlier_output = None
        work = await _so_far(connection, state, journal, table.node)
        if work and (before := Table.from_output(work[0])):
            table.rows = before.rows
    return table


async def tables_of(connection: Connection, state: RunState) -> list[Table]:
    """Returns the table of each node that has one, in the graph's order."""
    return [table async for table in _tables(connection, state, None)][::-1]


async def unfinished_maps(connection: Connection, state: RunState) -> dict[str, str]:
    """Returns what each unfinished map has so far, in the form of its output, by its id."""
    maps = [node for node in _candidates(state) if node.status != "completed"]
    if not maps:
        return {}
    journal = await _journal(connection, state)
    found = {node.id: await _so_far(connection, state, journal, node.id) for node in maps}
    return {id: work[0] for id, work in found.items() if work and work[2]}


def _candidates(state: RunState) -> list[NodeState]:
    """The top nodes that have an output, and the nodes at any depth that have children."""
    parents = {node.id.rpartition("/")[0] for node in state.nodes}
    in_an_item = tuple(f"{node.id}/" for node in state.nodes if node.file and node.id in parents)
    return [
        node
        for node in state.nodes
        if not node.id.startswith(("_", *in_an_item))
        and not node.file
        and (node.id in parents or (node.output and "/" not in node.id))
    ]


async def _tables(connection: Connection, state: RunState, id: str | None) -> AsyncIterator[Table]:
    """Last first."""
    nodes = [node for node in state.nodes if node.id == id] if id else _candidates(state)
    journal = None
    for node in reversed(nodes):
        text, unfinished = "", 0
        if node.status == "completed" and not node.hands_on:
            text = await connection.store.of(state.id).text(node.output or "")
        else:  # a map that is under way, or whose rows went to a reducer
            journal = journal or await _journal(connection, state)
            text, unfinished, _ = await _so_far(connection, state, journal, node.id) or ("", 0, 0)
        if node.model and Table.from_output(text):
            continue  # its cells' states would be only a model's word
        if table := await _table_in(connection, state, text):
            table.node, table.unfinished = node.id, unfinished
            yield table


async def _table_in(connection: Connection, state: RunState, text: str) -> Table | None:
    from smythe_temporal.tables.records import are_records, from_records

    if table := await asyncio.to_thread(Table.from_output, text):
        return table
    if not are_records(loosely_parsed(text)):
        return None
    # Any node may have written these, so their marks prove nothing.
    async with room_of(connection, state) as room:
        records = loosely_parsed((await check_quotes(room, text))[0])
        return from_records(records, await asyncio.to_thread(room.files) if room else [])


async def _journal(connection: Connection, state: RunState) -> Journal:
    if (run := await describe(connection, state.id)) is None:
        return Journal(version=ENGINE_REVISION)
    execution = await HistoryReader(connection.client, run.id).execution(run.run_id)
    return execution.left_open().journal


async def _so_far(
    connection: Connection, state: RunState, journal: Journal, path: str
) -> tuple[str, int, int] | None:
    """What the map would collect now, and how many of its rows are unfinished and finished."""
    from smythe_temporal.nodes.map.collecting import collected

    record = journal.node(path)
    if (items := Items.of(record)) is None:
        return None
    nodes = {node.id: node for node in state.nodes}

    def result(item: Item) -> ItemResult:
        node = nodes.get(f"{path}/{item.id}") or NodeState(id="")
        sources = [nodes[id] for id in [*node.hands_on, node.id] if node.status == "completed"]
        texts = [each.output for each in sources if each.output is not None]
        error = None if texts else node.error or UNFINISHED
        name, text = item.name or item.id, None if item.name else item.text
        return ItemResult(name=name, item=text, texts=texts, error=error)

    results, settled, unfinished = [], [], 0
    # A sample has no node for the other rows.
    begun = [item for item in items.items if f"{path}/{item.id}" in nodes]
    needed = [x for x in begun if not journal.node(f"{path}/{x.id}").is_left_out]
    for name, pieces in (rows := by_row(needed)).items():
        own = list(map(result, pieces))
        if any(each.error == UNFINISHED for each in own):
            own = [own[0].model_copy(update={"texts": [], "error": UNFINISHED})]
            unfinished += 1
        elif pieces[1:]:
            id = settler_id(pieces[0].id, own, journal.node(f"{path}/{pieces[0].id}").feedback)
            settled += [x for x in [result(Item(id=id, text="", name=name))] if x.texts]
        results += own
    values = connection.store.of(state.id)
    first = next((each.texts[0] for each in results if each.texts), "")
    as_rows = bool(items.row_schema) or isinstance(loosely_parsed(await values.text(first)), dict)
    earlier = record.output or record.earlier_output
    step = Collect.of(items, results, as_rows=as_rows, settled=settled, earlier=earlier)
    step.edits = record.edits if record.status != "completed" and not items.table else []
    async with room_of(connection, state) as room:
        known = _known_cells(state.id, state.coverage and state.coverage.index, items.table)
        return await collected(step, values, room, known), unfinished, len(rows) - unfinished


@lru_cache(TABLES_WATCHED)
def _known_cells(run_id: str, room: Ref | None, table: Value | None) -> "KnownCells":
    """Tracing a large table's figures takes seconds, so each answer's are traced only once."""
    return {}
