"""What every activity shares: heartbeats, the run's values, and turning errors into outcomes."""

import asyncio
import logging
import secrets
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any, TypeVar

from temporalio import activity
from temporalio.api.workflowservice.v1 import RecordActivityTaskHeartbeatRequest
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError, RPCStatusCode

from smythe_temporal.spec.chores import Chore
from smythe_temporal.spec.errors import BadInput, SmytheError
from smythe_temporal.spec.journal import Outcome, Ticket
from smythe_temporal.spec.steps import Pulse, Step
from smythe_temporal.spec.values import Ref, Value
from smythe_temporal.steps.toolbox import Toolbox
from smythe_temporal.steps.webhook import Webhook
from smythe_temporal.storage.errors import StoreError
from smythe_temporal.storage.values import Store

if TYPE_CHECKING:
    from smythe_temporal.memory.outcomes import Outcomes
    from smythe_temporal.storage.database import Database
    from smythe_temporal.storage.streams import Streams

LONGEST_ERROR = 2000
KEPT_OPEN = 16
ASKING = timedelta(seconds=2)

S = TypeVar("S", bound=Step[Any])
C = TypeVar("C", bound=Chore)
T = TypeVar("T")
Activity = Callable[..., Awaitable[Any]]

log = logging.getLogger(__name__)


class NotSent(SmytheError):
    """This worker cannot do the step just now, and has done nothing: Temporal tries again."""

    def __init__(self, message: str, retry_in_s: float = 5) -> None:
        super().__init__(message)
        self.retry_in_s = retry_in_s


@dataclass
class Site:
    """One worker's surroundings."""

    toolbox: Toolbox
    store: Store
    webhook: Webhook | None
    database: "Callable[[], Database]"
    own_queue: str | None = None
    """On a fleet, where the calls go whose sessions this worker holds."""
    opened: dict[tuple[str, str], asyncio.Task[Any]] = field(default_factory=dict)
    """Large values that many steps use, most recently used last."""
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    provider_slots: dict[str, asyncio.Semaphore] = field(init=False)

    def __post_init__(self) -> None:
        self.provider_slots = defaultdict(lambda: asyncio.Semaphore(self.toolbox.max_calls or 9999))

    async def close(self) -> None:
        if self.toolbox.mcp.has_sessions:
            await self.toolbox.mcp.close(self.id)

    def streams(self) -> "Streams":
        from smythe_temporal.storage.streams import Streams

        return Streams(self.database())

    def outcomes(self) -> "Outcomes":
        from smythe_temporal.memory.outcomes import Outcomes

        return Outcomes(self.database())


class Call:
    """One attempt of one activity."""

    def __init__(self, site: Site, ticket: Ticket | None = None) -> None:
        info = activity.info()
        self.site, self.toolbox = site, site.toolbox
        self.run_id = info.workflow_id or ""
        self.values = site.store.of(self.run_id)
        self.pulse = Pulse.model_validate(next(iter(info.heartbeat_details), {}))
        self.seconds = 0.0
        self.node, self.watched = (ticket.node, ticket.watched) if ticket else ("", False)
        self._timeout_s = ticket.timeout_s if ticket else None

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        """The part that `timeout_s` limits, and that may be billed or have an effect."""
        await _leave_if_given_up()
        started, limit = time.monotonic(), asyncio.timeout(self._timeout_s)
        try:
            async with limit:
                yield
        except TimeoutError:
            if limit.expired():
                raise _OutOfTime from None
            raise
        finally:
            self.seconds += time.monotonic() - started

    async def keep(self, text: str) -> Value:
        return await self.patiently(lambda: self.values.put_text(text))

    async def cached(self, value: Ref, load: Callable[[bytes], T]) -> T:
        async def fetch() -> T:
            return await asyncio.to_thread(load, await self.values.get(value.ref))

        opened, key = self.site.opened, (self.run_id, value.ref)
        task: asyncio.Task[T] | None = opened.pop(key, None)
        if task is None or (task.done() and task.exception()):
            task = asyncio.create_task(fetch())
        opened[key] = task
        if len(opened) > KEPT_OPEN:
            del opened[next(iter(opened))]
        return await asyncio.shield(task)

    def drop_cached(self) -> None:
        for key in [key for key in self.site.opened if key[0] == self.run_id]:
            del self.site.opened[key]

    async def patiently(self, write: Callable[[], Awaitable[T]]) -> T:
        """A result that has been paid for waits for the store to mend, and `status` says so."""
        while True:
            try:
                return await write()
            except StoreError as error:
                self.pulse.trouble = str(error)
                await asyncio.sleep(1)

    @contextmanager
    def beating(self) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def beat() -> None:
            nonlocal timer
            timer = loop.call_later(1, beat)
            activity.heartbeat(self.pulse)

        timer = loop.call_later(1, beat)
        try:
            yield
        finally:
            timer.cancel()


