"""Open waits, the events that end them, and the one timer that they share."""

import asyncio
import heapq
from collections import defaultdict
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta

from temporalio import workflow

from smythe_temporal.engine.run_state import LiveRun
from smythe_temporal.spec.carry import Signal
from smythe_temporal.spec.journal import Note
from smythe_temporal.spec.node import Node, walk
from smythe_temporal.spec.waits import Awaited, Event, Send, Wait, require_awaited

Place = tuple[str, str]
"""A wait's node, and its key there."""


class Waits:
    """The waits of one execution. Only `keep_time` touches Temporal, so a preview needs none."""

    def __init__(self, live: LiveRun) -> None:
        self._live, self._open = live, live.open_waits
        self._ended: dict[Place, asyncio.Future[None]] = {}
        self._by_event: dict[str | None, dict[Place, Wait]] = defaultdict(dict)
        self._ends: list[tuple[datetime, Place]] = []
        self._rang_at: datetime | None = None
        self._written: tuple[list[Node], list[Awaited], bool] = ([], [], False)
        """The graph, what its nodes await, and whether it will get no more nodes."""

    async def wait(self, node: str, key: str, awaited: Awaited) -> Wait:
        """Returns the wait once it is over, which the journal may already say."""
        wait = self._live.journal.node(node).waits.get(key)
        if wait is None:
            wait = Wait(node=node, key=key, awaited=awaited)
            if awaited.seconds is not None:
                wait.until = self._live.now() + timedelta(seconds=awaited.seconds)
            self._live.note(Note(wait=wait))
        if wait.is_over:
            return wait
        if early := next(filter(wait.takes, self._live.journal.mailbox.kept.values()), None):
            self._end(wait, early)
            return wait
        await self._begin(wait)
        return wait

    def withdraw(self, nodes: set[str]) -> None:
        """Drops these nodes' waits, since a revision has outdated them."""
        for wait in [wait for wait in self._open.values() if wait.node in nodes]:
            self._forget(wait)

    def accept(self, sent: Send, at: datetime) -> Event | None:
        """Returns the event to keep, or None for a repeat. Raises `BadInput` for a useless one."""
        mailbox = self._live.journal.mailbox
        if sent.key in mailbox.keys:
            return None
        data = sent.as_json()
        event = Event(number=mailbox.accepted, name=sent.event, data=data, key=sent.key, at=at)
        if not self._taker_of(event):
            written, is_all = self._in_the_graph()
            open = [each.awaited for each in self._by_event.get(sent.event, {}).values()]
            require_awaited(sent.event, data, [*open[:1], *written], is_all)
            mailbox.require_room(data)
        return event

    async def receive(self, signal: Signal, sent_at: Callable[[], Awaitable[datetime]]) -> None:
        """Takes a `send` signal, which ends the oldest wait that it fits, or else is kept."""
        sent = Send.of(signal.args)
        # Temporal delivers signals before timers, so only history can tell which came first.
        named = self._by_event.get(sent.event, {}).values()
        if not signal.at and any(self._has_passed(each.until) for each in named):
            signal.at = await sent_at()
        if event := self.accept(sent, signal.at or self._live.now()):
            self._live.note(Note(event=event))
            if wait := self._taker_of(event):
                self._end(wait, event)

    @property
    def are_due(self) -> bool:
        """Whether the time of some open wait is up."""
        return self._has_passed(self._next_end())

    def end_those_due(self) -> None:
        """Ends the waits whose time is up. Call it only once no signal is left to be judged."""
        while self.are_due:
            self._end(self._open[heapq.heappop(self._ends)[1]], None)

    async def keep_time(self) -> None:
        """Holds one timer, for the earliest end: thousands of them would fill a history."""
        while True:
            await workflow.wait_condition(lambda: bool(self._next_end()) and not self.are_due)
            await self._sleep_until(self._next_end())

    async def _sleep_until(self, end: datetime | None) -> None:
        if end is None:
            return
        try:
            await workflow.wait_condition(
                lambda: self._next_end() != end,
                timeout=max((end - self._live.now()).total_seconds(), 0.001),
                timeout_summary="the end of a wait",
            )
        except TimeoutError:
            self._rang_at = end

    def _begin(self, wait: Wait) -> asyncio.Future[None]:
        place = wait.node, wait.key
        self._open[place] = self._by_event[wait.awaited.event][place] = wait
        if wait.until:
            heapq.heappush(self._ends, (wait.until, place))
        self._live.mark(wait.node, "waiting")
        self._live.summary_is_stale = True
        return self._ended.setdefault(place, asyncio.Future())

    def _end(self, wait: Wait, event: Event | None) -> None:
        wait.is_over, wait.event, wait.epoch = True, event, self._live.journal.epoch
        self._live.note(Note(wait=wait))
        if (ended := self._forget(wait)) and not ended.cancelled():
            ended.set_result(None)
            if all(each.is_over for each in self._live.journal.node(wait.node).waits.values()):
                self._live.mark(wait.node, "running")

    def _forget(self, wait: Wait) -> asyncio.Future[None] | None:
        place = wait.node, wait.key
        self._live.summary_is_stale |= self._open.pop(place, None) is not None
        self._by_event[wait.awaited.event].pop(place, None)
        return self._ended.pop(place, None)

    def _taker_of(self, event: Event) -> Wait | None:
        waits = self._by_event.get(event.name, {}).values()
        return next((wait for wait in waits if wait.takes(event)), None)

    def _has_passed(self, end: datetime | None) -> bool:
        return end is not None and end <= max(self._live.now(), self._rang_at or self._live.now())

    def _next_end(self) -> datetime | None:
        while self._ends and self._ends[0][1] not in self._open:
            heapq.heappop(self._ends)
        return self._ends[0][0] if self._ends else None

    def _in_the_graph(self) -> tuple[list[Awaited], bool]:
        plan = self._live.journal.plan
        if plan and plan.graph.nodes and plan.graph.nodes is not self._written[0]:
            nodes = list(walk(plan.graph.nodes))
            awaited = [node.awaits for node in nodes if node.awaits]
            self._written = plan.graph.nodes, awaited, not any(node.aim for node in nodes)
        return self._written[1:]
