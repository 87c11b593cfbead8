"""Who does the work."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from smythe_temporal.spec.base import Model, Names
from smythe_temporal.spec.tools import MCPServerSpec


def _servers(value: Any) -> Any:
    """A list of servers or names, one of them alone, or a mapping from names to the rest."""
    if isinstance(value, dict) and all(isinstance(v, dict | None) for v in value.values()):
        return [{"name": name, **(rest or {})} for name, rest in value.items()]
    items = value if isinstance(value, list | tuple) else [] if value is None else [value]
    return [{"name": item} if isinstance(item, str) else item for item in items]


def _distinct(servers: list[MCPServerSpec]) -> list[MCPServerSpec]:
    names = [server.name for server in servers]
    if len(set(names)) < len(names):
        raise ValueError(f"names {max(names, key=names.count)!r} twice: rename or remove one")
    return servers


Servers = Annotated[
    list[MCPServerSpec],
    BeforeValidator(_servers, json_schema_input_type=list[MCPServerSpec | str]),
    AfterValidator(_distinct),
]


class AgentProfile(Model):
    """An agent: its name, its system prompt, its model and what it may use."""

    name: str = Field(min_length=1)
    persona: str = ""
    """The system prompt."""
    capabilities: Names = []
    model: str | None = None
    tools: Names = []
    """Names of Python tools that the worker was given, and of `think`, `merge` and `transform`."""
    skills: Names | None = None
    """Names of skills. All that the worker has when left out or `"*"`; none for `[]`."""
    mcp_servers: Servers = []
    """Servers written out, or names of those that the worker was given."""


class Agent(Model):
    """An agent as a `Registry` holds it."""

    profile: AgentProfile

    @property
    def id(self) -> str:
        """The agent's name."""
        return self.profile.name
