"""Checks that this process's settings reach all that a run needs, and that the workers agree."""

import asyncio
import secrets
import shlex
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

import sqlalchemy as sa
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice import v1 as service
from temporalio.service import RPCError

from smythe_temporal.client import workers
from smythe_temporal.client.live_checks import Doubt, LiveChecks
from smythe_temporal.runtime import telemetry
from smythe_temporal.runtime.connection import Connection, Setup, connect, open_store, this_home
from smythe_temporal.runtime.settings import Settings
from smythe_temporal.spec.errors import BadInput, SmytheError
from smythe_temporal.spec.request import WORKFLOW_TYPE
from smythe_temporal.spec.state import SUMMARY_MEMO
from smythe_temporal.storage.database import Schema
from smythe_temporal.storage.errors import MissingKey
from smythe_temporal.worker.models import Models
from smythe_temporal.worker.toolbox import Toolbox
from smythe_temporal.worker.webhook import Webhook

UNSEEN_S = 90
"""A live worker renews its poll every minute."""
RUNS_READ = 1000
SHORT_RETENTION_DAYS = 7

Level = Literal["ok", "warning", "failed", "skipped"]
Verdict = tuple[Level, str]


@dataclass(frozen=True)
class CheckResult:
    """What one check found."""

    check: str
    level: Level
    text: str


async def examine(
    settings: Settings, models: Models, task_queue: str
) -> AsyncIterator[CheckResult]:
    """Yields each check's result. A failure stops only those that depend on it."""
    told: set[str] = set()
    async for result in _results(settings, models, task_queue):
        if result.level == "failed" and result.text in told:
            result = CheckResult(result.check, "skipped", "Mend the setting above first.")
        told.add(result.text)
        yield result


async def try_models(toolbox: Toolbox, names: Sequence[str] = ()) -> AsyncIterator[CheckResult]:
    """Calls these models, or else the default one and the agents'. Each costs a few cents."""
    models = toolbox.models
    configured = [None, *(agent.model for agent in toolbox.registry if agent.model)]
    try:
        full_names = dict.fromkeys(map(models.full_name, names or configured))
    except BadInput as error:
        yield CheckResult("text", "failed", str(error))
        return
    for name in full_names:
        live = LiveChecks(models, name)
        for check in (live.text, live.tool, live.schema, live.cache, live.usage):
            level: Level
            try:
                level, text = "ok", await check()
            except SmytheError as error:
                level, text = "warning" if isinstance(error, Doubt) else "failed", str(error)
            yield CheckResult(check.__name__, level, f"{name}: {text}")
            if level == "failed" and check == live.text:
                break


async def _results(
    settings: Settings, models: Models, task_queue: str
) -> AsyncIterator[CheckResult]:
    yield await _checked("store", _store(settings))
    yield await _checked("database", _database(settings))
    yield await _checked("telemetry", _telemetry())
    if settings.webhook_url:
        yield await _checked("webhook", _webhook(settings))
    yield await _checked("model", _model(models))
    async with AsyncExitStack() as stack:
        try:
            connection = await stack.enter_async_context(connect(settings))
        except SmytheError as error:
            yield CheckResult("temporal", "failed", str(error))
            for name in ("keys", "workers"):
                yield CheckResult(name, "skipped", "It needs Temporal.")
            return
        yield await _checked("temporal", _temporal(connection))
        yield await _checked("keys", _keys(connection))
        yield await _checked("workers", _workers(connection, task_queue))


async def _checked(name: str, check: Awaitable[Verdict]) -> CheckResult:
    try:
        return CheckResult(name, *await check)
    except SmytheError as error:
        return CheckResult(name, "failed", str(error))
    except RPCError as error:
        return CheckResult(name, "failed", f"Temporal answered: {error.message}. Check TEMPORAL_*.")


async def _store(settings: Settings) -> Verdict:
    settings.folder("queues")  # makes the home, private, before the store could make it public
    store = open_store(settings)
    values = store.of(f"doctor-{secrets.token_hex(8)}")
    await values.get((await values.put(secrets.token_bytes(32))).ref)
    await values.delete()
    return "ok", f"{store.location}: wrote, read and deleted a value."


async def _database(settings: Settings) -> Verdict:
    def versions(connection: sa.Connection) -> list[str]:
        rows = connection.exec_driver_sql("SELECT schema, version FROM smythe_versions ORDER BY 1")
        return [f"{name} v{version}" for name, version in rows]

    database = settings.database()
    found = await database.write(Schema("doctor", []), versions)
    return "ok", f"{database}: {', '.join(found) or 'no tables yet'}."


