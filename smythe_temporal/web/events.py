"""A run's events as server-sent events."""

import asyncio
import json
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Annotated

from fastapi import Header, HTTPException, Request
from fastapi.sse import EventSourceResponse, format_sse_event

from smythe_temporal.client.events import LAST, Cursor, events_of
from smythe_temporal.spec.events import RunEvent
from smythe_temporal.web.access import token_of
from smythe_temporal.web.common import ANSWERED, status_and_text
from smythe_temporal.web.runs import Runs, Viewing

KEEP_ALIVE_S = 15.0
TOKEN_CHECK_S = 5.0
_TICK_S = 0.5


async def events(
    request: Request,
    runs: Viewing,
    id: str,
    last_event_id: Annotated[str | None, Header()] = None,
) -> EventSourceResponse:
    """Streams all that has happened and will, up to `end`, or all after `Last-Event-ID`."""
    await runs.require(id)
    if Cursor.of(last_event_id).position == (LAST, LAST):
        raise HTTPException(204)  # the one answer that stops a browser from reconnecting
    frames = _frames(request, runs, events_of(runs.connection, id, last_event_id))
    return EventSourceResponse(frames, headers={"X-Accel-Buffering": "no"})


async def _frames(
    request: Request, runs: Runs, source: AsyncGenerator[RunEvent, None]
) -> AsyncIterator[bytes]:
    """Ends early when the server stops or the token does. A keep-alive carries no id."""
    ready: asyncio.Queue[bytes] = asyncio.Queue(64)
    reader = asyncio.create_task(_read(source, ready))
    sent_at = checked_at = time.monotonic()
    try:
        while not runs.service.closing:
            try:
                async with asyncio.timeout(min(_TICK_S, KEEP_ALIVE_S)):
                    frame = await ready.get()
                if not frame:
                    return
            except TimeoutError:
                is_quiet = time.monotonic() - sent_at > KEEP_ALIVE_S
                frame = format_sse_event(comment="keep-alive") if is_quiet else b""
            if time.monotonic() - checked_at > TOKEN_CHECK_S:
                await token_of(request, runs.service)
                checked_at = time.monotonic()
            if frame:
                yield frame
                sent_at = time.monotonic()
    except ANSWERED as error:
        yield _refusal(error)
    finally:
        reader.cancel()


async def _read(source: AsyncGenerator[RunEvent, None], ready: asyncio.Queue[bytes]) -> None:
    try:
        async with aclosing(source):
            async for event in source:
                data = event.model_dump_json()
                await ready.put(format_sse_event(data_str=data, event=event.type, id=event.id))
    except Exception as error:
        await ready.put(_refusal(error))
    await ready.put(b"")


def _refusal(error: Exception) -> bytes:
    """The status line has gone out, so the stream itself says why it ends."""
    return format_sse_event(
        data_str=json.dumps({"detail": status_and_text(error)[1]}), event="error"
    )
