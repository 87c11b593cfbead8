"""What a kind of node works with: its inputs, and the verbs `step`, `gate`, `wait` and `expand`."""

import asyncio
from collections import ChainMap
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import count
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar, cast

from smythe_temporal.engine import consent
from smythe_temporal.engine.asking import Asker
from smythe_temporal.engine.consent import Effect
from smythe_temporal.engine.failures import NodeFailure, StepFailure, Stop
from smythe_temporal.engine.retrying import Attempts
from smythe_temporal.engine.siblings import Withheld
from smythe_temporal.engine.together import seconds_worked
from smythe_temporal.spec.base import digest, dollars
from smythe_temporal.spec.coverage import Coverage
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.gates import Gate, Question
from smythe_temporal.spec.journal import (
    Discovery,
    NodeRecord,
    Note,
    Outcome,
    SavedConversation,
    Ticket,
)
from smythe_temporal.spec.node import Node
from smythe_temporal.spec.references import FieldValue
from smythe_temporal.spec.request import Plan
from smythe_temporal.spec.steps import ModelStep, Output, R, Step
from smythe_temporal.spec.tools import Declaration
from smythe_temporal.spec.values import Input, Ref, Value, fill
from smythe_temporal.spec.waits import Awaited, Wait

if TYPE_CHECKING:  # so that reading a graph file does not import Temporal's SDK
    from smythe_temporal.engine.scheduler import Family, Member, Scheduler

MAX_REPEATS = 5
"""How often a step that is lost each time is made again."""
MAX_UNSENT_REPEATS = 25
"""The same for one that is lost before it sends anything, which costs nothing but must end."""

T = TypeVar("T")
N = TypeVar("N", bound=Node, covariant=True)
Priority = tuple[int, int]


@dataclass
class Done:
    """What a kind returns: an output of its own, other nodes' outputs to hand on, or both."""

    text: Value | None = None
    images: Sequence[Ref] = ()
    hands_on: Sequence[Input] = ()
    conversation: SavedConversation | None = None


class Cap(NamedTuple):
    """The most that a node's own steps may cost, within the run's budget."""

    usd: Decimal
    name: str
    """The setting that it comes from."""


@dataclass(frozen=True)
class Expansion:
    """Sibling nodes to run, and what they are given. `Context.expand` says what each part is."""

    nodes: Sequence[Node]
    inputs: Sequence[Input] = ()
    values: Mapping[str, Mapping[str, Value]] = field(default_factory=dict)
    as_items: bool = False
    cap: Cap | None = None


