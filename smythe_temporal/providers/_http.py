"""The HTTP client that every SDK is given, so that all of them connect and fail alike."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import httpx2

Json = dict[str, Any]

# The read limit is long because a model may think for minutes without sending a byte.
TIMEOUT = httpx2.Timeout(600, connect=10)
# A pool looks at all of its connections on each request, so one large pool takes quadratic time.
_CALLS_PER_POOL = 16


@dataclass
class Exchange:
    """How far one call got, which is what decides whether it may have been billed."""

    pool: httpx2.AsyncClient
    request: httpx2.Request | None = None
    response: httpx2.Response | None = None
    error: Exception | None = None
    """What kept a response from arriving, before an SDK wrapped it."""


_exchange: ContextVar[Exchange] = ContextVar("exchange")


class Http(httpx2.AsyncClient):
    """Sends through pools that belong to the running event loop, and close when it ends."""

    def __init__(self) -> None:
        self._tls = httpx2.create_ssl_context()
        super().__init__(verify=self._tls, timeout=TIMEOUT)
        self._loops: dict[asyncio.AbstractEventLoop, AsyncGenerator[Any]] = {}
        self._free: dict[asyncio.AbstractEventLoop, list[httpx2.AsyncClient]] = {}

    @asynccontextmanager
    async def exchange(self) -> AsyncIterator[Exchange]:
        """The scope of one call. Leaving it hangs up, which stops the provider's meter."""
        free = await self._free_places()
        if not free:
            free += [httpx2.AsyncClient(verify=self._tls)] * _CALLS_PER_POOL
        exchange = Exchange(free.pop())
        token = _exchange.set(exchange)
        try:
            yield exchange
        finally:
            _exchange.reset(token)
            free.append(exchange.pool)
            if exchange.response is not None:
                await exchange.response.aclose()

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        exchange = _exchange.get()
        exchange.request = request
        request.extensions["timeout"] = TIMEOUT.as_dict()
        try:
            exchange.response = await exchange.pool.send(request, stream=True)
        except Exception as error:
            exchange.error = error
            raise
        return exchange.response

    async def _free_places(self) -> list[httpx2.AsyncClient]:
        loop = asyncio.get_running_loop()
        if loop not in self._free:
            for ended in [old for old in list(self._free) if old.is_closed()]:
                self._free.pop(ended, None)
                self._loops.pop(ended, None)
            self._free[loop] = []
            self._loops[loop] = _close_with_loop(self._free[loop])
            await anext(self._loops[loop])
        return self._free[loop]


async def _close_with_loop(pools: list[httpx2.AsyncClient]) -> AsyncGenerator[None]:
    """A loop closes its unfinished generators as it ends, and offers no other such hook."""
    try:
        yield
    finally:
        for pool in set(pools):
            await pool.aclose()


async def read_events(response: httpx2.Response) -> AsyncIterator[Json]:
    """Server-sent events as plain JSON.

    The SDKs' own readers build a model for each event, and copy a long event once per packet.
    """
    async for event in httpx2.EventSource(response, max_event_size=None):
        if event.data and event.data != "[DONE]":
            yield json.loads(event.data)
