"""Every run that Temporal or the store still has, and a way to go through many."""

import asyncio
from collections.abc import Awaitable, Callable, Container, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from temporalio.client import WorkflowExecution

from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.request import WORKFLOW_TYPE
from smythe_temporal.storage.errors import StoreError
from smythe_temporal.storage.values import Values, safe_name

AT_ONCE = 8

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class StoredRun:
    """A run, as far as a listing tells. Listings lag, so describe it before changing it."""

    id: str | None
    """None for a folder whose record is missing or unreadable, and whose name does not tell."""
    values: Values
    latest: WorkflowExecution | None = None
    """None once its history has expired."""


async def stored_runs(connection: Connection, skip: Container[str] = ()) -> list[StoredRun]:
    """Lists the runs, but for those with no history whose folders are named in `skip`."""
    query = f"WorkflowType = '{WORKFLOW_TYPE}' AND ExecutionStatus != 'ContinuedAsNew'"
    found = [run async for run in connection.client.list_workflows(query)]
    newest = {run.id: run for run in sorted(found, key=lambda run: run.start_time)}
    listed = [StoredRun(id, connection.store.of(id), run) for id, run in newest.items()]
    names = {run.values.name for run in listed}
    others = [x for x in await connection.store.runs() if not (x.name in names or x.name in skip)]
    return [*await for_each(others, _identified), *listed]


async def for_each(items: Iterable[T], work: Callable[[T], Awaitable[R]]) -> list[R]:
    """Returns the results in order, working on a few at a time. An error comes after the rest."""
    slots = asyncio.Semaphore(AT_ONCE)

    async def one(item: T) -> R:
        async with slots:
            return await work(item)

    tasks = [asyncio.ensure_future(one(item)) for item in items]
    await asyncio.gather(*tasks, return_exceptions=True)
    return [task.result() for task in tasks]


async def _identified(values: Values) -> StoredRun:
    with suppress(StoreError, ValueError):
        if record := await values.read_record():
            return StoredRun(record.state.id, values)
    plain = values.name.rpartition("-")[0]
    return StoredRun(plain if safe_name(plain) == values.name else None, values)
