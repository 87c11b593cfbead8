"""A run as its pages draw it. A large one takes a second to read, so that is done once."""

from dataclasses import dataclass
from typing import Self

from smythe_temporal.client.inventory import for_each
from smythe_temporal.client.listing import matcher
from smythe_temporal.client.results import Span, executions_of, trace_of
from smythe_temporal.client.status import URGENCY, state_of
from smythe_temporal.nodes.map.spec import Items, Split
from smythe_temporal.reports.diagram import as_tree
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.state import NodeState, NodeStatus, RunState
from smythe_temporal.spec.values import Ref, Value
from smythe_temporal.storage.values import Values


@dataclass
class Snapshot:
    """One version of a run."""

    version: str
    state: RunState
    trace: list[Span]
    items: dict[str, Value]
    """What each item of a map was given, by its node. For a document, that is its name."""
    tables: list[str]
    """The maps that give rows, in the graph's order."""

    @classmethod
    async def of(cls, connection: Connection, id: str, version: str) -> Self:
        """Reads the run."""
        state, executions = await state_of(connection, id), await executions_of(connection, id)
        items: dict[str, Value] = {node.id: node.file for node in state.nodes if node.file}
        tables = await _finished_tables(state, connection.store.of(id))
        for step in (step for each in executions for step in each.steps.values()):
            if step.activity == Split.activity and step.outcome and step.outcome.status == "ok":
                split = Items.model_validate(step.outcome.result)
                items |= {f"{step.ticket.node}/{x.id}": x.name or x.text for x in split.items}
                tables |= {step.ticket.node} if split.table or split.row_schema else set()
        in_order = [node.id for node in state.nodes if node.id in tables]
        return cls(version, state, trace_of(state, executions), items, in_order)

    @property
    def is_partial(self) -> bool:
        """Whether the nodes could not be read, which the next try may mend."""
        return bool(self.trace and not self.state.nodes)

    async def nodes(
        self, values: Values, find: str, status: NodeStatus | None, page_rows: int
    ) -> list[NodeState]:
        """Returns the nodes whose id or item has the words. Past a page, the urgent come first."""
        stored = [(id, item) for id, item in self.items.items() if isinstance(item, Ref)]
        if find.strip():
            texts = await for_each([item for _, item in stored], values.text)
            self.items |= zip([id for id, _ in stored], texts, strict=True)
        wanted, calm = matcher(find), URGENCY.index("pending")
        found = [
            node
            for node in as_tree(self.state.nodes)
            if status in (None, node.status) and wanted(f"{node.id}\n{self.items.get(node.id, '')}")
        ]
        if len(found) > page_rows:
            found.sort(key=lambda node: ("/" in node.id, min(URGENCY.index(node.status), calm)))
        return found


async def _finished_tables(state: RunState, values: Values) -> set[str]:
    """A fork, or a run whose history has expired, has no step that tells of them."""
    parents = {node.id.rpartition("/")[0] for node in state.nodes}
    maps = [x for x in state.nodes if x.output and x.id in parents and "/" not in x.id]
    starts = ('{"columns"', '[\n {\n  "item"')
    return {x.id for x in maps if (await values.text(x.output or "")).startswith(starts)}
