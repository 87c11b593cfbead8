"""One schema for the five layers, the same on SQLite and PostgreSQL.

The full-text index is a plain table. The databases' own would rank differently from each other,
weigh a word by other tenants' texts, and in SQLite keep the words of a deleted entry.
"""

import json
from collections.abc import Collection
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from smythe_temporal.memory.spec import Entry, TenantScope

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
    sub_tenant = scope.sub_tenant_id or ""
    return (scopes.c.tenant == scope.tenant_id) & (scopes.c.sub_tenant == sub_tenant)


def within(scope: TenantScope, table: sa.Table = scopes) -> sa.ColumnElement[bool]:
    """The scope and every one below it."""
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
    """For numbers and digests. Hundreds of parameters cost psycopg more than the query does."""
    listed = sa.bindparam(None, list(values), column.type, expanding=True, literal_execute=True)
    return column.in_(listed)


def entries_of(scope: TenantScope) -> sa.Select[Any]:
    id = sa.select(scopes.c.id).where(is_scope(scope)).scalar_subquery()
    return sa.select(entries).where(entries.c.scope == id)


def links_of(scope: int) -> sa.Select[Any]:
    """Selects a scope's current links, each once however many have written it."""
    relationship = sa.func.min(links.c.relationship).label("relationship")
    mine = sa.select(links.c.source, links.c.target, relationship)
    return mine.filter_by(scope=scope, state="current").group_by("source", "target", links.c.kind)


def entry_of(row: Row, cipher: "Cipher", score: float = 0) -> Entry:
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
