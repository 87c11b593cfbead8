"""Checks the citations in the texts at a gate, with no worker."""

import asyncio

from smythe_temporal.client.evidence import room_of
from smythe_temporal.documents.spec import Check
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.gates import OpenGate
from smythe_temporal.spec.state import RunState


async def checks_at(connection: Connection, state: RunState, gate: OpenGate) -> list[Check]:
    """The verdict on each citation in a gate's inputs."""
    from smythe_temporal.documents.verdicts import marked

    values = connection.store.of(state.id)
    outputs = [node.output for node in state.nodes if node.id in gate.about and node.output]
    async with room_of(connection, state) as room:
        if room is None:
            return []
        checks: list[Check] = []
        for output in outputs:
            checks += (await asyncio.to_thread(marked, await values.text(output), room))[1]
    return checks
