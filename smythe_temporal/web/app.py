"""The API and the console as one ASGI application."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from smythe_temporal.reports.page import templates
from smythe_temporal.web import api, codec, console, gates, retention, signin, starting
from smythe_temporal.web.errors import handle_errors
from smythe_temporal.web.paths import RouteBeforeDecoding
from smythe_temporal.web.runs import Submission
from smythe_temporal.web.service import Service
from smythe_temporal.web.uploads import MAX_BODY_BYTES

ROUTERS = [each.router for each in (api, retention, codec, signin, console, gates, starting)]
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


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
    return Response(templates().get_template("report.css").render(), media_type="text/css")
