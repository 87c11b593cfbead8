"""Tells a worker that stands still from one that is gone, among those that share a home.

Both are silent. But each worker locks a file and keeps touching it, and only death frees the lock.
"""

import os
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from smythe_temporal.runtime.locks import hold, open_lock, try_exclusive
from smythe_temporal.worker.receipts import RENEW_S


class HomePresence:
    """The signs of life of one home's workers, as one of them gives and reads them."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._held = folder, ExitStack()

    def show(self, worker: str) -> None:
        """Says that this worker is alive, and moving."""
        path = self._folder / worker
        with suppress(OSError):  # others then judge it by its silence alone
            if not path.exists():
                self._remove_the_dead()
                hold(self._held.enter_context(open_lock(path)))
                self._held.callback(path.unlink, missing_ok=True)
            os.utime(path)

    def stands_still(self, worker: str) -> bool:
        """Whether that worker is alive, and has stopped saying so."""
        return self._if_silent(self._folder / worker) == "alive"

    def close(self) -> None:
        """Withdraws this worker's sign."""
        self._held.close()

    def _remove_the_dead(self) -> None:
        for path in self._folder.iterdir():
            if self._if_silent(path) == "dead":
                path.unlink(missing_ok=True)

    def _if_silent(self, path: Path) -> str | None:
        with suppress(OSError), path.open() as lock:
            if time.time() - path.stat().st_mtime > 2 * RENEW_S:
                return "dead" if try_exclusive(lock) else "alive"
        return None
