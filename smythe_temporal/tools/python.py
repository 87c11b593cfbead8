"""Typed Python functions as tools."""

import asyncio
import inspect
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, TypeVar, cast, overload

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.provider import Image, ToolSpec
from smythe_temporal.spec.tools import (
    Declaration,
    OfferedTool,
    ToolOutcomeUnknown,
    ToolOutput,
    portable_name,
)
from smythe_temporal.tools.calling import describe_error, run_callable
from smythe_temporal.tools.images import viewable

F = TypeVar("F", bound=Callable[..., Any])

logger = logging.getLogger(__name__)

_OPTIONS_ATTRIBUTE = "__smythe_tool__"


@dataclass(frozen=True)
class ToolOptions:
    """What `@tool` says of a function."""

    name: str | None = None
    read_only: bool = False
    idempotent: bool = False
    needs_approval: bool = False
    approvers: Sequence[str] | str = ()

    @property
    def declaration(self) -> Declaration:
        """What the workflow is told of the function. Naming approvers asks for approval."""
        approvers = (self.approvers,) if isinstance(self.approvers, str) else tuple(self.approvers)
        return Declaration(
            read_only=self.read_only,
            idempotent=self.idempotent or self.read_only,
            needs_approval=self.needs_approval or bool(approvers),
            approvers=approvers,
        )


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    *,
    name: str | None = None,
    read_only: bool = False,
    idempotent: bool = False,
    needs_approval: bool = False,
    approvers: Sequence[str] | str = (),
) -> Callable[[F], F]: ...
def tool(function: Any = None, /, **given: Any) -> Any:
    """Says how a tool, an activity or a market's callable may be called, and leaves it as it was.

    A call whose outcome is unknown is repeated unasked only if it is `read_only` or `idempotent`.
    """
    options = ToolOptions(**given)

    def mark(function: F) -> F:
        setattr(function, _OPTIONS_ATTRIBUTE, options)
        return function

    return mark if function is None else mark(function)


class PythonTool:
    """A function as a tool, with a schema made from its signature and docstring."""

    def __init__(self, function: Callable[..., Any]) -> None:
        original = function.func if isinstance(function, partial) else function
        options = options_of(function)
        self.function = function
        self.name: str = options.name or getattr(original, "__name__", type(original).__name__)
        docstring = docstring_parser.parse(inspect.getdoc(original) or "")
        try:
            self._parameters = _parameters(function)
            self._arguments = _arguments_model(self._parameters, docstring)
            spec = _spec(self.name, self._arguments, docstring)
        except (NameError, TypeError, PydanticUserError) as error:
            raise BadInput(
                f"{self.name!r} cannot be a tool: {str(error).splitlines()[0].split('. ')[0]}. "
                "Give each parameter a name and a JSON or pydantic type that its module can see."
            ) from None
        self.offered = OfferedTool(spec=spec, name=self.name, **dict(options.declaration))

    async def call(self, arguments: Mapping[str, Any], timeout_s: float) -> ToolOutput:
        """Checks the arguments, and calls the function.

        Raises only `ToolOutcomeUnknown`: every other failure is for the model to read.
        """
        try:
            async with asyncio.timeout(timeout_s):
                return await self._attempt(arguments)
        except TimeoutError:
            raise ToolOutcomeUnknown(
                f"The tool {self.name!r} gave no result within {timeout_s:g} s. The call may have "
                "had its effect. If it needs longer, raise `tool_timeout_s`."
            ) from None

    async def _attempt(self, arguments: Mapping[str, Any]) -> ToolOutput:
        try:
            result = await run_callable(self._bind(arguments))
        except BadInput as error:
            return ToolOutput(text=str(error), is_error=True)
        except Exception as error:
            logger.info("The tool %r raised", self.name, exc_info=True)
            return ToolOutput(text=describe_error(error), is_error=True)
        try:
            if isinstance(result, Image):
                result = await asyncio.to_thread(viewable, result.data)
            return _output(result)
        except Exception as error:  # as an error, it would invite the model to call again
            why = describe_error(error)
            return ToolOutput(text=f"The call was made, but its result cannot be shown. {why}")

    def _bind(self, arguments: Mapping[str, Any]) -> Callable[[], Any]:
        try:
            checked = self._arguments.model_validate(arguments)
        except ValidationError as error:
            lines = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise BadInput("\n".join(["The arguments are not valid:", *lines])) from None
        values = {p.name: value for p, (_, value) in zip(self._parameters, checked, strict=True)}
        leading = [values.pop(p.name) for p in self._parameters if p.kind is p.POSITIONAL_ONLY]
        return partial(self.function, *leading, **values)


class _Untitled(GenerateJsonSchema):
    """Titles repeat the names, and every model call would pay for them."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def options_of(function: Any) -> ToolOptions:
    """Returns what `@tool` says: on the thing itself, inside a partial, or on its `__call__`."""
    if own := getattr(function, _OPTIONS_ATTRIBUTE, None):
        return cast(ToolOptions, own)
    if isinstance(function, partial):
        return options_of(function.func)
    return getattr(
        callable(function) and type(function).__call__, _OPTIONS_ATTRIBUTE, ToolOptions()
    )


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    # What a partial has fixed, such as a connection or a key, is not the model's to see or set.
    fixed = function.keywords if isinstance(function, partial) else {}
    parameters = inspect.signature(function, eval_str=True).parameters.values()
    if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters):
        raise TypeError("it takes *args or **kwargs")
    return [p for p in parameters if p.name not in fixed]


def _arguments_model(
    parameters: list[inspect.Parameter], docstring: docstring_parser.Docstring
) -> type[BaseModel]:
    described = {param.arg_name: param.description for param in docstring.params}
    # Numbered fields with aliases, since `schema`, `json` or `_id` cannot name a field.
    fields: dict[str, Any] = {
        f"p{index}": _field(parameter, described.get(parameter.name))
        for index, parameter in enumerate(parameters)
    }
    config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
    return create_model("Arguments", __config__=config, **fields)


def _field(parameter: inspect.Parameter, description: str | None) -> tuple[Any, Any]:
    kind = Any if parameter.annotation is parameter.empty else parameter.annotation
    default = ... if parameter.default is parameter.empty else parameter.default
    details: dict[str, Any] = {"description": description} if description else {}
    return Annotated[kind, Field(alias=parameter.name, **details)], default


def _spec(name: str, arguments: type[BaseModel], docstring: docstring_parser.Docstring) -> ToolSpec:
    schema = arguments.model_json_schema(schema_generator=_Untitled)
    del schema["title"]
    returns = docstring.returns and docstring.returns.description
    parts = (docstring.description, returns and f"Returns: {returns}")
    description = "\n".join(part.strip() for part in parts if part)
    return ToolSpec(name=portable_name(None, name), description=description, input_schema=schema)


def _output(result: Any) -> ToolOutput:
    if isinstance(result, Image):
        return ToolOutput(images=(result,))
    if not isinstance(result, str):
        result = to_json(result, bytes_mode="base64", fallback=str).decode()
    return ToolOutput(text=result)
