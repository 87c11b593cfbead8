"""A new run that takes over an old one's work up to a node. Each is whole without the other."""

import asyncio
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from smythe_temporal.client.fork_journal import Outline, forked
from smythe_temporal.client.inventory import for_each
from smythe_temporal.client.results import graph_of
from smythe_temporal.client.status import describe, state_of
from smythe_temporal.client.submission import request_for, require_same_documents
from smythe_temporal.client.workers import load_trusted, trusted_in
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.runtime.preview import preview
from smythe_temporal.spec.carry import Carry
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.forks import ForkOrigin, ForkPreview
from smythe_temporal.spec.graph import ExecutionGraph
from smythe_temporal.spec.graph_file import parse_graph
from smythe_temporal.spec.journal import Journal
from smythe_temporal.spec.node import DOCS_NODE, PLAN_NODE
from smythe_temporal.spec.request import Plan, RunRequest
from smythe_temporal.spec.values import DIGEST
from smythe_temporal.storage.errors import MissingValue
from smythe_temporal.storage.values import Store
from smythe_temporal.worker.compiling import make_plan, read_request
from smythe_temporal.worker.history import HistoryReader
from smythe_temporal.worker.temporal_calls import unless_gone
from smythe_temporal.worker.toolbox import Toolbox

_REFERENCE = re.compile(rf'"ref\\*": ?\\*"({DIGEST})'.encode())


@dataclass
class Fork:
    """A fork that is ready to start. Nothing has been stored for it yet."""

    origin: ForkOrigin
    request: RunRequest
    journal: Journal
    preview: ForkPreview
    trusted: frozenset[str]
    """The folders and MCP servers that this caller has named, or that the old run's had."""

    @property
    def carry(self) -> Carry:
        """The new run's input. Its worker compiles the request, as it would any other."""
        request = self.request.model_dump(mode="json", exclude_defaults=True)
        return Carry(journal=self.journal, request=request)

    async def copy_values(self, store: Store, run_id: str) -> None:
        """Gives the new run every value that it can reach, and none of the work that it drops."""
        old, new = store.of(self.origin.run), store.of(run_id, beside=self.origin.run)
        needed = _references(self.carry.model_dump_json(exclude_defaults=True).encode())

        async def copy(name: str) -> set[str]:
            try:
                await new.put(data := await old.get(name))
            except MissingValue:
                if name in needed:
                    raise
                return set()  # some text only looked like a reference
            return _references(data)

        async def copy_file(name: str) -> None:
            with suppress(MissingValue):  # a question has none of its own
                await new.put(await old.get(name))

        if coverage := self.journal.coverage:
            index = await old.get(coverage.index.ref)
            await for_each(await asyncio.to_thread(_originals_in, index), copy_file)
        seen, found = set[str](), needed
        while found := found - seen:
            seen |= found
            found = set().union(*await for_each(found, copy))


def _originals_in(index: bytes) -> set[str]:
    """The files whose pages a citation shows."""
    from smythe_temporal.documents.room import room_of_bytes

    with room_of_bytes(index) as room:
        return {file.original for file in room.files() if file.original}


def _references(data: bytes) -> set[str]:
    return {name.decode() for name in _REFERENCE.findall(data)}


async def prepare_fork(
    connection: Connection,
    toolbox: Toolbox,
    origin: ForkOrigin,
    graph: ExecutionGraph | str | None,
    options: Mapping[str, Any],
) -> Fork:
    """Works out a fork from the old run's history, or raises `BadInput`. It changes nothing."""
    if (run := await describe(connection, origin.run)) is None:
        await state_of(connection, origin.run)  # which says if there never was such a run
        raise BadInput(
            f"Temporal no longer has the history of {origin.run!r}, so it cannot be forked. "
            "Start a new run."
        )
    reader = HistoryReader(connection.client, origin.run)
    carry = (await reader.execution(run.run_id)).settled()
    old = (await asyncio.to_thread(preview, carry, origin.run, run.task_queue)).journal
    if not (old.plan and old.plan.graph.nodes):
        raise BadInput(f"The run {origin.run!r} has no graph yet, so it has nothing to fork.")
    earlier, is_compiled = await _request_of(connection, origin.run, old)
    if is_compiled and options.get("model") and not graph:
        raise BadInput(
            "The old run's graph is known only with its models filled in. To change the model, "
            "give the graph too: --graph FILE or NAME"
        )
    request = _request_after(earlier, old.plan, graph, options, toolbox)
    named = request.model_copy(update={"graph": request.graph if graph else None})
    trusted = trusted_in(named, toolbox.graphs) | load_trusted(connection.settings, origin.run)
    if DOCS_NODE in old.nodes and old.nodes[DOCS_NODE].finished:
        await _require_its_documents(connection, origin.run, request)
        request.docs = {}  # their index comes along, so the folder need not be there any more
    elif request.docs is None:
        request.docs = old.plan.docs

    as_run = await graph_of(old.plan.model_copy(deep=True), connection.store.of(origin.run))

    def work_out() -> tuple[Journal, ForkPreview]:
        before, after = (
            _compiled(each, earlier.model, toolbox) if is_compiled else _outline(each)
            for each in (earlier, request)
        )
        if borrowing := after.borrowing:  # the file behind a name may have changed
            before.take(borrowing, Outline(as_run, as_run.inputs))
            after.take(borrowing, _compiled(request, earlier.model, toolbox))
        return forked(old, origin.node, before, after, is_open=run.close_time is None)

    journal, shown = await asyncio.to_thread(work_out)
    journal.forked_from, journal.started_at = origin, datetime.now(UTC)
    journal.tenant, journal.name = request.tenant, request.name
    journal.started_by = request.started_by
    return Fork(origin, request, journal, shown, trusted)


