"""Which runs each tenant has, in order, so that a list reads only its own page.

It only points to runs. Temporal holds their state, and every row can be made again from there.
"""

from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import islice
from typing import NamedTuple

import sqlalchemy as sa

from smythe_temporal.spec.state import RunState
from smythe_temporal.storage.database import Database, Schema, insert

UNENDED = "open"
"""Stands for every status of a run that has yet to end, since no listing tells them apart."""

_TABLES = sa.MetaData()
_RUNS = sa.Table(
    "run_index",
    _TABLES,
    sa.Column("place", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("top", sa.Text, nullable=False),  # the tenant, without its part
    sa.Column("tenant", sa.Text, nullable=False),
    sa.Column("started", sa.Double, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("execution", sa.Text, nullable=False),
    sa.Column("words", sa.LargeBinary, nullable=False),
    sa.Index("run_index_by_time", "place", "top", "started"),
    sa.Index("run_index_by_status", "place", "top", "status", "started"),
)
_MARKS = sa.Table(
    "run_index_marks",
    _TABLES,
    sa.Column("place", sa.Text, primary_key=True),
    sa.Column("at", sa.Text, nullable=False),
)
SCHEMA = Schema("run_index", [_TABLES.create_all])


class Entry(NamedTuple):
    """A run, as it stood in one execution."""

    state: RunState
    execution: str
    words: str
    """What a search looks through."""


class RunIndex:
    """The index of one `place`: a store and a namespace."""

    def __init__(self, database: Database, place: str) -> None:
        self._database, self._place = database, place

    async def enter(self, entries: Sequence[Entry]) -> None:
        """Adds these runs, or brings their rows up to date."""

        def work(sql: sa.Connection) -> None:
            for state, execution, words in entries:
                row = {
                    "place": self._place,
                    "id": state.id,
                    "top": state.tenant.partition("/")[0],
                    "tenant": state.tenant,
                    "started": state.started_at.timestamp() if state.started_at else 0,
                    "status": UNENDED if state.is_open else state.status,
                    "execution": execution,
                    "words": self._database.conceal(words, f"run:{state.id}"),
                }
                new = insert(sql, _RUNS).values(row)
                sql.execute(new.on_conflict_do_update(index_elements=["place", "id"], set_=row))

        if entries:
            await self._database.write(SCHEMA, work)

    async def forget(self, ids: Sequence[str]) -> None:
        """Erases the rows of these runs."""

        def work(sql: sa.Connection) -> None:
            for id in ids:
                sql.execute(_RUNS.delete().filter_by(place=self._place, id=id))

        if ids:
            await self._database.write(SCHEMA, work)

    async def known(self, ids: Sequence[str] | None = None) -> dict[str, tuple[str, bool]]:
        """Returns the execution of each of these runs, or of all, and whether it was open."""
        query = sa.select(_RUNS.c.id, _RUNS.c.execution, _RUNS.c.status)
        query = query.filter_by(place=self._place)
        query = query if ids is None else query.where(_RUNS.c.id.in_(ids))
        rows = await self._database.read(SCHEMA, lambda sql: sql.execute(query).all())
        return {row.id: (row.execution, row.status == UNENDED) for row in rows}

    async def ids(
        self, tenant: str, status: str | None, wanted: Callable[[str], bool], part: slice
    ) -> list[str]:
        """Returns a part of the runs whose words are wanted, newest first."""
        query = (
            sa.select(_RUNS.c.id, _RUNS.c.words)
            .filter_by(place=self._place, top=tenant.partition("/")[0])
            .where(sa.func.substr(_RUNS.c.tenant + "/", 1, len(tenant) + 1) == f"{tenant}/")
            .order_by(_RUNS.c.started.desc())
            .execution_options(yield_per=200)
        )
        query = query.filter_by(status=status) if status else query

        def may_match(id: str, stored: bytes) -> bool:
            """The words may be encrypted, so SQL cannot search them, and their key may be gone."""
            words = self._database.reveal(stored, f"run:{id}")
            return words is None or wanted(words)

        def work(sql: sa.Connection) -> list[str]:
            with sql.execute(query) as rows:
                found = (row.id for row in rows if may_match(row.id, row.words))
                return list(islice(found, part.start, part.stop))

        return await self._database.read(SCHEMA, work)

    async def complete_until(self) -> datetime | None:
        """Returns when the index last caught up with Temporal, if it ever has."""
        query = sa.select(_MARKS.c.at).filter_by(place=self._place)
        at = await self._database.read(SCHEMA, lambda sql: sql.scalar(query))
        return datetime.fromisoformat(at) if at else None

    async def mark_complete(self, until: datetime) -> None:
        """Records that the index has all that Temporal listed at this time."""
        row = {"place": self._place, "at": until.isoformat()}

        def work(sql: sa.Connection) -> None:
            new = insert(sql, _MARKS).values(row)
            sql.execute(new.on_conflict_do_update(index_elements=["place"], set_=row))

        await self._database.write(SCHEMA, work)
