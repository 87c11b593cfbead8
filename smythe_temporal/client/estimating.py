"""What a run would read and cost, worked out with no model, no key and no run."""

import asyncio
import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

from smythe_temporal.client.quotes import room_of
from smythe_temporal.client.reusing import history_to_reuse
from smythe_temporal.client.status import state_of
from smythe_temporal.client.submission import Files, Work, request_for, require_documents
from smythe_temporal.documents.changes import Content
from smythe_temporal.nodes.map.node import MapNode
from smythe_temporal.nodes.map.reducing import is_reducer
from smythe_temporal.planning.estimate import (
    NO_MODEL,
    Estimate,
    open_ended,
    worst_case,
)
from smythe_temporal.planning.forecast import Forecast
from smythe_temporal.runtime.connection import connect
from smythe_temporal.runtime.settings import Settings
from smythe_temporal.spec.coverage import Problem
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.files import read_file
from smythe_temporal.spec.gaps import file_gap
from smythe_temporal.spec.node import Node, walk
from smythe_temporal.spec.request import Plan
from smythe_temporal.spec.shape import in_order
from smythe_temporal.spec.state import MOST_GAPS, RunState
from smythe_temporal.worker.compiling import make_plan
from smythe_temporal.worker.long_texts import restore
from smythe_temporal.worker.toolbox import Toolbox

SCANNED_PAGE_BYTES = 3000


@dataclass
class _Survey:
    """A room, read but for its scans, whose OCR would take far longer than all the rest."""

    files: int = 0
    pages: int = 0
    scanned_pages: int = 0
    problems: list[Problem] = field(default_factory=list)
    sizes: dict[str, int] = field(default_factory=dict)
    """Of the text of each file that is not a copy."""
    digests: dict[str, set[str]] = field(default_factory=dict)
    """Of each such file's text, and of its bytes."""


def plan_of(work: Work, options: Mapping[str, Any], toolbox: Toolbox) -> tuple[Plan, list[str]]:
    """Returns a graph's plan without asking for a key, and the inputs that it still needs."""
    request = request_for(work, options, toolbox.graphs)
    if (graph := request.graph) is None:
        raise BadInput("A goal has no cost until it is planned. `plan --goal` shows both.")
    unset = [x for x, text in graph.inputs.items() if text is None and x not in request.inputs]
    request.inputs = {**dict.fromkeys(unset, ""), **request.inputs}
    has_model = request.model or graph.model or toolbox.models.has_default
    plan = make_plan(
        request if has_model else request.model_copy(update={"model": NO_MODEL}), toolbox
    )
    if not has_model and NO_MODEL in plan.prices:
        plan.prices[NO_MODEL] = None
    return plan, unset


async def estimate(
    work: Work, options: Mapping[str, Any], toolbox: Toolbox, settings: Settings
) -> Estimate:
    """Returns the estimate for the run that these options would start."""
    plan, unset = await asyncio.to_thread(plan_of, work, options, toolbox)
    old = options.get("reuse")
    earlier = await _earlier(settings, old, plan.tenant) if old else None
    await require_documents(plan.docs)
    room = _Survey()
    if plan.docs is not None:
        docs = plan.docs if isinstance(plan.docs, str) else options["docs"]
        room = await asyncio.to_thread(_survey, docs, toolbox)
    reused = earlier.reusable(plan, room) if earlier else {}
    forecast = Forecast(plan, None if plan.docs is None else room.sizes, reused)
    by_node = await asyncio.to_thread(forecast.likely)
    batching = replace(forecast, plan=plan.model_copy(update={"batch": True}))
    batched = await asyncio.to_thread(batching.likely)
    return Estimate(
        nodes=len(plan.graph.nodes),
        needs_inputs=unset,
        models=list(plan.prices),
        unpriced_models=[model for model, price in plan.prices.items() if not price],
        files=room.files,
        pages=room.pages,
        scanned_pages=room.scanned_pages,
        gaps=list(map(file_gap, room.problems[:MOST_GAPS])),
        more_gaps=len(room.problems[MOST_GAPS:]),
        unchanged_files=len(earlier.unchanged(room)) if earlier else None,
        estimated_cost_usd=None if by_node is None else sum(by_node.values(), Decimal(0)),
        by_node=by_node or {},
        batch_cost_usd=None if batched is None else sum(batched.values(), Decimal(0)),
        live_models=forecast.live_models(),
        worst_case_usd=await asyncio.to_thread(worst_case, plan, forecast.worst),
        open_ended=await asyncio.to_thread(open_ended, plan, forecast.worst),
        budget_usd=plan.budget_usd,
    )


def sizes_in(docs: str | Files, toolbox: Toolbox) -> dict[str, int]:
    """Returns the bytes of text in each file that a run would read."""
    return _survey(docs, toolbox).sizes


