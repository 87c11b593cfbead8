"""Gathers the model calls that are ready together, and sees their batches through.

A batch is noted, then sent by an activity that is never repeated, then followed by one that may
be. So a later execution only follows it, and its calls go into another batch only once it is known
that they were not made.
"""

import asyncio
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from smythe_temporal.engine.budget import Reservations
from smythe_temporal.engine.counting import Counting
from smythe_temporal.engine.lifecycle import UNTIL_DONE, start_lifecycle_call
from smythe_temporal.engine.orders import ONLY_RETRY_UNSENT, Order
from smythe_temporal.engine.run_state import LiveRun
from smythe_temporal.spec.batches import BatchBook, BatchedCall, BatchEnd, BatchNote, OpenBatch
from smythe_temporal.spec.journal import Note
from smythe_temporal.spec.lifecycle import BatchNews, FollowBatch, SendBatch
from smythe_temporal.spec.steps import ModelStep

MAX_CALLS, MAX_BYTES = 2000, 64_000_000
"""Of one batch. Providers take more, but a worker holds it whole. The rest go beside it."""
LINGER = timedelta(seconds=10)
"""How long calls wait for more company while other steps are in flight."""
MAX_UNSENT = 8
"""How many batches in a row may fail to reach their provider."""
WHILE_STOPPING = RetryPolicy(maximum_interval=timedelta(seconds=10), maximum_attempts=100)
"""About a quarter of an hour. OpenAI may take ten minutes to cancel a batch."""


class Gathered(NamedTuple):
    """A call that waits for its batch to be sent."""

    order: Order
    request: ModelStep
    """At the batch's price."""
    worst_case: Decimal


