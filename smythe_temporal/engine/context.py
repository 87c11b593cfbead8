"""What a node kind works with: its node, its inputs and the verbs `step`, `gate` and `expand`."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import count
from typing import Protocol, TypeVar, cast

from smythe_temporal.engine import consent
from smythe_temporal.engine.consent import Effect
from smythe_temporal.engine.dispatcher import Dispatcher, Priority
from smythe_temporal.engine.failures import NodeFailure, StepFailure, Stop
from smythe_temporal.engine.gates import Gates
from smythe_temporal.engine.run_state import LiveRun
from smythe_temporal.engine.siblings import Siblings, Withheld
from smythe_temporal.engine.together import seconds_worked
from smythe_temporal.market.terms import fits
from smythe_temporal.spec.base import digest, dollars
from smythe_temporal.spec.gaps import ancestors
from smythe_temporal.spec.gates import Gate, Question
from smythe_temporal.spec.journal import (
    NodeRecord,
    Note,
    Outcome,
    Revision,
    SavedConversation,
    Ticket,
)
from smythe_temporal.spec.node import Node
from smythe_temporal.spec.request import Plan
from smythe_temporal.spec.steps import ModelStep, Output, R, Step
from smythe_temporal.spec.tools import Declaration
from smythe_temporal.spec.values import Input, Ref, Value, fill

MAX_REPEATS = 5
"""Of a step that is lost each time."""

T = TypeVar("T")
ValuesByNode = Mapping[str, Mapping[str, Value]]


@dataclass
class Done:
    """What a kind returns: an output of its own, other nodes' outputs to hand on, or both."""

    text: Value | None = None
    images: Sequence[Ref] = ()
    hands_on: Sequence[Input] = ()
    conversation: SavedConversation | None = None


Kind = Callable[["Context"], Awaitable[Done]]


class Run(Protocol):
    live: LiveRun
    dispatcher: Dispatcher
    gates: Gates

    def send_back(self, targets: list[str], comment: str, reviewer: str | None = None) -> None: ...

    async def expand(
        self,
        parent: "Context | None",
        nodes: Sequence[Node],
        inputs: Sequence[Input],
        values: ValuesByNode,
    ) -> list[Input]: ...


