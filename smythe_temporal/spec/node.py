"""One node of a graph. Every kind shares this class, as every kind shares the file's syntax."""

import re
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from smythe_temporal.market.spec import PERSON, Grade, MarketPolicy
from smythe_temporal.memory.config import NodeMemory
from smythe_temporal.spec.agents import Agent, AgentProfile
from smythe_temporal.spec.base import AnySpelling, Model, Names, Seconds, digest

DEFAULT_MAX_TOKENS = 8192

DEFAULT_MAX_DEPTH = 3
DOCS = "docs"
ITEM = "item"
DOCS_NODE, PLAN_NODE, SYNTHESIS_NODE = "_documents", "_plan", "_synthesis"

Kind = Literal["agent", "approval", "activity", "map", "subgraph", "handoff", "auction"]

COMMON_KEYS = {"id", "kind", "label", "depends_on", "failure_policy", "max_retries", "timeout_s"}
_MODEL_KEYS = {"model", "fallback_models", "max_tokens", "output_schema"}
_TOOL_KEYS = {"max_tool_iterations", "tool_timeout_s", "docs", "cite", "coverage"}
_APPROVAL_KEYS = {"needs_approval", "approvers", "quorum"}
OWN_KEYS: dict[Kind, set[str]] = {
    "agent": {
        *("agent", "required_capabilities", "output", "reviews", "max_revisions", "delegate"),
        "memory",
        *_MODEL_KEYS,
        *_TOOL_KEYS,
        *_APPROVAL_KEYS,
    },
    "approval": {"approvers", "quorum"},
    "activity": {"activity", "args", "idempotent", "read_only", *_APPROVAL_KEYS},
    "map": {"over", "each", "reduce"},
    "subgraph": {"nodes", "goal", "max_depth"},
    "handoff": {
        "agents",
        "entry",
        "edges",
        "max_turns",
        *_MODEL_KEYS,
        *_TOOL_KEYS,
        *_APPROVAL_KEYS,
    },
    "auction": {
        *("agents", "category", "market", "judge", "grade", "kwargs"),
        *_APPROVAL_KEYS,
        *_MODEL_KEYS,
        *_TOOL_KEYS,
    },
}


class FailurePolicy(StrEnum):
    HALT = "halt"
    SKIP = "skip"
    RETRY = "retry"


def _profile_of(agent: Any) -> Any:
    return agent.profile if isinstance(agent, Agent) else agent


AgentOrName = Annotated[AgentProfile | str, BeforeValidator(_profile_of)]


class Delegation(Model):
    max_depth: int = Field(default=DEFAULT_MAX_DEPTH, ge=1, le=10)
    """Levels of sub-tasks below this node."""
    max_children: int = Field(default=8, ge=1, le=1000)
    """Sub-tasks that any one agent may start."""


def _switch(value: Any) -> Any:
    word = str(value).lower()
    return (
        {} if word in ("true", "yes", "on") else None if word in ("false", "no", "off") else value
    )


def _edge(value: Any) -> Any:
    if isinstance(value, dict) and value.keys() == {"from", "to"}:
        return value["from"], value["to"]
    return re.split(r"\s*(?:->|→)\s*", value.strip()) if isinstance(value, str) else value


Edge = Annotated[
    tuple[str, str], BeforeValidator(_edge, json_schema_input_type=tuple[str, str] | str)
]


