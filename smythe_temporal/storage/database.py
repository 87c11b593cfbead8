"""The SQL database, for what outlives a run. SQLite by default, PostgreSQL for a fleet."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from smythe_temporal.spec.errors import BadInput, missing_extra
from smythe_temporal.storage.errors import MissingKey, StoreError
from smythe_temporal.storage.keys import HEADER, Forged, Keyring

T = TypeVar("T")
Migration = Callable[[sa.Connection], None]

IN_MEMORY = "sqlite://"
LOCK_WAIT_S = 60
_SEALED = b"\xff"  # which starts no UTF-8 text
_MIGRATION_LOCK = 0x536D797468
_VERSIONS = sa.Table(
    "smythe_versions",
    sa.MetaData(),
    sa.Column("schema", sa.Text, primary_key=True),
    sa.Column("version", sa.Integer, nullable=False),
)


@dataclass(frozen=True)
class Schema:
    """One feature's tables. Its version is the number of migrations applied, so only append."""

    name: str
    migrations: Sequence[Migration]


class Database:
    """A SQL database, which connects and brings a schema up to date on first use."""

    def __init__(self, url: str = IN_MEMORY, keyring: Keyring | None = None) -> None:
        self._keyring = keyring or Keyring()
        self._engine = _engine(url)
        self._reader = self._engine.execution_options(writes=False)
        if self._engine.dialect.name == "postgresql":  # one snapshot for a read, as on SQLite
            self._reader = self._reader.execution_options(isolation_level="REPEATABLE READ")
        self._writer = self._engine.execution_options(writes=True)
        self._ready: set[str] = set()
        # A database in memory is one connection, which threads must take turns at.
        alone = isinstance(self._engine.pool, sa.StaticPool)
        self._turn: AbstractContextManager[Any] = threading.RLock() if alone else nullcontext()

    def __str__(self) -> str:
        return self._engine.url.set(query={}).render_as_string(hide_password=True)

    async def read(self, schema: Schema, work: Callable[[sa.Connection], T]) -> T:
        """Runs `work` in a thread, on one snapshot."""
        return await asyncio.to_thread(self._run, schema, work, False)

    async def write(self, schema: Schema, work: Callable[[sa.Connection], T]) -> T:
        """Runs `work` in a thread, as one transaction.

        SQLite runs these one at a time. On PostgreSQL, lock the rows that are read.
        """
        return await asyncio.to_thread(self._run, schema, work, True)

    @contextmanager
    def transaction(self, schema: Schema, writes: bool = True) -> Iterator[sa.Connection]:
        """Opens a transaction, for code that does not await."""
        try:
            with self._turn:
                if schema.name not in self._ready:
                    self._migrate(schema)
                with (self._writer if writes else self._reader).begin() as connection:
                    yield connection
        except (sa.exc.IntegrityError, sa.exc.DataError):
            raise  # the fault is in the row, and no wait would mend it
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            reason = str(getattr(error, "orig", error)).partition("\n")[0]
            raise StoreError(
                f"The database at {self} cannot be used: {reason}. Check SMYTHE_DATABASE."
            ) from error

    def conceal(self, text: str, place: str) -> bytes:
        """Returns a run's text for a binary column, encrypted if a key is set."""
        data, key = text.encode(errors="replace"), self._keyring.current
        return _SEALED + key.seal(data, f"row:{place}") if key else data

    def would_conceal(self, data: bytes | None) -> bool:
        """Whether a key is set, and `data` is not yet concealed with that very key."""
        key = self._keyring.current
        return bool(key and not (data or b"").startswith(_SEALED + HEADER + bytes.fromhex(key.id)))

    def reveal(self, data: bytes, place: str) -> str | None:
        """Returns what `conceal` was given, or None without its key, which may be retired."""
        if not data.startswith(_SEALED):
            return data.decode()
        try:
            return self._keyring.unseal(data[1:], f"row:{place}").decode()
        except (MissingKey, Forged):
            return None

    async def scrub(self) -> None:
        """Rewrites SQLite's files, which keep old copies of deleted rows in pages and the log."""
        if self._engine.dialect.name == "sqlite":
            await self.read(Schema("none", []), self._scrub)

    def _scrub(self, sql: sa.Connection) -> None:
        driver: Any = sql.connection.driver_connection
        try:
            driver.executescript("VACUUM")  # which ends the transaction first
            busy, *_ = driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            reason = "another program is reading it" if busy else None
        except sqlite3.OperationalError as error:
            reason = str(error)
        if reason:
            raise StoreError(
                f"The database at {self} could not be rewritten ({reason}), so its files may "
                "still hold what was deleted. Mend that, and delete again."
            )

    def close(self) -> None:
        """Closes the pooled connections."""
        self._engine.dispose()

    def _run(self, schema: Schema, work: Callable[[sa.Connection], T], writes: bool) -> T:
        with self.transaction(schema, writes) as connection:
            return work(connection)

    def _migrate(self, schema: Schema) -> None:
        with self._writer.begin() as connection:
            if connection.dialect.name == "postgresql":
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            _VERSIONS.create(connection, checkfirst=True)
            mine = sa.select(_VERSIONS.c.version).where(_VERSIONS.c.schema == schema.name)
            found, wanted = connection.scalar(mine) or 0, len(schema.migrations)
            if found > wanted:
                raise BadInput(
                    f"The {schema.name} tables at {self} are version {found}, and this release "
                    f"knows {wanted}. Upgrade smythe-temporal."
                )
            for migration in schema.migrations[found:]:
                migration(connection)
            if found < wanted:
                row = insert(connection, _VERSIONS).values(schema=schema.name, version=wanted)
                newer = {"version": wanted}
                connection.execute(row.on_conflict_do_update(index_elements=["schema"], set_=newer))
        self._ready.add(schema.name)


def insert(connection: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """Returns an INSERT that has the `on_conflict_…` methods."""
    return (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(table)  # type: ignore[no-any-return]


def _engine(given: str) -> sa.Engine:
    try:
        url = sa.make_url(given)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.make_url("unreadable://")
    if url.drivername == "sqlite":
        return _sqlite(url)
    if url.get_backend_name() not in ("postgres", "postgresql"):
        raise BadInput("A database URL is sqlite:///PATH or postgresql://USER@HOST/NAME.")
    url = url.set(drivername="postgresql+psycopg", query={"connect_timeout": "5", **url.query})
    try:
        return sa.create_engine(url, pool_pre_ping=True, hide_parameters=True)
    except ImportError:
        raise missing_extra("PostgreSQL", "postgres") from None


def _sqlite(url: sa.URL) -> sa.Engine:
    options: dict[str, Any] = {"connect_args": {"timeout": LOCK_WAIT_S, "check_same_thread": False}}
    if url.database in (None, "", ":memory:"):
        options["poolclass"] = sa.StaticPool
    else:
        url = url.set(database=str(Path(url.database or "").expanduser().absolute()))
    engine = sa.create_engine(url, hide_parameters=True, **options)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.isolation_level = None
        _switch_to_wal(connection)
        for pragma in ("foreign_keys=ON", "secure_delete=ON"):
            connection.execute(f"PRAGMA {pragma}")

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        # A transaction that reads first could not wait for the write lock later.
        writes = connection.get_execution_options().get("writes")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine


def _switch_to_wal(connection: sqlite3.Connection) -> None:
    """SQLite's own timeout does not cover this, so two that open a new file at once would clash."""
    deadline = time.monotonic() + LOCK_WAIT_S
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
