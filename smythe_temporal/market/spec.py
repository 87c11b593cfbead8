"""Bidders, bids and the rules of an auction, and the steps that hold one."""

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
    SEALED_BID = "sealed_bid"
    VICKREY = "vickrey"
    ENGLISH = "english"
    MULTI_WINNER = "multi_winner"
    COALITION = "coalition"


class RoutingStrategy(StrEnum):
    ROUND_ROBIN = "round_robin"
    CAPACITY_AWARE = "capacity_aware"
    COST_AWARE = "cost_aware"
    MARKET = "market"


class BidStrategy(Frozen):
    name: Annotated[Literal["cost_quality_pareto", "ucb", "thompson_sampling"], AnySpelling] = (
        "cost_quality_pareto"
    )
    cost_weight: float = Field(default=0.2, ge=0, le=10)
    """The quality that the dearest bid must make up for, against a free one."""
    exploration_weight: float = Field(default=0.35, ge=0, le=10)
    """For `ucb`: the benefit of the doubt that a rarely used agent gets."""
    samples: int = Field(default=8, ge=1, le=100)
    """For `thompson_sampling`: the draws to average. Fewer explore more."""

    @classmethod
    def cost_quality_pareto(cls, cost_weight: float = 0.2) -> Self:
        return cls(cost_weight=cost_weight)

    @classmethod
    def ucb(cls, exploration_weight: float = 0.35, cost_weight: float = 0.2) -> Self:
        return cls(name="ucb", exploration_weight=exploration_weight, cost_weight=cost_weight)

    @classmethod
    def thompson_sampling(cls, samples: int = 8, cost_weight: float = 0.2) -> Self:
        return cls(name="thompson_sampling", samples=samples, cost_weight=cost_weight)


def _strategy(value: Any) -> Any:
    return {} if value is None else {"name": respell(value)} if isinstance(value, str) else value


class MarketPolicy(Frozen):
    bid_strategy: Annotated[
        BidStrategy, BeforeValidator(_strategy, json_schema_input_type=BidStrategy | str | None)
    ] = Field(default_factory=BidStrategy)
    auction_type: Annotated[AuctionType, AnySpelling] = AuctionType.SEALED_BID
    budget_per_task: Cost = DEFAULT_BUDGET
    """For all the winners of a task together: dollars for models, own units for callables."""
    learning_rate: float = Field(default=0.1, gt=0, le=1)
    """The least weight of a new result in an agent's averages."""
    decay: float = Field(default=0.99, gt=0, le=1)
    """What is left of the evidence in a category after each task."""
    seed: int | None = None
    """Makes the same task, bids and reputation give the same winners."""
    max_winners: int = Field(default=1, ge=1, le=100)
    """For `multi_winner`."""
    coalition_size: int = Field(default=2, ge=1, le=100)
    """For `coalition`."""
    exploration_rate: Share = 0.05
    """The chance that the most promising of the other bidders wins instead."""
    cold_start_quality: Share = 0.6
    """Assumed of an agent with no record, and of an answer that nobody graded."""
    max_agent_task_share: float = Field(default=0.7, gt=0, le=1)
    """An agent with more than this share of the bidders' recent tasks goes to the back."""


class AgentMetadata(Model):
    id: Label
    model: str = ""
    """For people to read. The agent's client decides what answers."""
    tools: Names = []
    tags: Names = []
    capacity: PositiveInt = 1
    cost_multiplier: Cost = 1.0
    """Its cost, until it has bid or reported one."""
    endpoint: str | None = None
    """For the agent's client to use. Nothing here connects to it."""
    last_heartbeat: float | None = None
    """A Unix time. An agent that has never sent one is taken to be healthy."""
    idempotent: bool = False
    """It is safe to run again when nobody knows whether it finished."""


class Bid(Frozen):
    agent_id: str = ""
    estimated_cost: ClampedCost = 1.0
    estimated_quality: ClampedShare = 0.6
    confidence: ClampedShare = 0.5
    task_category: str = ""


class Grade(Frozen):
    quality: ClampedShare | None = None
    reward: ClampedShare | None = None
    """What the market learns from. The quality, when left out."""


class AuctionResult(Model):
    task: str
    task_category: str
    auction_type: AuctionType
    bids: list[Bid] = []
    winners: list[Bid] = []
    scores: dict[str, float] = {}
    settlement_cost: float = 0
    latency_ms: float = 0
    coalition: list[str] | None = None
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
        return [bid.agent_id for bid in self.winners]

    def bid_of(self, agent_id: str) -> Bid:
        return next(bid for bid in self.bids if bid.agent_id == agent_id)


class Bidding(Model):
    auction: AuctionResult
    task: Value
    """In full, with its inputs."""
    quoted: list[str] = []
    """The bidders that named their own cost."""
    idempotent: list[str] = []
    declared: dict[str, Declaration] = {}
    """What the worker declares of its callables, for those of which it declares anything."""


class HoldAuction(Step[Bidding]):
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
    text: Value
    data: Value | None = None
    """JSON, where the agent returned anything but text."""
    cost: ClampedCost | None = None
    grade: Grade | None = None


class CallAgent(Step[Delivery]):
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
        return f"the agent {self.agent_id}"

    @property
    def details(self) -> Value:
        return f"Idempotency key: {self.idempotency_key}"

    @property
    def acts(self) -> bool:
        return not self.idempotent

    @property
    def repeatable(self) -> bool:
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
        return self.price if self.cost is None else self.cost


class Counted(Model):
    works: list[Work]
    """With their final grades."""
    output: Value | None = None


class CountWork(Step[Counted]):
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
