"""Open gates, and the judging of decisions in the order in which they reached Temporal."""

import asyncio
import reprlib
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from smythe_temporal.engine.books import Books
from smythe_temporal.engine.chores import start_chore
from smythe_temporal.engine.releases import since_0_1_1
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.chores import Notify, SignalTime
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.gates import Decision, Gate, IgnoredDecision, Question, Vote, objection
from smythe_temporal.spec.journal import Note
from smythe_temporal.spec.parsing import parse

IGNORED_KEPT = 20
FOR_HOURS = RetryPolicy(maximum_interval=timedelta(minutes=10), maximum_attempts=30)

SendBack = Callable[[list[str], str], None]
"""Runs nodes again with a comment, or raises `BadInput` with the reason why not."""


@dataclass
class Signal:
    number: int
    args: tuple[Any, ...]


@dataclass
class Ahead:
    """A decision on a gate that `status` showed, from events that no worker had yet seen.

    A workflow task delivers its signals first, so the gate opens only after this was turned away.
    """

    task: int
    about: tuple[str, str]
    """The gate's name, and the hash of what it showed."""
    signal: Signal
    entry: IgnoredDecision


@dataclass
class Waiter:
    closed: asyncio.Future[None]
    tasks: list[asyncio.Task[None]]


class Gates:
    def __init__(self, books: Books) -> None:
        self._books = books
        self._waiters: dict[str, Waiter] = {}
        self._signals = 0
        self._ahead: list[Ahead] = []
        self.inbox: deque[Signal | Gate] = deque()
        """Decisions, and gates whose timers have fired."""
        self.stamping: set[asyncio.Task[None]] = set()

    async def ask(self, node: str, key: str, question: Question) -> Gate:
        journal = self._books.journal
        gate = journal.node(node).gates.get(key)
        if gate is None or self._is_spent(gate, question):
            gate = Gate(
                node=node,
                key=key,
                round=journal.rounds.get(question.name, 0) + 1,
                epoch=journal.epoch,
                question=question,
            )
            if question.timeout_s:
                gate.deadline = workflow.now() + timedelta(seconds=question.timeout_s)
        if gate.verdict is None:
            await self._open(gate)
        return gate

    def receive(self, args: tuple[Any, ...]) -> None:
        self.inbox.append(Signal(self._signals, args))
        self._signals += 1

    def turn_away_early(self) -> None:
        """Before the first node has started, only a gate that was carried over is open."""
        records = self._books.journal.nodes.values()
        carried = [gate.name for r in records for gate in r.gates.values() if not gate.verdict]
        for signal in [entry for entry in self.inbox if isinstance(entry, Signal)]:
            sent = signal.args[0] if signal.args else None
            if not isinstance(sent, dict) or sent.get("gate") not in carried:
                self.inbox.remove(signal)
                self._ignore(signal, "It came before any gate had opened.")

    def withdraw(self, nodes: set[str]) -> None:
        for gate in [gate for gate in self._books.open_gates.values() if gate.node in nodes]:
            self._close(gate)

    def abandon(self) -> None:
        """The run is over. Its open gates stay in the journal, for a resume."""
        self._books.open_gates.clear()
        for waiter in self._waiters.values():
            for task in waiter.tasks:
                task.cancel()

    async def judge_next(self, send_back: SendBack) -> None:
        entry = self.inbox.popleft()
        if isinstance(entry, Signal):
            try:
                await self._judge(entry, send_back)
            except BadInput as reason:
                self._ignore(entry, str(reason))
        elif entry.name in self._books.open_gates:
            entry.verdict = "expired"
            self._close(entry)
            self._books.note(Note(gate=entry))

    def _is_spent(self, gate: Gate, question: Question) -> bool:
        """A resume asks afresh what stopped the run, and no answer holds for another text."""
        if gate.question.shown != question.shown:
            return True
        overdue = not gate.verdict and gate.deadline is not None and gate.deadline <= workflow.now()
        return gate.epoch < self._books.journal.epoch and (gate.stops_the_run or overdue)

    def _open(self, gate: Gate) -> asyncio.Future[None]:
        waiter = self._waiters[gate.name] = Waiter(asyncio.Future(), [])
        self._books.open_gates[gate.name] = gate
        self._books.mark(gate.node, "waiting")
        self._books.note(Note(gate=gate))
        if gate.deadline:
            waiter.tasks.append(asyncio.create_task(self._expire(gate, gate.deadline)))
        if not gate.announced or (gate.announced_in < self._books.journal.epoch and since_0_1_1()):
            waiter.tasks.append(asyncio.create_task(self._announce(gate)))
        self._take_back(gate)
        return waiter.closed

    def _take_back(self, gate: Gate) -> None:
        log, task = self._books.journal.ignored_decisions, _this_task()
        for each in reversed(self._ahead):
            if (each.task, each.about) == (task, (gate.name, gate.question.shown)):
                log[:] = [entry for entry in log if entry is not each.entry]
                self.inbox.appendleft(each.signal)

    def _close(self, gate: Gate) -> None:
        del self._books.open_gates[gate.name]
        waiter = self._waiters.pop(gate.name)
        for task in waiter.tasks:
            task.cancel()
        if not waiter.closed.cancelled():
            waiter.closed.set_result(None)
        if all(other.verdict for other in self._books.journal.node(gate.node).gates.values()):
            self._books.mark(gate.node, "running")

    async def _expire(self, gate: Gate, deadline: datetime) -> None:
        left = max((deadline - workflow.now()).total_seconds(), 0.001)
        await workflow.sleep(left, summary=f"deadline of {gate.name}"[:190])
        self.inbox.append(gate)

    async def _announce(self, gate: Gate) -> None:
        """Again after a resume, since approvers last heard that the run had ended."""
        journal = self._books.journal
        id = digest(journal.token, gate.name, *filter(None, [journal.epoch]))[:32]
        chore = Notify(id=id, state=self._books.summary(), gate=gate.view())
        with suppress(ActivityError):
            await start_chore(chore, f"announce {gate.name}", retry=FOR_HOURS)
        gate.announced, gate.announced_in = True, journal.epoch

    async def _judge(self, signal: Signal, send_back: SendBack) -> None:
        if len(signal.args) != 1:
            raise BadInput("A decision is one JSON object with `gate`, `decision` and `by`.")
        vote = parse(Vote, signal.args[0])
        gate = self._books.open_gates.get(vote.gate)
        if gate is None:
            entry = self._ignore(signal, f"No gate named {vote.gate!r} was open.")
            if vote.shown:
                if self._ahead and self._ahead[-1].task != _this_task():
                    self._ahead.clear()
                self._ahead.append(Ahead(_this_task(), (vote.gate, vote.shown), signal, entry))
            return
        if reason := objection(gate.view(), vote):
            raise BadInput(reason)
        # Temporal delivers signals before timers, so only history can tell which came first.
        overdue = gate.deadline and (workflow.now() > gate.deadline or gate in self.inbox)
        sent_at = await self._time_of(signal) if overdue else None
        if sent_at and gate.deadline and sent_at > gate.deadline:
            raise BadInput("It reached Temporal after the gate's deadline.")
        if vote.decision == "revise" and gate.question.kind == "approval":
            send_back([vote.node] if vote.node else gate.question.about, vote.comment or "")
        self._count(gate, vote, signal, sent_at)

    def _count(self, gate: Gate, vote: Vote, signal: Signal, sent_at: datetime | None) -> None:
        if vote.decision == "approve":
            gate.approved_by.append(vote.by)
        if vote.decision != "approve" or len(gate.approved_by) >= (gate.question.quorum or 1):
            gate.verdict, gate.by, gate.comment = vote.decision, vote.by, vote.comment or ""
        withdrawn = gate.name not in self._books.open_gates
        if gate.verdict and not withdrawn:
            self._close(gate)
        at = sent_at or workflow.now()
        decision = Decision(**vote.model_dump(exclude={"shown"}), at=at, shown=gate.question.shown)
        number = len(self._books.journal.decisions)
        self._books.note(Note(gate=None if withdrawn else gate, decision=(number, decision)))
        if not sent_at:
            task = asyncio.create_task(self._stamp(number, decision, signal))
            self.stamping.add(task)
            task.add_done_callback(self.stamping.discard)

    async def _stamp(self, number: int, decision: Decision, signal: Signal) -> None:
        """The log says when a decision was made, which may be days before a worker saw it."""
        decision.at = await self._time_of(signal)
        self._books.note(Note(decision=(number, decision)))

    async def _time_of(self, signal: Signal) -> datetime:
        chore = SignalTime(number=signal.number)
        sent_at: datetime = await start_chore(chore, "read the time of a decision", datetime)
        return sent_at

    def _ignore(self, signal: Signal, reason: str) -> IgnoredDecision:
        received = ", ".join(reprlib.repr(arg) for arg in signal.args[:3])[:300]
        log = self._books.journal.ignored_decisions
        log.append(IgnoredDecision(received=received, reason=reason[:300], at=workflow.now()))
        del log[:-IGNORED_KEPT]
        return log[-1]


def _this_task() -> int:
    return workflow.info().get_current_history_length()
