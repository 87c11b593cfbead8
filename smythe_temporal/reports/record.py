"""All that a report says. As JSON it is the audit record, and the other formats draw on it."""

from base64 import b64encode
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal

from smythe_temporal.client.quotes import CitedText, Source, check_texts
from smythe_temporal.client.results import Span, executions_of, graph_of, sources_of, trace_of
from smythe_temporal.client.tables import unfinished_maps
from smythe_temporal.documents.spec import FileInfo
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.base import Model
from smythe_temporal.spec.gates import OpenGate
from smythe_temporal.spec.graph import ExecutionGraph
from smythe_temporal.spec.state import NodeState, RunState
from smythe_temporal.spec.values import Value, fill
from smythe_temporal.storage.values import Values


class EncodedImage(Model):
    """An image that a node made, in a form that JSON can hold."""

    node: str
    media_type: str
    data: str
    """Base64."""


class Report(Model):
    """All that is known of a run, for a reader or an auditor."""

    format: Literal["smythe-temporal/report"] = "smythe-temporal/report"
    version: Literal[1] = 1
    written_at: datetime
    goal: str
    run: RunState
    memo: list[CitedText]
    """The run's output. Until there is one, the furthest work that is finished."""
    citations: list[Source]
    documents: list[FileInfo] | None
    """None for a run that was given no documents."""
    images: list[EncodedImage]
    graph: ExecutionGraph | None
    """None, and the trace empty, once Temporal has dropped the run's history."""
    trace: list[Span]


async def gather_report(
    connection: Connection, state: RunState, every_output: bool = False, of: str | None = None
) -> Report:
    """Reads a run's report from history and the store. `every_output` adds each node's text.

    With `of`, that node's work stands in place of the memo.
    """
    values = connection.store.of(state.id)
    executions = await executions_of(connection, state.id)
    plan = executions[-1].carry.journal.plan if executions else None
    goal = await values.join(fill(plan.graph.goal, plan.values)) if plan else state.goal
    texts = await _texts(connection, state, of)
    memo, citations, documents = await check_texts(connection, state, texts)
    state = state.model_copy(deep=True)
    for node in state.nodes if every_output else []:
        node.output = node.output and await values.text(node.output)
    for edit in (edit for each in state.decisions for edit in each.edits if every_output):
        edit.before, edit.after = await values.text(edit.before), await values.text(edit.after)
    return Report(
        written_at=datetime.now(UTC),
        goal=goal,
        run=state,
        memo=memo,
        citations=citations,
        documents=documents,
        images=await images_of(state.nodes, values),
        graph=await graph_of(plan, values) if plan else None,
        trace=trace_of(state, executions),
    )


async def _texts(
    connection: Connection, state: RunState, id: str | None
) -> list[tuple[str | None, Value | None]]:
    if state.output is not None and id is None:
        return [(None, state.output)]
    maps = await unfinished_maps(connection, state) if id or not state.waiting_for else {}
    if id is not None:
        return [(id, maps[id])] if id in maps else [(x.id, x.output) for x in sources_of(state, id)]
    used = {id for node in state.nodes if node.id in maps for id in node.depends_on}
    drafts = [(node.id, node.output) for node in _furthest(state) if node.id not in used]
    return [*drafts, *maps.items()]


def _furthest(state: RunState) -> list[NodeState]:
    """What people are asked about, or else the outputs that no finished node has taken up."""
    asked = {id for gate in state.waiting_for for id in gate.about}
    if asked:
        return [node for node in state.nodes if node.id in asked]
    done = [node for node in state.nodes if node.status == "completed" and "/" not in node.id]
    used = {id for node in done for id in node.depends_on}
    last = [node for node in done if node.id not in used and not node.id.startswith("_")]
    return list({each.id: each for node in last for each in sources_of(state, node.id)}.values())


def asked_about(state: RunState, gate: OpenGate) -> list[NodeState]:
    """Returns the nodes that a gate asks about."""
    nodes = {node.id: node for node in state.nodes}
    return [nodes.get(id) or NodeState(id=id) for id in gate.about]


async def images_of(nodes: Sequence[NodeState], values: Values) -> list[EncodedImage]:
    """Reads these nodes' images, each once, under the first node that holds it."""
    makers = {image: node.id for node in reversed(nodes) for image in node.images}
    return [
        EncodedImage(
            node=makers[image],
            media_type=image.media_type or "",
            data=b64encode(await values.get(image.ref)).decode(),
        )
        for image in dict.fromkeys(image for node in nodes for image in node.images)
    ]
