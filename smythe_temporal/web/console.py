"""The console's pages for runs: the inbox, the list, one run and one node."""

from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Query, Request, Response

from smythe_temporal.client.results import sources_of
from smythe_temporal.client.stalled import why_stalled
from smythe_temporal.client.trace import Span, executions_of, trace_of
from smythe_temporal.reports.diagram import URGENCY, as_tree
from smythe_temporal.reports.outputs import checked, images_of
from smythe_temporal.reports.timeline import timeline_of
from smythe_temporal.spec.base import Budget, digest
from smythe_temporal.spec.state import NodeState, NodeStatus, RunState, RunStatus
from smythe_temporal.web.pages import go_to, page
from smythe_temporal.web.paths import NODE, RUN, path
from smythe_temporal.web.runs import Runs, Submitting, Viewing

PAGE_ROWS = 50
SNAPSHOTS_KEPT = 8
_PARTIAL = '"partial"'
Start = Annotated[int, Query(ge=0)]

router = APIRouter(include_in_schema=False)


@router.get("/")
async def inbox(request: Request, runs: Viewing) -> Response:
    gates = [(run, gate) for run in await runs.all("waiting") for gate in run.waiting_for]
    return await page(request, "inbox", gates=gates[::-1])


@router.get("/runs")
async def run_list(
    request: Request, runs: Viewing, status: RunStatus | None = None, start: Start = 0
) -> Response:
    found = await runs.all(status)
    return await page(
        request, "runs", found=found, status_shown=status, start=start, size=PAGE_ROWS
    )


@router.get(RUN)
async def run_page(
    request: Request,
    runs: Viewing,
    id: str,
    find: str = "",
    status: NodeStatus | None = None,
    start: Start = 0,
) -> Response:
    version, state, trace = await _snapshot(request, runs, id)
    return await page(
        request,
        "run",
        run=state,
        version=version,
        found=_listed(state, find, status),
        find=find,
        status_shown=status,
        start=start,
        size=PAGE_ROWS,
        timeline=timeline_of(state, trace),
    )


@router.get(NODE)
async def node_page(request: Request, runs: Viewing, id: str, node: str) -> Response:
    version, state, trace = await _snapshot(request, runs, id)
    shown = next((each for each in state.nodes if each.id == node), None)
    if version == _PARTIAL:
        raise HTTPException(503, "This run's nodes cannot be read just now. Try again.")
    if shown is None:
        raise HTTPException(404, f"This run has no node {node!r}. Its page lists them.")
    writers = sources_of(state, node) if shown.status == "completed" else []
    texts = [(each.id, each.output) for each in writers]
    outputs, sources, _ = await checked(runs.connection, state, texts) if texts else ([], [], None)
    return await page(
        request,
        "node",
        run=state,
        version=version,
        node=shown,
        outputs=outputs,
        sources=sources,
        images=await images_of(writers, runs.connection.store.of(id)),
        children=[each for each in state.nodes if each.id.startswith(f"{node}/")],
        steps=[span for span in trace if span.node == node and span.kind == "step"],
    )


@router.post(RUN + "/cancel")
async def cancel_run(runs: Submitting, id: str) -> Response:
    await runs.cancel(id)
    return go_to(path("runs", id))


@router.post(RUN + "/resume")
async def resume_run(
    runs: Submitting,
    id: str,
    budget: Annotated[Budget | None, Form()] = None,
    retry_skipped: Annotated[bool, Form()] = False,
) -> Response:
    await runs.resume(id, budget, retry_skipped)
    return go_to(path("runs", id))


async def _snapshot(request: Request, runs: Runs, id: str) -> tuple[str, RunState, list[Span]]:
    """A large run takes a second to replay, so that is done once for each version of it."""
    run = await runs.require(id)
    stalled = await why_stalled(runs.connection, run) if run and not run.close_time else None
    version = f'"{digest(id, run and (run.run_id, run.history_length), stalled)[:20]}"'
    if request.headers.get("if-none-match") == version:
        raise HTTPException(304)
    kept = runs.service.snapshots
    if run is None or version not in kept:
        state = await runs.state(id)
        trace = trace_of(state, await executions_of(runs.connection, id))
        if trace and not state.nodes:  # its replay failed, and the next one may not
            return _PARTIAL, state, trace
        kept[version] = state, trace
    kept[version] = snapshot = kept.pop(version)
    if len(kept) > SNAPSHOTS_KEPT:
        del kept[next(iter(kept))]
    return version, *snapshot


def _listed(state: RunState, find: str, status: NodeStatus | None) -> list[NodeState]:
    """Past one page, top-level nodes come first, and then what needs attention."""
    wanted, calm = find.strip().casefold(), URGENCY.index("pending")
    found = [
        n for n in as_tree(state.nodes) if wanted in n.id.casefold() and status in (None, n.status)
    ]
    if len(found) > PAGE_ROWS:
        found.sort(key=lambda node: ("/" in node.id, min(URGENCY.index(node.status), calm)))
    return found
