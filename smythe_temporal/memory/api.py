"""`Memory`, through which callers and steps read and write. Every call is bounded by a scope."""

import secrets
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, Self, TypeVar
from weakref import WeakSet

import sqlalchemy as sa
from pydantic import Field

from smythe_temporal.memory import tables
from smythe_temporal.memory.cipher import Cipher, cipher_of
from smythe_temporal.memory.embeddings import EmbeddingProvider
from smythe_temporal.memory.extraction import operation_of
from smythe_temporal.memory.search import SEEDS, Search
from smythe_temporal.memory.spec import (
    LAYERS,
    Entry,
    Layer,
    Moment,
    Name,
    Operation,
    Recollection,
    Scope,
    TenantScope,
    storable,
)
from smythe_temporal.memory.tables import (
    SCHEMA,
    Row,
    entries,
    entries_of,
    entry_of,
    links_of,
    scopes,
    turns,
    within,
)
from smythe_temporal.memory.writing import Author, Writer
from smythe_temporal.runtime.settings import Settings
from smythe_temporal.spec.base import Model, digest
from smythe_temporal.spec.parsing import parse
from smythe_temporal.storage.database import IN_MEMORY, Database
from smythe_temporal.storage.errors import MissingKey
from smythe_temporal.storage.keys import Keyring

DEFAULT = "default"
LONGEST_QUERY = 4000
"""The rest of a longer one is not searched for."""

T = TypeVar("T")

_ENCRYPTED: WeakSet[Database] = WeakSet()
"""Those whose memory this process has brought under its key."""


class _Arguments(Model):
    scope: TenantScope
    at: Moment | None = None
    session_id: Name | None = None
    layers: list[Layer] = []
    limit: int = Field(default=1, ge=1, le=1000)


def _checked(**arguments: Any) -> _Arguments:
    return parse(_Arguments, arguments)


