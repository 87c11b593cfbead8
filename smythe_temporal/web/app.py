"""The API and the console as one ASGI application, and the server that runs it."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, Response
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from smythe_temporal.reports.page import templates
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.web import (
    access,
    api,
    asking,
    codec,
    comparing,
    console,
    editing,
    forks,
    gates,
    grid,
    lists,
    pictures,
    review,
    starting,
    waits,
)
from smythe_temporal.web.common import RouteBeforeDecoding, handle_errors
from smythe_temporal.web.runs import Submission
from smythe_temporal.web.service import Service
from smythe_temporal.web.uploads import MAX_BODY_BYTES, remove_leftovers

_PAGES = (asking, comparing, console, editing, forks, gates, grid, lists, pictures, starting, waits)
ROUTERS = [each.router for each in (api, codec, access, review, *_PAGES)]
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
DRAIN_S = 20
IDLE_S = 75
"""Longer than clients and load balancers keep a connection, or a request could meet its close."""


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Adds the one body that a route reads for itself."""
        document = super().openapi()
        schema = Submission.model_json_schema(ref_template="#/components/schemas/{model}")
        document["components"]["schemas"] |= {**schema.pop("$defs"), "Submission": schema}
        return document


class _SafeHeaders:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        await self._app(scope, receive, with_headers)


def create_app(service: Service) -> FastAPI:
    """Returns the application that serves the API, the console and the codec."""
    app = _App(
        title="smythe-temporal",
        version=version("smythe-temporal"),
        docs_url=None,  # both viewers load their scripts from elsewhere
        redoc_url=None,
        max_body_size=MAX_BODY_BYTES,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    for router in ROUTERS:
        app.include_router(router)
    app.add_api_route("/healthz", _healthz, include_in_schema=False)
    app.add_api_route("/report.css", _report_css, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    if service.codec_origin:
        app.add_middleware(codec.CrossOrigin, origin=service.codec_origin)
    app.add_middleware(RouteBeforeDecoding)
    app.add_middleware(_SafeHeaders)
    handle_errors(app)
    return app


async def _healthz() -> dict[str, str]:
    """Says only that this process answers: restarting it would mend nothing that it depends on."""
    return {"status": "ok"}


async def _report_css() -> Response:
    sheets = (templates().get_template(name).render() for name in ("report.css", "pages.css"))
    return Response("\n".join(sheets), media_type="text/css")


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The command handles signals."""
        yield


def listen(host: str, port: int) -> socket.socket:
    """Opens the server's socket, or raises `BadInput` if the address cannot be used."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise BadInput(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port or --host."
        ) from None


@asynccontextmanager
async def serving(service: Service, listener: socket.socket) -> AsyncIterator[None]:
    """Serves for the length of the block. On leaving, it finishes the requests in flight."""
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
