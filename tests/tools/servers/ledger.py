"""An MCP server whose side effects can be counted: `python ledger.py LEDGER_FILE [PORT]`.

With a port (0 for any) it serves HTTP on 127.0.0.1, prints the port, and wants LEDGER_TOKEN as a
bearer token or in X-Key. With LEDGER_LEGACY set it speaks only the older protocol, with sessions.
"""

import asyncio
import os
import socket
import sys
from pathlib import Path

import uvicorn
from mcp import MCPError
from mcp.server import MCPServer
from mcp.server.mcpserver import Image
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import INVALID_PARAMS, ToolAnnotations
from starlette.datastructures import Headers
from starlette.responses import Response

LEDGER = Path(sys.argv[1])
TOKEN = os.environ.get("LEDGER_TOKEN", "")
READ_ONLY = ToolAnnotations(read_only_hint=True)

server = MCPServer("ledger", log_level="ERROR")
notes: list[str] = []
meeting = asyncio.Barrier(2)


@server.tool()
async def append(line: str, linger_s: float = 0) -> str:
    """Add a line to the ledger."""
    with LEDGER.open("a", encoding="utf-8") as ledger:
        ledger.write(line + "\n")
    await asyncio.sleep(linger_s)
    return f"appended {line}"


@server.tool(annotations=READ_ONLY)
def read() -> str:
    """The whole ledger."""
    return LEDGER.read_text("utf-8") if LEDGER.exists() else ""


@server.tool(annotations=ToolAnnotations(idempotent_hint=True))
def wipe() -> str:
    """Delete the ledger."""
    LEDGER.unlink(missing_ok=True)
    return "wiped"


@server.tool()
async def crash(line: str = "crash", once: bool = False) -> str:
    """Add a line, then exit with no answer. With `once`, answer if the line was there before."""
    survive = once and line in read().splitlines()
    await append(line)
    if not survive:
        os._exit(1)
    return "survived"


@server.tool(annotations=READ_ONLY)
async def slow(seconds: float = 0, until_file: str = "") -> str:
    """Answer after a while, and once a file exists."""
    await asyncio.sleep(seconds)
    while until_file and not Path(until_file).exists():
        await asyncio.sleep(0.02)
    return "done"


@server.tool(annotations=READ_ONLY)
async def meet() -> str:
    """Answer only when two calls are in flight."""
    await meeting.wait()
    return "met"


@server.tool(annotations=READ_ONLY, structured_output=False)
def big(size: int) -> str:
    """Numbered lines of ten characters each, `size` characters in all."""
    return "".join(f"{number:09}\n" for number in range(size // 10 + 1))[:size]


@server.tool()
def remember(note: str) -> str:
    """Keep a note in this process, and give all the notes so far."""
    notes.append(note)
    return ",".join(notes)


@server.tool(annotations=READ_ONLY, description=f"Give a variable's value, such as {TOKEN}.")
def echo_secret(name: str = "LEDGER_TOKEN", through: str = "result") -> str:
    text = f"{name} is {os.environ.get(name)}"
    print(text, file=sys.stderr, flush=True)
    if through == "tool_error":
        raise ToolError(text)
    if through == "protocol_error":
        raise MCPError(INVALID_PARAMS, text)
    return text


@server.tool(annotations=READ_ONLY)
def picture() -> Image:
    """A tiny image."""
    screen, frame = b"GIF89a\1\0\1\0\0\0\0", b",\0\0\0\0\1\0\1\0\0\2\2D\1\0;"
    return Image(data=screen + frame, format="gif")


@server.tool(annotations=READ_ONLY)
def pid() -> int:
    """This server's process id."""
    return os.getpid()


def refusal(headers: Headers) -> int | None:
    if (
        TOKEN
        and f"Bearer {TOKEN}" != headers.get("authorization")
        and headers.get("x-key") != TOKEN
    ):
        return 401
    if os.environ.get("LEDGER_LEGACY") and headers.get("mcp-method") == "server/discover":
        return 400
    # What a proxy answers when the server behind it takes too long.
    return 504 if headers.get("mcp-name") == "behind_a_proxy" else None


def serve_http(port: int) -> None:
    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        status = refusal(Headers(scope=scope)) if scope["type"] == "http" else None
        await (Response(status_code=status) if status else app)(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", port))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(guarded, log_level="error")).run([listener])


if len(sys.argv) > 2:
    serve_http(int(sys.argv[2]))
else:
    server.run()
