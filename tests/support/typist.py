"""A loopback Anthropic server that sends each reply in pieces, each when it is told to."""

import asyncio
import json
import time
from contextlib import asynccontextmanager, suppress

from tests.support.simulator import _events


class Typist:
    def __init__(self):
        self.calls, self.url, self.sent_at = 0, "", []
        self._script = asyncio.Queue()

    def type(self, *pieces):
        """A text is sent, None finishes the reply, and False hangs up."""
        for piece in pieces:
            self._script.put_nowait(piece)

    async def serve(self, reader, writer):
        def send(*events):
            for event in events:
                writer.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

        with suppress(ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError):
            head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
            length = int(head.partition("content-length:")[2].split()[0])
            request = json.loads(await reader.readexactly(length))
            self.calls += 1
            usage = {"input_tokens": 10, "output_tokens": 10}
            frame = _events(request, [{"type": "text", "text": ""}], "end_turn", usage)
            writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n")
            writer.write(b"connection: close\r\n\r\n")
            send(*frame[:2])
            while isinstance(piece := await self._script.get(), str):
                delta = {"type": "text_delta", "text": piece}
                self.sent_at.append(time.monotonic())
                send({"type": "content_block_delta", "index": 0, "delta": delta})
            send(*(frame[2:] if piece is None else []))
        writer.close()


@asynccontextmanager
async def typing():
    typist = Typist()
    server = await asyncio.start_server(typist.serve, "127.0.0.1", 0)
    typist.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    try:
        yield typist
    finally:
        server.close()
