"""Several pieces of one node's work, side by side."""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import TypeVar

from smythe_temporal.engine.failures import NodeFailure

T = TypeVar("T")


async def together(work: Iterable[Awaitable[T]]) -> list[T]:
    """A failure waits for the rest, so that no step of one attempt outlives it."""
    failures: list[NodeFailure] = []
    results: dict[int, T] = {}

    async def guarded(number: int, piece: Awaitable[T]) -> None:
        try:
            results[number] = await piece
        except NodeFailure as failure:
            failures.append(failure)

    await asyncio.gather(*(guarded(*each) for each in enumerate(work)))
    if failures:
        raise failures[0]
    return [results[number] for number in sorted(results)]
