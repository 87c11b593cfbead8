"""How a graph names an MCP server, and what the engine knows of a tool."""

from typing import Literal, Self

from pydantic import Field, model_validator

from smythe_temporal.spec.base import Frozen
from smythe_temporal.spec.provider import ToolSpec


class MCPServerSpec(Frozen):
    """With only a `name`, it refers to a server that the worker was started with."""

    name: str = Field(min_length=1)
    transport: Literal["stdio", "http"] | None = None
    """Follows from `command` or `url` when left out."""
    command: str | None = None
    args: tuple[str, ...] = ()
    url: str | None = None
    allowed_tools: tuple[str, ...] | None = None
    """The only tools that the model is offered; all of the server's when left out."""
    needs_approval: bool | tuple[str, ...] = False
    """The tools whose every call waits for a person, or true for all."""
    idempotent: bool | tuple[str, ...] = False
    """The tools that are safe to call again when an outcome is unknown, or true for all."""
    env_passthrough: tuple[str, ...] = ()
    """Names of the worker's environment variables that the server may have."""

    @model_validator(mode="after")
    def _one_address(self) -> Self:
        if self.command and self.url:
            raise ValueError("give either `command` or `url`, not both")
        if self.transport == "stdio" and not self.command:
            raise ValueError("a stdio server needs a `command`")
        if self.transport == "http" and not self.url:
            raise ValueError("an http server needs a `url`")
        return self


class OfferedTool(Frozen):
    spec: ToolSpec
    """As the model sees it, under a name that every provider accepts."""
    server: str | None = None
    """None for a Python tool."""
    name: str
    """The tool's own name, on its server or in the worker."""
    read_only: bool = False
    idempotent: bool = False
    needs_approval: bool = False