class Memory:
    """The store of what agents and nodes remember, by tenant.

    `database` is `sqlite:///PATH` or `postgresql://USER@HOST/NAME`, and SMYTHE_DATABASE when left
    out. With `embeddings`, it recalls by meaning as well as by words.
    """

    def __init__(
        self, embeddings: EmbeddingProvider | None = None, database: Database | str | None = None
    ) -> None:
        self._settings, self._is_default = None, not database
        if not isinstance(database, Database):
            self._settings = settings = Settings.from_environment()
            keyring = Keyring(settings.encryption_key)
            database = Database(database, keyring) if database else settings.database()
        self.database = database
        self._vectors = None
        if embeddings is not None:
            from smythe_temporal.memory.vectors import VectorIndex

            self._vectors = VectorIndex(database, embeddings)

    @classmethod
    def in_memory(cls, embeddings: EmbeddingProvider | None = None) -> Self:
        """Returns a memory that is gone with its process, for tests."""
        return cls(embeddings, IN_MEMORY)

    async def remember(
        self,
        text: str,
        scope: Scope = DEFAULT,
        at: datetime | str | None = None,
        *,
        label: str | None = None,
        session_id: str | None = None,
        key: str | None = None,
    ) -> str:
        """Stores an event, or with a `label` a fact, and returns its id."""
        what = {"op": "upsert_node", "label": label} if label else {"op": "create_event"}
        [id] = await self.apply([{**what, "text": text}], scope, at, session_id=session_id, key=key)
        return id

    async def apply(
        self,
        operations: Iterable[Operation | Mapping[str, Any]],
        scope: Scope = DEFAULT,
        at: datetime | str | None = None,
        *,
        session_id: str | None = None,
        key: str | None = None,
    ) -> list[str]:
        """Makes all of the operations or none, and returns the ids of the new entries.

        A second call with the same `key` changes nothing.
        """
        checked = [operation_of(each) for each in operations]
        key = secrets.token_hex(16) if (unkeyed := key is None) else key
        ids = [digest(key, number)[:24] for number in range(len(checked))]

        def work(writer: Writer) -> None:
            if unkeyed or writer.claim(str(key)):
                for operation, id in zip(checked, ids, strict=True):
                    writer.apply(operation, id)

        await self.write(scope, work, at, session_id)
        return [id for id, each in zip(ids, checked, strict=True) if hasattr(each, "text")]

    async def recall(
        self,
        query: str,
        scope: Scope = DEFAULT,
        limit: int = 10,
        *,
        layers: Collection[Layer] = LAYERS,
        spreading_activation: bool = True,
    ) -> list[Entry]:
        """Returns the entries that answer a query, the best first."""
        return (await self.activate(query, scope, limit, layers, spreading_activation)).entries

    async def activate(
        self,
        query: str,
        scope: Scope = DEFAULT,
        limit: int = 10,
        layers: Collection[Layer] = LAYERS,
        spreading_activation: bool = True,
    ) -> Recollection:
        """Returns what `recall` does, with the entries' links and the `activation_log`."""
        asked = _checked(scope=scope, limit=limit, layers=layers)
        query = storable(query[:LONGEST_QUERY])
        similar: dict[int, float] = {}

        def find_scope(sql: sa.Connection) -> tables.Row | None:
            filled = scopes.select().where(tables.is_scope(asked.scope), scopes.c.indexed > 0)
            return sql.execute(filled).first()

        def search(sql: sa.Connection) -> Recollection:
            if not (row := find_scope(sql)):
                return Recollection()
            cipher = cipher_of(self.database, row)
            search = Search(sql, row, cipher, asked.layers, spreading_activation)
            return search.run(query, similar, limit)

        if self._vectors and query.strip() and (row := await self.read(find_scope)):
            similar = await self._vectors.closest(row, query, asked.layers, max(SEEDS, limit))
        return await self.read(search)

    async def entries(
        self,
        scope: Scope = DEFAULT,
        *,
        layer: Layer | None = None,
        session_id: str | None = None,
        include_past: bool = False,
        limit: int = 100,
        offset: int = 0,
    ) -> list[Entry]:
        """Lists a scope's entries, newest first. `include_past` adds those out of recall."""
        layers = [layer] if layer else LAYERS
        asked = _checked(scope=scope, layers=layers, session_id=session_id, limit=limit)
        query = entries_of(asked.scope).where(entries.c.layer.in_(layers))
        if session_id:
            query = query.where(entries.c.session == session_id)
        if not include_past:
            query = query.where(entries.c.state == "current")
        page = query.order_by(entries.c.number.desc()).limit(limit).offset(max(offset, 0))
        return await self.select(asked.scope, page)

    async def sessions(self, scope: Scope = DEFAULT) -> list[str]:
        """Returns the ids of a scope's conversations, the latest first."""
        messages = entries_of(_checked(scope=scope).scope).where(entries.c.layer == "working")
        ids = messages.with_only_columns(entries.c.session).group_by(entries.c.session)
        query = ids.order_by(sa.func.max(entries.c.number).desc())
        return await self.read(lambda sql: list(sql.scalars(query)))

    async def export(self, scope: Scope = DEFAULT) -> dict[str, Any]:
        """Returns all that a tenant and its sub-tenants hold, or one sub-tenant, ready for JSON."""
        whose = _checked(scope=scope).scope
        return await self.read(lambda sql: _export(sql, self.database, whose))

    async def forget(self, id: str | Iterable[str], scope: Scope = DEFAULT) -> int:
        """Deletes entries with their older versions, links and copies. Returns how many went."""
        ids = [storable(each) for each in ([id] if isinstance(id, str) else id)]
        found = entries_of(_checked(scope=scope).scope).where(entries.c.id.in_(ids))
        subjects = await self.read(lambda sql: {row.subject for row in sql.execute(found)})
        if not subjects:
            return 0
        gone = await self.write(scope, lambda w: w.delete(entries.c.subject.in_(subjects)))
        await self.scrub()
        return len(gone)

    async def forget_tenant(self, scope: Scope) -> int:
        """Deletes a tenant's memory and its turns with any `MemoryAgent`, but no other run.

        It takes in the sub-tenants below `scope`, and returns how many entries went.
        """
        from smythe_temporal.memory.turns import delete_turns

        whose, settings = parse(TenantScope, scope), self._settings or Settings.from_environment()
        gone = await self._erase(whose)  # first, since Temporal may be down
        if await delete_turns(settings, self, whose, search=self._is_default):
            gone += await self._erase(whose)  # a turn under way may have written since
        return gone

    async def add_turn(self, run: str, scope: TenantScope) -> None:
        """Records that a run is an agent's turn: it goes with its tenant, and its memories stay."""
        row = turns.insert().values(run=run, **tables.names_of(scope))
        await self.database.write(SCHEMA, lambda sql: sql.execute(row))

    async def turns(self, scope: TenantScope) -> list[str]:
        """Returns the ids of the agents' turns in a scope and below it."""
        query = sa.select(turns.c.run).where(tables.within(scope, turns))
        return await self.database.read(SCHEMA, lambda sql: list(sql.scalars(query)))

    async def select(self, scope: TenantScope, query: sa.Select[Any]) -> list[Entry]:
        """Returns the entries that a query finds in one scope."""

        def work(sql: sa.Connection) -> list[Entry]:
            if not (own := sql.execute(scopes.select().where(tables.is_scope(scope))).first()):
                return []
            cipher = cipher_of(self.database, own)
            return [entry_of(row, cipher) for row in sql.execute(query)]

        return await self.read(work)

    async def read(self, work: Callable[[sa.Connection], T]) -> T:
        """Runs queries on memory's tables, in one snapshot."""
        await self._encrypt_what_is_there()
        return await self.database.read(SCHEMA, work)

    async def write(
        self,
        scope: Scope,
        work: Callable[[Writer], T],
        at: datetime | str | None = None,
        session_id: str | None = None,
        author: Author | None = None,
    ) -> T:
        """Runs `work` on one scope in one transaction, then embeds what it added."""
        asked = _checked(scope=scope, at=at, session_id=session_id)
        await self._encrypt_what_is_there()

        def transaction(sql: sa.Connection) -> tuple[int, T]:
            writer = Writer(sql, self.database, asked.scope, asked.at, session_id or "", author)
            result = work(writer)
            writer.finish()
            return writer.scope, result

        scope_id, result = await self.database.write(SCHEMA, transaction)
        if self._vectors:
            await self._vectors.after_write(scope_id)
        return result

    async def scrub(self) -> None:
        """Clears what was deleted out of this process and out of the database's files."""
        if self._vectors:
            self._vectors.drop()
        await self.database.scrub()

    async def _erase(self, scope: TenantScope) -> int:
        which = tables.within(scope)
        gone = await self.database.write(SCHEMA, lambda sql: tables.erase_scopes(sql, which))
        await self.scrub()
        return gone

    async def _encrypt_what_is_there(self) -> None:
        """Covers what was written before a key was set, or under an older one."""
        database = self.database
        if database in _ENCRYPTED or not database.would_conceal(None):
            return
        rows = await database.read(SCHEMA, lambda sql: sql.execute(scopes.select()).all())
        for row in (row for row in rows if database.would_conceal(row.secret)):
            with suppress(MissingKey):  # whoever uses that scope is told
                await database.write(
                    SCHEMA, partial(Writer, database=database, scope=tables.scope_of(row))
                )
        if any(row.secret is None for row in rows):
            await database.scrub()
        _ENCRYPTED.add(database)


def _export(sql: sa.Connection, database: Database, scope: TenantScope) -> dict[str, Any]:
    found = sql.execute(scopes.select().where(within(scope)).order_by(scopes.c.id)).all()
    each = [_export_scope(sql, row, cipher_of(database, row)) for row in found]
    return {"version": 1, "tenant_id": scope.tenant_id, "scopes": each}


def _export_scope(sql: sa.Connection, scope: Row, cipher: Cipher) -> dict[str, Any]:
    edges = sql.execute(links_of(scope.id)).all()
    rows = sql.execute(entries.select().where(entries.c.scope == scope.id).order_by("number")).all()
    labels = {row.subject: cipher.show(row.label) for row in rows}
    return {
        "sub_tenant_id": scope.sub_tenant or None,
        "entries": [
            entry_of(row, cipher).model_dump(mode="json", exclude={"score"}) for row in rows
        ],
        "links": [
            {
                "source": labels[e.source],
                "relationship": cipher.show(e.relationship),
                "target": labels[e.target],
            }
            for e in edges
            if e.source in labels and e.target in labels
        ],
    }
