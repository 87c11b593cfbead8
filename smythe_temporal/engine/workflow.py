"""SmytheRun: check the request, run the graph, close."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter, ValidationError
from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from smythe_temporal.engine.books import Books
from smythe_temporal.engine.chores import start_chore
from smythe_temporal.engine.phases import conduct, lesson_of
from smythe_temporal.engine.scheduler import Scheduler
from smythe_temporal.spec.base import Usd, digest
from smythe_temporal.spec.chores import Check, Close, Closed, Notify
from smythe_temporal.spec.graph import SynthesisStrategy
from smythe_temporal.spec.journal import Carry, Note
from smythe_temporal.spec.request import WORKFLOW_TYPE, Plan
from smythe_temporal.spec.state import FINAL_STATE_MEMO, SUMMARY_MEMO, Progress, RunState
from smythe_temporal.spec.values import Input

# Beyond these, replay would take a worker too long, so nothing starts until the run continues.
MAX_EVENTS = 10_000
MAX_HISTORY_BYTES = 20_000_000
FOR_SECONDS = RetryPolicy(maximum_attempts=4)
BUDGET: TypeAdapter[Usd] = TypeAdapter(Usd)


# The sandbox would pass this whole package through; import-linter keeps I/O out instead.
@workflow.defn(name=WORKFLOW_TYPE, sandboxed=False)
class SmytheRun:
    """Takes its input and signals untyped, because a value that fails to convert wedges a run."""

    @workflow.init
    def __init__(self, *args: Any) -> None:
        self._carry = Carry.of(args)
        self.books = Books(self._carry.journal)
        self._scheduler = Scheduler(self.books)
        self._budgets: list[Usd] = []
        self._output: list[Input] | None = None
        self._final: RunState | None = None

    @workflow.run
    async def run(self, *args: Any) -> RunState:
        work = asyncio.create_task(self._work())
        try:
            state = await asyncio.shield(work)
        except asyncio.CancelledError:
            if workflow.cancellation_reason() is None:
                raise  # the worker is dropping this run from its cache
            state = await work
        if state is None:
            self.books.journal.earlier_execution = workflow.info().run_id
            memo = {SUMMARY_MEMO: self.books.summary()}
            workflow.continue_as_new(Carry(journal=self.books.journal), memo=memo)
        if state.status == "cancelled":
            workflow.upsert_memo({FINAL_STATE_MEMO: state})  # a cancellation carries no details
            raise asyncio.CancelledError
        if state.status != "completed":
            raise ApplicationError(state.error or "", state, type=state.status, non_retryable=True)
        return state

    @workflow.signal
    def decide(self, *args: Any) -> None:
        self._scheduler.gates.receive(args)

    @workflow.signal
    def set_budget(self, *args: Any) -> None:
        with suppress(ValidationError, IndexError):
            self._budgets.append(BUDGET.validate_python(args[0]))

    @workflow.signal
    def watch(self, *args: Any) -> None:
        self.books.journal.watched = True

    @workflow.signal(dynamic=True)
    def _unknown_signal(self, name: str, args: Sequence[RawValue]) -> None:
        """Without a handler the SDK would keep each one in memory."""

    @workflow.query
    def status(self) -> RunState:
        return self._final or self.books.state()

    @workflow.query
    def progress(self, cursor: str) -> Progress:
        return self.books.progress(cursor)

    async def _work(self) -> RunState | None:
        """The final state, or None to continue as new."""
        info = workflow.info()
        self.books.journal.begin(info.first_execution_run_id, info.workflow_start_time)
        if not info.continued_run_id or info.attempt > 1 or info.cron_schedule:
            await self._check()
            workflow.upsert_memo({SUMMARY_MEMO: self.books.summary()})
        if not self.books.ending:
            self._conductor = asyncio.create_task(self._conduct())
        await self._drive()
        self.books.tell_watchers()
        return await self._close() if self.books.ending else None

    async def _check(self) -> None:
        journal = self.books.journal
        check = start_chore(
            Check(request=self._carry.request, plan=journal.plan), "check the request", Plan
        )
        await workflow.wait_condition(lambda: check.done() or _cancelled())
        if not check.done():
            check.cancel()
        try:
            journal.adopt(await check)
        except ActivityError as error:
            reason = error.cause.message if isinstance(error.cause, ApplicationError) else None
            self.books.end("cancelled" if _cancelled() else "failed", reason)
        self._scheduler.gates.turn_away_early()

    async def _conduct(self) -> None:
        self._output = await conduct(self._scheduler)
        self.books.end("completed")

    async def _drive(self) -> None:
        """Makes one move at a time, each after all that the last one woke has had its turn."""
        gates, dispatcher = self._scheduler.gates, self._scheduler.dispatcher
        while True:
            await workflow.wait_condition(self._has_move)
            if self._budgets:
                self.books.note(Note(budget_usd=self._budgets.pop(0)))
            elif gates.inbox:
                await gates.judge_next(self._scheduler.send_back)
            elif self._must_cut_off():
                dispatcher.cut_off()
                self.books.end("cancelled")
            elif self._can_leave():
                return
            elif self._can_dispatch():
                await dispatcher.move()
            else:
                self.books.tell_watchers()

    def _has_move(self) -> bool:
        if self._budgets or self._scheduler.gates.inbox:
            return True
        if self._must_cut_off() or self._can_leave():
            return True
        return self._can_dispatch() or self.books.has_news

    def _can_dispatch(self) -> bool:
        return (
            not (self.books.ending or _history_is_full()) and self._scheduler.dispatcher.can_move()
        )

    def _must_cut_off(self) -> bool:
        return _cancelled() and not self._scheduler.dispatcher.is_cut_off

    def _can_leave(self) -> bool:
        if not self._scheduler.dispatcher.idle or self._scheduler.gates.stamping:
            return False
        info = workflow.info()
        # Continuing costs time for each node, so a large graph does it less often.
        worth_it = info.get_current_history_length() >= len(self.books.journal.nodes)
        suggested = info.is_continue_as_new_suggested() and worth_it
        return bool(self.books.ending) or suggested or _history_is_full()

    async def _close(self) -> RunState:
        assert self.books.ending
        journal = self.books.journal
        self._scheduler.gates.abandon()
        state = self.books.state().ended(*self.books.ending)
        fingerprint = journal.plan.fingerprint if journal.plan else None
        output = self._output if state.status == "completed" else None
        chore = Close(state=state, fingerprint=fingerprint, output=output, watched=journal.watched)
        chore.lesson = lesson_of(journal)
        if journal.plan and not journal.plan.stop_after:
            chore.structured = journal.plan.graph.synthesis == SynthesisStrategy.STRUCTURED
        closed: Closed = await start_chore(chore, f"close as {state.status}", Closed)
        summary = self.books.summary().ended(*self.books.ending)
        summary.quotes = state.quotes = closed.quotes
        if closed.notify:
            notice = Notify(id=digest(journal.token, journal.epoch)[:32], state=summary)
            with suppress(ActivityError):
                await start_chore(notice, "announce the end", retry=FOR_SECONDS)
        workflow.upsert_memo({SUMMARY_MEMO: summary})
        state.output = closed.output
        self._final = state
        return state


def _cancelled() -> bool:
    return workflow.cancellation_reason() is not None


def _history_is_full() -> bool:
    info = workflow.info()
    too_long = info.get_current_history_length() >= MAX_EVENTS
    return too_long or info.get_current_history_size() >= MAX_HISTORY_BYTES
