"""One connection to one MCP server, over stdio or HTTP, from its start to its end."""

import asyncio
import math
import os
import threading
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from contextvars import Context
from typing import Any, TextIO, TypeVar

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError
from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCError

from smythe_temporal.spec.tools import (
    MCPServerSpec,
    OfferedTool,
    ToolNotSent,
    ToolOutcomeUnknown,
    ToolOutput,
)
from smythe_temporal.tools.mcp_content import offered_tools, tool_output
from smythe_temporal.tools.mcp_secrets import Secrets

T = TypeVar("T")

_MAX_PAGES = 1000

Streams = tuple[Any, Any]

MAX_EVENT_BYTES = 100_000_000
_STDERR_KEPT_BYTES = 65_536
_STDERR_SHOWN_CHARACTERS = 1500


class MCPConnection:
    """An open session with one MCP server.

    The SDK must be entered and left by one task, so a task of its own holds it open. After a
    failure it is retired: the calls in flight go on, and it closes behind the last.
    """

    def __init__(self, spec: MCPServerSpec, start_timeout_s: float, idle_timeout_s: float) -> None:
        self.token = uuid.uuid4().hex
        self._spec = spec
        self._start_timeout_s = start_timeout_s
        self._idle_timeout_s = idle_timeout_s
        self._secrets = Secrets(spec)
        self._stderr = Stderr()
        self._client: Client | None = None
        self._failure = f"it did not answer within {start_timeout_s:g} s"
        self._started = asyncio.Event()
        self._requests = 0
        self._retired = False
        self._life = anyio.CancelScope(deadline=anyio.current_time() + start_timeout_s)
        # An empty context, or it would belong to the first caller's trace for good.
        self.owner = asyncio.create_task(self._hold_open(), context=Context())

    @property
    def usable(self) -> bool:
        """Whether it may take a new request."""
        return not (self._retired or self._life.cancel_called)

    @property
    def has_started(self) -> bool:
        """Whether the server has ever answered."""
        return self._client is not None

    async def close(self) -> None:
        """Ends the session, and waits for the server's process."""
        self._failure = "its session was closed"
        self._life.cancel()
        await asyncio.wait([self.owner])

    async def list_tools(self, spec: MCPServerSpec) -> list[OfferedTool]:
        """Returns the server's tools that `spec` allows."""
        try:
            tools, instructions = await self._request(_all_tools, self._start_timeout_s)
        except ToolNotSent:
            raise
        except Exception as error:
            raise await self._not_sent(f"did not list its tools: {_reason(error)}") from None
        return offered_tools(spec, tools, self._secrets, instructions)

    async def call(self, name: str, arguments: dict[str, Any], timeout_s: float) -> ToolOutput:
        """Calls a tool. Raises `ToolNotSent` or `ToolOutcomeUnknown` when no answer comes."""
        try:
            result = await self._request(lambda c: c.call_tool(name, arguments), timeout_s)
            return await asyncio.to_thread(tool_output, result, self._secrets, self.token)
        except ToolNotSent:
            raise
        except Exception as error:
            if _is_reply(error):
                return ToolOutput(text=str(error), is_error=True, session=self.token)
            if _never_ran(error):
                raise await self._not_sent(f"did not take the call: {_reason(error)}") from None
            raise self._unknown(name, error) from None

    async def _hold_open(self) -> None:
        self._secrets.guard_logs()
        transport = open_transport(self._spec, self._secrets, self._stderr, self._retire)
        try:
            with self._life:
                # A result that breaks the tool's own schema still tells what the call did.
                async with Client(transport, cache=None, validate_tool_results=False) as client:
                    self._client = client
                    self._set_deadline()
                    self._started.set()
                    await anyio.sleep_forever()
        except Exception as error:
            self._failure = _reason(error)
        finally:
            self._retired = True
            self._started.set()

    async def _request(self, send: Callable[[Client], Awaitable[T]], timeout_s: float) -> T:
        self._secrets.guard_logs()
        self._requests += 1
        self._set_deadline()
        try:
            return await _within(timeout_s, send(await self._connected()))
        except Exception as error:
            self._retired |= not _is_reply(error)
            raise
        finally:
            self._requests -= 1
            self._set_deadline()

    async def _connected(self) -> Client:
        await self._started.wait()
        if self._client is None or self.owner.done():
            verb = "reached" if self._spec.url else "started"
            raise await self._not_sent(f"could not be {verb}: {self._failure}")
        return self._client

    def _retire(self) -> None:
        self._retired = True
        self._set_deadline()

    def _set_deadline(self) -> None:
        if self.has_started:
            wait_s = math.inf if self._requests else 0 if self._retired else self._idle_timeout_s
            self._life.deadline = anyio.current_time() + wait_s

    async def _not_sent(self, what: str) -> ToolNotSent:
        keys = "`url`, `headers`" if self._spec.url else "`command`, `args`"
        text = f"MCP server {self._spec.name!r} {what}. Check its {keys} and `env_passthrough`."
        tail = await self._stderr.tail(self._secrets)
        return ToolNotSent(self._secrets.redact(text) + (f" It wrote:\n{tail}" if tail else ""))

    def _unknown(self, name: str, error: Exception) -> ToolOutcomeUnknown:
        advice = " If it needs longer, raise `tool_timeout_s`." * isinstance(error, TimeoutError)
        return ToolOutcomeUnknown(
            f"MCP server {self._spec.name!r} gave no result for {name!r}: "
            f"{self._secrets.redact(_reason(error))}. The call may have had its effect.{advice}"
        )


