"""Has the calls that read one long text pay for it in full once, through the prompt cache.

Writing an entry costs more than a plain call, and reading one far less. An entry exists only once
its first call has begun to answer, and soon expires. So before a text is sent, the other nodes that
are given it are opened. If any asks with the same prefix, one call writes the entry, and the others
wait for it and then go next. Nothing here is journaled: it changes only what a call costs.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from temporalio import workflow

from smythe_temporal.engine.context import Priority
from smythe_temporal.engine.orders import Order
from smythe_temporal.engine.run_state import LiveRun
from smythe_temporal.spec.caching import (
    WORTH_CACHING_BYTES,
    document_in,
    document_key,
    is_long,
    prefix_key,
)
from smythe_temporal.spec.journal import Outcome
from smythe_temporal.spec.steps import ModelStep, Step, bytes_in
from smythe_temporal.spec.values import Input, Value

FRESH_FOR = timedelta(seconds=270)
"""From its last use. The shortest life that a provider gives an entry is five minutes."""
TO_BEGIN = timedelta(minutes=2)
"""A call that has run this long has begun to answer, and its entry must not expire unread."""
MAX_READERS = 64
"""How many nodes are opened ahead of their turn, for one text."""
BEFORE_ALL: Priority = (-(2**62), 0)


@dataclass(eq=False)
class Entry:
    """One prefix in a provider's cache, or on its way there."""

    writer: Order | None
    """In the queue or in flight. None once the entry is there."""
    priority: Priority
    takes_slots: bool
    """Its readers are all the items of a map, which would otherwise all be opened at once."""
    readers: list[Order] = field(default_factory=list)
    used_at: datetime | None = None


class PromptCache:
    """What one execution knows of its providers' caches. `enqueue` takes the orders that may go."""

    def __init__(self, live: LiveRun, enqueue: Callable[[Order], None]) -> None:
        self._live, self._enqueue = live, enqueue
        self._entries: dict[str, Entry] = {}
        self._writing: dict[str, Entry] = {}
        """By the step in flight, oldest first."""
        self._unopened: dict[str, dict[str, Callable[[], None]]] = {}
        """By the name of a text, what starts each node that is given it."""
        self._unhurried: set[str] = set()
        """The nodes that are shown as pending, since they are open but have no slot."""
        self._preparing: set[str] = set()
        self.slots_taken = 0

    def expect(self, path: str, texts: Iterable[str], start: Callable[[], None]) -> None:
        """Notes that a node which waits for its turn is given these long texts."""
        for name in texts:
            self._unopened.setdefault(name, {})[path] = start

    def wants(self, request: object) -> bool:
        """Whether others might read a prefix that this request writes."""
        return isinstance(request, ModelStep) and bool(request.shared_parts or document_in(request))

    def add(self, order: Order) -> None:
        """Queues a new order, or keeps it until the entry that it will read is there."""
        request = order.request
        if request.prepares:
            order.priority = BEFORE_ALL
        elif isinstance(request, ModelStep):
            order.document = document_in(request)
            order.cache_key = document_key(request, order.document) or prefix_key(request)
        if order.ticket.node in self._unhurried:
            self._live.mark(order.ticket.node, "pending")
        self._place(order)

    def must_wait(self, order: Order) -> bool:
        """Whether a step in flight may be about to bring other readers of the order's document."""
        return bool(order.document and self._preparing and self._written_by(order))

    def clears(self, order: Order) -> bool:
        """Decides about the order whose turn it is. If it is not to go now, it is placed again."""
        if not order.cache_key:
            return True
        if not (entry := self._written_by(order)):
            if self._is_fresh(self._entries.get(order.cache_key)):
                return True
        elif order.outcome.cancelled():
            self._release(entry, is_written=False)
        elif not order.document:
            return True
        elif self._open_readers(order.document.name):
            self._enqueue(order)
            return False
        elif order.document.is_read_again or any(not x.outcome.cancelled() for x in entry.readers):
            return True
        else:
            assert isinstance(order.request, ModelStep)
            self._release(entry, is_written=False)
            order.document, order.cache_key = None, prefix_key(order.request)
        if not order.outcome.cancelled():
            self._place(order)
        return False

    def launch(self, order: Order, request: Step[Any]) -> Step[Any]:
        """Notes that an order is being started, and returns the request to start it with."""
        if order.ticket.node in self._unhurried:
            self._unhurried.remove(order.ticket.node)
            self._live.mark(order.ticket.node, "running")
        if request.prepares:
            self._preparing.add(order.ticket.step)
        if not (entry := self._entries.get(order.cache_key)):
            return request
        entry.used_at = self._live.now()
        if entry.writer is order:
            self._writing[order.ticket.step] = entry
        if not order.document:
            return request
        return request.model_copy(
            update={"document": order.document.parts, "priority": entry.priority}
        )

    def land(self, step: str, outcome: Outcome) -> None:
        """Lets a writer's readers go. If it has written nothing, one of them takes its place."""
        self._preparing.discard(step)
        if entry := self._writing.pop(step, None):
            was_read = bool(outcome.usage and outcome.usage.input_tokens)
            self._release(entry, is_written=was_read or outcome.status == "ok")

    async def keep_time(self) -> None:
        """Lets the readers go beside a writer whose reply is long."""
        while True:
            await workflow.wait_condition(lambda: any(x.readers for x in self._writing.values()))
            step, entry = next(each for each in self._writing.items() if each[1].readers)
            assert entry.used_at
            if (left := entry.used_at + TO_BEGIN - self._live.now()) > timedelta(0):
                await workflow.sleep(left, summary="for a prompt cache to be written")
            if self._writing.pop(step, None):
                self._release(entry, is_written=True)

    def _place(self, order: Order) -> None:
        entry = self._entries.get(order.cache_key)
        if entry and entry.writer:
            entry.readers.append(order)
            self.slots_taken += entry.takes_slots
            self._unhurried.add(order.ticket.node)
            self._live.mark(order.ticket.node, "pending")
            return
        if not self._is_fresh(entry) and order.cache_key:
            self._entries[order.cache_key] = Entry(order, order.priority, not order.document)
        elif entry and order.document:
            order.priority = min(order.priority, entry.priority)
        self._enqueue(order)

    def _release(self, entry: Entry, is_written: bool) -> None:
        readers, entry.readers, entry.writer = entry.readers, [], None
        entry.used_at = entry.used_at if is_written else None
        self.slots_taken -= len(readers) * entry.takes_slots
        for order in readers:
            if not order.outcome.cancelled():
                order.priority = min(order.priority, entry.priority)
                self._place(order)

    def _written_by(self, order: Order) -> Entry | None:
        entry = self._entries.get(order.cache_key)
        return entry if entry and entry.writer is order else None

    def _is_fresh(self, entry: Entry | None) -> bool:
        used_at = entry.used_at if entry and not entry.writer else None
        return used_at is not None and self._live.now() - used_at < FRESH_FOR

    def _open_readers(self, text: str) -> bool:
        records, unopened = self._live.journal.nodes, self._unopened.pop(text, {})
        paths = list(islice((x for x in unopened if records[x].status == "pending"), MAX_READERS))
        self._unhurried.update(paths)
        for path in paths:
            unopened[path]()
        return bool(paths)


def long_texts(values: Mapping[str, Value], inputs: Sequence[Input]) -> list[str]:
    """The names of the long texts among what a node is given, as `Document.name` has them."""
    names = [value.ref for value in values.values() if is_long(value)]
    has_long_inputs = sum(map(bytes_in, inputs)) >= WORTH_CACHING_BYTES
    return [*names, inputs[0].source] if has_long_inputs else names
