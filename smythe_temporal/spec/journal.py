"""What a run has done so far.

The workflow and the reader of histories both build a journal through `settle` and `apply`, so a
resume or an upgrade sees what the run saw, without replaying its code.
"""

from datetime import datetime
from decimal import Decimal
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt

from smythe_temporal.spec.base import Budget, Model, Usd
from smythe_temporal.spec.batches import BatchBook, BatchNote
from smythe_temporal.spec.coverage import Coverage
from smythe_temporal.spec.edits import EditedOutput, EditorsApproval
from smythe_temporal.spec.forks import ForkOrigin
from smythe_temporal.spec.gates import Decision, Gate, IgnoredDecision, Panel
from smythe_temporal.spec.graph import Topology
from smythe_temporal.spec.node import Node
from smythe_temporal.spec.prices import Price, Usage
from smythe_temporal.spec.request import Plan, Reuse
from smythe_temporal.spec.reuse import Reused, ReuseSummary
from smythe_temporal.spec.state import NodeState, NodeStatus, RunState
from smythe_temporal.spec.steps import Retry, Transcript
from smythe_temporal.spec.values import Ref, Value, preview
from smythe_temporal.spec.waits import Event, Mailbox, Wait

ENGINE_REVISION = 2
"""Rises with any release that changes the engine's course. 0.1.0 and 0.1.1 are revision 1."""
NOTE_MEMO = "note"

Passage = Literal["waived", "barred"]


class Outcome(Model):
    """How one step ended, and what it cost."""

    status: Literal[
        "ok",
        "failed",
        "rejected",
        "unavailable",
        "busy",
        "squeezed",
        "deferred",
        "unsent",
        "timeout",
        "lost",
    ]
    """`rejected` would fail again; `unavailable` and `busy` are the provider's state, and say
    nothing of the request; `squeezed` was cut short to fit the budget; `deferred` was turned back
    before it began; `unsent` never reached the one worker that it was meant for; the last two
    leave it unknown what happened."""
    result: Any = None
    error: str = ""
    cost_usd: Usd | None = None
    """None when unknown: the step is then charged all that it reserved."""
    usage: Usage | None = None
    model: str | None = None
    seconds: float = 0
    epoch: int = 0
    cap_usd: Usd | None = None
    """The worker's cap on budgets, where the run's was higher."""
    sent: bool = True
    """False for a step that was lost or held back, and is known to have done nothing."""
    unseen: bool = False
    """No worker reported it, so the step's receipt may know better."""
    cause: Literal["busy", "refused", "too_long"] | None = None
    """Why a model gave no reply, where there is more to try: `busy` if it was left before it had
    been waited out, `refused` on grounds of policy, and `too_long` for its context window."""
    category: str | None = None
    """The provider's name for the policy behind a refusal."""
    context_tokens: int | None = None
    """For a request that was too long: how many tokens would pass, if that is known."""
    retry: Retry | None = None
    request_id: str | None = None
    """The provider's id for the call, which its support asks for."""
    reply: Value | None = None
    """What a model wrote, where the result does not hold exactly that."""
    reuse: Reused | None = None

    @property
    def is_about_the_model(self) -> bool:
        """Whether another model might answer the same request."""
        return self.status in ("rejected", "unavailable", "busy") or self.cause is not None

    @classmethod
    def lost(cls) -> Self:
        """The outcome of a step that Temporal has lost, or that never ended."""
        return cls.cut_off().model_copy(update={"unseen": True})

    @classmethod
    def cut_off(cls, sent: bool = True) -> Self:
        """The outcome of a lost step whose receipt holds no result."""
        error = "Its worker was lost, or the run was stopped."
        return cls(status="lost", error=error, sent=sent, cost_usd=None if sent else Decimal(0))

    @classmethod
    def deferred(cls, cap_usd: Decimal | None = None) -> Self:
        """The outcome of a step that its worker has not begun, and that is to be asked again."""
        return cls(status="deferred", cost_usd=Decimal(0), cap_usd=cap_usd)

    @classmethod
    def unsent(cls) -> Self:
        """The outcome of a step that never reached the one worker that it was for."""
        return cls(status="unsent", error="Its worker is gone.", cost_usd=Decimal(0))


