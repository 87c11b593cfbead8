"""The console's pages: the inbox, the runs, one run, one node, and the form that starts a run."""

import re
import secrets
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Query, Request, Response

from smythe_temporal.client.quotes import check_texts
from smythe_temporal.client.results import Span, executions_of, sources_of, trace_of
from smythe_temporal.client.status import URGENCY, why_stalled
from smythe_temporal.nodes.activity.node import ActivityNode
from smythe_temporal.reports.diagram import as_tree
from smythe_temporal.reports.record import images_of
from smythe_temporal.reports.timeline import timeline_of
from smythe_temporal.spec.base import Budget, digest
from smythe_temporal.spec.files import read_file
from smythe_temporal.spec.graph import ExecutionGraph
from smythe_temporal.spec.graph_file import load_graph
from smythe_temporal.spec.node import walk
from smythe_temporal.spec.parsing import parse
from smythe_temporal.spec.shipped import named_graph, shipped_graphs
from smythe_temporal.spec.state import NodeState, NodeStatus, RunState, RunStatus
from smythe_temporal.spec.values import placeholders, preview
from smythe_temporal.web import uploads
from smythe_temporal.web.common import NODE, RUN, go_to, page, path
from smythe_temporal.web.runs import Runs, Submission, Submitting, Viewing, needs_documents

PAGE_ROWS = 50
SNAPSHOTS_KEPT = 8
_PARTIAL = '"partial"'
Start = Annotated[int, Query(ge=0)]

router = APIRouter(include_in_schema=False)
SUGGESTED_BUDGET_USD = Decimal(20)
"""What the form suggests. It takes no run without a budget."""
_INPUT = "input."
_OPTIONS = ("workflow", "model", "max_budget_usd", "reuse")


@router.get("/")
async def inbox(request: Request, runs: Viewing) -> Response:
    """Shows the gates that wait for a decision, oldest first."""
    gates = [(run, gate) for run in await runs.all("waiting") for gate in run.waiting_for]
    return await page(request, "inbox", gates=gates[::-1])


@router.get("/runs")
async def run_list(
    request: Request, runs: Viewing, status: RunStatus | None = None, start: Start = 0
) -> Response:
    """Shows a page of the caller's runs."""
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
    """Shows one run, with a page of its nodes."""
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
    """Shows one node's output, sources and steps."""
    version, state, trace = await _snapshot(request, runs, id)
    shown = next((each for each in state.nodes if each.id == node), None)
    if version == _PARTIAL:
        raise HTTPException(503, "This run's nodes cannot be read just now. Try again.")
    if shown is None:
        raise HTTPException(404, f"This run has no node {node!r}. Its page lists them.")
    writers = sources_of(state, node) if shown.status == "completed" else []
    texts = [(each.id, each.output) for each in writers]
    outputs, sources, _ = (
        await check_texts(runs.connection, state, texts) if texts else ([], [], None)
    )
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
    """Cancels the run, and goes back to its page."""
    await runs.cancel(id)
    return go_to(path("runs", id))


@router.post(RUN + "/resume")
async def resume_run(
    runs: Submitting,
    id: str,
    budget: Annotated[Budget | None, Form()] = None,
    retry_skipped: Annotated[bool, Form()] = False,
) -> Response:
    """Resumes the run, and goes back to its page."""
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


@dataclass(frozen=True)
class WorkflowChoice:
    """A workflow as the console presents it."""

    graph: ExecutionGraph
    summary: str
    needs_docs: bool


@router.get("/new")
async def new_run(request: Request, runs: Submitting, workflow: str | None = None) -> Response:
    """Shows the workflows that can be started, or the form for one of them."""
    toolbox = runs.service.swarm.toolbox
    if workflow is None:
        own = {name: _choice(file) for name, file in toolbox.graphs.items()}
        known = {None, *toolbox.activities}
        others = {name: _choice(file) for name, file in shipped_graphs().items() if name not in own}
        shipped = {
            name: offer
            for name, offer in others.items()
            if all(
                n.activity in known for n in walk(offer.graph.nodes) if isinstance(n, ActivityNode)
            )
        }
        by_use = sorted(shipped.items(), key=lambda each: not each[1].needs_docs)
        return await page(request, "workflows", own=own, shipped=dict(by_use))
    offer = _choice(named_graph(workflow, toolbox.graphs))
    granted = (offer.graph.max_budget_usd, toolbox.max_budget_usd)
    most = runs.service.ceiling.most(*granted)
    budget = min(
        most, next((each for each in granted if isinstance(each, Decimal)), SUGGESTED_BUDGET_USD)
    )
    key = secrets.token_hex(16)  # makes a second click, or a form sent again, the same run
    return await page(request, "new", name=workflow, offer=offer, budget=budget, most=most, key=key)


@router.post("/new", max_body_size=uploads.MAX_UPLOAD_BYTES)
async def start_run(request: Request, runs: Submitting) -> Response:
    """Starts a run from that form, and goes to its page."""
    async with uploads.read_form(request, runs.connection.settings) as upload:
        fields = {name: text.replace("\r\n", "\n") for name, text in upload.fields.items()}
        inputs = {n.removeprefix(_INPUT): t for n, t in fields.items() if n.startswith(_INPUT)}
        options = {name: fields.get(name, "").strip() or None for name in _OPTIONS}
        submission = parse(Submission, {**options, "inputs": inputs, "stream": True})
        state = await runs.submit(submission, upload.documents, fields.get("key"))
    return go_to(path("runs", state.id))


def _choice(file: Path) -> WorkflowChoice:
    return _choice_of(file, read_file(file).decode(errors="replace"))


@lru_cache(1000)
def _choice_of(file: Path, text: str) -> WorkflowChoice:
    """A file says what it does in its opening paragraph of comment, or else in its goal."""
    graph = load_graph(file)
    comment = re.match(r"(?:# yaml-language-server.*\n|#?\s*\n)*+((?:# \S.*\n)+)", text)
    goal = preview(graph.goal, {name: f"[{name}]" for name in placeholders(graph.goal)})
    paragraph = " ".join((re.sub(r"(?m)^#", "", comment[1]) if comment else goal).split())
    summary = re.split(r"[.:](?: |$)", paragraph)[0]
    return WorkflowChoice(graph, summary and f"{summary}.", needs_documents(graph))
