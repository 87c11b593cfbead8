"""A `MemoryAgent`'s routes, for an app that has its own authentication."""

import json
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from typing import Annotated, Any

from smythe_temporal.memory.agent import MemoryAgent, TurnOptions
from smythe_temporal.memory.events import AgentRequest, AgentResponse, StreamChunk
from smythe_temporal.memory.spec import Entry, Layer, Missing, Scope, TenantScope
from smythe_temporal.spec.errors import missing_extra
from smythe_temporal.spec.parsing import parse
from smythe_temporal.spec.state import RunFailed

try:
    from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request
    from fastapi.sse import EventSourceResponse, format_sse_event

    from smythe_temporal.web.access import Narrowing, narrowed_part
    from smythe_temporal.web.common import ANSWERED, status_and_text
    from smythe_temporal.web.uploads import read_body
except ImportError:
    raise missing_extra("create_agent_router", "web") from None

_SCHEMA = AgentRequest.model_json_schema()
_SCHEMA["properties"]["history"]["anyOf"][0]["items"] = _SCHEMA.pop("$defs")["ChatMessage"]
_BODY = {"requestBody": {"required": True, "content": {"application/json": {"schema": _SCHEMA}}}}


def _from_state(request: Request) -> Scope | None:
    return getattr(request.state, "tenant", None)


def create_agent_router(
    agent: MemoryAgent, prefix: str = "", authenticate: Callable[..., Any] = _from_state
) -> APIRouter:
    """Returns a FastAPI router with a `MemoryAgent`'s routes: chat, stream and memory.

    `authenticate` is a FastAPI dependency that gives the caller's `TenantScope` or tenant id.

    Without one, the host must have set `request.state.tenant`. No header is ever taken on trust.
    """

    def narrowed(
        own: Annotated[Scope | None, Depends(authenticate)],
        x_tenant_id: Narrowing = None,
        x_sub_tenant_id: Narrowing = None,
        x_namespace: Narrowing = None,
    ) -> TenantScope:
        if not own:
            raise HTTPException(401, "Sign in first: this app has named no tenant for the caller.")
        with _answering():
            scope = parse(TenantScope, own)
            part = narrowed_part(
                scope.tenant_id, scope.sub_tenant_id, x_tenant_id, x_sub_tenant_id, x_namespace
            )
            return parse(TenantScope, {"tenant_id": scope.tenant_id, "sub_tenant_id": part})

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with agent:
            yield

    router = APIRouter(prefix=prefix, lifespan=lifespan)
    Whose = Annotated[TenantScope, Depends(narrowed)]

    @router.post("/chat", openapi_extra=_BODY)
    async def chat(request: Request, scope: Whose) -> AgentResponse:
        with _answering():
            query, options = await _turn(request)
            return await agent.run(query, scope, **options)

    @router.post("/stream", openapi_extra=_BODY)
    async def stream(request: Request, scope: Whose) -> EventSourceResponse:
        """Server-sent events, each a `StreamChunk`."""
        with _answering():
            query, options = await _turn(request)
            chunks = agent.stream(query, scope, **options)
            frames = _frames(await anext(chunks), chunks)
        return EventSourceResponse(frames, headers={"X-Accel-Buffering": "no"})

    @router.get("/memory")
    async def entries(
        scope: Whose,
        layer: Layer | None = None,
        session_id: str | None = None,
        limit: int = 100,
        offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    ) -> list[Entry]:
        with _answering():
            return await agent.memory.entries(
                scope, layer=layer, session_id=session_id, limit=limit, offset=offset
            )

    @router.delete("/memory/{id}", status_code=204)
    async def forget(id: str, scope: Whose) -> None:
        with _answering():
            if not await agent.memory.forget(id, scope):
                raise HTTPException(404, "No entry has that id.")

    @router.get("/missing")
    async def missing(scope: Whose) -> Missing:
        with _answering():
            return await agent.missing(scope)

    return router


async def _turn(request: Request) -> tuple[str, TurnOptions]:
    """Read here, so that the body has a limit, and only once the caller is known."""
    # A page of another site can post a form with the caller's cookies, but not JSON.
    if request.headers.get("content-type", "").partition(";")[0].strip() != "application/json":
        raise HTTPException(415, "Send the request as application/json.")
    try:
        given = json.loads(await read_body(request))
    except (ValueError, RecursionError):
        raise HTTPException(422, 'The body must be JSON, such as {"query": "Hello"}.') from None
    asked = parse(AgentRequest, given)
    return asked.query, {"session_id": asked.session_id, "history": asked.history}


async def _frames(
    first: StreamChunk, rest: AsyncGenerator[StreamChunk, None]
) -> AsyncIterator[bytes]:
    try:
        async with aclosing(rest):
            chunk: StreamChunk | None = first
            while chunk:
                yield format_sse_event(data_str=chunk.model_dump_json(), event=chunk.event_type)
                chunk = await anext(rest, None)
    except ANSWERED as error:  # the status line has gone out, so the stream says why it ends
        yield format_sse_event(data_str=json.dumps({"detail": _why(error)[1]}), event="error")


@contextmanager
def _answering() -> Iterator[None]:
    """A router cannot add exception handlers to its host."""
    try:
        yield
    except ANSWERED as error:
        raise HTTPException(*_why(error)) from None


def _why(error: Exception) -> tuple[int, str]:
    if isinstance(error, RunFailed):  # the provider's own words are the operator's business
        return 502, f"The turn {error.state.id} ended as {error.state.status}. Try again."
    status, text = status_and_text(error)
    return status, text.encode(errors="replace").decode()
