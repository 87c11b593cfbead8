"""Nodes inside a node: written out, named, or planned from a goal when their turn comes."""

from collections.abc import Collection, Iterator, Mapping
from decimal import Decimal
from typing import Literal, Self

from pydantic import Field

from smythe_temporal.engine.context import Context, Done
from smythe_temporal.engine.failures import NodeFailure
from smythe_temporal.nodes.spec import (
    DEFAULT_MAX_DEPTH,
)
from smythe_temporal.planning.estimate import worst_case_of
from smythe_temporal.planning.workflow import brief_for, planned
from smythe_temporal.spec.compiler import Compiler
from smythe_temporal.spec.errors import BadInput, Mistake, Place, did_you_mean
from smythe_temporal.spec.graph import ExecutionGraph, InputText
from smythe_temporal.spec.node import Node, walk
from smythe_temporal.spec.references import path_of
from smythe_temporal.spec.request import Plan
from smythe_temporal.spec.steps import Join
from smythe_temporal.spec.validation import sibling_mistakes, unknown_inputs
from smythe_temporal.spec.values import (
    INLINE_BYTES,
    Ref,
    Value,
    escape,
    fill,
    placeholders,
    size_of,
)


class SubgraphNode(Node):
    """Nodes inside a node: written out, a graph by name, or planned when their turn comes."""

    kind: Literal["subgraph"]
    nodes: list[Node] = []
    """Those with no dependency get the subgraph's inputs, and the last give its output."""
    goal: str = ""
    """For the architect to plan when the subgraph starts, in place of `nodes`."""
    max_depth: int = Field(default=DEFAULT_MAX_DEPTH, ge=1, le=10)
    """Levels of planning, this one included."""
    workflow: str | None = None
    """The name of a shipped graph, or of one of the worker's own, in place of `nodes`."""
    inputs: dict[str, InputText] = {}
    """The inputs of that graph, in which `${…}` may stand."""
    briefing: str = ""
    """Told to every agent of that graph. Its own goal and constraints, when left out."""

    needs_slot = False
    reads_its_label = False

    @property
    def inner(self) -> list[Node]:
        return self.nodes

    @property
    def aim(self) -> str:
        return self.goal

    @property
    def brief(self) -> str:
        return self.briefing or self.goal

    @property
    def is_a_graph_of_its_own(self) -> bool:
        return self.workflow is not None

    @property
    def remarks(self) -> list[str]:
        return list(filter(None, [self.kind, self.workflow]))

    @property
    def texts(self) -> dict[str, list[str]]:
        return {**super().texts, "inputs": list(self.inputs.values())}

    def names_for(self, key: str) -> list[str]:
        return list(self.inputs)

    def hands_on(self, child: Node) -> bool:
        return True

    def mistakes(self, inputs: Collection[str], at: Place) -> Iterator[Mistake]:
        yield from unknown_inputs([self.goal], inputs, (*at, "goal"))
        # A plan that has been compiled holds a named graph's nodes, and may be run again.
        if bool(self.nodes or self.workflow) == bool(self.goal):
            text = f"The subgraph {self.id!r} needs one of `nodes`, `goal` and `workflow`."
            yield Mistake(at, text)
        if (self.inputs or self.briefing) and not self.workflow:
            yield Mistake(at, "Only a graph by name has `inputs` or a `briefing`. Add `workflow`.")
        inside = self.inputs if self.workflow else inputs
        yield from sibling_mistakes(self.nodes, inside, (*at, "nodes"))

    def compiled(self, compiler: Compiler) -> Self:
        if self.goal:
            compiler.plan.graph.model = compiler.model()
        node = self
        if self.workflow and not self.nodes:
            graph, compiler = compiler.named(self.workflow)
            node = self._holding(graph)
        nodes = [self.timed(each).compiled(compiler).guarded() for each in node.nodes]
        return node.model_copy(update={"nodes": nodes})

    def _holding(self, graph: ExecutionGraph) -> Self:
        for name in sorted(self.inputs.keys() - graph.inputs.keys()):
            hint = did_you_mean(name, graph.inputs) or f" Remove it from {self.id!r}."
            raise BadInput(f"The graph {self.workflow!r} has no input named {name!r}.{hint}")
        defaults = {name: escape(text) for name, text in graph.inputs.items() if text is not None}
        for name in sorted(graph.inputs.keys() - {*defaults, *self.inputs}):
            raise BadInput(
                f"The graph {self.workflow!r} needs the input {name!r}. "
                f"Give it under the `inputs` of {self.id!r}."
            )
        rules = "\n- ".join(["Its constraints:", *graph.constraints]) if graph.constraints else ""
        briefing = self.briefing or f"{graph.goal}\n\n{rules}".strip()
        if problem := next(unknown_inputs([briefing], graph.inputs, ()), None):
            raise BadInput(f"In the `briefing` of {self.id!r}: {problem.text}")
        own = {"nodes": graph.nodes, "inputs": defaults | self.inputs, "briefing": briefing}
        return self.model_copy(update=own)

    def worst_case(self, plan: Plan, reads: int) -> tuple[Decimal, int] | None:
        own = {name: _as_long_as(text, plan, reads) for name, text in self.inputs.items()}
        plan = plan.model_copy(update={"values": {**plan.values, **own}})
        reads += size_of(self.briefing)
        return None if self.goal else worst_case_of(plan, self.nodes, reads)

    async def run(self, context: Context[Self]) -> Done:
        nodes, around, given = self.nodes, context.names, context.values

        async def attempt() -> Done:
            nonlocal nodes
            if self.workflow:
                context.values = context.names = await _own_names(context, around, given)
            if not nodes:
                brief = brief_for(context, fill(self.goal, context.values), _depth(context))
                nodes = (await planned(context, "p", brief, context.inputs)).nodes
                if any(node.is_a_gate for node in walk(nodes)):
                    _forbid_skipping(context)
            return Done(hands_on=await context.expand(nodes, context.inputs))

        return await context.attempts(attempt)


