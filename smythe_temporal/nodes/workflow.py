"""`SmytheRun`: the engine's workflow, with what a run does before and after its graph."""

from typing import Any, Literal, Self

from temporalio import workflow

from smythe_temporal.documents.workflow import DocumentsNode
from smythe_temporal.engine.context import Context, Done, Expansion
from smythe_temporal.engine.scheduler import Scheduler
from smythe_temporal.engine.workflow import Workflow
from smythe_temporal.memory.workflow import retractions_of
from smythe_temporal.nodes.agent import prompts
from smythe_temporal.nodes.agent.node import AgentNode
from smythe_temporal.nodes.map.reducing import reduce
from smythe_temporal.nodes.spec import CloseRun
from smythe_temporal.planning.workflow import PlanNode, lesson_of
from smythe_temporal.spec.graph import SynthesisStrategy
from smythe_temporal.spec.journal import Journal
from smythe_temporal.spec.lifecycle import Close
from smythe_temporal.spec.node import DOCS_NODE, PLAN_NODE, RESULTS_NODE, SYNTHESIS_NODE, Node
from smythe_temporal.spec.request import WORKFLOW_TYPE
from smythe_temporal.spec.state import RunState
from smythe_temporal.spec.values import Input


# The sandbox would pass this whole package through; import-linter keeps I/O out instead.
@workflow.defn(name=WORKFLOW_TYPE, sandboxed=False)
class SmytheRun(Workflow):
    """The one workflow, which runs a whole graph."""

    @workflow.init
    def __init__(self, *args: Any) -> None:
        super().__init__(args, run_graph, _closing)

    @workflow.run
    async def run(self, *args: Any) -> RunState:
        """Takes a request or a carried journal, and returns the final state."""
        return await self.execute()


async def run_graph(scheduler: Scheduler) -> list[Input]:
    """Reads the documents, plans the goal, runs the graph and merges its outputs."""
    plan = scheduler.live.plan
    if plan.docs is not None and not plan.stop_after:
        await scheduler.expand(None, Expansion([DocumentsNode(id=DOCS_NODE)]))
    if plan.about and plan.about.gap:
        await scheduler.expand(None, Expansion([_ResultsNode(id=RESULTS_NODE)]))
    if not plan.graph.nodes:
        planned = await scheduler.expand(None, Expansion([PlanNode(id=PLAN_NODE)]))
        if plan.stop_after:
            return planned
    outputs = await scheduler.expand(None, Expansion(plan.graph.nodes))
    if plan.graph.synthesis != SynthesisStrategy.LLM_MERGE or len(outputs) <= 1:
        return outputs
    return await scheduler.expand(None, Expansion([_SynthesisNode(id=SYNTHESIS_NODE)], outputs))


class _ResultsNode(Node):
    """Stands for the results that a question is about, and has their gap."""

    kind: Literal["results"] = "results"

    needs_slot = False

    async def run(self, context: Context[Self]) -> Done:
        context.record.gap = context.plan.about.gap if context.plan.about else None
        return Done()


class _SynthesisNode(Node):
    """A model merges the outputs of the graph's last nodes."""

    kind: Literal["synthesis"] = "synthesis"

    async def run(self, context: Context[Self]) -> Done:
        merger = AgentNode(id="merge", label=prompts.MERGE, model=context.plan.merge_model)
        outputs = await context.attempts(lambda: reduce(context, merger, context.inputs))
        return Done(hands_on=outputs)


def _closing(close: Close, journal: Journal) -> CloseRun:
    plan = journal.plan
    joins = plan.graph.synthesis if plan and not plan.stop_after else None
    return CloseRun(
        structured=joins == SynthesisStrategy.STRUCTURED,
        lesson=lesson_of(journal),
        retractions=retractions_of(journal, close.state.status),
        plan=plan if close.state.status == "over_budget" else None,
        **dict(close),
    )
