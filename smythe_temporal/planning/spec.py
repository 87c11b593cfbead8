"""The step in which a worker's architect plans, and what is kept of a run for later plans."""

import json
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from itertools import zip_longest
from statistics import median
from typing import Any

from smythe_temporal.spec.agents import AgentProfile
from smythe_temporal.spec.base import Model, Money, Usd, View, dollars
from smythe_temporal.spec.graph import Topology
from smythe_temporal.spec.node import Node
from smythe_temporal.spec.prices import Price
from smythe_temporal.spec.state import RunStatus
from smythe_temporal.spec.steps import Step
from smythe_temporal.spec.values import Value

CONSTRAINED, AUTONOMOUS = "constrained", "autonomous"
"""What a router calls its two architects that ask a model."""


class Brief(Model):
    """The goal and the limits that an architect plans for."""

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


class ModelQuestion(Model):
    """A model call that an architect asks the workflow to make."""

    model: str
    price: Price | None
    system: Value
    prompt: Value
    output_schema: dict[str, Any] | None = None
    follows: bool = False
    """It answers the model's last reply."""
    optional: bool = False
    """If the call fails, planning goes on with no reply."""


class PlanningResult(Model):
    """The result of `PlanningStep`: either a question for a model, or the plan."""

    architect: str | None = None
    """None while the router has not chosen."""
    tries: int = 0
    ask: ModelQuestion | None = None
    text: Value = ""
    """The plan as a graph file."""
    nodes: list[Node] = []
    topology: list[Topology] = []
    prices: dict[str, Price | None] = {}


class PlanningStep(Step[PlanningResult]):
    """The step that gives the worker's architect a brief, and its model's last reply."""

    activity = "smythe.plan"
    returns = PlanningResult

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


class PastRun(View):
    """How one run with a goal went."""

    version: int = 1
    """The version of this stored form."""
    run: str
    """The run's id."""
    tenant: str
    """Whose run it was."""
    goal: str
    """The start of its goal."""
    topology: list[str]
    """The patterns that its graph named."""
    shape: list[str]
    """For each node, `ID` or `ID <- DEPENDENCY, DEPENDENCY`."""
    kinds: list[str] = []
    """The kind of each node in `shape`."""
    model: str | None
    """The first model that its nodes used."""
    model_nodes: int
    """How many nodes called a model."""
    cost_usd: Money
    """What it cost."""
    seconds: float
    """How long it took."""
    status: RunStatus
    """How it ended."""
    error: str | None
    """Why it did not complete, if it did not."""
    revisions: list[str]
    """The comments with which work was sent back."""
    ended_at: datetime
    """When it ended."""

    def __str__(self) -> str:
        """Describes the run to another run's planner, by its shape, cost and outcome alone."""
        facts = {
            "topology": self.topology,
            "nodes": self._numbered_shape(),
            "outcome": self.status,
            "times sent back": len(self.revisions),
            "cost": dollars(self.cost_usd),
            "seconds": round(self.seconds),
        }
        return json.dumps({k: v for k, v in facts.items() if v})

    def _numbered_shape(self) -> list[str]:
        """An id such as `value-initech` tells what the run was about."""
        parts = [line.partition(" <- ") for line in self.shape]
        numbers = {id: str(number) for number, (id, _, _) in enumerate(parts, 1)}
        lines = []
        for (id, _, needs), kind in zip_longest(parts, self.kinds):
            after = ", ".join(numbers[each] for each in needs.split(", ") if each in numbers)
            lines.append(" ".join(filter(None, [numbers[id], kind, after and f"<- {after}"])))
        return lines


def usd_per_node(runs: Sequence[PastRun], model: str | None) -> Decimal | None:
    """Returns the median cost of a node in the completed runs on this model, if there are any."""
    alike = [r for r in runs if r.model == model and r.status == "completed" and r.model_nodes]
    return median(run.cost_usd / run.model_nodes for run in alike) if alike else None
