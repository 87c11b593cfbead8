"""What every activity works with: its worker, the run's values, heartbeats and outcomes."""

import asyncio
import logging
import math
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from temporalio import activity

from smythe_temporal.spec.errors import SmytheError
from smythe_temporal.spec.journal import Outcome, Ticket
from smythe_temporal.spec.request import HEARTBEAT_SLACK_S
from smythe_temporal.spec.steps import Pulse
from smythe_temporal.spec.values import Ref, Value
from smythe_temporal.storage.errors import StoreError
from smythe_temporal.storage.values import Store
from smythe_temporal.worker.receipts import Receipts
from smythe_temporal.worker.recent_turns import RecentTurns
from smythe_temporal.worker.throttle import Throttles
from smythe_temporal.worker.toolbox import Toolbox
from smythe_temporal.worker.webhook import Webhook

if TYPE_CHECKING:
    from smythe_temporal.storage.database import Database
    from smythe_temporal.storage.streams import Streams

LONGEST_ERROR = 2000
KEPT_OPEN = 16
BLOCKED_S = 2
ARGUMENTS_STAMP = ContextVar("arguments_stamp", default="")
"""The stamp that the running activity's arguments share, which is empty unless its run is sealed.

The codec sets it, since an interceptor gets only their values.
"""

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
    receipts: Receipts
    own_queue: str | None = None
    """On a fleet, where the calls go whose sessions this worker holds."""
    drain_s: float = 10
    """How long its calls may go on once it has been told to stop."""
    opened: dict[tuple[str, str], asyncio.Task[Any]] = field(default_factory=dict)
    """Large values that many steps use, most recently used last."""
    turns: RecentTurns[Any] = field(default_factory=RecentTurns)
    uncounted_until: dict[str, float] = field(default_factory=dict)
    """By model, the monotonic time before which it is asked for no token count."""
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    throttles: Throttles = field(init=False)
    _outliving: set[asyncio.Task[None]] = field(default_factory=set)
    _warned_at: float = 0

    def __post_init__(self) -> None:
        self.throttles = Throttles(self.toolbox.models.limits, self.toolbox.max_calls)

    def outlive(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs `work` on after its activity has ended."""
        self._outliving.add(task := asyncio.create_task(work))
        task.add_done_callback(self._outliving.discard)

    def warn_of_standstill(self, seconds: float) -> None:
        """Logs that the event loop has been blocked."""
        if time.monotonic() - self._warned_at > BLOCKED_S:
            self._warned_at = time.monotonic()
            log.warning(
                "This worker stood still for %.0f s. If an `async def` activity, tool or agent "
                "blocks, make it a plain `def`, which gets a thread of its own.",
                seconds,
            )

    async def close(self) -> None:
        """Ends what the worker still has open."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self.drain_s):
                while pending := [task for task in self._outliving if not task.done()]:
                    await asyncio.gather(*pending)
        self.receipts.close()
        if self.toolbox.mcp.has_sessions:
            await self.toolbox.mcp.close(self.id)

    def streams(self) -> "Streams":
        """The table of replies that are being written."""
        from smythe_temporal.storage.streams import Streams

        return Streams(self.database())


class Call:
    """One attempt of one activity."""

    def __init__(self, site: Site, ticket: Ticket | None = None) -> None:
        info = activity.info()
        self.site, self.toolbox = site, site.toolbox
        self.run_id = info.workflow_id or ""
        self.values = site.store.of(self.run_id, beside=ticket.shares_with if ticket else None)
        self.pulse = Pulse.model_validate(next(iter(info.heartbeat_details), {}))
        self.seconds = 0.0
        self.node, self.watched = (ticket.node, ticket.watched) if ticket else ("", False)
        self.receipt = ticket.receipt if ticket else ""
        self.sent = False
        """It may have been billed, or had an effect."""
        self.answered = False
        """The call is over, and only saving its result is left."""
        self.stopped = False
        self._has_receipt = False
        self._timeout_s = ticket.timeout_s if ticket else None
        self._limit: asyncio.Timeout | None = None

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        """The part that `timeout_s` limits, and that may be billed or have an effect."""
        if self.receipt:
            self._has_receipt, begin = True, self.site.receipts.begin
            if not await self.patiently(lambda: begin(self.values, self.receipt)):
                raise NotSent("The step was given up before it began.")
        self.sent = True
        started, limit = time.monotonic(), asyncio.timeout(self._timeout_s)
        try:
            async with limit:
                self._limit = limit
                yield
        except TimeoutError:
            if limit.expired():
                raise OutOfTime from None
            raise
        finally:
            self._limit, self.answered = None, True
            self.seconds += time.monotonic() - started

    async def keep_outcome(self, outcome: Outcome) -> None:
        """Puts the outcome on the step's receipt, if it got as far as having one."""
        if self._has_receipt:
            receipts = self.site.receipts
            try:
                await self.patiently(lambda: receipts.write(self.values, self.receipt, outcome))
            finally:
                receipts.release(self.receipt)

    async def recover(self, receipt: str, patience_s: float = math.inf) -> Outcome:
        """Returns what became of a lost call. `status` names a frozen worker that it waits for."""
        tell = partial(setattr, self.pulse, "frozen")
        try:
            return await self.site.receipts.recover(self.values, receipt, patience_s, tell)
        finally:
            tell(None)

    async def keep(self, text: str) -> Value:
        """Returns text as a value, waiting for the store if need be."""
        return await self.patiently(lambda: self.values.put_text(text))

    async def cached(self, value: Ref, load: Callable[[bytes], T]) -> T:
        """Returns a large value as `load` reads it, which is done once for many steps."""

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
        """Forgets the run's cached values."""
        self.site.turns.drop(self.values.name)
        for key in [key for key in self.site.opened if key[0] == self.run_id]:
            del self.site.opened[key]

    async def patiently(self, write: Callable[[], Awaitable[T]]) -> T:
        """Waits for the store to mend, and `status` says so."""
        while True:
            try:
                result = await write()
            except StoreError as error:
                self.pulse.trouble = str(error)
                await asyncio.sleep(1)
            else:
                self.pulse.trouble = None
                return result

    @contextmanager
    def beating(self) -> Iterator[None]:
        """Sends heartbeats while the block runs."""
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle
        # The timeout is the run's, which a worker with another setting may have begun.
        timeout = activity.info().heartbeat_timeout or timedelta.max
        every_s = min(self.toolbox.heartbeat_s, timeout.total_seconds() - HEARTBEAT_SLACK_S)
        due = loop.time() + every_s - 1.5

        def beat() -> None:
            nonlocal timer, due
            if (late := loop.time() - timer.when()) > BLOCKED_S:
                self._excuse(late)
            timer = loop.call_later(1, beat)
            if loop.time() >= due:
                due = loop.time() + every_s - 0.5  # so that it is the nearest tick
                activity.heartbeat(self.pulse)

        timer = loop.call_later(1, beat)
        try:
            yield
        finally:
            timer.cancel()

    def _excuse(self, seconds: float) -> None:
        """Time for which the worker stood still is not the call's: its reply may be waiting."""
        self.site.warn_of_standstill(seconds)
        if self._limit and not self._limit.expired() and (when := self._limit.when()):
            self._limit.reschedule(when + seconds)
            self.seconds -= seconds


class OutOfTime(Exception):
    """The step has run past its node's `timeout_s`."""


def failed(error: str, **fields: Any) -> Outcome:
    """The outcome of a step that failed."""
    text = error.encode(errors="replace").decode()[:LONGEST_ERROR]
    return Outcome(**{"status": "failed", "error": text, **fields})


def succeeded(result: Any, **fields: Any) -> Outcome:
    """The outcome of a step that gave this result. It is free unless `fields` say otherwise."""
    dumped = result.model_dump(mode="json", exclude_defaults=True)
    return Outcome(**{"status": "ok", "result": dumped, "cost_usd": Decimal(0), **fields})
