"""What a client asks for, and the checked plan that a worker makes of it."""

import shlex
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, PositiveInt, model_validator

from smythe_temporal.spec.agents import AgentProfile
from smythe_temporal.spec.base import Budget, Model, Names, Usd, digest
from smythe_temporal.spec.graph import Concurrency, ExecutionGraph, InputText
from smythe_temporal.spec.prices import Price
from smythe_temporal.spec.provider import Effort, ModelTraits
from smythe_temporal.spec.tools import Declaration
from smythe_temporal.spec.values import Ref, Value

WORKFLOW_TYPE = "SmytheRun"
DEFAULT_BUDGET_USD = Decimal(25)
DEFAULT_MAX_TOKENS = 8192
ROOM_TO_THINK = {None: 16_384, "low": 16_384, "medium": 16_384, "high": 32_768}
"""A model's reasoning counts against the length of its reply."""
MOST_ROOM = 65_536
LARGEST_SAMPLE = 1000
OWN_QUEUE = "smythe-run-"
"""Begins the name of an attached run's queue."""
SHARED_QUEUE = "smythe"
QUICK_HEARTBEAT_S = 2
HEARTBEAT_SLACK_S = 8
"""How late a heartbeat may be before its worker counts as lost."""

NAME_CHARS = 200

RunName = Annotated[
    str, Field(max_length=NAME_CHARS), AfterValidator(lambda text: " ".join(text.split()))
]
Docs = str | dict[str, Ref]
"""A folder, or by name the files that a client has put among the run's values."""


class Reuse(Model):
    """An earlier run whose model replies a new run may take."""

    run: str
    index: Ref
    """That run's model replies by request, as one of the new run's values."""
    outline: Ref | None = None
    """What that run's nodes asked and came to."""
    room: Ref | None = None
    """The index of that run's documents, among its own values."""
    changes: Ref | None = None
    """How the documents differ from those, once they have been read."""
    renamed_files: int = 0
    edited: list[str] = []
    """That run's nodes whose texts people have edited."""


class About(Model):
    """The run that a question is about."""

    run: str
    room: Ref | None = None
    """The index of its documents, which a client has put among the new run's values too."""
    gap: str | None = None
    """What its results lack."""


