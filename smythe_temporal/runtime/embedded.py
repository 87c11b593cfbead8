"""Temporal's own dev server on a SQLite file, shared by every command on one home.

Three locks share it. Each command holds `users`, shared, for as long as it needs the server. One
at a time holds `start` to look at `alive`, which the keeper and the server hold while they live.
"""

import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from smythe_temporal.runtime.binary import temporal_binary
from smythe_temporal.runtime.keeper import LINGER_S
from smythe_temporal.runtime.locks import hold, open_lock, try_exclusive
from smythe_temporal.spec.errors import BadInput

HOST = "127.0.0.1"
TUNING = [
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
_SERVER_ENVIRONMENT = {"TEMPORAL_VERSION_CHECK_DISABLED": "1", "GOGC": "200", "GOMEMLIMIT": "2GiB"}
# The server outlives the command that starts it, so it is given none of that command's secrets.
_PASSED_ON = ("PATH", "HOME", "TMPDIR", "PYTHONPATH", "LANG")


@dataclass
class Lease:
    """The server stays up until every lease is released."""

    port: int
    ui_port: int
    log: Path
    _users: IO[str]

    def release(self) -> None:
        self._users.close()


def join(folder: Path, ports: Callable[[], tuple[int, int]] = lambda: (free_port(), 0)) -> Lease:
    """Starts the server unless it is up. `ports` are for clients and the web UI, which 0 omits."""
    users = open_lock(folder / "users")
    hold(users, shared=True)
    try:
        with open_lock(folder / "start") as start, open_lock(folder / "alive") as alive:
            hold(start)
            if try_exclusive(alive):
                _spawn(folder, alive.fileno(), *ports())
            port, ui_port = map(int, (folder / "ports").read_text().split())
            return Lease(port, ui_port, folder / "server.log", users)
    except BaseException:
        users.close()
        raise


def join_at(folder: Path, port: int, ui_port: int | None) -> Lease:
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
    try:
        with socket.create_server((HOST, wanted or 0)) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError) as error:
        raise BadInput(f"Port {wanted} cannot be used ({error}). Choose another.") from None


def _spawn(folder: Path, alive: int, port: int, ui_port: int) -> None:
    server = [temporal_binary(), "server", "start-dev", f"--ip={HOST}", f"--port={port}", *TUNING]
    server += [f"--db-filename={folder / 'temporal.db'}", "--log-level=error"]
    server += [f"--ui-port={ui_port}"] if ui_port else ["--headless"]
    environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    (folder / "ports").write_text(f"{port} {ui_port}")
    with (folder / "server.log").open("w") as log:
        keeper = subprocess.Popen(
            [sys.executable, "-m", f"{__package__}.keeper", str(folder), str(alive), *server],
            cwd=folder,
            env=environment | _SERVER_ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[alive],
            start_new_session=True,
        )
    threading.Thread(target=keeper.wait, daemon=True).start()  # so that it leaves no zombie
