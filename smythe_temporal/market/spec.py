"""Bidders, bids, the rules and prices of an auction, and the steps that hold one."""

from collections.abc import Collection
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt

from smythe_temporal.spec.base import AnySpelling, Frozen, Model, Names, respell
from smythe_temporal.spec.steps import Part, Step
from smythe_temporal.spec.tools import Declaration
from smythe_temporal.spec.values import Value

MAX_BIDDERS = 1000
DEFAULT_BUDGET = 10_000.0
PERSON = "person"
"""As a `judge`, opens a gate."""

Share = Annotated[float, Field(ge=0, le=1)]
Cost = Annotated[float, Field(ge=0, le=1e15)]
Label = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")]

# What users' code reports is brought into range, but NaN and infinity are refused.
_Finite = Annotated[float, Field(allow_inf_nan=False)]
ClampedShare = Annotated[_Finite, AfterValidator(lambda value: min(max(value, 0.0), 1.0))]
ClampedCost = Annotated[_Finite, AfterValidator(lambda value: min(max(value, 0.0), 1e15))]


class AuctionType(StrEnum):
    """How many agents win a task, and what they are paid."""

    SEALED_BID = "sealed_bid"
    """The best score wins, and is paid its bid."""
    VICKREY = "vickrey"
    """The best score wins, and is paid the next bid in line if that is higher."""
    ENGLISH = "english"
    """The best quality within the budget wins, whatever it costs."""
    MULTI_WINNER = "multi_winner"
    """The best `max_winners` each do the task."""
    COALITION = "coalition"
    """The best team of `coalition_size` does the task."""


class RoutingStrategy(StrEnum):
    """How an `AgentFederation` picks the agent for a task."""

    ROUND_ROBIN = "round_robin"
    """The one that has waited longest."""
    CAPACITY_AWARE = "capacity_aware"
    """The one with the most free capacity."""
    COST_AWARE = "cost_aware"
    """The cheapest of those with free capacity."""
    MARKET = "market"
    """The winner of an auction."""


class BidStrategy(Frozen):
    """The way in which bids are scored."""

    name: Annotated[Literal["cost_quality_pareto", "ucb", "thompson_sampling"], AnySpelling] = (
        "cost_quality_pareto"
    )
    """Which of the three strategies it is."""
    cost_weight: float = Field(default=0.2, ge=0, le=10)
    """The quality that the dearest bid must make up for, against a free one."""
    exploration_weight: float = Field(default=0.35, ge=0, le=10)
    """For `ucb`: the benefit of the doubt that a rarely used agent gets."""
    samples: int = Field(default=8, ge=1, le=100)
    """For `thompson_sampling`: the draws to average. Fewer explore more."""

    @classmethod
    def cost_quality_pareto(cls, cost_weight: float = 0.2) -> Self:
        """Returns the strategy that weighs expected quality against cost."""
        return cls(cost_weight=cost_weight)

    @classmethod
    def ucb(cls, exploration_weight: float = 0.35, cost_weight: float = 0.2) -> Self:
        """Returns the strategy that favours rarely used agents, by an upper confidence bound."""
        return cls(name="ucb", exploration_weight=exploration_weight, cost_weight=cost_weight)

    @classmethod
    def thompson_sampling(cls, samples: int = 8, cost_weight: float = 0.2) -> Self:
        """Returns the strategy that draws each agent's quality at random, from its record."""
        return cls(name="thompson_sampling", samples=samples, cost_weight=cost_weight)


def _strategy(value: Any) -> Any:
    return {} if value is None else {"name": respell(value)} if isinstance(value, str) else value