async def _leave_if_given_up() -> None:
    """A worker that was frozen wakes holding tasks that have since been given to another.

    Clocks may differ, so a task's age is only the reason to ask.
    """
    info = activity.info()
    if datetime.now(UTC) - info.started_time < (info.heartbeat_timeout or timedelta.max) / 2:
        return
    client = activity.client()
    beat = RecordActivityTaskHeartbeatRequest(
        namespace=client.namespace, task_token=info.task_token, identity=client.identity
    )
    try:
        await client.workflow_service.record_activity_task_heartbeat(beat, timeout=ASKING)
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            activity.raise_complete_async()


class _OutOfTime(Exception):
    pass


def failed(error: str, **fields: Any) -> Outcome:
    text = error.encode(errors="replace").decode()[:LONGEST_ERROR]
    return Outcome(**{"status": "failed", "error": text, **fields})


def succeeded(result: Any, **fields: Any) -> Outcome:
    dumped = result.model_dump(mode="json", exclude_defaults=True)
    return Outcome(**{"status": "ok", "result": dumped, "cost_usd": Decimal(0), **fields})


def step(site: Site, kind: type[S], work: Callable[[Call, S], Awaitable[Outcome]]) -> Activity:
    """Whatever may have been billed comes back as an outcome, so that the workflow charges it."""

    async def run(ticket: Ticket, request: S) -> Outcome:
        call = Call(site, ticket)
        try:
            with call.beating():
                outcome = await work(call, request)
        except NotSent as error:
            activity.heartbeat(call.pulse)
            raise _retry(error, error.retry_in_s) from None
        except StoreError as error:
            raise _retry(error, 5) from None
        except BadInput as error:
            outcome = failed(str(error), status="rejected", cost_usd=None if call.seconds else 0)
        except asyncio.CancelledError:
            if (why := activity.cancellation_details()) and why.not_found:
                activity.raise_complete_async()  # nobody waits, and failing would log a traceback
            raise
        except _OutOfTime:
            outcome = failed("It ran past its timeout_s. Raise that.", status="timeout")
        except Exception as error:
            log.exception("The step %s of %s raised", ticket.key, ticket.node)
            outcome = failed(f"{type(error).__name__}: {error}")
        outcome.seconds = round(call.seconds, 3)
        return outcome

    run.__annotations__["request"] = kind
    return activity.defn(name=kind.activity)(run)


def _retry(error: Exception, seconds: float) -> ApplicationError:
    return ApplicationError(
        str(error),
        type="NotSent",
        next_retry_delay=timedelta(seconds=seconds),
        category=ApplicationErrorCategory.BENIGN,
    )


def chore(site: Site, kind: type[C], work: Callable[[Call, C], Awaitable[Any]]) -> Activity:
    async def run(request: C) -> Any:
        call = Call(site)
        try:
            with call.beating():
                return await work(call, request)
        except SmytheError as error:
            final = isinstance(error, BadInput)
            raise ApplicationError(str(error)[:10_000], non_retryable=final) from None

    run.__annotations__["request"] = kind
    return activity.defn(name=kind.activity)(run)
