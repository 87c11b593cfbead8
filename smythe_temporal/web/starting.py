"""The form that starts a workflow by its name."""

import re
import secrets
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from pathlib import Path

from fastapi import APIRouter, Request, Response

from smythe_temporal.nodes.activity.node import ActivityNode
from smythe_temporal.spec.files import read_file
from smythe_temporal.spec.graph import ExecutionGraph
from smythe_temporal.spec.graph_file import load_graph
from smythe_temporal.spec.node import walk
from smythe_temporal.spec.parsing import parse
from smythe_temporal.spec.shipped import named_graph, shipped_graphs
from smythe_temporal.spec.values import placeholders, preview
from smythe_temporal.web import uploads
from smythe_temporal.web.pages import go_to, page
from smythe_temporal.web.paths import path
from smythe_temporal.web.runs import Submission, Submitting, needs_documents

BUDGET_USD = Decimal(20)
"""What the form suggests. It takes no run without a budget."""
_INPUT = "input."
_OPTIONS = ("workflow", "model", "max_budget_usd", "reuse")

router = APIRouter(include_in_schema=False)


@dataclass(frozen=True)
class Offer:
    """A workflow as the console presents it."""

    graph: ExecutionGraph
    summary: str
    needs_docs: bool


@router.get("/new")
async def new_run(request: Request, runs: Submitting, workflow: str | None = None) -> Response:
    toolbox = runs.service.swarm.toolbox
    if workflow is None:
        own = {name: _offer(file) for name, file in toolbox.graphs.items()}
        known = {None, *toolbox.activities}
        others = {name: _offer(file) for name, file in shipped_graphs().items() if name not in own}
        shipped = {
            name: offer
            for name, offer in others.items()
            if all(
                n.activity in known for n in walk(offer.graph.nodes) if isinstance(n, ActivityNode)
            )
        }
        by_use = sorted(shipped.items(), key=lambda each: not each[1].needs_docs)
        return await page(request, "workflows", own=own, shipped=dict(by_use))
    offer = _offer(named_graph(workflow, toolbox.graphs))
    granted = (offer.graph.max_budget_usd, toolbox.max_budget_usd)
    most = runs.service.ceiling.most(*granted)
    budget = min(most, next((each for each in granted if isinstance(each, Decimal)), BUDGET_USD))
    key = secrets.token_hex(16)  # makes a second click, or a form sent again, the same run
    return await page(request, "new", name=workflow, offer=offer, budget=budget, most=most, key=key)


@router.post("/new", max_body_size=uploads.MAX_UPLOAD_BYTES)
async def start_run(request: Request, runs: Submitting) -> Response:
    async with uploads.read_form(request, runs.connection.settings) as upload:
        fields = {name: text.replace("\r\n", "\n") for name, text in upload.fields.items()}
        inputs = {n.removeprefix(_INPUT): t for n, t in fields.items() if n.startswith(_INPUT)}
        options = {name: fields.get(name, "").strip() or None for name in _OPTIONS}
        submission = parse(Submission, {**options, "inputs": inputs, "stream": True})
        state = await runs.submit(submission, upload.documents, fields.get("key"))
    return go_to(path("runs", state.id))


def _offer(file: Path) -> Offer:
    return _offer_of(file, read_file(file).decode(errors="replace"))


@lru_cache(1000)
def _offer_of(file: Path, text: str) -> Offer:
    """A file says what it does in its opening paragraph of comment, or else in its goal."""
    graph = load_graph(file)
    comment = re.match(r"(?:# yaml-language-server.*\n|#?\s*\n)*+((?:# \S.*\n)+)", text)
    goal = preview(graph.goal, {name: f"[{name}]" for name in placeholders(graph.goal)})
    paragraph = " ".join((re.sub(r"(?m)^#", "", comment[1]) if comment else goal).split())
    summary = re.split(r"[.:](?: |$)", paragraph)[0]
    return Offer(graph, summary and f"{summary}.", needs_documents(graph))