class MarketPolicy(Frozen):
    """The rules of an auction, and how fast reputation follows results."""

    bid_strategy: Annotated[
        BidStrategy, BeforeValidator(_strategy, json_schema_input_type=BidStrategy | str | None)
    ] = Field(default_factory=BidStrategy)
    """How bids are scored."""
    auction_type: Annotated[AuctionType, AnySpelling] = AuctionType.SEALED_BID
    """How many agents win, and what they are paid."""
    budget_per_task: Cost = DEFAULT_BUDGET
    """For all the winners of a task together: dollars for models, own units for callables."""
    learning_rate: float = Field(default=0.1, gt=0, le=1)
    """The least weight of a new result in an agent's averages."""
    decay: float = Field(default=0.99, gt=0, le=1)
    """What is left of the evidence in a category after each task."""
    seed: int | None = None
    """Makes the same task, bids and reputation give the same winners."""
    max_winners: int = Field(default=1, ge=1, le=100)
    """How many agents win under `multi_winner`."""
    coalition_size: int = Field(default=2, ge=1, le=100)
    """The size of the team under `coalition`."""
    exploration_rate: Share = 0.05
    """The chance that the most promising of the other bidders wins instead."""
    cold_start_quality: Share = 0.6
    """Assumed of an agent with no record, and of an answer that nobody graded."""
    max_agent_task_share: float = Field(default=0.7, gt=0, le=1)
    """An agent with more than this share of the bidders' recent tasks goes to the back."""


class AgentMetadata(Model):
    """What a registry knows of an agent."""

    id: Label
    """The name under which it bids and keeps its reputation."""
    model: str = ""
    """For people to read. The agent's client decides what answers."""
    tools: Names = []
    """The tools that it has, for filters and coalitions."""
    tags: Names = []
    """What else it is good for, for filters and coalitions."""
    capacity: PositiveInt = 1
    """How many tasks it can do at once, which routing takes into account."""
    cost_multiplier: Cost = 1.0
    """Its cost, until it has bid or reported one."""
    endpoint: str | None = None
    """For the agent's client to use. Nothing here connects to it."""
    last_heartbeat: float | None = None
    """A Unix time. An agent that has never sent one is taken to be healthy."""
    idempotent: bool = False
    """It is safe to run again when nobody knows whether it finished."""


class Bid(Frozen):
    """What an agent offers for a task. What it leaves out comes from its record."""

    agent_id: str = ""
    """The bidder, which the market fills in."""
    estimated_cost: ClampedCost = 1.0
    """What it expects the task to cost."""
    estimated_quality: ClampedShare = 0.6
    """The grade that it expects, from 0 to 1."""
    confidence: ClampedShare = 0.5
    """How far the market should go by that estimate rather than its record, from 0 to 1."""
    task_category: str = ""
    """The task's category, which the market fills in."""


class Grade(Frozen):
    """The mark that an answer gets."""

    quality: ClampedShare | None = None
    """How good it is, from 0 to 1."""
    reward: ClampedShare | None = None
    """What the market learns from. The quality, when left out."""


class AuctionResult(Model):
    """The bids of one auction, and who won."""

    task: str
    """The start of the task's text."""
    task_category: str
    """The category whose reputation counted."""
    auction_type: AuctionType
    """The kind of auction that it was."""
    bids: list[Bid] = []
    """Every bid, those over the budget included."""
    winners: list[Bid] = []
    """The bids that won."""
    scores: dict[str, float] = {}
    """The score of each agent within the budget."""
    settlement_cost: float = 0
    """What the winners are paid in all."""
    latency_ms: float = 0
    """How long the bidding took."""
    coalition: list[str] | None = None
    """The team's ids, under `coalition`."""
    ranking: list[str] = []
    """The order in which agents get the task."""
    costs: dict[str, float] = {}
    """What each is expected to cost: its bid, and what it usually adds to its bids."""
    explored: str | None = None
    """The agent that exploration moved to the front."""
    capped: list[str] = []
    """Those that the share cap moved to the back."""
    excluded: dict[str, str] = {}
    """Why each of the others cannot win."""
    failed: dict[str, str] = {}
    """Winners that did not deliver, and why."""

    @property
    def winner_ids(self) -> list[str]:
        """The ids of the agents that won."""
        return [bid.agent_id for bid in self.winners]

    def bid_of(self, agent_id: str) -> Bid:
        """Returns an agent's bid."""
        return next(bid for bid in self.bids if bid.agent_id == agent_id)


