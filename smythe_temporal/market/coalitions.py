"""The best team that a budget buys."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from math import comb, fsum

from smythe_temporal.market.scoring import Offer
from smythe_temporal.market.terms import fits

MAX_TEAMS = 20_000


class CoalitionFormer:
    """Rates a team by its members' mean score, and by the share of all tools and tags it has."""

    def __init__(self, coverage_weight: float = 0.2) -> None:
        self.coverage_weight = coverage_weight

    def form(
        self, offers: Sequence[Offer], scores: Mapping[str, float], size: int, budget: float
    ) -> list[Offer]:
        """`offers` come best first. The team is smaller where `size` members cost too much."""
        cheapest = sorted(offers, key=lambda offer: offer.cost)[:size]
        while not fits(fsum(offer.cost for offer in cheapest), budget):
            cheapest.pop()
        if not cheapest:
            return []
        abilities = {each.agent.id: {*each.agent.tools, *each.agent.tags} for each in offers}
        on_offer = len(set().union(*abilities.values())) or 1

        def worth(team: Sequence[Offer]) -> float:
            ids = [offer.agent.id for offer in team]
            coverage = len(set().union(*(abilities[id] for id in ids))) / on_offer
            return fsum(scores[id] for id in ids) / len(ids) + self.coverage_weight * coverage

        teams = combinations(_shortlist(offers, cheapest), len(cheapest))
        affordable = (team for team in teams if fits(fsum(each.cost for each in team), budget))
        return list(max(affordable, key=worth))


def _shortlist(offers: Sequence[Offer], cheapest: Sequence[Offer]) -> list[Offer]:
    """As many of the best as can be tried in every combination, and one team that is affordable."""
    chosen = {offer.agent.id for offer in cheapest}
    for offer in offers:
        if comb(len(chosen) + 1, len(cheapest)) <= MAX_TEAMS:
            chosen.add(offer.agent.id)
    return [offer for offer in offers if offer.agent.id in chosen]
