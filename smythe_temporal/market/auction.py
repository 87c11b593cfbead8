"""One auction: what each bid is worth, the best team that a budget buys, and who wins."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from math import comb, fsum
from random import Random
from statistics import fmean

from smythe_temporal.market.reputation import ReputationSnapshot, Standings
from smythe_temporal.market.spec import (
    AgentMetadata,
    AuctionResult,
    AuctionType,
    Bid,
    MarketPolicy,
    fits,
    next_in_line,
    price_of,
)
from smythe_temporal.spec.base import digest

DOUBT = 0.1
"""How far one result may be from an agent's true quality."""
LEAST_EVIDENCE = 0.03
"""Keeps the doubt about an untried agent finite."""
RECENT = 0.5
"""With less evidence than this, a record of high costs no longer keeps an agent out."""

MAX_TEAMS = 20_000

OUT_OF_TURN = 1000
"""More than any two scores differ by."""


@dataclass(frozen=True)
class RatedBid:
    """A bid as the market believes it."""

    agent: AgentMetadata
    bid: Bid
    record: ReputationSnapshot
    quality: float
    cost: float

    @property
    def doubt(self) -> float:
        """How far the agent's true quality may be from its record."""
        return DOUBT / math.sqrt(self.record.evidence + LEAST_EVIDENCE)


def offer_of(
    agent: AgentMetadata, bid: Bid | None, record: ReputationSnapshot, policy: MarketPolicy
) -> RatedBid:
    """Rates a bid. What it leaves out, or all of a missing one, comes from the agent's record."""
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
    return RatedBid(agent, bid, record, known + trust * boast, bid.estimated_cost + overrun)


def scores_of(offers: Sequence[RatedBid], policy: MarketPolicy, random: Random) -> dict[str, float]:
    """Scores each agent by the policy's strategy: the quality hoped for, less a share for cost."""
    strategy = policy.bid_strategy
    evidence = sum(offer.record.evidence for offer in offers)
    dearest = max((offer.cost for offer in offers), default=0) or 1
    cost_weight = 0 if policy.auction_type is AuctionType.ENGLISH else strategy.cost_weight

    def hoped(offer: RatedBid) -> float:
        if strategy.name == "thompson_sampling":
            return _sampled(offer, strategy.samples, random)
        if strategy.name == "ucb":
            spread = math.sqrt(math.log1p(evidence) / (offer.record.evidence + 1))
            return offer.quality + strategy.exploration_weight * spread
        return offer.quality + offer.doubt

    return {each.agent.id: hoped(each) - cost_weight * each.cost / dearest for each in offers}


def _sampled(offer: RatedBid, samples: int, random: Random) -> float:
    """Draws from the agent's Beta posterior, moved by as much of its bid as is believed."""
    record = offer.record
    draws = (random.betavariate(record.quality_alpha, record.quality_beta) for _ in range(samples))
    return fmean(draws) + offer.quality - (record.avg_reward if record.attempts else 0.5)


class CoalitionFormer:
    """The chooser of a coalition, which rates a team by its mean score and what it covers.

    `coverage_weight` is what it is worth to have all the tools and tags on offer.
    """

    def __init__(self, coverage_weight: float = 0.2) -> None:
        self.coverage_weight = coverage_weight

    def form(
        self, offers: Sequence[RatedBid], scores: Mapping[str, float], size: int, budget: float
    ) -> list[RatedBid]:
        """Returns the best team of `offers`, which come best first.

        The team is smaller where `size` members cost too much.
        """
        cheapest = sorted(offers, key=lambda offer: offer.cost)[:size]
        while not fits(fsum(offer.cost for offer in cheapest), budget):
            cheapest.pop()
        if not cheapest:
            return []
        abilities = {each.agent.id: {*each.agent.tools, *each.agent.tags} for each in offers}
        on_offer = len(set().union(*abilities.values())) or 1

        def worth(team: Sequence[RatedBid]) -> float:
            ids = [offer.agent.id for offer in team]
            coverage = len(set().union(*(abilities[id] for id in ids))) / on_offer
            return fsum(scores[id] for id in ids) / len(ids) + self.coverage_weight * coverage

        teams = combinations(_shortlist(offers, cheapest), len(cheapest))
        affordable = (team for team in teams if fits(fsum(each.cost for each in team), budget))
        return list(max(affordable, key=worth))


