"""Scores runs against the right answers. Nothing here needs a worker, or calls a model."""

import asyncio
from collections.abc import Iterable, Sequence
from decimal import Decimal
from pathlib import Path

from smythe_temporal.client.status import state_of
from smythe_temporal.client.tables import unedited_table_of
from smythe_temporal.documents.isolation import in_child_async
from smythe_temporal.documents.readers.model import Unread
from smythe_temporal.planning.synthesis import loosely_parsed
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.files import read_file
from smythe_temporal.spec.state import NodeState, RunState
from smythe_temporal.tables.labels import MAX_BYTES, read_labels
from smythe_temporal.tables.scores import RunScores, score
from smythe_temporal.tables.spec import Table


async def evaluate(
    connection: Connection,
    states: Sequence[RunState],
    name: str,
    data: bytes,
    node: str | None = None,
) -> list[RunScores]:
    """Scores what each run's models answered against a file of labels, given by name and bytes."""
    if len(data) > MAX_BYTES:
        raise BadInput(f"{name} is over {MAX_BYTES // 10**6} MB. Leave out its quotes.")
    try:
        labels = await in_child_async(read_labels, name, data)
    except Unread as unread:
        raise BadInput(f"{name}: {unread.reason}") from None
    found = []
    for state in states:
        table = await unedited_table_of(connection, state, node)
        cells, unknown = await asyncio.to_thread(labels.for_table, table)
        scores = await asyncio.to_thread(score, state.id, table, cells)
        if not scores.rows:
            raise BadInput(
                f"No item in {name} is a row of the run {state.id!r}, not even "
                f"{scores.missing_rows[0]!r}. Name them as the run's export does."
            )
        nodes = [each for each in state.nodes if f"{each.id}/".startswith(f"{table.node}/")]
        scores.models = sorted({each.model for each in nodes if each.model})
        scores.unknown_columns = unknown
        scores.cost_usd = None if state.unpriced_models else state.cost_usd
        if not set(scores.models) & set(state.unpriced_models):
            costs = await _costs(connection, state, table, nodes)
            for column, own in scores.columns.items():
                own.cost_usd = costs[column]
        found.append(scores)
    return found


async def evaluate_file(
    connection: Connection, ids: str | Iterable[str], path: Path, node: str | None
) -> list[RunScores]:
    """Does what `evaluate` does, for runs by their ids and labels by their path."""
    data = read_file(path, MAX_BYTES + 1)
    states = [await state_of(connection, id) for id in ([ids] if isinstance(ids, str) else ids)]
    return await evaluate(connection, states, path.name, data, node)


async def _costs(
    connection: Connection, state: RunState, table: Table, nodes: list[NodeState]
) -> dict[str, Decimal]:
    """A node that gave no answer was working on all of the columns."""
    costs = dict.fromkeys(table.columns, Decimal(0))
    for node in (node for node in nodes if node.cost_usd):
        answer = loosely_parsed(await connection.store.of(state.id).text(node.output or ""))
        answered = [name for name in costs if isinstance(answer, dict) and name in answer] or costs
        for name in answered:
            costs[name] += node.cost_usd / len(answered)
    return costs
