"""A worker's answer to HTTP probes.

It comes from the event loop that runs the steps, so a blocked worker fails it. It asks nothing of
Temporal or the store: a restart would not mend those, and would drop calls that are paid for.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress

from smythe_temporal.spec.errors import BadInput

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\nConnection: close\r\n\r\nok\n"


@asynccontextmanager
async def answering_probes(address: str | None) -> AsyncIterator[None]:
    if address is None:
        yield
        return
    host, _, port = address.rpartition(":")
    try:
        server = await asyncio.start_server(_answer, host.strip("[]") or "127.0.0.1", int(port))
    except (OSError, ValueError, OverflowError) as error:
        raise BadInput(f"--health {address}: {error}. Give a free HOST:PORT.") from None
    with closing(server):
        yield


async def _answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError, EOFError, asyncio.LimitOverrunError):
        await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 5)
        writer.write(OK)