class SavedConversation(Model):
    """Where the conversation of an agent that has acted stood when it answered."""

    transcript: Transcript
    speaker: str
    """The agent that answered."""
    inputs: str
    """A hash of the inputs and the instruction that it was given."""
    shelf: dict[str, Value] = {}
    """The texts that it knows by key."""


class NodeResult(Model):
    """What a node came to, which the journal records when it ends."""

    status: NodeStatus = "pending"
    depends_on: list[str] = Field(default_factory=list)
    """Ids of siblings."""
    output: Value | None = None
    images: list[Ref] = Field(default_factory=list)
    hands_on: list[str] = Field(default_factory=list)
    route: list[str] = Field(default_factory=list)
    error: str | None = None
    gap: str | None = None
    """What the output of a completed node lacks."""
    reason: str | None = None
    """Why it was not needed."""
    passage: Passage | None = None
    """Where nobody was asked at a gate: its own condition `waived` it, or its dependents are
    `barred`."""
    attempts: int = 0
    feedback: list[str] = Field(default_factory=list)
    conversation: SavedConversation | None = None
    """What it goes on from when it is sent back. Only an agent that has acted keeps one."""


class NodeEnd(NodeResult):
    """The note that a node has ended. Once it has finished, it takes no new step."""

    node: str
    keeps_steps: bool = False
    """It may be opened again, and then runs through the steps that it has."""


class NodeRecord(NodeResult):
    """All that the journal holds of one node."""

    model: str | None = None
    file: str | None = None
    """For an item of a map over the documents: the file that it reads, or its group's name."""
    group: list[str] = Field(default_factory=list)
    """The files of that group."""
    cost_usd: Usd = Decimal(0)
    seconds: float = 0
    acted: bool = False
    acted_before: bool = False
    """It was sent back or forked after it had acted, so a call that acts waits for a person."""
    panels: list[Panel] = Field(default_factory=list)
    """Who decides at this approval node, or at those inside it, unless anyone may."""
    approval: EditorsApproval | None = None
    """For an approval node: the vote of the person who has edited its inputs."""
    was_edited_at: bool = False
    """Its inputs were edited at its gate, which its condition therefore never waives again."""
    edits: list[tuple[Value, Value]] = Field(default_factory=list)
    """Its output before and after each edit that a person has made."""
    revision: int = 0
    epoch: int = 0
    """Of its last step, or of its last reset."""
    earlier_output: Value | None = None
    sent_back: list[int] = Field(default_factory=list)
    """For a reviewer: the epoch of each time that it sent the work back."""
    steps: dict[str, Outcome] = Field(default_factory=dict)
    gates: dict[str, Gate] = Field(default_factory=dict)
    waits: dict[str, Wait] = Field(default_factory=dict)

    @property
    def finished(self) -> bool:
        """Whether its dependents may start."""
        return self.status in ("completed", "not_needed", "skipped")

    @property
    def is_left_out(self) -> bool:
        """Whether it was not needed, and so gives its dependents nothing to do."""
        return self.status == "not_needed" and self.passage != "waived"

    def view(self, id: str) -> NodeState:
        """Returns it as clients see it."""
        return NodeState(id=id, **{key: getattr(self, key) for key in _SHOWN_KEYS})

    def end(self, path: str) -> NodeEnd:
        """The note that gives another journal this node's result."""
        result = {key: getattr(self, key) for key in NodeResult.model_fields}
        return NodeEnd(
            node=path, keeps_steps=bool(self.steps or self.gates or self.waits), **result
        )


_SHOWN_KEYS = [key for key in NodeState.model_fields if key in NodeRecord.model_fields]


