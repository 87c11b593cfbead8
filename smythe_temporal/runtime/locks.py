"""File locks. The kernel frees one when its holder dies, which a process id cannot promise."""

import fcntl
from pathlib import Path
from typing import IO

from smythe_temporal.storage import private


def open_lock(path: Path) -> IO[str]:
    return open(path, "a", opener=private.opener)


def try_exclusive(lock: IO[str] | int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def hold(lock: IO[str], *, shared: bool = False) -> None:
    fcntl.flock(lock, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
