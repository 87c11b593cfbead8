"""Memory's tables, the same on SQLite and PostgreSQL, with their shared queries and migrations.

The full-text index is a plain table. The databases' own would rank differently from each other,
weigh a word by other tenants' texts, and in SQLite keep the words of a deleted entry.
"""

import json
import re
from collections.abc import Collection
from datetime import UTC, datetime
from itertools import groupby
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from smythe_temporal.memory.spec import TURN_ID, TURN_NODE, Entry, TenantScope
from smythe_temporal.storage.database import Schema

if TYPE_CHECKING:
    from smythe_temporal.memory.cipher import Cipher

Row = sa.Row[Any]

VERSIONED = ("semantic", "procedural", "prospective")
"""The layers in which an entry supersedes the last one of its label."""
CONTENT = ("label", "properties", "text", "inherited")
"""The columns of `entries` that a key encrypts."""

_tables = sa.MetaData()


def _key(name: str, type: type[sa.types.TypeEngine[Any]] = sa.Integer) -> sa.Column[Any]:
    return sa.Column(name, type, primary_key=True, autoincrement=False)


def _column(name: str, type: type[sa.types.TypeEngine[Any]] = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, type, nullable=False)


def _authorship() -> list[sa.Column[Any]]:
    """`run` is empty for what goes with no run, and null for what has yet to be traced to one."""
    revision = sa.Column("revision", sa.Integer, nullable=False, server_default="0")
    return [sa.Column("run", sa.Text), revision]


scopes = sa.Table(
    "memory_scopes",
    _tables,
    sa.Column("id", sa.Integer, primary_key=True),
    _column("tenant"),
    _column("sub_tenant"),
    _column("last_number", sa.Integer),
    _column("indexed", sa.Integer),  # how many entries have terms
    _column("length", sa.BigInteger),  # and how many terms they have in all
    sa.Column("secret", sa.LargeBinary),  # null while the scope is in clear
    sa.UniqueConstraint("tenant", "sub_tenant"),
    sqlite_autoincrement=True,  # a process keeps vectors by this id, so none is used twice
)
entries = sa.Table(
    "memory_entries",
    _tables,
    _key("scope"),
    _key("number"),
    _column("id"),
    _column("layer"),
    _column("subject"),  # shared by the versions of a fact, and by the pieces of a turn
    _column("state"),
    _column("at", sa.Double),
    sa.Column("due_at", sa.Double),
    _column("session"),
    sa.Column("position", sa.BigInteger),  # a session's episodes have consecutive ones
    _column("source"),
    _column("label"),
    _column("properties"),
    _column("text"),
    sa.Column("inherited", sa.Text, nullable=False, server_default="[]"),  # names, from `fields_of`
    *_authorship(),
    sa.Index("memory_entries_by_run", "run", "source"),
    sa.Index("memory_entries_by_id", "scope", "id", unique=True),
    sa.Index("memory_entries_by_subject", "scope", "subject"),
    sa.Index("memory_entries_by_layer", "scope", "layer", "state", "session", "number"),
    sa.Index("memory_entries_by_position", "scope", "position"),
)
terms = sa.Table(
    "memory_terms",
    _tables,
    _key("scope"),
    _key("term", sa.Text),
    _key("number"),
    _column("layer", sa.SmallInteger),  # its place in LAYERS
    _column("count", sa.Integer),
    _column("length", sa.Integer),
    sa.Index("memory_terms_by_entry", "scope", "number"),
    sqlite_with_rowid=False,
)
vectors = sa.Table(
    "memory_vectors",
    _tables,
    _key("scope"),
    _key("number"),
    _key("model", sa.Text),
    _column("layer", sa.SmallInteger),
    _column("vector", sa.LargeBinary),
)
links = sa.Table(
    "memory_links",
    _tables,
    _key("scope"),
    _key("source", sa.Text),  # a subject, as is the target
    _key("target", sa.Text),
    _key("kind", sa.Text),  # the relationship, as it is looked up
    _key("written_by", sa.Text),
    _column("relationship"),
    sa.Column("state", sa.Text, nullable=False, server_default="current"),
    *_authorship(),
    sa.Index("memory_links_by_run", "run", "written_by"),
    sa.Index("memory_links_by_target", "scope", "target"),
)
writes = sa.Table("memory_writes", _tables, _key("scope"), _key("key", sa.Text))
turns = sa.Table(  # the runs of a MemoryAgent
    "memory_turns", _tables, _key("run", sa.Text), _column("tenant"), _column("sub_tenant")
)


