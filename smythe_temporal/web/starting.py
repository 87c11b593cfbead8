"""The form that starts a shipped workflow."""

import re
import secrets
from dataclasses import dataclass
from functools import cache

from fastapi import APIRouter, Request, Response

from smythe_temporal.spec.graph import ExecutionGraph
from smythe_temporal.spec.graph_file import load_graph
from smythe_temporal.spec.node import walk
from smythe_temporal.spec.parsing import parse
from smythe_temporal.spec.shipped import shipped_graph, shipped_graphs
from smythe_temporal.web import uploads
from smythe_temporal.web.pages import go_to, page
from smythe_temporal.web.paths import path
from smythe_temporal.web.runs import Submission, Submitting, needs_documents

BUDGET_USD = 20
"""What the form suggests. It takes no run without a budget."""
_INPUT = "input."
_OPTIONS = ("workflow", "model", "max_budget_usd", "reuse")

router = APIRouter(include_in_schema=False)


@dataclass(frozen=True)
class Offer:
    graph: ExecutionGraph
    summary: str
    needs_docs: bool


@router.get("/new")
async def new_run(request: Request, runs: Submitting, workflow: str | None = None) -> Response:
    if workflow is None:
        known = {None, *runs.service.swarm.toolbox.activities}
        offers = {
            name: _offer(name)
            for name in shipped_graphs()
            if all(node.activity in known for node in walk(_offer(name).graph.nodes))
        }
        by_use = sorted(offers.items(), key=lambda each: not each[1].needs_docs)
        return await page(request, "workflows", offers=dict(by_use))
    offer = _offer(workflow)
    budget = offer.graph.max_budget_usd or runs.service.swarm.toolbox.max_budget_usd or BUDGET_USD
    key = secrets.token_hex(16)  # makes a second click, or a form sent again, the same run
    return await page(request, "new", name=workflow, offer=offer, budget=budget, key=key)


@router.post("/new", max_body_size=uploads.MAX_UPLOAD_BYTES)
async def start_run(request: Request, runs: Submitting) -> Response:
    async with uploads.read_form(request, runs.connection.settings) as upload:
        fields = {name: text.replace("\r\n", "\n") for name, text in upload.fields.items()}
        inputs = {n.removeprefix(_INPUT): t for n, t in fields.items() if n.startswith(_INPUT)}
        options = {name: fields.get(name, "").strip() or None for name in _OPTIONS}
        submission = parse(Submission, {**options, "inputs": inputs, "stream": True})
        state = await runs.submit(submission, upload.documents, fields.get("key"))
    return go_to(path("runs", state.id))


@cache
def _offer(name: str) -> Offer:
    """A shipped file says what it does in its first paragraph of comment."""
    file = shipped_graph(name)
    graph = load_graph(file)
    comment = re.search(r"(?m)^#\n((?:# \S.*\n)+)", file.read_text("utf-8"))
    paragraph = " ".join(comment[1].replace("#", "").split()) if comment else graph.goal
    return Offer(graph, re.split(r"[.:](?: |$)", paragraph)[0] + ".", needs_documents(graph))
