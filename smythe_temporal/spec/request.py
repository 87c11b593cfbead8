"""What a client asks for, and the checked plan that a worker makes of it."""

from typing import Self

from pydantic import Field, PositiveInt, model_validator

from smythe_temporal.spec.agents import AgentProfile
from smythe_temporal.spec.base import Model, Names, Usd, digest
from smythe_temporal.spec.graph import Concurrency, ExecutionGraph, InputText
from smythe_temporal.spec.prices import Price
from smythe_temporal.spec.values import Value

WORKFLOW_TYPE = "SmytheRun"
SHARED_QUEUE = "smythe"


class RunRequest(Model):
    graph: ExecutionGraph | None = None
    workflow: str | None = None
    """The name of a shipped graph."""
    constraints: Names = []
    inputs: dict[str, InputText] = {}
    model: str | None = None
    max_budget_usd: Usd | None = None
    max_concurrency: Concurrency = "default"
    tenant: str = Field(default="default", min_length=1, max_length=200)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.graph is None) == (self.workflow is None):
            raise ValueError("needs exactly one of `graph` and `workflow`")
        return self

    def fingerprint(self) -> str:
        """Equal for two requests that ask for the same work, whatever their limits."""
        limits = {"max_budget_usd": True, "max_concurrency": True}
        asked = self.model_dump(exclude_defaults=True, exclude={**limits, "graph": limits})
        return digest(_sorted(asked))


def _sorted(value: object) -> object:
    if isinstance(value, dict):
        return [(key, _sorted(item)) for key, item in sorted(value.items())]
    return [_sorted(item) for item in value] if isinstance(value, list) else value


class Plan(Model):
    """A request with every name and default settled, so that the workflow reads no setting."""

    fingerprint: str
    tenant: str
    graph: ExecutionGraph
    """Each node names its own model, and its agent by a key of `agents`."""
    agents: dict[str, AgentProfile] = {}
    values: dict[str, Value] = {}
    """What each `${name}` stands for."""
    prices: dict[str, Price | None] = {}
    """Every model of the run. None where no price is known."""
    max_concurrency: PositiveInt
    budget_usd: Usd | None = None
    budget_cap_usd: Usd | None = None
    """A shared worker's own limit, which no later budget may pass."""