@dataclass
class Context:
    run: Run
    parent: "Context | None"
    path: str
    node: Node
    priority: Priority
    inputs: list[Input]
    values: Mapping[str, Value]
    """What each `${name}` stands for."""
    siblings: Siblings

    starts_over: bool = field(default=False, init=False)
    """The kind has dropped work that had side effects, and is having it done again."""
    expanded: Sequence[Node] = field(default=(), init=False)
    """The nodes of its latest `expand`."""

    _attempt: int = field(default=0, init=False)
    _failures: int = field(default=0, init=False)
    _from_before_resume: bool = field(default=False, init=False)

    @property
    def plan(self) -> Plan:
        return self.run.live.plan

    @property
    def record(self) -> NodeRecord:
        return self.run.live.journal.nodes[self.path]

    @property
    def lineage(self) -> "list[Context]":
        return [self, *self.parent.lineage] if self.parent else [self]

    @property
    def is_redoing(self) -> bool:
        """Whether this work, or work that it is part of, had side effects in an earlier try."""
        return any(each.record.acted_before or each.starts_over for each in self.lineage)

    @property
    def task_hash(self) -> str:
        """A hash of the inputs and the instruction, which tells whether they have changed."""
        return digest(self.inputs, fill(self.node.instruction, self.values))

    @property
    def room(self) -> Ref | None:
        coverage = self.run.live.journal.coverage
        return coverage.index if coverage else None

    def outputs_of(self, sibling: str) -> list[Input]:
        return self.run.live.outputs_of([self.path.removesuffix(self.node.id) + sibling])

    def epoch_of(self, key: str) -> int:
        """In which this attempt's step was first tried, or is about to be."""
        outcome = self.record.steps.get(self._key(f"{key}/0"))
        return outcome.epoch if outcome else self.run.live.journal.epoch

    def has_gate(self, key: str) -> bool:
        """Whether the journal holds this attempt's gate."""
        return self._key(key) in self.record.gates

    def idempotency_key(self, call: str = "") -> str:
        """The same through every retry, crash and resume, and new after a revision."""
        return digest(self.run.live.journal.token, self.path, self.record.revision, call)[:32]

    @property
    def has_attempts_left(self) -> bool:
        """Whether another attempt would follow if this one failed."""
        return self._failures + 1 < self._failures_allowed()

    async def attempts(self, work: Callable[[], Awaitable[T]]) -> T:
        """Runs `work` under the node's policy. What it keeps between attempts is its own."""
        while True:
            self._attempt, self._from_before_resume = self._attempt + 1, False
            seconds_worked.set(0)
            self.record.attempts = max(self.record.attempts, self._attempt)
            try:
                return await work()
            except Withheld:
                raise
            except NodeFailure as failure:
                if self._from_before_resume:
                    continue
                is_last = failure.permanent or not self.has_attempts_left
                self._failures += 1
                # An attempt that the journal holds was made, whatever the rules are now.
                following = f"r{self.record.revision}/a{self._attempt + 1}/"
                if is_last and not any(key.startswith(following) for key in self.record.steps):
                    raise

    async def step(self, key: str, request: Step[R], effect: Effect | None = None) -> R:
        """The result from the journal, or else from an activity. `key` is unique in the attempt.

        A step that acts first waits for whatever `consent` asks, unless the journal holds it.
        """
        if effect is None and request.acts:
            effect = Effect(key, request.summary, [request.details or ""], Declaration())
        if effect and self._key(f"{key}/0") not in self.record.steps:
            await consent.obtain(self, effect)
        losses = 0
        for repeat in count():
            outcome = await self._outcome(f"{key}/{repeat}", request)
            if outcome.status == "ok":
                return cast(R, request.returns.model_validate(outcome.result))
            if outcome.status == "deferred":
                request = request.without_reuse() if outcome.cap_usd is None else request
            elif outcome.status == "squeezed":
                if self._key(f"{key}/{repeat + 1}") not in self.record.steps:
                    self._stop_if_new(request)
            elif outcome.status == "timeout" and effect and effect.is_replaceable:
                break
            elif outcome.status in ("lost", "timeout") and outcome.sent and not request.repeatable:
                question = self._unknown(request, outcome)
                declared = [effect.declared] if effect else []
                gate = await consent.ask_to_repeat(self, f"{key}/{repeat}", question, declared)
                if gate.verdict == "revise":
                    return cast(R, request.returns.model_validate({"text": gate.comment}))
                seconds_worked.set(0)  # the person asked for another try, so it gets its full time
            elif outcome.status != "lost":
                break
            elif (losses := losses + outcome.sent) > MAX_REPEATS:
                raise NodeFailure(f"A step was cut off {losses} times. {outcome.error}")
        raise StepFailure(outcome)

    async def ask(self, key: str, request: ModelStep, models: Sequence[str] = ()) -> Output:
        """A model step. Tries the node's models in order, while each refuses or stays busy."""
        *preferred, last = enumerate(models or self.node.models)

        async def call(number: int, model: str) -> Output:
            update = {"model": model, "price": self.plan.prices[model], "reuse": self.plan.reuse}
            return await self.step(f"{key}/m{number}", request.model_copy(update=update))

        for number, model in preferred:
            try:
                return await call(number, model)
            except StepFailure as failure:
                if failure.outcome.status not in ("rejected", "unavailable", "busy"):
                    raise
        return await call(*last)

    async def gate(self, key: str, question: Question) -> Gate:
        gate = await self.run.gates.ask(self.path, self._key(key), question)
        if gate.stops_the_run:
            how = f"was rejected by {gate.by}" if gate.by else "expired with no decision"
            comment = f": {gate.comment.rstrip('.')}" if gate.comment else ""
            again = f"To ask again: {self.run.live.resume_command}"
            raise Stop("rejected", f"Gate {gate.name!r} {how}{comment}. {again}")
        return gate

    async def expand(
        self,
        nodes: Sequence[Node],
        inputs: Sequence[Input] = (),
        values: ValuesByNode | None = None,
        again: bool = False,
    ) -> list[Input]:
        """Runs `nodes` under this one, and returns the outputs of the last of them.

        Those that depend on no other get `inputs`. `again` says that nothing has yet gone on
        without those that were skipped, so a resume or a retry of this node tries them again.
        """
        self.expanded = nodes
        if again:
            self._reopen_skipped([f"{self.path}/{node.id}" for node in nodes])
        return await self.run.expand(self, nodes, inputs, values or {})

    def _key(self, key: str) -> str:
        return f"r{self.record.revision}/a{self._attempt}/{key}"

    async def _outcome(self, key: str, request: Step[R]) -> Outcome:
        epoch = self.run.live.journal.epoch
        outcome = self.record.steps.get(self._key(key))
        if outcome is None:
            self._from_before_resume = False
            self._require_price(request)
            self._require_allowance(request)
            ticket = Ticket(
                node=self.path,
                key=self._key(key),
                epoch=epoch,
                timeout_s=self._seconds_left(),
                acts=request.acts,
            )
            outcome = await self.run.dispatcher.run(self.priority, ticket, request)
        self._from_before_resume = outcome.epoch < epoch
        seconds_worked.set(seconds_worked.get() + outcome.seconds)
        return outcome

    def _seconds_left(self) -> float | None:
        limit, used = self.node.timeout_s, seconds_worked.get()
        if limit and used >= limit:
            raise NodeFailure(f"It used up its timeout_s of {limit:g}. Raise it.")
        return limit and limit - used

    def _require_price(self, request: Step[R]) -> None:
        if self.plan.needs_prices and request.worst_case() is None:
            raise NodeFailure(
                f"The run has a budget, but {request.summary} has no known price. "
                "Give the worker one, then resume.",
                stops_the_run=True,
            )

    def _require_allowance(self, request: Step[R]) -> None:
        """The winner of an auction has only its share of `budget_per_task`."""
        if self.node.market and (needed := request.worst_case()):
            left = self.node.market.budget_per_task - float(self.record.cost_usd)
            if not fits(float(needed), left):
                raise NodeFailure(
                    f"Its next call may cost {dollars(needed)}, but only {dollars(max(left, 0))} "
                    "of budget_per_task is left.",
                    permanent=True,
                )

    def _stop_if_new(self, request: Step[R]) -> None:
        if not self._from_before_resume:
            needed = request.worst_case() or Decimal(0)
            shortfall = self.run.dispatcher.budget.shortfall(self.path, needed)
            raise Stop("over_budget", f"A reply was cut short to fit the budget. {shortfall}")

    def _unknown(self, request: Step[R], outcome: Outcome) -> Question:
        text = (
            f"Nobody knows whether {request.summary} took effect. {outcome.error} "
            "Approve to run it again, revise with a comment to use that as its result, "
            "or reject to end the run."
        )
        return Question(
            name=f"{self.path}:unknown",
            kind="unknown_outcome",
            text=text,
            details=request.details,
            shown=digest(request.summary, request.details),
        )

    def _reopen_skipped(self, paths: list[str]) -> None:
        live = self.run.live
        records = live.journal.nodes
        skipped = [path for path in paths if path in records and records[path].status == "skipped"]
        if skipped and not self._failures:  # only a retry that was asked for may act again
            has_acted = {
                each for path, r in records.items() if r.acted for each in (path, *ancestors(path))
            }
            epoch = live.journal.epoch
            skipped = [p for p in skipped if records[p].epoch < epoch and p not in has_acted]
        if skipped:
            live.note(Note(revision=Revision(reopened=skipped)))

    def _failures_allowed(self) -> int:
        # Each new attempt of a parent grants its children as many again.
        return (1 + self.node.retries) * (1 + sum(each._failures for each in self.lineage[1:]))
