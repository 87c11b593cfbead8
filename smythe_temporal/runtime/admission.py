"""Which executions are the owner's. Any account on this machine can start one, or reset one.

A worker does nothing for any other, and a client takes nothing from its history.
"""

from dataclasses import replace
from typing import Any

from temporalio import activity, client, worker
from temporalio.api.common.v1 import Payload, WorkflowExecution
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice.v1 import GetWorkflowExecutionHistoryRequest
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode

from smythe_temporal.runtime import stamps
from smythe_temporal.runtime.screening import SIGNAL, Screen
from smythe_temporal.runtime.seals import REMEMBERED, Seal, Seals
from smythe_temporal.spec.journal import Ticket
from smythe_temporal.spec.request import WORKFLOW_TYPE
from smythe_temporal.spec.steps import WORKER_LOST
from smythe_temporal.storage.errors import StoreError
from smythe_temporal.worker.call import ARGUMENTS_STAMP
from smythe_temporal.worker.sdk_internals import EditedHistory
from smythe_temporal.worker.temporal_calls import has_history

REFUSED = (
    "This server takes no work from other Temporal clients, and a sealed run takes none anywhere. "
    "To let them start runs of their own, keep this running: smythe-temporal server"
)


class Admission:
    """The rules, for one connection."""

    client: client.Client

    def __init__(self, seals: Seals) -> None:
        self.seals = seals
        self._admitted: dict[str, str] = {}
        """Executions that have passed, with their openings."""

    async def admits(self, run_id: str, execution: str, opening: str) -> bool:
        """Tells whether a worker may work for the execution. A plain one has no `opening`."""
        if self._admitted.get(execution) != opening:
            if opening:
                if not await self._claim(run_id, execution, opening):
                    return False
            elif not await self.admits_plain(run_id, execution, await self.seals.load(run_id)):
                return False
            if len(self._admitted) > REMEMBERED:
                self._admitted.clear()
            self._admitted[execution] = opening
        return True

    async def is_owners(self, run_id: str, execution: str) -> bool:
        """Does what `admits` does, for a client. With no way to tell, it says yes."""
        if not self.seals.server or execution in self._admitted:
            return True
        try:
            first, seal = await self.first_event(run_id, execution), await self.seals.load(run_id)
            return await self.admits(run_id, execution, opening_of(first, seal))
        except (StoreError, RPCError):
            return True

    async def admits_plain(self, run_id: str, execution: str | None, seal: Seal | None) -> bool:
        """Tells whether the execution, or one that it continues, began while plain runs could."""
        limits = [each for each in (await self.seals.closed_since(), seal and seal.since) if each]
        if not limits:
            return True
        while True:
            run = await self.client.get_workflow_handle(run_id, run_id=execution).describe()
            first = await self.first_event(run_id, run.run_id)
            if opening_of(first, seal):
                return False
            if run.start_time.timestamp() < min(limits):
                return True
            started = first.workflow_execution_started_event_attributes
            was_reset = started.original_execution_run_id != run.run_id
            if was_reset or not (execution := started.continued_execution_run_id):
                return False

    async def first_event(self, run_id: str, execution: str | None) -> HistoryEvent:
        """Returns the event that started the execution, or else the latest, unscreened."""
        request = GetWorkflowExecutionHistoryRequest(
            namespace=self.client.namespace,
            execution=WorkflowExecution(workflow_id=run_id, run_id=execution or ""),
            maximum_page_size=1,
        )
        page = await self.client.workflow_service.get_workflow_execution_history(request, True)
        return page.history.events[0]

    async def _claim(self, run_id: str, execution: str, opening: str) -> bool:
        """An opening is good for one execution, so a copy of it starts nothing."""
        values = self.seals.store.of(run_id)
        if claimed := await values.read(opening):
            return claimed == execution.encode()
        if parent := stamps.parent_in(opening):
            first, seal = await self.first_event(run_id, parent), await self.seals.load(run_id)
            if not await self.admits(run_id, parent, opening_of(first, seal)):
                return False
        await values.write(opening, execution.encode())
        return True


def opening_of(first: HistoryEvent, seal: Seal | None) -> str:
    """Returns the opening of the execution that the event started, or "" for a plain one."""
    given = first.workflow_execution_started_event_attributes.input.payloads
    stamp = (seal.stamp_of(given[0]) if seal and given else None) or ""
    return stamp if stamps.is_opening(stamp) else ""


class WorkerSide(client.Interceptor, worker.Interceptor):
    """Checks each activity before it runs. Given to a client first, it is outermost."""

    def __init__(self, admission: Admission) -> None:
        self._admission = admission

    def intercept_activity(
        self, next: worker.ActivityInboundInterceptor
    ) -> worker.ActivityInboundInterceptor:
        return _AdmittedActivity(next, self._admission)


