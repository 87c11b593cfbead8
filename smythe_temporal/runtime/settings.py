"""The SMYTHE_* environment variables."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_data_path

from smythe_temporal.spec.errors import BadInput
from smythe_temporal.storage import private
from smythe_temporal.storage.keys import Keyring

if TYPE_CHECKING:
    from smythe_temporal.storage.database import Database

DEFAULT_SLOTS = 2000
_LEFT_OPEN = ("server", "sql", "values", "queues", "trusted-v1", "uploads")
"""The folders that 0.1.1 made in a home, with whatever mode the umask gave."""


def _variable(name: str) -> str:
    return os.environ.get(f"SMYTHE_{name}", "").strip()


def _number(name: str, least: int, most: int) -> int | None:
    if not (text := _variable(name)):
        return None
    if not (re.fullmatch(r"[0-9]{1,9}", text) and least <= int(text) <= most):
        raise BadInput(
            f"SMYTHE_{name} is {text[:20]!r}. Set it to a number from {least} to {most}."
        )
    return int(text)


@dataclass(frozen=True)
class Settings:
    """Where a process keeps its data, and its other settings."""

    home: Path
    store: str
    database_url: str = field(repr=False)
    model: str | None
    public_url: str
    """Where people reach the console, for links in notifications."""
    webhook_url: str = field(repr=False)
    webhook_secret: str = field(repr=False)
    encryption_key: str = field(default="", repr=False)
    worker_slots: int = DEFAULT_SLOTS
    """Steps that a worker takes at once. The rest stay in the queue, as its backlog."""
    heartbeat_s: int | None = None
    """The time between a step's heartbeats. Left out, it depends on the server."""

    @classmethod
    def from_environment(cls) -> "Settings":
        """Reads the settings from the SMYTHE_* variables."""
        home = Path(_variable("HOME") or user_data_path("smythe-temporal")).expanduser().absolute()
        for name in _LEFT_OPEN:
            private.restrict(home / name)
        return cls(
            home=home,
            store=_variable("STORE") or str(home / "values"),
            database_url=_variable("DATABASE"),
            public_url=_variable("PUBLIC_URL").rstrip("/"),
            model=_variable("MODEL") or None,
            webhook_url=_variable("WEBHOOK_URL"),
            webhook_secret=_variable("WEBHOOK_SECRET"),
            encryption_key=_variable("ENCRYPTION_KEY"),
            worker_slots=_number("WORKER_SLOTS", 1, 999_999) or DEFAULT_SLOTS,
            heartbeat_s=_number("HEARTBEAT_S", 2, 600),
        )

    def database(self) -> "Database":
        """Returns the SQL database. Loading it is slow, and most runs need none."""
        url = self.database_url or f"sqlite:///{self.folder('sql') / 'smythe.db'}"
        return _database(url, self.encryption_key)

    def folder(self, name: str) -> Path:
        """Returns a private folder in the home, which it makes if need be."""
        try:
            private.make_folder(self.home / name)
        except OSError as error:
            raise BadInput(
                f"Cannot write to {self.home}: {error.strerror}. Set SMYTHE_HOME to another folder."
            ) from None
        return self.home / name


@cache
def _database(url: str, keys: str) -> "Database":
    from smythe_temporal.storage.database import Database

    if (file := re.fullmatch(r"sqlite:///([^?:]+)", url)) and not Path(file[1]).is_dir():
        _make_private(Path(file[1]))
    return Database(url, Keyring(keys))


def _make_private(database: Path) -> None:
    """SQLite makes a file that all may read, and gives its logs the mode of that file."""
    # An existing one is not opened: closing it would drop this process's locks on it.
    with suppress(OSError):  # it exists, or the database will say what is wrong
        open(database, "x", opener=private.opener).close()
    for suffix in ("", "-wal", "-shm"):
        private.restrict(Path(f"{database}{suffix}"))
