"""Walks a plan with the sizes of its documents, for what it is likely to cost and the most.

A model's input can be measured beforehand. The lengths of its replies and the number of its
searches cannot, so they are the guesses below.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from math import ceil
from typing import Literal

from smythe_temporal.nodes.agent.briefing import cache_basis, fixed_parts
from smythe_temporal.nodes.agent.condensing import space_in
from smythe_temporal.nodes.map.node import PIECE_BYTES, MapNode
from smythe_temporal.nodes.map.sampling import spread
from smythe_temporal.nodes.map.spec import FOLDER
from smythe_temporal.nodes.spec import ModelNode
from smythe_temporal.nodes.subgraph import SubgraphNode
from smythe_temporal.planning.estimate import TYPICAL_CALL, typical_cost, worst_case_of
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.caching import WORTH_CACHING_BYTES
from smythe_temporal.spec.node import SYNTHESIS_NODE, Node, walk
from smythe_temporal.spec.prices import Price, Usage
from smythe_temporal.spec.request import Plan
from smythe_temporal.spec.shape import in_order
from smythe_temporal.spec.values import placeholders, size_of
from smythe_temporal.worker.transcripts import USUAL_BYTES_PER_TOKEN

ITEM_REPLY_TOKENS = 400
FIELD_TOKENS = 100
"""Of each property of a reply that has a schema."""
REASONING_TOKENS = 1000
MENDED = Decimal("0.25")
"""The share of cited answers that go back for their quotes."""
TOOL_ROUNDS, TOKENS_A_ROUND, TOOL_CALL_TOKENS = 8, 2500, 100
LISTED_ITEMS, LISTED_ITEM_BYTES = 10, 400
"""Of a map over a list that a model has yet to write."""
WRAPPER_BYTES = 150
"""Of the tag and the name around a document. Its markers of pages add about a fiftieth."""
MOST_BYTES_PER_TOKEN = 8

Cost = tuple[Decimal, int]
"""US dollars, and the tokens that are handed on."""
Share = Literal["cache_write_tokens", "cache_read_tokens"] | None
"""What a node does with the prompt cache's entry for a text that others read too."""


@dataclass(frozen=True)
class _Row:
    files: list[str]
    pieces: list[int]
    """The bytes of each."""