def is_scope(scope: TenantScope) -> sa.ColumnElement[bool]:
    """Returns the condition on `scopes` for exactly this scope."""
    sub_tenant = scope.sub_tenant_id or ""
    return (scopes.c.tenant == scope.tenant_id) & (scopes.c.sub_tenant == sub_tenant)


def within(scope: TenantScope, table: sa.Table = scopes) -> sa.ColumnElement[bool]:
    """Returns the condition for the scope and every one below it."""
    of_tenant = table.c.tenant == scope.tenant_id
    if not scope.sub_tenant_id:
        return of_tenant
    start = f"{scope.sub_tenant_id}/"  # not LIKE, which ignores case in SQLite
    return of_tenant & (sa.func.substr(table.c.sub_tenant + "/", 1, len(start)) == start)


def names_of(scope: TenantScope) -> dict[str, str]:
    """Returns the scope as its two columns."""
    return {"tenant": scope.tenant_id, "sub_tenant": scope.sub_tenant_id or ""}


def scope_of(row: Row) -> TenantScope:
    """Returns the scope that a row of `scopes` stands for."""
    return TenantScope(tenant_id=row.tenant, sub_tenant_id=row.sub_tenant or None)


def fields_of(text: str, properties: dict[str, Any]) -> dict[str, Any]:
    """Names each part that a fact can inherit: `text`, and `.NAME` for a property."""
    return {"text": text, **{f".{name}": value for name, value in properties.items()}}


def one_of(column: sa.Column[Any], values: Collection[Any]) -> sa.ColumnElement[bool]:
    """Returns an IN for numbers or digests, as literals: hundreds of parameters slow psycopg."""
    listed = sa.bindparam(None, list(values), column.type, expanding=True, literal_execute=True)
    return column.in_(listed)


def entries_of(scope: TenantScope) -> sa.Select[Any]:
    """Selects a scope's entries, in any state."""
    id = sa.select(scopes.c.id).where(is_scope(scope)).scalar_subquery()
    return sa.select(entries).where(entries.c.scope == id)


def links_of(scope: int) -> sa.Select[Any]:
    """Selects a scope's current links, each once however many have written it."""
    relationship = sa.func.min(links.c.relationship).label("relationship")
    mine = sa.select(links.c.source, links.c.target, relationship)
    return mine.filter_by(scope=scope, state="current").group_by("source", "target", links.c.kind)


def entry_of(row: Row, cipher: "Cipher", score: float = 0) -> Entry:
    """Returns the entry that a row holds, decrypted."""
    return Entry(
        id=row.id,
        layer=row.layer,
        text=cipher.show(row.text),
        label=cipher.show(row.label),
        properties=json.loads(cipher.show(row.properties)),
        at=datetime.fromtimestamp(row.at, UTC),
        due_at=None if row.due_at is None else datetime.fromtimestamp(row.due_at, UTC),
        session_id=row.session,
        source=row.source,
        state=row.state,
        score=score,
    )


def erase_scopes(sql: sa.Connection, which: sa.ColumnElement[bool]) -> int:
    """Deletes these scopes with all that they hold, and returns how many entries that was."""
    ids = sql.scalars(scopes.delete().where(which).returning(scopes.c.id)).all()
    for table in (terms, vectors, links, writes):
        sql.execute(table.delete().where(table.c.scope.in_(ids)))
    return sql.execute(entries.delete().where(entries.c.scope.in_(ids))).rowcount


def erase_empty_scopes(sql: sa.Connection, among: Collection[int]) -> None:
    """Deletes those of these scopes that hold no entry, and any that never held one."""
    candidates = scopes.c.id.in_(among) | (scopes.c.last_number == 0)
    # Locked first, so that the test below sees what a writer has just added.
    sql.execute(sa.select(scopes.c.id).where(candidates).order_by("id").with_for_update())
    erase_scopes(sql, candidates & ~sa.exists().where(entries.c.scope == scopes.c.id))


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
