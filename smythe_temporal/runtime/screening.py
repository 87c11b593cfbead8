"""Takes out of a sealed execution whatever was not written for it.

The workflow and those who read its history must see the same run, so one screen serves both. A
forged signal has a notice for its argument, and a step with a forged result counts as lost.
"""

import json
from collections.abc import Callable, Iterator

from google.protobuf.internal.containers import RepeatedCompositeFieldContainer as Repeated
from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.api.enums.v1 import EventType
from temporalio.api.failure.v1 import Failure
from temporalio.api.history.v1 import HistoryEvent

from smythe_temporal.runtime import stamps
from smythe_temporal.spec.steps import WORKER_LOST
from smythe_temporal.worker.sdk_internals import (
    Activate,
    ActivationRunner,
    ResolveActivity,
    WorkflowActivation,
    WorkflowActivationCompletion,
    WorkflowCommand,
)

OUTSIDER = "Sent without the run's key"
SIGNAL, MEMO = "signal", "memo"


def notice() -> Payload:
    """Returns what stands in for a payload that a sealed run does not accept."""
    return Payload(metadata={"encoding": b"json/plain"}, data=json.dumps(OUTSIDER).encode())


class Screen:
    """What one execution has been sent so far. `stamp_of` gives only stamps that are genuine."""

    def __init__(self, opening: str, stamp_of: Callable[[Payload], str | None]) -> None:
        self.opening, self._stamp_of = opening, stamp_of
        self._seen: set[str] = set()
        self._results: dict[int, str] = {}

    def is_new(self, payload: Payload, purpose: str) -> bool:
        """Tells whether it was written for this purpose and execution, and has not come before."""
        stamp = self._stamp_of(payload) or ""
        if stamp in self._seen or not stamp.startswith(f"{self.opening} {purpose} "):
            return False
        self._seen.add(stamp)
        return True

    def signal(self, arguments: Repeated[Payload]) -> None:
        """Replaces the arguments of a forged signal. One with none has nothing to prove it."""
        if not (arguments and all(self.is_new(argument, SIGNAL) for argument in arguments)):
            del arguments[:]
            arguments.append(notice())

    def expect(self, number: int, activity_type: str, activity_id: str) -> str:
        """Notes that an activity was scheduled, and returns the stamp of its arguments."""
        stamp = stamps.argument(self.opening, activity_type, activity_id)
        self._results[number] = stamps.result(stamp)
        return stamp

    def answers(self, number: int, result: Payload) -> bool:
        """Tells whether this is the result of that activity."""
        return self._results.pop(number, "-") == self._stamp_of(result)

    def event(self, event: HistoryEvent) -> None:
        """Screens the next event of history, in place."""
        kind = event.WhichOneof("attributes")
        if kind == "workflow_execution_started_event_attributes":
            for given in event.workflow_execution_started_event_attributes.input.payloads:
                if self._stamp_of(given) != self.opening:
                    given.CopyFrom(notice())
        elif kind == "workflow_execution_signaled_event_attributes":
            self.signal(event.workflow_execution_signaled_event_attributes.input.payloads)
        elif kind == "activity_task_scheduled_event_attributes":
            task = event.activity_task_scheduled_event_attributes
            stamp = self.expect(event.event_id, task.activity_type.name, task.activity_id)
            if set(map(self._stamp_of, task.input.payloads)) != {stamp}:
                event.ClearField("activity_task_scheduled_event_attributes")
        elif kind == "activity_task_completed_event_attributes":
            self._completed(event)
        elif kind == "workflow_properties_modified_event_attributes":
            memo = event.workflow_properties_modified_event_attributes.upserted_memo.fields
            for name in [name for name in memo if not self.is_new(memo[name], f"{MEMO} {name}")]:
                del memo[name]

    def _completed(self, event: HistoryEvent) -> None:
        done = event.activity_task_completed_event_attributes
        scheduled, started = done.scheduled_event_id, done.started_event_id
        if not self.answers(scheduled, next(iter(done.result.payloads), Payload())):
            event.event_type = EventType.EVENT_TYPE_ACTIVITY_TASK_FAILED
            failed = event.activity_task_failed_event_attributes
            failed.scheduled_event_id, failed.started_event_id = scheduled, started
            _mark_as_lost(failed.failure)


class ScreeningRunner(ActivationRunner):
    """Runs workflows as `inner` does, but screens what they get and stamps what they send."""

    def wrap(self, info: workflow.Info, activate: Activate) -> Activate:
        """Returns `activate` behind the execution's screen."""
        return _Screened(activate)


class _Screened:
    def __init__(self, activate: Activate) -> None:
        self._activate = activate
        self._screen: Screen | None = None
        """None for a plain execution. `admission` decides whether that may do anything."""

    def __call__(self, activation: WorkflowActivation) -> WorkflowActivationCompletion:
        for job in activation.jobs:
            for given in job.initialize_workflow.arguments[:1]:
                if stamps.is_opening(stamp := stamps.stamp_of(given) or ""):
                    self._screen = Screen(stamp, stamps.stamp_of)
        if screen := self._screen:
            for job in activation.jobs:
                if job.HasField("signal_workflow"):
                    screen.signal(job.signal_workflow.input)
                elif job.HasField("resolve_activity"):
                    _screen_end(screen, job.resolve_activity)
        completion = self._activate(activation)
        for command in completion.successful.commands:
            for carried in command.continue_as_new_workflow_execution.arguments:
                stamps.put(stamps.opening(parent=activation.run_id), carried)
            if screen:
                _stamp(screen, command)
        return completion


def _stamp(screen: Screen, command: WorkflowCommand) -> None:
    if command.HasField("schedule_activity"):
        task = command.schedule_activity
        stamp = screen.expect(task.seq, task.activity_type, task.activity_id)
        for argument in task.arguments:
            stamps.put(stamp, argument)
    elif command.HasField("modify_workflow_properties"):
        for name, value in command.modify_workflow_properties.upserted_memo.fields.items():
            stamps.put(stamps.once(screen.opening, f"{MEMO} {name}"), value)


def _screen_end(screen: Screen, job: ResolveActivity) -> None:
    end = job.result
    if not end.HasField("completed"):
        ended = end.failed if end.HasField("failed") else end.cancelled
        _screen_failure(ended.failure)
    elif not screen.answers(job.seq, end.completed.result):
        end.failed.failure.activity_failure_info.SetInParent()
        _mark_as_lost(end.failed.failure.cause)


def _screen_failure(failure: Failure) -> None:
    is_ours = stamps.stamp_of(failure.encoded_attributes) is not None
    if failure.HasField("application_failure_info") and not is_ours:
        _mark_as_lost(failure)
    for details in _details(failure):
        if any(stamps.stamp_of(each) is None for each in details):
            del details[:]
    if failure.HasField("cause"):
        _screen_failure(failure.cause)


def _details(failure: Failure) -> Iterator[Repeated[Payload]]:
    yield failure.application_failure_info.details.payloads
    yield failure.canceled_failure_info.details.payloads
    yield failure.timeout_failure_info.last_heartbeat_details.payloads


def _mark_as_lost(failure: Failure) -> None:
    failure.Clear()
    failure.message = "A step was ended by something other than its worker."
    failure.application_failure_info.type = WORKER_LOST