@dataclass
class Forecast:
    """The costs of one plan over one room."""

    plan: Plan
    sizes: Mapping[str, int] | None = None
    """The bytes of text in each file that will be read. None if the documents are not known."""
    reused: Mapping[str, Collection[str] | None] = field(default_factory=dict)
    """For a top-level node: the files whose answers will be reused, or None for all its work."""
    usd_per_node: Decimal | None = None
    """What a node of similar runs has cost, which takes the place of the guesses."""

    def likely(self) -> dict[str, Decimal] | None:
        """Returns the likely cost of each top-level node, or None without prices or documents."""
        nodes = self.plan.graph.nodes
        if not all(self.plan.prices.values()):
            return None
        if self.sizes is None and any(node.needs_documents for node in walk(nodes)):
            return None
        costs = {id: usd for id, (usd, _) in self._siblings(nodes, 0, self.reused).items()}
        if merger := self.plan.merge_model:
            costs[SYNTHESIS_NODE] = typical_cost(self.plan.prices[merger]) or Decimal(0)
        return costs

    def live_models(self) -> list[str]:
        """Returns the models that cost something and take no batches, of the nodes that could."""
        agents = (x for x in walk(self.plan.graph.nodes) if isinstance(x, ModelNode) and x.model)
        models = {x.model or "": None for x in agents if x.batch is not False and self._may_wait(x)}
        prices = {model: self.plan.prices[model] for model in models}
        return [model for model, x in prices.items() if x and x.output and not x.batch]

    def worst(self, node: Node, reads: int) -> Cost | None:
        """Does what `Node.worst_case` does, also for the maps whose items are known."""
        if isinstance(node, SubgraphNode) and node.nodes:
            return worst_case_of(self.plan, node.nodes, reads, self.worst)
        if not isinstance(node, MapNode):
            return node.worst_case(self.plan, reads)
        if not (isinstance(node.over, list) or node.needs_documents) or node.reads:
            return None
        if node.needs_documents and self.sizes is None:
            return None
        usd, writes, count = Decimal(0), 0, 0
        for row in self._rows(node):
            # A cut waits for the end of a page or a paragraph, so pieces may be half full.
            pieces = [*row.pieces, *[0] * (len(row.pieces) - 1)]
            costs = [self._worst_item(node, reads + 2 * size) for size in pieces]
            said = sum(cost[1] for cost in costs if cost)
            if _is_settled(node, row):
                costs.append(self._worst_item(node, reads + said + sum(row.pieces)))
            if None in costs:
                return None
            usd += sum(cost[0] for cost in costs if cost)
            writes, count = writes + said, count + len(pieces)
        while isinstance(node.reduce, ModelNode):
            # Groups are at least half full, and after the first stage at least pairs.
            groups = ceil(2 * writes * MOST_BYTES_PER_TOKEN / self._space(node.reduce))
            calls = max(min(groups, count), 1)
            stage = worst_case_of(self.plan, [node.reduce], reads + ceil(writes / calls))
            if stage is None:
                return None
            usd, writes, count = usd + calls * stage[0], calls * stage[1], ceil(calls / 2)
            if calls == 1:
                break
        return usd, writes

    def _worst_item(self, node: MapNode, reads: int) -> Cost | None:
        if node.reader is None:
            return Decimal(0), reads
        return worst_case_of(self.plan, [node.reader], reads, self.worst)

    def _siblings(
        self, nodes: Sequence[Node], given: int, reused: Mapping[str, Collection[str] | None] = {}
    ) -> dict[str, Cost]:
        costs: dict[str, Cost] = {}
        shares = self._shares([node for node in nodes if reused.get(node.id, ()) is not None])
        for node in in_order(nodes):
            # A map's items each get a part of what it is over.
            inputs = [id for id in node.depends_on if not _is_cut_up(node, id)]
            reads = sum(costs[id][1] for id in inputs) if node.depends_on else given
            files = reused.get(node.id, ())
            usd, writes = self._node(node, reads, files or (), share=shares.get(node.id))
            costs[node.id] = Decimal(0) if files is None else usd, writes
        return costs

    def _shares(self, nodes: Sequence[Node]) -> dict[str, Share]:
        """Of siblings that start together and read the same, the first pays for the others."""
        alike: dict[str, list[str]] = {}
        for node in nodes:
            reader = node.reader if isinstance(node, MapNode) else node
            if isinstance(reader, ModelNode) and not (node.when or reader.when):
                reads: list[object] = [node.depends_on, self._longest_value(reader)[1]]
                if isinstance(node, MapNode):
                    reads += [node.over, node.files, node.group_by, node.first_chars]
                alike.setdefault(digest(reads, cache_basis(reader, self.plan)), []).append(node.id)
        return {
            id: "cache_read_tokens" if number else "cache_write_tokens"
            for ids in alike.values()
            for number, id in enumerate(ids if ids[1:] else [])
        }

    def _longest_value(self, node: ModelNode) -> tuple[int, str]:
        """The bytes and the name of the longest of the run's inputs that is worth caching."""
        sizes = ((size_of(self.plan.values.get(x, "")), x) for x in placeholders(node.label))
        return max((x for x in sizes if x[0] >= WORTH_CACHING_BYTES), default=(0, ""))

    def _node(
        self,
        node: Node,
        reads: int,
        reused: Collection[str] = (),
        is_item: bool = False,
        share: Share = None,
    ) -> Cost:
        if isinstance(node, MapNode):
            return self._map(node, reads, reused, share)
        if isinstance(node, SubgraphNode) and node.nodes:
            costs = self._siblings(node.nodes, reads)
            return sum((usd for usd, _ in costs.values()), Decimal(0)), [*costs.values()][-1][1]
        if self.usd_per_node and not is_item and (node.agent_names or node.aim):
            return self.usd_per_node, TYPICAL_CALL.output_tokens
        if isinstance(node, ModelNode) and node.model and len(node.agent_names) == 1:
            return self._agent(node, reads, is_item, share)
        if calls := len(node.agent_names) or bool(node.aim):
            model = next(iter(node.models), self.plan.graph.model) or ""
            price = self.plan.prices.get(model) or next(iter(self.plan.prices.values()), None)
            return calls * (typical_cost(price) or Decimal(0)), TYPICAL_CALL.output_tokens
        return Decimal(0), reads

    def _agent(self, node: ModelNode, reads: int, is_item: bool, share: Share) -> Cost:
        model, plan = node.model or "", self.plan
        price = (self._may_wait(node, is_item) and self._batch_price(node)) or plan.prices[model]
        assert price
        own = sum(map(size_of, fixed_parts(plan, plan.values, node, node.label)))
        asked = reads + (own + len(str(node.output_schema or ""))) // USUAL_BYTES_PER_TOKEN
        longest, fields = node.longest_reply(plan), (node.output_schema or {}).get("properties")
        usual = max(TYPICAL_CALL.output_tokens, (node.max_tokens or 0) // 4)
        if is_item:
            usual = FIELD_TOKENS * len(fields) if fields else ITEM_REPLY_TOKENS
        writes = min(usual, longest)
        spoken = min(writes + REASONING_TOKENS * bool(node.effort or plan.thinks(model)), longest)
        usd, cached = Decimal(0), 0
        for _ in range(min(TOOL_ROUNDS, node.max_tool_iterations) if node.has_tools(plan) else 0):
            new = {"cache_read_tokens": cached, "cache_write_tokens": asked - cached}
            usd += price.cost(Usage(input_tokens=asked, output_tokens=TOOL_CALL_TOKENS, **new))
            cached, asked = asked, asked + TOKENS_A_ROUND
        tokens = {"cache_read_tokens": cached}
        shared = max(reads, self._longest_value(node)[0] // USUAL_BYTES_PER_TOKEN)
        is_live = price is plan.prices[model] and price.cache_read is not None
        if (
            share
            and is_live
            and not cached
            and shared * USUAL_BYTES_PER_TOKEN >= WORTH_CACHING_BYTES
        ):
            tokens[share] = shared
        last = price.cost(Usage(input_tokens=asked, output_tokens=spoken, **tokens))
        if node.cite == "judged":  # each claim is read again, beside its passages
            usd += price.cost(Usage(input_tokens=4 * writes, output_tokens=writes // 2))
        return usd + last * (1 + MENDED * bool(node.cite)), writes + (reads if node.review else 0)

    def _may_wait(self, node: ModelNode, is_item: bool = False) -> bool:
        has_company = is_item or id(node) in self._in_company
        return not node.draws and bool(
            node.batch or (has_company and not node.has_tools(self.plan))
        )

    def _batch_price(self, node: ModelNode) -> Price | None:
        return self.plan.batch_price(node.model or "", node.batch)

    @cached_property
    def _in_company(self) -> set[int]:
        """The nodes that run once for each item, or beside another with the same inputs."""
        found, every = set[int](), list(walk(self.plan.graph.nodes))
        for siblings in [self.plan.graph.nodes, *(node.inner for node in every)]:
            starts = [(frozenset(node.depends_on), *node.models[:1]) for node in siblings]
            alike = Counter(starts)
            found |= {id(x) for x, start in zip(siblings, starts, strict=True) if alike[start] > 1}
        items = [node.each for node in every if isinstance(node, MapNode) and node.each]
        return found | set(map(id, walk(items)))

    def _map(self, node: MapNode, reads: int, reused: Collection[str], share: Share) -> Cost:
        usd, writes, reader = Decimal(0), 0, node.reader
        for row in self._rows(node):
            tokens = [size // USUAL_BYTES_PER_TOKEN for size in row.pieces]
            costs = [
                self._node(reader, reads + each, is_item=True, share=share)
                if reader
                else (Decimal(0), each)
                for each in tokens
            ]
            said = sum(each for _, each in costs)
            if reader and _is_settled(node, row):
                costs.append(self._node(reader, reads + said, is_item=True))
            writes += said
            if not (row.files and all(file in reused for file in row.files)):
                usd += sum(each for each, _ in costs)
        while isinstance(node.reduce, ModelNode):
            calls = max(ceil(writes * USUAL_BYTES_PER_TOKEN / self._space(node.reduce)), 1)
            once, said = self._node(node.reduce, reads + writes // calls)
            usd += calls * once
            if calls == 1:
                return usd, said
            writes = min(calls * said, writes // 2)
        return usd, writes

    def _rows(self, node: MapNode) -> list[_Row]:
        if isinstance(node.over, list):
            return [_Row([], [size_of(str(each))]) for each in node.over]
        if not node.needs_documents:
            return [_Row([], [LISTED_ITEM_BYTES])] * LISTED_ITEMS
        from smythe_temporal.nodes.map.grouping import matching

        sizes, groups = self.sizes or {}, dict[str, list[str]]()
        for name in matching(sizes, node.files):
            folder = name.rpartition("/")[0] if node.group_by == FOLDER else ""
            groups.setdefault(folder or name, []).append(name)
        first = filter(None, [node.reader or node.reduce])
        readers = [each for each in walk(first) if isinstance(each, ModelNode) and each.model]
        space = min([PIECE_BYTES, *map(self._space, readers)])
        rows = []
        for name in spread(sorted(groups), self.plan.sample if node.is_sampled else None):
            size = sum(min(sizes[each], node.first_chars or sizes[each]) for each in groups[name])
            size += size // 50 + WRAPPER_BYTES * len(groups[name])
            count = ceil(size / space)
            rows.append(_Row(groups[name], [size // count + 1] * count))
        return rows

    def _space(self, node: ModelNode) -> int:
        return space_in(self.plan, self.plan.values, node)


def _is_cut_up(node: Node, dependency: str) -> bool:
    return isinstance(node, MapNode) and node.reads == dependency


def _is_settled(node: MapNode, row: _Row) -> bool:
    """Whether one more call may have to weigh the answers of the row's pieces."""
    has_form = isinstance(node.reader, ModelNode) and node.reader.output_schema
    return bool(has_form and row.pieces[1:] and not node.reduce)
