"""Removes what Temporal has deleted from the embedded server's file, where SQLite would keep it."""

import sqlite3
from contextlib import closing
from pathlib import Path

from smythe_temporal.runtime.locks import open_lock
from smythe_temporal.storage.errors import StoreError

DATABASE = "temporal.db"
DUE = "scrub-due"
PATIENCE_S = 10


def scrub(folder: Path, now: bool) -> None:
    """Has the file scrubbed when the server stops, even after `now`: Temporal deletes lazily."""
    open_lock(folder / DUE).close()
    if not now:
        return
    try:
        _rewrite(folder)
    except sqlite3.Error as error:
        raise StoreError(
            f"{folder / DATABASE} still holds what was deleted ({error}). It is scrubbed when its "
            "server next stops, which takes as much free space as the file."
        ) from None


def scrub_if_due(folder: Path) -> None:
    """Does the scrub that was put off until no server has the file open."""
    if (folder / DUE).exists():
        _rewrite(folder)
        (folder / DUE).unlink()


def _rewrite(folder: Path) -> None:
    with closing(sqlite3.connect(folder / DATABASE, PATIENCE_S)) as database:
        database.execute("VACUUM")
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
