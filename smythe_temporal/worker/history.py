"""Reads a journal and a trace from history's events.

It replays nothing, so it outlives any change to the engine.
"""

from copy import deepcopy
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, get_args

from temporalio.api.common.v1 import Payload
from temporalio.api.enums.v1 import TimeoutType
from temporalio.api.failure.v1 import Failure
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client
from temporalio.common import RawValue
from temporalio.converter import ActivitySerializationContext, WorkflowSerializationContext

from smythe_temporal.engine import outside
from smythe_temporal.spec.batches import BatchedReply
from smythe_temporal.spec.calls import OutsideCall
from smythe_temporal.spec.carry import Carry, Resume, Signal, SignalName, require_known
from smythe_temporal.spec.journal import NOTE_MEMO, Note, Notes, Outcome, Ticket
from smythe_temporal.spec.lifecycle import LIFECYCLE_CALLS, Begin, Begun, Notify, SignalTime
from smythe_temporal.spec.request import WORKFLOW_TYPE, Plan
from smythe_temporal.spec.steps import ModelStep

_CHECK = "smythe.check"
"""Revision 1's first activity, in an execution that had not continued as new."""
_ENDED = {
    f"activity_task_{how}_event_attributes"
    for how in ("completed", "failed", "timed_out", "canceled")
}


@dataclass
class StepEvents:
    """One step, as history shows it."""

    event_id: int
    ticket: Ticket
    activity: str
    scheduled_at: datetime
    ended_at: datetime | None = None
    outcome: Outcome | None = None
    request: Any = None
    """As plain data, where the reader was asked for it."""
    outside: ActivitySerializationContext | None = None
    """Where its worker is not ours: the context in which that one's codec writes the result."""


@dataclass
class Execution:
    """One Temporal execution of a run. Each continue-as-new and each resume starts another."""

    carry: Carry
    """As it stood at the last event. Steps that had not ended by then are not in its journal."""
    revision: int | None = None
    """Of the engine that began it, if one has."""
    steps: dict[int, StepEvents] = field(default_factory=dict)
    """By the id of the event that scheduled each."""
    latest: dict[str, StepEvents] = field(default_factory=dict)
    """The last of them for each node and key."""
    chores: dict[int, str] = field(default_factory=dict)
    """The names of those that have not ended, likewise."""
    signals: list[Signal] = field(default_factory=list)
    """Those that it was sent, which come after those that it carried."""
    judged: int | None = None
    """How many signals its notes say have been dealt with."""
    seen: list[int] = field(default_factory=lambda: [0])
    """Revision 1 did not say. So: how many had come, at each task that left none waiting."""
    at_task_start: int = 0
    outside: Ticket | None = None
    """Of the next activity, if a note has come in place of its first argument."""

    @property
    def in_flight(self) -> list[StepEvents]:
        """The steps that have not ended."""
        return [step for step in self.steps.values() if step.outcome is None]

    @property
    def signals_judged(self) -> int:
        """How many signals a worker has dealt with, the carried ones first."""
        if self.judged is not None:
            return self.judged
        return self.seen[-1] if self.revision == 1 else 0

    def apply(self, note: Note) -> None:
        """Takes a note in."""
        self.carry.journal.apply(note)
        self.outside = note.outside or self.outside
        self.judged = self.judged if note.judged is None else note.judged

    def end(self, step: StepEvents, outcome: Outcome, at: datetime | None) -> None:
        """Takes a step's outcome in, unless it has one."""
        if step.outcome is None:
            step.outcome, step.ended_at = outcome, at
            self.carry.journal.settle(step.ticket, outcome)

    def start(self, step: StepEvents) -> None:
        """Takes a new step in."""
        # A cancel gives a step up and reads its receipt. Its own result may come all the same.
        if step.ticket.recovers and (given_up := self.latest.get(step.ticket.step)):
            self.end(given_up, Outcome.lost(), step.scheduled_at)
        self.steps[step.event_id] = self.latest[step.ticket.step] = step

    def left_open(self) -> Carry:
        """The journal, with the signals that no worker has dealt with."""
        journal = self.carry.journal
        journal.version = self.revision or journal.version
        if self.revision and Notify.activity not in self.chores.values():
            for gate in (gate for r in journal.nodes.values() for gate in r.gates.values()):
                gate.announced, gate.announced_in = True, journal.epoch
        inbox = [*self.carry.inbox, *self.signals][self.signals_judged :]
        return self.carry.model_copy(update={"inbox": inbox})

    def settled(self) -> Carry:
        """What the next execution goes on from. Steps that never ended are charged as lost."""
        for step in self.in_flight:
            self.end(step, Outcome.lost(), None)
        return self.left_open()