class Node(Model):
    id: str = Field(default="", max_length=100)
    """Made from the label when left out."""
    kind: Annotated[Kind, AnySpelling] = "agent"
    label: str = ""
    """The instruction, or a gate's question. The id when left out."""
    depends_on: Names = []
    failure_policy: Annotated[FailurePolicy, AnySpelling] = FailurePolicy.HALT
    max_retries: int | None = Field(default=None, ge=0, le=100)
    """Extra attempts before the node fails or is skipped. Left out: 1 under `retry`, else 0."""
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
    output: Annotated[Literal["text", "image"], AnySpelling] = "text"
    max_tool_iterations: int = Field(default=10, ge=1, le=10_000)
    """Replies with tool calls that one attempt may have."""
    tool_timeout_s: Seconds = 30
    reviews: str | None = None
    """The node whose output this one approves or sends back."""
    max_revisions: int = Field(default=2, ge=0, le=100)
    """How often a reviewer may send the work back."""
    delegate: Annotated[
        Delegation | None, BeforeValidator(_switch, json_schema_input_type=Delegation | bool | None)
    ] = None
    """The agent may split its task into sub-tasks, which may split again."""
    memory: Annotated[
        NodeMemory | None, BeforeValidator(_switch, json_schema_input_type=NodeMemory | bool | None)
    ] = None
    """The agent recalls what its tenant's runs have learned, and adds to it."""
    docs: bool = False
    """The agent may list, search and read the run's documents."""
    cite: bool = False
    """The agent must cite the documents, and gets one chance to mend quotes that fail."""
    coverage: bool = False
    """The engine ends the output with a section on what was read, and what was not."""

    needs_approval: bool = False
    """Its activity waits for a person, or each call of its agents that is not read-only does."""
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

    over: str | list[Any] | None = None
    """`docs`, a node whose output is a list, or a list written out."""
    each: "Node | None" = None
    """Runs once for each item, with `${item}` standing for it."""
    reduce: "Node | None" = None
    """Gets the items' results, in stages if they do not fit its model."""

    nodes: "list[Node]" = []
    goal: str = ""
    """For the architect to plan when the subgraph starts, in place of `nodes`."""
    max_depth: int = Field(default=DEFAULT_MAX_DEPTH, ge=1, le=10)
    """Levels of planning, this one included."""

    agents: list[AgentOrName] = []
    entry: str | None = None
    """The agent that starts. The first, when left out."""
    edges: list[Edge] | None = None
    """Who may hand over to whom. Anyone to anyone, when left out."""
    max_turns: int = Field(default=20, ge=1, le=1000)
    """Turns of agents in one attempt. Each handoff starts one."""

    category: str | None = Field(default=None, max_length=200)
    """Reputation is kept by category. The first word of the label, when left out."""
    market: MarketPolicy | None = None
    judge: AgentOrName | None = None
    """Grades the winners: an agent that does not bid, an activity, or `person`."""
    grade: Grade | None = None
    """Given to every answer, in place of a judge's."""
    kwargs: dict[str, Any] = {}
    """Passed as they stand to the bidders that are Python callables."""

    @model_validator(mode="after")
    def _depend_on_what_it_reads(self) -> Self:
        for id in (self.reviews, None if self.over == DOCS else self.over):
            if isinstance(id, str) and id not in self.depends_on:
                self.depends_on = [*self.depends_on, id]
        return self

    @model_validator(mode="after")
    def _name_itself(self) -> Self:
        if not self.id and self.label:
            self.id = _id_from(self.label)
        return self

    @property
    def retries(self) -> int:
        """The extra attempts that the node's failure policy makes."""
        if self.failure_policy == FailurePolicy.HALT:
            return 0
        by_default = int(self.failure_policy == FailurePolicy.RETRY)
        return by_default if self.max_retries is None else self.max_retries

    @property
    def instruction(self) -> str:
        return self.label or self.id

    @property
    def asks_first(self) -> bool:
        """Whether its calls need approval, which naming approvers for no other gate implies."""
        has_a_gate = self.kind == "approval" or self.judge == PERSON
        return self.needs_approval or (bool(self.approvers or self.quorum) and not has_a_gate)

    @property
    def agent_id(self) -> str | None:
        return name_of(self.agent) if self.agent else None

    @property
    def team(self) -> list[AgentProfile | str]:
        return list(filter(None, [self.agent, *self.agents, self.judge]))

    @property
    def children(self) -> "list[Node]":
        """The nodes and templates that are written inside this one."""
        return [*self.nodes, *filter(None, (self.each, self.reduce))]

    @property
    def models(self) -> list[str]:
        return [self.model, *self.fallback_models] if self.model else []


def name_of(agent: AgentProfile | str) -> str:
    return agent if isinstance(agent, str) else agent.name


def walk(nodes: Iterable[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        yield from walk(node.children)


def _id_from(label: str) -> str:
    words = "-".join(re.findall(r"[^\W_]+", label.lower()))
    return words if 0 < len(words) <= 40 else f"{words[:32]}-{digest(label)[:6]}".lstrip("-")
