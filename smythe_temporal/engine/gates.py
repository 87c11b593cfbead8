"""Open gates, and the judging of signals in the order in which they reached Temporal."""

import asyncio
import heapq
import reprlib
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from itertools import count

from pydantic import TypeAdapter, ValidationError
from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from smythe_temporal.engine.edits import (
    EditChecker,
    check_on_a_worker,
    edit_to_check,
    edit_to_reuse,
    plan_edit,
)
from smythe_temporal.engine.lifecycle import start_lifecycle_call
from smythe_temporal.engine.retrying import is_asked_again
from smythe_temporal.engine.revision import plan_sending_back
from smythe_temporal.engine.run_state import LiveRun
from smythe_temporal.engine.waits import Waits
from smythe_temporal.spec.base import Budget, digest
from smythe_temporal.spec.carry import Signal
from smythe_temporal.spec.edits import Edit, Edited
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.gates import Decision, Gate, IgnoredDecision, Question, Vote, objection
from smythe_temporal.spec.journal import Note, Revision
from smythe_temporal.spec.lifecycle import Notify, ReuseEdit, SignalTime
from smythe_temporal.spec.parsing import parse

IGNORED_KEPT = 20
REASON_CHARS = 1500
ANNOUNCED_AT_ONCE = 20
FOR_HOURS = RetryPolicy(maximum_interval=timedelta(minutes=10), maximum_attempts=30)
BUDGET: TypeAdapter[Budget] = TypeAdapter(Budget)

Revise = Callable[[Revision, set[str]], None]
"""Carries out a revision, given every node that it touches."""


@dataclass
class Received:
    """A signal in the inbox."""

    signal: Signal
    is_early: bool
    """It came before the execution had begun."""
    number: int = 0
    """Among the execution's signals of its name, by which its time is found in history."""
    is_new: bool = True


@dataclass
class Ahead:
    """A decision on a gate that `status` showed, from events that no worker had yet seen.

    A workflow task delivers its signals first, so the gate opens only after this was turned away.
    """

    task: datetime
    about: tuple[str, str]
    """The gate's name, and the hash of what it showed."""
    received: Received
    entry: IgnoredDecision