class _AdmittedActivity(worker.ActivityInboundInterceptor):
    def __init__(self, next: worker.ActivityInboundInterceptor, admission: Admission) -> None:
        super().__init__(next)
        self._admission = admission

    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        info, stamp = activity.info(), ARGUMENTS_STAMP.get() if input.args else ""
        run_id, execution = info.workflow_id or "", info.workflow_run_id or ""
        opening = stamps.opening_in(stamp)
        misplaced = stamp and stamp != stamps.argument(
            opening, info.activity_type, info.activity_id
        )
        if misplaced or not run_id or not await self._admission.admits(run_id, execution, opening):
            raise ApplicationError(REFUSED, non_retryable=True)
        if not stamp:
            return await super().execute_activity(input)
        if isinstance(input.args[0], Ticket) and input.args[0].acts:
            result = await self._once(input, run_id, stamp)
        else:
            result = await super().execute_activity(input)
        [payload] = activity.payload_converter().to_payloads([result])
        return RawValue(stamps.put(stamps.result(stamp), payload))

    async def _once(self, input: worker.ExecuteActivityInput, run_id: str, stamp: str) -> Any:
        """Anyone can have Temporal try an activity again, so the store says whether it began."""
        values = self._admission.seals.store.of(run_id)
        if await values.read(stamp):
            raise ApplicationError("It was begun before.", type=WORKER_LOST, non_retryable=True)
        await values.write(stamp, b"begun")
        try:
            return await super().execute_activity(input)
        except ApplicationError as error:
            if not error.non_retryable and error.type != WORKER_LOST:  # it has done nothing
                await values.write(stamp, b"")
            raise


class ClientSide(client.Interceptor):
    """Stamps starts and signals, and screens history. Given to a client last, it is innermost."""

    def __init__(self, admission: Admission) -> None:
        self._admission = admission

    def intercept_client(self, next: client.OutboundInterceptor) -> client.OutboundInterceptor:
        return _StampingClient(next, self._admission)


class _StampingClient(client.OutboundInterceptor):
    def __init__(self, next: client.OutboundInterceptor, admission: Admission) -> None:
        super().__init__(next)
        self._admission, self._seals = admission, admission.seals

    async def start_workflow(self, input: client.StartWorkflowInput) -> Any:
        if input.workflow == WORKFLOW_TYPE:
            if await self._seals.closed_since():
                plain_past = await has_history(self._admission.client, input.id)
                await self._seals.for_start(input.id, plain_past)
            input.args = [RawValue(stamps.put(stamps.opening(), p)) for p in self._payloads(input)]
        return await super().start_workflow(input)

    async def signal_workflow(self, input: client.SignalWorkflowInput) -> None:
        """A sealed signal is for one execution, so it is made again if that has continued."""
        seal = await self._seals.find(input.id) if input.args else None
        refusal, tried = None, None
        while seal:
            first = await self._admission.first_event(input.id, input.run_id)
            if not (opening := opening_of(first, seal)):
                break
            if refusal and opening == tried:
                raise refusal
            execution = first.workflow_execution_started_event_attributes.original_execution_run_id
            args = [
                RawValue(stamps.put(stamps.once(opening, SIGNAL), p)) for p in self._payloads(input)
            ]
            try:
                return await super().signal_workflow(replace(input, run_id=execution, args=args))
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise
                refusal, tried = error, opening
        return await super().signal_workflow(input)

    def fetch_workflow_history_events(
        self, input: client.FetchWorkflowHistoryEventsInput
    ) -> client.WorkflowHistoryEventAsyncIterator:
        screen = _HistoryScreen(self._admission, input.id, input.run_id)
        return EditedHistory(self._admission.client, input, screen.edit)

    def _payloads(
        self, input: client.StartWorkflowInput | client.SignalWorkflowInput
    ) -> list[Payload]:
        return self._admission.client.data_converter.payload_converter.to_payloads(input.args)


class _HistoryScreen:
    def __init__(self, admission: Admission, run_id: str, execution: str | None) -> None:
        self._admission, self._run_id, self._execution = admission, run_id, execution
        self._screen: Screen | None = None

    async def edit(self, event: HistoryEvent) -> None:
        if event.event_id == 1:
            self._screen = await self._screen_from(event)
        if self._screen:
            self._screen.event(event)

    async def _screen_from(self, first: HistoryEvent) -> Screen | None:
        seals, run_id = self._admission.seals, self._run_id
        started = first.workflow_execution_started_event_attributes
        execution = self._execution or started.original_execution_run_id
        looks_sealed = any(stamps.stamp_of(given) is not None for given in started.input.payloads)
        seal = await seals.expect(run_id, looks_sealed)
        if seal and (opening := opening_of(first, seal)):
            return Screen(opening, seal.stamp_of)
        if await self._admission.admits_plain(run_id, execution, seal):
            return None
        return Screen(stamps.opening(), lambda _: None)
