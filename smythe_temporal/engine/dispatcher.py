"""Slots. One queue, in order of priority, holds the steps and the nodes that wait for one."""

import asyncio
import heapq
from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal
from itertools import count
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ActivityError, TimeoutError, TimeoutType

from smythe_temporal.engine import outside
from smythe_temporal.engine.batches import Batches
from smythe_temporal.engine.budget import Reservations
from smythe_temporal.engine.caching import PromptCache
from smythe_temporal.engine.context import Priority
from smythe_temporal.engine.counting import Counting
from smythe_temporal.engine.lifecycle import HEARTBEAT_TIMEOUT, UNTIL_DONE
from smythe_temporal.engine.orders import NO_DEADLINE, ONLY_RETRY_UNSENT, Order
from smythe_temporal.engine.run_state import LiveRun
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.batches import BatchedReply
from smythe_temporal.spec.calls import OutsideCall
from smythe_temporal.spec.graph import DEFAULT_CONCURRENCY
from smythe_temporal.spec.journal import Outcome, Ticket
from smythe_temporal.spec.request import HEARTBEAT_SLACK_S
from smythe_temporal.spec.steps import Recover, Step
from smythe_temporal.spec.values import LARGEST_PAYLOAD

TO_RECORD_A_RESULT = timedelta(seconds=0.2)
"""On a server whose disk is overloaded."""
MAX_PENDING = 1900
"""Temporal refuses a workflow task that would leave over 2,000 activities pending."""
MAX_BYTES_PER_TASK = 2_000_000
"""Temporal terminates a run whose workflow task sends 4 MiB of commands."""
TO_OPEN_A_NODE = MAX_BYTES_PER_TASK // 500
"""A batched call takes no slot, so only this keeps one task from opening a whole map."""


