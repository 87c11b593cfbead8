"""The journal of the running execution, and the views of it that clients read."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime
from decimal import Decimal
from itertools import islice

from smythe_temporal.spec.carry import Signal
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.gaps import Gap
from smythe_temporal.spec.gates import Gate
from smythe_temporal.spec.journal import Journal, NodeRecord, Note
from smythe_temporal.spec.request import Plan, resume_command
from smythe_temporal.spec.state import NodeStatus, Progress, RunState, RunStatus
from smythe_temporal.spec.values import Input
from smythe_temporal.spec.waits import Wait

GATES_IN_SUMMARY = 20
GAPS_IN_SUMMARY = 5


class LiveRun:
    """One execution's journal, with the notes that are not yet in history."""

    def __init__(
        self, id: str, task_queue: str, journal: Journal, now: Callable[[], datetime]
    ) -> None:
        self.id, self.journal, self.now = id, journal, now
        self.resume_command = resume_command(id, task_queue)
        self.open_gates: dict[str, Gate] = {}
        self.open_waits: dict[tuple[str, str], Wait] = {}
        """By node and key."""
        self._resumed = asyncio.Event()
        self.ending: tuple[RunStatus, str | None] | None = None
        self.on_mark: Callable[[str], None] | None = None
        """For telemetry, which only watches."""
        self.summary_is_stale = False
        self.reserved_usd = Decimal(0)
        """For the steps in flight."""
        self._notes: list[Note] = []
        self._ended: dict[str, None] = {}
        self._changed: list[str] = []
        self._changes_told = 0
        self._progress: dict[str, str] = {}
        self._summary_gaps: tuple[list[Gap], int] = ([], 0)
        self._gaps_changed = True
        self._told = {path: r.status for path, r in journal.nodes.items() if journal.watched}

    @property
    def plan(self) -> Plan:
        """The run's plan, once its request has passed the check."""
        assert self.journal.plan
        return self.journal.plan

    def end(self, status: RunStatus, error: str | None = None) -> None:
        """Nothing starts from here on. The first reason stands."""
        self.ending = self.ending or (status, error)

    def pause_or_resume(self, signal: Signal) -> None:
        """Takes the signal of either name."""
        if signal.args not in ([], [None], [{}]):
            raise BadInput(f"`{signal.name}` takes no argument, or an empty object.")
        self.note(Note(paused=signal.name == "pause"))
        self.summary_is_stale = True
        if not self.journal.paused:
            self._resumed.set()
            self._resumed.clear()

    async def unpaused(self, path: str) -> None:
        """Holds a node back while the run is paused: no step or clock of its own begins."""
        while self.journal.paused:
            self.mark(path, "pending")
            await self._resumed.wait()
            self.mark(path, "running")

    def mark(self, path: str, status: NodeStatus) -> NodeRecord:
        """Sets a node's status. An end is noted with what the caller then puts in the record."""
        self._changed.append(path)
        record = self.journal.node(path)
        if status != record.status and (record.gap or "skipped" in (status, record.status)):
            self._gaps_changed = True
        if status != record.status and status not in ("pending", "running", "waiting"):
            self._ended[path] = None
        record.status = status
        if self.on_mark:
            self.on_mark(path)
        return record

    def show_progress(self, path: str, progress: str) -> None:
        """Sets what clients are told of a node while it runs. The journal does not keep it."""
        self._changed.append(path)
        self._progress[path] = progress

    def note(self, note: Note) -> None:
        """Applies a fact to the journal, and keeps it for history."""
        self._note_ends()
        self.journal.apply(note)
        self._gaps_changed |= note.revision is not None
        self._notes.append(note)
        self.summary_is_stale |= bool(note.gate or note.revision or note.batch)
        self.summary_is_stale |= note.budget_usd is not None

    @property
    def has_news(self) -> bool:
        """Whether history lacks a note, or a change that a list or a watcher would show."""
        unwatched = self.journal.watched and self._changes_told < len(self._changed)
        return bool(self._notes or self._ended or self.summary_is_stale or unwatched)

    def take_notes(self) -> list[Note]:
        """The notes that history lacks, in order. The caller must write them."""
        self._note_ends()
        notes, self._notes = self._notes, []
        return notes

    def note_changes(self) -> None:
        """Notes the nodes' statuses for watchers, who read only history."""
        if not self.journal.watched:
            return
        now = {
            path: self.journal.nodes[path].status for path in self._changed[self._changes_told :]
        }
        news = {path: status for path, status in now.items() if self._told.get(path) != status}
        self._changes_told = len(self._changed)
        self._told.update(news)
        if news:
            self.note(Note(statuses=news))

    def _note_ends(self) -> None:
        self._notes += [Note(end=self.journal.nodes[path].end(path)) for path in self._ended]
        self._ended.clear()

    def outputs_of(self, paths: Iterable[str]) -> list[Input]:
        """What these nodes give their dependents, each source once."""
        records = self.journal.nodes
        sources = (source for path in paths for source in [*records[path].hands_on, path])
        return [
            Input(source=path, text=record.output, images=tuple(record.images))
            for path in dict.fromkeys(sources)
            if (record := records[path]).output is not None or record.status == "skipped"
        ]

    def summary(self) -> RunState:
        """Small enough to be fetched for every row of a list."""
        gates = islice(self.open_gates.values(), GATES_IN_SUMMARY)
        waits = islice(self.open_waits.values(), GATES_IN_SUMMARY)
        is_waiting = self.open_gates or self.open_waits
        state = self.journal.view(
            self.id,
            status="paused" if self.journal.paused else "waiting" if is_waiting else "running",
            waiting_for=[gate.view() for gate in gates],
            waits=[wait.view() for wait in waits],
        )
        if self.ending or self.open_gates:
            self._update_summary_gaps()
        state.gaps, state.more_gaps = self._summary_gaps
        state.count_quotes_at_gates()
        return state

    def _update_summary_gaps(self) -> None:
        """It reads every node, so it is done only for a gate and for the run's end."""
        if self._gaps_changed:
            state = RunState(id=self.id)
            state.find_gaps(self.journal.nodes, self.journal.coverage)
            first = state.gaps[:GAPS_IN_SUMMARY]
            self._summary_gaps, self._gaps_changed = (first, state.gap_count - len(first)), False

    def state(self, paths: Iterable[str] | None = None) -> RunState:
        """The run's state, with these nodes or with all."""
        records = self.journal.nodes
        state = self.summary()
        state.reserved_usd = self.reserved_usd + self.journal.batching.reserved_usd
        state.nodes = [records[path].view(path) for path in (records if paths is None else paths)]
        for node in state.nodes if self._progress else []:
            node.progress = self._progress.get(node.id) if node.status == "running" else None
        state.waiting_for = [gate.view() for gate in self.open_gates.values()]
        state.waits = [wait.view() for wait in self.open_waits.values()]
        state.kept_events = dict(Counter(each.name for each in self.journal.mailbox.kept.values()))
        state.count_quotes_at_gates()
        if paths is None:
            state.find_gaps(records, self.journal.coverage)
            gates = (gate for record in records.values() for gate in record.gates.values())
            state.expired_gates = [gate.name for gate in gates if gate.verdict == "expired"]
        state.decisions = self.journal.decisions
        state.ignored_decisions = self.journal.ignored_decisions
        return state

    def progress(self, execution: str, cursor: str) -> Progress:
        """The state with the nodes that have changed since `cursor`."""
        asked, _, seen = cursor.partition(":")
        news = dict.fromkeys(self._changed[int(seen) :]) if asked == execution else None
        return Progress(state=self.state(news), cursor=f"{execution}:{len(self._changed)}")
