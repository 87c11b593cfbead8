"""A run's events, from any process, across its executions and up to its end.

History gives all that matters, and SQL gives the text of replies that are not finished.
"""

import asyncio
import base64
import json
import time
import zlib
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import (
    WorkflowExecutionStatus,
    WorkflowQueryFailedError,
)
from temporalio.service import RPCError, RPCStatusCode

from smythe_temporal.client.status import describe, state_of, why_stalled
from smythe_temporal.memory.extraction import visible
from smythe_temporal.nodes.agent.judging import is_judging
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.base import Model
from smythe_temporal.spec.errors import BadInput, SmytheError
from smythe_temporal.spec.events import THINKING, RunEvent
from smythe_temporal.spec.journal import Note
from smythe_temporal.spec.state import Progress, RunState
from smythe_temporal.spec.steps import ModelStep, Output
from smythe_temporal.tools.spec import ToolReply, ToolStep
from smythe_temporal.worker.history import Execution, HistoryReader, StepEvents

if TYPE_CHECKING:
    from smythe_temporal.storage.streams import Reply, Streams


LAST = 2**62
"""Stands for the closing event of a run."""
SIGNAL = "watch"

POLL_S = 0.025
FASTEST_POLL_S, SLOWEST_POLL_S = 0.2, 1.0
STALL_CHECK_S = 2.0


async def events_of(
    connection: Connection, run_id: str, after: str | None = None
) -> AsyncGenerator[RunEvent, None]:
    """Yields the run's events up to `end`, from the start or from after the one with this id."""
    async with aclosing(events_and_steps(connection, run_id, after)) as everything:
        async for each in everything:
            if isinstance(each, RunEvent):
                yield each


async def events_and_steps(
    connection: Connection, run_id: str, after: str | None = None, live: bool = True
) -> AsyncGenerator[RunEvent | StepEvents, None]:
    """Yields the events, and each step as it starts and as it ends.

    Without `live`, replies come only whole.
    """
    cursor, run = Cursor.of(after), await describe(connection, run_id)
    live = live and run is not None and run.status == WorkflowExecutionStatus.RUNNING
    if run and live and not await _is_watched(connection, run_id, run.run_id):
        with suppress(RPCError):  # it may have closed since
            await connection.client.get_workflow_handle(run_id).signal(SIGNAL)
    told = False
    execution = run and (cursor.execution or run.raw_info.first_run_id or run.run_id)
    while execution and cursor.position[0] != LAST:
        if execution != cursor.execution:
            cursor = Cursor(execution=execution)
        watch = ExecutionWatcher(connection, run_id, cursor, live)
        async with aclosing(watch.events()) as events:
            async for event in events:
                yield event
        execution, told = watch.continued_as, watch.tells_of_nodes
    state = await state_of(connection, run_id)
    nodes = [] if told else [RunEvent(type="node", node=n.id, text=n.status) for n in state.nodes]
    summary = state.model_dump(mode="json", exclude={"nodes", "coverage"})
    if cursor.position[0] == LAST and cursor.position[1] == LAST:
        return
    done = cursor.position[1] if cursor.position[0] == LAST else 0
    for number, event in enumerate(nodes[done:], done + 1):
        cursor.position = (LAST, number)
        yield cursor.stamp(event)
    cursor.position = (LAST, LAST)
    yield cursor.stamp(RunEvent(type="end", text=state.status, data=summary))


async def _is_watched(connection: Connection, run_id: str, execution: str) -> bool:
    """Each signal lengthens the history, so only the first watcher sends one."""
    handle = connection.client.get_workflow_handle(run_id, run_id=execution)
    history = handle.fetch_history_events()
    carry = await HistoryReader(connection.client, run_id).input_of(await anext(history))
    if carry.journal.watched or (isinstance(carry.request, dict) and carry.request.get("stream")):
        return True
    async for event in history:
        if event.workflow_execution_signaled_event_attributes.signal_name == SIGNAL:
            return True
    return False


class Cursor(Model):
    """How far a watcher has come. An event's id is its cursor, encoded."""

    execution: str = ""
    position: tuple[int, int] = (0, 0)
    """The history event, and how many of the events that follow from it have been given."""
    shown: dict[int, tuple[int, int]] = {}
    """For each reply under way, the length and checksum of its text so far."""
    thought: dict[int, int] = {}
    """For each reply under way, the length of its reasoning so far."""

    @classmethod
    def of(cls, id: str | None) -> "Cursor":
        """Reads the cursor in an event's id. With no id it is the start."""
        try:
            return cls.model_validate_json(base64.urlsafe_b64decode(id)) if id else cls()
        except ValueError:
            raise BadInput("That is not the id of an event. Leave it out to get all.") from None

    def stamp(self, event: RunEvent) -> RunEvent:
        """Gives the event this cursor as its id, and returns it."""
        event.id = base64.urlsafe_b64encode(self.model_dump_json().encode()).decode()
        return event


