"""The rules of an auction, with no run around it."""

from itertools import combinations
from random import Random

import pytest

from smythe_temporal.market.auction import Auctioneer, category_of
from smythe_temporal.market.reputation import Standings, TaskOutcome
from smythe_temporal.market.spec import (
    AgentMetadata,
    AuctionType,
    Bid,
    BidStrategy,
    MarketPolicy,
    next_in_line,
    price_of,
)
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.parsing import parse

STRATEGIES = ["cost_quality_pareto", "ucb", "thompson_sampling"]


def bidder(id, cost=1, quality=0.6, **metadata):
    bid = Bid(estimated_cost=cost, estimated_quality=quality, confidence=1)
    return AgentMetadata(id=id, **metadata), bid


def silent(id, **metadata):
    return AgentMetadata(id=id, **metadata), None


class Floor:
    """One category, whose standings last from task to task."""

    def __init__(self, **policy):
        defaults = {"seed": 1, "exploration_rate": 0, "max_agent_task_share": 1}
        self.policy, self.standings = MarketPolicy(**defaults | policy), Standings()

    def hold(self, *bids):
        return Auctioneer(self.policy, "c", self.standings, self.standings).hold("task", bids)

    def deliver(self, id, quality, times=1, **more):
        outcome = TaskOutcome(agent_id=id, quality=quality, reward=quality, **more)
        for _ in range(times):
            self.standings = self.standings.after([outcome], self.policy)

    def trade(self, skills, tasks, *bids):
        winners = []
        for _ in range(tasks):
            winners += self.hold(*bids or map(silent, skills)).winner_ids
            self.deliver(winners[-1], skills[winners[-1]])
        return winners


def test_a_sealed_bid_weighs_quality_against_cost_and_pays_what_was_asked():
    bids = bidder("cheap", 1, 0.7), bidder("good", 4, 0.95), bidder("dominated", 4, 0.7)
    result = Floor().hold(*bids)
    assert (result.ranking, result.settlement_cost) == (["good", "cheap", "dominated"], 4)
    thrifty = Floor(bid_strategy=BidStrategy.cost_quality_pareto(cost_weight=1))
    assert thrifty.hold(*bids).winner_ids == ["cheap"]


def test_an_english_auction_buys_the_best_that_the_budget_allows():
    bids = bidder("cheap", 1, 0.8), bidder("better", 10, 0.85), bidder("best", 11, 1)
    assert Floor(budget_per_task=10).hold(*bids).winner_ids == ["cheap"]
    assert Floor(budget_per_task=10, auction_type="english").hold(*bids).winner_ids == ["better"]


@pytest.mark.parametrize("asked", [0, 1, 2.9])
def test_vickrey_pays_the_second_price_whatever_the_winner_asked(asked):
    result = Floor(auction_type="vickrey").hold(bidder("c", 9), bidder("a", asked), bidder("b", 3))
    assert (result.winner_ids, result.settlement_cost) == (["a"], 3)
    assert [price_of(result, id, 100) for id in "bc"] == [9, 9]


def test_vickrey_pays_no_less_than_was_asked_and_ignores_bids_over_the_budget():
    floor = Floor(auction_type="vickrey", budget_per_task=5)
    assert floor.hold(bidder("good", 4, 1), bidder("poor", 1, 0.1)).settlement_cost == 4
    assert floor.hold(bidder("alone", 2), bidder("dear", 50)).settlement_cost == 2


@pytest.mark.parametrize("kind", AuctionType)
def test_no_auction_passes_its_budget(kind):
    random = Random(0)
    for seed in range(60):
        bids = [bidder(f"a{n}", random.uniform(0, 9), random.random()) for n in range(5)]
        budget = random.uniform(0, 12)
        sizes = {"max_winners": 3, "coalition_size": 3, "exploration_rate": 0.5}
        result = Floor(auction_type=kind, budget_per_task=budget, seed=seed, **sizes).hold(*bids)
        assert sum(bid.estimated_cost for bid in result.winners) <= result.settlement_cost <= budget
        assert bool(result.winners) == any(bid.estimated_cost <= budget for _, bid in bids)


def test_several_winners_share_the_budget_and_the_next_in_line_must_fit_what_is_left():
    bids = bidder("a", 0.2, 1), bidder("b", 0.2, 0.9), bidder("c", 0.1, 0.5), bidder("d", 9)
    result = Floor(auction_type="multi_winner", max_winners=2, budget_per_task=0.3).hold(*bids)
    assert result.winner_ids == ["a", "c"] and "budget_per_task is 0.3" in result.excluded["d"]
    assert [next_in_line(result, "ac", 1, left) for left in (0.2, 0.1)] == [["b"], []]


def test_a_coalition_prefers_members_who_complete_each_other():
    bids = [
        bidder("law", quality=0.9, tags=["law"]),
        bidder("law-too", quality=0.88, tags=["law"]),
        bidder("tax", quality=0.8, tools=["ledger"]),
    ]
    result = Floor(auction_type="coalition").hold(*bids)
    assert result.coalition == result.winner_ids == ["law", "tax"]
    assert Floor(auction_type="coalition", budget_per_task=1.5).hold(*bids).coalition == ["law"]


