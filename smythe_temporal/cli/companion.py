"""The worker that `serve` brings along.

It has a process of its own, so that drawing a large page never holds up a step's heartbeat.
"""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from smythe_temporal.cli import main


@asynccontextmanager
async def companion(options: list[str]) -> AsyncIterator[asyncio.subprocess.Process]:
    """Runs `worker` with these options. On leaving, waits for its calls in flight."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", __name__, "worker", *options),
        stdin=asyncio.subprocess.PIPE,
        start_new_session=True,  # Ctrl-C must reach it once, not from the terminal too
    )
    assert process.stdin
    try:
        yield process
    finally:
        process.stdin.close()
        await process.wait()


def _stop_with_parent() -> None:
    """Its stdin closes however the parent ends, even by kill -9."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    main()