class RunRequest(Model):
    """The input of a run: a goal, a graph or a graph's name, with its options."""

    # Any constraint makes pydantic refuse what UTF-8 cannot hold, such as a shell's stray bytes.
    model_config = ConfigDict(str_min_length=0)

    goal: str | None = Field(default=None, pattern=r"\S")
    graph: ExecutionGraph | None = None
    workflow: str | None = None
    """The name of a shipped graph, or of one of the worker's own."""
    constraints: Names = []
    inputs: dict[str, InputText] = {}
    docs: Docs | None = None
    model: str | None = None
    max_budget_usd: Budget | None = None
    max_concurrency: Concurrency = "default"
    tenant: str = Field(default="default", min_length=1, max_length=200)
    name: RunName = ""
    """What people call the run. It need not be unique."""
    started_by: RunName = ""
    review_plan: bool = False
    stop_after: Literal["routing", "planning"] | None = None
    reuse: Reuse | None = None
    sample: int | None = Field(default=None, ge=1, le=LARGEST_SAMPLE)
    """Each map over the documents reads only this many."""
    about: About | None = None
    batch: bool = False
    """Model calls that are ready together go through the provider's batch API."""
    stream: bool = False
    """Keep tokens for watchers from the start, and not only once one has come."""
    untrusted: bool = False
    """The graph or goal is not the operator's own, so every call that acts waits for a person."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if [self.goal, self.graph, self.workflow].count(None) != 2:
            raise ValueError("needs exactly one of `goal`, `graph` and `workflow`")
        if self.goal is None and (self.review_plan or self.stop_after):
            raise ValueError("has no plan to review or stop at, since it has no `goal`")
        return self

    def fingerprint(self) -> str:
        """Equal for two requests that ask for the same work, whatever their limits."""
        limits = {"max_budget_usd": True, "max_concurrency": True}
        aside: dict[str, Any] = {**limits, "graph": limits}
        aside |= dict.fromkeys(
            ("reuse", "batch", "stream", "untrusted", "name", "started_by"), True
        )
        return digest(_sorted(self.model_dump(exclude_defaults=True, exclude=aside)))


def _sorted(value: object) -> object:
    if isinstance(value, dict):
        return [(key, _sorted(item)) for key, item in sorted(value.items())]
    return [_sorted(item) for item in value] if isinstance(value, list) else value


class Plan(Model):
    """A request with every name and default settled, so that the workflow reads no setting."""

    fingerprint: str
    tenant: str
    graph: ExecutionGraph
    """Each node names its own model, and its agent by a key of `agents`. With no nodes, the
    architect has yet to plan it."""
    agents: dict[str, AgentProfile] = {}
    values: dict[str, Value] = {}
    """What each `${name}` stands for."""
    prices: dict[str, Price | None] = {}
    """Every model of the run. None where no price is known."""
    traits: dict[str, ModelTraits] = {}
    """What was known of the models when the run began. It holds for the run's life."""
    max_tokens: PositiveInt | None = None
    """From a resume: every later reply may be at least this long."""
    max_concurrency: PositiveInt
    budget_usd: Usd | None = None
    budget_is_default: bool = False
    """Nobody set it, so a model with no price may be called all the same."""
    budget_cap_usd: Usd | None = None
    """A shared worker's own limit, which no later budget may pass."""
    docs: Docs | None = None
    merge_model: str | None = None
    review_plan: bool = False
    stop_after: Literal["routing", "planning"] | None = None
    reuse: Reuse | None = None
    sample: PositiveInt | None = None
    about: About | None = None
    batch: bool = False
    stream: bool = False
    untrusted: bool = False
    """Every call that acts waits for a person, and only the worker says which calls do not act."""
    may_name_queues: bool = False
    """The graph is an attached run's, or one of the worker's own."""
    heartbeat_s: PositiveInt = QUICK_HEARTBEAT_S
    """The time between a step's heartbeats."""
    activities: dict[str, Declaration] = {}
    """What the worker declares of its activities, for those of which it declares anything."""

    @model_validator(mode="before")
    @classmethod
    def _without_rules(cls, stored: Any) -> Any:
        """Revision 1 kept a run on the rules that it began with."""
        if isinstance(stored, dict):
            stored.pop("rules", None)
        return stored

    @property
    def needs_prices(self) -> bool:
        """Whether somebody has set a budget, which a model with no price would break."""
        return self.budget_usd is not None and not self.budget_is_default

    def set_budget(self, budget: Budget) -> None:
        """Takes a budget that somebody has set, as far as the worker's cap allows."""
        self.budget_usd, self.budget_is_default = None if budget == "none" else budget, False
        self.set_cap(self.budget_cap_usd)

    def set_cap(self, cap: Decimal | None) -> None:
        """Takes a shared worker's limit on budgets."""
        self.budget_cap_usd = cap
        if cap is not None:
            self.budget_usd = cap if self.budget_usd is None else min(cap, self.budget_usd)
            self.budget_is_default = False

    def batch_price(self, model: str, asked: bool | None, has_tools: bool = False) -> Price | None:
        """The price of a call that is to wait for a batch, or None. `asked` is its node's key."""
        price = self.prices.get(model)
        is_wanted = self.batch and not has_tools if asked is None else asked
        if not (is_wanted and price and price.batch):
            return None
        shared = {"context_tokens": price.context_tokens, "regional_factor": price.regional_factor}
        return price.batch.model_copy(update=shared)

    def thinks(self, model: str) -> bool:
        """Whether the model is known to reason unasked."""
        return model in self.traits and self.traits[model].thinks

    def room_for(self, model: str, effort: Effort | None = None) -> int:
        """The tokens that a reply may have where nobody has set `max_tokens`."""
        if not (effort or self.thinks(model)):
            return DEFAULT_MAX_TOKENS
        price = self.prices.get(model)
        window = price.context_tokens if price else None
        room = min(ROOM_TO_THINK.get(effort, MOST_ROOM), window // 2 if window else MOST_ROOM)
        return self._within_reach(model, max(room, DEFAULT_MAX_TOKENS))

    def lengthened(self, model: str, tokens: int) -> int:
        """A limit on a reply, raised to what a resume has asked for."""
        return max(tokens, self._within_reach(model, self.max_tokens or 0))

    def _within_reach(self, model: str, tokens: int) -> int:
        return min(tokens, self.traits.get(model, ModelTraits()).max_output_tokens or tokens)

    def agent(self, agent: AgentProfile | str) -> AgentProfile:
        """Nodes that were planned during the run hold their agents themselves."""
        return self.agents[agent] if isinstance(agent, str) else agent


def identity_of(graph: ExecutionGraph) -> str:
    """Returns a hash of the whole graph, which is the same once it has been sent to a worker."""
    return digest(graph.model_dump_json(exclude_defaults=True))


def is_own_queue(task_queue: str) -> bool:
    """Whether the queue belongs to one attached run."""
    return task_queue.startswith(OWN_QUEUE)


def resume_command(run_id: str, task_queue: str) -> str:
    """Keeps a run on its shared queue: without --detach it would move to the caller's machine."""
    command = f"smythe-temporal resume {shlex.quote(run_id)}"
    if is_own_queue(task_queue):
        return command
    queue = "" if task_queue == SHARED_QUEUE else f" --task-queue {shlex.quote(task_queue)}"
    return f"{command} --detach{queue}"
