"""The two ways to reach an MCP server."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, TextIO

import anyio
import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCError

from smythe_temporal.spec.tools import MCPServerSpec
from smythe_temporal.tools.mcp_secrets import Secrets

Streams = tuple[Any, Any]

MAX_EVENT_BYTES = 100_000_000
_STDERR_KEPT_BYTES = 65_536
_STDERR_SHOWN_CHARACTERS = 1500


class HTTPFailure(httpx2.RequestError):
    """The SDK reports every status alike, but a 401 ran nothing and a 504 may have."""

    def __init__(self, response: httpx2.Response) -> None:
        super().__init__(f"HTTP {response.status_code} {response.reason_phrase}")
        self.status = response.status_code


class Stderr:
    """The end of what a child wrote to stderr. It may hold secrets, so it stays in memory."""

    def __init__(self) -> None:
        self._kept = b""
        self._reader: threading.Thread | None = None

    def open(self) -> TextIO:
        source, sink = os.pipe()
        self._reader = threading.Thread(target=self._drain, args=(source,), daemon=True)
        self._reader.start()
        return os.fdopen(sink, "w")

    async def tail(self, secrets: Secrets) -> str:
        if self._reader:
            await asyncio.to_thread(self._reader.join, 0.2)
        text = secrets.redact(self._kept.decode(errors="replace"))
        return text[-_STDERR_SHOWN_CHARACTERS:].strip()

    def _drain(self, source: int) -> None:
        with os.fdopen(source, "rb", buffering=0) as pipe:
            while chunk := pipe.read(_STDERR_KEPT_BYTES):
                self._kept = (self._kept + chunk)[-_STDERR_KEPT_BYTES:]


@asynccontextmanager
async def open_transport(
    spec: MCPServerSpec, secrets: Secrets, stderr: Stderr, on_end: Callable[[], None]
) -> AsyncIterator[Streams]:
    """`on_end` tells of a server that left between calls, which the SDK does not report."""
    transport = _http(spec.url, secrets) if spec.url else _stdio(spec, secrets, stderr)
    sender, receiver = anyio.create_memory_object_stream[SessionMessage | Exception]()

    async def relay(incoming: Any) -> None:
        with sender, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for item in incoming:
                await sender.send(_redacted(item, secrets))
        on_end()

    with sender, receiver:
        async with transport as (incoming, outgoing), anyio.create_task_group() as tasks:
            tasks.start_soon(relay, incoming)
            yield receiver, outgoing
            tasks.cancel_scope.cancel()


def _redacted(item: SessionMessage | Exception, secrets: Secrets) -> SessionMessage | Exception:
    """The SDK copies an error's text into its trace spans, so it must be clean by then."""
    if isinstance(item, SessionMessage) and isinstance(item.message, JSONRPCError):
        item.message.error.message = secrets.redact(item.message.error.message)
    return item


@asynccontextmanager
async def _stdio(spec: MCPServerSpec, secrets: Secrets, stderr: Stderr) -> AsyncIterator[Streams]:
    assert spec.command
    child = StdioServerParameters(command=spec.command, args=[*spec.args], env=secrets.variables)
    with stderr.open() as pipe:
        async with stdio_client(child, pipe) as streams:
            # With our end closed, the pipe ends when the child does.
            pipe.close()
            yield streams


@asynccontextmanager
async def _http(url: str, secrets: Secrets) -> AsyncIterator[Streams]:
    client = httpx2.AsyncClient(
        headers=secrets.headers(),
        # Each call has a timeout of its own, which may be hours.
        timeout=httpx2.Timeout(None, connect=10),
        limits=httpx2.Limits(max_connections=None),
        event_hooks={"response": [_raise_for_status]},
    )
    transport = streamable_http_client(
        url, http_client=client, max_sse_event_size=MAX_EVENT_BYTES, keep_open_on_network_error=True
    )
    async with client, transport as streams:
        yield streams


async def _raise_for_status(response: httpx2.Response) -> None:
    request, status = response.request, response.status_code
    # Older servers answer the version probe with any status, and the SDK then falls back.
    is_probe = request.headers.get("mcp-method") == "server/discover"
    if request.method != "POST" or is_probe or not response.is_error:
        return
    # A forgotten session should get a 404, but many servers send a 400.
    forgotten = status in (400, 404) and MCP_SESSION_ID in request.headers
    if forgotten or status in (401, 403, 429) or b'"jsonrpc"' not in await response.aread():
        raise HTTPFailure(response)
