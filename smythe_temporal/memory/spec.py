"""What memory holds and whose it is, how a node uses it, and the steps around a node's answer."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field, model_validator

from smythe_temporal.spec.base import Frozen, Model, Seconds, View
from smythe_temporal.spec.errors import BadInput, did_you_mean
from smythe_temporal.spec.steps import Step, Transcript
from smythe_temporal.spec.values import Input, Value

Layer = Literal["working", "episodic", "semantic", "procedural", "prospective"]
LAYERS: tuple[Layer, ...] = get_args(Layer)

BYTES_PER_TOKEN = 3
"""Fewer than in English, and about what other scripts take."""
LONGEST_TEXT = 100_000
LARGEST_PROPERTIES = 8_000
_MOST_BRACKETS = 100
TURN_ID, TURN_NODE = "[0-9a-f]{12}", "reply"
"""The pattern of the id of a `MemoryAgent`'s run, and that run's only node."""
ASSOCIATED = "ASSOCIATED"
GENERIC = (ASSOCIATED, "LINKED_SEMANTIC", "LINKED_EPISODIC")
"""Relationships that say only that two facts belong together."""

SOUL = "SOUL"
"""The label of the fact that says who the business is."""

TypeName = Literal["str", "int", "float", "bool", "list", "dict"]

OWN_MEMORY = "memory.txt"
"""A file among a run's values: where it wrote memories, if that was not in SMYTHE_DATABASE."""


def storable(text: str) -> str:
    """Returns the text without what a database would refuse.

    PostgreSQL takes no NUL, and neither database half of a surrogate pair.
    """
    return text.replace("\0", "").encode(errors="replace").decode()


def tokens_in(text: str) -> int:
    """Estimates the tokens of a text from its bytes."""
    return -(-len(text.encode(errors="replace")) // BYTES_PER_TOKEN)


def folded(label: str) -> str:
    """Returns a label as it is compared, so that `Business name` and `business_name` are one."""
    return " ".join(label.casefold().replace("_", " ").split())


def _printable(name: str) -> str:
    if not name.isprintable() or name != name.strip():
        raise ValueError("should be printable, with no space at either end")
    return name


def _one_line(label: str) -> str:
    return " ".join(storable(label).split())


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("should not be blank")
    return text


def _with_zone(moment: datetime) -> datetime:
    if not 1 < moment.year < 9999:
        raise ValueError("should be between the years 2 and 9998")
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _small_json(properties: dict[str, Any]) -> dict[str, Any]:
    try:
        text = storable(json.dumps(properties, ensure_ascii=False, allow_nan=False))
    except (TypeError, RecursionError):
        raise ValueError("should hold only what JSON can") from None
    if len(text) > LARGEST_PROPERTIES or text.count("[") + text.count("{") > _MOST_BRACKETS:
        raise ValueError(
            f"should be at most {LARGEST_PROPERTIES} characters of JSON, "
            f"with {_MOST_BRACKETS} lists and objects"
        )
    return dict(json.loads(text))


def _shouted(relationship: str) -> str:
    return re.sub(r"[\s-]+", "_", relationship).upper()[:200] or ASSOCIATED


Name = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_printable)]
Caption = Annotated[str, Field(max_length=200), AfterValidator(_one_line)]
Label = Annotated[Caption, AfterValidator(_filled)]
Text = Annotated[
    str,
    Field(max_length=LONGEST_TEXT),
    BeforeValidator(lambda text: storable(text) if isinstance(text, str) else text),
]
Statement = Annotated[Text, AfterValidator(_filled)]
Moment = Annotated[datetime, AfterValidator(_with_zone)]
"""A time without a zone is taken as UTC."""
Properties = Annotated[dict[str, Any], AfterValidator(_small_json)]
_TEXT = AliasChoices("text", "content")
_LABEL = AliasChoices("label", "name")


