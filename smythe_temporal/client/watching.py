"""Follows one execution: history for all that matters, and SQL for unfinished text."""

import asyncio
import base64
import json
import zlib
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from typing import TYPE_CHECKING, Any

from temporalio.api.history.v1 import HistoryEvent
from temporalio.service import RPCError, RPCStatusCode

from smythe_temporal.memory.extraction import visible
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.base import Model
from smythe_temporal.spec.errors import BadInput, SmytheError
from smythe_temporal.spec.events import RunEvent
from smythe_temporal.spec.journal import Note
from smythe_temporal.spec.steps import ModelStep, Output
from smythe_temporal.tools.spec import ToolReply, ToolStep
from smythe_temporal.worker.history import Execution, HistoryReader, StepEvents

if TYPE_CHECKING:
    from smythe_temporal.storage.streams import Reply, Streams

POLL_S = 0.025


class Cursor(Model):
    execution: str = ""
    position: tuple[int, int] = (0, 0)
    """The history event, and how many of the events that follow from it have been given."""
    shown: dict[int, tuple[int, int]] = {}
    """For each reply under way, the length and checksum of its text so far."""

    @classmethod
    def of(cls, id: str | None) -> "Cursor":
        try:
            return cls.model_validate_json(base64.urlsafe_b64decode(id)) if id else cls()
        except ValueError:
            raise BadInput("That is not the id of an event. Leave it out to get all.") from None

    def stamp(self, event: RunEvent) -> RunEvent:
        event.id = base64.urlsafe_b64encode(self.model_dump_json().encode()).decode()
        return event


class Watch:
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
        self._texts = {r: text for r, text in self._texts.items() if r.activity in self._replies}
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
        for activity in dict.fromkeys(reply.activity for reply, _ in pieces):
            if activity in self._replies:
                text = self._texts[latest[activity]]
                for event in self._advance(self._replies[activity], text, whole=False):
                    yield event

    def _advance(self, id: int, text: str, whole: bool) -> Iterator[RunEvent]:
        """What takes a watcher from the text that it has shown of a reply to this one."""
        cursor, step = self._cursor, self._execution.steps[id]
        node = step.ticket.node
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
