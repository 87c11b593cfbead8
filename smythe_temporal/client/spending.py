"""What runs have cost, whether they are open, finished or deleted."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable
from decimal import Decimal

from smythe_temporal.client.inventory import StoredRun, for_each, stored_runs
from smythe_temporal.client.status import state_of
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.retention import Spend, dimensions_of, is_within
from smythe_temporal.storage.errors import StoreError
from smythe_temporal.storage.ledger import Ledger, Line, key_of, lines_of

log = logging.getLogger(__name__)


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
