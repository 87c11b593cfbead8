"""Every run that Temporal or the store still has, and what runs have cost."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Container, Iterable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import TypeVar

from temporalio.client import WorkflowExecution

from smythe_temporal.client.status import state_of
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.retention import Spend, dimensions_of, is_within
from smythe_temporal.storage.errors import StoreError
from smythe_temporal.storage.ledger import Ledger, Line, key_of, lines_of
from smythe_temporal.storage.values import Values, safe_name
from smythe_temporal.worker.temporal_calls import ALL_RUNS

AT_ONCE = 8

T = TypeVar("T")
R = TypeVar("R")

log = logging.getLogger(__name__)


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
    found = [run async for run in connection.client.list_workflows(ALL_RUNS)]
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


async def spend(
    connection: Connection, by: str | Iterable[str] = "tenant", tenant: str | None = None
) -> list[Spend]:
    """Totals the cost of every run, or of a tenant's and its parts', in order of `by`."""
    dimensions, ledger = dimensions_of(by), Ledger(connection.settings.database())
    still_open = await _catch_up(connection, ledger)
    lines = [line for line in await ledger.lines() if line.key not in still_open]
    totals: dict[tuple[str, ...], Decimal] = defaultdict(Decimal)
    for line in [*lines, *(line for each in still_open.values() for line in each)]:
        if line.cost_usd and is_within(line.tenant, tenant):
            totals[tuple(getattr(line, name) for name in dimensions)] += line.cost_usd
    return [
        Spend(cost_usd=cost, **{k: v or None for k, v in zip(dimensions, group, strict=True)})
        for group, cost in sorted(totals.items())
    ]


async def _catch_up(connection: Connection, ledger: Ledger) -> dict[str, list[Line]]:
    """Enters the closed runs that no worker has, and returns the lines of the open ones by key."""
    recorded, unreadable = await ledger.recorded(), Counter[str]()
    still_open: dict[str, list[Line]] = {}

    async def enter(run: StoredRun) -> None:
        execution = run.latest.run_id if run.latest else None
        if run.id is None or (run.latest and run.latest.close_time and execution in recorded):
            return
        try:
            state = await state_of(connection, run.id)
        except BadInput:  # its folder has no record, or it has just been deleted
            return
        except (StoreError, ValueError) as error:
            unreadable[
                str(error) if isinstance(error, StoreError) else "Their records are damaged."
            ] += 1
            return
        if state.is_open:
            still_open[key_of(state)] = lines_of(state)
        else:
            await ledger.record(state, execution)

    await for_each(await stored_runs(connection, skip=recorded), enter)
    for reason, count in unreadable.items():
        log.warning("Runs whose cost may be left out: %d. %s", count, reason)
    return still_open