class Revision(Model):
    """The note that nodes are to run again, and which."""

    comment: str = ""
    reviewer: str | None = None
    targets: dict[str, Value | None] = {}
    """The nodes that were sent back, with what they had written."""
    downstream: list[str] = []
    reopened: list[str] = []
    """Nodes that were skipped, or held a reset one: they go on from the steps that they have."""
    keep_counts: list[str] = []
    """Other reviewers that are reset, but get no fresh `max_revisions`."""
    going_on: dict[str, SavedConversation | None] = {}
    """The targets that have acted, themselves or through their children, which are not reset."""
    edited: dict[str, EditedOutput] = {}
    """The nodes whose outputs a person has changed. They do not run again."""
    approval: EditorsApproval | None = None
    is_reused: bool = False
    """The edit was made in the run that this one reuses."""


class Planned(Model):
    """The graph that the architect made of a run's goal."""

    nodes: list[Node]
    topology: list[Topology] = []
    prices: dict[str, Price | None] = {}


class Discovery(Model):
    """What a node has found out that the whole run goes by."""

    files: dict[str, str] = {}
    """The file that each of a map's items is to read, by the item's path."""
    groups: dict[str, list[str]] = {}
    """The same for the items that read several."""
    coverage: Coverage | None = None
    planned: Planned | None = None
    reuse: Reuse | None = None


class Note(Discovery):
    """A fact that no step's outcome holds. It enters history with the next step, or as a memo."""

    end: NodeEnd | None = None
    gate: Gate | None = None
    wait: Wait | None = None
    event: Event | None = None
    batch: BatchNote | None = None
    paused: bool | None = None
    decision: tuple[int, Decision] | None = None
    ignored: list[IgnoredDecision] | None = None
    """The whole log of signals that did not count."""
    judged: int | None = None
    """How many of the execution's signals have been dealt with, the carried ones first."""
    revision: Revision | None = None
    budget_usd: Budget | None = None
    outside: "Ticket | None" = None
    """Of the next activity, whose worker is not ours and would not take one."""
    statuses: dict[str, NodeStatus] = {}
    """What has changed, for a run that somebody watches."""


class Notes(Note):
    """The value of the memo `note`: this note, which revision 1 wrote alone, then the rest."""

    notes: list[Note] = []


class Ticket(Model):
    """The first argument of every step: all that the journal needs to know of it."""

    node: str
    key: str
    epoch: int = 0
    reserved_usd: Usd = Decimal(0)
    budget_usd: Usd | None = None
    """The run's, which a worker with a lower cap does not accept."""
    timeout_s: float | None = None
    acts: bool = False
    """It may change something outside the run."""
    watched: bool = False
    execution: str | None = None
    """The one that scheduled it. A reset hands a finished step out again, under another."""
    notes: list[Note] = []
    """Those made since the last were written, which so cost no event of their own."""
    receipt: str = ""
    """The name under which its worker notes that it was sent, and then its outcome."""
    recovers: bool = False
    """It only reads the receipt of a step that has been charged as lost."""
    shares_with: str | None = None
    """The run whose stored values it need not store again."""

    @property
    def step(self) -> str:
        """The name of the step within its run."""
        return f"{self.node}\n{self.key}"

    def charge(self, outcome: Outcome) -> Decimal:
        """Returns what the step is charged: its cost, or all that it reserved if nobody knows."""
        return self.reserved_usd if outcome.cost_usd is None else outcome.cost_usd


