"""Passes a reply's text on to watchers, without ever holding up or failing the call."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from temporalio import activity

from smythe_temporal.spec.errors import SmytheError
from smythe_temporal.spec.events import THINKING
from smythe_temporal.worker.call import Call

BETWEEN_WRITES_S = 0.04

log = logging.getLogger(__name__)
_writers: set[asyncio.Task[None]] = set()


@asynccontextmanager
async def streamed(call: Call, thinking: bool = False) -> AsyncIterator[Callable[[str], None]]:
    """Gives the function that a provider calls with each piece of a reply, or of its reasoning."""
    if not call.watched:
        yield lambda text: None
        return
    pieces: asyncio.Queue[str | None] = asyncio.Queue()
    writer = asyncio.create_task(_write(call, pieces, thinking))
    _writers.add(writer)
    writer.add_done_callback(_writers.discard)
    try:
        yield pieces.put_nowait
    finally:
        pieces.put_nowait(None)


async def _write(call: Call, pieces: asyncio.Queue[str | None], thinking: bool) -> None:
    """The last pieces need no write: a watcher reads the whole reply from history."""
    try:
        streams = await asyncio.to_thread(call.site.streams)
        from smythe_temporal.storage.streams import Reply

        info, written = activity.info(), 0
        reply = Reply(
            info.workflow_run_id or "", info.activity_id + THINKING * thinking, info.attempt
        )
        if not thinking:
            await streams.read("", {})  # connects while the provider thinks
        while True:
            batch = [await pieces.get(), *(pieces.get_nowait() for _ in range(pieces.qsize()))]
            if None in batch:
                break
            if text := "".join(filter(None, batch)):
                await streams.append(call.run_id, reply, written, text)
                written += len(text)
                await asyncio.sleep(BETWEEN_WRITES_S)
        if written:
            await streams.drop(reply)
    except SmytheError as error:
        log.warning("Watchers get this reply only once it is whole. %s", error)
