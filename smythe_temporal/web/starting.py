"""The console's pages that start a run: the choice of a workflow, its form and its estimate."""

import re
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from pathlib import Path

from fastapi import APIRouter, Request, Response

from smythe_temporal.nodes.activity.node import ActivityNode
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.files import read_file
from smythe_temporal.spec.graph import ExecutionGraph
from smythe_temporal.spec.graph_file import load_graph
from smythe_temporal.spec.node import walk
from smythe_temporal.spec.parsing import parse
from smythe_temporal.spec.shipped import named_graph, shipped_graphs
from smythe_temporal.spec.values import placeholders, preview
from smythe_temporal.web import uploads
from smythe_temporal.web.common import go_to, page, path, texts_of
from smythe_temporal.web.held_uploads import Documents
from smythe_temporal.web.runs import Runs, Submission, Submitting, needs_documents

SUGGESTED_BUDGET_USD = Decimal(20)
"""What the form suggests. It takes no run without a budget."""
_OPTIONS = ("workflow", "name", "model", "max_budget_usd", "reuse", "batch")
INPUT = "input."

router = APIRouter(include_in_schema=False)


@dataclass(frozen=True)
class WorkflowChoice:
    """A workflow as the console presents it."""

    graph: ExecutionGraph
    summary: str
    needs_docs: bool


@router.get("/new")
async def new_run(
    request: Request, runs: Submitting, workflow: str | None = None, started: bool = False
) -> Response:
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
        return await page(request, "workflows", own=own, shipped=dict(by_use), started=started)
    offer = _choice(named_graph(workflow, toolbox.graphs))
    granted = (offer.graph.max_budget_usd, toolbox.max_budget_usd)
    most = runs.service.ceiling.most(*granted)
    budget = min(
        most, next((each for each in granted if isinstance(each, Decimal)), SUGGESTED_BUDGET_USD)
    )
    key = secrets.token_hex(16)  # makes a second click, or a form sent again, the same run
    return await page(request, "new", name=workflow, offer=offer, budget=budget, most=most, key=key)


@router.post("/new/estimate", max_body_size=uploads.MAX_UPLOAD_BYTES)
async def estimate_run(request: Request, runs: Submitting) -> Response:
    """Shows what the form's run would cost, with the button that starts it."""
    async with _received(request, runs) as (fields, submission, documents):
        await runs.check(submission, documents)
        estimate = await runs.estimate(submission, documents)
    return await page(request, "estimate", estimate=estimate, fields={**fields, "held": "true"})


@router.post("/new", max_body_size=uploads.MAX_UPLOAD_BYTES)
async def start_run(request: Request, runs: Submitting) -> Response:
    """Starts a run from that form, and goes to its page."""
    async with _received(request, runs) as (fields, submission, documents):
        state = await runs.submit(submission, documents, fields.get("key"))
    runs.service.uploads.drop((runs.caller.tenant, runs.caller.name), fields["upload"])
    return go_to(path("runs", state.id) if "view" in runs.caller.roles else "/new?started=1")


@asynccontextmanager
async def _received(
    request: Request, runs: Runs
) -> AsyncIterator[tuple[dict[str, str], Submission, Documents]]:
    """Yields a form. Its documents are held even if it is refused, for the next try."""
    held, person = runs.service.uploads, (runs.caller.tenant, runs.caller.name)
    async with AsyncExitStack() as spool:
        upload = await spool.enter_async_context(
            uploads.read_form(request, runs.connection.settings)
        )
        fields = {"upload": secrets.token_hex(16), **texts_of(upload.fields)}
        if "held" not in fields:
            held.hold(person, fields["upload"], upload.documents, spool.pop_all())
        async with held.using(person, fields["upload"]) as documents:
            yield fields, _submission_in(fields), documents


def _submission_in(fields: dict[str, str]) -> Submission:
    inputs = {n.removeprefix(INPUT): t for n, t in fields.items() if n.startswith(INPUT)}
    options = {name: text for name in _OPTIONS if (text := fields.get(name, "").strip())}
    if "workflow" not in options:
        raise BadInput("This form starts a workflow. Choose one under New run.")
    return parse(Submission, {**options, "inputs": inputs, "stream": True})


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
