"""The MCP sessions of one worker."""

import asyncio
import atexit
import importlib
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from smythe_temporal.spec.base import digest
from smythe_temporal.spec.errors import BadInput, did_you_mean
from smythe_temporal.spec.tools import MCPServerSpec, OfferedTool, ToolNotSent, ToolOutput
from smythe_temporal.tools.mcp_secrets import require_variables

if TYPE_CHECKING:
    from smythe_temporal.tools.mcp_connection import MCPConnection

T = TypeVar("T")

_loop_lock = threading.Lock()


class MCPToolRuntime:
    """The MCP servers that a worker has, and its open sessions with them.

    `servers` are those that a graph may use by name alone. Starting a server has a limit of its
    own, so that it takes nothing from a call's timeout.
    """

    def __init__(
        self,
        servers: Iterable[MCPServerSpec] = (),
        *,
        start_timeout_s: float = 60,
        idle_timeout_s: float = 3600,
    ) -> None:
        self.servers = _by_name(servers)
        self.start_timeout_s = start_timeout_s
        self.idle_timeout_s = idle_timeout_s
        # Touched only on the sessions' loop. Retired connections stay here until they have ended.
        self._sessions: dict[str, dict[MCPConnection, str]] = {}

    @property
    def has_sessions(self) -> bool:
        """Whether any session is open."""
        return bool(self._sessions)

    @staticmethod
    def preload() -> None:
        """Spends the second that the SDK takes to import now, and not in the first call."""
        importlib.import_module("smythe_temporal.tools.mcp_connection")

    def resolve(self, spec: MCPServerSpec) -> MCPServerSpec:
        """Returns the server that a name stands for, with the graph's limits added to its own."""
        if not spec.is_reference:
            return spec
        if spec.name not in self.servers:
            raise BadInput(
                f"This worker has no MCP server {spec.name!r}."
                f"{did_you_mean(spec.name, self.servers)} "
                "Give it to the Swarm as tool_runtime=MCPToolRuntime(servers=[...])."
            )
        return _narrowed(self.servers[spec.name], spec)

    def check(self, spec: MCPServerSpec) -> None:
        """Raises `BadInput` for an unknown name or an unset variable, and starts nothing."""
        require_variables(self.resolve(spec))

    async def list_tools(self, session_key: str, spec: MCPServerSpec) -> list[OfferedTool]:
        """Returns a server's tools, opening the session of this key if need be."""
        spec = self.resolve(spec)
        return await _on_loop(self._use(session_key, spec, lambda c: c.list_tools(spec)))

    async def call(
        self,
        session_key: str,
        spec: MCPServerSpec,
        tool_name: str,
        arguments: dict[str, Any],
        timeout_s: float,
    ) -> ToolOutput:
        """Calls a tool. Raises `ToolNotSent` or `ToolOutcomeUnknown` when no answer comes."""
        spec = self.resolve(spec)
        if spec.allowed_tools is not None and tool_name not in spec.allowed_tools:
            return ToolOutput(text=f"The tool {tool_name!r} is not allowed here.", is_error=True)
        call = self._use(session_key, spec, lambda c: c.call(tool_name, arguments, timeout_s))
        return await _on_loop(call)

    async def close(self, prefix: str) -> None:
        """Ends the sessions whose key starts with `prefix`, and waits for their processes."""
        await _on_loop(self._close(prefix))

    async def aclose(self) -> None:
        """Ends every session."""
        await self.close("")

    async def _use(
        self,
        session_key: str,
        spec: MCPServerSpec,
        request: Callable[["MCPConnection"], Awaitable[T]],
    ) -> T:
        connection = self._connection(session_key, spec)
        may_be_stale = connection.has_started
        try:
            return await request(connection)
        except ToolNotSent:
            if not may_be_stale:
                raise
        # A restarted server has forgotten the session, and says so before it runs anything.
        return await request(self._connection(session_key, spec))

    def _connection(self, session_key: str, spec: MCPServerSpec) -> "MCPConnection":
        from smythe_temporal.tools.mcp_connection import MCPConnection

        limits = {"allowed_tools", "needs_approval", "approvers", "idempotent"}
        server = digest(spec.model_dump(exclude=limits))
        for connection, connected_to in self._sessions.get(session_key, {}).items():
            if connected_to == server and connection.usable:
                return connection
        connection = MCPConnection(spec, self.start_timeout_s, self.idle_timeout_s)
        if not self._sessions:
            atexit.register(self._close_at_exit)
        self._sessions.setdefault(session_key, {})[connection] = server
        connection.owner.add_done_callback(lambda _: self._forget(session_key, connection))
        return connection

    def _forget(self, session_key: str, connection: "MCPConnection") -> None:
        del self._sessions[session_key][connection]
        if not self._sessions[session_key]:
            del self._sessions[session_key]
        if not self._sessions:
            atexit.unregister(self._close_at_exit)

    async def _close(self, prefix: str) -> None:
        chosen = [held for key, held in self._sessions.items() if key.startswith(prefix)]
        await asyncio.gather(*(connection.close() for held in chosen for connection in held))

    def _close_at_exit(self) -> None:
        asyncio.run_coroutine_threadsafe(self._close(""), _sessions_loop()).result(timeout=15)


@cache
def _sessions_loop() -> asyncio.AbstractEventLoop:
    """Sessions live on a loop of their own, since they may outlive that of any one caller."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="mcp-sessions", daemon=True).start()
    return loop


async def _on_loop(work: Coroutine[Any, Any, T]) -> T:
    with _loop_lock:
        loop = _sessions_loop()
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))


def _by_name(servers: Iterable[MCPServerSpec]) -> dict[str, MCPServerSpec]:
    by_name: dict[str, MCPServerSpec] = {}
    for server in servers:
        if server.is_reference:
            raise BadInput(f"MCP server {server.name!r} needs a `command` or a `url`.")
        if by_name.setdefault(server.name, server) != server:
            raise BadInput(f"Two MCP servers are named {server.name!r}. Rename one.")
    return by_name


def _narrowed(own: MCPServerSpec, asked: MCPServerSpec) -> MCPServerSpec:
    for name in asked.allowed_tools or ():
        if own.allowed_tools is not None and name not in own.allowed_tools:
            raise BadInput(
                f"This worker does not allow {name!r} on MCP server {own.name!r}. "
                f"Choose from: {', '.join(own.allowed_tools)}."
            )
    limits = {
        "allowed_tools": own.allowed_tools if asked.allowed_tools is None else asked.allowed_tools,
        "needs_approval": _union(own.gated, asked.gated),
        "approvers": own.approvers or asked.approvers,
        "idempotent": _union(own.idempotent, asked.idempotent),
    }
    return own.model_copy(update=limits)


def _union(a: bool | tuple[str, ...], b: bool | tuple[str, ...]) -> bool | tuple[str, ...]:
    if isinstance(a, tuple) and isinstance(b, tuple):
        return a + b
    return a is True or b is True or a or b
