"""The state of a run, as the command line, the query and the workflow's result all give it."""

from datetime import datetime
from decimal import Decimal
from typing import Literal, Self

from pydantic import Field

from smythe_temporal.spec.base import Money, View
from smythe_temporal.spec.batches import OpenBatch
from smythe_temporal.spec.coverage import Coverage, Quotes
from smythe_temporal.spec.errors import SmytheError
from smythe_temporal.spec.forks import ForkOrigin
from smythe_temporal.spec.gaps import Gap, Nodes, as_read, gaps_in
from smythe_temporal.spec.gates import Decision, IgnoredDecision, OpenGate
from smythe_temporal.spec.reuse import ReuseSummary
from smythe_temporal.spec.values import Ref, Value
from smythe_temporal.spec.waits import OpenWait

RunStatus = Literal[
    "running", "waiting", "paused", "completed", "failed", "rejected", "cancelled", "over_budget"
]
NodeStatus = Literal[
    "pending", "running", "waiting", "completed", "not_needed", "skipped", "failed", "rejected"
]

OPEN: tuple[RunStatus, ...] = ("running", "waiting", "paused")
MOST_GAPS = 1000
SUMMARY_MEMO = "summary"
FINAL_STATE_MEMO = "final_state"
REPEAT_MEMO = "repeat"
"""Marks an execution that only answered a submission whose id had been used."""


class NodeState(View):
    """One node of a run, as clients see it."""

    id: str
    status: NodeStatus = "pending"
    depends_on: list[str] = []
    """Ids of nodes with the same parent."""
    cost_usd: Money = Decimal(0)
    attempts: int = 0
    seconds: float = 0
    """Time spent in finished steps."""
    output: Value | None = None
    images: list[Ref] = []
    hands_on: list[str] = []
    """The nodes whose outputs it passes to its dependents."""
    model: str | None = None
    """The one that answered last."""
    route: list[str] = []
    """The agents that worked on it, in order, where there was a choice."""
    progress: str | None = None
    """How far a running node has got with long work of its own, such as OCR."""
    error: str | None = None
    gap: str | None = None
    """What the output of a completed node lacks."""
    reason: str | None = None
    """Why it was not needed."""
    file: str | None = None
    """For an item of a map over the documents: the file that it reads, or its group's name."""
    group: list[str] = Field(default=[], exclude_if=lambda files: not files)
    """The files of that group."""


class RunState(View):
    """All that clients see of a run: its status, output, spend, gaps, nodes and gates."""

    id: str
    status: RunStatus = "running"
    output: Value | None = None
    error: str | None = None
    stalled: str | None = None
    cost_usd: Money = Decimal(0)
    cost_by_model: dict[str, Money] = {}
    """The part of `cost_usd` that is known to be each model's."""
    unconfirmed_usd: Money = Decimal(0)
    reserved_usd: Money = Decimal(0)
    """The most that the calls in flight can add to `cost_usd`."""
    budget_usd: Money | None = None
    unpriced_models: list[str] = []
    """Their calls are missing from `cost_usd`."""
    tenant: str = "default"
    name: str = ""
    goal: str = ""
    started_by: str = ""
    """The name of the token, or of the account, that started it."""
    started_at: datetime | None = None
    forked_from: ForkOrigin | None = None
    coverage: Coverage | None = None
    gaps: list[Gap] = []
    """What the result lacks: the first thousand, and in a list of runs the first few."""
    more_gaps: int = 0
    """How many `gaps` leaves out."""
    quotes: Quotes = Quotes()
    """The counts for the output, or for the texts at the open gates."""
    reuse: ReuseSummary | None = None
    """What it took from the run that it reuses, and what it could not."""
    nodes: list[NodeState] = []
    waiting_for: list[OpenGate] = []
    expired_gates: list[str] = []
    """The gates whose deadlines have passed with no decision, until a resume asks again."""
    waits: list[OpenWait] = []
    """The events and the times that nodes are waiting for."""
    batches: list[OpenBatch] = []
    """Those that are still at their providers."""
    kept_events: dict[str, int] = {}
    """How many events of each name have come that no wait has taken."""
    decisions: list[Decision] = []
    ignored_decisions: list[IgnoredDecision] = []

    @property
    def is_open(self) -> bool:
        """Whether the run has yet to end."""
        return self.status in OPEN

    @property
    def gap_count(self) -> int:
        """The number of gaps, listed or not."""
        return len(self.gaps) + self.more_gaps

    @property
    def has_skipped_work(self) -> bool:
        """Whether some gap is a skipped node, which another try may fill."""
        skipped = {node.id for node in self.nodes if node.status == "skipped"}
        return any(gap.node in skipped for gap in self.gaps)

    def find_gaps(self, nodes: Nodes, coverage: Coverage | None) -> None:
        """Sets `gaps` and `coverage`, from all of the run's nodes and its index's coverage."""
        gaps = gaps_in(nodes, coverage)
        self.gaps = gaps[:MOST_GAPS]
        self.more_gaps = len(gaps[MOST_GAPS:]) + (coverage.more_problems if coverage else 0)
        self.coverage = coverage and as_read(coverage, nodes)

    def count_quotes_at_gates(self) -> None:
        """Sets `quotes` to those of the open gates. A text at several of them counts once."""
        texts = {(*gate.about, gate.details): gate.quotes for gate in self.waiting_for}
        self.quotes = sum(filter(None, texts.values()), Quotes())

    def ended(self, status: RunStatus, error: str | None) -> Self:
        """Once a run is over, nothing in it is still running or waiting."""
        for node in self.nodes:
            if node.status in ("running", "waiting"):
                node.status = "pending"
            if node.status == "pending" and status == "completed":
                node.status = "skipped"  # a revision dropped it, or its container was skipped
        self.status, self.error, self.waiting_for, self.waits = status, error, [], []
        self.quotes = Quotes()
        self.reserved_usd = Decimal(0)
        left = sum(batch.reserved_usd for batch in self.batches)  # they may yet be billed
        self.cost_usd, self.unconfirmed_usd = self.cost_usd + left, self.unconfirmed_usd + left
        return self


class WholeState(RunState):
    """A run's end as its parent workflow gets it, which cannot read the store."""

    outputs: dict[str, str] = {}
    """By node, for the nodes that are inside no other."""


class Progress(View):
    """The state with only the nodes that changed since the cursor that was asked with."""

    state: RunState
    cursor: str


class Record(View):
    """A finished run, in the store, where it outlives the namespace's retention."""

    version: Literal[1]
    fingerprint: str | None
    state: RunState


class RunFailed(SmytheError):
    """A run ended in any way but `completed`."""

    def __init__(self, state: RunState) -> None:
        super().__init__(f"Run {state.id!r} ended as {state.status}. {state.error or ''}".strip())
        self.state = state
