"""The steps of an `auction` node: hold the auction, call a winner, count what it delivered."""

from typing import Any

from smythe_temporal.spec.base import Model
from smythe_temporal.spec.market import (
    AgentMetadata,
    AuctionResult,
    ClampedCost,
    Grade,
    MarketPolicy,
)
from smythe_temporal.spec.steps import Part, Step
from smythe_temporal.spec.tools import Declaration
from smythe_temporal.spec.values import Value


class Held(Model):
    auction: AuctionResult
    task: Value
    """In full, with its inputs."""
    quoted: list[str] = []
    """The bidders that named their own cost."""
    idempotent: list[str] = []
    declared: dict[str, Declaration] = {}
    """What the worker declares of its callables, for those of which it declares anything."""


class HoldAuction(Step[Held]):
    activity = "smythe.auction"
    returns = Held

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