class ExecutionWatcher:
    """Follows one execution from its first event, and gives what comes after the cursor."""

    def __init__(self, connection: Connection, run_id: str, cursor: Cursor, live: bool) -> None:
        self._connection, self._run_id, self._cursor, self._live = connection, run_id, cursor, live
        self._reader = HistoryReader(connection.client, run_id, requests=True)
        self._replies: dict[str, int] = {}
        """Model steps in flight: the scheduling event's id, by activity."""
        self._texts: dict[Reply, str] = {}
        self.continued_as = ""
        self.tells_of_nodes = False

    async def events(self) -> AsyncGenerator[RunEvent | StepEvents, None]:
        """Yields events and steps until the execution closes."""
        client = self._connection.client
        handle = client.get_workflow_handle(self._run_id, run_id=self._cursor.execution)
        history = handle.fetch_history_events(wait_new_event=True)
        streams = await asyncio.to_thread(self._streams) if self._live else None
        coming: asyncio.Future[HistoryEvent | None] = asyncio.ensure_future(anext(history, None))
        try:
            first = await coming
            assert first
            self._execution = Execution(await self._reader.input_of(first))
            found: HistoryEvent | None = first
            while found:
                coming = asyncio.ensure_future(anext(history, None))
                patience = self._patience(found) if streams else None
                while not (await asyncio.wait([coming], timeout=patience))[0]:
                    async for event in self._unfinished_text(streams):
                        yield event
                if found := coming.result():
                    async for each in self._take(found):
                        yield each
        except RPCError as error:
            if error.status not in (RPCStatusCode.NOT_FOUND, RPCStatusCode.INVALID_ARGUMENT):
                raise
            raise BadInput("That event is not one of this run's. Leave it out.") from None
        finally:
            coming.cancel()

    def _streams(self) -> "Streams":
        from smythe_temporal.storage.streams import Streams

        return Streams(self._connection.settings.database())

    def _patience(self, last: HistoryEvent) -> float | None:
        """Short of the cursor, a reply that seems under way may have been given whole."""
        return POLL_S if self._replies and last.event_id >= self._cursor.position[0] else None

    async def _take(self, found: HistoryEvent) -> AsyncIterator[RunEvent | StepEvents]:
        cursor, journal = self._cursor, self._execution.carry.journal
        rounds, decisions = dict(journal.rounds), len(journal.decisions)
        changes = await self._reader.take(self._execution, found)
        continued = found.workflow_execution_continued_as_new_event_attributes
        self.continued_as = continued.new_execution_run_id
        is_news = found.event_id >= cursor.position[0]
        notes = [each for each in changes if isinstance(each, Note)]
        change = next((each for each in changes if isinstance(each, StepEvents)), None)
        self.tells_of_nodes |= any(note.statuses for note in notes)
        events = list(_of_notes(notes, rounds, decisions))
        if change and change.activity == ModelStep.activity and not change.outcome:
            activity = found.activity_task_scheduled_event_attributes.activity_id
            self._replies[activity] = found.event_id
        elif change and (change.activity == ModelStep.activity or _is_recovered_reply(change)):
            async for event in self._rest_of_text(change, found.event_id):
                yield event
        elif change and change.activity == ToolStep.activity and is_news:
            events.append(await self._of_tool(change))
        if change and change.outcome and change.outcome.cost_usd != 0:
            spent = {"cost_usd": float(journal.cost_usd), "usage": _usage(change)}
            events.append(RunEvent(type="spend", node=change.ticket.node, data=spent))
        for number, event in enumerate(events, 1):
            if (found.event_id, number) > cursor.position:
                cursor.position = (found.event_id, number)
                yield cursor.stamp(event)
        if change:
            yield change

    async def _rest_of_text(self, step: StepEvents, ended: int) -> AsyncIterator[RunEvent]:
        assert step.outcome
        self._replies = {a: id for a, id in self._replies.items() if id != step.event_id}
        self._texts = {
            reply: text
            for reply, text in self._texts.items()
            if reply.activity.removesuffix(THINKING) in self._replies
        }
        self._cursor.thought.pop(step.event_id, None)
        if ended > self._cursor.position[0]:
            ok = step.outcome.status == "ok"
            text = await self._text(Output(**step.outcome.result).text) if ok else ""
            for event in self._advance(step.event_id, text, whole=True):
                yield event
            self._cursor.position = (ended, 0)

    async def _unfinished_text(self, streams: "Streams | None") -> AsyncIterator[RunEvent]:
        assert streams
        seen = {reply: len(text) for reply, text in self._texts.items()}
        try:
            pieces = await streams.read(self._cursor.execution, seen)
        except SmytheError:
            return  # history still gives each reply once it is whole
        for reply, piece in pieces:
            self._texts[reply] = self._texts.get(reply, "") + piece
        latest = {reply.activity: reply for reply in sorted(self._texts)}
        changed = dict.fromkeys(reply.activity for reply, _ in pieces)
        for activity in sorted(changed, key=lambda name: not name.endswith(THINKING)):
            if id := self._replies.get(activity.removesuffix(THINKING)):
                text = self._texts[latest[activity]]
                is_thinking = activity.endswith(THINKING)
                events = (
                    self._think(id, text) if is_thinking else self._advance(id, text, whole=False)
                )
                for event in events:
                    yield event

    def _think(self, id: int, text: str) -> Iterator[RunEvent]:
        """Reasoning is not in history, so only a watcher that is there at the time gets it."""
        cursor, node = self._cursor, self._execution.steps[id].ticket.node
        if new := text[cursor.thought.get(id, 0) :]:
            cursor.thought[id], data = len(text), {"reply": f"{cursor.execution}/{id}"}
            yield cursor.stamp(RunEvent(type="thinking", node=node, text=new, data=data))

    def _advance(self, id: int, text: str, whole: bool) -> Iterator[RunEvent]:
        """What takes a watcher from the text that it has shown of a reply to this one."""
        cursor, step = self._cursor, self._execution.steps[id]
        node = step.ticket.node
        if is_judging(step.ticket.key):
            return
        if step.request.get("has_blocks") or step.ticket.recovers:  # which does not say
            text = visible(text, whole)
        length, checksum = cursor.shown.get(id, (0, 0))
        data = {"reply": f"{cursor.execution}/{id}"}
        if len(text) < length and not whole:
            return
        if _checksum(text[:length]) != checksum:
            del cursor.shown[id]
            yield cursor.stamp(RunEvent(type="restart", node=node, data={**data, "chars": length}))
            length = 0
        if text[length:]:
            cursor.shown[id] = len(text), _checksum(text)
            yield cursor.stamp(RunEvent(type="text", node=node, text=text[length:], data=data))
        if whole:
            cursor.shown.pop(id, None)

    async def _of_tool(self, step: StepEvents) -> RunEvent:
        request, node = ToolStep(**step.request), step.ticket.node
        data: dict[str, Any] = {"call": f"{self._cursor.execution}/{step.event_id}"}
        if not (outcome := step.outcome):
            data["arguments"] = json.loads(await self._text(request.arguments))
            return RunEvent(type="tool_call", node=node, text=request.summary, data=data)
        reply = ToolReply(**outcome.result or {"text": outcome.error, "is_error": True})
        data |= {"result": await self._text(reply.text), "is_error": reply.is_error}
        return RunEvent(type="tool_result", node=node, text=request.summary, data=data)

    async def _text(self, value: Any) -> str:
        return await self._connection.store.of(self._run_id).text(value)


