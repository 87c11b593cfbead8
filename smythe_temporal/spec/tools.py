"""How a graph names an MCP server, and what the engine knows of a tool."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from smythe_temporal.spec.base import Frozen, digest, respell
from smythe_temporal.spec.errors import SmytheError
from smythe_temporal.spec.provider import Image, ToolSpec

VARIABLE = re.compile(r"\$\{([^}]*)\}")
_PORTABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_BOOLEANS = {"true", "false", "yes", "no", "on", "off"}


def _transport(word: Any) -> Any:
    word = respell(word)
    return "http" if word in ("streamable_http", "streamablehttp", "https") else word


def _several(value: Any) -> Any:
    return () if value is None else (value,) if isinstance(value, str | int | float) else value


def _all_or_several(value: Any) -> Any:
    if value == "*" or value == ["*"]:
        return True
    is_boolean = isinstance(value, bool) or (isinstance(value, str) and value.lower() in _BOOLEANS)
    return value if is_boolean else _several(value)


def _word(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


_Words = Annotated[tuple[Annotated[str, BeforeValidator(_word)], ...], BeforeValidator(_several)]
_Selection = Annotated[bool | tuple[str, ...], BeforeValidator(_all_or_several)]


class MCPServerSpec(Frozen):
    """With no `command` or `url`, it refers to a server that the worker was started with."""

    always_hashed = frozenset(
        {"transport", "command", "args", "url", "headers", "allowed_tools", "needs_approval"}
        | {"idempotent", "env_passthrough", "of_agent"}
    )

    name: str = Field(min_length=1)
    transport: Annotated[Literal["stdio", "http"] | None, BeforeValidator(_transport)] = None
    """Follows from `command` or `url` when left out."""
    command: str | None = None
    args: _Words = ()
    url: str | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    """Sent with each HTTP request. `${NAME}` is a variable of `env_passthrough`."""
    allowed_tools: _Words | None = None
    """The only tools that the model is offered; all of the server's when left out."""
    needs_approval: _Selection = False
    """The tools whose every call waits for a person, or true for all."""
    approvers: _Words = Field(default=(), exclude_if=lambda names: not names)
    """The only people who may approve its calls. With no `needs_approval`, all need approval."""
    idempotent: _Selection = False
    """The tools that are safe to call again when an outcome is unknown, or true for all."""
    env_passthrough: _Words = ()
    """Names of the worker's environment variables that the server may have.

    With a `url` and no `headers`, the one variable is sent as a bearer token.
    """

    of_agent: SkipJsonSchema[str | None] = None
    """The registered agent whose server this refers to. Its address stays out of history."""

    @property
    def is_reference(self) -> bool:
        """Whether it only names a server that the worker has."""
        return not (self.command or self.url)

    @property
    def gated(self) -> bool | tuple[str, ...]:
        """The tools whose calls wait for a person, or true for all."""
        return self.needs_approval or bool(self.approvers)

    @model_validator(mode="after")
    def _one_address(self) -> Self:
        if self.command and self.url:
            raise ValueError("give either `command` or `url`, not both")
        if not self.command and (self.transport == "stdio" or self.args):
            raise ValueError("a stdio server needs a `command`")
        if not self.url and (self.transport == "http" or self.headers):
            raise ValueError("an http server needs a `url`")
        if self.url and not self.url.lower().startswith(("http://", "https://")):
            raise ValueError("`url` must start with http:// or https://")
        return self

    @model_validator(mode="after")
    def _variables_have_a_use(self) -> Self:
        if self.is_reference and self.env_passthrough:
            raise ValueError("`env_passthrough` belongs beside the server's `command` or `url`")
        if self.url and not self.headers and len(self.env_passthrough) > 1:
            raise ValueError("say in `headers` where each variable goes, as in `X-Key: ${NAME}`")
        for name in VARIABLE.findall(" ".join(self.headers.values())):
            if name not in self.env_passthrough:
                raise ValueError(f"`headers` uses ${{{name}}}: add {name} to `env_passthrough`")
        return self


class Declaration(Frozen):
    """What a worker says of a tool, an activity or a market callable."""

    read_only: bool = False
    """It changes nothing outside the run."""
    idempotent: bool = False
    """It is safe to call again when its outcome is unknown. Whatever is read-only is."""
    needs_approval: bool = False
    """Each call waits for a person."""
    approvers: tuple[str, ...] = ()
    """The only people who may approve a call. Anyone may, when it is empty."""


class OfferedTool(Declaration):
    """A tool as the worker lists it."""

    spec: ToolSpec
    """As the model sees it, under a name that every provider accepts."""
    server: str | None = None
    """None for a Python tool."""
    name: str
    """The tool's own name, on its server or in the worker."""


class ToolOutput(Frozen):
    """What a tool returned."""

    text: str = ""
    images: tuple[Image, ...] = ()
    is_error: bool = False
    session: str | None = None
    """Differs between two calls if the server was connected to anew. None with no server."""


class ToolNotSent(SmytheError):
    """The server could not be started or reached, so the call is sure to have had no effect."""


class ToolOutcomeUnknown(SmytheError):
    """The call began but no result came, so it may have had its effect."""


def portable_name(server: str | None, tool: str) -> str:
    """The name that the model sees. It depends on no other tool, so it never changes."""
    plain = tool if server is None else f"{server}__{tool}"
    # Splitting at the first `__` must give the pair back, or two pairs could share the name.
    unambiguous = "__" not in (tool if server is None else f"{server}_")
    if unambiguous and _PORTABLE.fullmatch(plain):
        return plain
    short = tool if server is None else f"{server[:20]}__{tool}"
    stem = re.sub(r"[^A-Za-z0-9_-]|^(?=[0-9-])", "_", short)
    return f"{stem[:55]}_{digest(server, tool)[:8]}"
