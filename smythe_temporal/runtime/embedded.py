"""Temporal's own dev server on a SQLite file, shared by every command on one home.

Three locks share it. Each command holds `users`, shared, for as long as it needs the server. One
at a time holds `start` to look at `alive`, which the keeper and the server hold while they live.
A `server` command holds a fourth, `standing`: only then are other Temporal clients let in.
"""

import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from smythe_temporal.runtime.binary import temporal_binary
from smythe_temporal.runtime.keeper import DATABASE, LINGER_S
from smythe_temporal.runtime.locks import hold, open_lock, try_exclusive
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.storage import private

HOST = "127.0.0.1"
NO_ROOM = 4_000_000
"""With fewer bytes free than this, the disk is taken to be why the server fails."""
TUNING = [
    "--sqlite-pragma=busy_timeout=10000",  # a scrub has the file for a while
    "--sqlite-pragma=journal_mode=WAL",
    "--sqlite-pragma=synchronous=FULL",
    "--dynamic-config-value=system.enableActivityEagerExecution=true",
    "--dynamic-config-value=matching.numTaskqueueWritePartitions=1",
    "--dynamic-config-value=matching.numTaskqueueReadPartitions=1",
    "--dynamic-config-value=history.transferProcessorMaxPollRPS=1000",
    # Each attached run has a queue of its own, and the server would keep metrics for each for good.
    "--dynamic-config-value=metrics.breakdownByTaskQueue=false",
    # A run that has just closed can be deleted only after this interval, 30 s by default.
    '--dynamic-config-value=history.transferProcessorUpdateAckInterval="1s"',
]
# Collecting less often saves the server time. Beyond 200 it only takes more memory.
SERVER_ENVIRONMENT = {"TEMPORAL_VERSION_CHECK_DISABLED": "1", "GOGC": "200", "GOMEMLIMIT": "2GiB"}
# The server outlives the command that starts it, so it is given none of that command's secrets.
_PASSED_ON = ("PATH", "HOME", "TMPDIR", "PYTHONPATH", "LANG")


@dataclass
class Lease:
    """One command's hold on the server, which stays up until every lease is released."""

    folder: Path
    port: int
    ui_port: int
    _locks: ExitStack

    def stand(self) -> None:
        """Lets other Temporal clients in until the release. New runs are not sealed meanwhile."""
        with open_lock(self.folder / "start") as start:
            hold(start)
            self._locks.callback(closed_since, self.folder)
            hold(self._locks.enter_context(open_lock(self.folder / "standing")), shared=True)
            (self.folder / "closed").unlink(missing_ok=True)

    def release(self) -> None:
        """Gives up the hold."""
        with suppress(OSError):  # the home may be gone
            self._locks.close()


def join(folder: Path, ports: Callable[[], tuple[int, int]] | None = None) -> Lease:
    """Starts the server unless it is up. `ports` are for clients and the web UI, which 0 omits."""
    try:
        with ExitStack() as locks:
            users = locks.enter_context(open_lock(folder / "users"))
            alone = try_exclusive(users)
            hold(users, shared=True)
            with open_lock(folder / "start") as start, open_lock(folder / "alive") as alive:
                hold(start)
                last = _last_ports(folder)
                _closed_since(folder)
                if try_exclusive(alive):
                    last = ports() if ports else _same_or_new(() if alone else last)
                    _spawn(folder, alive.fileno(), *last)
                port, ui_port = last
                return Lease(folder, port, ui_port, locks.pop_all())
    except OSError as error:
        why = disk_trouble(folder) or f"{error}. Check SMYTHE_HOME."
        raise BadInput(f"The embedded server cannot be started. {why}") from None


def closed_since(folder: Path) -> float | None:
    """Returns since when no `server` command has stood, or None while one does."""
    with open_lock(folder / "start") as start:
        hold(start)
        return _closed_since(folder)


def is_at(folder: Path, address: str) -> bool:
    """Whether a client that was given this address reaches the folder's server."""
    ports = (folder / "ports").read_text().split() if (folder / "ports").exists() else []
    return any(address == f"{host}:{port}" for host in (HOST, "localhost") for port in ports[:1])


def disk_trouble(folder: Path) -> str | None:
    """Says so if the server's disk is full. Its log could not, being on that disk."""
    with suppress(OSError):
        if shutil.disk_usage(folder).free < NO_ROOM:
            return f"The disk that holds {folder} is full. Free some space."
    return None


def join_at(folder: Path, port: int, ui_port: int | None) -> Lease:
    """Joins the server on this port, or raises `BadInput` if it is in use on another."""

    def ports() -> tuple[int, int]:
        if not ui_port:
            with suppress(BadInput):
                return free_port(port), free_port(port + 1000)
        return free_port(port), free_port(ui_port)

    for _ in range(2):
        lease = join(folder, ports)
        if lease.port == port:
            return lease
        lease.release()
        time.sleep(LINGER_S + 1)  # the server of a command that has just ended goes by itself
    raise BadInput(
        f"Other commands are using this home's server, on port {lease.port}. "
        "Start `server` once they have ended; later commands will share it."
    )


def free_port(wanted: int | None = None) -> int:
    """Returns the wanted port if it is free, or with none wanted, any free one."""
    try:
        with socket.create_server((HOST, wanted or 0)) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError) as error:
        raise BadInput(f"Port {wanted} cannot be used ({error}). Choose another.") from None


def _closed_since(folder: Path) -> float | None:
    with open_lock(folder / "standing") as standing:
        if not try_exclusive(standing):
            return None
    with suppress(FileNotFoundError, ValueError):
        return float((folder / "closed").read_text())
    _write(folder / "closed", str(now := time.time()))
    return now


def _last_ports(folder: Path) -> tuple[int, ...]:
    text = (folder / "ports").read_text() if (folder / "ports").exists() else ""
    if text and not text.endswith("\n"):
        # 0.1.1 wrote it. The plain runs up to now are therefore the owner's.
        for path in folder.iterdir():
            private.restrict(path)
        (folder / "closed").unlink(missing_ok=True)
        with open_lock(folder / "ports") as file:
            file.write("\n")
    return tuple(map(int, text.split()))


def _same_or_new(ports: tuple[int, ...]) -> tuple[int, int]:
    """Commands that have outlived a server find it again on the same port."""
    with suppress(BadInput, ValueError):
        port, ui_port = ports
        return free_port(port), ui_port and free_port(ui_port)
    return free_port(), 0


def _write(path: Path, text: str) -> None:
    with open(path, "w", opener=private.opener) as file:
        file.write(text)


def _spawn(folder: Path, alive: int, port: int, ui_port: int) -> None:
    server = [temporal_binary(), "server", "start-dev", f"--ip={HOST}", f"--port={port}", *TUNING]
    server += [f"--db-filename={folder / DATABASE}", "--log-level=error"]
    server += [f"--ui-port={ui_port}"] if ui_port else ["--headless"]
    environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    _write(folder / "ports", f"{port} {ui_port}\n")
    with open(folder / "server.log", "w", opener=private.opener) as log:
        keeper = subprocess.Popen(
            [sys.executable, "-m", f"{__package__}.keeper", str(folder), str(alive), *server],
            cwd=folder,
            env=environment | SERVER_ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[alive],
            start_new_session=True,
            umask=0o777 & ~folder.stat().st_mode | 0o007,
        )
    threading.Thread(target=keeper.wait, daemon=True).start()  # so that it leaves no zombie
