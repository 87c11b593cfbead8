"""Temporal's codec endpoint, so that its CLI and web UI can read a tenant's encrypted runs."""

from collections.abc import Awaitable, Callable

from fastapi import APIRouter, HTTPException, Request, Response
from google.protobuf import json_format
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send
from temporalio.api.common.v1 import Payloads

from smythe_temporal.runtime.converter import StoreCodec
from smythe_temporal.runtime.encryption import encrypt, run_of
from smythe_temporal.runtime.seals import Seals
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.storage.tokens import Role
from smythe_temporal.storage.values import Store
from smythe_temporal.web import uploads
from smythe_temporal.web.access import Caller, token_of
from smythe_temporal.web.runs import Runs
from smythe_temporal.web.service import Service, TheService

PREFIX = "/codec"

router = APIRouter(prefix=PREFIX, include_in_schema=False)


@router.post("/encode", max_body_size=uploads.MAX_REQUEST_BYTES)
async def encode(request: Request, service: TheService) -> Response:
    """Encrypts payloads for a caller who may submit."""
    await _runs(request, service, "submit")
    answer = encode_payloads(service.connection.store, await request.body())
    return Response(answer, media_type="application/json")


@router.post("/decode", max_body_size=uploads.MAX_REQUEST_BYTES)
async def decode(request: Request, service: TheService) -> Response:
    """Decrypts the payloads of the runs that the caller may view."""
    runs = await _runs(request, service, "view")

    async def may_read(run_id: str) -> bool:
        try:
            await runs.require(run_id)
        except HTTPException:
            return False
        return True

    answer = await decode_payloads(service.connection.store, await request.body(), may_read)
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


def encode_payloads(store: Store, body: bytes) -> str:
    """Returns the JSON that answers POST /encode."""
    sealed = [encrypt(store.keyring, "", payload) for payload in _parse(body).payloads]
    return json_format.MessageToJson(Payloads(payloads=sealed), indent=None)


async def decode_payloads(
    store: Store, body: bytes, may_read: Callable[[str], Awaitable[bool]]
) -> str:
    """Returns the JSON that answers POST /decode. What may not be read comes back as it was.

    `may_read` is asked once for each run's id, and for "" if a payload belongs to no run.
    """
    payloads = _parse(body).payloads
    allowed = {run for run in set(map(run_of, payloads)) if await may_read(run)}
    answer, seals = Payloads(), Seals(store)
    for payload in payloads:
        codec = StoreCodec(seals, run := run_of(payload))
        answer.payloads.extend(await codec.decode([payload]) if run in allowed else [payload])
    return json_format.MessageToJson(answer, indent=None)


def _parse(body: bytes) -> Payloads:
    try:
        return json_format.Parse(body, Payloads(), ignore_unknown_fields=True)
    except (json_format.ParseError, ValueError, TypeError, RecursionError):
        raise BadInput(
            'The body must be JSON: {"payloads": [{"metadata": …, "data": …}]}'
        ) from None
