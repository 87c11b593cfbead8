"""Moves an open run to this engine when its history is not one that this engine can replay.

Such a history is not replayed but echoed: each of its tasks is answered with the commands that it
records. At the first new task the run continues as new, with the journal that its events give.
Temporal hands a task to one worker, so two cannot move one run; and as the run never closes, a
parent workflow or a client that waits for the result notices nothing.
"""

import asyncio
import json
import logging
from collections import defaultdict
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from temporalio.api.history.v1 import HistoryEvent
from temporalio.service import RPCError
from temporalio.workflow import Info

from smythe_temporal.engine.workflow import ENGINE_MEMO, memo_for, task_timeout
from smythe_temporal.runtime.admission import REFUSED
from smythe_temporal.runtime.connection import Connection, build_id
from smythe_temporal.runtime.preview import preview, upgraded
from smythe_temporal.runtime.store_check import StoreCheck
from smythe_temporal.spec.errors import BadInput, SmytheError
from smythe_temporal.spec.journal import ENGINE_REVISION, NOTE_MEMO, Note, Notes
from smythe_temporal.spec.state import Progress
from smythe_temporal.worker.history import HistoryReader
from smythe_temporal.worker.sdk_internals import (
    Activate,
    ActivationRunner,
    ActivityCancellationType,
    QueryWorkflow,
    RemoveFromCache,
    WorkflowActivation,
    WorkflowActivationCompletion,
    WorkflowCommand,
)
from smythe_temporal.worker.temporal_calls import OPEN_RUNS, literal

WAKE = "wake"
"""A signal with no meaning. It gives a run a task, in which a worker can move it."""

T = TypeVar("T")
log = logging.getLogger(__name__)


async def wake_older_runs(connection: Connection, task_queue: str) -> None:
    """Has the open runs of other revisions moved now, and not at their next event."""
    query = f"{OPEN_RUNS} AND TaskQueue = {literal(task_queue)}"
    try:
        async for run in connection.client.list_workflows(query):
            if ENGINE_MEMO not in run.raw_info.memo.fields:
                with suppress(RPCError):  # it may have closed since
                    await connection.client.get_workflow_handle(run.id).signal(WAKE)
    except RPCError as error:
        log.warning("Runs of an earlier release will move at their next event. %s", error)


class MovingRunner(ActivationRunner):
    """Runs the engine on its own histories, and a `Mover` on all others."""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._store_check = StoreCheck(connection.store)
        self._connection, self._loop = connection, asyncio.get_running_loop()
        self._diverged: set[str] = set()
        """Executions of this revision that have failed to replay all the same."""

    def wrap(self, info: Info, engine: Activate) -> Activate:
        """Returns what chooses between the two at the execution's first activation."""
        mover = Mover(self._connection, info, self._loop)
        chosen: Activate | None = None
        has_begun = False

        def activate(act: WorkflowActivation) -> WorkflowActivationCompletion:
            nonlocal chosen, has_begun
            if act.jobs and act.jobs[0].HasField("remove_from_cache"):
                if act.jobs[0].remove_from_cache.reason == RemoveFromCache.NONDETERMINISM:
                    self._diverged.add(act.run_id)
                return engine(act)
            try:
                if chosen is None:
                    moves = act.run_id in self._diverged or mover.is_foreign(act)
                    chosen = mover.activate if moves else engine
                ends = (job.resolve_activity.result for job in act.jobs)
                if (
                    chosen == engine
                    and not has_begun
                    and any(e.HasField("completed") for e in ends)
                ):
                    has_begun = True  # from now on a task may put a large payload in the store
                    check = self._store_check.require(info.workflow_id, act.run_id)
                    asyncio.run_coroutine_threadsafe(check, self._loop).result()
                return chosen(act)
            except (SmytheError, RPCError) as error:
                failed = WorkflowActivationCompletion()
                failed.failed.failure.message = str(error)
                return failed

        return activate


