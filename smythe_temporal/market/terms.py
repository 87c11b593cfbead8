"""Who takes a task within its budget, and at what price."""

from collections.abc import Collection

from smythe_temporal.market.spec import AuctionResult, AuctionType


def fits(cost: float, budget: float) -> bool:
    """Forgives the rounding of floats, by which 0.1 and 0.2 would not fit in 0.3."""
    return cost <= budget * (1 + 1e-12)


def next_in_line(
    auction: AuctionResult, tried: Collection[str], places: int, budget: float
) -> list[str]:
    chosen: list[str] = []
    cost = 0.0
    for id in auction.ranking:
        if len(chosen) < places and id not in tried and fits(cost + auction.costs[id], budget):
            chosen.append(id)
            cost += auction.costs[id]
    return chosen


def price_of(auction: AuctionResult, agent_id: str, budget: float) -> float:
    """Its own bid; under Vickrey the bid that came next, though never less than it asked."""
    price = auction.bid_of(agent_id).estimated_cost
    behind = auction.ranking[auction.ranking.index(agent_id) + 1 :]
    if auction.auction_type is AuctionType.VICKREY and behind:
        price = max(price, auction.bid_of(behind[0]).estimated_cost)
    return min(price, budget)
