"""A tuned Temporal worker for SmytheRun: its start, its orderly end, and its health probes."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import Any

from temporalio.worker import Worker

from smythe_temporal.nodes.workflow import SmytheRun
from smythe_temporal.runtime.catalogue import all_activities, session_activities
from smythe_temporal.runtime.connection import Connection, build_id
from smythe_temporal.runtime.presence import HomePresence
from smythe_temporal.runtime.screening import ScreeningRunner
from smythe_temporal.runtime.store_check import StoreCheck
from smythe_temporal.runtime.telemetry import count_open_gates
from smythe_temporal.runtime.upgrade import MovingRunner, wake_older_runs
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.journal import NodeEnd, NodeRecord, Note, Notes, Outcome, Planned, Ticket
from smythe_temporal.spec.provider import Message, ModelReply, Native
from smythe_temporal.spec.state import NodeState
from smythe_temporal.spec.steps import ModelStep, Output
from smythe_temporal.spec.values import Input
from smythe_temporal.worker.call import Activity, Site
from smythe_temporal.worker.receipts import Receipt, Receipts
from smythe_temporal.worker.sdk_internals import set_deadlock_timeout
from smythe_temporal.worker.toolbox import Toolbox
from smythe_temporal.worker.webhook import Webhook

DEADLOCK_S = 120
"""How long a workflow task may compute. A map of 50,000 items, or a move, takes many seconds."""
TUNING: dict[str, Any] = {
    "max_eager_activity_reservations_per_workflow_task": 64,
    "sticky_queue_schedule_to_start_timeout": timedelta(seconds=1),
    # A cancellation reaches an activity only with the answer to a heartbeat.
    "max_heartbeat_throttle_interval": timedelta(seconds=2),
}
OF_EVERY_STEP = (
    *(Planned, Input, Output, Outcome, NodeEnd, Note, Notes, Ticket, NodeRecord),
    *(ModelStep, Message, Native, ModelReply, Receipt, NodeState),
)
"""Models are built on first use, which would stall a run's first steps. One that holds another
comes after it, and so takes that one's schema instead of making it again."""
PROBE_ANSWER = b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\nConnection: close\r\n\r\nok\n"
Work = Coroutine[Any, Any, Any]


@asynccontextmanager
async def polling(
    connection: Connection,
    toolbox: Toolbox,
    task_queue: str,
    drain_s: float,
    activities: Callable[[Site], list[Activity]] = all_activities,
) -> AsyncIterator[None]:
    """Runs a worker for the block. On leaving, calls in flight get `drain_s` to finish."""
    for model in OF_EVERY_STEP:
        model.model_rebuild()
    settings = connection.settings
    webhook = settings.webhook_url and Webhook.of(
        settings.webhook_url, settings.webhook_secret, settings.public_url
    )
    own_queue = f"{task_queue}-worker-{secrets.token_hex(6)}" if toolbox.shared else None
    toolbox = replace(toolbox, heartbeat_s=connection.heartbeat_s)
    receipts = Receipts(HomePresence(settings.folder("workers")))
    site = Site(
        toolbox, connection.store, webhook or None, settings.database, receipts, own_queue, drain_s
    )
    options = {
        "interceptors": [StoreCheck(connection.store)],
        "graceful_shutdown_timeout": timedelta(seconds=drain_s),
        "max_concurrent_activities": settings.worker_slots,
        "build_id": build_id(),
        "identity": connection.client.identity,
        **TUNING,
    }
    client = connection.client
    workers = [
        Worker(
            client,
            task_queue=task_queue,
            workflows=[SmytheRun],
            unsandboxed_workflow_runner=ScreeningRunner(MovingRunner(connection)),
            activities=activities(site),
            **options,
        )
    ]
    set_deadlock_timeout(workers[0], DEADLOCK_S)
    if own_queue:
        workers.append(
            Worker(client, task_queue=own_queue, activities=session_activities(site), **options)
        )
    async with AsyncExitStack() as stack:
        stack.push_async_callback(site.close)
        await stack.enter_async_context(_running(workers, not connection.is_borrowed))
        if toolbox.shared:
            stack.callback(asyncio.create_task(count_open_gates(client)).cancel)
            stack.callback(asyncio.create_task(wake_older_runs(connection, task_queue)).cancel)
        yield


