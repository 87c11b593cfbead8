"""The HTTP client that every SDK is given, so that all of them connect and fail alike."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from ssl import SSLContext
from typing import Any

import httpx2

Json = dict[str, Any]

# The read limit is long because a model may think for minutes without sending a byte.
TIMEOUT = httpx2.Timeout(600, connect=10)
# A pool looks at all of its connections on each request, so one large pool takes quadratic time.
_CALLS_PER_POOL = 16


@dataclass
class HttpExchange:
    """How far one call got, which is what decides whether it may have been billed."""

    pool: httpx2.AsyncClient
    request: httpx2.Request | None = None
    response: httpx2.Response | None = None
    error: Exception | None = None
    """What kept a response from arriving, before an SDK wrapped it."""


class _Pools:
    """One event loop's connections, which close when it ends."""

    def __init__(self) -> None:
        self.free: list[httpx2.AsyncClient] = []
        """Each pool, once for every further call that it can take."""
        self.lifetime = self._close_with_loop()

    def take(self) -> httpx2.AsyncClient:
        if not self.free:
            self.free += [httpx2.AsyncClient(verify=_tls())] * _CALLS_PER_POOL
        return self.free.pop()

    async def _close_with_loop(self) -> AsyncGenerator[None]:
        """A loop closes its unfinished generators as it ends, and offers no other such hook."""
        try:
            yield
        finally:
            for pool in set(self.free):
                await pool.aclose()


_exchange: ContextVar[HttpExchange] = ContextVar("exchange")
# Not a provider's own: the garbage collector would close a dropped provider's sockets behind the
# loop's back, and the loop would then stop reading whichever new socket had taken their numbers.
_pools: dict[asyncio.AbstractEventLoop, _Pools] = {}


class Http(httpx2.AsyncClient):
    """Sends through the pool of the current exchange, so an SDK's client outlives any loop."""

    def __init__(self) -> None:
        super().__init__(verify=_tls(), timeout=TIMEOUT)

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        """Sends a request, and records on the exchange how far it got."""
        exchange = _exchange.get()
        exchange.request = request
        request.extensions["timeout"] = TIMEOUT.as_dict()
        try:
            exchange.response = await exchange.pool.send(request, stream=True)
        except Exception as error:
            exchange.error = error
            raise
        return exchange.response

    async def request(self, *args: Any, **options: Any) -> httpx2.Response:
        """Returns a response whose body has been read, as the callers of this method expect."""
        response = await super().request(*args, **options)
        await response.aread()
        return response


@asynccontextmanager
async def open_exchange() -> AsyncIterator[HttpExchange]:
    """The scope of one call. Leaving it hangs up on a reply that is still coming."""
    pools = await _running_loops_pools()
    exchange = HttpExchange(pools.take())
    token = _exchange.set(exchange)
    try:
        yield exchange
    finally:
        _exchange.reset(token)
        pools.free.append(exchange.pool)
        if exchange.response is not None:
            await exchange.response.aclose()


async def _running_loops_pools() -> _Pools:
    loop = asyncio.get_running_loop()
    if loop not in _pools:
        for ended in [old for old in list(_pools) if old.is_closed()]:
            _pools.pop(ended, None)
        _pools[loop] = _Pools()
        await anext(_pools[loop].lifetime)
    return _pools[loop]


@cache
def _tls() -> SSLContext:
    return httpx2.create_ssl_context()


async def read_events(response: httpx2.Response) -> AsyncIterator[Json]:
    """Server-sent events as plain JSON.

    The SDKs' own readers build a model for each event, and copy a long event once per packet.
    """
    async for event in httpx2.EventSource(response, max_event_size=None):
        if event.data and event.data != "[DONE]":
            yield json.loads(event.data)