class TenantScope(Frozen):
    """The owner of a memory. A tenant and each of its sub-tenants have one of their own."""

    tenant_id: Name
    """The tenant's name."""
    sub_tenant_id: Name | None = None
    """A part of the tenant, such as one user or one company."""
    namespace: Name | None = None
    """Another name for `sub_tenant_id`."""

    @model_validator(mode="before")
    @classmethod
    def _one_name(cls, given: Any) -> Any:
        if isinstance(given, str):
            tenant, slash, rest = given.partition("/")
            given = {"tenant_id": tenant, "sub_tenant_id": rest if slash else None}
        if not isinstance(given, dict):
            return given
        names = [given[key] for key in ("sub_tenant_id", "namespace") if given.get(key) is not None]
        if names and names[0] != names[-1]:
            raise ValueError("should have the same sub_tenant_id and namespace, or one of them")
        return {**given, "sub_tenant_id": names[0], "namespace": names[0]} if names else given

    @property
    def path(self) -> str:
        """The scope as a run names its tenant: `TENANT` or `TENANT/SUB_TENANT`."""
        if "/" in self.tenant_id:
            raise BadInput(
                f"The tenant {self.tenant_id!r} would pass for a sub-tenant. Drop the /."
            )
        return "/".join(filter(None, [self.tenant_id, self.sub_tenant_id]))


Scope = TenantScope | str
"""A string is `TENANT` or `TENANT/SUB_TENANT`."""


class Entry(Frozen):
    """One thing that memory holds: a message, an event, a fact, a skill or a reminder."""

    id: str
    """The id that `forget` takes."""
    layer: Layer
    """Which of the five layers holds it."""
    text: str
    """What it says."""
    label: str = ""
    """The name under which a newer fact, skill or reminder supersedes it."""
    properties: dict[str, Any] = {}
    """Its details, as JSON values."""
    at: datetime
    """When it happened or was written."""
    due_at: datetime | None = None
    """When a reminder is due."""
    session_id: str = ""
    """The conversation that it comes from, if any."""
    source: str = ""
    """The run and node that wrote it, as `RUN/NODE`."""
    state: Literal["current", "superseded", "fired", "cancelled", "withdrawn", "rejected"] = (
        "current"
    )
    """Only a `current` entry is recalled.

    `withdrawn` is of an answer that was sent back, and `rejected` of one that a gate rejected.
    """
    score: float = 0
    """After a recall: 1 for the best entry, and less for the others."""


class UpsertNode(Frozen):
    """A fact. It supersedes an older one of its label, and keeps the properties it leaves out."""

    op: Literal["upsert_node"] = "upsert_node"
    label: Label = Field(validation_alias=_LABEL)
    text: Text = Field(default="", validation_alias=_TEXT)
    properties: Properties = {}

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.text.strip() and not self.properties:
            raise ValueError("needs `text` or `properties`")
        return self


class CreateEdge(Frozen):
    """A link between the facts of two labels, which outlasts any version of them."""

    op: Literal["create_edge"] = "create_edge"
    source: Label
    relationship: Annotated[Caption, AfterValidator(_shouted)] = ASSOCIATED
    target: Label

    @model_validator(mode="after")
    def _has_two_ends(self) -> Self:
        if folded(self.source) == folded(self.target):
            raise ValueError("needs two different labels")
        return self


class CreateEvent(Frozen):
    """Something that happened, which nothing supersedes."""

    op: Literal["create_event"] = "create_event"
    text: Statement = Field(validation_alias=_TEXT)
    label: Caption = ""
    at: Moment | None = None
    properties: Properties = {}


class RegisterSkill(Frozen):
    """A way of working that is worth repeating, with the tools that it takes."""

    op: Literal["register_skill"] = "register_skill"
    label: Label = Field(validation_alias=_LABEL)
    text: Statement = Field(validation_alias=_TEXT)
    tools: Annotated[list[Label], Field(max_length=30)] = []


class SetTrigger(Frozen):
    """A reminder for the first turn that comes after `due_at` and has all the words of `when`."""

    op: Literal["set_trigger"] = "set_trigger"
    text: Statement = Field(validation_alias=_TEXT)
    label: Caption = Field(default="", validation_alias=_LABEL)
    due_at: Moment | None = None
    when: Caption = ""


class CancelTrigger(Frozen):
    """The withdrawal of the reminder that has this label."""

    op: Literal["cancel_trigger"] = "cancel_trigger"
    label: Label = Field(validation_alias=_LABEL)


Operation = UpsertNode | CreateEdge | CreateEvent | RegisterSkill | SetTrigger | CancelTrigger
OPERATIONS: dict[str, tuple[type[Operation], Layer]] = {
    "upsert_node": (UpsertNode, "semantic"),
    "create_edge": (CreateEdge, "semantic"),
    "create_event": (CreateEvent, "episodic"),
    "register_skill": (RegisterSkill, "procedural"),
    "set_trigger": (SetTrigger, "prospective"),
    "cancel_trigger": (CancelTrigger, "prospective"),
}


