"""File locks. The kernel frees one when its holder dies, which a process id cannot promise."""

import fcntl
from pathlib import Path
from typing import IO

from smythe_temporal.storage import private


def open_lock(path: Path) -> IO[str]:
    """Opens a lock file, which it makes if need be. Closing it frees the lock."""
    return open(path, "a", opener=private.opener)


def try_exclusive(lock: IO[str] | int) -> bool:
    """Takes the lock alone if nobody holds it, and tells whether it did."""
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def hold(lock: IO[str], *, shared: bool = False) -> None:
    """Waits for the lock and takes it."""
    fcntl.flock(lock, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
