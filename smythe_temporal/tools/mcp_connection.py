"""One connection to one MCP server, from its start to its end."""

import asyncio
import math
import uuid
from collections.abc import Awaitable, Callable
from contextvars import Context
from typing import Any, TypeVar

import anyio
import httpx2
from mcp import Client, MCPError, types
from mcp.shared.exceptions import ConnectionClosedError

from smythe_temporal.spec.tools import (
    MCPServerSpec,
    OfferedTool,
    ToolNotSent,
    ToolOutcomeUnknown,
    ToolOutput,
)
from smythe_temporal.tools.mcp_content import offered_tools, tool_output
from smythe_temporal.tools.mcp_secrets import Secrets
from smythe_temporal.tools.mcp_transports import HTTPFailure, Stderr, open_transport

T = TypeVar("T")

_MAX_PAGES = 1000


class Connection:
    """The SDK must be entered and left by one task, so a task of its own holds it open.

    After a failure it is retired: the calls in flight go on, and it closes behind the last.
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
        return not (self._retired or self._life.cancel_called)

    @property
    def has_started(self) -> bool:
        return self._client is not None

    async def close(self) -> None:
        self._failure = "its session was closed"
        self._life.cancel()
        await asyncio.wait([self.owner])

    async def list_tools(self, spec: MCPServerSpec) -> list[OfferedTool]:
        try:
            tools = await self._request(_all_tools, self._start_timeout_s)
        except ToolNotSent:
            raise
        except Exception as error:
            raise await self._not_sent(f"did not list its tools: {_reason(error)}") from None
        return offered_tools(spec, tools, self._secrets)

    async def call(self, name: str, arguments: dict[str, Any], timeout_s: float) -> ToolOutput:
        try:
            result = await self._request(lambda c: c.call_tool(name, arguments), timeout_s)
            return tool_output(result, self._secrets, self.token)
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


async def _all_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(_MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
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
