"""Carries messages between a worker's architect and a model, so each call is inside the budget."""

from collections.abc import Sequence
from itertools import count

from smythe_temporal.engine.context import Context, Done
from smythe_temporal.engine.failures import StepFailure
from smythe_temporal.planning.spec import Brief, Move, Think
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.gates import Question
from smythe_temporal.spec.journal import Note, Planned
from smythe_temporal.spec.node import DEFAULT_MAX_DEPTH
from smythe_temporal.spec.steps import ModelStep, Output
from smythe_temporal.spec.values import Input, Value, fill


def brief_for(context: Context, goal: list[Value], depth: int) -> Brief:
    plan, journal = context.plan, context.run.live.journal
    left = None if plan.budget_usd is None else max(plan.budget_usd - journal.cost_usd, 0)
    return Brief(
        goal=goal,
        constraints=[fill(each, context.values) for each in plan.graph.constraints],
        tenant=plan.tenant,
        model=plan.graph.model,
        agents=plan.agents,
        prices=plan.graph.prices,
        budget_usd=left,
        budget_is_default=plan.budget_is_default,
        has_docs=plan.docs is not None,
        depth=depth,
    )


async def planned(context: Context, key: str, brief: Brief, inputs: Sequence[Input] = ()) -> Move:
    move = await context.step(f"{key}/think", Think(brief=brief))
    reply = Output(text="")
    for turn in count():
        if not (ask := move.ask):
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
        think = Think(brief=brief, architect=move.architect, tries=move.tries, reply=reply.text)
        move = await context.step(f"{key}/think{turn}", think)
    context.plan.prices.update(move.prices)
    return move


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
        context.run.live.note(Note(planned=graph))
    context.record.feedback = comments
    return Done(move.text)


def _question(move: Move) -> Question:
    return Question(
        name="plan", kind="plan", text="Run this plan?", details=move.text, shown=digest(move.text)
    )
