"""Agents bid for the node's task. The next in line replaces a winner that fails."""

from dataclasses import replace
from itertools import count

from smythe_temporal.engine.briefing import opening
from smythe_temporal.engine.context import Context, Done
from smythe_temporal.engine.contracts import Contracts
from smythe_temporal.engine.failures import NodeFailure
from smythe_temporal.market.bidding import call_for_bids
from smythe_temporal.market.terms import next_in_line
from smythe_temporal.spec.market import AuctionResult, MarketPolicy
from smythe_temporal.spec.market_steps import Work

REASONS_SHOWN = 5


async def run(context: Context) -> Done:
    # Each winner gets all of `timeout_s`, or one that used it up would leave the next none.
    timeout_s = context.node.timeout_s
    context = replace(context, node=context.node.model_copy(update={"timeout_s": None}))
    attempts = count(1)
    done = await context.attempts(lambda: _attempt(context, next(attempts), timeout_s))
    if context.record.revision:
        _retire_earlier_winners(context)
    return done


def _retire_earlier_winners(context: Context) -> None:
    """A revision has reset them, and they would show as pending for ever."""
    books = context.run.books
    for path, record in books.journal.nodes.items():
        if path.startswith(f"{context.path}/") and record.status == "pending":
            books.mark(path, "skipped").error = "Its work was sent back."


async def _attempt(context: Context, attempt: int, timeout_s: float | None) -> Done:
    node = context.node
    request = call_for_bids(context.plan, node, context.values, opening(context))
    held = await context.step("bids", request)
    auction, contracts = held.auction, Contracts(context, held, attempt, timeout_s)
    winners, places = auction.winner_ids, len(auction.winners)
    left = (node.market or MarketPolicy()).budget_per_task
    works: list[Work] = []
    output = None
    while winners:
        route = [*(work.agent_id for work in works), *winners]
        context.run.books.mark(context.path, "running").route = route
        counted = await contracts.award(winners, left, [work for work in works if not work.error])
        works, output = [*works, *counted.works], counted.output
        left = max(left - sum(max(work.price, work.cost or 0) for work in counted.works), 0)
        unfilled = places - sum(not work.error for work in works)
        winners = next_in_line(auction, route, unfilled, left)
    if output is None:
        raise NodeFailure(_why_not(auction, works))
    return Done(output)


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
