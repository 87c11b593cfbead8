"""The page on which a person forks a run at a node, having seen what that repeats."""

import secrets
from decimal import Decimal

from fastapi import APIRouter, HTTPException, Request, Response

from smythe_temporal.client.results import executions_of, graph_of, node_named
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.forks import ForkPreview
from smythe_temporal.spec.graph import ExecutionGraph
from smythe_temporal.spec.parsing import parse
from smythe_temporal.spec.state import RunState
from smythe_temporal.web.common import NODE, go_to, page, path, status_and_text, texts_of
from smythe_temporal.web.runs import Forking, Runs, Submitting, Viewing
from smythe_temporal.web.starting import INPUT

LONGEST_INPUT = 10_000
"""A longer input is not offered for change, since the form has to carry them all."""
_CHANGED = "What it would repeat has changed. Check that below, and start it again."

router = APIRouter(include_in_schema=False)


@router.get(NODE + "/fork")
async def fork_page(request: Request, runs: Viewing, id: str, node: str) -> Response:
    """Shows what a fork would keep and repeat, and the form that starts it."""
    state = await runs.state(id)
    preview = await runs.preview_fork(id, node, Forking())
    graph = await _graph_of(runs, id)
    most = runs.service.ceiling.most(runs.service.swarm.toolbox.max_budget_usd)
    budget = "" if state.budget_usd is None else f"{min(Decimal(state.budget_usd), most):f}"
    form = {"max_budget_usd": budget, "key": secrets.token_hex(16)}
    return await _shown(request, state, node, graph, preview, form)


@router.post(NODE + "/fork")
async def start_fork(request: Request, runs: Submitting, id: str, node: str) -> Response:
    """Starts the fork, but only if it repeats just what its form had shown."""
    state, form = await runs.state(id), texts_of(await request.form())
    runs.caller.having("view")
    node_named(state, node)
    graph, preview = await _graph_of(runs, id), None
    try:
        forking = _forking_in(form, graph)
        preview = await runs.preview_fork(id, node, forking)
        if form.get("shown") != _mark_of(preview):
            raise HTTPException(409, _CHANGED)
        fork = await runs.fork(id, node, forking, form.get("key"))
    except (HTTPException, BadInput) as error:
        preview = preview or await runs.preview_fork(id, node, Forking())
        return await _shown(request, state, node, graph, preview, form, *status_and_text(error))
    return go_to(path("runs", fork.id))


def _forking_in(form: dict[str, str], graph: ExecutionGraph) -> Forking:
    keys = ("name", "model", "max_budget_usd")
    options = {key: text for key in keys if (text := form.get(key, "").strip())}
    inputs = {
        name: text
        for name, was in _offered(graph).items()
        if (text := form.get(INPUT + name, was)).splitlines() != was.splitlines()
    }
    constraints = [text] if (text := form.get("constraint", "").strip()) else []
    return parse(Forking, {**options, "inputs": inputs, "constraints": constraints})


async def _graph_of(runs: Runs, id: str) -> ExecutionGraph:
    executions = await executions_of(runs.connection, id)
    plan = executions[-1].carry.journal.plan if executions else None
    return await graph_of(plan, runs.connection.store.of(id)) if plan else ExecutionGraph()


def _offered(graph: ExecutionGraph) -> dict[str, str]:
    return {name: x or "" for name, x in graph.inputs.items() if len(x or "") <= LONGEST_INPUT}


def _mark_of(preview: ForkPreview) -> str:
    """An open run finishes and pays for more all the time, which changes no decision."""
    return digest([each.node for each in preview.repeats], preview.side_effects)[:16]


async def _shown(
    request: Request,
    state: RunState,
    node: str,
    graph: ExecutionGraph,
    preview: ForkPreview,
    form: dict[str, str],
    status: int = 200,
    refusal: str = "",
) -> Response:
    inputs = {name: form.get(INPUT + name, text) for name, text in _offered(graph).items()}
    values = {"run": state, "node": node, "inputs": inputs, "form": form, "refusal": refusal}
    return await page(request, "fork", status, preview=preview, shown=_mark_of(preview), **values)
