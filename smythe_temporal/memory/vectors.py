"""Entries' vectors: kept in the database, and compared in this process."""

import asyncio
import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

import sqlalchemy as sa

from smythe_temporal.memory.cipher import Cipher, cipher_of
from smythe_temporal.memory.embeddings import EmbeddingProvider
from smythe_temporal.memory.search import searchable
from smythe_temporal.memory.spec import LAYERS, Layer
from smythe_temporal.memory.tables import SCHEMA, Row, entries, entry_of, scopes, vectors
from smythe_temporal.spec.errors import BadInput, missing_extra
from smythe_temporal.storage.database import Database, insert

try:
    import numpy as np
    from numpy.typing import NDArray
except ImportError:
    raise missing_extra("Recall by meaning", "embeddings") from None

_BATCH = 64
_MOST_CACHED = 250_000
_MOST_STALE = 32
"""Vectors of entries that have left recall, before a scope's are read again."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Vectors:
    numbers: NDArray[np.int64]
    layers: NDArray[np.int64]
    matrix: NDArray[np.float32]


class VectorIndex:
    """The vectors that one embedding model has made of a database's entries."""

    def __init__(self, database: Database, provider: EmbeddingProvider) -> None:
        self._database, self._provider = database, provider
        self._model = getattr(provider, "name", None) or type(provider).__qualname__
        self._cache: dict[int, _Vectors] = {}

    async def after_write(self, scope: int) -> None:
        """Embeds what a write added. A failure is left to the next recall to mend."""
        try:
            await self._catch_up(scope)
        except Exception as error:
            log.warning("Entries are stored, and will be embedded at the next recall: %s", error)

    async def closest(
        self, scope: Row, query: str, layers: Collection[Layer], wanted: int
    ) -> dict[int, float]:
        """Returns the cosines of the entries that are closest to a query, by their numbers."""
        await self._catch_up(scope.id)
        earlier = self._cache.get(scope.id)
        cached = await self._database.read(SCHEMA, partial(self._read, scope, earlier))
        if cached is None:
            return {}
        self._keep(scope.id, cached)
        [vector] = await self._embed([query])
        if len(vector) != cached.matrix.shape[1]:
            raise BadInput(
                f"{self._model} now gives vectors of {len(vector)} numbers, and those stored have "
                f"{cached.matrix.shape[1]}. Give the embedding provider a new `name`."
            )
        cosines = await asyncio.to_thread(np.matmul, cached.matrix, vector)
        cosines[~np.isin(cached.layers, [LAYERS.index(layer) for layer in layers])] = 0
        best = np.argsort(-cosines)[:wanted]
        return {int(cached.numbers[at]): float(cosines[at]) for at in best if cosines[at] > 0}

    def drop(self) -> None:
        """Lets go of the vectors that this process holds."""
        self._cache.clear()

    async def _catch_up(self, scope: int) -> None:
        """Also embeds what was written with no provider, or with another one."""
        while rows := await self._database.read(SCHEMA, partial(self._unembedded, scope)):
            made = await self._embed([text for _, text in rows])
            await self._database.write(
                SCHEMA, partial(self._store, scope, [row for row, _ in rows], made)
            )

    async def _embed(self, texts: list[str]) -> NDArray[np.float32]:
        made = np.array(await self._provider.embed(texts), dtype="<f4")
        if made.ndim != 2 or len(made) != len(texts) or not np.isfinite(made).all():
            raise BadInput(f"{self._model} must give one list of finite numbers for each text.")
        made /= np.maximum(np.linalg.norm(made, axis=1, keepdims=True), 1e-12)
        return made

    def _mine(self, scope: int) -> sa.ColumnElement[bool]:
        return (vectors.c.scope == scope) & (vectors.c.model == self._model)

    def _unembedded(self, scope: int, sql: sa.Connection) -> list[tuple[Row, str]]:
        newest = sa.select(vectors.c.number).where(self._mine(scope))
        last = sql.scalar(newest.order_by(vectors.c.number.desc()).limit(1)) or 0
        later = entries.select().where(entries.c.scope == scope, entries.c.number > last)
        wanted = later.where(entries.c.state == "current", entries.c.layer != "working")
        rows = sql.execute(wanted.order_by(entries.c.number).limit(_BATCH)).all()
        cipher = self._cipher(scope, sql)
        found = [(row, entry_of(row, cipher)) for row in rows]
        return [(row, searchable(e.label, e.text, e.properties)) for row, e in found]

    def _cipher(self, scope: int, sql: sa.Connection) -> Cipher:
        row = sql.execute(scopes.select().filter_by(id=scope)).first()
        return cipher_of(self._database, row) if row else Cipher()

    def _store(
        self, scope: int, rows: Sequence[Row], made: NDArray[np.float32], sql: sa.Connection
    ) -> None:
        """An entry that was forgotten meanwhile must not leave a vector."""
        sql.execute(sa.select(scopes.c.id).where(scopes.c.id == scope).with_for_update())
        asked = (entries.c.scope == scope) & entries.c.number.in_([row.number for row in rows])
        left = set(
            sql.scalars(sa.select(entries.c.number).where(asked, entries.c.state == "current"))
        )
        cipher = self._cipher(scope, sql)
        values = [
            (scope, row.number, self._model, LAYERS.index(row.layer), cipher.seal(vector.tobytes()))
            for row, vector in zip(rows, made, strict=True)
            if row.number in left
        ]
        if values:
            sql.execute(insert(sql, vectors).values(values).on_conflict_do_nothing())

    def _read(self, scope: Row, cached: _Vectors | None, sql: sa.Connection) -> _Vectors | None:
        found = sa.select(vectors.c.number, vectors.c.layer, vectors.c.vector)
        later = vectors.c.number > (int(cached.numbers[-1]) if cached else 0)
        rows = sql.execute(found.where(self._mine(scope.id), later).order_by("number")).all()
        if cached and len(cached.numbers) + len(rows) > scope.indexed + _MOST_STALE:
            return self._read(scope, None, sql)
        if not rows:
            return cached
        numbers, layers, blobs = zip(*rows, strict=True)
        plain = b"".join(map(self._cipher(scope.id, sql).unseal, blobs))
        matrix = np.frombuffer(plain, "<f4").reshape(len(rows), -1)
        if cached is None:
            return _Vectors(np.array(numbers), np.array(layers), matrix)
        return _Vectors(
            np.append(cached.numbers, numbers),
            np.append(cached.layers, layers),
            np.concatenate([cached.matrix, matrix]),
        )

    def _keep(self, scope: int, cached: _Vectors) -> None:
        """Lets go of the scopes that were used longest ago."""
        self._cache.pop(scope, None)
        total = len(cached.numbers) + sum(len(each.numbers) for each in self._cache.values())
        while self._cache and total > _MOST_CACHED:
            total -= len(self._cache.pop(next(iter(self._cache))).numbers)
        self._cache[scope] = cached