class HistoryReader:
    """Reads the executions of one run."""

    def __init__(self, client: Client, run_id: str, requests: bool = False) -> None:
        self._client, self._run_id, self._requests = client, run_id, requests
        context = WorkflowSerializationContext(client.namespace, run_id)
        self._converter = client.data_converter.with_context(context)

    async def events(self, execution: str | None = None) -> list[HistoryEvent]:
        """Fetches the events of one execution, by default the latest."""
        handle = self._client.get_workflow_handle(self._run_id, run_id=execution)
        return [event async for event in handle.fetch_history_events()]

    async def execution(self, id: str | None = None) -> Execution:
        """Reads one execution of the run, by default the latest."""
        return await self.read(await self.events(id))

    async def input_of(self, first: HistoryEvent) -> Carry:
        """Reads what an execution was given from its first event."""
        started = first.workflow_execution_started_event_attributes
        carry = Carry.of(await self._converter.decode(started.input.payloads))
        carry.journal.begin(started.first_execution_run_id, first.event_time.ToDatetime(UTC))
        if carry.journal.plan and not started.continued_execution_run_id:
            carry.resume = carry.resume or Resume()  # any client may have sent it
        return carry

    async def read(self, events: list[HistoryEvent]) -> Execution:
        """Reads an execution from its events."""
        execution = Execution(await self.input_of(events[0]))
        for event in events:
            await self.take(execution, event)
        return execution

    async def take(self, execution: Execution, event: HistoryEvent) -> list[StepEvents | Note]:
        """Applies the event, and returns what it was about."""
        kind = event.WhichOneof("attributes") or ""
        if kind == "activity_task_scheduled_event_attributes":
            return await self._scheduled(execution, event)
        if kind in _ENDED:
            return await self._ended(execution, event, getattr(event, kind))
        if kind == "workflow_properties_modified_event_attributes":
            memo = event.workflow_properties_modified_event_attributes.upserted_memo.fields
            if NOTE_MEMO in memo:
                first: Notes = await self._decode(memo[NOTE_MEMO], Notes)
                for note in (first, *first.notes):
                    execution.apply(note)
                return [first, *first.notes]
        elif kind == "workflow_execution_signaled_event_attributes":
            await self._signaled(execution, event)
        elif kind == "workflow_execution_cancel_requested_event_attributes":
            execution.carry.cancelled = True
        elif kind == "workflow_task_started_event_attributes":
            execution.at_task_start = len(execution.signals)
        elif kind == "workflow_task_completed_event_attributes":
            execution.revision = execution.revision or 1  # until the next event says otherwise
            if not {_CHECK, SignalTime.activity} & {*execution.chores.values()}:
                execution.seen = [execution.seen[-1], execution.at_task_start]
        return []

    async def _scheduled(
        self, execution: Execution, event: HistoryEvent
    ) -> list[StepEvents | Note]:
        scheduled = event.activity_task_scheduled_event_attributes
        name = scheduled.activity_type.name
        noted, execution.outside = execution.outside, None
        if not noted and (name in LIFECYCLE_CALLS or name == _CHECK):
            execution.chores[event.event_id] = name
            if name == Begin.activity:
                execution.revision = int(scheduled.activity_id.removeprefix("begin-"))
                require_known(execution.revision)
            elif name in (_CHECK, SignalTime.activity):
                del execution.seen[1:]
            return []
        ticket: Ticket = noted or await self._decode(scheduled.input.payloads[0], Ticket)
        notes, ticket.notes, ticket.execution = ticket.notes, [], None
        for note in notes:
            execution.apply(note)
        execution.carry.journal.node(ticket.node).acted |= ticket.acts
        at = event.event_time.ToDatetime(UTC)
        kind = ModelStep.activity if name == BatchedReply.activity else name
        execution.start(step := StepEvents(event.event_id, ticket, kind, at))
        if noted:
            step.activity = OutsideCall.activity
            step.outside = ActivitySerializationContext(
                namespace=self._client.namespace,
                activity_id=scheduled.activity_id,
                activity_type=name,
                activity_task_queue=scheduled.task_queue.name,
                workflow_id=self._run_id,
                workflow_type=WORKFLOW_TYPE,
                is_local=False,
            )
        if self._requests and step.outside:
            converter = self._client.data_converter.with_context(step.outside)
            step.request = {"name": name, "args": await converter.decode_wrapper(scheduled.input)}
        elif self._requests:
            step.request = await self._decode(scheduled.input.payloads[1], dict)
        return [*notes, step]

    async def _ended(
        self, execution: Execution, event: HistoryEvent, ended: Any
    ) -> list[StepEvents | Note]:
        completed = event.HasField("activity_task_completed_event_attributes")
        message = execution.chores.pop(ended.scheduled_event_id, None)
        if completed and message == Begin.activity:
            begun: Begun = await self._decode(ended.result.payloads[0], Begun)
            execution.carry = begun.applied_to(execution.carry)
        elif completed and message == _CHECK:
            execution.carry.journal.adopt(await self._decode(ended.result.payloads[0], Plan))
            execution.carry.request = execution.carry.resume = None
        elif step := execution.steps.get(ended.scheduled_event_id):
            if step.outside:
                outcome = await self._outcome_outside(step.outside, event, ended)
            elif completed:
                outcome = await self._decode(ended.result.payloads[0], Outcome)
            else:
                timeout = getattr(ended, "failure", Failure()).timeout_failure_info
                unsent = timeout.timeout_type == TimeoutType.TIMEOUT_TYPE_SCHEDULE_TO_START
                outcome = Outcome.unsent() if unsent else Outcome.lost()
            execution.end(step, outcome, event.event_time.ToDatetime(UTC))
            return [step]
        return []

    async def _outcome_outside(
        self, context: ActivitySerializationContext, event: HistoryEvent, ended: Any
    ) -> Outcome:
        if event.HasField("activity_task_canceled_event_attributes"):
            return Outcome.cut_off(sent=bool(ended.started_event_id))
        converter = self._client.data_converter.with_context(context)
        if event.HasField("activity_task_completed_event_attributes"):
            results = await converter.decode_wrapper(ended.result, [RawValue])
            return outside.outcome_of_result(next(iter(results), None))
        return outside.outcome_of_failure(await converter.decode_failure(deepcopy(ended.failure)))

    async def _signaled(self, execution: Execution, event: HistoryEvent) -> None:
        sent = event.workflow_execution_signaled_event_attributes
        if sent.signal_name == "watch":
            execution.carry.journal.watched = True
        elif sent.signal_name in get_args(SignalName):
            args, at = await self._converter.decode(sent.input.payloads), event.event_time
            signal = {"name": sent.signal_name, "args": args, "at": at.ToDatetime(UTC)}
            execution.signals.append(Signal.model_validate(signal))

    async def _decode(self, payload: Payload, kind: type) -> Any:
        return (await self._converter.decode([payload], [kind]))[0]