def _survey(docs: str | Files, toolbox: Toolbox) -> _Survey:
    from smythe_temporal.documents.intake import read_before_ocr
    from smythe_temporal.documents.ocr.tesseract import language
    from smythe_temporal.documents.readers.pages import NOT_RECOGNISED
    from smythe_temporal.documents.room import text_digest

    if not isinstance(docs, str):
        docs = {k: v if callable(v) else partial(read_file, Path(v)) for k, v in docs.items()}
    room = _Survey()
    for document, data in read_before_ocr(docs, toolbox.readers):
        if not (document.sections or document.problems or document.copy_of):
            continue  # it only holds attachments
        room.files += 1
        room.pages += document.pages or 0
        scans = len(document.scans) if document.scans and language() != "off" else 0
        room.scanned_pages += scans
        room.problems += (x for x in document.problems if not scans or x.reason != NOT_RECOGNISED)
        if size := len(document.text.encode(errors="replace")) + SCANNED_PAGE_BYTES * scans:
            room.sizes[document.name] = size
            own = [] if scans else [text_digest(document)]
            room.digests[document.name] = {hashlib.sha256(data).hexdigest(), *own}
    return room


@dataclass
class _Earlier:
    plan: Plan
    state: RunState
    contents: dict[str, Content]
    """Of its files, by name."""
    digests: dict[str, str]
    """Of their bytes."""

    def unchanged(self, room: _Survey, among: Collection[str] | None = None) -> set[str]:
        """Returns today's names of its files, or of those that it knew by these names."""
        names = self.contents if among is None else [x for x in among if x in self.contents]
        known = {each for x in names for each in (self.contents[x].digest, self.digests.get(x))}
        return {name for name, digests in room.digests.items() if digests & known}

    def reusable(self, plan: Plan, room: _Survey) -> dict[str, Collection[str] | None]:
        """Returns what `Forecast.reused` takes."""
        old, reused = self.plan, dict[str, Collection[str] | None]()
        said = [(x.graph.goal, x.graph.constraints, x.values) for x in (old, plan)]
        if said[0] != said[1]:
            return {}
        before = {node.id: _as_asked(node, old) for node in old.graph.nodes}
        done = {node.id for node in self.state.nodes if node.status == "completed" and not node.gap}
        read = len(self.unchanged(room))
        is_same_room = read == len(room.sizes) and room.files == len(self.contents)
        is_same_names = room.sizes.keys() <= self.contents.keys()
        for node in in_order(plan.graph.nodes):
            has_same_inputs = [id in reused and reused[id] is None for id in node.depends_on]
            if before.get(node.id) != _as_asked(node, plan):
                continue
            is_in_order = is_same_names or self._reduced_at_once(node)
            has_same_documents = (is_same_room and is_in_order) or not _reads_documents(node)
            if node.id in done and all(has_same_inputs) and has_same_documents:
                reused[node.id] = None
            elif isinstance(node, MapNode) and all(
                is_same or id == node.reads
                for id, is_same in zip(node.depends_on, has_same_inputs, strict=True)
            ):
                reused[node.id] = self.unchanged(room, self._read_by(node))
        return reused

    def _reduced_at_once(self, node: Node) -> bool:
        """Such a map gives the same whatever order new names put its files in."""
        inside = (each.id for each in self.state.nodes if each.id.startswith(f"{node.id}/"))
        return sum(map(is_reducer, inside)) == 1

    def _read_by(self, node: Node) -> set[str]:
        items = (x for x in self.state.nodes if x.id.startswith(f"{node.id}/") and x.file)
        return {f for x in items if x.status == "completed" for f in x.group or [x.file or ""]}


async def _earlier(settings: Settings, id: str, tenant: str) -> _Earlier:
    async with connect(settings) as connection:
        _, plan = await history_to_reuse(connection, id, tenant)
        plan, values = plan.model_copy(deep=True), connection.store.of(id)
        await restore(plan, values)
        plan.values = {name: await values.text(value) for name, value in plan.values.items()}
        state = await state_of(connection, id)
        async with room_of(connection, state) as room:
            contents = await asyncio.to_thread(room.contents) if room else {}
            return _Earlier(plan, state, contents, (room and room.digests()) or {})


def _as_asked(node: Node, plan: Plan) -> object:
    agents = [plan.agents.get(x) for each in walk([node]) for x in each.team if isinstance(x, str)]
    return node.model_dump(exclude_defaults=True), agents


def _reads_documents(node: Node) -> bool:
    """An agent that only cites is asked the same whatever the room holds."""
    return any(
        each.needs_documents if isinstance(each, MapNode) else getattr(each, "docs", False)
        for each in walk([node])
    )
