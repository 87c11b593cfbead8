"""One node of a graph. Every kind shares this class, as every kind shares the file's syntax."""

import re
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from smythe_temporal.spec.agents import Agent, AgentProfile
from smythe_temporal.spec.base import AnySpelling, Model, Names, Seconds, digest

DEFAULT_MAX_TOKENS = 8192

Kind = Literal["agent", "approval", "activity"]

COMMON_KEYS = {"id", "kind", "label", "depends_on", "failure_policy", "max_retries", "timeout_s"}
OWN_KEYS: dict[Kind, set[str]] = {
    "agent": {
        "agent",
        "required_capabilities",
        "model",
        "fallback_models",
        "max_tokens",
        "output_schema",
    },
    "approval": {"approvers", "quorum"},
    "activity": {"activity", "args", "idempotent", "read_only"},
}


class FailurePolicy(StrEnum):
    HALT = "halt"
    SKIP = "skip"
    RETRY = "retry"


def _profile_of(agent: Any) -> Any:
    return agent.profile if isinstance(agent, Agent) else agent


AgentOrName = Annotated[AgentProfile | str, BeforeValidator(_profile_of)]


class Node(Model):
    id: str = Field(default="", max_length=100)
    """Made from the label when left out."""
    kind: Annotated[Kind, AnySpelling] = "agent"
    label: str = ""
    """The instruction, or a gate's question. The id when left out."""
    depends_on: Names = []
    failure_policy: Annotated[FailurePolicy, AnySpelling] = FailurePolicy.HALT
    max_retries: int = Field(default=1, ge=0, le=100)
    """Extra attempts under the `retry` policy."""
    timeout_s: Seconds | None = None
    """The working time of one attempt, or how long a gate stays open."""

    agent: AgentOrName | None = None
    """An agent written out, or the name of one."""
    required_capabilities: Names = []
    """With no `agent`, picks the one that has all of these and the fewest others."""
    model: str | None = None
    fallback_models: Names = []
    """Tried in order when a provider rejects the call or stays busy."""
    max_tokens: int | None = Field(default=None, gt=0, le=10_000_000)
    """The longest reply. Left out, it is 8192, or fewer at the end of a budget."""
    output_schema: dict[str, Any] | None = None
    """A JSON Schema that the reply must satisfy."""

    approvers: Names = []
    """The only people whose decisions count. Anyone, when left out."""
    quorum: int | None = Field(default=None, ge=1)
    """How many different people must approve. One, when left out."""

    activity: str | None = None
    """The name of a Temporal activity that the worker was given."""
    args: list[Any] | dict[str, Any] = []
    """Its arguments, by position or name. `${id}` is an input or a dependency's output."""
    idempotent: bool = False
    """It is safe to run again when nobody knows whether it finished."""
    read_only: bool = False
    """It changes nothing, so it may also run again after a revision."""

    @model_validator(mode="after")
    def _name_itself(self) -> Self:
        if not self.id and self.label:
            self.id = _id_from(self.label)
        return self

    @property
    def instruction(self) -> str:
        return self.label or self.id

    @property
    def agent_id(self) -> str | None:
        return self.agent.name if isinstance(self.agent, AgentProfile) else self.agent

    @property
    def models(self) -> list[str]:
        return [self.model, *self.fallback_models] if self.model else []


def _id_from(label: str) -> str:
    words = "-".join(re.findall(r"[^\W_]+", label.lower()))
    return words if 0 < len(words) <= 40 else f"{words[:32]}-{digest(label)[:6]}".lstrip("-")
