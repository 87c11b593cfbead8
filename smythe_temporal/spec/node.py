"""What every node of a graph has, and all that the rest of the program may ask of its kind."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from decimal import Decimal
from enum import StrEnum
from functools import cache, reduce
from importlib import import_module
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Self, get_args

from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    GetCoreSchemaHandler,
    Tag,
    field_validator,
    model_validator,
)
from pydantic_core import CoreSchema

from smythe_temporal.spec.agents import AgentProfile
from smythe_temporal.spec.base import AnySpelling, Model, Names, Seconds, digest, respell
from smythe_temporal.spec.errors import BadInput, Mistake, Place, did_you_mean
from smythe_temporal.spec.gates import Panel

if TYPE_CHECKING:
    from smythe_temporal.engine.context import Context, Done
    from smythe_temporal.spec.compiler import Compiler
    from smythe_temporal.spec.journal import NodeRecord
    from smythe_temporal.spec.request import Plan
    from smythe_temporal.spec.waits import Awaited

DOCS_NODE, PLAN_NODE, SYNTHESIS_NODE = "_documents", "_plan", "_synthesis"
RESULTS_NODE = "_results"
"""What a run does before and after its graph. No user's id starts with an underscore."""
DEFAULT_KIND = "agent"
KIND_TAG = "kind: "
"""Begins the name of a kind in the place of a validation error, where it is no key."""


class FailurePolicy(StrEnum):
    """What follows when a node fails."""

    HALT = "halt"
    SKIP = "skip"
    RETRY = "retry"


class Review(NamedTuple):
    """The sibling that a node may send back, and how often."""

    node: str
    times: int


class Part(NamedTuple):
    """The nodes that did one part of their parent's work, by their paths."""

    nodes: list[str]
    followers: list[str]
    """Their siblings that took in their outputs."""


def _as_cel(condition: Any) -> Any:
    return str(condition).lower() if isinstance(condition, bool) else condition