class Context(Generic[N]):
    """One node's view of its run. Every cost, side effect and child goes through its verbs."""

    def __init__(self, run: "Scheduler", family: "Family", member: "Member") -> None:
        self._run, self._live = run, run.live
        self._cap, self.priority = family.given.cap, member.priority
        self.node, self.path = cast(N, member.node), member.path
        self.parent, self.siblings = family.parent, family.siblings
        self.is_item = family.given.as_items
        """It is one of many copies of a node, each with a value of its own."""
        needs = [family.members[id].path for id in member.node.depends_on]
        self.inputs = run.live.outputs_of(needs) if needs else list(family.given.inputs)
        inherited = self.parent.names if self.parent else run.live.plan.values
        own = family.given.values.get(member.node.id)
        self.names: Mapping[str, Value] = ChainMap({**own}, inherited) if own else inherited  # type: ignore[arg-type]
        """The run's inputs, and what the nodes that hold this one add to them."""
        self.fields: Mapping[str, FieldValue] = {}
        """What the node's texts take from its dependencies."""
        self.values = self.names
        """What each `${name}` stands for."""
        self.last_children: list[NodeRecord] = []
        """Those that gave the outputs of its latest `expand`, unless they were items."""
        self.starts_over = False
        """The kind has dropped work that had side effects, and is having it done again."""
        self.has_children = False
        above = self.parent._attempts if self.parent else None
        self._attempts: Attempts = Attempts(run.live, member.path, above)
        self._asker = Asker(self.step, is_capped=self._cap is not None)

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
                if not self._attempts.may_repeat(f"{key}/{repeat + 1}"):
                    raise self._cut_short(request)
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
            elif (losses := losses + outcome.sent) > MAX_REPEATS or repeat >= MAX_UNSENT_REPEATS:
                raise NodeFailure(f"A step was cut off {repeat + 1} times. {outcome.error}")
        raise StepFailure(outcome)

    async def ask(self, key: str, request: ModelStep, models: Sequence[str]) -> Output:
        """A model step. Tries the models in order, while each refuses or stays busy."""
        request = request.model_copy(update={"priority": self.priority})
        return await self._asker.ask(key, request, models, self.plan)

    async def gate(self, key: str, question: Question) -> Gate:
        """Waits for a person, unless the journal has the decision. A rejection ends the run."""
        if not self.has_gate(key):
            await self._live.unpaused(self.path)
        gate = await self._run.gates.ask(self.path, self._key(key), question)
        if gate.stops_the_run:
            how = f"was rejected by {gate.by}" if gate.by else "expired with no decision"
            comment = f": {gate.comment.rstrip('.')}" if gate.comment else ""
            again = f"To ask again: {self._run.live.resume_command}"
            raise Stop("rejected", f"Gate {gate.name!r} {how}{comment}. {again}")
        return gate

    async def wait(self, key: str, awaited: Awaited) -> Wait:
        """Waits for an event or a time, with no slot. The journal keeps when the clock began."""
        if self._key(key) not in self.record.waits:
            await self._live.unpaused(self.path)
        wait = await self._run.waits.wait(self.path, self._key(key), awaited)
        self._attempts.meet(wait)
        return wait

    async def expand(
        self,
        nodes: Sequence[Node],
        inputs: Sequence[Input] = (),
        values: Mapping[str, Mapping[str, Value]] | None = None,
        *,
        as_items: bool = False,
        cap: Cap | None = None,
        again: bool = False,
    ) -> list[Input]:
        """Runs `nodes` under this one, and returns the outputs of the last of them.

        Those that depend on no other get `inputs`, and each gets the `values` under its id. Items
        that hold nodes are opened only as slots come free. `cap` holds for each node. `again` says
        that nothing has yet gone on without those that were skipped, so that a resume or a retry
        of this node may try them again.
        """
        self.has_children = True
        if again:
            self._attempts.reopen_skipped([f"{self.path}/{node.id}" for node in nodes])
        return await self._run.expand(self, Expansion(nodes, inputs, values or {}, as_items, cap))

    async def attempts(self, work: Callable[[], Awaitable[T]]) -> T:
        """Runs `work` under the node's policy. What it keeps between attempts is its own."""
        while True:
            self._attempts.begin()
            seconds_worked.set(0)
            try:
                return await work()
            except Withheld:
                raise
            except NodeFailure as failure:
                if not self._attempts.go_on_after(failure, self.node.retries):
                    raise

    def take_fields(self, fields: Mapping[str, FieldValue]) -> None:
        """Adds to `values` what the node's texts take from its dependencies."""
        self.fields = fields
        self.values = {**self.names, **{name: each.text for name, each in fields.items()}}

    def send_back(self, paths: list[str], comment: str) -> None:
        """Has these nodes, and all after them, run again. Raises `BadInput` if one has acted."""
        self._run.send_back(paths, comment, self.path)

    async def reuse_edits(self) -> None:
        """Puts an earlier run's edit back into the node's inputs, which starts the node again."""
        about = [each.source for each in self.inputs]
        request = self._run.gates.edit_to_reuse(about)
        if request and (edited := await self.step("edit", request)).outputs:
            with suppress(BadInput):  # something has acted on the text as it is
                self._run.gates.put_in_place(self.path, about, "", edited)
                raise asyncio.CancelledError

    async def reviewed(self) -> None:
        """Returns once no reviewer could still have this node's inputs written again."""
        for each in self.lineage:
            if each.siblings.is_under_review(each.node):
                self._live.mark(self.path, "pending")
                await each.siblings.reviewed(each.node)
                self._live.mark(self.path, "running")

    def note(self, discovery: Discovery) -> None:
        """Puts a discovery into the journal."""
        self._live.note(Note(**dict(discovery)))

    def show_route(self, agents: list[str]) -> None:
        """Tells clients which agents have worked on the node so far."""
        self._live.mark(self.path, "running").route = agents

    def show_progress(self, progress: str) -> None:
        """Tells clients how far the node has got with long work of its own."""
        self._live.show_progress(self.path, progress)

    @property
    def plan(self) -> Plan:
        """The run's request, as its worker settled it."""
        return self._live.plan

    @property
    def records(self) -> Mapping[str, NodeRecord]:
        """What the journal holds of every node, by path."""
        return self._live.journal.nodes

    @property
    def record(self) -> NodeRecord:
        """What the journal holds of this node."""
        return self.records[self.path]

    def child(self, id: str) -> NodeRecord:
        """What the journal holds of a child, started or not."""
        return self._live.journal.node(f"{self.path}/{id}")

    @property
    def coverage(self) -> Coverage | None:
        """What the run could read of its documents, if it has any."""
        return self._live.journal.coverage

    @property
    def unspent_usd(self) -> Decimal | None:
        """What is left of the run's budget, if it has one."""
        budget = self.plan.budget_usd
        return None if budget is None else max(budget - self._live.journal.cost_usd, Decimal(0))

    @property
    def lineage(self) -> "list[Context[Any]]":
        """This context, then those of the nodes that hold it."""
        return [self, *self.parent.lineage] if self.parent else [self]

    @property
    def is_in_a_fork(self) -> bool:
        """Whether the run took over another's work."""
        return self._live.journal.forked_from is not None

    @property
    def is_redoing(self) -> bool:
        """Whether this work, or work that it is part of, had side effects in an earlier try."""
        return any(each.record.acted_before or each.starts_over for each in self.lineage)

    @property
    def task_hash(self) -> str:
        """A hash of the inputs and the instruction, which tells whether they have changed."""
        return digest(self.inputs, fill(self.node.instruction, self.values))

    @property
    def has_attempts_left(self) -> bool:
        """Whether another attempt would follow if this one failed."""
        return self._attempts.are_left(self.node.retries)

    @property
    def times_sent_back(self) -> int:
        """How often this node has sent work back since the run was last resumed."""
        return self._attempts.times_sent_back

    def epoch_of(self, key: str) -> int:
        """How often the run had been resumed when this attempt's step was first tried."""
        return self._attempts.epoch_of(key)

    def outputs_of(self, sibling: str) -> list[Input]:
        """What a sibling gives its dependents."""
        return self._live.outputs_of([self.path.removesuffix(self.node.id) + sibling])

    def outputs_of_children(self, ids: Iterable[str]) -> list[Input]:
        """What these children would give their dependents."""
        return self._live.outputs_of(f"{self.path}/{id}" for id in ids)

    def has_gate(self, key: str) -> bool:
        """Whether the journal holds this attempt's gate."""
        return self._key(key) in self.record.gates

    def idempotency_key(self, call: str = "") -> str:
        """The same through every retry, crash and resume, and new after a revision."""
        return digest(self._live.journal.token, self.path, self.record.revision, call)[:32]

    def _key(self, key: str) -> str:
        return self._attempts.key(key)

    async def _outcome(self, key: str, request: Step[R]) -> Outcome:
        outcome = self.record.steps.get(self._key(key))
        if outcome is None:
            self._attempts.meet(None)
            self._require_price(request)
            self._require_fit_under_cap(request)
            ticket = Ticket(
                node=self.path,
                key=self._key(key),
                epoch=self._live.journal.epoch,
                timeout_s=self._seconds_left(),
                acts=request.acts,
                shares_with=self.plan.reuse.run if self.plan.reuse else None,
            )
            outcome = await self._run.dispatcher.run(self.priority, ticket, request)
        self._attempts.meet(outcome)
        seconds_worked.set(seconds_worked.get() + outcome.seconds)
        return outcome

    def _seconds_left(self) -> float | None:
        limit, used = self.node.step_timeout_s, seconds_worked.get()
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

    def _require_fit_under_cap(self, request: Step[R]) -> None:
        if self._cap and (needed := request.worst_case()):
            left = max(self._cap.usd - self.record.cost_usd, Decimal(0))
            if needed > left:
                raise NodeFailure(
                    f"Its next call may cost {dollars(needed)}, but only {dollars(left)} "
                    f"of {self._cap.name} is left.",
                    permanent=True,
                )

    def _cut_short(self, request: Step[R]) -> Stop:
        needed = request.worst_case() or Decimal(0)
        shortfall = self._run.dispatcher.budget.shortfall(self.path, needed)
        return Stop("over_budget", f"A reply was cut short to fit the budget. {shortfall}")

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
