"""The steps that list, call and close the tools that a worker holds."""

from smythe_temporal.spec.base import Frozen, Model
from smythe_temporal.spec.steps import Output, Step
from smythe_temporal.spec.tools import Declaration, MCPServerSpec
from smythe_temporal.spec.values import Ref, Value

PART_CHARS = 24_000
"""As much of one result as a model is shown at once."""


class ToolSources(Frozen):
    """What one agent may use."""

    session: str
    """Tells this node's connections from all others."""
    tools: list[str] = []
    servers: list[MCPServerSpec] = []
    skills: list[str] = []
    room: Ref | None = None

    @property
    def has_tools(self) -> bool:
        return bool(self.tools or self.servers or self.skills or self.room)


class Tool(Declaration):
    """A tool as the workflow knows it."""

    name: str
    """Its own, which may not be the one that the model sees."""
    server: str | None = None


class ToolListing(Model):
    specs: Value
    tools: dict[str, Tool]
    """By the name that the model sees."""
    notes: Value = ""
    """For the system prompt."""
    worker: str | None = None
    """The queue of the worker that now holds the sessions, on a fleet."""


class ListTools(Step[ToolListing]):
    activity = "smythe.list_tools"
    returns = ToolListing

    kit: ToolSources


class ToolReply(Output):
    is_error: bool = False
    whole: Ref | None = None
    """Set where `text` is only the start of it."""
    session: str | None = None
    worker: str | None = None


def key_of(whole: Ref) -> str:
    """What a model gives to `gather` for the rest of a result that was cut."""
    return f"key-{whole.ref[:10]}"


class ToolStep(Step[ToolReply]):
    activity = "smythe.tool"
    returns = ToolReply

    kit: ToolSources
    tool: Tool
    arguments: Value
    timeout_s: float
    idempotency_key: str
    worker: str | None = None

    @property
    def summary(self) -> str:
        return "__".join(filter(None, (self.tool.server, self.tool.name)))

    @property
    def details(self) -> Value:
        return self.arguments

    @property
    def acts(self) -> bool:
        return not self.tool.read_only

    @property
    def repeatable(self) -> bool:
        return self.tool.idempotent

    @property
    def task_queue(self) -> str | None:
        return self.worker


class CloseTools(Step[Output]):
    activity = "smythe.close_tools"
    returns = Output

    session: str
    worker: str | None = None

    @property
    def task_queue(self) -> str | None:
        return self.worker


class ReadPart(Step[Output]):
    activity = "smythe.read_part"
    returns = Output

    value: Value
    offset: int
