"""How a node uses memory, and what a business wants its agent to know."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from smythe_temporal.memory.spec import LAYERS, Label, Layer, Name, Text, tokens_in
from smythe_temporal.spec.base import Frozen, Seconds
from smythe_temporal.spec.errors import BadInput, did_you_mean

SOUL = "SOUL"
"""The label of the fact that says who the business is."""

TypeName = Literal["str", "int", "float", "bool", "list", "dict"]


class Threshold(Frozen):
    min: float | None = None
    max: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _a_number_is_a_ceiling(cls, given: Any) -> Any:
        return {"max": given} if isinstance(given, int | float) else given

    def breach(self, value: float) -> str | None:
        if self.max is not None and value > self.max:
            return f"above {self.max:,.12g}"
        return f"below {self.min:,.12g}" if self.min is not None and value < self.min else None


class MonitoringBlueprint(Frozen):
    thresholds: dict[Label, Threshold] = {}
    """By the name of a fact's property."""
    check_interval_s: Seconds | None = None
    """A figure that is older than this is asked for again."""


class DomainTemplate(Frozen):
    name: Label
    instructions: str = Field(default="", max_length=20_000)
    required_labels: tuple[Label, ...] = ()
    """`MENU` is met by a fact labelled `MENU`, or `MENU: anything`."""
    onboarding_checklist: tuple[Label, ...] = ()
    """An item is met by a fact that has it as its label, or as the name of a property."""
    soul_schema: dict[Label, TypeName] = {}
    """The properties of the fact labelled SOUL."""
    monitoring: MonitoringBlueprint = MonitoringBlueprint()

    def check_soul(self, properties: Mapping[str, Any]) -> None:
        for name, value in properties.items() if self.soul_schema else ():
            if (wanted := self.soul_schema.get(name)) is None:
                hint = did_you_mean(name, self.soul_schema)
                raise BadInput(f"{SOUL} has no property {name!r}.{hint}")
            found = type(value).__name__
            if value is not None and found != wanted and (found, wanted) != ("int", "float"):
                raise BadInput(f"{SOUL}.{name} should be {wanted}; got {repr(value)[:80]}.")


class Missing(Frozen):
    """What a domain asks for and memory does not hold yet."""

    labels: list[str] = []
    checklist: list[str] = []
    soul_fields: list[str] = []

    def __bool__(self) -> bool:
        return bool(self.labels or self.checklist or self.soul_fields)


class MemoryConfig(Frozen):
    auto_hydrate: bool = True
    """Recall before answering."""
    auto_consolidate: bool = True
    """Write the turn, and the operations that the model asks for."""
    lazy_tooling: bool = True
    """When a recalled skill names tools, leave out those that the request has no use for."""
    streaming_enabled: bool = True
    """Allow `MemoryAgent.stream` and its two variants."""
    spreading_activation: bool = True
    """Also recall what is linked to a match, and the turns around it."""
    enabled_layers: tuple[Layer, ...] = LAYERS
    """Those that are read and written."""
    enable_hms_prompt: bool = False
    """All nine sections of the system prompt, and not just those that the turn needs."""
    recall_limit: int = Field(default=20, ge=1, le=200)
    token_budget: int = Field(default=2000, ge=100, le=200_000)
    """For everything that is recalled."""
    history_token_budget: int = Field(default=8000, ge=0, le=1_000_000)
    """For the latest messages of a session."""
    domain: DomainTemplate | None = None


class Said(Frozen):
    role: Literal["user", "assistant"]
    content: Text


def latest(messages: Sequence[Said], tokens: int) -> list[Said]:
    """As many as fit, starting with one of the user's."""
    kept: list[Said] = []
    for message in reversed(messages):
        if (tokens := tokens - tokens_in(message.content)) < 0:
            break
        kept += [message] if message.content.strip() else []
    while kept and kept[-1].role != "user":
        kept.pop()
    return kept[::-1]


class NodeMemory(MemoryConfig):
    """A node's `memory`. The tenant is the run's, so a graph cannot reach another's."""

    sub_tenant_id: Name | None = None
    """A memory of its own within the tenant's, such as `${company}`."""
    session_id: Name | None = None
    """Makes the node a turn of this conversation."""
    history: tuple[Said, ...] | None = None
    """Earlier messages, in place of those that the session holds."""

    @model_validator(mode="after")
    def _history_is_a_conversation(self) -> Self:
        if self.history is not None and self.session_id is None:
            raise ValueError("needs a `session_id` to go with `history`")
        return self
