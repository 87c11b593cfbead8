"""An agent that recalls before it answers and learns afterwards. Each turn is a run."""

import asyncio
import logging
import secrets
import time
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any, Self, TypedDict, Unpack

from smythe_temporal.client.submission import Amount, request_for
from smythe_temporal.client.swarm import Swarm
from smythe_temporal.memory import events as typed
from smythe_temporal.memory import hooks
from smythe_temporal.memory.api import DEFAULT, Memory
from smythe_temporal.memory.embeddings import EmbeddingProvider
from smythe_temporal.memory.events import AgentRequest, AgentResponse, StreamChunk, StreamEvent
from smythe_temporal.memory.hydration import DomainFacts
from smythe_temporal.memory.spec import (
    TURN_NODE,
    ChatMessage,
    MemoryConfig,
    Missing,
    NodeMemory,
    Scope,
    TenantScope,
    latest,
)
from smythe_temporal.memory.streaming import chunks_of, text_of, typed_events
from smythe_temporal.memory.turns import TurnRunner
from smythe_temporal.runtime.connection import this_home
from smythe_temporal.spec.agents import AgentProfile
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.gates import OpenGate
from smythe_temporal.spec.graph import ExecutionGraph
from smythe_temporal.spec.node import Node
from smythe_temporal.spec.parsing import parse
from smythe_temporal.spec.provider import Provider
from smythe_temporal.spec.request import RunRequest
from smythe_temporal.spec.values import escape
from smythe_temporal.storage.database import IN_MEMORY
from smythe_temporal.worker.compiling import check_request

log = logging.getLogger(__name__)


class TurnOptions(TypedDict, total=False):
    """The keywords that every way of taking a turn accepts."""

    session_id: str | None
    history: Sequence[ChatMessage | Mapping[str, str]] | None
    callbacks: Iterable[hooks.CallbackHandler]


