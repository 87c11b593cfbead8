"""Serves the application inside a running event loop, beside a worker."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn

from smythe_temporal.spec.errors import BadInput
from smythe_temporal.web.app import create_app
from smythe_temporal.web.service import Service
from smythe_temporal.web.uploads import remove_leftovers

DRAIN_S = 20
IDLE_S = 75
"""Longer than clients and load balancers keep a connection, or a request could meet its close."""


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The command handles signals."""
        yield


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise BadInput(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port or --host."
        ) from None


@asynccontextmanager
async def serving(service: Service, listener: socket.socket) -> AsyncIterator[None]:
    """On leaving, finishes the requests in flight."""
    await asyncio.to_thread(remove_leftovers, service.connection.settings)
    config = uvicorn.Config(
        create_app(service),
        log_config=None,
        lifespan="off",
        ws="none",
        server_header=False,
        timeout_keep_alive=IDLE_S,
        timeout_graceful_shutdown=DRAIN_S,
    )
    server = _Server(config)
    task = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        service.closing = server.should_exit = True
        await task