def _shortlist(offers: Sequence[RatedBid], cheapest: Sequence[RatedBid]) -> list[RatedBid]:
    """As many of the best as can be tried in every combination, and one team that is affordable."""
    chosen = {offer.agent.id for offer in cheapest}
    for offer in offers:
        if comb(len(chosen) + 1, len(cheapest)) <= MAX_TEAMS:
            chosen.add(offer.agent.id)
    return [offer for offer in offers if offer.agent.id in chosen]


def category_of(task: str) -> str:
    """Returns the category of a task that names none, which is its first word."""
    word = re.search(r"\w{1,100}", task)
    return word[0].casefold() if word else "general"


@dataclass(frozen=True)
class Auctioneer:
    """The rules and the reputation by which one category's auctions are decided."""

    policy: MarketPolicy
    category: str
    standings: Standings
    overall: Standings
    former: CoalitionFormer = field(default_factory=CoalitionFormer)

    def hold(self, task: str, bids: Sequence[tuple[AgentMetadata, Bid | None]]) -> AuctionResult:
        """Ranks the bids for a task, and picks the winners that the budget covers."""
        policy, budget = self.policy, self.policy.budget_per_task
        seed = digest(policy.seed, self.category, self.standings.tasks, task)
        random = Random(None if policy.seed is None else seed)
        offers = [offer_of(agent, bid, self.standings.of(agent.id), policy) for agent, bid in bids]
        able = sorted((each for each in offers if fits(each.cost, budget)), key=_id)
        random.shuffle(able)  # decides ties
        result = AuctionResult(
            task=task,
            task_category=self.category,
            auction_type=policy.auction_type,
            bids=[self._labelled(offer) for offer in offers],
            scores=scores_of(able, policy, random),
            costs={_id(offer): offer.cost for offer in able},
            capped=self._capped(able),
            excluded={
                _id(offer): f"it would cost {offer.cost:g}, and budget_per_task is {budget:g}"
                for offer in offers
                if not fits(offer.cost, budget)
            },
        )
        if random.random() < policy.exploration_rate:
            result.explored = self._most_promising(able, result)
        self._award(able, result)
        return result

    def _labelled(self, offer: RatedBid) -> Bid:
        return offer.bid.model_copy(update={"agent_id": _id(offer), "task_category": self.category})

    def _capped(self, offers: Sequence[RatedBid]) -> list[str]:
        """Whoever has had least is never capped, so a cap that cannot be met means turns."""
        had = {_id(offer): self.overall.of(_id(offer)).evidence for offer in offers}
        allowed = self.policy.max_agent_task_share * (sum(had.values()) + self._places)
        least = min(had.values(), default=0)
        return sorted(id for id in had if had[id] > least and not fits(had[id] + 1, allowed))

    def _most_promising(self, offers: Sequence[RatedBid], result: AuctionResult) -> str | None:
        """A blind draw would spend most of its turns on agents that are known to be poor."""
        free = [offer for offer in offers if _id(offer) not in result.capped]
        ranked = sorted(free, key=lambda offer: -result.scores[_id(offer)])
        if any(not offer.record.attempts for offer in ranked[: self._places]):
            return None  # a newcomer's first try is exploration already
        losers = ranked[self._places :]
        best = max(losers, key=lambda offer: offer.quality + 3 * offer.doubt, default=None)
        return _id(best) if best else None

    def _award(self, offers: Sequence[RatedBid], result: AuctionResult) -> None:
        budget = self.policy.budget_per_task
        claim = {
            id: score + OUT_OF_TURN * ((id == result.explored) - (id in result.capped))
            for id, score in result.scores.items()
        }
        ranked = sorted(offers, key=lambda offer: -claim[_id(offer)])
        result.ranking = [_id(offer) for offer in ranked]
        if result.auction_type is AuctionType.COALITION:
            result.coalition = self._team(ranked, claim)
            result.ranking = list(dict.fromkeys([*result.coalition, *result.ranking]))
        places = self._places if result.coalition is None else len(result.coalition)
        winners = next_in_line(result, (), places, budget)
        result.winners = [result.bid_of(id) for id in winners]
        result.settlement_cost = sum(price_of(result, id, budget) for id in winners)

    def _team(self, ranked: Sequence[RatedBid], claim: Mapping[str, float]) -> list[str]:
        team = self.former.form(ranked, claim, self._places, self.policy.budget_per_task)
        return [_id(offer) for offer in team]

    @property
    def _places(self) -> int:
        return {
            AuctionType.MULTI_WINNER: self.policy.max_winners,
            AuctionType.COALITION: self.policy.coalition_size,
        }.get(self.policy.auction_type, 1)


def _id(offer: RatedBid) -> str:
    return offer.agent.id
