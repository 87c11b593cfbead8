"""Agents bid for the node's task. The next in line replaces a winner that fails."""

from dataclasses import dataclass, field, replace

from smythe_temporal.engine import consent
from smythe_temporal.engine.context import Context, Done
from smythe_temporal.engine.failures import NodeFailure
from smythe_temporal.market.bidding import call_for_bids
from smythe_temporal.market.spec import AuctionResult, Work
from smythe_temporal.market.terms import next_in_line
from smythe_temporal.market.winners import Contracts
from smythe_temporal.nodes.agent.briefing import opening
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.gates import Question

REASONS_SHOWN = 5


@dataclass
class Task:
    """What one attempt leaves to the next."""

    timeout_s: float | None
    attempt: int = 0
    epoch: int | None = None
    left: float = 0
    """Of `budget_per_task`, which each resume renews."""
    half_done: list[str] = field(default_factory=list)


async def run(context: Context) -> Done:
    # Each winner gets all of `timeout_s`, or one that used it up would leave the next none.
    task = Task(context.node.timeout_s)
    context = replace(context, node=context.node.model_copy(update={"timeout_s": None}))
    done = await context.attempts(lambda: _attempt(context, task))
    if context.record.revision:
        _retire_earlier_winners(context)
    return done


def _retire_earlier_winners(context: Context) -> None:
    """A revision has reset them, and they would show as pending for ever."""
    live = context.run.live
    for path, record in live.journal.nodes.items():
        if path.startswith(f"{context.path}/") and record.status == "pending":
            live.mark(path, "skipped").error = "Its work was sent back."


async def _attempt(context: Context, task: Task) -> Done:
    request = call_for_bids(context.plan, context.node, context.values, opening(context))
    task.attempt += 1
    if task.epoch != (epoch := context.epoch_of("bids")):
        task.epoch, task.left = epoch, request.policy.budget_per_task
    request.policy = request.policy.model_copy(update={"budget_per_task": task.left})
    held = await context.step("bids", request)
    auction, contracts = held.auction, Contracts(context, held, task.attempt, task.timeout_s)
    winners, places = auction.winner_ids, len(auction.winners)
    works: list[Work] = []
    output = None
    while winners:
        if task.half_done:
            question = _start_again(context, task, winners)
            declared = map(contracts.declaration_of, task.half_done)
            gate = await consent.ask_to_repeat(context, f"again/{winners[0]}", question, declared)
            if gate.verdict == "revise":
                return Done(gate.comment)
        route = [*(work.agent_id for work in works), *winners]
        context.run.live.mark(context.path, "running").route = route
        counted = await contracts.award(winners, task.left, [w for w in works if not w.error])
        works, output = [*works, *counted.works], counted.output
        task.half_done = [id for id in winners if id in contracts.half_done]
        task.left = max(task.left - sum(max(w.price, w.cost or 0) for w in counted.works), 0)
        unfilled = places - sum(not work.error for work in works)
        winners = next_in_line(auction, route, unfilled, task.left)
    if output is None:
        raise NodeFailure(_why_not(auction, works))
    return Done(output)


def _start_again(context: Context, task: Task, winners: list[str]) -> Question:
    what = "failed after tool calls that took effect"
    if any(id in context.node.agents for id in task.half_done):  # only callables are named there
        what = "did not finish, and may have had an effect or still have one"
    text = (
        f"{', '.join(task.half_done)} {what}. Approve to have "
        f"{', '.join(winners)} do the task from its start, revise with a comment to use that as "
        "its result, or reject to end the run."
    )
    name = f"{context.path}:unknown"
    return Question(name=name, kind="unknown_outcome", text=text, shown=digest(text))


def _why_not(auction: AuctionResult, works: list[Work]) -> str:
    reasons = {work.agent_id: work.error or "" for work in works} | auction.excluded
    for id in auction.ranking:
        reasons.setdefault(id, "it would cost more than is left of budget_per_task")
    listed = [f"{id}: {why.rstrip('.')[:300]}" for id, why in reasons.items()][:REASONS_SHOWN]
    more = f"; and {len(reasons) - len(listed)} more" if len(reasons) > len(listed) else ""
    return (
        f"No agent {'delivered' if works else 'could take the task'}. {'; '.join(listed)}{more}. "
        "Mend or add an agent, or raise budget_per_task."
    )
