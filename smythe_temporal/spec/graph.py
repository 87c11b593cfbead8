"""A task, and the graph of nodes that carries it out."""

import json
import re
from decimal import Decimal
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveInt
from pydantic.json_schema import SkipJsonSchema

from smythe_temporal.spec import drawing
from smythe_temporal.spec.agents import Agent, AgentProfile
from smythe_temporal.spec.base import AnySpelling, Budget, Model, Names, Usd, dollars
from smythe_temporal.spec.node import Node
from smythe_temporal.spec.prices import Price

DEFAULT_CONCURRENCY = 8

Concurrency = PositiveInt | Literal["default"] | None
"""None means no limit, so "not set here" needs a value of its own."""


class Topology(StrEnum):
    """A word for the shape of a graph. It describes, and changes nothing."""

    SERIAL = "serial"
    FORK_JOIN = "fork_join"
    BROADCAST_REDUCE = "broadcast_reduce"
    ADVERSARIAL = "adversarial"


class SynthesisStrategy(StrEnum):
    """How the outputs of a graph's last nodes become the run's one output."""

    CONCATENATE = "concatenate"
    LLM_MERGE = "llm_merge"
    STRUCTURED = "structured"


class Task(Model):
    """A goal for an architect to plan, with constraints that every node is told."""

    goal: str = Field(pattern=r"\S")
    constraints: Names = []


def _stages(value: Any) -> Any:
    return re.split(r"→|->|,", value) if isinstance(value, str) else value


def _profiles(agents: Any) -> Any:
    """A list of agents, or a mapping from their names to the rest."""
    if isinstance(agents, dict):
        return [{"name": k, **v} if isinstance(v, dict) else v for k, v in agents.items()]
    if isinstance(agents, list | tuple):
        return [agent.profile if isinstance(agent, Agent) else agent for agent in agents]
    return agents


def _as_text(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, bool | list | dict) else value


InputText = Annotated[str, BeforeValidator(_as_text, json_schema_input_type=Any)]
Stages = list[Annotated[Topology, AnySpelling]]


class ExecutionGraph(Model):
    """The nodes of a run, with their goal, inputs, agents and limits. A graph file holds one."""

    goal: str = ""
    """Told to every node."""
    constraints: Names = []
    """Told to every node."""
    inputs: dict[str, InputText | None] = {}
    """Defaults for `${name}`. Null makes an input required."""
    topology: Annotated[
        Stages, BeforeValidator(_stages, json_schema_input_type=Topology | Stages)
    ] = []
    """Describes the shape. Only `depends_on` decides the order."""
    synthesis: Annotated[SynthesisStrategy, AnySpelling] | None = None
    """How the outputs of the last nodes become one. `concatenate` when left out."""
    model: str | None = None
    max_budget_usd: Budget | None = None
    """The most that a run may cost: $25 when nothing sets it, `none` for no cap."""
    max_concurrency: Concurrency = "default"
    """Calls in flight at once: 8 by default, null for no limit."""
    agents: Annotated[
        list[AgentProfile],
        BeforeValidator(
            _profiles, json_schema_input_type=list[AgentProfile] | dict[str, dict[str, Any]]
        ),
    ] = []
    """Agents that nodes refer to by name or by capability."""
    prices: dict[str, Price] = {}
    """By model, in US dollars per million tokens."""
    planning_cost_usd: Usd = Decimal(0)
    """What making this plan cost. A run of it starts with that spent."""
    estimated_cost_usd: SkipJsonSchema[Usd | None] = Field(default=None, exclude=True)
    worst_case_usd: SkipJsonSchema[Usd | None] = Field(default=None, exclude=True)
    nodes: list[Node] = []

    def __str__(self) -> str:
        costs = {
            "Expected cost": self.estimated_cost_usd,
            "Worst case": self.worst_case_usd,
            "Spent on planning": self.planning_cost_usd or None,
        }
        known = [f"{name}: {dollars(usd)}" for name, usd in costs.items() if usd is not None]
        tree = drawing.tree(self.nodes, " → ".join(self.topology).replace("_", "-"))
        return "\n".join(filter(None, [tree, " | ".join(known)]))

    def to_mermaid(self) -> str:
        """Draws the graph as a Mermaid flowchart."""
        return drawing.mermaid(self.nodes)