def _of_notes(notes: list[Note], rounds: dict[str, int], decisions: int) -> Iterator[RunEvent]:
    """A gate and a decision are noted again as they change, and told of only the first time."""
    for note in notes:
        for path, status in note.statuses.items():
            yield RunEvent(type="node", node=path, text=status)
        if note.decision and note.decision[0] >= decisions:
            decisions, decision = note.decision[0] + 1, note.decision[1]
            data = decision.model_dump(mode="json")
            yield RunEvent(type="decision", text=decision.decision, data=data)
        if (gate := note.gate) and gate.round > rounds.get(gate.question.name, 0):
            rounds[gate.question.name] = gate.round
            data = gate.view().model_dump(mode="json")
            yield RunEvent(type="gate", node=gate.node, text=gate.question.text, data=data)


def _is_recovered_reply(step: StepEvents) -> bool:
    return bool(step.ticket.recovers and step.outcome and step.outcome.model)


def _usage(step: StepEvents) -> dict[str, int] | None:
    return step.outcome.usage.model_dump() if step.outcome and step.outcome.usage else None


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


async def state_changes(connection: Connection, run_id: str) -> AsyncIterator[RunState]:
    """Yields states for ever, each with only the nodes that changed since the one before."""
    handle = connection.client.get_workflow_handle(run_id)
    state, cursor, pause = RunState(id=run_id), "", FASTEST_POLL_S
    stalled, checked_at, seen = None, time.monotonic(), None
    while True:
        state, first = state.model_copy(update={"nodes": []}), not cursor
        with suppress(RPCError, WorkflowQueryFailedError):
            # Temporal Cloud bills each query, and a run changes only as its history grows.
            run = await handle.describe(rpc_timeout=timedelta(seconds=3))
            if (now := (run.run_id, run.history_length)) != seen:
                progress = await handle.query(
                    "progress", cursor, result_type=Progress, rpc_timeout=timedelta(seconds=3)
                )
                state, cursor, seen = progress.state, progress.cursor, now
        if time.monotonic() - checked_at > STALL_CHECK_S:
            stalled, checked_at = await _stalled(connection, run_id), time.monotonic()
        state.stalled = stalled
        yield state
        # A query takes a turn from the workflow, and nobody can read a run that moves that fast.
        readable = 0 < len(state.nodes) <= 3 / FASTEST_POLL_S * pause or first
        pause = (
            FASTEST_POLL_S if readable else min(pause * (3 if state.nodes else 1.2), SLOWEST_POLL_S)
        )
        await asyncio.sleep(pause)


async def _stalled(connection: Connection, run_id: str) -> str | None:
    try:
        run = await describe(connection, run_id)
        is_open = run and run.status == WorkflowExecutionStatus.RUNNING
        return await why_stalled(connection, run) if run and is_open else None
    except RPCError as error:
        return f"Temporal does not answer: {error.message}"
