"""Several pieces of one node's work, side by side."""

import asyncio
from collections.abc import Awaitable, Iterable
from contextvars import ContextVar
from typing import TypeVar

from smythe_temporal.engine.failures import NodeFailure

T = TypeVar("T")

seconds_worked: ContextVar[float] = ContextVar("seconds_worked", default=0)
"""By the attempt so far. Of pieces that run side by side, only the longest counts."""


async def together(work: Iterable[Awaitable[T]]) -> list[T]:
    """A failure waits for the rest, so that no step of one attempt outlives it."""
    failures: list[NodeFailure] = []
    results: dict[int, T] = {}

    async def guarded(number: int, piece: Awaitable[T]) -> float:
        try:
            results[number] = await piece
        except NodeFailure as failure:
            failures.append(failure)
        return seconds_worked.get()

    seconds = await asyncio.gather(*(guarded(*each) for each in enumerate(work)))
    seconds_worked.set(max(seconds, default=seconds_worked.get()))
    if failures:
        raise max(failures, key=lambda failure: failure.stops_the_run)
    return [results[number] for number in sorted(results)]
