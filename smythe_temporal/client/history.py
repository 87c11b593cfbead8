"""Reads a journal and a trace from history's events. It replays nothing, so it outlives any
change to the engine."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from temporalio.api.common.v1 import Payload
from temporalio.api.enums.v1 import TimeoutType
from temporalio.api.failure.v1 import Failure
from temporalio.api.history.v1 import HistoryEvent
from temporalio.converter import WorkflowSerializationContext

from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.chores import CHORES, Check
from smythe_temporal.spec.journal import NOTE_MEMO, Carry, Note, Outcome, Ticket
from smythe_temporal.spec.request import Plan

_ENDED_UNKNOWN = (
    "activity_task_failed_event_attributes",
    "activity_task_timed_out_event_attributes",
    "activity_task_canceled_event_attributes",
)


@dataclass
class StepEvents:
    event_id: int
    ticket: Ticket
    activity: str
    scheduled_at: datetime
    ended_at: datetime | None = None
    outcome: Outcome | None = None
    request: Any = None
    """As plain data, where the reader was asked for it."""


@dataclass
class Execution:
    """One Temporal execution of a run. Each continue-as-new and each resume starts another."""

    carry: Carry
    """As it stood at the last event. Steps that had not ended by then are not in its journal."""
    steps: dict[int, StepEvents] = field(default_factory=dict)
    """By the id of the event that scheduled each."""
    check_event: int | None = None

    def end(self, step: StepEvents, outcome: Outcome, at: datetime | None) -> None:
        step.outcome, step.ended_at = outcome, at
        self.carry.journal.settle(step.ticket, outcome)

    def settled(self) -> Carry:
        """For a closed execution, whose steps that never ended are charged as lost."""
        for step in self.steps.values():
            if step.outcome is None:
                self.end(step, Outcome.lost(), None)
        return self.carry


class HistoryReader:
    def __init__(self, connection: Connection, run_id: str, requests: bool = False) -> None:
        self._requests = requests
        client = self._client = connection.client
        self._run_id = run_id
        context = WorkflowSerializationContext(client.namespace, run_id)
        self._converter = client.data_converter.with_context(context)

    async def events(self, execution: str | None = None) -> list[HistoryEvent]:
        handle = self._client.get_workflow_handle(self._run_id, run_id=execution)
        return [event async for event in handle.fetch_history_events()]

    async def input_of(self, first: HistoryEvent) -> Carry:
        started = first.workflow_execution_started_event_attributes
        carry = Carry.of(await self._converter.decode(started.input.payloads))
        carry.journal.begin(started.first_execution_run_id, first.event_time.ToDatetime(UTC))
        return carry

    async def read(self, events: list[HistoryEvent]) -> Execution:
        execution = Execution(await self.input_of(events[0]))
        for event in events:
            await self.take(execution, event)
        return execution

    async def take(self, execution: Execution, event: HistoryEvent) -> StepEvents | Note | None:
        """Applies the event, and returns what it was about."""
        kind, at = event.WhichOneof("attributes"), event.event_time.ToDatetime(UTC)
        carry = execution.carry
        if kind == "activity_task_scheduled_event_attributes":
            scheduled = event.activity_task_scheduled_event_attributes
            if (name := scheduled.activity_type.name) == Check.activity:
                execution.check_event = event.event_id
            elif name not in CHORES:
                ticket = await self._decode(scheduled.input.payloads[0], Ticket)
                own = execution.steps[event.event_id] = StepEvents(event.event_id, ticket, name, at)
                if self._requests:
                    own.request = await self._decode(scheduled.input.payloads[1], dict)
                return own
        elif kind == "activity_task_completed_event_attributes":
            completed = event.activity_task_completed_event_attributes
            if completed.scheduled_event_id == execution.check_event:
                carry.journal.adopt(await self._decode(completed.result.payloads[0], Plan))
                carry.request = None
            elif step := execution.steps.get(completed.scheduled_event_id):
                execution.end(step, await self._decode(completed.result.payloads[0], Outcome), at)
                return step
        elif kind and kind in _ENDED_UNKNOWN:
            if step := execution.steps.get(getattr(event, kind).scheduled_event_id):
                timeout = getattr(getattr(event, kind), "failure", Failure()).timeout_failure_info
                unsent = timeout.timeout_type == TimeoutType.TIMEOUT_TYPE_SCHEDULE_TO_START
                execution.end(step, Outcome.unsent() if unsent else Outcome.lost(), at)
                return step
        elif kind == "workflow_properties_modified_event_attributes":
            memo = event.workflow_properties_modified_event_attributes.upserted_memo.fields
            if NOTE_MEMO in memo:
                note: Note = await self._decode(memo[NOTE_MEMO], Note)
                carry.journal.apply(note)
                return note
        return None

    async def _decode(self, payload: Payload, kind: type) -> Any:
        return (await self._converter.decode([payload], [kind]))[0]
