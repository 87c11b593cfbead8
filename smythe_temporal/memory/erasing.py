"""Deleting so that nothing is left."""

from typing import Any

import sqlalchemy as sa

from smythe_temporal.memory.tables import entries, links, scopes, terms, vectors, within, writes
from smythe_temporal.spec.memory import TenantScope


def erase(sql: sa.Connection, scope: TenantScope) -> int:
    ids = sql.scalars(scopes.delete().where(within(scope)).returning(scopes.c.id)).all()
    for table in (terms, vectors, links, writes):
        sql.execute(table.delete().where(table.c.scope.in_(ids)))
    return sql.execute(entries.delete().where(entries.c.scope.in_(ids))).rowcount


def scrub(sql: sa.Connection) -> None:
    """SQLite zeroes a deleted row, but not its old copies in split pages and in the log."""
    if sql.dialect.name == "sqlite":
        driver: Any = sql.connection.driver_connection
        driver.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")  # outside the transaction
