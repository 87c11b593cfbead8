"""A run in progress, from Python."""

import asyncio
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Awaitable,
    Callable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from typing import Any, Self, TypeVar

from smythe_temporal.client import control, signals
from smythe_temporal.client.blocking import DRIVER, block_on
from smythe_temporal.client.events import events_of
from smythe_temporal.client.results import SwarmResult, result_of
from smythe_temporal.client.status import state_of
from smythe_temporal.client.tables import table_of
from smythe_temporal.client.transcript import Exchange, transcript_of
from smythe_temporal.memory.events import StreamChunk, StreamEvent
from smythe_temporal.memory.streaming import chunks_of, text_of, typed_events
from smythe_temporal.runtime.connection import Connection, connect
from smythe_temporal.runtime.settings import Settings
from smythe_temporal.spec.answers import as_json_value
from smythe_temporal.spec.events import RunEvent
from smythe_temporal.spec.gates import Choice, Vote
from smythe_temporal.spec.node import Node
from smythe_temporal.spec.parsing import parse
from smythe_temporal.spec.state import RunState
from smythe_temporal.spec.waits import Send
from smythe_temporal.tables.spec import Table

T = TypeVar("T")
Launch = Callable[[Connection, AsyncExitStack], Awaitable[None]]


class AsyncRunHandle:
    """A handle by which async code follows a run, decides its gates and takes its result.

    `Swarm.start_async` returns one. Unless the run is detached, it holds the run's worker.
    """

    def __init__(self, id: str, settings: Settings) -> None:
        self.id = id
        self.written: Sequence[Node] = ()
        """The graph's nodes, if this process gave them, for their pydantic models."""
        self._settings = settings
        self._driver: asyncio.Task[RunState] | None = None
        self._live: Connection | None = None

    @classmethod
    async def launched(cls, id: str, settings: Settings, launch: Launch, detach: bool) -> Self:
        """Calls `launch`, and returns a handle once the run has started.

        Unless `detach` is set, a task keeps what `launch` opened until the run closes.
        """
        handle = cls(id, settings)
        if detach:
            async with connect(settings) as connection, AsyncExitStack() as stack:
                await launch(connection, stack)
            return handle
        started: asyncio.Future[None] = asyncio.Future()
        handle._driver = asyncio.create_task(handle._drive(launch, started), name=DRIVER)
        either: list[asyncio.Future[Any]] = [started, handle._driver]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            await handle.leave()
            raise
        if not started.done():
            handle._driver.result()
        return handle

    async def status(self) -> RunState:
        """Returns the run's state now: its nodes, spend, gaps and open gates."""
        async with self.connection() as connection:
            return await state_of(connection, self.id)

    async def table(self, node: str | None = None) -> Table:
        """Returns the run's last table, or a node's, with the rows that are finished so far."""
        async with self.connection() as connection:
            return await table_of(connection, await state_of(connection, self.id), node)

    async def events(self, after: str | None = None) -> AsyncGenerator[RunEvent, None]:
        """Yields all that has happened and will, up to `end`.

        `after` is the id of the last event that was seen. Stopping early does not touch the run.
        """
        async with (
            connect(self._settings) as connection,
            aclosing(events_of(connection, self.id, after)) as events,
        ):
            async for event in events:
                yield event

    async def stream_typed(self) -> AsyncGenerator[StreamEvent, None]:
        """Yields typed events from the start, and raises `RunFailed` unless the run completes."""
        async with (
            connect(self._settings) as connection,
            aclosing(typed_events(connection, self.id)) as events,
        ):
            async for event in events:
                yield event

    def stream(self) -> AsyncGenerator[StreamChunk, None]:
        """Yields the events of `stream_typed` as chunks, ready to be sent as JSON."""
        return chunks_of(self.stream_typed())

    def stream_text(self, node: str | None = None) -> AsyncGenerator[str, None]:
        """Yields the reply text of every node, or of one. A reply ends before the next begins."""
        return text_of(self.stream_typed(), node)

    async def approve(
        self,
        gate: str,
        by: str | None = None,
        comment: str = "",
        *,
        edit: str | None = None,
        cells: Mapping[str, Any] | None = None,
        node: str | None = None,
    ) -> RunState:
        """Lets the work past an open gate, and returns the state after that.

        `by` is who decides, this account by default. A vote that cannot count raises `BadInput`.
        `edit` replaces the text that is shown, and `cells` sets values in a table, each under
        `ITEM/COLUMN`. `node` says of which input, if the gate has several.
        """
        edits = {"edit": edit, "cells": as_json_value(dict(cells or {})), "node": node}
        return await self.decide(gate, "approve", by, comment, **edits)

    async def reject(self, gate: str, by: str | None = None, comment: str = "") -> RunState:
        """Refuses at an open gate, and returns the state after that."""
        return await self.decide(gate, "reject", by, comment)

    async def revise(
        self, gate: str, comment: str, by: str | None = None, node: str | None = None
    ) -> RunState:
        """Sends back a gate's inputs, or only `node`, which may be a map's item: `MAP/ITEM`."""
        return await self.decide(gate, "revise", by, comment, node=node)

    async def answer(
        self, gate: str, value: Any, by: str | None = None, comment: str = ""
    ) -> RunState:
        """Answers an open question, and returns the state. A misfit raises `BadInput`."""
        return await self.decide(gate, "answer", by, comment, value=as_json_value(value))

    async def decide(
        self, gate: str, decision: Choice, by: str | None, comment: str, **more: Any
    ) -> RunState:
        """Sends a decision, with any other fields of the signal, and returns the state after it."""
        fields = {"gate": gate, "decision": decision, "comment": comment, **more}
        vote = parse(Vote, {**fields, "by": by or control.this_user()})
        async with self.connection() as connection:
            return await control.decide(connection, self.id, vote)

    async def send(self, event: str, data: Any = None, *, id: str | None = None) -> RunState:
        """Sends an event with any JSON data, and returns the state after that.

        A repeat of `id` counts once. An event that no wait could take raises `BadInput`.
        """
        sent = Send.of([{"event": event, "data": data, "id": id}])
        async with self.connection() as connection:
            return await signals.send(connection, self.id, sent)

    async def pause(self) -> RunState:
        """Lets calls in flight finish, starts no other until a resume, and returns the state."""
        async with self.connection() as connection:
            return await signals.pause(connection, self.id)

    async def cancel(self) -> RunState:
        """Stops the run, and returns its state. Calls in flight are charged; it can be resumed."""
        async with self.connection() as connection:
            return await control.cancel(connection, self.id)

    async def wait(self) -> RunState:
        """Waits for the run to end, however it does, and returns its final state."""
        if self._driver and not self._driver.cancelled():
            return await asyncio.shield(self._driver)
        async with self.connection() as connection:
            return await control.final_state(connection, self.id)

    async def result(self) -> SwarmResult:
        """Waits for the run and returns its result. It raises `RunFailed` unless that completes."""
        async with self.connection() as connection, control.logging_open_gates(connection, self.id):
            return await result_of(connection, await self.wait(), self.written)

    async def transcript(self, node: str) -> list[Exchange]:
        """Returns what a node has sent and been answered, for each of its calls so far."""
        async with self.connection() as connection:
            return await transcript_of(connection, await state_of(connection, self.id), node)

    async def leave(self) -> None:
        """Stops this process's worker, once its calls in flight end. The run stays open."""
        if self._driver:
            if not self._driver.cancelling():
                self._driver.cancel()
            await asyncio.wait([self._driver])

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        """Lends the connection of the run's worker, or else opens one for the block."""
        if self._live:
            yield self._live
        else:
            async with connect(self._settings) as connection:
                yield connection

    async def _drive(self, launch: Launch, started: asyncio.Future[None]) -> RunState:
        async with connect(self._settings) as connection, AsyncExitStack() as stack:
            await launch(connection, stack)
            self._live = connection
            started.set_result(None)
            try:
                return await control.final_state(connection, self.id)
            finally:
                self._live = None


