"""What a bid is worth, given what its agent has delivered."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from statistics import fmean

from smythe_temporal.market.reputation import ReputationSnapshot
from smythe_temporal.market.spec import AgentMetadata, AuctionType, Bid, MarketPolicy

DOUBT = 0.1
"""How far one result may be from an agent's true quality."""
LEAST_EVIDENCE = 0.03
"""Keeps the doubt about an untried agent finite."""
RECENT = 0.5
"""With less evidence than this, a record of high costs no longer keeps an agent out."""


@dataclass(frozen=True)
class Offer:
    """A bid as the market believes it."""

    agent: AgentMetadata
    bid: Bid
    record: ReputationSnapshot
    quality: float
    cost: float

    @property
    def doubt(self) -> float:
        return DOUBT / math.sqrt(self.record.evidence + LEAST_EVIDENCE)


def offer_of(
    agent: AgentMetadata, bid: Bid | None, record: ReputationSnapshot, policy: MarketPolicy
) -> Offer:
    """What a bid leaves out, or all of a missing one, comes from the agent's record."""
    known = record.avg_reward if record.attempts else policy.cold_start_quality
    recent = record.evidence >= RECENT
    usual = record.avg_cost if recent and record.avg_cost is not None else agent.cost_multiplier
    said = bid.model_dump(exclude_unset=True) if bid else {}
    bid = Bid(**{"estimated_cost": usual, "estimated_quality": known, **said})
    # Nobody gains by running itself down, so only a boast is discounted. Attempts do not fade,
    # so waiting does not make a boast good again.
    boast = bid.estimated_quality - known
    trust = bid.confidence / (1 + record.attempts) ** 2 if boast > 0 else bid.confidence
    overrun = max(record.avg_overrun, 0) if recent and "estimated_cost" in said else 0
    return Offer(agent, bid, record, known + trust * boast, bid.estimated_cost + overrun)


def scores_of(offers: Sequence[Offer], policy: MarketPolicy, random: Random) -> dict[str, float]:
    strategy = policy.bid_strategy
    evidence = sum(offer.record.evidence for offer in offers)
    dearest = max((offer.cost for offer in offers), default=0) or 1
    cost_weight = 0 if policy.auction_type is AuctionType.ENGLISH else strategy.cost_weight

    def hoped(offer: Offer) -> float:
        if strategy.name == "thompson_sampling":
            return _sampled(offer, strategy.samples, random)
        if strategy.name == "ucb":
            spread = math.sqrt(math.log1p(evidence) / (offer.record.evidence + 1))
            return offer.quality + strategy.exploration_weight * spread
        return offer.quality + offer.doubt

    return {each.agent.id: hoped(each) - cost_weight * each.cost / dearest for each in offers}


def _sampled(offer: Offer, samples: int, random: Random) -> float:
    """Draws from the agent's Beta posterior, moved by as much of its bid as is believed."""
    record = offer.record
    draws = (random.betavariate(record.quality_alpha, record.quality_beta) for _ in range(samples))
    return fmean(draws) + offer.quality - (record.avg_reward if record.attempts else 0.5)
