"""The console's pages of one run and of one node, and the buttons that change a run."""

from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Request, Response

from smythe_temporal.client.asking import is_question
from smythe_temporal.client.quotes import check_texts
from smythe_temporal.client.results import sources_of
from smythe_temporal.client.status import describe, why_stalled
from smythe_temporal.client.transcript import transcript_of
from smythe_temporal.reports.advice import advice_in
from smythe_temporal.reports.record import images_of
from smythe_temporal.reports.timeline import timeline_of
from smythe_temporal.spec.answers import as_text
from smythe_temporal.spec.base import Budget, digest
from smythe_temporal.spec.state import NodeStatus
from smythe_temporal.web.common import NODE, PAGE_ROWS, RUN, Start, go_to, page, path
from smythe_temporal.web.runs import Runs, Submitting, Viewing
from smythe_temporal.web.snapshots import Snapshot

SNAPSHOTS_KEPT = 8
CALLS_A_PAGE = 20
_PARTIAL = '"partial"'

router = APIRouter(include_in_schema=False)


@router.get(RUN)
async def run_page(
    request: Request,
    runs: Viewing,
    id: str,
    find: str = "",
    status: NodeStatus | None = None,
    start: Start = 0,
) -> Response:
    """Shows one run, with a page of its nodes."""
    snapshot = await snapshot_of(request, runs, id)
    state = snapshot.state
    return await page(
        request,
        "run",
        run=state,
        version=snapshot.version,
        is_question=is_question(id),
        advice=advice_in(state.error),
        most=runs.service.ceiling.most(runs.service.swarm.toolbox.max_budget_usd, state.budget_usd),
        found=await snapshot.nodes(runs.connection.store.of(id), find, status, PAGE_ROWS),
        items=snapshot.items,
        tables=snapshot.tables,
        find=find,
        status_shown=status,
        start=start,
        size=PAGE_ROWS,
        timeline=timeline_of(state, snapshot.trace),
    )


@router.get(NODE)
async def node_page(request: Request, runs: Viewing, id: str, node: str) -> Response:
    """Shows one node's output, sources and steps."""
    snapshot, values = await snapshot_of(request, runs, id), runs.connection.store.of(id)
    state = snapshot.state
    shown = next((each for each in state.nodes if each.id == node), None)
    if snapshot.is_partial:
        raise HTTPException(503, "This run's nodes cannot be read just now. Try again.")
    if shown is None:
        raise HTTPException(404, f"This run has no node {node!r}. Its page lists them.")
    children = [each for each in state.nodes if each.id.startswith(f"{node}/")]
    is_a_table = node in snapshot.tables
    is_too_long = is_a_table and len(children) > PAGE_ROWS and not shown.hands_on
    writers = sources_of(state, node) if shown.status == "completed" and not is_too_long else []
    texts = [(each.id, each.output) for each in writers]
    outputs, sources, files = (
        await check_texts(runs.connection, state, texts) if texts else ([], [], None)
    )
    return await page(
        request,
        "node",
        run=state,
        version=snapshot.version,
        node=shown,
        item=await values.text(snapshot.items.get(node, "")),
        files=files,
        outputs=outputs,
        sources=sources,
        images=await images_of(writers, values),
        children=children,
        is_a_table=is_a_table,
        steps=[span for span in snapshot.trace if span.node == node and span.kind == "step"],
    )


@router.get(NODE + "/transcript")
async def transcript_page(
    request: Request, runs: Viewing, id: str, node: str, start: Start = 0
) -> Response:
    """Shows a page of the node's calls. It reads every request, so no live page holds it."""
    state = await runs.state(id)
    if not await describe(runs.connection, id):
        raise HTTPException(410, "Temporal has dropped this run's history, which held its calls.")
    calls = await transcript_of(runs.connection, state, node)
    shown = {"run": state, "node": node, "calls": calls, "as_text": as_text}
    return await page(request, "transcript", start=start, size=CALLS_A_PAGE, **shown)


@router.post(RUN + "/cancel")
async def cancel_run(runs: Submitting, id: str) -> Response:
    """Cancels the run, and goes back to its page."""
    await runs.cancel(id)
    return go_to(path("runs", id))


@router.post(RUN + "/pause")
async def pause_run(runs: Submitting, id: str) -> Response:
    """Pauses the run, and goes back to its page."""
    await runs.pause(id)
    return go_to(path("runs", id))


@router.post(RUN + "/resume")
async def resume_run(
    runs: Submitting,
    id: str,
    budget: Annotated[Budget | None, Form()] = None,
    retry_skipped: Annotated[bool, Form()] = False,
    max_tokens: Annotated[int | None, Form()] = None,
) -> Response:
    """Resumes the run, and goes back to its page."""
    await runs.resume(id, budget, retry_skipped, max_tokens)
    return go_to(path("runs", id))


async def snapshot_of(request: Request, runs: Runs, id: str) -> Snapshot:
    """Returns the run as it is now, or raises a 304 if the browser has this version."""
    run = await runs.require(id)
    stalled = await why_stalled(runs.connection, run) if run and not run.close_time else None
    version = f'"{digest(id, run and (run.run_id, run.history_length), stalled)[:20]}"'
    if request.headers.get("if-none-match") == version:
        raise HTTPException(304)
    kept = runs.service.snapshots
    if run is None or version not in kept:
        fresh = await Snapshot.of(runs.connection, id, version)
        if fresh.is_partial:
            fresh.version = _PARTIAL
            return fresh
        kept[version] = fresh
    kept[version] = snapshot = kept.pop(version)
    if len(kept) > SNAPSHOTS_KEPT:
        del kept[next(iter(kept))]
    return snapshot