async def _request_of(connection: Connection, run_id: str, old: Journal) -> tuple[RunRequest, bool]:
    """What the run was asked, with its graph. True if that is known only as it was compiled."""
    assert old.plan
    values, request = connection.store.of(run_id), await _first_request(connection, run_id)
    if request and request.graph:
        return request, False
    if (planned := old.nodes.get(PLAN_NODE)) and planned.output:
        graph = parse_graph(await values.text(planned.output))
        return RunRequest(graph=graph, model=old.plan.graph.model), False
    graph = await graph_of(old.plan.model_copy(deep=True), values)
    inputs = {name: text or "" for name, text in graph.inputs.items()}
    added = request.constraints if request else []
    graph.constraints = graph.constraints[: len(graph.constraints) - len(added)]
    return RunRequest(graph=graph, inputs=inputs, constraints=added, model=graph.model), True


async def _first_request(connection: Connection, run_id: str) -> RunRequest | None:
    """None if Temporal has dropped the execution that was given it."""
    reader, latest = HistoryReader(connection.client, run_id), await describe(connection, run_id)
    wanted = latest and latest.run_id
    with unless_gone():
        while wanted:
            handle = connection.client.get_workflow_handle(run_id, run_id=wanted)
            carry = await reader.input_of(await anext(handle.fetch_history_events(page_size=1)))
            if carry.request is not None:
                with suppress(BadInput):
                    return read_request(carry.request)
            wanted = carry.journal.earlier_execution
    return None


def _request_after(
    earlier: RunRequest,
    plan: Plan,
    graph: ExecutionGraph | str | None,
    options: Mapping[str, Any],
    toolbox: Toolbox,
) -> RunRequest:
    """The options win, then what the new graph has changed, then what the old run was given."""
    assert earlier.graph
    given = {key: value for key, value in options.items() if value is not None}
    for key in ("tenant", "sample"):
        if given.get(key, getattr(plan, key)) != getattr(plan, key):
            raise BadInput(f"A fork has the {key} of the run that it is made from. Leave it out.")
    if isinstance(given.get("docs"), Mapping):
        raise BadInput("A fork takes over the old run's documents. Leave `docs` out.")
    own = {**options, "tenant": plan.tenant, "sample": plan.sample}
    own["batch"] = given.get("batch", plan.batch)
    request = request_for(graph or earlier.graph, own, toolbox.graphs)
    assert request.graph
    new = request.graph = request.graph.model_copy(update={"planning_cost_usd": Decimal(0)})
    inherited = {name: text for name, text in earlier.inputs.items() if name in new.inputs}
    request.inputs = inherited | request.inputs
    request.constraints = list(dict.fromkeys([*earlier.constraints, *request.constraints]))
    request.untrusted |= plan.untrusted
    if new.model in (None, earlier.graph.model):
        request.model = request.model or earlier.model
    if (
        request.max_concurrency == "default"
        and new.max_concurrency == earlier.graph.max_concurrency
    ):
        request.max_concurrency = plan.max_concurrency
    inherits = new.max_budget_usd in (None, earlier.graph.max_budget_usd)
    if request.max_budget_usd is None and inherits and not plan.budget_is_default:
        request.max_budget_usd = "none" if plan.budget_usd is None else plan.budget_usd
    return request


async def _require_its_documents(connection: Connection, run_id: str, request: RunRequest) -> None:
    try:
        await require_same_documents(connection, run_id, request.docs)
    except BadInput:
        raise BadInput(
            "A fork keeps the documents that the old run read. For others, start a new run, "
            f"which pays only for what differs: --reuse {shlex.quote(run_id)}"
        ) from None


def _outline(request: RunRequest) -> Outline:
    assert request.graph
    return Outline(request.graph, request.graph.inputs | request.inputs)


def _compiled(request: RunRequest, model: str | None, toolbox: Toolbox) -> Outline:
    plan = make_plan(request.model_copy(update={"constraints": [], "model": model}), toolbox)
    graph = plan.graph.model_copy(update={"agents": list(plan.agents.values())})
    return Outline(graph, _outline(request).inputs)
