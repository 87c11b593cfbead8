"""A `MemoryAgent`'s turns as runs: the worker that does them, and their deletion."""

import asyncio
import logging
import re
import secrets
from contextlib import AsyncExitStack, suppress
from typing import Any

from temporalio.client import WorkflowExecutionStatus
from temporalio.service import RPCError

from smythe_temporal.client import workers
from smythe_temporal.client.blocking import DRIVER
from smythe_temporal.client.control import final_state
from smythe_temporal.client.erasing import Eraser
from smythe_temporal.client.inventory import StoredRun, for_each, stored_runs
from smythe_temporal.client.start import Launcher, local_worker
from smythe_temporal.client.status import UnknownRun, describe, state_of, summary_of, why_stalled
from smythe_temporal.client.swarm import Swarm
from smythe_temporal.memory.api import Memory
from smythe_temporal.memory.authorship import RunMemory
from smythe_temporal.memory.spec import TURN_ID, TURN_NODE, TenantScope
from smythe_temporal.runtime.connection import Connection, connect
from smythe_temporal.runtime.settings import Settings
from smythe_temporal.spec.errors import BadInput, SmytheError
from smythe_temporal.spec.request import RunRequest
from smythe_temporal.spec.retention import is_within
from smythe_temporal.storage.errors import MissingKey

PATIENCE_S = 15
"""For turns that nobody follows: those of a dead process at the start, and any at the close."""
STALL_CHECK_S = 10

log = logging.getLogger(__name__)


class TurnRunner:
    """The connection and the worker that an agent keeps between turns.

    Each has a queue of its own, since another agent's worker may hold other objects. Queues of one
    `kind` are those of agents that can finish each other's turns.
    """

    def __init__(self, swarm: Swarm, kind: str | None) -> None:
        """With no `kind`, turns go to the workers of the shared queue."""
        self._swarm = swarm
        self._prefix = kind and workers.own_queue(f"agent-{kind}")
        self._queue = f"{self._prefix}-{secrets.token_hex(4)}" if kind else swarm.task_queue
        self._turns: set[asyncio.Task[None]] = set()
        self._ready: asyncio.Future[Connection] = asyncio.Future()
        self._keeper = asyncio.create_task(self._keep(), name=DRIVER)

    @property
    def is_open(self) -> bool:
        """Whether it still runs, on the caller's event loop."""
        return not self._keeper.done() and self._keeper.get_loop() is asyncio.get_running_loop()

    async def connection(self) -> Connection:
        """Returns the connection once the worker is ready, or raises why it could not start."""
        either: list[asyncio.Future[Any]] = [self._ready, self._keeper]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if self._keeper.done() and not self._keeper.cancelled():
            self._keeper.result()
        if self._keeper.done():
            raise SmytheError("The agent was closed before the turn began. Send it again.")
        return self._ready.result()

    async def start(self, run_id: str, request: RunRequest) -> None:
        """Starts a turn, which goes on whether or not anyone reads it."""
        connection, toolbox = await self.connection(), self._swarm.toolbox
        await Launcher(connection, toolbox, run_id, self._queue, AsyncExitStack()).start(request)
        self._track(asyncio.create_task(_follow_turn(connection, run_id)))

    async def close(self) -> None:
        """Waits a while for the turns under way, then stops the worker."""
        try:
            if self._turns and self._prefix:
                await asyncio.wait(self._turns, timeout=PATIENCE_S)
        finally:
            self._keeper.cancel()
            await asyncio.wait([self._keeper])

    async def _keep(self) -> None:
        settings = self._swarm.settings
        async with connect(settings) as connection, AsyncExitStack() as stack:
            if self._prefix:
                stack.callback(workers.forget, settings, self._queue)
                worker = local_worker(connection, self._swarm.toolbox, self._queue)
                await stack.enter_async_context(worker)
            stack.push_async_callback(self._stop_following)
            if self._prefix:
                await self._adopt_orphans(connection)
            self._ready.set_result(connection)
            await asyncio.Future()

    async def _adopt_orphans(self, connection: Connection) -> None:
        """So that the first turn recalls what the last one before a crash said."""
        query = f"TaskQueue STARTS_WITH '{self._prefix}' AND ExecutionStatus = 'Running'"
        orphans: dict[str, list[str]] = {}
        async for run in connection.client.list_workflows(query):
            if not workers.any_alive(connection.settings, run.task_queue, []):
                orphans.setdefault(run.task_queue, []).append(run.id)
        for queue, ids in orphans.items():
            self._track(asyncio.create_task(self._finish(connection, queue, ids)))
        if self._turns:
            await asyncio.wait(self._turns, timeout=PATIENCE_S)

    async def _finish(self, connection: Connection, queue: str, ids: list[str]) -> None:
        for run in filter(None, [await describe(connection, id) for id in ids]):
            await workers.fail_orphans(connection, run)
        async with local_worker(connection, self._swarm.toolbox, queue):
            for id in ids:
                await _follow_turn(connection, id)
        workers.forget(connection.settings, queue)

    def _track(self, turn: asyncio.Task[None]) -> None:
        self._turns.add(turn)
        turn.add_done_callback(self._turns.discard)

    async def _stop_following(self) -> None:
        for turn in self._turns:
            turn.cancel()
        await asyncio.gather(*self._turns, return_exceptions=True)


async def _follow_turn(connection: Connection, run_id: str) -> None:
    """Waits for the turn to end, and says why if it is not moving."""
    told = None
    with suppress(SmytheError, RPCError):  # whoever follows the turn meets the same error
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(final_state(connection, run_id), STALL_CHECK_S)
            run = await describe(connection, run_id)
            if not run or run.status != WorkflowExecutionStatus.RUNNING:
                return
            if (reason := await why_stalled(connection, run)) and reason != told:
                log.warning("The turn %s is waiting. %s", run_id, told := reason)


async def delete_turns(settings: Settings, memory: Memory, scope: TenantScope, search: bool) -> int:
    """Deletes the turns that `memory` has a note of, and returns how many there were.

    With `search`, it also looks through the runs: 0.1.1 kept no note of a turn that wrote nothing.
    """
    ids = set(await memory.turns(scope))
    if not (ids or search):
        return 0
    async with connect(settings) as connection:
        if search and "/" not in scope.tenant_id:  # or it is no run's tenant
            ids |= await _find_turns(connection, scope.path)
        deletion = await Eraser(connection, memory).delete_all(sorted(ids))
    for reason in deletion.refused.values():
        raise BadInput(reason)
    for id in ids - {run.id for run in deletion.runs}:
        await RunMemory(memory, id).release()
    return len(ids)


async def _find_turns(connection: Connection, tenant: str) -> set[str]:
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