class Batches:
    """The batches of one execution. `go_live` takes the orders that are to be in none."""

    def __init__(
        self,
        live: LiveRun,
        budget: Reservations,
        counting: Counting,
        go_live: Callable[[Order], None],
    ) -> None:
        self._live, self._budget, self._go_live = live, budget, go_live
        self._counting = counting
        self._being_counted: dict[str, Order] = {}
        """By model, one of the gathered calls whose counts are awaited."""
        self.answered: dict[str, Order] = {}
        """By step, the orders whose results have been collected."""
        self.sending: set[str] = set()
        self._gathered: dict[str, deque[Gathered]] = {}
        self._waiting: dict[str, Order] = {}
        self._arrivals, self._is_overdue = 0, False
        self._followed: dict[str, asyncio.Task[None]] = {}
        self._most_calls: dict[str, int] = {}
        """For the models whose provider has refused a batch for its size."""
        self._live_only: set[str] = set()
        self._unsent: Counter[str] = Counter()

    @property
    def _book(self) -> BatchBook:
        return self._live.journal.batching

    @property
    def hold_money(self) -> bool:
        """Whether the end of a batch may free some of the budget."""
        return any(not batch.is_collected for batch in self._book.batches.values())

    @property
    def are_over(self) -> bool:
        """Whether there is nothing more to be done about any batch."""
        return not self._unfollowed() and all(task.done() for task in self._followed.values())

    def wants(self, request: Any) -> bool:
        """Whether a request would be gathered."""
        if not isinstance(request, ModelStep) or request.model in self._live_only:
            return False
        price = self._live.plan.batch_price(request.model, request.batch, bool(request.toolsets))
        # Live, it is turned back at once and for nothing, and can then be shortened.
        window = price.context_tokens if price and request.may_shrink else None
        seems_too_long = window and request.input_bound() > 4 * window
        return bool(price) and request.output == "text" and not seems_too_long

    def take(self, order: Order) -> bool:
        """Keeps an order that is in a batch or is to go into one, and says whether it has."""
        step, request = order.ticket.step, order.request
        if call := self._book.calls.get(step):
            if call.is_charged:
                order.ticket.epoch, order.ticket.receipt = call.epoch, call.id
            (self.answered if call.is_charged else self._waiting)[step] = order
            return True
        if not self.wants(request):
            return False
        assert isinstance(request, ModelStep)
        self._gathered.setdefault(request.model, deque()).append(self._priced(order))
        self._arrivals, self._is_overdue = self._arrivals + 1, False
        return True

    def _priced(self, order: Order) -> Gathered:
        assert isinstance(order.request, ModelStep)
        price = self._live.plan.batch_price(order.request.model, True)
        request = order.request.model_copy(update={"price": price})
        return Gathered(order, request, request.worst_case() or Decimal(0))

    async def keep_time(self, is_busy: Callable[[], bool]) -> None:
        """Keeps slow steps elsewhere in the graph from holding back the calls that are ready."""
        while True:
            await workflow.wait_condition(
                lambda: bool(self._gathered) and not self._is_overdue and is_busy()
            )
            arrivals = self._arrivals
            await workflow.sleep(LINGER, summary="more calls for a batch")
            self._is_overdue = arrivals == self._arrivals

    @property
    def must_follow(self) -> bool:
        """Whether an earlier execution has left a batch to this one."""
        return bool(self._unfollowed())

    def follow(self) -> None:
        """Takes those batches over."""
        for name in self._unfollowed():
            self._followed[name] = asyncio.create_task(self._see_through(name))

    def next_model(self, is_quiet: bool) -> str | None:
        """A model whose calls can move. `is_quiet` says that no step could bring it another."""
        if self._live.journal.paused:
            return None
        for model, calls in self._gathered.items():
            if not (is_quiet or self._is_overdue or len(calls) >= MAX_CALLS):
                continue
            open = (x for x in self._book.batches.values() if not x.is_collected)
            if model in self._most_calls and any(batch.model == model for batch in open):
                continue
            if (counted := self._being_counted.get(model)) and self._counting.has(counted):
                continue
            fits = calls[0].worst_case <= self._budget.left
            fits = fits or bool(counted) or self._counting.is_worth(calls[0].order)
            if fits or _is_alone(calls) or (is_quiet and not self.hold_money):
                return model
        return None

    def send(self, model: str, write_notes: Callable[[], None]) -> None:
        """Sends as many of the model's calls as the budget and one batch hold."""
        calls = deque(x for x in self._gathered.pop(model) if not x.order.outcome.cancelled())
        if self._being_counted.pop(model, None):
            calls = deque(self._priced(each.order) for each in calls)
        if _is_alone(calls) or model in self._live_only:
            for each in calls:
                self._go_live(each.order)
            return
        uncounted = [each.order for each in calls if self._counting.is_worth(each.order)]
        if uncounted and sum(each.worst_case for each in calls) > self._budget.left:
            self._counting.start(uncounted[:MAX_CALLS])
            self._gathered[model], self._being_counted[model] = calls, uncounted[0]
            return
        chosen = self._those_that_fit(model, calls)
        if calls:
            self._gathered[model] = calls
        if chosen:
            self._begin(model, chosen, calls, write_notes)
        elif calls and not (self.hold_money or self._live.reserved_usd):
            shortfall = self._budget.shortfall(calls[0].order.ticket.node, calls[0].worst_case)
            self._live.end("over_budget", shortfall)

    def _those_that_fit(self, model: str, calls: deque[Gathered]) -> list[Gathered]:
        chosen, usd, room = list[Gathered](), self._budget.left, MAX_BYTES
        most = min(self._most_calls.get(model, MAX_CALLS), MAX_CALLS)
        while calls and len(chosen) < most and room > 0 and calls[0].worst_case <= usd:
            chosen.append(call := calls.popleft())
            usd -= call.worst_case
            room -= call.request.input_bound() + sum(x.size for x in call.request.new_images)
        return chosen

    def _begin(
        self,
        model: str,
        chosen: list[Gathered],
        rest: deque[Gathered],
        write_notes: Callable[[], None],
    ) -> None:
        name, reserved = workflow.uuid4().hex, sum(x.worst_case for x in chosen)
        calls = [
            BatchedCall(
                id=f"{name}-{number}",
                step=each.order.ticket.step,
                epoch=each.order.ticket.epoch,
                reserved_usd=each.worst_case,
            )
            for number, each in enumerate(chosen)
        ]
        is_short = rest and rest[0].worst_case > self._budget.left - reserved
        batch = OpenBatch(
            name=name,
            model=model,
            calls=len(calls),
            sent_at=self._live.now(),
            reserved_usd=Decimal(reserved),
            held_back=len(rest) if is_short else 0,
        )
        for older in [x for x in self._book.batches.values() if x.model == model and x.held_back]:
            self._live.note(Note(batch=BatchNote(batch=older.model_copy(update={"held_back": 0}))))
        self._live.note(Note(batch=BatchNote(batch=batch, calls=calls)))
        write_notes()  # in the task that starts the activity, so that history has both or neither
        for each in chosen:
            self.take(each.order)
        requests = {call.id: each.request for call, each in zip(calls, chosen, strict=True)}
        message = SendBatch(batch=batch, calls=requests, budget_usd=self._live.plan.budget_usd)
        sending = start_lifecycle_call(message, batch.title, BatchNews, ONLY_RETRY_UNSENT)
        self.sending.add(name)
        self._followed[name] = asyncio.create_task(self._see_through(name, sending))

    async def _see_through(self, name: str, sending: asyncio.Future[Any] | None = None) -> None:
        if sending:
            self._hear(name, await self._news_from(sending, until_the_end=True))
            self.sending.discard(name)
        while batch := self._book.batches.get(name):
            if batch.is_stopping != (is_stopping := bool(self._live.ending)):
                batch = batch.model_copy(update={"is_stopping": is_stopping})
                self._live.note(Note(batch=BatchNote(batch=batch)))
            retry = WHILE_STOPPING if is_stopping else UNTIL_DONE
            following = start_lifecycle_call(
                FollowBatch(batch=batch), batch.title, BatchNews, retry
            )
            news = await self._news_from(following, until_the_end=not is_stopping)
            self._hear(name, news)
            if news.end if news else is_stopping:
                return
            if not (news or self._live.ending):  # somebody has failed the activity by hand
                await workflow.sleep(LINGER, summary="before following a batch again")

    async def _news_from(
        self, handle: asyncio.Future[Any], until_the_end: bool
    ) -> BatchNews | None:
        """None if the activity has failed, or with `until_the_end` once the run is ending."""
        await workflow.wait_condition(
            lambda: handle.done() or (until_the_end and bool(self._live.ending))
        )
        handle.cancel()
        await workflow.wait([handle])
        with suppress(ActivityError):
            return None if handle.cancelled() else handle.result()
        return None

    def _hear(self, name: str, news: BatchNews | None) -> None:
        batch = self._book.batches[name]
        if news is None or (news.id == batch.id and not news.end):
            return
        batch = batch.model_copy(update={"id": news.id})
        steps = [call.step for call in self._book.calls.values() if call.batch == name]
        self._live.note(Note(batch=BatchNote(batch=batch, end=news.end)))
        if news.end and not batch.is_collected:
            self._learn(batch, news.end)
            for order in filter(None, (self._waiting.pop(step, None) for step in steps)):
                if not self.take(order):
                    self._go_live(order)

    def _learn(self, batch: OpenBatch, end: BatchEnd) -> None:
        model = batch.model
        if end.costs:
            self._unsent[model] = 0
            if model in self._most_calls:
                self._most_calls[model] *= 2
        elif end.has_no_api:
            self._live_only.add(model)
        elif end.was_too_large and batch.calls > 1:
            self._most_calls[model] = batch.calls // 2
        elif end.error:
            self._unsent[model] += 1
        if self._unsent[model] >= MAX_UNSENT:
            self._live.end(
                "failed",
                f"{MAX_UNSENT} batches in a row were not taken for {model}. {end.error} "
                f"Finished work is kept. To go on: {self._live.resume_command}",
            )

    def _unfollowed(self) -> list[str]:
        return [name for name in self._book.batches if name not in self._followed]


def _is_alone(calls: deque[Gathered]) -> bool:
    """Half the price of one call is not worth a day, unless its node says so."""
    return len(calls) == 1 and not calls[0].request.batch