async def _telemetry() -> Verdict:
    signals = [signal for signal in telemetry.SIGNALS if telemetry.exporters_of(signal)]
    if not signals:
        return "ok", "Off. OTEL_EXPORTER_OTLP_ENDPOINT turns it on."
    from smythe_temporal.runtime.telemetry.export import unanswered

    if silent := await asyncio.to_thread(unanswered):
        return "failed", f"The collector took no {' or '.join(silent)}. Check OTEL_EXPORTER_*."
    return "ok", f"The collector takes {' and '.join(signals)}."


async def _webhook(settings: Settings) -> Verdict:
    Webhook.of(settings.webhook_url, settings.webhook_secret)
    return "ok", "Its address and secret are well formed. Nothing was posted."


async def _model(models: Models) -> Verdict:
    try:
        name = models.full_name(None)
        await models.ready(name)
    except BadInput as error:
        return "warning", f"{error} Only workers and attached runs need a model."
    if models.price(name) is None:
        return "warning", f"{name} has no known price, so a run with a budget must give one."
    return "ok", f"{name} is set up. `doctor --live` calls it."


async def _temporal(connection: Connection) -> Verdict:
    client = connection.client
    system = await client.workflow_service.get_system_info(service.GetSystemInfoRequest())
    request = service.DescribeNamespaceRequest(namespace=client.namespace)
    namespace = await client.workflow_service.describe_namespace(request)
    days = namespace.config.workflow_execution_retention_ttl.ToTimedelta().days
    text = (
        f"{client.service_client.config.target_host}, server {system.server_version}, "
        f"namespace {client.namespace!r}, days of retention: {days}."
    )
    if days < SHORT_RETENTION_DAYS:
        return "warning", f"{text} After that an ended run cannot be resumed. Raise it."
    return "ok", text


async def _keys(connection: Connection) -> Verdict:
    ids, unreadable, read = connection.store.keyring.ids, Counter[str](), 0
    query = f"WorkflowType = '{WORKFLOW_TYPE}' AND ExecutionStatus != 'ContinuedAsNew'"
    async for run in connection.client.list_workflows(query, limit=RUNS_READ):
        try:
            await run.memo_value(SUMMARY_MEMO, None)
            read += 1
        except MissingKey as error:
            unreadable[str(error)] += 1
    if unreadable:
        return "failed", " ".join(f"Runs unread: {n}. {why}" for why, n in unreadable.items())
    if not ids:
        return "ok", "Encryption is off. SMYTHE_ENCRYPTION_KEY turns it on."
    return "ok", f"Encrypts with {ids[0]}, and reads {', '.join(ids)}. Recent runs read: {read}."


async def _workers(connection: Connection, queue: str) -> Verdict:
    pollers, backlog = await _pollers(connection, queue)
    here, settings = this_home(connection.settings), connection.settings
    pollers = {each for each in pollers if not workers.has_exited(settings, each)}
    if not workers.any_alive(settings, queue, []):
        pollers = {each for each in pollers if not each.endswith(here)}
    text = f"Polling {queue!r}: {len(pollers)}. Tasks waiting: {backlog}."
    if not pollers:
        start = f"smythe-temporal worker --task-queue {shlex.quote(queue)}"
        return "failed" if backlog else "warning", f"{text} Detached runs need one: {start}"
    mine = Setup.of(connection.store)
    setups = {each: setup for each in sorted(pollers) if (setup := Setup.read(each))}
    everyone = {mine, *setups.values()}
    for identity, setup in setups.items():
        if setup.store != mine.store:
            return "failed", f"{identity} uses another store. Give all the same SMYTHE_STORE."
        if not mine.reads(setup) or not all(map(setup.reads, everyone)):
            return "failed", (
                f"{identity} and the rest cannot read all that the other writes. "
                "Give all the same SMYTHE_ENCRYPTION_KEY."
            )
    if any(not each.endswith(here) for each in pollers):
        if not settings.database_url.startswith("postgres"):
            return "warning", f"{text} Each home has its own SQLite file. Set SMYTHE_DATABASE."
        if connection.store.is_folder:
            return "warning", f"{text} The store is a folder, which all of them must mount."
    return "ok", text


async def _pollers(connection: Connection, queue: str) -> tuple[set[str], int]:
    """Temporal goes on listing a dead worker for minutes."""
    identities, backlog = set(), 0
    for kind in (TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW, TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY):
        request = service.DescribeTaskQueueRequest(
            namespace=connection.client.namespace,
            task_queue=TaskQueue(name=queue),
            task_queue_type=kind,
            report_stats=True,
        )
        found = await connection.client.workflow_service.describe_task_queue(request)
        backlog += found.stats.approximate_backlog_count
        for poller in found.pollers:
            unseen = datetime.now(UTC) - poller.last_access_time.ToDatetime(UTC)
            identities |= {poller.identity} if unseen.total_seconds() < UNSEEN_S else set()
    return identities, backlog
