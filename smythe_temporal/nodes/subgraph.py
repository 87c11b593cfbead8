"""Nodes inside a node: written out, or planned from a goal when their turn comes."""

from collections.abc import Collection, Iterator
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
from smythe_temporal.spec.errors import Mistake, Place
from smythe_temporal.spec.node import Node, walk
from smythe_temporal.spec.request import Plan
from smythe_temporal.spec.validation import sibling_mistakes, unknown_inputs
from smythe_temporal.spec.values import fill


class SubgraphNode(Node):
    """Nodes inside a node: written out, or planned from a goal when their turn comes."""

    kind: Literal["subgraph"]
    nodes: list[Node] = []
    """Those with no dependency get the subgraph's inputs, and the last give its output."""
    goal: str = ""
    """For the architect to plan when the subgraph starts, in place of `nodes`."""
    max_depth: int = Field(default=DEFAULT_MAX_DEPTH, ge=1, le=10)
    """Levels of planning, this one included."""

    needs_slot = False
    reads_its_label = False

    @property
    def inner(self) -> list[Node]:
        return self.nodes

    @property
    def aim(self) -> str:
        return self.goal

    def hands_on(self, child: Node) -> bool:
        return True

    def mistakes(self, inputs: Collection[str], at: Place) -> Iterator[Mistake]:
        yield from unknown_inputs([self.goal], inputs, (*at, "goal"))
        if bool(self.nodes) == bool(self.goal):
            yield Mistake(at, f"The subgraph {self.id!r} needs either `nodes` or a `goal`.")
        yield from sibling_mistakes(self.nodes, inputs, (*at, "nodes"))

    def compiled(self, compiler: Compiler) -> Self:
        if self.goal:
            compiler.plan.graph.model = compiler.model()
        nodes = [self.timed(each.guarded()).compiled(compiler) for each in self.nodes]
        return self.model_copy(update={"nodes": nodes})

    def worst_case(self, plan: Plan, reads: int) -> tuple[Decimal, int] | None:
        return None if self.goal else worst_case_of(plan, self.nodes, reads)

    async def run(self, context: Context[Self]) -> Done:
        nodes = self.nodes

        async def attempt() -> Done:
            nonlocal nodes
            if not nodes:
                brief = brief_for(context, fill(self.goal, context.values), _depth(context))
                nodes = (await planned(context, "p", brief, context.inputs)).nodes
                if any(node.is_a_gate for node in walk(nodes)):
                    _forbid_skipping(context)
            return Done(hands_on=await context.expand(nodes, context.inputs))

        return await context.attempts(attempt)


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
