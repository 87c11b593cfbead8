"""What the routes share: addresses that hold ids, pages, and refusals.

Every refusal has one shape: `{"detail": text}` for a program, and a page for a person.
"""

import asyncio
import logging
from collections.abc import Mapping
from typing import Annotated, Any
from urllib.parse import quote, unquote, urlencode, urlsplit

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from starlette.convertors import Convertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send
from temporalio.service import RPCError

from smythe_temporal.reports.page import templates
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.errors import BadInput, SmytheError
from smythe_temporal.spec.parsing import dotted
from smythe_temporal.storage.errors import MissingKey

ANSWERED = (HTTPException, RequestValidationError, SmytheError, RPCError, ClientDisconnect)
PAGE_ROWS = 50
UNSENT = "unsent=1"
"""In a page's address: its form was sent after the sign-in had expired."""

Start = Annotated[int, Query(ge=0, le=10**9)]

log = logging.getLogger(__name__)


class Segment(Convertor[str]):
    """A part of an address that is decoded only after routing, so that it can hold a slash."""

    regex = "[^/]+"

    def convert(self, value: str) -> str:
        return unquote(value)

    def to_string(self, value: str) -> str:
        return quote(value, safe="")


register_url_convertor("segment", Segment())
RUN = "/runs/{id:segment}"
GATE = RUN + "/gates/{gate:segment}"
NODE = RUN + "/nodes/{node:segment}"


def path(*segments: str) -> str:
    """Returns the address that has these segments, each of them quoted."""
    return "".join(f"/{quote(segment, safe='')}" for segment in segments)


class RouteBeforeDecoding:
    """Middleware that routes on the raw path. A server would decode an id's slash first."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope["path"] = scope["raw_path"].decode("latin-1")
        await self._app(scope, receive, send)


async def page(request: Request, name: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    """Renders one of the console's templates, which build on the report's."""
    template = templates(__package__).get_template(f"{name}.html")
    caller = getattr(request.state, "caller", None)
    signer = _mark_of(caller.name, caller.tenant) if caller else ""
    shared = {
        "me": caller,
        "path": path,
        "signer": signer,
        "action": lambda *segments: f"{path(*segments)}?as={signer}",
        "was_posted": request.method == "POST",
        "was_unsent": request.method == "GET" and "unsent" in request.query_params,
    }
    html = await asyncio.to_thread(template.render, shared, **values)
    return HTMLResponse(html, status)


def require_same_person(request: Request, name: str, tenant: str) -> None:
    """Refuses a form that was drawn for somebody else. All of a browser's tabs share a sign-in."""
    if request.query_params.get("as") not in (None, _mark_of(name, tenant)):
        raise HTTPException(
            409,
            f"Nothing was done. This browser is now signed in as {name} ({tenant}), and the page "
            "was opened by somebody else. Open it again, or sign in as before.",
        )


def _mark_of(name: str, tenant: str) -> str:
    return digest(name, tenant)[:16]


def texts_of(form: Mapping[str, object]) -> dict[str, str]:
    """Returns a form's fields, with line breaks as they were typed. A browser sends CRLF."""
    return {name: x.replace("\r\n", "\n") for name, x in form.items() if isinstance(x, str)}


def wants_a_page(request: Request) -> bool:
    """Whether the request comes from a person's browser."""
    return "text/html" in request.headers.get("accept", "")


def go_to(address: str) -> RedirectResponse:
    """Sends the browser to another page."""
    return RedirectResponse(address, 303)


def handle_errors(app: FastAPI) -> None:
    """Has the application answer each expected error with a refusal."""
    for kind in ANSWERED:
        app.add_exception_handler(kind, _answer)


async def _answer(request: Request, error: Exception) -> Response:
    status, text = status_and_text(error)
    text = text.encode(errors="replace").decode()
    if status < 400:
        return Response(status_code=status)
    headers = getattr(error, "headers", None)
    if not wants_a_page(request):
        return JSONResponse({"detail": text}, status, headers)
    if status != 401:
        shown = await page(request, "error", status, text=text)
        shown.headers.update(headers or {})
        return shown
    back = _page_to_return_to(request)
    return go_to(f"/signin?{urlencode({'next': back})}" if back != "/" else "/signin")


def _page_to_return_to(request: Request) -> str:
    if request.method == "GET":
        query = request.scope["query_string"].decode("latin-1")
        return "?".join(filter(None, [request.scope["path"], query]))
    try:
        sender = urlsplit(request.headers.get("referer", "/"))
    except ValueError:
        return "/"
    return f"{sender.path}?{'&'.join(filter(None, [sender.query, UNSENT]))}"


def status_and_text(error: Exception) -> tuple[int, str]:
    """Returns the HTTP status of an error, and what the caller may be told of it."""
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, RequestValidationError):
        return 422, "\n".join(f"{dotted(e['loc'])}: {e['msg']}." for e in error.errors()[:20])
    if isinstance(error, BadInput):
        return 422, str(error)
    if isinstance(error, ClientDisconnect):
        return 400, "The request was cut off."
    # It may name paths and hosts, which are the operator's business.
    log.error("%s", error, exc_info=None if isinstance(error, ANSWERED) else error)
    if isinstance(error, MissingKey):
        return 503, "This server lacks the run's encryption key. Ask its operator to add it."
    return 503, "Temporal, the store or the database is not answering. Try again: no run is lost."
