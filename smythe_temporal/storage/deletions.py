"""Deletions that have begun, so that the next one finishes any that was cut off."""

from dataclasses import asdict, dataclass, fields

import sqlalchemy as sa

from smythe_temporal.storage.database import Database, Schema, insert

_BEGUN = sa.Table(
    "deletions",
    sa.MetaData(),
    sa.Column("place", sa.Text, primary_key=True),
    sa.Column("folder", sa.Text, primary_key=True),
    sa.Column("id", sa.Text),
    sa.Column("tenant", sa.Text),
    sa.Column("execution", sa.Text),
    sa.Column("key", sa.Text),
    sa.Column("keep_memory", sa.Boolean, nullable=False),
)
SCHEMA = Schema("deletions", [_BEGUN.create])


@dataclass(frozen=True)
class Tombstone:
    """All that is needed to finish deleting a run that can no longer be read."""

    folder: str
    id: str | None
    tenant: str | None
    execution: str | None
    key: str | None
    """The ledger's. With `execution`, it tells the run from a later one of the same id."""
    keep_memory: bool


class Deletions:
    """The tombstones of one `place`: a store and a namespace."""

    def __init__(self, database: Database, place: str) -> None:
        self._database, self._place = database, place

    async def begin(self, tombstone: Tombstone) -> None:
        """Records that a run is about to be deleted."""
        row = {"place": self._place, **asdict(tombstone)}

        def work(sql: sa.Connection) -> None:
            new = insert(sql, _BEGUN).values(row)
            sql.execute(new.on_conflict_do_update(index_elements=["place", "folder"], set_=row))

        await self._database.write(SCHEMA, work)

    async def begun(self) -> dict[str, Tombstone]:
        """Returns the tombstones by folder."""
        columns = [_BEGUN.c[field.name] for field in fields(Tombstone)]
        query = sa.select(*columns).filter_by(place=self._place)
        rows = await self._database.read(SCHEMA, lambda sql: sql.execute(query).all())
        return {row.folder: Tombstone(*row) for row in rows}

    async def end(self, folder: str) -> None:
        """Removes a tombstone."""
        statement = _BEGUN.delete().filter_by(place=self._place, folder=folder)
        await self._database.write(SCHEMA, lambda sql: sql.execute(statement))