class Journal(Model):
    """The stored form of a run: its plan, its steps' outcomes, its notes and its nodes' ends."""

    version: int
    """The revision of the engine that wrote it."""
    generation: NonNegativeInt = 0
    """How many executions have begun. Of two journals of one run, the later has more."""
    plan: Plan | None = None
    tenant: str = "default"
    """As the request names it, for a run that has no plan yet or failed its check."""
    name: str = ""
    started_by: str = ""
    token: str = ""
    """Tells this run from a deleted one that had the same id."""
    started_at: datetime | None = None
    forked_from: ForkOrigin | None = None
    epoch: NonNegativeInt = 0
    """How many times the run has been resumed."""
    earlier_execution: str | None = None
    cost_usd: Usd = Decimal(0)
    unconfirmed_usd: Usd = Decimal(0)
    cost_by_model: dict[str, Usd] = {}
    watched: bool = False
    coverage: Coverage | None = None
    reuse: ReuseSummary | None = None
    nodes: dict[str, NodeRecord] = {}
    unseen: dict[str, Ticket] = {}
    """Lost steps whose receipts are yet to be read. Each is charged, but has no outcome so far."""
    rounds: dict[str, int] = {}
    decisions: list[Decision] = []
    ignored_decisions: list[IgnoredDecision] = []
    mailbox: Mailbox = Mailbox()
    batching: BatchBook = BatchBook()
    paused: bool = False

    def begin(self, first_execution: str, at: datetime) -> None:
        """Names and dates a run at its first execution."""
        self.token, self.started_at = self.token or first_execution, self.started_at or at

    def adopt(self, plan: Plan) -> None:
        """Takes the plan that a worker has checked."""
        if self.plan is None:
            self.cost_usd += plan.graph.planning_cost_usd
        self.plan, self.watched = plan, self.watched or plan.stream
        if plan.reuse and not self.reuse:
            self.reuse = ReuseSummary(run=plan.reuse.run, edits_left_out=plan.reuse.edited)

    def node(self, path: str) -> NodeRecord:
        """Returns a node's record, which is made if there is none."""
        if path not in self.nodes:
            self.nodes[path] = NodeRecord()
        return self.nodes[path]

    def view(self, id: str, **fields: Any) -> RunState:
        """The part of a run's state that follows from its journal."""
        fields = {"tenant": self.plan.tenant if self.plan else self.tenant, **fields}
        if plan := self.plan:
            fields = {
                "budget_usd": plan.budget_usd,
                "unpriced_models": [model for model, price in plan.prices.items() if not price],
                "goal": preview(plan.graph.goal, plan.values)[:200],
                **fields,
            }
        costs = {"cost_usd": self.cost_usd, "unconfirmed_usd": self.unconfirmed_usd}
        fields["cost_by_model"], fields["reuse"] = self.cost_by_model, self.reuse
        fields |= {"name": self.name, "started_by": self.started_by}
        fields["forked_from"] = self.forked_from
        fields["batches"] = list(self.batching.batches.values())
        return RunState(id=id, started_at=self.started_at, **costs, **fields)

    def settle(self, ticket: Ticket, outcome: Outcome) -> None:
        """Records a step's outcome, and charges it."""
        if ticket.recovers and ticket.step not in self.unseen:
            return  # its own result came just before the cancel
        if ticket.step not in self.batching.calls:  # which are charged when their batch ends
            is_known = outcome.cost_usd is not None
            self._charge(ticket.node, outcome.model, ticket.charge(outcome), is_known)
        if ticket.recovers:
            del self.unseen[ticket.step]
            self._charge(ticket.node, None, -ticket.reserved_usd, is_known=False)
        if outcome.cap_usd is not None and self.plan:
            self.plan.set_cap(outcome.cap_usd)
        if outcome.reuse and self.reuse:
            self.reuse.add(ticket.node, outcome.reuse)
        outcome.epoch = ticket.epoch
        record = self.node(ticket.node)
        if outcome.unseen and ticket.receipt:
            self.unseen[ticket.step] = ticket
        else:
            record.steps[ticket.key] = outcome
            self.batching.calls.pop(ticket.step, None)
        record.seconds += outcome.seconds
        record.acted |= ticket.acts
        record.epoch = max(record.epoch, ticket.epoch)
        record.model = outcome.model or record.model

    def apply(self, note: Note) -> None:
        """Takes a note in."""
        if note.end:
            self._end(note.end)
        if gate := note.gate:
            self.node(gate.node).gates[gate.key] = gate
            name = gate.question.name
            self.rounds[name] = max(gate.round, self.rounds.get(name, 0))
            self._note_panel(gate)
        if note.event:
            self.mailbox.add(note.event)
        if wait := note.wait:
            self.node(wait.node).waits[wait.key] = wait
            if wait.event:
                self.mailbox.kept.pop(wait.event.number, None)
        if note.batch:
            self._take_batch(note.batch)
        if note.paused is not None:
            self.paused = note.paused
        if note.decision:
            number, decision = note.decision
            self.decisions[number : number + 1] = [decision]
        for path, file in note.files.items():
            self.node(path).file, self.node(path).group = file, note.groups.get(path, [])
        if note.ignored is not None:
            self.ignored_decisions = note.ignored
        if note.revision:
            self._revise(note.revision)
        if note.coverage:
            self.coverage = note.coverage
        if note.reuse and self.plan and self.reuse:
            self.plan.reuse, self.reuse.renamed_files = note.reuse, note.reuse.renamed_files
        if note.planned and self.plan:
            graph = self.plan.graph
            graph.nodes, graph.topology = note.planned.nodes, note.planned.topology
            self.plan.prices.update(note.planned.prices)
        if note.budget_usd is not None and self.plan:
            self.plan.set_budget(note.budget_usd)

    def _charge(self, node: str, model: str | None, usd: Decimal, is_known: bool) -> None:
        self.cost_usd += usd
        self.node(node).cost_usd += usd
        if not is_known:
            self.unconfirmed_usd += usd
        if usd and model:
            self.cost_by_model[model] = self.cost_by_model.get(model, 0) + usd

    def _take_batch(self, note: BatchNote) -> None:
        for call, usd in self.batching.apply(note):
            charge = call.reserved_usd if usd is None else usd
            self._charge(call.node, note.batch.model, charge, usd is not None)
        if note.end and note.end.cap_usd is not None and self.plan:
            self.plan.set_cap(note.end.cap_usd)

    def _end(self, end: NodeEnd) -> None:
        record = self.node(end.node)
        for key in NodeResult.model_fields:
            setattr(record, key, getattr(end, key))
        if not end.keeps_steps:
            record.steps, record.gates, record.waits = {}, {}, {}

    def _note_panel(self, gate: Gate) -> None:
        panel = gate.question.panel
        path = gate.node if gate.question.kind == "approval" and not panel.is_anyone else ""
        while path and panel not in self.node(path).panels:
            self.node(path).panels.append(panel)
            path = path.rpartition("/")[0]

    def _revise(self, revision: Revision) -> None:
        counted = filter(None, [revision.reviewer, *revision.keep_counts])
        counts = {path: self.node(path).sent_back for path in counted}
        for path in [*revision.targets, *revision.downstream]:
            old = self.node(path)
            kept = {"depends_on", "cost_usd", "seconds", "acted", "feedback", "earlier_output"}
            self.nodes[path] = NodeRecord(
                revision=old.revision + 1,
                epoch=self.epoch,
                file=old.file,
                panels=old.panels,
                edits=old.edits,
                was_edited_at=old.was_edited_at,
                group=old.group,
                sent_back=counts.get(path, []),
                acted_before=old.acted or old.acted_before or path in revision.going_on,
                conversation=revision.going_on.get(path),
                **{key: getattr(old, key) for key in kept},
            )
        for path, output in revision.targets.items():
            self.nodes[path].feedback.append(revision.comment)
            self.nodes[path].earlier_output = output
        for path, edited in revision.edited.items():
            record = self.nodes[path]
            record.edits.append((record.output or "", edited.text))
            if revision.is_reused and self.reuse:
                self.reuse.keep_edit(path)
            record.output, record.earlier_output, record.gap = edited.text, edited.text, edited.gap
        if revision.approval:
            gate = self.nodes[revision.approval.node]
            gate.approval, gate.was_edited_at = revision.approval, True
        if revision.reviewer:
            self.nodes[revision.reviewer].sent_back = [*counts[revision.reviewer], self.epoch]
        for path in revision.reopened:
            self.node(path).status = "pending"
