"""Carries messages between a worker's architect and a model, so each call is inside the budget."""

from collections.abc import Sequence
from itertools import count
from typing import Any, Literal, Self

from smythe_temporal.engine.context import Context, Done
from smythe_temporal.engine.failures import StepFailure
from smythe_temporal.nodes.spec import DEFAULT_MAX_DEPTH
from smythe_temporal.planning.spec import Brief, Lesson, PlanningResult, PlanningStep
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.gates import Question
from smythe_temporal.spec.journal import Discovery, Journal, Planned
from smythe_temporal.spec.node import Node
from smythe_temporal.spec.steps import ModelStep, Output
from smythe_temporal.spec.values import Input, Value, fill

NODES_IN_A_LESSON = 40


def brief_for(context: Context[Any], goal: list[Value], depth: int) -> Brief:
    """Returns what an architect needs to know of the run to plan for a goal."""
    plan = context.plan
    return Brief(
        goal=goal,
        constraints=[fill(each, plan.values) for each in plan.graph.constraints],
        tenant=plan.tenant,
        model=plan.graph.model,
        agents=plan.agents,
        prices=plan.graph.prices,
        budget_usd=context.unspent_usd,
        budget_is_default=plan.budget_is_default,
        has_docs=plan.docs is not None,
        depth=depth,
    )


async def planned(
    context: Context[Any], key: str, brief: Brief, inputs: Sequence[Input] = ()
) -> PlanningResult:
    """Returns the architect's plan, after making each model call that it asks for."""
    result = await context.step(f"{key}/think", PlanningStep(brief=brief))
    reply = Output(text="")
    for turn in count():
        if not (ask := result.ask):
            break
        context.plan.prices[ask.model] = ask.price
        request = ModelStep(
            system=[ask.system],
            prompt=[ask.prompt] if ask.follows or ask.optional else [*inputs, ask.prompt],
            output_schema=ask.output_schema,
            lenient=True,
            speaker="architect",
            transcript=reply.transcript if ask.follows else None,
        )
        try:
            reply = await context.ask(f"{key}/t{turn}", request, [ask.model])
        except StepFailure as failure:
            if failure.stops_the_run or not ask.optional:
                raise
            reply = Output(text="")
        think = PlanningStep(
            brief=brief, architect=result.architect, tries=result.tries, reply=reply.text
        )
        result = await context.step(f"{key}/think{turn}", think)
    context.plan.prices.update(result.prices)
    return result


class PlanNode(Node):
    """Turns the run's goal into its graph, which a person may review first."""

    kind: Literal["plan"] = "plan"

    async def run(self, context: Context[Self]) -> Done:
        """Plans, and plans again for as long as a person sends the plan back."""
        plan = context.plan
        comments: list[str] = []
        earlier: Value | None = None

        async def attempt() -> PlanningResult:
            nonlocal earlier
            while True:
                key = f"p{len(comments)}"
                brief = brief_for(context, fill(plan.graph.goal, plan.values), DEFAULT_MAX_DEPTH)
                brief.comments, brief.earlier_plan = list(comments), earlier
                brief.route_only = plan.stop_after == "routing"
                result = await planned(context, key, brief)
                if not plan.review_plan:
                    return result
                gate = await context.gate(key, _question(result))
                if gate.verdict == "approve":
                    return result
                comments.append(gate.comment)
                earlier = result.text

        result = await context.attempts(attempt)
        if not plan.stop_after:
            graph = Planned(nodes=result.nodes, topology=result.topology, prices=plan.prices)
            context.note(Discovery(planned=graph))
        context.record.feedback = comments
        return Done(result.text)


def _question(result: PlanningResult) -> Question:
    return Question(
        name="plan",
        kind="plan",
        text="Run this plan?",
        details=result.text,
        shown=digest(result.text),
    )


def lesson_of(journal: Journal) -> Lesson | None:
    """Returns what the planner's memory keeps of a run, or None if it did not pursue a goal."""
    plan = journal.plan
    if not plan or not plan.graph.goal or plan.stop_after:
        return None
    records = journal.nodes.values()
    return Lesson(
        key=digest(journal.token)[:32],
        goal=fill(plan.graph.goal, plan.values),
        topology=list(plan.graph.topology),
        shape=[
            " <- ".join(filter(None, (node.id, ", ".join(node.depends_on[:10]))))
            for node in plan.graph.nodes[:NODES_IN_A_LESSON]
        ],
        kinds=[node.kind for node in plan.graph.nodes[:NODES_IN_A_LESSON]],
        model=next((model for node in plan.graph.nodes for model in node.models), plan.graph.model),
        model_nodes=sum(record.model is not None for record in records),
        revisions=[comment[:300] for record in records for comment in record.feedback][:10],
    )