@asynccontextmanager
async def _running(workers: list[Worker], shielded: bool) -> AsyncIterator[None]:
    """They stop together, or one would go on taking work while the other drains."""
    owner, stop = asyncio.current_task(), asyncio.Event()

    async def serve(worker: Worker) -> None:
        async with worker:
            await stop.wait()

    def interrupt(_: object) -> None:
        if owner and not stop.is_set():
            owner.cancel()

    start = partial(_start_shielded, wind_up=stop.set) if shielded else asyncio.create_task
    serving = [start(serve(worker)) for worker in workers]
    for task in serving:
        task.add_done_callback(interrupt)
    try:
        yield
    finally:
        stop.set()
        await asyncio.wait(serving)
        for task in serving:
            task.result()


@asynccontextmanager
async def answering_probes(address: str | None) -> AsyncIterator[None]:
    """Answers HTTP probes at the address during the block, if one is given.

    The answer comes from the event loop that runs the steps, so a blocked worker fails it. It asks
    nothing of Temporal or the store: a restart would not mend those, and would drop paid calls.
    """
    if address is None:
        yield
        return
    host, _, port = address.rpartition(":")
    try:
        server = await asyncio.start_server(_answer, host.strip("[]") or "127.0.0.1", int(port))
    except (OSError, ValueError, OverflowError) as error:
        raise BadInput(f"--health {address}: {error}. Give a free HOST:PORT.") from None
    with closing(server):
        yield


async def _answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError, EOFError, asyncio.LimitOverrunError):
        await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 5)
        writer.write(PROBE_ANSWER)


@dataclass
class _Shield:
    wind_up: Callable[[], None]
    is_open: bool = True
    loop_is_ending: bool = False

    def close(self, _: object) -> None:
        self.is_open = False
        for task in asyncio.all_tasks() if self.loop_is_ending else ():
            if isinstance(task, _ShieldedTask) and task.shield is self:
                task.cancel()


_shield: ContextVar[_Shield | None] = ContextVar("shield", default=None)


class _ShieldedTask(asyncio.Task[Any]):
    """Only whoever is ending a loop deals with its tasks while it stands still."""

    shield: _Shield

    def cancel(self, msg: Any = None) -> bool:
        if self.get_loop().is_running() or not self.shield.is_open:
            return super().cancel(msg)
        self.shield.loop_is_ending = True
        self.shield.wind_up()
        return False

    def cancelled(self) -> bool:
        """Or asyncio would log the exceptions with which these tasks tell each other to stop."""
        ended = self.shield.loop_is_ending and not self.get_loop().is_running()
        return ended or super().cancelled()


@dataclass
class _TaskFactory:
    earlier: Any
    shields: int = 0

    def release(self, task: asyncio.Task[Any]) -> None:
        """Gives the loop its own factory back once the last worker has stopped."""
        self.shields -= 1
        if not self.shields and task.get_loop().get_task_factory() is self:
            task.get_loop().set_task_factory(self.earlier)

    def __call__(self, loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> Any:
        if shield := _shield.get():
            task = _ShieldedTask(work, loop=loop, **options)
            task.shield = shield
            return task
        if self.earlier:
            return self.earlier(loop, work, **options)
        return asyncio.Task(work, loop=loop, **options)


def _start_shielded(work: Work, wind_up: Callable[[], None]) -> asyncio.Task[Any]:
    """Starts a task that the loop's end does not cancel, but asks to stop by calling `wind_up`.

    `asyncio.run` ends by cancelling every task at once. Temporal's workers cannot take that: they
    drop calls in flight, and can hang the exit. So the tasks that `work` starts are spared too.
    """
    loop, shield, context = asyncio.get_running_loop(), _Shield(wind_up), copy_context()
    factory = loop.get_task_factory()
    if not isinstance(factory, _TaskFactory):
        loop.set_task_factory(factory := _TaskFactory(factory))
    factory.shields += 1
    context.run(_shield.set, shield)
    task = context.run(loop.create_task, work)
    task.add_done_callback(shield.close)
    task.add_done_callback(factory.release)
    return task
