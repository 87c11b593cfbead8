"""The tools of one agent on one node. Each call is a step, behind a gate if it needs approval."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import ValidationError

from smythe_temporal.documents.workflow import room_of
from smythe_temporal.engine.consent import Effect
from smythe_temporal.engine.context import Context
from smythe_temporal.engine.failures import NodeFailure, StepFailure
from smythe_temporal.nodes.spec import ModelNode
from smythe_temporal.spec.agents import AgentProfile
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.provider import ToolSpec
from smythe_temporal.spec.steps import ToolReturn, ToolUse
from smythe_temporal.spec.values import Value, size_of
from smythe_temporal.tools import engine_tools
from smythe_temporal.tools.engine_tools import TEXT_TOOLS, Arguments, Gather
from smythe_temporal.tools.spec import (
    CloseTools,
    ListTools,
    ReadPart,
    Tool,
    ToolListing,
    ToolReply,
    ToolSources,
    ToolStep,
    key_of,
)

A = TypeVar("A", bound=Arguments)

NEW_SESSION = "The connection to {} was lost and opened anew. Its earlier state may be gone.\n"


@dataclass
class EngineTool:
    """A tool that the workflow answers itself."""

    spec: ToolSpec
    arguments: type[Arguments]
    answer: Callable[[str, Any], Awaitable[Value]]


class KeyedTexts:
    """Texts that a model refers to by key, so that they stay out of its context."""

    def __init__(self, context: Context[ModelNode]) -> None:
        earlier = context.record.conversation
        self.values: dict[str, Value] = dict(earlier.shelf) if earlier else {}

    def put(self, value: Value) -> str:
        """Keeps a text, and returns its key, which follows from content and not from order."""
        key = f"key-{digest(value)[:10]}"
        self.values[key] = value
        return key

    def announce(self, value: Value) -> str:
        """Keeps a text, and returns what a model is told in its place."""
        return f"the result is under {self.put(value)} ({size_of(value):,} bytes)."

    def resolved(self, answer: Value) -> Value:
        """Returns the answer, or the kept text if the answer is only its key."""
        return self.values.get(answer.strip("` \n") if isinstance(answer, str) else "", answer)

    def get(self, key: str) -> Value:
        """Returns the text under a key. A `BadInput` is for the model to read."""
        if key.strip() not in self.values:
            raise BadInput(f"There is no key {key!r}. You have: {', '.join(self.values)[:2000]}")
        return self.values[key.strip()]


class Tooling:
    """The tools that one agent has on one node, and the calls that it makes to them."""

    def __init__(
        self, context: Context[ModelNode], agent: AgentProfile | None, texts: KeyedTexts
    ) -> None:
        self._context, self.texts = context, texts
        servers = agent.mcp_servers if agent else []
        if context.plan.untrusted:  # the worker adds its own word on what is safe to repeat
            servers = [each.model_copy(update={"idempotent": False}) for each in servers]
        self._sources = ToolSources(
            session=context.idempotency_key("session"),
            tools=[name for name in agent.tools if name not in TEXT_TOOLS] if agent else [],
            servers=servers,
            skills=(agent.skills or []) if agent else [],
            room=room_of(context) if context.node.docs else None,
        )
        self._own: dict[str, EngineTool] = {}
        self.listing: ToolListing | None = None
        self._worker: str | None = None
        self._sessions: dict[str, str] = {}
        self.notices: list[str] = []
        """For the model's next turn."""
        if self._sources.has_tools:
            self.add(Gather, self.gather)

    def add(
        self,
        arguments: type[A],
        answer: Callable[[str, A], Awaitable[Value]],
        spec: ToolSpec | None = None,
    ) -> None:
        """Offers a tool that the workflow answers.

        `answer` gets a key for its steps. A `BadInput` from it goes to the model.
        """
        spec = spec or engine_tools.spec_of(arguments)
        self._own[spec.name] = EngineTool(spec, arguments, answer)

    async def open(self, key: str) -> dict[str, Any]:
        """Lists the tools if need be, and returns the fields of a model step that offer them."""
        if not self.listing and self._sources.has_tools:
            self.listing = await self._context.step(f"{key}/tools", ListTools(kit=self._sources))
            self._worker = self.listing.worker
        toolsets = [self.listing.specs] if self.listing else []
        if self._own:
            toolsets.append(engine_tools.toolset([tool.spec for tool in self._own.values()]))
        return {"toolsets": toolsets, "inline_calls": list(self._own)}

    @property
    def agents_own(self) -> list[str]:
        """The offered tools that came with the agent, and not with its node or skills."""
        offered = self.listing.tools.items() if self.listing else ()
        return [name for name, tool in offered if tool.server or name in self._sources.tools]

    @property
    def notes(self) -> list[Value]:
        """What the tools add to the system prompt."""
        return [self.listing.notes] if self.listing and self.listing.notes else []

    async def close(self, key: str) -> None:
        """Closes the agent's MCP sessions."""
        if self.listing and self._sources.servers:
            with suppress(NodeFailure):  # the end of the run or an idle hour closes them too
                request = CloseTools(session=self._sources.session, worker=self._worker)
                await self._context.step(f"{key}/close", request)

    async def call(self, key: str, use: ToolUse) -> ToolReturn:
        """Makes a call that the model asked for, and returns what the model is told of it."""
        try:
            reply = await self._answer(key, use)
        except BadInput as error:
            reply = ToolReply(text=str(error), is_error=True)
        if reply.whole:
            self.texts.values[key_of(reply.whole)] = reply.whole
        return ToolReturn(
            call_id=use.id,
            name=use.name,
            text=reply.text,
            is_error=reply.is_error,
            images=reply.images,
        )

    async def gather(self, key: str, asked: Gather) -> Value:
        """Answers the `gather` tool with a part of a kept text."""
        request = ReadPart(value=self.texts.get(asked.key), offset=asked.offset)
        return (await self._context.step(key, request)).text

    async def _answer(self, key: str, use: ToolUse) -> ToolReply:
        if own := self._own.get(use.name):
            try:
                arguments = own.arguments.model_validate_json(str(use.arguments))
            except ValidationError as error:
                wrong = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
                raise BadInput(f"The arguments are not valid. {'; '.join(wrong)}") from None
            return ToolReply(text=await own.answer(key, arguments))
        tools = self.listing.tools if self.listing else {}
        if use.name not in tools:
            names = ", ".join([*tools, *self._own]) or "none"
            raise BadInput(f"Refused: you have no tool named {use.name!r}. You have: {names}.")
        return await self._on_worker(key, use, tools[use.name])

    async def _on_worker(self, key: str, use: ToolUse, tool: Tool) -> ToolReply:
        servers = [server for server in self._sources.servers if server.name == tool.server]
        request = ToolStep(
            kit=self._sources.model_copy(update={"servers": servers}),
            tool=tool,
            arguments=use.arguments,
            timeout_s=self._context.node.tool_timeout_s,
            idempotency_key=self._context.idempotency_key(key),
            worker=self._worker if servers else None,
        )
        effect = Effect(key, use.name, [use.arguments], tool, "tool_call")
        try:
            reply = await self._context.step(key, request, effect)
        except StepFailure as failure:
            if failure.outcome.status != "unsent":
                raise
            request.worker = None
            reply = await self._context.step(f"{key}/moved", request, effect)
        if tool.server and reply.session:
            if self._sessions.setdefault(tool.server, reply.session) != reply.session:
                self.notices.append(NEW_SESSION.format(tool.server))
            self._sessions[tool.server], self._worker = reply.session, reply.worker
        return reply
