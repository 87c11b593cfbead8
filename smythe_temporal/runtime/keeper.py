"""The process that keeps the embedded server up while any command uses it, and scrubs its file.

python -m smythe_temporal.runtime.keeper FOLDER ALIVE_DESCRIPTOR COMMAND...
"""

import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

from smythe_temporal.runtime.locks import open_lock, try_exclusive
from smythe_temporal.storage.errors import StoreError

LINGER_S = 3.0
POLL_S = 0.2
DATABASE = "temporal.db"
SCRUB_DUE = "scrub-due"
SCRUB_PATIENCE_S = 10


def keep(folder: Path, alive: int, command: list[str]) -> None:
    """Runs the server, again if it dies, until no command has used it for a while."""
    server = None
    last_used = time.monotonic()
    while folder.exists():
        if server is None or server.poll() is not None:
            server = subprocess.Popen(command, pass_fds=[alive])
        time.sleep(POLL_S)
        with suppress(FileNotFoundError), open_lock(folder / "users") as users:
            if not try_exclusive(users):
                last_used = time.monotonic()
            elif time.monotonic() - last_used > LINGER_S:
                # Holding `users` makes a new command wait, and then start a new server.
                _stop(server)
                scrub_if_due(folder)
                os.close(alive)
                return
    if server:
        _stop(server)


def _stop(server: subprocess.Popen[bytes]) -> None:
    server.terminate()
    try:
        server.wait(5)
    except subprocess.TimeoutExpired:
        server.kill()
        server.wait()


def scrub(folder: Path, now: bool) -> None:
    """Has the file scrubbed when the server stops, even after `now`: Temporal deletes lazily."""
    open_lock(folder / SCRUB_DUE).close()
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
    if (folder / SCRUB_DUE).exists():
        _rewrite(folder)
        (folder / SCRUB_DUE).unlink()


def _rewrite(folder: Path) -> None:
    with closing(sqlite3.connect(folder / DATABASE, SCRUB_PATIENCE_S)) as database:
        database.execute("VACUUM")
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")


if __name__ == "__main__":
    keep(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