async def _within(timeout_s: float, request: Awaitable[T]) -> T:
    """Does not wait for the cancelled request, which spends seconds on a server that is stuck."""
    task = asyncio.ensure_future(request)
    try:
        if not (await asyncio.wait([task], timeout=timeout_s))[0]:
            raise TimeoutError(f"no answer within {timeout_s:g} s")
        return task.result()
    finally:
        task.cancel()


async def _all_tools(client: Client) -> tuple[list[types.Tool], str | None]:
    """Also returns the server's instructions."""
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(_MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools, client.instructions
    raise RuntimeError(f"the list goes on past {_MAX_PAGES} pages")


def _is_reply(error: Exception) -> bool:
    """The SDK makes up errors with these codes when a reply was unreadable or never came."""
    made_up = (types.CONNECTION_CLOSED, types.PARSE_ERROR, types.INVALID_REQUEST)
    return type(error) is MCPError and error.code not in made_up


def _never_ran(error: Exception) -> bool:
    cause = error.__cause__
    if isinstance(cause, HTTPFailure):
        return cause.status < 500
    # A GET only picks up the broken reply to a call that was sent.
    unreachable = httpx2.ConnectError | httpx2.ConnectTimeout
    return isinstance(cause, unreachable) and cause.request.method == "POST"


def _reason(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _reason(error.exceptions[0])
    if isinstance(error, ConnectionClosedError):
        return _reason(error.__cause__) if error.__cause__ else "the connection closed"
    # These quote their input with its middle cut out, which no redaction can match.
    if "validation error" in str(error):
        return "its reply is not valid MCP"
    return str(error).rstrip(".") or type(error).__name__


class HTTPFailure(httpx2.RequestError):
    """An error status. The SDK reports all alike, but a 401 ran nothing and a 504 may have."""

    def __init__(self, response: httpx2.Response) -> None:
        super().__init__(f"HTTP {response.status_code} {response.reason_phrase}")
        self.status = response.status_code


class Stderr:
    """The end of what a child wrote to stderr. It may hold secrets, so it stays in memory."""

    def __init__(self) -> None:
        self._kept = b""
        self._reader: threading.Thread | None = None

    def open(self) -> TextIO:
        """Returns a pipe for the child to write to."""
        source, sink = os.pipe()
        self._reader = threading.Thread(target=self._drain, args=(source,), daemon=True)
        self._reader.start()
        return os.fdopen(sink, "w")

    async def tail(self, secrets: Secrets) -> str:
        """Returns the last of what the child wrote, without its secrets."""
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
    """Opens the streams to a server, over HTTP or stdio.

    `on_end` tells of a server that left between calls, which the SDK does not report.
    """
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