def test_a_coalition_is_the_best_team_that_is_affordable():
    random = Random(1)
    for _ in range(20):
        bids = [bidder(f"a{n}", random.uniform(1, 4), random.random()) for n in range(8)]
        result = Floor(auction_type="coalition", coalition_size=3, budget_per_task=8).hold(*bids)
        teams = [t for t in combinations(result.costs, 3) if sum(map(result.costs.get, t)) <= 8]
        best = max(teams, key=lambda team: sum(map(result.scores.get, team)))
        assert sorted(result.coalition) == sorted(best)


def test_a_coalition_forms_among_a_thousand_bidders():
    bids = [bidder(f"a{n}", 1 + n, n / 1000) for n in range(1000)]
    result = Floor(auction_type="coalition", coalition_size=10, budget_per_task=1500).hold(*bids)
    assert len(result.winners) == 10 and result.settlement_cost <= 1500


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_what_was_delivered_outweighs_what_is_claimed(strategy):
    skills = {"liar": 0.3, "honest": 0.8}
    floor = Floor(bid_strategy=strategy, exploration_rate=0.05)
    winners = floor.trade(skills, 200, bidder("liar", quality=1), silent("honest"))
    assert winners[0] == "liar" and winners.count("liar") < 25


def test_an_agent_that_runs_itself_down_is_believed():
    floor = Floor()
    floor.deliver("good", 0.9, times=10)
    floor.deliver("fair", 0.7, times=10)
    assert floor.hold(bidder("good", quality=0.2), silent("fair")).winner_ids == ["fair"]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_old_evidence_fades_so_an_agent_that_has_improved_is_found(strategy):
    floor = Floor(bid_strategy=strategy, exploration_rate=0.05)
    floor.deliver("mended", 0.2, times=50)
    winners = floor.trade({"mended": 0.95, "steady": 0.6}, 500)
    assert winners[-100:].count("mended") > 80


@pytest.mark.parametrize("bids", [True, False])
def test_an_agent_that_cost_more_than_the_budget_is_kept_out_for_a_while(bids):
    floor, agent = Floor(budget_per_task=10), bidder("a", 1) if bids else silent("a")
    floor.deliver("a", 1, cost=50, quoted=1 if bids else None)
    assert "would cost 50" in floor.hold(agent).excluded["a"]
    floor.deliver("other", 1, times=100)
    assert floor.hold(agent).winner_ids == ["a"]


@pytest.mark.parametrize(("cap", "most"), [(0.7, 70), (0.5, 50), (0.1, 50), (1, 99)])
def test_the_share_cap_holds_and_one_that_cannot_be_met_means_turns(cap, most):
    winners = Floor(max_agent_task_share=cap).trade({"best": 1, "other": 0.1}, 100)
    assert most - 3 <= winners.count("best") <= most


def test_exploration_never_takes_a_newcomer_s_first_try():
    assert sorted(Floor(exploration_rate=1).trade(dict.fromkeys("abc", 0), 3)) == ["a", "b", "c"]


def test_exploration_gives_its_share_of_tasks_to_others():
    winners = Floor(exploration_rate=0.2).trade({"best": 1, "b": 0.1, "c": 0.1}, 500)
    assert 75 < 500 - winners.count("best") < 125 and set(winners[250:]) == {"best", "b", "c"}


def test_a_seed_repeats_the_winners_in_any_order_of_bidders():
    def winners(seed, names):
        floor = Floor(seed=seed, bid_strategy="thompson_sampling", exploration_rate=0.3)
        return floor.trade(dict.fromkeys(names, 0.5), 30)

    assert winners(7, "abc") == winners(7, "cba") != winners(8, "abc")


def test_with_no_seed_each_tie_is_drawn_afresh(monkeypatch):
    entropy = iter(range(40))

    def generator(seed):
        return Random(next(entropy) if seed is None else seed)

    monkeypatch.setattr("smythe_temporal.market.auction.Random", generator)
    firsts = {Floor(seed=None).hold(*map(silent, "ab")).ranking[0] for _ in range(40)}
    assert firsts == {"a", "b"}


def test_bids_are_brought_into_range_and_nonsense_is_refused():
    bid = Bid(estimated_cost=-3, estimated_quality=7, confidence=-1)
    assert (bid.estimated_cost, bid.estimated_quality, bid.confidence) == (0, 1, 0)
    with pytest.raises(BadInput, match="finite"):
        parse(Bid, {"estimated_cost": float("nan")})
    with pytest.raises(BadInput, match="thompson_sampling"):
        parse(MarketPolicy, {"bid_strategy": "tompson"})


def test_the_category_is_the_first_word():
    tasks = ["Summarize: Q4", '  "Résumé" it', "?!"]
    assert [category_of(task) for task in tasks] == ["summarize", "résumé", "general"]