class MemoryAgent:
    """A conversational agent that remembers, whose every turn is a durable run.

    It connects at its first turn, and keeps a worker until it is closed or its loop ends.
    """

    def __init__(
        self,
        model_provider: Provider | None = None,
        *,
        model: str | None = None,
        config: MemoryConfig | None = None,
        persona: str = "",
        tools: Iterable[Callable[..., Any]] = (),
        memory: Memory | None = None,
        embedding_provider: EmbeddingProvider | None = None,
        enable_hms_prompt: bool | None = None,
        hook: hooks.FrameworkObservabilityHook | None = None,
        max_budget_usd: Amount | None = None,
        swarm: Swarm | None = None,
        agent: str | None = None,
        detach: bool = False,
    ) -> None:
        """`max_budget_usd` caps each turn. `agent` names one of `swarm`'s, to answer as."""
        tools = list(tools)
        if swarm and (model_provider or tools or memory or embedding_provider):
            raise BadInput("With `swarm`, give the provider, tools and memory to that Swarm.")
        if agent and persona:
            raise BadInput("With `agent`, give the persona to that agent.")
        if memory and embedding_provider:
            raise BadInput("With `memory`, give the embedding provider to that Memory.")
        if detach and (model_provider or memory or embedding_provider):
            raise BadInput("With `detach`, give the provider and memory to the workers' Swarm.")
        self.swarm = swarm or Swarm(provider=model_provider, model=model, tools=tools)
        self.memory = memory or self.swarm.toolbox.memory or Memory(embedding_provider)
        if not swarm:
            self.swarm.toolbox = replace(self.swarm.toolbox, memory=self.memory)
        self.config = parse(MemoryConfig, config or {})
        if enable_hms_prompt is not None:
            self.config = self.config.model_copy(update={"enable_hms_prompt": enable_hms_prompt})
        self._agent = agent or AgentProfile(
            name="assistant", persona=escape(persona), tools=list(self.swarm.toolbox.tools)
        )
        self._hook, self._detach = hook or hooks.NoOpFrameworkHook(), detach
        self._options = {"model": model, "max_budget_usd": max_budget_usd}
        self._runner: TurnRunner | None = None

    async def run(
        self, query: str, scope: Scope = DEFAULT, **options: Unpack[TurnOptions]
    ) -> AgentResponse:
        """Answers a query, and returns once the turn is in memory.

        Raises `RunFailed` if there is no answer.
        """
        *_, last = [event async for event in self._turn(query, scope, False, options)]
        assert isinstance(last, typed.ResponseCompleteEvent)
        return last.response

    def stream_typed(
        self, query: str, scope: Scope = DEFAULT, **options: Unpack[TurnOptions]
    ) -> AsyncGenerator[StreamEvent, None]:
        """Answers a query as a stream of typed events.

        Once the first event has come, the turn ends and is remembered, read or not.
        """
        if not self.config.streaming_enabled:
            raise BadInput("This agent has streaming_enabled=False. Use run(), or turn it on.")
        return self._turn(query, scope, True, options)

    def stream(
        self, query: str, scope: Scope = DEFAULT, **options: Unpack[TurnOptions]
    ) -> AsyncGenerator[StreamChunk, None]:
        """Answers a query as a stream of chunks, each with a type and plain data."""
        return chunks_of(self.stream_typed(query, scope, **options))

    def stream_text(
        self, query: str, scope: Scope = DEFAULT, **options: Unpack[TurnOptions]
    ) -> AsyncGenerator[str, None]:
        """Answers a query as a stream of text."""
        return text_of(self.stream_typed(query, scope, **options))

    async def missing(self, scope: Scope = DEFAULT) -> Missing:
        """Returns what the agent's domain asks for and the scope does not hold yet."""
        if not (domain := self.config.domain):
            return Missing()
        return (await DomainFacts.of(self.memory, parse(TenantScope, scope), domain)).missing()

    async def __aenter__(self) -> Self:
        await self._open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Lets the turns under way finish, then stops the worker and disconnects."""
        runner, self._runner = self._runner, None
        if runner and runner.is_open:
            await runner.close()

    async def _open(self) -> TurnRunner:
        if not (self._runner and self._runner.is_open):
            kind = None if self._detach else await asyncio.to_thread(self._kind)
            if not (self._runner and self._runner.is_open):  # another turn may have opened it since
                self._runner = TurnRunner(self.swarm, kind)
        await (runner := self._runner).connection()
        return runner

    def _kind(self) -> str:
        """Also finds a missing key, price or tool before any run starts, and loads the SDK."""
        request = self._request(AgentRequest(query="-"), DEFAULT, False)
        plan = check_request(request, self.swarm.toolbox)
        database = str(self.memory.database)
        where = secrets.token_hex() if database == IN_MEMORY else database
        tools = list(self.swarm.toolbox.tools)
        return digest(this_home(self.swarm.settings), where, list(plan.prices), tools)[:16]

    def _request(self, asked: AgentRequest, scope: Scope, stream: bool) -> RunRequest:
        history = asked.history and latest(asked.history, self.config.history_token_budget)
        memory = NodeMemory.model_construct(
            **dict(self.config),
            session_id=asked.session_id and escape(asked.session_id),
            history=None if history is None else tuple(history),
        )
        node = Node(id=TURN_NODE, label=escape(asked.query), agent=self._agent, memory=memory)
        own = {"tenant": parse(TenantScope, scope).path, "stream": stream}
        request = request_for(ExecutionGraph(nodes=[node]), self._options | own)
        if self._detach:
            self.swarm._send_defaults_along(request)
        return request

    async def _turn(
        self, query: str, scope: Scope, stream: bool, options: TurnOptions
    ) -> AsyncGenerator[StreamEvent, None]:
        started, run_id, given = time.monotonic(), secrets.token_hex(6), dict(options)
        listeners = [self._hook, *options.get("callbacks", ())]
        given.pop("callbacks", None)
        session_id = options.get("session_id") or run_id
        asked = parse(AgentRequest, {**given, "query": query, "session_id": session_id})
        request = self._request(asked, scope, stream)
        runner = await self._open()
        await self.memory.add_turn(run_id, parse(TenantScope, scope))
        await runner.start(run_id, request)
        prompts = hooks.wants_prompts(listeners)
        async with aclosing(
            typed_events(await runner.connection(), run_id, stream, prompts)
        ) as all:
            async for event in all:
                await hooks.notify(listeners, event)
                if isinstance(event, typed.ResponseCompleteEvent):
                    yield _completed(event, asked, started)
                elif not isinstance(event, typed.LLMStartEvent | typed.LLMEndEvent):
                    _tell_of_gate(event)
                    yield event


def _completed(
    event: typed.ResponseCompleteEvent, asked: AgentRequest, started: float
) -> StreamEvent:
    response = event.response
    said = {"user": asked.query, "assistant": response.final_response or ""}
    update = {
        "session_id": asked.session_id,
        "messages": [*response.messages, *({"role": x, "content": said[x]} for x in said)],
        "duration_ms": round(1000 * (time.monotonic() - started), 1),
    }
    return event.model_copy(update={"response": response.model_copy(update=update)})


def _tell_of_gate(event: StreamEvent) -> None:
    if isinstance(event, typed.ExtensionEvent) and (gate := event.event).type == "gate":
        how = OpenGate.model_validate(gate.data).command(event.run_id)
        log.warning("%s To go on: %s (or reject)", gate.text, how)