class Mover:
    """Stands in for the workflow of one execution. It is called in the SDK's own threads."""

    def __init__(self, connection: Connection, info: Info, loop: asyncio.AbstractEventLoop) -> None:
        self._connection, self._info, self._loop = connection, info, loop
        self._reader = HistoryReader(connection.client, info.workflow_id)
        self._recorded: dict[int, list[WorkflowCommand]] | None = None
        self._has_moved = False

    def is_foreign(self, first: WorkflowActivation) -> bool:
        """Whether another revision began the execution, or wrote the journal that it was given."""
        if first.is_replaying:
            if first.deployment_version_for_current_task.build_id == build_id():
                return False
            self._require_admission()
            execution = self._wait(self._reader.execution(self._info.run_id))
            return (execution.revision or execution.carry.journal.version) != ENGINE_REVISION
        [start] = (
            job.initialize_workflow for job in first.jobs if job.initialize_workflow.workflow_id
        )
        has_journal = any(each.data.startswith(b'{"journal":') for each in start.arguments[:1])
        return has_journal and ENGINE_MEMO not in start.memo.fields

    def activate(self, act: WorkflowActivation) -> WorkflowActivationCompletion:
        self._require_admission()
        queries = [job.query_workflow for job in act.jobs if job.HasField("query_workflow")]
        if queries:
            commands = [self._wait(self._answer(query)) for query in queries]
        elif act.is_replaying:
            commands = self._echo(act.history_length)
        else:
            commands = [] if self._has_moved else [self._wait(self._move())]
        completion = WorkflowActivationCompletion()
        completion.successful.commands.extend(commands)
        completion.successful.SetInParent()
        return completion

    def _require_admission(self) -> None:
        """Its history would read as empty, and a move would leave the run so."""
        id, execution = self._info.workflow_id, self._info.run_id
        if not self._wait(self._connection.admission.is_owners(id, execution)):
            raise BadInput(REFUSED)

    def _echo(self, task_started: int) -> list[WorkflowCommand]:
        if self._recorded is None:
            self._recorded = recorded_commands(self._wait(self._reader.events(self._info.run_id)))
        return self._recorded.pop(task_started, [])

    async def _move(self) -> WorkflowCommand:
        execution, command = await self._reader.execution(self._info.run_id), WorkflowCommand()
        to_payload = self._connection.client.data_converter.payload_converter.to_payload
        if execution.in_flight and not execution.carry.cancelled:
            # The end of each brings another task. This one's signals must not pass for judged.
            notes = Notes(notes=[Note(judged=execution.signals_judged)])
            memo = command.modify_workflow_properties.upserted_memo.fields
            memo[NOTE_MEMO].CopyFrom(to_payload(notes))
            return command
        carry = await asyncio.to_thread(upgraded, execution.settled())
        carry.journal.earlier_execution = self._info.run_id
        going_on = command.continue_as_new_workflow_execution
        going_on.arguments.append(await asyncio.to_thread(to_payload, carry))
        going_on.workflow_task_timeout.FromTimedelta(task_timeout(len(carry.journal.nodes)))
        for key, value in memo_for(carry.journal.view(self._info.workflow_id)).items():
            going_on.memo[key].CopyFrom(to_payload(value))
        self._has_moved = True
        return command

    async def _answer(self, query: QueryWorkflow) -> WorkflowCommand:
        id, client = self._info.workflow_id, self._connection.client
        run = await client.get_workflow_handle(id, run_id=self._info.run_id).describe()
        if run.close_time and (record := await self._connection.store.of(id).read_record()):
            state = record.state
        else:
            carry = (await self._reader.execution(self._info.run_id)).left_open()
            state = (await asyncio.to_thread(preview, carry, id, self._info.task_queue)).state()
        command = WorkflowCommand()
        result = command.respond_to_query
        result.query_id = query.query_id
        answers = {"status": state, "progress": Progress(state=state, cursor="")}
        if answer := answers.get(query.query_type):
            payload = client.data_converter.payload_converter.to_payload(answer)
            result.succeeded.response.CopyFrom(payload)
        else:
            result.failed.message = f"The run has no query {query.query_type!r}. Ask for 'status'."
        return command

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()


def recorded_commands(events: list[HistoryEvent]) -> dict[int, list[WorkflowCommand]]:
    """As much of each task's commands as replay compares, by the id of the task's start."""
    commands: dict[int, list[WorkflowCommand]] = defaultdict(list)
    task = 0
    for event in events:
        if event.HasField("workflow_task_completed_event_attributes"):
            task = event.workflow_task_completed_event_attributes.started_event_id
        elif fields := _command_for(event):
            commands[task].append(WorkflowCommand(**fields))
    return commands


def _command_for(event: HistoryEvent) -> dict[str, Any] | None:
    kind = event.WhichOneof("attributes") or ""
    of = getattr(event, kind)
    match kind.removesuffix("_event_attributes"):
        case "activity_task_scheduled":
            ids = {"activity_id": of.activity_id, "activity_type": of.activity_type.name}
            cancel = {"cancellation_type": ActivityCancellationType.TRY_CANCEL}
            return {"schedule_activity": {"seq": event.event_id, **ids, **cancel}}
        case "activity_task_cancel_requested":
            return {"request_cancel_activity": {"seq": of.scheduled_event_id}}
        case "timer_started":
            timeout = of.start_to_fire_timeout
            return {"start_timer": {"seq": int(of.timer_id), "start_to_fire_timeout": timeout}}
        case "timer_canceled":
            return {"cancel_timer": {"seq": int(of.timer_id)}}
        case "marker_recorded":
            patch = json.loads(of.details["patch-data"].payloads[0].data)
            return {"set_patch_marker": {"patch_id": patch["id"]}}
        case "workflow_properties_modified":
            return {"modify_workflow_properties": {"upserted_memo": {}}}
        case "workflow_execution_completed":
            return {"complete_workflow_execution": {}}
        case "workflow_execution_failed":
            return {"fail_workflow_execution": {"failure": {}}}
        case "workflow_execution_canceled":
            return {"cancel_workflow_execution": {}}
        case "workflow_execution_continued_as_new":
            return {"continue_as_new_workflow_execution": {}}
    return None
