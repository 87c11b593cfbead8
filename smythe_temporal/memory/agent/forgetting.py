"""Deletes the runs that were a tenant's turns, each of which holds a copy of what was said."""

import re
from contextlib import suppress

from smythe_temporal.client.erasing import Eraser
from smythe_temporal.client.inventory import StoredRun, for_each, stored_runs
from smythe_temporal.client.status import UnknownRun, state_of, summary_of
from smythe_temporal.memory.authorship import RunMemory
from smythe_temporal.memory.spec import TURN_ID, TURN_NODE, TenantScope
from smythe_temporal.memory.store import MemoryStore
from smythe_temporal.runtime.connection import Connection, connect
from smythe_temporal.runtime.settings import Settings
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.retention import is_within
from smythe_temporal.storage.errors import MissingKey


async def delete_turns(
    settings: Settings, memory: MemoryStore, scope: TenantScope, search: bool
) -> int:
    """Deletes the turns that `memory` has a note of, and returns how many there were.

    With `search`, it also looks through the runs: 0.1.1 kept no note of a turn that wrote nothing.
    """
    ids = set(await memory.turns(scope))
    if not (ids or search):
        return 0
    async with connect(settings) as connection:
        if search and "/" not in scope.tenant_id:  # or it is no run's tenant
            ids |= await _found(connection, scope.path)
        deletion = await Eraser(connection, memory).delete_all(sorted(ids))
    for reason in deletion.refused.values():
        raise BadInput(reason)
    for id in ids - {run.id for run in deletion.runs}:
        await RunMemory(memory, id).release()
    return len(ids)


async def _found(connection: Connection, tenant: str) -> set[str]:
    async def if_a_turn(run: StoredRun) -> str | None:
        with suppress(UnknownRun, MissingKey):
            summary = run.latest and await summary_of(connection, run.latest)
            if summary and not is_within(summary.tenant, tenant):
                return None
            state = await state_of(connection, run.id or "")
            alone = [node.id for node in state.nodes] == [TURN_NODE] and not state.goal
            return run.id if alone and is_within(state.tenant, tenant) else None
        return None

    runs = [run for run in await stored_runs(connection) if re.fullmatch(TURN_ID, run.id or "")]
    return set(filter(None, await for_each(runs, if_a_turn)))
