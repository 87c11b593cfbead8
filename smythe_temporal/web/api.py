"""The HTTP API."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any, Literal

import pydantic_core
from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request, Response
from pydantic import Field

from smythe_temporal.client import control, inventory, results
from smythe_temporal.client.erasing import Eraser
from smythe_temporal.client.evaluating import evaluate
from smythe_temporal.client.status import UnknownRun
from smythe_temporal.client.submission import Files
from smythe_temporal.client.tables import table_of
from smythe_temporal.client.transcript import Exchange, transcript_of
from smythe_temporal.documents import limits
from smythe_temporal.documents.intake import Reading, read_files
from smythe_temporal.reports import Format, render_report
from smythe_temporal.reports.record import EncodedImage, asked_about, images_of
from smythe_temporal.reports.table import table_bytes
from smythe_temporal.spec.base import Budget, Model
from smythe_temporal.spec.coverage import Quotes
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.forks import ForkPreview
from smythe_temporal.spec.gaps import Gap
from smythe_temporal.spec.gates import OpenGate
from smythe_temporal.spec.parsing import parse
from smythe_temporal.spec.retention import Deletion, Spend
from smythe_temporal.spec.state import RunState, RunStatus
from smythe_temporal.tables import labels
from smythe_temporal.tables.scores import RunScores
from smythe_temporal.web import uploads
from smythe_temporal.web.access import AnyCaller
from smythe_temporal.web.common import GATE, NODE, RUN, path
from smythe_temporal.web.events import events
from smythe_temporal.web.runs import (
    Approving,
    Forking,
    RequestBody,
    Runs,
    Submission,
    Submitting,
    Verdict,
    Viewing,
)
from smythe_temporal.web.service import TheService

PREFIX = "/api/v1"
_REPORT_TYPES = {
    "html": "text/html",
    "md": "text/markdown",
    "json": "application/json",
    "docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
}
_TABLE_TYPES = {
    "json": "application/json",
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
_REPORT_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
)


class Refusal(Model):
    """The body of every error."""

    detail: str
    """The cause and the next step."""


class RunOutput(Model):
    """An output, with what the run did not do."""

    output: str
    images: list[EncodedImage]
    gaps: list[Gap]
    more_gaps: int
    """How many `gaps` leaves out."""
    quotes: Quotes | None
    """The counts for the run's output. Null for a node's."""


class GateView(Model):
    """An open gate, with all that it asks about."""

    gate: OpenGate
    outputs: dict[str, str | None]
    """What is being approved, by node. Null for one that was skipped."""
    images: list[EncodedImage]
    gaps: list[Gap]
    more_gaps: int
    """How many `gaps` leaves out."""


class Resumption(RequestBody):
    """What a resume may change."""

    max_budget_usd: Budget | None = None
    """The new total."""
    retry_skipped: bool = False
    """Also try again what was skipped, even in a run that has completed."""
    max_tokens: int | None = Field(default=None, gt=0, le=10_000_000)
    """Lets each reply that is still to come be this long. The run must have stopped."""


router = APIRouter(
    prefix=PREFIX,
    responses={code: {"model": Refusal} for code in (400, 401, 403, 404, 409, 413, 422, 429, 503)},
)

_SUBMISSION = {"$ref": "#/components/schemas/Submission"}
_DOCUMENTS = {"documents": {"type": "array", "items": {"type": "string", "format": "binary"}}}
_DOCUMENTS_BODY = {"multipart/form-data": {"schema": {"type": "object", "properties": _DOCUMENTS}}}
_FORM = {
    "type": "object",
    "required": ["request"],
    "properties": {"request": _SUBMISSION, **_DOCUMENTS},
}
_BODY = {"application/json": {"schema": _SUBMISSION}, "multipart/form-data": {"schema": _FORM}}
SUBMISSION_BODY = {"requestBody": {"required": True, "content": _BODY}}


@asynccontextmanager
async def submitted(runs: Runs, request: Request) -> AsyncIterator[tuple[Submission, Files]]:
    """Lends a request's submission and documents, whether it is JSON or a form."""
    if uploads.is_form(request):
        async with uploads.read_form(request, runs.connection.settings) as upload:
            yield _submission(upload.fields.get("request", "")), upload.documents
    else:
        yield _submission(await uploads.read_body(request)), {}


@router.post(
    "/runs",
    status_code=202,
    max_body_size=uploads.MAX_UPLOAD_BYTES,
    openapi_extra=SUBMISSION_BODY,
)
async def submit(
    runs: Submitting,
    request: Request,
    response: Response,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
) -> RunState:
    """Starts a run. The same key and request give the same run; another request gives 409."""
    async with submitted(runs, request) as (submission, documents):
        state = await runs.submit(submission, documents, idempotency_key)
    response.headers["Location"] = PREFIX + path("runs", state.id)
    return state


