"""Has a provider count the tokens of calls that would not fit the budget at a token for a byte."""

import asyncio
from collections.abc import Iterable
from decimal import Decimal

from temporalio.common import RetryPolicy

from smythe_temporal.engine.lifecycle import start_lifecycle_call
from smythe_temporal.engine.orders import Order
from smythe_temporal.spec.lifecycle import CountTokens, TokenCounts
from smythe_temporal.spec.steps import ModelStep

WORTH_COUNTING_BYTES = 8000
A_FEW_TIMES = RetryPolicy(maximum_attempts=3)


class Counting:
    """The counts of one execution. They are free, so none is journaled: the next one asks again."""

    def __init__(self) -> None:
        self._steps: set[str] = set()

    def has(self, order: Order) -> bool:
        """Whether the order's count is awaited."""
        return order.ticket.step in self._steps

    def is_worth(self, order: Order) -> bool:
        """Whether the order has had no count, and one could lower its worst case by much."""
        request = order.request
        if not isinstance(request, ModelStep) or request.counted or not order.worst_case:
            return False
        return request.output == "text" and request.input_bound() >= WORTH_COUNTING_BYTES

    def start(self, orders: Iterable[Order]) -> None:
        """Asks for the orders' counts, which lower their worst cases once they are there."""
        asked = [(each, each.request) for each in orders if isinstance(each.request, ModelStep)]

        def take(handle: asyncio.Future[TokenCounts]) -> None:
            bounds = {} if handle.cancelled() or handle.exception() else handle.result().bounds
            for number, (order, request) in enumerate(asked):
                counted = bounds.get(number) or request.input_bound()
                order.request = request.model_copy(update={"counted": counted})
                order.worst_case = order.request.worst_case() or Decimal(0)
                self._steps.discard(order.ticket.step)

        self._steps.update(order.ticket.step for order, _ in asked)
        message = CountTokens(calls=[request for _, request in asked])
        handle = start_lifecycle_call(message, "count tokens", TokenCounts, A_FEW_TIMES)
        handle.add_done_callback(take)
