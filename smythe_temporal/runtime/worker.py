"""A tuned Temporal worker for SmytheRun."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta
from typing import Any

from temporalio.worker import Worker

from smythe_temporal.nodes.workflow import SmytheRun
from smythe_temporal.runtime.catalogue import all_activities, session_activities
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.runtime.identity import build_id
from smythe_temporal.runtime.screening import ScreeningRunner
from smythe_temporal.runtime.shelter import sheltered
from smythe_temporal.runtime.store_check import StoreCheck
from smythe_temporal.runtime.telemetry.gates import counting_gates
from smythe_temporal.runtime.upgrade import MovingRunner, wake_older_runs
from smythe_temporal.worker.call import Activity, Site
from smythe_temporal.worker.toolbox import Toolbox
from smythe_temporal.worker.webhook import Webhook

TUNING: dict[str, Any] = {
    "max_eager_activity_reservations_per_workflow_task": 64,
    "sticky_queue_schedule_to_start_timeout": timedelta(seconds=1),
    # A cancellation reaches an activity only with the answer to a heartbeat.
    "max_heartbeat_throttle_interval": timedelta(seconds=2),
}


@asynccontextmanager
async def polling(
    connection: Connection,
    toolbox: Toolbox,
    task_queue: str,
    drain_s: float,
    activities: Callable[[Site], list[Activity]] = all_activities,
) -> AsyncIterator[None]:
    """On leaving, takes no more work and gives the calls in flight `drain_s` to finish."""
    settings = connection.settings
    webhook = settings.webhook_url and Webhook.of(
        settings.webhook_url, settings.webhook_secret, settings.public_url
    )
    own_queue = f"{task_queue}-worker-{secrets.token_hex(6)}" if toolbox.shared else None
    site = Site(toolbox, connection.store, webhook or None, settings.database, own_queue, drain_s)
    options = {
        "interceptors": [StoreCheck(connection.store)],
        "graceful_shutdown_timeout": timedelta(seconds=drain_s),
        "max_concurrent_activities": settings.worker_slots,
        "build_id": build_id(),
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
    # The SDK takes two seconds of work for a deadlock, and has no option for it. Opening a map of
    # 50,000 items takes longer, and so can a move.
    workers[0]._workflow_worker._deadlock_timeout_seconds = 120  # type: ignore[union-attr]
    if own_queue:
        workers.append(
            Worker(client, task_queue=own_queue, activities=session_activities(site), **options)
        )
    async with AsyncExitStack() as stack:
        stack.push_async_callback(site.close)
        await stack.enter_async_context(_running(workers))
        if toolbox.shared:
            await stack.enter_async_context(counting_gates(client))
            stack.callback(asyncio.create_task(wake_older_runs(connection, task_queue)).cancel)
        yield


@asynccontextmanager
async def _running(workers: list[Worker]) -> AsyncIterator[None]:
    """They stop together, or one would go on taking work while the other drains."""
    owner, stop = asyncio.current_task(), asyncio.Event()

    async def serve(worker: Worker) -> None:
        async with worker:
            await stop.wait()

    def interrupt(_: object) -> None:
        if owner and not stop.is_set():
            owner.cancel()

    serving = [sheltered(serve(worker), stop.set) for worker in workers]
    for task in serving:
        task.add_done_callback(interrupt)
    try:
        yield
    finally:
        stop.set()
        await asyncio.wait(serving)
        for task in serving:
            task.result()