def _each_of(items: AsyncGenerator[T, None]) -> Iterator[T]:
    async def next_item() -> T | None:
        return await anext(items, None)

    try:
        while item := block_on(next_item()):
            yield item
    finally:
        block_on(items.aclose())


class RunHandle:
    """A handle by which sync code follows a run, decides its gates and takes its result.

    `Swarm.start` and `Swarm.handle` return one. `AsyncRunHandle` is the same for code that awaits.
    """

    def __init__(self, handle: AsyncRunHandle) -> None:
        self.id = handle.id
        self._handle = handle

    def status(self) -> RunState:
        """Returns the run's state now: its nodes, spend, gaps and open gates."""
        return block_on(self._handle.status())

    def table(self, node: str | None = None) -> Table:
        """Returns the run's last table, or a node's, with the rows that are finished so far."""
        return block_on(self._handle.table(node))

    def events(self, after: str | None = None) -> Iterator[RunEvent]:
        """Yields all that has happened and will, up to `end`.

        `after` is the id of the last event that was seen. Stopping early does not touch the run.
        """
        return _each_of(self._handle.events(after))

    def stream_typed(self) -> Iterator[StreamEvent]:
        """Yields typed events from the start, and raises `RunFailed` unless the run completes."""
        return _each_of(self._handle.stream_typed())

    def stream(self) -> Iterator[StreamChunk]:
        """Yields the events of `stream_typed` as chunks, ready to be sent as JSON."""
        return _each_of(self._handle.stream())

    def stream_text(self, node: str | None = None) -> Iterator[str]:
        """Yields the reply text of every node, or of one. A reply ends before the next begins."""
        return _each_of(self._handle.stream_text(node))

    def approve(
        self,
        gate: str,
        by: str | None = None,
        comment: str = "",
        *,
        edit: str | None = None,
        cells: Mapping[str, Any] | None = None,
        node: str | None = None,
    ) -> RunState:
        """Lets the work past an open gate, and returns the state after that.

        `by` is who decides, this account by default. A vote that cannot count raises `BadInput`.
        `edit` replaces the text that is shown, and `cells` sets values in a table, each under
        `ITEM/COLUMN`. `node` says of which input, if the gate has several.
        """
        return block_on(self._handle.approve(gate, by, comment, edit=edit, cells=cells, node=node))

    def reject(self, gate: str, by: str | None = None, comment: str = "") -> RunState:
        """Refuses at an open gate, and returns the state after that."""
        return block_on(self._handle.reject(gate, by, comment))

    def revise(
        self, gate: str, comment: str, by: str | None = None, node: str | None = None
    ) -> RunState:
        """Sends back a gate's inputs, or only `node`, which may be a map's item: `MAP/ITEM`."""
        return block_on(self._handle.revise(gate, comment, by, node))

    def answer(self, gate: str, value: Any, by: str | None = None, comment: str = "") -> RunState:
        """Answers an open question, and returns the state. A misfit raises `BadInput`."""
        return block_on(self._handle.answer(gate, value, by, comment))

    def send(self, event: str, data: Any = None, *, id: str | None = None) -> RunState:
        """Sends an event with any JSON data, and returns the state after that.

        A repeat of `id` counts once. An event that no wait could take raises `BadInput`.
        """
        return block_on(self._handle.send(event, data, id=id))

    def pause(self) -> RunState:
        """Lets calls in flight finish, starts no other until a resume, and returns the state."""
        return block_on(self._handle.pause())

    def cancel(self) -> RunState:
        """Stops the run, and returns its state. Calls in flight are charged; it can be resumed."""
        return block_on(self._handle.cancel())

    def result(self) -> SwarmResult:
        """Waits for the run and returns its result. It raises `RunFailed` unless that completes."""
        return block_on(self._handle.result())

    def transcript(self, node: str) -> list[Exchange]:
        """Returns what a node has sent and been answered, for each of its calls so far."""
        return block_on(self._handle.transcript(node))
