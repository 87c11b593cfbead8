"""The versions of memory's tables."""

import json
import re
from itertools import groupby
from typing import Any

import sqlalchemy as sa

from smythe_temporal.memory.spec import TURN_ID, TURN_NODE
from smythe_temporal.memory.tables import Row, entries, fields_of, links, scopes, turns
from smythe_temporal.storage.database import Schema


def _add_authors_and_secrets(sql: sa.Connection) -> None:
    if sa.inspect(sql).has_table(turns.name):
        return  # the first migration has just made the tables as they are now
    for column in (scopes.c.secret, entries.c.run, entries.c.revision, entries.c.inherited):
        definition = sa.schema.CreateColumn(column).compile(sql)
        sql.exec_driver_sql(f"ALTER TABLE {column.table.name} ADD COLUMN {definition}")
    for index in entries.indexes:
        index.create(sql, checkfirst=True)
    old_links = sa.Table(links.name, sa.MetaData(), autoload_with=sql)
    rows = [{**row._asdict(), "kind": row.relationship} for row in sql.execute(old_links.select())]
    old_links.drop(sql)
    links.create(sql)
    if rows:
        sql.execute(links.insert(), rows)
    turns.create(sql)
    _find_turns(sql)
    _find_what_was_sent_back(sql)
    _find_what_was_inherited(sql)


def _find_turns(sql: sa.Connection) -> None:
    """What an agent or a caller wrote is no run's. The rest is traced when its run is deleted."""
    in_sessions = sa.select(entries.c.source, scopes.c.tenant, scopes.c.sub_tenant).distinct()
    found = in_sessions.where(entries.c.scope == scopes.c.id, entries.c.session != "")
    sources = [""]
    for source, tenant, sub_tenant in sql.execute(found).all():
        if turn := re.fullmatch(f"({TURN_ID})/{TURN_NODE}", source):
            sql.execute(turns.insert().values(run=turn[1], tenant=tenant, sub_tenant=sub_tenant))
            sources.append(source)
    for source in (entries.c.source, links.c.written_by):
        table = source.table
        each = table.update().where(table.c.run.is_(None), source == sa.bindparam("name"))
        sql.execute(each.values(run=""), [{"name": name} for name in sources])


def _find_what_was_sent_back(sql: sa.Connection) -> None:
    """It was marked as superseded, and must not come back when a newer version is deleted."""
    other = entries.alias()
    alike = (other.c.scope == entries.c.scope) & (other.c.subject == entries.c.subject)
    outdone = sa.exists().where(alike, other.c.state != "superseded", other.c.at >= entries.c.at)
    redone = sa.exists().where(alike, other.c.source == entries.c.source, other.c.at > entries.c.at)
    of_a_run = entries.update().where(entries.c.state == "superseded", entries.c.run.is_(None))
    sql.execute(of_a_run.where(~outdone | redone).values(state="withdrawn"))


def _find_what_was_inherited(sql: sa.Connection) -> None:
    """It was not noted, so a property that equals the last version's is taken to come from it."""
    facts = entries.select().where(entries.c.layer == "semantic", entries.c.state != "withdrawn")
    rows = sql.execute(facts.order_by("scope", "subject", "at", "number")).all()
    for _, versions in groupby(rows, lambda row: (row.scope, row.subject)):
        before: dict[str, Any] = {}
        for row in versions:
            fields = fields_of(row.text, json.loads(row.properties))
            same = [name for name in fields if name in before and fields[name] == before[name]]
            if fields == before:  # it said something, so it repeated the text
                same = [name for name in same if name != "text"]
            if same:
                _set_inherited(sql, row, same)
            before = fields


def _set_inherited(sql: sa.Connection, row: Row, names: list[str]) -> None:
    own = entries.update().where(entries.c.scope == row.scope, entries.c.number == row.number)
    sql.execute(own.values(inherited=json.dumps(names)))


SCHEMA = Schema("memory", [scopes.metadata.create_all, _add_authors_and_secrets])
