"""What memory holds, whose it is, and the operations that change it."""

import json
import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field, model_validator

from smythe_temporal.spec.base import Frozen
from smythe_temporal.spec.errors import BadInput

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


def storable(text: str) -> str:
    """PostgreSQL takes no NUL, and neither database half of a surrogate pair."""
    return text.replace("\0", "").encode(errors="replace").decode()


def tokens_in(text: str) -> int:
    return -(-len(text.encode(errors="replace")) // BYTES_PER_TOKEN)


def folded(label: str) -> str:
    """`Business name` and `business_name` are one label."""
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
    """Whose memory it is. A tenant and each of its sub-tenants have one of their own."""

    tenant_id: Name
    sub_tenant_id: Name | None = None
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
        """As a run names its tenant."""
        if "/" in self.tenant_id:
            raise BadInput(
                f"The tenant {self.tenant_id!r} would pass for a sub-tenant. Drop the /."
            )
        return "/".join(filter(None, [self.tenant_id, self.sub_tenant_id]))


Scope = TenantScope | str
"""A string is `TENANT` or `TENANT/SUB_TENANT`."""


class Entry(Frozen):
    id: str
    layer: Layer
    text: str
    label: str = ""
    properties: dict[str, Any] = {}
    at: datetime
    due_at: datetime | None = None
    session_id: str = ""
    source: str = ""
    """The run and node that wrote it, as `RUN/NODE`."""
    state: Literal["current", "superseded", "fired", "cancelled", "withdrawn", "rejected"] = (
        "current"
    )
    """The last two are of an answer that was sent back, and of one that a gate rejected."""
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
    op: Literal["create_event"] = "create_event"
    text: Statement = Field(validation_alias=_TEXT)
    label: Caption = ""
    at: Moment | None = None
    properties: Properties = {}


class RegisterSkill(Frozen):
    op: Literal["register_skill"] = "register_skill"
    label: Label = Field(validation_alias=_LABEL)
    text: Statement = Field(validation_alias=_TEXT)
    tools: Annotated[list[Label], Field(max_length=30)] = []


class SetTrigger(Frozen):
    """Reaches the first turn that comes after `due_at` and has all the words of `when`."""

    op: Literal["set_trigger"] = "set_trigger"
    text: Statement = Field(validation_alias=_TEXT)
    label: Caption = Field(default="", validation_alias=_LABEL)
    due_at: Moment | None = None
    when: Caption = ""


class CancelTrigger(Frozen):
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
    source: str
    relationship: str
    target: str


class Recollection(Frozen):
    entries: list[Entry] = []
    links: list[Link] = []
    """Those between the entries."""
    paths: list[tuple[str, str]] = []
    """For each entry that another one lifted, the names of both."""

    @property
    def activation_log(self) -> dict[str, Any]:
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
    named = entry.label and entry.layer != "episodic"
    return entry.label if named else " ".join(entry.text[:80].split())
