"""The process that keeps the embedded server up while any command uses it.

python -m smythe_temporal.runtime.keeper FOLDER ALIVE_DESCRIPTOR COMMAND...
"""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from smythe_temporal.runtime.locks import open_lock, try_exclusive
from smythe_temporal.runtime.scrubbing import scrub_if_due

LINGER_S = 3.0
POLL_S = 0.2


def keep(folder: Path, alive: int, command: list[str]) -> None:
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


if __name__ == "__main__":
    keep(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
