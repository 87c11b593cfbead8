"""One tenant's runs, a page at a time, in a time that does not grow with the namespace.

An index names the runs of a page. What is shown of each then comes from Temporal, so a row that is
out of date can never show a deleted run, or another tenant's.
"""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

from temporalio.client import WorkflowExecution
from temporalio.service import RPCError

from smythe_temporal.client.inventory import for_each
from smythe_temporal.client.listing import brought_up_to_date, matcher, words_of
from smythe_temporal.client.status import describe, is_a_repeat, summary_of
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.errors import BadInput, SmytheError
from smythe_temporal.spec.retention import is_within
from smythe_temporal.spec.state import OPEN, RunState, RunStatus
from smythe_temporal.storage.errors import MissingKey
from smythe_temporal.storage.run_index import UNENDED, Entry, RunIndex
from smythe_temporal.worker.temporal_calls import ALL_RUNS, OPEN_RUNS, has_history

OVERLAP = timedelta(minutes=1)
"""Temporal's listings lag, and its clock is not ours, so each look goes back this far."""
LOOK_EVERY_S, LOOKS_TO_A_REBUILD = 30, 120
BATCH = 200

log = logging.getLogger(__name__)


class _Seen(NamedTuple):
    entry: Entry
    events: int


class Directory:
    """Finds runs through the index, which it keeps up with Temporal."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._index = RunIndex(connection.settings.database(), connection.place)
        self._catching_up = asyncio.Lock()
        self._open: dict[str, tuple[tuple[str, int], RunState]] = {}
        """Reading a history is slow, so an open run's row is kept until that history grows."""
        self._unread: set[str] = set()
        """The runs that could not be read at the last try, as while the store was down."""

    async def find(
        self,
        tenant: str,
        status: RunStatus | None = None,
        search: str = "",
        offset: int = 0,
        limit: int | None = None,
    ) -> list[RunState]:
        """Returns runs of the tenant and its parts, newest first, without nodes or outputs."""
        page = slice(offset, limit and offset + limit)
        if status in OPEN:
            found = await self.open_runs(tenant, search)
            return [state for state in found if state.status == status][page]
        found = await self._found(tenant, status, search, page)
        return [state for state in found if status in (None, state.status)]

    async def open_runs(self, tenant: str, search: str = "") -> list[RunState]:
        """Returns all of the tenant's runs that have yet to end, newest first."""
        found = await self._found(tenant, UNENDED, search, slice(None))
        return [state for state in found if state.is_open]

    async def catch_up(self) -> None:
        """Enters the runs that have begun or ended since the last look."""
        async with self._catching_up:
            now, last = datetime.now(UTC), await self._index.complete_until()
            if last is None:
                await self.rebuild()
            else:
                since = (min(last, now) - OVERLAP).isoformat()
                await self._enter_news(f"{OPEN_RUNS} AND StartTime > '{since}'")
                ended = f"ExecutionStatus != 'Running' AND CloseTime > '{since}'"
                await self._enter_news(f"{ALL_RUNS} AND {ended}")
            if last is None or abs(now - last) > OVERLAP / 10:
                await self._index.mark_complete(now)

    async def rebuild(self) -> None:
        """Compares the whole index with Temporal, and mends whatever differs."""
        known = await self._index.known()
        await self._enter([*known.keys() - await self._enter_news(ALL_RUNS)])

    async def keep_up(self) -> None:
        """Does for ever, in the background, the work that would otherwise fall to a list."""
        while True:
            for look in range(LOOKS_TO_A_REBUILD):
                try:
                    await self.catch_up()
                    await self._enter([*self._unread])
                    if look == 0:  # for what Temporal listed late, and what it has let expire
                        await self.rebuild()
                except (SmytheError, RPCError) as error:
                    log.warning("The index of runs is behind. %s", error)
                await asyncio.sleep(LOOK_EVERY_S)

    async def _found(
        self, tenant: str, status: str | None, search: str, part: slice
    ) -> list[RunState]:
        await self.catch_up()
        wanted = matcher(search)
        while True:
            ids = await self._index.ids(tenant, status, wanted, part)
            seen = await for_each(ids, self._look_at)
            unread = [id for id, each in zip(ids, seen, strict=True) if each is None]
            if not await self._forget_if_gone(unread):
                break
        own = [
            each
            for each in filter(None, seen)
            if is_within(each.entry.state.tenant, tenant) and wanted(each.entry.words)
        ]
        return await for_each(own, self._row)

    async def _row(self, seen: _Seen) -> RunState:
        summary, version = seen.entry.state, (seen.entry.execution, seen.events)
        if not summary.is_open:
            return summary
        kept = self._open.get(summary.id)
        if kept is None or kept[0] != version:
            kept = version, await brought_up_to_date(self._connection, summary)
            if kept[1] is not summary:  # which stands in while the history cannot be read
                self._open[summary.id] = kept
        return kept[1]

    async def _enter_news(self, query: str) -> set[str]:
        """Returns the ids of all that the query lists."""
        newest: dict[str, WorkflowExecution] = {}
        async for run in self._connection.client.list_workflows(query):
            if not is_a_repeat(run) and run.start_time >= newest.get(run.id, run).start_time:
                newest[run.id] = run
        versions = {id: (run.run_id, run.close_time is None) for id, run in newest.items()}
        listed = list(versions)
        for at in range(0, len(listed), BATCH):
            known = await self._index.known(ids := listed[at : at + BATCH])
            await self._enter([id for id in ids if known.get(id) != versions[id]])
        return set(listed)

    async def _enter(self, ids: Sequence[str]) -> None:
        await self._index.enter([each.entry for each in await for_each(ids, self._look_at) if each])
        for id in ids:
            self._open.pop(id, None)
        await self._forget_if_gone(ids)  # last, since a deletion may have come just before the row

    async def _forget_if_gone(self, ids: Sequence[str]) -> list[str]:
        """A run that only cannot be read keeps its row, since its key or store may come back."""
        kept = await for_each(ids, partial(has_history, self._connection.client))
        gone = [id for id, is_kept in zip(ids, kept, strict=True) if not is_kept]
        for id in gone:
            self._open.pop(id, None)
            self._unread.discard(id)
        await self._index.forget(gone)
        return gone

    async def _look_at(self, id: str) -> _Seen | None:
        """None for a run that is gone, or whose tenant cannot be read."""
        try:
            with suppress(BadInput, ValueError):  # another kind of workflow, or a damaged seal
                if run := await describe(self._connection, id):
                    state = await summary_of(self._connection, run)
                    if state.tenant:
                        self._unread.discard(id)
                        return _Seen(Entry(state, run.run_id, words_of(state)), run.history_length)
        except MissingKey as error:
            if id not in self._unread:
                log.warning("The run %r is left out of lists. %s", id, error)
        self._unread.add(id)
        return None
