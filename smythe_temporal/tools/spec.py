"""The steps that list, call and close the tools that a worker holds."""

from smythe_temporal.spec.base import Frozen, Model
from smythe_temporal.spec.steps import Output, Step
from smythe_temporal.spec.tools import Declaration, MCPServerSpec
from smythe_temporal.spec.values import Ref, Value

PART_CHARS = 24_000
"""As much of one result as a model is shown at once."""


class ToolSources(Frozen):
    """Where one agent's tools come from: functions, MCP servers, skills and a data room."""

    session: str
    """Tells this node's connections from all others."""
    tools: list[str] = []
    servers: list[MCPServerSpec] = []
    skills: list[str] = []
    room: Ref | None = None

    @property
    def has_tools(self) -> bool:
        """Whether any of them gives a tool."""
        return bool(self.tools or self.servers or self.skills or self.room)


class Tool(Declaration):
    """A tool as the workflow knows it."""

    name: str
    """Its own, which may not be the one that the model sees."""
    server: str | None = None


class ToolListing(Model):
    """The result of `ListTools`: the tools, for the model and for the workflow."""

    specs: Value
    tools: dict[str, Tool]
    """By the name that the model sees."""
    notes: Value = ""
    """For the system prompt."""
    worker: str | None = None
    """The queue of the worker that now holds the sessions, on a fleet."""


class ListTools(Step[ToolListing]):
    """The step that lists an agent's tools."""

    activity = "smythe.list_tools"
    returns = ToolListing

    kit: ToolSources


class ToolReply(Output):
    """The result of `ToolStep`: what the tool returned."""

    is_error: bool = False
    whole: Ref | None = None
    """Set where `text` is only the start of it."""
    session: str | None = None
    worker: str | None = None


def key_of(whole: Ref) -> str:
    """Returns what a model gives to `gather` for the rest of a result that was cut."""
    return f"key-{whole.ref[:10]}"


class ToolStep(Step[ToolReply]):
    """The step that makes one tool call."""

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
        """The tool's name, after its server's."""
        return "__".join(filter(None, (self.tool.server, self.tool.name)))

    @property
    def details(self) -> Value:
        """The call's arguments."""
        return self.arguments

    @property
    def acts(self) -> bool:
        """Whether the tool may have an effect."""
        return not self.tool.read_only

    @property
    def repeatable(self) -> bool:
        """Whether the tool is safe to call again."""
        return self.tool.idempotent

    @property
    def task_queue(self) -> str | None:
        """The queue of the worker that holds the session, if one does."""
        return self.worker


class CloseTools(Step[Output]):
    """The step that closes a node's MCP sessions."""

    activity = "smythe.close_tools"
    returns = Output

    session: str
    worker: str | None = None

    @property
    def task_queue(self) -> str | None:
        """The queue of the worker that holds the sessions."""
        return self.worker


class ReadPart(Step[Output]):
    """The step that reads on in a long text."""

    activity = "smythe.read_part"
    returns = Output

    value: Value
    offset: int
