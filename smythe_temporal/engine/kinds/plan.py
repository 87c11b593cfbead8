"""Turns the run's goal into its graph, which a person may review first."""

from smythe_temporal.engine.context import Context, Done
from smythe_temporal.engine.planner import brief_for, planned
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.gates import Question
from smythe_temporal.spec.journal import Note, Planned
from smythe_temporal.spec.node import DEFAULT_MAX_DEPTH
from smythe_temporal.spec.planning import Move
from smythe_temporal.spec.values import Value, fill


async def run(context: Context) -> Done:
    plan = context.plan
    comments: list[str] = []
    earlier: Value | None = None

    async def attempt() -> Move:
        nonlocal earlier
        while True:
            key = f"p{len(comments)}"
            brief = brief_for(context, fill(plan.graph.goal, plan.values), DEFAULT_MAX_DEPTH)
            brief.comments, brief.earlier_plan = list(comments), earlier
            brief.route_only = plan.stop_after == "routing"
            move = await planned(context, key, brief)
            if not plan.review_plan:
                return move
            gate = await context.gate(key, _question(move))
            if gate.verdict == "approve":
                return move
            comments.append(gate.comment)
            earlier = move.text

    move = await context.attempts(attempt)
    if not plan.stop_after:
        graph = Planned(nodes=move.nodes, topology=move.topology, prices=plan.prices)
        context.run.books.note(Note(planned=graph))
    context.record.feedback = comments
    return Done(move.text)


def _question(move: Move) -> Question:
    return Question(
        name="plan", kind="plan", text="Run this plan?", details=move.text, shown=digest(move.text)
    )
