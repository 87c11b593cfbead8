"""A loopback HTTP server that gives scripted answers and records what it was sent."""

import asyncio
import json
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Answer:
    body: bytes = b""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    cut: bool = False
    """Promise more than the body, then hang up."""
    hang: bool = False
    """Promise more than the body, then wait for the client to hang up."""
    silent: bool = False
    """Hang up without a byte."""


@dataclass
class Received:
    path: str
    headers: dict[str, str]
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)


def stream(events: Iterable[dict[str, Any]], **options: bool) -> Answer:
    body = "".join(f"data: {json.dumps(event, ensure_ascii=False)}\n\n" for event in events)
    return Answer(body.encode(), headers={"content-type": "text/event-stream"}, **options)


def failure(status: int, error: Any, headers: dict[str, str] | None = None) -> Answer:
    headers = {"content-type": "application/json", **(headers or {})}
    return Answer(json.dumps({"error": error}).encode(), status, headers)


class Server:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        listening = asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=2048)
        self._server = self._loop.run_until_complete(listening)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self.reset()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def reset(self) -> None:
        self.answer = Answer(status=404)
        self.first: list[Answer] = []
        """Given once each, in order, before `answer`."""
        self.received: list[Received] = []
        self.connections = 0
        self.hold_until = 0
        """Nobody is answered until this many requests have arrived."""
        self.hung_up = threading.Event()
        """Set when a connection that was opened since the reset is ended by the client."""
        self._enough = asyncio.Event()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._server.close)

    @property
    def sent(self) -> Any:
        return self.received[-1].json

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.connections += 1
        hung_up = self.hung_up
        try:
            while await self._answer(reader, writer):
                pass
        except (asyncio.IncompleteReadError, ConnectionError):
            hung_up.set()
        finally:
            writer.close()

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bool:
        request = await _read(reader)
        self.received.append(request)
        if len(self.received) >= self.hold_until:
            self._enough.set()
        await self._enough.wait()
        answer = self.first.pop(0) if self.first else self.answer
        if not answer.silent:
            writer.write(_head(answer) + answer.body)
            await writer.drain()
        return not (answer.cut or answer.silent)


async def _read(reader: asyncio.StreamReader) -> Received:
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
    headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
    body = await reader.readexactly(int(headers.get("content-length", 0)))
    return Received(first.split()[1], headers, body)


def _head(answer: Answer) -> bytes:
    length = len(answer.body) + (answer.cut or answer.hang)
    headers = answer.headers | {"content-length": str(length)}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {answer.status} Scripted\r\n{lines}\r\n".encode()
