"""What an auction came to, read from its run's history."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from smythe_temporal.client.trace import executions_of
from smythe_temporal.market.spec import (
    AuctionResult,
    Counted,
    CountWork,
    Delivery,
    Held,
    HoldAuction,
    Work,
)
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.drawing import mermaid_text
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.state import RunState
from smythe_temporal.storage.values import Values

NODE = "auction"


@dataclass(frozen=True)
class MarketResult:
    output: Any
    """What the winner returned. Of several winners, their answers as one text."""
    winners: list[str]
    auction: AuctionResult = field(repr=False)
    results: dict[str, Any] = field(repr=False)
    """By winner."""
    reward: float | None
    actual_quality: float | None
    """The mean over the winners that were graded. None when none was."""
    actual_cost: float
    """In the market's units, for every agent that worked on the task."""
    total_cost_usd: float
    """For model calls, the judge's included."""
    execution_id: str


async def last_auction(
    connection: Connection, run_id: str
) -> tuple[AuctionResult | None, list[Work]]:
    """With the winners that delivered, which need not be those that won the bidding."""
    auction, works = None, dict[str, Work]()
    for execution in await executions_of(connection, run_id):
        for step in execution.steps.values():
            if step.ticket.node != NODE or not step.outcome or step.outcome.status != "ok":
                continue
            if step.activity == HoldAuction.activity:
                auction, works = Held.model_validate(step.outcome.result).auction, {}
            elif step.activity == CountWork.activity:
                works |= {w.agent_id: w for w in Counted.model_validate(step.outcome.result).works}
    if auction:
        auction.winners = [auction.bid_of(id) for id, work in works.items() if not work.error]
        auction.failed = {id: work.error for id, work in works.items() if work.error}
        auction.settlement_cost = sum(work.price for work in works.values())
        auction.coalition = auction.coalition and auction.winner_ids
    return auction, list(works.values())


async def market_result(
    values: Values, state: RunState, auction: AuctionResult | None, works: list[Work]
) -> MarketResult:
    if auction is None:
        raise BadInput(
            f"Temporal holds no task of a Market under the id {state.id!r}. "
            "`smythe-temporal result` gives the output of any run."
        )
    done = [work for work in works if not work.error]
    results = {w.agent_id: await _returned(values, w.delivery) for w in done if w.delivery}
    grades = [work.grade for work in done if work.grade]
    return MarketResult(
        output=results[done[0].agent_id]
        if len(done) == 1
        else await values.text(state.output or ""),
        winners=auction.winner_ids,
        auction=auction,
        results=results,
        reward=fmean(grade.reward or 0 for grade in grades) if grades else None,
        actual_quality=fmean(grade.quality or 0 for grade in grades) if grades else None,
        actual_cost=sum(work.spent for work in works),
        total_cost_usd=float(state.cost_usd),
        execution_id=state.id,
    )


async def _returned(values: Values, delivery: Delivery) -> Any:
    if delivery.data is None:
        return await values.text(delivery.text)
    return json.loads(await values.text(delivery.data))


def mermaid(auctions: Iterable[AuctionResult]) -> str:
    lines = ["flowchart LR"]
    for number, auction in enumerate(auctions):
        task, end = f"t{number}", f"w{number}"
        lines.append(f"{task}[{mermaid_text(auction.task[:60])}]")
        verdict = f"won by {', '.join(auction.winner_ids) or 'nobody'}"
        lines.append(f"{end}([{mermaid_text(verdict)}])")
        for place, bid in enumerate(auction.bids):
            id, box = bid.agent_id, f"{task}b{place}"
            score = f"score {auction.scores[id]:.2f}" if id in auction.scores else "over budget"
            text = mermaid_text(f"{id}: cost {bid.estimated_cost:g}, {score}")
            lines.append(f"{task} --> {box}[{text}]")
            if id in auction.winner_ids:
                lines.append(f"{box} ==> {end}")
            elif id in auction.failed:
                lines.append(f"{box} -. failed .-> {end}")
    return "\n    ".join(lines)
