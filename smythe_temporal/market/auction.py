"""One auction, from bids and reputation to winners."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from random import Random

from smythe_temporal.market.coalitions import CoalitionFormer
from smythe_temporal.market.reputation import Standings
from smythe_temporal.market.scoring import Offer, offer_of, scores_of
from smythe_temporal.market.spec import AgentMetadata, AuctionResult, AuctionType, Bid, MarketPolicy
from smythe_temporal.market.terms import fits, next_in_line, price_of
from smythe_temporal.spec.base import digest

OUT_OF_TURN = 1000
"""More than any two scores differ by."""


def category_of(task: str) -> str:
    word = re.search(r"\w{1,100}", task)
    return word[0].casefold() if word else "general"


@dataclass(frozen=True)
class Auctioneer:
    policy: MarketPolicy
    category: str
    standings: Standings
    overall: Standings
    former: CoalitionFormer = field(default_factory=CoalitionFormer)

    def hold(self, task: str, bids: Sequence[tuple[AgentMetadata, Bid | None]]) -> AuctionResult:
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

    def _labelled(self, offer: Offer) -> Bid:
        return offer.bid.model_copy(update={"agent_id": _id(offer), "task_category": self.category})

    def _capped(self, offers: Sequence[Offer]) -> list[str]:
        """Whoever has had least is never capped, so a cap that cannot be met means turns."""
        had = {_id(offer): self.overall.of(_id(offer)).evidence for offer in offers}
        allowed = self.policy.max_agent_task_share * (sum(had.values()) + self._places)
        least = min(had.values(), default=0)
        return sorted(id for id in had if had[id] > least and not fits(had[id] + 1, allowed))

    def _most_promising(self, offers: Sequence[Offer], result: AuctionResult) -> str | None:
        """A blind draw would spend most of its turns on agents that are known to be poor."""
        free = [offer for offer in offers if _id(offer) not in result.capped]
        ranked = sorted(free, key=lambda offer: -result.scores[_id(offer)])
        if any(not offer.record.attempts for offer in ranked[: self._places]):
            return None  # a newcomer's first try is exploration already
        losers = ranked[self._places :]
        best = max(losers, key=lambda offer: offer.quality + 3 * offer.doubt, default=None)
        return _id(best) if best else None

    def _award(self, offers: Sequence[Offer], result: AuctionResult) -> None:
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

    def _team(self, ranked: Sequence[Offer], claim: Mapping[str, float]) -> list[str]:
        team = self.former.form(ranked, claim, self._places, self.policy.budget_per_task)
        return [_id(offer) for offer in team]

    @property
    def _places(self) -> int:
        return {
            AuctionType.MULTI_WINNER: self.policy.max_winners,
            AuctionType.COALITION: self.policy.coalition_size,
        }.get(self.policy.auction_type, 1)


def _id(offer: Offer) -> str:
    return offer.agent.id