class Dispatcher:
    """Starts steps as activities, within the run's concurrency and budget."""

    def __init__(self, live: LiveRun) -> None:
        self._live = live
        self.budget = Reservations(live)
        self.cache, self._counting = PromptCache(live, self._enqueue), Counting()
        self.batches = Batches(live, self.budget, self._counting, self.cache.add)
        self._queue: list[tuple[Priority, int, Order | Callable[[], None]]] = []
        self._arrivals = count()
        self._in_flight: dict[asyncio.Future[Outcome], Ticket] = {}
        self._callers: dict[str, asyncio.Future[Outcome]] = {}
        """Who waits for each step that has been started."""
        self._recovering: set[str] = set()
        self.is_cut_off = False
        self._task_marker = self._task_bytes = 0

    @property
    def idle(self) -> bool:
        """Whether no step is in flight."""
        return not self._in_flight

    def when_free(self, priority: Priority, start: Callable[[], None]) -> None:
        """Calls `start` when a slot is about to be free, so that a waiting node needs no task."""
        heapq.heappush(self._queue, (priority, next(self._arrivals), start))

    async def run(self, priority: Priority, ticket: Ticket, request: Step[Any]) -> Outcome:
        """A caller that is cancelled leaves the queue; a step in flight is still settled."""
        is_new = ticket.step not in self._live.journal.batching.calls
        # An earlier run's reply is looked for before the call waits for a batch or a cache entry.
        lookup = request.only_reused() if is_new else None
        if lookup and not (self.batches.wants(request) or self.cache.wants(request)):
            lookup = None
        request = lookup or request
        worst_case = request.worst_case() or Decimal(0)
        order = Order(priority, ticket, request, worst_case, asyncio.Future())
        if ticket.step in self._callers or ticket.step in self._live.journal.unseen:
            self._callers[ticket.step] = order.outcome
        else:
            await self._live.unpaused(ticket.node)  # so that it is not shown as running
            if not lookup and self.batches.take(order):
                self._task_bytes += TO_OPEN_A_NODE
            else:
                self.cache.add(order)
        return await order.outcome

    def can_move(self) -> bool:
        """Whether `move` has something to do."""
        if self._has_inherited_losses():
            return True
        if self._live.journal.paused:
            return False
        if self.can_hand_out():
            return True
        if not self._queue or len(self._in_flight) >= self._live.plan.max_concurrency:
            return False
        head = self._queue[0][2]
        if not isinstance(head, Order):
            return (
                len(self._in_flight) + self.cache.slots_taken < self._live.plan.max_concurrency
                or self.idle
            )
        if head.outcome.cancelled():
            return True
        if self._counting.has(head) or self.cache.must_wait(head):
            return False
        fits = head.worst_case <= self.budget.left or self._counting.is_worth(head)
        is_the_last = self.idle and not self.batches.hold_money
        return fits or is_the_last or head.request.only_reused() is not None

    def can_hand_out(self) -> bool:
        """Whether a batched call's result can go to its node, which even a run that ends does."""
        answered = bool(self.batches.answered)
        return answered and len(self._in_flight) < self._live.plan.max_concurrency

    def batch_to_send(self) -> str | None:
        """A model whose gathered calls can move. Ask only when `can_move` is false."""
        return self.batches.next_model(is_quiet=self.idle)

    async def send_batch(self, model: str, write_notes: Callable[[], None]) -> None:
        """Sends a batch of the model's calls, or a lone one to the queue."""
        if not await self._task_is_full():
            self.batches.send(model, write_notes)
            self._task_bytes += MAX_BYTES_PER_TASK // 2

    async def move(self) -> None:
        """Takes one entry. The caller yields in between, so that a new node can ask in its turn."""
        if await self._task_is_full():
            return
        if self.can_hand_out():
            order = self.batches.answered.pop(next(iter(self.batches.answered)))
            self._launch(order, BatchedReply(**dict(order.request)))
            return
        if self._has_inherited_losses():  # first, since they may give back some of the budget
            for lost in self._live.journal.unseen.values():
                if lost.step not in self._recovering:
                    self._recover(lost)
            return
        head = heapq.heappop(self._queue)[2]
        if not isinstance(head, Order):
            head()
        elif not self.cache.clears(head) or head.outcome.cancelled():
            pass
        elif head.worst_case <= self.budget.left:
            self._launch(head, head.request)
        elif lookup := head.request.only_reused():
            self._launch(head, lookup)
        elif self._counting.is_worth(head):
            self._counting.start([head])
            self._enqueue(head)
        elif smaller := head.request.squeezed_into(self.budget.left):
            self._launch(head, smaller)
        else:
            shortfall = self.budget.shortfall(head.ticket.node, head.worst_case)
            self._live.end("over_budget", shortfall)

    def cut_off(self) -> None:
        """Cancels the steps in flight. Each is charged its worst case until its receipt is read."""
        self.is_cut_off = True
        stopped, self._in_flight = self._in_flight, {}
        for handle, ticket in stopped.items():
            handle.cancel()
            self.budget.settle(ticket, Outcome.lost())
            may_add = len(stopped) + len(self._in_flight) < MAX_PENDING  # or a resume reads it
            if may_add and ticket.receipt and (ticket.reserved_usd or ticket.acts):
                self._recover(ticket)

    def leave_behind(self) -> None:
        """Lets the run continue as new with steps in flight. Their receipts bring the results."""
        self.batches.sending.clear()
        for handle, ticket in list(self._in_flight.items()):
            if ticket.receipt:
                del self._in_flight[handle]
                self.budget.settle(ticket, Outcome.lost())

    def _enqueue(self, order: Order) -> None:
        heapq.heappush(self._queue, (order.priority, next(self._arrivals), order))

    async def _task_is_full(self) -> bool:
        """If so, it has ended the workflow task, and the caller must look again."""
        if self._task_marker != (marker := workflow.info().get_current_history_length()):
            self._task_marker, self._task_bytes = marker, 0
        if is_full := self._task_bytes > MAX_BYTES_PER_TASK:
            await workflow.sleep(0.001)
        return is_full

    def _launch(self, order: Order, request: Step[Any]) -> None:
        ticket, request = order.ticket, self.cache.launch(order, request)
        ticket.reserved_usd = request.worst_case() or Decimal(0)
        ticket.budget_usd = self._live.plan.budget_usd
        if not isinstance(request, OutsideCall | BatchedReply):
            ticket.receipt = workflow.uuid4().hex
        ticket.watched = self._live.journal.watched
        news = {"execution": workflow.info().run_id, "notes": self._live.take_notes()}
        self.budget.reserve(ticket)
        self._live.journal.node(ticket.node).acted |= ticket.acts
        size = len(request.model_dump_json(exclude_defaults=True).encode())
        # Replay compares ids and not arguments, so no step can be given another's result.
        id = digest(self._live.journal.token, ticket.node, ticket.key)[:24]
        self._callers[ticket.step] = order.outcome
        if isinstance(request, OutsideCall):
            self._task_bytes += size + 1000
            self._follow(outside.start(ticket.model_copy(update=news), request, id), ticket)
            return
        self._task_bytes += min(size, LARGEST_PAYLOAD) + 1000
        handle = workflow.start_activity(
            request.activity,
            args=[ticket.model_copy(update=news), request],
            activity_id=id,
            result_type=Outcome,
            task_queue=request.task_queue,
            schedule_to_start_timeout=HEARTBEAT_TIMEOUT if request.task_queue else None,
            start_to_close_timeout=NO_DEADLINE,
            heartbeat_timeout=self._patience(),
            retry_policy=ONLY_RETRY_UNSENT,
            summary=f"{ticket.node}: {request.summary}"[:190],
        )
        self._follow(handle, ticket)

    def _has_inherited_losses(self) -> bool:
        """An execution that was stopped leaves its steps in flight to the next one."""
        return len(self._live.journal.unseen) > len(self._recovering)

    def _recover(self, lost: Ticket) -> None:
        """Reads a lost step's receipt, in that step's slot, before anything is repeated."""
        ticket = lost.model_copy(update={"recovers": True})
        handle = workflow.start_activity(
            Recover.activity,
            args=[ticket, Recover(stopping=self.is_cut_off)],
            result_type=Outcome,
            activity_id=f"{'stop' if self.is_cut_off else 'recover'}-{ticket.receipt}",
            start_to_close_timeout=NO_DEADLINE,
            heartbeat_timeout=self._patience(),
            retry_policy=UNTIL_DONE,
            summary=f"{ticket.node}: recover a lost step"[:190],
        )
        self._recovering.add(ticket.step)
        self._follow(handle, ticket)

    def _follow(self, handle: asyncio.Future[Outcome], ticket: Ticket) -> None:
        self._in_flight[handle] = ticket
        handle.add_done_callback(self._land)

    def _patience(self) -> timedelta:
        """Temporal records one run's results one at a time, and a result that waits its turn past
        the heartbeat timeout would be paid for again."""
        width = min(self._live.plan.max_concurrency, len(self._live.journal.nodes))
        silence = timedelta(seconds=self._live.plan.heartbeat_s + HEARTBEAT_SLACK_S)
        return silence + TO_RECORD_A_RESULT * max(width - DEFAULT_CONCURRENCY, 0)

    def _land(self, handle: asyncio.Future[Any]) -> None:
        if handle.cancelled():
            return
        error = handle.exception()
        if handle not in self._in_flight or not isinstance(error, ActivityError | None):
            return  # cut off, or the worker is dropping this run from its cache
        ticket = self._in_flight.pop(handle)
        if ticket.receipt:
            outcome = outcome_of(error) if error else handle.result()
        elif error:
            outcome = outside.outcome_of_failure(error.cause)
        else:
            outcome = outside.outcome_of_result(handle.result())
        self.budget.settle(ticket, outcome)
        self._recovering.discard(ticket.step)
        if self.is_cut_off:
            return
        if outcome.unseen:
            self._recover(ticket)
            return
        self.cache.land(ticket.step, outcome)
        if (caller := self._callers.pop(ticket.step, None)) and not caller.cancelled():
            caller.set_result(outcome)


def outcome_of(error: ActivityError) -> Outcome:
    """The outcome of a step whose activity failed, so that no worker reported one."""
    timeout = error.cause.type if isinstance(error.cause, TimeoutError) else None
    return Outcome.unsent() if timeout == TimeoutType.SCHEDULE_TO_START else Outcome.lost()
