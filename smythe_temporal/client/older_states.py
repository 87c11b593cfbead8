"""Works out the gaps and quote counts of a run from before a state could hold them."""

import asyncio

from smythe_temporal.client.evidence import room_of
from smythe_temporal.client.gate_quotes import checks_at
from smythe_temporal.documents.spec import count_quotes
from smythe_temporal.nodes.map.spec import item_id
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.state import RunState


async def add_missing_gaps(connection: Connection, state: RunState) -> None:
    """Completes a stored state in place, from its nodes and its documents' index."""
    for gate in state.waiting_for if state.coverage else []:
        if gate.kind == "approval" and gate.quotes is None:
            gate.quotes = count_quotes(await checks_at(connection, state, gate))
            state.count_quotes_at_gates()
    # A record leaves defaults out, so a state that has no gaps may come here too, to no effect.
    if "gaps" in state.model_fields_set or any(node.file for node in state.nodes):
        return
    async with room_of(connection, state) as room:
        if room:
            from smythe_temporal.documents.verdicts import marked

            files = {item_id(file.name): file.name for file in room.files() if file.chars}
            for node in state.nodes:
                parent, _, id = node.id.rpartition("/")
                node.file = files.get(id.partition("~")[0]) if parent else None
            output = await connection.store.of(state.id).text(state.output or "")
            state.quotes = count_quotes((await asyncio.to_thread(marked, output, room))[1])
    state.find_gaps({node.id: node for node in state.nodes}, state.coverage)