class Bidding(Model):
    """The result of `HoldAuction`: the auction, and what the workflow needs to run its winners."""

    auction: AuctionResult
    task: Value
    """In full, with its inputs."""
    quoted: list[str] = []
    """The bidders that named their own cost."""
    idempotent: list[str] = []
    declared: dict[str, Declaration] = {}
    """What the worker declares of its callables, for those of which it declares anything."""


class HoldAuction(Step[Bidding]):
    """The step that takes bids and ranks them."""

    activity = "smythe.auction"
    returns = Bidding

    tenant: str
    policy: MarketPolicy
    category: list[Value] = []
    instruction: list[Value]
    task: list[Part]
    kwargs: dict[str, Any] = {}
    models: list[AgentMetadata] = []
    """The model-backed bidders. The cost of each is the most that one of its calls can cost."""
    callables: list[str] = []


class Delivery(Model):
    """The result of `CallAgent`: the answer, and what the agent says of its cost and quality."""

    text: Value
    data: Value | None = None
    """JSON, where the agent returned anything but text."""
    cost: ClampedCost | None = None
    grade: Grade | None = None


class CallAgent(Step[Delivery]):
    """The step in which a callable agent does the task."""

    activity = "smythe.market_agent"
    returns = Delivery

    agent_id: str
    task: list[Value]
    category: str
    kwargs: dict[str, Any] = {}
    timeout_s: float | None = None
    idempotency_key: str
    idempotent: bool = False

    @property
    def summary(self) -> str:
        """The agent, as a gate names it."""
        return f"the agent {self.agent_id}"

    @property
    def details(self) -> Value:
        """The key by which a person can look for the call's effect."""
        return f"Idempotency key: {self.idempotency_key}"

    @property
    def acts(self) -> bool:
        """Whether the call may have an effect, as any does that is not idempotent."""
        return not self.idempotent

    @property
    def repeatable(self) -> bool:
        """Whether the agent is safe to run again."""
        return self.idempotent


class Work(Model):
    """What came of one winner."""

    agent_id: str
    delivery: Delivery | None = None
    error: str | None = None
    """Why it does not count as done."""
    cost: float | None = None
    """None when a callable did not say."""
    quoted: float | None = None
    price: float = 0
    grade: Grade | None = None
    verdict: Value | None = None
    """A judge's reply."""
    answer_id: str | None = None
    """Set where a person grades the answer, so that a later grade can replace this one."""

    @property
    def spent(self) -> float:
        """Its cost, or its price where the cost is not known."""
        return self.price if self.cost is None else self.cost


class Counted(Model):
    """The result of `CountWork`: the grades, and the answers as one output."""

    works: list[Work]
    """With their final grades."""
    output: Value | None = None


class CountWork(Step[Counted]):
    """The step that adds the winners' results to their reputation."""

    activity = "smythe.reputation"
    returns = Counted

    tenant: str
    category: str
    policy: MarketPolicy
    key: str
    works: list[Work]
    earlier: list[Work] = []
    """Answers that have been counted, and belong in the output."""
    provisional: bool = False
    """A person has rejected the answer, and will be asked again if the run is resumed."""


def fits(cost: float, budget: float) -> bool:
    """Whether a cost is within a budget. It forgives floats, by which 0.1 and 0.2 pass 0.3."""
    return cost <= budget * (1 + 1e-12)


def next_in_line(
    auction: AuctionResult, tried: Collection[str], places: int, budget: float
) -> list[str]:
    """Returns the best agents not yet tried, as many as `places` and the budget allow."""
    chosen: list[str] = []
    cost = 0.0
    for id in auction.ranking:
        if len(chosen) < places and id not in tried and fits(cost + auction.costs[id], budget):
            chosen.append(id)
            cost += auction.costs[id]
    return chosen


def price_of(auction: AuctionResult, agent_id: str, budget: float) -> float:
    """Returns what a winner is paid: its bid, or under Vickrey the next one if that is higher."""
    price = auction.bid_of(agent_id).estimated_cost
    behind = auction.ranking[auction.ranking.index(agent_id) + 1 :]
    if auction.auction_type is AuctionType.VICKREY and behind:
        price = max(price, auction.bid_of(behind[0]).estimated_cost)
    return min(price, budget)