class Link(Frozen):
    """A relationship between two recalled facts, by their labels."""

    source: str
    relationship: str
    target: str


class Recollection(Frozen):
    """The entries that a query recalled, and how they hang together."""

    entries: list[Entry] = []
    """The entries, the best first."""
    links: list[Link] = []
    """The links between them."""
    paths: list[tuple[str, str]] = []
    """For each entry that another one lifted, the names of both."""

    @property
    def activation_log(self) -> dict[str, Any]:
        """The entries' scores, the paths that led to them, and their generic links."""
        scores = {name_of(entry): entry.score for entry in reversed(self.entries)}
        ranked = sorted(scores.items(), key=lambda item: -item[1])
        generic = [link for link in self.links if link.relationship in GENERIC]
        return {
            "activated_nodes": [{"name": name, "score": score} for name, score in ranked],
            "inference_paths": [list(path) for path in self.paths],
            "pending_connections": [
                {**link.model_dump(), "status": "PENDING CONSOLIDATION"} for link in generic
            ],
        }


def name_of(entry: Entry) -> str:
    """Returns an entry's label, or the start of its text where the label does not name it."""
    named = entry.label and entry.layer != "episodic"
    return entry.label if named else " ".join(entry.text[:80].split())


class Threshold(Frozen):
    """The range in which a watched figure should stay. A bare number is its `max`."""

    min: float | None = None
    """The least that raises no alert."""
    max: float | None = None
    """The most that raises no alert."""

    @model_validator(mode="before")
    @classmethod
    def _a_number_is_a_ceiling(cls, given: Any) -> Any:
        return {"max": given} if isinstance(given, int | float) else given

    def breach(self, value: float) -> str | None:
        """Says how a value is out of range, or returns None."""
        if self.max is not None and value > self.max:
            return f"above {self.max:,.12g}"
        return f"below {self.min:,.12g}" if self.min is not None and value < self.min else None


class MonitoringBlueprint(Frozen):
    """The figures that a domain watches."""

    thresholds: dict[Label, Threshold] = {}
    """The range of each figure, by the name of a fact's property."""
    check_interval_s: Seconds | None = None
    """A figure that is older than this is asked for again."""


class DomainTemplate(Frozen):
    """What one kind of business wants its agent to know, ask for and watch."""

    name: Label
    """The domain's name, which the model is told."""
    instructions: str = Field(default="", max_length=20_000)
    """Text for the system prompt."""
    required_labels: tuple[Label, ...] = ()
    """The facts to keep. `MENU` is met by a fact labelled `MENU`, or `MENU: anything`."""
    onboarding_checklist: tuple[Label, ...] = ()
    """What to ask for. An item is met by a fact that has it as its label or as a property."""
    soul_schema: dict[Label, TypeName] = {}
    """The properties of the fact labelled SOUL."""
    monitoring: MonitoringBlueprint = MonitoringBlueprint()
    """The figures to watch."""

    def check_soul(self, properties: Mapping[str, Any]) -> None:
        """Raises `BadInput` unless the properties fit `soul_schema`."""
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
    """The settings for what a turn recalls and what it writes."""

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
    """The layers that are read and written."""
    enable_hms_prompt: bool = False
    """All nine sections of the system prompt, and not just those that the turn needs."""
    recall_limit: int = Field(default=20, ge=1, le=200)
    """The most matches that a turn is shown."""
    token_budget: int = Field(default=2000, ge=100, le=200_000)
    """The most tokens for everything that is recalled."""
    history_token_budget: int = Field(default=8000, ge=0, le=1_000_000)
    """The most tokens for the latest messages of a session."""
    domain: DomainTemplate | None = None
    """What the business wants its agent to know, ask for and watch."""

    @classmethod
    def with_defaults(cls, **settings: Any) -> Self:
        """Returns the default settings, with any that are given in their place."""
        return cls(**settings)


class ChatMessage(Frozen):
    """One earlier message of a conversation."""

    role: Literal["user", "assistant"]
    """Who said it."""
    content: Text
    """What was said."""


def latest(messages: Sequence[ChatMessage], tokens: int) -> list[ChatMessage]:
    """Returns as many of the latest messages as fit, starting with one of the user's."""
    kept: list[ChatMessage] = []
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
    history: tuple[ChatMessage, ...] | None = None
    """Earlier messages, in place of those that the session holds."""

    @model_validator(mode="after")
    def _history_is_a_conversation(self) -> Self:
        if self.history is not None and self.session_id is None:
            raise ValueError("needs a `session_id` to go with `history`")
        return self


