"""The workflow's course: begin, run the graph, close."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, NoReturn

from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from smythe_temporal.engine.lifecycle import start_lifecycle_call
from smythe_temporal.engine.run_state import LiveRun
from smythe_temporal.engine.scheduler import Scheduler
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.carry import Carry, Resume, Signal
from smythe_temporal.spec.journal import ENGINE_REVISION, NOTE_MEMO, Journal, Notes
from smythe_temporal.spec.lifecycle import Begin, Begun, Close, Closed, MakeWhole, Notify
from smythe_temporal.spec.state import (
    FINAL_STATE_MEMO,
    REPEAT_MEMO,
    SUMMARY_MEMO,
    Progress,
    RunState,
    WholeState,
)
from smythe_temporal.spec.values import Input

# Beyond these, replay would take a worker too long, so nothing starts until the run continues.
MAX_EVENTS = 10_000
MAX_HISTORY_BYTES = 20_000_000
LEAST_TASK_S, NODES_A_SECOND = 7, 1000
"""A task opens some 15,000 nodes a second on an idle machine."""
LAST_STEPS = timedelta(seconds=5)
"""How long a full history waits for its steps in flight."""
FOR_SECONDS = RetryPolicy(maximum_attempts=4)

ENGINE_MEMO = f"engine-{ENGINE_REVISION}"
"""The key of a memo that every execution of this revision has."""
NO_VALUE = "0" * 64
# 0.1.1 would take a newer journal for a bad request and end the run. It takes this for a value
# that its store lacks instead, and leaves the task to another worker.
_FENCE = Payload(
    metadata={"encoding": b"json/plain", "smythe": b"smythe/ref.v1"}, data=f'"{NO_VALUE}"'.encode()
)


def memo_for(summary: RunState) -> dict[str, Any]:
    """The memo that an execution starts with when it goes on from an earlier one."""
    return {SUMMARY_MEMO: summary, ENGINE_MEMO: RawValue(_FENCE)}


def task_timeout(nodes: int) -> timedelta:
    """How long a crash inside a workflow task delays the run. A full history replays in less."""
    return timedelta(seconds=LEAST_TASK_S + nodes // NODES_A_SECOND)


class Workflow:
    """One execution of a run, whatever its kinds of node.

    It takes its input and signals untyped, because a value that fails to convert wedges a run.
    """

    def __init__(
        self,
        args: Sequence[Any],
        run_graph: Callable[[Scheduler], Awaitable[list[Input]]],
        closing: Callable[[Close, Journal], Close],
    ) -> None:
        self._run_graph, self._closing = run_graph, closing
        info = workflow.info()
        self._carry = Carry.of(args)
        self.live = LiveRun(info.workflow_id, info.task_queue, self._carry.journal, workflow.now)
        self._scheduler = Scheduler(self.live)
        self._scheduler.capacity = (int(info.task_timeout.total_seconds()) - 2) * NODES_A_SECOND
        self._tasks: list[asyncio.Task[None]] = []
        self._output: list[Input] | None = None
        self._final: RunState | None = None
        self._was_reset = False
        # A new seed is all that Temporal tells a workflow of a reset.
        workflow.register_random_seed_callback(lambda _: setattr(self, "_was_reset", True))

    async def execute(self) -> RunState:
        """Returns the final state, raises it as a failure, or continues as new."""
        work = asyncio.create_task(self._work())
        try:
            state = await asyncio.shield(work)
        except asyncio.CancelledError:
            if workflow.cancellation_reason() is None:
                raise  # the worker is dropping this run from its cache
            state = await work
        if state is None or self._was_reset:
            self._continue()
        if state.status == "cancelled":
            workflow.upsert_memo({FINAL_STATE_MEMO: state})  # a cancellation carries no details
            raise asyncio.CancelledError
        if state.status != "completed":
            raise ApplicationError(state.error or "", state, type=state.status, non_retryable=True)
        return state

    @workflow.signal
    def decide(self, *args: Any) -> None:
        """Takes a person's decision at a gate."""
        self._scheduler.gates.receive(Signal(name="decide", args=list(args)))

    @workflow.signal
    def set_budget(self, *args: Any) -> None:
        """Takes a new total budget."""
        self._scheduler.gates.receive(Signal(name="set_budget", args=list(args)))

    @workflow.signal
    def send(self, *args: Any) -> None:
        """Takes an event."""
        self._scheduler.gates.receive(Signal(name="send", args=list(args)))

    @workflow.signal
    def pause(self, *args: Any) -> None:
        """Has the run start nothing more."""
        self._scheduler.gates.receive(Signal(name="pause", args=list(args)))

    @workflow.signal
    def resume(self, *args: Any) -> None:
        """Ends a pause."""
        self._scheduler.gates.receive(Signal(name="resume", args=list(args)))

    @workflow.signal
    def watch(self, *args: Any) -> None:
        """Has the run keep, from now on, what watchers need."""
        self.live.journal.watched = True

    @workflow.signal(dynamic=True)
    def _unknown_signal(self, name: str, args: Sequence[RawValue]) -> None:
        """Without a handler the SDK would keep each one in memory."""

    @workflow.query
    def status(self) -> RunState:
        """Returns the run's whole state."""
        return self._final or self.live.state()

    @workflow.query
    def progress(self, cursor: str) -> Progress:
        """Returns what has changed since the last answer's cursor."""
        return self.live.progress(workflow.info().run_id, cursor)

    async def _work(self) -> RunState | None:
        """The final state, or None to continue as new."""
        begun = await self._begin()
        if begun.repeat:
            workflow.upsert_memo({REPEAT_MEMO: True})
            self._final = begun.repeat
            return await _for_any_parent(begun.repeat)
        self._scheduler.gates.begin(self._carry.inbox)
        if _cancelled() or begun.error:
            self.live.end(*(("cancelled", None) if _cancelled() else ("failed", begun.error)))
        else:
            dispatcher = self._scheduler.dispatcher
            work = (
                self._run(),
                self._scheduler.gates.keep_deadlines(),
                self._scheduler.waits.keep_time(),
                self._leave_slow_steps(),
                dispatcher.cache.keep_time(),
                dispatcher.batches.keep_time(is_busy=lambda: not dispatcher.idle),
            )
            self._tasks = [asyncio.create_task(each) for each in work]
        await self._drive()
        if self._was_reset:
            return None
        self._write_news()
        return await _for_any_parent(await self._close()) if self.live.ending else None

    async def _begin(self) -> Begun:
        info, carry = workflow.info(), self._carry
        carry.journal.begin(info.first_execution_run_id, info.workflow_start_time)
        message = Begin(
            cause="resumed",
            generation=carry.journal.generation,
            request=carry.request,
            plan=carry.journal.plan,
            resume=carry.resume,
            cancel=carry.cancelled,
        )
        if info.original_execution_run_id != info.run_id:
            message.cause, message.original = "reset", info.original_execution_run_id
        elif info.attempt > 1:
            message.cause, message.original = "reset", info.continued_run_id
        elif not carry.journal.earlier_execution and not carry.resume:
            message.cause = "cron" if info.cron_schedule else "submitted"
        elif info.continued_run_id and carry.journal.plan and not carry.resume:
            message.cause, message.plan = "continued", None
        begun: Begun = await start_lifecycle_call(message, "begin", Begun, id=Begin.id)
        self._carry = begun.applied_to(carry)
        self._carry.journal.watched |= carry.journal.watched
        self.live.journal = self._carry.journal
        if not info.continued_run_id or begun.plan:
            workflow.upsert_memo(memo_for(self.live.summary()))
        return begun

    def _continue(self) -> NoReturn:
        carry = Carry(journal=self.live.journal, request=self._carry.request)
        carry.journal.earlier_execution = workflow.info().run_id
        if self._was_reset:  # its journal stops at the reset, so any other is to be preferred
            carry.journal.generation, carry.resume = 0, Resume()
        memo = memo_for(self.live.summary())
        timeout = task_timeout(max(len(carry.journal.nodes), self._scheduler.outgrown))
        workflow.continue_as_new(carry, memo=memo, task_timeout=timeout)

    async def _run(self) -> None:
        try:
            self._output = await self._run_graph(self._scheduler)
        except Exception as error:
            # Nobody awaits this task, so an exception that escaped would hang the run.
            workflow.logger.exception("The run raised")
            self.live.end("failed", f"A fault in the engine: {error!r}")
        self.live.end("completed")

    async def _leave_slow_steps(self) -> None:
        """One slow step must not hold up all the others that wait for a new history."""
        dispatcher = self._scheduler.dispatcher
        await workflow.wait_condition(lambda: self._must_continue() and self._is_working())
        await workflow.sleep(LAST_STEPS, summary="the last steps of a full history")
        if not self.live.ending:
            dispatcher.leave_behind()

    async def _drive(self) -> None:
        """Makes one move at a time, each after all that the last one woke has had its turn."""
        gates, dispatcher = self._scheduler.gates, self._scheduler.dispatcher
        while True:
            await workflow.wait_condition(self._has_move)
            if self._was_reset:
                return
            if gates.inbox:
                await gates.judge_next()
            elif self._scheduler.waits.are_due:
                self._scheduler.waits.end_those_due()
            elif self._must_cut_off():
                dispatcher.cut_off()
                self.live.end("cancelled")
            elif dispatcher.batches.must_follow:
                dispatcher.batches.follow()
            elif self._can_leave():
                return
            elif self._can_dispatch():
                await dispatcher.move()
            elif model := self._batch_to_send():
                await dispatcher.send_batch(model, self._write_news)
            elif self._can_announce():
                gates.announce_next()
            else:
                self._write_news()

    def _has_move(self) -> bool:
        if self._was_reset or self._scheduler.gates.inbox or self._scheduler.waits.are_due:
            return True
        if self._must_cut_off() or self._can_leave():
            return True
        if self._scheduler.dispatcher.batches.must_follow or self._can_dispatch():
            return True
        return bool(self._batch_to_send()) or self._can_announce() or self.live.has_news

    def _write_news(self) -> None:
        self.live.note_changes()
        memo: dict[str, Any] = {}
        if notes := self.live.take_notes():
            memo[NOTE_MEMO] = Notes(notes=notes)
        if self.live.summary_is_stale:
            memo[SUMMARY_MEMO], self.live.summary_is_stale = self.live.summary(), False
        workflow.upsert_memo(memo)

    def _can_announce(self) -> bool:
        return self._scheduler.gates.can_announce and not (
            self.live.ending or self._must_continue()
        )

    def _can_dispatch(self) -> bool:
        dispatcher = self._scheduler.dispatcher
        if self._must_continue():
            return False
        return dispatcher.can_hand_out() if self.live.ending else dispatcher.can_move()

    def _batch_to_send(self) -> str | None:
        model = self._scheduler.dispatcher.batch_to_send()
        return None if not model or self.live.ending or self._must_continue() else model

    def _is_working(self) -> bool:
        dispatcher = self._scheduler.dispatcher
        return not dispatcher.idle or bool(dispatcher.batches.sending)

    def _must_continue(self) -> bool:
        """Whether the history is full, or the graph needs more time for a task than it has."""
        info = workflow.info()
        too_long = info.get_current_history_length() >= MAX_EVENTS
        too_large = info.get_current_history_size() >= MAX_HISTORY_BYTES
        return too_long or too_large or bool(self._scheduler.outgrown)

    def _must_cut_off(self) -> bool:
        return _cancelled() and not self._scheduler.dispatcher.is_cut_off

    def _can_leave(self) -> bool:
        if self._is_working() or self._scheduler.gates.stamping:
            return False
        if self.live.ending:
            return self._scheduler.dispatcher.batches.are_over and not self._can_dispatch()
        info = workflow.info()
        # Continuing costs time for each node, so a large graph does it less often.
        worth_it = info.get_current_history_length() >= len(self.live.journal.nodes)
        suggested = info.is_continue_as_new_suggested() and worth_it
        return suggested or self._must_continue()

    async def _close(self) -> RunState:
        assert self.live.ending
        journal = self.live.journal
        self._scheduler.gates.abandon()
        state = self.live.state().ended(*self.live.ending)
        fingerprint = journal.plan.fingerprint if journal.plan else None
        output = self._output if state.status == "completed" else None
        message = Close(
            state=state, fingerprint=fingerprint, output=output, watched=journal.watched
        )
        message = self._closing(message, journal)
        closed: Closed = await start_lifecycle_call(message, f"close as {state.status}", Closed)
        summary = self.live.summary().ended(*self.live.ending)
        summary.quotes = state.quotes = closed.quotes
        summary.error = state.error = closed.error or state.error
        if closed.notify:
            notice = Notify(id=digest(journal.token, journal.epoch)[:32], state=summary)
            with suppress(ActivityError):
                await start_lifecycle_call(notice, "announce the end", retry=FOR_SECONDS)
        workflow.upsert_memo({SUMMARY_MEMO: summary})
        state.output = closed.output
        self._final = state
        return state


async def _for_any_parent(state: RunState) -> RunState:
    if not workflow.info().parent:
        return state
    if state.status != "completed":
        return WholeState(**dict(state))
    whole: WholeState = await start_lifecycle_call(MakeWhole(state=state), "outputs", WholeState)
    return whole


def _cancelled() -> bool:
    return workflow.cancellation_reason() is not None
