"""Memory on a given database. Every call is bounded by a scope."""

import secrets
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime
from typing import Any, TypeVar

import sqlalchemy as sa
from pydantic import Field

from smythe_temporal.memory import erasing, tables
from smythe_temporal.memory.embeddings import EmbeddingProvider
from smythe_temporal.memory.exporting import export
from smythe_temporal.memory.extraction import operation_of
from smythe_temporal.memory.ranking import SEEDS, Search
from smythe_temporal.memory.tables import SCHEMA, entries, entries_of, entry_of, scopes
from smythe_temporal.memory.writing import Writer
from smythe_temporal.spec.base import Model, digest
from smythe_temporal.spec.memory import (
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
from smythe_temporal.spec.parsing import parse
from smythe_temporal.storage.database import Database

DEFAULT = "default"
LONGEST_QUERY = 4000
"""The rest of a longer one is not searched for."""

T = TypeVar("T")


class _Arguments(Model):
    scope: TenantScope
    at: Moment | None = None
    session_id: Name | None = None
    layers: list[Layer] = []
    limit: int = Field(default=1, ge=1, le=1000)


def _checked(**arguments: Any) -> _Arguments:
    return parse(_Arguments, arguments)


class MemoryStore:
    def __init__(self, database: Database, embeddings: EmbeddingProvider | None = None) -> None:
        self.database = database
        self._vectors = None
        if embeddings is not None:
            from smythe_temporal.memory.vectors import VectorIndex

            self._vectors = VectorIndex(database, embeddings)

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
        """All of them or none, and once for each `key`. Returns the ids of the new entries."""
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
        """The best first."""
        return (await self.activate(query, scope, limit, layers, spreading_activation)).entries

    async def activate(
        self,
        query: str,
        scope: Scope = DEFAULT,
        limit: int = 10,
        layers: Collection[Layer] = LAYERS,
        spreading_activation: bool = True,
    ) -> Recollection:
        """As `recall`, with the links between the entries and the `activation_log`."""
        asked = _checked(scope=scope, limit=limit, layers=layers)
        query = storable(query[:LONGEST_QUERY])
        similar: dict[int, float] = {}

        def find_scope(sql: sa.Connection) -> tables.Row | None:
            filled = scopes.select().where(tables.is_scope(asked.scope), scopes.c.indexed > 0)
            return sql.execute(filled).first()

        def search(sql: sa.Connection) -> Recollection:
            if not (row := find_scope(sql)):
                return Recollection()
            return Search(sql, row, asked.layers, spreading_activation).run(query, similar, limit)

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
        """The newest first. `include_past` adds superseded facts and spent triggers."""
        layers = [layer] if layer else LAYERS
        asked = _checked(scope=scope, layers=layers, session_id=session_id, limit=limit)
        query = entries_of(asked.scope).where(entries.c.layer.in_(layers))
        if session_id:
            query = query.where(entries.c.session == session_id)
        if not include_past:
            query = query.where(entries.c.state == "current")
        page = query.order_by(entries.c.number.desc()).limit(limit).offset(max(offset, 0))
        return await self.read(lambda sql: [entry_of(row) for row in sql.execute(page)])

    async def sessions(self, scope: Scope = DEFAULT) -> list[str]:
        """The ids of conversations, the latest first."""
        messages = entries_of(_checked(scope=scope).scope).where(entries.c.layer == "working")
        ids = messages.with_only_columns(entries.c.session).group_by(entries.c.session)
        query = ids.order_by(sa.func.max(entries.c.number).desc())
        return await self.read(lambda sql: list(sql.scalars(query)))

    async def export(self, scope: Scope = DEFAULT) -> dict[str, Any]:
        """Everything of a tenant and its sub-tenants, or of one sub-tenant, ready for JSON."""
        whose = _checked(scope=scope).scope
        return await self.read(lambda sql: export(sql, whose))

    async def forget(self, id: str | Iterable[str], scope: Scope = DEFAULT) -> int:
        """Deletes entries with their older versions, links and copies. Returns how many went."""
        ids = [storable(each) for each in ([id] if isinstance(id, str) else id)]
        found = entries_of(_checked(scope=scope).scope).where(entries.c.id.in_(ids))
        subjects = await self.read(lambda sql: {row.subject for row in sql.execute(found)})
        if not subjects:
            return 0
        gone = await self.write(scope, lambda w: w.delete(entries.c.subject.in_(subjects)))
        await self._scrub()
        return len(gone)

    async def forget_tenant(self, scope: Scope) -> int:
        """Deletes a tenant with its sub-tenants, or one sub-tenant. Returns how many entries."""
        whose = _checked(scope=scope).scope
        gone = await self.database.write(SCHEMA, lambda sql: erasing.erase(sql, whose))
        await self._scrub()
        return gone

    async def read(self, work: Callable[[sa.Connection], T]) -> T:
        return await self.database.read(SCHEMA, work)

    async def write(
        self,
        scope: Scope,
        work: Callable[[Writer], T],
        at: datetime | str | None = None,
        session_id: str | None = None,
        source: str = "",
    ) -> T:
        asked = _checked(scope=scope, at=at, session_id=session_id)

        def transaction(sql: sa.Connection) -> tuple[int, T]:
            writer = Writer(sql, asked.scope, asked.at, session_id or "", source)
            result = work(writer)
            writer.finish()
            return writer.scope, result

        scope_id, result = await self.database.write(SCHEMA, transaction)
        if self._vectors:
            await self._vectors.after_write(scope_id)
        return result

    async def _scrub(self) -> None:
        if self._vectors:
            self._vectors.drop()
        await self.read(erasing.scrub)
