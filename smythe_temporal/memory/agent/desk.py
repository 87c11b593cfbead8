"""The connection and the worker that an agent keeps between turns."""

import asyncio
import logging
import secrets
from contextlib import AsyncExitStack, suppress
from typing import Any

from temporalio.client import WorkflowExecutionStatus
from temporalio.service import RPCError

from smythe_temporal.client import ownership
from smythe_temporal.client.blocking import DRIVER
from smythe_temporal.client.following import final_state
from smythe_temporal.client.launching import Launcher, working_on
from smythe_temporal.client.stalled import why_stalled
from smythe_temporal.client.status import describe
from smythe_temporal.client.swarm import Swarm
from smythe_temporal.runtime.connection import Connection, connect
from smythe_temporal.spec.errors import SmytheError
from smythe_temporal.spec.request import RunRequest

PATIENCE_S = 15
"""For turns that nobody follows: those of a dead process at the start, and any at the close."""
STALL_CHECK_S = 10

log = logging.getLogger(__name__)


class Desk:
    """Each has a queue of its own, since another agent's worker may hold other objects.

    Queues of one `kind` are those of agents that can finish each other's turns.
    """

    def __init__(self, swarm: Swarm, kind: str | None) -> None:
        """With no `kind`, turns go to the workers of the shared queue."""
        self._swarm = swarm
        self._prefix = kind and ownership.own_queue(f"agent-{kind}")
        self._queue = f"{self._prefix}-{secrets.token_hex(4)}" if kind else swarm.task_queue
        self._turns: set[asyncio.Task[None]] = set()
        self._ready: asyncio.Future[Connection] = asyncio.Future()
        self._keeper = asyncio.create_task(self._keep(), name=DRIVER)

    @property
    def is_open(self) -> bool:
        return not self._keeper.done() and self._keeper.get_loop() is asyncio.get_running_loop()

    async def connection(self) -> Connection:
        either: list[asyncio.Future[Any]] = [self._ready, self._keeper]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if self._keeper.done() and not self._keeper.cancelled():
            self._keeper.result()
        if self._keeper.done():
            raise SmytheError("The agent was closed before the turn began. Send it again.")
        return self._ready.result()

    async def start(self, run_id: str, request: RunRequest) -> None:
        connection, toolbox = await self.connection(), self._swarm.toolbox
        await Launcher(connection, toolbox, run_id, self._queue, AsyncExitStack()).start(request)
        self._track(asyncio.create_task(_see_through(connection, run_id)))

    async def close(self) -> None:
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
                stack.callback(ownership.forget, settings, self._queue)
                worker = working_on(connection, self._swarm.toolbox, self._queue)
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
            if not ownership.any_alive(connection.settings, run.task_queue, []):
                orphans.setdefault(run.task_queue, []).append(run.id)
        for queue, ids in orphans.items():
            self._track(asyncio.create_task(self._finish(connection, queue, ids)))
        if self._turns:
            await asyncio.wait(self._turns, timeout=PATIENCE_S)

    async def _finish(self, connection: Connection, queue: str, ids: list[str]) -> None:
        for run in filter(None, [await describe(connection, id) for id in ids]):
            await ownership.fail_orphans(connection, run)
        async with working_on(connection, self._swarm.toolbox, queue):
            for id in ids:
                await _see_through(connection, id)
        ownership.forget(connection.settings, queue)

    def _track(self, turn: asyncio.Task[None]) -> None:
        self._turns.add(turn)
        turn.add_done_callback(self._turns.discard)

    async def _stop_following(self) -> None:
        for turn in self._turns:
            turn.cancel()
        await asyncio.gather(*self._turns, return_exceptions=True)


async def _see_through(connection: Connection, run_id: str) -> None:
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