class MemoryTurn(Frozen):
    """What every memory step knows of the turn that it serves."""

    scope: str
    """`TENANT` or `TENANT/SUB_TENANT`."""
    session_id: str | None = None
    config: MemoryConfig
    asked: list[Value]
    goal: list[Value] = []
    extracts: bool
    """False where the reply is JSON or an image, which cannot hold a block."""
    revision: int = 0


class Reported(Model):
    """The result of a memory step, with its report."""

    report: Value
    """JSON, for the caller. The workflow does not read it."""


class Hydration(Reported):
    """The result of `Hydrate`: what memory adds to the model's request."""

    at: datetime
    system: Value
    inputs: list[Input] = []
    history: Value | None = None
    routed_tools: Value | None = None
    """Set where some tools are left out."""
    fired: list[str] = []
    recalled: Value = "[]"
    """A JSON list of the ids of the entries that the model is shown."""


class Hydrate(Step[Hydration]):
    """The step that recalls, before a node answers."""

    activity = "smythe.hydrate"
    returns = Hydration

    turn: MemoryTurn
    history: tuple[ChatMessage, ...] | None = None
    tools: Value = "[]"
    optional_tools: list[str] = []
    persona_bytes: int = 0


class Extracted(Reported):
    """The result of `Extract`: the reply without its blocks."""

    text: Value


class Extract(Step[Extracted]):
    """The step that takes a model's memory operations out of its reply."""

    activity = "smythe.extract"
    returns = Extracted

    config: MemoryConfig
    text: Value
    transcript: Transcript | None = None


class Consolidate(Step[Reported]):
    """The step that writes a turn to memory, after a node has answered."""

    activity = "smythe.consolidate"
    returns = Reported

    turn: MemoryTurn
    key: str
    at: datetime
    """When the turn began, so that one that is finished late supersedes nothing newer."""
    answer: Value
    extraction: Value = "{}"
    fired: list[str] = []
    recalled: Value = "[]"
    revised: bool = False


class Withdrawn(Model):
    """The result of `Withdraw`, which has nothing to tell."""


class Withdraw(Step[Withdrawn]):
    """The step that takes out of memory what each node wrote before that revision of it."""

    activity = "smythe.withdraw"
    returns = Withdrawn

    revisions: dict[str, int]


class Routing(View):
    """The tools that a turn is offered at first."""

    offered: list[str]
    """The names of those that the model sees."""
    left_out: list[str]
    """The names of those that it gets only by calling `more_tools`."""
    skills: list[str]
    """The labels of the recalled skills that decided this."""


class TokenBudget(View):
    """The estimated tokens that memory took and saved in one turn."""

    budget: int
    """The config's `token_budget`."""
    recalled_tokens: int
    """How much of it was used."""
    entries_left_out: int
    """How many entries did not fit."""
    system_prompt_tokens: int
    """The size of the system prompt."""
    tool_tokens_saved: int
    """The size of the tools that were left out."""


class HydrationReport(View):
    """What a turn recalled."""

    entry_ids: list[str] = []
    """The ids of the entries that the model was shown."""
    activation_log: dict[str, Any] = {}
    """Their scores, and which entry led to which."""
    graph_edges: list[Link] = []
    """The links between them."""
    history: list[ChatMessage] = []
    """The earlier messages that the model was shown."""
    routing: Routing | None = None
    """The choice of tools, if one was made."""
    tokens: TokenBudget
    """What it all took."""


class ExtractionReport(View):
    """The sound operations of a reply, and why each of the others was refused."""

    operations: list[dict[str, Any]] = []
    refused: list[str] = []


class ConsolidationReport(View):
    """What a turn wrote to memory."""

    operations: int = 0
    """How many operations were made."""
    triggers_fired: int = 0
    """How many reminders the turn used up."""
    refused: list[str] = []
    """Why the turn was not kept, if it was not."""
    alerts: list[str] = []
    """What the domain's monitoring reports now."""


class Retractions(Model):
    """Which of a run's answers do not stand at its close, so that memory gives them to no other."""

    sent_back: dict[str, int] = {}
    """The nodes that have not answered since, each with its revision."""
    rejected: list[str] = []
    reinstate: bool = False
    """The run has completed after a resume, so what a gate had rejected stands after all."""