class Node(Model):
    """One node of a graph. `Node(kind=…)` gives an instance of that kind's own class.

    A kind is a subclass with its own fields and `run`. It overrides whichever of the other
    members are not true of it.
    """

    id: str = Field(default="", max_length=100)
    """Made from the label when left out."""
    kind: str
    label: str = ""
    """The instruction, or a gate's question. The id when left out."""
    depends_on: Names = []
    """The nodes that it waits for, whose outputs are its inputs."""
    when: Annotated[
        Annotated[str, Field(pattern=r"\S", max_length=2000)] | None,
        BeforeValidator(_as_cel, json_schema_input_type=str | bool | None),
    ] = None
    """A condition in CEL, over the inputs and the dependencies. If false, it is not needed."""
    failure_policy: Annotated[FailurePolicy, AnySpelling] = FailurePolicy.HALT
    """A failure ends the run (`halt`), leaves a gap (`skip`) or is tried again (`retry`)."""
    max_retries: int | None = Field(default=None, ge=0, le=100)
    """Extra attempts before the node fails or is skipped. Left out: 1 under `retry`, else 0."""
    timeout_s: Seconds | None = None
    """The working time of one attempt. For a gate or an event, how long it is waited for."""

    needs_slot: ClassVar[bool] = True
    """It can do nothing before its first step, so it is not started until a slot is free."""
    is_a_gate: ClassVar[bool] = False
    """It hands its inputs on once a person has decided, and `timeout_s` is their deadline."""
    reads_its_label: ClassVar[bool] = True
    """A model or a person is shown its label, so a map can give it an item there."""

    def __new__(cls, **fields: Any) -> Self:
        if cls is Node:
            kind = _kind_of(fields)
            if kind not in kinds():
                raise BadInput(unknown_kind(kind))
            cls = kinds()[kind]  # type: ignore[assignment]
        return super().__new__(cls)

    if TYPE_CHECKING:

        def __init__(self, **fields: Any) -> None: ...

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        """A field of type `Node` is the union of the kinds."""
        if cls is not Node:
            return handler(source)
        union = reduce(
            or_, (Annotated[each, Tag(KIND_TAG + name)] for name, each in kinds().items())
        )
        by_kind = Discriminator(
            _tag_of, custom_error_type="unknown_kind", custom_error_message="is no kind of node"
        )
        return handler.generate_schema(Annotated[union, by_kind])

    @field_validator("kind", mode="before")
    @classmethod
    def _in_any_spelling(cls, kind: Any) -> Any:
        return respell(kind)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.id and self.label:
            self.id = _id_from(self.label)
        if self.reads and self.reads not in self.depends_on:
            self.depends_on = [*self.depends_on, self.reads]
        return self

    async def run(self, context: "Context[Self]") -> "Done":
        """Does the node's work. It is replayed, so it reaches the world only through `context`."""
        raise NotImplementedError

    def waived(self, context: "Context[Self]") -> "Done | None":
        """What a gate gives its dependents when its own condition is false."""
        return None

    def mistakes(self, inputs: Collection[str], at: Place) -> Iterator[Mistake]:
        """Yields what is wrong with its own keys, given the names that `${…}` may use."""
        return iter(())

    def compiled(self, compiler: "Compiler") -> Self:
        """Returns the node with its models and agents named as this worker has them."""
        return self

    def verify(self, compiler: "Compiler") -> None:
        """Raises `BadInput` if this worker lacks something that the compiled node needs."""

    def worst_case(self, plan: "Plan", reads: int) -> tuple[Decimal, int] | None:
        """The most that one attempt costs and the most tokens that it hands on, given `reads`.

        None if its calls depend on what it finds, so that only a budget bounds them.
        """
        return None

    @property
    def texts(self) -> dict[str, list[str]]:
        """The templates in which `${id.field}` may stand, by the keys that hold them."""
        return {"label": [self.label]}

    def names_for(self, key: str) -> list[str]:
        """The names that it adds to the inputs, for the nodes that it holds under this key."""
        return []

    @property
    def remarks(self) -> list[str]:
        """What a drawing says of it, after its id."""
        return [self.kind]

    @property
    def reads(self) -> str | None:
        """A sibling that one of its own keys names, and that it therefore depends on."""
        return None

    @property
    def review(self) -> Review | None:
        """What it may send back."""
        return None

    @property
    def panel(self) -> Panel | None:
        """Who must approve each call that acts, in it or inside it. None if nobody must."""
        return None

    @property
    def awaits(self) -> "Awaited | None":
        """The event or the time that it waits for. Its `timeout_s` is then a deadline."""
        return None

    @property
    def needs_documents(self) -> bool:
        """Whether it can run only in a run that has documents."""
        return False

    @property
    def aim(self) -> str:
        """The goal that is planned when it starts."""
        return ""

    @property
    def brief(self) -> str:
        """What the nodes inside it are told that they are for."""
        return self.aim

    @property
    def is_a_graph_of_its_own(self) -> bool:
        """Whether the nodes inside it were written elsewhere, and name none outside it."""
        return False

    @property
    def inner(self) -> "list[Node]":
        """The graph that is written inside it, which takes its inputs and gives its output."""
        return []

    @property
    def templates(self) -> "dict[str, Node]":
        """The nodes that it runs copies of, by the keys that hold them."""
        return {}

    def part(self, name: str, path: str, records: "Mapping[str, NodeRecord]") -> Part | None:
        """What a person sends back as `PATH/NAME`, if its work has parts. May raise `BadInput`."""
        return None

    def hands_on(self, child: "Node") -> bool:
        """Whether this child's text, if no other child takes it, goes on as the node's own."""
        return False

    @property
    def team(self) -> list[AgentProfile | str]:
        """The agents that it names or holds."""
        return []

    @property
    def agent_id(self) -> str | None:
        """The name of its one agent."""
        return None

    @property
    def agent_names(self) -> list[str]:
        """The agents that a drawing counts for it."""
        return []

    @property
    def models(self) -> list[str]:
        """Its own model and the fallbacks, in the order in which they are tried."""
        return []

    @property
    def step_timeout_s(self) -> float | None:
        """The working time of its own steps in one attempt."""
        return None if self.is_a_gate or self.awaits else self.timeout_s

    @property
    def instruction(self) -> str:
        """Its label, or its id if it has none."""
        return self.label or self.id

    @property
    def children(self) -> "list[Node]":
        """The nodes and templates that are written inside it."""
        return [*self.inner, *self.templates.values()]

    @property
    def retries(self) -> int:
        """The extra attempts that the node's failure policy makes."""
        if self.failure_policy == FailurePolicy.HALT:
            return 0
        by_default = int(self.failure_policy == FailurePolicy.RETRY)
        return by_default if self.max_retries is None else self.max_retries

    def unskippable(self) -> Self:
        """Returns the node with the same attempts, but failing where it would be skipped."""
        if self.failure_policy != FailurePolicy.SKIP:
            return self
        policy = FailurePolicy.RETRY if self.retries else FailurePolicy.HALT
        return self.model_copy(update={"failure_policy": policy})

    def guarded(self) -> Self:
        """Returns it unskippable if it holds a gate, which its dependents must not get past."""
        return self.unskippable() if any(each.is_a_gate for each in walk(self.children)) else self

    def timed(self, child: "Node") -> "Node":
        """Returns a child with this node's `timeout_s`, which is no deadline for a person."""
        if child.timeout_s or child.is_a_gate or child.awaits or not self.timeout_s:
            return child
        return child.model_copy(update={"timeout_s": self.timeout_s})


@cache
def kinds() -> dict[str, type[Node]]:
    """The classes of `nodes/kinds.py` by name. Each imports this module, so they load on use."""
    listed: list[type[Node]] = import_module("smythe_temporal.nodes.kinds").KINDS
    return {get_args(each.model_fields["kind"].annotation)[0]: each for each in listed}


def unknown_kind(kind: Any) -> str:
    """The message for a `kind` that does not exist."""
    hint = did_you_mean(str(kind), kinds())
    return f"`kind` should be one of {', '.join(kinds())}; got {repr(kind)[:80]}.{hint}"


def name_of(agent: AgentProfile | str) -> str:
    """The name of an agent that is written out or named."""
    return agent if isinstance(agent, str) else agent.name


def walk(nodes: Iterable[Node]) -> Iterator[Node]:
    """Yields each node, then all that is written inside it."""
    for node in nodes:
        yield node
        yield from walk(node.children)


def _kind_of(node: Any) -> str:
    if isinstance(node, Node):
        return node.kind
    return str(respell(node.get("kind", DEFAULT_KIND))) if isinstance(node, dict) else DEFAULT_KIND


def _tag_of(node: Any) -> str:
    return KIND_TAG + _kind_of(node)


def _id_from(label: str) -> str:
    words = "-".join(re.findall(r"[^\W_]+", label.lower()))
    return words if 0 < len(words) <= 40 else f"{words[:32]}-{digest(label)[:6]}".lstrip("-")
