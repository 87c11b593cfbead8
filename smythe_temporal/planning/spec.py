"""The step in which a worker's architect thinks, between the model calls that it asks for."""

from typing import Any

from smythe_temporal.spec.agents import AgentProfile
from smythe_temporal.spec.base import Model, Usd
from smythe_temporal.spec.graph import Topology
from smythe_temporal.spec.node import Node
from smythe_temporal.spec.prices import Price
from smythe_temporal.spec.steps import Step
from smythe_temporal.spec.values import Value


class Brief(Model):
    goal: list[Value]
    constraints: list[list[Value]] = []
    tenant: str
    model: str | None
    agents: dict[str, AgentProfile] = {}
    prices: dict[str, Price] = {}
    budget_usd: Usd | None = None
    """What is left of it."""
    budget_is_default: bool = False
    has_docs: bool = False
    depth: int
    """Levels of planning that may follow this one."""
    comments: list[str] = []
    earlier_plan: Value | None = None
    route_only: bool = False


class Ask(Model):
    model: str
    price: Price | None
    system: Value
    prompt: Value
    output_schema: dict[str, Any] | None = None
    follows: bool = False
    """It answers the model's last reply."""
    optional: bool = False
    """If the call fails, planning goes on with no reply."""


class Move(Model):
    """Either a question for a model, or the plan."""

    architect: str | None = None
    """None while the router has not chosen."""
    tries: int = 0
    ask: Ask | None = None
    text: Value = ""
    """The plan as a graph file."""
    nodes: list[Node] = []
    topology: list[Topology] = []
    prices: dict[str, Price | None] = {}


class Think(Step[Move]):
    activity = "smythe.plan"
    returns = Move

    brief: Brief
    architect: str | None = None
    tries: int = 0
    reply: Value | None = None


class Lesson(Model):
    """What the planner's memory keeps of a run, besides its state."""

    key: str
    goal: list[Value]
    topology: list[str]
    shape: list[str]
    kinds: list[str] = []
    model: str | None
    model_nodes: int
    revisions: list[str]
