"""Every refusal has one shape: `{"detail": text}` for a program, and a page for a person."""

import logging
from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from temporalio.service import RPCError

from smythe_temporal.spec.errors import BadInput, SmytheError
from smythe_temporal.spec.parsing import dotted
from smythe_temporal.storage.errors import MissingKey
from smythe_temporal.web.pages import go_to, page

ANSWERED = (HTTPException, RequestValidationError, SmytheError, RPCError, ClientDisconnect)

log = logging.getLogger(__name__)


def handle_errors(app: FastAPI) -> None:
    for kind in ANSWERED:
        app.add_exception_handler(kind, _answer)


async def _answer(request: Request, error: Exception) -> Response:
    status, text = explained(error)
    text = text.encode(errors="replace").decode()
    if status < 400:
        return Response(status_code=status)
    headers = getattr(error, "headers", None)
    if "text/html" not in request.headers.get("accept", ""):
        return JSONResponse({"detail": text}, status, headers)
    if status != 401:
        shown = await page(request, "error", status, text=text)
        shown.headers.update(headers or {})
        return shown
    # A form that was posted has no page to come back to, but for a gate's.
    back = request.method == "GET" or "/gates/" in request.scope["path"]
    here = "?".join(
        filter(None, [request.scope["path"], request.scope["query_string"].decode("latin-1")])
    )
    return go_to(f"/signin?{urlencode({'next': here})}" if back and here != "/" else "/signin")


def explained(error: Exception) -> tuple[int, str]:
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
