"""Sync calls run on one background event loop, so they work inside a running loop too."""

import asyncio
import atexit
import threading
from collections.abc import Coroutine
from functools import cache
from typing import Any, TypeVar

import uvloop

T = TypeVar("T")


def block_on(work: Coroutine[Any, Any, T]) -> T:
    """Runs `work` on the background loop, and returns its result."""
    future = asyncio.run_coroutine_threadsafe(work, _loop())
    try:
        return future.result()
    finally:
        future.cancel()  # after Ctrl-C, so that the run does not go on unseen


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = uvloop.new_event_loop()
    threading.Thread(target=loop.run_forever, name="smythe", daemon=True).start()
    # Ahead of the thread pools' own exit hooks, which draining still needs.
    getattr(threading, "_register_atexit", atexit.register)(lambda: block_on(_drain()))
    return loop


async def _drain() -> None:
    """Lets the workers of unfinished runs keep the calls that they have in flight."""
    drivers = [task for task in asyncio.all_tasks() if task.get_name() == DRIVER]
    for task in drivers:
        if not task.cancelling():
            task.cancel()
    await asyncio.gather(*drivers, return_exceptions=True)


DRIVER = "smythe-driver"
