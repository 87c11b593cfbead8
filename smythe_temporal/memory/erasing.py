"""Deletes whole scopes."""

from collections.abc import Collection

import sqlalchemy as sa

from smythe_temporal.memory.tables import entries, links, scopes, terms, vectors, writes


def erase(sql: sa.Connection, which: sa.ColumnElement[bool]) -> int:
    """Deletes these scopes with all that they hold, and returns how many entries that was."""
    ids = sql.scalars(scopes.delete().where(which).returning(scopes.c.id)).all()
    for table in (terms, vectors, links, writes):
        sql.execute(table.delete().where(table.c.scope.in_(ids)))
    return sql.execute(entries.delete().where(entries.c.scope.in_(ids))).rowcount


def erase_empty(sql: sa.Connection, among: Collection[int]) -> None:
    """Deletes those of these scopes that hold no entry, and any that never held one."""
    candidates = scopes.c.id.in_(among) | (scopes.c.last_number == 0)
    # Locked first, so that the test below sees what a writer has just added.
    sql.execute(sa.select(scopes.c.id).where(candidates).order_by("id").with_for_update())
    erase(sql, candidates & ~sa.exists().where(entries.c.scope == scopes.c.id))
