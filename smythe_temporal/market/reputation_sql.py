"""Reputation in SQLite or PostgreSQL. It is apart because SQLAlchemy is slow to load."""

from collections.abc import Sequence

import sqlalchemy as sa

from smythe_temporal.market.reputation import OVERALL, Change, ReputationStore, Standings
from smythe_temporal.spec.base import digest
from smythe_temporal.storage.database import IN_MEMORY, Database, Schema, insert

_TABLES = sa.MetaData()
_STANDINGS = sa.Table(
    "smythe_reputation",
    _TABLES,
    sa.Column("tenant", sa.Text, primary_key=True),
    sa.Column("category", sa.Text, primary_key=True),  # hashed: it may be a word of a task
    sa.Column("standings", sa.Text, nullable=False),
)
_COUNTED = sa.Table(
    "smythe_reputation_counted",
    _TABLES,
    sa.Column("tenant", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
)


def _hash_categories(connection: sa.Connection) -> None:
    for tenant, category, _ in connection.execute(_STANDINGS.select()).all():
        row = _STANDINGS.update().filter_by(tenant=tenant, category=category)
        connection.execute(row.values(category=digest(tenant, category)))


_SCHEMA = Schema("reputation", [_TABLES.create_all, _hash_categories])


class Reputation(ReputationStore):
    """A reputation store in SQL: in memory, unless it is given a database or the URL of one."""

    def __init__(self, database: Database | str = IN_MEMORY) -> None:
        self._database = Database(database) if isinstance(database, str) else database

    def standings(self, category: str = OVERALL, *, tenant: str = "default") -> Standings:
        """Returns every agent's record in a category, or overall."""
        with self._database.transaction(_SCHEMA, writes=False) as connection:
            query = sa.select(_STANDINGS.c.standings).where(_row(tenant, category))
            return Standings.model_validate_json(connection.scalar(query) or "{}")

    def _apply(
        self, tenant: str, categories: Sequence[str], key: str | None, change: Change
    ) -> bool:
        with self._database.transaction(_SCHEMA) as connection:
            if key is not None and not _add(connection, _COUNTED, tenant=tenant, key=key):
                return False
            for category in categories:
                # A row that does not exist yet could not be locked.
                hashed = digest(tenant, category)
                _add(connection, _STANDINGS, tenant=tenant, category=hashed, standings="{}")
                row = _row(tenant, category)
                locked = sa.select(_STANDINGS.c.standings).where(row).with_for_update()
                new = change(Standings.model_validate_json(connection.scalars(locked).one()))
                update = sa.update(_STANDINGS).where(row).values(standings=new.model_dump_json())
                connection.execute(update)
        return True


def _row(tenant: str, category: str) -> sa.ColumnElement[bool]:
    return sa.and_(_STANDINGS.c.tenant == tenant, _STANDINGS.c.category == digest(tenant, category))


def _add(connection: sa.Connection, table: sa.Table, **row: str) -> bool:
    statement = insert(connection, table).values(row).on_conflict_do_nothing()
    return connection.scalar(statement.returning(table.c.tenant)) is not None