async def _own_names(
    context: Context[SubgraphNode], around: Mapping[str, Value], given: Mapping[str, Value]
) -> dict[str, Value]:
    """A named graph's inputs, over those names around it that could not pass for its nodes."""
    ids = {node.id for node in walk(context.node.nodes)}
    names = {name: value for name, value in around.items() if not path_of(name, ids)}
    for name, template in context.node.inputs.items():
        pieces = fill(template, given)
        if len(pieces) > 1 or sum(map(size_of, pieces)) > INLINE_BYTES:
            pieces = [(await context.step(f"input/{name}", Join(pieces=pieces))).text]
        names[name] = next(iter(pieces), "")
    return names


def _as_long_as(template: str, plan: Plan, reads: int) -> Ref:
    """Stands for an input in an estimate. What the plan lacks comes from a dependency."""
    sizes = (size_of(plan.values[x]) if x in plan.values else reads for x in placeholders(template))
    return Ref(ref="0" * 64, size=size_of(template) + sum(sizes))


def _forbid_skipping(context: Context[SubgraphNode]) -> None:
    """To skip a node that holds a gate would let its dependents run with no decision.

    The first check does this for the gates that are written out. A map's item has no dependents.
    """
    for each in context.lineage:
        if each.parent:
            is_needed = isinstance(each.parent.node, SubgraphNode)
        else:
            is_needed = each.siblings.has_dependents(each.node.id)
        if is_needed:
            each.node = each.node.unskippable()


def _depth(context: Context[SubgraphNode]) -> int:
    """How many levels of planning may follow this one."""
    planners = [each.node for each in context.lineage if each.node.aim]
    depth: int = min(node.max_depth - level for level, node in enumerate(planners, 1))
    if depth < 0:
        raise NodeFailure("It would plan deeper than max_depth. Raise that.", permanent=True)
    return depth
