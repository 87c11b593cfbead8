"""Temporal's codec endpoint, so that its CLI and web UI can read a tenant's encrypted runs."""

from fastapi import APIRouter, HTTPException, Request, Response
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from smythe_temporal.runtime import codec_server
from smythe_temporal.storage.tokens import Role
from smythe_temporal.web import uploads
from smythe_temporal.web.access import Caller, token_of
from smythe_temporal.web.runs import Runs
from smythe_temporal.web.service import Service, TheService

PREFIX = "/codec"

router = APIRouter(prefix=PREFIX, include_in_schema=False)


@router.post("/encode", max_body_size=uploads.MAX_REQUEST_BYTES)
async def encode(request: Request, service: TheService) -> Response:
    await _runs(request, service, "submit")
    answer = codec_server.encode(service.connection.store, await request.body())
    return Response(answer, media_type="application/json")


@router.post("/decode", max_body_size=uploads.MAX_REQUEST_BYTES)
async def decode(request: Request, service: TheService) -> Response:
    runs = await _runs(request, service, "view")

    async def may_read(run_id: str) -> bool:
        try:
            await runs.require(run_id)
        except HTTPException:
            return False
        return True

    answer = await codec_server.decode(service.connection.store, await request.body(), may_read)
    return Response(answer, media_type="application/json")


class CrossOrigin:
    """Lets the pages of Temporal's web UI call the codec, and nothing else."""

    def __init__(self, app: ASGIApp, origin: str) -> None:
        self._app = app
        self._shared = CORSMiddleware(app, [origin], ["POST"], ["*"], allow_credentials=True)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_codec = scope.get("path", "").startswith(f"{PREFIX}/")
        await (self._shared if is_codec else self._app)(scope, receive, send)


async def _runs(request: Request, service: Service, role: Role) -> Runs:
    """Here X-Namespace is Temporal's namespace, so no header narrows the tenant."""
    token = await token_of(request, service, trusted_origin=service.codec_origin)
    service.rate.admit(token.id)
    return Runs(service, Caller(token.name, token.tenant, token.roles).having(role))