@router.get("/runs")
async def list_runs(
    runs: Viewing,
    status: RunStatus | None = None,
    search: Annotated[str, Query(description="Words of the name, goal, id or starter.")] = "",
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> list[RunState]:
    """Lists the caller's runs, newest first, without nodes, outputs or decisions."""
    return await runs.find(status, search, offset, limit)


@router.get(RUN)
async def status(runs: Viewing, id: str) -> RunState:
    """Returns a run's state: its nodes, spend, gaps and open gates."""
    return await runs.state(id)


@router.get(NODE + "/transcript")
async def transcript(runs: Viewing, id: str, node: str) -> list[Exchange]:
    """Returns what one node has sent and been answered, for each of its calls so far."""
    return await transcript_of(runs.connection, await runs.state(id), node)


@router.get(RUN + "/result")
async def result(runs: Viewing, id: str, node: str | None = None) -> RunOutput:
    """Returns the output of a completed run, or of one node."""
    state, values = await runs.state(id), runs.connection.store.of(id)
    if node is None and state.status != "completed":
        raise HTTPException(409, f"The run is {state.status}. Read a finished node with ?node=ID.")
    nodes = state.nodes if node is None else results.sources_of(state, node)
    texts = [state.output or ""] if node is None else [each.output or "" for each in nodes]
    return RunOutput(
        output=await values.join(texts, "\n\n"),
        images=await images_of(nodes, values),
        gaps=state.gaps,
        more_gaps=state.more_gaps,
        quotes=state.quotes if node is None else None,
    )


@router.get(
    RUN + "/report",
    response_class=Response,
    responses={200: {"content": {kind: {} for kind in _REPORT_TYPES.values()}}},
)
async def report(
    runs: Viewing, id: str, format: Format = "html", node: str | None = None
) -> Response:
    """Returns a run's report: its memo, sources, coverage, decisions and cost."""
    data = await render_report(runs.connection, await runs.state(id), format, node)
    headers = {"Content-Security-Policy": _REPORT_POLICY}
    return Response(data, media_type=_REPORT_TYPES[format], headers=headers)


router.get(
    RUN + "/events",
    response_class=Response,
    responses={200: {"content": {"text/event-stream": {}}}, 204: {"description": "After `end`"}},
)(events)


@router.get(
    RUN + "/table",
    response_class=Response,
    responses={200: {"content": {kind: {} for kind in _TABLE_TYPES.values()}}},
)
async def table(
    runs: Viewing, id: str, format: Literal["csv", "xlsx", "json"] = "csv", node: str | None = None
) -> Response:
    """Returns the run's last table, or a node's, with the rows that are finished so far."""
    state = await runs.state(id)
    if format == "json":
        data = (await table_of(runs.connection, state, node)).model_dump_json().encode()
    else:
        data = await table_bytes(runs.connection, state, format, node)
    return Response(data, media_type=_TABLE_TYPES[format])


@router.post(
    "/eval",
    max_body_size=labels.MAX_BYTES + uploads.MAX_BODY_BYTES,
    openapi_extra={"requestBody": {"required": True, "content": _DOCUMENTS_BODY}},
)
async def evaluation(
    runs: Viewing,
    request: Request,
    id: Annotated[list[str], Query(max_length=20)],
    node: str | None = None,
) -> list[RunScores]:
    """Scores the tables of the runs `id` against one uploaded file of labels. Nothing is kept."""
    states = [await runs.state(each) for each in id]
    async with uploads.read_form(request, runs.connection.settings) as upload:
        if len(upload.documents) != 1:
            raise BadInput("Upload one file of labels, as `documents`.")
        [(name, file)] = upload.documents.items()
        return await evaluate(runs.connection, states, name, file(), node)


@router.get(GATE)
async def read_gate(runs: Viewing, id: str, gate: str) -> GateView:
    """Returns an open gate, and all that it asks about."""
    state, values = await runs.whole_state(id), runs.connection.store.of(id)
    try:
        asked = control.open_gate(state, gate)
    except BadInput as error:
        raise HTTPException(409, str(error)) from None
    asked.details = asked.details and await values.text(asked.details)
    nodes = asked_about(state, asked)
    outputs = {node.id: node.output and await values.text(node.output) for node in nodes}
    return GateView(
        gate=asked,
        outputs=outputs,
        images=await images_of(nodes, values),
        gaps=state.gaps,
        more_gaps=state.more_gaps,
    )


@router.post(GATE, max_body_size=uploads.MAX_REQUEST_BYTES)
async def decide(runs: Approving, id: str, gate: str, verdict: Verdict) -> RunState:
    """Approves, with any edits, or rejects, revises or answers at a gate.

    A gate's name includes its round (`signoff%232`), so a late decision gives 409.
    """
    return await runs.decide(id, gate, verdict)


@router.post(
    RUN + "/events/{event:segment}",
    openapi_extra={"requestBody": {"content": {"application/json": {"schema": {}}}}},
)
async def send(
    runs: Submitting,
    id: str,
    event: str,
    request: Request,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
) -> RunState:
    """Sends a run an event, whose data is the body. A repeat of the same key counts once."""
    try:
        data = pydantic_core.from_json(await uploads.read_body(request) or "null")
    except ValueError as error:
        raise BadInput(f"The body is not JSON: {error}. Send the event's data, or none.") from None
    return await runs.send(id, event, data, idempotency_key)


@router.post(NODE + "/fork", status_code=202)
async def fork(
    runs: Submitting,
    id: str,
    node: str,
    response: Response,
    forking: Forking | None = None,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
) -> RunState:
    """Starts a new run that keeps this one's work, but for the node and what comes after it."""
    state = await runs.fork(id, node, forking or Forking(), idempotency_key)
    response.headers["Location"] = PREFIX + path("runs", state.id)
    return state


@router.post(NODE + "/fork/preview")
async def preview_fork(
    runs: Viewing, id: str, node: str, forking: Forking | None = None
) -> ForkPreview:
    """Says what a fork would keep and repeat, and starts nothing."""
    return await runs.preview_fork(id, node, forking or Forking())


@router.post(RUN + "/pause")
async def pause(runs: Submitting, id: str) -> RunState:
    """Lets a run's calls in flight finish, and starts no other until it is resumed."""
    return await runs.pause(id)


@router.post(RUN + "/cancel")
async def cancel(runs: Submitting, id: str) -> RunState:
    """Stops a run. Calls in flight are charged, and it can be resumed."""
    return await runs.cancel(id)


@router.post(RUN + "/resume")
async def resume(runs: Submitting, id: str, resumption: Resumption | None = None) -> RunState:
    """Goes on with a run that is paused or ended early, or sets an open run's budget."""
    asked = resumption or Resumption()
    return await runs.resume(id, asked.max_budget_usd, asked.retry_skipped, asked.max_tokens)


def _submission(text: str) -> Submission:
    try:
        data: Any = pydantic_core.from_json(text, allow_inf_nan=False)
    except ValueError as error:
        raise BadInput(
            f'The request is not JSON: {error}. Send one such as {{"workflow": "acquisition"}}, '
            "as the body or as the form's `request` field."
        ) from None
    return parse(Submission, data)


async def _eraser(
    service: TheService, caller: AnyCaller, keep_memory: bool = False, dry_run: bool = False
) -> Eraser:
    tenant, toolbox = caller.having("delete").tenant, service.swarm.toolbox
    service.snapshots.clear()
    return Eraser(
        service.connection,
        toolbox.memory,
        tenant=tenant,
        keep_memory=keep_memory,
        dry_run=dry_run,
        models=toolbox.models,
    )


Erasing = Annotated[Eraser, Depends(_eraser)]


@router.delete(RUN)
async def delete(eraser: Erasing, id: str) -> Deletion:
    """Erases a finished run and all that came of it, for good. Only its cost is kept."""
    try:
        return await eraser.delete(id)
    except UnknownRun:
        raise HTTPException(404, f"There is no run {id!r}. Check the id, and your token.") from None
    except BadInput as error:
        raise HTTPException(409, str(error)) from None


@router.delete("/runs")
async def delete_older_than(
    eraser: Erasing, older_than: Annotated[str, Query(examples=["90d"])]
) -> Deletion:
    """Erases the caller's runs that ended longer ago than this."""
    return await eraser.delete_older_than(older_than)


@router.get("/spend")
async def spend(
    runs: Viewing, by: Annotated[str, Query(examples=["month,model"])] = "tenant"
) -> list[Spend]:
    """Totals what the caller's runs have cost, those that are open or deleted too."""
    return await inventory.spend(runs.connection, by, runs.caller.tenant)


@router.post(
    "/read",
    max_body_size=limits.MAX_FILE_BYTES + uploads.MAX_BODY_BYTES,
    openapi_extra={"requestBody": {"required": True, "content": _DOCUMENTS_BODY}},
)
async def read(runs: Submitting, service: TheService, request: Request) -> list[Reading]:
    """The uploaded files as agents would see them, with the files inside them. Nothing is kept."""
    async with uploads.read_form(request, runs.connection.settings) as upload:
        documents = read_files(upload.documents, service.swarm.toolbox.readers)
        return await asyncio.to_thread(list, map(Reading.of, documents))