class Gates:
    """Only the coroutines that the workflow starts touch Temporal, so a preview needs none."""

    def __init__(self, live: LiveRun, waits: Waits, revise: Revise) -> None:
        self._live, self._waits, self._revise = live, waits, revise
        self.check_edit: EditChecker = check_on_a_worker
        """A preview puts its own in place of this."""
        self._closed: dict[str, asyncio.Future[None]] = {}
        self._carried: set[str] | None = None
        self._numbers: dict[str, count[int]] = defaultdict(count)
        self._judged = 0
        self._ahead: list[Ahead] = []
        self._deadlines: list[tuple[datetime, str]] = []
        self._expired: set[str] = set()
        self._unannounced: deque[Gate] = deque()
        self._announcing: dict[str, asyncio.Task[None]] = {}
        self.inbox: deque[Received | Gate] = deque()
        """Signals, and gates whose deadlines have passed."""
        self.stamping: set[asyncio.Task[None]] = set()

    def begin(self, carried: list[Signal]) -> None:
        """Takes over the gates and signals that the execution before this one left."""
        records = self._live.journal.nodes.values()
        self._carried = {
            gate.name for r in records for gate in r.gates.values() if not gate.verdict
        }
        self.inbox.extendleft(Received(signal, True) for signal in reversed(carried))

    def receive(self, signal: Signal) -> None:
        """Puts a signal into the inbox."""
        number = next(self._numbers[signal.name])
        self.inbox.append(Received(signal, self._carried is None, number))

    async def ask(self, node: str, key: str, question: Question) -> Gate:
        """Returns the gate once it has a verdict, which the journal may already hold."""
        journal = self._live.journal
        gate = journal.node(node).gates.get(key)
        if gate is None or is_asked_again(gate, question, journal.epoch, self._live.now()):
            # A round that follows a rejection or a deadline starts with no votes.
            editor = question.edited_by if gate is None else None
            gate = Gate(
                node=node,
                key=key,
                round=journal.rounds.get(question.name, 0) + 1,
                epoch=journal.epoch,
                question=question,
                opened_at=self._live.now(),
                approved_by=[editor] if editor else [],
            )
            if question.timeout_s:
                gate.deadline = self._live.now() + timedelta(seconds=question.timeout_s)
            self._live.note(Note(gate=gate))
        if gate.verdict is None:
            await self._open(gate)
        return gate

    def withdraw(self, nodes: set[str]) -> None:
        """Closes these nodes' gates with no verdict, since a revision has outdated them."""
        for gate in [gate for gate in self._live.open_gates.values() if gate.node in nodes]:
            self._close(gate)

    def edit_to_reuse(self, about: list[str]) -> ReuseEdit | None:
        """Returns the step that looks for an earlier run's edit of these nodes, if it made one."""
        return edit_to_reuse(self._live.journal, about)

    def put_in_place(self, node: str, about: list[str], by: str, edited: Edited) -> None:
        """Makes edits the outputs that a node's gate shows, or raises `BadInput`."""
        self._revise(*plan_edit(self._live.journal, node, about, by, edited))

    def abandon(self) -> None:
        """The run is over. Its open gates stay in the journal, for a resume."""
        self._live.open_gates.clear()
        for task in self._announcing.values():
            task.cancel()

    async def judge_next(self) -> None:
        """Deals with the first signal or passed deadline in the inbox."""
        entry = self.inbox.popleft()
        if isinstance(entry, Received):
            try:
                if entry.signal.name == "decide":
                    await self._judge(entry)
                elif entry.signal.name == "send":
                    await self._waits.receive(entry.signal, partial(self._time_of, entry))
                elif entry.signal.name == "set_budget":
                    self._set_budget(entry.signal)
                else:
                    self._live.pause_or_resume(entry.signal)
            except BadInput as reason:
                self._ignore(entry.signal, str(reason))
            self._judged += entry.is_new
            self._live.note(Note(judged=self._judged))
        elif entry.name in self._live.open_gates:
            entry.verdict = "expired"
            self._close(entry)
            self._live.note(Note(gate=entry))

    async def keep_deadlines(self) -> None:
        """Holds one timer, for the earliest: thousands of them would fill a history."""
        while True:
            await workflow.wait_condition(lambda: self._next_deadline() is not None)
            await self._wait_for_the_next_deadline()

    @property
    def can_announce(self) -> bool:
        """Whether a gate waits to be announced, and few enough others are being."""
        return bool(self._unannounced) and len(self._announcing) < ANNOUNCED_AT_ONCE

    def announce_next(self) -> None:
        """Starts telling the webhook of the next gate."""
        gate = self._unannounced.popleft()
        if gate.name in self._live.open_gates:
            task = self._announcing[gate.name] = asyncio.create_task(self._announce(gate))
            task.add_done_callback(lambda _: self._announcing.pop(gate.name))

    def _open(self, gate: Gate) -> asyncio.Future[None]:
        closed = self._closed[gate.name] = asyncio.Future()
        self._live.open_gates[gate.name] = gate
        self._live.mark(gate.node, "waiting")
        self._live.summary_is_stale = True
        if gate.deadline:
            heapq.heappush(self._deadlines, (gate.deadline, gate.name))
            if gate.deadline < self._live.now():
                self._expire(gate.deadline)
        # Again after a resume, since approvers last heard that the run had ended.
        if not gate.announced or gate.announced_in < self._live.journal.epoch:
            self._unannounced.append(gate)
        self._take_back(gate)
        return closed

    def _take_back(self, gate: Gate) -> None:
        for each in reversed(self._ahead):
            if (each.task, each.about) == (self._live.now(), (gate.name, gate.question.shown)):
                log = self._live.journal.ignored_decisions
                self._live.note(Note(ignored=[entry for entry in log if entry is not each.entry]))
                each.received.is_new = False
                self.inbox.appendleft(each.received)

    def _close(self, gate: Gate) -> None:
        del self._live.open_gates[gate.name]
        if task := self._announcing.get(gate.name):
            task.cancel()
        if not (closed := self._closed.pop(gate.name)).cancelled():
            closed.set_result(None)
        if all(other.verdict for other in self._live.journal.node(gate.node).gates.values()):
            self._live.mark(gate.node, "running")

    def _next_deadline(self) -> datetime | None:
        while self._deadlines and self._deadlines[0][1] not in self._live.open_gates:
            heapq.heappop(self._deadlines)
        return self._deadlines[0][0] if self._deadlines else None

    async def _wait_for_the_next_deadline(self) -> None:
        if deadline := self._next_deadline():
            left = max((deadline - self._live.now()).total_seconds(), 0.001)
            try:
                await workflow.wait_condition(
                    lambda: self._next_deadline() != deadline,
                    timeout=left,
                    timeout_summary="the next deadline",
                )
            except TimeoutError:
                self._expire(deadline)

    def _expire(self, until: datetime) -> None:
        while (deadline := self._next_deadline()) and deadline <= until:
            self._expired.add(name := heapq.heappop(self._deadlines)[1])
            self.inbox.append(self._live.open_gates[name])

    async def _announce(self, gate: Gate) -> None:
        journal, told = self._live.journal, [gate]
        id = digest(journal.token, gate.name, *filter(None, [journal.epoch]))[:32]
        state = self._live.summary().model_copy(update={"waiting_for": []})
        with suppress(ActivityError):
            message = Notify(id=id, state=state, gate=gate.view())
            if await start_lifecycle_call(message, "announce a gate", retry=FOR_HOURS) is False:
                told += self._unannounced  # there is no webhook to tell of the others either
                self._unannounced.clear()
        for each in told:
            each.announced, each.announced_in = True, journal.epoch

    def _set_budget(self, signal: Signal) -> None:
        try:
            [budget] = signal.args
            self._live.note(Note(budget_usd=BUDGET.validate_python(budget)))
        except (ValidationError, ValueError):
            raise BadInput("`set_budget` takes one amount of US dollars, or `none`.") from None

    async def _judge(self, received: Received) -> None:
        signal = received.signal
        if len(signal.args) != 1:
            raise BadInput("A decision is one JSON object with `gate`, `decision` and `by`.")
        vote = parse(Vote, signal.args[0])
        if received.is_early and not vote.shown and vote.gate not in (self._carried or ()):
            raise BadInput("It came before the gate had opened.")
        gate = self._live.open_gates.get(vote.gate)
        if gate is None:
            entry = self._ignore(signal, f"No gate named {vote.gate!r} was open.")
            if vote.shown:
                if self._ahead and self._ahead[-1].task != self._live.now():
                    self._ahead.clear()
                self._ahead.append(
                    Ahead(self._live.now(), (vote.gate, vote.shown), received, entry)
                )
            return
        if reason := objection(gate.view(), vote):
            raise BadInput(reason)
        # Temporal delivers signals before timers, so only history can tell which came first.
        if gate.deadline and (self._live.now() > gate.deadline or gate.name in self._expired):
            signal.at = signal.at or await self._time_of(received)
            if signal.at > gate.deadline:
                raise BadInput("It reached Temporal after the gate's deadline.")
        edits = await self._edit(gate, vote) if vote.has_edits else []
        if vote.decision == "revise" and gate.question.kind == "approval":
            self._revise(*plan_sending_back(self._live.journal, gate, vote))
        self._count(gate, vote, received, edits)

    async def _edit(self, gate: Gate, vote: Vote) -> list[Edit]:
        """Puts a vote's edits in place, which ends the gate's round. With none, it is plain."""
        edited = await self.check_edit(edit_to_check(self._live.journal, gate, vote))
        if gate.name not in self._live.open_gates:
            raise BadInput("The work was sent back while the edit was being checked.")
        if edited.edits:
            self.put_in_place(gate.node, gate.question.about, vote.by, edited)
        elif reason := edited.refusal or objection(gate.view(), vote.without_edits()):
            raise BadInput(reason)
        return edited.edits

    def _count(self, gate: Gate, vote: Vote, received: Received, edits: list[Edit]) -> None:
        if vote.decision == "approve":
            gate.approved_by.append(vote.by)
        if vote.decision != "approve" or len(gate.approved_by) >= (gate.question.quorum or 1):
            gate.verdict, gate.by, gate.comment = vote.decision, vote.by, vote.comment or ""
            gate.value = vote.value
        withdrawn = gate.name not in self._live.open_gates
        if gate.verdict and not withdrawn:
            self._close(gate)
        at = received.signal.at or self._live.now()
        said = vote.model_dump(exclude={"shown", "edit", "cells"})
        decision = Decision(**said, at=at, shown=gate.question.shown, edits=edits)
        number = len(self._live.journal.decisions)
        self._live.note(Note(gate=None if withdrawn else gate, decision=(number, decision)))
        if not received.signal.at:
            task = asyncio.create_task(self._stamp(number, decision, received))
            self.stamping.add(task)
            task.add_done_callback(self.stamping.discard)

    async def _stamp(self, number: int, decision: Decision, received: Received) -> None:
        """The log says when a decision was made, which may be days before a worker saw it."""
        decision.at = await self._time_of(received)
        self._live.note(Note(decision=(number, decision)))

    async def _time_of(self, received: Received) -> datetime:
        message = SignalTime(number=received.number, name=received.signal.name)
        sent_at: datetime = await start_lifecycle_call(
            message, "read the time of a signal", datetime
        )
        return sent_at

    def _ignore(self, signal: Signal, reason: str) -> IgnoredDecision:
        received = ", ".join(reprlib.repr(arg) for arg in signal.args[:3])[:300]
        at = signal.at or self._live.now()
        entry = IgnoredDecision(received=received, reason=reason[:REASON_CHARS], at=at)
        log = [*self._live.journal.ignored_decisions, entry]
        self._live.note(Note(ignored=log[-IGNORED_KEPT:]))
        return entry
